// Calls an operator that a library has registered with libtorch's dispatcher.
#ifndef INGOT_LIBTORCH_CUSTOM_OPERATOR_H
#define INGOT_LIBTORCH_CUSTOM_OPERATOR_H

#include <ATen/core/dispatch/Dispatcher.h>
#include <ingot/libtorch.h>

#include <string>
#include <vector>

namespace ingot::INGOT_ABI::libtorch {

/// Arguments go on the dispatcher's stack: one schema allows a kernel many C++ signatures, and an
/// unboxed call would have to know which one its author chose.
class CustomOperator {
 public:
  /// Throws unless an operator is registered with just this schema.
  explicit CustomOperator(const std::string& schema) : handle_(find(schema)) {}

  template <typename... Arguments>
  std::vector<at::Tensor> operator()(const Arguments&... arguments) const {
    return call({c10::IValue(arguments)...});
  }

 private:
  static c10::OperatorHandle find(const std::string& schema) {
    const std::string name = schema.substr(0, schema.find('('));
    const std::size_t dot = name.find('.');
    const auto handle = c10::Dispatcher::singleton().findSchema(
        {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
    TORCH_CHECK(handle, name, " is not registered: link or load its library");
    TORCH_CHECK(c10::toString(handle->schema()) == schema, "the model was compiled for ", schema,
                ", but the library has ", handle->schema());
    return *handle;
  }

  static void flatten(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
    if (value.isList()) {
      for (const c10::IValue& element : value.toListRef()) flatten(element, tensors);
    } else if (value.isScalar()) {
      tensors.push_back(wrap_number(value.toScalar()));
    } else {
      tensors.push_back(value.isTensor() ? value.toTensor() : at::Tensor());
    }
  }

  INGOT_OUT_OF_LINE std::vector<at::Tensor> call(c10::Stack stack) const {
    handle_.callBoxed(stack);
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& result : stack) flatten(result, tensors);
    return tensors;
  }

  c10::OperatorHandle handle_;
};

}  // namespace ingot::INGOT_ABI::libtorch

#endif
