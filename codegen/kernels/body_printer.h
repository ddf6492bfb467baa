// Expressions and stores as scalar statements: each value is computed once, in the outermost loop
// that can hold it, and gets a name only if it needs one.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "codegen/kernels/invocation.h"
#include "codegen/kernels/parameters.h"
#include "codegen/kernels/scopes.h"

namespace ingot::compiler {

/// A float32 sum of more terms than this is taken in blocks or in float64, so that its rounding
/// error does not grow with its length. A multiple of every vector's width.
constexpr std::int64_t kSumBlock = 1024;

/// Whether the reduction is such a sum for each of `sharers` accumulators.
bool is_long_sum(Expr reduction, std::int64_t sharers = 1);
/// "sum", "product", "minimum" or "maximum".
std::string reduction_name(Reduction reduction);
/// The same, as a name that hides no function.
std::string accumulator_name(Reduction reduction);

class BodyPrinter {
 public:
  using Action = std::function<void()>;
  using Names = std::vector<std::string>;
  static inline const Names kLoopNames = {"i", "j", "k", "l", "m", "n"};
  static inline const Names kReductionNames = {"r", "s", "t", "u"};

  struct Options {
    bool has_narrow_axes;  ///< Loop variables are 32 bits wide.
    bool spells_rounding;  ///< The compiler would fuse a plain product with whatever adds to it.
    bool unrolls_windows;  ///< The compiler takes `#pragma unroll` for short reductions.
    SymbolSet wide;        ///< The parameters that are int64, and not an Index.
  };

  explicit BodyPrinter(const Step& step, Options options = {});
  BodyPrinter(const BodyPrinter&) = delete;
  BodyPrinter& operator=(const BodyPrinter&) = delete;
  virtual ~BodyPrinter() = default;

  Scopes& scopes() { return scopes_; }
  const char* axis_type() const { return options_.has_narrow_axes ? "int" : "Index"; }

  Code index(Sym value);
  /// The same for an integer that need not be a place in a tensor, and so need not fit an Index.
  Code any_integer(Sym value);
  Code scalar(Expr value);
  Code element(const Buffer* buffer, Sym offset);
  Code address(const Buffer* buffer, Sym offset);
  void store(const Store& store);
  /// Runs `write` under the store's condition.
  void store_with(const Store& store, const Action& write);

  /// Prints a `for` for each axis, the first outermost, around what `body` prints.
  void loops(std::span<const Symbol> axes, const Names& names, const Action& body);
  /// The index takes the first of `names` that is free. An empty `step` is 1.
  void loop(Symbol axis, const Names& names, const Code& begin, const Code& end,
            const std::string& step, const Action& body);
  /// Declares an accumulator for `reduction`, and gives `iterate` the action that adds a term to
  /// it. Returns its name.
  Code accumulate(Expr reduction, DType dtype, const std::function<void(const Action&)>& iterate);

  /// Assigns the fields of a call, and returns the call up to its closing parenthesis.
  std::string begin_call(const Kernel& kernel, const Invocation& invocation);

  /// Closes the outermost block. The function has a first parameter `context` of the given type,
  /// unless that is empty.
  KernelFunction finish(const std::string& context_type, bool restricts_pointers = false);
  bool can_fault() const { return can_fault_; }

 protected:
  /// What `compute` gives, which runs at most once and in the outermost block that allows it.
  Code placed(const Scopes::Key& key, std::string_view type, const std::function<Code()>& compute);
  /// A kBranch, whose sides `print_side` prints.
  Code branch_value(Expr value, std::string_view type, const std::function<Code(Expr)>& print_side);
  virtual Code reduction_value(Expr value);
  void count_uses(Expr value);

 private:
  bool reads_output(Expr value) const;
  bool is_wide(Symbol symbol) const {
    return symbol->definition || contains(options_.wide, symbol);
  }
  Code as_index_type(Sym value);
  Code compute(Expr value);
  Code named(const std::string& stem, std::string_view type, const Code& code);
  Code checked_value(Expr value);

  Parameters parameters_;
  Options options_;
  std::string fault_origin_;
  const Epilogue* epilogue_ = nullptr;
  Scopes scopes_;
  std::unordered_map<Expr, int> uses_;
  std::unordered_set<Expr> terms_of_sums_;
  std::set<std::string> headers_;
  bool can_fault_ = false, is_unrolling_ = false;
};

/// `name = name + term;`, or whatever the reduction does to values of this type.
std::string accumulation(Reduction reduction, DType dtype, const std::string& name,
                         const Code& term);

}  // namespace ingot::compiler
