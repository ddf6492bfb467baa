#include "codegen/cpu/kernel_printer.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cpu/parallel.h>

#include <algorithm>

#include "codegen/cpu/vector_printer.h"
#include "codegen/cpu/vectorization.h"
#include "compiler/ir/loop_queries.h"

namespace ingot::compiler {
namespace {

/// What the lanes hold if the loop over `axis` is printed as vectors.
std::optional<DType> lanes_for(const std::vector<Store>& stores, Symbol axis) {
  if (!should_vectorize(stores, axis)) return std::nullopt;
  return real_of_lanes(stores[0].buffer->dtype);
}

class LoopPrinter {
 public:
  LoopPrinter(const Loop& loop, VectorPrinter& body)
      : loop_(loop), body_(body), transposed_(transposed_loads(loop)) {}

  void print() {
    skip_checks_if_empty();
    if (loop_.axes.empty() || loop_.axes[0].is_ordered) {
      print_from(0, nullptr);
      return;
    }
    const Symbol outer = loop_.axes[0].symbol;
    const Sym cost = cost_per_iteration();
    if (known_le(cost * *outer->extent, 2 * kMinTaskCost)) {
      print_from(0, nullptr);
    } else {
      print_in_parallel(outer, cost);
    }
  }

 private:
  /// A check moves out of the loops that it does not depend on, but must not fail if those are
  /// empty.
  void skip_checks_if_empty() {
    Sym iterations = 1;
    for (const Axis& axis : loop_.axes) {
      if (!known_lt(0, *axis.symbol->extent)) iterations *= *axis.symbol->extent;
    }
    const auto can_fault = [](Expr each) { return each->can_fault; };
    if (known_lt(0, iterations) || std::ranges::none_of(expressions_of({loop_}), can_fault)) return;
    body_.scopes().add(fmt::format("if ({} == 0) return;", body_.index(iterations).text));
  }

  std::optional<DType> lanes_at(std::size_t level) const {
    const Axis& axis = loop_.axes[level];
    if (level + 1 < loop_.axes.size() || axis.is_ordered) return std::nullopt;
    return lanes_for(loop_.stores, axis.symbol);
  }

  /// Of the outermost loop, in scalar operations.
  Sym cost_per_iteration() const {
    Sym cost;
    for (const Store& store : loop_.stores) cost += operations_in(store.value) + 1;
    for (std::size_t level = 1; level < loop_.axes.size(); ++level)
      cost *= *loop_.axes[level].symbol->extent;
    return cost;
  }

  void print_in_parallel(Symbol outer, Sym cost) {
    Sym tasks = *outer->extent;
    VectorPrinter::Span span = body_.span_of(outer);
    const Code extent = std::exchange(span.end, {"end"});
    span.begin = {"begin"};
    if (lanes_at(0)) {
      // Threads share out whole panels, so that only the very last vector can be partial.
      tasks = ceil_div(tasks, kPanelWidth);
      cost *= kPanelWidth;
      span.begin = infix(span.begin, "*", body_.index(kPanelWidth));
      span.end = infix(span.end, "*", body_.index(kPanelWidth));
      if (!span.is_whole) span.end = call("ingot::min", {span.end, extent});
    }
    const std::string head =
        fmt::format("ingot::parallel_for(context, {}, {}, [&](Index begin, Index end)",
                    body_.index(tasks).text, body_.any_integer(cost).text);
    body_.scopes().open(true);
    print_level(0, span);
    body_.scopes().close_as(head, "});");
  }

  void print_from(std::size_t level, const Lanes* lanes) {
    if (level < loop_.axes.size()) {
      print_level(level, body_.span_of(loop_.axes[level].symbol));
      return;
    }
    for (const Store& store : loop_.stores) body_.store_lanes(store, lanes);
  }

  void print_level(std::size_t level, const VectorPrinter::Span& span) {
    if (!transposed_.empty() && level + 2 == loop_.axes.size()) return print_squares(span);
    body_.loop_over(loop_.axes[level].symbol, VectorPrinter::kLoopNames, span, lanes_at(level),
                    [&](const Lanes* lanes) { print_from(level + 1, lanes); });
  }

