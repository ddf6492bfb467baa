// The time loop of LSTM, GRU and plain recurrent layers.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/recurrent.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_TARGET_NAMESPACE {
namespace {

Index gate_columns(const Recurrent& layer) {
  const Index gates = layer.cell == Cell::kLstm ? 4 : layer.cell == Cell::kGru ? 3 : 1;
  return gates * layer.hidden_size;
}

/// One sequence at one step.
struct Sequence {
  const float* projected;
  float* gates;  ///< W_hh h.
  const float* bias;
  float* hidden;
  float* cell_state;
  float* output;
  Index size;
};

/// W_hh h + b_hh for `count` units from `column`.
INGOT_INLINE Vec from_state(const Sequence& s, Index column, Index count) {
  const Vec product = load(s.gates + column, count);
  return s.bias == nullptr ? product : product + load(s.bias + column, count);
}

INGOT_INLINE Vec gate_input(const Sequence& s, Index column, Index count) {
  return from_state(s, column, count) + load(s.projected + column, count);
}

INGOT_INLINE void emit(const Sequence& s, Index unit, Vec hidden) {
  store(s.hidden + unit, hidden, s.size - unit);
  store(s.output + unit, hidden, s.size - unit);
}

// The cells go in several short loops, whose iterations the processor can overlap, and keep the
// activated gates in place between them. One long loop would wait on each function's latency.

INGOT_INLINE void sigmoid_in_place(const Sequence& s, Index begin, Index end) {
  for (Index j = begin; j < end; j += kLanes) {
    store(s.gates + j, sigmoid(gate_input(s, j, end - j)), end - j);
  }
}

void update_lstm(const Sequence s) {
  const Index size = s.size;
  sigmoid_in_place(s, 0, 2 * size);
  for (Index j = 0; j < size; j += kLanes) {
    const Index count = size - j;
    const Vec kept = load(s.gates + size + j, count) * load(s.cell_state + j, count);
    const Vec candidate = tanh(gate_input(s, 2 * size + j, count));
    store(s.cell_state + j, fma(load(s.gates + j, count), candidate, kept), count);
  }
  for (Index j = 0; j < size; j += kLanes) {
    const Vec gate = sigmoid(gate_input(s, 3 * size + j, size - j));
    emit(s, j, gate * tanh(load(s.cell_state + j, size - j)));
  }
}

void update_gru(const Sequence s) {
  const Index size = s.size;
  sigmoid_in_place(s, 0, 2 * size);
  for (Index j = 0; j < size; j += kLanes) {
    const Index count = size - j;
    const Vec candidate = tanh(fma(load(s.gates + j, count), from_state(s, 2 * size + j, count),
                                   load(s.projected + 2 * size + j, count)));
    const Vec update = load(s.gates + size + j, count);
    emit(s, j, fma(update, load(s.hidden + j, count) - candidate, candidate));
  }
}

void update_plain(const Sequence s, Cell cell) {
  for (Index j = 0; j < s.size; j += kLanes) {
    const Vec x = gate_input(s, j, s.size - j);
    emit(s, j, cell == Cell::kTanh ? tanh(x) : clamp_min(x, Vec{}));
  }
}

void update(const Recurrent& layer, Index step, Index row, Index gate_stride) {
  const Index size = layer.hidden_size;
  const Sequence sequence{
      layer.projected + step * layer.projected_step_stride + row * layer.projected_batch_stride,
      layer.gates + row * gate_stride,
      layer.bias,
      layer.hidden + row * size,
      layer.cell == Cell::kLstm ? layer.cell_state + row * size : nullptr,
      layer.output + step * layer.output_step_stride + row * layer.output_batch_stride,
      size};
  if (layer.cell == Cell::kLstm) {
    update_lstm(sequence);
  } else if (layer.cell == Cell::kGru) {
    update_gru(sequence);
  } else {
    update_plain(sequence, layer.cell);
  }
}

/// Takes sequences [begin, end) through every step, sharing each product among `threads`.
void run_sequences(Context& context, const Recurrent& layer, Index begin, Index end,
                   Index threads) {
  const float* states[kMaxBlockRows];
  list_rows(states, end - begin, layer.hidden + begin * layer.hidden_size, layer.hidden_size);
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
  const auto multiply_share = [&](Index part, int /*thread*/) {
    Product share = product;
    share.panels = panels.begin(part + 1) - panels.begin(part);
    share.b += panels.begin(part) * product.panel_stride;
    share.c += panels.begin(part) * kPanelWidth;
    multiply(share);
  };
  for (Index done = 0; done < layer.steps; ++done) {
    if (panels.parts == 1) {
      multiply(product);
    } else {
      context.executor().run(panels.parts, multiply_share);
    }
    const Index step = layer.reverse ? layer.steps - 1 - done : done;
    for (Index row = begin; row < end; ++row) update(layer, step, row, product.c_row_stride);
  }
}

}  // namespace

void recurrent(Context& context, const Recurrent& arguments) {
  const Index batch = arguments.batch;
  if (batch == 0 || arguments.hidden_size == 0) return;
  const auto step_cost = static_cast<double>(max(batch, 4) * gate_columns(arguments)) *
                         static_cast<double>(arguments.hidden_size + 16);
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

}  // namespace ingot::INGOT_TARGET_NAMESPACE
#endif
