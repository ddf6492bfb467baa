#include "compiler/aten/tracer.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <algorithm>
#include <numeric>

#include "compiler/aten/example_calls.h"

namespace ingot::compiler {
namespace {

constexpr c10::DispatchKey kImplicit = c10::DispatchKey::CompositeImplicitAutograd;
constexpr c10::DispatchKeySet kRecording({kAboveAutograd, kBelowAutograd});

/// Abandons a trace. Composite kernels catch nothing but their own exceptions.
struct Declined {};

void require(bool condition) {
  if (!condition) throw Declined();
}

template <typename T>
T required(std::optional<T> value) {
  require(value.has_value());
  return *std::move(value);
}

bool is_implicit(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(kImplicit) &&
         !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

std::string name_of(const c10::OperatorHandle& op) {
  std::string name = op.operator_name().name;
  const std::string& overload = op.operator_name().overload_name;
  return name.replace(name.find("::"), 2, ".") + "." + (overload.empty() ? "default" : overload);
}

/// It is on the CPU, so kernels take no shortcut meant for meta tensors. Its Meta key makes them
/// take the paths meant for tensor subclasses, which avoid looking at data.
at::Tensor make_handle(const at::Tensor& shadow) {
  const c10::Storage storage({}, shadow.storage().nbytes(), c10::DataPtr(nullptr, c10::kCPU));
  storage.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_({});
  return at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::Meta), shadow.dtype());
}

bool returns_only_tensors(const Schema& schema) {
  return std::ranges::all_of(schema.returns, [](const Return& result) {
    return result.type.kind == SchemaType::Kind::kTensor;
  });
}

/// Whether the size of a result depends on an operand's elements.
bool has_dynamic_result(const c10::OperatorHandle& op, const c10::Stack& stack) {
  if (!op.hasTag(at::Tag::dynamic_output_shape)) return false;
  if (op.operator_name().name != "aten::index") return true;
  return std::ranges::any_of(flatten({stack.back()}), [](const c10::IValue& index) {
    return index.isTensor() && c10::elementSize(index.toTensor().scalar_type()) == 1;  // A mask.
  });
}

/// `value` with `change` applied to it, or to each of its elements, where that is a tensor.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor() && value.toTensor().defined()) return change(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) list.push_back(map_tensors(element, change));
  return list;
}

/// The one value of all of a constant's elements.
Expr element_of(const at::Tensor& constant) {
  if (constant.numel() == 0) return integer(0);
  const at::Tensor first = constant.reshape(-1)[0];
  require(constant.numel() == 1 || constant.equal(first.expand_as(constant)));
  return required(scalar_of(first.item()));
}

/// Composite kernels are followed, to find any call whose result's size depends on the data.
void run_on_shadows(const c10::OperatorHandle& op, c10::Stack& stack) {
  require(!has_dynamic_result(op, stack));
  if (is_implicit(op)) return op.callBoxedForDispatchKey(kImplicit, stack);
  const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
  op.callBoxed(stack);
}

/// Those of the shapes of its operands and of its scalars.
SymbolSet symbols_of(const Node& node) {
  SymbolSet symbols;
  for (const NamedArgument& argument : node.arguments) {
    for (const Value* operand : tensors_in(argument.value)) {
      for (const Sym size : operand->type.shape) merge_into(symbols, size.symbols());
    }
    if (const auto* scalar = std::get_if<Expr>(&argument.value))
      merge_into(symbols, (*scalar)->symbols);
    if (const auto* list = std::get_if<std::vector<Expr>>(&argument.value)) {
      for (const Expr scalar : *list) merge_into(symbols, scalar->symbols);
    }
  }
  return symbols;
}

/// Dense, with the dimensions in the order of the example's.
Shape strides_like(const Shape& shape, const at::Tensor& example) {
  if (example.is_contiguous()) return row_major_strides(shape);
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](int dim) { return example.stride(dim); });
  Shape strides(shape.size());
  Sym stride = 1;
  for (const int dim : order) strides[dim] = std::exchange(stride, stride * shape[dim]);
  return strides;
}

