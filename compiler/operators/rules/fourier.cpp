// torch.fft and the short-time transforms, one dimension at a time.
#include <ingot/fourier.h>

#include "compiler/operators/rules/conversions.h"
#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

using enum FourierKind;

/// What a transform of length n is divided by. The numbers are ATen's.
enum class Divisor : std::uint8_t { kOne, kRootOfLength, kLength };

struct Transform {
  FourierKind kind;
  bool is_inverse;
  Divisor divisor;
  bool is_onesided = true;  ///< For kFromReal: whether the mirrored half is left out.
};

Sym half_spectrum(Sym length) { return floor_div(length, 2) + 1; }

DType complex_type(DType dtype) { return promote(dtype, DType::kComplex64); }

/// Cropped, or padded with zeros.
Tensor resized(const Tensor& tensor, int dim, Sym size) {
  return {tensor.dtype(), with(tensor.shape(), dim, size), [&](const Indices& index) {
            return branch(less(index[dim], tensor.size(dim)), tensor.at(index),
                          constant(compute_type(tensor.dtype()), 0));
          }};
}

/// The whole spectrum of real numbers, from its first half.
Tensor mirrored(const Tensor& half, int dim, Sym length) {
  return {half.dtype(), with(half.shape(), dim, length), [&](const Indices& index) {
            const Expr z = half.at(with(index, dim, min(index[dim], length - index[dim])));
            const Expr part = imaginary_part(z);
            return make_complex(real_part(z), select(less(length, 2 * index[dim]), -part, part));
          }};
}

Sym work_size(FourierKind kind, Sym length, Sym rows) {
  const Sym at_once = min(rows, FourierSizes::kRowsAtOnce);
  if (!length.constant())
    return length * (FourierSizes::kTableBound + FourierSizes::kRowBound * at_once);
  const FourierSizes sizes(kind, *length.constant());
  return sizes.table() + sizes.row() * at_once;
}

Expr scale_of(Divisor divisor, Sym length) {
  const Expr size = cast(DType::kFloat64, integer(divisor == Divisor::kOne ? 1 : length));
  return 1.0 / (divisor == Divisor::kRootOfLength ? math("sqrt", size) : size);
}

/// `real` is the precision to work in, and `length` that of the whole signal.
Tensor transform_along(Builder& build, const Tensor& tensor, int dim, Sym length, DType real,
                       const Transform& how) {
  if (real != DType::kFloat32 && real != DType::kFloat64) decline("it needs float32 or float64");
  build.require(less(0, length), "a Fourier transform needs at least one point");
  const Shape& shape = tensor.shape();
  const Sym outer = element_count(shape.first(dim)),
            inner = element_count(shape.without_first(dim + 1));
  const Strided input =
      build.dense(resized(convert(tensor, how.kind == kFromReal ? real : complex_type(real)), dim,
                          how.kind == kToReal ? half_spectrum(length) : length));
  const Strided output =
      build.allocate(how.kind == kToReal ? real : complex_type(real),
                     with(shape, dim, how.kind == kFromReal ? half_spectrum(length) : length));
  if (outer * inner != 0) {
    const Strided work =
        build.allocate(complex_type(real), {work_size(how.kind, length, outer * inner)});
    build.call(Fourier{how.kind, how.is_inverse, outer, length, inner,
                       scale_of(how.divisor, length), input.reading(), output.writing(),
                       work.writing()});
  }
  return how.kind == kFromReal && !how.is_onesided ? mirrored(output.tensor(), dim, length)
                                                   : output.tensor();
}

/// Only the last of `dims` is real on one side; the others are complex on both.
Tensor transform(Operator& op, const Dims& dims, const Shape& lengths, Transform how) {
  Tensor result = op.self();
  if (how.kind == kComplex && !is_complex(result.dtype())) {
    how = {kFromReal, how.is_inverse, how.divisor, false};
  }
  const int count = static_cast<int>(dims.size());
  for (int step = 0; step < count; ++step) {
    const int k = how.kind == kToReal ? step : count - 1 - step;
    result =
        transform_along(op.build, result, dims[k], lengths.at(k), real_type(op.dtype()),
                        k == count - 1 ? how : Transform{kComplex, how.is_inverse, how.divisor});
  }
  return result;
}

