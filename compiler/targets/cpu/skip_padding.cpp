// Packs the rows of the tokens that matter end to end, so that each step computes only those.
#include <algorithm>

#include "compiler/ir/plan.h"
#include "compiler/lowering/tensor.h"
#include "compiler/passes/loops/score_map.h"
#include "compiler/targets/cpu/passes.h"
#include "compiler/targets/cpu/token_spans.h"

namespace ingot::compiler {
namespace {

/// Shorter sequences are done about as soon as their spans are found.
constexpr std::int64_t kMinLength = 8;

/// The rows that a Gemm or a LayerNorm takes.
struct RowInput {
  Pointer* start;
  Sym *stride, *rows;
  Sym columns;
};

std::optional<RowInput> row_input(Step& step) {
  auto* call = std::get_if<Call>(&step.action);
  if (auto* gemm = call ? std::get_if<Gemm>(&call->kernel) : nullptr; gemm && !gemm->has_batches())
    return RowInput{&gemm->a.start, &*gemm->a.row_stride, &gemm->m, gemm->k};
  if (auto* norm = call ? std::get_if<LayerNorm>(&call->kernel) : nullptr)
    return RowInput{&norm->input.start, &norm->input.stride, &norm->rows, norm->columns};
  return std::nullopt;
}

/// Has the kernel read a dense copy, of `rows` rows that `source` picks, which `steps` then make.
void copy_input(Program& program, const RowInput& input, Sym rows,
                const std::function<Sym(Sym)>& source, const Origin& origin, Steps& steps) {
  Buffer* from = input.start->buffer;
  Buffer* copy =
      &program.buffers.emplace_back(Buffer{from->name, from->dtype, {rows, input.columns}});
  const Symbol row = Symbol::axis(rows), column = Symbol::axis(input.columns);
  Loop loop{{{row}, {column}},
            {{copy, row * input.columns + column,
              load(from, input.start->offset + source(row) * *input.stride + column)}}};
  steps.push_back({std::move(loop), {"copy"}, origin});
  *input.start = {copy};
  *input.stride = input.columns;
}

/// Where a kernel takes one token of each sequence, as a classifier does, a loop picks those first.
Steps with_picks_in_loops(Program& program, const Steps& given, const Tokens& tokens) {
  Steps steps;
  for (Step step : given) {
    const std::optional<RowInput> input = row_input(step);
    if (input && *input->rows == tokens.batch &&
        input->start->buffer->storage == Storage::kTemporary &&
        tokens.width_of(input->start->buffer) == input->columns)
      copy_input(
          program, *input, tokens.batch, [&](Sym row) { return tokens.batch == 1 ? 0 : row; },
          step.origin, steps);
    steps.push_back(std::move(step));
  }
  return steps;
}

class RowPacker {
 public:
  RowPacker(Program& program, const Tokens& tokens, const TokenRows& rows, const TokenSpans& spans)
      : program_(program), tokens_(tokens), rows_(rows), spans_(spans) {}

  void append(int position, Step step, Steps& steps) {
    const auto is_sparse = [&](const Buffer* buffer) { return rows_.sparse.contains(buffer); };
    const Accesses accesses = accesses_of(step);
    const auto* call = std::get_if<Call>(&step.action);
    if (std::ranges::none_of(accesses.reads, is_sparse) &&
        std::ranges::none_of(accesses.writes, is_sparse)) {
      // It stays as it is.
    } else if (call && std::holds_alternative<Attention>(call->kernel)) {
      return append_attention(std::move(step), steps);
    } else if (call) {
      pack_kernel(step, steps);
    } else if (rows_.loops.contains(position)) {
      pack_loop(std::get<Loop>(step.action), rows_.loops.at(position));
    } else {
      unpack_reads(step, rows_.partial_reads.at(position));
    }
    steps.push_back(std::move(step));
  }

 private:
  Buffer* packed(const Buffer* whole) {
    Buffer*& buffer = packed_[whole];
    if (buffer == nullptr)
      buffer = &program_.buffers.emplace_back(
          Buffer{whole->name, whole->dtype, {spans_.rows, *tokens_.width_of(whole)}});
    return buffer;
  }

  Sym sequence_of(Sym row) const {
    return tokens_.batch == 1 ? 0 : as_index(load(spans_.sequences, row), tokens_.batch);
  }
  Sym position_of(Sym row) const { return as_index(load(spans_.positions, row), tokens_.length); }

