// Runs a composite kernel under a dispatcher fallback that records what it calls.
//
// The kernel is given handles: tensors with a layout and a dtype, whose data cannot be touched
// without an exception. Each recorded call runs on the handles' shadows, which are ordinary tensors
// of arbitrary contents, to learn the layouts of its results. Any other tensor that the kernel
// makes cannot have come from an operand's elements, so it is a constant.
#include "compiler/aten/decompose.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/aten/boxing.h"

namespace ingot::compiler {
namespace {

/// No part of PyTorch uses this key, and it comes before all those that do.
constexpr c10::DispatchKey kRecording = c10::DispatchKey::TESTING_ONLY_GenericMode;
constexpr c10::DispatchKey kImplicit = c10::DispatchKey::CompositeImplicitAutograd;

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

std::string name_of(const c10::OperatorHandle& op) {
  std::string name = op.operator_name().name;
  const std::string& overload = op.operator_name().overload_name;
  return name.replace(name.find("::"), 2, ".") + "." + (overload.empty() ? "default" : overload);
}

std::vector<std::int64_t> numbers(const Shape& values) {
  std::vector<std::int64_t> result;
  for (const Sym value : values) result.push_back(required(value.constant()));
  return result;
}

void copy_layout(const at::Tensor& from, const at::Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

/// It is on the CPU, so kernels take no shortcut meant for meta tensors. Its Meta key makes them
/// take the paths meant for tensor subclasses, which avoid looking at data.
at::Tensor make_handle(const at::Tensor& shadow) {
  const c10::Storage storage({}, shadow.storage().nbytes(), c10::DataPtr(nullptr, c10::kCPU));
  storage.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_({});
  at::Tensor handle = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::Meta), shadow.dtype());
  copy_layout(shadow, handle);
  return handle;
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

class Tracer {
 public:
  /// The shadows of the node's operands are filled with `fill`.
  Tracer(GraphStore& store, const Node& node, int fill) : store_(store), node_(node), fill_(fill) {}

  Decomposition trace(const c10::OperatorHandle& op, c10::DispatchKey key) {
    const auto constant = [](Expr scalar) {
      require(scalar->op == Op::kConstant);
      return scalar;
    };
    const auto tensor = [this](const Value& value, const Parameter&) { return handle_of(value); };
    c10::Stack stack = box_arguments(node_, *find_schema(node_.op), {tensor, constant});
    {
      const c10::impl::IncludeDispatchKeyGuard recording(kRecording);
      op.callBoxedForDispatchKey(key, stack);
    }
    const std::vector<c10::IValue> returned = flatten(stack);
    require(returned.size() == node_.results.size());
    std::vector<Value*> results;
    for (std::size_t i = 0; i < returned.size(); ++i) {
      const Value* recorded = node_.results[i];
      require(recorded == nullptr || (returned[i].isTensor() && !recorded->scalar));
      results.push_back(recorded != nullptr ? value_of(returned[i].toTensor()) : nullptr);
      require(recorded == nullptr || results.back()->type == recorded->type);
    }
    return {nodes_, results};
  }

  void intercept(const c10::OperatorHandle& op, c10::Stack& stack) {
    if (is_on_shadows_) return run_on_shadows(op, stack);
    const Schema& schema = *find_schema(name_of(op));
    const c10::Stack arguments = torch::jit::pop(stack, schema.parameters.size());
    c10::Stack results = arguments;
    if (!schema.is_random && has_only_constants(arguments)) {
      const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
      op.callBoxed(results);
    } else if (returns_only_tensors(schema)) {
      results = record(op, schema, arguments);
    } else {
      // A question such as `result_type` has an answer; `item` ends in a kernel that is declined.
      op.callBoxedForDispatchKey(required(composite_key(op)), results);
    }
    stack.insert(stack.end(), results.begin(), results.end());
  }

 private:
  struct Traced {
    at::Tensor handle, shadow;
    Value* value;
  };

  Traced* find(const at::Tensor& tensor) {
    const auto found = traced_.find(tensor.unsafeGetTensorImpl());
    return found == traced_.end() ? nullptr : &found->second;
  }

