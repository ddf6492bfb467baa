#include "compiler/ir/kernel_queries.h"
#include "compiler/ir/overloaded.h"

namespace ingot::compiler {

KernelFacts facts_of(const Kernel& kernel) {
  const auto gather = []<typename Type>(const Type& each) {
    KernelFacts facts{Type::kName};
    if constexpr (requires { Type::kFamily; }) facts.family = Type::kFamily;
    if constexpr (requires { Type::kCanFault; }) facts.can_fault = Type::kCanFault;
    if constexpr (requires { Type::kFetchesResult; }) facts.fetches_result = Type::kFetchesResult;
    if constexpr (requires { each.fixed; }) facts.fetches_result &= each.fixed == Fixed::kNo;
    if constexpr (requires { each.column_groups(); }) facts.column_groups = each.column_groups();
    return facts;
  };
  return std::visit(gather, kernel);
}

Sym flops_of(const Kernel& kernel) {
  const auto count = [](const auto& each) -> Sym {
    if constexpr (requires { each.flops(); }) return each.flops();
    return 0;
  };
  return std::visit(count, kernel);
}

Fields fields_of(const Kernel& kernel) {
  Fields fields = std::visit([](auto& each) { return each.fields(); }, const_cast<Kernel&>(kernel));
  std::erase_if(fields, [](const Field& field) { return !field.is_needed; });
  return fields;
}

std::vector<Sym*> integers_in(const Field& field) {
  std::vector<Sym*> all;
  const Overloaded gather{[&](Sym* size) { all = {size}; },
                          [&](Pointer* pointer) { all = {&pointer->offset}; },
                          [&](Shape* sizes) {
                            for (Sym& size : *sizes) all.push_back(&size);
                          },
                          [&](Window* window) {
                            for (Sym* size : window->sizes()) all.push_back(size);
                          },
                          [](auto* /*other*/) {}};
  std::visit(gather, field.member);
  return all;
}

}  // namespace ingot::compiler
