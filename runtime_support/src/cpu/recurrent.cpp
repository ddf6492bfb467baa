// The time loop of LSTM, GRU and plain recurrent layers.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/recurrent.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

Index gate_columns(const Recurrent& layer) { return gate_count(layer.cell) * layer.hidden_size; }

/// One sequence at one step.
struct Sequence {
  const float* projected;
  const float* previous;  ///< The hidden state before the step.
  float* cell_state;
  float* output;
};

/// Until the last step is done, the hidden state lives in the output.
INGOT_INLINE Sequence sequence_at(const Recurrent& layer, Index done, Index row) {
  const Index step = layer.reverse ? layer.steps - 1 - done : done;
  float* output = layer.output + step * layer.output_step_stride + row * layer.output_batch_stride;
  const Index back = layer.reverse ? layer.output_step_stride : -layer.output_step_stride;
  return {layer.projected + step * layer.projected_step_stride + row * layer.projected_batch_stride,
          done == 0 ? layer.hidden + row * layer.hidden_size : output + back,
          layer.cell == Cell::kLstm ? layer.cell_state + row * layer.hidden_size : nullptr, output};
}

/// Finishes `count` units from `unit`, given W_hh h + b_hh for each of their gates.
template <Cell kCell>
INGOT_INLINE void update_units(const Sequence& s, Index size, Index unit, Index count,
                               const Vec (&state)[gate_count(kCell)]) {
  constexpr int kGates = gate_count(kCell);
  Vec input[kGates];
#pragma GCC unroll 4
  for (int i = 0; i < kGates; ++i) input[i] = load(s.projected + i * size + unit, count);
  Vec hidden = input[0] + state[0];
  if constexpr (kCell == Cell::kLstm) {
    const Vec added = sigmoid(hidden) * tanh(input[2] + state[2]);
    const Vec cell = fma(sigmoid(input[1] + state[1]), load(s.cell_state + unit, count), added);
    store(s.cell_state + unit, cell, count);
    hidden = sigmoid(input[3] + state[3]) * tanh(cell);
  } else if constexpr (kCell == Cell::kGru) {
    const Vec candidate = tanh(fma(sigmoid(hidden), state[2], input[2]));
    const Vec change = load(s.previous + unit, count) - candidate;
    hidden = fma(sigmoid(input[1] + state[1]), change, candidate);
  } else {
    hidden = kCell == Cell::kTanh ? tanh(hidden) : clamp_min(hidden, Vec{});
  }
  store(s.output + unit, hidden, count);
}

INGOT_INLINE Vec bias_at(const Recurrent& layer, Index column, Index count) {
  return layer.bias == nullptr ? Vec{} : load(layer.bias + column, count);
}

/// One step of one sequence, whose W_hh h is in `gates`.
template <Cell kCell>
void update(const Recurrent& layer, const Sequence sequence, const float* gates) {
  constexpr int kGates = gate_count(kCell);
  const Index size = layer.hidden_size;
  for (Index unit = 0; unit < size; unit += kLanes) {
    Vec state[kGates];
#pragma GCC unroll 4
    for (int gate = 0; gate < kGates; ++gate) {
      const Index column = gate * size + unit;
      state[gate] = load(gates + column, size - unit) + bias_at(layer, column, size - unit);
    }
    update_units<kCell>(sequence, size, unit, size - unit, state);
  }
}

