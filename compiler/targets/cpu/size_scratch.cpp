// Finds the most scratch memory that any kernel of a function may need, whatever the sizes.
#include <ingot/cpu/context.h>
#include <ingot/cpu/scratch_sizes.h>

#include <algorithm>

#include "compiler/ir/overloaded.h"
#include "compiler/ir/plan.h"
#include "compiler/ir/precision.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

Index at_most(Sym size) { return std::clamp<Index>(size.range().max, 0, scratch::kLargeSize); }

Sym output_pixels(const ConvolutionSizes& sizes) {
  return sizes.batch * sizes.depth.value_or(Window()).output *
         sizes.height.value_or(Window()).output * sizes.width.output;
}

Sym tap_count(const ConvolutionSizes& sizes) {
  return sizes.depth.value_or(Window()).kernel * sizes.height.value_or(Window()).kernel *
         sizes.width.kernel;
}

scratch::ProductSizes largest_product(const ConvolutionSizes& sizes) {
  return {at_most(output_pixels(sizes)), at_most(floor_div(sizes.output_channels, sizes.groups)),
          at_most(sizes.patch())};
}

std::int64_t scratch_of(const Gemm& gemm) {
  const scratch::ProductSizes sizes = {at_most(gemm.m), at_most(gemm.n), at_most(gemm.k)};
  if (gemm.pair_sums) return kScratchBytesPerThread;
  if (is_narrow(gemm.precision)) return scratch::for_narrow_product(sizes);
  const std::int64_t usual = scratch::for_gemm(sizes, gemm.b_is_packed);
  if (gemm.fixed == Fixed::kNo) return usual;
  return std::max(usual, scratch::for_fixed_gemm(sizes.k, at_most(*gemm.a.row_stride)));
}

std::int64_t scratch_of(const Convolution& conv) {
  const ConvolutionSizes& sizes = conv.sizes;
  if (conv.pair_sums || conv.line_weight || conv.allows_winograd) return kScratchBytesPerThread;
  if (is_narrow(conv.precision)) return scratch::for_narrow_product(largest_product(sizes));
  const std::int64_t usual =
      scratch::for_convolution(largest_product(sizes), at_most(tap_count(sizes)));
  if (conv.fixed == Fixed::kNo) return usual;
  const auto largest = [](const std::optional<Window>& window) {
    const Window w = window.value_or(Window());
    return ingot::Window{1, at_most(w.output),  at_most(w.kernel), at_most(w.stride),
                         0, at_most(w.dilation)};
  };
  return std::max(usual, scratch::for_fixed_convolution(
                             {1, 1, at_most(sizes.input_channels), 0, largest(sizes.depth),
                              largest(sizes.height), largest(sizes.width)}));
}

std::int64_t tuned_scratch(const Kernel& kernel) {
  const auto for_rows = [](const auto& map) {
    return scratch::for_rows(at_most(map.rows), at_most(map.columns));
  };
  const Overloaded measure{
      [](const Gemm& gemm) { return scratch_of(gemm); },
      [](const Convolution& conv) { return scratch_of(conv); },
      [](const QuantizedConvolution& conv) {
        return conv.allows_winograd ? kScratchBytesPerThread
                                    : scratch::for_narrow_product(largest_product(conv.sizes));
      },
      [](const DepthwiseConvolution& conv) {
        return scratch::for_depthwise(at_most(output_pixels(conv.sizes)),
                                      at_most(conv.sizes.output_channels));
      },
      [](const QuantizedDepthwiseConvolution& /*conv*/) { return scratch::for_byte_depthwise(); },
      [](const Lookup& lookup) { return scratch::for_lookup(at_most(lookup.k)); },
      [&](const LayerNorm& norm) { return for_rows(norm); },
      [&](const Softmax& softmax) { return for_rows(softmax); },
      [](const Recurrent& /*layer*/) { return std::int64_t{0}; },
      [](const auto& /*other*/) { return kScratchBytesPerThread; }};
  return std::visit(measure, kernel);
}

/// Filters have fixed sizes, or no compact kernel would take them.
std::int64_t compact_scratch(const Kernel& kernel) {
  const Overloaded measure{
      [](const Gemm& gemm) {
        return gemm.b_is_packed ? scratch::for_compact_floats(0)
                                : scratch::for_compact_bytes(gemm.k.range().max, true);
      },
      [](const Convolution& conv) {
        const std::int64_t k = conv.sizes.patch().range().max;
        return is_narrow(conv.precision) ? scratch::for_compact_bytes(k, true)
                                         : scratch::for_compact_floats(k);
      },
      [](const QuantizedConvolution& conv) {
        return scratch::for_compact_bytes(conv.sizes.patch().range().max, false);
      },
      [](const auto& other) {
        if constexpr (requires { other.group_inputs; })
          return scratch::for_compact_depthwise(tap_count(other.sizes).range().max);
        return std::int64_t{0};
      }};
  return std::visit(measure, kernel);
}

std::int64_t scratch_of(const Step& step) {
  if (const auto* call = std::get_if<Call>(&step.action); call && facts_of(call->kernel).is_tuned())
    return call->is_compact ? compact_scratch(call->kernel) : tuned_scratch(call->kernel);
  const auto* call = std::get_if<UserKernelCall>(&step.action);
  return call && call->context == UserKernelCall::Context::kThreads ? kScratchBytesPerThread : 0;
}

}  // namespace

void size_scratch(Program& program) {
  for (Function& function : program.functions) {
    for_each_step(function.steps, [&](const Step& step) {
      function.scratch_bytes =
          std::max(function.scratch_bytes, round_up(scratch_of(step), kAlignment));
    });
  }
}

}  // namespace ingot::compiler
