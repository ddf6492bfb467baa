// Recurrent cells and layers.
#include <ingot/cpu/kernel_arguments.h>

#include "compiler/ir/error.h"
#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/recurrent.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

/// [batch, features] each. Only an LSTM has `memory`.
struct CellState {
  Tensor hidden, memory;
};

Cell cell_of(const Operator& op) {
  if (op.name().starts_with("lstm")) return Cell::kLstm;
  if (op.name().starts_with("gru")) return Cell::kGru;
  return op.name().starts_with("rnn_tanh") ? Cell::kTanh : Cell::kRelu;
}

/// `projected` is the input times its weight, plus its bias.
CellState advance(Builder& build, Cell cell, const Tensor& projected, const CellState& state,
                  const CellParameters& parameters) {
  const Tensor recurrent =
      linear(build, widen(state.hidden), parameters.hidden_weight, parameters.hidden_bias);
  const Shape shape = (state.memory ? state.memory : state.hidden).shape();
  const DType dtype = state.hidden.dtype();
  const auto part = [&](const Tensor& gates, int gate, const Indices& index) {
    return gates.at({index[0], gate * shape[1] + index[1]});
  };
  const auto gate = [&](const char* activation, int number, const Indices& index) {
    return function(activation, {part(projected, number, index) + part(recurrent, number, index)});
  };
  if (cell == Cell::kLstm) {
    const Tensor memory =
        build.realize({dtype, shape, [&](const Indices& index) {
                         return gate("sigmoid", 1, index) * state.memory.at(index) +
                                gate("sigmoid", 0, index) * gate("tanh", 2, index);
                       }});
    const Tensor hidden(dtype, shape, [&](const Indices& index) {
      return gate("sigmoid", 3, index) * function("tanh", {memory.at(index)});
    });
    return {parameters.projection ? linear(build, hidden, parameters.projection, {}) : hidden,
            memory};
  }
  return {{dtype, shape, [&](const Indices& index) {
             if (cell == Cell::kTanh) return gate("tanh", 0, index);
             if (cell == Cell::kRelu)
               return maximum(projected.at(index) + recurrent.at(index),
                              constant(recurrent.dtype(), 0));
             const Expr candidate =
                 function("tanh", {part(projected, 2, index) +
                                   gate("sigmoid", 0, index) * part(recurrent, 2, index)});
             return (state.hidden.at(index) - candidate) * gate("sigmoid", 1, index) + candidate;
           }}};
}

Results lower_cell(Operator& op) {
  const Cell cell = cell_of(op);
  const std::vector<Tensor> given =
      cell == Cell::kLstm ? op.tensors("hx") : std::vector{op.tensor("hx"), Tensor()};
  const Tensor projected =
      linear(op.build, widen(op.self()), op.tensor("w_ih"), op.optional_tensor("b_ih"));
  const CellState next =
      advance(op.build, cell, projected, {op.build.reused(given.at(0)), given.at(1)},
              {.hidden_weight = op.tensor("w_hh"), .hidden_bias = op.optional_tensor("b_hh")});
  return {next.hidden, next.memory};
}

void sweep_in_steps(Builder& build, const Sweep& sweep) {
  const Symbol counter = Symbol::counter("step");
  const Sym steps = sweep.output.shape[0],
            step = sweep.is_reversed ? steps - 1 - counter : Sym(counter);
  Steps body = build.capture([&] {
    const CellState next =
        advance(build, sweep.cell, select(sweep.projected.tensor(), 0, step),
                {sweep.hidden.tensor(), sweep.memory.buffer ? sweep.memory.tensor() : Tensor()},
                sweep.parameters);
    const Tensor hidden = build.realize(next.hidden);
    build.assign(sweep.output.narrow(0, step, 1), unsqueeze(hidden, 0));
    build.assign(sweep.hidden, hidden);
    if (next.memory) build.assign(sweep.memory, next.memory);
  });
  build.add(Repeat{counter, {}, less(counter, steps), std::move(body)});
}

CellParameters parameters_of(Operator& op, int sweep, int sweeps) {
  const std::vector<Tensor> all = op.tensors("params");
  const auto count = std::ssize(all) / sweeps;
  const auto at = [&](std::ptrdiff_t k) { return op.build.reused(all.at(sweep * count + k)); };
  CellParameters parameters{at(0), at(1)};
  if (op.flag("has_biases")) {
    parameters.input_bias = at(2);
    parameters.hidden_bias = at(3);
  }
  if (count % 2 == 1) parameters.projection = at(count - 1);
  return parameters;
}

