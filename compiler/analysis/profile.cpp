// Takes a profile.
#include "compiler/analysis/profile.h"

#include <ingot/thread_pool.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>

#include "codegen/interface/input_symbols.h"
#include "compiler/analysis/ceilings.h"
#include "compiler/ir/loop_queries.h"

namespace ingot::compiler {
namespace {

using Clock = std::chrono::steady_clock;

/// The beginnings of the steps of one call.
struct Event {
  int step;
  Clock::time_point time;
};

std::vector<Event>& events() {
  static std::vector<Event> all;
  return all;
}

void note_step(int step) { events().push_back({step, Clock::now()}); }

double microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

/// What noting a step adds to it.
double overhead_us() {
  constexpr int kTrials = 1000;
  events().clear();
  for (int trial = 0; trial < kTrials; ++trial) note_step(0);
  Clock::duration least = Clock::duration::max();
  for (int i = 1; i < kTrials; ++i)
    least = std::min(least, events()[i].time - events()[i - 1].time);
  return microseconds(least);
}

/// The integers that these inputs give to the signature's symbols.
Substitution sizes_of(const Signature& signature, const std::vector<HostTensor>& inputs) {
  Substitution sizes;
  const InputSymbols symbols(signature);
  for (const InputSymbol& each : symbols.symbols()) {
    const auto ports = std::span(signature.inputs).first(each.source.port);
    const HostTensor& input =
        inputs.at(ports.size() - std::ranges::count(ports, Port::Kind::kAbsent, &Port::kind));
    std::int64_t value = 0;
    if (each.source.dimension != InputNumber::kScalar) {
      value = input.shape.at(each.source.dimension);
    } else if (input.dtype == DType::kInt64) {
      std::memcpy(&value, input.bytes.data(), sizeof value);
    } else {
      continue;
    }
    sizes.emplace_back(each.symbol, (value - each.shift) / each.scale);
  }
  return sizes;
}

/// What a step does in all the tiles that it is in.
struct Work {
  double flops = 0, tiles = 0;
};

/// Returns the arithmetic of them all. It follows the sizes that steps bind, as far as it can.
double add_work(const Steps& steps, Substitution sizes, std::map<const Step*, Work>& work) {
  const auto count = [&](Sym value) { return substitute(value, sizes).hint(); };
  double total = 0;
  for (const Step& step : steps) {
    if (const auto* bind = std::get_if<Bind>(&step.action)) {
      if (const auto value = integer_value(substitute(bind->value, sizes)))
        sizes.emplace_back(bind->symbol, *value);
    }
    double flops = blocks_of(step).empty() ? static_cast<double>(count(flops_of(step))) : 0;
    if (const auto* tiles = std::get_if<Tiles>(&step.action)) {
      for (std::int64_t tile = 0; tile < count(tiles->count); ++tile) {
        sizes.emplace_back(tiles->tile, tile);
        flops += add_work(tiles->body, sizes, work);
        sizes.pop_back();
      }
    } else {
      for (const Steps* block : blocks_of(step)) flops += add_work(*block, sizes, work);
    }
    work[&step].flops += flops;
    ++work[&step].tiles;
    total += flops;
  }
  return total;
}

/// The size of every buffer that the step uses, but no more than a loop's accesses can reach.
double bytes_of(const Step& step, const Substitution& sizes, const Work& work) {
  const auto count = [&](Sym value) {
    return static_cast<double>(substitute(value, sizes).hint());
  };
  const auto* loop = std::get_if<Loop>(&step.action);
  const auto reach = [&](const Buffer* buffer, bool is_read) {
    double elements = count(buffer->elements());
    if (loop != nullptr) {
      const Sym accesses = iterations_of(symbols_of(loop->axes));
      const bool reduces = std::ranges::any_of(
          loop->stores, [](const Store& store) { return store.value->has_reduction; });
      elements = std::min(elements, is_read && reduces ? work.flops : work.tiles * count(accesses));
    }
    return elements * static_cast<double>(size_of(buffer->dtype));
  };
  const Accesses accesses = accesses_of(step);
  double bytes = 0;
  for (const Buffer* buffer : accesses.reads) bytes += reach(buffer, true);
  for (const Buffer* buffer : accesses.writes) bytes += reach(buffer, false);
  return bytes;
}

/// For each step, its time in each call. `steps` get the runs of the last.
std::vector<std::vector<double>> sample(const ProfileSubject& subject, double seconds,
                                        std::vector<StepProfile>& steps) {
  constexpr std::size_t kFewestCalls = 3, kMostCalls = 1000;
  const double overhead = overhead_us();
  std::vector<std::vector<double>> samples(steps.size());
  const Clock::time_point end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                                   std::chrono::duration<double>(seconds));
  for (std::size_t calls = 0; calls < kFewestCalls || (calls < kMostCalls && Clock::now() < end);) {
    events().clear();
    if (!subject.call()) continue;
    note_step(-1);
    ++calls;
    for (std::vector<double>& times : samples) times.push_back(0);
    for (StepProfile& step : steps) step.runs = 0;
    for (auto event = events().begin(); event + 1 != events().end(); ++event) {
      samples[event->step].back() +=
          std::max(microseconds(event[1].time - event->time) - overhead, 0.0);
      ++steps[event->step].runs;
    }
  }
  return samples;
}

}  // namespace

Profile profile_calls(const ProfileSubject& subject, double seconds) {
  Profile profile;
  std::vector<StepProfile>& steps = profile.steps;
  for_each_step(subject.function.steps, [&](const Step& step) {
    steps.push_back({static_cast<int>(steps.size()), &step});
  });
  subject.observer = note_step;
  subject.call();  // It allocates, and brings the weights in.
  std::vector<std::vector<double>> samples = sample(subject, seconds, steps);

  const Substitution sizes = sizes_of(subject.function.signature, subject.inputs);
  std::erase_if(steps, [&](const StepProfile& each) {
    // On several threads, what runs side by side is timed as one step.
    const auto* tiles = std::get_if<Tiles>(&each.step->action);
    const bool is_whole =
        subject.threads > 1 &&
        (std::holds_alternative<SideBySide>(each.step->action) || (tiles && tiles->is_threaded()));
    return each.runs == 0 || std::holds_alternative<Bind>(each.step->action) ||
           (!is_whole && !blocks_of(*each.step).empty());
  });
  std::map<const Step*, Work> work;
  add_work(subject.function.steps, sizes, work);
  for (StepProfile& each : steps) {
    std::vector<double>& times = samples[each.number];
    std::ranges::sort(times);
    each.min_us = times.front();
    each.median_us = times[times.size() / 2];
    const Work& done = work[each.step];
    const double passes = static_cast<double>(each.runs) / std::max(done.tiles, 1.0);
    each.flops = passes * done.flops;
    each.bytes = passes * bytes_of(*each.step, sizes, done);
  }
  ThreadPool pool(subject.threads);
  profile.peak_flops = measure_peak_flops(pool);
  profile.memory_bandwidth = measure_memory_bandwidth(pool);
  return profile;
}

}  // namespace ingot::compiler
