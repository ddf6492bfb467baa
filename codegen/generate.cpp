#include "codegen/generate.h"

#include "codegen/clang/format.h"
#include "codegen/cpu/source_printer.h"
#include "codegen/harness_printer.h"
#include "codegen/header_printer.h"
#include "codegen/interface.h"

namespace ingot::compiler {

GeneratedSource generate_source(const Plan& plan, const std::string& name,
                                const SourceOptions& /*options*/) {
  const Interface interface = describe_interface(plan.program, name);
  return {.header = format_cpp(print_header(plan, interface)),
          .source = format_cpp(print_source(plan, interface)),
          .harness = print_harness(interface)};
}

}  // namespace ingot::compiler
