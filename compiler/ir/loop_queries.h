// Questions about loops and steps that both the passes and the printers ask.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The product of the extents.
Sym iterations_of(std::span<const Symbol> axes);

/// Whether the value is the same throughout a step: it depends on no loop and reads no memory.
bool is_uniform(Sym value);

/// A divisor of the axis's extent by which `index` divides the axis.
std::optional<Sym> find_divisor(Sym index, Symbol axis);

/// The nodes that are evaluated whenever `value` is, children first. That leaves out what is in the
/// sides of a branch, and within a reduction whatever depends on its axes.
std::vector<Expr> certain_parts(Expr value);

/// Whether a model for a device performs the step on the host, on copies of its buffers.
bool runs_on_host(const Step& step);

/// Whether elements this far apart fall in so few sets of a CPU's cache that they evict each other.
inline bool crowds_cache(Sym stride) {
  constexpr std::int64_t kKibibyteOfFloats = 256;
  return stride != 0 && divide_exactly(stride, kKibibyteOfFloats).has_value();
}

}  // namespace ingot::compiler
