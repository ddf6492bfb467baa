// Attention without a matrix of all scores: keys come a block at a time, and each query keeps a
// running maximum, sum and weighted value.
//
// The query heads that share a key head are interleaved into one list of rows, so that they share
// its packed keys and values too.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/attention.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr float kMinusInfinity = -__builtin_inff();

/// A task packs every key and value once, which is some 2% of the work on this many rows.
constexpr Index kMaxTaskRows = 768;

/// The scores of a band of rows against a block of keys stay in L1 between the two products.
constexpr Index kBandRows = 24;
constexpr Index kMaxBlockKeys = 192;
constexpr Index kScoreStride = sums_row_stride(kMaxBlockKeys);

/// Up to this many rows, as in decoding, read keys and values in place: packing would cost more.
constexpr Index kMaxUnpackedRows = 3;

/// The scratch memory for each of packed keys, packed values and weighted sums.
constexpr Index kOperandFloats = kScratchFloats / 4;
static_assert(kOperandFloats / (kMaxHeadSize + kPanelWidth) >= kBandRows);

/// A score may pass its row's center by this much before what the row has gathered is rescaled.
constexpr float kHeadroom = 4;

struct Row {
  Index query;
  Index mask_offset;
  float* output;
  float center;  ///< What is subtracted from its scores: at most kHeadroom below the largest.
};

/// Some rows of one key head.
struct Task {
  const Attention& attention;
  const float* key;
  const float* value;
  Index value_stride;  ///< Of `weighted`, whose last panel holds each row's sum of weights.
  float *scores, *weighted, *packed_keys, *packed_values;
  bool packs;
  Index row_count;
  const float** queries;
  Row* rows;
};

/// Rows [row, row + rows) of a task against keys [key, key + keys).
struct Band {
  Index row, rows, key, keys;
};

/// e^x for x <= kHeadroom, to 3e-7 of the largest weight and exactly zero below -88: cheaper than
/// exp, and all that a weight needs.
INGOT_INLINE Vec weight_of(Vec x) {
  using namespace math_detail;
  constexpr float kShift = kRoundingShift + 127;
  x = clamp_min(x, broadcast(-88.0F));
  const Vec shifted = fma(x, broadcast(1.44269504F), broadcast(kShift));
  const Vec r = fma(shifted - kShift, broadcast(-0.693147181F), x);
  return exp_reduced(r) * power_of_two(to_bits(shifted));
}

/// How many of the band's keys come up to the last one that `row` sees; at least `known`.
Index visible_keys(const Attention& attention, const Row& row, const Band& band, Index known) {
  Index count = attention.causal ? min(band.keys, row.query + 1 - band.key) : band.keys;
  if (attention.keep_mask != nullptr) {
    const bool* keep = attention.keep_mask + row.mask_offset + band.key;
    for (std::uint64_t eight = 0; count - 8 >= known; count -= 8) {
      __builtin_memcpy(&eight, keep + count - 8, 8);
      if (eight != 0) break;
    }
    while (count > known && !keep[count - 1]) --count;
  } else if (attention.additive_mask != nullptr) {
    const float* bias = attention.additive_mask + row.mask_offset + band.key;
    while (count > known && bias[count - 1] == kMinusInfinity) --count;
  }
  return max(count, known);
}

/// Applies the masks to one row of scores, and fills it to a whole vector with -infinity.
INGOT_INLINE void mask_scores(const Attention& attention, const Row& row, const Band& band,
                              float* scores) {
  const Vec hidden = broadcast(kMinusInfinity);
  const Index count =
      attention.causal ? max(min(band.keys, row.query + 1 - band.key), 0) : band.keys;
  if (attention.keep_mask != nullptr) {
    const bool* keep = attention.keep_mask + row.mask_offset + band.key;
    const Index readable = attention.keys - band.key;
    for (Index j = 0; j < count; j += kLanes) {
      store(scores + j, select(load(keep + j, readable - j), load(scores + j), hidden));
    }
  } else if (attention.additive_mask != nullptr) {
    const float* bias = attention.additive_mask + row.mask_offset + band.key;
    for (Index j = 0; j < count; j += kLanes) {
      store(scores + j, load(scores + j) + load(bias + j, count - j));
    }
  }
  for (Index j = count & -kLanes; j < band.keys; j += kLanes) {
    store(scores + j, select(first_lanes(count - j), load(scores + j), hidden));
  }
}

/// A NaN may be passed over: it reaches the output through the weights.
INGOT_INLINE float largest_score(const float* scores, Index keys) {
  Vec largest = broadcast(kMinusInfinity);
#pragma GCC unroll 4
  for (Index j = 0; j < keys; j += kLanes) largest = clamp_min(largest, load(scores + j));
  return fold_lanes<LaneFold::kMaximumOfNumbers>(largest);
}

