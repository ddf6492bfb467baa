#include "compiler/frontend/vmap.h"

#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

void require_supported(bool holds) {
  if (!holds)
    refuse("this use of torch.func is not supported; save the result of run_decompositions({{}})");
}

}  // namespace

bool VmapImporter::import(const exported::Node& node) {
  if (!node.target.starts_with("torch._functorch.")) return false;
  const std::string name = node.target.substr(node.target.rfind('.') + 1);
  const std::vector<Argument> operands = scope_.resolve_flat(node.inputs);
  if (name == "_vmap_increment_nesting") {
    begin(operands);
  } else if (name == "_add_batch_dim") {
    add_input(node, operands);
  } else if (name == "_remove_batch_dim") {
    add_output(node, operands);
  } else if (name == "_vmap_decrement_nesting") {
    end();
  } else {
    require_supported(name == "lazy_load_decompositions");
  }
  return true;
}

void VmapImporter::finish() const { require_supported(levels_.empty()); }

VmapImporter::Level& VmapImporter::innermost() {
  require_supported(!levels_.empty());
  return levels_.back();
}

/// (rows, randomness)
void VmapImporter::begin(const std::vector<Argument>& operands) {
  require_supported(operands.size() == 2 && operands[1] != Argument("same"));
  levels_.push_back(
      {emitter_.graph, emitter_.model.store.make_graph(), to_int(as_scalar(operands[0]))});
  emitter_.graph = levels_.back().body;
}

/// (tensor, dim, level)
void VmapImporter::add_input(const exported::Node& node, const std::vector<Argument>& operands) {
  Level& level = innermost();
  require_supported(operands.size() == 3 && node.outputs.size() == 1 && level.body->nodes.empty());
  Value* row = scope_.define_result(node.outputs[0]);
  require_supported(row != nullptr);
  TensorType type = row->type;
  type.shape.insert(type.shape.begin(), level.rows);
  emitter_.graph = level.outer;
  level.sliced.push_back(emitter_.emit_tensor(
      "aten.movedim.int",
      {{"self", operands[0]}, {"source", operands[1]}, {"destination", integer(0)}}, type));
  emitter_.graph = level.body;
  level.body->inputs.push_back(row);
}

/// (row, level, rows, dim)
void VmapImporter::add_output(const exported::Node& node, const std::vector<Argument>& operands) {
  require_supported(operands.size() == 4 && node.outputs.size() == 1);
  innermost().body->outputs.push_back(as_tensor(operands[0]));
  innermost().outputs.push_back({&node.outputs[0], operands[3]});
}

void VmapImporter::end() {
  const Level level = std::move(innermost());
  levels_.pop_back();
  require_supported(!level.sliced.empty());
  emitter_.graph = level.outer;
  std::vector<Value*> stacked;
  for (const Value* row : level.body->outputs) {
    TensorType type = row->type;
    type.shape.insert(type.shape.begin(), level.rows);
    stacked.push_back(emitter_.make_value(row->name, type));
  }
  emitter_.emit("ingot.scan",
                {{"carried", std::vector<Value*>()},
                 {"sliced", level.sliced},
                 {"body", level.body},
                 {"is_vmap", boolean(true)}},
                stacked);
  scope_.hide_results(*level.body);
  for (std::size_t i = 0; i < stacked.size(); ++i) {
    const auto& [name, dim] = level.outputs[i];
    emitter_.emit("aten.movedim.int",
                  {{"self", stacked[i]}, {"source", integer(0)}, {"destination", dim}},
                  {scope_.define_result(*name)});
  }
}

}  // namespace ingot::compiler