thread_local Tracer* active_tracer = nullptr;

void intercept_call(const c10::OperatorHandle& op, c10::Stack* stack) {
  active_tracer->intercept(op, *stack);
}

/// Registering walks over every operator, so it waits until there is something to trace.
template <c10::DispatchKey kKey>
void register_fallback() {
  static const torch::Library kLibrary = [] {
    torch::Library library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&intercept_call>());
    return library;
  }();
}

}  // namespace

std::optional<c10::DispatchKey> composite_key(const c10::OperatorHandle& op) {
  if (is_implicit(op)) return kImplicit;
  // Only an implicit composite promises to do nothing but call operators. ATen's others keep no
  // state either.
  if (!op.operator_name().name.starts_with("aten::")) return std::nullopt;
  for (const auto key : {kImplicit, c10::DispatchKey::CompositeExplicitAutograd,
                         c10::DispatchKey::CompositeExplicitAutogradNonFunctional}) {
    if (op.hasKernelForDispatchKey(key)) return key;
  }
  return std::nullopt;
}

std::optional<Decomposition> Tracer::run(GraphStore& store, const Node& node, c10::DispatchKey key,
                                         const DeriveLayouts& derive,
                                         const std::function<Decomposition(Tracer&)>& trace) {
  key == kAboveAutograd ? register_fallback<kAboveAutograd>() : register_fallback<kBelowAutograd>();
  const SilenceWarnings silence;
  // Zero is a valid index everywhere, and one is a valid divisor.
  for (const int fill : {0, 1}) {
    Tracer tracer(store, node, key, derive, fill);
    active_tracer = &tracer;
    try {
      const c10::impl::IncludeDispatchKeyGuard recording(key);
      return trace(tracer);
    } catch (const Declined&) {
      break;
    } catch (const NeedsNumber&) {
      break;
    } catch (const std::exception&) {
      continue;
    }
  }
  return std::nullopt;
}

Tracer::Tracer(GraphStore& store, const Node& node, c10::DispatchKey key,
               const DeriveLayouts& derive, int fill)
    : store_(store),
      node_(node),
      key_(key),
      derive_(derive),
      fill_(fill),
      symbols_(symbols_of(node)) {}

c10::Stack Tracer::arguments() {
  const std::vector<Value*> operands = operands_of(node_);
  return box_arguments(node_, *find_schema(node_.op),
                       {[&](const Value& value, const Parameter&) {
                          return handle_of(*std::ranges::find(operands, &value));
                        },
                        [](Expr scalar) { return scalar; }});
}

Decomposition Tracer::finish(const std::vector<c10::IValue>& returned) {
  require(returned.size() == node_.results.size());
  std::vector<Value*> results;
  for (std::size_t i = 0; i < returned.size(); ++i) {
    const Value* recorded = node_.results[i];
    require(recorded == nullptr || (returned[i].isTensor() && !recorded->scalar));
    results.push_back(recorded != nullptr ? value_of(returned[i].toTensor()) : nullptr);
    if (recorded == nullptr) continue;
    const TensorType &traced = results.back()->type, &wanted = recorded->type;
    // Formulas may differ in form. Lowering has each call check that they agree.
    const auto agree = [](Sym a, Sym b) { return !is_false(equal(a, b)); };
    require(traced.dtype == wanted.dtype && std::ranges::equal(traced.shape, wanted.shape, agree));
  }
  std::vector<Node*> nodes;
  for (const Expr condition : assumptions_.conditions) {
    if (!is_known(condition->symbols)) continue;
    const std::string message = node_.op + " is compiled for sizes where " + to_string(condition);
    nodes.push_back(store_.make_node("aten._assert_scalar.default",
                                     {{"self", condition}, {"assert_msg", message}}, {},
                                     node_.origin));
  }
  nodes.insert(nodes.end(), nodes_.begin(), nodes_.end());
  return {nodes, results};
}

