// PT2E's operators between real numbers and integer levels. Each keeps eager's order of arithmetic
// and its types, which decide how ties round.
#include <limits>

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {
namespace {

constexpr DType kFloat = DType::kFloat32;

/// `value` as a tensor of `dtype` would hold it, in the compute type.
Expr rounded_to(DType dtype, Expr value) { return cast(compute_type(dtype), cast(dtype, value)); }

/// A Python number, or the only element of a tensor.
Expr item(Operator& op, std::string_view name) {
  const Tensor tensor = op.build.reused(op.tensor(name));
  op.build.require_equal(tensor.elements(), 1, "a per-tensor parameter must have one element");
  return tensor.at(Indices(tensor.rank()));
}

Expr to_range(Operator& op, Expr level) {
  return clamp(level, cast(level.dtype(), item(op, "quant_min")),
               cast(level.dtype(), item(op, "quant_max")));
}

/// The sign of a zero makes no difference to a level.
Expr shifted(Expr steps, Expr zero_point) {
  return real_value(zero_point) == 0 ? steps : steps + cast(steps.dtype(), zero_point);
}

Tensor quantize_per_tensor(Operator& op) {
  const Expr inverse = cast(kFloat, 1.0 / cast(DType::kFloat64, item(op, "scale")));
  const Expr steps = math("round", cast(kFloat, op.self().body()) * inverse);
  const Expr level = to_range(op, shifted(steps, item(op, "zero_point")));
  return {op.dtype(), op.self().shape(), [&](const Indices&) { return level; }};
}

/// If anything is stored between two layers, it should be the levels.
Tensor stored_levels(Operator& op) { return op.build.reused(op.self()); }

Tensor dequantize_per_tensor(Operator& op) {
  const DType dtype = op.dtype(), wide = compute_type(dtype);
  const Tensor levels = convert(stored_levels(op), dtype);
  const Expr steps = rounded_to(dtype, levels.body() - cast(wide, item(op, "zero_point")));
  const Expr scale = cast(wide, item(op, "scale"));
  return {dtype, levels.shape(), [&](const Indices&) { return steps * scale; }};
}

/// An input, with scales and zero points that broadcast to it. The zero points may be absent.
struct Scaled {
  Tensor input, scales, zero_points;
};

using Granularity = Scaled (*)(Operator&, const Tensor& input);

Scaled with_parameters(Operator& op, const Tensor& input,
                       const std::function<Shape(const Tensor&)>& shape_of) {
  const auto parameter = [&](std::string_view name) {
    const Tensor values = op.optional_tensor(name);
    return values ? reshape(values, shape_of(values)) : values;
  };
  return {input, parameter("scales"), parameter("zero_points")};
}

Scaled along_channels(Operator& op, const Tensor& input) {
  return with_parameters(op, input, [&](const Tensor& values) {
    return with(Shape(input.rank(), 1), op.dim("axis", input.rank()), values.elements());
  });
}

Scaled per_token(Operator& op, const Tensor& input) {
  return with_parameters(op, input, &Tensor::shape);
}

Scaled per_group(Operator& op, const Tensor& input) {
  const Sym size = min(op.integer("group_size"), input.size(-1));
  if (input.rank() != 2 || !known_lt(0, size)) decline("groups need a matrix, and a positive size");
  op.build.require_equal(mod(input.size(1), size), 0, "a row must consist of whole groups");
  Shape groups = {input.size(0), floor_div(input.size(1), size), 1};
  return with_parameters(op, reshape(input, with(groups, 2, size)), [&](const Tensor& values) {
    if (values.elements() == 1) return Shape(3, 1);
    op.build.require_equal(values.elements(), element_count(groups),
                           "each group needs a scale and a zero point");
    return groups;
  });
}

enum class Rounding : std::uint8_t { kBeforeShift, kAfterShift };

/// The levels, still as real numbers.
Tensor levels_of(Operator& op, const Scaled& scaled, Rounding rounding) {
  const auto& [input, scales, zero_points] = scaled;
  if (!is_floating(scales.dtype())) decline("the scales must be floating-point numbers");
  const Tensor inverses(scales.dtype(), scales.shape(), [&](const Indices& index) {
    return rounded_to(scales.dtype(), 1.0 / scales.at(index));
  });
  const DType product = result_type({input, scales});
  const DType sum = result_type({input, scales, zero_points});
  return map_each(op.build, sum, {input, inverses, zero_points}, [&](Expr x, Expr by, Expr zero) {
    Expr steps = rounded_to(product, cast(compute_type(product), x) * rounded_to(product, by));
    if (rounding == Rounding::kBeforeShift) steps = math("round", steps);
    const Expr level = rounded_to(sum, cast(compute_type(sum), steps) + rounded_to(sum, zero));
    return to_range(op, rounding == Rounding::kAfterShift ? math("round", level) : level);
  });
}

Rule quantize(Granularity granularity, Rounding rounding) {
  return [=](Operator& op) {
    const Tensor input = rounding == Rounding::kBeforeShift ? widen(op.self()) : op.self();
    return reshape(convert(levels_of(op, granularity(op, input), rounding), op.dtype()),
                   op.shape());
  };
}

Tensor values_of(Operator& op, const Scaled& scaled) {
  const auto& [levels, scales, zero_points] = scaled;
  const DType difference = zero_points ? result_type({levels, zero_points}) : levels.dtype();
  const DType product = promote(difference, scales.dtype());
  // Bytes less wide integers neither wrap nor round, so floats serve, and those make vectors.
  const bool is_exact = size_of(levels.dtype()) == 1 && is_integer(difference) &&
                        size_of(difference) > 1 && size_of(product) >= 4;
  const DType dtype = is_exact ? product : difference;
  return map_each(
      op.build, product, {levels, scales, zero_points}, [&](Expr level, Expr scale, Expr zero) {
        if (zero) level = rounded_to(dtype, level) - rounded_to(dtype, zero);
        return rounded_to(product, rounded_to(dtype, level)) * cast(compute_type(product), scale);
      });
}

Rule dequantize(Granularity granularity) {
  return [=](Operator& op) {
    const Tensor values = values_of(op, granularity(op, stored_levels(op)));
    return reshape(convert(convert(values, values.dtype()), op.dtype()), op.shape());
  };
}

Tensor round_trip(Operator& op) {
  Scaled scaled = along_channels(op, op.self());
  scaled.scales = convert(scaled.scales, kFloat);
  scaled.zero_points = convert(scaled.zero_points, DType::kInt32);
  scaled.input = levels_of(op, scaled, Rounding::kBeforeShift);
  return values_of(op, scaled);
}

/// The scale and zero point for values from `least`, which is at most 0, to `greatest`.
using Choice = std::function<std::pair<Expr, Expr>(Expr least, Expr greatest)>;

Results choose_parameters(Operator& op, const Dims& dims, const Choice& choice) {
  const Tensor input = op.build.reused(op.self());
  for (const int dim : dims) {
    op.build.require(less(0, input.size(dim)), "a scale cannot be chosen for no values");
  }
  const auto extreme = [&](Reduction reduction) {
    const Tensor found = op.build.realize(reduce(reduction, input, dims, true));
    return combine(reduction, reshape(found, op.shape()).body(), number_like(found.body(), 0));
  };
  const Expr least = extreme(Reduction::kMinimum), greatest = extreme(Reduction::kMaximum);
  const std::pair<Expr, Expr> chosen = choice(least, greatest);
  return {Tensor(op.dtype(0), op.shape(), [&](const Indices&) { return chosen.first; }),
          Tensor(op.dtype(1), op.shape(), [&](const Indices&) { return chosen.second; })};
}

Results choose_per_tensor(Operator& op) {
  const DType dtype = op.self().dtype();
  const auto low = static_cast<double>(op.integer("quant_min"));
  const double steps = static_cast<double>(op.integer("quant_max")) - low;
  const auto at_least_epsilon = [&](Expr scale) {
    return maximum(cast(kFloat, rounded_to(dtype, scale)), constant(kFloat, op.real("eps")));
  };
  return choose_parameters(op, all_dims(op.self().rank()), [&](Expr least, Expr greatest) {
    if (op.name().ends_with("symmetric")) {
      return std::pair(at_least_epsilon(maximum(-least, greatest) / (steps / 2)),
                       integer(op.optional_dtype("dtype") == DType::kUInt8 ? 128 : 0));
    }
    const Expr scale = at_least_epsilon(rounded_to(dtype, greatest - least) / steps);
    return std::pair(scale, to_range(op, low - math("round", cast(kFloat, least) / scale)));
  });
}

Results choose_symmetric_per_token(Operator& op) {
  const DType dtype = op.self().dtype() == DType::kFloat16 ? kFloat : op.self().dtype();
  return choose_parameters(op, {op.self().rank() - 1}, [&](Expr least, Expr greatest) {
    const Expr floor = rounded_to(dtype, constant(DType::kFloat64, 1e-5));
    return std::pair(rounded_to(dtype, maximum(maximum(-least, greatest), floor) / 127.0),
                     integer(0));
  });
}

Results choose_affine_per_token(Operator& op) {
  const auto held = [dtype = op.self().dtype()](Expr x) { return rounded_to(dtype, x); };
  return choose_parameters(op, {op.self().rank() - 1}, [&](Expr least, Expr greatest) {
    const Expr scale = maximum(held(held(greatest - least) / 255.0),
                               number_like(least, std::numeric_limits<float>::epsilon()));
    const Expr below = held(least / scale), above = held(greatest / scale);
    const Expr zero_point = held(select(is_positive(held(below - 128.0) + held(above + 127.0)),
                                        -128.0 - below, 127.0 - above));
    return std::pair(
        scale, math("round", clamp(zero_point, number_like(least, -128), number_like(least, 127))));
  });
}

}  // namespace

void add_quantization_rules(OperatorTable& table) {
  const auto add = [&](const std::string& name, const Rule& rule) {
    table.add("quantized_decomposed::" + name, rule);
  };
  add("quantize_per_tensor", quantize_per_tensor);
  add("quantize_per_channel", quantize(along_channels, Rounding::kBeforeShift));
  add("quantize_per_token", quantize(per_token, Rounding::kAfterShift));
  add("quantize_per_channel_group", quantize(per_group, Rounding::kAfterShift));
  add("dequantize_per_tensor", dequantize_per_tensor);
  add("dequantize_per_channel", dequantize(along_channels));
  add("dequantize_per_token", dequantize(per_token));
  add("dequantize_per_channel_group", dequantize(per_group));
  add("fake_quant_per_channel", round_trip);
  add("choose_qparams", choose_per_tensor);
  add("choose_qparams_symmetric", choose_per_tensor);
  add("choose_qparams_per_token", choose_symmetric_per_token);
  add("choose_qparams_per_token_asymmetric", choose_affine_per_token);
  add("_choose_qparams_per_token_asymmetric_impl", choose_affine_per_token);
  add("convert_element_type", [](Operator& op) { return convert(op.self(), op.dtype()); });
}

}  // namespace ingot::compiler
