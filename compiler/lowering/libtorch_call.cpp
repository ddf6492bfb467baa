// Puts a node's operands in memory, and makes room for what libtorch returns.
#include "compiler/lowering/libtorch_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/aten/out_overload.h"
#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

using Kind = SchemaType::Kind;
using Form = LibtorchArgument::Form;

[[noreturn]] void decline_type_of(const Parameter& parameter) {
  decline(fmt::format("generated code cannot pass '{}' to libtorch", parameter.name));
}

Form form_of(const Parameter& parameter) {
  const SchemaType& type = parameter.type;
  if (!type.is_list) return type.kind == Kind::kTensor ? Form::kTensor : Form::kPlain;
  if (type.has_optional_elements) {
    if (type.kind != Kind::kTensor) decline_type_of(parameter);
    return Form::kOptionalTensors;
  }
  switch (type.kind) {
    case Kind::kTensor:
      return Form::kTensors;
    case Kind::kScalar:
      return Form::kScalars;
    case Kind::kInt:
      return Form::kIntegers;
    case Kind::kSymInt:
      return Form::kSizes;
    case Kind::kFloat:
      return Form::kReals;
    case Kind::kBool:
      return Form::kFlags;
    default:
      decline_type_of(parameter);
  }
}

Expr converted(Expr value, Kind kind) {
  if (kind == Kind::kInt || kind == Kind::kSymInt) return cast(DType::kInt64, value);
  if (kind == Kind::kFloat) return cast(DType::kFloat64, value);
  return kind == Kind::kBool ? cast(DType::kBool, value) : value;
}

class CallBuilder {
 public:
  CallBuilder(Operator& op, const Schema& schema)
      : op_(op), build_(op.build), schema_(schema), call_{schema.op, schema.text} {}

  Results build() && {
    for (const Return& result : schema_.returns) {
      if (result.type.kind > Kind::kComplex) decline("it returns neither tensors nor numbers");
    }
    for (const Parameter& parameter : schema_.parameters) add_argument(parameter);
    // The new values of written operands follow the operator's own results.
    const int own = static_cast<int>(op_.node.results.size() - written_.size());
    std::vector<Tensor> results;
    for (int k = 0; k < own; ++k) results.push_back(add_result(k));
    results.insert(results.end(), written_.begin(), written_.end());
    write_results_in_place();
    build_.add(std::move(call_));
    return results;
  }

 private:
  void add_argument(const Parameter& parameter) {
    const Argument& given = *op_.node.find(parameter.name);
    LibtorchArgument argument{parameter.name};
    auto& elements = argument.elements;
    if (!op_.has(parameter.name)) {
      // A tensor that is not optional may still be undefined.
      if (!parameter.type.is_optional) argument.form = form_of(parameter);
      elements.emplace_back();
    } else if (parameter.type.kind == Kind::kTensor) {
      argument.form = form_of(parameter);
      const std::vector<Tensor> tensors = parameter.type.is_list
                                              ? op_.tensors(parameter.name)
                                              : std::vector{op_.tensor(parameter.name)};
      for (const Tensor& tensor : tensors) elements.push_back(operand(tensor, parameter));
    } else if (parameter.type.is_list) {
      argument.form = form_of(parameter);
      for (const Expr value : op_.scalars(parameter.name)) {
        elements.emplace_back(number(value, parameter));
      }
    } else {
      if (parameter.type.kind == Kind::kOther) decline_type_of(parameter);
      std::visit(Overloaded{[&](Expr value) { elements.emplace_back(number(value, parameter)); },
                            [&](const std::string& text) { elements.emplace_back(text); },
                            [&](DType dtype) { elements.emplace_back(dtype); },
                            [&](Option option) { elements.emplace_back(option); },
                            [&](const auto& /*other*/) { decline_type_of(parameter); }},
                 given);
    }
    call_.arguments.push_back(std::move(argument));
  }

  /// Only a loop can report that a number's own arithmetic failed.
  Expr number(Expr value, const Parameter& parameter) {
    if (value->can_fault) value = build_.dense(Tensor::scalar(value)).at({});
    return converted(value, parameter.type.kind);
  }

  LibtorchArgument::Element operand(const Tensor& tensor, const Parameter& parameter) {
    if (!tensor) return {};
    if (tensor.is_scalar()) return number(tensor.body(), parameter);
    // Many operators refuse strides that are zero or negative, and custom ones may assume none.
    if (!parameter.is_written) return DenseTensor{build_.dense(tensor).reading(), tensor.shape()};
    const Strided copy = build_.allocate(tensor.dtype(), tensor.shape());
    build_.assign(copy, tensor);
    written_.push_back(copy.tensor());
    return DenseTensor{copy.updating(), copy.shape};
  }

  bool depends_on_data(Sym size) const {
    return !std::ranges::all_of(size.symbols(), [&](Symbol s) { return build_.is_bound(s); });
  }

  /// Absent if nothing needs the result, whose recorded shape may well be another device's.
  Tensor add_result(int position) {
    const Value* value = op_.node.results[position];
    std::optional<DenseTensor>& destination = call_.results.emplace_back();
    if (!value) return {};
    TensorType type = value->scalar ? TensorType{value->scalar.dtype()} : value->type;
    bool is_needed = op_.is_used(position) || value->scalar;
    for (Sym& size : type.shape) {
      if (!depends_on_data(size)) continue;
      size = call_.sizes.emplace_back(Symbol::size("count", {0, Range::kInfinity}, 8));
      build_.mark_bound(call_.sizes.back());
      is_needed = true;
    }
    if (!is_needed) return {};
    const Strided memory = build_.allocate(type.dtype, type.shape);
    memory.buffer->name = value->name;
    destination = DenseTensor{memory.writing(), type.shape};
    return memory.tensor();
  }

  /// Turns the results into `out` arguments, if libtorch has an overload that takes them.
  void write_results_in_place() {
    const Schema* out = out_overload(schema_);
    const auto is_dropped = [](const std::optional<DenseTensor>& result) { return !result; };
    if (!out || !call_.sizes.empty() || std::ranges::any_of(call_.results, is_dropped)) return;
    call_.op = out->op;
    call_.schema = out->text;
    for (const std::optional<DenseTensor>& result : std::exchange(call_.results, {})) {
      const std::string& name = out->parameters[call_.arguments.size()].name;
      call_.arguments.push_back({name, Form::kTensor, {*result}});
    }
  }

  Operator& op_;
  Builder& build_;
  const Schema& schema_;
  LibtorchCall call_;
  std::vector<Tensor> written_;
};

}  // namespace

Results call_libtorch(Operator& op, const Schema& schema) {
  return CallBuilder(op, schema).build();
}

}  // namespace ingot::compiler
