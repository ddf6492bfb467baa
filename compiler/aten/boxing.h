// Converts between our values and libtorch's. Only this folder's source files include it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/aten/schema.h"

namespace ingot::compiler {

std::optional<c10::OperatorHandle> find_operator(std::string_view op);

c10::ScalarType scalar_type_of(DType dtype);
/// Empty for a type that we lack.
std::optional<DType> dtype_of(c10::ScalarType type);

/// A tensor of this layout, in new storage that holds `fill` throughout.
at::Tensor filled_tensor(DType dtype, at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::int64_t offset, int fill);

/// `value` must be a constant.
c10::Scalar number_of(Expr value);
/// Empty unless `value` is a number or a bool.
std::optional<Expr> scalar_of(const c10::IValue& value);
/// Empty for tensors, and for a value that no Argument can hold.
std::optional<Argument> argument_of(const c10::IValue& value, SchemaType::Kind kind);

/// Where a node's operands come from.
struct Operands {
  std::function<at::Tensor(const Value&, const Parameter&)> tensor;
  /// Returns a constant, except while tracing.
  std::function<Expr(Expr)> scalar;
};

/// The node's arguments as the dispatcher takes them, with every device the CPU.
c10::Stack box_arguments(const Node& node, const Schema& schema, const Operands& operands);

/// An entry for each of a node's results: lists are taken apart, and undefined tensors are None.
std::vector<c10::IValue> flatten(const c10::Stack& results);

/// While it lives, libtorch's warnings are dropped. Users saw them when they exported, and those of
/// a trace are about made-up data.
class SilenceWarnings : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

/// The first line of what libtorch threw, without its C++ stack.
std::string cause_of(const std::exception& error);

}  // namespace ingot::compiler
