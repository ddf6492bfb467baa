// How source text names the rows of <ingot/cpu/instruction_sets.h>.
#pragma once

#include <ingot/cpu/isa.h>
#include <array>
#include <string_view>

namespace ingot::compiler {

struct InstructionSet {
  Isa isa;
  std::string_view name_space, enumerator, macro_name, header;
};

#define INGOT_DESCRIBE(x, name, enumerator, NAME, header, runs) \
  InstructionSet{Isa::enumerator, #name, #enumerator, #NAME, header},
/// From slowest to fastest.
constexpr std::array kInstructionSets = {INGOT_EACH_ISA(INGOT_DESCRIBE, )};
#undef INGOT_DESCRIBE

}  // namespace ingot::compiler