  void pack_loop(Loop& loop, const RowLoop& form) {
    const Symbol row = Symbol::axis(spans_.rows);
    const auto in_own_row = [&](Expr read) {
      if (!rows_.sparse.contains(read->buffer)) return read;
      const Sym whole_row =
          tokens_.row(rows_.sparse.at(read->buffer), tokens_.batch == 1 ? Sym(0) : tokens_.sequence,
                      tokens_.position);
      return load(packed(read->buffer),
                  read->index + (row - whole_row) * *tokens_.width_of(read->buffer));
    };
    const Expr value =
        substitute(replace(form.value, {Op::kLoad, in_own_row}),
                   {{tokens_.sequence, sequence_of(row)}, {tokens_.position, position_of(row)}});
    Buffer* result = packed(loop.stores[0].buffer);
    loop = {{{row}}, {{result, row * result->shape[1] + form.column, value}}};
    if (form.column.symbol()) loop.axes.push_back({*form.column.symbol()});
  }

  void pack_kernel(Step& step, Steps& steps) {
    const RowInput input = *row_input(step);
    Epilogue& epilogue = *std::get<Call>(step.action).epilogue;
    if (rows_.sparse.contains(input.start->buffer)) {
      input.start->buffer = packed(input.start->buffer);
    } else {
      const TokenOrder order = rows_.sparse.at(epilogue.store.buffer);
      const auto source = [&](Sym row) {
        return tokens_.row(order, sequence_of(row), position_of(row));
      };
      copy_input(program_, input, spans_.rows, source, step.origin, steps);
    }
    *input.rows = spans_.rows;
    const Symbol row = Symbol::axis(spans_.rows);
    epilogue.store = substitute(epilogue.store, {{epilogue.row, row}});
    epilogue.store.buffer = packed(epilogue.store.buffer);
    epilogue.row = row;
    Buffer* block = &program_.buffers.emplace_back(*epilogue.block);
    block->shape = {spans_.rows, *epilogue.column->extent};
    replace_buffer(step, std::exchange(epilogue.block, block), block);
  }

  void unpack_reads(Step& step, const std::vector<PartialRead>& reads) {
    const auto spare_product = [&](Expr original, Expr rebuilt) {
      const auto read = std::ranges::find(reads, original, &PartialRead::product);
      // What has been made of a row of zeros may not be finite.
      return read == reads.end()
                 ? rebuilt
                 : select(read->guard | spans_.keeps_all, rebuilt, constant(rebuilt.dtype(), 0));
    };
    for (Store& store : std::get<Loop>(step.action).stores)
      store.value = transform(store.value, spare_product);
    replace_in(step, {Op::kLoad, [&](Expr read) {
                        if (!rows_.sparse.contains(read->buffer)) return read;
                        const Sym width = *tokens_.width_of(read->buffer),
                                  whole_row = floor_div(read->index, width);
                        const auto [sequence, position] =
                            tokens_.token(rows_.sparse.at(read->buffer), whole_row);
                        const Sym shift =
                            as_index(load(spans_.starts, sequence) - load(spans_.firsts, sequence));
                        return branch(spans_.is_kept(sequence, position),
                                      load(packed(read->buffer),
                                           read->index + (shift + position - whole_row) * width),
                                      constant(read.dtype(), 0));
                      }});
  }

  /// The span of one sequence.
  struct Span {
    Sym sequence, first, length, start;
  };

  Span bind_span(Sym sequence, Steps& steps) const {
    const auto bind = [&](const char* name, Expr value, Sym limit, std::int64_t hint) {
      const Symbol symbol = Symbol::size(name, {0, limit.range().max}, hint);
      steps.push_back({Bind{symbol, value, limit}});
      return Sym(symbol);
    };
    const Expr start = load(spans_.starts, sequence);
    return {sequence, bind("first_token", load(spans_.firsts, sequence), tokens_.length, 0),
            bind("length", load(spans_.starts, sequence + 1) - start, tokens_.length,
                 tokens_.length.hint()),
            bind("first_row", start, tokens_.count(), 0)};
  }

  /// Attends within each sequence by itself.
  void append_attention(Step step, Steps& steps) {
    if (tokens_.batch == 1) {
      if (!only_span_) only_span_ = bind_span(0, steps);
      narrow_attention(step, *only_span_);
      return steps.push_back(std::move(step));
    }
    Tiles tiles{Symbol::size("sequence", {0, tokens_.batch.range().max}, 0), tokens_.batch};
    narrow_attention(step, bind_span(tiles.tile, tiles.body));
    const Origin origin = step.origin;
    tiles.body.push_back(std::move(step));
    steps.push_back({std::move(tiles), {}, origin});
  }

