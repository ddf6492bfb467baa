// The bridge between generated code and libtorch. Only a model that calls libtorch includes it, and
// the support library itself never does. Unlike the rest, it needs C++20 and exceptions.
#ifndef INGOT_LIBTORCH_H
#define INGOT_LIBTORCH_H

#include <ingot/frame.h>
#include <ingot/libtorch/prelude.h>
#include <ingot/scalar.h>

#include <algorithm>
#include <exception>
#include <initializer_list>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

// Inlined at each call, these functions would take most of a model's build, and save nothing.
#define INGOT_OUT_OF_LINE inline __attribute__((noinline))

namespace ingot::INGOT_ABI::libtorch {

using Sizes = std::initializer_list<Index>;

template <typename T>
inline constexpr at::ScalarType kScalarType = c10::CppTypeToScalarType<T>::value;
template <>
inline constexpr at::ScalarType kScalarType<Half> = at::kHalf;
template <>
inline constexpr at::ScalarType kScalarType<BFloat16> = at::kBFloat16;
template <>
inline constexpr at::ScalarType kScalarType<Complex<float>> = at::kComplexFloat;
template <>
inline constexpr at::ScalarType kScalarType<Complex<double>> = at::kComplexDouble;

/// While it lives, this thread's libtorch keeps no records for autograd and prints no warnings.
class Inference : c10::WarningHandler {
 public:
  INGOT_OUT_OF_LINE Inference() = default;
  INGOT_OUT_OF_LINE ~Inference() override = default;

 private:
  void process(const c10::Warning& /*warning*/) override {}

  c10::InferenceMode mode_;
  c10::WarningUtils::WarningHandlerGuard warnings_{this};
};

INGOT_OUT_OF_LINE at::Tensor wrap(void* data, at::ScalarType type, Sizes sizes) {
  // Some `out` overloads first make their result larger. They then get memory of their own.
  return at::for_blob(data, sizes)
      .options(at::TensorOptions(type))
      .resizeable_storage()
      .allocator(c10::GetCPUAllocator())
      .make_tensor();
}

/// A tensor over row-major elements, which it neither copies nor owns.
template <typename T>
at::Tensor wrap(const T* data, Sizes sizes) {
  return wrap(const_cast<T*>(data), kScalarType<T>, sizes);
}

/// A Python number where a tensor is expected. It ranks below tensors in type promotion.
INGOT_OUT_OF_LINE at::Tensor wrap_number(const at::Scalar& number) {
  at::Tensor tensor = at::_ops::scalar_tensor::call(number, number.type(), {}, {}, {});
  tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

inline c10::complex<double> complex_number(Complex<double> number) {
  return {number.real, number.imag};
}

INGOT_OUT_OF_LINE void store(const at::Tensor& result, const at::Tensor& destination) {
  TORCH_CHECK(result.defined(), "an operator gave no result, where export recorded one");
  TORCH_CHECK(result.sizes() == destination.sizes(), "an operator gave a result of shape ",
              result.sizes(), ", where export recorded ", destination.sizes());
  // An `out` overload may have laid its result out otherwise, in the destination's own memory.
  const bool shares_memory =
      result.has_storage() && result.storage().data() == destination.data_ptr();
  if (!shares_memory) {
    destination.copy_(result);
  } else if (!result.is_contiguous() || result.storage_offset() != 0 || result.is_conj() ||
             result.is_neg()) {
    destination.copy_(result.clone());
  }
}

/// Converts and copies `result` to row-major elements, unless it is there already.
template <typename T>
void store(const at::Tensor& result, T* data, Sizes sizes) {
  store(result, wrap(data, sizes));
}

/// What an operator returned, with tuples and lists taken apart and numbers made into tensors.
class Results {
 public:
  template <typename Returned>
  INGOT_OUT_OF_LINE explicit Results(const Returned& returned) {
    add(returned);
  }
  INGOT_OUT_OF_LINE ~Results() = default;

  INGOT_OUT_OF_LINE const at::Tensor& operator[](std::size_t position) const {
    TORCH_CHECK(position < tensors_.size(), "an operator gave fewer results than export recorded");
    return tensors_[position];
  }

 private:
  void add(const at::Tensor& tensor) { tensors_.push_back(tensor); }
  void add(const at::Scalar& number) { add(wrap_number(number)); }
  template <typename Element>
  void add(const std::vector<Element>& list) {
    for (const Element& element : list) add(element);
  }
  template <typename... Elements>
  void add(const std::tuple<Elements...>& tuple) {
    std::apply([this](const auto&... elements) { (this->add(elements), ...); }, tuple);
  }

  std::vector<at::Tensor> tensors_;
};

/// Makes what libtorch threw the call's failure, and returns false.
INGOT_OUT_OF_LINE bool fail(Frame& call, const std::exception& error, const char* origin) {
  // The rest of a long message must leave room for the origin.
  constexpr std::size_t kMaxCauseBytes = 320;
  const auto* from_libtorch = dynamic_cast<const c10::Error*>(&error);
  std::string cause = from_libtorch != nullptr ? from_libtorch->msg() : error.what();
  cause.resize(std::min({cause.size(), cause.find('\n'), kMaxCauseBytes}));
  if (cause.ends_with('.')) cause.pop_back();
  return call.fail(cause.c_str(), origin);
}

}  // namespace ingot::INGOT_ABI::libtorch

#endif