void Tracer::intercept(const c10::OperatorHandle& op, c10::Stack& stack) {
  if (is_on_shadows_) return run_on_shadows(op, stack);
  const Schema& schema = *find_schema(name_of(op));
  if (answer_autograd(schema.op, stack)) return;
  const c10::Stack arguments = torch::jit::pop(stack, schema.parameters.size());
  c10::Stack results = arguments;
  if (!schema.is_random && has_only_constants(arguments)) {
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
    op.callBoxed(results);
  } else if (auto recorded =
                 returns_only_tensors(schema) ? record(op, schema, arguments) : std::nullopt) {
    results = *std::move(recorded);
  } else {
    // A question such as `result_type` has an answer; `item` ends in a kernel that is declined.
    op.callBoxedForDispatchKey(required(composite_key(op)), results);
  }
  stack.insert(stack.end(), results.begin(), results.end());
}

/// The operators with which forward differentiation keeps a tangent's layout like its primal's.
bool Tracer::answer_autograd(const std::string& op, c10::Stack& stack) {
  if (op == "aten._fw_primal.default") {
    stack.pop_back();
    stack.back() = stack.back().toTensor().alias();
  } else if (op == "aten._has_same_storage_numel.default") {
    stack.pop_back();
    stack.back() = true;
  } else if (op == "aten._new_zeros_with_same_feature_meta.default") {
    const c10::Stack arguments = torch::jit::pop(stack, 3);
    const at::Tensor& primal = arguments[1].toTensor();
    stack.emplace_back(
        at::empty_strided_symint(primal.sym_sizes(), primal.sym_strides(), primal.options()));
  } else {
    return false;
  }
  return true;
}

Tracer::Traced* Tracer::find(const at::Tensor& tensor) {
  const auto found = traced_.find(tensor.unsafeGetTensorImpl());
  return found == traced_.end() ? nullptr : &found->second;
}

at::Tensor Tracer::track(const at::Tensor& shadow, Value* value) {
  at::Tensor handle = make_handle(shadow);
  copy_layout(traced_[handle.unsafeGetTensorImpl()] = {handle, shadow, value});
  return handle;
}

void Tracer::copy_layout(const Traced& traced) const {
  const auto symbolic = [](const Shape& sizes) {
    std::vector<c10::SymInt> result;
    for (const Sym size : sizes) result.push_back(symbolic_size(size));
    return result;
  };
  // Autograd would copy a tangent whose offset is not its primal's.
  const Sym offset = key_ == kBelowAutograd ? 0 : traced.value->storage_offset;
  traced.handle.unsafeGetTensorImpl()->set_sizes_and_strides(
      symbolic(traced.value->type.shape), symbolic(traced.value->strides), symbolic_size(offset));
}

at::Tensor Tracer::handle_of(Value* value) {
  for (const auto& [implementation, traced] : traced_) {
    if (traced.value == value) return traced.handle;
  }
  const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
  return track(example_tensor(*value, fill_), value);
}

bool Tracer::is_known(const SymbolSet& symbols) const {
  return std::ranges::includes(symbols_, symbols, std::less<>());
}

bool Tracer::has_only_constants(const c10::Stack& arguments) {
  bool has_tensor = false;
  for (const c10::IValue& argument : flatten(arguments)) {
    if (argument.isSymInt() || argument.isSymFloat()) return false;
    if (!argument.isTensor()) continue;
    if (find(argument.toTensor()) != nullptr) return false;
    has_tensor = true;
  }
  return has_tensor;
}

Value* Tracer::make_value(const at::Tensor& tensor) {
  require(tensor.layout() == c10::kStrided && tensor.is_cpu());
  const bool is_named = !node_.results.empty() && node_.results[0] != nullptr;
  Value* value = store_.make_value(
      is_named ? node_.results[0]->name : "temporary",
      {required(dtype_of(tensor.scalar_type())), {tensor.sizes().begin(), tensor.sizes().end()}});
  value->strides.assign(tensor.strides().begin(), tensor.strides().end());
  value->storage_offset = tensor.storage_offset();
  return value;
}

