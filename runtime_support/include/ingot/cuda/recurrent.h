// The time loop of a small LSTM, GRU or plain recurrent layer, in one launch.
#ifndef INGOT_CUDA_RECURRENT_H
#define INGOT_CUDA_RECURRENT_H

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cuda/frame.h>
#include <math.h>

namespace ingot::INGOT_ABI::cuda {

/// One direction of one layer. Gates are in PyTorch's order: 4 for LSTM, 3 for GRU, else 1.
struct Recurrent {
  Cell cell = Cell::kLstm;
  Index steps = 0, batch = 0;
  Index hidden_size = 0;  ///< At most 256.
  bool reverse = false;
  const float* projected = nullptr;  ///< [step, batch, gates * hidden_size]: W_ih x + b_ih.
  Index projected_step_stride = 0, projected_batch_stride = 0;
  const float* weight = nullptr;  ///< W_hh, a dense [hidden_size][gates * hidden_size].
  const float* bias = nullptr;    ///< b_hh, or null.
  float* hidden = nullptr;        ///< Dense [batch, hidden_size]: the first state in, the last out.
  float* cell_state = nullptr;    ///< As `hidden`, for LSTM only.
  float* output = nullptr;        ///< [step, batch, hidden_size].
  Index output_step_stride = 0, output_batch_stride = 0;
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {
namespace recurrent_detail {

/// A block has a thread for each gate of each unit, and at most 1024 threads.
constexpr int kMaxUnits = 256;
constexpr int kMaxColumns = 4 * kMaxUnits;

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

/// `hidden` times a column of the weights. Neighbouring threads read neighbouring columns, and four
/// sums keep several loads in flight.
__device__ __forceinline__ float times_column(const float* hidden, int units, const float* column,
                                              int columns) {
  float sums[4] = {};
  int unit = 0;
#pragma unroll 4
  for (; unit + 4 <= units; unit += 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += hidden[unit + i] * __ldg(column + (unit + i) * columns);
  }
  for (; unit < units; ++unit) sums[0] += hidden[unit] * __ldg(column + unit * columns);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// A unit's next state. `input` and `state` are at its first gate, and gates are `units` apart.
__device__ __forceinline__ float next_state(Cell cell, const float* input, const float* state,
                                            int units, float previous, float& cell_state) {
  const auto gate = [&](int number) { return input[number * units] + state[number * units]; };
  if (cell == Cell::kLstm) {
    cell_state = sigmoid(gate(1)) * cell_state + sigmoid(gate(0)) * tanhf(gate(2));
    return sigmoid(gate(3)) * tanhf(cell_state);
  }
  if (cell == Cell::kGru) {
    const float candidate = tanhf(input[2 * units] + sigmoid(gate(0)) * state[2 * units]);
    return candidate + sigmoid(gate(1)) * (previous - candidate);
  }
  if (cell == Cell::kTanh) return tanhf(gate(0));
  return gate(0) < 0 ? 0.0F : gate(0);  // Unlike fmaxf, this keeps a NaN.
}

/// A block takes a sequence through all its steps, with the state on the chip.
__global__ void __launch_bounds__(kMaxColumns, 1) run_sequences(const Recurrent layer) {
  __shared__ float hidden[kMaxUnits];
  __shared__ float input_gates[kMaxColumns];
  __shared__ float state_gates[kMaxColumns];
  await_inputs();
  const auto units = static_cast<int>(layer.hidden_size);
  const int columns = gate_count(layer.cell) * units;
  const auto thread = static_cast<int>(threadIdx.x);
  const bool has_column = thread < columns, has_unit = thread < units;
  const bool has_cell_state = has_unit && layer.cell == Cell::kLstm;
  const float bias = has_column && layer.bias != nullptr ? layer.bias[thread] : 0.0F;
  for (Index row = blockIdx.x; row < layer.batch; row += gridDim.x) {
    const Index place = row * units + thread;
    float cell_state = has_cell_state ? layer.cell_state[place] : 0.0F;
    if (has_unit) hidden[thread] = layer.hidden[place];
    for (Index done = 0; done < layer.steps; ++done) {
      const Index step = layer.reverse ? layer.steps - 1 - done : done;
      __syncthreads();
      if (has_column) {
        const float input = layer.projected[step * layer.projected_step_stride +
                                            row * layer.projected_batch_stride + thread];
        state_gates[thread] = bias + times_column(hidden, units, layer.weight + thread, columns);
        input_gates[thread] = input;
      }
      __syncthreads();
      if (!has_unit) continue;
      hidden[thread] = next_state(layer.cell, input_gates + thread, state_gates + thread, units,
                                  hidden[thread], cell_state);
      layer.output[step * layer.output_step_stride + row * layer.output_batch_stride + thread] =
          hidden[thread];
    }
    if (has_unit) layer.hidden[place] = hidden[thread];
    if (has_cell_state) layer.cell_state[place] = cell_state;
  }
}

}  // namespace recurrent_detail

inline void recurrent(Frame& call, const Recurrent& layer) {
  if (layer.steps == 0 || layer.hidden_size == 0) return;
  const Index columns = gate_count(layer.cell) * layer.hidden_size;
  const Grid grid = {layer.batch, static_cast<int>(round_up(columns, 32))};
  call.launch(recurrent_detail::run_sequences, grid, layer);
}

}  // namespace
}  // namespace ingot::INGOT_ABI::cuda

#endif
