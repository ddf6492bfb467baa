// Matches writing operators to pure ones by ATen's naming conventions.
#include "compiler/operators/pure_overload.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "compiler/ir/context.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

/// Whether the parameter only receives a result, as `out` does.
bool is_out(const Parameter& parameter) {
  return parameter.is_written && parameter.is_keyword_only;
}

/// "add" for "add_", and "__and__" for "__iand__".
std::string pure_name(std::string_view name) {
  if (name.starts_with("__i")) return "__" + std::string(name.substr(3));
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return std::string(name);
}

bool is_same_kind(const SchemaType& a, const SchemaType& b) {
  using Kind = SchemaType::Kind;
  const auto plain = [](Kind kind) { return kind == Kind::kSymInt ? Kind::kInt : kind; };
  return plain(a.kind) == plain(b.kind) && a.is_list == b.is_list;
}

bool can_replace(const Schema& pure, const Schema& writing) {
  const auto written = std::ranges::count(writing.parameters, true, &Parameter::is_written);
  const auto fresh = std::ranges::count(writing.returns, false, &Return::is_written);
  if (std::ssize(pure.returns) != fresh + written) return false;

  std::ptrdiff_t matched = 0;
  for (const Parameter& parameter : pure.parameters) {
    if (parameter.is_written) return false;
    const auto found = std::ranges::find(writing.parameters, parameter.name, &Parameter::name);
    if (found == writing.parameters.end()) {
      if (!parameter.default_value) return false;
    } else {
      if (is_out(*found) || !is_same_kind(found->type, parameter.type)) return false;
      ++matched;
    }
  }
  return matched + std::ranges::count_if(writing.parameters, is_out) ==
         std::ssize(writing.parameters);
}

const Schema* search(const Schema& schema) {
  const std::string_view name = aten_name(schema.op);
  if (name.empty()) return nullptr;
  const Schema* best = nullptr;
  for (const char* suffix : {"", "_functional"}) {
    for (const Schema* candidate : overloads_of("aten." + pure_name(name) + suffix)) {
      if (!can_replace(*candidate, schema)) continue;
      if (best == nullptr || candidate->parameters.size() < best->parameters.size()) {
        best = candidate;
      }
    }
  }
  return best;
}

}  // namespace

const Schema* pure_overload(const Schema& schema) {
  struct PureOverloads : std::unordered_map<const Schema*, const Schema*> {};
  auto& known = CompilerContext::state<PureOverloads>();
  const auto [entry, is_new] = known.try_emplace(&schema);
  if (is_new) entry->second = search(schema);
  return entry->second;
}

std::vector<Value*> written_operands(const Node& node, const Schema& schema) {
  Node written;
  for (const Parameter& parameter : schema.parameters) {
    if (parameter.is_written) written.arguments.push_back({{}, *node.find(parameter.name)});
  }
  return operands_of(written);
}

void retarget(Node& node, const Schema& schema, const Schema& pure) {
  std::vector<NamedArgument> kept;
  const Value* out = nullptr;
  for (const Parameter& parameter : schema.parameters) {
    if (is_out(parameter)) {
      out = tensor_argument(node, parameter.name);
    } else {
      kept.push_back({parameter.name, *node.find(parameter.name)});
    }
  }
  node.op = pure.op;
  node.arguments = with_defaults(pure.op, std::move(kept));
  if (out == nullptr || std::get_if<std::monostate>(node.find("dtype")) == nullptr) return;
  // Factories and reductions compute in the dtype of `out`, but a norm is real whatever it takes.
  const Value* self = first_operand(node);
  const bool is_complex_norm =
      self != nullptr && is_complex(self->type.dtype) && aten_name(node.op).ends_with("norm");
  if (!is_complex_norm) set_argument(node, "dtype", out->type.dtype);
}

}  // namespace ingot::compiler