  /// The last two axes, a square of vectors at a time.
  void print_squares(const VectorPrinter::Span& span) {
    const Symbol outer = loop_.axes.end()[-2].symbol, inner = loop_.axes.back().symbol;
    const Symbol first = Symbol::axis(*outer->extent);
    Scopes& scopes = body_.scopes();
    const auto print_square = [&](const Lanes* lanes) {
      const Code left = infix(span.end, "-", body_.index(first));
      std::vector<std::string> squares;
      for (const Expr read : transposed_) {
        const Code source = body_.address(read->buffer, substitute(read->index, {{outer, first}}));
        const std::string& name = squares.emplace_back(scopes.fresh_name("square"));
        scopes.add(fmt::format("Vec {0}[kLanes];\nload_columns({0}, {1}, {2}, {3}, {4});", name,
                               source.text, body_.index(*stride_along(read->index, inner)).text,
                               lanes->count.value_or(Code{"kLanes"}).text, left.text));
      }
      const Code end = call("ingot::min", {infix(body_.index(first), "+", {"kLanes"}), span.end});
      body_.loop(outer, VectorPrinter::kLoopNames, body_.index(first), end, "", [&] {
        for (std::size_t k = 0; k < squares.size(); ++k)
          scopes.remember(
              {transposed_[k], inner},
              {fmt::format("{}[{}]", squares[k], body_.index(Sym(outer) - first).text)});
        body_.store_lanes(loop_.stores[0], lanes);
      });
    };
    body_.loop(first, {"first"}, span.begin, span.end, "kLanes", [&] {
      body_.loop_over(inner, VectorPrinter::kLoopNames, body_.span_of(inner), DType::kFloat32,
                      print_square);
    });
  }

  const Loop& loop_;
  VectorPrinter& body_;
  std::vector<Expr> transposed_;
};

/// Whether the epilogue rewrites its block, as that of attention does with the scores.
bool maps_scores(const Epilogue& epilogue) { return epilogue.store.buffer == epilogue.block; }

void print_epilogue(const Call& call, VectorPrinter& body) {
  const Epilogue& epilogue = *call.epilogue;
  const bool is_whole =
      divide_exactly(*epilogue.column->extent, facts_of(call.kernel).column_groups * kPanelWidth)
          .has_value();
  const std::optional<DType> real = lanes_for({epilogue.store}, epilogue.column);
  body.loop_over(epilogue.row, {"row"}, {{"block.row_begin"}, {"block.row_end"}}, std::nullopt,
                 [&](const Lanes*) {
                   body.scopes().add(fmt::format("{}float* results = block.row(row);",
                                                 maps_scores(epilogue) ? "" : "const "));
                   body.loop_over(
                       epilogue.column, {"column"},
                       {{"block.column_begin"}, {"block.column_end"}, is_whole}, real,
                       [&](const Lanes* lanes) { body.store_lanes(epilogue.store, lanes); });
                 });
}

/// Tells a product where a large result goes, if that is a matrix with adjacent columns.
void print_destination(const Call& call, VectorPrinter& body) {
  const auto& [row, column, block, store] = *call.epilogue;
  if (known_lt(*row->extent * *column->extent, kMinFetchedResult)) return;
  const std::optional<Sym> stride = stride_along(store.offset, row);
  if (!stride || store.buffer->dtype != DType::kFloat32 || !is_true(store.condition)) return;
  const Sym start = store.offset - row * *stride - column;
  if (stride->depends_on(column) || start.depends_on(column)) return;
  const Code address = body.address(store.buffer, start);
  body.scopes().add(
      fmt::format("arguments.destination = {{{}, {}}};", address.text, body.index(*stride).text));
}

void print_call(const Call& call, VectorPrinter& body) {
  const std::string head = body.begin_call(call.kernel, host_invocation(call));
  Scopes& scopes = body.scopes();
  if (!call.epilogue) {
    scopes.add(head + ");");
    return;
  }
  if (facts_of(call.kernel).fetches_result) print_destination(call, body);
  // Guarded, because a kernel with an empty result never calls it.
  scopes.open(true);
  print_epilogue(call, body);
  const char* block = maps_scores(*call.epilogue) ? "ScoreBlock" : "Block";
  const auto is_repeated = [](const auto& kernel) {
    if constexpr (requires { kernel.fixed; }) return kernel.fixed == Fixed::kInRegisters;
    return false;
  };
  const bool is_inlined = std::visit(is_repeated, call.kernel);
  scopes.close_as(fmt::format("{}, [&](const ingot::{}& block){}", head, block,
                              is_inlined ? " INGOT_INLINED" : ""),
                  "});");
}

}  // namespace

KernelFunction print_kernel(const Step& step, const SymbolSet& wide) {
  VectorPrinter body(step, {.wide = wide});
  const auto* call = std::get_if<Call>(&step.action);
  call ? print_call(*call, body) : LoopPrinter(std::get<Loop>(step.action), body).print();
  return body.finish("ingot::Context&");
}

}  // namespace ingot::compiler
