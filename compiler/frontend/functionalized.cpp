#include "compiler/frontend/functionalized.h"

#include <algorithm>
#include <set>

#include "compiler/frontend/arguments.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/written_operands.h"

namespace ingot::compiler {
namespace {

using Tensors = std::vector<Value*>;

void require_fit(bool holds) {
  require_well_formed(holds, "auto_functionalized has the wrong arguments or results");
}

/// The views that the operator writes are described by strides, so the copy keeps the layout.
Value* emit_copy(Emitter& emitter, Value* source) {
  Value* copy = emitter.emit_tensor("aten.clone.default", {{"self", source}}, source->type);
  copy->strides = source->strides;
  copy->storage_offset = source->storage_offset;
  return copy;
}

/// Rebuilds the written arguments of the second version, which passes `_all_bases` and, for a
/// tensor `x`, `_x_base_index` and the like. A list has `_x_length`, then `_x_0_base_index`.
class ViewBuilder {
 public:
  ViewBuilder(Emitter& emitter, const Node& call) : emitter_(emitter), call_(call) {
    for (Value* base : tensors_in(field("_all_bases"))) copies_.push_back(emit_copy(emitter, base));
  }

  const Tensors& copies() const { return copies_; }
  const Tensors& views() const { return views_; }

  std::vector<NamedArgument> arguments() {
    std::vector<NamedArgument> written;
    for (const auto& [name, value] : call_.arguments) {
      if (!name.starts_with('_') || is_consumed(name)) continue;
      const std::string prefix =
          name.substr(0, name.rfind(name.ends_with("_index") ? "_base" : "_"));
      if (!name.ends_with("_base_index") && !name.ends_with("_length")) continue;
      written.push_back(
          {prefix.substr(1), name.ends_with("_length") ? list(prefix) : view(prefix)});
    }
    std::vector<NamedArgument> all = call_.arguments;
    std::erase_if(all, [this](const NamedArgument& given) { return is_consumed(given.name); });
    all.insert(all.end(), written.begin(), written.end());
    return all;
  }

 private:
  /// Only the fields that have been read are, so those of `x` are told from those of `x_2`.
  bool is_consumed(const std::string& name) const { return consumed_.contains(name); }

  const Argument& field(const std::string& name) {
    const Argument* value = call_.find(name);
    require_fit(value != nullptr);
    consumed_.insert(name);
    return *value;
  }

  Argument list(const std::string& prefix) {
    const Argument& length = field(prefix + "_length");
    if (std::holds_alternative<std::monostate>(length)) return {};
    Tensors items;
    for (std::int64_t i = 0; i < as_constant(length); ++i) {
      const Tensors item = tensors_in(view(fmt::format("{}_{}", prefix, i)));
      items.push_back(item.empty() ? nullptr : item[0]);
    }
    return items;
  }

  Argument view(const std::string& prefix) {
    const Argument& index = field(prefix + "_base_index");
    consumed_.insert(prefix + "_alias");
    if (std::holds_alternative<std::monostate>(index)) return {};
    require_fit(as_constant(index) >= 0 && as_constant(index) < std::ssize(copies_));
    Value* base = copies_[as_constant(index)];
    return views_.emplace_back(call_.find(prefix + "_slice_dim") ? slice(base, prefix)
                               : call_.find(prefix + "_size")    ? window(base, prefix)
                                                                 : base);
  }

  Value* slice(Value* base, const std::string& prefix) {
    const Argument &start = field(prefix + "_slice_start"), &end = field(prefix + "_slice_end");
    const std::int64_t dim = as_constant(field(prefix + "_slice_dim"));
    require_fit(dim >= 0 && dim < std::ssize(base->strides));
    TensorType type = base->type;
    type.shape[dim] = to_int(as_scalar(end)) - to_int(as_scalar(start));
    return emitter_.emit_tensor(
        "aten.slice.Tensor",
        {{"self", base}, {"dim", integer(dim)}, {"start", start}, {"end", end}}, type);
  }

  Shape sizes(const std::string& name) {
    const auto* scalars = std::get_if<std::vector<Expr>>(&field(name));
    require_fit(scalars != nullptr);
    Shape shape;
    for (const Expr scalar : *scalars) shape.push_back(to_int(scalar));
    return shape;
  }

  Value* window(Value* base, const std::string& prefix) {
    const Argument& offset = field(prefix + "_storage_offset");
    Value* view = emitter_.emit_tensor("aten.as_strided.default",
                                       {{"self", base},
                                        {"size", field(prefix + "_size")},
                                        {"stride", field(prefix + "_stride")},
                                        {"storage_offset", offset}},
                                       {base->type.dtype, sizes(prefix + "_size")});
    view->strides = sizes(prefix + "_stride");
    view->storage_offset = to_int(as_scalar(offset));
    require_fit(view->strides.size() == view->type.shape.size());
    return view;
  }

  Emitter& emitter_;
  const Node& call_;
  Tensors copies_, views_;
  std::set<std::string> consumed_;
};

/// Puts copies in place of the written operands of the first version, and returns them.
std::vector<Argument> copy_written_operands(Emitter& emitter, const Schema& schema, Node& call) {
  call.arguments = bind_arguments(schema, std::move(call.arguments));
  std::vector<Argument> copies;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (!schema.parameters[i].is_written) continue;
    Node written{.arguments = {call.arguments[i]}};
    if (std::holds_alternative<std::monostate>(written.arguments[0].value)) copies.emplace_back();
    for_each_operand(written, [&](Value*& operand) {
      operand = emit_copy(emitter, operand);
      copies.emplace_back(operand);
    });
    call.arguments[i] = written.arguments[0];
  }
  return copies;
}

}  // namespace

void import_auto_functionalized(Scope& scope, const exported::Node& node) {
  require_fit(!node.inputs.empty());
  Emitter& emitter = scope.emitter;
  const std::string& op = node.inputs[0].value.text;
  const Schema* schema = find_schema(op);
  Node call{.arguments = scope.resolve_call(op, Inputs(node.inputs).subspan(1))};

  std::vector<Argument> copies;
  Tensors unseen_writes;
  const bool is_second_version = node.target.ends_with("_v2");
  if (is_second_version) {
    ViewBuilder builder(emitter, call);
    call.arguments = builder.arguments();
    copies.assign(builder.copies().begin(), builder.copies().end());
    if (schema == nullptr) unseen_writes = builder.views();
  } else if (schema != nullptr) {
    copies = copy_written_operands(emitter, *schema, call);
  }

  const Outputs outputs = node.outputs;
  require_fit(copies.size() <= outputs.size());
  for (const exported::Argument& output : outputs.first(outputs.size() - copies.size())) {
    // An operator without results is recorded as returning None.
    if (Value* result = scope.define_result(output)) call.results.push_back(result);
  }
  const std::size_t own_count = call.results.size();
  for (const Value* view : unseen_writes)
    call.results.push_back(emitter.make_value(view->name, view->type));
  if (schema == nullptr) {
    call.arguments.push_back({kWrittenOperands, is_second_version ? unseen_writes : Argument()});
  }
  emitter.emit(op, call.arguments, call.results);
  for (std::size_t i = 0; i < unseen_writes.size(); ++i) {
    emitter.emit_tensor("aten.copy_.default",
                        {{"self", unseen_writes[i]}, {"src", call.results[own_count + i]}},
                        unseen_writes[i]->type);
  }
  scope.define(outputs.last(copies.size()), copies);
}

}  // namespace ingot::compiler
