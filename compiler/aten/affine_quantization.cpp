// The order of the arithmetic is torchao's, since it decides how ties round.
#include "compiler/aten/affine_quantization.h"

#include <ATen/ops/full_like.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <limits>

#include "compiler/aten/boxing.h"

namespace ingot::compiler {
namespace {

using at::Tensor;
using Type = c10::ScalarType;
using Bound = std::optional<c10::Scalar>;

/// A shape in which each block of elements that share a scale spans whole dimensions.
struct Blocks {
  std::vector<c10::SymInt> shape;
  std::vector<c10::SymInt> of_parameters;  ///< The same, with 1 along those dimensions.
  std::vector<c10::SymInt> counts;         ///< Of blocks, along each original dimension.
  std::vector<std::int64_t> dims;

  Blocks(const Tensor& input, c10::SymIntArrayRef sizes) {
    TORCH_CHECK(std::ssize(sizes) == input.dim(), "a block needs a size for each dimension");
    for (std::int64_t dim = 0; dim < input.dim(); ++dim) {
      const c10::SymInt &size = sizes[dim], whole = input.sym_size(dim);
      const bool is_single = size.maybe_as_int() == 1, is_whole = !is_single && size == whole;
      counts.push_back(is_whole ? 1 : is_single ? whole : whole / size);
      if (!is_whole) {
        shape.push_back(counts.back());
        of_parameters.push_back(counts.back());
      }
      if (is_single) continue;
      dims.push_back(std::ssize(shape));
      shape.push_back(size);
      of_parameters.emplace_back(1);
    }
  }

  Tensor spread(const Tensor& parameter) const { return parameter.reshape_symint(of_parameters); }
};

struct LevelRange {
  double low = 0, high = 0;

  LevelRange(Type type, const Bound& least, const Bound& greatest) {
    TORCH_CHECK(c10::isIntegralType(type, false), "only integer levels are supported");
    const auto count =
        static_cast<double>(std::uint64_t{1} << (8 * c10::elementSize(type) - 1)) * 2;
    const double first = c10::isSignedType(type) ? -count / 2 : 0;
    low = least ? least->toDouble() : first;
    high = greatest ? greatest->toDouble() : first + count - 1;
  }
};

Tensor quantize_affine(const Tensor& input, c10::SymIntArrayRef block_size, const Tensor& scale,
                       const std::optional<Tensor>& zero_point, Type type, const Bound& least,
                       const Bound& greatest) {
  const Blocks blocks(input, block_size);
  const LevelRange range(type, least, greatest);
  Tensor steps = input.reshape_symint(blocks.shape).mul(blocks.spread(scale).reciprocal()).round();
  if (zero_point) steps = steps.add(blocks.spread(*zero_point));
  return steps.clamp(range.low, range.high).reshape_symint(input.sym_sizes()).to(type);
}

Tensor dequantize_affine(const Tensor& input, c10::SymIntArrayRef block_size, const Tensor& scale,
                         const std::optional<Tensor>& zero_point, Type /*input_type*/,
                         const Bound& /*least*/, const Bound& /*greatest*/, Type type) {
  const Blocks blocks(input, block_size);
  Tensor steps = input.reshape_symint(blocks.shape).to(type);
  if (zero_point) steps = steps.sub(blocks.spread(*zero_point).to(type));
  return steps.mul(blocks.spread(scale)).reshape_symint(input.sym_sizes()).to(type);
}

std::tuple<Tensor, Tensor> choose_qparams_affine(
    const std::optional<Tensor>& given, std::string_view mapping, c10::SymIntArrayRef block_size,
    Type type, const Bound& lowest, const Bound& highest, std::optional<double> epsilon,
    std::optional<Type> scale_type, std::optional<Type> zero_point_type, bool keeps_dims) {
  TORCH_CHECK(given.has_value(), "a scale cannot be chosen for no values");
  const Blocks blocks(*given, block_size);
  const auto [low, high] = LevelRange(type, lowest, highest);
  const Tensor input = given->reshape_symint(blocks.shape);
  const Tensor least = input.amin(blocks.dims, keeps_dims).clamp_max(0);
  const Tensor greatest = input.amax(blocks.dims, keeps_dims).clamp_min(0);
  const double smallest = epsilon.value_or(
      input.scalar_type() == c10::kHalf ? 0x1p-14 : std::numeric_limits<float>::min());
  Tensor scale, zero_point;
  if (mapping == "ASYMMETRIC") {
    scale = greatest.sub(least).div(high - low).clamp_min(smallest);
    zero_point = least.div(scale).round().neg().add(low).clamp(low, high).to(
        zero_point_type.value_or(c10::kInt));
  } else {
    if (mapping == "SYMMETRIC") {
      scale = least.neg().maximum(greatest).div((high - low) / 2);
    } else {
      TORCH_CHECK(mapping == "SYMMETRIC_NO_CLIPPING_ERR", "the mapping is not known");
      const Tensor below = least.div(low), above = greatest.div(high);
      scale = at::where(below.gt(above), below, above);
    }
    zero_point = at::full_like(scale, static_cast<std::int64_t>((high + low + 1) / 2))
                     .to(zero_point_type.value_or(scale.scalar_type()));
    scale = scale.clamp_min(smallest);
  }
  scale = scale.to(scale_type.value_or(input.scalar_type()));
  if (!keeps_dims) return {scale, zero_point};
  return {scale.reshape_symint(blocks.counts), zero_point.reshape_symint(blocks.counts)};
}

torch::Library make_affine_library() {
  torch::Library library(torch::Library::FRAGMENT, "torchao", {}, __FILE__, __LINE__);
  const auto define = [&](const std::string& name, const std::string& signature, auto* function) {
    if (c10::Dispatcher::singleton().findSchema(torch::jit::parseName("torchao::" + name))) return;
    library.def((name + signature).c_str(),
                torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd, function));
  };
  const std::string operands =
      "(Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point, ";
  const std::string range = "Scalar? quant_min=None, Scalar? quant_max=None";
  define("quantize_affine", operands + "ScalarType output_dtype, " + range + ") -> Tensor",
         quantize_affine);
  define("dequantize_affine",
         operands + "ScalarType input_dtype, " + range + ", ScalarType output_dtype=6) -> Tensor",
         dequantize_affine);
  define("choose_qparams_affine",
         "(Tensor? input, str mapping_type, SymInt[] block_size, ScalarType target_dtype, " +
             range +
             ", float? eps=None, ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, "
             "bool keepdim=False) -> (Tensor, Tensor)",
         choose_qparams_affine);
  return library;
}

}  // namespace

void define_affine_operators() { static const torch::Library kLibrary = make_affine_library(); }

}  // namespace ingot::compiler
