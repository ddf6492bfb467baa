#include "compiler/host/libtorch_flags.h"

#include <dlfcn.h>

#include <iomanip>
#include <sstream>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

/// Where the loader found libtorch for this process. Its headers are in the include/ beside that.
fs::path libtorch_folder() {
  Dl_info library = {};
  const bool is_loaded = dladdr(dlsym(RTLD_DEFAULT, "aoti_torch_dtype_float32"), &library) != 0;
  invariant(is_loaded, "libtorch is not loaded");
  return fs::canonical(library.dli_fname).parent_path();
}

}  // namespace

std::vector<std::string> libtorch_operators(const Program& program) {
  std::vector<std::string> operators;
  for (const Dispatch& dispatch : program.dispatch) {
    if (dispatch.kind == Dispatch::Kind::kLibtorch) operators.push_back(dispatch.op);
  }
  return operators;
}

std::vector<std::string> libtorch_compile_flags(const Program& program) {
  if (libtorch_operators(program).empty()) return {};
  return {"-std=c++20", "-isystem", libtorch_folder().parent_path() / "include"};
}

std::vector<std::string> libtorch_link_flags(const Program& program,
                                             const std::vector<fs::path>& operator_libraries) {
  if (libtorch_operators(program).empty()) return {};
  const fs::path folder = libtorch_folder();
  std::vector<fs::path> libraries = {folder / "libtorch_cpu.so", folder / "libc10.so"};
  for (const fs::path& library : operator_libraries) libraries.push_back(fs::absolute(library));

  // No symbol of an operator library is ever named: it registers its operators when it is loaded.
  std::vector<std::string> flags = {"-Wl,--push-state,--no-as-needed"};
  for (const fs::path& library : libraries) {
    flags.insert(flags.end(), {library, "-Xlinker", "-rpath", "-Xlinker", library.parent_path()});
  }
  flags.emplace_back("-Wl,--pop-state");
  return flags;
}

std::string response_file(const std::vector<std::string>& flags) {
  std::ostringstream text;
  for (const std::string& flag : flags) text << std::quoted(flag) << '\n';
  return text.str();
}

}  // namespace ingot::compiler
