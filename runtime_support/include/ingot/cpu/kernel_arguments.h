// What generated code tells the tuned kernels. Strides count elements, and any size may be zero.
#ifndef INGOT_CPU_KERNEL_ARGUMENTS_H
#define INGOT_CPU_KERNEL_ARGUMENTS_H

#include <ingot/function_ref.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// Columns in one panel of a packed matrix. A packed [k, n] matrix is laid out as
/// [ceil(n / 16)][k][16], with zeros in the spare columns, on every instruction set.
constexpr Index kPanelWidth = 16;

/// A finished rectangle of a kernel's result matrix, still in cache. Each row of `values` may be
/// read up to the next multiple of kPanelWidth columns past `column_begin`.
struct Block {
  const float* values;
  Index row_stride;
  Index row_begin, row_end;
  Index column_begin, column_end;

  /// The address of column `column_begin` of `row`.
  const float* row(Index row) const { return values + (row - row_begin) * row_stride; }
};

/// Where an epilogue stores a result matrix whose columns are adjacent. It is only a hint, which
/// lets a kernel fetch that memory while it computes.
struct Destination {
  const float* values = nullptr;
  Index row_stride = 0;
};

/// A result of fewer elements likely stays in L2, so kernels ignore its destination.
constexpr Index kMinFetchedResult = Index{1} << 16;

/// Receives every element of the result exactly once, possibly from several threads at a time, and
/// stores it. `column_begin` is a multiple of kPanelWidth, counted from the start of the group in a
/// grouped convolution.
using Epilogue = FunctionRef<void(const Block&)>;

/// result[(outer * inner_batches + inner) * m + i, j] = sum over p of a[i, p] * b[p, j].
struct Gemm {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const float* a = nullptr;  ///< Unit stride along k.
  Index a_row_stride = 0, a_outer_stride = 0, a_inner_stride = 0;
  const float* b = nullptr;
  bool b_is_packed = false;  ///< If not, the kernel packs it as it goes, from the next two strides.
  Index b_row_stride = 0, b_column_stride = 0;
  Index b_outer_stride = 0, b_inner_stride = 0;
  Destination destination{};
  /// Of one packed `b`, for one batch: see pair_sums.h. With them, fewer multiplications may do.
  const float* pair_sums = nullptr;
};

/// Whether a product is a small layer at batch size one, which takes less time than planning its
/// blocks would.
constexpr bool is_small_row(Index m, Index n, Index k) {
  return m == 1 && n <= 4096 && k <= (1 << 16) && n * k <= (1 << 16);
}

/// One spatial axis of a convolution. `padding` comes before the input; `output` implies the rest.
struct Window {
  Index input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;
};

constexpr bool is_pointwise(const Window& window) {
  return window.kernel == 1 && window.stride == 1 && window.padding == 0 &&
         window.output == window.input;
}

/// result[output pixel, output channel], pixels in (batch, depth, height, width) order.
struct Convolution {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};
  const float* input = nullptr;  ///< Dense [batch][depth][height][width][input_channels].
  /// For each group, a packed [depth tap][height tap][width tap][input channel] x [output channel].
  const float* weight = nullptr;
  Destination destination{};
  const float* pair_sums = nullptr;  ///< As a Gemm's, for one group.
  /// For one dimension, stride 1 and one group, the weight for fewer multiplications still: see
  /// winograd_matrices.h.
  const float* line_weight = nullptr;
};

/// A 3x3 Convolution of stride 1, dilation 1 and one group, with the same result matrix, in fewer
/// multiplications. A tile with an outlier or a non-finite input is computed directly.
struct WinogradConvolution {
  Index batch = 1;
  Index input_channels = 0, output_channels = 0;  ///< At most kMaxWinogradChannels come in.
  Window height{}, width{};
  Index tile = 4;                ///< The side of a square of output pixels: 2 or 4.
  const float* input = nullptr;  ///< Dense [batch][height][width][input_channels].
  /// (tile + 2)^2 packed [input channel] x [output channel]; see winograd_matrices.h.
  const float* weight = nullptr;
  /// If set, the same for the other size of tile, which is taken where winograd_tile prefers it.
  const float* other_weight = nullptr;
};

