#include "codegen/kernels/body_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/kernels/fault_origin.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/loop_queries.h"
#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

/// A longer expression reads better with a name.
constexpr std::size_t kMaxInlineLength = 64;

bool is_name(const Code& code) { return code.text.find_first_of(" ([{") == std::string::npos; }

/// What to call a value. None of these hides a function that a kernel calls.
std::string meaning_of(Expr value) {
  if (value.dtype() == DType::kBool) return value->op == Op::kLoad ? "keep" : "condition";
  if (value.dtype() == DType::kInt64) return value->op == Op::kLoad ? "id" : "position";
  switch (value->op) {
    case Op::kAdd:
      return "sum";
    case Op::kSubtract:
      return "difference";
    case Op::kMultiply:
      return "product";
    case Op::kDivide:
      return "quotient";
    case Op::kCast:
      return "converted";
    case Op::kSelect:
    case Op::kBranch:
      return "chosen";
    case Op::kLoad:
      return "x";
    case Op::kFunction:
      return value->text.substr(value->text.rfind(':') + 1) + "_value";
    default:
      return "value";
  }
}

/// Whether the operation gives the same for an operand of any integer type.
bool takes_any_width(Op op) {
  return op == Op::kCast || op == Op::kLess || op == Op::kLessEqual || op == Op::kEqual;
}

}  // namespace

bool is_long_sum(Expr reduction, std::int64_t sharers) {
  return reduction->reduction == Reduction::kSum && reduction.dtype() == DType::kFloat32 &&
         !known_le(iterations_of(reduction->axes), kSumBlock * sharers);
}

std::string reduction_name(Reduction reduction) {
  constexpr std::array<const char*, 4> kNames = {"sum", "product", "minimum", "maximum"};
  return kNames[static_cast<int>(reduction)];
}

std::string accumulator_name(Reduction reduction) {
  if (reduction == Reduction::kMinimum) return "least";
  return reduction == Reduction::kMaximum ? "greatest" : reduction_name(reduction);
}

std::string accumulation(Reduction reduction, DType dtype, const std::string& name,
                         const Code& term) {
  if (is_floating(dtype) && (reduction == Reduction::kSum || reduction == Reduction::kProduct)) {
    return fmt::format("{} {}= {};", name, reduction == Reduction::kSum ? '+' : '*', term.text);
  }
  // Any two distinct values of the type show how `combine` spells the operation.
  Buffer operands{.dtype = dtype};
  const Expr step = combine(reduction, load(&operands, 0), load(&operands, 1));
  return fmt::format("{} = {};", name, operation_code(step, {{name}, term}).text);
}

BodyPrinter::BodyPrinter(const Step& step, Options options)
    : parameters_(step, options.wide),
      options_(std::move(options)),
      fault_origin_(fault_origin(step)) {
  if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue)
    epilogue_ = &*call->epilogue;
  for (const Expr expression : expressions_of(step)) count_uses(expression);
  for (const std::string& name : parameters_.names()) scopes_.reserve(name);
}

