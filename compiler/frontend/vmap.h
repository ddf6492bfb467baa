// Turns torch.vmap into a loop. The archive has the nodes for one row, between markers.
#pragma once

#include <vector>

#include "compiler/frontend/scope.h"

namespace ingot::compiler {

class VmapImporter {
 public:
  explicit VmapImporter(Scope& scope) : scope_(scope), emitter_(scope.emitter) {}

  /// False if the node is not one of the markers.
  bool import(const exported::Node& node);
  /// Refuses a vmap that has not ended.
  void finish() const;

 private:
  struct Output {
    const exported::Argument* name;
    Argument dim;
  };

  struct Level {
    Graph* outer;
    Graph* body;
    Sym rows;
    std::vector<Value*> sliced;
    std::vector<Output> outputs;
  };

  Level& innermost();
  void begin(const std::vector<Argument>& operands);
  void add_input(const exported::Node& node, const std::vector<Argument>& operands);
  void add_output(const exported::Node& node, const std::vector<Argument>& operands);
  void end();

  Scope& scope_;
  Emitter& emitter_;
  std::vector<Level> levels_;
};

}  // namespace ingot::compiler
