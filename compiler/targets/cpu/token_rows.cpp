// Goes through the steps from the last, so that all readers of a buffer are known by its writer.
#include "compiler/targets/cpu/token_rows.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/loop_queries.h"
#include "compiler/lowering/tensor.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cpu/lined_step.h"

namespace ingot::compiler {
namespace {

constexpr TokenOrder kOrders[] = {TokenOrder::kBySequence, TokenOrder::kByPosition};

/// What the readers of a buffer ask of it.
struct Demand {
  bool is_whole = false;
  std::optional<TokenOrder> order;
};

/// A condition without which an expression does not matter.
struct Guard {
  Expr condition, product;
};

class RowFinder {
 public:
  RowFinder(const Steps& steps, const Tokens& tokens) : steps_(steps), tokens_(tokens) {
    bool has_called = false, is_barred = false;
    for (int position = 0; position < std::ssize(steps); ++position) {
      const Step& step = steps[position];
      const Accesses accesses = accesses_of(step);
      const bool is_loop = std::holds_alternative<Loop>(step.action);
      has_called |= std::holds_alternative<Call>(step.action);
      is_barred |= has_called && !is_loop && !std::holds_alternative<Call>(step.action);
      const bool is_early = !has_called || (is_loop && !is_barred && are_early(accesses.reads));
      for (const Buffer* buffer : accesses.writes) {
        writers_[buffer].push_back(position);
        if (!is_early || (has_called && buffer->storage != Storage::kTemporary) ||
            writers_[buffer].size() > 1)
          late_.insert(buffer);
      }
    }
  }

  std::optional<TokenRows> find() && {
    for (int position = std::ssize(steps_) - 1; position >= 0; --position) examine(position);
    // Nothing is gained ahead of the first kernel, where the masks may not be known yet.
    rows_.start = std::ssize(steps_);
    for (const auto& [buffer, order] : rows_.sparse) {
      const int writer = writers_.at(buffer)[0];
      if (std::holds_alternative<Call>(steps_[writer].action))
        rows_.start = std::min(rows_.start, writer);
    }
    std::erase_if(rows_.sparse,
                  [&](const auto& entry) { return writers_.at(entry.first)[0] < rows_.start; });
    std::erase_if(rows_.loops, [&](const auto& entry) { return entry.first < rows_.start; });
    const auto is_sparse = [&](const Buffer* buffer) { return rows_.sparse.contains(buffer); };
    if (std::ranges::none_of(masked_keys_, is_sparse)) return std::nullopt;
    for (auto& [position, reads] : rows_.partial_reads)
      std::erase_if(reads, [&](const PartialRead& read) { return !is_sparse(read.load->buffer); });
    for (const Buffer* mask : masks_) hoist(mask);
    const auto must_stay = [&](int position) {
      const Accesses accesses = accesses_of(steps_[position]);
      return std::ranges::any_of(accesses.reads, is_sparse) ||
             std::ranges::any_of(accesses.writes, is_sparse) || !are_early(accesses.reads);
    };
    if (std::ranges::any_of(rows_.mask_steps, must_stay) || !are_early(masks_)) return std::nullopt;
    return std::move(rows_);
  }

 private:
  /// Whether they can be computed before any kernel.
  bool are_early(const std::vector<Buffer*>& buffers) const {
    return std::ranges::none_of(buffers,
                                [&](const Buffer* buffer) { return late_.contains(buffer); });
  }

  /// Whether the value is known that early, and depends on the caller's data.
  bool is_mask(Expr value) const {
    std::vector<Buffer*> buffers;
    for (const Expr read : loads_in(value)) buffers.push_back(read->buffer);
    return are_early(buffers) && std::ranges::any_of(buffers, [](const Buffer* buffer) {
             return buffer->storage != Storage::kWeight;
           });
  }

  void use_as_mask(Expr value) {
    for (const Expr read : loads_in(value)) {
      masks_.push_back(read->buffer);
      demands_[read->buffer].is_whole = true;
    }
  }

  void hoist(const Buffer* buffer) {
    const auto writers = writers_.find(buffer);
    if (writers == writers_.end() || writers->second[0] < rows_.start ||
        !rows_.mask_steps.insert(writers->second[0]).second)
      return;
    for (const Buffer* operand : accesses_of(steps_[writers->second[0]]).reads) hoist(operand);
  }

