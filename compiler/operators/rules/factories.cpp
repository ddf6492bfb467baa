// Tensors whose elements follow from their positions: constants, ranges, triangles and windows.
#include <numbers>

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {
namespace {

Expr as_double(Sym value) { return cast(DType::kFloat64, integer(value)); }

/// A tensor of the recorded type and shape, with each element rounded to that type.
Tensor generate(const Operator& op, const std::function<Expr(const Indices&)>& element) {
  for (const Symbol symbol : element_count(op.shape()).symbols()) {
    if (!op.build.is_bound(symbol)) decline("its size depends on a value that is not an integer");
  }
  return {op.dtype(), op.shape(),
          [&](const Indices& index) { return cast(op.dtype(), element(index)); }};
}

Rule filled_with(std::int64_t value) {
  return [=](Operator& op) { return generate(op, [&](const Indices&) { return integer(value); }); };
}

/// The value of a scalar, or of a tensor with one element.
Expr single(Operator& op, std::string_view argument) {
  const Tensor value = op.tensor(argument);
  return op.build.broadcast(reshape(value, {}), op.shape()).body();
}

Rule filled_from(const char* argument) {
  return [=](Operator& op) {
    return generate(op, [&](const Indices&) { return single(op, argument); });
  };
}

Results arange(Operator& op) {
  const Expr start = op.has("start") ? op.scalar("start") : integer(0);
  const Expr step = op.has("step") ? op.scalar("step") : integer(1);
  const bool is_exact = is_whole(op.dtype()) || (is_whole(start.dtype()) && is_whole(step.dtype()));
  const DType dtype = is_exact ? DType::kInt64 : DType::kFloat64;
  return generate(op, [&](const Indices& index) {
    return cast(dtype, start) + cast(dtype, step) * cast(dtype, integer(index[0]));
  });
}

/// Element `k` of linspace. Each half is measured from its own end, so that both ends are exact.
Expr evenly_spaced(Operator& op, Sym k) {
  const DType dtype = double_precision(op.dtype());
  const Sym steps = op.shape()[0];
  const auto end_point = [&](const char* name) {
    return cast(dtype, cast(op.dtype(), single(op, name)));
  };
  const Expr start = end_point("start"), end = end_point("end");
  const Expr step = (end - start) / cast(dtype, integer(steps - 1));
  const Expr value = select(less(k, floor_div(steps, 2)), start + step * cast(dtype, integer(k)),
                            end - step * cast(dtype, integer(steps - 1 - k)));
  return select(equal(steps, 1), cast(dtype, single(op, "start")), value);
}

Results linspace(Operator& op) {
  return generate(op, [&](const Indices& index) { return evenly_spaced(op, index[0]); });
}

Results logspace(Operator& op) {
  return generate(op, [&](const Indices& index) {
    const Expr exponent = evenly_spaced(op, index[0]);
    return power(cast(exponent.dtype(), op.scalar("base")), exponent);
  });
}

Expr is_in_triangle(bool is_upper, Sym row, Sym column, Sym diagonal) {
  return is_upper ? less_equal(diagonal, column - row) : less_equal(column - row, diagonal);
}

Results triangular_part(Operator& op) {
  const Tensor input = op.self();
  return Tensor(input.dtype(), input.shape(), [&](const Indices& index) {
    const Expr is_kept =
        is_in_triangle(op.name() == "triu", index.last(2)[0], index.back(), op.size("diagonal"));
    return select(is_kept, input.body(), number_like(input.body(), 0));
  });
}

Results triangle_indices(Operator& op) {
  const bool is_upper = op.name() == "triu_indices";
  const Sym columns = op.size("col"), diagonal = op.size("offset");
  // Row r has width(r + first) columns to the left of the dividing line.
  const Sym first = is_upper ? diagonal : diagonal + 1;
  const auto width = [&](Sym n) { return min(max(n, 0), columns); };
  const auto widths_below = [&](Sym n) {
    return floor_div(width(n) * (width(n) - 1), 2) + max(n - columns, 0) * columns;
  };
  const Strided result = op.build.allocate(op.dtype(), op.shape());
  if (op.shape()[1] == 0) return result.tensor();
  op.build.loop({op.size("row"), columns}, {0, 1}, [&](const Indices& index) {
    const Sym row = index[0], column = index[1];
    const Sym position =
        is_upper ? row * columns + column - widths_below(row + first + 1) + widths_below(first)
                 : column + widths_below(row + first) - widths_below(first);
    const Expr is_listed = is_in_triangle(is_upper, row, column, diagonal);
    return std::vector{result.store({0, position}, integer(row), is_listed),
                       result.store({1, position}, integer(column), is_listed)};
  });
  return result.tensor();
}

/// `shape` is a function of the position in the window, from 0 to 1.
Rule window(Expr (*shape)(const Operator&, Expr)) {
  return [=](Operator& op) {
    const Sym length = op.shape()[0];
    const bool is_periodic = !op.has("periodic") || op.flag("periodic");
    return generate(op, [&](const Indices& index) {
      const Expr position = as_double(index[0]) / as_double(is_periodic ? length : length - 1);
      return select(equal(length, 1), number_like(position, 1), shape(op, position));
    });
  };
}

double parameter(const Operator& op, const char* name, double otherwise) {
  return op.has(name) ? op.real(name) : otherwise;
}

Expr wave(Expr turns) { return math("cos", turns * (2 * std::numbers::pi)); }

void add_windows(OperatorTable& table) {
  table.add("hann_window", window([](const Operator&, Expr x) { return 0.5 - wave(x) * 0.5; }));
  table.add("hamming_window", window([](const Operator& op, Expr x) {
              return parameter(op, "alpha", 0.54) - wave(x) * parameter(op, "beta", 0.46);
            }));
  table.add("blackman_window", window([](const Operator&, Expr x) {
              return 0.42 - wave(x) * 0.5 + wave(x * 2) * 0.08;
            }));
  table.add("bartlett_window",
            window([](const Operator&, Expr x) { return 1.0 - magnitude(x * 2 - 1); }));
  table.add("kaiser_window", window([](const Operator& op, Expr x) {
              const Expr beta = number_like(x, parameter(op, "beta", 12));
              return special("i0", {beta * math("sqrt", x * (1.0 - x) * 4)}) /
                     special("i0", {beta});
            }));
}

}  // namespace

void add_factory_rules(OperatorTable& table) {
  table.add("zeros zeros_like new_zeros zero _efficientzerotensor", filled_with(0));
  // Zeros keep every run of a model the same.
  table.add("empty empty_like empty_permuted empty_strided new_empty new_empty_strided",
            filled_with(0));
  table.add("ones ones_like new_ones", filled_with(1));
  table.add("full full_like new_full", kNeverRaisesOnReals, filled_from("fill_value"));
  table.add("fill", filled_from("value"));
  table.add("scalar_tensor", filled_from("s"));
  table.add("arange range", arange);
  table.add("linspace", linspace);
  table.add("logspace", logspace);
  table.add("eye", [](Operator& op) {
    return generate(op, [](const Indices& index) { return equal(index[0], index[1]); });
  });
  table.add("tril triu", triangular_part);
  table.add("tril_indices triu_indices", triangle_indices);
  add_windows(table);
}

}  // namespace ingot::compiler
