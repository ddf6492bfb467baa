#include "compiler/frontend/guards.h"

#include <algorithm>
#include <iterator>

#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

using SyntaxKind = Syntax::Kind;

/// The keys, indices and attributes of a path such as `L['batch'].ids[0]`; none for anything else.
std::vector<std::string> path_of(const Syntax& syntax) {
  if (syntax.kind == SyntaxKind::kName && syntax.text == "L") return {syntax.text};
  if (syntax.kind != SyntaxKind::kSubscript && syntax.kind != SyntaxKind::kAttribute) return {};
  std::vector<std::string> path = path_of(syntax.operands[0]);
  if (!path.empty())
    path.push_back(syntax.kind == SyntaxKind::kAttribute ? syntax.text : syntax.operands[1].text);
  return path;
}

const Tree* child_of(const Tree& tree, const std::string& step) {
  const auto key = std::ranges::find(tree.keys, step);
  if (key != tree.keys.end()) return &tree.children[key - tree.keys.begin()];
  for (std::size_t i = 0; i < tree.children.size(); ++i) {
    if (step == std::to_string(i)) return &tree.children[i];
  }
  return nullptr;
}

/// Finds the port at `path`, which starts with "L".
const Port& port_at(const std::vector<std::string>& path, const Signature& signature) {
  const Tree* tree = &signature.input_tree;
  std::size_t next = 1;
  if (path.size() > 2 && child_of(*tree, path[1]) == nullptr) {
    for (std::size_t i = 0; i < signature.inputs.size() && path[1] == "flat_args"; ++i) {
      if (path[2] == std::to_string(i)) return signature.inputs[i];
    }
    // The elements of *args are arguments named args_0 and so on, and those of **kwargs go by key.
    const Tree* element = child_of(*tree, path[1] + "_" + path[2]);
    tree = element != nullptr ? element : child_of(*tree, path[2]);
    next = 3;
  }
  for (; tree != nullptr && next < path.size(); ++next) tree = child_of(*tree, path[next]);
  if (tree == nullptr || tree->kind != Tree::Kind::kLeaf) refuse("it names no input");
  return signature.inputs[tree->port];
}

/// The `x` of `x.size()[dim]`, or null.
const Syntax* sized_tensor(const Syntax& syntax) {
  if (syntax.kind != SyntaxKind::kSubscript || syntax.operands[0].kind != SyntaxKind::kCall)
    return nullptr;
  const Syntax& callee = syntax.operands[0].operands[0];
  return callee.kind == SyntaxKind::kAttribute && callee.text == "size" ? &callee.operands[0]
                                                                        : nullptr;
}

Expr input_value(const Syntax& syntax, const Signature& signature) {
  const Syntax* tensor = sized_tensor(syntax);
  const std::vector<std::string> path = path_of(tensor != nullptr ? *tensor : syntax);
  if (path.empty()) return {};
  const Port& port = port_at(path, signature);
  if (tensor == nullptr && port.kind == Port::Kind::kScalar) return port.scalar;
  for (std::size_t dim = 0; tensor != nullptr && dim < port.type.shape.size(); ++dim) {
    if (syntax.operands[1].text == std::to_string(dim)) return integer(port.type.shape[dim]);
  }
  refuse("it names no size of {}", port.name);
}

/// The caller's tensors are always dense, so a guard on the sample's layout has no meaning.
bool mentions_layout(const Syntax& syntax) {
  const bool is_layout =
      syntax.kind == SyntaxKind::kCall &&
      (syntax.operands[0].text == "stride" || syntax.operands[0].text == "storage_offset");
  return is_layout || std::ranges::any_of(syntax.operands, mentions_layout);
}

void import_guard(const std::string& code, Signature& signature) {
  // PyTorch's checks that a sum of sizes fits 64 bits always hold, and would overflow here.
  if (code.find(") <= 9223372036854775807 + ") != std::string::npos) return;
  const Syntax syntax = parse_python(code);
  if (mentions_layout(syntax)) return;
  const Expr value =
      evaluate(syntax, [&](const Syntax& part) { return input_value(part, signature); });
  add_guard(signature, {to_bool(value)});
}

}  // namespace

void import_guards(const exported::Program& program, Emitter& emitter, Signature& signature) {
  for (const auto& [expression, recorded] : program.ranges) {
    const Expr value = emitter.symbols.find({.expression = expression});
    if (!value || value.dtype() != DType::kInt64) continue;
    const Range range = enforced_range(recorded);
    if (range.min > 0) add_guard(signature, {less_equal(integer(range.min), value)});
    if (range.max < Range::kInfinity) add_guard(signature, {less_equal(value, integer(range.max))});
  }
  for (const std::string& code : program.guards) {
    try {
      import_guard(code, signature);
    } catch (const UserError& error) {
      emitter.model.warn(fmt::format("calls cannot be checked against the archive's guard `{}`: {}",
                                     code, error.what()));
    }
  }
}

}  // namespace ingot::compiler
