// Evaluates the weights graph on demand, and lays its results out as the kernels read them.
#include "compiler/aten/weights.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cpu/pair_sums.h>
#include <ingot/cpu/winograd_matrices.h>

#include <fmt/ranges.h>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/aten/boxing.h"
#include "compiler/aten/interpreter.h"
#include "compiler/aten/narrow_encoder.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

/// Computes each value when it is first asked for and forgets it after its last use, so that little
/// more than one entry is in memory at a time.
class WeightsGraph {
 public:
  WeightsGraph(const Model& model, const std::vector<Weight>& weights) {
    for (const StoredTensor& tensor : model.tensors) stored_[tensor.value] = &tensor;
    for (const Node* node : model.weights.nodes) {
      if (node->op == "ingot.is_computable") may_fail_.insert(operands_of(*node)[0]->producer);
    }
    for (const Weight& weight : weights) {
      expect(weight.source);
      for (const Value* parameter : weight.parameters) expect(parameter);
    }
  }

  /// Uses up one of the expected uses.
  at::Tensor take(const Value* value) {
    compute(value);
    at::Tensor tensor = interpreter_.tensors.at(value);
    release(value);
    return tensor;
  }

 private:
  void expect(const Value* value) {
    ++uses_[value];
    if (value->producer == nullptr || !needed_.insert(value->producer).second) return;
    for (const Value* operand : operands_of(*value->producer)) expect(operand);
  }

  void compute(const Value* value) {
    if (interpreter_.tensors.contains(value)) return;
    if (value->producer == nullptr) return interpreter_.define(*value, view_of(*stored_.at(value)));
    const std::vector<Value*> operands = operands_of(*value->producer);
    for (const Value* operand : operands) compute(operand);
    run(*value->producer);
    for (const Value* operand : operands) release(operand);
  }

  void run(const Node& node) {
    try {
      interpreter_.run(node);
    } catch (const UserError&) {
      if (!may_fail_.contains(&node)) throw;
      failed_.insert(&node);
      fill_with_zeros(node);
    }
    if (node.op == "ingot.is_computable" && failed_.contains(operands_of(node)[0]->producer))
      fill_with_zeros(node);
  }

  void fill_with_zeros(const Node& node) {
    for (const Value* result : node.results) {
      const auto& [dtype, shape] = result->type;
      interpreter_.tensors[result] =
          at::empty(interpreter_.bindings.evaluate(shape), scalar_type_of(dtype)).zero_();
    }
  }

  void release(const Value* value) {
    if (--uses_.at(value) == 0) interpreter_.tensors.erase(value);
  }

  Interpreter interpreter_{true};
  std::unordered_map<const Value*, const StoredTensor*> stored_;
  std::unordered_map<const Value*, int> uses_;
  std::unordered_set<const Node*> needed_, may_fail_, failed_;
};

/// In double precision, so that a transformed filter is rounded only once.
at::Tensor matrix_g(int tile) {
  at::Tensor g = at::empty({tile + 2, 3}, c10::kDouble);
  for (int row = 0; row < tile + 2; ++row) {
    for (int tap = 0; tap < 3; ++tap) g[row][tap] = winograd_g(tile, row, tap);
  }
  return g;
}

/// G g G' for each of the [3 * 3, rows, columns] filters.
at::Tensor transform_filters(const at::Tensor& filters, int tile) {
  const at::Tensor g = matrix_g(tile);
  const at::Tensor taps = filters.to(c10::kDouble, false, false, c10::MemoryFormat::Contiguous);
  return g.kron(g).mm(taps.flatten(1)).view({-1, filters.size(1), filters.size(2)});
}

/// G g for each run of three of the [taps, rows, columns] filters.
at::Tensor transform_line_filters(const at::Tensor& filters) {
  const std::int64_t runs = ingot::ceil_div(filters.size(0), 3);
  const at::Tensor taps =
      at::empty({3 * runs, filters.size(1), filters.size(2)}, c10::kDouble).zero_();
  taps.narrow(0, 0, filters.size(0)).copy_(filters);
  return matrix_g(4)
      .mm(taps.view({runs, 3, -1}).transpose(0, 1).flatten(1))
      .view({6, -1, filters.size(2)});
}

