#include "compiler/aten/consistency.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/aten/boxing.h"
#include "compiler/aten/interpreter.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

constexpr std::int64_t kMaxElements = 1 << 24;

/// Zero is a valid index, one is a valid divisor, and an identity matrix can be factored.
enum class Fill : std::uint8_t { kZeros, kOnes, kIdentity };

/// The elements of storage that the value's recorded layout reaches.
Sym extent_of(const Value& value) {
  Sym last = value.storage_offset;
  for (std::size_t dim = 0; dim < value.strides.size(); ++dim)
    last += max(value.type.shape[dim] - 1, 0) * value.strides[dim];
  return max(last + 1, element_count(value.type.shape));
}

bool can_try(const Node& node, const Bindings& sizes) {
  const auto is_small = [&](const Value* value) {
    if (value == nullptr || value->scalar) return true;
    const Sym extent = extent_of(*value);
    return sizes.has(extent.symbols()) && sizes.has(element_count(value->type.shape).symbols()) &&
           sizes.evaluate(extent) <= kMaxElements;
  };
  const auto is_known = [&](Expr scalar) { return sizes.has(scalar->symbols); };
  const auto has_known_scalars = [&](const NamedArgument& argument) {
    if (const auto* scalar = std::get_if<Expr>(&argument.value)) return is_known(*scalar);
    const auto* list = std::get_if<std::vector<Expr>>(&argument.value);
    return list == nullptr || std::ranges::all_of(*list, is_known);
  };
  // One without results is an assertion about the data.
  return find_schema(node.op) != nullptr && !node.results.empty() &&
         std::ranges::all_of(node.arguments, has_known_scalars) &&
         std::ranges::all_of(operands_of(node), is_small) &&
         std::ranges::all_of(node.results, is_small);
}

at::Tensor made_up(const Value& value, Fill fill, const Bindings& sizes) {
  at::Tensor tensor = filled_tensor(
      value.type.dtype, sizes.evaluate(value.type.shape), sizes.evaluate(value.strides),
      sizes.evaluate(value.storage_offset), fill == Fill::kOnes ? 1 : 0);
  if (fill == Fill::kIdentity) (tensor.dim() < 2 ? tensor : tensor.diagonal(0, -2, -1)).fill_(1);
  return tensor.variable_data();  // `detach_` refuses a view.
}

std::optional<std::string> objection_to(const Node& node, Fill fill, const Bindings& sizes) {
  Interpreter interpreter(false);
  interpreter.bindings = sizes;
  for (const Value* operand : operands_of(node))
    interpreter.tensors[operand] = made_up(*operand, fill, sizes);
  try {
    interpreter.run(node);
  } catch (const UserError& error) {
    return error.what();
  }
  for (const Value* result : node.results) {
    if (!interpreter.tensors.contains(result) || result->scalar) continue;
    const at::Tensor& tensor = interpreter.tensors.at(result);
    const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
    const std::vector<std::int64_t> shape = sizes.evaluate(result->type.shape);
    if (!dtype || (dtype == result->type.dtype && tensor.sizes() == shape)) continue;
    const TensorType actual{*dtype, {tensor.sizes().begin(), tensor.sizes().end()}};
    return fmt::format("{} gives {}, where the archive records {}", node.op, to_string(actual),
                       to_string(result->type));
  }
  return std::nullopt;
}

/// Only what holds whatever the data is counts against the node.
std::optional<std::string> objection_to(const Node& node, const Bindings& sizes) {
  std::optional<std::string> objection;
  for (const Fill fill : {Fill::kIdentity, Fill::kOnes, Fill::kZeros}) {
    objection = objection_to(node, fill, sizes);
    if (!objection) break;
  }
  return objection;
}

Bindings sizes_at_export(const Method& method) {
  Bindings sizes = Interpreter(false).bindings;
  for (const Value* input : method.graph.inputs) {
    for (const Sym size : input->type.shape) sizes.solve(integer(size), integer(size.hint()));
  }
  return sizes;
}

}  // namespace

std::optional<std::string> find_inconsistency(const Model& model) {
  std::optional<std::string> found;
  for (const Method& method : model.methods) {
    const Bindings sizes = sizes_at_export(method);
    for_each_node(method.graph, [&](const Node& node) {
      if (!found && can_try(node, sizes)) found = objection_to(node, sizes);
    });
  }
  return found;
}

}  // namespace ingot::compiler
