#include "compiler/frontend/scope.h"

#include <algorithm>

#include "compiler/frontend/arguments.h"
#include "compiler/frontend/autocast.h"
#include "compiler/frontend/duals.h"
#include "compiler/frontend/higher_order.h"
#include "compiler/frontend/origin.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/training_mode.h"
#include "compiler/frontend/vmap.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

using ArgumentKind = exported::Argument::Kind;

/// Marks a refusal that already says where in the user's program it arose.
struct LocatedError : UserError {
  using UserError::UserError;
};

bool is_python_function(const std::string& target) {
  return target.starts_with("_operator.") || target.starts_with("math.") ||
         target.starts_with("builtins.") || target.starts_with("torch.");
}

bool takes_sizes(const Parameter* parameter) {
  return parameter != nullptr && (parameter->type.kind == SchemaType::Kind::kInt ||
                                  parameter->type.kind == SchemaType::Kind::kSymInt);
}

/// The result of an operator that reads a tensor's metadata, and no expression for any other.
Expr metadata_of(const std::string& op, const std::vector<Argument>& operands) {
  const Value& self = *as_tensor(operands[0]);
  if (op == "aten.sym_numel.default") return integer(element_count(self.type.shape));
  if (op == "aten.sym_storage_offset.default") return integer(self.storage_offset);
  if (op != "aten.sym_size.int" && op != "aten.sym_stride.int") return {};
  const Shape& values = op == "aten.sym_size.int" ? self.type.shape : self.strides;
  const std::int64_t dim = as_constant(operands.back()), rank = std::ssize(values);
  require_well_formed(dim >= -rank && dim < rank, "a dimension is out of range");
  return integer(values[dim < 0 ? dim + rank : dim]);
}

}  // namespace

const exported::Tensor& Scope::tensor_named(const std::string& name) const {
  const auto found = graph_.tensors.find(name);
  if (found == graph_.tensors.end()) refuse("the archive is malformed: {} has no type", name);
  return found->second;
}

bool Scope::is_scalar(const exported::Argument& argument) const {
  return argument.kind == ArgumentKind::kName && graph_.scalars.contains(argument.text);
}

Value* Scope::make_tensor(const std::string& name) {
  const exported::Tensor& tensor = tensor_named(name);
  if (!tensor.is_dense) refuse("{} is a sparse tensor; only dense ones are supported", name);
  if (!tensor.dtype) refuse("{} is a float8 or complex32 tensor, which is not supported", name);
  if (tensor.sizes.size() > kMaxRank) {
    refuse("{} has {} dimensions, and the limit is {}", name, tensor.sizes.size(), kMaxRank);
  }
  SymbolTable& symbols = emitter.symbols;
  Shape shape;
  double elements = 1;
  for (const exported::Scalar& size : tensor.sizes) {
    shape.push_back(symbols.result_size(size));
    require_well_formed(shape.back().range().max >= 0, "a size is negative");
    elements *= std::max(static_cast<double>(shape.back().hint()), 1.0);
  }
  if (elements > kMaxElements) refuse("{} passes the limit of {} elements", name, kMaxElements);
  Value* value = emitter.make_value(name, {*tensor.dtype, std::move(shape)});
  std::ranges::transform(tensor.strides, value->strides.begin(),
                         [&](const exported::Scalar& stride) { return symbols.layout(stride); });
  value->storage_offset = symbols.layout(tensor.storage_offset);
  return value;
}

Value* Scope::define_result(const exported::Argument& output) {
  if (output.kind != ArgumentKind::kName) return nullptr;
  if (!is_scalar(output)) {
    Value* tensor = make_tensor(output.text);
    values_[output.text] = tensor;
    return tensor;
  }
  const exported::Scalar& recorded = graph_.scalars.at(output.text);
  const Expr symbol = emitter.symbols.result_scalar(recorded);
  const Expr known = emitter.symbols.find(recorded);
  values_[output.text] = known.dtype() == DType::kBool ? to_bool(symbol) : symbol;
  // An item that must equal a size inherits tracing's assumption about that size.
  if (known != symbol && !known->symbols.empty()) emitter.waive_minimum(symbol);
  Value* value = emitter.make_value(output.text, {symbol.dtype(), {}});
  value->scalar = symbol;
  return value;
}

void Scope::define(const exported::Argument& named, const Argument& value) {
  if (named.kind != ArgumentKind::kName) return;
  values_[named.text] = value;
  if (is_scalar(named)) {
    emitter.symbols.unify(graph_.scalars.at(named.text), as_scalar(value));
  } else if (const auto* tensor = std::get_if<Value*>(&value)) {
    const std::vector<exported::Scalar>& sizes = tensor_named(named.text).sizes;
    const Shape& shape = (*tensor)->type.shape;
    for (std::size_t dim = 0; dim < std::min(sizes.size(), shape.size()); ++dim) {
      emitter.symbols.unify(sizes[dim], integer(shape[dim]));
    }
  }
}

