// The C++ names and types of a model's public interface, from its signatures.
#pragma once

#include <string>
#include <vector>

#include "codegen/text/identifiers.h"
#include "codegen/text/templates.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {

struct MethodParameter {
  std::string type, name;
  bool is_aggregate = false;
};

struct MethodInterface {
  const Function* function = nullptr;
  std::string name;
  std::string memory_function;  ///< The name of the function that says how much memory it needs.
  std::string steps_namespace;  ///< For what the source file keeps to itself.
  std::vector<MethodParameter> parameters;
  std::string output_type;  ///< "void" if nothing is returned.
  /// Parallel to the signature's ports. An input is spelled from its
  /// parameter, as in "batch.pair[0]"; an output from the returned value, as in ".pair[0]".
  std::vector<std::string> input_paths, output_paths;

  /// What the templates of a method have in common: its names, types and parameters.
  Substitutions substitutions() const;
};

struct Interface {
  std::string file_stem;
  std::string name_space;
  Target target;
  std::string struct_definitions;
  bool has_arrays = false;
  std::vector<MethodInterface> methods;
  /// Everything that the namespace declares, and the names that the templates use.
  NameScope names;
};

Interface describe_interface(const Program& program, const std::string& name);

}  // namespace ingot::compiler
