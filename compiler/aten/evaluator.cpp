// Checks a call against its signature, and keeps stored tensors and state between calls.
#include "compiler/aten/evaluator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ScalarOps.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "compiler/aten/boxing.h"
#include "compiler/aten/interpreter.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

at::Tensor to_tensor(const HostTensor& host, const std::string& name) {
  at::Tensor tensor = at::empty(host.shape, scalar_type_of(host.dtype));
  if (tensor.nbytes() != host.bytes.size()) internal_error(name + " has the wrong number of bytes");
  std::ranges::copy(host.bytes, static_cast<std::byte*>(tensor.data_ptr()));
  return tensor;
}

HostTensor to_host(const at::Tensor& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  if (!dtype)
    throw UserError(fmt::format("{} is not supported", c10::toString(tensor.scalar_type())));
  const at::Tensor dense = tensor.resolve_conj().resolve_neg().contiguous();
  const auto* bytes = static_cast<const std::byte*>(dense.const_data_ptr());
  return {*dtype, dense.sizes().vec(), {bytes, bytes + dense.nbytes()}};
}

/// An input port that is not kAbsent.
struct Input {
  const Port* port;
  const Value* value;  ///< Null for a scalar.
  at::Tensor tensor;
};

std::vector<Input> match_ports(const Method& method, const std::vector<HostTensor>& given) {
  std::vector<Input> inputs;
  auto value = method.graph.inputs.begin();
  for (const Port& port : method.signature.inputs) {
    if (port.kind == Port::Kind::kAbsent) continue;
    inputs.push_back({&port, port.kind == Port::Kind::kTensor ? *value++ : nullptr});
  }
  if (given.size() != inputs.size()) {
    throw UserError(
        fmt::format("{} takes {} inputs, not {}", method.name, inputs.size(), given.size()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].tensor = to_tensor(given[i], inputs[i].port->name);
  }
  return inputs;
}

void bind(Interpreter& interpreter, const Input& input) {
  if (input.value != nullptr) return interpreter.define(*input.value, input.tensor);
  if (input.tensor.numel() != 1) throw UserError(input.port->name + " must be a single number");
  interpreter.bindings.solve(input.port->scalar, *scalar_of(input.tensor.item()));
}

bool fits(const Bindings& bindings, const Input& input) {
  if (input.value == nullptr) {
    const Expr scalar = input.port->scalar;
    return bindings.evaluate(scalar) == cast(scalar.dtype(), *scalar_of(input.tensor.item()));
  }
  const TensorType& type = input.port->type;
  return input.tensor.scalar_type() == scalar_type_of(type.dtype) &&
         std::ranges::all_of(type.shape, [&](Sym size) { return bindings.has(size.symbols()); }) &&
         input.tensor.sizes().vec() == bindings.evaluate(type.shape);
}

void check(const Bindings& bindings, const Signature& signature, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    if (fits(bindings, input)) continue;
    const Port& port = *input.port;
    throw UserError(fmt::format(
        "{} is {}[{}], which does not fit {}", port.name,
        name_of(*dtype_of(input.tensor.scalar_type())), fmt::join(input.tensor.sizes(), ", "),
        input.value != nullptr ? to_string(port.type) : to_string(port.scalar)));
  }
  for (const Symbol symbol : signature.symbols) {
    // The others are floats, or have no range to check.
    if (symbol->range.min == Range().min && symbol->range.max == Range().max) continue;
    const std::int64_t value = bindings.evaluate(Sym(symbol));
    if (value < symbol->range.min || value > symbol->range.max) {
      throw UserError(fmt::format("{} is {}, outside the exported range", symbol->name, value));
    }
  }
  for (const Guard& guard : signature.guards) {
    if (is_true(bindings.evaluate(guard.condition))) continue;
    throw UserError("the inputs do not satisfy " + to_string(guard.condition));
  }
}

/// An exported graph is only valid for the layout that it was traced with.
at::Tensor in_recorded_layout(const Bindings& bindings, const Value& value, at::Tensor tensor) {
  SymbolSet symbols = value.storage_offset.symbols();
  for (const Sym stride : value.strides) merge_into(symbols, stride.symbols());
  if (!bindings.has(symbols) || tensor.numel() == 0) return tensor;
  const std::vector<std::int64_t> strides = bindings.evaluate(value.strides);
  const std::int64_t offset = bindings.evaluate(value.storage_offset);
  const auto end = at::detail::computeStorageNbytes(tensor.sizes(), strides, 1, offset);
  at::Tensor result =
      at::zeros({std::int64_t(end)}, tensor.options()).as_strided(tensor.sizes(), strides, offset);
  // A sample whose elements overlap says nothing about where a caller's elements go.
  const bool overlaps = at::has_internal_overlap(result) == at::MemOverlap::Yes ||
                        std::int64_t(end) - offset < tensor.numel();
  return overlaps ? tensor : result.copy_(tensor);
}