void Scope::define(Outputs named, const std::vector<Argument>& values) {
  require_well_formed(named.size() == values.size(), "a subgraph does not match its caller");
  for (std::size_t i = 0; i < named.size(); ++i) define(named[i], values[i]);
}

void Scope::hide_results(const Graph& body) {
  for (const Node* node : body.nodes) hidden_.insert(node->results.begin(), node->results.end());
}

Argument Scope::make_list(const std::vector<Argument>& items) {
  if (std::ranges::all_of(items, [](auto& item) { return std::holds_alternative<Expr>(item); })) {
    std::vector<Expr> scalars;
    for (const Argument& item : items) scalars.push_back(std::get<Expr>(item));
    return scalars;
  }
  std::vector<Value*> tensors;
  for (const Argument& item : items) {
    const bool is_none = std::holds_alternative<std::monostate>(item);
    tensors.push_back(is_none ? nullptr : emitter.to_tensor(item));
  }
  return tensors;
}

Argument Scope::resolve(const exported::Argument& argument) {
  switch (argument.kind) {
    case ArgumentKind::kLiteral:
      return argument.literal;
    case ArgumentKind::kName:
      if (const auto found = values_.find(argument.text); found != values_.end()) {
        const auto* tensor = std::get_if<Value*>(&found->second);
        if (tensor == nullptr || !hidden_.contains(*tensor)) return found->second;
        refuse("{} comes out of vmap without being batched; compute it outside", argument.text);
      }
      refuse("the archive is malformed: {} is used but not defined", argument.text);
    case ArgumentKind::kList: {
      std::vector<Argument> items;
      for (const exported::Argument& item : argument.items) items.push_back(resolve(item));
      const auto is_text = [](auto& item) { return std::holds_alternative<std::string>(item); };
      return std::ranges::any_of(items, is_text) ? "<as_strings>" : make_list(items);
    }
    case ArgumentKind::kGraph:
      return "<as_graph>";
    default:
      // Only an operator that is reported as unsupported gets this past its schema.
      return "<" + argument.text + ">";
  }
}

/// Scalars are computed as the nodes say, but a size takes the form that sympy gave it, since the
/// recorded shapes have that form too.
Argument Scope::resolve_size(const exported::Argument& argument) {
  if (argument.kind == ArgumentKind::kList) {
    std::vector<Argument> items;
    for (const exported::Argument& item : argument.items) items.push_back(resolve_size(item));
    return make_list(items);
  }
  const Expr recorded =
      is_scalar(argument) ? emitter.symbols.find(graph_.scalars.at(argument.text)) : Expr();
  return recorded ? recorded : resolve(argument);
}

std::vector<Argument> Scope::resolve_flat(Inputs inputs) {
  std::vector<Argument> values;
  for (const auto& [name, value] : inputs) {
    for (const auto& item :
         value.kind == ArgumentKind::kList ? Outputs(value.items) : Outputs(&value, 1)) {
      values.push_back(resolve(item));
    }
  }
  return values;
}

std::vector<NamedArgument> Scope::resolve_call(const std::string& op, Inputs inputs) {
  const Schema* schema = find_schema(op);
  std::vector<NamedArgument> arguments;
  for (const auto& [name, value] : inputs) {
    const std::size_t position = arguments.size();
    if (schema == nullptr) {
      arguments.push_back({name.empty() ? fmt::format("arg{}", position) : name, resolve(value)});
    } else if (takes_sizes(parameter_for(*schema, name, position))) {
      arguments.push_back({name, resolve_size(value)});
    } else {
      arguments.push_back({name, resolve(value)});
    }
  }
  return arguments;
}

void Scope::import_call(const std::string& op, Inputs inputs, Outputs outputs) {
  // Folding and `verify` run operators, and these two would open a path that the archive names.
  if (op.starts_with("aten.from_file.") || op.starts_with("aten.save.")) {
    refuse("{} opens a file, which a model may not do; make the data a buffer or an input", op);
  }
  Node call{.op = op, .arguments = resolve_call(op, inputs)};
  if (shows_training_mode(call)) {
    emitter.model.warn(
        "the model was exported in training mode, so its dropout is active and its norms use each "
        "batch's statistics; for inference, export model.eval()");
  }
  if (!outputs.empty() && graph_.tensors.contains(outputs[0].text)) {
    if (const auto dtype = tensor_named(outputs[0].text).dtype)
      autocast_operands(emitter, call, *dtype);
  }
  for (const exported::Argument& output : outputs) call.results.push_back(define_result(output));
  emitter.emit(op, std::move(call.arguments), std::move(call.results));
}