/// Appends a call of the factory `op` that makes `result`.
Value* Tracer::emit_factory(const std::string& op, Value* result, Expr fill_value) {
  result->strides = row_major_strides(result->type.shape);
  result->storage_offset = 0;
  std::vector<Expr> size;
  for (const Sym extent : result->type.shape) size.push_back(integer(extent));
  std::vector<NamedArgument> arguments = {{"size", size}, {"dtype", result->type.dtype}};
  if (fill_value) arguments.push_back({"fill_value", fill_value});
  nodes_.push_back(store_.make_node(op, with_defaults(op, arguments), {result}, node_.origin));
  return result;
}

Value* Tracer::value_of(const at::Tensor& tensor) {
  const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
  const Traced* traced = find(tensor);
  if (traced == nullptr) {
    // Only an argument by itself can be a Python number, which takes no part in type promotion.
    require(!tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_contiguous());
    return emit_factory("aten.full.default", make_value(tensor), element_of(tensor));
  }
  // A kernel might have changed the layout without telling the dispatcher.
  const Value& value = *traced->value;
  require(
      std::ranges::equal(tensor.sym_sizes(), value.type.shape, {}, formula_of) &&
      std::ranges::equal(tensor.sym_strides(), value.strides, {}, formula_of) &&
      (key_ == kBelowAutograd || formula_of(tensor.sym_storage_offset()) == value.storage_offset));
  return traced->value;
}

Argument Tracer::unbox(const c10::IValue& argument, const Parameter& parameter) {
  if (parameter.type.kind != SchemaType::Kind::kTensor || argument.isNone()) {
    return required(argument_of(argument, parameter.type.kind));
  }
  std::vector<Value*> values;
  for (const c10::IValue& element : flatten({argument})) {
    if (element.isNone()) {
      values.push_back(nullptr);
      continue;
    }
    const at::Tensor& tensor = element.toTensor();
    // A constant must not change, not even through a view.
    require(find(tensor) != nullptr || parameter.alias_set.empty());
    if (!argument.isList() && find(tensor) == nullptr &&
        tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      return element_of(tensor);
    }
    values.push_back(value_of(tensor));
  }
  if (argument.isList()) return values;
  return values[0] != nullptr ? Argument(values[0]) : Argument();
}

c10::IValue Tracer::shadow_of(const c10::IValue& argument) {
  if (argument.isSymInt() || argument.isSymFloat() || argument.isSymBool())
    return number_of(example_of(expression_of(argument.toScalar())));
  if (argument.isSymIntList() && !argument.isIntList()) {
    c10::List<std::int64_t> numbers;
    for (const c10::IValue& element : argument.toListRef())
      numbers.push_back(shadow_of(element).toInt());
    return numbers;
  }
  return map_tensors(argument, [this](const at::Tensor& tensor) {
    return find(tensor) != nullptr ? find(tensor)->shadow : tensor;
  });
}

