// Operator schemas, as libtorch's dispatcher declares them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

struct SchemaType {
  enum class Kind : std::uint8_t {
    kTensor,
    kScalar,
    kInt,
    kSymInt,
    kFloat,  ///< Also SymFloat.
    kBool,   ///< Also SymBool.
    kComplex,
    kString,
    kDType,
    kLayout,
    kMemoryFormat,
    kDevice,
    kGenerator,
    kOther,
  };
  Kind kind = Kind::kOther;  ///< For a list, that of its elements.
  bool is_optional = false;  ///< As in `Tensor?` and `int[]?`.
  bool is_list = false;
  bool has_optional_elements = false;  ///< As in `Tensor?[]`.
  int list_size = 0;                   ///< The 2 of `int[2]`; 0 if the schema gives none.
};

struct Parameter {
  std::string name;
  SchemaType type;
  /// Empty if the argument is required. None is std::monostate.
  std::optional<Argument> default_value;
  bool is_keyword_only = false;
  bool is_written = false;
  /// The `a` of `Tensor(a!)` or of `Tensor(a)[]`; empty if there is none.
  std::string alias_set;
};

struct Return {
  SchemaType type;
  bool is_written = false;
  /// Equal to the set of the parameter that it may be a view of.
  std::string alias_set;
};

struct Schema {
  std::string op;  ///< As in "aten.add.Tensor" and "aten.relu.default".
  std::vector<Parameter> parameters;
  std::vector<Return> returns;
  bool is_random = false;        ///< Tagged nondeterministic_seeded.
  bool is_inplace_view = false;  ///< Changes sizes or strides in place, as `unsqueeze_` does.
  std::string text;              ///< As PyTorch prints it.
};

/// Null if libtorch does not know the operator. A schema lives as long as the context.
const Schema* find_schema(std::string_view op);

/// True of `empty` and its kin.
inline bool leaves_uninitialized(std::string_view op) {
  return op.starts_with("aten.empty") || op.starts_with("aten.new_empty");
}

/// The overloads of a name such as "aten.add", sorted by `op`.
std::vector<const Schema*> overloads_of(std::string_view name);

/// `given` in the order of the operator's schema, with defaults for the rest.
std::vector<NamedArgument> with_defaults(const std::string& op, std::vector<NamedArgument> given);

/// Makes the operators that a shared library registers known. Throws UserError if it cannot load.
void load_operator_library(const std::filesystem::path& path);

}  // namespace ingot::compiler