class Encoder {
 public:
  /// A dense tensor, which is valid until the next call.
  at::Tensor encode(const Weight& weight, WeightsGraph& graph, const float* feedback) {
    const Weight* packed = std::exchange(packed_, nullptr);
    const at::Tensor flat = graph.take(weight.source).contiguous();
    at::Tensor view =
        flat.as_strided(weight.sizes, weight.strides, flat.storage_offset() + weight.offset);
    const c10::ScalarType type = scalar_type_of(weight.buffer->dtype);
    if (weight.encoding == Encoding::kPairSums && is_narrow(weight.precision)) {
      pack(view.reshape({1, weight.rows, weight.columns}).to(c10::kFloat).to(c10::kHalf), type);
      return pair_sums_of_scratch(weight);
    }
    if (is_narrow(weight.precision) && weight.encoding != Encoding::kDense) {
      at::Tensor encoded = allocate({weight.buffer->elements().hint()}, type);
      const at::Tensor matrices = view.reshape({weight.matrices, weight.rows, weight.columns});
      auto* bytes = static_cast<std::byte*>(encoded.mutable_data_ptr());
      if (weight.encoding == Encoding::kQuantizedPanels && weight.precision == Precision::kInt4) {
        encode_small_levels(matrices, weight.source->name, bytes);
      } else if (weight.encoding == Encoding::kQuantizedPanels) {
        const at::Tensor zero_points =
            weight.parameters.empty()
                ? at::empty({weight.matrices * weight.columns}, c10::kInt).zero_()
                : graph.take(weight.parameters[0]);
        encode_levels(matrices, zero_points, bytes);
      } else {
        narrow_.encode(weight, matrices, bytes, feedback);
      }
      return encoded;
    }
    switch (weight.encoding) {
      case Encoding::kDense:
        if (view.is_contiguous() && view.scalar_type() == type) return view;
        return allocate(view.sizes(), type).copy_(view);
      case Encoding::kPanels:
        packed_ = &weight;
        return pack(view.reshape({weight.matrices, weight.rows, weight.columns}), type);
      case Encoding::kPairSums:
        if (!packed || !has_same_view(*packed, weight))
          pack(view.reshape({1, weight.rows, weight.columns}), type);
        return pair_sums_of_scratch(weight);
      case Encoding::kWinograd2:
        return pack(transform_filters(view.reshape({9, weight.rows, weight.columns}), 2), type);
      case Encoding::kWinograd4:
        return pack(transform_filters(view.reshape({9, weight.rows, weight.columns}), 4), type);
      case Encoding::kWinogradLine:
        return pack(
            transform_line_filters(view.reshape({weight.matrices, weight.rows, weight.columns})),
            type);
      default:
        break;
    }
    internal_error("unknown encoding");
  }

 private:
  /// Reuses one block, as touching fresh pages costs more than packing does.
  at::Tensor allocate(c10::IntArrayRef sizes, c10::ScalarType type) {
    const auto bytes = c10::multiply_integers(sizes) * std::int64_t(c10::elementSize(type));
    if (!scratch_.defined() || scratch_.numel() < bytes) scratch_ = at::empty({bytes}, c10::kByte);
    return scratch_.narrow(0, 0, bytes).view(type).view(sizes);
  }

  at::Tensor pack(const at::Tensor& matrices, c10::ScalarType type) {
    const std::int64_t whole = matrices.size(2) / kPanelWidth;
    const std::int64_t rest = matrices.size(2) % kPanelWidth;
    at::Tensor packed = allocate(
        {matrices.size(0), whole + (rest > 0 ? 1 : 0), matrices.size(1), kPanelWidth}, type);
    const at::Tensor panels =
        matrices.narrow(2, 0, whole * kPanelWidth).unflatten(2, {whole, kPanelWidth});
    packed.narrow(1, 0, whole).copy_(panels.transpose(1, 2));
    if (rest > 0) {
      const at::Tensor last = packed.select(1, whole).zero_();
      last.narrow(2, 0, rest).copy_(matrices.narrow(2, whole * kPanelWidth, rest));
    }
    return packed;
  }

  static bool has_same_view(const Weight& a, const Weight& b) {
    return a.source == b.source && a.sizes == b.sizes && a.strides == b.strides &&
           a.offset == b.offset && a.rows == b.rows && a.matrices == b.matrices;
  }

  at::Tensor pair_sums_of_scratch(const Weight& weight) const {
    at::Tensor sums = at::empty({weight.buffer->elements().hint()}, c10::kFloat);
    encode_pair_sums(static_cast<const float*>(scratch_.const_data_ptr()), weight.rows,
                     weight.columns, sums.mutable_data_ptr<float>());
    return sums;
  }

  at::Tensor scratch_;
  const Weight* packed_ = nullptr;  ///< Whose panels `scratch_` holds, if any.
  NarrowEncoder narrow_;
};

}  // namespace

void check_folded_scales(const Model& model) {
  // From here on, the product with a weight might overflow.
  constexpr double kLimit = 0x1p64;
  std::vector<Weight> scales;
  for (const Value* scale : model.folded_scales) scales.push_back({.source = scale});
  WeightsGraph graph(model, scales);
  for (const Value* scale : model.folded_scales) {
    if (!graph.take(scale).abs().ge(kLimit).any().item<bool>()) continue;
    std::vector<std::string> names;
    for (const Value* tensor : stored_sources(*scale)) names.push_back(tensor->name);
    throw UserError(
        fmt::format("the scale that comes from {} is infinite or nearly so, and would turn the "
                    "weights of its layer into NaN; give --no-folding",
                    fmt::join(names, " and ")));
  }
}

void encode_weights(const Model& model, const std::vector<Weight>& weights,
                    const std::function<void(std::size_t index, std::span<const std::byte>)>& sink,
                    const float* feedback) {
  WeightsGraph graph(model, weights);
  Encoder encoder;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const Weight& weight = weights[index];
    at::Tensor encoded;
    try {
      encoded = encoder.encode(weight, graph, feedback);
    } catch (const c10::Error& error) {
      throw UserError(fmt::format("cannot compute {}: {}", weight.source->name, cause_of(error)));
    }
    sink(index, {static_cast<const std::byte*>(encoded.const_data_ptr()), encoded.nbytes()});
  }
}

}  // namespace ingot::compiler
