// Weighs the traffic that tiles spare a chain against the work that they repeat. Times are in
// nanoseconds, as measured on desktop cores with 512 KiB to 1 MiB of L2.
#include <algorithm>
#include <cmath>

#include "compiler/targets/cpu/chain.h"

namespace ingot::compiler {
namespace {

constexpr double kKibibyte = 1024, kMebibyte = 1024 * kKibibyte;
constexpr double kFlopsPerNanosecond = 160, kLoopOperationsPerNanosecond = 30;
/// To start a step.
constexpr double kCallTime = 120;
/// A kernel reads its weights anew for this many rows, whether or not it is in a tile.
constexpr double kKernelBlockRows = 200;
/// What its ragged last register tile costs it, in rows.
constexpr double kWastedRows = 4;
/// Tiles whose largest step uses no more than this belong to one thread each.
constexpr double kMaxThreadBytes = 800 * kKibibyte;
constexpr double kTileBytes[] = {256 * kKibibyte, 512 * kKibibyte, 768 * kKibibyte, 6 * kMebibyte};
/// A size that only a call knows is judged where it is large, since one tile costs next to nothing.
constexpr double kLargeBytes = 64 * kMebibyte;
constexpr double kLeastShareSaved = 0.03;

/// What it adds to each access of a byte that the bytes in use do not fit L2, or L3.
double time_per_byte(double bytes_in_use) {
  if (bytes_in_use <= kMaxThreadBytes) return 0;
  return bytes_in_use <= 16 * kMebibyte ? 0.012 : 0.03;
}

double hint_of(Sym value) { return static_cast<double>(value.hint()); }

/// A link's figures, for one line of the last step.
struct LinkCost {
  Band band;
  double time = 0, rows = 0, weight_bytes = 0;
  /// The bytes of each of a buffer's own lines, for the buffers that stay within the tile.
  std::vector<std::pair<Band, double>> locals;

