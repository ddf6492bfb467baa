#include "compiler/targets/cpu/lined_step.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/shape_loops.h"

namespace ingot::compiler {
namespace {

/// A loop that reaches further than this many lines is taken to reach anywhere.
constexpr std::int64_t kMaxHalo = 8;

/// An operand that moves on by `stride` with each row, and of which a row uses `span` elements.
struct RowOperand {
  Pointer* pointer;
  Sym stride, span;
};

/// The outermost size of a kernel along which its work is independent.
struct KernelRows {
  Sym* rows;
  std::vector<RowOperand> operands;
  /// Set for a convolution of one image: the rows are this window's output, and the stride of the
  /// only operand is that of its input's lines.
  Window* window = nullptr;
};

Sym span_of(const Shape& sizes, const Shape& strides) {
  Sym span = 1;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) span += (sizes[dim] - 1) * strides[dim];
  return span;
}

KernelRows rows_of(Gemm& gemm) {
  if (!gemm.has_batches()) return {&gemm.m, {{&gemm.a.start, *gemm.a.row_stride, gemm.k}}};
  const bool is_outer = gemm.outer_batches != 1;
  const auto operand = [&](MatrixBatch& batch, Sym rows, Sym columns) {
    return RowOperand{&batch.start, is_outer ? batch.outer_stride : batch.inner_stride,
                      span_of({is_outer ? gemm.inner_batches : 1, rows, columns},
                              {batch.inner_stride, batch.row_stride.value_or(0),
                               batch.column_stride.value_or(1)})};
  };
  // The strides of an encoded `b` do not count its elements.
  if (!gemm.b.row_stride) return {};
  return {is_outer ? &gemm.outer_batches : &gemm.inner_batches,
          {operand(gemm.a, gemm.m, gemm.k), operand(gemm.b, gemm.k, gemm.n)}};
}

KernelRows rows_of(RealProduct& product) {
  const int level = product.outer_batches != 1 ? 0 : product.inner_batches != 1 ? 1 : 2;
  const Shape a_sizes = {product.outer_batches, product.inner_batches, product.m, product.k};
  const Shape b_sizes = {product.outer_batches, product.inner_batches, product.k, product.n};
  const auto operand = [&](Pointer& pointer, const Shape& sizes, const Shape& strides) {
    return RowOperand{&pointer, strides[level],
                      span_of(sizes.without_first(level + 1), strides.without_first(level + 1))};
  };
  const Sym results =
      element_count(a_sizes.without_last(1).without_first(level + 1)) * product.c_row_stride;
  KernelRows rows{std::array{&product.outer_batches, &product.inner_batches, &product.m}[level],
                  {operand(product.a, a_sizes, product.a_strides), {&product.c, results, results}}};
  if (level < 2) rows.operands.push_back(operand(product.b, b_sizes, product.b_strides));
  return rows;
}

KernelRows rows_of(ConvolutionSizes& sizes, Pointer& input) {
  const Sym image = sizes.depth.value_or(Window()).input * sizes.height.value_or(Window()).input *
                    sizes.width.input * sizes.input_channels;
  if (sizes.batch != 1) return {&sizes.batch, {{&input, image, image}}};
  Window& outer = sizes.depth ? *sizes.depth : sizes.height ? *sizes.height : sizes.width;
  const Sym line = (sizes.depth ? sizes.height->input : 1) *
                   (sizes.height ? sizes.width.input : 1) * sizes.input_channels;
  return {&outer.output, {{&input, line, line}}, &outer};
}

KernelRows rows_of(Attention& attention) {
  const auto operand = [](Heads& heads, Sym count, Sym rows, Sym size) {
    return RowOperand{&heads.start, heads.strides[0],
                      span_of({count, rows, size}, {heads.strides[1], heads.strides[2], 1})};
  };
  Attention& a = attention;
  KernelRows rows{&a.batch,
                  {operand(a.query, a.heads, a.queries, a.head_size),
                   operand(a.key, a.key_heads, a.keys, a.head_size),
                   operand(a.value, a.key_heads, a.keys, a.value_size),
                   operand(a.output, a.heads, a.queries, a.value_size)}};
  if (a.key_scales) {
    rows.operands.push_back(operand(*a.key_scales, a.key_heads, a.keys, 1));
    rows.operands.push_back(operand(*a.value_scales, a.key_heads, a.keys, 1));
  }
  const Sym limits = a.heads * a.queries;
  if (a.key_limits) rows.operands.push_back({&*a.key_limits, limits, limits});
  return rows;
}

KernelRows rows_of(Kernel& kernel) {
  const auto whole = [](Pointer& pointer, Sym size) { return RowOperand{&pointer, size, size}; };
  const auto describe = [&]<typename Type>(Type& each) -> KernelRows {
    if constexpr (requires { each.sizes; }) {
      return rows_of(each.sizes, each.input);
    } else if constexpr (std::same_as<Type, LayerNorm> || std::same_as<Type, Softmax>) {
      return {&each.rows, {{&each.input.start, each.input.stride, each.columns}}};
    } else if constexpr (std::same_as<Type, SelectTop>) {
      return {&each.rows, {whole(each.keys, each.length), whole(each.order, each.length)}};
    } else if constexpr (std::same_as<Type, RunningTotal>) {
      return {&each.outer,
              {whole(each.input, each.length * each.inner),
               whole(each.output, each.length * each.inner)}};
    } else if constexpr (std::same_as<Type, SortRows>) {
      return {&each.rows,
              {whole(each.keys, each.length), whole(each.order, each.length),
               whole(each.work, each.length)}};
    } else if constexpr (std::same_as<Type, SelectRanked>) {
      return {&each.rows,
              {whole(each.keys, each.length), whole(each.work, each.length), whole(each.ranks, 1),
               whole(each.places, 1)}};
    } else if constexpr (std::same_as<Type, Gemm> || std::same_as<Type, RealProduct> ||
                         std::same_as<Type, Attention>) {
      return rows_of(each);
    } else {
      return {};
    }
  };
  return std::visit(describe, kernel);
}

std::optional<Band> window_band(const Window& window) {
  const auto stride = window.stride.constant(), before = window.padding.constant();
  const auto after = ((window.kernel - 1) * window.dilation - window.padding).constant();
  if (!stride || !before || !after || *before < 0 || *after < 0) return std::nullopt;
  return Band{window.input, *stride, *before, *after};
}

/// For an index that goes through the buffer's own outermost dimension, as that of a pooling does.
std::optional<Band> band_with_halo(const Buffer& buffer, Sym index, Symbol line) {
  const auto outermost = std::ranges::find_if(buffer.shape, [](Sym size) { return size != 1; });
  if (outermost == buffer.shape.end()) return std::nullopt;
  const Sym size = element_count({outermost + 1, buffer.shape.end()});
  const std::optional<Sym> step = stride_along(index, line);
  const std::optional<Sym> stride = step ? divide_exactly(*step, size) : std::nullopt;
  if (!stride || !stride->constant() || stride->hint() < 1) return std::nullopt;
  const Sym rest = index - *step * line;
  Band band{*outermost, stride->hint()};
  while (band.before <= kMaxHalo && !known_le(-band.before * size, rest)) ++band.before;
  while (band.after <= kMaxHalo && !known_lt(rest, (band.after + 1) * size)) ++band.after;
  return std::max(band.before, band.after) <= kMaxHalo ? std::optional(band) : std::nullopt;
}

/// `axis` for `count` lines from `first`, and what its old value comes to.
std::pair<Symbol, Sym> part_of_axis(Symbol axis, Sym lines, Sym first, Sym count) {
  const Sym each = *divide_exactly(*axis->extent, lines);
  const Symbol part = Symbol::axis(count * each);
  return {part, first * each + part};
}

}  // namespace

