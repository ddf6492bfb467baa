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
#include "cpu/attention_products.h"
#include "cpu/multiply.h"
//
#include "cpu/attention_operands.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

using attention_detail::Rows;

constexpr float kMinusInfinity = -__builtin_inff();

/// A task packs every key and value once, which is some 2% of the work on this many rows.
constexpr Index kMaxTaskRows = 768;

/// The scores of a band of rows against a block of keys stay in L1 between the two products.
constexpr Index kBandRows = 24;
constexpr Index kMaxBlockKeys = 192;
constexpr Index kScoreStride = sums_row_stride(kMaxBlockKeys);

/// Up to this many rows, as in decoding, read keys and values in place: packing would cost more.
constexpr Index kMaxUnpackedRows = 8;

/// A single band takes its keys in runs of at least this many, so that threads can share them,
/// until there are this many tasks.
constexpr Index kRunKeys = 64;
constexpr Index kEnoughRuns = 48;

/// The scratch memory for each of packed keys, packed values and weighted sums. The first thread
/// has what the runs have gathered at the end of its own.
constexpr Index kOperandFloats = kScratchFloats / 4;
constexpr Index kRunFloats = kOperandFloats - kBandRows * kScoreStride;
static_assert(kOperandFloats / (kMaxHeadSize + 2 * kPanelWidth) >= kBandRows);

/// A score may pass its row's center by this much before what the row has gathered is rescaled.
constexpr float kHeadroom = 4;

/// What some rows have gathered. Each has its weighted values, then a panel of partial sums of its
/// weights, then its center: what is subtracted from its scores, at most kHeadroom below the
/// largest.
struct Gathered {
  float* values;
  Index value_floats;

  Index stride() const { return value_floats + 2 * kPanelWidth; }
  float* weighted(Index row) const { return values + row * stride(); }
  float* sums(Index row) const { return weighted(row) + value_floats; }
  float& center(Index row) const { return sums(row)[kPanelWidth]; }
  Gathered from(Index row) const { return {weighted(row), value_floats}; }
};

/// Rows [row, row + rows) against keys [key, key + keys).
struct Band {
  Index row, rows, key, keys;
};

/// Some rows of one key head. Its bands count their rows from the first of those.
struct Task {
  const Attention& attention;
  const ScoreMap* map;
  Index group;  ///< How many query heads share a key head.
  Index head;   ///< A key head, counted over the whole batch.
  Band span;    ///< Of all that head's rows and keys.
  attention_detail::HeadRows keys, values;
  const float** queries;
  Index* limits;  ///< For each row, where the keys that it sees end.
  Rows<float> scores;
  float *packed_keys, *packed_values;
  float* widened;  ///< Room for a block of narrow keys or values.
  Index block_keys;
  Gathered gathered;

  Index first_row() const { return head * group * attention.queries + span.row; }

  /// Where the keys that any of these rows sees end.
  Index limit_of(Index row, Index rows) const {
    Index limit = 0;
    for (Index i = row; i < row + rows; ++i) limit = max(limit, limits[i]);
    return limit;
  }
};

/// e^x for x <= kHeadroom, to 3e-7 of the largest weight and exactly zero below -88: cheaper than
/// exp, and all that a weight needs. Several go in step, since each is one long chain.
template <int kCount>
INGOT_INLINE void turn_into_weights(Vec (&x)[kCount]) {
  using namespace math_detail;
  constexpr float kShift = kRoundingShift + 127;
  Vec shifted[kCount], r[kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
    x[i] = clamp_min(x[i], broadcast(-88.0F));
    shifted[i] = pin(fma(x[i], broadcast(1.44269504F), broadcast(kShift)));
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
    r[i] = pin(fma(shifted[i] - kShift, broadcast(-0.693147181F), x[i]));
    x[i] = broadcast(kExpTerms[5]);
  }
#pragma GCC unroll 40
  for (int step = 0; step < 5 * kCount; ++step) {
    const int i = step % kCount;
    x[i] = pin(fma(x[i], r[i], broadcast(kExpTerms[4 - step / kCount])));
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) x[i] *= power_of_two(to_bits(shifted[i]));
}

void map_scores(const Task& task, const Band& band) {
  const Index row = task.first_row() + band.row;
  (*task.map)({task.scores[0], kScoreStride, row, row + band.rows, band.key, band.key + band.keys});
}

