// Reductions over windows of the last one to three dimensions.
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

/// The elements that an output takes in along one dimension. All are within the input.
struct Span {
  Sym start, count, step = 1;
  Sym padded_count = count;
};

/// The span along spatial dimension `axis`, for the output at `index`.
using Spans = std::function<Span(int axis, const Indices& index)>;

class Pool {
 public:
  using Element = std::function<Expr(Expr value, Sym position)>;

  Pool(Operator& op, Spans spans)
      : input_(op.build.reused(op.is_used(1) ? rounded(op.self(), op.dtype()) : op.self())),
        first_(input_.rank() - spatial_rank(op)),
        spans_(std::move(spans)) {}

  /// `element` also gets the value's position within its plane.
  Expr reduce(Reduction reduction, const Indices& index, const Element& element = {}) const {
    const std::vector<Span> window = window_at(index);
    Shape counts;
    for (const Span& span : window) counts.push_back(span.count);
    return reduce_over(reduction, counts, [&](const Indices& tap) {
      Indices source = index.first(first_);
      Sym position;
      for (int axis = 0; axis < std::ssize(window); ++axis) {
        source.push_back(window[axis].start + tap[axis] * window[axis].step);
        position = position * input_.size(first_ + axis) + source.back();
      }
      return element ? element(input_.at(source), position) : input_.at(source);
    });
  }

  std::vector<Span> window_at(const Indices& index) const {
    std::vector<Span> window;
    for (int dim = first_; dim < input_.rank(); ++dim)
      window.push_back(spans_(dim - first_, index));
    return window;
  }

 private:
  Tensor input_;
  int first_;
  Spans spans_;
};

/// The shapes before and after pooling, also for a backward operator.
Shape unpooled_shape(const Operator& op) {
  return (is_backward(op) ? op.tensor("self") : op.self()).shape();
}
Shape pooled_shape(const Operator& op) { return is_backward(op) ? op.self().shape() : op.shape(); }

Shape strides_of(const Operator& op) {
  return spatial_sizes(op, op.sizes("stride").empty() ? "kernel_size" : "stride", spatial_rank(op));
}

Spans sliding(Operator& op) {
  const int rank = spatial_rank(op), first = op.self().rank() - rank;
  const Shape sizes = unpooled_shape(op), kernel = spatial_sizes(op, "kernel_size", rank);
  const Shape stride = strides_of(op);
  const Shape padding = spatial_sizes(op, "padding", rank);
  const Shape dilation = op.has("dilation") ? spatial_sizes(op, "dilation", rank) : Shape(rank, 1);
  for (int axis = 0; axis < rank; ++axis) {
    const Sym size = sizes[first + axis], step = stride[axis];
    const Sym room = size + 2 * padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1;
    // When rounding up, the last window must still start before the padding at the end.
    const Sym count = op.flag("ceil_mode")
                          ? min(ceil_div(room, step) + 1, ceil_div(size + padding[axis], step))
                          : floor_div(room, step) + 1;
    op.build.require(less(0, count), "a window must fit in the padded input");
    op.build.require_equal(count, pooled_shape(op).at(first + axis),
                           "the windows must fall as they did at export");
  }
  return [=](int axis, const Indices& index) {
    const Sym size = sizes[first + axis], step = dilation[axis];
    const Sym origin = index[first + axis] * stride[axis] - padding[axis];
    const Sym skipped = max(ceil_div(-origin, step), 0);
    return Span{origin + skipped * step, min(ceil_div(size - origin, step), kernel[axis]) - skipped,
                step, min(size + padding[axis] - origin, kernel[axis])};
  };
}

Spans adaptive(Operator& op) {
  const int first = op.self().rank() - spatial_rank(op);
  for (int dim = first; dim < op.self().rank(); ++dim)
    op.build.require(less(0, unpooled_shape(op)[dim]), "there is nothing to pool");
  return [first, sizes = unpooled_shape(op), outputs = pooled_shape(op)](int axis,
                                                                         const Indices& index) {
    const Sym size = sizes[first + axis], output = outputs[first + axis], at = index[first + axis];
    const Sym start = floor_div(at * size, output);
    return Span{start, ceil_div((at + 1) * size, output) - start};
  };
}