std::optional<Band> covering(const Band& a, const Band& b) {
  if (a.lines != b.lines || a.stride != b.stride) return std::nullopt;
  return Band{a.lines, a.stride, std::max(a.before, b.before), std::max(a.after, b.after)};
}

bool stays_in_line(Sym index, Sym start, Sym size, const std::vector<Symbol>& axes,
                   const std::vector<Expr>& values) {
  const Sym rest = index - start;
  if (known_le(0, rest) && known_lt(rest, size)) return true;
  // What is alike for all lines, and within the buffer for the first and the last, is within each.
  const auto varies = [&](const SymbolSet& symbols) {
    return std::ranges::any_of(axes, [&](Symbol axis) { return contains(symbols, axis); });
  };
  bool is_alike = !varies(rest.symbols());
  for (const Expr value : values) {
    visit(value, [&](Expr node) {
      if (node->op == Op::kBranch) is_alike &= !varies(node->operands[0]->symbols);
      for (const Symbol inner : node->axes) is_alike &= !varies(inner->extent->symbols());
    });
  }
  return is_alike;
}

std::optional<LinedStep> LinedStep::of(const Step& step, Sym lines) {
  if (std::ranges::any_of(accesses_of(step).writes, &Buffer::outlives_call)) return std::nullopt;
  LinedStep lined(step, lines);
  const bool divides = std::holds_alternative<Loop>(step.action)
                           ? lined.examine_loop()
                           : std::holds_alternative<Call>(step.action) && lined.examine_call();
  return divides ? std::optional(std::move(lined)) : std::nullopt;
}

