// What each model's Runner class owns on CUDA: state, arena, inputs, outputs and graphs.
#ifndef INGOT_CUDA_RUNNER_STORAGE_H
#define INGOT_CUDA_RUNNER_STORAGE_H

#include <ingot/cuda/caller_memory.h>
#include <ingot/cuda/graphs.h>
#include <ingot/cuda/runner.h>
#include <ingot/cuda/weights.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace ingot::INGOT_ABI::cuda {

/// A graph holds addresses, so each call copies its inputs to the same place first. That is also
/// what lets the outputs of one call be inputs of the next.
class RunnerStorage {
 public:
  /// A failure here, in `set_weights` or in `reset` is reported by whatever is called next.
  static Owned<RunnerStorage*> make(const DeviceWeights& weights, const StateLayout& state,
                                    RunnerOptions options) {
    Owned<RunnerStorage*> storage(new RunnerStorage(state, options), destroy);
    storage->set_weights(weights);
    return storage;
  }

  Error run(Frame& call, Steps steps, Key key) {
    return enter([&]() -> Error {
      if (Error error = check_data(call.inputs)) return error;
      if (Error error = check_mutated(call.inputs)) return error;
      const Result<bool> must_wait = needs_host(call.inputs);
      if (!must_wait) return must_wait.error();
      if (*must_wait || !steps.can_capture) {
        if (Error error = queue_->refuse_to_wait_if_captured()) return error;
      }
      const Error enqueued = enqueue(call, steps, key);
      // Also after a failure: the caller may free pageable memory as soon as this returns.
      const Error waited = *must_wait ? queue_->wait_for_faults() : Error();
      return enqueued ? enqueued : waited;
    });
  }

  Error synchronize() {
    return enter([&] { return queue_->wait_for_faults(); });
  }

  Error reserve(const MemorySizes& sizes) {
    return enter([&]() -> Error {
      if (Error error = grow(inputs_, sizes.input_bytes, "inputs")) return error;
      if (sizes.output_bytes > outputs_.bytes() && std::exchange(are_outputs_used_, false))
        outgrown_outputs_ = outputs_.release();
      if (sizes.output_bytes > host_outputs_.bytes() && std::exchange(are_copies_used_, false))
        outgrown_copies_ = host_outputs_.release();
      return make_room(sizes);
    });
  }

  Error set_stream(cudaStream_t stream) {
    return enter([&] { return queue_->move_to(stream); });
  }

  /// Waits for the calls so far, so that the caller may destroy the weights that they read.
  void set_weights(const DeviceWeights& weights) {
    if (queue_) {
      defer(queue_->enter([&] { return queue_->wait(); }));
      if (weights.data() != weights_) release_on(queue_->device(), [&] { graphs_.clear(); });
    } else if (weights.data() != nullptr) {
      queue_.emplace(weights.device, options_.stream, options_.allow_tf32);
    }
    weights_ = weights.data();
    weights_device_ = weights.device;
    if (!is_state_initialized_) reset();
  }

  void set_interrupt(Interrupt interrupt) { interrupt_ = interrupt; }

  void reset() {
    is_state_initialized_ = false;
    // Whatever is called next tries again, and reports the failure if it lasts.
    if (!check_ready()) static_cast<void>(queue_->enter([&] { return initialize_state(); }));
  }
  void reset(std::uint64_t seed) {
    options_.seed = seed;
    reset();
  }

  Error save_state(void* data, Index bytes) {
    return enter([&]() -> Error {
      if (Error error = check_copy(state_layout_, data, bytes)) return error;
      return queue_->wait_for_faults(data, state_.data(), state_layout_.bytes);
    });
  }

  Error restore_state(const void* data, Index bytes) {
    return enter([&]() -> Error {
      if (Error error = check_copy(state_layout_, data, bytes)) return error;
      if (state_layout_.bytes == 0) return {};
      std::uint64_t identity = 0;
      const std::byte* place =
          static_cast<const std::byte*>(data) + state_layout_.identity_offset();
      if (Error error = queue_->copy_and_wait(&identity, place, sizeof(identity))) return error;
      if (Error error = check_identity(state_layout_, &identity)) return error;
      return queue_->copy_and_wait(state_.data(), data, state_layout_.bytes);
    });
  }

  /// `other` may be on another stream or device.
  Error copy_state_from(RunnerStorage& other) {
    if (Error error = other.synchronize()) return error;
    return &other == this ? Error() : restore_state(other.state_.data(), state_layout_.bytes);
  }

 private:
  RunnerStorage(const StateLayout& state, RunnerOptions options)
      : state_layout_(state), options_(options), graphs_(options.max_graphs) {}

  static void destroy(RunnerStorage* storage) {
    const auto release = [storage] { delete storage; };
    return storage->queue_ ? release_on(storage->queue_->device(), release) : release();
  }

  void defer(const Error& outcome) {
    if (!deferred_) deferred_ = outcome;
  }

  Error check_ready() const {
    return queue_ ? check_weights(weights_, weights_device_, *queue_) : missing_weights();
  }

