// `ingot ops`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <map>

#include "compiler/cli/commands.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

These {} operators compile to standalone code. A name without an overload stands for all of its
overloads, and for its in-place form. Composite operators that PyTorch defines in terms of
these compile too. An operator may still decline unusual arguments: `ingot inspect` shows what became of each
one in a model, and `ingot compile --standalone` lists those that cannot do without libtorch.

`ingot ops --markdown` prints this page.

| Namespace | | Operators |
|---|---|---|
)";

void print_markdown(const std::vector<std::string>& operators) {
  std::map<std::pair<std::string, char>, std::vector<std::string>> rows;
  for (const std::string& op : operators) {
    const std::size_t dot = op.find('.');
    const auto initial = static_cast<char>(std::toupper(op[op.find_first_not_of('_', dot + 1)]));
    rows[{op.substr(0, dot), initial}].push_back(op.substr(dot + 1));
  }
  fmt::print(kIntroduction, operators.size());
  for (const auto& [row, names] : rows) {
    fmt::print("| `{}` | {} | `{}` |\n", row.first, row.second, fmt::join(names, "`, `"));
  }
}

}  // namespace

void ops_command(bool as_markdown) {
  if (as_markdown) return print_markdown(native_operators());
  fmt::print("{}\n", fmt::join(native_operators(), "\n"));
}

}  // namespace ingot::compiler
