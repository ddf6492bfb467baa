// What a user's header says about a kernel, free of Clang's types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The type of a parameter, without its reference and outer const.
struct KernelType {
  enum class Kind : std::uint8_t {
    kView,
    kMutableView,
    kOutput,
    kDynamicOutput,
    kNumber,
    kStringView,
    kCString,
    kNone,  ///< std::nullopt_t.
    kOptional,
    kList,
    kTuple,
  };
  static constexpr int kFixed = -1;

  Kind kind = Kind::kNone;
  DType dtype = DType::kFloat32;
  int rank = 0;
  /// The positions of the template parameters that give these two. `rank` is added to its own.
  int dtype_parameter = kFixed, rank_parameter = kFixed;
  std::vector<KernelType> items;  ///< The template arguments of the last three kinds.

  bool is_tensor() const { return kind <= Kind::kDynamicOutput; }
  bool is_result() const {
    return kind == Kind::kOutput || kind == Kind::kDynamicOutput ||
           (kind == Kind::kList && items[0].is_result());
  }
};

struct KernelParameter {
  std::string name;   ///< Empty if it has none.
  std::string place;  ///< As in "my_ops.h:12".
  KernelType type;
  bool has_default = false;
  std::optional<Argument> default_value;  ///< Empty unless the default is a plain constant.
};

struct KernelDeclaration {
  std::string op;        ///< As in "mylib.gain", or with an overload, "aten.add.Tensor".
  std::string function;  ///< As in "::mylib::gain".
  std::string place;
  /// The names of those that the parameters' types use. Any others follow, and have defaults.
  std::vector<std::string> template_parameters;
  UserKernelCall::Context context = UserKernelCall::Context::kNone;
  std::vector<KernelParameter> parameters;  ///< Those after the context.
  bool returns_error = false;
};

}  // namespace ingot::compiler