  /// Runs `work` on the runner's device, with weights and state in place.
  Error enter(FunctionRef<Error()> work) {
    if (deferred_) return std::exchange(deferred_, Error());
    if (Error error = check_ready()) return error;
    return queue_->enter([&]() -> Error {
      if (Error error = is_state_initialized_ ? Error() : initialize_state()) return error;
      return work();
    });
  }

  Error initialize_state() {
    if (Error error = queue_->reserve(state_, state_layout_.bytes, "state")) return error;
    const Error outcome =
        enqueue_first_state(state_layout_, weights_, state_.data(), *queue_, options_.seed);
    is_state_initialized_ = !outcome;
    return outcome;
  }

  /// Copying such an input back would overwrite the new outputs.
  Error check_mutated(Inputs inputs) {
    for (const Input& input : inputs) {
      const auto holds = [&](const OwnedBlock& own) { return overlap(input.block(), own.block()); };
      bool is_output = holds(outputs_) || holds(host_outputs_);
      for (const HeapSlot& slot : queue_->heap())
        is_output |= holds(slot.device) || holds(slot.host);
      if (!input.is_mutated || !is_output) continue;
      return Error::make(ErrorCode::kInvalidInput,
                         "%s: the model writes to it, so it must not be an output of this runner",
                         input.name);
    }
    return {};
  }

  /// Whether a call has to end by waiting. CUDA does not promise when it is done with pageable
  /// memory; every other kind is read and written in the order of the stream.
  Result<bool> needs_host(Inputs inputs) const {
    bool is_needed = options_.host_outputs;
    for (const Input& input : inputs) {
      if (input.bytes == 0) continue;
      const auto type = locate(input.name, input.data, *queue_, ErrorCode::kInvalidInput);
      if (!type) return type.error();
      is_needed |= *type == cudaMemoryTypeUnregistered;
    }
    return is_needed;
  }

  Error grow(OwnedBlock& block, Index bytes, const char* purpose) {
    if (bytes <= block.bytes()) return {};
    graphs_.clear();
    return queue_->reserve(block, bytes, purpose);
  }

  Error make_room(const ingot::MemorySizes& sizes) {
    if (Error error = grow(arena_, sizes.arena_bytes, "workspace")) return error;
    if (Error error = grow(outputs_, sizes.output_bytes, "outputs")) return error;
    if (!options_.host_outputs) return {};
    return queue_->reserve(host_outputs_, sizes.output_bytes, "outputs");
  }

  Error enqueue(Frame& call, Steps steps, Key key) {
    const Inputs given = call.inputs;
    // The inputs go first, since they may lie in outputs that are about to be outgrown.
    if (Error error = copy_inputs(call)) return error;
    if (Error error = make_room(call.sizes)) return error;
    are_outputs_used_ = are_copies_used_ = true;
    Memory memory;
    memory.state = state_.block();
    memory.workspace = arena_.block();
    memory.outputs = outputs_.block();
    call.use(*queue_, weights_, memory);
    call.interrupt = interrupt_;
    if (Error error = graphs_.run(call, key, steps)) return error;
    for (int number = 0; number < given.count; ++number) {
      const Input& input = given.first[number];
      if (input.is_mutated) call.copy(input.data, copies_[number].data, input.bytes);
    }
    if (options_.host_outputs) copy_outputs(call);
    return call.failure();
  }

  /// Points `call` at the copies.
  Error copy_inputs(Frame& call) {
    if (Error error = grow(inputs_, call.memory_sizes().input_bytes, "inputs")) return error;
    copies_.assign(call.inputs.begin(), call.inputs.end());
    std::byte* place = inputs_.data();
    for (Input& input : copies_) {
      if (Error error = queue_->copy(place, input.data, input.bytes)) return error;
      input.data = place;
      place += round_up(input.bytes, kDeviceAlignment);
    }
    call.inputs.first = copies_.data();
    return {};
  }

  /// To the host. Any slot of the heap may be an output.
  void copy_outputs(Frame& call) {
    call.copy(host_outputs_.data(), outputs_.data(), call.sizes.output_bytes);
    for (HeapSlot& slot : queue_->heap()) {
      if (!call.proceed(queue_->reserve(slot.host, slot.used_bytes, "outputs"))) return;
      call.copy(slot.host.data(), slot.device.data(), slot.used_bytes);
    }
    call.use_host_outputs(host_outputs_.block());
  }

  StateLayout state_layout_;
  RunnerOptions options_;
  Interrupt interrupt_ = {};
  const std::byte* weights_ = nullptr;
  int weights_device_ = 0;
  bool is_state_initialized_ = false;
  Error deferred_;
  OwnedBlock state_, inputs_, arena_, outputs_;
  OwnedBlock host_outputs_{Place::kPinnedHost};
  /// Whether a call has had those blocks. If so `reserve` keeps them, for its outputs are in there.
  bool are_outputs_used_ = false, are_copies_used_ = false;
  Owned<void*> outgrown_outputs_, outgrown_copies_;
  std::vector<Input> copies_;
  Graphs graphs_;
  /// The first weights decide its device. It comes last, so that its destructor waits for the
  /// stream before anything is freed.
  std::optional<Queue> queue_;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
