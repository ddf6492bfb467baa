// A whole archive at the Graph level: its methods, stored tensors, weights graph and state.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/signature.h"

namespace ingot::compiler {

/// The addresses from a tensor's first byte to just after its last.
struct Extent {
  std::int64_t begin = 0, end = 0;

  bool operator==(const Extent&) const = default;
};

/// A parameter, buffer or constant. Tied ones are a single StoredTensor.
struct StoredTensor {
  /// Named as in the user's module. Its strides and offset are constants that index `storage`.
  Value* value = nullptr;
  std::span<const std::byte> storage;
  std::shared_ptr<const void> keep_alive;
  /// Its name, if another method has a tensor of that name and type, and nothing says whether the
  /// two were one. That matters only if it turns out to be written.
  std::string ambiguous_name;
  /// Where the tensors lay that it also stands for, and where it lay in the exporting process.
  std::vector<Extent> other_extents;
  /// Whether a pass has made it, so that no checkpoint has it.
  bool is_made = false;

  Extent extent() const;
};

/// A tensor that a method changes: a user's input or a piece of state.
struct Mutation {
  Value* target;
  Value* final_value;
};

struct Method {
  std::string name;  ///< "forward" for an archive of one model.
  Signature signature;
  /// `inputs` has one value for each input port of kind kTensor, then the stored tensors that the
  /// method uses and that are not yet weights. `outputs` has one for each kTensor output port.
  Graph graph;
  std::vector<Mutation> mutations;
};

struct Model {
  GraphStore store;
  std::vector<StoredTensor> tensors;
  std::vector<Method> methods;
  /// Everything that derives from stored tensors alone. Its inputs are values of `tensors`.
  Graph weights;
  /// The values of `tensors` that some method changes. They are never weights.
  std::vector<Value*> state;
  /// For each stored tensor that has given way to an equal one of another method, that one.
  std::map<const Value*, Value*> twins;
  /// The factors that have been multiplied into the weights of layers.
  std::vector<const Value*> folded_scales;
  /// The narrow stored tensors that folding may widen, as their layers get another precision.
  std::set<const Value*> may_widen;
  /// Set once mutation is removed. From then on no value aliases another, and strides mean nothing.
  bool is_pure = false;
  std::vector<std::string> warnings;

  /// Adds a stored tensor of zeros.
  Value* make_tensor(std::string name, const TensorType& type);
  /// Adds the warning, unless it is there.
  void warn(const std::string& warning);
};

std::string to_string(const Model& model);
void verify(const Model& model);

}  // namespace ingot::compiler