/// The band without the panels of keys at either end that the map takes from zero to `hidden` or
/// less.
Band probe(const Task& task, const Band& band, float hidden) {
  for (Index i = 0; i < band.rows; ++i) {
    for (Index j = 0; j < band.keys; j += kLanes) store(task.scores[i] + j, Vec{});
  }
  map_scores(task, band);
  const auto is_hidden = [&](Index first) {
    Vec highest = broadcast(kMinusInfinity);
    for (Index j = first; j < min(first + kPanelWidth, band.keys); j += kLanes) {
      Vec column = highest;
      for (Index i = 0; i < band.rows; ++i) column = maximum(column, load(task.scores[i] + j));
      highest = select(first_lanes(band.keys - j), column, highest);
    }
    return reduce_maximum(highest) <= hidden;
  };
  Index begin = 0;
  Index end = round_up(band.keys, kPanelWidth);
  while (end > 0 && is_hidden(end - kPanelWidth)) end -= kPanelWidth;
  while (begin < end && is_hidden(begin)) begin += kPanelWidth;
  return {band.row, band.rows, band.key + begin, min(end, band.keys) - begin};
}

/// The part of the band that some row of it sees. It may have no keys.
Band visible_part(const Task& task, Band band, float hidden) {
  const Index last = band.row + band.rows - 1;
  band.keys = min(band.keys, task.limit_of(band.row, band.rows) - band.key);
  if (task.map == nullptr || band.keys <= 0) return band;
  // One row is mostly enough to show that nothing can be skipped.
  const Band seen = probe(task, {last, 1, band.key, band.keys}, hidden);
  if (band.rows == 1) return seen;
  return seen.keys == band.keys ? band : probe(task, band, hidden);
}

/// Hides the scores of one row from `count` on, up to `end`, which is a whole number of vectors.
INGOT_INLINE void hide_from(float* scores, Index count, Index end) {
  for (Index j = count & -kLanes; j < end; j += kLanes)
    store(scores + j, select(first_lanes(count - j), load(scores + j), broadcast(kMinusInfinity)));
}

/// A NaN may be passed over: it reaches the output through the weights.
INGOT_INLINE Vec largest_scores(const float* scores, Index keys) {
  Vec largest = broadcast(kMinusInfinity);
#pragma GCC unroll 4
  for (Index j = 0; j < keys; j += kLanes) largest = clamp_min(largest, load(scores + j));
  return largest;
}

/// Moves a row's center up to `center`, and scales down what it has gathered to match.
INGOT_INLINE void recenter(const Gathered& row, float center) {
  if (row.center(0) != kMinusInfinity) {
    Vec decay[] = {broadcast(row.center(0) - center)};
    turn_into_weights(decay);
    for (float* at = row.values; at <= row.sums(0); at += kLanes) store(at, load(at) * decay[0]);
  }
  row.center(0) = center;
}

template <int kRows>
INGOT_INLINE void weigh_rows(float* scores, const Gathered& gathered, Index keys) {
  Vec centers[kRows], sums[kRows];
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    centers[i] = broadcast(gathered.center(i) == kMinusInfinity ? 0 : gathered.center(i));
    sums[i] = load(gathered.sums(i));
  }
  for (Index j = 0; j < keys; j += kLanes) {
    Vec weights[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) weights[i] = load(scores + i * kScoreStride + j) - centers[i];
    turn_into_weights(weights);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      store(scores + i * kScoreStride + j, weights[i]);
      sums[i] += weights[i];
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) store(gathered.sums(i), sums[i]);
}

/// Turns the band's scores into weights. Two loops let the rows' long dependency chains overlap.
void weigh_scores(const Task& task, const Band& band) {
  if (task.map != nullptr) map_scores(task, band);
  const Index keys = round_up(band.keys, kLanes);
  const Rows<float> scores = task.scores;
  const Gathered gathered = task.gathered.from(band.row);
  for (Index i = 0; i < band.rows; ++i) {
    const Index seen = task.limits[band.row + i] - band.key;
    hide_from(scores[i], max(min(seen, band.keys), 0), keys);
    const Vec largest = largest_scores(scores[i], keys);
    if (lane_bits(largest - gathered.center(i) > kHeadroom) != 0)
      recenter(gathered.from(i), fold_lanes<LaneFold::kMaximumOfNumbers>(largest));
  }
  constexpr int kInStep = kVectorRegisters == 32 ? 4 : 2;
  Index i = 0;
  for (; i + kInStep <= band.rows; i += kInStep)
    weigh_rows<kInStep>(scores[i], gathered.from(i), keys);
  for (; i < band.rows; ++i) weigh_rows<1>(scores[i], gathered.from(i), keys);
}

