// The invariants of the Loops and Plan IRs.
#include <algorithm>
#include <unordered_set>

#include "compiler/ir/error.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function) : bound_(function.signature.symbols) {}

  void verify(const Steps& steps) {
    for (const Step& step : steps) verify(step);
  }

 private:
  static void expect(bool holds, const std::string& fault, const Step& step) {
    if (!holds) internal_error(fault + " in\n" + to_string(step));
  }

  void verify(const Step& step) {
    if (auto* repeat = std::get_if<Repeat>(&step.action)) {
      bound_.push_back(repeat->counter);
      verify(repeat->test);
      verify_symbols(step);
      verify(repeat->body);
      return;
    }
    for (const Symbol size : sizes_bound_by(step)) bound_.push_back(size);
    verify_symbols(step);
    if (const auto* bind = std::get_if<Bind>(&step.action)) bound_.push_back(bind->symbol);
    if (const auto* tiles = std::get_if<Tiles>(&step.action)) bound_.push_back(tiles->tile);
    const std::vector<const Steps*> blocks = blocks_of(step);
    for (const Steps* block : blocks) verify(*block);
    if (blocks.empty()) verify_buffers(step);
  }

  void verify_symbols(const Step& step) const {
    std::vector<Symbol> axes;
    if (const auto* loop = std::get_if<Loop>(&step.action)) axes = symbols_of(loop->axes);
    if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue) {
      axes = {call->epilogue->row, call->epilogue->column};
    }
    for (const Expr expression : expressions_of(step)) {
      for (const Symbol symbol : expression->symbols) {
        if (contains(axes, symbol) || contains(bound_, symbol)) continue;
        expect(false, "nothing binds " + symbol->name, step);
      }
    }
  }

  void verify_buffers(const Step& step) {
    const Accesses accesses = accesses_of(step);
    for (const Buffer* buffer : accesses.writes) {
      expect(buffer->storage != Storage::kWeight, "a weight is written", step);
      written_.insert(buffer);
    }
    for (const Buffer* buffer : accesses.reads) {
      const bool is_set = buffer->storage != Storage::kTemporary || written_.contains(buffer);
      expect(is_set || buffer->elements() == 0, buffer->name + " is read before it is written",
             step);
    }
    for (const Store* store : stores_of(step)) {
      expect(store->value.dtype() == store->buffer->dtype, "a store has the wrong type", step);
    }
  }

  std::vector<Symbol> bound_;
  std::unordered_set<const Buffer*> written_;
};

void verify_no_overlap(const MemoryPlan& memory, Placement::Region region, Sym bytes) {
  std::vector<std::pair<const Buffer*, Placement>> placed;
  for (const auto& entry : memory.placements) {
    const Placement& place = entry.second;
    if (place.region == region && place.bytes.hint() > 0) placed.push_back(entry);
  }
  std::ranges::sort(placed, {}, [](const auto& entry) { return entry.second.first; });
  for (auto one = placed.begin(); one != placed.end(); ++one) {
    const Placement& a = one->second;
    invariant(a.offset.hint() + a.bytes.hint() <= bytes.hint(), "a buffer lies beyond its region");
    for (auto other = one + 1; other != placed.end() && other->second.first <= a.last; ++other) {
      const Placement& b = other->second;
      if (a.offset.hint() + a.bytes.hint() <= b.offset.hint()) continue;
      if (b.offset.hint() + b.bytes.hint() <= a.offset.hint()) continue;
      internal_error(one->first->name + " and " + other->first->name + " overlap while live");
    }
  }
}

}  // namespace

void verify(const Program& program) {
  for (const Function& function : program.functions) Verifier(function).verify(function.steps);
}

void verify(const Plan& plan) {
  verify(plan.program);
  invariant(plan.memory.size() == plan.program.functions.size(), "a function has no memory plan");
  for (const MemoryPlan& memory : plan.memory) {
    verify_no_overlap(memory, Placement::Region::kArena, memory.arena_bytes);
    verify_no_overlap(memory, Placement::Region::kTile, memory.tile_bytes);
  }
}

}  // namespace ingot::compiler
