// A convolution with channels last, for the rules that are built on it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ops/operator.h"

namespace ingot::compiler {

/// One spatial dimension, as in ingot::Window.
struct Window {
  Sym input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;

  Field as_field(std::string name) const {
    return {std::move(name), Shape{input, output, kernel, stride, padding, dilation}};
  }
  /// The output's size if the padding after the input were that before it.
  Sym symmetric_output() const {
    return floor_div(input + 2 * padding - dilation * (kernel - 1) - 1, stride) + 1;
  }
  bool is_pointwise() const {
    return kernel == 1 && stride == 1 && padding == 0 && input == output;
  }
};

struct Convolution {
  Tensor input;   ///< [batch, spatial..., channels]
  Tensor weight;  ///< [groups, taps..., inputs per group, outputs per group]
  Tensor bias;
  std::vector<Window> windows;

  Sym batch() const { return input.size(0); }
  Sym groups() const { return weight.size(0); }
  Sym outputs() const { return groups() * weight.size(-1); }
  Shape taps() const { return {weight.shape().begin() + 1, weight.shape().end() - 2}; }

  Shape result_shape() const {
    Shape shape = {batch()};
    for (const Window& window : windows) shape.push_back(window.output);
    shape.push_back(outputs());
    return shape;
  }

  Expr add_bias(Expr sum, const Indices& index) const {
    return bias ? sum + cast(sum.dtype(), bias.at({index.back()})) : sum;
  }

  std::vector<Field> size_fields(bool is_depthwise = false) const {
    std::vector<Field> fields = {{"batch", integer(batch())}};
    if (is_depthwise) {
      fields.push_back({"channels", integer(groups())});
    } else {
      if (groups() != 1) fields.push_back({"groups", integer(groups())});
      fields.push_back({"input_channels", integer(weight.size(-2) * groups())});
      fields.push_back({"output_channels", integer(outputs())});
    }
    if (windows.size() > 2) fields.push_back(window(2).as_field("depth"));
    if (windows.size() > 1) fields.push_back(window(1).as_field("height"));
    fields.push_back(window(0).as_field("width"));
    return fields;
  }
  /// Counting from the last, with a unit window in front of the first.
  Window window(int from_last) const {
    return from_last < std::ssize(windows) ? windows.end()[-1 - from_last] : Window();
  }
};

/// Reads the node's arguments, and gives the result of `convolve` PyTorch's order of dimensions.
Tensor lower_convolution(Operator& op, const std::function<Tensor(const Convolution&)>& convolve);

}  // namespace ingot::compiler