std::optional<Sym> LinedStep::natural_lines(const Step& step) {
  const auto* call = std::get_if<Call>(&step.action);
  const Sym* rows = call ? rows_of(const_cast<Kernel&>(call->kernel)).rows : nullptr;
  return rows ? std::optional(*rows) : std::nullopt;
}

std::optional<Band> LinedStep::band_of(const Buffer* buffer) const {
  const auto found = bands_.find(buffer);
  return found == bands_.end() ? std::nullopt : found->second;
}

bool LinedStep::is_ordered() const {
  const auto* loop = std::get_if<Loop>(&step_.action);
  return loop && loop->axes[axis_].is_ordered;
}

void LinedStep::note(const Buffer* buffer, const std::optional<Band>& band) {
  const auto [known, is_new] = bands_.try_emplace(buffer, band);
  if (!is_new)
    known->second = known->second && band ? covering(*known->second, *band) : std::nullopt;
}

bool LinedStep::examine_call() {
  Call& call = std::get<Call>(step_.action);
  const KernelRows rows = rows_of(call.kernel);
  if (rows.rows == nullptr || !divide_exactly(*rows.rows, lines_)) return false;
  const std::optional<Band> band = rows.window ? window_band(*rows.window) : Band{lines_};
  if (!band || (rows.window && *rows.rows != lines_)) return false;
  if (call.epilogue && !divide_exactly(*call.epilogue->row->extent, lines_)) return false;
  if (const auto* winograd = std::get_if<WinogradConvolution>(&call.kernel);
      winograd && rows.window)
    unit_ = winograd->tile.hint();
  const auto allows_winograd = [](const auto& kernel) {
    if constexpr (requires { kernel.allows_winograd; }) return kernel.allows_winograd;
    return false;
  };
  if (rows.window && std::visit(allows_winograd, call.kernel)) unit_ = 4;
  for (const Pointer* pointer : pointers_of(step_)) {
    const auto operand = std::ranges::find(rows.operands, pointer, &RowOperand::pointer);
    const bool is_lined =
        operand != rows.operands.end() &&
        pointer->buffer->elements() == (rows.window ? band->lines : *rows.rows) * operand->stride &&
        known_le(0, pointer->offset) && known_le(pointer->offset + operand->span, operand->stride);
    note(pointer->buffer, is_lined ? band : std::nullopt);
  }
  for (const Expr argument : expressions_of({Call{call.kernel}})) {
    for (const Expr read : loads_in(argument)) note(read->buffer, std::nullopt);
  }
  if (call.epilogue) examine_accesses(call.epilogue->row);
  return true;
}

