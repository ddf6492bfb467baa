#include "compiler/aten/symbolic.h"

#include <c10/core/SymNodeImpl.h>

#include <algorithm>

namespace ingot::compiler {
namespace {

thread_local Assumptions* active_assumptions = nullptr;

Expr as_real(Expr value) { return cast(DType::kFloat64, value); }

class ExprNodeImpl : public c10::SymNodeImpl {
 public:
  using Node = c10::SymNode;

  explicit ExprNodeImpl(Expr value) : value_(value) {}

  static Node make(Expr value) { return c10::make_intrusive<ExprNodeImpl>(value); }
  static Expr of(const Node& node) {
    const auto* ours = dynamic_cast<const ExprNodeImpl*>(node.get());
    if (ours != nullptr) return ours->value_;
    return node->is_bool() ? boolean(node->bool_()) : integer(node->int_());
  }

  bool is_int() override { return value_.dtype() == DType::kInt64; }
  bool is_bool() override { return value_.dtype() == DType::kBool; }
  bool is_float() override { return value_.dtype() == DType::kFloat64; }
  bool has_hint() override { return true; }
  std::string str() override { return to_string(value_); }

  Node wrap_int(std::int64_t number) override { return make(integer(number)); }
  Node wrap_float(double number) override { return make(constant(DType::kFloat64, number)); }
  Node wrap_bool(bool truth) override { return make(boolean(truth)); }
  Node clone() override { return make(value_); }
  Node sym_float() override { return make(as_real(value_)); }
  Node neg() override { return make(-value_); }
  Node sym_not() override { return make(~value_); }
  Node pow(const Node& other) override { return make(function("pow", {value_, of(other)})); }
  Node add(const Node& other) override { return make(value_ + of(other)); }
  Node sub(const Node& other) override { return make(value_ - of(other)); }
  Node mul(const Node& other) override { return make(value_ * of(other)); }
  Node truediv(const Node& other) override { return make(as_real(value_) / as_real(of(other))); }
  Node floordiv(const Node& other) override {
    return make(integer(floor_div(as_index(value_), as_index(of(other)))));
  }
  Node mod(const Node& other) override {
    return make(integer(compiler::mod(as_index(value_), as_index(of(other)))));
  }
  Node eq(const Node& other) override { return make(equal(value_, of(other))); }
  Node ne(const Node& other) override { return make(~equal(value_, of(other))); }
  Node lt(const Node& other) override { return make(less(value_, of(other))); }
  Node gt(const Node& other) override { return make(less(of(other), value_)); }
  Node le(const Node& other) override { return make(less_equal(value_, of(other))); }
  Node ge(const Node& other) override { return make(less_equal(of(other), value_)); }
  Node sym_min(const Node& other) override { return make(minimum(value_, of(other))); }
  Node sym_max(const Node& other) override { return make(maximum(value_, of(other))); }
  Node sym_and(const Node& other) override { return make(value_ & of(other)); }
  Node sym_or(const Node& other) override { return make(value_ | of(other)); }

  std::optional<std::int64_t> maybe_as_int() override { return integer_value(value_); }
  std::optional<bool> constant_bool() override {
    if (!is_true(value_) && !is_false(value_)) return std::nullopt;
    return is_true(value_);
  }
  std::int64_t int_() override { return known(integer_value(value_)); }
  bool bool_() override { return guard_bool(nullptr, 0); }
  std::int64_t guard_int(const char* /*file*/, std::int64_t /*line*/) override { return int_(); }
  double guard_float(const char* /*file*/, std::int64_t /*line*/) override {
    return known(real_value(value_));
  }
  bool guard_bool(const char* /*file*/, std::int64_t /*line*/) override {
    const bool holds = is_true(example_of(value_));
    if (!constant_bool()) active_assumptions->conditions.push_back(holds ? value_ : ~value_);
    return holds;
  }

  // With these, libtorch asks only whether it may take a short cut.
  bool guard_or_false(const char* /*file*/, std::int64_t /*line*/) override {
    return is_true(value_);
  }
  bool guard_or_true(const char* /*file*/, std::int64_t /*line*/) override {
    return !is_false(value_);
  }
  bool statically_known_true(const char* /*file*/, std::int64_t /*line*/) override {
    return is_true(value_);
  }

 private:
  template <typename T>
  static T known(std::optional<T> number) {
    if (!number) throw NeedsNumber();
    return *number;
  }

  Expr value_;
};

}  // namespace

Assumptions::Assumptions() { active_assumptions = this; }
Assumptions::~Assumptions() { active_assumptions = nullptr; }

c10::Scalar symbolic_scalar(Expr value) {
  if (value.dtype() == DType::kBool) return c10::SymBool(ExprNodeImpl::make(value));
  if (value.dtype() == DType::kInt64) return symbolic_size(as_index(value));
  if (value.dtype() != DType::kFloat64) throw NeedsNumber();
  return c10::SymFloat(ExprNodeImpl::make(value));
}

c10::SymInt symbolic_size(Sym value) {
  if (value.constant()) return value.hint();
  return c10::SymInt(ExprNodeImpl::make(integer(value)));
}

Expr expression_of(const c10::Scalar& scalar) {
  if (scalar.isSymBool()) return ExprNodeImpl::of(scalar.toSymBool().toSymNodeImpl());
  if (scalar.isSymFloat()) return ExprNodeImpl::of(scalar.toSymFloat().toSymNodeImpl());
  return integer(formula_of(scalar.toSymInt()));
}

Sym formula_of(const c10::SymInt& size) {
  if (const auto number = size.maybe_as_int()) return *number;
  return as_index(ExprNodeImpl::of(size.toSymNode()));
}

Expr example_of(Expr value, const Substitution& values) {
  Substitution all = values;
  for (const Symbol symbol : value->symbols) {
    if (std::ranges::count(values, symbol, &Substitution::value_type::first) == 0)
      all.emplace_back(symbol, symbol->hint);
  }
  const Expr example = transform(substitute(value, all), [](Expr /*original*/, Expr rebuilt) {
    return rebuilt->op == Op::kVariable ? constant(DType::kFloat64, 1) : rebuilt;
  });
  if (example->op == Op::kConstant) return example;
  // A function that is not folded. No shape follows from a real number's value.
  if (example.dtype() == DType::kFloat64) return constant(DType::kFloat64, 1);
  throw NeedsNumber();
}

}  // namespace ingot::compiler
