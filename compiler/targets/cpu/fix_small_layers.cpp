// Picks the small layers whose kernels are compiled with the model.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/cpu/fixed_layers.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/loop_queries.h"
#include "compiler/ir/overloaded.h"
#include "compiler/ir/precision.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// Each tile reads all the weights, so they have to stay in the first cache or near it.
constexpr std::int64_t kMaxWeights = 12 * 1024;
/// A kernel has to save this share of a call.
constexpr double kLeastShareOfCall = 0.004;
/// What parts add to the time of a build, in units of an ordinary step's function. All kernels
/// together may add this share to it.
constexpr double kModelBuildCost = 14, kKernelBuildCost = 2.2, kRegistersBuildCost = 2.2,
                 kMostBuildGrowth = 0.43;
/// A longer epilogue is not repeated for each register.
constexpr std::int64_t kMaxOperationsInRegisters = 3;

struct SmallLayer {
  Fixed* choice;
  Sym rows, columns, depth, runs, line;
};

bool are_constant(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](Sym size) { return size.constant() && size.hint() > 0; });
}

std::optional<SmallLayer> small_layer(Gemm& gemm) {
  if (!gemm.b_is_packed || gemm.has_batches() || gemm.is_small_row ||
      !are_constant({gemm.n, gemm.k, *gemm.a.row_stride}) ||
      gemm.a.row_stride->hint() > kMaxFixedRowStride)
    return std::nullopt;
  return SmallLayer{&gemm.fixed, gemm.m, gemm.n, gemm.k, 1, gemm.m};
}

std::optional<SmallLayer> small_layer(Convolution& conv) {
  const ConvolutionSizes& sizes = conv.sizes;
  if (is_narrow(conv.precision) || conv.line_weight || sizes.groups != 1 ||
      !are_constant({sizes.input_channels, sizes.output_channels}))
    return std::nullopt;
  const Window depth = sizes.depth.value_or(Window()), height = sizes.height.value_or(Window());
  const auto fixed_part = [](const Window& window) {
    return ingot::Window{
        1, 1, window.kernel.hint(), window.stride.hint(), 0, window.dilation.hint()};
  };
  for (const Window& window : {depth, height, sizes.width}) {
    if (!are_constant({window.kernel, window.stride, window.dilation}) ||
        !known_le(window.stride * window.dilation * window.kernel, kMaxStagedFloats / 16))
      return std::nullopt;
  }
  const ingot::Convolution shape{1,
                                 1,
                                 sizes.input_channels.hint(),
                                 0,
                                 fixed_part(depth),
                                 fixed_part(height),
                                 fixed_part(sizes.width)};
  if (sizes.runs().hint() > kMaxFixedRuns || sizes.patch().hint() > kMaxWeights ||
      least_staged_floats(shape) > kMaxStagedFloats)
    return std::nullopt;
  // The last tile of each line is computed whole.
  if (sizes.width.output.hint() < 4 || (sizes.output_channels.hint() <= kPanelWidth &&
                                        sizes.width.output.hint() < kMaxFixedTileRows / 2))
    return std::nullopt;
  return SmallLayer{
      &conv.fixed,           sizes.batch * depth.output * height.output * sizes.width.output,
      sizes.output_channels, sizes.patch(),
      sizes.runs(),          sizes.width.output};
}

/// A size that only a call knows is taken to be large enough.
double likely_rows(const SmallLayer& layer) {
  return static_cast<double>(layer.rows.constant() ? layer.rows.hint()
                                                   : std::max<std::int64_t>(layer.rows.hint(), 64));
}

double panels_of(const SmallLayer& layer) {
  return likely_rows(layer) *
         static_cast<double>(ingot::ceil_div(layer.columns.hint(), kPanelWidth));
}

