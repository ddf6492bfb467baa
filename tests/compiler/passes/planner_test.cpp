// Plays random programs on their planned arenas, trusting none of the planner's own lifetimes.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <map>
#include <random>
#include <set>

#include "compiler/passes/loops/loop_passes.h"
#include "compiler/targets/cpu/passes.h"
#include "tests/compiler/passes/sketch.h"

namespace ingot::compiler {
namespace {

class RandomProgram {
 public:
  RandomProgram(unsigned seed, Shape sizes) : random_(seed), sizes_(std::move(sizes)) {}

  /// Every step reads two of the last buffers before it, and some write one again.
  void add_steps(int count, int depth) {
    for (int step = 0; step < count; ++step) {
      if (depth > 0 && random_() % 8 == 0) {
        add_control_flow(depth - 1);
        continue;
      }
      const Expr value = load(recent(), 0) + load(recent(), 0);
      Buffer* target = recent();
      if (target->storage == Storage::kInput || random_() % 6 != 0)
        target = live_.emplace_back(sketch.buffer(sizes_[random_() % sizes_.size()]));
      sketch.fill(target, [&](Sym) { return value; });
    }
  }

  Sketch sketch;

 private:
  Buffer* recent() {
    return live_[live_.size() - 1 - random_() % std::min<std::size_t>(live_.size(), 8)];
  }

  Steps block(int depth) {
    Steps outer = std::exchange(sketch.steps(), {});
    const std::size_t visible = live_.size();
    add_steps(4, depth);
    live_.resize(visible);
    return std::exchange(sketch.steps(), std::move(outer));
  }

  void add_control_flow(int depth) {
    const Expr condition = less(load(recent(), 0), load(live_[0], 1));
    const bool repeats = random_() % 2 == 0;
    const Steps first = block(depth), second = block(depth);
    sketch.steps().push_back(repeats
                                 ? Step{Repeat{Symbol::counter("turn"), first, condition, second}}
                                 : Step{Branch{condition, first, second}});
  }

  std::mt19937 random_;
  Shape sizes_;
  std::vector<Buffer*> live_ = {sketch.buffer(2, Storage::kInput)};
};

/// Follows one order in which the steps may run, and notes whose values the arena still holds.
class Playback {
 public:
  Playback(const MemoryPlan& memory, Substitution values, unsigned seed) : random_(seed) {
    for (const auto& [symbol, value] : memory.derived)
      values.emplace_back(symbol, substitute(value, values));
    const auto at = [&](Sym value) { return substitute(value, values).constant().value(); };
    for (const auto& [buffer, place] : memory.placements) {
      extents_[buffer] = {at(place.offset), at(place.offset + buffer->bytes())};
      REQUIRE(extents_[buffer].first % kAlignment == 0);
      REQUIRE(extents_[buffer].second <= at(memory.arena_bytes));
    }
  }

  void play(const Steps& steps) {
    for (const Step& step : steps) play(step);
  }

 private:
  bool overlap(const Buffer* a, const Buffer* b) const {
    if (!extents_.contains(a) || !extents_.contains(b)) return false;
    const auto [one, other] = std::pair(extents_.at(a), extents_.at(b));
    return std::max(one.first, other.first) < std::min(one.second, other.second);
  }

  void read(const Buffer* buffer) const {
    INFO(buffer->name << " must still hold its values");
    REQUIRE((buffer->storage == Storage::kInput || intact_.contains(buffer)));
  }

  void test(Expr condition) const {
    for (const Expr each : loads_in(condition)) read(each->buffer);
  }

  void play(const Step& step) {
    if (const auto* branch = std::get_if<Branch>(&step.action)) {
      test(branch->condition);
      play(random_() % 2 == 0 ? branch->if_true : branch->if_false);
    } else if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
      for (int turn = 0; turn < 3; ++turn) {
        if (turn > 0) play(repeat->body);
        play(repeat->test);
        test(repeat->condition);
      }
    } else if (const auto* threads = std::get_if<SideBySide>(&step.action)) {
      require_apart(threads->branches);
      for (const Steps& each : threads->branches) play(each);
    } else {
      const Accesses accesses = accesses_of(step);
      const Buffer* target = accesses.writes.at(0);
      std::erase_if(intact_, [&](const Buffer* b) { return b != target && overlap(b, target); });
      for (const Buffer* buffer : accesses.reads) read(buffer);
      intact_.insert(target);
    }
  }

  /// No thread writes a byte that another uses.
  void require_apart(const std::vector<Steps>& branches) const {
    std::vector<Accesses> threads;
    for (const Steps& branch : branches) threads.push_back(accesses_of({SideBySide{{branch}}}));
    for (const Accesses& writer : threads) {
      for (const Accesses& other : threads) {
        const auto is_clear = [&](const Buffer* written) {
          const auto meets = [&](const Buffer* used) { return overlap(written, used); };
          return std::ranges::none_of(other.reads, meets) &&
                 std::ranges::none_of(other.writes, meets);
        };
        REQUIRE((&writer == &other || std::ranges::all_of(writer.writes, is_clear)));
      }
    }
  }

  std::mt19937 random_;
  std::map<const Buffer*, std::pair<std::int64_t, std::int64_t>> extents_;
  std::set<const Buffer*> intact_;
};

TEST_CASE("offsets planned at the hinted sizes keep live buffers apart at all sizes") {
  const Symbol n = Symbol::size("n", {0, Range::kInfinity}, 30),
               m = Symbol::size("m", {0, Range::kInfinity}, 7);
  for (unsigned seed = 0; seed < 30; ++seed) {
    RandomProgram random(seed, {n, m, n * Sym(m), n * Sym(n), 100, 16 * Sym(m) + 3});
    random.sketch.program.functions[0].signature.symbols = {n, m};
    random.add_steps(30, 2);
    const Plan plan = plan_memory(std::move(random.sketch.program));
    INFO("seed " << seed);
    CHECK(plan.memory[0].arena_bytes.hint() <= plan.memory[0].peak_live_bytes * 11 / 10);
    for (const auto& [n0, m0] : {std::pair{30, 7}, {1, 900}, {500, 1}, {0, 0}})
      Playback(plan.memory[0], {{n, n0}, {m, m0}}, n0).play(plan.program.functions[0].steps);
  }
}

TEST_CASE("steps that run side by side share no memory that one of them writes") {
  int groups = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomProgram random(seed, {40'000, 70'000, 90'001, 120'000});
    random.add_steps(30, 1);
    schedule_branches(random.sketch.program);
    const Plan plan = plan_memory(std::move(random.sketch.program));
    const Steps& steps = plan.program.functions[0].steps;
    for_each_step(steps, [&](const Step& step) {
      groups += std::holds_alternative<SideBySide>(step.action) ? 1 : 0;
    });
    INFO("seed " << seed);
    Playback(plan.memory[0], {}, seed).play(steps);
  }
  CHECK(groups > 500);
}

}  // namespace
}  // namespace ingot::compiler
