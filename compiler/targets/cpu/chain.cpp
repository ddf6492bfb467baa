#include "compiler/targets/cpu/chain.h"

#include <algorithm>

namespace ingot::compiler {
namespace {

std::vector<Buffer*> buffers_of(const Accesses& accesses) {
  std::vector<Buffer*> all = accesses.writes;
  std::ranges::copy_if(accesses.reads, std::back_inserter(all),
                       [&](const Buffer* buffer) { return !accesses.is_written(buffer); });
  return all;
}

std::optional<Band> band_in_chain(const Chain::Link& link, const Buffer* buffer) {
  const std::optional<Band> own = link.step->band_of(buffer);
  return own ? std::optional(link.band.then(*own)) : std::nullopt;
}

}  // namespace

bool Chain::is_sound() const {
  return std::ranges::all_of(uses, [&](const auto& entry) {
    const Use& use = entry.second;
    return !use.is_written || !use.band || use.band == Band{lines} || use.is_local();
  });
}

std::optional<Chain> ChainGrower::start(int position, Sym lines) {
  const LinedStep* step = lined(position, lines);
  if (step == nullptr) return std::nullopt;
  Chain chain{lines};
  add(chain, {position, step, {lines}});
  for (const Buffer* buffer : block_.accesses(position).writes) {
    if (step->band_of(buffer) != Band{lines}) chain.uses.at(buffer).band.reset();
  }
  return chain;
}

bool ChainGrower::extend(Chain& chain, int position) {
  const Step& step = *block_.at(position);
  if (!std::holds_alternative<Loop>(step.action) && !std::holds_alternative<Call>(step.action))
    return false;
  if (conflicts_with_passed(chain, position) || !link(chain, position))
    chain.passed.push_back(position);
  return true;
}

const LinedStep* ChainGrower::lined(int position, Sym lines) {
  const auto [known, is_new] = lined_.try_emplace({position, lines.id()});
  if (is_new) known->second = LinedStep::of(*block_.at(position), lines);
  return known->second ? &*known->second : nullptr;
}

bool ChainGrower::conflicts_with_passed(const Chain& chain, int position) const {
  const auto disturbs = [&](int writer, int other) {
    return std::ranges::any_of(block_.accesses(writer).writes, [&](const Buffer* buffer) {
      return block_.accesses(other).is_used(buffer);
    });
  };
  return std::ranges::any_of(chain.passed, [&](int passed) {
    return disturbs(position, passed) || disturbs(passed, position);
  });
}

bool ChainGrower::link(Chain& chain, int position) {
  const Accesses& accesses = block_.accesses(position);
  std::optional<Band> needed;
  for (const Buffer* buffer : accesses.writes) {
    const auto use = chain.uses.find(buffer);
    if (use == chain.uses.end()) continue;
    if (!use->second.band || (needed && needed != use->second.band)) return false;
    needed = use->second.band;
  }
  if (!needed) return false;
  const Chain::Link link{position, lined(position, needed->lines), *needed};
  const bool overlaps = needed != Band{chain.lines};
  if (!link.step || link.step->is_ordered() || (overlaps && link.step->unit() > 1)) return false;
  for (const Buffer* buffer : buffers_of(accesses)) {
    const auto use = chain.uses.find(buffer);
    const std::optional<Band> band = band_in_chain(link, buffer);
    if (accesses.is_written(buffer) && band != needed) return false;
    if (use != chain.uses.end() && use->second.is_written && (!band || band != use->second.band))
      return false;
  }
  add(chain, link);
  return true;
}

void ChainGrower::add(Chain& chain, const Chain::Link& link) {
  const Accesses& accesses = block_.accesses(link.position);
  for (const Buffer* buffer : buffers_of(accesses)) {
    const std::optional<Band> band = band_in_chain(link, buffer);
    Chain::Use& use = chain.uses[buffer];
    if (++use.links > 1) {
      use.band = use.band && band ? covering(*use.band, *band) : std::nullopt;
    } else {
      BlockIndex::Positions users = block_.readers(buffer);
      users.insert(block_.writers(buffer).begin(), block_.writers(buffer).end());
      use = {band, false, 1, block_.is_local(buffer) ? static_cast<int>(users.size()) : -1};
    }
    use.is_written |= accesses.is_written(buffer);
  }
  chain.links.push_back(link);
}

}  // namespace ingot::compiler
