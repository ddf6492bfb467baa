// Borders around tensors, and the patches of padded images.
#include <utility>

#include "compiler/operators/rules/spatial.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

/// What is added to one dimension. A negative amount crops.
struct Border {
  int dim;
  Sym before, after;
};

/// `amounts` are in pairs, from the last dimension backwards.
std::vector<Border> borders_of(const Shape& amounts, int rank) {
  if (std::ssize(amounts) > 2 * rank) decline("there is padding for too many dimensions");
  std::vector<Border> borders;
  for (std::size_t k = 0; k + 1 < amounts.size(); k += 2) {
    if (amounts[k] == 0 && amounts[k + 1] == 0) continue;
    borders.push_back({rank - 1 - static_cast<int>(k / 2), amounts[k], amounts[k + 1]});
  }
  return borders;
}

Shape padded_shape(Shape shape, const std::vector<Border>& borders) {
  for (const Border& border : borders) shape[border.dim] += border.before + border.after;
  return shape;
}

Tensor pad_with(const Tensor& self, const std::vector<Border>& borders, Expr value) {
  const Expr filler = cast(compute_type(self.dtype()), cast(self.dtype(), value));
  return {self.dtype(), padded_shape(self.shape(), borders), [&](Indices index) {
            Expr is_inside = boolean(true);
            for (const auto& [dim, before, after] : borders) {
              is_inside = is_inside & less_equal(before, index[dim]) &
                          less(index[dim], before + self.size(dim));
              index[dim] += -before;
            }
            return branch(is_inside, self.at(index), filler);
          }};
}

/// A way to fill borders with the tensor's own elements.
struct Extension {
  Expr (*fits)(const Border& border, Sym size);
  /// `at` counts from the tensor's first element.
  Sym (*source)(Sym at, const Border& border, Sym size);
};

Sym cropped_size(const Border& border, Sym size) {
  return size + min(border.before, 0) + min(border.after, 0);
}

constexpr Extension kReflect{
    [](const Border& border, Sym size) {
      return less(max(max(border.before, border.after), 0), size);
    },
    [](Sym at, const Border&, Sym size) { return min(max(at, -at), 2 * (size - 1) - at); }};

constexpr Extension kReplicate{
    [](const Border&, Sym size) { return less(0, size); },
    [](Sym at, const Border&, Sym size) { return clamp(at, 0, size - 1); }};

constexpr Extension kCircular{[](const Border& border, Sym size) {
                                return less_equal(max(border.before, border.after),
                                                  cropped_size(border, size));
                              },
                              [](Sym at, const Border& border, Sym size) {
                                const Sym first = max(-border.before, 0);
                                return first + mod(at - first, cropped_size(border, size));
                              }};

Tensor extend(Operator& op, const Extension& extension) {
  const Tensor self = op.build.reused(op.self());
  const std::vector<Border> borders =
      borders_of(op.sizes(op.has("pad") ? "pad" : "padding"), self.rank());
  for (const Border& border : borders) {
    op.build.require(extension.fits(border, self.size(border.dim)),
                     "the padding is too large for its dimension");
  }
  return {self.dtype(), padded_shape(self.shape(), borders), [&](Indices index) {
            for (const Border& border : borders) {
              Sym& at = index[border.dim];
              at = extension.source(at - border.before, border, self.size(border.dim));
            }
            return self.at(index);
          }};
}

/// Adds each element of the gradient to the one that it was a copy of.
Tensor extension_gradient(Operator& op) {
  const Extension& extension = op.name().starts_with("reflect") ? kReflect : kReplicate;
  const Shape shape = op.tensor("self").shape();
  const std::vector<Border> borders =
      borders_of(op.sizes("padding"), static_cast<int>(shape.size()));
  const Tensor gradient = op.build.broadcast(op.self(), padded_shape(shape, borders));
  const Strided sums = op.build.copy_of(full(compute_type(op.dtype()), shape, integer(0)));
  Dims ordered;
  for (const Border& border : borders) {
    op.build.require(extension.fits(border, shape[border.dim]),
                     "the padding is too large for its dimension");
    ordered.push_back(border.dim);
  }
  op.build.loop(gradient.shape(), ordered, [&](const Indices& index) {
    Indices place = index;
    for (const Border& border : borders)
      place[border.dim] =
          extension.source(index[border.dim] - border.before, border, shape[border.dim]);
    return std::vector{sums.store(place, sums.at(place) + gradient.at(index))};
  });
  return sums.tensor();
}

