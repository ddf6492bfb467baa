// Normalization, softmax, attention and recurrent layers against plain loops.
#include <algorithm>
#include <array>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>

#include "kernel_rig.h"

namespace ingot::testing {
namespace {

constexpr std::array<std::array<Index, 2>, 9> kRowShapes{
    {{0, 5}, {3, 0}, {2, 1}, {5, 7}, {700, 16}, {33, 97}, {130, 768}, {3, 5000}, {2, 140001}}};

void softmax_in_place(std::span<double> row, bool logarithm) {
  double largest = -INFINITY;
  double sum = 0;
  for (const double x : row) largest = std::max(largest, x);
  for (const double x : row) sum += std::exp(x - largest);
  for (double& x : row) x = logarithm ? x - largest - std::log(sum) : std::exp(x - largest) / sum;
}

void check_softmax(const Floats& input, Index rows, Index columns, bool logarithm) {
  CAPTURE(rows, columns, logarithm);
  std::vector<double> expected(input.data(), input.data() + rows * columns);
  for (Index i = 0; i < rows; ++i) {
    softmax_in_place(std::span(expected).subspan(i * columns, columns), logarithm);
  }
  const double tolerance = logarithm ? 2e-6 : 2e-6 / static_cast<double>(max(columns, 1));
  check_matrix(expected, columns, tolerance, [&](auto& kernels, auto& context, auto epilogue) {
    kernels.softmax(context, {rows, columns, input.data(), columns, logarithm}, epilogue);
  });
}

TEST_CASE("softmax is right for any length of row") {
  for (const bool logarithm : {false, true}) {
    for (const auto [rows, columns] : kRowShapes) {
      check_softmax(Floats(rows * columns), rows, columns, logarithm);
    }
  }
}

TEST_CASE("softmax treats huge and non-finite values as PyTorch does") {
  const Floats input({1e30F, 1e30F, -INFINITY, -INFINITY, -INFINITY, -INFINITY, 1, NAN, 2, INFINITY,
                      0, 1, -1000, -1001, -1002});
  check_softmax(input, 5, 3, false);
  check_softmax(input, 5, 3, true);
}

TEST_CASE("layer norm is right for any length of row, however large its mean") {
  for (const float mean : {0.0F, 1000.0F}) {
    for (const auto& shape : kRowShapes) {
      const Index rows = shape[0];
      const Index columns = shape[1];
      CAPTURE(mean, rows, columns);
      const Index stride = columns + 2;
      const Floats input(max(rows * stride - 2, 0));
      std::vector<double> expected;
      for (Index i = 0; i < rows; ++i) {
        const std::span row(input.data() + i * stride, columns);
        double center = 0;
        double variance = 0;
        for (float& x : row) center += double{x += mean} / columns;
        for (const float x : row) variance += (x - center) * (x - center) / columns;
        for (const float x : row) expected.push_back((x - center) / std::sqrt(variance + 1e-5));
      }
      check_matrix(expected, columns, 2e-6, [&](auto& kernels, auto& context, auto epilogue) {
        kernels.layer_norm(context, {rows, columns, input.data(), stride, 1e-5F}, epilogue);
      });
    }
  }
}

const float* row_of(const float* values, const HeadStrides& strides, Index batch, Index head,
                    Index row) {
  return values + batch * strides.batch + head * strides.head + row * strides.row;
}

enum class Masking { kNone, kCausal, kLimits, kScattered, kBias, kWindow, kLowest, kLowestLimits };

/// Some are not positive, and some beyond the last key.
Index key_limit(Index batch, Index head, Index query) {
  return query == 1 ? -batch : 1 + 5 * query + 3 * head + 900 * batch + (query == 2 ? 300 : 20);
}

/// Each mask hides every key from the second query.
float masked(Masking masking, float score, Index batch, Index head, Index query, Index key) {
  const bool is_scattered = (batch + head + 3 * query + 7 * key) % 5 != 0 && key / 40 % 3 != 2;
  const bool is_near = std::abs(3 * query + 100 * head - key) < 60;
  const float hidden = masking >= Masking::kLowest ? -FLT_MAX : -INFINITY;
  if (masking <= Masking::kCausal) return score;
  if (query == 1) return score + hidden;
  if (masking == Masking::kLimits || masking == Masking::kLowestLimits)
    return score + (key < key_limit(batch, head, query) ? 0 : hidden);
  if (masking == Masking::kScattered) return is_scattered ? score : hidden;
  if (masking == Masking::kBias)
    return score + (is_scattered ? static_cast<float>(key % 512) / 64 : hidden);
  return score + (is_near ? 0 : hidden);
}

void mask_block(const Attention& a, Masking masking, const ScoreBlock& block) {
  const Index group = a.heads / a.key_heads;
  for (Index row = block.row_begin; row < block.row_end; ++row) {
    const Index family = row / group / a.queries;
    for (Index key = block.column_begin; key < block.column_end; ++key) {
      float& score = block.row(row)[key - block.column_begin];
      score = masked(masking, score, family / a.key_heads,
                     family % a.key_heads * group + row % group, row / group % a.queries, key);
    }
  }
}

/// Appends one row of output.
void attend(const Attention& a, Masking masking, Index batch, Index query, Index head,
            std::vector<double>& output) {
  const Index key_head = head / (a.heads / a.key_heads);
  const float* features = row_of(a.query, a.query_strides, batch, head, query);
  std::vector<double> scores(a.keys);
  for (Index j = 0; j < a.keys; ++j) {
    const float* key = row_of(a.key, a.key_strides, batch, key_head, j);
    double score = 0;
    for (Index p = 0; p < a.head_size; ++p) score += double{features[p]} * key[p];
    score = masked(masking, static_cast<float>(score * a.scale), batch, head, query, j);
    scores[j] = a.causal && j > query ? -INFINITY : score;
  }
  const bool hidden = std::ranges::all_of(scores, [](double x) { return x == -INFINITY; });
  softmax_in_place(scores, false);
  output.resize(output.size() + a.value_size);
  double* sums = output.data() + output.size() - a.value_size;
  for (Index j = 0; j < a.keys && !hidden; ++j) {
    const float* value = row_of(a.value, a.value_strides, batch, key_head, j);
    for (Index p = 0; p < a.value_size; ++p) sums[p] += scores[j] * value[p];
  }
}

void check_attention(Attention a, Masking masking) {
  CAPTURE(a.batch, a.heads, a.key_heads, a.queries, a.keys, a.head_size, a.value_size, masking);
  const Floats query(a.batch * a.heads * a.queries * a.head_size);
  const Floats key(a.batch * a.key_heads * a.keys * a.head_size);
  const Floats value(a.batch * a.key_heads * a.keys * a.value_size);
  const auto token_major = [](Index heads, Index rows, Index size) {
    return HeadStrides{rows * heads * size, size, heads * size};
  };
  a.query = query.data();
  a.key = key.data();
  a.value = value.data();
  a.query_strides = token_major(a.heads, a.queries, a.head_size);
  a.key_strides = token_major(a.key_heads, a.keys, a.head_size);
  a.value_strides = {a.key_heads * a.keys * a.value_size, a.keys * a.value_size, a.value_size};
  a.output_strides = token_major(a.heads, a.queries, a.value_size);
  a.scale = 6 / std::sqrt(static_cast<float>(a.head_size + 1));
  a.causal = masking == Masking::kCausal;
  std::vector<Index> limits;
  const Index group = a.heads / a.key_heads;
  for (Index row = 0; row < a.batch * a.heads * a.queries; ++row) {
    const Index family = row / group / a.queries;
    limits.push_back(key_limit(family / a.key_heads, family % a.key_heads * group + row % group,
                               row / group % a.queries));
  }
  if (masking == Masking::kLimits || masking == Masking::kLowestLimits)
    a.key_limits = limits.data();

  std::vector<double> expected;
  for (Index row = 0; row < a.batch * a.queries * a.heads; ++row) {
    attend(a, masking, row / a.heads / a.queries, row / a.heads % a.queries, row % a.heads,
           expected);
  }
  check_values(expected, 1e-5, [&](const Kernels& kernels, Context& context) {
    const Floats output(std::ssize(expected));
    a.output = output.data();
    if (masking <= Masking::kLimits) {
      kernels.attention(context, a);
    } else {
      kernels.masked_attention(context, a,
                               [&](const ScoreBlock& block) { mask_block(a, masking, block); });
    }
    return output.copy();
  });
}

TEST_CASE("attention is right for every mask, grouping and size") {
  for (const Masking masking :
       {Masking::kNone, Masking::kCausal, Masking::kScattered, Masking::kBias, Masking::kWindow,
        Masking::kLowest, Masking::kLimits, Masking::kLowestLimits}) {
    check_attention({2, 3, 3, 37, 41, 32, 32}, masking);
    check_attention({1, 6, 2, 64, 64, 64, 64}, masking);
    check_attention({1, 1, 1, 410, 430, 9, 5}, masking);
    check_attention({2, 2, 2, 1, 500, 24, 70}, masking);
    check_attention({1, 4, 2, 1, 33, 64, 64}, masking);
    check_attention({1, 8, 1, 1, 300, 16, 16}, masking);
    check_attention({2, 2, 1, 1, 2100, 20, 70}, masking);
    check_attention({1, 6, 2, 3, 3100, 8, 8}, masking);
    check_attention({1, 2, 1, 30, 7, 3, 17}, masking);
    check_attention({1, 1, 1, 70, 70, kMaxHeadSize, kMaxHeadSize}, masking);
    check_attention({1, 1, 1, 1, 1, 1, 1}, masking);
    check_attention({1, 2, 2, 20, 0, 8, 8}, masking);
    check_attention({1, 2, 2, 20, 5, 0, 8}, masking);
    check_attention({1, 2, 2, 0, 5, 8, 8}, masking);
    check_attention({0, 2, 2, 5, 5, 8, 8}, masking);
  }
}

TEST_CASE("attention passes NaN on, and gives it for a hidden row if asked to") {
  constexpr Index kRows = 20;
  const Floats query(kRows);
  const Floats key({1, 1});
  const Floats value({3, 5});
  query[2] = NAN;
  for (const Index queries : {Index{3}, kRows}) {
    std::vector<double> expected(queries, 4);
    expected[1] = expected[2] = NAN;
    check_values(expected, 1e-6, [&](const Kernels& kernels, Context& context) {
      std::vector<float> output(queries);
      Attention a{1, 1, 1, queries, 2, 1, 1, 1, false, query.data(), key.data(), value.data()};
      a.output = output.data();
      a.query_strides = a.key_strides = a.value_strides = a.output_strides = {0, 0, 1};
      a.hidden_rows_are_nan = true;
      kernels.masked_attention(
          context, a, [&](const ScoreBlock& block) { mask_block(a, Masking::kWindow, block); });
      return output;
    });
  }
}

TEST_CASE("attention computes few of the scores that a window hides") {
  constexpr Index kTokens = 1000;
  const Floats ones(std::vector<float>(kTokens, 1));
  for (const float hidden : {-INFINITY, -FLT_MAX}) {
    check_values(std::vector<double>(kTokens, 1), 1e-6,
                 [&](const Kernels& kernels, Context& context) {
                   std::vector<float> output(kTokens);
                   Attention a{1, 1, 1,     kTokens,     kTokens,     1,
                               1, 1, false, ones.data(), ones.data(), ones.data()};
                   a.output = output.data();
                   a.query_strides = a.key_strides = a.value_strides = a.output_strides = {0, 0, 1};
                   std::atomic<Index> computed = 0;
                   kernels.masked_attention(context, a, [&](const ScoreBlock& block) {
                     for (Index row = block.row_begin; row < block.row_end; ++row) {
                       if (*block.row(row) == 1) computed += block.column_end - block.column_begin;
                       for (Index key = block.column_begin; key < block.column_end; ++key)
                         block.row(row)[key - block.column_begin] +=
                             key <= row && row - key < 50 ? 0 : hidden;
                     }
                   });
                   CHECK(computed < kTokens * 100);
                   return output;
                 });
  }
}

TEST_CASE("one query computes few of the scores that a finite mask hides") {
  constexpr Index kKeys = 4000;
  const Floats ones(std::vector<float>(kKeys, 1));
  check_values(std::vector<double>{1}, 1e-6, [&](const Kernels& kernels, Context& context) {
    std::vector<float> output(1);
    Attention a{1, 1, 1, 1, kKeys, 1, 1, 1, false, ones.data(), ones.data(), ones.data()};
    a.output = output.data();
    a.query_strides = a.key_strides = a.value_strides = a.output_strides = {0, 0, 1};
    std::atomic<Index> computed = 0;
    kernels.masked_attention(context, a, [&](const ScoreBlock& block) {
      if (*block.row(0) == 1) computed += block.column_end - block.column_begin;
      for (Index key = block.column_begin; key < block.column_end; ++key)
        block.row(0)[key - block.column_begin] += key < 10 ? 0 : -FLT_MAX;
    });
    CHECK(computed < 100);
    return output;
  });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// One unit's next state, from its gates' parts `x` (input) and `h` (state), each `size` apart.
double next_hidden(Cell kind, const float* x, const double* h, Index size, double hidden,
                   double& cell) {
  const auto gate = [&](Index index) { return x[index * size] + h[index * size]; };
  if (kind == Cell::kTanh) return std::tanh(gate(0));
  if (kind == Cell::kRelu) return std::max(gate(0), 0.0);
  if (kind == Cell::kGru) {
    const double candidate = std::tanh(x[2 * size] + sigmoid(gate(0)) * h[2 * size]);
    return candidate + sigmoid(gate(1)) * (hidden - candidate);
  }
  cell = sigmoid(gate(1)) * cell + sigmoid(gate(0)) * std::tanh(gate(2));
  return sigmoid(gate(3)) * std::tanh(cell);
}

/// The output, then the last hidden state, then the last cell state.
std::vector<double> recur(const Recurrent& r, Index columns, const float* weight) {
  const Index size = r.hidden_size;
  std::vector<double> result(r.steps * r.batch * size);
  std::vector<double> hidden(r.hidden, r.hidden + r.batch * size);
  std::vector<double> cell(r.cell_state, r.cell_state + r.batch * size);
  for (Index done = 0; done < r.steps * r.batch; ++done) {
    const Index row = done % r.batch;
    const Index step = r.reverse ? r.steps - 1 - done / r.batch : done / r.batch;
    std::vector<double> gates(columns);
    for (Index j = 0; j < columns; ++j) {
      double sum = r.bias == nullptr ? 0 : r.bias[j];
      for (Index p = 0; p < size; ++p) sum += hidden[row * size + p] * weight[p * columns + j];
      gates[j] = sum;
    }
    const float* projected = r.projected + (row * r.steps + step) * columns;
    for (Index j = 0, unit = row * size; j < size; ++j, ++unit) {
      hidden[unit] = next_hidden(r.cell, projected + j, &gates[j], size, hidden[unit], cell[unit]);
      result[step * r.batch * size + unit] = hidden[unit];
    }
  }
  result.insert(result.end(), hidden.begin(), hidden.end());
  result.insert(result.end(), cell.begin(), cell.end());
  return result;
}

void check_recurrent(Recurrent r, bool with_bias) {
  CAPTURE(r.cell, r.steps, r.batch, r.hidden_size, r.reverse, with_bias);
  const Index size = r.hidden_size;
  const Index columns = size * (r.cell == Cell::kLstm ? 4 : r.cell == Cell::kGru ? 3 : 1);
  const Floats projected(r.batch * r.steps * columns);
  const Floats dense(size * columns);
  for (Index i = 0; i < size * columns; ++i) dense[i] /= std::sqrt(static_cast<float>(size));
  const Floats weight(packed(dense.data(), 1, size, columns));
  const Floats bias(columns);
  const Floats first_hidden(r.batch * size);
  const Floats first_cell(r.batch * size);
  r.projected = projected.data();
  r.projected_step_stride = columns;
  r.projected_batch_stride = r.steps * columns;
  r.weight = weight.data();
  r.bias = with_bias ? bias.data() : nullptr;
  r.hidden = first_hidden.data();
  r.cell_state = first_cell.data();
  r.output_step_stride = r.batch * size;
  r.output_batch_stride = size;
  check_values(recur(r, columns, dense.data()), 1e-5, [&](auto& kernels, auto& context) {
    const Floats output(r.steps * r.batch * size);
    const Floats hidden(first_hidden.copy());
    const Floats cell(first_cell.copy());
    const Floats gates(r.batch * round_up(columns, kPanelWidth));
    r.output = output.data();
    r.hidden = hidden.data();
    r.cell_state = cell.data();
    r.gates = gates.data();
    kernels.recurrent(context, r);
    std::vector<float> result = output.copy();
    result.insert(result.end(), r.hidden, r.hidden + r.batch * size);
    result.insert(result.end(), r.cell_state, r.cell_state + r.batch * size);
    return result;
  });
}

TEST_CASE("recurrent layers are right for every cell and size") {
  for (const Cell cell : {Cell::kLstm, Cell::kGru, Cell::kTanh, Cell::kRelu}) {
    check_recurrent({cell, 20, 1, 32, false}, true);
    check_recurrent({cell, 9, 1, 16, true}, false);
    check_recurrent({cell, 5, 2, 48, false}, true);
    check_recurrent({cell, 3, 1, 256, true}, true);
    check_recurrent({cell, 5, 1, 21, false}, true);
    check_recurrent({cell, 5, 3, 21, true}, false);
    check_recurrent({cell, 3, 2, 300, false}, true);
    check_recurrent({cell, 4, 250, 20, true}, true);
    check_recurrent({cell, 1, 1, 1, false}, true);
    check_recurrent({cell, 0, 2, 8, false}, true);
    check_recurrent({cell, 3, 0, 8, false}, true);
  }
}

}  // namespace
}  // namespace ingot::testing