  at::Tensor track(const at::Tensor& shadow, Value* value) {
    at::Tensor handle = make_handle(shadow);
    traced_[handle.unsafeGetTensorImpl()] = {handle, shadow, value};
    return handle;
  }

  at::Tensor handle_of(const Value& operand) {
    const std::vector<Value*> operands = operands_of(node_);
    Value* value = *std::ranges::find(operands, &operand);
    for (const auto& [implementation, traced] : traced_) {
      if (traced.value == value) return traced.handle;
    }
    const auto sizes = numbers(value->type.shape), strides = numbers(value->strides);
    const std::int64_t offset = required(value->storage_offset.constant());
    return track(filled_tensor(value->type.dtype, sizes, strides, offset, fill_), value);
  }

  bool has_only_constants(const c10::Stack& arguments) {
    bool has_tensor = false;
    for (const c10::IValue& argument : flatten(arguments)) {
      if (!argument.isTensor()) continue;
      if (find(argument.toTensor()) != nullptr) return false;
      has_tensor = true;
    }
    return has_tensor;
  }

  Value* make_value(const at::Tensor& tensor) {
    require(tensor.layout() == c10::kStrided && tensor.is_cpu());
    const bool is_named = !node_.results.empty() && node_.results[0] != nullptr;
    Value* value = store_.make_value(
        is_named ? node_.results[0]->name : "temporary",
        {required(dtype_of(tensor.scalar_type())), {tensor.sizes().begin(), tensor.sizes().end()}});
    value->strides.assign(tensor.strides().begin(), tensor.strides().end());
    value->storage_offset = tensor.storage_offset();
    return value;
  }

  /// The one value of all of a constant's elements.
  static Expr element_of(const at::Tensor& constant) {
    if (constant.numel() == 0) return integer(0);
    const at::Tensor first = constant.reshape(-1)[0];
    require(constant.numel() == 1 || constant.equal(first.expand_as(constant)));
    return required(scalar_of(first.item()));
  }

  /// Appends a call of the factory `op` that makes a tensor like `like`.
  Value* emit_factory(const std::string& op, const at::Tensor& like, Expr fill_value = {}) {
    Value* result = make_value(like);
    require(like.is_contiguous() && like.storage_offset() == 0);
    std::vector<Expr> size;
    for (const Sym extent : result->type.shape) size.push_back(integer(extent));
    std::vector<NamedArgument> arguments = {{"size", size}, {"dtype", result->type.dtype}};
    if (fill_value) arguments.push_back({"fill_value", fill_value});
    nodes_.push_back(store_.make_node(op, with_defaults(op, arguments), {result}, node_.origin));
    return result;
  }

  Value* value_of(const at::Tensor& tensor) {
    // Only an argument by itself can be a Python number, which takes no part in type promotion.
    require(!tensor.unsafeGetTensorImpl()->is_wrapped_number());
    const Traced* traced = find(tensor);
    if (traced == nullptr) return emit_factory("aten.full.default", tensor, element_of(tensor));
    // A kernel might have changed the layout without telling the dispatcher.
    require(tensor.sizes() == traced->shadow.sizes() &&
            tensor.strides() == traced->shadow.strides() &&
            tensor.storage_offset() == traced->shadow.storage_offset());
    return traced->value;
  }

  Argument unbox(const c10::IValue& argument, const Parameter& parameter) {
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
      if (!argument.isList() && tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        return element_of(tensor);
      }
      values.push_back(value_of(tensor));
    }
    if (argument.isList()) return values;
    return values[0] != nullptr ? Argument(values[0]) : Argument();
  }

  /// Composite kernels are followed, to find any call whose result's size depends on the data.
  static void run_on_shadows(const c10::OperatorHandle& op, c10::Stack& stack) {
    require(!has_dynamic_result(op, stack));
    if (is_implicit(op)) return op.callBoxedForDispatchKey(kImplicit, stack);
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
    op.callBoxed(stack);
  }

