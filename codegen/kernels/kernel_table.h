// The distinct kernels of a model, named after their operators.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

/// The origin and the operators, safe to put in a comment.
std::string describe_step(const Step& step);

class KernelTable {
 public:
  /// The name of the function that has this text, which `step` is the first or a further user of.
  std::string add(const Step& step, const KernelFunction& kernel);

  /// A function pointer for each kernel, the kernels themselves, and their names with commas.
  std::string members() const;
  std::string definitions() const;
  std::string names() const;
  void add_header(std::string header) { headers_.insert(std::move(header)); }
  const std::set<std::string>& headers() const { return headers_; }

 private:
  struct Entry {
    std::string name, specifiers, parameters, body, first_user;
    /// Those of KernelFunction on which all users agree.
    std::map<std::string, std::string> symbol_names;
    int users = 0;

    /// `text` with those names in place of the parameters' own.
    std::string renamed(const std::string& text) const;
  };

  std::vector<Entry> entries_;
  std::map<std::pair<std::string, std::string>, std::size_t> by_text_;
  std::map<std::string, int> name_counts_;
  std::set<std::string> headers_;
};

}  // namespace ingot::compiler
