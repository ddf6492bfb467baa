#include "codegen/kernels/kernel_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/text/identifiers.h"
#include "codegen/text/templates.h"
#include "codegen/text/tokens.h"

namespace ingot::compiler {
namespace {

constexpr std::size_t kMaxOperatorsInName = 3;

/// Ends in an underscore, for a number to follow.
std::string name_stem(const Step& step) {
  std::vector<std::string> operators = distinct_operators(step);
  operators.resize(std::min(operators.size(), kMaxOperatorsInName));
  if (operators.empty()) operators.emplace_back("kernel");
  return identifier_for(fmt::format("{}_", fmt::join(operators, "_")));
}

}  // namespace

std::string describe_step(const Step& step) {
  const std::string origin = describe(step.origin);
  const bool has_both = !origin.empty() && !step.operators.empty();
  return comment_text(fmt::format("{}{}{}", origin, has_both ? ": " : "",
                                  fmt::join(distinct_operators(step), ", ")));
}

std::string KernelTable::add(const Step& step, const KernelFunction& kernel) {
  const auto [place, is_new] =
      by_text_.try_emplace({kernel.specifiers + kernel.parameters, kernel.body}, entries_.size());
  if (is_new) {
    // Even the first has a number, or `softmax` would hide the library's function that it calls.
    const std::string stem = name_stem(step);
    entries_.push_back({stem + std::to_string(++name_counts_[stem]), kernel.specifiers,
                        kernel.parameters, kernel.body, describe_step(step), kernel.symbol_names});
    headers_.insert(kernel.headers.begin(), kernel.headers.end());
  }
  Entry& entry = entries_[place->second];
  ++entry.users;
  std::erase_if(entry.symbol_names, [&](const auto& pair) {
    const auto found = kernel.symbol_names.find(pair.first);
    return found == kernel.symbol_names.end() || found->second != pair.second;
  });
  return entry.name;
}

std::string KernelTable::Entry::renamed(const std::string& text) const {
  if (symbol_names.empty()) return text;
  const std::string whole = parameters + body;
  const std::vector<std::string_view> words = tokens_of(whole);
  std::set<std::string> taken(words.begin(), words.end());
  std::map<std::string_view, std::string> better;
  for (const auto& [parameter, symbol] : symbol_names) {
    const std::string wanted = identifier_for(symbol);
    if (taken.insert(wanted).second) better[parameter] = wanted;
  }
  std::string result;
  const char* copied = text.data();
  for (const std::string_view token : tokens_of(text)) {
    if (!better.contains(token)) continue;
    result.append(copied, token.begin()) += better.at(token);
    copied = token.end();
  }
  return result += copied;
}

std::string KernelTable::members() const {
  std::string text;
  for (const Entry& entry : entries_)
    text += fmt::format("void (*{})({});\n", entry.name, entry.renamed(entry.parameters));
  return text;
}

std::string KernelTable::definitions() const {
  std::string text;
  for (const Entry& entry : entries_) {
    if (!entry.first_user.empty()) text += fmt::format("/// {}\n", entry.first_user);
    if (entry.users > 1) text += fmt::format("/// Shared by {} steps.\n", entry.users);
    text += fmt::format("{} {}({}) {{\n{}}}\n\n", entry.specifiers, entry.name,
                        entry.renamed(entry.parameters), indented(entry.renamed(entry.body), 0));
  }
  return text;
}

std::string KernelTable::names() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) names.push_back(entry.name);
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace ingot::compiler
