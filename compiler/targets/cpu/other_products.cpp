// Products of complex numbers and of bytes, as products that the CPU has kernels for.
#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/targets/cpu/kernels.h"

namespace ingot::compiler {
namespace {

/// With fewer rows, loops are done before the parts of `b` have been taken apart.
constexpr std::int64_t kMinComplexRows = 4;
/// With fewer, a product of floats is done before bytes that only a call knows have been encoded.
constexpr std::int64_t kMinRowsToEncode = 64;
/// A line of encoded bytes has this many steps of depth for each column. The first has zero points.
constexpr std::int64_t kLevelsPerWord = 4;

/// The bytes that `wide` was converted from; absent if it was not.
Tensor bytes_of(const Tensor& wide) {
  const Expr body = wide.body();
  if (body->op != Op::kCast || !is_byte(body->operands[0].dtype())) return {};
  return map_elements(wide, [](Expr x) { return x->operands[0]; });
}

std::int64_t largest_byte(const Tensor& bytes) { return bytes.dtype() == DType::kInt8 ? 128 : 255; }

/// `b` as encode_quantized would have it, with zero points of zero.
Pointer encoded(Builder& build, const Tensor& b) {
  const Sym k = b.size(0), n = b.size(1);
  const Packing packing{Encoding::kQuantizedPanels, 1, k, n, Precision::kInt8};
  if (Buffer* entry = build.weights().rearranged(b, packing)) return {entry};
  const Sym panels = ceil_div(n, kPanelWidth);
  const Sym lines =
      floor_div(element_count(packing.shape()), panels * kPanelWidth * kLevelsPerWord);
  const Strided bytes = build.allocate(DType::kUInt8, {panels, lines, kPanelWidth, kLevelsPerWord});
  const Tensor stored = build.reused(b);
  build.assign(bytes.narrow(1, 0, 1), full(DType::kUInt8, with(bytes.shape, 1, 1), integer(0)));
  build.assign(bytes.narrow(1, 1, lines - 1),
               {DType::kUInt8, with(bytes.shape, 1, lines - 1), [&](const Indices& index) {
                  const Sym row = index[1] * kLevelsPerWord + index[3],
                            column = index[0] * kPanelWidth + index[2];
                  const Expr level = branch(less(row, k) & less(column, n),
                                            stored.at({row, column}), constant(b.dtype(), 0));
                  return cast(DType::kUInt8, level) ^ constant(DType::kUInt8, 128);
                }});
  return bytes.reading();
}

/// The sums as float32, from the integer kernel where that pays.
Tensor exact_sums(Builder& build, const Tensor& a, const Tensor& b, const Shape& shape) {
  const Sym k = b.size(-2), n = b.size(-1), rows = element_count(shape.without_last(1));
  if (a.dtype() != DType::kInt8 || b.dtype() != DType::kInt8 || b.rank() != 2 || !n.constant() ||
      (build.weights().source_of(b) == nullptr && known_lt(rows, kMinRowsToEncode)))
    return matmul(build, convert(a, DType::kFloat32), convert(b, DType::kFloat32));
  const ConvolutionSizes sizes{1, 1, k, n, {}, {}, {.input = rows, .output = rows}};
  const Pointer weight = encoded(build, b);
  return build.kernel(QuantizedConvolution{sizes, build.dense(a).reading(), weight},
                      DType::kFloat32, shape);
}

}  // namespace

Tensor complex_product(Builder& build, const Product& product) {
  const Sym rows =
      product.shares_b() ? element_count(product.shape.without_last(1)) : product.a.size(-2);
  if (known_lt(rows, kMinComplexRows)) return {};
  // The real parts of `a` above its imaginary ones, by the real parts of `b` beside theirs.
  const auto both_parts = [&](const Tensor& numbers, int dim) {
    const Tensor stored = build.reused(numbers);
    const Strided parts = build.allocate(real_type(numbers.dtype()),
                                         with(numbers.shape(), dim, 2 * numbers.size(dim)));
    build.assign(parts.narrow(dim, 0, numbers.size(dim)), map_elements(stored, real_part));
    build.assign(parts.narrow(dim, numbers.size(dim), numbers.size(dim)),
                 map_elements(stored, imaginary_part));
    return parts.tensor();
  };
  const Tensor sums = matmul(build, both_parts(product.a, product.a.rank() - 2),
                             both_parts(product.b, product.b.rank() - 1));
  const int row = sums.rank() - 2, column = row + 1;
  return build.realize(product.with_bias(
      {product.dtype, product.shape, [&](const Indices& index) {
         const auto part = [&](int of_a, int of_b) {
           return sums.at(with(with(index, row, index[row] + of_a * product.shape[row]), column,
                               index[column] + of_b * product.shape[column]));
         };
         return make_complex(part(0, 0) - part(1, 1), part(0, 1) + part(1, 0));
       }}));
}

Tensor byte_product(Builder& build, const Product& product) {
  constexpr std::int64_t kMaxParts = 64;
  const Tensor a = bytes_of(product.a), b = bytes_of(product.b);
  const std::optional<std::int64_t> k = product.a.size(-1).constant();
  if (!a || !b || !k || size_of(product.dtype) < 4) return {};
  // Float32 holds every sum of this many terms exactly.
  const std::int64_t depth =
      (1 << 24) / (largest_byte(a) * largest_byte(b)) / kPanelWidth * kPanelWidth;
  if (*k > kMaxParts * depth) return {};
  Tensor total;
  for (std::int64_t first = 0; first < *k; first += depth) {
    const Sym count = std::min(depth, *k - first);
    const Tensor part = convert(exact_sums(build, narrow(a, a.rank() - 1, first, count),
                                           narrow(b, b.rank() - 2, first, count), product.shape),
                                product.dtype);
    total = build.realize(total ? build.map(product.dtype, {total, part},
                                            [](const std::vector<Expr>& x) { return x[0] + x[1]; })
                                : part);
  }
  return product.with_bias(total);
}

}  // namespace ingot::compiler