/// A Convolution whose groups have one channel or a few, with the same result matrix.
struct DepthwiseConvolution {
  Index batch = 1, channels = 0;  ///< Of the result.
  Window height{}, width{};
  const float* input = nullptr;  ///< Dense [batch][height][width][input channels].
  /// A packed [height tap][width tap][input channel of the group] x [channel].
  const float* weight = nullptr;
  /// Powers of two, the first no larger than the second.
  Index group_inputs = 1, group_outputs = 1;
  Destination destination{};
};

/// result[i, j] = (input[i, j] - mean of row i) / sqrt(variance of row i + epsilon).
struct LayerNorm {
  Index rows = 0, columns = 0;
  const float* input = nullptr;
  Index row_stride = 0;
  float epsilon = 0;
};

/// The softmax of each row, or its logarithm. A row of -infinity gives NaN.
struct Softmax {
  Index rows = 0, columns = 0;
  const float* input = nullptr;
  Index row_stride = 0;
  bool logarithm = false;
};

/// Strides of a [batch, head, row, column] operand whose columns are adjacent.
struct HeadStrides {
  Index batch = 0, head = 0, row = 0;
};

/// Attention takes heads of at most this many features, so that its tiles fit the scratch memory.
constexpr Index kMaxHeadSize = 1024;

/// How narrow keys and values are stored.
enum class CacheType { kFloat16, kBFloat16, kInt8 };

/// output = softmax(scale * query key') value.
struct Attention {
  Index batch = 1, heads = 1;
  Index key_heads = 1;  ///< Divides `heads`; consecutive query heads share one.
  Index queries = 0, keys = 0, head_size = 0, value_size = 0;
  float scale = 1;
  bool causal = false;  ///< Query i sees keys 0 to i.
  const float* query = nullptr;
  const float* key = nullptr;
  const float* value = nullptr;
  float* output = nullptr;
  HeadStrides query_strides{}, key_strides{}, value_strides{}, output_strides{};
  bool hidden_rows_are_nan = false;  ///< If not, a row whose scores are all -infinity gives zeros.
  /// If set, each row, counted as in a ScoreBlock, sees only the keys before its element of this.
  /// A ScoreMap has to hide the others as well.
  const std::int64_t* key_limits = nullptr;
  /// In place of `key` and `value`, with the same strides.
  const void* narrow_key = nullptr;
  const void* narrow_value = nullptr;
  CacheType narrow_type = CacheType::kFloat16;
  /// What a unit is worth in each row of bytes.
  const float* key_scales = nullptr;
  const float* value_scales = nullptr;
  HeadStrides scale_strides{};
};

/// A rectangle of attention's scaled scores. Its columns are keys, and the query heads that share
/// a key head take turns in its rows: those count [batch][key head][query][head of the group].
/// Rows are padded as those of a Block are.
struct ScoreBlock {
  float* values;
  Index row_stride;
  Index row_begin, row_end;
  Index column_begin, column_end;

  /// The address of column `column_begin` of `row`.
  float* row(Index row) const { return values + (row - row_begin) * row_stride; }
};

/// Replaces each score by a function of it and its position: it applies masks and biases. It may
/// see a position any number of times. Where it turns zero into kHiddenScore or less, the kernel
/// takes it to hide that key whatever its score, and computes the score only if no key is left.
using ScoreMap = FunctionRef<void(const ScoreBlock&)>;
constexpr float kHiddenScore = -1e30F;

enum class Cell { kLstm, kGru, kTanh, kRelu };

INGOT_HOST_DEVICE constexpr int gate_count(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1;
}

/// One direction of one recurrent layer. Gates are in PyTorch's order: 4 for LSTM, 3 for GRU,
/// else 1.
struct Recurrent {
  Cell cell = Cell::kLstm;
  Index steps = 0, batch = 0, hidden_size = 0;
  bool reverse = false;
  const float* projected = nullptr;  ///< [step, batch, gates * hidden_size]: W_ih x + b_ih.
  Index projected_step_stride = 0, projected_batch_stride = 0;
  const float* weight = nullptr;  ///< W_hh, a packed [hidden_size] x [gates * hidden_size].
  const float* bias = nullptr;    ///< b_hh, or null.
  float* hidden = nullptr;        ///< Dense [batch, hidden_size]: the first state in, the last out.
  float* cell_state = nullptr;    ///< As `hidden`, for LSTM only.
  float* gates = nullptr;         ///< Room for [batch, gates * hidden_size rounded up to a panel].
  float* output = nullptr;        ///< [step, batch, hidden_size].
  Index output_step_stride = 0, output_batch_stride = 0;
};

}  // namespace ingot::INGOT_ABI

#endif