bool LinedStep::examine_loop() {
  Loop& loop = std::get<Loop>(step_.action);
  const auto is_fixed = [](const Axis& axis) { return is_uniform(*axis.symbol->extent); };
  if (!std::ranges::all_of(loop.axes, is_fixed)) return false;
  arrange_axes(loop);
  merge_axes(loop);
  std::optional<LinedStep> best;
  std::int64_t most_bytes = -1;
  bool is_inside_ordered = false;
  for (axis_ = 0; axis_ < loop.axes.size(); ++axis_) {
    const Axis axis = loop.axes[axis_];
    const bool keeps_order = !axis.is_ordered || !std::exchange(is_inside_ordered, true);
    if (!keeps_order || !divide_exactly(*axis.symbol->extent, lines_)) continue;
    bands_.clear();
    examine_accesses(axis.symbol);
    std::int64_t bytes = 0;
    for (const auto& [buffer, band] : bands_) bytes += band ? buffer->bytes().hint() : 0;
    if (bytes <= most_bytes) continue;
    most_bytes = bytes;
    best = *this;
  }
  if (best) *this = std::move(*best);
  return most_bytes >= 0;
}

void LinedStep::examine_accesses(Symbol axis) {
  const Sym each = *divide_exactly(*axis->extent, lines_);
  const Symbol line = Symbol::axis(lines_);
  const Substitution by_line = {{axis, each == 1 ? Sym(line) : line * each + Symbol::axis(each)}};
  std::vector<Expr> values;
  for (const Store* store : stores_of(step_)) {
    const Store lined = substitute(*store, by_line);
    // A load stands for the store, under its condition.
    const Expr target = load(lined.buffer, lined.offset);
    values.push_back(branch(lined.condition, target, constant(target.dtype(), 0)));
    values.push_back(lined.value);
  }
  for (const Expr value : values) {
    for (const Expr read : loads_in(value)) {
      const std::optional<Sym> size = divide_exactly(read->buffer->elements(), lines_);
      const bool is_lined = size && stays_in_line(read->index, line * *size, *size, {line}, values);
      note(read->buffer,
           is_lined ? Band{lines_} : band_with_halo(*read->buffer, read->index, line));
    }
  }
}

Step LinedStep::part(Program& program, Sym first, Sym count) const {
  Step step = step_;
  if (auto* loop = std::get_if<Loop>(&step.action)) {
    const Axis whole = loop->axes[axis_];
    const auto [axis, value] = part_of_axis(whole.symbol, lines_, first, count);
    if (axis->extent == Sym(1)) {
      *loop = reindexed(*loop, axis_, 1, {}, {{whole.symbol, first}});
    } else {
      *loop = reindexed(*loop, axis_, 1, {{axis, whole.is_ordered}}, {{whole.symbol, value}});
    }
    return step;
  }
  Call& call = std::get<Call>(step.action);
  const KernelRows rows = rows_of(call.kernel);
  const Sym each = *divide_exactly(*rows.rows, lines_);
  Sym skipped = first * each;
  if (Window* window = rows.window) {
    const Band band = *window_band(*window);
    const Sym top = first * band.stride - band.before;
    skipped = max(top, 0);
    window->input =
        min((first + count - 1) * band.stride + 1 + band.after, window->input) - skipped;
    window->padding = max(-top, 0);
  }
  *rows.rows = count * each;
  for (const RowOperand& operand : rows.operands)
    operand.pointer->offset += skipped * operand.stride;
  if (!call.epilogue) return step;
  Epilogue& epilogue = *call.epilogue;
  const auto [row, value] = part_of_axis(epilogue.row, lines_, first, count);
  const Sym columns = *epilogue.column->extent;
  epilogue.store = substitute(epilogue.store, {{epilogue.row, value}});
  epilogue.row = row;
  Buffer* block = &program.buffers.emplace_back(*epilogue.block);
  block->shape = {*row->extent, columns};
  move_buffer(step, std::exchange(epilogue.block, block), block, (value - row) * columns);
  return step;
}

void move_buffer(Step& step, const Buffer* from, Buffer* to, Sym start) {
  replace_in(step, {Op::kLoad, [&](Expr read) {
                      return read->buffer == from ? load(to, read->index - start) : read;
                    }});
  for (const Store* store : stores_of(step)) {
    if (store->buffer == from) const_cast<Sym&>(store->offset) += -start;
  }
  for (const Pointer* pointer : pointers_of(step)) {
    if (pointer->buffer == from) const_cast<Sym&>(pointer->offset) += -start;
  }
  replace_buffer(step, from, to);
}

}  // namespace ingot::compiler