Tensor pad_sequences(Operator& op) {
  std::vector<Tensor> rows = op.tensors("sequences");
  Sym longest = rows.at(0).size(0);
  for (const Tensor& row : rows) longest = max(longest, row.size(0));
  const bool is_left = op.has("padding_side") && op.text("padding_side") == "left";
  const int dim = op.flag("batch_first") ? 0 : 1;
  for (Tensor& row : rows) {
    const Sym room = longest - row.size(0);
    row =
        unsqueeze(pad_with(convert(row, op.dtype()), {{0, is_left ? room : 0, is_left ? 0 : room}},
                           op.scalar("padding_value")),
                  dim);
  }
  return concatenate(op.build, rows, dim);
}

Tensor block_diagonal(Operator& op) {
  std::vector<Tensor> blocks = op.tensors("tensors");
  Sym columns, left;
  for (Tensor& block : blocks) {
    while (block.rank() < 2) block = unsqueeze(block, 0);
    columns += block.size(1);
  }
  for (Tensor& block : blocks) {
    const Sym before = std::exchange(left, left + block.size(1));
    block = pad_with(convert(block, op.dtype()), {{1, before, columns - left}}, integer(0));
  }
  return concatenate(op.build, blocks, 0);
}

Tensor pad(Operator& op) {
  for (const Sym size : op.shape()) {
    op.build.require(less_equal(0, size), "negative padding must not exceed its dimension");
  }
  const std::string_view mode = op.has("mode") ? op.text("mode") : op.name();
  if (mode.starts_with("reflect")) return extend(op, kReflect);
  if (mode.starts_with("replicat")) return extend(op, kReplicate);
  if (mode.ends_with("circular")) return extend(op, kCircular);
  return pad_with(op.self(), borders_of(op.sizes("pad"), op.self().rank()),
                  op.has("value") ? op.scalar("value") : integer(0));
}

/// How im2col and col2im lay patches over images of shape [batch, channels, height, width].
struct Patches {
  Patches(Operator& op, const Shape& images)
      : stride(spatial_sizes(op, "stride", 2)), dilation(spatial_sizes(op, "dilation", 2)) {
    const Shape kernel = spatial_sizes(op, "kernel_size", 2),
                padding = spatial_sizes(op, "padding", 2);
    shape = {images[0], images[1], kernel[0], kernel[1]};
    for (int axis = 0; axis < 2; ++axis) {
      const Sym room =
          images[2 + axis] + 2 * padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1;
      op.build.require(less_equal(0, room), "a patch must fit in the padded image");
      shape.push_back(floor_div(room, stride[axis]) + 1);
      borders.push_back({2 + axis, padding[axis], padding[axis]});
    }
  }

  /// Where an element of the patches lies in the padded images.
  Indices locate(const Indices& at) const {
    return {at[0], at[1], at[2] * dilation[0] + at[4] * stride[0],
            at[3] * dilation[1] + at[5] * stride[1]};
  }

  Shape stride, dilation;
  Shape shape;  ///< Batch, channels, a patch's rows and columns, then the rows and columns of
                ///< patches.
  std::vector<Border> borders;
};

Shape batched(const Shape& images) { return images.size() == 3 ? inserted(images, 0, 1) : images; }

Tensor im2col(Operator& op) {
  const Tensor self = op.build.reused(op.self()), images = reshape(self, batched(self.shape()));
  const Patches patches(op, images.shape());
  const Tensor padded = op.build.reused(pad_with(images, patches.borders, integer(0)));
  const Tensor columns(self.dtype(), patches.shape,
                       [&](const Indices& index) { return padded.at(patches.locate(index)); });
  op.build.require_equal(columns.elements(), element_count(op.shape()),
                         "the patches must fill the result");
  return reshape(op.build.dense(columns).tensor(), op.shape());
}

Tensor col2im(Operator& op) {
  const Shape shape = batched(op.shape());
  const Patches patches(op, shape);
  op.build.require_equal(element_count(patches.shape), op.self().elements(),
                         "the patches must fill the input");
  const Tensor columns = reshape(op.self(), patches.shape);
  Strided sums = op.build.copy_of(
      full(compute_type(op.dtype()), padded_shape(shape, patches.borders), integer(0)));
  op.build.loop(patches.shape, {2, 3, 4, 5}, [&](const Indices& index) {
    const Indices place = patches.locate(index);
    return std::vector{sums.store(place, sums.at(place) + columns.at(index))};
  });
  for (const Border& border : patches.borders) {
    sums = sums.narrow(border.dim, border.before, shape[border.dim]);
  }
  return reshape(sums.tensor(), op.shape());
}

}  // namespace

void add_padding_rules(OperatorTable& table) {
  table.add(
      "pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
      "replication_pad2d replication_pad3d _pad_circular",
      pad);
  table.add(
      "reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward "
      "replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward",
      extension_gradient);
  table.add("pad_sequence", pad_sequences);
  table.add("block_diag", block_diagonal);
  table.add("im2col", im2col);
  table.add("col2im", col2im);
}

}  // namespace ingot::compiler