/// Empty if the results have symbolic sizes that no rule derives.
std::optional<c10::Stack> Tracer::record(const c10::OperatorHandle& op, const Schema& schema,
                                         const c10::Stack& arguments) {
  Node call{.op = schema.op, .origin = node_.origin};
  c10::Stack stack;
  {
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      call.arguments.push_back(
          {schema.parameters[i].name, unbox(arguments[i], schema.parameters[i])});
      stack.push_back(shadow_of(arguments[i]));
    }
  }
  require(is_known(symbols_of(call)));
  if (schema.op == "aten._efficientzerotensor.default") {
    // Its own result has no storage.
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
    find_operator("aten.zeros.default").value().callBoxed(stack);
  } else if (schema.returns.empty()) {
    // What has no result is a check, which arbitrary contents might fail, or writes in place.
    stack.clear();
  } else {
    is_on_shadows_ = true;
    run_on_shadows(op, stack);
    is_on_shadows_ = false;
  }
  if (schema.op == "aten.resize_.default")
    return {{record_resize(arguments[0].toTensor(), arguments[1])}};

  const std::vector<c10::IValue> shadows = flatten(stack);
  for (const c10::IValue& shadow : shadows)
    call.results.push_back(shadow.isTensor() ? make_value(shadow.toTensor()) : nullptr);
  // The written arguments that it returns, which get new names.
  std::vector<Traced*> written;
  bool has_new_layout = schema.is_inplace_view;
  for (const Return& result : schema.returns) {
    has_new_layout |= !result.is_written;
    if (!result.is_written) continue;
    const auto parameter =
        std::ranges::find(schema.parameters, result.alias_set, &Parameter::alias_set);
    written.push_back(find(arguments.at(parameter - schema.parameters.begin()).toTensor()));
    has_new_layout |= element_count(written.back()->value->type.shape) == 0;
  }
  for (std::size_t i = 0; !has_new_layout && i < written.size(); ++i) {
    const Value& old = *written[i]->value;
    std::tie(call.results[i]->type, call.results[i]->strides, call.results[i]->storage_offset) =
        std::tie(old.type, old.strides, old.storage_offset);
  }
  if (has_new_layout && !symbols_of(call).empty() && !make_symbolic(call, shadows)) {
    require(written.empty());
    return std::nullopt;
  }

  auto next_result = call.results.begin();
  auto next_written = written.begin();
  for (std::size_t i = 0; i < stack.size(); ++i) {
    if (schema.returns[i].is_written) {
      Traced& traced = **next_written++;
      traced.value = *next_result++;
      copy_layout(traced);
      stack[i] = traced.handle;
      continue;
    }
    stack[i] = map_tensors(stack[i], [&](const at::Tensor& shadow) {
      while (*next_result == nullptr) ++next_result;
      return track(shadow, *next_result++);
    });
  }
  nodes_.push_back(store_.make_node(call.op, call.arguments, call.results, call.origin));
  return stack;
}

/// Gives formulas to the layouts of results that have those of their shadows.
bool Tracer::make_symbolic(Node& node, const std::vector<c10::IValue>& shadows) {
  const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
  guess_shapes(node, fill_);
  if (!derive_(node)) return false;
  const std::vector<Value*> operands = operands_of(node);
  for (std::size_t k = 0; k < shadows.size(); ++k) {
    if (node.results[k] == nullptr) continue;
    Value& result = *node.results[k];
    const at::Tensor& shadow = shadows[k].toTensor();
    const auto example = [](Sym size) { return example_of(integer(size))->integer; };
    const auto has_values = [&](Sym size) { return is_known(size.symbols()); };
    if (!std::ranges::all_of(result.type.shape, has_values) ||
        !std::ranges::equal(result.type.shape, shadow.sizes(), {}, example))
      return false;
    const bool is_view = std::ranges::any_of(traced_, [&](const auto& entry) {
      return !operands.empty() && entry.second.value == operands[0] &&
             entry.second.shadow.is_alias_of(shadow);
    });
    if (node.op == "aten.empty_strided.default") {
      result.strides.clear();
      for (const Expr stride : std::get<std::vector<Expr>>(*node.find("stride")))
        result.strides.push_back(as_index(stride));
    } else if (!is_view || result.strides.size() != result.type.shape.size()) {
      if (is_view && !shadow.is_non_overlapping_and_dense()) return false;
      result.strides = strides_like(result.type.shape, shadow);
      result.storage_offset = 0;
    }
  }
  return true;
}

/// Kernels make an empty tensor and size it later. A graph cannot resize, so it gets a new one.
at::Tensor Tracer::record_resize(const at::Tensor& handle, const c10::IValue& size) {
  Traced& traced = *find(handle);
  Value* resized = make_value(traced.shadow);
  std::ranges::transform(size.toListRef(), resized->type.shape.begin(),
                         [](const c10::IValue& each) { return formula_of(each.toSymInt()); });
  if (resized->type == traced.value->type) return handle;
  require(element_count(traced.value->type.shape) == 0 && traced.value->producer != nullptr &&
          traced.shadow.is_contiguous());
  traced.value = emit_factory("aten.empty.memory_format", resized);
  copy_layout(traced);
  return handle;
}

}  // namespace ingot::compiler