/// `block` has the keys that are packed.
void attend_packed(const Task& task, const Band& band, const Band& block) {
  Product scores;
  scores.rows = band.rows;
  scores.panels = ceil_div(band.keys, kPanelWidth);
  scores.length = task.attention.head_size;
  scores.a = task.queries + band.row;
  scores.b = task.packed_keys + (band.key - block.key) * scores.length;
  scores.panel_stride = scores.length * kPanelWidth;
  scores.c = task.scores[0];
  scores.c_row_stride = kScoreStride;
  multiply(scores);

  weigh_scores(task, band);

  const float* weights[kBandRows];
  list_rows(weights, band.rows, task.scores[0], kScoreStride);
  Product values;
  values.rows = band.rows;
  values.panels = task.gathered.value_floats / kPanelWidth;
  values.length = band.keys;
  values.a = weights;
  values.b = task.packed_values + (band.key - block.key) * kPanelWidth;
  values.panel_stride = block.keys * kPanelWidth;
  values.c = task.gathered.weighted(band.row);
  values.c_row_stride = task.gathered.stride();
  values.accumulate = true;
  multiply(values);
}

/// A vector's worth of keys at a time, so that each comes from memory once for all the rows.
void attend_in_place(const Task& task, const Band& band, Index limit) {
  const Attention& attention = task.attention;
  for (Index j = 0; j < band.keys; j += kLanes) {
    const Index count = min(band.keys - j, kLanes);
    const Rows<const float> keys = task.keys.floats(band.key + j, count, task.widened);
    task.values.prefetch(band.key + j, band.key + j + count);
    for (Index i = 0; i < band.rows; ++i) {
      const float* query = task.queries[band.row + i];
      store(task.scores[i] + j,
            attention_detail::dot_keys(query, keys, count, attention.head_size) * attention.scale);
    }
  }
  weigh_scores(task, band);
  for (Index j = 0; j < band.keys; j += kPanelWidth) {
    const Index count = min(band.keys - j, kPanelWidth);
    const Index ahead = band.key + band.keys + j;
    task.keys.prefetch(ahead, min(ahead + count, limit));
    const Rows<const float> values = task.values.floats(band.key + j, count, task.widened);
    for (Index i = 0; i < band.rows; ++i) {
      attention_detail::add_values(task.scores[i] + j, values, count, attention.value_size,
                                   task.gathered.weighted(band.row + i));
    }
  }
}

void pack_block(const Task& task, const Band& block) {
  const Attention& attention = task.attention;
  const Rows<const float> keys = task.keys.floats(block.key, block.keys, task.widened);
  pack({keys.values, attention.head_size, block.keys, 1, keys.stride}, attention.scale,
       task.packed_keys);
  const Rows<const float> values = task.values.floats(block.key, block.keys, task.widened);
  pack({values.values, block.keys, attention.value_size, values.stride, 1}, 1, task.packed_values);
}

/// Takes the bands that are `pending` through one block of the keys before `limit`.
void attend_block(const Task& task, const Band& block, Index limit, const bool* pending,
                  float hidden) {
  const Attention& attention = task.attention;
  const Index keys_per_band = ceil_div(block.keys, ceil_div(block.rows, kBandRows));
  bool is_packed = false;
  for (Index row = 0, ahead = block.key + block.keys; row < block.rows; row += kBandRows) {
    if (!pending[row / kBandRows]) continue;
    const Band band =
        visible_part(task, {row, min(block.rows - row, kBandRows), block.key, block.keys}, hidden);
    if (band.keys <= 0) continue;
    if (task.group * attention.queries <= kMaxUnpackedRows) {
      attend_in_place(task, band, limit);
      continue;
    }
    if (!std::exchange(is_packed, true)) pack_block(task, block);
    const Index end = min(ahead + keys_per_band, limit);
    task.keys.prefetch(ahead, end);
    task.values.prefetch(ahead, end);
    ahead = end;
    attend_packed(task, band, block);
  }
}

