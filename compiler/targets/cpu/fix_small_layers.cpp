// Picks the small layers whose kernels are compiled with the model.
#include <ingot/cpu/fixed_layers.h>

#include <algorithm>
#include <map>

#include "compiler/ir/loop_queries.h"
#include "compiler/ir/overloaded.h"
#include "compiler/ir/precision.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// Each tile reads all the weights, so they have to stay in the first cache or near it.
constexpr std::int64_t kMaxWeights = 12 * 1024;
/// Each kernel adds to the time that a build takes. It has to repay that with this share of a call,
/// and a model has at most this many, and one more for every so many steps.
constexpr double kLeastShareSaved = 0.005;
constexpr std::size_t kMostKernels = 5, kStepsForAnother = 32;
/// A longer epilogue is not repeated for each register.
constexpr std::int64_t kMaxOperationsInRegisters = 3;

struct SmallLayer {
  Fixed* choice;
  Sym rows, columns, depth, runs;
};

bool are_constant(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](Sym size) { return size.constant() && size.hint() > 0; });
}

std::optional<SmallLayer> small_layer(Gemm& gemm) {
  if (!gemm.b_is_packed || gemm.has_batches() || gemm.is_small_row ||
      !are_constant({gemm.n, gemm.k, *gemm.a.row_stride}) ||
      gemm.a.row_stride->hint() > kMaxFixedRowStride)
    return std::nullopt;
  return SmallLayer{&gemm.fixed, gemm.m, gemm.n, gemm.k, 1};
}

std::optional<SmallLayer> small_layer(Convolution& conv) {
  const ConvolutionSizes& sizes = conv.sizes;
  if (is_narrow(conv.precision) || sizes.groups != 1 ||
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
  return SmallLayer{&conv.fixed, sizes.batch * depth.output * height.output * sizes.width.output,
                    sizes.output_channels, sizes.patch(), sizes.runs()};
}

/// In multiply-adds of whole panels, as measured on layers of many shapes.
double saving_of(const SmallLayer& layer) {
  const auto rows = static_cast<double>(
      layer.rows.constant() ? layer.rows.hint() : std::max<std::int64_t>(layer.rows.hint(), 64));
  const std::int64_t columns = layer.columns.hint(), depth = layer.depth.hint();
  const std::int64_t panels = ingot::ceil_div(columns, kPanelWidth);
  const bool folds = 2 * columns <= kPanelWidth && depth / layer.runs.hint() % 2 == 0;
  if (depth * (folds ? columns : panels * kPanelWidth) > kMaxWeights) return 0;
  // Folding first rewrites the weights, and has whole tiles only.
  if (columns <= kPanelWidth / 2 && rows < 4 * kMaxFixedTileRows) return 0;
  const double share = folds ? 0.75 : panels == 1 ? 0.3 : 0.02;
  return rows * (static_cast<double>(depth * panels) * share +
                 5.0 * static_cast<double>(panels + layer.runs.hint()));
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

/// Steps that will likely share one function.
struct Alike {
  double saving = 0;
  std::vector<std::pair<Fixed*, Fixed>> choices;
};

}  // namespace

void fix_small_layers(Program& program) {
  for (Function& function : program.functions) {
    std::map<std::string, Alike> kernels;
    double work = 0;
    std::size_t steps = 0;
    for_each_tiled_step(function.steps, [&](const Step& step, std::int64_t tiles) {
      if (!blocks_of(step).empty()) return;
      ++steps;
      const auto runs = static_cast<double>(tiles);
      work += runs * static_cast<double>(flops_of(step).hint()) / (2 * kPanelWidth);
      auto* call = std::get_if<Call>(&const_cast<Step&>(step).action);
      if (!call || !call->epilogue) return;
      const Overloaded examine{[](Gemm& gemm) { return small_layer(gemm); },
                               [](Convolution& conv) { return small_layer(conv); },
                               [](auto& /*other*/) { return std::optional<SmallLayer>(); }};
      const std::optional<SmallLayer> layer = std::visit(examine, call->kernel);
      if (!layer) return;
      std::string key = to_string(Shape{layer->columns, layer->depth, layer->runs});
      for (const std::string& name : step.operators) key += name;
      kernels[key].saving += runs * saving_of(*layer);
      kernels[key].choices.emplace_back(
          layer->choice, is_short(*call->epilogue) ? Fixed::kInRegisters : Fixed::kThroughMemory);
    });
    std::vector<Alike> ranked;
    for (auto& [key, alike] : kernels) {
      if (alike.saving > kLeastShareSaved * work) ranked.push_back(std::move(alike));
    }
    std::ranges::stable_sort(ranked, std::greater{}, &Alike::saving);
    ranked.resize(std::min(ranked.size(), kMostKernels + steps / kStepsForAnother));
    for (const Alike& alike : ranked) {
      for (const auto& [choice, fixed] : alike.choices) *choice = fixed;
    }
  }
}

}  // namespace ingot::compiler
