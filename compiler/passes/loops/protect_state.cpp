// Makes calls all or nothing, at a cost that follows what they write and not the size of the state.
#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/loop_passes.h"

namespace ingot::compiler {
namespace {

/// A buffer of no more elements than this is saved whole, which is as quick as finding a part.
constexpr std::int64_t kSmallElements = 256;

bool has_check(const Step& step) {
  return std::ranges::any_of(expressions_of(step), [](Expr each) { return each->can_fault; });
}

/// The only store of a step, and the axes that it runs over.
struct Write {
  Store store;
  std::vector<Symbol> axes;
};

/// Empty unless the places that the step writes can be worked out before it runs.
std::optional<Write> foreseeable_write(const Step& step) {
  const std::vector<const Store*> stores = stores_of(step);
  if (stores.size() != 1 || accesses_of(step).writes.size() != 1) return std::nullopt;
  Write write{*stores[0]};
  if (const auto* call = std::get_if<Call>(&step.action)) {
    write.axes = {call->epilogue->row, call->epilogue->column};
  } else {
    write.axes = symbols_of(std::get<Loop>(step.action).axes);
  }
  for (const Expr place : {integer(write.store.offset), write.store.condition}) {
    const auto is_target = [&](Expr read) {
      return read->buffer == write.store.buffer || read->buffer->storage == Storage::kBlock;
    };
    if (std::ranges::any_of(loads_in(place), is_target)) return std::nullopt;
  }
  const auto is_fixed = [](Symbol axis) { return is_uniform(*axis->extent); };
  return std::ranges::all_of(write.axes, is_fixed) ? std::optional(write) : std::nullopt;
}

/// Positions that are computed ahead of the steps that use them. The layers of a decoder all write
/// to the same ones, and so share a table.
class Tables {
 public:
  explicit Tables(Program& program) : program_(&program) {}

  /// A load that gives `value` in each iteration of `axes`. Any step that it takes goes to `steps`.
  Expr tabulate(Expr value, const std::vector<Symbol>& axes, const Step& user, Steps& steps) {
    Loop loop;
    Shape shape;
    Substitution renamed;
    Sym place;
    for (const Symbol axis : axes) {
      if (!contains(value->symbols, axis)) continue;
      const Sym extent = *axis->extent;
      const Symbol own =
          axes_.try_emplace({shape.size(), extent.id()}, Symbol::axis(extent)).first->second;
      loop.axes.push_back({own});
      shape.push_back(extent);
      renamed.emplace_back(axis, own);
      place = place * extent + axis;
    }
    value = substitute(value, renamed);
    Buffer*& table = tables_[without_origins(value)];
    if (table == nullptr) {
      table = &program_->buffers.emplace_back(Buffer{"positions", DType::kInt64, shape});
      loop.stores = {{table, substitute(place, renamed), value}};
      steps.push_back({std::move(loop), {"locate"}, user.origin});
    }
    return load(table, place);
  }

  /// Forgets those that the step makes stale.
  void pass(const Step& step) {
    if (tables_.empty()) return;
    const Accesses accesses = accesses_of(step);
    std::erase_if(tables_, [&](const auto& entry) {
      return std::ranges::any_of(loads_in(entry.first),
                                 [&](Expr read) { return accesses.is_written(read->buffer); });
    });
  }

 private:
  static Expr without_origins(Expr value) {
    return replace(value, {Op::kChecked, [](Expr check) {
                             return checked(check->operands[0], check->operands[1],
                                            check->operands[2], check->text);
                           }});
  }

  Program* program_;
  std::map<std::pair<std::size_t, std::int64_t>, Symbol> axes_;
  std::unordered_map<Expr, Buffer*> tables_;
};

/// Takes the checks of positions out of the steps that write state or inputs there.
void check_before_writing(Steps& steps, Tables tables) {
  for (Step& step : std::exchange(steps, {})) {
    if (std::holds_alternative<Branch>(step.action)) {
      for (Steps* side : blocks_of(step)) check_before_writing(*side, tables);
    }
    const std::optional<Write> write = has_check(step) ? foreseeable_write(step) : std::nullopt;
    if (write && write->store.buffer->outlives_call() && is_true(write->store.condition)) {
      for (const Expr check : definitions_in(write->store.offset)) {
        if (check->op != Op::kChecked) continue;
        std::vector<Symbol> others = write->axes;
        std::erase_if(others, [&](Symbol axis) { return contains(check->symbols, axis); });
        const Expr if_any = branch(less(0, iterations_of(others)), check, integer(0));
        const Expr position = tables.tabulate(if_any, write->axes, step, steps);
        replace_in(step,
                   {Op::kChecked, [&](Expr each) { return each == check ? position : each; }});
      }
    }
    tables.pass(step);
    steps.push_back(std::move(step));
  }
}

class Saver {
 public:
  Saver(Program& program, const Function& function)
      : program_(program), input_symbols_(function.signature.symbols), tables_(program) {}