/// Moves a row's center up to `center`, and scales down what it has gathered to match.
void recenter(Row& row, float center, float* weighted, Index count) {
  if (row.center != kMinusInfinity) {
    const Vec decay = weight_of(broadcast(row.center - center));
    for (Index j = 0; j < count; j += kLanes) store(weighted + j, load(weighted + j) * decay);
  }
  row.center = center;
}

/// Turns the band's scores into weights. Two loops let the rows' long dependency chains overlap.
void weigh_scores(const Task& task, const Band& band) {
  const Attention& attention = task.attention;
  const Index keys = round_up(band.keys, kLanes);
  const bool masked = attention.causal || attention.keep_mask != nullptr ||
                      attention.additive_mask != nullptr || keys != band.keys;
  float maxima[kBandRows];
  for (Index i = 0; i < band.rows; ++i) {
    float* scores = task.scores + i * kScoreStride;
    if (masked) mask_scores(attention, task.rows[band.row + i], band, scores);
    maxima[i] = largest_score(scores, keys);
  }
  for (Index i = 0; i < band.rows; ++i) {
    Row& row = task.rows[band.row + i];
    float* scores = task.scores + i * kScoreStride;
    float* weighted = task.weighted + (band.row + i) * task.value_stride;
    if (maxima[i] - row.center > kHeadroom) recenter(row, maxima[i], weighted, task.value_stride);
    const Vec center = broadcast(row.center == kMinusInfinity ? 0 : row.center);
    Vec sum = load(weighted + task.value_stride - kLanes);
#pragma GCC unroll 2
    for (Index j = 0; j < keys; j += kLanes) {
      const Vec weight = weight_of(load(scores + j) - center);
      store(scores + j, weight);
      sum += weight;
    }
    store(weighted + task.value_stride - kLanes, sum);
  }
}

void attend_packed(const Task& task, const Band& band, Index packed_keys) {
  Product scores;
  scores.rows = band.rows;
  scores.panels = ceil_div(band.keys, kPanelWidth);
  scores.length = task.attention.head_size;
  scores.a = task.queries + band.row;
  scores.b = task.packed_keys;
  scores.panel_stride = scores.length * kPanelWidth;
  scores.c = task.scores;
  scores.c_row_stride = kScoreStride;
  multiply(scores);

  weigh_scores(task, band);

  const float* weights[kBandRows];
  list_rows(weights, band.rows, task.scores, kScoreStride);
  Product values;
  values.rows = band.rows;
  values.panels = task.value_stride / kPanelWidth - 1;
  values.length = band.keys;
  values.a = weights;
  values.b = task.packed_values;
  values.panel_stride = packed_keys * kPanelWidth;
  values.c = task.weighted + band.row * task.value_stride;
  values.c_row_stride = task.value_stride;
  values.accumulate = true;
  multiply(values);
}

float dot(const float* a, const float* b, Index size) {
  Vec sum{};
  for (Index j = 0; j < size; j += kLanes) {
    sum = fma(load(a + j, size - j), load(b + j, size - j), sum);
  }
  return reduce_sum(sum);
}

void attend_in_place(const Task& task, const Band& band) {
  const Attention& attention = task.attention;
  for (Index key = 0; key < band.keys; ++key) {
    const float* features = task.key + (band.key + key) * attention.key_strides.row;
    for (Index i = 0; i < band.rows; ++i) {
      task.scores[i * kScoreStride + key] =
          attention.scale * dot(task.queries[band.row + i], features, attention.head_size);
    }
  }
  weigh_scores(task, band);
  const Index size = attention.value_size;
  for (Index key = 0; key < band.keys; ++key) {
    const float* value = task.value + (band.key + key) * attention.value_strides.row;
    for (Index i = 0; i < band.rows; ++i) {
      const Vec weight = broadcast(task.scores[i * kScoreStride + key]);
      float* weighted = task.weighted + (band.row + i) * task.value_stride;
      for (Index j = 0; j < size; j += kLanes) {
        store(weighted + j, fma(weight, load(value + j, size - j), load(weighted + j)));
      }
    }
  }
}

/// The rows of one head lie too far apart for the hardware to see them coming.
INGOT_INLINE void prefetch_rows(const float* values, Index stride, Index begin, Index end,
                                Index size) {
  for (Index row = begin; row < end; ++row) {
    for (Index j = 0; j < size; j += kPanelWidth) prefetch_line(values + row * stride + j);
  }
}

