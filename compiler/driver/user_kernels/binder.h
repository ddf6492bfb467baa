// Gives each use of an operator that has a user's kernel to the overload that fits it best.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/driver/user_kernels/matching.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

class KernelBinder {
 public:
  /// Kernels that take a stream count only for CUDA. Throws UserError for a bad operator name.
  KernelBinder(std::vector<KernelDeclaration> kernels, const Target& target);

  bool has_kernel(const std::string& op) const;

  /// Runs before mutation is removed, since only its kernel says what such an operator writes.
  void bind_operators_without_schema(Model& model);
  /// Runs just after, so that the kernel of `relu` also serves `relu_`. Throws one UserError that
  /// lists every mismatch, those of the first step included. Warns of unused kernels.
  void bind_remaining_operators(Model& model);

  const KernelBindings& bindings() const { return bindings_; }

 private:
  /// A problem that one or more uses have.
  struct Mismatch {
    std::string place, subject, problem;
    std::vector<std::string> origins;
  };

  void bind(Model& model, bool with_schema);
  std::optional<KernelMatch> choose(const OperatorUse& use);
  void report(const OperatorUse& use, const KernelMatch& match, std::size_t candidates);
  std::string describe_mismatches() const;

  std::vector<KernelDeclaration> kernels_;
  std::set<std::string> used_;  ///< Operators, as the kernels name them.
  std::vector<Mismatch> mismatches_;
  KernelBindings bindings_;
};

}  // namespace ingot::compiler
