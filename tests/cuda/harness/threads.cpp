#include "threads.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "accesses.h"
#include "memory.h"
#include "violation.h"

// Kernels see these as constants, which to each thread they are.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
int warpSize = 32;
}
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

constexpr int kLanes = 32;
/// The lowest 64 KiB of a stack are a guard.
constexpr std::size_t kStackBytes = 1 << 18, kStackGuardBytes = 1 << 16;

/// Unlike swapcontext, GCC's own jumps make no system call.
struct Context {
  std::array<void*, 5> saved;
};

[[gnu::noinline, noreturn]] void jump_to(Context& context) {
  __builtin_longjmp(context.saved.data(), 1);
}

[[gnu::noinline]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.saved.data()) == 0) jump_to(to);
}

enum class State { kNew, kReady, kAtBlockBarrier, kAtWarpBarrier, kFinished };

struct Thread {
  State state;
  Context* fiber;
  // What it waits at.
  Site site;
  WarpOperation operation;
  unsigned mask;
  int source_lane;
  std::uint64_t value, result;
};

int source_lane(WarpOperation operation, int lane, int operand, int width) {
  const int first = lane / width * width, distance = operand & (kLanes - 1);
  switch (operation) {
    case WarpOperation::kShuffle:
      return first + (operand & (width - 1));
    case WarpOperation::kShuffleUp:
      return lane - distance >= first ? lane - distance : lane;
    case WarpOperation::kShuffleDown:
      return lane + distance < first + width ? lane + distance : lane;
    case WarpOperation::kShuffleXor:
      return (lane ^ distance) < first + width ? lane ^ distance : lane;
    default:
      return lane;
  }
}

class Scheduler {
 public:
  /// Never destroyed, since the program's static objects may wait for the device at exit.
  static Scheduler& instance() {
    static auto* const scheduler = new Scheduler();
    return *scheduler;
  }

  void run(const KernelCall& call) {
    call_ = &call;
    gridDim = call.grid;
    blockDim = call.block;
    thread_count_ = static_cast<int>(call.block.x);
    place_arguments();
    begin_launch(call.kernel.function, call.device, stacks_.data(), kPrivateBytes);
    const std::uint64_t blocks = std::uint64_t{call.grid.x} * call.grid.y * call.grid.z;
    // Backwards from anywhere, so that nothing can rely on an order.
    const std::uint64_t first = random_() % blocks;
    for (std::uint64_t count = 0; count < blocks; ++count) {
      const std::uint64_t block = (first + blocks - count) % blocks;
      blockIdx = {static_cast<unsigned>(block % gridDim.x),
                  static_cast<unsigned>(block / gridDim.x % gridDim.y),
                  static_cast<unsigned>(block / gridDim.x / gridDim.y)};
      run_block();
    }
    end_launch();
    call_ = nullptr;
  }

  bool is_running() const { return call_ != nullptr; }
  Thread& running_thread() { return threads_[threadIdx.x]; }

  /// Returns when the others have come.
  std::uint64_t wait(State state, Site site, std::uint64_t value) {
    if (!is_running()) violation("%s:%d: host code waits at a barrier", site.file, site.line);
    Thread& thread = running_thread();
    thread.state = state;
    thread.site = site;
    thread.value = value;
    suspend_thread();
    switch_context(*thread.fiber, scheduler_);
    return thread.result;
  }

 private:
  /// A stack for each thread, and then the arguments.
  static constexpr std::size_t kPrivateBytes = (kMostThreads + 1) * kStackBytes;

  void place_arguments() {
    arguments_.clear();
    char* place = stacks_.data() + kMostThreads * kStackBytes;
    for (const std::vector<char>& argument : call_->arguments) {
      arguments_.push_back(std::memcpy(place, argument.data(), argument.size()));
      place += (argument.size() + 63) / 64 * 64;
    }
  }

  /// Each warp gets as far ahead of the others as it can.
  void run_block() {
    begin_block(call_->dynamic_shared_bytes, call_->kernel.starts_early);
    for (int number = 0; number < thread_count_; ++number) threads_[number].state = State::kNew;
    std::array<int, kMostThreads / kLanes> warps;
    const int warp_count = (thread_count_ + kLanes - 1) / kLanes;
    std::iota(warps.begin(), warps.end(), 0);
    do {
      std::shuffle(warps.begin(), warps.begin() + warp_count, random_);
      for (int turn = 0; turn < warp_count; ++turn) run_warp(warps[turn]);
    } while (open_block_barrier());
  }

  void run_warp(int warp) {
    const int lanes = std::min(kLanes, thread_count_ - warp * kLanes);
    do {
      const int scramble = static_cast<int>(random_() % kLanes);
      for (int turn = 0; turn < kLanes; ++turn) {
        if ((turn ^ scramble) < lanes) resume(warp * kLanes + (turn ^ scramble));
      }
    } while (open_warp_barriers(warp, lanes));
  }

  void resume(int number) {
    Thread& thread = threads_[number];
    if (thread.state != State::kNew && thread.state != State::kReady) return;
    if (thread.state == State::kNew) thread.fiber = take_fiber();
    threadIdx.x = number;
    resume_thread(number);
    switch_context(scheduler_, *thread.fiber);
  }