  void narrow_attention(Step& step, const Span& span) {
    Call& call = std::get<Call>(step.action);
    auto& attention = std::get<Attention>(call.kernel);
    const Attention whole = attention;
    const auto is_sparse = [&](const Heads& heads) {
      return rows_.sparse.contains(heads.start.buffer);
    };
    const bool has_few_queries = is_sparse(whole.output),
               has_few_keys = is_sparse(whole.key) || is_sparse(whole.value);
    const auto narrow = [&](Heads& heads, bool is_few) {
      if (is_sparse(heads)) {
        heads.start.buffer = packed(heads.start.buffer);
        heads.strides[2] = heads.start.buffer->shape[1];
        heads.start.offset += span.start * heads.strides[2];
      } else {
        heads.start.offset +=
            span.sequence * heads.strides[0] + (is_few ? span.first * heads.strides[2] : 0);
      }
      heads.strides[0] = 0;
    };
    for (Heads* heads : {&attention.query, &attention.output}) narrow(*heads, has_few_queries);
    for (Heads* heads : {&attention.key, &attention.value}) narrow(*heads, has_few_keys);
    attention.batch = 1;
    if (has_few_queries) attention.queries = span.length;
    if (has_few_keys) attention.keys = span.length;
    if (!call.epilogue) return;

    const Epilogue map = *call.epilogue;
    const Sym group = floor_div(whole.heads, whole.key_heads);
    const Symbol row = Symbol::axis(whole.heads * attention.queries),
                 key = Symbol::axis(attention.keys);
    const Indices place = unflatten(row, {whole.key_heads, attention.queries, group});
    const Sym query = has_few_queries ? span.first + place[1] : place[1];
    const Sym whole_row = flatten({span.sequence, place[0], query, place[2]},
                                  {whole.batch, whole.key_heads, whole.queries, group});
    Buffer* block = &program_.buffers.emplace_back(*map.block);
    block->shape = {*row->extent, attention.keys};
    const Sym offset = row * attention.keys + key;
    const Replacement score{Op::kLoad, [&](Expr read) {
                              return read->buffer == map.block ? load(block, offset) : read;
                            }};
    const Expr value = substitute(
        replace(map.store.value, score),
        {{map.row, whole_row}, {map.column, has_few_keys ? span.first + key : Sym(key)}});
    call.epilogue = Epilogue{row, key, block, {block, offset, value}};
  }

  Program& program_;
  const Tokens& tokens_;
  const TokenRows& rows_;
  const TokenSpans& spans_;
  std::map<const Buffer*, Buffer*> packed_;
  std::optional<Span> only_span_;
};

bool skip_padding_in(Program& program, Function& function, const Tokens& tokens) {
  const Steps steps = with_picks_in_loops(program, function.steps, tokens);
  const std::optional<TokenRows> rows = find_token_rows(steps, tokens);
  // A larger buffer whose size depends on data would leave the arena.
  const auto is_huge = [](const auto& entry) {
    return entry.first->bytes().hint() > kMaxSpeculativeBytes;
  };
  if (!rows || std::ranges::any_of(rows->sparse, is_huge)) return false;
  Steps result(steps.begin(), steps.begin() + rows->start);
  for (const int position : rows->mask_steps) result.push_back(steps[position]);
  const TokenSpans spans = find_spans(program, steps, tokens, *rows, result);
  RowPacker packer(program, tokens, *rows, spans);
  for (int position = rows->start; position < std::ssize(steps); ++position) {
    if (!rows->mask_steps.contains(position)) packer.append(position, steps[position], result);
  }
  function.steps = std::move(result);
  return true;
}

}  // namespace

void skip_padding(Program& program) {
  for (Function& function : program.functions) {
    const auto is_input = [&](Symbol symbol) {
      return contains(function.signature.symbols, symbol);
    };
    std::vector<Shape> batches;
    for (const Step& step : function.steps) {
      if (!score_map(step)) continue;
      const auto& attention = std::get<Attention>(std::get<Call>(step.action).kernel);
      const Shape sizes = {attention.batch, attention.keys};
      if (!known_lt(attention.keys, kMinLength) && std::ranges::count(batches, sizes) == 0 &&
          std::ranges::all_of(element_count(sizes).symbols(), is_input))
        batches.push_back(sizes);
    }
    for (const Shape& sizes : batches) {
      if (skip_padding_in(program, function, Tokens(sizes[0], sizes[1]))) break;
    }
  }
}

}  // namespace ingot::compiler