/// Starts the bands that are `pending` afresh, and takes them through all of the task's keys.
void attend_bands(const Task& task, const bool* pending, float hidden) {
  const Band& span = task.span;
  for (Index row = 0; row < span.rows; ++row) {
    if (!pending[row / kBandRows]) continue;
    float* values = task.gathered.weighted(row);
    for (Index j = 0; j <= task.gathered.value_floats; j += kLanes) store(values + j, Vec{});
    task.gathered.center(row) = kMinusInfinity;
  }
  const Index limit = task.limit_of(0, span.rows);
  const Index end = min(span.key + span.keys, limit);
  if (end <= span.key) return;
  const Partition blocks = partition(end - span.key, kPanelWidth, task.block_keys);
  const Index step = ceil_div(blocks.units(), blocks.parts) * kPanelWidth;
  for (Index key = span.key; key < end; key += step)
    attend_block(task, {0, span.rows, key, min(end - key, step)}, limit, pending, hidden);
}

void list_limits(const Task& task, const std::int64_t* given) {
  const Attention& attention = task.attention;
  for (Index i = 0; i < task.span.rows; ++i) {
    Index limit = attention.keys;
    if (attention.causal) limit = min(limit, (task.span.row + i) / task.group + 1);
    task.limits[i] = given == nullptr ? limit : max(min(limit, given[task.first_row() + i]), 0);
  }
}

/// Such a row weighs the keys that were skipped too, as under a mask of the lowest float.
bool sees_no_key(const Gathered& gathered, Index row) {
  return gathered.center(row) <= kHiddenScore / 2;
}

void gather(const Task& task) {
  bool pending[kMaxTaskRows / kBandRows];
  for (bool& flag : pending) flag = true;
  list_limits(task, task.attention.key_limits);
  attend_bands(task, pending, kHiddenScore);
  // One run of the keys cannot tell whether a row sees none of them all.
  if (task.map == nullptr || task.span.keys < task.attention.keys) return;
  for (bool& flag : pending) flag = false;
  bool any = false;
  for (Index row = 0; row < task.span.rows; ++row) {
    if (sees_no_key(task.gathered, row)) any = pending[row / kBandRows] = true;
  }
  if (!any) return;
  list_limits(task, nullptr);
  attend_bands(task, pending, kMinusInfinity);
}

/// Calls `visit(i, offset)` for the rows of `span`, which are those of key head `head`.
template <typename Visit>
INGOT_INLINE void for_each_row(const Attention& attention, const HeadStrides& strides, Index head,
                               const Band& span, const Visit& visit) {
  const Index group = attention.heads / attention.key_heads;
  const Index first = head / attention.key_heads * strides.batch +
                      head % attention.key_heads * group * strides.head;
  for (Index i = 0, query = span.row / group, member = span.row % group; i < span.rows; ++i) {
    visit(i, first + member * strides.head + query * strides.row);
    if (++member == group) {
      member = 0;
      ++query;
    }
  }
}

void write_row(const Attention& attention, const Gathered& row, float* output) {
  const float sum = reduce_sum(load(row.sums(0)));
  const bool is_nan = attention.hidden_rows_are_nan && attention.keys > 0;
  const Vec blank = broadcast(is_nan ? __builtin_nanf("") : 0);
  const float scale = 1 / sum;
  const Index size = attention.value_size;
  for (Index j = 0; j < size; j += kLanes)
    store(output + j, sum == 0 ? blank : load(row.values + j) * scale, size - j);
}

void write_outputs(const Attention& attention, Index head, const Band& span,
                   const Gathered& gathered) {
  for_each_row(attention, attention.output_strides, head, span, [&](Index i, Index offset) {
    write_row(attention, gathered.from(i), attention.output + offset);
  });
}

/// Adds to one row what it has gathered from another run of keys.
void join(const Gathered& row, const Gathered& other) {
  const float center = row.center(0) > other.center(0) ? row.center(0) : other.center(0);
  recenter(row, center);
  recenter(other, center);
  for (Index j = 0; j <= row.value_floats; j += kLanes)
    store(row.values + j, load(row.values + j) + load(other.values + j));
}

