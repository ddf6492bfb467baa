#include "compiler/targets/cpu/token_spans.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/passes/loops/score_map.h"

namespace ingot::compiler {
namespace {

/// A larger input might outweigh a finite mask, or become a NaN that a product with zero lets
/// through.
constexpr double kMaxOrdinaryValue = 1e4;
/// A query whose best key is masked by more than this may weigh the hidden keys too.
constexpr double kLeastSeenScore = 1e-3 * kMaskedScore;

class SpanFinder {
 public:
  SpanFinder(Program& program, const Tokens& tokens, const Origin& origin, Steps& steps)
      : program_(program), tokens_(tokens), origin_(origin), steps_(steps) {
    spans_.firsts = make("first_tokens", {tokens.batch});
    spans_.ends = make("token_ends", {tokens.batch});
    unusual_ = make("keeps_all", {}, DType::kBool);
    spans_.keeps_all = load(unusual_, 0);
    add({{{sequence()}},
         {{spans_.firsts, sequence(), integer(tokens.length)},
          {spans_.ends, sequence(), integer(0)}}});
    add({{}, {{unusual_, 0, boolean(false)}}});
  }

  void keep_rows_of(const PartialRead& read, TokenOrder order) {
    const auto [of_sequence, at] =
        tokens_.token(order, floor_div(read.load->index, *tokens_.width_of(read.load->buffer)));
    if (kept_.insert(select(read.guard, integer(of_sequence * tokens_.length + at), integer(-1)))
            .second)
      keep(read.axes, of_sequence, at, read.guard);
  }

  void keep_keys_of(const Attention& attention, const Epilogue& map, bool has_few_queries) {
    const Symbol head = axis_of(attention.heads, 0), query = axis_of(attention.queries, 1);
    const Expr mask = mask_of(map, attention, sequence(), head, query, tokens_.position);
    const Mask watched{mask, head, query, has_few_queries && !attention.hidden_rows_are_nan};
    if (std::ranges::count(masks_, watched) == 0) masks_.push_back(watched);
    if (!kept_.insert(mask).second) return;
    Buffer* best = make("best_scores", {tokens_.batch, tokens_.length}, mask.dtype());
    const Sym token = sequence() * tokens_.length + tokens_.position;
    add({{{sequence()}, {tokens_.position}},
         {{best, token, extreme(Reduction::kMaximum, {head, query}, mask)}}});
    keep({sequence(), tokens_.position}, sequence(), tokens_.position,
         ~less_equal(load(best, token), constant(mask.dtype(), kMaskedScore)));
  }

  void watch(Buffer* operand) {
    if (!kept_.insert(load(operand, 0)).second) return;
    const Symbol element = Symbol::axis(operand->elements());
    const Expr size = function("abs", {cast(compute_type(operand->dtype), load(operand, element))});
    const Expr largest = reduce(Reduction::kMaximum, {element}, size);
    add({{},
         {{unusual_, 0,
           spans_.keeps_all | ~less_equal(largest, constant(size.dtype(), kMaxOrdinaryValue))}}});
  }

  TokenSpans finish() {
    for (const Mask& mask : masks_) watch_blind_queries(mask);
    add({{{sequence()}},
         {{spans_.firsts, sequence(), integer(0), spans_.keeps_all},
          {spans_.ends, sequence(), integer(tokens_.length), spans_.keeps_all}}});
    spans_.starts = make("first_rows", {tokens_.batch + 1});
    add({{}, {{spans_.starts, 0, integer(0)}}});
    const Expr first = load(spans_.firsts, sequence()), start = load(spans_.starts, sequence());
    add({{{sequence(), true}},
         {{spans_.starts, sequence() + Sym(1),
           start + maximum(load(spans_.ends, sequence()) - first, integer(0))}}});
    const Symbol count =
        Symbol::size("tokens", {0, tokens_.count().range().max}, tokens_.count().hint());
    steps_.push_back(
        {Bind{count, load(spans_.starts, tokens_.batch), tokens_.count()}, {kOperator}, origin_});
    spans_.rows = count;
    spans_.sequences = make("token_sequences", {count});
    spans_.positions = make("token_positions", {count});
    const Sym row = as_index(start + integer(tokens_.position) - first);
    const Expr is_kept = spans_.is_kept(sequence(), tokens_.position);
    add({{{sequence()}, {tokens_.position}},
         {{spans_.sequences, row, integer(sequence()), is_kept},
          {spans_.positions, row, integer(tokens_.position), is_kept}}});
    return spans_;
  }

