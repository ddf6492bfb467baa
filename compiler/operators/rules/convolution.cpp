// Convolutions. The kernels work with channels last, and what follows them inherits that layout.
#include "compiler/operators/rules/convolution.h"

#include <algorithm>
#include <bit>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

Tensor arrange_weight(const Tensor& weight, Sym groups, bool is_transposed) {
  const Tensor split = reshape(
      weight, inserted(with(weight.shape(), 0, floor_div(weight.size(0), groups)), 0, groups));
  Dims order = all_dims(split.rank());
  order.erase(order.begin() + 1, order.begin() + 3);
  order.insert(order.end(), {is_transposed ? 1 : 2, is_transposed ? 2 : 1});
  return permute(split, order);
}

Window read_window(Operator& op, int dim, Sym input, Sym kernel, bool is_transposed) {
  const auto option = [&](std::string_view name) {
    const Shape values = op.sizes(name);
    return values.at(values.size() == 1 ? 0 : dim);
  };
  Window window{input, 0, kernel, option("stride"), 0, option("dilation")};
  const Sym reach = window.dilation * (kernel - 1);
  Sym both_sides;
  if (op.overload() != "padding") {
    both_sides = 2 * option("padding");
  } else if (op.text("padding") == "same") {
    both_sides = reach;
  }
  window.padding = floor_div(both_sides, 2);
  if (is_transposed) {
    window.output = (input - 1) * window.stride - both_sides + reach + option("output_padding") + 1;
  } else {
    window.output = floor_div(input + both_sides - reach - 1, window.stride) + 1;
  }
  op.build.require(less(0, window.output), "the input is too small for the convolution");
  return window;
}

/// Multiplies each input pixel by every tap, then sums for each output pixel what lands on it.
Tensor convolve_transposed(Builder& build, const ConvolutionLayer& conv) {
  const int spatial = std::ssize(conv.windows);
  const Shape pixels = without(conv.input.shape(), spatial + 1), taps = conv.taps();
  const Sym inputs = conv.weight.size(-2), outputs = conv.weight.size(-1);
  const Tensor rows =
      transpose(reshape(widen(conv.input), {element_count(pixels), conv.groups(), inputs}), 0, 1);
  Tensor filters = permute(conv.weight, dims_moving(spatial + 3, spatial + 1, 1));
  // Weights files have integers in this order, and encoding them again would change their scales.
  const bool has_taps_last = is_integer(wanted_precision(build, conv.weight));
  if (has_taps_last) filters = permute(filters, dims_moving(spatial + 3, spatial + 2, 2));
  filters = reshape(filters, {conv.groups(), inputs, element_count(taps) * outputs});
  const Tensor products = matmul(build, rows, filters);

  // Without dilation, only every stride-th tap can land on a given pixel.
  Shape candidates;
  for (const Window& window : conv.windows)
    candidates.push_back(window.dilation == 1 ? ceil_div(window.kernel, window.stride)
                                              : window.kernel);
  const Shape shape =
      inserted(with(conv.result_shape(), spatial + 1, outputs), spatial + 1, conv.groups());
  const Tensor result(conv.input.dtype(), shape, [&](const Indices& index) {
    const Expr sum = sum_over(candidates, [&](Indices tap) {
      Indices source = index.without_last(2);
      Expr valid = boolean(true);
      for (int dim = 0; dim < spatial; ++dim) {
        const Window& window = conv.windows[dim];
        const Sym position = index[dim + 1] + window.padding;
        if (window.dilation == 1)
          tap[dim] = mod(position, window.stride) + tap[dim] * window.stride;
        const Sym distance = position - tap[dim] * window.dilation;
        source[dim + 1] = floor_div(distance, window.stride);
        valid = valid & less(tap[dim], window.kernel) & is_inside(source[dim + 1], window.input);
        if (window.dilation != 1) valid = valid & equal(mod(distance, window.stride), 0);
      }
      const Sym column = has_taps_last ? index.back() * element_count(taps) + flatten(tap, taps)
                                       : flatten(tap, taps) * outputs + index.back();
      const Expr product = products.at({index.last(2)[0], flatten(source, pixels), column});
      return branch(valid, product, constant(product.dtype(), 0));
    });
    return conv.add_bias(sum, {index.last(2)[0] * outputs + index.back()});
  });
  return reshape(build.dense(result).tensor(), conv.result_shape());
}

Tensor convolve(Builder& build, const ConvolutionLayer& conv) {
  if (conv.groups() == 1 && std::ranges::all_of(conv.windows, &Window::is_pointwise)) {
    return matmul(build, conv.input, reshape(conv.weight, {conv.weight.size(-2), conv.outputs()}),
                  conv.bias);
  }
  if (conv.input.elements() != 0 && conv.weight.elements() != 0) {
    if (const Tensor result = try_kernel(build, &KernelChoices::convolution, conv)) return result;
  }
  return build.dense(convolve_in_loops(build, conv)).tensor();
}