/// Windows at uneven steps, shifted by a sample for each plane and dimension.
Spans fractional(Operator& op) {
  const int rank = spatial_rank(op), first = op.self().rank() - rank;
  const Shape sizes = op.self().shape(), outputs = op.shape();
  const Shape kernel = spatial_sizes(op, "kernel_size", rank);
  const Tensor samples = op.build.reused(op.tensor("random_samples"));
  Expr fits = less_equal(first == 2 ? sizes[0] : 1, samples.size(0)) &
              equal(sizes[first - 1], samples.size(1)) & equal(rank, samples.size(2));
  for (int axis = 0; axis < rank; ++axis)
    fits = fits & less_equal(kernel[axis], sizes[first + axis]);
  op.build.require(fits, "the samples and the window must fit the input");
  return [=](int axis, const Indices& index) {
    const Sym last = sizes[first + axis] - kernel[axis], at = index[first + axis];
    const Sym steps = outputs[first + axis] - 1;
    // PyTorch takes the samples of an image as (width, height), but those of a volume in order.
    const Expr sample =
        samples.at({first == 2 ? index[0] : 0, index[first - 1], rank == 2 ? 1 - axis : axis});
    const auto real = [&](Sym value) { return cast(sample.dtype(), integer(value)); };
    const Expr pace = real(last) / real(max(steps, 1));
    const Expr shifted =
        function("trunc", {(real(at) + sample) * pace}) - function("trunc", {sample * pace});
    const Expr start = select(equal(at, steps), real(last), shifted);
    const Expr is_valid = less_equal(real(0), start) & less_equal(start, real(last));
    const Expr safe = checked(is_valid, start, real(0), "a sample must be in [0, 1)");
    return Span{min(as_index(safe), last), kernel[axis]};
  };
}

Results max_pool(Operator& op, const Spans& spans) {
  const Pool pool(op, spans);
  Tensor largest(op.dtype(), op.shape(),
                 [&](const Indices& index) { return pool.reduce(Reduction::kMaximum, index); });
  if (!op.is_used(1)) return largest;
  largest = op.build.realize(largest);
  // PyTorch reports the last NaN, or else the first maximum. A NaN's position is complemented.
  const Tensor keys = op.build.realize(
      {DType::kInt64, op.shape(), [&](const Indices& index) {
         return pool.reduce(Reduction::kMinimum, index, [&](Expr value, Sym position) {
           const Expr key =
               select(equal(value, largest.at(index)), integer(position), highest(DType::kInt64));
           return select(equal(value, value), key, integer(-1 - position));
         });
       }});
  return {largest, Tensor(DType::kInt64, op.shape(), [&](const Indices& index) {
            return maximum(keys.at(index), ~keys.at(index));
          })};
}

Sym divisor_at(const Operator& op, const Spans& spans, const Indices& index) {
  if (op.has("divisor_override")) return op.integer("divisor_override");
  Sym count = 1;
  for (int axis = 0; axis < spatial_rank(op); ++axis) {
    const Span span = spans(axis, index);
    count *= op.flag("count_include_pad") ? span.padded_count : span.count;
  }
  return count;
}

Results average_pool(Operator& op, const Spans& spans) {
  const Pool pool(op, spans);
  return Tensor(op.dtype(), op.shape(), [&](const Indices& index) {
    const Expr sum = pool.reduce(Reduction::kSum, index),
               divisor = cast(sum.dtype(), integer(divisor_at(op, spans, index)));
    return is_integer(sum.dtype()) ? function("trunc_divide", {sum, divisor}) : sum / divisor;
  });
}

