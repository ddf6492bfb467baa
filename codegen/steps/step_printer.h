// The steps of a method as functions that call its kernels in order.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/kernels/kernel_table.h"
#include "codegen/steps/arena_guard.h"
#include "codegen/steps/buffer_addresses.h"
#include "codegen/steps/call_symbols.h"
#include "codegen/steps/outline.h"

namespace ingot::compiler {

struct StepFunctions {
  /// Each takes a `Call& call`, and comes before its callers.
  std::string definitions;
  /// The function that runs all the steps; empty if there are none.
  std::string entry;
  /// If so, `entry` returns false after it has recorded the failure.
  bool can_fail = false;
  /// Whether the host waits for a device on the way.
  bool waits = false;
  /// How many entries a call may add to `call.undo_log`.
  int saves = 0;
};

/// What printing the steps of one method starts from. Its kernels are added to `kernels`.
struct StepsToPrint {
  const Program& program;
  const Steps& steps;
  const CallSymbols& symbols;
  const BufferAddresses& addresses;
  KernelTable& kernels;
  bool announces_steps = false;
  GuardStatements guards;
};

/// Prints control flow, allocation and calls of foreign code. Each target adds how it calls
/// kernels.
class StepPrinter {
 public:
  explicit StepPrinter(const StepsToPrint& method);
  StepPrinter(const StepPrinter&) = delete;
  StepPrinter& operator=(const StepPrinter&) = delete;
  virtual ~StepPrinter() = default;

  StepFunctions print();

 protected:
  /// The text of a pair of braces, and what it has declared.
  struct Scope {
    // These two are of the enclosing function.
    NameScope* names;
    std::string module;
    std::map<const Buffer*, std::string> pointers;
    /// Whether this is one of several branches that run side by side, with a context of its own.
    bool is_branch = false;
    /// Whether that is a tile, which hands on a fault by returning.
    bool is_tile = false;
    std::string text;
    bool can_fail = false;

    Scope nested() const { return {names, module, pointers, is_branch, is_tile}; }
  };

  /// For a Loop or a Call.
  virtual void call_kernel(const Step& step, Scope& scope) = 0;
  /// It takes a destination, a source and a number of bytes.
  virtual std::string copy_function() const = 0;
  virtual void perform(const Step& step, Scope& scope);
  /// The value of an expression that may load.
  virtual std::string spell(Expr value, Scope& scope);
  /// An expression that is true on success.
  virtual std::string allocation_of(const Buffer* buffer, const Step& step);

  std::string pointer_to(const Buffer* buffer, Scope& scope);
  /// What to pass to `kernel` after any context. `starts` is as in RebasedStep.
  std::vector<std::string> arguments_of(const KernelFunction& kernel,
                                        const std::map<const Buffer*, Sym>& starts, Scope& scope);
  /// Calls `name`, a function that runs on the CPU, and passes on its fault.
  void call_with_context(const std::string& name, const KernelFunction& kernel,
                         const std::map<const Buffer*, Sym>& starts, const Step& step,
                         Scope& scope);
  void print_nested(Scope& scope, const std::function<void(Scope&)>& print_inside);
  static std::string origin_of(const Step& step);
  static void fail_if(const std::string& condition, const std::string& result, Scope& scope);

  const StepsToPrint& method() const { return method_; }
  StepFunctions& result() { return result_; }

 private:
  /// Returns whether the function can fail.
  bool define_function(const std::string& name, const Outline& section);
  void call_function(const Outline& section, Scope& scope);
  void print_block(const Steps& steps, Scope& scope);
  void print_step(const Step& step, Scope& scope);
  void allocate_buffers(const Step& step, Scope& scope);
  void allocate(const Buffer* buffer, const Step& step, Scope& scope);
  Spelling spelling_in(Scope& scope);

  void print_action(const Loop& /*loop*/, const Step& step, Scope& scope) {
    call_kernel(step, scope);
  }
  void print_action(const Call& /*call*/, const Step& step, Scope& scope) {
    call_kernel(step, scope);
  }
  void print_action(const LibtorchCall& call, const Step& step, Scope& scope);
  void print_action(const UserKernelCall& call, const Step& step, Scope& scope);
  void print_action(const Copy& copy, const Step& step, Scope& scope);
  void print_action(const Save& save, const Step& step, Scope& scope);
  void print_action(const Bind& bind, const Step& step, Scope& scope);
  void print_action(const Require& require, const Step& step, Scope& scope);
  void print_action(const Branch& branch, const Step& step, Scope& scope);
  void print_action(const Repeat& repeat, const Step& step, Scope& scope);
  void print_action(const SideBySide& side_by_side, const Step& step, Scope& scope);
  void print_action(const Tiles& tiles, const Step& step, Scope& scope);
  void print_tile(const Tiles& tiles, Scope& scope);

  StepsToPrint method_;
  NameScope function_names_;
  int printed_steps_ = 0;
  std::unordered_map<const Step*, std::vector<const Buffer*>> allocations_;
  /// The heap buffers that every path to the current step has allocated.
  std::set<const Buffer*> allocated_;
  StepFunctions result_;
};

}  // namespace ingot::compiler
