// Convolutions. The kernels work with channels last, and what follows them inherits that layout.
#include "compiler/ops/rules/convolution.h"

#include <ingot/cpu/winograd_matrices.h>

#include <algorithm>

#include "compiler/ops/rules.h"
#include "compiler/ops/rules/cuda.h"
#include "compiler/ops/rules/matmul.h"
#include "compiler/ops/rules/precision.h"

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

Tensor convolve_in_loops(Builder& build, const Convolution& conv) {
  const Tensor input = build.reused(conv.input), weight = build.reused(conv.weight);
  const int spatial = std::ssize(conv.windows);
  return {input.dtype(), conv.result_shape(), [&](const Indices& index) {
            const Sym group = floor_div(index.back(), weight.size(-1)),
                      output = mod(index.back(), weight.size(-1));
            const Expr sum =
                sum_over(inserted(conv.taps(), spatial, weight.size(-2)), [&](const Indices& tap) {
                  Indices source = with(index, spatial + 1, group * weight.size(-2) + tap.back());
                  Expr valid = boolean(true);
                  for (int dim = 0; dim < spatial; ++dim) {
                    const Window& window = conv.windows[dim];
                    source[dim + 1] = index[dim + 1] * window.stride + tap[dim] * window.dilation -
                                      window.padding;
                    valid = valid & is_inside(source[dim + 1], window.input);
                  }
                  const Expr factor =
                      weight.at(inserted(inserted(tap, spatial + 1, output), 0, group));
                  return branch(valid, input.at(source), constant(factor.dtype(), 0)) * factor;
                });
            return conv.add_bias(sum, index);
          }};
}