void BodyPrinter::count_uses(Expr value) {
  if (++uses_[value] > 1) return;
  if (value->op == Op::kReduce && value->reduction == Reduction::kSum)
    terms_of_sums_.insert(value->operands[0]);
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

Code BodyPrinter::any_integer(Sym value) {
  if (options_.has_narrow_axes || !may_overflow_32_bits(value)) return index(value);
  return index_code(value, [&](Symbol symbol) {
    return is_wide(symbol) ? index(symbol) : Code{"std::int64_t{" + index(symbol).text + "}"};
  });
}

/// Braces refuse an int64 for a narrower Index.
Code BodyPrinter::as_index_type(Sym value) {
  const bool is_narrow =
      definitions_in(value).empty() &&
      std::ranges::none_of(value.symbols(), [&](Symbol symbol) { return is_wide(symbol); });
  return is_narrow ? index(value) : call("static_cast<Index>", {index(value)});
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

Code BodyPrinter::scalar(Expr value) {
  if (value->op == Op::kConstant) return operation_code(value, {});
  if (value->op == Op::kVariable) return index(value->index);
  if (value->op == Op::kIndex) {
    const std::optional<Symbol> alone = value->index.symbol();
    const bool is_int64 =
        !options_.has_narrow_axes && (alone ? is_wide(*alone) : may_overflow_32_bits(value->index));
    const Code code = any_integer(value->index);
    return is_int64 ? code : Code{"std::int64_t{" + code.text + "}"};
  }
  return placed({value, std::nullopt}, cpp_type(value.dtype()), [&] { return compute(value); });
}

Code BodyPrinter::placed(const Scopes::Key& key, std::string_view type,
                         const std::function<Code()>& compute) {
  if (const Code* known = scopes_.find(key)) return *known;
  const Expr value = key.first;
  const std::size_t home = reads_output(value) ? scopes_.depth() : scopes_.home_of(value);
  const bool is_hoisted = home < scopes_.depth();
  Code code;
  scopes_.at_depth(home, [&] {
    code = compute();
    if (!is_hoisted && uses_[value] <= 1 && code.text.size() <= kMaxInlineLength && !is_name(code))
      return;
    code = named(meaning_of(value), type, code);
    scopes_.remember(key, code);
  });
  return code;
}

Code BodyPrinter::named(const std::string& stem, std::string_view type, const Code& code) {
  if (is_name(code)) return code;
  const std::string name = scopes_.fresh_name(stem);
  scopes_.add(fmt::format("const {} {} = {};", type, name, code.text));
  return {name};
}

Code BodyPrinter::compute(Expr value) {
  if (value->op == Op::kBranch) {
    return branch_value(value, cpp_type(value.dtype()), [&](Expr side) { return scalar(side); });
  }
  if (value->op == Op::kReduce) return reduction_value(value);
  if (value->op == Op::kLoad) return element(value->buffer, value->index);
  if (value->op == Op::kChecked) return checked_value(value);
  if (value->op == Op::kFunction) headers_.insert(header_of(value));
  std::vector<Code> operands;
  for (const Expr operand : value->operands) {
    const bool is_plain_index = operand->op == Op::kIndex && takes_any_width(value->op);
    operands.push_back(is_plain_index ? any_integer(operand->index) : scalar(operand));
  }
  const bool is_real_product =
      value->op == Op::kMultiply && is_floating(value.dtype()) && size_of(value.dtype()) >= 4;
  if (options_.spells_rounding && is_real_product &&
      !(uses_[value] == 1 && terms_of_sums_.contains(value)))
    return call(fmt::format("ingot::times<{}>", cpp_type(value.dtype())), operands);
  return operation_code(value, operands);
}

Code BodyPrinter::checked_value(Expr value) {
  can_fault_ = true;
  const Code valid = named("is_valid", "bool", scalar(value->operands[0]));
  std::string arguments = cpp_string(value->text);
  if (value->origin && value->origin != fault_origin_)
    arguments += ", " + cpp_string(*value->origin);
  scopes_.add(fmt::format("if (!{}) context.raise({});", valid.text, arguments));
  const Code result = scalar(value->operands[1]);
  return conditional(valid, result, scalar(value->operands[2]));
}

Code BodyPrinter::branch_value(Expr value, std::string_view type,
                               const std::function<Code(Expr)>& print_side) {
  const Code condition = scalar(value->operands[0]);
  const auto side = [&](int operand) {
    scopes_.open(true);
    const Code result = print_side(value->operands[operand]);
    return std::pair(scopes_.close(), result);
  };
  const auto [true_steps, if_true] = side(1);
  const auto [false_steps, if_false] = side(2);
  if (true_steps.empty() && false_steps.empty()) return conditional(condition, if_true, if_false);
  const std::string name = scopes_.fresh_name("chosen");
  scopes_.add(fmt::format(
      "{0} {1}{{}};\nif ({2}) {{\n{3}  {1} = {4};\n}} else {{\n{5}  {1} = {6};\n}}", type, name,
      condition.text, true_steps, if_true.text, false_steps, if_false.text));
  return {name};
}

Code BodyPrinter::reduction_value(Expr value) {
  constexpr std::int64_t kMaxWindow = 64, kMaxUnrolledOperations = 24;
  const bool is_widened = is_long_sum(value);
  const Expr term = value->operands[0];
  const bool is_window =
      iterations_of(value->axes).constant().value_or(kMaxWindow + 1) <= kMaxWindow &&
      !term->has_reduction && operations_in(term).hint() <= kMaxUnrolledOperations;
  const bool was_unrolling = std::exchange(is_unrolling_, options_.unrolls_windows && is_window);
  const Code total =
      accumulate(value, is_widened ? DType::kFloat64 : value.dtype(),
                 [&](const Action& add) { loops(value->axes, kReductionNames, add); });
  is_unrolling_ = was_unrolling;
  return is_widened ? call("static_cast<float>", {total}) : total;
}

Code BodyPrinter::accumulate(Expr reduction, DType dtype,
                             const std::function<void(const Action&)>& iterate) {
  const Reduction kind = reduction->reduction;
  const std::string name = scopes_.fresh_name(accumulator_name(kind));
  scopes_.add(
      fmt::format("{} {} = {};", cpp_type(dtype), name, scalar(identity_of(kind, dtype)).text));
  iterate([&] { scopes_.add(accumulation(kind, dtype, name, scalar(reduction->operands[0]))); });
  return {name};
}

void BodyPrinter::store(const Store& store) {
  store_with(store, [&] {
    const Code value = scalar(store.value);
    scopes_.add(fmt::format("{} = {};", element(store.buffer, store.offset).text, value.text));
  });
}

void BodyPrinter::store_with(const Store& store, const Action& write) {
  if (is_false(store.condition)) return;
  const bool is_conditional = !is_true(store.condition);
  const Code condition = scalar(store.condition);
  if (is_conditional) scopes_.open(true);
  write();
  if (is_conditional) scopes_.close_as(fmt::format("if ({})", condition.text));
  scopes_.forget_if([&](Expr known) { return reads_output(known); });
}

void BodyPrinter::loops(std::span<const Symbol> axes, const Names& names, const Action& body) {
  if (axes.empty()) {
    body();
    return;
  }
  loop(axes[0], names, {"0"}, index(*axes[0]->extent), "",
       [&] { loops(axes.subspan(1), names, body); });
}

void BodyPrinter::loop(Symbol axis, const Names& names, const Code& begin, const Code& end,
                       const std::string& step, const Action& body) {
  // A loop that may not run at all guards what it reads, but only if its length is up to the data.
  scopes_.open(!axis->extent->constant() && !definitions_in(*axis->extent).empty());
  const std::string name = scopes_.declare(axis, names);
  body();
  scopes_.close_as(fmt::format("{5}for ({0} {1} = {2}; {1} < {3}; {4})", axis_type(), name,
                               begin.text, end.within(Binding::kSum),
                               step.empty() ? "++" + name : name + " += " + step,
                               is_unrolling_ ? "#pragma unroll\n" : ""));
}

std::string BodyPrinter::begin_call(const Kernel& kernel, const Invocation& invocation) {
  const bool has_struct = !invocation.arguments_type.empty();
  const auto number = [&](Expr value) {
    return (value.dtype() == DType::kInt64 && has_struct ? index(as_index(value)) : scalar(value))
        .text;
  };
  const auto text_of = [&](const Field& field) {
    const auto labelled = [&](const Names& labels) {
      std::vector<std::string> texts;
      for (const Sym* size : integers_in(field))
        texts.push_back(
            fmt::format("/*{}=*/{}", labels.at(texts.size()), as_index_type(*size).text));
      return fmt::format("{{{}}}", fmt::join(texts, ", "));
    };
    const Overloaded spell{
        [&](Sym* size) { return number(integer(*size)); },
        [&](Expr* value) { return number(*value); },
        [&](bool* flag) { return number(boolean(*flag)); },
        [&](Pointer* pointer) { return address(pointer->buffer, pointer->offset).text; },
        [](Cell* cell) { return enumerator_of(*cell); },
        [](CacheType* type) { return enumerator_of(*type); },
        [](FourierKind* kind) { return enumerator_of(*kind); },
        [&](Window* /*window*/) {
          return labelled({"input", "output", "kernel", "stride", "padding", "dilation"});
        },
        [&](Shape* /*strides*/) { return labelled({"batch", "head", "row"}); }};
    return std::visit(spell, field.member);
  };
  std::string head = invocation.function + "(context";
  if (has_struct) {
    scopes_.add(invocation.arguments_type + " arguments;");
    head += ", arguments";
  }
  for (const Field& field : fields_of(kernel)) {
    const std::string text = text_of(field);
    if (has_struct) {
      scopes_.add(fmt::format("arguments.{} = {};", field.name, text));
    } else {
      head += ", " + text;
    }
  }
  can_fault_ |= facts_of(kernel).can_fault;
  if (!invocation.header.empty()) headers_.insert(invocation.header);
  return head;
}

KernelFunction BodyPrinter::finish(const std::string& context_type, bool restricts_pointers) {
  KernelFunction function{.body = scopes_.close(),
                          .headers = {headers_.begin(), headers_.end()},
                          .can_fault = can_fault_};
  parameters_.complete(function, context_type, restricts_pointers);
  return function;
}

}  // namespace ingot::compiler
