#include "compiler/aten/decompose.h"

#include <ATen/Context.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <ATen/core/LegacyTypeDispatch.h>
#include <algorithm>

#include "compiler/aten/tracer.h"

namespace ingot::compiler {

std::optional<Decomposition> decompose(GraphStore& store, const Node& node,
                                       const DeriveLayouts& derive) {
  const std::optional<c10::OperatorHandle> op = find_operator(node.op);
  const std::optional<c10::DispatchKey> key = op ? composite_key(*op) : std::nullopt;
  if (!key) return std::nullopt;
  // An operator such as `_print` is called for an effect, which no trace would show.
  const Schema& schema = *find_schema(node.op);
  if (schema.returns.empty() && std::ranges::none_of(schema.parameters, &Parameter::is_written)) {
    return std::nullopt;
  }
  return Tracer::run(store, node, kAboveAutograd, derive, [&](Tracer& tracer) {
    c10::Stack stack = tracer.arguments();
    op->callBoxedForDispatchKey(*key, stack);
    return tracer.finish(flatten(stack));
  });
}

std::optional<Decomposition> differentiate(GraphStore& store, const Node& node, Tangents& tangents,
                                           const DeriveLayouts& derive) {
  using torch::autograd::ForwardADLevel;
  const std::optional<c10::OperatorHandle> op = find_operator(node.op);
  if (!op) return std::nullopt;
  const c10::InferenceMode with_autograd(false);
  // Views are the graph's business.
  const c10::impl::ExcludeDispatchKeyGuard untracked(c10::DispatchKey::ADInplaceOrView);
  // The fused kernels of attention and of the LSTM have no forward derivatives.
  at::Context& context = at::globalContext();
  const std::uint64_t level = ForwardADLevel::get_next_idx();
  const auto restore = c10::make_scope_exit(
      [&, flash = context.userEnabledFlashSDP(), mkldnn = context.userEnabledMkldnn()] {
        ForwardADLevel::release_idx(level);
        context.setSDPUseFlash(flash);
        context.setUserEnabledMkldnn(mkldnn);
      });
  context.setSDPUseFlash(false);
  context.setUserEnabledMkldnn(false);

  return Tracer::run(store, node, kBelowAutograd, derive, [&](Tracer& tracer) {
    std::vector<std::pair<const Value*, at::Tensor>> duals;
    for (Value* operand : operands_of(node)) {
      const at::Tensor& primal = duals.emplace_back(operand, tracer.handle_of(operand)).second;
      if (!tangents.contains(operand) || primal._fw_grad(level).defined()) continue;
      // A handle of its own, since a tangent may be another operand too.
      const at::Tensor tangent = tracer.handle_of(tangents.at(operand));
      primal._set_fw_grad(
          [&] {
            const at::AutoDispatchBelowAutograd plain;
            return tangent.alias();
          }(),
          level, false);
    }
    c10::Stack stack = tracer.arguments();
    op->callBoxed(stack);
    const std::vector<c10::IValue> returned = flatten(stack);
    for (std::size_t i = 0; i < std::min(returned.size(), node.results.size()); ++i) {
      if (node.results[i] != nullptr && returned[i].isTensor())
        duals.emplace_back(node.results[i], returned[i].toTensor());
    }
    Tangents found;
    for (const auto& [value, primal] : duals) {
      if (primal._fw_grad(level).defined()) found[value] = tracer.value_of(primal._fw_grad(level));
    }
    Decomposition traced = tracer.finish(returned);
    for (const auto& [value, tangent] : found) tangents[value] = tangent;
    return traced;
  });
}

}  // namespace ingot::compiler