/// Multiplies each input pixel by every tap, then sums for each output pixel what lands on it.
Tensor convolve_transposed(Builder& build, const Convolution& conv) {
  const int spatial = std::ssize(conv.windows);
  const Shape pixels = without(conv.input.shape(), spatial + 1), taps = conv.taps();
  const Sym inputs = conv.weight.size(-2), outputs = conv.weight.size(-1);
  const Tensor rows =
      transpose(reshape(widen(conv.input), {element_count(pixels), conv.groups(), inputs}), 0, 1);
  Tensor filters = permute(conv.weight, dims_moving(spatial + 3, spatial + 1, 1));
  // Only with the taps innermost are these matrices a view of the weight, which can be encoded.
  const bool has_taps_last = is_narrow(wanted_precision(build, conv.weight));
  if (has_taps_last) filters = permute(filters, dims_moving(spatial + 3, spatial + 2, 2));
  if (!has_taps_last) choose_precision(build, conv.weight);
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

/// The transformed weight and its tile, where Winograd's algorithm applies and pays.
std::pair<Buffer*, int> winograd_weight(Builder& build, const Convolution& conv,
                                        Precision precision) {
  const auto is_plain_3 = [](const Window& w) {
    return w.kernel == 3 && w.stride == 1 && w.dilation == 1;
  };
  if (!build.program().allows_winograd || is_narrow(precision) || conv.groups() != 1 ||
      conv.windows.size() != 2 || !std::ranges::all_of(conv.windows, is_plain_3))
    return {};
  const Sym inputs = conv.weight.size(-2);
  const int tile = winograd_tile(inputs.hint(), conv.outputs().hint(), conv.window(1).output.hint(),
                                 conv.window(0).output.hint(), conv.batch().hint());
  if (tile == 0) return {};
  const Packing packing{tile == 2 ? Encoding::kWinograd2 : Encoding::kWinograd4, 9, inputs,
                        conv.outputs()};
  return {build.weights().rearranged(widen(conv.weight), packing), tile};
}

Tensor convolve_in_kernel(Builder& build, const Convolution& conv) {
  const Tensor weight = widen(conv.weight);
  const Sym taps = element_count(conv.taps()), inputs = weight.size(-2), outputs = weight.size(-1);
  Call call{.fields = {{"input", build.dense(widen(conv.input)).reading()}},
            .flops = 2 * element_count(conv.result_shape()) * taps * inputs};
  const auto set = [&](const std::string& kernel, const char* type,
                       std::initializer_list<Field> fields) {
    call.kernel = kernel;
    call.arguments_type = type;
    std::ranges::copy(conv.size_fields(kernel == "depthwise_convolution"),
                      std::inserter(call.fields, call.fields.begin()));
    call.fields.insert(call.fields.end(), fields);
  };
  const bool is_depthwise = inputs == 1 && conv.groups() != 1;
  const Precision precision =
      is_depthwise ? choose_precision(build, weight, Precision::kFloat32, "depthwise")
                   : choose_precision(build, weight, Precision::kInt8, "a convolution");
  if (is_depthwise && outputs == 1 && conv.windows.size() <= 2) {
    const Tensor by_tap = permute(weight, dims_moving(weight.rank(), 0, weight.rank() - 1));
    set("depthwise_convolution", "ingot::DepthwiseConvolution",
        {{"weight", build.packed(by_tap, {Encoding::kPanels, 1, taps, conv.groups()})}});
    call.takes_destination = true;
  } else if (const auto [transformed, tile] = winograd_weight(build, conv, precision);
             transformed) {
    set("winograd_convolution", "ingot::WinogradConvolution",
        {{"weight", Pointer{transformed}}, field("tile", tile)});
  } else {
    Packing packing{Encoding::kPanels, conv.groups(), taps * inputs, outputs};
    if (is_narrow(precision)) packing.precision = precision;
    set(is_narrow(precision) ? narrow_kernel("convolution", precision) : "convolution",
        is_narrow(precision) ? "ingot::NarrowConvolution" : "ingot::Convolution",
        {{"weight", build.packed(weight, packing)}});

    call.column_groups = conv.groups();
    call.takes_destination = true;
  }
  return build.kernel(call, conv.input.dtype(), conv.result_shape(),
                      [&](Expr sum, const Indices& index) { return conv.add_bias(sum, index); });
}

/// cuDNN pads both sides alike, but "same" padding of an even kernel is one longer at the end.
void make_padding_symmetric(Convolution& conv) {
  for (int dim = 1; dim <= std::ssize(conv.windows); ++dim) {
    Window& window = conv.windows[dim - 1];
    if (window.symmetric_output() == window.output) continue;
    const Tensor input = conv.input;
    window.input += 1;
    conv.input = {input.dtype(), with(input.shape(), dim, window.input), [&](const Indices& index) {
                    const Expr value = input.at(index);
                    return branch(less(index[dim], input.size(dim)), value,
                                  constant(value.dtype(), 0));
                  }};
  }
}

Tensor convolve_on_device(Builder& build, Convolution conv) {
  const int rank = conv.weight.rank();
  const Sym inputs = conv.weight.size(-2);
  if (inputs == 1 && conv.groups() != 1) {
    // Bound by memory, so a generated kernel does as well and also does what follows.
    choose_precision(build, conv.weight, Precision::kFloat32, "depthwise");
    conv.weight = build.dense(conv.weight, dims_moving(rank, 0, rank - 2)).tensor();
    return build.dense(convolve_in_loops(build, conv)).tensor();
  }
  const DType dtype = conv.input.dtype();
  const Precision precision =
      choose_precision(build, conv.weight, Precision::kInt8, "a convolution");
  if (is_reduced(conv.weight, precision)) {
    const Tensor filters = permute(conv.weight, dims_moving(rank, rank - 1, 1));
    conv.weight =
        permute(narrow_rows(build, filters, precision, rank - 2), dims_moving(rank, 1, rank - 1));
    if (!is_integer(precision)) conv.input = rounded_to(conv.input, precision);
  }
  unify_types({&conv.input, &conv.weight});
  make_padding_symmetric(conv);
  Call call = device_call("convolution", "Convolution", conv.size_fields());
  call.fields.insert(
      call.fields.end(),
      {{"input", build.dense(conv.input).reading()},
       {"weight", build.dense(conv.weight, dims_moving(rank, rank - 1, 1)).reading()}});

  call.flops = 2 * element_count(conv.result_shape()) * element_count(conv.taps()) * inputs;
  return build.kernel(call, dtype, conv.result_shape(),
                      [&](Expr sum, const Indices& index) { return conv.add_bias(sum, index); });
}

Tensor convolve(Builder& build, const Convolution& conv) {
  if (conv.groups() == 1 && std::ranges::all_of(conv.windows, &Window::is_pointwise)) {
    return matmul(build, conv.input, reshape(conv.weight, {conv.weight.size(-2), conv.outputs()}),
                  conv.bias);
  }
  const bool is_empty = conv.input.elements() == 0 || conv.weight.elements() == 0;
  if (targets_cuda(build) && is_floating(conv.input.dtype()) && !is_empty)
    return convolve_on_device(build, conv);
  return suits_kernels(conv.input) && !is_empty
             ? convolve_in_kernel(build, conv)
             : build.dense(convolve_in_loops(build, conv)).tensor();
}

bool transposes(const Operator& op) {
  return op.name().starts_with("conv_transpose") || op.flag("transposed");
}

}  // namespace

Tensor lower_convolution(Operator& op, const std::function<Tensor(const Convolution&)>& convolve) {
  const bool is_transposed = transposes(op);
  const Tensor weight = op.tensor("weight");
  const int rank = weight.rank();
  const bool is_batched = op.self().rank() == rank;
  if (rank < 3 || rank > 5) decline("only one to three spatial dimensions are supported");
  Convolution conv{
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

void add_convolution_rules(Rules& rules) {
  rules.add(
      "conv1d conv2d conv3d convolution _convolution conv_transpose1d conv_transpose2d "
      "conv_transpose3d",
      [](Operator& op) {
        return lower_convolution(op, [&](const Convolution& conv) {
          return transposes(op) ? convolve_transposed(op.build, conv) : convolve(op.build, conv);
        });
      });
}

}  // namespace ingot::compiler
