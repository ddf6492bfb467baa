// The same numbers in other types: casts, complex numbers and their parts, and raw bits.
#include "compiler/operators/rules/conversions.h"

#include <numbers>

#include "compiler/operators/rules/elementwise.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

using enum Promotion;

Expr angle(Expr x) {
  if (is_complex(x.dtype())) return function("atan2", {imaginary_part(x), real_part(x)});
  return select(is_nan(x), x, cast(x.dtype(), is_negative(x)) * std::numbers::pi);
}

Tensor as_complex(Builder& build, const Tensor& pairs) {
  const int last = pairs.rank() - 1;
  return map_as(build, pairs.dtype(), {select(pairs, last, 0), select(pairs, last, 1)},
                make_complex);
}

DType unsigned_like(DType dtype) {
  if (size_of(dtype) <= 2) return size_of(dtype) == 1 ? DType::kUInt8 : DType::kUInt16;
  return size_of(dtype) == 4 ? DType::kUInt32 : DType::kUInt64;
}

/// The bits of an element, in the low end of a `word`.
Expr bits_at(const Tensor& source, const Indices& index, DType word) {
  const Expr x = cast(source.dtype(), source.at(index));
  const DType own = unsigned_like(x.dtype());
  return cast(word, is_whole(x.dtype()) ? cast(own, x) : function(own, "bits_of", {x}));
}

/// The bits of an element of `dtype` that lies over the bytes of `source`, little-endian.
Expr overlaid_bits(const Tensor& source, DType dtype, const Indices& index) {
  const std::int64_t old_size = size_of(source.dtype()), new_size = size_of(dtype);
  const DType word = unsigned_like(old_size < new_size ? dtype : source.dtype());
  if (old_size == new_size) return bits_at(source, index, word);
  const auto piece = [&](Sym position, const char* shift, Sym bytes) {
    const Expr bits = bits_at(source, with(index, source.rank() - 1, position), word);
    return function(shift, {bits, cast(word, integer(bytes * 8))});
  };
  const Sym first_byte = index.back() * new_size, first = floor_div(first_byte, old_size);
  if (old_size > new_size) return piece(first, "shift_right", mod(first_byte, old_size));
  Expr bits = constant(word, 0);
  for (std::int64_t k = 0; k < new_size / old_size; ++k)
    bits = bits | piece(first + k, "shift_left", k * old_size);
  return bits;
}

Tensor reinterpret(const Tensor& source, DType dtype, const Shape& shape) {
  return {dtype, shape, [&](const Indices& index) {
            const Expr bits = cast(unsigned_like(dtype), overlaid_bits(source, dtype, index));
            return is_whole(dtype) ? bits : function("with_bits", {constant(dtype, 0), bits});
          }};
}

/// The shape of the real numbers that a tensor of this type consists of.
Shape in_parts(DType dtype, Shape shape) {
  if (!is_complex(dtype)) return shape;
  if (shape.empty()) return {2};
  shape.back() *= 2;
  return shape;
}

Results view_dtype(Operator& op) {
  Tensor source = op.build.reused(op.self());
  const DType dtype = op.dtype();
  Shape shape = in_parts(dtype, op.shape());
  if (is_complex(source.dtype()))
    source = reshape(as_real(source), in_parts(source.dtype(), source.shape()));
  if (source.rank() != std::ssize(shape)) {
    source = reshape(source, {source.elements()});
    shape = {element_count(shape)};
  }
  const Tensor result = reinterpret(source, real_type(dtype), shape);
  if (!is_complex(dtype)) return reshape(result, op.shape());
  return as_complex(op.build, reshape(result, inserted(op.shape(), std::ssize(op.shape()), 2)));
}

