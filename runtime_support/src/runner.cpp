// Owns a runner's memory and threads, and allocates only for sizes that it has not yet seen.
#include <ingot/frame.h>
#include <ingot/runner.h>
#include <ingot/thread_pool.h>

#include <new>
#include <utility>

namespace ingot::INGOT_ABI {
namespace {

Error out_of_memory(const char* purpose, Index bytes) {
  if (!INGOT_HAS_HEAP) {
    return Error::make(ErrorCode::kOutOfMemory,
                       "a Runner needs a heap, which this build lacks: give each call its memory");
  }
  return Error::make(ErrorCode::kOutOfMemory, "out of memory for %lld bytes of %s", as_long(bytes),
                     purpose);
}

}  // namespace

RunnerStorage::OwnedExecutor& RunnerStorage::OwnedExecutor::operator=(
    OwnedExecutor&& other) noexcept {
  std::swap(pointer, other.pointer);
  return *this;
}

RunnerStorage::RunnerStorage(const std::byte* weights, const StateLayout& state,
                             RunnerOptions options)
    : weights_(weights),
      state_layout_(state),
      seed_(options.seed),
      executor_(options.executor),
      state_(state.bytes) {
  if (INGOT_HAS_THREADS && executor_ == nullptr) {
    const int threads = options.threads == 0 ? default_thread_count() : options.threads;
    if (threads > 1) executor_ = pool_.pointer = new (std::nothrow) ThreadPool(threads);
  }
  if (executor_ != nullptr) threads_ = executor_->threads();
  reset();
}

Error RunnerStorage::attach(Frame& frame) {
  if (Error error = check_ready()) return error;
  if (Error error = check_data(frame.inputs)) return error;
  if (frame.heap_slots > 0) {
    if (Error error = heap_.prepare(frame.heap_slots, frame.inputs)) return error;
  }
  const bool reads_outputs = frame.inputs.find_overlap(outputs_.block()) != nullptr;
  if (Error error = make_room(frame.sizes, frame.inputs, reads_outputs)) return error;
  are_outputs_used_ = true;
  if (frame.inputs.find_overlap(output_half(half_in_use_)) != nullptr) {
    const int other = 1 - half_in_use_;
    if (const Input* stale = frame.inputs.find_overlap(output_half(other))) {
      return stale_output(*stale);
    }
    half_in_use_ = other;
  }
  frame.use(weights_, {state_.block(), workspace_.block(), output_half(half_in_use_), &heap_},
            executor_);
  frame.interrupt = interrupt_;
  return {};
}

Error RunnerStorage::reserve(const MemorySizes& sizes) { return make_room(sizes, {}, true); }

Error RunnerStorage::make_room(const MemorySizes& sizes, const Inputs& inputs, bool keeps_outputs) {
  const Index workspace_bytes = sizes.workspace_bytes(threads_);
  if (!workspace_.reserve(workspace_bytes)) return out_of_memory("workspace", workspace_bytes);

  const Index half_bytes = outputs_.bytes() / 2;
  if (sizes.output_bytes <= half_bytes) return {};
  const Input* stale = inputs.find_overlap(outgrown_outputs_.block());
  if (stale != nullptr && are_outputs_used_) return stale_output(*stale);
  // Growing by half keeps a sequence that lengthens with each call from allocating in each.
  const std::int64_t bytes = max(sizes.output_bytes, half_bytes + half_bytes / 2);
  Allocation larger(saturated(2 * kBlockAlignment * ceil_div(bytes, kBlockAlignment)));
  if (larger.data() == nullptr) return out_of_memory("outputs", sizes.output_bytes);
  if (are_outputs_used_) outgrown_outputs_ = keeps_outputs ? std::move(outputs_) : Allocation();
  outputs_ = std::move(larger);
  are_outputs_used_ = false;
  return {};
}

MemoryBlock RunnerStorage::output_half(int half) const {
  const Index bytes = outputs_.bytes() / 2;
  return {outputs_.data() + half * bytes, bytes};
}

Error RunnerStorage::check_ready() const {
  if (weights_ == nullptr) return missing_weights();
  if (state_.bytes() < state_layout_.bytes) return out_of_memory("state", state_layout_.bytes);
  return {};
}

void RunnerStorage::set_weights(const std::byte* weights) {
  weights_ = weights;
  if (!is_state_initialized_) reset();
}

void RunnerStorage::reset() {
  is_state_initialized_ = !initialize_state(state_layout_, weights_, state_.block(), seed_);
}

void RunnerStorage::reset(std::uint64_t seed) {
  seed_ = seed;
  reset();
}

Error RunnerStorage::check_state_copy(const void* data, Index bytes) const {
  if (Error error = check_ready()) return error;
  return check_copy(state_layout_, data, bytes);
}

Error RunnerStorage::save_state(void* data, Index bytes) const {
  if (Error error = check_state_copy(data, bytes)) return error;
  copy_bytes(data, state_.data(), state_layout_.bytes);
  return {};
}

Error RunnerStorage::restore_state(const void* data, Index bytes) {
  if (Error error = check_state_copy(data, bytes)) return error;
  if (state_layout_.bytes == 0) return {};
  const std::byte* identity = static_cast<const std::byte*>(data) + state_layout_.identity_offset();
  if (Error error = check_identity(state_layout_, identity)) return error;
  copy_bytes(state_.data(), data, state_layout_.bytes);
  return {};
}

Error RunnerStorage::copy_state_from(const RunnerStorage& other) {
  if (Error error = other.check_ready()) return error;
  if (&other == this) return {};
  return restore_state(other.state_.data(), state_layout_.bytes);
}

}  // namespace ingot::INGOT_ABI
