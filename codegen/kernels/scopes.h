// The open blocks of a function that is being printed, and the values that each has computed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "codegen/text/code.h"
#include "codegen/text/identifiers.h"

namespace ingot::compiler {

/// A statement may be added to any open block; it then comes before the blocks that are open in it.
class Scopes {
 public:
  /// An expression, and the axis along which it is a vector if it is one.
  using Key = std::pair<Expr, std::optional<Symbol>>;

  Scopes() : blocks_(1) {}

  /// Nothing that reads memory or can fail may move out of a guarded block.
  void open(bool is_guarded = false) { blocks_.push_back({.is_guarded = is_guarded}); }
  /// Returns the block's statements, indented.
  std::string close();
  /// Closes the block, as the body of a statement of the enclosing one.
  void close_as(const std::string& head, const std::string& tail = "}");
  void add(const std::string& statement) { blocks_.back().text += statement + "\n"; }

  /// Declares `symbol` in the innermost block, under the first of `names` that is free.
  std::string declare(Symbol symbol, const std::vector<std::string>& names);
  /// Null if no open block declares the symbol.
  const std::string* name_of(Symbol symbol) const;
  /// `stem`, with a number if that is taken.
  std::string fresh_name(const std::string& stem) { return names_.claim(stem); }
  void reserve(const std::string& name) { names_.reserve(name); }

  std::size_t depth() const { return blocks_.size() - 1; }
  /// The outermost block in which `value` can be computed.
  std::size_t home_of(Expr value) const;
  /// Runs `action` as if the blocks deeper than `depth` had not been opened yet.
  void at_depth(std::size_t depth, const std::function<void()>& action);

  const Code* find(const Key& key) const;
  void remember(const Key& key, Code code) {
    blocks_.back().values.emplace_back(key, std::move(code));
  }
  void forget_if(const std::function<bool(Expr)>& is_stale);

 private:
  struct Block {
    bool is_guarded = false;
    std::string text;
    std::vector<std::pair<Symbol, std::string>> symbols;
    std::vector<std::pair<Key, Code>> values;
  };

  std::vector<Block> blocks_;
  /// At first, those that the printers declare themselves.
  NameScope names_ = {"arguments", "begin", "block", "carried", "column", "context", "element",
                      "end",       "first", "i",     "item",    "lane",   "packet",  "r",
                      "results",   "row",   "term",  "total",   "turn"};
};

}  // namespace ingot::compiler
