// The types of kernels' parameters as text, and the type that suits an argument.
#pragma once

#include <string>
#include <vector>

#include "codegen/clang/kernel_declaration.h"

namespace ingot::compiler {

/// As in "ingot::View<const float, 2>". `template_arguments` has the text of each that it uses.
std::string spell(const KernelType& type, const std::vector<std::string>& template_arguments = {});

KernelType tensor_type(KernelType::Kind kind, const TensorType& type);
/// The type of a parameter that takes `value` as it is.
KernelType natural_type(const Argument& value, bool is_written);

}  // namespace ingot::compiler
