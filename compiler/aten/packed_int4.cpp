#include "compiler/aten/packed_int4.h"

#include <ATen/ops/_convert_weight_to_int4pack_for_cpu.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

namespace ingot::compiler {
namespace {

/// Outputs come in blocks, each stored as [inputs][bytes]. A byte has two neighbours, or in a whole
/// block of x86's one output from each half.
struct NibbleOrder {
  std::int64_t block;
  bool has_halves;
};

/// AVX-512, AVX2, and the others.
constexpr NibbleOrder kOrders[] = {{64, true}, {32, true}, {32, false}, {16, false}};

at::Tensor unpack_blocks(const at::Tensor& rows, NibbleOrder order) {
  const std::int64_t inputs = 2 * rows.size(1);
  const at::Tensor bytes = rows.reshape({-1, inputs, order.block / 2}).transpose(1, 2);
  return at::stack({bytes.bitwise_and(15), bytes.bitwise_right_shift(4)}, order.has_halves ? 1 : 2)
      .reshape({-1, inputs});
}

at::Tensor unpack(const at::Tensor& packed, NibbleOrder order) {
  const std::int64_t rest = packed.size(0) % order.block, whole = packed.size(0) - rest;
  if (whole == 0) return unpack_blocks(packed, {rest, false});
  const at::Tensor codes = unpack_blocks(packed.narrow(0, 0, whole), order);
  return rest == 0 ? codes
                   : at::cat({codes, unpack_blocks(packed.narrow(0, whole, rest), {rest, false})});
}

NibbleOrder own_order() {
  // No two of its outputs are alike.
  const at::Tensor outputs = at::arange(64, c10::kInt).unsqueeze(1);
  const at::Tensor codes =
      outputs.bitwise_right_shift(at::arange(32, c10::kInt).remainder(3)).bitwise_and(15);
  const at::Tensor packed = at::_convert_weight_to_int4pack_for_cpu(codes, 1);
  for (const NibbleOrder order : kOrders) {
    if (unpack(packed, order).to(c10::kInt).equal(codes)) return order;
  }
  TORCH_CHECK(false, "this CPU packs 4-bit weights in an order that is not known");
}

/// Two signs that codes have been read in the wrong order. Each is a mean over all groups.
struct Misfit {
  /// How often a group lacks the least or the greatest code, which its extremes were given.
  double missing_ends;
  /// The square of its mean weight, in steps. With its own offset a group's weights nearly cancel.
  double drift;

  Misfit(const at::Tensor& codes, const at::Tensor& factors) {
    const at::Tensor groups = codes.unflatten(1, {factors.size(0), -1});
    const at::Tensor offsets = factors.select(2, 1).div(factors.select(2, 0)).t();
    const at::Tensor means = groups.mean(2, false, c10::kFloat).sub(8).add(offsets);
    missing_ends = groups.amax(2).sub(groups.amin(2)).ne(15).mean(c10::kFloat).item<double>();
    drift = means.nan_to_num(0).clamp(-8, 8).square().mean().item<double>();
  }

  /// By more than chance explains, for so many groups. The drift comes first, since a method such
  /// as HQQ does not give the ends to the extremes.
  bool is_below(const Misfit& other, double count) const {
    const double margin = std::min(0.8, std::exp(-8 / std::sqrt(count)));
    if (drift < other.drift * margin || other.drift < drift * margin) return drift < other.drift;
    const double noise = 5 * std::sqrt((missing_ends + other.missing_ends) / count);
    return missing_ends + noise < other.missing_ends;
  }
};

}  // namespace

at::Tensor unpack_int4(const at::Tensor& packed, const at::Tensor& factors) {
  TORCH_CHECK(packed.size(0) % 16 == 0, "packed 4-bit weights need a multiple of 16 outputs");
  const std::int64_t sampled = std::min<std::int64_t>(packed.size(0), 512);
  const at::Tensor sample = packed.narrow(0, 0, sampled);
  const at::Tensor its_factors = factors.narrow(1, 0, sampled).to(c10::kFloat);
  NibbleOrder best = own_order();
  Misfit least(unpack(sample, best), its_factors);
  for (const NibbleOrder order : kOrders) {
    const Misfit misfit(unpack(sample, order), its_factors);
    if (!misfit.is_below(least, static_cast<double>(sampled * factors.size(0)))) continue;
    least = misfit;
    best = order;
  }
  return unpack(packed, best);
}

}  // namespace ingot::compiler