 private:
  static constexpr const char* kOperator = "find_tokens";

  struct Mask {
    Expr value;
    Symbol head, query;
    bool only_kept_queries_matter;

    bool operator==(const Mask&) const = default;
  };

  Symbol sequence() const { return tokens_.sequence; }

  /// The same for all layers, so that equal masks are equal expressions.
  Symbol axis_of(Sym extent, int role) {
    return axes_.try_emplace({extent.id(), role}, Symbol::axis(extent)).first->second;
  }

  static Expr extreme(Reduction reduction, std::vector<Symbol> axes, Expr value) {
    std::erase_if(axes, [&](Symbol axis) { return !contains(value->symbols, axis); });
    return axes.empty() ? value : reduce(reduction, axes, value);
  }

  Buffer* make(const char* name, Shape shape, DType dtype = DType::kInt64) {
    return &program_.buffers.emplace_back(Buffer{name, dtype, std::move(shape)});
  }

  void add(Loop loop) { steps_.push_back({std::move(loop), {kOperator}, origin_}); }

  void keep(const std::vector<Symbol>& axes, Sym of_sequence, Sym at, Expr condition) {
    Loop loop;
    for (const Symbol axis : axes) loop.axes.push_back({axis, true});
    loop.stores = {{spans_.firsts, of_sequence,
                    minimum(load(spans_.firsts, of_sequence), integer(at)), condition},
                   {spans_.ends, of_sequence,
                    maximum(load(spans_.ends, of_sequence), integer(at + 1)), condition}};
    add(std::move(loop));
  }

  /// A query that sees no key weighs them all, or gives NaN.
  void watch_blind_queries(const Mask& mask) {
    const Expr best = extreme(Reduction::kMinimum, {mask.head},
                              extreme(Reduction::kMaximum, {tokens_.position}, mask.value));
    Expr is_blind = ~less(constant(best.dtype(), kLeastSeenScore), best);
    if (mask.only_kept_queries_matter) is_blind = is_blind & spans_.is_kept(sequence(), mask.query);
    add({{},
         {{unusual_, 0,
           spans_.keeps_all | extreme(Reduction::kMaximum, {sequence(), mask.query}, is_blind)}}});
  }

  Program& program_;
  const Tokens& tokens_;
  Origin origin_;
  Steps& steps_;
  TokenSpans spans_{};
  Buffer* unusual_;
  std::unordered_set<Expr> kept_;
  std::map<std::pair<std::int64_t, int>, Symbol> axes_;
  std::vector<Mask> masks_;
};

}  // namespace

TokenSpans find_spans(Program& program, const Steps& steps, const Tokens& tokens,
                      const TokenRows& rows, Steps& into) {
  SpanFinder finder(program, tokens, steps[rows.start].origin, into);
  const auto is_sparse = [&](const Buffer* buffer) { return rows.sparse.contains(buffer); };
  std::set<const Buffer*> unwritten;
  for (int position = rows.start; position < std::ssize(steps); ++position) {
    const Step& step = steps[position];
    const Accesses accesses = accesses_of(step);
    const auto* call = std::get_if<Call>(&step.action);
    if (const auto* attention = call ? std::get_if<Attention>(&call->kernel) : nullptr) {
      if (is_sparse(attention->key.start.buffer) || is_sparse(attention->value.start.buffer))
        finder.keep_keys_of(*attention, *score_map(step),
                            is_sparse(attention->output.start.buffer));
    } else if (std::ranges::any_of(accesses.writes, is_sparse)) {
      for (Buffer* operand : accesses.reads) {
        if (operand->storage != Storage::kWeight && is_floating(operand->dtype) &&
            tokens.width_of(operand) && !unwritten.contains(operand))
          finder.watch(operand);
      }
    } else if (const auto reads = rows.partial_reads.find(position);
               reads != rows.partial_reads.end()) {
      for (const PartialRead& read : reads->second)
        finder.keep_rows_of(read, rows.sparse.at(read.load->buffer));
    }
    if (!rows.mask_steps.contains(position))
      unwritten.insert(accesses.writes.begin(), accesses.writes.end());
  }
  return finder.finish();
}

}  // namespace ingot::compiler
