#include "codegen/steps/buffer_addresses.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "codegen/text/identifiers.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

std::string_view accessor_of(Placement::Region region) {
  if (region == Placement::Region::kHeap) return "heap";
  return region == Placement::Region::kArena ? "arena" : "output";
}

}  // namespace

std::string plain_name(const Buffer& buffer) {
  const bool is_mask = buffer.storage == Storage::kTemporary && buffer.dtype == DType::kBool &&
                       buffer.elements() != 1;
  return is_mask ? "mask" : buffer.name;
}

BufferAddresses::BufferAddresses(const Plan& plan, std::size_t method, const CallSymbols& symbols)
    : plan_(plan),
      signature_(plan.program.functions[method].signature),
      memory_(plan.memory[method]),
      scratch_bytes_(plan.program.functions[method].scratch_bytes),
      symbols_(symbols) {
  for (int port = 0; port < std::ssize(signature_.inputs); ++port) {
    if (signature_.inputs[port].kind == Port::Kind::kTensor) tensor_ports_.push_back(port);
  }
  name_offsets();
}

/// Like layers use the same offsets, and so share their names.
void BufferAddresses::name_offsets() {
  NameScope names = {"Index"};
  std::map<std::pair<std::string, std::int64_t>, std::string> known;
  for (const Buffer& buffer : plan_.program.buffers) {
    const auto found = memory_.placements.find(&buffer);
    if (found == memory_.placements.end() || found->second.region != Placement::Region::kArena)
      continue;
    const Sym offset = found->second.offset;
    if (offset.constant()) continue;
    std::string stem = plain_name(buffer);
    stem.erase(stem.find_last_not_of("_0123456789") + 1);
    std::string& name = known[{stem, offset.id()}];
    if (name.empty()) named_offsets_.emplace_back(name = names.claim(stem), offset);
    offset_names_[&buffer] = name;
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
  if (offset_names_.contains(buffer))
    return fmt::format("call.arena<{}>(call.at.{})", type, offset_names_.at(buffer));
  const auto found = memory_.placements.find(buffer);
  if (found == memory_.placements.end())
    internal_error(fmt::format("{} has no place", buffer->name));
  const Placement& placement = found->second;
  if (placement.region == Placement::Region::kTile)
    return fmt::format("tile.local<{}>({})", type,
                       symbols_.spell(scratch_bytes_ + placement.offset));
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
