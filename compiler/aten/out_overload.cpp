#include "compiler/aten/out_overload.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "compiler/aten/boxing.h"
#include "compiler/ir/context.h"

namespace ingot::compiler {
namespace {

bool is_plain_tensor(const SchemaType& type) {
  return type.kind == SchemaType::Kind::kTensor && !type.is_list && !type.is_optional;
}

bool are_alike(const Parameter& a, const Parameter& b) {
  return a.name == b.name && a.type.kind == b.type.kind && a.type.is_list == b.type.is_list &&
         a.type.is_optional == b.type.is_optional && !a.is_written && !b.is_written;
}

bool adds_outs(const Schema& candidate, const Schema& schema) {
  const std::size_t count = schema.parameters.size();
  if (candidate.parameters.size() != count + schema.returns.size()) return false;
  const std::span parameters(candidate.parameters);
  return std::ranges::equal(parameters.first(count), schema.parameters, are_alike) &&
         std::ranges::all_of(parameters.subspan(count), [](const Parameter& out) {
           return out.is_written && out.is_keyword_only && is_plain_tensor(out.type);
         });
}

const Schema* search(const Schema& schema) {
  const auto is_new_tensor = [](const Return& result) {
    return is_plain_tensor(result.type) && result.alias_set.empty();
  };
  // Other libraries have no convention that makes such overloads mean the same.
  if (!schema.op.starts_with("aten.") || schema.returns.empty() ||
      !std::ranges::all_of(schema.returns, is_new_tensor)) {
    return nullptr;
  }
  for (const Schema* candidate : overloads_of(schema.op.substr(0, schema.op.rfind('.')))) {
    if (!adds_outs(*candidate, schema)) continue;
    const c10::OperatorHandle handle = *find_operator(candidate->op);
    if (!handle.hasTag(at::Tag::generated) &&
        handle.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)) {
      return candidate;
    }
  }
  return nullptr;
}

}  // namespace

const Schema* out_overload(const Schema& schema) {
  struct OutOverloads : std::unordered_map<const Schema*, const Schema*> {};
  auto& known = CompilerContext::state<OutOverloads>();
  const auto [entry, is_new] = known.try_emplace(&schema);
  if (is_new) entry->second = search(schema);
  return entry->second;
}

}  // namespace ingot::compiler
