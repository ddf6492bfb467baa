#include "compiler/driver/user_kernels/matching.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/driver/user_kernels/types.h"
#include "compiler/ir/overloaded.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

using Kind = KernelType::Kind;
using Slot = KernelBinding::Slot;
using UseResults = std::span<const OperatorUse::Result>;

bool is_mutable(const KernelType& type) {
  return type.kind == Kind::kMutableView || std::ranges::any_of(type.items, is_mutable);
}

std::string describe(const Argument& value) {
  if (const auto items = items_of(value)) {
    std::vector<std::string> texts;
    for (const Argument& item : *items) texts.push_back(describe(item));
    return fmt::format("[{}]", fmt::join(texts, ", "));
  }
  const Overloaded print{
      [](Value* tensor) { return to_string(tensor->type); },
      [](Expr number) { return to_string(number); },
      [](const std::string& text) { return fmt::format("{:?}", text); },
      [](DType dtype) { return fmt::format("torch.{}", name_of(dtype)); },
      [](std::monostate) { return std::string("None"); },
      [](const auto& /*option*/) { return std::string("a device, layout or memory format"); }};
  return std::visit(print, value);
}

/// Whether the number keeps its value in that type, apart from the rounding of floats.
bool converts(Expr number, DType dtype) {
  const DType from = number.dtype();
  if (from == dtype || from == DType::kBool || is_complex(dtype)) return true;
  if (is_floating(dtype)) return !is_complex(from);
  if (!is_integer(dtype) || !is_integer(from)) return false;
  const Range range = as_index(number).range();
  if (dtype == DType::kUInt64) return range.min >= 0;
  return range.min >= lowest(dtype)->integer && range.max <= highest(dtype)->integer;
}

/// The arguments of a function template, as its parameters' types reveal them.
class Deduction {
 public:
  explicit Deduction(const KernelDeclaration& kernel)
      : kernel_(kernel), values_(kernel.template_parameters.size()) {
    for (const KernelParameter& parameter : kernel.parameters) note_ranks(parameter.type);
  }

  /// The first tensor or number to reach a template parameter decides it.
  void learn(const KernelType& type, const TensorType& given) {
    if (type.dtype_parameter != KernelType::kFixed && !values_[type.dtype_parameter].dtype) {
      values_[type.dtype_parameter].dtype = given.dtype;
    }
    if (type.rank_parameter != KernelType::kFixed && !values_[type.rank_parameter].rank) {
      values_[type.rank_parameter].rank = static_cast<int>(given.shape.size()) - type.rank;
    }
  }

  /// One that only an absent argument uses can be anything.
  KernelType resolve(KernelType type) const {
    if (const int at = std::exchange(type.dtype_parameter, KernelType::kFixed); at >= 0) {
      type.dtype = values_[at].dtype.value_or(DType::kFloat32);
    }
    if (const int at = std::exchange(type.rank_parameter, KernelType::kFixed); at >= 0) {
      type.rank += values_[at].rank.value_or(1);
    }
    for (KernelType& item : type.items) item = resolve(item);
    return type;
  }

  std::string function() const {
    std::vector<std::string> texts;
    for (const Deduced& value : values_) {
      texts.push_back(value.is_rank ? std::to_string(value.rank.value_or(1))
                                    : std::string(cpp_type(value.dtype.value_or(DType::kFloat32))));
    }
    return texts.empty() ? kernel_.function
                         : fmt::format("{}<{}>", kernel_.function, fmt::join(texts, ", "));
  }

 private:
  struct Deduced {
    bool is_rank = false;
    std::optional<DType> dtype;
    std::optional<int> rank;
  };

  void note_ranks(const KernelType& type) {
    if (type.rank_parameter != KernelType::kFixed) values_[type.rank_parameter].is_rank = true;
    for (const KernelType& item : type.items) note_ranks(item);
  }

  const KernelDeclaration& kernel_;
  std::vector<Deduced> values_;
};

class Matcher {
 public:
  Matcher(const KernelDeclaration& kernel, const OperatorUse& use)
      : kernel_(kernel), use_(use), deduction_(kernel), match_{&kernel} {}