/// Every step of a lone sequence whose gates start on whole panels. Its products stay in registers,
/// and those of one vector of units overlap the long activations of the vector before.
template <Cell kCell>
void run_lone_sequence(const Recurrent& layer) {
  constexpr int kGates = gate_count(kCell);
  const Index size = layer.hidden_size;
  for (Index done = 0; done < layer.steps; ++done) {
    const Sequence sequence = sequence_at(layer, done, 0);
    for (Index turn = 0; turn < size; turn += kLanes) {
      // As in run_sequences.
      const Index unit = done % 2 == 0 ? turn : size - kLanes - turn;
      const float* weight = layer.weight + (unit & -kPanelWidth) * size + unit % kPanelWidth;
      Vec even[kGates];
      Vec odd[kGates] = {};
#pragma GCC unroll 4
      for (int i = 0; i < kGates; ++i) even[i] = bias_at(layer, i * size + unit, kLanes);
      for (Index p = 0; p < size; p += 2, weight += 2 * kPanelWidth) {
#pragma GCC unroll 4
        for (int i = 0; i < kGates; ++i) {
          const float* rows = weight + i * size * size;
          even[i] = fma(broadcast(sequence.previous[p]), load(rows), even[i]);
          odd[i] = fma(broadcast(sequence.previous[p + 1]), load(rows + kPanelWidth), odd[i]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kGates; ++i) even[i] += odd[i];
      update_units<kCell>(sequence, size, unit, kLanes, even);
    }
  }
}

struct CellKernels {
  void (*update)(const Recurrent&, Sequence, const float*);
  void (*run_lone_sequence)(const Recurrent&);
};

template <Cell kCell>
constexpr CellKernels kKernelsOf{&update<kCell>, &run_lone_sequence<kCell>};

const CellKernels& kernels_of(Cell cell) {
  static constexpr CellKernels kAll[] = {kKernelsOf<Cell::kLstm>, kKernelsOf<Cell::kGru>,
                                         kKernelsOf<Cell::kTanh>, kKernelsOf<Cell::kRelu>};
  return kAll[static_cast<int>(cell)];
}

/// Takes sequences [begin, end) through every step, sharing each product among `threads`.
void run_sequences(Context& context, const Recurrent& layer, Index begin, Index end,
                   Index threads) {
  const float* states[kMaxBlockRows];
  Product product;
  product.rows = end - begin;
  product.panels = ceil_div(gate_columns(layer), kPanelWidth);
  product.length = layer.hidden_size;
  product.a = states;
  product.b = layer.weight;
  product.panel_stride = layer.hidden_size * kPanelWidth;
  product.c_row_stride = product.panels * kPanelWidth;
  product.c = layer.gates + begin * product.c_row_stride;
  const Partition panels{product.panels, 1, min(threads, product.panels)};
  // Weights that pass the cache are read forwards and backwards in turn, so that each step starts
  // with those that are still there.
  const Index panel_bytes = product.panel_stride * Index{sizeof(float)};
  const Index chunk =
      round_up(max((Index{1} << 16) / panel_bytes, 1), product.rows > 3 ? kTilePanels : 4);
  Index done = 0;
  const auto multiply_share = [&](Index part, int /*thread*/) {
    const Index first = panels.begin(part), last = panels.begin(part + 1);
    const Index chunks = ceil_div(last - first, chunk);
    for (Index turn = 0; turn < chunks; ++turn) {
      const Index panel = first + (done % 2 == 0 ? turn : chunks - 1 - turn) * chunk;
      Product share = product;
      share.panels = min(chunk, last - panel);
      share.b += panel * product.panel_stride;
      share.c += panel * kPanelWidth;
      multiply(share);
    }
  };
  for (; done < layer.steps; ++done) {
    for (Index row = begin; row < end; ++row) {
      states[row - begin] = sequence_at(layer, done, row).previous;
    }
    if (panels.parts == 1) {
      multiply_share(0, 0);
    } else {
      context.executor().run(panels.parts, multiply_share);
    }
    for (Index row = begin; row < end; ++row) {
      kernels_of(layer.cell)
          .update(layer, sequence_at(layer, done, row), layer.gates + row * product.c_row_stride);
    }
  }
}

void run_batch(Context& context, const Recurrent& arguments) {
  const Index batch = arguments.batch;
  const auto step_cost = static_cast<double>(max(batch, 4) * gate_columns(arguments)) *
                         static_cast<double>(arguments.hidden_size + 16);
  // The choice ignores the number of threads, so that the result does too.
  if (batch == 1 && arguments.hidden_size % kPanelWidth == 0 && step_cost < 2 * kMinThreadWork) {
    kernels_of(arguments.cell).run_lone_sequence(arguments);
    return;
  }
  const Index step_threads = useful_threads(context, step_cost);
  Partition rows = partition(batch, 1, kMaxBlockRows);
  // Threads that own sequences never wait for each other, but each reads all the weights. So a
  // large layer with a small batch shares out the weights instead, and meets at every step.
  if (step_threads > 1 && batch < step_threads * kTileRows) {
    for (Index part = 0; part < rows.parts; ++part) {
      run_sequences(context, arguments, rows.begin(part), rows.begin(part + 1), step_threads);
    }
    return;
  }
  const Index threads = useful_threads(context, step_cost * static_cast<double>(arguments.steps));
  rows.parts = min(round_up(rows.parts, threads), batch);
  const auto run_part = [&](Index part, int /*thread*/) {
    run_sequences(context, arguments, rows.begin(part), rows.begin(part + 1), 1);
  };
  if (threads > 1 && rows.parts > 1) {
    context.executor().run(rows.parts, run_part);
  } else {
    for (Index part = 0; part < rows.parts; ++part) run_part(part, 0);
  }
}

}  // namespace

void recurrent(Context& context, const Recurrent& arguments) {
  const Index size = arguments.hidden_size;
  if (arguments.steps == 0 || arguments.batch == 0 || size == 0) return;
  run_batch(context, arguments);
  for (Index row = 0; row < arguments.batch; ++row) {
    const float* last = sequence_at(arguments, arguments.steps - 1, row).output;
    __builtin_memcpy(arguments.hidden + row * size, last, size * sizeof(float));
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
