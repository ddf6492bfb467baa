// Emits the steps of one function: it stores tensors, and runs loops and kernels over memory.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/lowering/provenance.h"
#include "compiler/lowering/tensor.h"
#include "compiler/lowering/weight_table.h"

namespace ingot::compiler {

/// Tensors are values: once `tensor()` has been taken of some memory and may still be read, nothing
/// may write that memory. Later passes remove the copies and buffers that this costs.
class Builder {
 public:
  Builder(Program& program, Function& function, WeightTable& weights);

  /// New, dense memory with undefined contents. An empty `order` is row-major.
  Strided allocate(DType dtype, const Shape& shape, const Dims& order = {});
  /// New memory that holds `tensor` and may be written.
  Strided copy_of(const Tensor& tensor);
  /// Converts and stores every element. Both have the same shape.
  void assign(const Strided& target, const Tensor& source);

  // These find the tensor in memory, and compute it there first if they have to. It is read-only.
  Strided strided(const Tensor& tensor);
  /// With a stride of 1 along `dim`. The other strides may be anything, including 0.
  Strided with_unit_stride(const Tensor& tensor, int dim);
  Strided dense(const Tensor& tensor, const Dims& order = {});
  /// A float32 tensor in the form that the tuned kernels take their weights in.
  Pointer packed(const Tensor& tensor, const Packing& packing);
  /// The tensor as loads from memory. Do this to a reduction before building on it.
  Tensor realize(const Tensor& tensor);
  /// As `realize` unless the tensor is cheap. Do this before reading its elements several times.
  Tensor reused(const Tensor& tensor);
  /// In a form that a step without loops can evaluate.
  Expr only_element(const Tensor& tensor) { return reused(tensor).at(Indices(tensor.rank())); }

  /// `expand`, after requiring that the sizes fit and making sure that no work is repeated.
  Tensor broadcast(const Tensor& tensor, const Shape& shape);
  /// The shape that the tensors broadcast to. Absent ones are skipped.
  Shape broadcast_shape(const std::vector<Tensor>& tensors);
  /// Applies `element` to the broadcast operands' elements, each in its own compute type.
  Tensor map(DType dtype, const std::vector<Tensor>& operands,
             const std::function<Expr(const std::vector<Expr>&)>& element);

  /// Performs the stores for every index of `shape`, the first dimension outermost. Iterations that
  /// differ only along `ordered` dimensions run in order and see each other's writes; no others may
  /// touch an element that one of them writes. A load sees the stores listed before it.
  void loop(const Shape& shape, const Dims& ordered,
            const std::function<std::vector<Store>(const Indices&)>& stores);
  void call(Kernel kernel, std::optional<Epilogue> epilogue = {});
  /// Calls a tuned kernel whose result matrix is `shape`, row-major, with the last dimension as its
  /// columns. `finish`, if given, turns each float32 result into the element to store.
  Tensor kernel(Kernel kernel, DType dtype, const Shape& shape,
                const std::function<Expr(Expr result, const Indices&)>& finish = {});

  /// A size that depends on data. It is never negative, nor above `limit` if that is given. The
  /// value may load, but holds no reduction or check.
  Sym bind_size(Expr value, std::optional<Sym> limit);
  /// Gives one of the archive's symbols its value, after requiring that it is in range.
  void bind(Symbol symbol, Expr value);
  bool is_bound(Symbol symbol) const;
  /// Gives `recorded` this value if it is a symbol that has none yet, and says whether it was.
  bool bind_if_new(Sym recorded, Sym value);
  /// Notes that every path through a captured block has bound `symbol`.
  void mark_bound(Symbol symbol) { bound_.push_back(symbol); }
  /// Makes a call fail unless `condition` holds; before it starts, if the inputs' sizes decide.
  /// The condition may load, but holds no reduction or check.
  void require(Expr condition, const std::string& message);
  void require_equal(Sym a, Sym b, const std::string& message);
  /// As `require`, where no later step needs the condition to stay within its buffers. A device
  /// then goes on without waiting for the verdict.
  void expect(Expr condition, const std::string& message);

  /// Appends any step, and says which operator it came from.
  void add(decltype(Step::action) action);
  /// The steps that `body` emits, for a Branch or a Repeat.
  Steps capture(const std::function<void()>& body);

  /// How much had been emitted at some moment, in the block that was open then.
  struct Checkpoint {
    std::size_t steps, buffers, bound, guards;
  };
  Checkpoint checkpoint() const;
  /// Forgets the steps, symbols and guards that came after it. No step then uses the buffers and
  /// weights that did, so later passes drop them.
  void roll_back(const Checkpoint& checkpoint);

  Program& program() { return program_; }
  const Target& target() const { return program_.target; }
  WeightTable& weights() { return weights_; }
  ProvenanceTracker& provenance() { return provenance_; }
  /// The steps of the innermost open block.
  Steps& steps() { return *steps_; }

 private:
  Strided store_anew(const Tensor& tensor, const Dims& order);
  Strided stored(const Tensor& tensor, const Dims& order);
  void add(decltype(Step::action) action, Provenance provenance);

  Program& program_;
  Function& function_;
  WeightTable& weights_;
  ProvenanceTracker provenance_;
  Steps* steps_;
  std::vector<Symbol> bound_;
  /// What is already in memory, by body, type, and the ids of shape and strides.
  std::map<std::tuple<std::int64_t, DType, std::vector<std::int64_t>>, Strided> stored_;
};

}  // namespace ingot::compiler
