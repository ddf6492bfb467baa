// Checks the memory that a caller provides, and words the failures of a call.
#include <ingot/cpu/isa.h>
#include <ingot/frame.h>

#include "os/system.h"

namespace ingot::INGOT_ABI {
namespace {

/// Beyond any 64-bit address space, and small enough that sums of a few such sizes cannot overflow.
constexpr Index kMaxBytes = saturated(std::int64_t{1} << 60);

struct Region {
  const char* name;
  MemoryBlock given;
  Index needed_bytes;

  MemoryBlock used() const { return {given.data, needed_bytes}; }
};

Error shared_memory(const char* name, const Region& region) {
  return Error::make(ErrorCode::kInvalidMemory, "%s overlaps the %s block", name, region.name);
}

bool needs_outputs_block(OutputBuffers destinations) {
  for (int number = 0; number < destinations.count; ++number) {
    if (destinations.first[number].block.data == nullptr) return true;
  }
  return destinations.count == 0;
}

Error check_destination(int number, MemoryBlock block, OutputNeeds output) {
  constexpr ErrorCode kCode = ErrorCode::kInvalidMemory;
  if (output.bytes == OutputNeeds::kUnbounded) {
    return Error::make(kCode, "output %d cannot have a destination: its size has no bound", number);
  }
  if (block.bytes < output.bytes) {
    return Error::make(kCode, "destination %d has %lld bytes, but needs %lld", number,
                       as_long(block.bytes), as_long(output.bytes));
  }
  if (!is_aligned(block.data, output.alignment)) {
    return Error::make(kCode, "destination %d is not aligned to %d bytes", number,
                       output.alignment);
  }
  return {};
}

Error check_destinations(OutputBuffers destinations, const OutputNeeds* outputs, Inputs inputs,
                         const Region (&regions)[3]) {
  constexpr ErrorCode kCode = ErrorCode::kInvalidMemory;
  const auto used = [&](int number) {
    void* data = destinations.first[number].block.data;
    return MemoryBlock{data, data == nullptr ? 0 : static_cast<Index>(outputs[number].bytes)};
  };
  for (int number = 0; number < destinations.count; ++number) {
    const MemoryBlock block = destinations.first[number].block;
    if (block.data == nullptr) continue;
    if (Error error = check_destination(number, block, outputs[number])) return error;
    if (const Input* input = inputs.find_overlap(used(number))) {
      return Error::make(kCode, "destination %d overlaps %s", number, input->name);
    }
    for (const Region& region : regions) {
      if (!overlap(region.used(), used(number))) continue;
      return Error::make(kCode, "destination %d overlaps the %s block", number, region.name);
    }
    for (int earlier = 0; earlier < number; ++earlier) {
      if (!overlap(used(earlier), used(number))) continue;
      return Error::make(kCode, "destination %d overlaps destination %d", number, earlier);
    }
  }
  return {};
}

}  // namespace

Error check_block(const char* name, MemoryBlock block, Index needed_bytes) {
  if (needed_bytes == 0) return {};
  const Index bytes = block.data == nullptr ? 0 : block.bytes;
  if (bytes < needed_bytes) {
    return Error::make(ErrorCode::kInvalidMemory, "the %s block has %lld bytes, but needs %lld",
                       name, as_long(bytes), as_long(needed_bytes));
  }
  if (!is_aligned(block.data, kBlockAlignment)) {
    return Error::make(ErrorCode::kInvalidMemory, "the %s block is not aligned to %lld bytes", name,
                       as_long(kBlockAlignment));
  }
  return {};
}

Error missing_weights() {
  return Error::make(ErrorCode::kInvalidWeights, "the weights are not loaded");
}

Error unsupported_cpu() {
  return Error::make(ErrorCode::kUnsupportedCpu,
                     "the model was built only for instruction sets other than %s, the best here",
                     isa_name(best_isa()));
}

Error Frame::check_sizes() const {
  for (const Input& input : inputs) {
    if (input.bytes < 0) {
      return Error::make(ErrorCode::kInvalidInput, "%s: the size is negative or overflows",
                         input.name);
    }
  }
  if (has_overflowed_ || sizes.arena_bytes > kMaxBytes || sizes.output_bytes > kMaxBytes ||
      sizes.scratch_bytes_per_thread > saturated(std::int64_t{1} << 44)) {
    return Error::make(ErrorCode::kInvalidInput,
                       "the inputs are too large: the size of the memory they need overflows");
  }
  if (sizes.arena_bytes < 0 || sizes.output_bytes < 0) {
    return Error::make(ErrorCode::kInvalidInput, "the inputs give a tensor a negative size");
  }
  return {};
}

Error Frame::attach(const std::byte* weights, const Memory& memory, const StateLayout& state,
                    Executor* executor, std::initializer_list<OutputNeeds> outputs) {
  if (weights == nullptr) return missing_weights();
  if (Error error = check_data(inputs)) return error;
  const OutputBuffers destinations = memory.destinations;
  if (destinations.count != 0 && destinations.count != static_cast<int>(outputs.size())) {
    return Error::make(ErrorCode::kInvalidMemory,
                       "there are %d destinations, but the method takes %d", destinations.count,
                       static_cast<int>(outputs.size()));
  }
  const Index output_bytes = needs_outputs_block(destinations) ? sizes.output_bytes : 0;
  const int threads = executor == nullptr ? 1 : executor->threads();
  const Region regions[] = {{"state", memory.state, state.bytes},
                            {"workspace", memory.workspace, sizes.workspace_bytes(threads)},
                            {"outputs", memory.outputs, output_bytes}};
  for (const Region& region : regions) {
    if (Error error = check_block(region.name, region.given, region.needed_bytes)) return error;
    if (const Input* input = inputs.find_overlap(region.used())) {
      return shared_memory(input->name, region);
    }
    for (const Region* earlier = regions; earlier != &region; ++earlier) {
      if (overlap(earlier->used(), region.used())) return shared_memory(earlier->name, region);
    }
  }
  if (Error error = check_destinations(destinations, outputs.begin(), inputs, regions))
    return error;
  if (state.identity != 0) {
    const auto* first = static_cast<const std::byte*>(memory.state.data);
    if (Error error = check_identity(state, first + state.identity_offset())) return error;
  }
  if (heap_slots > 0) {
    if (memory.heap == nullptr) {
      return Error::make(ErrorCode::kInvalidMemory,
                         "this method needs a heap: it has a size that depends on data");
    }
    if (Error error = memory.heap->prepare(heap_slots, inputs)) return error;
  }
  use(weights, memory, executor);
  return {};
}

bool Frame::check_slot_size(CheckedIndex bytes, const char* origin) {
  if (!bytes.is_index()) return fail("a size overflows", origin);
  return bytes.value() >= 0 || fail("a size is negative", origin);
}

bool Frame::allocate(int slot, CheckedIndex bytes, const char* origin) {
  if (!check_slot_size(bytes, origin)) return false;
  if (heap_->reserve(slot, bytes.value())) return true;
  return record(Error::make(ErrorCode::kOutOfMemory, "out of memory for %lld bytes%s%s",
                            as_long(bytes.value()), *origin == '\0' ? "" : ", in ", origin));
}

bool Frame::fail(const char* cause, const char* origin) {
  return record(fault_error(cause, origin));
}

bool Frame::ask_caller(const char* origin) {
  // In microseconds. A turn may be quicker than the clock, and a question may wait for a lock.
  constexpr Index kLookPeriod = 1000;
  constexpr Index kAskPeriod = 50'000;
  constexpr int kMaxTurns = 32;
  const std::int64_t now = os::microseconds();
  if (looked_at_ == 0) asked_at_ = now;
  turns_ = now - looked_at_ < kLookPeriod ? static_cast<int>(min(2 * turns_, kMaxTurns)) : 1;
  turns_to_go_ = turns_;
  looked_at_ = now;
  if (INGOT_HAS_OS && now - asked_at_ < kAskPeriod) return false;
  asked_at_ = now;
  return interrupt.is_requested(interrupt.context) != 0 &&
         !record(Error::make(ErrorCode::kInterrupted, "%s",
                             fault_error("interrupted", origin).message()));
}

bool Frame::record(const Error& failure) {
  if (!failure_) failure_ = failure;
  return false;
}

Error fault_error(const char* cause, const char* origin) {
  return Error::make(ErrorCode::kFault, "%s%s%s", cause, *origin == '\0' ? "" : ", in ", origin);
}

}  // namespace ingot::INGOT_ABI