  bool open_warp_barriers(int warp, int lanes) {
    Thread* const members = &threads_[warp * kLanes];
    bool has_opened = false;
    const Thread* stuck = nullptr;
    for (int lane = 0; lane < lanes; ++lane) {
      if (members[lane].state != State::kAtWarpBarrier) continue;
      if (!have_all_come(members, lanes, members[lane])) {
        stuck = &members[lane];
        continue;
      }
      if (members[lane].operation == WarpOperation::kSynchronize) pass_warp_barrier(warp);
      exchange(members, members[lane].mask);
      has_opened = true;
    }
    if (stuck != nullptr && !has_opened) report_stuck(*stuck, "lanes of its mask");
    return has_opened;
  }

  static bool have_all_come(const Thread* members, int lanes, const Thread& waiting) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((waiting.mask >> lane & 1) == 0) continue;
      if (lane >= lanes || members[lane].state != State::kAtWarpBarrier ||
          members[lane].mask != waiting.mask || members[lane].operation != waiting.operation) {
        return false;
      }
    }
    return true;
  }

  static void exchange(Thread* members, unsigned mask) {
    std::uint64_t votes = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1) != 0 && members[lane].value != 0) votes |= 1U << lane;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1) == 0) continue;
      Thread& thread = members[lane];
      const bool is_defined = (mask >> thread.source_lane & 1) != 0;
      const std::uint64_t shuffled = is_defined ? members[thread.source_lane].value : ~0ULL;
      thread.result = thread.operation == WarpOperation::kVote ? votes : shuffled;
      thread.state = State::kReady;
    }
  }

  /// False if all the threads have finished.
  bool open_block_barrier() {
    Thread *const first = threads_.data(), *const last = first + thread_count_;
    const Thread* waiting = std::find_if(
        first, last, [](const Thread& thread) { return thread.state == State::kAtBlockBarrier; });
    if (waiting == last) return false;
    std::uint64_t votes = 0;
    for (const Thread* thread = first; thread != last; ++thread) {
      if (thread->state != State::kAtBlockBarrier || thread->site.line != waiting->site.line) {
        report_stuck(*waiting, "threads of the block");
      }
      votes += thread->value;
    }
    for (Thread* thread = first; thread != last; ++thread) {
      thread->state = State::kReady;
      thread->result = votes;
    }
    pass_block_barrier();
    return true;
  }

  [[noreturn]] void report_stuck(const Thread& thread, const char* others) {
    threadIdx.x = &thread - threads_.data();
    violation_at(call_->kernel.function, "%s:%d: not all %s reach this barrier or shuffle",
                 thread.site.file, thread.site.line, others);
  }

  /// A thread that never waits hands its fiber to the next, so most kernels use only one.
  Context* take_fiber() {
    if (idle_fibers_.empty()) add_fiber();
    Context* fiber = idle_fibers_.back();
    idle_fibers_.pop_back();
    return fiber;
  }

  [[gnu::noinline]] void add_fiber() {
    char* const stack = stacks_.data() + fiber_count_ * kStackBytes;
    mprotect(stack, kStackGuardBytes, PROT_NONE);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = stack;
    // Stacks that all ended alike would fight over a few lines of the cache.
    start.uc_stack.ss_size = kStackBytes - fiber_count_ % 64 * 320;
    ++fiber_count_;
    makecontext(&start, [] { instance().serve_threads(); }, 0);
    if (__builtin_setjmp(scheduler_.saved.data()) == 0) setcontext(&start);
  }

  [[noreturn]] void serve_threads() {
    Context fiber;
    for (;;) {
      idle_fibers_.push_back(&fiber);
      switch_context(fiber, scheduler_);
      call_->kernel.invoke(call_->kernel.function, arguments_.data());
      suspend_thread();
      running_thread().state = State::kFinished;
    }
  }

  const KernelCall* call_ = nullptr;
  std::vector<void*> arguments_;
  int thread_count_ = 0;
  std::array<Thread, kMostThreads> threads_ = {};
  Mapping stacks_{kPrivateBytes};
  std::size_t fiber_count_ = 0;
  std::vector<Context*> idle_fibers_;
  Context scheduler_ = {};
  std::minstd_rand random_;
};

}  // namespace

void run_kernel(const KernelCall& call) { Scheduler::instance().run(call); }

std::string describe_running_thread() {
  if (!Scheduler::instance().is_running()) return "";
  return " (block " + std::to_string(blockIdx.x) + " of " + std::to_string(gridDim.x) +
         ", thread " + std::to_string(threadIdx.x) + " of " + std::to_string(blockDim.x) + ")";
}

int meet_block(bool vote, Site site) {
  return static_cast<int>(Scheduler::instance().wait(State::kAtBlockBarrier, site, vote));
}

std::uint64_t meet_warp(WarpOperation operation, unsigned mask, std::uint64_t value, int operand,
                        int width, Site site) {
  const int lane = static_cast<int>(threadIdx.x % kLanes);
  if ((mask >> lane & 1) == 0) violation("%s:%d: a lane is not in its mask", site.file, site.line);
  if (width < 1 || width > kLanes || (width & (width - 1)) != 0) {
    violation("%s:%d: a shuffle has width %d", site.file, site.line, width);
  }
  Thread& thread = Scheduler::instance().running_thread();
  thread.operation = operation;
  thread.mask = mask;
  thread.source_lane = source_lane(operation, lane, operand, width);
  return Scheduler::instance().wait(State::kAtWarpBarrier, site, value);
}

}  // namespace emulator