std::vector<HostTensor> collect_outputs(const Interpreter& interpreter, const Method& method) {
  std::vector<HostTensor> outputs;
  auto value = method.graph.outputs.begin();
  for (const Port& port : method.signature.outputs) {
    if (port.kind == Port::Kind::kTensor) {
      outputs.push_back(to_host(interpreter.tensors.at(*value++)));
    } else if (port.kind == Port::Kind::kScalar) {
      const c10::Scalar number = number_of(interpreter.bindings.evaluate(port.scalar));
      outputs.push_back(to_host(c10::scalar_to_tensor(number)));
    }
  }
  return outputs;
}

}  // namespace

struct Evaluator::Tensors {
  std::unordered_map<const Value*, at::Tensor> contents;
};

Evaluator::Evaluator(const Model& model) : model_(model), tensors_(std::make_unique<Tensors>()) {
  Interpreter interpreter(true);
  std::map<std::pair<const std::byte*, DType>, at::Tensor> writable;
  for (const StoredTensor& stored : model.tensors) {
    at::Tensor tensor = view_of(stored);
    // Until mutation is removed any of them may be written, and those that share memory still must.
    if (!model.is_pure) {
      const std::int64_t elements = std::ssize(stored.storage) / tensor.element_size();
      at::Tensor& storage = writable[{stored.storage.data(), stored.value->type.dtype}];
      if (!storage.defined() || storage.numel() < elements) {
        storage = tensor.as_strided({elements}, {1}, 0).clone();
      }
      tensor = storage.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
    }
    interpreter.define(*stored.value, tensor);
  }
  // A checkpoint has made these the results of conversions.
  for (const std::vector<Value*>& values : {model.weights.inputs, model.state}) {
    for (const Value* value : values) {
      if (value->producer != nullptr) interpreter.run(*value->producer);
    }
  }
  interpreter.run(model.weights, model.weights.outputs);
  tensors_->contents = std::move(interpreter.tensors);
}

Evaluator::~Evaluator() = default;

Evaluation Evaluator::call(const Method& method, const std::vector<HostTensor>& inputs) {
  Interpreter interpreter(model_.is_pure);
  interpreter.intercept = intercept;
  // Aliases, since operators such as `t_` change a tensor's shape in place.
  for (const auto& [value, tensor] : tensors_->contents)
    interpreter.tensors[value] = tensor.alias();
  std::vector<Input> given = match_ports(method, inputs);
  // A size such as a + b is of use only once another input has given a.
  for (std::size_t round = 0; round <= method.signature.symbols.size(); ++round) {
    for (const Input& input : given) bind(interpreter, input);
  }
  check(interpreter.bindings, method.signature, given);
  for (Input& input : given) {
    if (input.value == nullptr || model_.is_pure) continue;
    input.tensor = in_recorded_layout(interpreter.bindings, *input.value, input.tensor);
    interpreter.define(*input.value, input.tensor.alias());
  }

  std::vector<Value*> kept = method.graph.outputs;
  for (const Mutation& mutation : method.mutations) kept.push_back(mutation.final_value);
  interpreter.run(method.graph, kept);
  Evaluation evaluation{.outputs = collect_outputs(interpreter, method)};

  // One target's final value may be a view of another target, so all are read before any changes.
  std::unordered_map<const Value*, at::Tensor> finals;
  for (const auto& [target, final_value] : method.mutations) {
    finals[target] = interpreter.tensors.at(final_value).clone();
  }
  for (const Input& input : given) {
    const auto changed = finals.extract(input.value);
    evaluation.inputs.push_back(to_host(changed ? changed.mapped() : input.tensor));
  }
  for (const Mutation& mutation : method.mutations) {
    const auto changed = finals.extract(mutation.target);
    if (!changed) continue;  // It is an input.
    at::Tensor& state = tensors_->contents.at(mutation.target);
    state = model_.is_pure ? changed.mapped() : state.copy_(changed.mapped());
  }
  return evaluation;
}

}  // namespace ingot::compiler