/// Takes every row of the task through keys [first, first + count).
void attend_block(const Task& task, Index first, Index count) {
  const Attention& attention = task.attention;
  Index visible[kMaxTaskRows / kBandRows] = {};
  Index needed = 0;
  for (Index row = task.row_count - 1; row >= 0; --row) {
    Index& keys = visible[row / kBandRows];
    if (keys < count) keys = visible_keys(attention, task.rows[row], {0, 0, first, count}, keys);
    needed = max(needed, keys);
  }
  if (task.packs && needed > 0) {
    const Index key_stride = attention.key_strides.row;
    const Index value_stride = attention.value_strides.row;
    pack({task.key + first * key_stride, attention.head_size, needed, 1, key_stride},
         attention.scale, task.packed_keys);
    pack({task.value + first * value_stride, needed, attention.value_size, value_stride, 1}, 1,
         task.packed_values);
  }
  const Index keys_per_band = ceil_div(count, ceil_div(task.row_count, kBandRows));
  for (Index row = 0, ahead = first + count; row < task.row_count; row += kBandRows) {
    const Band band{row, min(task.row_count - row, kBandRows), first, visible[row / kBandRows]};
    if (band.keys == 0) continue;
    if (task.packs) {
      const Index end = min(ahead + keys_per_band, attention.keys);
      prefetch_rows(task.key, attention.key_strides.row, ahead, end, attention.head_size);
      prefetch_rows(task.value, attention.value_strides.row, ahead, end, attention.value_size);
      ahead = end;
      attend_packed(task, band, needed);
    } else {
      attend_in_place(task, band);
    }
  }
}

void write_outputs(const Task& task) {
  const Index size = task.attention.value_size;
  for (Index i = 0; i < task.row_count; ++i) {
    const Row& row = task.rows[i];
    const float* weighted = task.weighted + i * task.value_stride;
    const float sum = reduce_sum(load(weighted + task.value_stride - kLanes));
    const float scale = 1 / sum;
    for (Index j = 0; j < size; j += kLanes) {
      store(row.output + j, sum == 0 ? Vec{} : load(weighted + j) * scale, size - j);
    }
  }
}

Index weighted_stride(const Attention& attention) {
  return round_up(attention.value_size, kPanelWidth) + kPanelWidth;
}

Index offset_of(const HeadStrides& strides, Index batch, Index head, Index row) {
  return batch * strides.batch + head * strides.head + row * strides.row;
}

void attend_rows(const Attention& attention, Index batch, Index key_head, Index begin, Index end,
                 float* scratch) {
  const Index group = attention.heads / attention.key_heads;
  const float* queries[kMaxTaskRows];
  Row rows[kMaxTaskRows];
  for (Index i = 0, query = begin / group, member = begin % group; i < end - begin; ++i) {
    const Index head = key_head * group + member;
    queries[i] = attention.query + offset_of(attention.query_strides, batch, head, query);
    rows[i] = {query, offset_of(attention.mask_strides, batch, head, query),
               attention.output + offset_of(attention.output_strides, batch, head, query),
               kMinusInfinity};
    if (++member == group) {
      member = 0;
      ++query;
    }
  }
  const Index value_stride = weighted_stride(attention);
  const Index feature_limit = kOperandFloats / max(attention.head_size, value_stride);
  const Partition keys =
      partition(attention.keys, kPanelWidth, min(kMaxBlockKeys, feature_limit & -kPanelWidth));
  const Index block_keys = ceil_div(keys.units(), keys.parts) * kPanelWidth;
  float* packed_keys = scratch + kBandRows * kScoreStride;
  float* packed_values = packed_keys + block_keys * attention.head_size;
  const Task task{attention,
                  attention.key + offset_of(attention.key_strides, batch, key_head, 0),
                  attention.value + offset_of(attention.value_strides, batch, key_head, 0),
                  value_stride,
                  scratch,
                  packed_values + block_keys * value_stride,
                  packed_keys,
                  packed_values,
                  group * attention.queries > kMaxUnpackedRows,
                  end - begin,
                  queries,
                  rows};
  __builtin_memset(task.weighted, 0, task.row_count * value_stride * sizeof(float));
  for (Index block = 0; block < keys.parts; ++block) {
    if (attention.causal && keys.begin(block) > rows[task.row_count - 1].query) break;
    attend_block(task, keys.begin(block), keys.begin(block + 1) - keys.begin(block));
  }
  write_outputs(task);
}

}  // namespace

void attention(Context& context, const Attention& arguments) {
  if (arguments.batch * arguments.heads * arguments.queries * arguments.value_size == 0) return;
  const Index heads = arguments.batch * arguments.key_heads;
  const Index row_count = arguments.heads / arguments.key_heads * arguments.queries;
  const Index row_limit = kOperandFloats / weighted_stride(arguments);
  Partition rows = partition(row_count, kBandRows, min(kMaxTaskRows, row_limit));
  // Few rows still pay for reading every key, and a score's weight costs 16 multiply-adds.
  const auto scores =
      static_cast<double>(heads * max(row_count, 8)) * static_cast<double>(arguments.keys);
  const Index threads = useful_threads(
      context, scores * static_cast<double>(arguments.head_size + arguments.value_size + 16));
  while (rows.parts < rows.units() && !is_balanced(heads * rows.parts, threads)) ++rows.parts;
  run_tasks(context, threads, heads * rows.parts, [&](Index task, float* scratch) {
    const Index head = task / rows.parts;
    // Under a causal mask the last rows take longest, so they go first.
    const Index part = rows.parts - 1 - task % rows.parts;
    attend_rows(arguments, head / arguments.key_heads, head % arguments.key_heads, rows.begin(part),
                rows.begin(part + 1), scratch);
  });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
