// Liveness of values and of data-dependent symbols, in one backward walk.
#include "compiler/passes/graph/dead_code.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

SymbolSet symbols_of_results(const Node& node) {
  SymbolSet symbols;
  for (const Value* result : node.results) {
    if (result == nullptr) continue;
    if (result->scalar) merge_into(symbols, result->scalar->symbols);
    for (const Sym size : result->type.shape) merge_into(symbols, size.symbols());
  }
  return symbols;
}

class Liveness {
 public:
  explicit Liveness(const Method& method)
      : in_scope_(method.signature.symbols.begin(), method.signature.symbols.end()) {
    survey(method.graph);
    for (const Mutation& mutation : method.mutations) values_.insert(mutation.final_value);
    for (const Port& port : method.signature.outputs) {
      if (port.kind == Port::Kind::kScalar) use(port.scalar->symbols);
    }
  }

  void sweep(Graph& graph) {
    values_.insert(graph.outputs.begin(), graph.outputs.end());
    std::vector<Node*> kept;
    for (auto at = graph.nodes.rbegin(); at != graph.nodes.rend(); ++at) {
      Node& node = **at;
      if (!is_live(node)) continue;
      kept.push_back(&node);
      for (const Value* operand : operands_of(node)) values_.insert(operand);
      for (const Expr scalar : scalars_of(node)) use(scalar->symbols);
      use(symbols_of_results(node));
      for (Graph* region : regions_of(node)) sweep(*region);
    }
    graph.nodes.assign(kept.rbegin(), kept.rend());
  }

 private:
  /// Finds effects and where symbols are introduced. Returns whether the graph has an effect.
  bool survey(const Graph& graph) {
    bool any_effect = false;
    std::vector<Symbol> local;
    for (const Node* node : graph.nodes) {
      bool effect = has_effect(*node);
      for (const Graph* region : regions_of(*node)) effect |= survey(*region);
      if (effect) effectful_.insert(node);
      any_effect |= effect;
      for (const Symbol symbol : symbols_of_results(*node)) {
        if (!in_scope_.insert(symbol).second) continue;
        introduced_[node].push_back(symbol);
        local.push_back(symbol);
      }
    }
    for (const Symbol symbol : local) in_scope_.erase(symbol);
    return any_effect;
  }

  void use(const SymbolSet& symbols) { symbols_.insert(symbols.begin(), symbols.end()); }

  bool is_live(const Node& node) {
    const auto is_used = [&](const Value* value) { return values_.contains(value); };
    const auto is_needed = [&](Symbol symbol) { return symbols_.contains(symbol); };
    return effectful_.contains(&node) || std::ranges::any_of(node.results, is_used) ||
           std::ranges::any_of(introduced_[&node], is_needed);
  }

  std::set<Symbol> in_scope_;
  std::unordered_map<const Node*, std::vector<Symbol>> introduced_;
  std::unordered_set<const Node*> effectful_;
  // The live ones.
  std::unordered_set<const Value*> values_;
  std::set<Symbol> symbols_;
};

}  // namespace

void remove_dead_code(Method& method) { Liveness(method).sweep(method.graph); }

}  // namespace ingot::compiler
