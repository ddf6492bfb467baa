// Values and stores as vectors along one loop, over the types and functions of ingot/cpu/simd.
#pragma once

#include <optional>

#include "codegen/kernels/body_printer.h"

namespace ingot::compiler {

/// What the support library calls `name` for lanes that hold `real`.
inline std::string name_for(DType real, std::string_view name) {
  return (real == DType::kFloat64 ? "float64::" : "") + std::string(name);
}

/// The loop whose iterations a vector's lanes are.
struct Lanes {
  Symbol axis;
  /// How many iterations remain; empty if every vector is whole.
  std::optional<Code> count;
  DType real = DType::kFloat32;

  std::string named(std::string_view name) const { return name_for(real, name); }
  std::string type_of(DType dtype) const { return named(dtype == DType::kBool ? "Mask" : "Vec"); }
};

class VectorPrinter : public BodyPrinter {
 public:
  using BodyPrinter::BodyPrinter;

  /// `lanes` is null for scalar code.
  void store_lanes(const Store& store, const Lanes* lanes);

  /// The bounds of a loop. Unless it is whole, the last vector of a vectorized one may be partial.
  struct Span {
    Code begin, end;
    bool is_whole = false;
  };
  Span span_of(Symbol axis);
  /// As `loop`. `body` gets lanes that hold `real`, or null if there is none.
  void loop_over(Symbol axis, const Names& names, const Span& span, std::optional<DType> real,
                 const std::function<void(const Lanes*)>& body);

 private:
  Code vector(Expr value, const Lanes& lanes);
  Code vector_operation(Expr value, const Lanes& lanes);
  Code vector_load(Expr value, const Lanes& lanes);
  Code integer_lanes(Expr value, const Lanes& lanes);
  Code store_statement(const Store& store, const Lanes& lanes);
  Code lane_by_lane(Expr value, const Lanes& lanes);

  // In reduction_printer.cpp.
  struct Accumulator;
  Code reduction_value(Expr value) override;
  /// With `lanes`, each has a reduction of its own. Without, they share out its innermost axis.
  Code vector_reduction(Expr value, const Lanes* lanes);
  /// Each lane's reduction is shared out in turn, and all their vectors are folded at once.
  Code reduction_by_rows(Expr value, const Lanes& lanes);
  void accumulate_in_blocks(const Accumulator& into);
  void accumulate_over(const Accumulator& into, const Span& span);
};

}  // namespace ingot::compiler
