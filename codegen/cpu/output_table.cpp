#include "codegen/cpu/output_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {

std::string print_output_table(const Function& function, const MemoryPlan& memory,
                               const CallSymbols& symbols) {
  const auto is_input = [&](Symbol symbol) { return contains(function.signature.symbols, symbol); };
  std::vector<std::string> rows;
  for (const Buffer* output : function.outputs) {
    if (output == nullptr) continue;
    const Placement& placement = memory.placements.at(output);
    const bool is_exact = std::ranges::all_of(output->bytes().symbols(), is_input);
    const std::string bytes = placement.region == Placement::Region::kHeap
                                  ? "ingot::OutputNeeds::kUnbounded"
                                  : symbols.spell(is_exact ? output->bytes() : placement.bytes);
    rows.push_back(fmt::format("{{{}, alignof({})}}", bytes, cpp_type(output->dtype)));
  }
  return fmt::format("{{{}}}", fmt::join(rows, ", "));
}

}  // namespace ingot::compiler