  KernelMatch match() && {
    for (const NamedArgument& argument : use_.arguments) assign(argument);
    assign_results();
    deduce();
    UserKernelCall& call = match_.binding.call;
    call = {.function = deduction_.function(),
            .context = kernel_.context,
            .returns_error = kernel_.returns_error};
    // C++ fills in the defaults at the end itself.
    std::span<const KernelParameter> passed = kernel_.parameters;
    while (!passed.empty() && passed.back().has_default && !passed.back().type.is_result() &&
           !arguments_.contains(&passed.back())) {
      passed = passed.first(passed.size() - 1);
    }
    for (const KernelParameter& parameter : passed) {
      call.arguments.push_back(parameter.type.is_result() ? pass_results(parameter)
                                                          : pass(parameter));
      call.arguments.back().name = parameter.name.empty() ? "result" : parameter.name;
    }
    match_.binding.op = use_.node->op;
    return std::move(match_);
  }

 private:
  template <typename... Parts>
  void report(const std::string& place, fmt::format_string<Parts...> format, Parts&&... parts) {
    match_.problems.push_back({place, fmt::format(format, std::forward<Parts>(parts)...)});
  }

  /// A name that C++ reserves is changed as it is in the generated header.
  const KernelParameter* parameter_for(const std::string& name) const {
    for (const std::string& spelling : {name, identifier_for(name)}) {
      for (const KernelParameter& parameter : kernel_.parameters) {
        if (parameter.name == spelling && !parameter.type.is_result()) return &parameter;
      }
    }
    return nullptr;
  }

  void assign(const NamedArgument& argument) {
    const KernelParameter* parameter = parameter_for(argument.name);
    if (parameter == nullptr) {
      if (use_.can_ignore(argument)) return;
      return report(kernel_.place, "no parameter is named '{}', which is {}",
                    identifier_for(argument.name), describe(argument.value));
    }
    arguments_[parameter] = &argument;
    check_default(*parameter, argument.name);
    const std::vector<Value*> operands = tensors_in(argument.value);
    const bool writes = is_mutable(parameter->type);
    if (!operands.empty() && use_.is_written(argument).value_or(writes) != writes) {
      report(parameter->place, "the operator {} '{}', so its elements must {}be const",
             writes ? "only reads" : "writes", parameter->name, writes ? "" : "not ");
    }
    if (!use_.is_written(argument).value_or(writes)) return;
    first_written_[argument.name] = static_cast<int>(match_.written.size());
    match_.written.insert(match_.written.end(), operands.begin(), operands.end());
  }

  /// With its schema a node has every argument, which would hide a default that is wrong without.
  void check_default(const KernelParameter& parameter, const std::string& name) {
    const Parameter* declared = use_.parameter(name);
    if (!declared || !declared->default_value || !parameter.default_value) return;
    if (!aten_name(use_.node->op).empty()) return;
    if (is_same_constant(*parameter.default_value, *declared->default_value)) return;
    report(parameter.place, "the default of '{}' is {}, but the operator's is {}", parameter.name,
           describe(*parameter.default_value), describe(*declared->default_value));
  }

  /// Results go to their parameters in order. The first list takes whatever the others leave.
  void assign_results() {
    UseResults left = use_.results;
    if (use_.is_functional) {
      if (!ends_with_written(left)) {
        return report(kernel_.place, "its mutable views are not the tensors that the call writes");
      }
      left = left.first(left.size() - match_.written.size());
    }
    std::ptrdiff_t spare = std::ssize(left), singles = 0;
    for (const KernelParameter& parameter : kernel_.parameters) {
      singles += static_cast<int>(parameter.type.is_result() && parameter.type.is_tensor());
    }
    spare -= singles;
    for (const KernelParameter& parameter : kernel_.parameters) {
      if (spare < 0 || !parameter.type.is_result()) continue;
      const std::size_t count = parameter.type.is_tensor() ? 1 : std::exchange(spare, 0);
      results_[&parameter] = left.first(count);
      left = left.subspan(count);
    }
    if (spare == 0) return;
    report(kernel_.place,
           "it has {} parameter{} of type ingot::Output, but the call has {} result{}", singles,
           singles == 1 ? "" : "s", singles + spare, singles + spare == 1 ? "" : "s");
  }

  bool ends_with_written(UseResults results) const {
    const std::vector<Value*>& written = match_.written;
    return written.size() <= results.size() &&
           std::ranges::equal(results.last(written.size()), written, {}, &OperatorUse::Result::type,
                              &Value::type);
  }

