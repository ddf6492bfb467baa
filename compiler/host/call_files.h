// The tensors of one call as a safetensors file, and the keys that tie them to a signature.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/aten/evaluator.h"
#include "compiler/ir/signature.h"
#include "compiler/weights/safetensors.h"

namespace ingot::compiler {

/// A port that carries a value.
struct KeyedPort {
  const Port* port;
  /// The position among the tensors, as in "0", or among the scalars, as in "scalar.0".
  std::string key;
  TensorType type;  ///< A scalar has no dimensions.
};

/// Parallel to the lists of an Evaluation.
std::vector<KeyedPort> keyed_ports(const std::vector<Port>& ports);

/// Finds each input by key or by name, and checks its type and rank; its sizes are for the model to
/// check. Throws UserError for a tensor that is missing, left over or of the wrong kind.
std::vector<HostTensor> read_inputs(const std::filesystem::path& path, const Signature& signature);

/// The outputs by key, and the mutated inputs by "input." and their key.
NamedTensors results_by_key(Evaluation evaluation, const Signature& signature);

}  // namespace ingot::compiler
