// Marks the calls for which the support library has a compact kernel.
#include <ingot/cpu/narrow_arguments.h>

#include "compiler/ir/overloaded.h"
#include "compiler/ir/precision.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

bool has_compact_form(const Kernel& kernel) {
  const auto is_short = [](Sym depth) { return known_le(depth, kMaxCompactDepth); };
  const auto is_plain_int8 = [&](const auto& layer, Sym depth) {
    return layer.precision == Precision::kInt8 && !layer.factors && is_short(depth);
  };
  const Overloaded examine{
      [&](const Gemm& gemm) { return gemm.b_is_packed || is_plain_int8(gemm, gemm.k); },
      [&](const Convolution& conv) {
        return (!is_narrow(conv.precision) && conv.sizes.patch().constant()) ||
               is_plain_int8(conv, conv.sizes.patch());
      },
      [&](const QuantizedConvolution& conv) { return is_short(conv.sizes.patch()); },
      [](const DepthwiseConvolution& conv) { return conv.sizes.patch().constant().has_value(); },
      [](const QuantizedDepthwiseConvolution& /*conv*/) { return true; },
      [](const auto& /*other*/) { return false; }};
  return std::visit(examine, kernel);
}

void mark_compact_calls(Steps& steps) {
  for (Step& step : steps) {
    for (Steps* block : blocks_of(step)) mark_compact_calls(*block);
    auto* call = std::get_if<Call>(&step.action);
    if (call == nullptr || !has_compact_form(call->kernel)) continue;
    call->is_compact = true;
    if (auto* gemm = std::get_if<Gemm>(&call->kernel)) gemm->is_small_row = false;
  }
}

}  // namespace

void use_compact_kernels(Program& program) {
  for (Function& function : program.functions) mark_compact_calls(function.steps);
}

}  // namespace ingot::compiler