  /// Tensors go first, so that the T of `View<const T, 1> x, T scale` is that of `x`.
  void deduce() {
    for (const bool from_numbers : {false, true}) {
      for (const KernelParameter& parameter : kernel_.parameters) {
        const KernelType& type = parameter.type;
        if (arguments_.contains(&parameter)) {
          deduce_from(type, arguments_[&parameter]->value, from_numbers);
        }
        for (const OperatorUse::Result& result : results_[&parameter]) {
          deduction_.learn(type.is_tensor() ? type : type.items[0], result.type);
        }
      }
    }
  }

  void deduce_from(const KernelType& type, const Argument& value, bool from_numbers) {
    if (type.kind == Kind::kOptional) return deduce_from(type.items[0], value, from_numbers);
    if (const auto* tensor = std::get_if<Value*>(&value); tensor && type.is_tensor()) {
      deduction_.learn(type, (*tensor)->type);
    } else if (const auto* number = std::get_if<Expr>(&value); number && from_numbers) {
      deduction_.learn(type, {number->dtype()});
    } else if (const auto items = items_of(value); items && takes_items(type, items->size())) {
      for (std::size_t k = 0; k < items->size(); ++k) {
        deduce_from(item_type(type, k), (*items)[k], from_numbers);
      }
    }
  }

  static bool takes_items(const KernelType& type, std::size_t count) {
    return type.kind == Kind::kList || (type.kind == Kind::kTuple && type.items.size() == count);
  }

  static const KernelType& item_type(const KernelType& type, std::size_t position) {
    return type.items[type.kind == Kind::kList ? 0 : position];
  }

  static bool fits(const KernelType& type, const TensorType& tensor) {
    return type.is_tensor() && type.dtype == tensor.dtype && type.rank == std::ssize(tensor.shape);
  }

  /// The declared type, and what it comes to in this use if that is something else.
  std::string describe_type(const KernelType& type) const {
    const std::string declared = spell(type, kernel_.template_parameters);
    const std::string resolved = spell(deduction_.resolve(type));
    return declared == resolved ? declared : fmt::format("{}, here {}", declared, resolved);
  }

  UserArgument pass(const KernelParameter& parameter) {
    const NamedArgument* given = arguments_[&parameter];
    if (given == nullptr && !parameter.default_value) {
      report_missing(parameter);
      return {};
    }
    const Argument& value = given ? given->value : *parameter.default_value;
    const KernelType type = deduction_.resolve(parameter.type);
    const std::size_t first_slot = match_.binding.slots.size();
    const std::optional<UserArgument> passed = convert(type, value, {given ? given->name : ""});
    if (passed) {
      if (given && first_written_.contains(given->name)) mark_written(first_slot, given->name);
      return *passed;
    }
    if (is_placeholder(value) || std::holds_alternative<Option>(value)) {
      report(parameter.place, "a kernel cannot be given '{}', which is {}", parameter.name,
             describe(value));
    } else {
      report(parameter.place, "'{}' is declared as {}, but {} {}, which needs {}", parameter.name,
             describe_type(parameter.type), given ? "is" : "defaults to", describe(value),
             std::holds_alternative<std::monostate>(value)
                 ? "a std::optional"
                 : spell(natural_type(value, is_mutable(type))));
    }
    return {};
  }

  void report_missing(const KernelParameter& parameter) {
    if (parameter.has_default) {
      report(
          parameter.place,
          "the call omits '{}' but not all that follows, so its default must be a plain constant",
          parameter.name);
    } else {
      report(parameter.place, "the call passes no '{}'; {}", parameter.name,
             parameter.type.kind == Kind::kMutableView
                 ? "if it is a result, declare it as an ingot::Output"
                 : "check the name, or give it the default that it has in Python");
    }
  }

  void mark_written(std::size_t first_slot, const std::string& argument) {
    const std::ptrdiff_t results = std::ssize(use_.node->results);
    const std::ptrdiff_t first =
        use_.is_functional ? results - std::ssize(match_.written) : results;
    int result = static_cast<int>(first) + first_written_[argument];
    for (Slot& slot : std::span(match_.binding.slots).subspan(first_slot)) slot.result = result++;
  }

