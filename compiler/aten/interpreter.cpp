// Calls ATen's operators through the dispatcher, and carries out Ingot's own.
#include "compiler/aten/interpreter.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <algorithm>

#include "compiler/aten/boxing.h"
#include "compiler/aten/packed_int4.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// The overload of the ATen function `name` that takes just `count` tensors.
const Schema& function_schema(const std::string& name, std::size_t count) {
  const auto is_tensor = [](const Parameter& parameter) {
    return parameter.type.kind == SchemaType::Kind::kTensor && !parameter.is_written;
  };
  for (const Schema* schema : overloads_of("aten." + name)) {
    if (schema->parameters.size() == count && std::ranges::all_of(schema->parameters, is_tensor)) {
      return *schema;
    }
  }
  internal_error("libtorch has no function " + name);
}

/// The support library's functions are named after ATen's.
Expr call_function(Expr call, const std::vector<Expr>& operands) {
  c10::Stack stack;
  for (const Expr operand : operands) {
    stack.emplace_back(c10::scalar_to_tensor(number_of(operand)));
  }
  find_operator(function_schema(call->text, operands.size()).op)->callBoxed(stack);
  return cast(call.dtype(), *scalar_of(stack[0].toTensor().item()));
}

at::Tensor dense_copy(const at::Tensor& tensor) {
  return tensor.clone(c10::MemoryFormat::Contiguous);
}

/// Whether the operator fails, or gives other values, for some layouts of its operand.
bool depends_on_layout(const std::string& op) {
  return op.starts_with("aten.view") || op.starts_with("aten._unsafe_view.") ||
         op.starts_with("aten.as_strided.");
}

const Graph& region(const Node& node, std::string_view name) {
  return *std::get<Graph*>(*node.find(name));
}

/// For each node of the graph, the graph's results that no later node needs.
std::vector<std::vector<const Value*>> last_uses(const Graph& graph,
                                                 const std::vector<Value*>& kept) {
  std::unordered_map<const Value*, std::size_t> last;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto use = [&](const std::vector<Value*>& values) {
      for (const Value* value : values) {
        if (const auto found = last.find(value); found != last.end()) found->second = i;
      }
    };
    for_each_node(Graph{.nodes = {graph.nodes[i]}}, [&](const Node& node) {
      use(operands_of(node));
      for (const Graph* inner : regions_of(node)) use(inner->outputs);
    });
    for (const Value* result : graph.nodes[i]->results) last[result] = i;
  }
  for (const Value* value : kept) last.erase(value);
  std::vector<std::vector<const Value*>> dying(graph.nodes.size());
  for (const Node* node : graph.nodes) {
    for (const Value* result : node->results) {
      if (last.contains(result)) dying[last.at(result)].push_back(result);
    }
  }
  return dying;
}

}  // namespace

at::Tensor view_of(const StoredTensor& tensor) {
  const Value& value = *tensor.value;
  const std::int64_t size = size_of(value.type.dtype);
  const std::int64_t elements = std::ssize(tensor.storage) / size;
  const c10::TensorOptions options(scalar_type_of(value.type.dtype));
  at::Tensor storage;
  if (elements > 0 && reinterpret_cast<std::uintptr_t>(tensor.storage.data()) % size == 0) {
    storage = at::from_blob(const_cast<std::byte*>(tensor.storage.data()), {elements}, options);
  } else {
    storage = at::empty({elements}, options);
    std::copy_n(tensor.storage.data(), elements * size,
                static_cast<std::byte*>(storage.data_ptr()));
  }
  const Bindings none(call_function);
  return storage.as_strided(none.evaluate(value.type.shape), none.evaluate(value.strides),
                            none.evaluate(value.storage_offset));
}

Interpreter::Interpreter(bool is_pure) : bindings(call_function), is_pure_(is_pure) {}

void Interpreter::define(const Value& value, const at::Tensor& contents) {
  tensors[&value] = contents;
  if (value.scalar) return bindings.solve(value.scalar, *scalar_of(contents.item()));
  if (contents.dim() != std::ssize(value.type.shape)) return;
  for (std::int64_t dim = 0; dim < contents.dim(); ++dim) {
    bindings.solve(integer(value.type.shape[dim]), integer(contents.size(dim)));
  }
}

void Interpreter::run(const Node& node) {
  const auto refuse = [&node](const std::string& cause) {
    const std::string origin = to_string(node.origin);
    throw UserError(fmt::format("{}{}{}: {}", origin, origin.empty() ? "" : ": ", node.op, cause));
  };
  TensorList results;
  try {
    if (intercept && intercept(node, *this)) return;
    results = compute(node);
  } catch (const UserError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const std::exception& error) {
    refuse(cause_of(error));
  }
  if (results.size() < node.results.size()) refuse("it gave fewer results than were recorded");
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    const Value* value = node.results[i];
    at::Tensor& result = results[i];
    if (value == nullptr || !result.defined()) continue;
    if (is_pure_ && !is_picking_ && !value->scalar) {
      result = result.resolve_conj().resolve_neg().to(scalar_type_of(value->type.dtype));
    }
    define(*value, result);
  }
}

void Interpreter::run(const Graph& graph, const std::vector<Value*>& kept) {
  const auto dying = last_uses(graph, kept);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    run(*graph.nodes[i]);
    for (const Value* value : dying[i]) tensors.erase(value);
  }
}

