// Operators that join, repeat and reorder elements.
#include <algorithm>

#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

std::vector<Tensor> converted_parts(Operator& op) {
  std::vector<Tensor> parts = op.tensors("tensors");
  for (Tensor& part : parts) part = convert(part, op.dtype());
  return parts;
}

Tensor cat(Operator& op) {
  std::vector<Tensor> parts = converted_parts(op);
  // A tensor of shape [0] may be joined to one of any shape.
  std::erase_if(parts, [](const Tensor& part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return full(op.dtype(), {0}, boolean(false));
  return concatenate(op.build, parts, op.dim("dim", parts[0].rank()));
}

Tensor stack(Operator& op) {
  std::vector<Tensor> parts = converted_parts(op);
  const int dim = op.dim("dim", parts.at(0).rank() + 1);
  for (Tensor& part : parts) part = unsqueeze(part, dim);
  return concatenate(op.build, parts, dim);
}

/// Cuts each part into equal chunks along `dim`, filled up with zeros, and joins those of each
/// number.
Tensor join_chunks(Operator& op) {
  std::vector<Tensor> parts = converted_parts(op);
  const int dim = op.dim("dim", parts.at(0).rank());
  const Sym chunks = op.size("num_chunks");
  for (Tensor& part : parts) {
    const Tensor source = op.build.reused(part);
    const Sym length = ceil_div(source.size(dim), chunks);
    const Tensor padded(source.dtype(), with(source.shape(), dim, length * chunks),
                        [&](const Indices& index) {
                          return branch(less(index[dim], source.size(dim)), source.at(index),
                                        constant(source.body().dtype(), 0));
                        });
    Shape shape = source.shape().without_last(source.rank() - dim);
    shape.insert(shape.end(),
                 {chunks, length * element_count(source.shape().without_first(dim + 1))});
    part = reshape(padded, shape);
  }
  return concatenate(op.build, parts, dim + 1);
}

/// hstack and its relatives, which first give every part a least rank.
Tensor stack_by_name(Operator& op) {
  std::vector<Tensor> parts = converted_parts(op);
  const bool is_deep = op.name() == "dstack", is_columns = op.name() == "column_stack";
  for (Tensor& part : parts) {
    part = at_least_1d(part);
    if (part.rank() == 1 && op.name() != "hstack") part = unsqueeze(part, is_columns ? 1 : 0);
    if (part.rank() == 2 && is_deep) part = unsqueeze(part, 2);
  }
  const bool is_across = is_columns || (op.name() == "hstack" && parts.at(0).rank() > 1);
  return concatenate(op.build, parts, is_deep ? 2 : static_cast<int>(is_across));
}

Tensor repeat(Operator& op) {
  const Tensor self = op.build.reused(op.self());
  Shape shape = op.sizes(op.name() == "tile" ? "dims" : "repeats");
  while (std::ssize(shape) < self.rank()) shape.insert(shape.begin(), 1);
  const std::size_t added = shape.size() - self.rank();
  for (int dim = 0; dim < self.rank(); ++dim) shape[added + dim] *= self.size(dim);
  return {self.dtype(), shape, [&](const Indices& index) {
            Indices source;
            for (int dim = 0; dim < self.rank(); ++dim) {
              source.push_back(mod(index[added + dim], self.size(dim)));
            }
            return self.at(source);
          }};
}

Tensor repeat_each(Operator& op) {
  const Tensor source = op.build.reused(op.self());
  const Tensor self = op.has("dim") ? at_least_1d(source) : flattened(source);
  const int dim = op.has("dim") ? op.dim("dim", self.rank()) : 0;
  const Sym repeats = op.size("repeats");
  return {self.dtype(), with(self.shape(), dim, self.size(dim) * repeats),
          [&](const Indices& index) {
            return self.at(with(index, dim, floor_div(index[dim], repeats)));
          }};
}

Tensor roll_along(const Tensor& self, const Dims& dims, const Shape& shifts) {
  return {self.dtype(), self.shape(), [&](Indices index) {
            for (std::size_t k = 0; k < dims.size(); ++k) {
              index[dims[k]] = mod(index[dims[k]] - shifts.at(k), self.size(dims[k]));
            }
            return self.at(index);
          }};
}

Tensor roll(Operator& op) {
  Tensor self = op.self();
  if (self.rank() == 0) return self;
  const Dims dims = op.dims("dims", self.rank());
  if (!dims.empty()) return roll_along(self, dims, op.sizes("shifts"));
  return reshape(roll_along(flattened(self), {0}, op.sizes("shifts")), self.shape());
}

Tensor flip(Operator& op) {
  Tensor result = op.self();
  if (result.rank() == 0) return result;
  const Dims dims =
      op.has("dims") ? op.dims("dims", result.rank()) : Dims{op.name() == "fliplr" ? 1 : 0};
  for (const int dim : dims)
    result = narrow(result, dim, result.size(dim) - 1, result.size(dim), -1);
  return result;
}

Tensor rotate(Operator& op) {
  Tensor result = op.self();
  const Dims dims = op.dims("dims", result.rank());
  for (std::int64_t turn = 0; turn < (op.integer("k") & 3); ++turn) {
    const Sym width = result.size(dims.at(1));
    result = transpose(narrow(result, dims[1], width - 1, width, -1), dims[0], dims[1]);
  }
  return result;
}

Tensor diag_embed(Operator& op) {
  const Tensor self = op.self();
  const int rows = op.dim("dim1", self.rank() + 1), columns = op.dim("dim2", self.rank() + 1);
  const Sym offset = op.size("offset"), side = self.size(-1) + max(offset, -offset);
  const int first = std::min(rows, columns), second = std::max(rows, columns);
  const Shape batch = without(self.shape(), self.rank() - 1);
  return {self.dtype(), inserted(inserted(batch, first, side), second, side),
          [&](const Indices& index) {
            Indices source = without(without(index, second), first);
            source.push_back(index[known_le(0, offset) ? rows : columns]);
            return branch(equal(index[rows] + offset, index[columns]), self.at(source),
                          constant(compute_type(self.dtype()), 0));
          }};
}

/// Splits the last three dimensions into `factors`, reorders those and joins them to `joined`.
Tensor shuffle_pixels(Operator& op, const Shape& factors, const Dims& order, const Shape& joined) {
  const Tensor self = op.self();
  Shape split = self.shape().without_last(3), shape = split;
  Dims dims = all_dims(self.rank() - 3);
  split.insert(split.end(), factors.begin(), factors.end());
  shape.insert(shape.end(), joined.begin(), joined.end());
  for (const int dim : order) dims.push_back(self.rank() - 3 + dim);
  op.build.require_equal(element_count(split), self.elements(), "the factor must divide the sizes");
  return reshape(permute(reshape(self, split), dims), shape);
}

Tensor pixel_shuffle(Operator& op) {
  const Tensor self = op.self();
  const Sym factor = op.size("upscale_factor"), height = self.size(-2), width = self.size(-1);
  const Sym channels = floor_div(self.size(-3), factor * factor);
  return shuffle_pixels(op, {channels, factor, factor, height, width}, {0, 3, 1, 4, 2},
                        {channels, height * factor, width * factor});
}

Tensor pixel_unshuffle(Operator& op) {
  const Tensor self = op.self();
  const Sym factor = op.size("downscale_factor"), channels = self.size(-3);
  const Sym height = floor_div(self.size(-2), factor), width = floor_div(self.size(-1), factor);
  return shuffle_pixels(op, {channels, height, factor, width, factor}, {0, 2, 4, 1, 3},
                        {channels * factor * factor, height, width});
}

Tensor channel_shuffle(Operator& op) {
  const Tensor self = op.self();
  const Sym groups = op.size("groups"), members = floor_div(self.size(1), groups);
  op.build.require_equal(groups * members, self.size(1), "the groups must divide the channels");
  const Shape grouped = inserted(with(self.shape(), 1, members), 1, groups);
  return reshape(transpose(reshape(self, grouped), 1, 2), self.shape());
}

/// Two parts stay lazy, so that they fuse with what reads them, as in a rotary embedding.
Tensor join_lazily(const Tensor& first, const Tensor& second, int dim, const Shape& shape) {
  return {first.dtype(), shape, [&](const Indices& index) {
            return branch(less(index[dim], first.size(dim)), first.at(index),
                          second.at(with(index, dim, index[dim] - first.size(dim))));
          }};
}

}  // namespace

Tensor concatenate(Builder& build, std::vector<Tensor> parts, int dim) {
  const DType dtype = parts.at(0).dtype();
  Shape shape = with(parts[0].shape(), dim, 0);
  for (const Tensor& part : parts) {
    if (part.rank() != std::ssize(shape)) decline("the parts differ in rank");
    shape[dim] += part.size(dim);
    for (int other = 0; other < part.rank(); ++other) {
      if (other != dim)
        build.require_equal(part.size(other), shape[other], "the parts' sizes must match");
    }
  }
  std::erase_if(parts, [&](const Tensor& part) { return part.size(dim) == 0; });
  if (parts.empty()) return full(dtype, shape, boolean(false));
  if (parts.size() == 1) return parts[0];
  if (parts.size() == 2) return join_lazily(parts[0], parts[1], dim, shape);

  const Tensor& largest = *std::ranges::max_element(
      parts, {}, [&](const Tensor& part) { return part.size(dim).hint(); });
  const Strided target = build.allocate(dtype, shape, natural_order(largest));
  Sym start;
  for (const Tensor& part : parts) {
    // Spelling out each sum of many different sizes would make the source grow quadratically.
    constexpr std::size_t kMaxTerms = 8;
    if (start.terms().size() > kMaxTerms) start = build.bind_size(integer(start), std::nullopt);
    build.assign(target.narrow(dim, start, part.size(dim)), part);
    start += part.size(dim);
  }
  return target.tensor();
}

void add_arranging_rules(OperatorTable& table) {
  table.add("cat concat concatenate", kNeverRaises, cat);
  table.add("stack", kNeverRaises, stack);
  table.add("_chunk_cat", join_chunks);
  table.add("hstack vstack row_stack dstack column_stack", stack_by_name);
  table.add("repeat tile", repeat);
  table.add("repeat_interleave.self_int", repeat_each);
  table.add("roll", roll);
  table.add("flip fliplr flipud", flip);
  table.add("rot90", rotate);
  table.add("diag_embed", diag_embed);
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("channel_shuffle native_channel_shuffle", channel_shuffle);
}

}  // namespace ingot::compiler
