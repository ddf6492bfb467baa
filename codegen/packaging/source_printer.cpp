#include "codegen/packaging/source_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "codegen/cpu/output_table.h"
#include "codegen/cpu/steps.h"
#include "codegen/cuda/steps.h"
#include "codegen/kernels/invocation.h"
#include "codegen/kernels/kernel_table.h"
#include "codegen/steps/buffer_addresses.h"
#include "codegen/steps/call_symbols.h"
#include "codegen/steps/input_checks.h"
#include "codegen/steps/libtorch_printer.h"
#include "codegen/steps/user_kernel_printer.h"
#include "codegen/text/code.h"
#include "codegen/text/instruction_sets.h"
#include "codegen/text/parts.h"
#include "codegen/text/templates.h"
#include "compiler/ir/loop_queries.h"
#include "compiler/ir/precision.h"
#include "compiler/weights/identity.h"
#include "compiler/weights/table.h"

namespace ingot::compiler {
namespace {

/// More offsets than this are computed in several functions.
constexpr std::size_t kMaxOffsetsPerFunction = 48;

class MethodPrinter {
 public:
  MethodPrinter(const Plan& plan, const Interface& interface, std::size_t index)
      : plan_(plan),
        index_(index),
        method_(interface.methods[index]),
        function_(*method_.function),
        memory_(plan.memory[index]),
        inputs_(function_.signature),
        symbols_(function_, memory_, inputs_),
        addresses_(plan, index, symbols_),
        names_(interface.names),
        values_(method_.substitutions()) {}

  std::string print(KernelTable& kernels, bool announces_steps) {
    const bool is_cuda = plan_.program.target.is_cuda();
    const StepsToPrint method = {plan_.program,
                                 function_.steps,
                                 symbols_,
                                 addresses_,
                                 kernels,
                                 announces_steps,
                                 guard_statements(plan_, index_, addresses_, symbols_)};
    const StepFunctions steps = is_cuda ? print_cuda_steps(method) : print_cpu_steps(method);
    values_["checks"] = print_input_checks(method_, inputs_, symbols_);
    values_["step_functions"] = steps.definitions;
    values_["run_steps"] = locate_tensors() + guard_arena() + run(steps);
    values_["outputs"] = return_outputs();
    if (is_cuda) {
      describe_graph(steps);
    } else {
      values_["output_table"] = print_output_table(function_, memory_, symbols_);
    }
    describe_tensors();
    if (steps.saves > 0) {
      kernels.add_header(is_cuda ? "ingot/cuda/undo_log.h" : "ingot/undo_log.h");
      values_["members"] +=
          fmt::format("ingot::{}UndoLog<{}> undo_log;\n", is_cuda ? "cuda::" : "", steps.saves);
    }
    values_["members"] += symbols_.declarations();
    compute_offsets();
    compute_sizes();
    return fill_template(is_cuda ? "cuda_method.cu" : "method.cpp", values_);
  }

 private:
  std::string assign(const std::string& target, Sym value) const {
    if (value.constant() ? fits_32_bits(value.range())
                         : value.symbol() && !contains(symbols_.wide(), *value.symbol()))
      return fmt::format("{} = {};\n", target, symbols_.spell(value));
    return fmt::format("{} = call.narrow({});\n", target, symbols_.spell_checked(value));
  }

  /// Returns the statements that fill in `call.at`. No sum can overflow once the arena's size has
  /// not.
  std::string locate_tensors() {
    std::string members;
    std::vector<std::string> assignments;
    for (const auto& [name, offset] : addresses_.named_offsets()) {
      members += fmt::format("Index {};\n", name);
      assignments.push_back(fmt::format("call.at.{} = {};\n", name, symbols_.spell(offset)));
    }
    if (members.empty()) return "";
    values_["members"] +=
        fmt::format("/// Where tensors lie in the arena, in bytes.\nstruct {{\n{}}} at = {{}};\n",
                    indented(members));
    return in_parts(assignments);
  }

  std::string guard_arena() const {
    if (!plan_.guards_arena) return "";
    return "const ingot::ArenaGuard guard(call.arena<char>(0), call.sizes.arena_bytes);\n";
  }

  void describe_tensors() {
    const std::vector<int>& ports = addresses_.tensor_ports();
    std::string& text = values_["measurements"];
    if (ports.empty()) return;
    values_["members"] += fmt::format("ingot::Input input_table[{}];\n", ports.size());
    std::vector<std::string> rows;
    for (const int port : ports) {
      rows.push_back(fmt::format("call.input_table[{}] = ingot::describe({}, {});\n", rows.size(),
                                 cpp_string(python_path(function_.signature.inputs[port])),
                                 method_.input_paths[port]));
    }
    text += in_parts(rows);
    text += fmt::format("call.inputs = {{call.input_table, {}}};\n", ports.size());
  }

