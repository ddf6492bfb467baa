#include "compiler/aten/statistics.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/zeros.h>
#include <ingot/narrow_weights.h>

#include <ranges>

#include "compiler/aten/boxing.h"
#include "compiler/aten/evaluator.h"
#include "compiler/aten/interpreter.h"
#include "compiler/aten/schema.h"

namespace ingot::compiler {
namespace {

/// Carries out the nodes of fix_activation_scales as if nothing were rounded.
bool run_unrounded(const Node& node, Interpreter& interpreter) {
  if (node.op == "ingot.to_levels" || node.op == "ingot.from_levels") {
    interpreter.define(*node.results[0], interpreter.tensors.at(operands_of(node)[0]));
    return true;
  }
  const Argument* real_op = node.find("real_op");
  if (real_op == nullptr) return false;
  std::vector<NamedArgument> arguments = {{"weight", *node.find("real_weight")},
                                          {"bias", *node.find("real_bias")}};
  const auto& op = std::get<std::string>(*real_op);
  for (const Parameter& parameter : find_schema(op)->parameters) {
    if (parameter.name != "weight" && parameter.name != "bias")
      arguments.push_back({parameter.name, *node.find(parameter.name)});
  }
  interpreter.run({op, with_defaults(op, std::move(arguments)), node.results, node.origin});
  return true;
}

/// Calls `observe(number, rows)` with the finite rows of features of each watched input.
void watch(const Model& model, const CalibrationCalls& calls, const WatchedInputs& inputs,
           const std::function<void(std::size_t, const at::Tensor&)>& observe) {
  Evaluator evaluator(model);
  evaluator.intercept = [&](const Node& node, Interpreter& interpreter) {
    for (auto [entry, end] = inputs.equal_range(&node); entry != end; ++entry) {
      const auto& [operand, dim, number] = entry->second;
      const at::Tensor features = interpreter.tensors.at(operand).movedim(dim, -1).to(c10::kFloat);
      if (features.numel() == 0) continue;
      at::Tensor rows = features.reshape({-1, features.size(-1)});
      if (!rows.sum().isfinite().is_nonzero())
        rows = rows.index_select(0, rows.isfinite().all(1).nonzero().flatten());
      if (rows.numel() != 0) observe(number, rows);
    }
    return run_unrounded(node, interpreter);
  };
  calls([&](const Method& method, const std::vector<HostTensor>& given) {
    evaluator.call(method, given);
  });
}

std::vector<float> floats_of(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.to(c10::kFloat).contiguous();
  return {dense.const_data_ptr<float>(), dense.const_data_ptr<float>() + dense.numel()};
}

/// Turns each row as the kernels turn their input.
at::Tensor rotated(const at::Tensor& rows) {
  const std::int64_t spare = round_up(rows.size(1), kRotatedDepths) - rows.size(1);
  at::Tensor padded = at::constant_pad_nd(rows, {0, spare}).contiguous();
  rotate_depths(padded.mutable_data_ptr<float>(), padded.numel());
  return padded;
}

/// With H = U U' for an upper triangular U, the feedback is the inverse of U, transposed and with
/// ones on its diagonal. That is GPTQ's rule.
at::Tensor feedback_of(const at::Tensor& products, double damping) {
  at::Tensor h = rotated(rotated(products).t());
  h.div_(h.diagonal().mean().clamp_min(1e-30));
  h.diagonal().add_(damping);
  const at::Tensor upper = at::linalg_cholesky(h.flip({0, 1})).flip({0, 1});
  h = at::linalg_solve_triangular(upper, at::eye(upper.size(0)), true);
  return h.div(h.diagonal().unsqueeze(1)).t().contiguous();
}

}  // namespace

std::vector<FeatureRanges> measure_ranges(const Model& model, const CalibrationCalls& calls,
                                          const WatchedInputs& inputs, std::size_t count) {
  struct Totals {
    at::Tensor least, greatest, sum;
    std::int64_t rows = 0;
  };
  std::vector<Totals> all(count);
  watch(model, calls, inputs, [&](std::size_t number, const at::Tensor& rows) {
    Totals& totals = all[number];
    const bool is_first = totals.rows == 0;
    totals.least = is_first ? rows.amin(0) : totals.least.minimum(rows.amin(0));
    totals.greatest = is_first ? rows.amax(0) : totals.greatest.maximum(rows.amax(0));
    totals.sum = is_first ? rows.sum(0).to(c10::kDouble) : totals.sum.add(rows.sum(0));
    totals.rows += rows.size(0);
  });
  std::vector<FeatureRanges> ranges(count);
  for (std::size_t number = 0; number < count; ++number) {
    const Totals& totals = all[number];
    if (totals.rows == 0) continue;
    ranges[number] = {floats_of(totals.least), floats_of(totals.greatest),
                      floats_of(totals.sum.div(totals.rows)), totals.rows};
  }
  return ranges;
}

void measure_feedback(const Model& model, const CalibrationCalls& calls,
                      const WatchedInputs& inputs, const std::map<std::size_t, double>& doubts,
                      const std::function<void(std::size_t number, std::span<const float>)>& sink) {
  struct Moments {
    at::Tensor products;
    std::int64_t rows = 0;
  };
  std::map<std::size_t, Moments> all;
  watch(model, calls, inputs, [&](std::size_t number, const at::Tensor& rows) {
    Moments& moments = all[number];
    if (moments.rows == 0) moments.products = at::zeros({rows.size(1), rows.size(1)});
    // A norm follows most layers, so a few huge rows matter no more than the others.
    const at::Tensor sizes = rows.to(c10::kDouble).square().mean(1, true).sqrt().clamp_min(1e-30);
    const at::Tensor even = rows.div(sizes.maximum(sizes.median()).to(c10::kFloat));
    moments.products.addmm_(even.t(), even);
    moments.rows += rows.size(0);
  });
  for (auto& [number, moments] : all) {
    // Few rows say little about most directions.
    const double scarcity =
        static_cast<double>(moments.products.size(0)) / static_cast<double>(moments.rows);
    const at::Tensor feedback =
        feedback_of(std::exchange(moments.products, {}),
                    0.01 + doubts.at(number) + std::min(scarcity / 20, 1.0));
    sink(number, {feedback.const_data_ptr<float>(), static_cast<std::size_t>(feedback.numel())});
  }
}

}  // namespace ingot::compiler
