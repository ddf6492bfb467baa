#include "compiler/ir/replacements.h"

namespace ingot::compiler {
namespace {

void replace(Value*& value, const Replacements& replacements) {
  if (const auto found = replacements.find(value); found != replacements.end())
    value = found->second;
}

void replace_in(Graph& graph, const Replacements& replacements) {
  for (Value*& input : graph.inputs) replace(input, replacements);
  for (Value*& output : graph.outputs) replace(output, replacements);
  for (Node* node : graph.nodes) {
    for_each_operand(*node, [&](Value*& operand) { replace(operand, replacements); });
    for (Graph* region : regions_of(*node)) replace_in(*region, replacements);
  }
}

}  // namespace

void replace_values(Method& method, const Replacements& replacements) {
  replace_in(method.graph, replacements);
  for (Mutation& mutation : method.mutations) {
    replace(mutation.target, replacements);
    replace(mutation.final_value, replacements);
  }
}

}  // namespace ingot::compiler