  bool can_fail(const Step& step) const {
    for (const Steps* block : blocks_of(step)) {
      if (can_fail(*block)) return true;
    }
    const auto* repeat = std::get_if<Repeat>(&step.action);
    const auto* user = std::get_if<UserKernelCall>(&step.action);
    const auto* call = std::get_if<Call>(&step.action);
    return has_check(step) || std::holds_alternative<Require>(step.action) ||
           std::holds_alternative<LibtorchCall>(step.action) || (repeat && repeat->is_open_ended) ||
           (user && user->returns_error) ||
           (call && (facts_of(call->kernel).can_fault || program_.target.is_device)) ||
           may_allocate(step);
  }

  bool can_fail(const Steps& steps) const {
    return std::ranges::any_of(steps, [&](const Step& step) { return can_fail(step); });
  }

  void add_saves(Steps& steps, bool can_fail_afterwards) {
    std::ptrdiff_t last_failure = std::ssize(steps) - (can_fail_afterwards ? 0 : 1);
    while (!can_fail_afterwards && last_failure >= 0 && !can_fail(steps[last_failure]))
      --last_failure;
    std::ptrdiff_t position = 0;
    for (Step& step : std::exchange(steps, {})) {
      if (std::holds_alternative<Branch>(step.action)) {
        for (Steps* side : blocks_of(step)) Saver(*this).add_saves(*side, position < last_failure);
      } else if (position <= last_failure) {
        for (Buffer* buffer : accesses_of(step).writes) save(buffer, step, steps);
      }
      tables_.pass(step);
      steps.push_back(std::move(step));
      ++position;
    }
  }

 private:
  bool is_known_ahead(Sym size) const {
    return std::ranges::all_of(size.symbols(),
                               [&](Symbol symbol) { return contains(input_symbols_, symbol); });
  }

  bool may_allocate(const Step& step) const {
    return !std::ranges::all_of(accesses_of(step).writes, [&](const Buffer* buffer) {
      return is_known_ahead(buffer->elements());
    });
  }

  void save(Buffer* buffer, const Step& writer, Steps& steps) {
    if (!buffer->outlives_call() || saved_whole_.contains(buffer)) return;
    Save save{.target = {buffer}, .length = buffer->elements()};
    const std::optional<Write> write = foreseeable_write(writer);
    if (write && write->store.buffer == buffer &&
        is_small_part(iterations_of(write->axes), buffer->elements())) {
      find_runs(*write, writer, save, steps);
    } else {
      saved_whole_.insert(buffer);
    }
    Buffer copy{"old_" + buffer->name.substr(buffer->name.rfind('.') + 1),
                buffer->dtype,
                {save.runs, save.length}};
    save.copy = {.buffer = &program_.buffers.emplace_back(std::move(copy)),
                 .is_read = false,
                 .is_written = true};
    steps.push_back({save, {"save"}, writer.origin});
  }

  static bool is_small_part(Sym part, Sym whole) {
    if (known_le(whole, part) || known_le(whole, kSmallElements)) return false;
    return known_le(part, whole) || part.hint() <= whole.hint();
  }

  /// Axes along which the write goes through adjacent elements make up a run.
  void find_runs(const Write& write, const Step& writer, Save& save, Steps& steps) {
    const Store& store = write.store;
    std::vector<Symbol> axes = write.axes;
    Sym start = store.offset;
    save.length = 1;
    const auto extends_run = [&](Symbol axis) {
      return stride_along(start, axis) == save.length && !contains(store.condition->symbols, axis);
    };
    for (auto axis = axes.begin(); (axis = std::ranges::find_if(axes, extends_run)) != axes.end();
         axes.erase(axis)) {
      start = substitute(start, {{*axis, 0}});
      save.length *= *(*axis)->extent;
    }
    const Expr writes = store.condition & less(0, iterations_of(write.axes));
    Buffer* starts =
        tables_.tabulate(branch(writes, integer(start), integer(-1)), axes, writer, steps)->buffer;
    save.starts = {starts};
    save.runs = starts->elements();
  }

  Program& program_;
  const std::vector<Symbol>& input_symbols_;
  Tables tables_;
  std::set<const Buffer*> saved_whole_;
};

}  // namespace

void protect_state(Program& program) {
  // A device goes on with the next kernel after a fault, so there no write is safe from one.
  const bool stops_at_fault = !program.target.is_device;
  for (Function& function : program.functions) {
    const bool has_inputs_to_write =
        std::ranges::any_of(function.signature.inputs, &Port::is_mutated);
    if (program.state.empty() && !has_inputs_to_write) continue;
    if (stops_at_fault) check_before_writing(function.steps, Tables(program));
    Saver saver(program, function);
    saver.add_saves(function.steps, !stops_at_fault && saver.can_fail(function.steps));
  }
}

}  // namespace ingot::compiler
