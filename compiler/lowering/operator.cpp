#include "compiler/lowering/operator.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/lowering/graph_lowering.h"

namespace ingot::compiler {
namespace {

template <typename Kind>
const Kind* find_as(const Node& node, std::string_view argument) {
  return std::get_if<Kind>(node.find(argument));
}

template <typename Kind>
const Kind& get(const Node& node, std::string_view argument, std::string_view expected) {
  if (const Kind* value = find_as<Kind>(node, argument)) return *value;
  decline(fmt::format("this overload is not supported ('{}' is not {})", argument, expected));
}

Sym size_from(Expr value, std::string_view argument) {
  if (!is_floating(value.dtype()) && !is_complex(value.dtype())) return as_index(value);
  decline(fmt::format("'{}' is not an integer", argument));
}

std::int64_t integer_from(Expr value, std::string_view argument) {
  if (const auto known = size_from(value, argument).constant()) return *known;
  decline(fmt::format("'{}' must not be dynamic", argument));
}

}  // namespace

std::string_view Operator::name() const {
  const std::size_t first = node.op.find('.') + 1;
  return std::string_view(node.op).substr(first, node.op.find('.', first) - first);
}

std::string_view Operator::overload() const {
  return std::string_view(node.op).substr(node.op.rfind('.') + 1);
}

bool Operator::has(std::string_view argument) const {
  return node.find(argument) && !find_as<std::monostate>(node, argument);
}

bool Operator::is_tensor(std::string_view argument) const {
  return find_as<Value*>(node, argument);
}

Tensor Operator::tensor(std::string_view argument) const {
  if (const Expr* value = find_as<Expr>(node, argument)) return Tensor::scalar(*value);
  return graph_.tensor_of(*get<Value*>(node, argument, "a tensor"));
}

Tensor Operator::self() const {
  if (node.arguments.empty()) decline("this overload is not supported");
  return tensor(node.arguments[0].name);
}

Tensor Operator::optional_tensor(std::string_view argument) const {
  return has(argument) ? tensor(argument) : Tensor();
}

std::vector<Tensor> Operator::tensors(std::string_view argument) const {
  std::vector<Tensor> result;
  if (const auto* list = find_as<std::vector<Expr>>(node, argument); list && list->empty())
    return result;
  for (const Value* value : get<std::vector<Value*>>(node, argument, "a list of tensors")) {
    result.push_back(value ? graph_.tensor_of(*value) : Tensor());
  }
  return result;
}

Strided Operator::updatable(std::string_view argument) {
  graph_.detach_readers(*get<Value*>(node, argument, "a tensor"));
  return build.copy_of(tensor(argument));
}

Expr Operator::scalar(std::string_view argument) const {
  return get<Expr>(node, argument, "a number");
}

std::vector<Expr> Operator::scalars(std::string_view argument) const {
  if (const Expr* single = find_as<Expr>(node, argument)) return {*single};
  if (const auto* list = find_as<std::vector<Value*>>(node, argument); list && list->empty())
    return {};
  return get<std::vector<Expr>>(node, argument, "a list of numbers");
}

Sym Operator::size(std::string_view argument) const {
  return size_from(scalar(argument), argument);
}

Shape Operator::sizes(std::string_view argument) const {
  Shape result;
  for (const Expr value : scalars(argument)) result.push_back(size_from(value, argument));
  return result;
}

std::int64_t Operator::integer(std::string_view argument) const {
  return integer_from(scalar(argument), argument);
}

std::vector<std::int64_t> Operator::integers(std::string_view argument) const {
  std::vector<std::int64_t> result;
  for (const Expr value : scalars(argument)) result.push_back(integer_from(value, argument));
  return result;
}

double Operator::real(std::string_view argument) const {
  if (const auto known = real_value(scalar(argument))) return *known;
  decline(fmt::format("'{}' must be a real number that is not dynamic", argument));
}

bool Operator::flag(std::string_view argument) const {
  return has(argument) && integer(argument) != 0;
}

const std::string& Operator::text(std::string_view argument) const {
  return get<std::string>(node, argument, "a string");
}

std::optional<DType> Operator::optional_dtype(std::string_view argument) const {
  if (!has(argument)) return std::nullopt;
  return get<DType>(node, argument, "a dtype");
}

int Operator::dim(std::string_view argument, int rank) const {
  return wrap_dim(integer(argument), rank);
}

Dims Operator::dims(std::string_view argument, int rank) const {
  Dims result;
  for (const std::int64_t dim : integers(argument)) result.push_back(wrap_dim(dim, rank));
  return result;
}

bool Operator::is_used(int result) const {
  return result < std::ssize(node.results) && node.results[result] &&
         graph_.is_used(*node.results[result]);
}

std::vector<Tensor> Operator::lower_region(std::string_view argument,
                                           const std::vector<Tensor>& inputs) {
  return graph_.lower_region(*get<Graph*>(node, argument, "a graph"), inputs);
}

const TensorType& Operator::type_of(int result) const {
  if (result >= std::ssize(node.results) || !node.results[result]) decline("a result is missing");
  return node.results[result]->type;
}

int wrap_dim(std::int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) decline(fmt::format("dimension {} is out of range", dim));
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

}  // namespace ingot::compiler
