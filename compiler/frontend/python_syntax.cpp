// Precedence climbing, straight from the text.
#include "compiler/frontend/python_syntax.h"

#include <cctype>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

using SyntaxKind = Syntax::Kind;

enum Precedence : std::uint8_t {
  kConditional,
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPower,
};

struct BinaryOperator {
  std::string_view token;
  const char* name;
  Precedence precedence;
};

/// A token comes before any other that it starts with.
constexpr BinaryOperator kBinaryOperators[] = {
    {"**", "pow", kPower},     {"//", "floordiv", kProduct},
    {"<<", "lshift", kShift},  {">>", "rshift", kShift},
    {"<=", "le", kComparison}, {">=", "ge", kComparison},
    {"==", "eq", kComparison}, {"!=", "ne", kComparison},
    {"<", "lt", kComparison},  {">", "gt", kComparison},
    {"*", "mul", kProduct},    {"/", "truediv", kProduct},
    {"%", "mod", kProduct},    {"+", "add", kSum},
    {"-", "sub", kSum},        {"&", "and_", kBitAnd},
    {"^", "xor", kBitXor},     {"|", "or_", kBitOr},
    {"and", "And", kAnd},      {"or", "Or", kOr},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

template <class... Operands>
Syntax make(SyntaxKind kind, std::string text, Operands... operands) {
  Syntax syntax{kind, std::move(text)};
  (syntax.operands.push_back(std::move(operands)), ...);
  return syntax;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Syntax parse() {
    Syntax syntax = expression(kConditional);
    require(peek() == '\0');
    return syntax;
  }

 private:
  void require(bool holds) const {
    if (!holds) refuse("cannot parse the expression `{:.200}`", text_);
  }

  void count_nodes(std::int64_t count) {
    nodes_ += count;
    if (depth_ > kMaxExpressionDepth || nodes_ > kMaxSyntaxNodes) {
      refuse("the expression `{:.60}...` passes the limit of {} levels or {} parts", text_,
             kMaxExpressionDepth, kMaxSyntaxNodes);
    }
  }

  void descend() {
    ++depth_;
    count_nodes(1);
  }

  char peek() {
    while (rest_.starts_with(' ') || rest_.starts_with('\n')) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool sees(std::string_view token) {
    if (peek() != token.front() || !rest_.starts_with(token)) return false;
    return !is_word(token.back()) || rest_.size() == token.size() || !is_word(rest_[token.size()]);
  }

  bool accept(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string take(std::size_t count) {
    require(count > 0);
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return taken;
  }

  std::string word() {
    peek();
    return take(std::ranges::find_if_not(rest_, is_word) - rest_.begin());
  }

  std::string number() {
    std::size_t end = 0;
    while (end < rest_.size() && (is_digit(rest_[end]) || rest_[end] == '.' || rest_[end] == 'e' ||
                                  rest_[end - 1] == 'e')) {
      ++end;
    }
    return take(end);
  }

  std::string quoted() {
    const char quote = take(1)[0];
    std::string text;
    for (;;) {
      require(rest_.size() > (rest_.starts_with('\\') ? 1 : 0));
      const char c = take(1)[0];
      if (c == quote) return text;
      text += c == '\\' ? take(1)[0] : c;
    }
  }

  Syntax atom() {
    const char first = peek();
    if (is_digit(first)) return {SyntaxKind::kNumber, number()};
    if (first == '\'' || first == '"') return {SyntaxKind::kString, quoted()};
    if (!accept("(")) return {SyntaxKind::kName, word()};
    Syntax inner = expression(kConditional);
    require(accept(")"));
    return inner;
  }

  Syntax call(Syntax callee) {
    Syntax syntax = make(SyntaxKind::kCall, "", std::move(callee));
    while (!accept(")")) {
      Syntax argument = expression(kConditional);
      if (accept("=")) {
        expression(kConditional);
      } else {
        syntax.operands.push_back(std::move(argument));
      }
      require(accept(",") || sees(")"));
    }
    return syntax;
  }

  Syntax primary() {
    for (Syntax syntax = atom();; descend()) {
      if (accept("(")) {
        syntax = call(std::move(syntax));
      } else if (accept(".")) {
        syntax = make(SyntaxKind::kAttribute, word(), std::move(syntax));
      } else if (accept("[")) {
        syntax = make(SyntaxKind::kSubscript, "", std::move(syntax), expression(kConditional));
        require(accept("]"));
      } else {
        return syntax;
      }
    }
  }

  Syntax unary() {
    if (accept("-")) return make(SyntaxKind::kOperator, "neg", expression(kUnary));
    if (accept("+")) return expression(kUnary);
    if (accept("not")) return make(SyntaxKind::kOperator, "not_", expression(kNot));
    return primary();
  }

  const BinaryOperator* accept_operator(int lowest) {
    const auto* found =
        std::ranges::find_if(kBinaryOperators, [&](auto& op) { return sees(op.token); });
    if (found == std::end(kBinaryOperators) || found->precedence < lowest) return nullptr;
    accept(found->token);
    return found;
  }

  /// `a < b < c` means `a < b and b < c`.
  Syntax comparisons(Syntax left, const BinaryOperator* op) {
    Syntax all{SyntaxKind::kOperator, "And"};
    for (; op != nullptr; op = accept_operator(kComparison)) {
      const std::int64_t before = nodes_;
      Syntax right = expression(kComparison + 1);
      count_nodes(nodes_ - before);  // It is copied.
      all.operands.push_back(make(SyntaxKind::kOperator, op->name, std::move(left), right));
      left = std::move(right);
    }
    return all.operands.size() == 1 ? std::move(all.operands[0]) : std::move(all);
  }

  Syntax expression(int lowest) {
    const int outer_depth = depth_;
    descend();
    Syntax left = unary();
    while (const BinaryOperator* op = accept_operator(lowest)) {
      descend();
      if (op->precedence == kComparison) {
        left = comparisons(std::move(left), op);
      } else {
        const int right = op->precedence == kPower ? kUnary : op->precedence + 1;
        left = make(SyntaxKind::kOperator, op->name, std::move(left), expression(right));
      }
    }
    if (lowest == kConditional && accept("if")) {
      Syntax condition = expression(kOr);
      require(accept("else"));
      left = make(SyntaxKind::kOperator, "sym_ite", std::move(condition), std::move(left),
                  expression(kConditional));
    }
    depth_ = outer_depth;
    return left;
  }

  std::string_view text_, rest_;
  int depth_ = 0;
  std::int64_t nodes_ = 0;
};

}  // namespace

Syntax parse_python(std::string_view text) { return Parser(text).parse(); }

}  // namespace ingot::compiler
