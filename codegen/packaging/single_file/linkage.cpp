#include "codegen/packaging/single_file/linkage.h"
#include <algorithm>
#include <functional>
#include <vector>
#include "codegen/text/tokens.h"

namespace ingot::compiler {
namespace {

using Token = std::string_view;

struct Namespace {
  Token keyword, open, close;
  /// The first part of it; empty for an unnamed one.
  Token name;
};

/// Of something that only one file of a program may define.
struct Definition {
  Token first;
  /// Empty unless it is a function.
  Token name;
};

bool starts_unique_definition(Token token) {
  static const std::set<Token> kOthers = {"class",     "constexpr", "enum",          "inline",
                                          "namespace", "static",    "static_assert", "struct",
                                          "template",  "using"};
  return is_word(token) && !kOthers.contains(token);
}

class Structure {
 public:
  explicit Structure(std::string_view source) : tokens_(tokens_of(source)) {
    while (next_ < tokens_.size()) read_namespace(false);
  }

  std::vector<Namespace> namespaces;
  std::vector<Definition> definitions;
  std::set<std::string> calls;

 private:
  Token peek() const { return next_ < tokens_.size() ? tokens_[next_] : Token(); }
  bool is_call() const { return peek() == "(" && next_ > 0 && is_word(tokens_[next_ - 1]); }

  /// Up to and including its closing brace, which it returns.
  Token read_namespace(bool is_local) {
    while (next_ < tokens_.size()) {
      if (peek() == "}") return tokens_[next_++];
      read_declaration(is_local);
    }
    return {};
  }

  void read_declaration(bool is_local) {
    Definition definition{peek()};
    for (; next_ < tokens_.size() && peek() != "}"; ++next_) {
      if (peek() == "namespace" && definition.first != "using") return read_nested(is_local);
      if (definition.name.empty() && is_call()) definition.name = tokens_[next_ - 1];
      if (peek() == "{") skip_braces();
      if (peek() != ";" && peek() != "}") continue;
      // Braces may also be those of a member's initializer, or of an argument.
      const bool has_body = peek() == "}";
      ++next_;
      if (!has_body || peek().empty() || Token(",{)").find(peek()) == Token::npos) break;
      --next_;
    }
    if (!is_local && starts_unique_definition(definition.first)) definitions.push_back(definition);
  }

  void read_nested(bool is_local) {
    Namespace nested{tokens_[next_++]};
    if (peek() != "{") nested.name = peek();
    while (next_ < tokens_.size() && peek() != "{" && peek() != ";") ++next_;
    nested.open = peek();
    ++next_;
    if (nested.open != "{") return;  // An alias.
    nested.close = read_namespace(is_local || nested.name.empty());
    if (!nested.close.empty()) namespaces.push_back(nested);
  }

  /// Stops at the closing one.
  void skip_braces() {
    for (int depth = 0; next_ < tokens_.size(); ++next_) {
      if (is_call()) calls.emplace(tokens_[next_ - 1]);
      depth += static_cast<int>(peek() == "{") - static_cast<int>(peek() == "}");
      if (depth == 0) return;
    }
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
};

struct Edit {
  const char *begin, *end;
  std::string_view text;
};

std::string edited(std::string_view source, std::vector<Edit> edits) {
  std::ranges::stable_sort(edits, {}, &Edit::begin);
  std::string text;
  const char* copied = source.begin();
  for (const Edit& edit : edits) {
    text.append(copied, edit.begin) += edit.text;
    copied = edit.end;
  }
  return text.append(copied, source.end());
}

/// Takes the rest of the line too, if that has no code.
Edit removal(std::string_view source, const char* begin, const char* end) {
  const char* line_end = std::find(end, source.end(), '\n');
  const bool is_blank = line_end != source.end() && tokens_of({end, line_end}).empty();
  return {begin, is_blank ? line_end + 1 : end};
}

}  // namespace

std::set<std::string> exported_functions(std::string_view source) {
  std::set<std::string> names;
  const Structure structure(source);
  for (const Definition& definition : structure.definitions) names.emplace(definition.name);
  return names;
}

std::set<std::string> called_functions(std::string_view source) { return Structure(source).calls; }

std::string with_shared_linkage(std::string_view source) {
  std::vector<Edit> edits;
  const Structure structure(source);
  for (const Definition& each : structure.definitions)
    edits.push_back({each.first.begin(), each.first.begin(), "INGOT_SHARED\n"});
  return edited(source, edits);
}

std::string with_internal_linkage(std::string_view source) {
  std::vector<Edit> edits;
  const Structure structure(source);
  for (const auto& [keyword, open, close, name] : structure.namespaces) {
    if (name.empty()) {
      edits.push_back(removal(source, keyword.begin(), open.end()));
      edits.push_back(removal(source, close.begin(), close.end()));
    } else if (name == "ingot") {
      edits.push_back({open.end(), open.end(), "\nnamespace {"});
      edits.push_back({close.begin(), close.begin(), "}  // namespace\n"});
    }
  }
  return edited(source, edits);
}

}  // namespace ingot::compiler