  double local_bytes(double lines) const {
    double bytes = 0;
    for (const auto& [used, each] : locals)
      bytes += each * (lines * static_cast<double>(used.stride) + overlap(used));
    return bytes;
  }
  static double overlap(const Band& band) {
    return static_cast<double>(std::max<std::int64_t>(band.span(1) - band.stride, 0));
  }
};

LinkCost cost_of(const Chain& chain, const Chain::Link& link, const BlockIndex& block) {
  const Step& step = *block.at(link.position);
  const auto* call = std::get_if<Call>(&step.action);
  const double lines = std::max(hint_of(chain.lines), 1.0);
  LinkCost cost{link.band, hint_of(flops_of(step)) / lines /
                               (call ? kFlopsPerNanosecond : kLoopOperationsPerNanosecond)};
  const Accesses& accesses = block.accesses(link.position);
  for (const auto& [buffer, use] : chain.uses) {
    if (use.is_local() && accesses.is_used(buffer))
      cost.locals.emplace_back(*use.band,
                               hint_of(buffer->bytes()) / std::max(hint_of(use.band->lines), 1.0));
  }
  if (call == nullptr) return cost;
  for (const Pointer* pointer : pointers_of(step)) {
    if (!link.step->band_of(pointer->buffer) && !pointer->is_written &&
        (pointer->buffer->storage == Storage::kWeight || pointer != pointers_of(step).front()))
      cost.weight_bytes += hint_of(pointer->buffer->bytes());
  }
  const auto* product = std::get_if<RealProduct>(&call->kernel);
  if (cost.weight_bytes > 0 && (call->epilogue || product))
    cost.rows = hint_of(product ? product->m : *call->epilogue->row->extent) / lines;
  return cost;
}

double largest_bytes(const std::vector<LinkCost>& links, double lines) {
  double bytes = 0;
  for (const LinkCost& link : links) bytes = std::max(bytes, link.local_bytes(lines));
  return bytes;
}

/// Of all `lines`, in tiles of `size`.
double time_of(const std::vector<LinkCost>& links, double lines, double size) {
  double weights = 0, time = 0;
  for (const LinkCost& link : links) weights += link.weight_bytes;
  const double in_use = largest_bytes(links, size);
  for (const LinkCost& link : links) {
    const double repeated =
        size < lines ? LinkCost::overlap(link.band) / static_cast<double>(link.band.stride) : 0;
    time += kCallTime + link.time * (size + repeated) +
            link.local_bytes(size) * time_per_byte(size < lines ? in_use : link.local_bytes(size));
    if (link.rows == 0) continue;
    const double readings = std::max(link.rows * size / kKernelBlockRows, 1.0);
    // The first reading finds the weights wherever the other steps have pushed them.
    time += link.time / link.rows * kWastedRows +
            link.weight_bytes * (time_per_byte(weights + in_use) +
                                 (readings - 1) * time_per_byte(link.weight_bytes));
  }
  return time * lines / size;
}

/// Near `wanted`, such that the tiles are alike and share out evenly among a few threads.
std::int64_t even_size(const Chain& chain, double lines, double wanted) {
  std::int64_t unit = wanted >= 192 ? 48 : wanted >= 64 ? 16 : 1;
  for (const Chain::Link& link : chain.links) unit = std::max(unit, link.step->unit());
  double tiles = std::ceil(lines / wanted);
  if (chain.lines.constant() && tiles > 1) tiles = std::ceil(tiles / 2) * 2;
  return round_up(static_cast<std::int64_t>(std::ceil(lines / tiles)), unit);
}

}  // namespace

Tiling choose_tiling(const Chain& chain, const BlockIndex& block) {
  std::vector<LinkCost> links;
  for (const Chain::Link& link : chain.links) links.push_back(cost_of(chain, link, block));
  const double fixed_bytes = largest_bytes(links, 0),
               line_bytes = largest_bytes(links, 1) - fixed_bytes;
  if (line_bytes <= 0) return {};
  double lines = hint_of(chain.lines);
  lines = std::min(std::max(lines, kLargeBytes / line_bytes),
                   static_cast<double>(chain.lines.range().max));
  const double whole = time_of(links, lines, lines);
  Tiling best;
  for (const double bytes : kTileBytes) {
    const std::int64_t size =
        even_size(chain, lines, std::max(std::floor((bytes - fixed_bytes) / line_bytes), 1.0));
    const auto real_size = static_cast<double>(size);
    if (real_size >= lines) continue;
    const double saving = whole - time_of(links, lines, real_size);
    // Of two sizes that save about as much, the smaller suits more caches.
    if (saving > std::max(1.15 * best.saving, kLeastShareSaved * whole))
      best = {size, largest_bytes(links, real_size) <= kMaxThreadBytes, saving};
  }
  return best;
}

Tiling choose_small_tiling(const Chain& chain, const BlockIndex& block) {
  constexpr double kMostRepeatedShare = 0.5;
  const double lines = hint_of(chain.lines);
  std::vector<LinkCost> links;
  std::int64_t unit = 1;
  double work = 0, repeated = 0, shared_bytes = 0, whole = 0;
  const auto is_in_ram = [](const Buffer* buffer) {
    return buffer->storage == Storage::kTemporary;
  };
  for (const auto& [buffer, use] : chain.uses) {
    if (!use.is_local() && is_in_ram(buffer)) shared_bytes += hint_of(buffer->bytes());
  }
  for (const Chain::Link& link : chain.links) {
    const LinkCost& cost = links.emplace_back(cost_of(chain, link, block));
    unit = std::max(unit, link.step->unit());
    work += cost.time;
    repeated += cost.time * LinkCost::overlap(link.band) / static_cast<double>(link.band.stride);
    double live = 0;
    for (const auto& [buffer, use] : chain.uses) {
      if (is_in_ram(buffer) && block.accesses(link.position).is_used(buffer))
        live += hint_of(buffer->bytes());
    }
    // Squares let the largest steps, which set the arena's size, count most.
    whole += live * live;
  }
  const double least = work > 0 ? std::ceil(repeated / (kMostRepeatedShare * work)) : 1;
  const std::int64_t size =
      round_up(std::max<std::int64_t>(static_cast<std::int64_t>(least), 1), unit);
  if (static_cast<double>(size) >= lines) return {};
  const double live = shared_bytes + largest_bytes(links, static_cast<double>(size));
  return {size, false, std::max(whole - static_cast<double>(links.size()) * live * live, 0.0)};
}

}  // namespace ingot::compiler
