// Puts a kernel's operands in memory, and makes room for its results.
#include "compiler/lowering/user_kernel_call.h"

#include "compiler/lowering/rule.h"

namespace ingot::compiler {
namespace {

using Slot = KernelBinding::Slot;

class KernelCallBuilder {
 public:
  KernelCallBuilder(Operator& op, const KernelBinding& binding)
      : op_(op),
        call_(binding.call),
        slot_(binding.slots.begin()),
        results_(op.node.results.size()) {}

  Results build() && {
    for (UserArgument& argument : call_.arguments) complete(argument);
    op_.build.add(std::move(call_));
    return std::move(results_);
  }

 private:
  void complete(UserArgument& argument) {
    if (auto* tensor = std::get_if<DenseTensor>(&argument.value)) {
      const Slot& slot = *slot_++;
      *tensor = slot.argument.empty() ? result(slot) : operand(slot);
    } else if (auto* number = std::get_if<Expr>(&argument.value); number && (*number)->can_fault) {
      // Only a loop can report that a number's own arithmetic failed.
      *number = cast(number->dtype(), op_.build.dense(Tensor::scalar(*number)).at({}));
    }
    for (UserArgument& item : argument.items) complete(item);
  }

  DenseTensor operand(const Slot& slot) {
    const Tensor tensor =
        slot.item < 0 ? op_.tensor(slot.argument) : op_.tensors(slot.argument)[slot.item];
    if (slot.result < 0) return {op_.build.dense(tensor).reading(), tensor.shape()};
    const Strided copy = op_.build.allocate(tensor.dtype(), tensor.shape());
    op_.build.assign(copy, tensor);
    results_[slot.result] = copy.tensor();
    return {copy.updating(), copy.shape};
  }

  DenseTensor result(const Slot& slot) {
    const Value& value = *op_.node.results[slot.result];
    Shape shape = value.type.shape;
    if (slot.is_allocated_by_kernel) {
      // Even a fixed size is the kernel's to give, and is then checked against the recorded one.
      for (Sym& size : shape) {
        size = call_.sizes.emplace_back(Symbol::size("count", {0, Range::kInfinity}, 8));
        op_.build.mark_bound(call_.sizes.back());
      }
    }
    const Strided memory = op_.build.allocate(value.type.dtype, shape);
    memory.buffer->name = value.name;
    results_[slot.result] = memory.tensor();
    return {memory.writing(), shape};
  }

  Operator& op_;
  UserKernelCall call_;
  std::vector<Slot>::const_iterator slot_;
  std::vector<Tensor> results_;
};

}  // namespace

Results call_user_kernel(Operator& op, const KernelBinding& binding) {
  return KernelCallBuilder(op, binding).build();
}

}  // namespace ingot::compiler