TensorList Interpreter::lookup(const Node& node, std::string_view name) const {
  TensorList result;
  for (const Value* value : tensors_in(*node.find(name))) {
    result.push_back(tensors.at(value));
  }
  return result;
}

bool Interpreter::holds(const Argument& predicate) const {
  if (const auto* value = std::get_if<Value*>(&predicate)) return tensors.at(*value).is_nonzero();
  return number_of(bindings.evaluate(std::get<Expr>(predicate))).toBool();
}

TensorList Interpreter::call(const Graph& region, const TensorList& inputs) {
  // The symbols that a region introduces take new values each time.
  const Bindings outside = bindings;
  for (std::size_t i = 0; i < inputs.size(); ++i) define(*region.inputs[i], inputs[i]);
  run(region, region.outputs);
  TensorList outputs;
  for (const Value* output : region.outputs) outputs.push_back(tensors.at(output));
  bindings = outside;
  return outputs;
}

TensorList Interpreter::compute(const Node& node) {
  if (node.op == "ingot.cond") {
    return call(region(node, holds(*node.find("predicate")) ? "if_true" : "if_false"), {});
  }
  if (node.op == "ingot.while") return run_while(node);
  if (node.op == "ingot.scan") return run_scan(node);
  if (node.op == "ingot.write") return {run_write(node)};
  if (node.op == "ingot.is_computable") return {c10::scalar_to_tensor(true)};
  if (node.op == "ingot.attention") return {run_attention(node)};
  if (node.op == "ingot.unpack_int4")
    return {unpack_int4(lookup(node, "self")[0], lookup(node, "factors")[0])};
  return run_operator(node);
}

TensorList Interpreter::run_operator(const Node& node) {
  const Schema* schema = find_schema(node.op);
  if (schema == nullptr) {
    throw std::runtime_error("libtorch has no such operator; name its library with --op-library");
  }
  TensorList copies;
  const auto tensor = [&](const Value& value, const Parameter& parameter) {
    const at::Tensor& operand = tensors.at(&value);
    if (!is_pure_) return operand;
    if (parameter.is_written) return copies.emplace_back(dense_copy(operand));
    const bool is_plain = operand.is_contiguous() && operand.storage_offset() == 0;
    return !is_plain && depends_on_layout(node.op) ? dense_copy(operand) : operand;
  };
  c10::Stack stack =
      box_arguments(node, *schema, {tensor, [this](Expr x) { return bindings.evaluate(x); }});
  const SilenceWarnings silence;
  find_operator(node.op)->callBoxed(stack);

  TensorList results;
  for (const c10::IValue& result : flatten(stack)) {
    if (result.isTensor()) {
      results.push_back(result.toTensor());
    } else {
      results.push_back(result.isScalar() ? c10::scalar_to_tensor(result.toScalar())
                                          : at::Tensor());
    }
  }
  // So that weights files and comparisons are reproducible.
  if (leaves_uninitialized(node.op)) results[0].zero_();
  if (copies.empty()) return results;
  results.resize(node.results.size() - copies.size());
  results.insert(results.end(), copies.begin(), copies.end());
  return results;
}

TensorList Interpreter::run_while(const Node& node) {
  TensorList carried = lookup(node, "carried");
  while (call(region(node, "condition"), carried)[0].is_nonzero()) {
    carried = call(region(node, "body"), carried);
  }
  return carried;
}

TensorList Interpreter::run_scan(const Node& node) {
  TensorList carried = lookup(node, "carried");
  const TensorList sliced = lookup(node, "sliced");
  const std::size_t count = carried.size();
  std::vector<TensorList> rows(node.results.size() - count);
  for (std::int64_t step = 0; step < sliced.at(0).size(0); ++step) {
    for (const at::Tensor& tensor : sliced) carried.push_back(tensor.select(0, step));
    carried = call(region(node, "body"), carried);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(carried[count + i]);
    carried.resize(count);
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const TensorType& type = node.results[count + i]->type;
    carried.push_back(rows[i].empty()
                          ? at::empty(bindings.evaluate(type.shape), scalar_type_of(type.dtype))
                          : at::stack(rows[i]));
  }
  return carried;
}

at::Tensor Interpreter::run_attention(const Node& node) {
  const Graph& map = region(node, "scores");
  const at::Tensor products =
      lookup(node, "query")[0]
          .matmul(lookup(node, "transposed_key")[0])
          .mul(number_of(bindings.evaluate(std::get<Expr>(*node.find("scale")))));
  const at::Tensor scores =
      call(map, {products.reshape(bindings.evaluate(map.inputs[0]->type.shape))})[0].reshape(
          products.sizes());
  at::Tensor weights = scores.softmax(-1);
  if (holds(*node.find("is_safe")))
    weights = weights.masked_fill(scores.isneginf().all(-1, true), 0);
  const at::Tensor values = lookup(node, "value")[0];
  return weights.to(values.scalar_type()).matmul(values);
}

/// Whether a chain of views aliases depends on layouts that a pure graph no longer has, so the
/// chain is applied to the positions of the elements instead.
at::Tensor Interpreter::run_write(const Node& node) {
  const at::Tensor result = dense_copy(lookup(node, "self")[0]);
  const at::Tensor positions = at::arange(result.numel(), c10::kLong).view(result.sizes());
  is_picking_ = true;
  const at::Tensor picked = call(region(node, "view"), {positions})[0];
  is_picking_ = false;
  result.view(-1).index_copy_(0, picked.reshape(-1), lookup(node, "src")[0].reshape(-1));
  return result;
}

}  // namespace ingot::compiler
