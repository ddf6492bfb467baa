// Loss functions.
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/softmax.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

/// The values of the argument "reduction".
enum LossReduction : std::uint8_t { kNone, kMean, kSum };

Tensor total(const Tensor& tensor) { return sum_of(tensor, all_dims(tensor.rank())); }

Tensor reduce_loss(const Operator& op, const Tensor& losses) {
  if (op.integer("reduction") == kNone) return losses;
  return op.integer("reduction") == kSum ? total(losses) : mean_of(losses, all_dims(losses.rank()));
}

/// The reduced formula of the named arguments, which are absent where they are None.
Rule loss(const std::vector<const char*>& names, const Formula& formula) {
  return [=](Operator& op) {
    std::vector<Tensor> operands;
    for (const char* name : names) operands.push_back(op.optional_tensor(name));
    if (is_whole(op.dtype())) decline("a loss of integers is not supported");
    const DType dtype = common_type(op, Promotion::kFloating, operands);
    return reduce_loss(op, map_as(op.build, compute_type(dtype), operands, formula));
  };
}

Expr weighted(Expr x, Expr weight) { return weight ? x * weight : x; }

Expr smooth_l1(Expr x, Expr target, Expr beta) {
  const Expr gap = magnitude(x - target);
  return select(less(gap, beta), gap * gap * 0.5 / beta, gap - beta * 0.5);
}

Expr huber(Expr x, Expr target, Expr delta) {
  const Expr gap = magnitude(x - target);
  return select(less(gap, delta), gap * gap * 0.5, delta * (gap - delta * 0.5));
}

Expr binary_cross_entropy(Expr x, Expr target, Expr weight) {
  const Expr p = checked_probability(x), q = checked_probability(target);
  const Expr floor = number_like(x, -100);
  return weighted((q - 1) * maximum(math("log1p", -p), floor) - q * maximum(math("log", p), floor),
                  weight);
}

Expr binary_cross_entropy_with_logits(Expr x, Expr target, Expr weight, Expr positive_weight) {
  const Expr emphasis = positive_weight ? (positive_weight - 1) * target + 1 : Expr();
  return weighted((1.0 - target) * x - weighted(log_sigmoid(x), emphasis), weight);
}

Expr kl_divergence(Expr x, Expr target, Expr is_logarithm) {
  return select(is_zero(is_logarithm),
                times_logarithm(target, target, math("log", target)) - target * x,
                math("exp", target) * (target - x));
}

Expr hinge_embedding(Expr x, Expr target, Expr margin) {
  return zero_where(equal(target, number_like(x, 1)), positive_part(margin - x)) +
         zero_where(equal(target, number_like(x, -1)), x);
}

/// Scores for each class, along dimension 1 or in a single vector, and what selects among them.
class Classification {
 public:
  Classification(Operator& op, const Tensor& scores)
      : scores_(scores),
        target_(op.build.reused(op.tensor("target"))),
        weight_(op.build.reused(op.optional_tensor("weight"))),
        dim_(scores.rank() > 1 ? 1 : 0) {}

  Sym classes() const { return scores_.size(dim_); }
  Shape samples() const { return without(scores_.shape(), dim_); }
  Expr score(const Indices& sample, Sym label) const {
    return pick(scores_, inserted(sample, dim_, label));
  }
  Expr weight(Sym label) const {
    return cast(compute_type(scores_.dtype()), weight_ ? weight_.at({label}) : integer(1));
  }
  Expr share(const Indices& sample, Sym label) const {
    return cast(compute_type(scores_.dtype()), target_.at(inserted(sample, dim_, label)));
  }
  Expr target(const Indices& sample) const {
    return cast(DType::kInt64, reshape(target_, samples()).at(sample));
  }
  Sym label(Expr target) const { return checked_position(target, classes()); }
  Expr over_classes(const std::function<Expr(Sym)>& term) const {
    return sum_over({classes()}, [&](const Indices& label) { return term(label[0]); });
  }
  Tensor for_samples(const std::function<Expr(const Indices&)>& element) const {
    return {compute_type(scores_.dtype()), samples(), element};
  }

 private:
  Tensor scores_, target_, weight_;
  int dim_;
};

/// The loss and the total weight, for targets that are class numbers.
Results negative_log_likelihood(Operator& op, const Tensor& log_probabilities, double smoothing) {
  const Classification task(op, log_probabilities);
  require_elements(op.build, task.classes(), element_count(task.samples()));
  const auto unless_ignored = [&](const std::function<Expr(const Indices&, Sym)>& element) {
    return task.for_samples([&](const Indices& sample) {
      const Expr target = task.target(sample),
                 is_ignored = equal(target, op.scalar("ignore_index"));
      return zero_where(is_ignored, element(sample, task.label(zero_where(is_ignored, target))));
    });
  };
  const Tensor losses = unless_ignored([&](const Indices& sample, Sym label) {
    const auto term = [&](Sym k) { return -task.score(sample, k) * task.weight(k); };
    if (smoothing == 0) return term(label);
    const Expr all = task.over_classes(term);
    return term(label) * (1 - smoothing) +
           all * smoothing / cast(all.dtype(), integer(task.classes()));
  });
  const Tensor weight =
      total(unless_ignored([&](const Indices&, Sym label) { return task.weight(label); }));
  if (op.integer("reduction") == kSum) return {total(losses), weight};
  if (op.integer("reduction") == kNone)
    return {losses, losses.rank() == 0 ? weight : full(op.dtype(), {}, integer(0))};
  return {map_as(op.build, losses.dtype(), {total(losses), weight},
                 [](Expr sum, Expr by) { return sum / by; }),
          weight};
}

