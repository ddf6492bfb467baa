// Random numbers. Each is a pure function of the seed, of how many draws came before and of its
// position, so results depend on neither threads nor fusion.
#include "compiler/operators/rules/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/sorting.h"

namespace ingot::compiler {
namespace {

/// The significant bits of a floating-point type.
int digits_of(DType dtype) {
  if (dtype == DType::kBFloat16) return 8;
  if (dtype == DType::kFloat16) return 11;
  return dtype == DType::kFloat32 ? 24 : 53;
}

Buffer* generator_of(Program& program) {
  const auto found = std::ranges::find_if(program.state, &State::is_generator);
  if (found != program.state.end()) return found->buffer;
  const int slot = static_cast<int>(program.state.size());
  Buffer& generator =
      program.buffers.emplace_back(Buffer{"generator", DType::kUInt64, {2}, Storage::kState, slot});
  program.state.push_back({&generator});
  return &generator;
}

/// One operator's share of the generator: a stream of independent numbers.
class Draw {
 public:
  explicit Draw(Builder& build) {
    const Strided generator{generator_of(build.program()), 0, {2}, {1}};
    key_ = build.copy_of(generator.tensor()).tensor();
    build.loop({}, {},
               [&](const Indices&) { return std::vector{generator.store({1}, key_.at({1}) + 1)}; });
  }

  Expr bits(Sym position) const {
    return function("random_bits",
                    {key_.at({0}), key_.at({1}), cast(DType::kUInt64, integer(position))});
  }

  /// In [0, count), with a bias below count / 2^64.
  Expr below(Expr count, Sym position) const {
    return cast(DType::kInt64,
                function("remainder", {bits(position), cast(DType::kUInt64, count)}));
  }

  /// In [0, 1), with no more digits than `dtype` has, so that none rounds up to 1.
  Expr uniform(DType dtype, Sym position) const {
    if (is_complex(dtype)) {
      return make_complex(uniform(real_type(dtype), position * 2),
                          uniform(real_type(dtype), position * 2 + 1));
    }
    const int digits = digits_of(dtype);
    const Expr top =
        function("shift_right", {bits(position), constant(DType::kUInt64, 64 - digits)});
    return cast(compute_type(dtype), cast(DType::kInt64, top)) * std::ldexp(1.0, -digits);
  }

  /// With mean 1, and never zero.
  Expr exponential(Sym position) const {
    return -math("log", uniform(DType::kFloat64, position) * (1 - 0x1p-52) + 0x1p-53);
  }

  /// With mean 0 and variance 1, by Box and Muller's method.
  Expr normal(DType dtype, Sym position) const {
    const DType real = compute_type(real_type(dtype));
    const Expr energy = -math("log", 1.0 - uniform(real, position * 2));
    const Expr phase = uniform(real, position * 2 + 1) * (2 * std::numbers::pi);
    if (!is_complex(dtype)) return math("sqrt", energy * 2) * math("cos", phase);
    const Expr radius = math("sqrt", energy);
    return make_complex(radius * math("cos", phase), radius * math("sin", phase));
  }

  Expr chance(Expr probability, Sym position) const {
    return less(uniform(DType::kFloat64, position), cast(DType::kFloat64, probability));
  }