/// The dimensions that a function of torch.fft works along.
Dims transformed_dims(Operator& op) {
  const int rank = op.self().rank();
  if (op.has("dim")) return op.dims("dim", rank);
  return dims_from(op.has("s") ? rank - static_cast<int>(op.sizes("s").size()) : 0, rank);
}

/// The result has the signal's sizes, except that half a spectrum does not tell an odd length from
/// an even one.
Shape lengths_of(Operator& op, const Dims& dims, FourierKind kind) {
  Shape lengths;
  for (const int dim : dims) lengths.push_back(op.shape().at(dim));
  if (kind != kFromReal || dims.empty()) return lengths;
  const Sym given = op.has("n") ? op.size("n") : op.has("s") ? op.sizes("s").back() : Sym(-1);
  lengths.back() = given == -1 ? op.self().size(dims.back()) : given;
  return lengths;
}

Rule fft_function(FourierKind kind, bool is_inverse) {
  return [=](Operator& op) {
    const std::string norm = op.has("norm") ? op.text("norm") : "backward";
    const Divisor divisor = norm == "ortho"                      ? Divisor::kRootOfLength
                            : is_inverse == (norm == "backward") ? Divisor::kLength
                                                                 : Divisor::kOne;
    const Dims dims = transformed_dims(op);
    return transform(op, dims, lengths_of(op, dims, kind), {kind, is_inverse, divisor});
  };
}

Rule fft_primitive(FourierKind kind) {
  return [=](Operator& op) {
    const Dims dims = transformed_dims(op);
    return transform(op, dims, lengths_of(op, dims, kind),
                     {kind, kind != kFromReal && !op.flag("forward"),
                      static_cast<Divisor>(op.integer("normalization")), op.flag("onesided")});
  };
}

Tensor shift_spectrum(Operator& op) {
  const Tensor self = op.self();
  return {self.dtype(), self.shape(), [&](Indices index) {
            for (const int dim : transformed_dims(op)) {
              const Sym size = self.size(dim), half = floor_div(size, 2);
              index.at(dim) =
                  mod(index.at(dim) + (op.name() == "fft_fftshift" ? size - half : half), size);
            }
            return self.at(index);
          }};
}

Tensor frequencies(Operator& op) {
  const Sym count = op.size("n");
  const DType dtype = compute_type(op.dtype());
  const Expr step = 1.0 / (cast(DType::kFloat64, integer(count)) * op.real("d"));
  return {op.dtype(), op.shape(), [&](const Indices& index) {
            const Expr is_negative =
                boolean(op.name() == "fft_fftfreq") & less_equal(count, 2 * index[0]);
            return cast(dtype, select(is_negative, integer(index[0] - count), integer(index[0]))) *
                   cast(dtype, step);
          }};
}

/// How stft and istft cut a signal into frames.
struct Framing {
  explicit Framing(Operator& op)
      : length(op.size("n_fft")),
        hop(op.has("hop_length") ? op.size("hop_length") : floor_div(length, 4)),
        width(op.has("win_length") ? op.size("win_length") : length),
        margin(floor_div(length - width, 2)),
        window(op.build.reused(op.optional_tensor("window"))) {
    if (!known_lt(0, hop)) decline("the hop must be positive");
    if (window) op.build.require_equal(window.size(0), width, "the window must have win_length");
  }

  /// The window lies in the middle of a frame.
  Expr weight(DType dtype, Sym at) const {
    return branch(less_equal(margin, at) & less(at, margin + width),
                  window ? cast(dtype, window.at({at - margin})) : constant(dtype, 1),
                  constant(dtype, 0));
  }

  /// The sum of `element(frame, position in it)` over the frames that cover `time`.
  Expr overlap(Sym frames, Sym time, const std::function<Expr(Sym, Sym)>& element) const {
    return sum_over({ceil_div(length, hop)}, [&](const Indices& k) {
      const Sym frame = floor_div(time, hop) - k[0], at = mod(time, hop) + k[0] * hop;
      const Expr value = element(frame, at);
      return branch(is_inside(frame, frames) & less(at, length), value, number_like(value, 0));
    });
  }

  Sym length, hop, width, margin;
  Tensor window;
};