  void demand_rows(const Buffer* buffer, std::optional<TokenOrder> order) {
    Demand& demand = demands_[buffer];
    demand.is_whole |= !order || (demand.order && demand.order != order);
    demand.order = order;
  }

  void demand_all(const Step& step) {
    for (const Buffer* buffer : accesses_of(step).reads) demands_[buffer].is_whole = true;
  }

  /// Empty unless the buffer's readers can do with some of its rows.
  std::optional<TokenOrder> wanted_order(const Buffer* buffer) const {
    const auto demand = demands_.find(buffer);
    if (buffer->storage != Storage::kTemporary || writers_.at(buffer).size() != 1 ||
        !tokens_.width_of(buffer) || demand == demands_.end() || demand->second.is_whole)
      return std::nullopt;
    const bool starts_with_positions = buffer->shape.size() > 1 && tokens_.batch != 1 &&
                                       buffer->shape[0] != tokens_.batch &&
                                       buffer->shape[0] == tokens_.length;
    return demand->second.order.value_or(kOrders[starts_with_positions ? 1 : 0]);
  }

  void examine(int position) {
    const Step& step = steps_[position];
    if (std::ranges::any_of(expressions_of(step), [](Expr each) { return each->can_fault; })) {
      // It may gather a few rows, but must fail for any token as before.
      std::holds_alternative<Loop>(step.action) ? examine_partial_reads(position)
                                                : demand_all(step);
    } else if (std::holds_alternative<Loop>(step.action)) {
      if (!examine_row_loop(position)) examine_partial_reads(position);
    } else if (const auto* call = std::get_if<Call>(&step.action)) {
      if (!(std::holds_alternative<Attention>(call->kernel) ? examine_attention(*call)
                                                            : examine_row_kernel(step)))
        demand_all(step);
    } else {
      demand_all(step);
    }
  }

  bool examine_row_loop(int position) {
    const Loop* loop = as_map(steps_[position]);
    const std::optional<TokenOrder> order =
        loop ? wanted_order(loop->stores[0].buffer) : std::nullopt;
    if (!order) return false;
    const Store& store = loop->stores[0];
    const Sym width = *tokens_.width_of(store.buffer);
    const Sym column = width == 1 ? Sym(0) : Symbol::axis(width);
    const auto inverse = invert_dense(store.offset, symbols_of(loop->axes),
                                      store.buffer->elements(), own_row(*order) * width + column);
    if (!inverse) return false;
    const Expr value = substitute(store.value, *inverse);
    for (const Expr read : loads_in(value)) {
      const std::optional<Sym> size = tokens_.width_of(read->buffer);
      const auto* const found = std::ranges::find_if(kOrders, [&](TokenOrder each) {
        return size && stays_in_line(read->index, own_row(each) * *size, *size,
                                     {tokens_.sequence, tokens_.position}, {value});
      });
      demand_rows(read->buffer, found == std::end(kOrders) ? std::nullopt : std::optional(*found));
    }
    rows_.sparse[store.buffer] = *order;
    rows_.loops.emplace(position, RowLoop{column, value});
    return true;
  }

  Sym own_row(TokenOrder order) const {
    return tokens_.row(order, tokens_.batch == 1 ? Sym(0) : tokens_.sequence, tokens_.position);
  }

  bool examine_row_kernel(const Step& step) {
    const Call& call = std::get<Call>(step.action);
    const auto* gemm = std::get_if<Gemm>(&call.kernel);
    const bool takes_rows =
        (gemm && !gemm->has_batches()) || std::holds_alternative<LayerNorm>(call.kernel);
    if (!takes_rows || LinedStep::natural_lines(step) != tokens_.count()) return false;
    const auto& [row, column, block, store] = *call.epilogue;
    const std::optional<TokenOrder> order = wanted_order(store.buffer);
    const auto varies = [&](Expr read) {
      return read->buffer != block && read->index.depends_on(row);
    };
    const std::optional<LinedStep> lined = LinedStep::of(step, tokens_.count());
    if (!order || !lined || store.offset != row * *column->extent + column ||
        std::ranges::any_of(loads_in(store.value), varies))
      return false;
    for (const Buffer* buffer : accesses_of(step).reads)
      demand_rows(buffer, lined->band_of(buffer) == Band{tokens_.count()} ? order : std::nullopt);
    rows_.sparse[store.buffer] = *order;
    return true;
  }

