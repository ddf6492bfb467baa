#include "codegen/steps/input_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/index.h>

#include <algorithm>
#include <cstdlib>

#include "codegen/text/parts.h"
#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

class CheckPrinter {
 public:
  CheckPrinter(const MethodInterface& method, const InputSymbols& inputs,
               const CallSymbols& symbols)
      : method_(method),
        signature_(method.function->signature),
        inputs_(inputs),
        symbols_(symbols) {}

  std::string print() {
    for (const InputSymbol& symbol : inputs_.symbols()) bind(symbol);
    for (const InputNumber& number : inputs_.numbers()) {
      if (std::ranges::count(inputs_.symbols(), number, &InputSymbol::source) == 0) compare(number);
    }
    for (const Guard& guard : signature_.guards) {
      if (!is_true(guard.condition)) check(guard);
    }
    return in_parts_that_refuse(statements_);
  }

 private:
  std::string value_of(const InputNumber& number) const {
    const std::string& path = method_.input_paths[number.port];
    if (number.dimension == InputNumber::kScalar) return path;
    return fmt::format("{}.shape[{}]", path, number.dimension);
  }

  /// An ingot::Size.
  std::string size_of(const InputNumber& number) const {
    const bool is_scalar = number.dimension == InputNumber::kScalar;
    const std::string name = inputs_.name_of(number);
    return fmt::format("{{{}, {}, {}{}}}", cpp_string(python_path(signature_.inputs[number.port])),
                       is_scalar ? "ingot::Size::kScalar" : std::to_string(number.dimension),
                       value_of(number), name.empty() ? "" : ", " + cpp_string(name));
  }

  void refuse_if(const std::string& condition, std::string_view refusal,
                 const std::vector<std::string>& arguments) {
    statements_.push_back(
        return_if(condition, fmt::format("ingot::{}({})", refusal, fmt::join(arguments, ", "))));
  }

  void check_range(const InputNumber& number, Range range) {
    const bool has_min = range.min > -Range::kInfinity;
    const bool has_max = range.max < Range::kInfinity;
    std::vector<std::string> outside;
    if (has_min) outside.push_back(fmt::format("{} < {}", value_of(number), range.min));
    if (has_max) outside.push_back(fmt::format("{} > {}", value_of(number), range.max));
    if (outside.empty()) return;
    refuse_if(fmt::to_string(fmt::join(outside, " || ")), "size_must_be_within",
              {size_of(number), has_min ? std::to_string(range.min) : "INT64_MIN",
               has_max ? std::to_string(range.max) : "INT64_MAX"});
  }

  void bind(const InputSymbol& symbol) {
    const InputNumber& source = symbol.source;
    if (source.expected.dtype() == DType::kInt64) check_range(source, inputs_.source_range(symbol));
    if (const std::int64_t divisor = std::abs(symbol.scale); divisor != 1) {
      const std::int64_t remainder = floor_mod(symbol.shift, divisor);
      refuse_if(fmt::format("ingot::floor_mod({}, {}) != {}", value_of(source), divisor, remainder),
                "size_must_leave_remainder",
                {size_of(source), std::to_string(divisor), std::to_string(remainder)});
    }
    std::string value = value_of(source);
    if (!symbol.is_plain()) {
      const Sym number = Symbol::size("number", inputs_.source_range(symbol), 0);
      const Spelling spelling = {.symbol = [&](Symbol) { return "checked(" + value + ")"; }};
      value = "call.narrow(" +
              cpp_expression(floor_div(number - symbol.shift, symbol.scale), spelling) + ")";
    }
    statements_.push_back(fmt::format("{} = {};\n", symbols_.spell(symbol.symbol), value));
  }

  void compare(const InputNumber& number) {
    const Expr expected = number.expected;
    const std::string differs = value_of(number) + " != ";
    const auto twin = std::ranges::find(inputs_.symbols(), expected, [](const InputSymbol& symbol) {
      return symbol.source.expected;
    });
    if (expected.dtype() != DType::kInt64) {
      const std::string rule = inputs_.describe(number) + " == " + inputs_.describe(expected);
      refuse_if(differs + "(" + symbols_.spell(expected) + ")", "inputs_must_satisfy",
                {cpp_string(rule), "{}"});
    } else if (const std::optional<std::int64_t> fixed = integer_value(expected)) {
      refuse_if(differs + std::to_string(*fixed), "size_must_be",
                {size_of(number), std::to_string(*fixed)});
    } else if (twin != inputs_.symbols().end()) {
      refuse_if(differs + value_of(twin->source), "size_must_match",
                {size_of(number), size_of(twin->source)});
    } else {
      const std::string value = "call.narrow(" + symbols_.spell_checked(as_index(expected)) + ")";
      refuse_if(differs + value, "size_must_be",
                {size_of(number), cpp_string(inputs_.describe(expected)), value});
    }
  }

  void check(const Guard& guard) {
    std::vector<std::string> values;
    for (const InputSymbol& symbol : inputs_.symbols()) {
      const InputNumber& source = symbol.source;
      if (contains(guard.condition->symbols, symbol.symbol) &&
          source.expected.dtype() == DType::kInt64) {
        values.push_back(
            fmt::format("{{{}, {}}}", cpp_string(inputs_.describe(source)), value_of(source)));
      }
    }
    std::string rule = inputs_.describe(guard.condition);
    if (!guard.reason.empty()) rule += " (" + guard.reason + ")";
    refuse_if(symbols_.spell(~guard.condition), "inputs_must_satisfy",
              {cpp_string(rule), fmt::format("{{{}}}", fmt::join(values, ", "))});
  }

  const MethodInterface& method_;
  const Signature& signature_;
  const InputSymbols& inputs_;
  const CallSymbols& symbols_;
  std::vector<std::string> statements_;
};

}  // namespace

std::string print_input_checks(const MethodInterface& method, const InputSymbols& inputs,
                               const CallSymbols& symbols) {
  return CheckPrinter(method, inputs, symbols).print();
}

}  // namespace ingot::compiler