  void compute_offsets() {
    std::string& functions = values_["layout_functions"];
    const auto& derived = memory_.derived;
    for (std::size_t first = 0; first < derived.size(); first += kMaxOffsetsPerFunction) {
      const std::size_t count = std::min(kMaxOffsetsPerFunction, derived.size() - first);
      const std::string body = symbols_.assign_checked({&derived[first], count});
      const std::string name = names_.claim("place_tensors");
      functions +=
          fmt::format("[[gnu::noinline]] void {}(Call& call) {{\n{}}}\n\n", name, indented(body));
      values_["measurements"] += name + "(call);\n";
    }
  }

  /// Memory bounds the length of any other loop.
  std::string check_long_reductions() const {
    std::set<std::string> checks;
    const auto note = [&](Expr node) {
      for (const Symbol axis : node->axes) {
        const Sym length = *axis->extent;
        const bool is_size = length.symbol() && !contains(symbols_.wide(), *length.symbol());
        if (!is_size && !fits_32_bits(length.range()) && is_uniform(length) &&
            inputs_.determine(integer(length)))
          checks.insert(fmt::format("call.narrow({});  // A reduction's length.\n",
                                    symbols_.spell_checked(length)));
      }
    };
    for_each_step(function_.steps, [&](const Step& step) {
      for (const Expr expression : expressions_of(step)) visit(expression, note);
    });
    return fmt::to_string(fmt::join(checks, ""));
  }

  void compute_sizes() {
    std::string& text = values_["measurements"];
    text += assign("call.sizes.arena_bytes", memory_.arena_bytes);
    text += assign("call.sizes.output_bytes", memory_.output_bytes);
    if (const Sym scratch = function_.scratch_bytes + memory_.tile_bytes; scratch != 0)
      text += assign("call.sizes.scratch_bytes_per_thread", scratch);
    if (!plan_.program.target.is_device) text += check_long_reductions();
    if (memory_.heap_slots > 0) text += assign("call.heap_slots", memory_.heap_slots);
  }

  std::string output_value(std::size_t port) const {
    const Port& output = function_.signature.outputs[port];
    if (output.kind == Port::Kind::kScalar) return symbols_.spell(output.scalar);
    std::vector<std::string> sizes;
    for (const Sym size : output.type.shape) sizes.push_back(symbols_.spell(size));
    return fmt::format("{{{}, {{{}}}}}", addresses_.address_of(function_.outputs[port]),
                       fmt::join(sizes, ", "));
  }

  std::string run(const StepFunctions& steps) const {
    if (steps.entry.empty()) return "";
    const std::string call = steps.entry + "(call)";
    // On CUDA, the caller finds any failure in the frame.
    if (plan_.program.target.is_cuda() && steps.saves > 0)
      return fmt::format("call.undo_log.begin(call);\n{};\ncall.undo_log.end();\n", call);
    if (plan_.program.target.is_cuda() || !steps.can_fail) return call + ";\n";
    if (steps.saves == 0) return return_if("!" + call, "call.failure()");
    return fmt::format("if (!{}) {{\n  call.undo_log.undo();\n  return call.failure();\n}}\n",
                       call);
  }

  /// What tells CUDA graphs apart, and whether one can stand in for the steps.
  void describe_graph(const StepFunctions& steps) {
    std::string& key = values_["key"] = std::to_string(index_);
    for (const InputSymbol& input : inputs_.symbols()) key += ", " + symbols_.spell(input.symbol);
    // A replay binds no symbol.
    const auto is_known = [&](const Port& port) {
      return std::ranges::all_of(numbers_of(port, 0), [&](const InputNumber& number) {
        return inputs_.determine(number.expected);
      });
    };
    const bool can_capture = !steps.waits && memory_.heap_slots == 0 &&
                             std::ranges::all_of(function_.signature.outputs, is_known);
    values_["can_capture"] = can_capture ? "true" : "false";
  }

  std::string return_outputs() const {
    if (method_.output_type == "void") return "return Error();\n";
    const Tree& tree = function_.signature.output_tree;
    if (tree.kind == Tree::Kind::kLeaf && function_.outputs[tree.port] != nullptr) {
      return fmt::format("return {}{};\n", method_.output_type, output_value(tree.port));
    }
    std::vector<std::string> assignments;
    for (std::size_t port = 0; port < function_.outputs.size(); ++port) {
      if (function_.signature.outputs[port].kind == Port::Kind::kAbsent) continue;
      assignments.push_back(
          fmt::format("output{} = {};\n", method_.output_paths[port], output_value(port)));
    }
    return method_.output_type + " output;\n" + in_parts(assignments) + "return output;\n";
  }

