// The tuned kernels as data. ingot/cpu/kernel_arguments.h says what each computes.
//
// Each type has a `kName`, its `fields` and its `flops`, which count a multiply-add as two.
#pragma once

#include <optional>
#include <string_view>
#include <vector>
#include "compiler/ir/field.h"

namespace ingot::compiler {

/// A batch of matrices in two levels. Packed ones have no strides within a matrix.
struct MatrixBatch {
  Pointer start;
  std::optional<Sym> row_stride, column_stride;
  Sym outer_stride, inner_stride;
};

/// Elements [row, column] with adjacent columns. With a stride of zero, one row serves for all.
struct Rows {
  Pointer start;
  Sym stride;
};

/// Whether a small layer's kernel is compiled with the model, and where its epilogue finds the
/// sums.
enum class Fixed : std::uint8_t { kNo, kThroughMemory, kInRegisters };

/// What an archive's own integer weights stand for: see ingot::LevelFactors.
struct WeightFactors {
  Sym bits = 8, least_level, group_size;
  std::optional<Pointer> scales, zero_points, offsets;
  bool has_whole_input = false;

  Fields fields();
};

struct Gemm {
  static constexpr std::string_view kName = "gemm";
  static constexpr bool kFetchesResult = true;

  Sym m, n, k, outer_batches = 1, inner_batches = 1;
  MatrixBatch a, b;
  /// Of `b`. A narrow one is encoded, and its strides count whole matrices.
  Precision precision = Precision::kFloat32;
  bool b_is_packed = false;
  /// Whether it is too small to repay any planning.
  bool is_small_row = false;
  Fixed fixed = Fixed::kNo;
  std::optional<Pointer> pair_sums;
  bool keeps_input = false;
  std::optional<WeightFactors> factors;
  /// In place of an epilogue, a library stores the product plus these terms.
  std::optional<Rows> result;
  std::vector<Rows> terms;

  bool has_batches() const { return outer_batches != 1 || inner_batches != 1; }
  Sym flops() const { return 2 * outer_batches * inner_batches * m * n * k; }
  Fields fields();
};

/// With channels last. The result has a row for each pixel.
struct ConvolutionSizes {
  Sym batch = 1, groups = 1;
  Sym input_channels, output_channels;  ///< Over all groups.
  std::optional<Window> depth, height;
  Window width;

  /// How many inputs meet in one result, and in how many adjacent runs they lie if there is one
  /// group.
  Sym patch() const;
  Sym runs() const;
  Sym flops() const;
  Fields fields();
};

struct Convolution {
  static constexpr std::string_view kName = "convolution";
  static constexpr bool kFetchesResult = true;

  ConvolutionSizes sizes;
  Pointer input, weight;
  Precision precision = Precision::kFloat32;
  /// In place of an epilogue, a library stores it here, after adding these and applying a ReLU.
  std::optional<Pointer> result, bias, addend;
  bool has_relu = false;
  Fixed fixed = Fixed::kNo;
  std::optional<Pointer> pair_sums, line_weight;
  /// For a narrow weight.
  bool keeps_input = false, allows_winograd = false;
  std::optional<WeightFactors> factors;

  Sym flops() const { return sizes.flops(); }
  Sym column_groups() const { return sizes.groups; }
  Fields fields() {
    return sizes.fields() +
           Fields{{"input", input},
                  {"weight", weight},
                  {"result", result},
                  {"bias", bias},
                  {"addend", addend},
                  {"has_relu", has_relu, has_relu},
                  {"pair_sums", pair_sums},
                  {"line_weight", line_weight},
                  {"keeps_input", keeps_input, keeps_input},
                  {"allows_winograd", allows_winograd, allows_winograd}} +
           (factors ? factors->fields() : Fields());
  }
};

struct WinogradConvolution {
  static constexpr std::string_view kName = "winograd_convolution";

  ConvolutionSizes sizes;
  Pointer input, weight;
  Sym tile;
  std::optional<Pointer> other_weight;

  /// Those of the direct form, which it stands for.
  Sym flops() const { return sizes.flops(); }
  Fields fields() {
    return sizes.fields() + Fields{{"input", input},
                                   {"weight", weight},
                                   {"tile", tile},
                                   {"other_weight", other_weight}};
  }
};

struct DepthwiseConvolution {
  static constexpr std::string_view kName = "depthwise_convolution";
  static constexpr bool kFetchesResult = true;

  ConvolutionSizes sizes;
  Pointer input, weight;
  Sym group_inputs = 1, group_outputs = 1;