Tensor stft(Operator& op) {
  const Framing framing(op);
  const Tensor signal = op.build.reused(op.self());
  const int time = signal.rank() - 1;
  const DType dtype =
      framing.window ? promote(signal.dtype(), framing.window.dtype()) : signal.dtype();
  op.build.require(less_equal(framing.length, signal.size(time)),
                   "the signal must be at least n_fft long");
  const bool is_aligned = op.flag("align_to_window");
  const Sym room = signal.size(time) - (is_aligned ? framing.width : framing.length);
  const Shape shape =
      inserted(with(signal.shape(), time, framing.length), time, floor_div(room, framing.hop) + 1);
  const Tensor frames(dtype, shape, [&](const Indices& index) {
    const Sym at = index[time] * framing.hop + index.back() - (is_aligned ? framing.margin : 0);
    const Expr exists = boolean(!is_aligned) | is_inside(at, signal.size(time));
    const Expr sample = cast(compute_type(dtype), signal.at(with(without(index, time), time, at)));
    return branch(exists, sample, number_like(sample, 0)) *
           framing.weight(sample.dtype(), index.back());
  });
  const Transform how{is_complex(dtype) ? kComplex : kFromReal, false,
                      op.flag("normalized") ? Divisor::kRootOfLength : Divisor::kOne,
                      !op.has("onesided") || op.flag("onesided")};
  const Tensor spectra =
      transpose(transform_along(op.build, frames, time + 1, framing.length, real_type(dtype), how),
                time, time + 1);
  return is_complex(op.dtype()) ? spectra : as_real(spectra);
}

Tensor istft(Operator& op) {
  const Framing framing(op);
  const DType dtype = op.dtype();
  const int time = op.self().rank() - 2;
  const Sym count = op.self().size(-1),
            start = op.flag("center") ? floor_div(framing.length, 2) : 0;
  const Transform how{op.flag("return_complex") ? kComplex : kToReal, true,
                      op.flag("normalized") ? Divisor::kRootOfLength : Divisor::kLength};
  const Tensor frames = transform_along(op.build, transpose(op.self(), time, time + 1), time + 1,
                                        framing.length, real_type(op.self().dtype()), how);
  // A `length` may ask for more than the frames cover, and the rest is zero.
  const Sym covered = min(op.shape().back(), framing.length + framing.hop * (count - 1) - start);
  const Tensor envelope =
      op.build.realize({dtype, {covered}, [&](const Indices& index) {
                          const Expr sum =
                              framing.overlap(count, start + index[0], [&](Sym, Sym at) {
                                return framing.weight(dtype, at) * framing.weight(dtype, at);
                              });
                          constexpr double kLeastEnvelope = 1e-11;  // PyTorch's.
                          const Expr size = magnitude(sum);
                          return checked(~less(size, number_like(size, kLeastEnvelope)), sum, sum,
                                         "the windows of istft must cover every sample");
                        }});
  const Tensor signal(dtype, with(op.shape(), time, covered), [&](const Indices& index) {
    const Expr sum = framing.overlap(count, start + index[time], [&](Sym frame, Sym at) {
      return cast(dtype, frames.at(inserted(with(index, time, at), time, frame))) *
             framing.weight(dtype, at);
    });
    return sum / envelope.at({index[time]});
  });
  return resized(op.build.realize(signal), time, op.shape().back());
}

}  // namespace

void add_fourier_rules(OperatorTable& table) {
  table.add("_fft_c2c", fft_primitive(kComplex));
  table.add("_fft_r2c", fft_primitive(kFromReal));
  table.add("_fft_c2r", fft_primitive(kToReal));
  table.add("fft_fft fft_fft2 fft_fftn", fft_function(kComplex, false));
  table.add("fft_ifft fft_ifft2 fft_ifftn", fft_function(kComplex, true));
  table.add("fft_rfft fft_rfft2 fft_rfftn", fft_function(kFromReal, false));
  table.add("fft_ihfft fft_ihfft2 fft_ihfftn", fft_function(kFromReal, true));
  table.add("fft_hfft fft_hfft2 fft_hfftn", fft_function(kToReal, false));
  table.add("fft_irfft fft_irfft2 fft_irfftn", fft_function(kToReal, true));
  table.add("fft_fftshift fft_ifftshift", shift_spectrum);
  table.add("fft_fftfreq fft_rfftfreq", frequencies);
  // torch.stft pads the signal itself, so programs hold only this overload.
  table.add("stft.default", stft);
  table.add("istft", istft);
}

}  // namespace ingot::compiler