void attend_span(const Attention& attention, const ScoreMap* map, Index head, const Band& span,
                 const Gathered& gathered, float* scratch) {
  const float* queries[kMaxTaskRows];
  Index limits[kMaxTaskRows];
  for_each_row(attention, attention.query_strides, head, span,
               [&](Index i, Index offset) { queries[i] = attention.query + offset; });
  // Narrow ones take a third part of the room for two.
  const Index features = max(round_up(attention.head_size, kPanelWidth), gathered.value_floats);
  const Index feature_limit = kOperandFloats / features / (attention.narrow_key != nullptr ? 2 : 1);
  const Index block_keys = min(kMaxBlockKeys, feature_limit & -kPanelWidth);
  float* scores = scratch + kOperandFloats;
  float* packed_keys = scores + kBandRows * kScoreStride;
  gather({attention,
          map,
          attention.heads / attention.key_heads,
          head,
          span,
          attention_detail::head_rows(attention, head, true),
          attention_detail::head_rows(attention, head, false),
          queries,
          limits,
          {scores, kScoreStride},
          packed_keys,
          packed_keys + block_keys * attention.head_size,
          packed_keys + block_keys * (attention.head_size + gathered.value_floats),
          block_keys,
          gathered});
}

/// Where the keys that any row sees end.
Index keys_in_use(const Attention& attention) {
  if (attention.key_limits == nullptr) return attention.keys;
  Index limit = 0;
  for (Index row = 0; row < attention.batch * attention.heads * attention.queries; ++row)
    limit = max(limit, min(attention.key_limits[row], attention.keys));
  return min(limit, attention.keys);
}

void attend(Context& context, const Attention& attention, const ScoreMap* map) {
  if (attention.batch * attention.heads * attention.queries * attention.value_size == 0) return;
  const Index heads = attention.batch * attention.key_heads;
  const Index row_count = attention.heads / attention.key_heads * attention.queries;
  const Gathered shared{context.scratch(0) + kScratchFloats - kRunFloats,
                        round_up(attention.value_size, kPanelWidth)};
  const Index keys = keys_in_use(attention);
  // Few rows still wait for every key to come from memory, and a weight costs 16 multiply-adds.
  const auto scores =
      static_cast<double>(heads * max(row_count, kBandRows)) * static_cast<double>(keys);
  const Index threads = useful_threads(
      context, scores * static_cast<double>(attention.head_size + attention.value_size + 16));
  // The runs depend on the sizes alone, so that the result does not depend on the threads.
  const Index most_runs = min(min(keys / kRunKeys, kEnoughRuns / heads),
                              kRunFloats / shared.stride() / (heads * row_count));
  Index run_count = 1;
  while (2 * run_count <= most_runs) run_count *= 2;
  if (row_count <= kBandRows && run_count > 1) {
    const Partition runs{keys, kPanelWidth, run_count};
    run_tasks(context, threads, heads * run_count, [&](Index task, float* scratch) {
      const Index run = task % run_count;
      const Index first = runs.begin(run);
      const Index end = run + 1 < run_count ? runs.begin(run + 1) : keys;
      attend_span(attention, map, task / run_count, {0, row_count, first, end - first},
                  shared.from(task * row_count), scratch);
    });
    for (Index head = 0; head < heads; ++head) {
      const Gathered rows = shared.from(head * run_count * row_count);
      for (Index row = row_count; row < run_count * row_count; ++row)
        join(rows.from(row % row_count), rows.from(row));
      bool is_blind = false;
      for (Index row = 0; row < row_count; ++row) is_blind |= sees_no_key(rows, row);
      if (map != nullptr && is_blind)
        attend_span(attention, map, head, {0, row_count, 0, attention.keys}, rows,
                    context.scratch(0));
      write_outputs(attention, head, {0, row_count, 0, 0}, rows);
    }
    return;
  }
  Partition rows =
      partition(row_count, kBandRows, min(kMaxTaskRows, kOperandFloats / shared.stride()));
  while (rows.parts < rows.units() && !is_balanced(heads * rows.parts, threads)) ++rows.parts;
  run_tasks(context, threads, heads * rows.parts, [&](Index task, float* scratch) {
    // Under a causal mask the last rows take longest, so they go first.
    const Index part = rows.parts - 1 - task % rows.parts;
    const Band span{rows.begin(part), rows.begin(part + 1) - rows.begin(part), 0, attention.keys};
    const Gathered gathered{scratch, shared.value_floats};
    attend_span(attention, map, task / rows.parts, span, gathered, scratch);
    write_outputs(attention, task / rows.parts, span, gathered);
  });
}

}  // namespace

void attention(Context& context, const Attention& arguments) {
  attend(context, arguments, nullptr);
}

void masked_attention(Context& context, const Attention& arguments, ScoreMap map) {
  attend(context, arguments, &map);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
