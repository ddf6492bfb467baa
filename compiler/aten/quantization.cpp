// The quantization operators in terms of ATen's, for the weights graph and the reference evaluator.
// The order of the arithmetic decides how ties round, and differs from one operator to the next.
#include "compiler/aten/quantization.h"

#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <limits>

#include "compiler/aten/boxing.h"

namespace ingot::compiler {
namespace {

using at::Tensor;
using Type = c10::ScalarType;
using Integer = std::int64_t;
using Parameters = std::tuple<Tensor, Tensor>;

Tensor quantize_per_tensor(const Tensor& input, double scale, Integer zero_point, Integer low,
                           Integer high, Type type) {
  return input.to(c10::kFloat).mul(1 / scale).round().add(zero_point).clamp(low, high).to(type);
}

Tensor quantize_by_tensors(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                           Integer low, Integer high, Type type) {
  const Tensor steps = input.to(c10::kFloat).mul(1 / scale.item().toDouble()).round();
  return steps.add(zero_point.item()).clamp(low, high).to(type);
}

Tensor quantize_between_tensors(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                                const Tensor& low, const Tensor& high, Type type) {
  return quantize_by_tensors(input, scale, zero_point, low.item().toLong(), high.item().toLong(),
                             type);
}

Tensor dequantize_per_tensor(const Tensor& input, double scale, Integer zero_point, Integer /*low*/,
                             Integer /*high*/, Type /*type*/, std::optional<Type> result) {
  return input.to(result.value_or(c10::kFloat)).sub(zero_point).mul(scale);
}

template <typename Bound>
Tensor dequantize_by_tensors(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                             Bound /*low*/, Bound /*high*/, Type /*type*/,
                             std::optional<Type> result) {
  return input.to(result.value_or(c10::kFloat)).sub(zero_point.item()).mul(scale.item());
}

Tensor along(const Tensor& values, const Tensor& input, Integer axis) {
  std::vector<Integer> shape(input.dim(), 1);
  shape[c10::maybe_wrap_dim(axis, input.dim())] = values.size(0);
  return values.reshape(shape);
}

Tensor quantize_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            Integer axis, Integer low, Integer high, Type type) {
  const Tensor steps = input.to(c10::kFloat).mul(along(scales, input, axis).reciprocal()).round();
  return steps.add(along(zero_points, input, axis)).clamp(low, high).to(type);
}

Tensor dequantize_per_channel(const Tensor& input, const Tensor& scales,
                              const std::optional<Tensor>& zero_points, Integer axis,
                              Integer /*low*/, Integer /*high*/, Type /*type*/,
                              std::optional<Type> result) {
  const Tensor steps = zero_points ? input.sub(along(*zero_points, input, axis)) : input;
  return steps.mul(along(scales, input, axis)).to(result.value_or(c10::kFloat));
}

Tensor quantize_per_token(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                          Integer low, Integer high, Type type) {
  return input.mul(scales.reciprocal()).add(zero_points).round().clamp(low, high).to(type);
}

Tensor dequantize_per_token(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            Integer /*low*/, Integer /*high*/, Type /*type*/, Type result) {
  return input.sub(zero_points).mul(scales).to(result);
}

Tensor in_groups(const Tensor& input, Integer group_size) {
  return input.reshape({-1, std::min(group_size, input.size(-1))});
}

Tensor quantize_per_group(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                          Integer low, Integer high, Type type, Integer group_size) {
  return quantize_per_token(in_groups(input, group_size), scales.reshape({-1, 1}),
                            zero_points.reshape({-1, 1}), low, high, type)
      .reshape_as(input);
}

Tensor dequantize_per_group(const Tensor& input, const Tensor& scales,
                            const std::optional<Tensor>& zero_points, Integer /*low*/,
                            Integer /*high*/, Type /*type*/, Integer group_size, Type result) {
  Tensor steps = in_groups(input, group_size);
  if (zero_points) steps = steps.sub(zero_points->reshape({-1, 1}));
  return steps.mul(scales.reshape({-1, 1})).reshape_as(input).to(result);
}

Parameters as_parameters(const Tensor& scale, const Tensor& zero_point) {
  return {scale.to(c10::kDouble), zero_point.to(c10::kLong)};
}

Parameters choose_affine(const Tensor& input, Integer low, Integer high, double epsilon,
                         Type /*type*/) {
  const Tensor least = input.min().clamp_max(0), greatest = input.max().clamp_min(0);
  const Tensor scale =
      greatest.sub(least).div(high - low).to(c10::kFloat).clamp_min(epsilon).reshape(1);
  return as_parameters(scale, least.div(scale).round().neg().add(low).clamp(low, high));
}

Parameters choose_symmetric(const Tensor& input, Integer low, Integer high, double epsilon,
                            Type type) {
  const Tensor step = input.abs().max().div(static_cast<double>(high - low) / 2);
  const Tensor scale = step.to(c10::kFloat).clamp_min(epsilon).reshape(1);
  return as_parameters(scale, at::zeros_like(scale).add(type == c10::kByte ? 128 : 0));
}

Parameters choose_symmetric_per_token(const Tensor& input, Type /*type*/) {
  Tensor largest = input.abs().amax(-1, true);
  if (largest.scalar_type() == c10::kHalf) largest = largest.to(c10::kFloat);
  return as_parameters(largest.clamp_min(1e-5).div(127), at::zeros_like(largest));
}

Parameters choose_affine_per_token(const Tensor& input, Type /*type*/) {
  const Tensor least = input.amin(-1, true).clamp_max(0);
  const Tensor greatest = input.amax(-1, true).clamp_min(0);
  const Tensor scale =
      greatest.sub(least).div(255).clamp_min(std::numeric_limits<float>::epsilon());
  const Tensor below = least.div(scale), above = greatest.div(scale);
  const Tensor zero_point = at::where(below.sub(128).add(above.add(127)).gt(0),
                                      below.neg().sub(128), above.neg().add(127));
  return as_parameters(scale, zero_point.clamp(-128, 127).round());
}

Tensor fake_quantize(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                     Integer axis, Integer low, Integer high) {
  const Tensor steps = scales.to(c10::kFloat), zeros = zero_points.to(c10::kInt);
  const Tensor levels = quantize_per_channel(input, steps, zeros, axis, low, high, c10::kFloat);
  return dequantize_per_channel(levels, steps, zeros, axis, low, high, c10::kFloat, {});
}

Tensor convert_element_type(const Tensor& input, Type type) { return input.to(type, false, true); }

torch::Library make_library() {
  torch::Library library(torch::Library::FRAGMENT, "quantized_decomposed", {}, __FILE__, __LINE__);
  const auto define = [&](const std::string& name, const std::string& parameters, auto* function,
                          const std::string& returns = "Tensor") {
    const c10::OperatorName wanted = torch::jit::parseName("quantized_decomposed::" + name);
    if (c10::Dispatcher::singleton().findSchema(wanted)) return;
    library.def((name + "(Tensor input, " + parameters + ") -> " + returns).c_str(),
                torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, function));
  };
  const std::string numbers = "float scale, int zero_point, ";
  const std::string tensors = "Tensor scale, Tensor zero_point, ";
  const std::string several = "Tensor scales, Tensor zero_points, ";
  const std::string optional = "Tensor scales, Tensor? zero_points, ";
  const std::string range = "int quant_min, int quant_max, ScalarType dtype";
  const std::string tensor_range = "Tensor quant_min, Tensor quant_max, ScalarType dtype";
  const std::string out = ", *, ScalarType? out_dtype=None", output = ", ScalarType output_dtype";
  const std::string observed = "int quant_min, int quant_max, float eps, ScalarType dtype";
  const std::string pair = "(Tensor, Tensor)";
  define("quantize_per_tensor", numbers + range, quantize_per_tensor);
  define("quantize_per_tensor.tensor", tensors + range, quantize_by_tensors);
  define("quantize_per_tensor.tensor2", tensors + tensor_range, quantize_between_tensors);
  define("dequantize_per_tensor", numbers + range + out, dequantize_per_tensor);
  define("dequantize_per_tensor.tensor", tensors + range + out, dequantize_by_tensors<Integer>);
  define("dequantize_per_tensor.tensor2", tensors + tensor_range + out,
         dequantize_by_tensors<const Tensor&>);
  define("quantize_per_channel", several + "int axis, " + range, quantize_per_channel);
  define("dequantize_per_channel", optional + "int axis, " + range + out, dequantize_per_channel);
  define("quantize_per_token", several + range, quantize_per_token);
  define("dequantize_per_token", several + range + output, dequantize_per_token);
  define("quantize_per_channel_group", several + range + ", int group_size", quantize_per_group);
  define("dequantize_per_channel_group", optional + range + ", int group_size" + output,
         dequantize_per_group);
  define("choose_qparams.tensor", observed, choose_affine, pair);
  define("choose_qparams_symmetric.tensor", observed, choose_symmetric, pair);
  define("choose_qparams_per_token", "ScalarType dtype", choose_symmetric_per_token, pair);
  define("choose_qparams_per_token_asymmetric", "ScalarType dtype", choose_affine_per_token, pair);
  define("_choose_qparams_per_token_asymmetric_impl", "ScalarType dtype", choose_affine_per_token,
         pair);
  define("fake_quant_per_channel", several + "int axis, int quant_min, int quant_max",
         fake_quantize);
  define("convert_element_type.no_fuse", "ScalarType dtype", convert_element_type);
  return library;
}

}  // namespace

void define_quantization_operators() { static const torch::Library kLibrary = make_library(); }

}  // namespace ingot::compiler