bool transposes(const Operator& op) {
  return op.name().starts_with("conv_transpose") || op.flag("transposed");
}

}  // namespace

bool ConvolutionLayer::has_small_groups() const {
  const auto inputs = weight.size(-2).constant(), outputs = weight.size(-1).constant();
  const auto is_power = [](std::int64_t count) {
    return std::has_single_bit(static_cast<std::uint64_t>(count));
  };
  return groups() != 1 && windows.size() <= 2 && inputs && outputs && is_power(*inputs) &&
         is_power(*outputs) && *inputs <= *outputs && *outputs < kPanelWidth;
}

Tensor ConvolutionLayer::weight_by_tap() const {
  return permute(weight,
                 dims_moving(weight.rank(), 0, weight.rank() - (weight.size(-1) == 1 ? 1 : 2)));
}

bool ConvolutionLayer::is_plain_3x3() const {
  const auto is_plain = [](const Window& w) {
    return w.kernel == 3 && w.stride == 1 && w.dilation == 1;
  };
  return groups() == 1 && windows.size() >= 2 &&
         std::all_of(windows.end() - 2, windows.end(), is_plain);
}

ConvolutionSizes ConvolutionLayer::sizes() const {
  ConvolutionSizes sizes{batch(), groups(),      weight.size(-2) * groups(), outputs(), {},
                         {},      windows.back()};
  if (windows.size() > 1) sizes.height = windows.end()[-2];
  if (windows.size() > 2) sizes.depth = windows.end()[-3];
  return sizes;
}

Expr ConvolutionLayer::padded_input(const Tensor& stored, const Indices& pixel, const Indices& tap,
                                    Sym group) const {
  Indices source = pixel;
  source.push_back(group * weight.size(-2) + tap.back());
  Expr valid = boolean(true);
  for (int dim = 0; dim < std::ssize(windows); ++dim) {
    const Window& window = windows[dim];
    source[dim + 1] = pixel[dim + 1] * window.stride + tap[dim] * window.dilation - window.padding;
    valid = valid & is_inside(source[dim + 1], window.input);
  }
  return branch(valid, stored.at(source), constant(compute_type(stored.dtype()), 0));
}

Tensor ConvolutionLayer::computed_by(Builder& build, Kernel kernel, DType dtype) const {
  return build.kernel(std::move(kernel), dtype, result_shape(),
                      [&](Expr sum, const Indices& index) { return add_bias(sum, index); });
}

Tensor convolve_in_loops(Builder& build, const ConvolutionLayer& conv) {
  const Tensor input = build.reused(conv.input), weight = build.reused(conv.weight);
  const int spatial = std::ssize(conv.windows);
  return {input.dtype(), conv.result_shape(), [&](const Indices& index) {
            const Sym group = floor_div(index.back(), weight.size(-1)),
                      output = mod(index.back(), weight.size(-1));
            const Expr sum =
                sum_over(inserted(conv.taps(), spatial, weight.size(-2)), [&](const Indices& tap) {
                  const Expr factor =
                      weight.at(inserted(inserted(tap, spatial + 1, output), 0, group));
                  return conv.padded_input(input, index.without_last(1), tap, group) * factor;
                });
            return conv.add_bias(sum, index);
          }};
}

Tensor lower_convolution(Operator& op,
                         const std::function<Tensor(const ConvolutionLayer&)>& convolve) {
  const bool is_transposed = transposes(op);
  const Tensor weight = op.tensor("weight");
  const int rank = weight.rank();
  const bool is_batched = op.self().rank() == rank;
  if (rank < 3 || rank > 5) decline("only one to three spatial dimensions are supported");
  ConvolutionLayer conv{
      permute(is_batched ? op.self() : unsqueeze(op.self(), 0), dims_moving(rank, 1, rank - 1)),
      arrange_weight(weight, op.size("groups"), is_transposed),
      op.build.reused(op.optional_tensor("bias"))};
  op.build.require_equal(conv.input.size(-1), conv.groups() * conv.weight.size(-2),
                         "the input must have the convolution's channels");
  for (int dim = 0; dim < rank - 2; ++dim) {
    conv.windows.push_back(
        read_window(op, dim, conv.input.size(dim + 1), weight.size(dim + 2), is_transposed));
  }
  const Tensor result = permute(convolve(conv), dims_moving(rank, rank - 1, 1));
  return is_batched ? result : select(result, 0, 0);
}

void add_convolution_rules(OperatorTable& table) {
  table.add(
      "conv1d conv2d conv3d convolution _convolution conv_transpose1d conv_transpose2d "
      "conv_transpose3d",
      kConvolves, [](Operator& op) {
        return lower_convolution(op, [&](const ConvolutionLayer& conv) {
          return transposes(op) ? convolve_transposed(op.build, conv) : convolve(op.build, conv);
        });
      });
}

}  // namespace ingot::compiler
