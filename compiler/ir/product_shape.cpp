#include "compiler/ir/product_shape.h"

#include <algorithm>

namespace ingot::compiler {
namespace {

bool are_whole_packets(DType dtype, std::initializer_list<Sym> counts) {
  const std::int64_t width = std::max<std::int64_t>(16 / size_of(dtype), 1);
  return std::ranges::all_of(counts,
                             [&](Sym count) { return divide_exactly(count, width).has_value(); });
}

}  // namespace

double ProductShape::hinted_products() const {
  double count = 1;
  for (const Sym size : {m, n, k, groups}) count *= static_cast<double>(size.hint());
  return count;
}

std::optional<ProductShape> product_shape(const Kernel& kernel) {
  if (const auto* gemm = std::get_if<Gemm>(&kernel)) {
    const MatrixBatch &a = gemm->a, &b = gemm->b;
    if (gemm->has_batches() || a.column_stride != Sym(1) || b.row_stride != Sym(1))
      return std::nullopt;
    const DType dtype = a.start.buffer->dtype;
    return ProductShape{dtype,
                        gemm->m,
                        gemm->n,
                        gemm->k,
                        1,
                        are_whole_packets(dtype, {gemm->k, *a.row_stride, *b.column_stride,
                                                  a.start.offset, b.start.offset})};
  }
  const auto* conv = std::get_if<Convolution>(&kernel);
  if (!conv) return std::nullopt;
  const ConvolutionSizes& sizes = conv->sizes;
  const DType dtype = conv->input.buffer->dtype;
  const Sym pixels = sizes.batch * sizes.depth.value_or(Window()).output *
                     sizes.height.value_or(Window()).output * sizes.width.output;
  const Sym channels = floor_div(sizes.input_channels, sizes.groups);
  return ProductShape{
      dtype,
      pixels,
      floor_div(sizes.output_channels, sizes.groups),
      sizes.patch(),
      sizes.groups,
      are_whole_packets(dtype, {channels, conv->input.offset, conv->weight.offset})};
}

bool has_fixed_sizes(const Kernel& kernel) {
  return std::ranges::all_of(fields_of(kernel), [](const Field& field) {
    return std::ranges::all_of(integers_in(field),
                               [](const Sym* size) { return size->constant().has_value(); });
  });
}

}  // namespace ingot::compiler
