#include "compiler/frontend/duals.h"

#include "compiler/frontend/refuse.h"

namespace ingot::compiler {

bool DualImporter::import(const exported::Node& node) {
  std::string_view name = node.target;
  if (name == "aten._make_dual.default" || name == "aten._unpack_dual.default") {
    name = name.substr(0, name.rfind('.'));
  } else if (!name.starts_with("torch._functorch.")) {
    return false;
  }
  name.remove_prefix(name.rfind('.') + 1);
  if (name == "_jvp_increment_nesting" || name == "_jvp_decrement_nesting") {
    depth_ += name == "_jvp_increment_nesting" ? 1 : -1;
    return true;
  }
  if (name == "_enter_dual_level" || name == "_exit_dual_level") return true;
  const bool makes = name == "_make_dual";
  if (!makes && name != "_unpack_dual" && (name != "_unwrap_for_grad" || depth_ == 0)) return false;

  const std::vector<Argument> operands = scope_.resolve_flat(node.inputs);
  std::vector<Value*> results;
  for (const exported::Argument& output : node.outputs)
    results.push_back(scope_.define_result(output));
  require_well_formed(operands.size() >= 2 && !results.empty() && results[0] != nullptr,
                      "a marker of jvp lacks a tensor");
  std::vector<NamedArgument> arguments = {{"self", as_tensor(operands[0])},
                                          {"depth", integer(depth_)}};
  if (makes) arguments.push_back({"tangent", as_tensor(operands[1])});
  scope_.emitter.emit(makes ? "ingot.make_dual" : "ingot.unpack_dual", arguments, results);
  return true;
}

}  // namespace ingot::compiler
