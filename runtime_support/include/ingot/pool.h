// Runners for concurrent callers, over weights that can be replaced while they work.
//
//   ingot::Pool<encoder::Runner, encoder::Weights> pool(std::move(*weights));
//   const auto runner = pool.acquire();  // On any thread.
//   const auto out = runner->forward(ids, mask);
#ifndef INGOT_POOL_H
#define INGOT_POOL_H

#include <ingot/os/forks.h>
#include <ingot/result.h>
#include <ingot/runner.h>

#if INGOT_HAS_THREADS
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

namespace ingot::INGOT_ABI {

struct PoolOptions {
  /// Beyond this many leases at once, callers wait their turn. Zero means no limit.
  int max_runners = 0;
  /// For each runner. The leases have the seeds `runner.seed`, `runner.seed + 1` and so on.
  RunnerOptions runner = {};
};

/// Any thread may call any of its functions. Runners are made when all others are busy, and kept.
/// The constructor and `set_weights` take a few bytes from std::make_shared, which may throw.
template <typename Runner, typename Weights>
class Pool {
  struct Slot;
  class Shelf;

 public:
  /// The sole use of one runner, with one set of weights. What its calls return stays valid until
  /// its next call or its end. It may move to another thread, and may outlive the pool.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&&) noexcept = default;
    Lease& operator=(Lease other) noexcept {
      shelf_.swap(other.shelf_);
      slot_.swap(other.slot_);
      weights_.swap(other.weights_);
      return *this;
    }
    ~Lease() {
      if (slot_) shelf_->give_back(std::move(slot_));
    }

    explicit operator bool() const { return slot_ != nullptr; }
    Runner& operator*() const& { return *slot_->runner; }
    Runner* operator->() const& { return &*slot_->runner; }
    /// The outputs of a temporary lease would belong to the next caller before they are read.
    void operator*() const&& = delete;
    void operator->() const&& = delete;

    /// Later calls use the pool's present weights. The state stays as it is.
    void update_weights() {
      weights_ = shelf_->weights();
      slot_->runner->set_weights(*weights_);
    }

   private:
    friend class Pool;

    std::shared_ptr<Shelf> shelf_;
    std::unique_ptr<Slot> slot_;
    std::shared_ptr<const Weights> weights_;
  };

  /// If `weights` are not loaded, calls fail until `set_weights` succeeds.
  explicit Pool(Weights&& weights, PoolOptions options = {})
      : Pool(std::make_shared<const Weights>(std::move(weights)), options) {}
  explicit Pool(std::shared_ptr<const Weights> weights, PoolOptions options = {})
      : shelf_(std::make_shared<Shelf>(options.max_runners)), runner_options_(options.runner) {
    shelf_->swap_weights(weights ? std::move(weights) : std::make_shared<const Weights>());
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// A runner with the present weights and the state that they start with. Callers who must wait
  /// are served in order. The lease is empty only if there is no memory for a new runner.
  [[nodiscard]] Lease acquire() { return lend(true); }
  /// The same, but empty if it would have to wait.
  [[nodiscard]] Lease try_acquire() { return lend(false); }

  /// Later leases get these weights. It waits for no call: the old ones are released when the last
  /// lease that has them ends. Weights that are not loaded are refused.
  Error set_weights(Weights&& weights) {
    return set_weights(std::make_shared<const Weights>(std::move(weights)));
  }
  Error set_weights(std::shared_ptr<const Weights> weights) {
    if (!weights || weights->data() == nullptr) {
      return Error::make(ErrorCode::kInvalidWeights, "the new weights are not loaded");
    }
    shelf_->swap_weights(std::move(weights));
    return {};
  }

 private:
  struct Slot {
    /// While idle, it may point at weights that are gone. Each lease sets them first.
    std::optional<Runner> runner;
    std::uint64_t lease_number = 0;
    std::unique_ptr<Slot> next;
  };

  /// What the pool and its leases share. Nothing slow happens under its lock.
  class Shelf {
   public:
    explicit Shelf(int limit) : limit_(limit) {}
    ~Shelf() {
      while (idle_) idle_ = std::move(idle_->next);
    }

    std::unique_ptr<Slot> take(bool may_wait) {
      std::unique_lock<std::mutex> lock = enter();
      std::unique_ptr<Slot> slot;
      if (idle_) {
        slot = std::exchange(idle_, std::move(idle_->next));
      } else if (limit_ <= 0 || count_ < limit_) {
        slot.reset(new (std::nothrow) Slot);
        if (slot) ++count_;
      } else if (may_wait) {
        slot = wait(lock);
      }
      if (slot) slot->lease_number = leases_++;
      return slot;
    }

    void give_back(std::unique_ptr<Slot> slot) {
      const std::unique_lock<std::mutex> lock = enter();
      if (first_waiter_ == nullptr) {
        // The next caller gets this one, whose memory is most likely in cache.
        slot->next = std::move(idle_);
        idle_ = std::move(slot);
        return;
      }
      Waiter* waiter = std::exchange(first_waiter_, first_waiter_->next);
      waiter->slot = std::move(slot);
      waiter->served.notify_one();
    }

    std::shared_ptr<const Weights> weights() {
      const std::unique_lock<std::mutex> lock = enter();
      return weights_;
    }

    /// Returns the old ones, so that they are freed outside the lock.
    std::shared_ptr<const Weights> swap_weights(std::shared_ptr<const Weights> weights) {
      const std::unique_lock<std::mutex> lock = enter();
      return std::exchange(weights_, std::move(weights));
    }

   private:
    struct Waiter {
      std::condition_variable served;
      std::unique_ptr<Slot> slot;
      Waiter* next = nullptr;
    };

    /// In a child process, the threads that were waiting or had leases are gone.
    std::unique_lock<std::mutex> enter() {
      std::unique_lock<std::mutex> lock(forks_.mutex());
      if (std::exchange(generation_, forks_.generation()) == forks_.generation()) return lock;
      first_waiter_ = nullptr;
      count_ = 0;
      for (const Slot* slot = idle_.get(); slot != nullptr; slot = slot->next.get()) ++count_;
      return lock;
    }

    /// Slots are handed to waiters directly, so that no newcomer can starve one.
    std::unique_ptr<Slot> wait(std::unique_lock<std::mutex>& lock) {
      Waiter waiter;
      Waiter** end = &first_waiter_;
      while (*end != nullptr) end = &(*end)->next;
      *end = &waiter;
      waiter.served.wait(lock, [&] { return waiter.slot != nullptr; });
      return std::move(waiter.slot);
    }

    Forks& forks_ = Forks::of_process();
    unsigned generation_ = forks_.generation();
    std::shared_ptr<const Weights> weights_;
    std::unique_ptr<Slot> idle_;
    Waiter* first_waiter_ = nullptr;
    int limit_, count_ = 0;
    std::uint64_t leases_ = 0;
  };

  Lease lend(bool may_wait) {
    Lease lease;
    lease.slot_ = shelf_->take(may_wait);
    if (!lease) return lease;
    lease.shelf_ = shelf_;
    lease.weights_ = shelf_->weights();
    std::optional<Runner>& runner = lease.slot_->runner;
    if (!runner) runner.emplace(*lease.weights_, runner_options_);
    runner->set_weights(*lease.weights_);
    runner->reset(runner_options_.seed + lease.slot_->lease_number);
    return lease;
  }

  std::shared_ptr<Shelf> shelf_;
  RunnerOptions runner_options_;
};

}  // namespace ingot::INGOT_ABI
#endif

#endif