/// PyTorch 2.11 traces an LSTM as if its last states had four dimensions, and all that uses them
/// is then traced on shapes that eager never has.
void refuse_misshapen_states(const Operator& op) {
  for (const int state : {1, 2}) {
    if (state < std::ssize(op.node.results) && op.is_used(state) && op.shape(state).size() == 4) {
      throw UserError(
          "the archive has the wrong shape for the last state of an LSTM, as PyTorch 2.11 records "
          "it for a batch of several: export with PyTorch 2.13 or later");
    }
  }
}

Results lower_layers(Operator& op) {
  Builder& build = op.build;
  if (op.flag("train") && op.real("dropout") != 0)
    decline("dropout between layers is not supported: export in eval mode");
  refuse_misshapen_states(op);
  const Cell cell = cell_of(op);
  const int layers = static_cast<int>(op.integer("num_layers")),
            directions = op.flag("bidirectional") ? 2 : 1;
  // The kernels update these from the first state to the last.
  std::vector<Strided> states;
  for (const Tensor& initial :
       cell == Cell::kLstm ? op.tensors("hx") : std::vector{op.tensor("hx")}) {
    build.assign(
        states.emplace_back(build.allocate(compute_type(initial.dtype()), initial.shape())),
        initial);
  }
  const auto state_of = [&](std::size_t which, int sweep) {
    if (which >= states.size()) return Strided();
    const Strided all = states[which].narrow(0, sweep, 1);
    return Strided{all.buffer, all.offset, without(all.shape, 0), without(all.strides, 0)};
  };
  const auto steps_first = [&](Strided view) {
    if (!op.flag("batch_first")) return view;
    std::swap(view.shape[0], view.shape[1]);
    std::swap(view.strides[0], view.strides[1]);
    return view;
  };

  Tensor sequence = widen(op.self());
  const Sym size = states[0].shape[2];
  build.require_equal(sequence.size(op.flag("batch_first") ? 0 : 1), states[0].shape[1],
                      "the state must have the input's batch size");
  for (int layer = 0; layer < layers; ++layer) {
    const Strided output =
        build.allocate(sequence.dtype(), with(sequence.shape(), 2, directions * size));
    for (int direction = 0; direction < directions; ++direction) {
      const int number = layer * directions + direction;
      const CellParameters parameters = parameters_of(op, number, layers * directions);
      const Strided projected = build.with_unit_stride(
          linear(build, sequence, parameters.input_weight, parameters.input_bias), 2);
      const Sweep sweep{cell,
                        parameters,
                        direction == 1,
                        steps_first(projected),
                        steps_first(output.narrow(2, direction * size, size)),
                        state_of(0, number),
                        state_of(1, number)};
      const bool is_plain = suits_kernels(sequence) && !parameters.projection;
      if (!is_plain || !try_kernel(build, &KernelChoices::recurrent, sweep))
        sweep_in_steps(build, sweep);
    }
    sequence = output.tensor();
  }
  // One that is not used may have been recorded in any shape.
  const auto last = [&](int state) {
    return state < std::ssize(states) && op.is_used(state + 1) ? states[state].tensor() : Tensor();
  };
  return {sequence, last(0), last(1)};
}

}  // namespace

void call_recurrent(Builder& build, const Sweep& sweep,
                    const std::function<void(Recurrent&, const Tensor&)>& place) {
  const Strided &projected = sweep.projected, &output = sweep.output;
  const Tensor weight = transpose(widen(sweep.parameters.hidden_weight), 0, 1);
  choose_precision(build, weight, Precision::kFloat32, "recurrent");
  Recurrent kernel{.cell = sweep.cell,
                   .steps = output.shape[0],
                   .batch = output.shape[1],
                   .hidden_size = output.shape[2],
                   .is_reversed = sweep.is_reversed,
                   .projected = {projected.reading(), projected.strides[0], projected.strides[1]},
                   .hidden = sweep.hidden.updating(),
                   .output = {output.writing(), output.strides[0], output.strides[1]}};
  place(kernel, weight);
  if (const Tensor& bias = sweep.parameters.hidden_bias)
    kernel.bias = build.dense(widen(bias)).reading();
  if (sweep.memory.buffer) kernel.cell_state = sweep.memory.updating();
  build.call(kernel);
}

void add_recurrent_rules(OperatorTable& table) {
  table.add("lstm.input gru.input rnn_tanh.input rnn_relu.input", lower_layers);
  table.add("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", lower_cell);
}

}  // namespace ingot::compiler