/// In multiply-adds of whole panels, as measured on layers of many shapes.
double saving_of(const SmallLayer& layer) {
  const std::int64_t columns = layer.columns.hint(), depth = layer.depth.hint();
  const bool folds = 2 * columns <= kPanelWidth && depth / layer.runs.hint() % 2 == 0;
  if (depth * (folds ? columns : round_up(columns, kPanelWidth)) > kMaxWeights) return 0;
  // Folding first rewrites the weights, and has whole tiles only.
  if (2 * columns <= kPanelWidth && likely_rows(layer) < 4 * kMaxFixedTileRows) return 0;
  const double share = folds ? 0.75 : columns <= kPanelWidth ? 0.3 : 0.02;
  return panels_of(layer) * (static_cast<double>(depth) * share + 3) +
         4 * likely_rows(layer) * static_cast<double>(layer.runs.hint());
}

bool is_short(const Epilogue& epilogue) {
  bool is_plain =
      epilogue.store.buffer->dtype == DType::kFloat32 && !epilogue.store.value->can_fault;
  visit(epilogue.store.value, [&](Expr node) {
    is_plain &= node->op != Op::kFunction && node->dtype == DType::kFloat32 &&
                (node->op != Op::kLoad || stride_along(node->index, epilogue.row).has_value());
  });
  return is_plain && stride_along(epilogue.store.offset, epilogue.column) == Sym(1) &&
         stride_along(epilogue.store.offset, epilogue.row) &&
         known_le(operations_in(epilogue.store.value), kMaxOperationsInRegisters);
}

/// Steps that will likely share the code of a choice.
struct Candidate {
  Fixed fixed = Fixed::kThroughMemory;
  double saving = 0;
  std::vector<Fixed*> steps;
};

void fix_layers_of(Function& function) {
  std::map<std::string, Candidate> candidates;
  std::set<std::string> functions;
  double work = 0;
  for_each_tiled_step(function.steps, [&](const Step& step, std::int64_t tiles) {
    if (!blocks_of(step).empty() || stores_of(step).empty()) return;
    const auto runs = static_cast<double>(tiles);
    const std::string name =
        fmt::format("{} {}", to_string(flops_of(step)), fmt::join(step.operators, " "));
    functions.insert(name);
    work += runs * static_cast<double>(flops_of(step).hint()) / (2 * kPanelWidth);
    auto* call = std::get_if<Call>(&const_cast<Step&>(step).action);
    const Overloaded examine{[](Gemm& gemm) { return small_layer(gemm); },
                             [](Convolution& conv) { return small_layer(conv); },
                             [](auto& /*other*/) { return std::optional<SmallLayer>(); }};
    const std::optional<SmallLayer> layer = call ? std::visit(examine, call->kernel) : std::nullopt;
    if (!layer || saving_of(*layer) == 0) return;
    Candidate& sizes = candidates[to_string(Shape{layer->columns, layer->depth, layer->runs,
                                                  fixed_line(layer->line.constant().value_or(0))})];
    sizes.saving += runs * saving_of(*layer);
    sizes.steps.push_back(layer->choice);
    if (!is_short(*call->epilogue) || 2 * layer->columns.hint() <= kPanelWidth) return;
    Candidate& registers = candidates[name];
    registers.fixed = Fixed::kInRegisters;
    registers.saving += runs * 2.5 * panels_of(*layer);
    registers.steps.push_back(layer->choice);
  });
  std::vector<Candidate> ranked;
  for (auto& [key, candidate] : candidates) {
    if (candidate.saving > kLeastShareOfCall * work) ranked.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(ranked, std::greater{}, &Candidate::saving);
  double budget = kMostBuildGrowth * (kModelBuildCost + static_cast<double>(functions.size()));
  for (const Candidate& candidate : ranked) {
    const double cost =
        candidate.fixed == Fixed::kInRegisters ? kRegistersBuildCost : kKernelBuildCost;
    const bool follows =
        candidate.fixed == Fixed::kThroughMemory || *candidate.steps[0] != Fixed::kNo;
    if (cost > budget || !follows) continue;
    budget -= cost;
    for (Fixed* choice : candidate.steps) *choice = candidate.fixed;
  }
}

}  // namespace

void fix_small_layers(Program& program) {
  for (Function& function : program.functions) fix_layers_of(function);
}

}  // namespace ingot::compiler
