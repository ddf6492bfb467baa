#include "codegen/steps/buffer_addresses.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

std::string_view accessor_of(Placement::Region region) {
  if (region == Placement::Region::kHeap) return "heap";
  return region == Placement::Region::kArena ? "arena" : "output";
}

}  // namespace

BufferAddresses::BufferAddresses(const Plan& plan, std::size_t method, const CallSymbols& symbols)
    : plan_(plan),
      signature_(plan.program.functions[method].signature),
      memory_(plan.memory[method]),
      symbols_(symbols) {
  for (int port = 0; port < std::ssize(signature_.inputs); ++port) {
    if (signature_.inputs[port].kind == Port::Kind::kTensor) tensor_ports_.push_back(port);
  }
}

std::string BufferAddresses::address_of(const Buffer* buffer) const {
  const std::string_view type = cpp_type(buffer->dtype);
  if (buffer->storage == Storage::kInput) {
    return fmt::format("call.input<{}{}>({})",
                       signature_.inputs[buffer->slot].is_mutated ? "" : "const ", type,
                       std::ranges::find(tensor_ports_, buffer->slot) - tensor_ports_.begin());
  }
  if (buffer->storage == Storage::kWeight) {
    return fmt::format("call.weight<{}>({})", type, plan_.weight_offsets[buffer->slot]);
  }
  if (buffer->storage == Storage::kState) {
    return fmt::format("call.state<{}>({})", type, plan_.state_offsets[buffer->slot]);
  }
  const auto found = memory_.placements.find(buffer);
  if (found == memory_.placements.end())
    internal_error(fmt::format("{} has no place", buffer->name));
  const Placement& placement = found->second;
  if (placement.region == Placement::Region::kOutputs && !plan_.program.target.is_cuda()) {
    // The caller may name a destination for it, by its number among the tensors.
    const auto earlier = std::span(signature_.outputs).first(buffer->slot);
    return fmt::format("call.output<{}>({}, {})", type, symbols_.spell(placement.offset),
                       std::ranges::count(earlier, Port::Kind::kTensor, &Port::kind));
  }
  return fmt::format("call.{}<{}>({})", accessor_of(placement.region), type,
                     symbols_.spell(placement.offset));
}

const Placement* BufferAddresses::heap_placement(const Buffer* buffer) const {
  const auto found = memory_.placements.find(buffer);
  const bool is_on_heap =
      found != memory_.placements.end() && found->second.region == Placement::Region::kHeap;
  return is_on_heap ? &found->second : nullptr;
}

}  // namespace ingot::compiler