  bool examine_attention(const Call& call) {
    const auto& attention = std::get<Attention>(call.kernel);
    if (attention.batch != tokens_.batch || attention.is_causal || attention.narrow_type)
      return false;
    const Expr mask =
        call.epilogue ? mask_of(*call.epilogue, attention, tokens_.sequence, 0, 0, tokens_.position)
                      : Expr();
    const bool hides_keys = mask && attention.keys == tokens_.length && is_mask(mask) &&
                            contains(mask->symbols, tokens_.position);
    const auto order = tokens_.order_of(attention.output, attention.heads, attention.queries,
                                        attention.value_size);
    const bool has_few_queries = order && wanted_order(attention.output.start.buffer) == order;
    if (!hides_keys && !has_few_queries) return false;
    const auto demand = [&](const Heads& operand, bool is_partial, Sym heads, Sym rows, Sym size) {
      demand_rows(operand.start.buffer,
                  is_partial ? tokens_.order_of(operand, heads, rows, size) : std::nullopt);
    };
    demand(attention.query, has_few_queries, attention.heads, attention.queries,
           attention.head_size);
    demand(attention.key, hides_keys, attention.key_heads, attention.keys, attention.head_size);
    demand(attention.value, hides_keys, attention.key_heads, attention.keys, attention.value_size);
    for (const Expr argument : expressions_of({call})) {
      for (const Expr read : loads_in(argument)) demands_[read->buffer].is_whole = true;
    }
    if (has_few_queries) rows_.sparse[attention.output.start.buffer] = *order;
    if (hides_keys) {
      use_as_mask(mask_of(*call.epilogue, attention, tokens_.sequence,
                          Symbol::axis(attention.heads), Symbol::axis(attention.queries),
                          tokens_.position));
      masked_keys_.insert(masked_keys_.end(),
                          {attention.key.start.buffer, attention.value.start.buffer});
    }
    return true;
  }

  void examine_partial_reads(int position) {
    const Loop& loop = std::get<Loop>(steps_[position].action);
    std::vector<PartialRead>& reads = rows_.partial_reads[position];
    visits_left_ = kMaxVisits;
    for (const Store& store : loop.stores) {
      demand_loads({integer(store.offset), store.condition});
      find_reads(store.value, symbols_of(loop.axes), {}, reads);
      if (!is_true(store.condition)) demand_loads({store.value});
    }
    const auto is_fixed = [](const Axis& axis) { return is_uniform(*axis.symbol->extent); };
    if (visits_left_ < 0 || !std::ranges::all_of(loop.axes, is_fixed)) demand_all(steps_[position]);
  }

  void demand_loads(const std::vector<Expr>& values) {
    for (const Expr value : values) {
      for (const Expr read : loads_in(value)) demands_[read->buffer].is_whole = true;
    }
  }

  void find_reads(Expr value, std::vector<Symbol> axes, const std::vector<Guard>& guards,
                  std::vector<PartialRead>& reads) {
    if (!value->reads_memory || --visits_left_ < 0) return;
    if (value->op == Op::kLoad) return add_read(value, std::move(axes), guards, reads);
    const bool has_fixed_axes =
        std::ranges::all_of(value->axes, [](Symbol axis) { return is_uniform(*axis->extent); });
    if (value->op == Op::kBranch || value->op == Op::kChecked || value->op == Op::kIndex ||
        !has_fixed_axes)
      return demand_loads({value});
    axes.insert(axes.end(), value->axes.begin(), value->axes.end());
    for (std::size_t side = 0; side < value->operands.size(); ++side) {
      const Expr operand = value->operands[side];
      std::vector<Guard> inner = guards;
      if (value->op == Op::kSelect && side > 0 && is_mask(value->operands[0])) {
        inner.push_back({side == 1 ? value->operands[0] : ~value->operands[0]});
      } else if (value->op == Op::kMultiply && is_floating(value.dtype()) &&
                 is_mask(value->operands[1 - side])) {
        inner.push_back({~equal(value->operands[1 - side], constant(value.dtype(), 0)),
                         operand->op == Op::kLoad ? Expr() : value});
      }
      find_reads(operand, axes, inner, reads);
    }
  }

