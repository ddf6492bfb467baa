// Propagates "known before the first call" through a method.
#include "compiler/passes/graph/constants.h"

#include <algorithm>

#include "compiler/ir/limits.h"
#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

bool has_static_results(const Node& node) {
  const auto is_static = [](const Value* result) {
    return result != nullptr && !result->scalar &&
           std::ranges::all_of(result->type.shape, [](Sym size) { return size.symbols().empty(); });
  };
  return !node.results.empty() && std::ranges::all_of(node.results, is_static);
}

bool is_static(const Node& node) {
  return has_static_results(node) &&
         std::ranges::all_of(scalars_of(node), [](Expr x) { return x->op == Op::kConstant; });
}

/// Whether the node could be evaluated, given its operands.
bool is_foldable(const Node& node) {
  if (!is_static(node)) return false;
  // A quantized weight stays as small as it is. A bias is not worth that.
  if (is_dequantization(node) && node.results[0]->type.shape.size() > 1) return false;
  if (node.op != "ingot.write") return is_deterministic(node);
  return std::ranges::all_of(regions_of(node)[0]->nodes, [](const Node* view) {
    return is_static(*view) && operands_of(*view).size() == 1;
  });
}

std::int64_t elements_of(const Value& value) { return element_count(value.type.shape).hint(); }

/// Arithmetic on positions, which the passes over loops can see through unless it is stored.
bool only_counts(const Node& node, const Constants& constants) {
  const std::vector<Value*> operands = operands_of(node);
  const auto needs_no_storage = [&](const Value* operand) {
    return constants.at(operand).is_free && constants.at(operand).stored_elements == 0;
  };
  return has_trait(node, kCounts) && !is_floating(operands[0]->type.dtype) &&
         std::ranges::all_of(operands, needs_no_storage);
}

/// The Constant::narrow_size of the node's result.
std::int64_t narrow_size_of(const Model& model, const Node& node, const Constants& constants) {
  const Value* self = first_operand(node);
  const TensorType& type = node.results[0]->type;
  if (self == nullptr || node.results.size() != 1) return 0;
  std::int64_t size = constants.at(self).narrow_size;
  if (is_aten(node, {"to", "_to_copy"})) {
    const auto may_widen = [&](const Value* tensor) { return model.may_widen.contains(tensor); };
    if (!constants.at(self).is_free && type.shape.size() > 1 && size_of(self->type.dtype) <= 2 &&
        self->type.dtype != DType::kBool && std::ranges::none_of(stored_sources(*self), may_widen))
      size = size_of(self->type.dtype);
  } else if (is_aten(node, {"mul", "sub", "add"})) {
    // Only integers come with factors. Bytes times floats are widened without a cast.
    for (const Value* operand : operands_of(node)) {
      const Constant& constant = constants.at(operand);
      const auto may_widen = [&](const Value* tensor) { return model.may_widen.contains(tensor); };
      const bool is_stored_byte = !constant.is_free && is_byte(operand->type.dtype) &&
                                  type.shape.size() > 1 &&
                                  std::ranges::none_of(stored_sources(*operand), may_widen);
      if (operand->type.shape == type.shape && (constant.narrow_size == 1 || is_stored_byte))
        return size_of(type.dtype) > 1 ? 1 : 0;
    }
    return 0;
  } else if (!is_view(node)) {
    return 0;
  }
  return size_of(type.dtype) > size ? size : 0;
}

void propagate(const Model& model, const Node& node, Constants& constants) {
  const std::vector<Value*> operands = operands_of(node);
  std::int64_t operand_elements = 0;
  for (const Value* operand : operands) {
    const auto found = constants.find(operand);
    if (found == constants.end()) return;
    operand_elements += found->second.stored_elements;
  }
  if (node.op == "ingot.unpack_int4") {
    constants[node.results[0]] = {.stored_elements = elements_of(*node.results[0])};
    return;
  }
  if (!is_foldable(node)) return;
  if (const std::int64_t size = narrow_size_of(model, node, constants)) {
    constants[node.results[0]] = {true, operand_elements, size};
    return;
  }

  const bool is_free = operands.empty() || has_trait(node, kBroadcasts) ||
                       (is_view(node) && constants.at(operands[0]).is_free) ||
                       only_counts(node, constants);
  // A free operand takes no room in the file, but folding has to make all of it.
  const auto is_too_large = [&](const Value* operand) {
    return elements_of(*operand) >
           std::max(constants.at(operand).stored_elements, kMaxFoldedElements);
  };
  if (!is_free && std::ranges::any_of(operands, is_too_large)) return;
  std::int64_t result_elements = 0;
  for (const Value* result : node.results) result_elements += elements_of(*result);
  if (!is_free && result_elements > std::max(operand_elements, kMaxGrownElements)) return;
  for (const Value* result : node.results) {
    constants[result] = {is_free, is_free ? operand_elements : elements_of(*result)};
  }
}

}  // namespace

Constants find_constants(const Model& model, const Method& method) {
  Constants constants;
  for (const StoredTensor& tensor : model.tensors) {
    constants[tensor.value] = {.stored_elements = elements_of(*tensor.value)};
  }
  for (const Value* state : model.state) constants.erase(state);
  for_each_node(method.graph, [&](const Node& node) { propagate(model, node, constants); });
  return constants;
}

bool is_constant(const Node& node, const Constants& constants) {
  return !node.results.empty() && constants.contains(node.results[0]);
}

}  // namespace ingot::compiler
