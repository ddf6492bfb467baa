// What a compilation made, for people and for programs.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/analysis/profile.h"
#include "compiler/driver/pipeline.h"

namespace ingot::compiler {

/// The signatures, the sizes of memory and whether libtorch is needed.
std::string summary_text(const Compilation& compilation);
/// Adds the details of memory, the arithmetic, and each operator's dispatch.
std::string inspection_text(const Compilation& compilation);
/// Two parts of that, as indented lines.
std::string method_text(const Plan& plan, std::size_t method);
std::string model_text(const Plan& plan);

/// By the number of the method.
using Profiles = std::map<std::size_t, Profile>;

/// These add each step, and each buffer of the arena.
std::string inspection_json(const Compilation& compilation, const Profiles& profiles);
std::string inspection_html(const Compilation& compilation, const std::string& name,
                            const Profiles& profiles);

/// For a model that does not compile until these operators have kernels.
std::string stubs_json(const std::set<std::string>& operators, const std::string& stubs);

}  // namespace ingot::compiler
