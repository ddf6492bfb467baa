// The products and convolutions of small layers, which are compiled with the model: their sizes are
// constants, and their epilogue takes each register tile as it is finished. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// Each row of the left operand is `kRuns` runs of `kLength` floats, and lies `kRowStride` after
/// the one before. `kLine` is how many rows come at a time, or zero if that is not known.
template <Index kColumns, Index kRuns, Index kLength, Index kRowStride, Index kLine>
struct FixedLayer {
  /// With few columns, a vector takes this many steps of depth at once.
  static constexpr int fold() {
    int steps = 1;
    while (2 * steps * kColumns <= kLanes && kLength % (2 * steps) == 0) steps *= 2;
    return steps;
  }

  /// Of a tile. They divide those of a row.
  static constexpr int vectors() {
    int count = kVectorRegisters == 32 ? 5 : 3;
    while (ceil_div(kColumns, kLanes) % count != 0) --count;
    return count;
  }

  static constexpr int rows() {
    if (fold() > 1) return kVectorRegisters / 2;
    const Index most = min((kVectorRegisters - 1 - vectors()) / vectors(), kMaxFixedTileRows);
    return static_cast<int>(kLine == 0 ? most : ceil_div(kLine, ceil_div(kLine, most)));
  }

  static constexpr int kFold = fold(), kVectors = vectors(), kRows = rows();
  static constexpr Index kDepth = kRuns * kLength, kStep = kFold > 1 ? kLanes : kPanelWidth;

  /// Where the runs of neighbouring rows overlap, one load serves this many of them.
  static constexpr int taps() {
    if (kRowStride == 0 || kLength % kRowStride != 0 || kRowStride % kFold != 0) return 1;
    const Index count = kLength / kRowStride;
    return kVectors == 1 && kRows + count < kVectorRegisters ? static_cast<int>(count) : 1;
  }
  static constexpr int kTaps = taps();
  using Sums = Vec[kRows * kVectors];

  /// From a run of lanes for each column to one for each row.
  template <int... kLane>
  static INGOT_INLINE Vec by_rows(Vec x, std::integer_sequence<int, kLane...> /*all*/) {
    constexpr int kSlots = kLanes / kFold;
    return __builtin_shufflevector(x, x, (kLane % kSlots * kFold + kLane / kSlots)...);
  }

  /// One step of depth of each tap.
  static INGOT_INLINE void add_step(const float* a, const float* const (&b)[kVectors], Index step,
                                    Sums& sums) {
    Vec right[kTaps * kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kTaps * kVectors; ++j)
      right[j] = pin(load(b[j % kVectors] + (step + j / kVectors * kRowStride / kFold) * kStep));
#pragma GCC unroll 32
    for (int i = 0; i < kRows + kTaps - 1; ++i) {
      const Vec left = load_repeated<kFold>(a + i * kRowStride);
#pragma GCC unroll 16
      for (int j = 0; j < kTaps * kVectors; ++j) {
        const int row = i - j / kVectors, sum = row * kVectors + j % kVectors;
        if (row >= 0 && row < kRows) sums[sum] = pinned_fma(left, right[j], sums[sum]);
      }
    }
  }

  static INGOT_INLINE void multiply(const float* input, const Index* offsets, const float* weight,
                                    Index column, Sums& sums) {
    const float* b[kVectors];
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      const Index first = column + j * kLanes;
      b[j] = weight + (first & -kPanelWidth) * kDepth + first % kPanelWidth;
    }
#pragma GCC unroll 1
    for (Index run = 0; run < kRuns; ++run) {
#pragma GCC unroll 1
      for (Index step = 0; step < kLength / kTaps / kFold; ++step)
        add_step(input + offsets[run] + step * kFold, b, run * (kLength / kFold) + step, sums);
    }
  }

  template <int kSum, typename Finish>
  static INGOT_INLINE void finish_sum(const Vec sum, const Block& tile, const Finish& finish) {
    const Index row = tile.row_begin + kSum / kVectors;
    const Index first = tile.column_begin + kSum % kVectors * kLanes;
    const bool is_whole = kSum % kVectors + 1 < kVectors || kColumns % kLanes == 0;
    if (row >= tile.row_end) return;
    finish(Block{reinterpret_cast<const float*>(&sum), 0, row, row + 1, first,
                 is_whole ? first + kLanes : first + min(tile.column_end - first, kLanes)});
  }

  /// `tile` says which part of the result the sums are.
  template <bool kInRegisters, typename Finish, int... kSum>
  static INGOT_INLINE void run_tile(const float* input, const Index* offsets, const float* weight,
                                    Block tile, const Finish& finish,
                                    std::integer_sequence<int, kSum...> /*all*/) {
    Sums sums = {(static_cast<void>(kSum), Vec{})...};
    multiply(input, offsets, weight, tile.column_begin, sums);
    if constexpr (kFold > 1) {
      // A row is read as a whole vector, and so on into the next.
      Vec values[kRows / kFold + 1] = {};
#pragma GCC unroll 8
      for (int i = 0; i < kRows / kFold; ++i) {
        const Vec folded = fold_runs<LaneFold::kSum, kFold / 2>(sums + i * kFold, LaneSequence{});
        values[i] = by_rows(folded, LaneSequence{});
      }
      tile.values = reinterpret_cast<const float*>(values);
      finish(tile);
    } else if constexpr (kInRegisters) {
      // As new values, or GCC makes room for the epilogue by spilling sums throughout the product.
      const Sums values = {pin(sums[kSum])...};
      (finish_sum<kSum>(values[kSum], tile, finish), ...);
    } else {
      const Sums values = {sums[kSum]...};
      tile.values = reinterpret_cast<const float*>(values);
      finish(tile);
    }
  }

  template <bool kInRegisters, typename Finish>
  [[gnu::noinline]] static void run_span(const RowSpan span, const float* weight,
                                         const Finish finish) {
    constexpr Index kWidth = kVectors * kLanes / kFold;
    for (Index done = 0; done < span.count; done += kRows) {
      const Index row = span.row + done, end = row + min(span.count - done, kRows);
#pragma GCC unroll 1
      for (Index column = 0; column < kColumns; column += kWidth) {
        run_tile<kInRegisters>(span.input + done * kRowStride, span.offsets, weight,
                               {nullptr, kWidth, row, end, column, min(column + kWidth, kColumns)},
                               finish, std::make_integer_sequence<int, kRows * kVectors>{});
      }
    }
  }

  template <bool kInRegisters, typename Finish, typename Arguments>
  static void run(Context& context, const Arguments& arguments, const float* weight,
                  const Finish& finish) {
    alignas(64) float folded[kFold > 1 ? kDepth / kFold * kLanes : 1];
    if constexpr (kFold > 1) {
      fold_panel(weight, kDepth, kLanes, kFold, folded);
      weight = folded;
    }
    for_each_span(context, arguments, kRows,
                  [&](const RowSpan& span) { run_span<kInRegisters>(span, weight, finish); });
  }
};

/// A set with so few and small registers gains too little to repay the time that building takes.
constexpr bool kHasFixedKernels = kLanes * kVectorRegisters > 64;

/// With `kInRegisters`, the epilogue is repeated for each sum of a tile, which then never goes
/// through memory. Otherwise layers of the same sizes share their code.
template <bool kInRegisters, typename Finish>
using FixedEpilogue = std::conditional_t<kInRegisters, Finish, Epilogue>;

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
