#include "compiler/targets/cpu/narrow_costs.h"

#include "compiler/ir/precision.h"

namespace ingot::compiler {

bool repays_narrow_product(Precision precision, Sym m, Sym k, Sym n) {
  const std::int64_t rows = m.hint(), depth = k.hint(), columns = n.hint();
  if (!is_integer(precision)) return depth * columns >= 1 << 15 && (rows <= 4 || columns >= 128);
  // In multiply-adds of float32, for one row: its bytes go twice as fast or more, once it is
  // rounded.
  const std::int64_t padded = round_up(depth, kRotatedDepths);
  return padded * (round_up(columns, kPanelWidth) / 2 + 16) + 3000 +
             4000 / std::max<std::int64_t>(rows, 1) <
         depth * columns;
}

bool repays_narrow_winograd(Precision precision, Sym inputs, Sym outputs) {
  // Bytes are rotated within a pixel. 16-bit filters repay their transform where float32's come
  // from afar.
  if (is_integer(precision)) return inputs.hint() % kRotatedDepths == 0 && outputs.hint() >= 64;
  return inputs.hint() % 2 == 0 && inputs.hint() * outputs.hint() > 128 * 128;
}

bool shrinks_weight(Precision precision, Sym k) {
  return !is_integer(precision) || round_up(k.hint(), kRotatedDepths) <= 2 * k.hint();
}

bool repays_fixed_scales(const Shape& filters, std::int64_t groups, Sym pixels, bool saves_memory) {
  const std::int64_t depth = element_count(filters.without_first(1)).hint();
  // A small filter on a picture would gain nothing, and a pooled vector has no usual range.
  return (filters[1].hint() * groups >= 16 || depth >= (saves_memory ? 32 : 64)) && depth > 0 &&
         depth <= 32768 && pixels.hint() > 1 && filters[0].hint() > 0 &&
         (groups == 1 || filters.size() <= 4);
}

}  // namespace ingot::compiler
