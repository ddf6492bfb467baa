// Attention and recurrent layers against plain loops, at awkward sizes, strides and alignments.
#include <ingot/cuda/attention.h>
#include <ingot/cuda/recurrent.h>

#include "kernel_rig.h"

namespace {

using ingot::Cell;
using ingot::HeadStrides;

enum class Mask { kNone, kKeep, kAdditive };

struct Heads {
  Index batch, heads, key_heads, queries, keys, head_size, value_size;
  bool causal = false;
  Mask mask = Mask::kNone;
  Index skew = 0;
  bool has_nan = false;
};

/// Token-major, as after a projection, with `padding` elements after each head.
HeadStrides strides_for(Index heads, Index rows, Index size, Index padding) {
  return {rows * heads * (size + padding), size + padding, heads * (size + padding)};
}

Index offset(HeadStrides strides, Index batch, Index head, Index row) {
  return batch * strides.batch + head * strides.head + row * strides.row;
}

/// Row 0 is wholly masked and row 1 in its first 70 keys. `hidden` is what a masked key gets.
template <typename T>
std::vector<T> make_mask(const Heads& h, std::vector<T> mask, T hidden) {
  const auto chances = random_values<float>(static_cast<Index>(mask.size()));
  for (Index i = 0; i < static_cast<Index>(mask.size()); ++i) {
    const Index query = i / h.keys % h.queries;
    const bool is_forced = h.queries > 1 && (query == 0 || (query == 1 && i % h.keys < 70));
    if (is_forced || chances[i] < -0.5F) mask[i] = hidden;
  }
  return mask;
}

/// One row of the output. The operands of `a` are on the host.
template <typename T>
void attend(const ingot::cuda::Attention<T>& a, Index batch, Index head, Index row,
            double* output) {
  const Index key_head = head / (a.heads / a.key_heads);
  std::vector<double> sums(a.value_size);
  double total = 0;
  for (Index key = 0; key < (a.causal ? ingot::min(a.keys, row + 1) : a.keys); ++key) {
    const Index place = offset(a.mask_strides, batch, head, row) + key;
    if (a.keep_mask != nullptr && !a.keep_mask[place]) continue;
    const T* q = a.query + offset(a.query_strides, batch, head, row);
    const T* k = a.key + offset(a.key_strides, batch, key_head, key);
    const T* v = a.value + offset(a.value_strides, batch, key_head, key);
    double score = a.additive_mask == nullptr ? 0 : widen(a.additive_mask[place]);
    for (Index i = 0; i < a.head_size; ++i) score += a.scale * widen(q[i]) * widen(k[i]);
    const double weight = std::exp(score);
    total += weight;
    for (Index i = 0; i < a.value_size; ++i) sums[i] += weight * widen(v[i]);
  }
  for (Index i = 0; i < a.value_size; ++i) output[i] = total == 0 ? 0 : sums[i] / total;
}

template <typename T = float>
void check_attention(const Heads& h) {
  ingot::cuda::Attention<T> a = {h.batch,     h.heads,      h.key_heads, h.queries, h.keys,
                                 h.head_size, h.value_size, 0.4F,        h.causal};
  a.query_strides = strides_for(h.heads, h.queries, h.head_size, 8);
  a.key_strides = strides_for(h.key_heads, h.keys, h.head_size, 0);
  a.value_strides = strides_for(h.key_heads, h.keys, h.value_size, 0);
  a.output_strides = strides_for(h.heads, h.queries, h.value_size, 8);
  a.mask_strides = {0, h.queries * h.keys, h.keys};
  auto query = random_values<T>(h.batch * a.query_strides.batch, 2);
  if (h.has_nan) query[offset(a.query_strides, 0, 0, h.queries - 1)] = narrow<T>(NAN);
  const auto key = random_values<T>(h.batch * a.key_strides.batch);
  const auto value = random_values<T>(h.batch * a.value_strides.batch);
  const auto before = random_values<T>(h.batch * a.output_strides.batch);
  const Index mask_size = h.heads * h.queries * h.keys;
  const auto keep = make_mask(h, std::vector<char>(mask_size, 1), char{0});
  const auto additive = make_mask(h, random_values<T>(mask_size), narrow<T>(-INFINITY));
  const auto point_at = [&](const T* q, const T* k, const T* v, const char* kept, const T* added) {
    a.query = q, a.key = k, a.value = v;
    if (h.mask == Mask::kKeep) a.keep_mask = reinterpret_cast<const bool*>(kept);
    if (h.mask == Mask::kAdditive) a.additive_mask = added;
  };

  point_at(query.data(), key.data(), value.data(), keep.data(), additive.data());
  std::vector<double> expected = widen(before);  // The padding must stay as it is.
  for (Index i = 0; i < h.batch * h.heads * h.queries; ++i) {
    const Index row = i % h.queries, head = i / h.queries % h.heads,
                batch = i / h.queries / h.heads;
    attend(a, batch, head, row, &expected[offset(a.output_strides, batch, head, row)]);
  }

  const DeviceArray q(query, h.skew), k(key), v(value), added(additive), output(before);
  const DeviceArray kept(keep);
  point_at(q.data(), k.data(), v.data(), kept.data(), added.data());
  a.output = output.data();
  run_step([&](ingot::cuda::Frame& call) {
    using ingot::cuda::attention;
    const Index size = ingot::max(h.head_size, h.value_size);
    (size <= 32    ? attention<32, 32, T>
     : size <= 128 ? attention<128, 128, T>
                   : attention<256, 256, T>)(call, a);
  });
  require_close(output.values(), expected);
}

void attention_sizes() {
  check_attention({2, 1, 1, 19, 70, 8, 12});
  check_attention({1, 1, 1, 67, 5, 3, 5});
  check_attention({1, 1, 1, 18, 17, 8, 8, false, Mask::kNone, 1});
  check_attention({1, 1, 1, 17, 9, 68, 100});
  check_attention({1, 1, 1, 33, 3, 131, 253});
  check_attention({1, 1, 1, 17, 2, 256, 256});
  check_attention({1, 6, 2, 7, 6, 4, 4});
  check_attention({1, 1, 1, 17, 0, 4, 4});
  check_attention({1, 1, 1, 17, 3, 0, 4});
  check_attention({0, 1, 1, 1, 1, 4, 4});
}

void attention_masks() {
  for (const Mask mask : {Mask::kKeep, Mask::kAdditive}) {
    check_attention({2, 2, 1, 9, 75, 4, 4, false, mask});
    check_attention({1, 2, 1, 9, 5, 4, 4, true, mask});
  }
  check_attention({1, 1, 1, 70, 90, 4, 4, true});
  check_attention({1, 1, 1, 17, 70, 4, 4, false, Mask::kNone, 0, true});
}

/// Few rows over many keys, which several blocks share.
void attention_runs() {
  check_attention({2, 4, 2, 1, 300, 8, 68});
  check_attention({1, 1, 1, 3, 260, 4, 4, false, Mask::kKeep});
  check_attention({1, 1, 1, 2, 260, 4, 4, false, Mask::kNone, 0, true});
  check_attention({1, 1, 1, 17, 260, 4, 4, false, Mask::kAdditive});
  check_attention({1, 1, 1, 257, 300, 4, 4, true});
}

void attention_types() {
  check_attention<ingot::Half>({1, 2, 1, 9, 20, 8, 12, false, Mask::kAdditive});
  check_attention<ingot::BFloat16>({1, 2, 1, 70, 150, 8, 72, false, Mask::kKeep});
  check_attention<ingot::BFloat16>({1, 2, 1, 9, 20, 7, 5, true});
  check_attention<ingot::Half>({1, 1, 1, 1, 260, 8, 8});
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// `x` is W_ih x + b_ih and `h` is W_hh h + b_hh, each for the unit's gates.
double next_state(Cell cell, const double* x, const double* h, double previous, double& c) {
  switch (cell) {
    case Cell::kLstm:
      c = sigmoid(x[1] + h[1]) * c + sigmoid(x[0] + h[0]) * std::tanh(x[2] + h[2]);
      return sigmoid(x[3] + h[3]) * std::tanh(c);
    case Cell::kGru: {
      const double z = sigmoid(x[1] + h[1]);
      return (1 - z) * std::tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]) + z * previous;
    }
    case Cell::kTanh:
      return std::tanh(x[0] + h[0]);
    default:
      return std::fmax(x[0] + h[0], 0);
  }
}

