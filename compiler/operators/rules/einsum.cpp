// Einstein summation and its relatives, as a chain of matrix products.
#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

/// A letter's code, or for the dimensions of an ellipsis, -1 for the last and so on.
using Labels = std::vector<int>;

Labels parse_term(std::string_view term, int ellipsis_rank) {
  Labels labels;
  for (std::size_t at = 0; at < term.size(); ++at) {
    if (term[at] != '.') {
      labels.push_back(term[at]);
      continue;
    }
    for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
    at += 2;
  }
  return labels;
}

/// The operand with one dimension for each of `order`: of size 1 where it lacks the label, and the
/// diagonal where it repeats it.
Tensor align(Builder& build, const Tensor& operand, const Labels& labels, const Labels& order) {
  if (std::ssize(labels) != operand.rank()) decline("the equation does not fit the operands");
  Shape shape(order.size(), 1);
  Dims places;
  for (int dim = 0; dim < operand.rank(); ++dim) {
    places.push_back(static_cast<int>(std::ranges::find(order, labels[dim]) - order.begin()));
    Sym& size = shape[places.back()];
    if (size != 1)
      build.require_equal(size, operand.size(dim), "a repeated subscript needs equal sizes");
    size = operand.size(dim);
  }
  return {operand.dtype(), shape, [&](const Indices& index) {
            Indices source;
            for (const int place : places) source.push_back(index[place]);
            return operand.at(source);
          }};
}

Tensor sum_dims(Builder& build, const Tensor& tensor, const Dims& dims) {
  const bool has_work = std::ranges::any_of(dims, [&](int dim) { return tensor.size(dim) != 1; });
  return has_work ? build.realize(reduce(Reduction::kSum, tensor, dims, true)) : tensor;
}

/// The tensor with each group of dimensions made one. The others have size 1.
Tensor grouped(const Tensor& tensor, const std::vector<Dims>& groups) {
  Shape shape;
  std::vector<Shape> parts;
  for (const Dims& group : groups) {
    parts.emplace_back();
    for (const int dim : group) parts.back().push_back(tensor.size(dim));
    shape.push_back(element_count(parts.back()));
  }
  return {tensor.dtype(), shape, [&](const Indices& index) {
            Indices source(tensor.rank());
            for (std::size_t group = 0; group < groups.size(); ++group) {
              const Indices inner = unflatten(index[group], parts[group]);
              for (std::size_t k = 0; k < inner.size(); ++k) source[groups[group][k]] = inner[k];
            }
            return tensor.at(source);
          }};
}

/// The product of two aligned operands, summed over `summed`, which keep a size of 1.
Tensor contract(Builder& build, Tensor a, Tensor b, const Dims& summed) {
  Dims batch, rows, columns, inner, only_a, only_b;
  Shape shape(a.rank(), 1);
  for (int dim = 0; dim < a.rank(); ++dim) {
    const bool in_a = a.size(dim) != 1, in_b = b.size(dim) != 1;
    if (in_a && in_b)
      build.require_equal(a.size(dim), b.size(dim), "the sizes of a subscript must match");
    if (std::ranges::count(summed, dim) > 0) {
      (in_a && in_b ? inner : in_a ? only_a : only_b).push_back(dim);
    } else {
      (in_a && in_b ? batch : in_a ? rows : columns).push_back(dim);
      shape[dim] = in_a ? a.size(dim) : b.size(dim);
    }
  }
  a = grouped(sum_dims(build, a, only_a), {batch, rows, inner});
  b = grouped(sum_dims(build, b, only_b), {batch, inner, columns});
  const Tensor product = matmul(build, a, b);
  return {product.dtype(), shape, [&](const Indices& index) {
            Indices source;
            for (const Dims* group : {&batch, &rows, &columns}) {
              Sym position;
              for (const int dim : *group) position = position * shape[dim] + index[dim];
              source.push_back(position);
            }
            return product.at(source);
          }};
}