  c10::Stack record(const c10::OperatorHandle& op, const Schema& schema,
                    const c10::Stack& arguments) {
    std::vector<NamedArgument> named;
    c10::Stack stack;
    {
      const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecording);
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        named.push_back({schema.parameters[i].name, unbox(arguments[i], schema.parameters[i])});
        stack.push_back(map_tensors(arguments[i], [this](const at::Tensor& tensor) {
          return find(tensor) != nullptr ? find(tensor)->shadow : tensor;
        }));
      }
    }
    // What has no result is a check, which arbitrary contents might fail, or writes in place.
    if (schema.returns.empty()) {
      stack.clear();
    } else {
      is_on_shadows_ = true;
      run_on_shadows(op, stack);
      is_on_shadows_ = false;
    }
    if (schema.op == "aten.resize_.default") return {record_resize(arguments[0].toTensor())};

    std::vector<Value*> results;
    for (std::size_t i = 0; i < stack.size(); ++i) {
      stack[i] = schema.returns[i].is_written
                     ? rename_written(schema, arguments, schema.returns[i].alias_set)
                     : map_tensors(stack[i], [this](const at::Tensor& shadow) {
                         return track(shadow, make_value(shadow));
                       });
    }
    for (const c10::IValue& result : flatten(stack)) {
      results.push_back(result.isTensor() ? find(result.toTensor())->value : nullptr);
    }
    nodes_.push_back(store_.make_node(schema.op, std::move(named), results, node_.origin));
    return stack;
  }

  /// The written argument that an operator returns, under a new name.
  at::Tensor rename_written(const Schema& schema, const c10::Stack& arguments,
                            const std::string& set) {
    const auto parameter = std::ranges::find(schema.parameters, set, &Parameter::alias_set);
    Traced& traced = *find(arguments.at(parameter - schema.parameters.begin()).toTensor());
    copy_layout(traced.shadow, traced.handle);
    traced.value = make_value(traced.shadow);
    return traced.handle;
  }

  /// Kernels make an empty tensor and size it later. A graph cannot resize, so it gets a new one.
  at::Tensor record_resize(const at::Tensor& handle) {
    Traced& traced = *find(handle);
    if (handle.sizes() != traced.shadow.sizes() || handle.strides() != traced.shadow.strides()) {
      require(handle.numel() == 0 && traced.value->producer != nullptr);
      traced.value = emit_factory("aten.empty.memory_format", traced.shadow);
      copy_layout(traced.shadow, handle);
    }
    return handle;
  }

  GraphStore& store_;
  const Node& node_;
  int fill_;
  bool is_on_shadows_ = false;
  std::unordered_map<const c10::TensorImpl*, Traced> traced_;
  std::vector<Node*> nodes_;
};

thread_local Tracer* active_tracer = nullptr;

void intercept(const c10::OperatorHandle& op, c10::Stack* stack) {
  active_tracer->intercept(op, *stack);
}

/// Registering walks over every operator, so it waits until there is something to trace.
void register_fallback() {
  static const torch::Library kLibrary = [] {
    torch::Library library(torch::Library::IMPL, "_", kRecording, __FILE__, __LINE__);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return library;
  }();
}

}  // namespace

std::optional<Decomposition> decompose(GraphStore& store, const Node& node) {
  const std::optional<c10::OperatorHandle> op = find_operator(node.op);
  const std::optional<c10::DispatchKey> key = op ? composite_key(*op) : std::nullopt;
  if (!key) return std::nullopt;
  // An operator such as `_print` is called for an effect, which no trace would show.
  const Schema& schema = *find_schema(node.op);
  if (schema.returns.empty() && std::ranges::none_of(schema.parameters, &Parameter::is_written)) {
    return std::nullopt;
  }
  register_fallback();
  const SilenceWarnings silence;
  // Zero is a valid index everywhere, and one is a valid divisor.
  for (const int fill : {0, 1}) {
    Tracer tracer(store, node, fill);
    active_tracer = &tracer;
    try {
      return tracer.trace(*op, *key);
    } catch (const Declined&) {
      break;
    } catch (const std::exception&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace ingot::compiler
