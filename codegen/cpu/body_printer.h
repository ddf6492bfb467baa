// Expressions and stores as statements: each value is computed once, in the outermost loop that
// can hold it, and gets a name only if it needs one.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "codegen/cpu/parameters.h"
#include "codegen/cpu/scopes.h"

namespace ingot::compiler {

/// The loop whose iterations a vector's lanes are.
struct Lanes {
  Symbol axis;
  /// How many iterations remain; empty if every vector is whole.
  std::optional<Code> count;
};

class BodyPrinter {
 public:
  BodyPrinter(const Step& step, const Parameters& parameters);

  Scopes& scopes() { return scopes_; }
  const std::set<std::string>& headers() const { return headers_; }
  bool can_fault() const { return can_fault_; }

  Code index(Sym value);
  Code scalar(Expr value) { return print(value, nullptr); }
  Code address(const Buffer* buffer, Sym offset);
  /// `lanes` is null for scalar code.
  void store(const Store& store, const Lanes* lanes);

  /// The bounds of a loop. Unless it is whole, the last vector of a vectorized one may be partial.
  struct Span {
    Code begin, end;
    bool is_whole = false;
  };
  Span span_of(Symbol axis);
  /// Prints a `for` around what `body` prints. The index takes the first of `names` that is free.
  void loop(Symbol axis, const std::vector<std::string>& names, const Span& span, bool is_vector,
            const std::function<void(const Lanes*)>& body);

 private:
  void count_uses(Expr value);
  bool reads_output(Expr value) const;
  Code print(Expr value, const Lanes* lanes);
  Code compute(Expr value, const Lanes* lanes);
  Code named(Expr value, const Lanes* lanes, const Code& code);
  Code element(const Buffer* buffer, Sym offset);
  Code checked_value(Expr value);
  Code branch_value(Expr value, const Lanes* lanes);

  // In vector_printer.cpp.
  Code vector_operation(Expr value, const Lanes& lanes);
  Code vector_load(Expr value, const Lanes& lanes);
  void vector_store(const Store& store, const Lanes& lanes);
  Code lane_by_lane(Expr value, const Lanes& lanes);

  // In reduction_printer.cpp.
  struct Accumulator;
  Code reduction_value(Expr value, const Lanes* lanes);
  void accumulate(const Accumulator& into, std::size_t level);
  void accumulate_over(const Accumulator& into, const Span& span);

  const Parameters& parameters_;
  const Epilogue* epilogue_ = nullptr;
  Scopes scopes_;
  std::unordered_map<Expr, int> uses_;
  std::set<std::string> headers_;
  bool can_fault_ = false;
};

/// "Vec" or "Mask" if `is_vector`, otherwise the scalar type.
std::string value_type(DType dtype, bool is_vector);

}  // namespace ingot::compiler