Tensor einsum(Builder& build, const std::vector<Tensor>& operands, const std::vector<Labels>& terms,
              const Labels& output) {
  Labels order = output;
  for (const int label : terms | std::views::join) {
    if (std::ranges::count(order, label) == 0) order.push_back(label);
  }
  Tensor result;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    Dims finished;  // What neither the output nor a later operand has.
    for (auto dim = std::ssize(output); dim < std::ssize(order); ++dim) {
      const auto has_label = [&](const Labels& term) {
        return std::ranges::count(term, order[dim]) > 0;
      };
      if (std::none_of(terms.begin() + k + 1, terms.end(), has_label))
        finished.push_back(static_cast<int>(dim));
    }
    const Tensor next = align(build, widen(operands[k]), terms[k], order);
    result = k == 0 ? sum_dims(build, next, finished) : contract(build, result, next, finished);
  }
  return reshape(result, result.shape().first(std::ssize(output)));
}

Tensor lower_einsum(Operator& op) {
  std::string equation = op.text("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Tensor> operands = op.tensors("tensors");
  // Summing one operand by itself promotes integers, which a product of two does not.
  for (Tensor& operand : operands) {
    if (op.dtype() != DType::kInt64 || operand.dtype() == DType::kInt64) continue;
    if (operands.size() > 2) decline("which sums are promoted depends on their order");
    operand = convert(operand, DType::kInt64);
  }
  std::vector<Labels> terms;
  std::map<int, int> counts;
  int ellipsis_rank = 0;
  std::size_t start = 0;
  for (const Tensor& operand : operands) {
    const std::size_t end = std::min({equation.find(',', start), arrow, equation.size()});
    if (start > end) decline("the equation does not fit the operands");
    const std::string_view term = std::string_view(equation).substr(start, end - start);
    const int spare = operand.rank() - static_cast<int>(parse_term(term, 0).size());
    ellipsis_rank = std::max(ellipsis_rank, spare);
    for (const int label : terms.emplace_back(parse_term(term, spare))) ++counts[label];
    start = end + 1;
  }
  Labels output;
  if (arrow != std::string::npos) {
    output = parse_term(std::string_view(equation).substr(arrow + 2), ellipsis_rank);
  } else {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  }
  return einsum(op.build, operands, terms, output);
}

Tensor lower_tensordot(Operator& op) {
  const Tensor a = op.self(), b = op.tensor("other");
  const Dims a_dims = op.dims("dims_self", a.rank()), b_dims = op.dims("dims_other", b.rank());
  std::vector<Labels> terms = {all_dims(a.rank()), all_dims(b.rank())};
  for (int& label : terms[1]) label += a.rank();
  for (std::size_t k = 0; k < a_dims.size(); ++k) terms[1].at(b_dims.at(k)) = a_dims[k];
  Labels output;
  std::ranges::copy_if(terms | std::views::join, std::back_inserter(output),
                       [&](int label) { return std::ranges::count(a_dims, label) == 0; });
  return einsum(op.build, {a, b}, terms, output);
}

Tensor lower_bilinear(Operator& op) {
  const int spare = op.self().rank() - 1;
  Tensor product =
      einsum(op.build, {op.self(), op.tensor("weight"), op.tensor("input2")},
             {parse_term("...i", spare), parse_term("oij", 0), parse_term("...j", spare)},
             parse_term("...o", spare));
  if (!op.has("bias")) return product;
  return op.build.map(product.dtype(), {product, op.tensor("bias")},
                      [](const std::vector<Expr>& x) { return x[0] + x[1]; });
}

}  // namespace

void add_einsum_rules(OperatorTable& table) {
  table.add("einsum", kViewsOfList | kProduct, lower_einsum);
  table.add("tensordot", lower_tensordot);
  table.add("bilinear", lower_bilinear);
}

}  // namespace ingot::compiler