  Sym flops() const { return sizes.flops(); }
  Fields fields() {
    return {{"batch", sizes.batch},
            {"channels", sizes.output_channels},
            {"height", sizes.height},
            {"width", sizes.width},
            {"input", input},
            {"weight", weight},
            {"group_inputs", group_inputs, group_inputs != 1},
            {"group_outputs", group_outputs, group_outputs != 1}};
  }
};

struct QuantizedConvolution {
  static constexpr std::string_view kName = "quantized_convolution";

  ConvolutionSizes sizes;
  Pointer input, weight;
  bool is_unsigned = false;
  std::optional<Expr> padding_level;
  bool allows_winograd = false;

  Sym flops() const { return sizes.flops(); }
  Sym column_groups() const { return sizes.groups; }
  Fields fields() {
    return sizes.fields() + Fields{{"input", input},
                                   {"weight", weight},
                                   {"is_unsigned", is_unsigned},
                                   {"padding_level", padding_level},
                                   {"allows_winograd", allows_winograd, allows_winograd}};
  }
};

struct QuantizedDepthwiseConvolution {
  static constexpr std::string_view kName = "quantized_depthwise_convolution";

  ConvolutionSizes sizes;
  Pointer input, weight, weight_zero_points;
  bool is_unsigned = false;
  Expr zero_level;
  Sym group_inputs = 1, group_outputs = 1;

  Sym flops() const { return sizes.flops(); }
  Fields fields() {
    return {{"batch", sizes.batch},
            {"channels", sizes.output_channels},
            {"height", sizes.height},
            {"width", sizes.width},
            {"input", input},
            {"is_unsigned", is_unsigned},
            {"zero_level", zero_level},
            {"weight", weight},
            {"weight_zero_points", weight_zero_points},
            {"group_inputs", group_inputs, group_inputs != 1},
            {"group_outputs", group_outputs, group_outputs != 1}};
  }
};

/// Picks columns of the encoded [k, n] matrix of a Gemm.
struct Lookup {
  static constexpr std::string_view kName = "lookup";

  Sym count, n, k;
  Pointer indices, table;
  Precision precision = Precision::kInt8;

  Sym flops() const { return 0; }
  Fields fields() {
    return {{"count", count}, {"n", n}, {"k", k}, {"indices", indices}, {"table", table}};
  }
};

struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";

  Sym rows, columns;
  Rows input;
  Expr epsilon;

  Sym flops() const { return 5 * rows * columns; }
  Fields fields() {
    return {{"rows", rows},
            {"columns", columns},
            {"input", input.start},
            {"row_stride", input.stride},
            {"epsilon", epsilon}};
  }
};

struct Softmax {
  static constexpr std::string_view kName = "softmax";

  Sym rows, columns;
  Rows input;
  bool logarithm = false;

  Sym flops() const { return 5 * rows * columns; }
  Fields fields() {
    return {{"rows", rows},
            {"columns", columns},
            {"input", input.start},
            {"row_stride", input.stride},
            {"logarithm", logarithm, logarithm}};
  }
};

/// [batch, head, row, column] with adjacent columns, and the strides of the other three.
struct Heads {
  Pointer start;
  Shape strides;
};

/// It stores its own output. An epilogue maps the scores, and stores into its own block.
struct Attention {
  static constexpr std::string_view kName = "attention";

  Sym batch, heads, key_heads, queries, keys, head_size, value_size;
  Expr scale;
  bool is_causal = false, hidden_rows_are_nan = false;
  /// For a kernel that takes no epilogue: bools that say which scores to keep, or numbers to add.
  std::optional<Heads> mask;
  Heads query, key, value, output;
  std::optional<Pointer> key_limits;
  /// Set if the keys and values are narrower than the query. Bytes have a scale for each row, and
  /// both of those have the same strides.
  std::optional<CacheType> narrow_type;
  std::optional<Heads> key_scales, value_scales;

  Sym flops() const { return 2 * batch * heads * queries * keys * (head_size + value_size); }
  Fields fields();
};

/// [step, batch, features] with adjacent features.
struct Sequence {
  Pointer start;
  Sym step_stride, batch_stride;
};

struct Recurrent {
  static constexpr std::string_view kName = "recurrent";

  Cell cell = Cell::kLstm;
  Sym steps, batch, hidden_size;
  bool is_reversed = false;
  Sequence projected;
  Pointer hidden;
  Sequence output;
  Pointer weight;
  std::optional<Pointer> gates, bias, cell_state;

  Sym flops() const { return 2 * steps * batch * hidden_size * hidden_size * gate_count(cell); }
  Fields fields();
};

}  // namespace ingot::compiler
