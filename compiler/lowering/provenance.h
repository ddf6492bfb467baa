// Which of the user's operators a step computes, for the names and comments of generated code.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

struct Provenance {
  std::vector<std::string> operators;
  Origin origin;
  /// What a buffer that holds the result is called.
  std::string name;
};

/// Knows the operator that is being lowered, and its operands that are not in memory yet.
class ProvenanceTracker {
 public:
  void begin(Provenance current);
  void add_operand(Expr body, Provenance provenance);

  const Provenance& current() const { return current_; }
  /// Of code that computes `values`: the operands that it takes in, then the current operator.
  Provenance of(const std::vector<Expr>& values) const;
  /// As `of`, but a value that only rearranges an operand is put down to that operand alone.
  Provenance of_stored(Expr value) const;

 private:
  Provenance current_;
  std::vector<std::pair<Expr, Provenance>> operands_;
};

}  // namespace ingot::compiler