 private:
  Tensor key_;
};

using Sampler = std::function<Expr(const Draw&, Sym position)>;

Tensor sample(Builder& build, DType dtype, const Shape& shape, const Sampler& sampler) {
  const Draw draw(build);
  return {dtype, shape, [&](const Indices& index) { return sampler(draw, flatten(index, shape)); }};
}

Tensor sample(Operator& op, const Sampler& sampler) {
  return sample(op.build, op.dtype(), op.shape(), sampler);
}

/// The argument's element for the result, whether it is a tensor, a scalar or missing.
Expr distribution_parameter(Operator& op, const char* name, DType dtype, double otherwise = 0) {
  if (!op.has(name)) return constant(dtype, otherwise);
  return cast(dtype, op.build.broadcast(op.tensor(name), op.shape()).body());
}

Results uniform(Operator& op) {
  const DType part = real_type(op.dtype());
  const Expr low = distribution_parameter(op, "from", compute_type(part)),
             high = distribution_parameter(op, "to", low.dtype(), 1);
  const auto scaled = [&](Expr unit) {
    if (!op.has("from")) return unit;
    // The upper bound is excluded, even where rounding reaches it.
    const Expr x = cast(low.dtype(), cast(part, low + unit * (high - low)));
    return select(equal(x, cast(low.dtype(), cast(part, high))), low, x);
  };
  return sample(op, [&](const Draw& draw, Sym position) {
    const Expr unit = draw.uniform(op.dtype(), position);
    if (!is_complex(op.dtype())) return scaled(unit);
    return make_complex(scaled(real_part(unit)), scaled(imaginary_part(unit)));
  });
}

Tensor normal(Operator& op) {
  const DType dtype = compute_type(op.dtype());
  const Expr mean = distribution_parameter(op, "mean", dtype),
             given = distribution_parameter(op, "std", real_type(dtype), 1);
  const Expr spread = checked(less_equal(number_like(given, 0), given), given, given,
                              "a standard deviation must not be negative");
  return sample(op, [&](const Draw& draw, Sym position) {
    return mean + cast(dtype, spread) * draw.normal(dtype, position);
  });
}

Results random_integers(Operator& op) {
  const DType dtype = op.dtype();
  const Expr low = distribution_parameter(op, op.has("low") ? "low" : "from", DType::kInt64);
  // With no upper bound, it is the greatest integer below which the type has no gaps.
  const Expr end = is_whole(dtype) ? cast(DType::kInt64, highest(dtype)) + 1
                                   : integer((std::int64_t{1} << digits_of(dtype)) + 1);
  const char* bound = op.has("high") ? "high" : "to";
  const Expr high = op.has(bound) ? distribution_parameter(op, bound, DType::kInt64) : end;
  const Expr is_valid = op.has(bound) ? less(low, high) : ~equal(low, high);
  const Expr count =
      checked(is_valid, high - low, integer(1), "the range of random integers is empty");
  return sample(op, [&](const Draw& draw, Sym position) {
    return cast(dtype, low + draw.below(count, position));
  });
}

Results bernoulli(Operator& op) {
  const Expr p =
      checked_probability(distribution_parameter(op, op.has("p") ? "p" : "self", DType::kFloat64));
  return sample(op, [&](const Draw& draw, Sym position) { return draw.chance(p, position); });
}

Results exponential(Operator& op) {
  return sample(op, [&](const Draw& draw, Sym position) {
    return draw.exponential(position) / op.real("lambd");
  });
}

Results geometric(Operator& op) {
  return sample(op, [&](const Draw& draw, Sym position) {
    return math("ceil", draw.exponential(position) / -std::log1p(-op.real("p")));
  });
}

Results cauchy(Operator& op) {
  return sample(op, [&](const Draw& draw, Sym position) {
    const Expr angle = (draw.uniform(DType::kFloat64, position) - 0.5) * std::numbers::pi;
    return math("tan", angle) * op.real("sigma") + op.real("median");
  });
}

/// A sampler of <ingot/math/samplers.h>, in float64.
Tensor sample_by_rejection(Operator& op, const std::string& name, std::vector<Expr> parameters) {
  return op.build.realize(
      sample(op.build, DType::kFloat64, op.shape(), [&](const Draw& draw, Sym position) {
        parameters.push_back(draw.bits(position));
        return function("special::sample_" + name, parameters);
      }));
}

Tensor log_gamma_samples(Operator& op) {
  return sample_by_rejection(op, "log_gamma",
                             {distribution_parameter(op, "self", DType::kFloat64)});
}

/// As in PyTorch, a sample is never less than the smallest normal number of its type.
Expr positive_exp(Expr logarithm, DType dtype) {
  const int exponent = dtype == DType::kFloat64 ? -1022 : dtype == DType::kFloat16 ? -14 : -126;
  return maximum(math("exp", logarithm), number_like(logarithm, std::ldexp(1.0, exponent)));
}

Results gamma(Operator& op) {
  return map_elements(log_gamma_samples(op), [&](Expr x) { return positive_exp(x, op.dtype()); });
}

Results dirichlet(Operator& op) {
  const Tensor logarithms = log_gamma_samples(op);
  const double below_one = 1 - std::ldexp(1.0, -digits_of(op.dtype()));
  return map_as(op.build, DType::kFloat64,
                {logarithms, log_sum_exp(op.build, logarithms, {logarithms.rank() - 1})},
                [&](Expr x, Expr total) {
                  return minimum(positive_exp(x - total, op.dtype()), number_like(x, below_one));
                });
}

Results poisson(Operator& op) {
  const Expr rate = distribution_parameter(op, "self", DType::kFloat64),
             zero = number_like(rate, 0);
  return sample_by_rejection(
      op, "poisson", {checked(less_equal(zero, rate), rate, zero, "a rate must not be negative")});
}

Results binomial(Operator& op) {
  return sample_by_rejection(op, "binomial",
                             {distribution_parameter(op, "count", DType::kFloat64),
                              distribution_parameter(op, "prob", DType::kFloat64)});
}

/// Fisher and Yates's shuffle.
Results permutation(Operator& op) {
  const Draw draw(op.build);
  const Strided order = op.build.copy_of(
      {op.dtype(), op.shape(), [](const Indices& index) { return integer(index[0]); }});
  op.build.loop(op.shape(), {0}, [&](const Indices& index) {
    const Sym other = as_index(draw.below(integer(index[0] + 1), index[0]), op.shape()[0]);
    return std::vector{order.store(index, order.at({other})),
                       order.store({other}, integer(index[0]))};
  });
  return order.tensor();
}

/// Whether a pass over all the classes for each sample beats a search or a sort.
bool is_few(Sym count) {
  constexpr std::int64_t kFew = 16;
  return known_le(count, kFew);
}

/// Each sample is the number of classes whose running total a uniform share of the whole passes.
Tensor draw_with_replacement(Builder& build, const Tensor& totals, const Shape& shape) {
  const Sym classes = totals.size(1);
  const Tensor shares = sample(build, DType::kFloat64, shape, [](const Draw& draw, Sym position) {
    return draw.uniform(DType::kFloat64, position);
  });
  const Tensor marks =
      build.realize(map_as(build, DType::kFloat64, {shares, narrow(totals, 1, classes - 1, 1)},
                           [](Expr share, Expr whole) { return share * whole; }));
  if (!is_few(shape[1]) && !is_few(classes))
    return search_rows(build, narrow(totals, 1, 0, classes - 1), marks, true);
  return {DType::kInt64, shape, [&](const Indices& index) {
            return sum_over({classes - 1}, [&](const Indices& k) {
              return cast(DType::kInt64, less_equal(totals.at({index[0], k[0]}), marks.at(index)));
            });
          }};
}

/// Gives each class a speed of its weight over an exponential number, and takes the fastest in
/// turn.
Tensor draw_without_replacement(Builder& build, const Tensor& weights, const Shape& shape) {
  const Sym classes = weights.size(1);
  build.require(less_equal(shape[1], classes), "there are more samples than classes");
  const Strided speeds = build.copy_of(sample(
      build, DType::kFloat64, weights.shape(),
      [&](const Draw& draw, Sym position) { return weights.body() / draw.exponential(position); }));
  if (!is_few(shape[1]))
    return narrow(sort_rows(build, speeds.tensor(), true).order, 1, 0, shape[1]);
  const Strided fastest = build.allocate(DType::kFloat64, shape),
                result = build.allocate(DType::kInt64, shape);
  build.loop(shape, {1}, [&](const Indices& index) {
    const auto speed = [&](const Indices& k) { return speeds.at({index[0], k[0]}); };
    const Expr winner = reduce_over(Reduction::kMinimum, {classes}, [&](const Indices& k) {
      return select(equal(speed(k), fastest.at(index)), integer(k[0]), integer(classes - 1));
    });
    return std::vector{fastest.store(index, reduce_over(Reduction::kMaximum, {classes}, speed)),
                       result.store(index, winner),
                       speeds.store({index[0], as_index(result.at(index), classes)}, integer(-1))};
  });
  return result.tensor();
}

Results multinomial(Operator& op) {
  const Tensor given = op.self().rank() == 1 ? unsqueeze(op.self(), 0) : op.self();
  op.build.require(less(0, given.size(1)), "there must be at least one class");
  const Tensor weights = op.build.realize(map_elements(convert(given, DType::kFloat64), [](Expr x) {
    return checked(is_finite(x) & ~is_negative(x), x, number_like(x, 0),
                   "a probability is negative, infinite or NaN");
  }));
  const Tensor sums = map_elements(sum_of(weights, {1}), is_positive);
  op.build.expect(op.build.realize(reduce(Reduction::kMinimum, sums, {0}, false)).body(),
                  "the probabilities add up to zero");
  const Shape shape{given.size(0), op.size("num_samples")};
  return reshape(op.flag("replacement") || shape[1] == 1
                     ? draw_with_replacement(op.build, running_sum(op.build, weights, 1), shape)
                     : draw_without_replacement(op.build, weights, shape),
                 op.shape());
}

/// All five kinds. Those of "features" drop whole channels.
Results dropout(Operator& op) {
  const Tensor input = op.self();
  const double p = op.real("p");
  if (p == 0 || (op.has("train") && !op.flag("train"))) {
    return {input, full(DType::kBool, input.shape(), boolean(true))};
  }
  Shape shape = input.shape();
  for (int dim = 2; dim < input.rank() && op.name().starts_with("feature"); ++dim) shape[dim] = 1;
  const Tensor kept = kept_elements(op.build, shape, p);
  const Tensor result = map_as(op.build, input.dtype(), {input, kept}, [&](Expr x, Expr keep) {
    if (p == 1) return x * 0;
    if (!op.name().ends_with("alpha_dropout")) return x * (keep / (1 - p));
    // Dropped elements take the value at which SELU saturates; mean and variance are then restored.
    constexpr double kSaturation = 1.7580993408473766;
    const double scale = 1 / std::sqrt((kSaturation * kSaturation * p + 1) * (1 - p));
    return (x * keep + (keep - (1 - p)) * kSaturation) * scale;
  });
  return {result, kept};
}

/// The second result has the slopes that were used.
Results randomized_relu(Operator& op) {
  const Tensor input = op.build.reused(op.self());
  const double lower = op.real("lower"), upper = op.real("upper");
  const Expr x = input.body();
  if (!op.flag("training")) {
    return {map_elements(
                input, [&](Expr) { return select(is_positive(x), x, x * ((lower + upper) / 2)); }),
            op.optional_tensor("noise")};
  }
  const Tensor slopes = sample(op, [&](const Draw& draw, Sym position) {
    return select(is_positive(x), number_like(x, 1),
                  draw.uniform(x.dtype(), position) * (upper - lower) + lower);
  });
  return {map_elements(slopes, [&](Expr slope) { return x * slope; }), slopes};
}

}  // namespace

Tensor kept_elements(Builder& build, const Shape& shape, double rate) {
  return sample(build, DType::kBool, shape, [&](const Draw& draw, Sym position) {
    return draw.chance(constant(DType::kFloat64, 1 - rate), position);
  });
}

void add_random_rules(OperatorTable& table) {
  table.add("rand rand_like uniform", uniform);
  table.add("randn randn_like normal normal_functional", normal);
  table.add("log_normal", [](Operator& op) {
    return map_elements(normal(op), [](Expr x) { return math("exp", x); });
  });
  table.add("randint randint_like random", random_integers);
  table.add("bernoulli", bernoulli);
  table.add("exponential", exponential);
  table.add("geometric", geometric);
  table.add("cauchy", cauchy);
  table.add("_standard_gamma", gamma);
  table.add("_sample_dirichlet", dirichlet);
  table.add("poisson", poisson);
  table.add("binomial", binomial);
  table.add("randperm", permutation);
  table.add("multinomial", multinomial);
  table.add("dropout feature_dropout alpha_dropout feature_alpha_dropout", kDropout, dropout);
  table.add("native_dropout", dropout);
  table.add("native_dropout_backward",
            elementwise(Promotion::kFloating, 1,
                        [](Expr x, Expr kept, Expr scale) { return x * kept * scale; }));
  table.add("rrelu_with_noise", kFalseLayout);
  table.add("rrelu", kFalseLayout, randomized_relu);
  table.add("rrelu_with_noise_functional", randomized_relu);
}

}  // namespace ingot::compiler
