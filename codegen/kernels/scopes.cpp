#include "codegen/kernels/scopes.h"

#include <algorithm>
#include <iterator>
#include <sstream>

namespace ingot::compiler {

std::string Scopes::close() {
  std::istringstream lines(blocks_.back().text);
  blocks_.pop_back();
  std::string text;
  for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  return text;
}

void Scopes::close_as(const std::string& head, const std::string& tail) {
  const std::string body = close();
  add(head + " {\n" + body + tail);
}

std::string Scopes::declare(Symbol symbol, const std::vector<std::string>& names) {
  const auto free = std::ranges::find_if(names, [&](const std::string& name) {
    return std::ranges::none_of(blocks_, [&](const Block& block) {
      return std::ranges::count(block.symbols, name, &std::pair<Symbol, std::string>::second) > 0;
    });
  });
  return blocks_.back()
      .symbols.emplace_back(symbol, free == names.end() ? fresh_name(names[0]) : *free)
      .second;
}

const std::string* Scopes::name_of(Symbol symbol) const {
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    for (const auto& [declared, name] : block->symbols) {
      if (declared == symbol) return &name;
    }
  }
  return nullptr;
}

std::size_t Scopes::home_of(Expr value) const {
  const bool is_harmless = !value->reads_memory && !value->can_fault && !value->has_reduction;
  for (std::size_t home = depth(); home > 0; --home) {
    const Block& block = blocks_[home];
    if (block.is_guarded && !is_harmless) return home;
    for (const auto& [symbol, name] : block.symbols) {
      if (contains(value->symbols, symbol)) return home;
    }
  }
  return 0;
}

void Scopes::at_depth(std::size_t depth, const std::function<void()>& action) {
  const auto first_inner = blocks_.begin() + static_cast<std::ptrdiff_t>(depth) + 1;
  std::vector<Block> inner(std::make_move_iterator(first_inner),
                           std::make_move_iterator(blocks_.end()));
  blocks_.resize(depth + 1);
  action();
  std::ranges::move(inner, std::back_inserter(blocks_));
}

const Code* Scopes::find(const Key& key) const {
  for (const Block& block : blocks_) {
    for (const auto& [known, code] : block.values) {
      if (known == key) return &code;
    }
  }
  return nullptr;
}

void Scopes::forget_if(const std::function<bool(Expr)>& is_stale) {
  for (Block& block : blocks_) {
    std::erase_if(block.values, [&](const auto& entry) { return is_stale(entry.first.first); });
  }
}

}  // namespace ingot::compiler