  void add_read(Expr read, std::vector<Symbol> axes, const std::vector<Guard>& guards,
                std::vector<PartialRead>& reads) {
    demand_loads({integer(read->index)});
    const std::optional<Sym> width = tokens_.width_of(read->buffer);
    Demand& demand = demands_[read->buffer];
    if (!width || width == Sym(0)) {
      demand.is_whole = true;
      return;
    }
    const Expr row = integer(floor_div(read->index, *width));
    const std::vector<Symbol> all = axes;
    std::erase_if(axes, [&](Symbol axis) { return !contains(row->symbols, axis); });
    const auto guard = std::ranges::find_if(guards, [&](const Guard& each) {
      return std::ranges::all_of(all, [&](Symbol axis) {
        return contains(row->symbols, axis) || !contains(each.condition->symbols, axis);
      });
    });
    const bool is_few = iterations_of(axes).hint() < tokens_.count().hint();
    if ((row->reads_memory && !is_mask(row)) || (guard == guards.end() && !is_few)) {
      demand.is_whole = true;
      return;
    }
    const Guard chosen = guard == guards.end() ? Guard{boolean(true)} : *guard;
    use_as_mask(row);
    use_as_mask(chosen.condition);
    reads.push_back({read, chosen.condition, chosen.product, std::move(axes)});
  }

  /// An expression is walked as a tree, which may be far larger than it.
  static constexpr int kMaxVisits = 4096;

  const Steps& steps_;
  const Tokens& tokens_;
  std::unordered_map<const Buffer*, std::vector<int>> writers_;
  std::set<const Buffer*> late_;
  std::unordered_map<const Buffer*, Demand> demands_;
  std::vector<Buffer*> masks_, masked_keys_;
  int visits_left_ = 0;
  TokenRows rows_;
};

}  // namespace

Tokens::Tokens(Sym batch, Sym length)
    : batch(batch), length(length), sequence(Symbol::axis(batch)), position(Symbol::axis(length)) {}

std::pair<Sym, Sym> Tokens::token(TokenOrder order, Sym row) const {
  if (batch == 1) return {0, row};
  if (order == TokenOrder::kBySequence) return {floor_div(row, length), mod(row, length)};
  return {mod(row, batch), floor_div(row, batch)};
}

std::optional<TokenOrder> Tokens::order_of(const Heads& operand, Sym heads, Sym rows,
                                           Sym size) const {
  const std::optional<Sym> width = width_of(operand.start.buffer);
  const Sym offset = operand.start.offset;
  if (!width || rows != length || !known_le(0, offset) || !known_le(0, operand.strides[1]) ||
      !known_le(offset + (heads - 1) * operand.strides[1] + size, *width))
    return std::nullopt;
  for (const TokenOrder order : kOrders) {
    if (operand.strides[2] == row(order, 0, 1) * *width &&
        (batch == 1 || operand.strides[0] == row(order, 1, 0) * *width))
      return order;
  }
  return std::nullopt;
}

Expr mask_of(const Epilogue& map, const Attention& attention, Sym sequence, Sym head, Sym query,
             Sym key) {
  const Sym group = floor_div(attention.heads, attention.key_heads);
  const Sym row = flatten(
      {attention.batch == 1 ? 0 : sequence, floor_div(head, group), query, mod(head, group)},
      {attention.batch, attention.key_heads, attention.queries, group});
  const Replacement zero{Op::kLoad, [&](Expr read) {
                           return read->buffer == map.block ? constant(read.dtype(), 0) : read;
                         }};
  return substitute(replace(map.store.value, zero), {{map.row, row}, {map.column, key}});
}

std::optional<TokenRows> find_token_rows(const Steps& steps, const Tokens& tokens) {
  return RowFinder(steps, tokens).find();
}

}  // namespace ingot::compiler