  /// `slot` says where in the node the value is.
  std::optional<UserArgument> convert(const KernelType& type, const Argument& value,
                                      const Slot& slot) {
    UserArgument passed{.type = spell(type)};
    if (std::holds_alternative<std::monostate>(value)) {
      const bool is_allowed = type.kind == Kind::kOptional || type.kind == Kind::kNone;
      return is_allowed ? std::optional(passed) : std::nullopt;
    }
    if (type.kind == Kind::kOptional) {
      ++match_.conversions;
      const std::optional<UserArgument> item = convert(type.items[0], value, slot);
      return item ? std::optional(UserArgument{.type = "std::optional", .items = {*item}}) : item;
    }
    if (const auto items = items_of(value)) return convert_items(type, *items, slot);
    if (const auto* tensor = std::get_if<Value*>(&value); tensor && fits(type, (*tensor)->type)) {
      match_.binding.slots.push_back(slot);
      passed.value = DenseTensor();
    } else if (const auto* number = std::get_if<Expr>(&value)) {
      if (type.kind != Kind::kNumber || !converts(*number, type.dtype)) return std::nullopt;
      match_.conversions += conversion_cost(number->dtype(), type.dtype);
      passed.value = cast(type.dtype, *number);
    } else if (const auto text = text_of(value); text && takes_text(type, *text)) {
      passed.value = *text;
    } else {
      return std::nullopt;
    }
    return passed;
  }

  static int conversion_cost(DType from, DType to) {
    if (from == to) return 0;
    return is_floating(from) == is_floating(to) ? 1 : 2;
  }

  static std::optional<std::string> text_of(const Argument& value) {
    if (const auto* dtype = std::get_if<DType>(&value)) return std::string(name_of(*dtype));
    const auto* text = std::get_if<std::string>(&value);
    return text && !is_placeholder(value) ? std::optional(*text) : std::nullopt;
  }

  static bool takes_text(const KernelType& type, const std::string& text) {
    return type.kind == Kind::kStringView ||
           (type.kind == Kind::kCString && text.find('\0') == std::string::npos);
  }

  std::optional<UserArgument> convert_items(const KernelType& type,
                                            const std::vector<Argument>& items, Slot slot) {
    if (!takes_items(type, items.size())) return std::nullopt;
    UserArgument list{.type = spell(type)};
    for (slot.item = 0; slot.item < std::ssize(items); ++slot.item) {
      const KernelType& expected = item_type(type, slot.item);
      std::optional<UserArgument> item = convert(expected, items[slot.item], slot);
      if (!item) return std::nullopt;
      if (type.kind == Kind::kList && expected.kind <= Kind::kNumber) item->type.clear();
      list.items.push_back(std::move(*item));
    }
    return list;
  }

  UserArgument pass_results(const KernelParameter& parameter) {
    const KernelType& declared =
        parameter.type.is_tensor() ? parameter.type : parameter.type.items[0];
    const KernelType type = deduction_.resolve(declared);
    const bool allocates = type.kind == Kind::kDynamicOutput;
    UserArgument list{.type = spell(deduction_.resolve(parameter.type))};
    for (const OperatorUse::Result& result : results_[&parameter]) {
      if (!fits(type, result.type) || (allocates ? type.rank == 0 : result.depends_on_data)) {
        const Kind needed = result.depends_on_data ? Kind::kDynamicOutput : Kind::kOutput;
        report(parameter.place, "'{}' is declared as {}, but the result is {}{}, which needs {}",
               parameter.name, describe_type(declared), to_string(result.type),
               result.depends_on_data ? " and its size depends on data" : "",
               spell(tensor_type(needed, result.type)));
      }
      match_.conversions += static_cast<int>(allocates && !result.depends_on_data);
      match_.binding.slots.push_back(
          {.result = result.position, .is_allocated_by_kernel = allocates});
      list.items.push_back({.type = spell(type), .value = DenseTensor()});
    }
    return parameter.type.is_tensor() && !list.items.empty() ? list.items[0] : list;
  }

  const KernelDeclaration& kernel_;
  const OperatorUse& use_;
  Deduction deduction_;
  KernelMatch match_;
  std::map<const KernelParameter*, const NamedArgument*> arguments_;
  std::map<const KernelParameter*, UseResults> results_;
  /// Where each written argument's operands start in `match_.written`.
  std::map<std::string, int> first_written_;
};

}  // namespace

KernelMatch match_kernel(const KernelDeclaration& kernel, const OperatorUse& use) {
  return Matcher(kernel, use).match();
}

}  // namespace ingot::compiler