void check_recurrent(ingot::cuda::Recurrent r, bool has_bias) {
  const Index size = r.hidden_size;
  const Index gates = r.cell == Cell::kLstm ? 4 : r.cell == Cell::kGru ? 3 : 1;
  r.projected_step_stride = gates * size + 1;  // Batch first.
  r.projected_batch_stride = r.steps * r.projected_step_stride;
  r.output_batch_stride = 2 * size;  // As one of two directions.
  r.output_step_stride = r.batch * r.output_batch_stride;
  const auto projected = random_values<float>(r.batch * r.projected_batch_stride);
  const auto weight = random_values<float>(size * gates * size, 1 / std::sqrt(size + 1.0));
  const auto bias = random_values<float>(gates * size, has_bias ? 1 : 0);
  const auto hidden = random_values<float>(r.batch * size),
             cell = random_values<float>(r.batch * size);
  const auto before = random_values<float>(r.steps * r.output_step_stride);

  std::vector<double> last_hidden = widen(hidden), last_cell = widen(cell), all = widen(before);
  for (Index done = 0; done < r.steps; ++done) {
    const Index step = r.reverse ? r.steps - 1 - done : done;
    const std::vector<double> previous = last_hidden;
    for (Index place = 0; place < r.batch * size; ++place) {
      const Index row = place / size, unit = place % size;
      double x[4] = {}, h[4] = {};
      for (Index gate = 0, column = unit; gate < gates; ++gate, column += size) {
        x[gate] =
            projected[step * r.projected_step_stride + row * r.projected_batch_stride + column];
        h[gate] = bias[column];
        for (Index i = 0; i < size; ++i) {
          h[gate] += previous[row * size + i] * weight[i * gates * size + column];
        }
      }
      last_hidden[place] = next_state(r.cell, x, h, previous[place], last_cell[place]);
      all[step * r.output_step_stride + row * r.output_batch_stride + unit] = last_hidden[place];
    }
  }

  const DeviceArray p(projected), w(weight), b(bias), h(hidden), c(cell), output(before);
  r.projected = p.data(), r.weight = w.data(), r.hidden = h.data(), r.output = output.data();
  if (has_bias) r.bias = b.data();
  if (r.cell == Cell::kLstm) r.cell_state = c.data();
  run_step([&](ingot::cuda::Frame& call) { ingot::cuda::recurrent(call, r); });
  require_close(output.values(), all);
  require_close(h.values(), last_hidden);
  require_close(c.values(), last_cell);
}

void recurrent_layers() {
  for (const Cell cell : {Cell::kLstm, Cell::kGru, Cell::kTanh, Cell::kRelu}) {
    check_recurrent({cell, 5, 3, 37, false}, true);
    check_recurrent({cell, 3, 2, 1, true}, false);
    check_recurrent({cell, 0, 2, 4}, true);
    check_recurrent({cell, 2, 0, 4}, true);
  }
  check_recurrent({Cell::kLstm, 2, 1, 256, true}, true);
}

}  // namespace

int main(int, char** arguments) {
  return run_test(arguments[1], {{"attention_sizes", attention_sizes},
                                 {"attention_masks", attention_masks},
                                 {"attention_runs", attention_runs},
                                 {"attention_types", attention_types},
                                 {"recurrent_layers", recurrent_layers}});
}
