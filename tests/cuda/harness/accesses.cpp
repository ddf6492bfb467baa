#include "accesses.h"

#include <device_launch_parameters.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

#include "launch.h"
#include "memory.h"
#include "violation.h"

namespace emulator {
namespace {

// Readers that nothing orders are remembered together: as several of a warp, or as several.
constexpr unsigned kSeveralOfWarp = 1024, kSeveral = 2047;

struct Access {
  std::uint64_t threads : 11;
  /// The clock advances at each barrier, block and launch.
  std::uint64_t time : 53;
};

struct History {
  Access write, read;
};
static_assert(sizeof(History) == kHistoryBytes);

enum class Space { kGlobal, kShared, kConstant };

struct Region {
  const char* begin;
  std::size_t bytes;
  Space space;
  char* history;

  /// The first bytes of all words come first, since most accesses look at no others.
  History& history_at(std::size_t offset) const {
    return reinterpret_cast<History*>(history)[offset % 4 * ((bytes + 3) / 4) + offset / 4];
  }
};

/// A store to what another thread has stored to. It is harmless if the value is the same, which
/// shows only after the instruction has run.
struct SecondStore {
  const void* address = nullptr;
  std::size_t bytes = 0;
  std::array<char, 16> old_value = {};
  Access first = {};
  const void* code = nullptr;
};

struct Launch {
  int device = 0;
  const char* stacks = nullptr;
  std::size_t stack_bytes = 0;
  std::vector<Region> regions;
  std::uint64_t now = 0, launch_time = 0, block_time = 0, barrier_time = 0;
  std::array<std::uint64_t, 32> warp_barrier_time = {};
  unsigned thread = 0;
  SecondStore second_store;
  const char* dynamic_memory = nullptr;
  std::size_t dynamic_bytes = 0;
  /// Whether the kernel may have started before the last one ended, and has yet to wait for that.
  bool is_early = false;
} current;

/// Other threads of the host run instrumented code meanwhile.
__attribute__((tls_model("initial-exec"))) thread_local bool is_in_kernel = false;

unsigned warp_of(unsigned threads) {
  return threads < kSeveralOfWarp ? threads / 32 : threads - kSeveralOfWarp;
}

bool is_unordered(Access earlier) {
  if (earlier.time < current.launch_time) return false;
  if (earlier.time < current.block_time) return true;
  if (earlier.time < current.barrier_time || earlier.threads == current.thread) return false;
  const unsigned warp = current.thread / 32;
  return warp_of(earlier.threads) != warp || earlier.time >= current.warp_barrier_time[warp];
}

[[noreturn]] void report_race(const char* verb, const char* earlier_verb, Access earlier,
                              const void* code) {
  if (earlier.time < current.block_time) {
    violation_at(code, "race: a thread %s what another block %s", verb, earlier_verb);
  }
  violation_at(code, "race: a thread %s what another of its block %s, with no barrier between",
               verb, earlier_verb);
}

void judge_second_store() {
  SecondStore& store = current.second_store;
  if (store.address == nullptr) return;
  if (std::memcmp(store.address, store.old_value.data(), store.bytes) != 0) {
    report_race("changes", "wrote", store.first, store.code);
  }
  store.address = nullptr;
}

/// Shared memory is the zero-initialized data of the module that has the kernel, and the rest of
/// that module is constants.
int add_module_regions(dl_phdr_info* module, std::size_t /*size*/, void* kernel) {
  std::vector<Region> regions;
  bool has_kernel = false;
  for (int number = 0; number < module->dlpi_phnum; ++number) {
    const auto& segment = module->dlpi_phdr[number];
    if (segment.p_type != PT_LOAD) continue;
    const char* begin = reinterpret_cast<const char*>(module->dlpi_addr + segment.p_vaddr);
    has_kernel |= kernel >= begin && kernel < begin + segment.p_filesz;
    regions.push_back({begin, segment.p_filesz, Space::kConstant, nullptr});
    if (const std::size_t bytes = segment.p_memsz - segment.p_filesz; bytes > 0) {
      regions.insert(regions.begin(), {begin + segment.p_filesz, bytes, Space::kShared, nullptr});
    }
  }
  if (!has_kernel) return 0;
  static auto& histories = *new std::map<const char*, Mapping>();
  for (Region& region : regions) {
    if (region.space != Space::kShared) continue;
    region.history = histories.try_emplace(region.begin, (region.bytes + 3) * kHistoryBytes)
                         .first->second.data();
  }
  current.regions = std::move(regions);
  return 1;
}

const Region& add_region(const char* address, std::size_t bytes, const void* code) {
  const Allocation* allocation = allocation_near(address);
  if (allocation == nullptr ||
      (allocation->device != current.device && allocation->device != kHost)) {
    violation_at(code, "a kernel touches %p, which is not memory of its device", address);
  }
  if (!allocation->holds(address, bytes)) {
    violation_at(code, "out of bounds: %zu bytes at offset %td of an allocation of %zu", bytes,
                 address - allocation->begin, allocation->bytes);
  }
  return *current.regions.insert(
      current.regions.begin(),
      {allocation->begin, allocation->bytes, Space::kGlobal, allocation->history.data()});
}

const Region& find_region(const char* address, std::size_t bytes, const void* code) {
  for (const Region& region : current.regions) {
    const std::size_t offset = address - region.begin;
    if (offset < region.bytes && bytes <= region.bytes - offset) return region;
  }
  return add_region(address, bytes, code);
}

const Region& region_of(const char* address, std::size_t bytes, const void* code) {
  const std::size_t offset = address - current.dynamic_memory;
  if (offset < kMostSharedBytes && offset + bytes > current.dynamic_bytes)
    violation_at(code, "out of bounds: offset %zu of dynamic shared memory", offset);
  const Region& region = find_region(address, bytes, code);
  if (current.is_early && region.space == Space::kGlobal)
    violation_at(code, "a kernel touches memory before it has waited for the one before it");
  return region;
}

bool is_private(const char* address) {
  return static_cast<std::size_t>(address - current.stacks) < current.stack_bytes;
}

/// What a block has not written to its shared memory, it reads as poison.
void poison_unwritten(const Region& region, std::size_t offset, std::size_t bytes) {
  for (std::size_t byte = offset; byte < offset + bytes; ++byte) {
    if (region.history_at(byte).write.time >= current.block_time) continue;
    const_cast<char*>(region.begin)[byte] = static_cast<char>(kPoison);
  }
}

/// Each block has shared memory of its own, so earlier blocks do not count there.
bool conflicts(const Region& region, Access earlier) {
  return is_unordered(earlier) &&
         (region.space != Space::kShared || earlier.time >= current.block_time);
}

void note_read(const Region& region, Access& read) {
  unsigned threads = current.thread;
  if (conflicts(region, read)) {
    if (read.time < current.block_time) return;
    const unsigned warp = threads / 32;
    threads = warp_of(read.threads) == warp ? kSeveralOfWarp + warp : kSeveral;
  }
  read = {threads, current.now};
}

void check_read(const char* address, std::size_t bytes, const void* code) {
  judge_second_store();
  const Region& region = region_of(address, bytes, code);
  if (region.space == Space::kConstant) return;
  const std::size_t first = address - region.begin;
  for (std::size_t offset = first; offset < first + bytes; offset += 4) {
    History& history = region.history_at(offset);
    if (conflicts(region, history.write)) report_race("reads", "wrote", history.write, code);
    if (region.space == Space::kShared && history.write.time < current.block_time) {
      poison_unwritten(region, first, bytes);
    }
    note_read(region, history.read);
  }
}

void check_write(const char* address, std::size_t bytes, const void* code) {
  judge_second_store();
  const Region& region = region_of(address, bytes, code);
  if (region.space == Space::kConstant) violation_at(code, "a kernel writes to a host variable");
  const std::size_t first = address - region.begin, step = region.space == Space::kShared ? 1 : 4;
  for (std::size_t offset = first; offset < first + bytes; offset += step) {
    History& history = region.history_at(offset);
    if (conflicts(region, history.read)) report_race("writes", "read", history.read, code);
    if (conflicts(region, history.write)) {
      SecondStore& store = current.second_store;
      store = {address, std::min(bytes, store.old_value.size()), {}, history.write, code};
      std::memcpy(store.old_value.data(), address, store.bytes);
    }
    history.write = {current.thread, current.now};
  }
}

}  // namespace

void begin_launch(const void* kernel, int device, const char* stacks, std::size_t stack_bytes) {
  current.device = device;
  current.stacks = stacks;
  current.stack_bytes = stack_bytes;
  current.launch_time = ++current.now;
  dl_iterate_phdr(add_module_regions, const_cast<void*>(kernel));
  // These lie in the harness, and the compiler marks reads of them although they are constants.
  for (const dim3* size : {&blockDim, &gridDim}) {
    current.regions.push_back(
        {reinterpret_cast<const char*>(size), sizeof(dim3), Space::kConstant, nullptr});
  }
  is_in_kernel = true;
}

void begin_block(std::size_t dynamic_bytes, bool is_early) {
  current.block_time = current.barrier_time = ++current.now;
  current.dynamic_bytes = dynamic_bytes;
  current.is_early = is_early;
}

void place_dynamic_memory(const char* start) { current.dynamic_memory = start; }
void note_wait_for_earlier_grid() { current.is_early = false; }
void resume_thread(int thread) { current.thread = thread; }
void suspend_thread() { judge_second_store(); }
void pass_warp_barrier(int warp) { current.warp_barrier_time[warp] = ++current.now; }
void pass_block_barrier() { current.barrier_time = ++current.now; }
void end_launch() { is_in_kernel = false; }

/// A fence is how blocks hand results to each other, so what came before is no longer suspect.
void fence() { current.launch_time = current.block_time; }

void check_atomic(const void* address, std::size_t bytes) {
  const void* code = __builtin_return_address(0);
  const char* first = static_cast<const char*>(address);
  if (is_private(first)) violation_at(code, "an atomic operation on a local variable");
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) {
    violation_at(code, "a misaligned atomic operation at %p", address);
  }
  judge_second_store();
  const Region& region = region_of(first, bytes, code);
  if (region.space == Space::kConstant) violation_at(code, "a kernel writes to a host variable");
  const Access write = region.history_at(first - region.begin).write;
  if (conflicts(region, write)) report_race("updates", "wrote", write, code);
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming): the compiler chooses these names.
#define EMULATOR_HOOK(name, check, bytes, ...)                                            \
  extern "C" void name(const char* address __VA_OPT__(, ) __VA_ARGS__) {                  \
    if (!emulator::is_in_kernel || emulator::is_private(address)) return;                 \
    emulator::check(address, bytes, static_cast<char*>(__builtin_return_address(0)) - 1); \
  }
#define EMULATOR_HOOKS(bytes)                          \
  EMULATOR_HOOK(__tsan_read##bytes, check_read, bytes) \
  EMULATOR_HOOK(__tsan_write##bytes, check_write, bytes)

EMULATOR_HOOKS(1)
EMULATOR_HOOKS(2)
EMULATOR_HOOKS(4)
EMULATOR_HOOKS(8)
EMULATOR_HOOKS(16)
EMULATOR_HOOK(__tsan_read_range, check_read, bytes, std::size_t bytes)
EMULATOR_HOOK(__tsan_write_range, check_write, bytes, std::size_t bytes)
// NOLINTEND(readability-identifier-naming)