  const Plan& plan_;
  std::size_t index_;
  const MethodInterface& method_;
  const Function& function_;
  const MemoryPlan& memory_;
  InputSymbols inputs_;
  CallSymbols symbols_;
  BufferAddresses addresses_;
  NameScope names_;
  Substitutions values_;
};

std::int64_t optional_bytes(const Plan& plan) {
  return bytes_from(plan, first_optional_entry(plan));
}

std::string print_state_layout(const Plan& plan) {
  const std::vector<State>& state = plan.program.state;
  if (state.empty()) return "constexpr ingot::StateLayout kStateLayout = {};\n";
  std::string entries;
  for (std::size_t index = 0; index < state.size(); ++index) {
    const std::string source =
        state[index].is_generator()
            ? "ingot::kFromSeed"
            : std::to_string(plan.weight_offsets.at(state[index].initial_weight));
    entries += fmt::format("{{{}, {}, {}}},  // {}\n", plan.state_offsets[index], source,
                           to_string(state[index].buffer->bytes()),
                           comment_text(state[index].buffer->name));
  }
  return fill_template(
      "state_layout.cpp",
      {{"entries", entries},
       {"count", std::to_string(state.size())},
       {"identity", fmt::format("{:#018x}", state_identity(plan))},
       {"weight_bytes", std::to_string(optional_bytes(plan) > 0 ? plan.weight_bytes : 0)}});
}

/// Those of the kernels that are compiled with the model.
std::string print_target_includes(const Program& program) {
  std::set<std::string> names;
  for (const Function& function : program.functions) {
    for_each_step(function.steps, [&](const Step& step) {
      const auto* call = std::get_if<Call>(&step.action);
      if (call != nullptr && kernel_name(*call).starts_with("fixed_"))
        names.insert(kernel_name(*call));
    });
  }
  std::string text = names.empty() ? "" : "#include <ingot/cpu/fixed_kernels.h>\n\n";
  for (const std::string& name : names) text += fmt::format("#include <ingot/cpu/{}.h>\n", name);
  return text;
}

std::string print_includes(const Program& program, const KernelTable& kernels) {
  std::set<std::string> headers = kernels.headers();
  headers.merge(libtorch_headers(program));
  headers.insert({"ingot/arithmetic.h", "ingot/math.h"});
  if (!program.target.is_cuda()) headers.insert({"ingot/cpu/prelude.h", "ingot/frame.h"});
  // The headers of some operators use types of libtorch that they do not include.
  std::string text = headers.erase("ingot/libtorch.h") > 0 ? "#include <ingot/libtorch.h>\n" : "";
  for (const std::string& header : headers) text += fmt::format("#include <{}>\n", header);
  return text;
}

}  // namespace

std::string print_source(const Plan& plan, const Interface& interface, bool announces_steps) {
  KernelTable kernels;
  if (announces_steps) kernels.add_header("ingot/step_observer.h");
  if (plan.guards_arena) kernels.add_header("ingot/arena_guard.h");
  std::string methods;
  for (std::size_t index = 0; index < interface.methods.size(); ++index) {
    methods += MethodPrinter(plan, interface, index).print(kernels, announces_steps) + '\n';
  }
  std::string kernel_includes, kernel_choices;
  for (const InstructionSet& set : kInstructionSets) {
    const Substitutions names = {{"set", std::string(set.macro_name)},
                                 {"enumerator", std::string(set.enumerator)},
                                 {"set_namespace", std::string(set.name_space)},
                                 {"file_stem", interface.file_stem}};
    kernel_includes += fill_template("kernel_include.cpp", names) + '\n';
    kernel_choices.insert(0, fill_template("kernel_choice.cpp", names));
  }
  const Precision precision = plan.program.precision.precision;
  return fill_template(
      plan.program.target.is_cuda() ? "cuda_model.cu" : "model.cpp",
      {{"file_stem", interface.file_stem},
       {"namespace", interface.name_space},
       {"includes", print_includes(plan.program, kernels) +
                        print_user_kernel_includes(plan.program, interface)},
       {"layout_hash", fmt::format("{:#018x}", weights_layout_hash(plan))},
       {"graph_hash", fmt::format("{:#018x}", plan.graph_hash)},
       {"precision",
        is_narrow(precision) ? fmt::format(", /*precision=*/{:?}", name_of(precision)) : ""},
       {"weight_bytes", std::to_string(plan.weight_bytes)},
       {"optional_bytes", std::to_string(optional_bytes(plan))},
       {"state_layout", print_state_layout(plan)},
       {"methods", methods},
       {"target_includes", print_target_includes(plan.program)},
       {"kernel_includes", kernel_includes},
       {"kernel_choices", kernel_choices},
       {"kernel_members", kernels.members()},
       {"kernels", kernels.definitions()},
       {"kernel_names", kernels.names()}});
}

}  // namespace ingot::compiler