Results cross_entropy(Operator& op) {
  const Tensor log_probabilities =
      softmax(op.build, widen(op.self()), op.self().rank() > 1 ? 1 : 0, SoftmaxKind::kLogarithm);
  const double smoothing = op.real("label_smoothing");
  if (is_whole(op.tensor("target").dtype())) {
    return negative_log_likelihood(op, log_probabilities, smoothing).tensors[0];
  }
  const Classification task(op, log_probabilities);
  return reduce_loss(op, task.for_samples([&](const Indices& sample) {
    return -task.over_classes([&](Sym k) {
      Expr share = task.share(sample, k);
      if (smoothing != 0)
        share = share * (1 - smoothing) + smoothing / cast(share.dtype(), integer(task.classes()));
      return task.score(sample, k) * share * task.weight(k);
    });
  }));
}

Results multi_margin(Operator& op) {
  const Classification task(op, op.build.reused(at_least_1d(op.self())));
  const Tensor losses = task.for_samples([&](const Indices& sample) {
    const Sym label = task.label(task.target(sample));
    const Expr sum = task.over_classes([&](Sym k) {
      const Expr gap = op.real("margin") - task.score(sample, label) + task.score(sample, k);
      return zero_where(equal(k, label) | ~is_positive(gap), op.real("p") == 1 ? gap : gap * gap);
    });
    return sum * task.weight(label) / cast(sum.dtype(), integer(task.classes()));
  });
  return reshape(reduce_loss(op, losses), op.shape());
}

/// Each row of the target lists the right classes, up to its first negative entry.
Results multilabel_margin(Operator& op) {
  const Tensor scores = op.build.reused(at_least_1d(op.self()));
  const Tensor targets = op.build.reused(at_least_1d(op.tensor("target")));
  const Classification task(op, scores);
  const int last = scores.rank() - 1;
  const Tensor lengths = op.build.realize(
      {DType::kInt64, task.samples(), [&](const Indices& sample) {
         const Expr classes = integer(task.classes());
         return minimum(classes,
                        reduce_over(Reduction::kMinimum, {task.classes()}, [&](const Indices& k) {
                          return select(is_negative(targets.at(inserted(sample, last, k[0]))),
                                        integer(k[0]), classes);
                        }));
       }});
  const auto over_listed = [&](const Indices& sample, const std::function<Expr(Sym)>& term) {
    return task.over_classes([&](Sym k) {
      const Expr is_past = less_equal(lengths.at(sample), integer(k));
      return zero_where(
          is_past, term(task.label(zero_where(is_past, targets.at(inserted(sample, last, k))))));
    });
  };
  const Tensor is_target =
      op.build.realize({DType::kBool, scores.shape(), [&](const Indices& index) {
                          return is_positive(over_listed(without(index, last), [&](Sym label) {
                            return cast(DType::kInt64, equal(label, index[last]));
                          }));
                        }});
  const Tensor losses = task.for_samples([&](const Indices& sample) {
    const Expr sum = over_listed(sample, [&](Sym label) {
      return task.over_classes([&](Sym k) {
        const Expr gap = 1.0 - task.score(sample, label) + task.score(sample, k);
        return zero_where(is_target.at(inserted(sample, last, k)) | ~is_positive(gap), gap);
      });
    });
    return sum / cast(sum.dtype(), integer(task.classes()));
  });
  return {reduce_loss(op, losses), reshape(is_target, op.self().shape())};
}

}  // namespace

void add_loss_rules(OperatorTable& table) {
  table.add("l1_loss", loss({"self", "target"}, [](Expr x, Expr y) { return magnitude(x - y); }));
  table.add("mse_loss", loss({"self", "target"}, [](Expr x, Expr y) { return (x - y) * (x - y); }));
  table.add("smooth_l1_loss", loss({"self", "target", "beta"}, smooth_l1));
  table.add("huber_loss", loss({"self", "target", "delta"}, huber));
  table.add("soft_margin_loss", loss({"self", "target"}, [](Expr x, Expr y) {
              return math("log1p", math("exp", -x * y));
            }));
  table.add("binary_cross_entropy", loss({"self", "target", "weight"}, binary_cross_entropy));
  table.add("binary_cross_entropy_with_logits",
            loss({"self", "target", "weight", "pos_weight"}, binary_cross_entropy_with_logits));
  table.add("kl_div", loss({"self", "target", "log_target"}, kl_divergence));
  table.add("hinge_embedding_loss", loss({"self", "target", "margin"}, hinge_embedding));
  table.add("margin_ranking_loss", loss({"input1", "input2", "target", "margin"},
                                        [](Expr a, Expr b, Expr target, Expr margin) {
                                          return positive_part(margin - target * (a - b));
                                        }));
  table.add("nll_loss nll_loss_nd nll_loss_forward nll_loss2d nll_loss2d_forward",
            [](Operator& op) { return negative_log_likelihood(op, op.self(), 0); });
  table.add("cross_entropy_loss", cross_entropy);
  table.add("multi_margin_loss", multi_margin);
  table.add("multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin);
}

}  // namespace ingot::compiler