/// The exclusive or of the elements' bits, once they are widened to 64.
Tensor hash(Operator& op) {
  if (op.integer("mode") != 0 || is_complex(op.self().dtype()))
    decline("it hashes only real numbers, in mode 0");
  const Tensor wide = convert(at_least_1d(op.self()),
                              is_whole(op.self().dtype()) ? DType::kInt64 : DType::kFloat64);
  const Tensor bits = reinterpret(wide, DType::kUInt64, wide.shape());
  const Dims dims = reduced_dims(op, bits.rank());
  Shape kept = bits.shape();
  for (const int dim : dims) kept[dim] = 1;
  const Strided sums = op.build.copy_of(full(DType::kUInt64, kept, integer(0)));
  op.build.loop(bits.shape(), dims, [&](const Indices& index) {
    Indices place = index;
    for (const int dim : dims) place[dim] = 0;
    return std::vector{sums.store(place, sums.at(place) ^ bits.at(index))};
  });
  return reshape(sums.tensor(), op.shape());
}

/// Rounds to the values that a quantized tensor could hold. The second result marks those in range.
Results fake_quantize(Operator& op) {
  const Tensor input = op.self();
  const auto parameter = [&](const char* name) {
    Shape shape(input.rank(), 1);
    if (op.has("axis")) shape[op.dim("axis", input.rank())] = op.tensor(name).elements();
    const Tensor values = reshape(convert(op.tensor(name), DType::kFloat32), shape);
    return op.build.broadcast(values, input.shape()).body();
  };
  const DType dtype = compute_type(input.dtype());
  const Expr scale = parameter("scale"), zero_point = cast(dtype, parameter("zero_point"));
  const Expr level = math("round", input.body() * cast(dtype, 1.0 / scale)) + zero_point;
  const Expr low = cast(dtype, op.scalar("quant_min")), high = cast(dtype, op.scalar("quant_max"));
  const Expr clamped = select(less(low, level), minimum(level, high), low);
  return {
      Tensor(dtype, input.shape(),
             [&](const Indices&) { return (clamped - zero_point) * cast(dtype, scale); }),
      Tensor(DType::kBool, input.shape(), [&](const Indices&) { return equal(level, clamped); })};
}

}  // namespace

Expr conjugate(Expr x) {
  return is_complex(x.dtype()) ? make_complex(real_part(x), -imaginary_part(x)) : x;
}

Tensor as_real(const Tensor& numbers) {
  return {real_type(numbers.dtype()), inserted(numbers.shape(), numbers.rank(), 2),
          [&](const Indices& index) {
            const Expr z = numbers.at(without(index, numbers.rank()));
            return select(equal(index.back(), 0), real_part(z), imaginary_part(z));
          }};
}

void add_conversion_rules(OperatorTable& table) {
  table.add("hash_tensor", hash);
  for (const std::string scope : {"tensor", "channel"}) {
    table.add("fake_quantize_per_" + scope + "_affine", fake_quantize);
    table.add("fake_quantize_per_" + scope + "_affine_cachemask", fake_quantize);
  }
  const Rule converted = [](Operator& op) { return convert(op.self(), op.dtype()); };
  table.add("_to_copy", kIdle | kCasts | kPointwise | kNeverRaises, converted);
  table.add("to", kMayReturnOperand | kViewOrCopy | kIdle | kCasts | kPointwise | kNeverRaises,
            converted);
  table.add("type_as", kMayReturnOperand | kIdle, converted);
  table.add("copy", [](Operator& op) {
    return op.build.broadcast(convert(op.tensor("src"), op.dtype()), op.shape());
  });
  table.add("view.dtype", kIdle | kReshapes, view_dtype);
  table.add("view_copy.dtype", view_dtype);
  table.add("view_as_real view_as_real_copy", [](Operator& op) { return as_real(op.self()); });
  table.add("view_as_complex view_as_complex_copy",
            [](Operator& op) { return as_complex(op.build, op.self()); });
  table.add("real", elementwise(kCommon, real_part));
  table.add("imag", elementwise(kCommon, imaginary_part));
  table.add("complex", elementwise(kFloating, make_complex));
  table.add("polar", elementwise(kFloating, [](Expr radius, Expr phase) {
              return make_complex(radius * math("cos", phase), radius * math("sin", phase));
            }));
  table.add("angle", elementwise(kFloating, angle));
  table.add("conj _conj", kConjugates, elementwise(kCommon, conjugate));
  table.add("_conj_copy conj_physical _conj_physical", elementwise(kCommon, conjugate));
  table.add("_neg_view _neg_view_copy", elementwise(kCommon, [](Expr x) { return -x; }));
}

}  // namespace ingot::compiler
