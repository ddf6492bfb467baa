// What the files that implement symbolic integers and expressions share.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/sym.h"

namespace ingot::compiler {

struct Polynomial {
  std::vector<Term> terms;
  std::int64_t id = 0;
  SymbolSet symbols;
  Range range;
  std::int64_t hint = 0;
  std::int64_t complexity = 0;
};

/// The interned atom, with no attempt to simplify it.
const Atom* make_atom(Atom::Kind kind, Sym left, Sym right);
/// The atom that `value` consists of, if it is nothing more.
const Atom* sole_atom(Sym value);
/// a + b, leaving quotients and remainders as they are.
Sym add_terms(Sym a, Sym b);
/// Turns b * (x // b) + x % b back into x.
Sym recombine(Sym value);

Range range_of(const Atom& atom);
Range range_of(const std::vector<Term>& terms);

inline std::size_t mix_hash(std::size_t seed, std::size_t value) {
  return (seed ^ value) * 0x9e3779b97f4a7c15ULL + (seed >> 29);
}

}  // namespace ingot::compiler