/// Each element sums the shares of the windows that it lies in.
Results average_pool_gradient(Operator& op, const Spans& spans) {
  const Shape sizes = unpooled_shape(op), outputs = pooled_shape(op);
  const int rank = spatial_rank(op), first = op.self().rank() - rank;
  const Tensor shares =
      op.build.realize({compute_type(op.dtype()), outputs, [&](const Indices& index) {
                          const Expr whole = op.self().at(index);
                          return whole / cast(whole.dtype(), integer(divisor_at(op, spans, index)));
                        }});
  const auto windows_over = [&](int axis, Sym at) {
    const Sym size = sizes[first + axis], count = outputs[first + axis];
    if (!op.has("kernel_size"))
      return Span{floor_div(at * count, size),
                  ceil_div((at + 1) * count, size) - floor_div(at * count, size)};
    const Sym place = at + spatial_sizes(op, "padding", rank)[axis], step = strides_of(op)[axis];
    const Sym start =
        max(floor_div(place - spatial_sizes(op, "kernel_size", rank)[axis], step) + 1, 0);
    return Span{start, max(min(floor_div(place, step) + 1, count) - start, 0)};
  };
  return Tensor(op.dtype(), joined(outputs.first(first), sizes.last(rank)),
                [&](const Indices& index) {
                  Shape counts;
                  Indices corner = index;
                  for (int axis = 0; axis < rank; ++axis) {
                    const Span span = windows_over(axis, index[first + axis]);
                    corner[first + axis] = span.start;
                    counts.push_back(span.count);
                  }
                  return sum_over(counts, [&](const Indices& steps) {
                    for (int axis = 0; axis < rank; ++axis) corner[first + axis] += steps[axis];
                    return shares.at(corner);
                  });
                });
}

/// Puts each element where `indices` say that it was in its plane. All others are zero.
Tensor unpool(Operator& op, std::optional<Reduction> reduction) {
  const Tensor self = op.self(), indices = op.tensor("indices");
  const int first = self.rank() - spatial_rank(op);
  const auto planes = [&](const Shape& shape) {
    Shape flat = shape.first(first);
    flat.push_back(element_count(shape.without_first(first)));
    return flat;
  };
  const Shape from = planes(self.shape()), to = planes(op.shape());
  const Strided target = op.build.allocate(op.dtype(), to);
  op.build.assign(target, full(op.dtype(), to, integer(0)));
  const Tensor places = reshape(op.build.broadcast(indices, self.shape()), from);
  scatter(op.build, target, select_along(op.build, to, first, places), reshape(self, from),
          reduction);
  return reshape(target.tensor(), op.shape());
}

Rule pooling(Results (*pool)(Operator&, const Spans&), Spans (*spans)(Operator&)) {
  return [=](Operator& op) { return pool(op, spans(op)); };
}

}  // namespace

void add_pooling_rules(OperatorTable& table) {
  table.add(
      "max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
      "max_pool3d_with_indices",
      pooling(max_pool, sliding));
  table.add("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
            pooling(max_pool, adaptive));
  table.add("fractional_max_pool2d fractional_max_pool3d", pooling(max_pool, fractional));
  table.add("avg_pool1d avg_pool2d avg_pool3d", pooling(average_pool, sliding));
  table.add(
      "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
      "_adaptive_avg_pool3d",
      pooling(average_pool, adaptive));
  table.add("max_unpool2d max_unpool3d", [](Operator& op) { return unpool(op, std::nullopt); });
  table.add("avg_pool2d_backward avg_pool3d_backward", pooling(average_pool_gradient, sliding));
  table.add("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward",
            pooling(average_pool_gradient, adaptive));
  table.add(
      "max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
      "adaptive_max_pool2d_backward "
      "adaptive_max_pool3d_backward fractional_max_pool2d_backward fractional_max_pool3d_backward",
      [](Operator& op) { return unpool(op, Reduction::kSum); });
}

}  // namespace ingot::compiler