bool Scope::import_assertion(const exported::Node& node) {
  // Types are static, so tracing has checked this already.
  if (node.target == "aten._assert_tensor_metadata.default") return true;
  const bool is_range = node.target.starts_with("aten.sym_constrain_range");
  if (!is_range && node.target != "aten._assert_scalar.default") return false;

  const Schema* schema = find_schema(node.target);
  if (schema == nullptr) return false;
  const auto arguments = bind_arguments(*schema, resolve_call(node.target, node.inputs));
  const Expr value = as_scalar(arguments[0].value);
  if (!is_range) {
    emitter.require(to_bool(value), std::get<std::string>(arguments[1].value));
    return true;
  }
  const auto require_bound = [&](const char* relation, const Argument& bound) {
    if (std::holds_alternative<std::monostate>(bound)) return;
    emitter.require(call_python(relation, {value, as_scalar(bound)}),
                    "a value that depends on data is out of range");
  };
  if (node.target.ends_with("_for_size.default")) require_bound("ge", integer(0));
  require_bound("ge", arguments[1].value);
  require_bound("le", arguments[2].value);
  return true;
}

bool Scope::import_size_arithmetic(const exported::Node& node) {
  const bool reads_metadata = node.target.starts_with("aten.sym_") && !node.inputs.empty();
  if (!reads_metadata && !is_python_function(node.target)) return false;
  if (node.outputs.size() != 1) return false;
  const exported::Argument& output = node.outputs[0];
  if (!is_scalar(output)) return std::holds_alternative<Expr>(output.literal);

  const std::vector<Argument> operands = resolve_flat(node.inputs);
  Expr result;
  if (reads_metadata) {
    require_well_formed(!operands.empty(), "a tensor is expected");
    result = metadata_of(node.target, operands);
    if (!result) result = emitter.symbols.find(graph_.scalars.at(output.text));
    if (!result) return false;
  } else {
    std::vector<Expr> scalars;
    for (const Argument& operand : operands) scalars.push_back(as_scalar(operand));
    result = call_python(node.target.substr(node.target.rfind('.') + 1), scalars);
  }
  values_[output.text] = result;
  return true;
}

bool Scope::allow_small_sizes(const exported::Argument& output) {
  bool assumed_two = false;
  for (const exported::Scalar& size : tensor_named(output.text).sizes) {
    if (!emitter.symbols.allow_zero(size)) continue;
    emitter.waive_minimum(integer(emitter.symbols.result_size(size)));
    assumed_two = true;
  }
  return assumed_two;
}

void Scope::import_node(const exported::Node& node) {
  if (import_assertion(node) || import_size_arithmetic(node) || import_higher_order(*this, node)) {
    return;
  }
  // torchvision's shape function uses an old API, whose sizes start at 2.
  if (node.target == "torchvision.nms.default" && node.outputs.size() == 1 &&
      allow_small_sizes(node.outputs[0])) {
    emitter.model.warn(
        "the archive asserts that at least 2 boxes survive torchvision's nms; that is false in "
        "general, so the assertion is dropped");
  }
  // Tracing knew the item already, and has put it in place of every use.
  const bool is_item =
      node.target == "aten.item.default" || node.target == "aten._local_scalar_dense.default";
  if (is_item && (node.outputs.empty() || !is_scalar(node.outputs[0]))) return;
  import_call(node.target, node.inputs, node.outputs);
}

std::vector<Argument> Scope::run(const std::vector<Argument>& inputs) {
  define(graph_.inputs, inputs);
  const Origin caller = emitter.origin;
  VmapImporter vmaps(*this);
  DualImporter duals(*this);
  for (const exported::Node& node : graph_.nodes) {
    Origin origin = origin_of(node.stack_trace, node.module_stack);
    if (origin.module.empty()) origin.module = caller.module;
    if (origin.file.empty()) origin = {origin.module, caller.file, caller.line};
    emitter.origin = origin;
    try {
      if (!duals.import(node) && !vmaps.import(node)) import_node(node);
    } catch (const LocatedError&) {
      throw;
    } catch (const UserError& error) {
      const std::string place = to_string(origin);
      throw LocatedError(place.empty() ? error.what() : place + ": " + error.what());
    }
  }
  vmaps.finish();
  emitter.origin = caller;
  std::vector<Argument> outputs;
  for (const exported::Argument& output : graph_.outputs) outputs.push_back(resolve(output));
  return outputs;
}

}  // namespace ingot::compiler
