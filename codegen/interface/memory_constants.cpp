#include "codegen/interface/memory_constants.h"

#include <fmt/format.h>
#include <ingot/index.h>

#include <algorithm>
#include <map>

namespace ingot::compiler {
namespace {

/// Beyond any machine's memory, so a bound above this is as good as none.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 48;

/// Carries the ranges of the inputs' sizes through the offsets that a call derives from them.
class Bounds {
 public:
  explicit Bounds(const MemoryPlan& memory) {
    for (const auto& [symbol, value] : memory.derived) {
      bounded_.emplace(symbol, Symbol::size(symbol->name, range_of(value), symbol->hint));
    }
  }

  Range range_of(Sym value) const {
    const auto with_range = [&](Symbol symbol) {
      const auto found = bounded_.find(symbol);
      return Sym(found == bounded_.end() ? symbol : found->second);
    };
    return replace_symbols(value, with_range).range();
  }

 private:
  std::map<Symbol, Symbol> bounded_;
};

}  // namespace

std::string print_memory_constant(const Plan& plan, std::size_t method,
                                  const std::string& method_name, NameScope& names) {
  const MemoryPlan& memory = plan.memory[method];
  const Bounds bounds(memory);
  const std::int64_t arena = bounds.range_of(memory.arena_bytes).max;
  const std::int64_t outputs = bounds.range_of(memory.output_bytes).max;
  const std::int64_t tile = bounds.range_of(memory.tile_bytes).max;
  if (memory.heap_slots > 0 || arena > kMaxBytes || outputs > kMaxBytes || tile > kMaxBytes)
    return "";
  const Index scratch = plan.program.functions[method].scratch_bytes + round_up(tile, kAlignment);
  std::string constant = fmt::format(
      "/// Enough memory for every call of {}.\n"
      "inline constexpr ingot::MemorySizes {} = {{"
      "/*arena_bytes=*/{}, /*scratch_bytes_per_thread=*/{}, /*output_bytes=*/{}}};\n",
      method_name, names.claim("k" + type_name_for(method_name) + "Memory"),
      round_up(arena, kAlignment), scratch, round_up(outputs, kAlignment));
  if (std::max({arena, scratch, outputs}) <= INT32_MAX - kAlignment) return constant;
  return "#if __SIZEOF_POINTER__ >= 8\n" + constant + "#endif\n";
}

}  // namespace ingot::compiler
