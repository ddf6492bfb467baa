// Parses Python expressions. An archive has three notations for arithmetic on sizes, and each is
// one: sympy's srepr, the keys of the range constraints, and the guards.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::compiler {

struct Syntax {
  enum class Kind : std::uint8_t {
    kNumber,     ///< `text`.
    kString,     ///< `text`, without its quotes.
    kName,       ///< `text`.
    kAttribute,  ///< operands[0].text
    kSubscript,  ///< operands[0][operands[1]]
    kCall,       ///< operands[0](operands[1], ...), less any keyword arguments.
    kOperator,   ///< `text` is its name in Python's `operator` module, or And, Or or sym_ite.
  };
  Kind kind = Kind::kName;
  std::string text;
  std::vector<Syntax> operands;
};

/// Throws UserError.
Syntax parse_python(std::string_view text);

}  // namespace ingot::compiler
