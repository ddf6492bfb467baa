#include "compiler/host/call_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// Undoes what `write_safetensors` does to complex128.
void restore_complex(HostTensor& tensor, DType wanted) {
  if (wanted != DType::kComplex128 || tensor.dtype != DType::kFloat64) return;
  if (tensor.shape.empty() || tensor.shape.back() != 2) return;
  tensor.dtype = wanted;
  tensor.shape.pop_back();
}

HostTensor take_input(NamedTensors& tensors, const KeyedPort& input) {
  const std::string& name = input.port->name;
  auto entry = tensors.extract(input.key);
  if (entry && tensors.contains(name)) {
    throw UserError(fmt::format("{:?} and {:?} are the same input", input.key, name));
  }
  if (!entry) entry = tensors.extract(name);
  if (!entry) {
    std::string message = fmt::format("no tensor has the key {:?} or {:?}", input.key, name);
    if (!tensors.empty()) message += fmt::format("; unused so far: {}", std::views::keys(tensors));
    throw UserError(message);
  }
  HostTensor& tensor = entry.mapped();
  restore_complex(tensor, input.type.dtype);
  if (tensor.dtype != input.type.dtype || tensor.shape.size() != input.type.shape.size()) {
    throw UserError(fmt::format("input {:?} must be {}, but is {}{}", name, to_string(input.type),
                                name_of(tensor.dtype), tensor.shape));
  }
  return std::move(tensor);
}

}  // namespace

std::vector<KeyedPort> keyed_ports(const std::vector<Port>& ports) {
  std::vector<KeyedPort> keyed;
  int tensors = 0, scalars = 0;
  for (const Port& port : ports) {
    if (port.kind == Port::Kind::kTensor) {
      keyed.push_back({&port, fmt::to_string(tensors++), port.type});
    } else if (port.kind == Port::Kind::kScalar) {
      keyed.push_back({&port, fmt::format("scalar.{}", scalars++), {port.scalar.dtype()}});
    }
  }
  return keyed;
}

std::vector<HostTensor> read_inputs(const std::filesystem::path& path, const Signature& signature) {
  NamedTensors tensors = read_safetensors(path);
  std::vector<HostTensor> inputs;
  try {
    for (const KeyedPort& input : keyed_ports(signature.inputs)) {
      inputs.push_back(take_input(tensors, input));
    }
    if (!tensors.empty()) {
      throw UserError(fmt::format("the model has no input {:?}", tensors.begin()->first));
    }
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return inputs;
}

NamedTensors results_by_key(Evaluation evaluation, const Signature& signature) {
  NamedTensors results;
  auto output = evaluation.outputs.begin();
  for (const KeyedPort& keyed : keyed_ports(signature.outputs)) {
    results[keyed.key] = std::move(*output++);
  }
  auto input = evaluation.inputs.begin();
  for (const KeyedPort& keyed : keyed_ports(signature.inputs)) {
    if (keyed.port->is_mutated) results["input." + keyed.key] = std::move(*input);
    ++input;
  }
  return results;
}

}  // namespace ingot::compiler
