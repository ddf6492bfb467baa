// Placement and naming of values, and their scalar forms.
#include "codegen/cpu/body_printer.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>

#include "codegen/cpu/vectorization.h"
#include "codegen/scalar_printer.h"

namespace ingot::compiler {
namespace {

/// A longer expression reads better with a name.
constexpr std::size_t kMaxInlineLength = 64;

bool is_name(const Code& code) { return code.text.find_first_of(" ([{") == std::string::npos; }

}  // namespace

std::string value_type(DType dtype, bool is_vector) {
  if (is_vector) return dtype == DType::kBool ? "Mask" : "Vec";
  return std::string(cpp_type(dtype));
}

BodyPrinter::BodyPrinter(const Step& step, const Parameters& parameters) : parameters_(parameters) {
  if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue)
    epilogue_ = &*call->epilogue;
  for (const Expr expression : expressions_of(step)) count_uses(expression);
}

void BodyPrinter::count_uses(Expr value) {
  if (++uses_[value] > 1) return;
  for (const Expr child : children_of(value)) count_uses(child);
}

bool BodyPrinter::reads_output(Expr value) const {
  return std::ranges::any_of(loads_in(value),
                             [&](Expr read) { return parameters_.is_written(read->buffer); });
}

Code BodyPrinter::index(Sym value) {
  return index_code(value, [&](Symbol symbol) {
    if (const Expr definition(symbol->definition); definition) {
      ++uses_[definition];  // An index is always named.
      count_uses(definition);
      return scalar(definition);
    }
    const std::string* name = scopes_.name_of(symbol);
    return Code{name ? *name : parameters_.name_of(symbol)};
  });
}

Code BodyPrinter::address(const Buffer* buffer, Sym offset) {
  const bool is_block = buffer->storage == Storage::kBlock;
  if (!is_block && offset == 0) return {parameters_.name_of(buffer)};
  return prefix("&", element(buffer, offset));
}

Code BodyPrinter::element(const Buffer* buffer, Sym offset) {
  if (buffer->storage != Storage::kBlock)
    return {fmt::format("{}[{}]", parameters_.name_of(buffer), index(offset).text)};
  const Code column = index(offset - epilogue_->row * *epilogue_->column->extent);
  return {fmt::format("results[{} - block.column_begin]", column.text)};
}

Code BodyPrinter::print(Expr value, const Lanes* lanes) {
  if (lanes && !contains(value->symbols, lanes->axis)) {
    return call(value.dtype() == DType::kBool ? "broadcast_mask" : "broadcast", {scalar(value)});
  }
  if (value->op == Op::kConstant) return operation_code(value, {});
  if (value->op == Op::kIndex || value->op == Op::kVariable) return index(value->index);
  const Scopes::Key key(value, lanes ? std::optional(lanes->axis) : std::nullopt);
  if (const Code* known = scopes_.find(key)) return *known;

  const std::size_t home = reads_output(value) ? scopes_.depth() : scopes_.home_of(value);
  const bool is_hoisted = home < scopes_.depth();
  Code code;
  scopes_.at_depth(home, [&] {
    code = compute(value, lanes);
    if (!is_hoisted && uses_[value] <= 1 && code.text.size() <= kMaxInlineLength && !is_name(code))
      return;
    code = named(value, lanes, code);
    scopes_.remember(key, code);
  });
  return code;
}

Code BodyPrinter::named(Expr value, const Lanes* lanes, const Code& code) {
  if (is_name(code)) return code;
  const DType dtype = value.dtype();
  const std::string name = scopes_.fresh_name(dtype == DType::kBool    ? "holds"
                                              : dtype == DType::kInt64 ? "index"
                                                                       : "value");
  scopes_.add(
      fmt::format("const {} {} = {};", value_type(dtype, lanes != nullptr), name, code.text));
  return {name};
}

Code BodyPrinter::compute(Expr value, const Lanes* lanes) {
  if (lanes && !has_vector_form(value, lanes->axis)) return lane_by_lane(value, *lanes);
  if (value->op == Op::kBranch) return branch_value(value, lanes);
  if (value->op == Op::kReduce) return reduction_value(value, lanes);
  if (lanes) return vector_operation(value, *lanes);
  if (value->op == Op::kLoad) return element(value->buffer, value->index);
  if (value->op == Op::kChecked) return checked_value(value);
  if (value->op == Op::kFunction) headers_.insert(header_of(value));
  std::vector<Code> operands;
  for (const Expr operand : value->operands) operands.push_back(scalar(operand));
  return operation_code(value, operands);
}

Code BodyPrinter::checked_value(Expr value) {
  can_fault_ = true;
  const Code valid = named(value->operands[0], nullptr, scalar(value->operands[0]));
  scopes_.add(fmt::format("if (!{}) context.raise({});", valid.text, cpp_string(value->text)));
  const Code result = scalar(value->operands[1]);
  return conditional(valid, result, scalar(value->operands[2]));
}

Code BodyPrinter::branch_value(Expr value, const Lanes* lanes) {
  const Code condition = scalar(value->operands[0]);
  const auto side = [&](int operand) {
    scopes_.open(true);
    const Code result = print(value->operands[operand], lanes);
    return std::pair(scopes_.close(), result);
  };
  const auto [true_steps, if_true] = side(1);
  const auto [false_steps, if_false] = side(2);
  if (true_steps.empty() && false_steps.empty()) return conditional(condition, if_true, if_false);
  const std::string name = scopes_.fresh_name("chosen");
  scopes_.add(
      fmt::format("{0} {1}{{}};\nif ({2}) {{\n{3}  {1} = {4};\n}} else {{\n{5}  {1} = {6};\n}}",
                  value_type(value.dtype(), lanes != nullptr), name, condition.text, true_steps,
                  if_true.text, false_steps, if_false.text));
  return {name};
}

void BodyPrinter::store(const Store& store, const Lanes* lanes) {
  if (is_false(store.condition)) return;
  const bool is_conditional = !is_true(store.condition);
  const Code condition = scalar(store.condition);
  if (is_conditional) scopes_.open(true);
  if (lanes) {
    vector_store(store, *lanes);
  } else {
    const Code value = scalar(store.value);
    scopes_.add(fmt::format("{} = {};", element(store.buffer, store.offset).text, value.text));
  }
  if (is_conditional) scopes_.close_as(fmt::format("if ({})", condition.text));
  scopes_.forget_if([&](Expr known) { return reads_output(known); });
}

BodyPrinter::Span BodyPrinter::span_of(Symbol axis) {
  return {{"0"}, index(*axis->extent), divide_exactly(*axis->extent, kPanelWidth).has_value()};
}

void BodyPrinter::loop(Symbol axis, const std::vector<std::string>& names, const Span& span,
                       bool is_vector, const std::function<void(const Lanes*)>& body) {
  // A loop that may not run at all guards what it reads, but only if its length is up to the data.
  scopes_.open(!axis->extent->constant() && !definitions_in(*axis->extent).empty());
  const std::string name = scopes_.declare(axis, names);
  Lanes lanes{axis};
  if (!span.is_whole) lanes.count = infix(span.end, "-", {name});
  body(is_vector ? &lanes : nullptr);
  scopes_.close_as(fmt::format("for (Index {0} = {1}; {0} < {2}; {3})", name, span.begin.text,
                               span.end.within(Binding::kSum),
                               is_vector ? name + " += kLanes" : "++" + name));
}

}  // namespace ingot::compiler
