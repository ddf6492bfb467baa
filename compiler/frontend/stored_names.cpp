#include "compiler/frontend/stored_names.h"

#include <algorithm>
#include <map>

#include "compiler/ir/error.h"

namespace ingot::compiler {

void add_stored_names(const exported::Program& program, TensorStore& tensors, const Method& method,
                      std::vector<StoredName>& names) {
  const auto user_inputs =
      std::ranges::count(method.signature.inputs, Port::Kind::kTensor, &Port::kind);
  std::map<std::string, Value*> values;
  for (Value* value : std::span(method.graph.inputs).subspan(user_inputs)) {
    values.emplace(value->name, value);
  }
  for (const exported::Spec& spec : program.input_specs) {
    if (spec.kind != exported::Spec::Kind::kStored) continue;
    StoredName& stored = names.emplace_back(method.name, spec.name, spec.is_in_state_dict);
    if (const auto found = values.find(spec.name); found != values.end()) {
      stored.value = found->second;
    }
    try {
      stored.saved = tensors.load(spec.name);
    } catch (const UserError&) {
      if (stored.value != nullptr) throw;
    }
  }
}

}  // namespace ingot::compiler
