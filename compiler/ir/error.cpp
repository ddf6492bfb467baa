// Reports a broken invariant with the place that found it.
#include "compiler/ir/error.h"

#include <fmt/format.h>

namespace ingot::compiler {

void internal_error(std::string_view message, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  throw InternalError(fmt::format("{} ({}:{})", message, file, where.line()));
}

}  // namespace ingot::compiler
