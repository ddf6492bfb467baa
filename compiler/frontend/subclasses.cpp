#include "compiler/frontend/subclasses.h"

#include <map>
#include <string>

namespace ingot::compiler {

void unwrap_subclasses(exported::Program& program) {
  using exported::Spec;
  exported::Graph& graph = program.graph;
  std::map<std::string, Spec> stored;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (program.input_specs[i].kind == Spec::Kind::kStored)
      stored[graph.inputs[i].text] = program.input_specs[i];
  }
  std::vector<exported::Node> others;
  for (exported::Node& node : graph.nodes) {
    const bool is_access = node.target == "export.access_subclass_inner_tensor.default" &&
                           node.inputs.size() == 2 && node.outputs.size() == 1 &&
                           node.outputs[0].kind == exported::Argument::Kind::kName &&
                           stored.contains(node.inputs[0].value.text);
    const auto* attribute =
        is_access ? std::get_if<std::string>(&node.inputs[1].value.literal) : nullptr;
    if (attribute == nullptr) {
      others.push_back(std::move(node));
      continue;
    }
    Spec inner = stored.at(node.inputs[0].value.text);
    inner.name += "." + *attribute;
    graph.inputs.push_back(node.outputs[0]);
    program.input_specs.push_back(inner);
    stored[node.outputs[0].text] = inner;
  }
  graph.nodes = std::move(others);
}

}  // namespace ingot::compiler
