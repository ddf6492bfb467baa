#include "codegen/kernels/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "codegen/kernels/invocation.h"
#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {
namespace {

/// The buffers whose elements say where to read or write, and those that are read there.
struct Lookups {
  std::set<const Buffer*> ids, tables;

  explicit Lookups(const Step& step) {
    for (const Expr expression : expressions_of(step)) {
      visit(expression, [&](Expr node) {
        for (const Expr position : definitions_in(node->index)) {
          if (node->op == Op::kLoad) tables.insert(node->buffer);
          for (const Expr read : loads_in(position)) ids.insert(read->buffer);
        }
      });
    }
  }
};

std::string role_of(const Buffer& buffer, const Lookups& lookups) {
  if (buffer.storage == Storage::kState) return "state";
  if (lookups.tables.contains(&buffer)) return "table";
  if (buffer.dtype == DType::kBool) return "mask";
  if (is_integer(buffer.dtype) && lookups.ids.contains(&buffer)) return "ids";
  if (buffer.storage != Storage::kWeight) return "input";
  for (const char* role : {"inverse_steps", "steps", "zero_level", "scales", "sums"}) {
    if (buffer.name.ends_with(role)) return role;
  }
  if (is_integer(buffer.dtype)) return "constants";
  return buffer.name.find("bias") == std::string::npos ? "weight" : "bias";
}

/// A field's name, unless the layer has a better one for it.
std::string role_of(const Kernel& kernel, std::string_view field) {
  const auto* gemm = std::get_if<Gemm>(&kernel);
  if (gemm && gemm->b.start.buffer->storage == Storage::kWeight && field.size() == 1)
    return field == "a" ? "input" : "weight";
  const auto* attention = std::get_if<Attention>(&kernel);
  if (attention && field == "query" && attention->query.start.buffer == attention->key.start.buffer)
    return "projections";
  if (attention && field == "key" && attention->key.start.buffer == attention->value.start.buffer)
    return "keys_and_values";
  return std::string(field);
}

bool mentions(const std::string& text, const std::string& name) {
  const auto is_word = [&](std::size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) || text[at] == '_');
  };
  for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
    if (!is_word(at - 1) && !is_word(at + name.size())) return true;
  }
  return false;
}

}  // namespace

Parameters::Parameters(const Step& step, const SymbolSet& wide) : accesses_(accesses_of(step)) {
  if (const auto* call = std::get_if<Call>(&step.action);
      call && !host_invocation(*call).arguments_type.empty()) {
    for (const Field& field : fields_of(call->kernel)) {
      if (const auto* pointer = std::get_if<Pointer*>(&field.member))
        add((*pointer)->buffer, role_of(call->kernel, field.name));
    }
  }
  const Lookups lookups(step);
  for (Buffer* buffer : accesses_.reads) {
    if (!is_written(buffer)) add(buffer, role_of(*buffer, lookups));
  }
  for (Buffer* buffer : accesses_.writes)
    add(buffer, accesses_.is_read(buffer) ? "data" : "output");
  add_symbols(step, wide);
}

std::string Parameters::unique(const std::string& stem) {
  const int count = ++stem_counts_[stem];
  return count == 1 ? stem : fmt::format("{}_{}", stem, count);
}

void Parameters::add(Buffer* buffer, const std::string& role) {
  if (buffers_.contains(buffer)) return;
  const std::string type =
      fmt::format("{}{}*", is_written(buffer) ? "" : "const ", cpp_type(buffer->dtype));
  declarations_.emplace_back(type, buffers_[buffer] = unique(role));
  arguments_.emplace_back(buffer);
}

void Parameters::add_symbols(const Step& step, const SymbolSet& wide) {
  std::vector<Symbol> own;
  if (const auto* loop = std::get_if<Loop>(&step.action)) own = symbols_of(loop->axes);
  if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue) {
    own = {call->epilogue->row, call->epilogue->column};
  }
  SymbolSet all, reals;
  for (const Expr expression : expressions_of(step)) {
    merge_into(all, expression->symbols);
    visit(expression, [&](Expr node) {
      if (node->op == Op::kVariable) merge_into(reals, node->symbols);
    });
  }
  for (const Symbol symbol : all) {
    if (contains(own, symbol)) continue;
    const bool is_real = contains(reals, symbol);
    declarations_.emplace_back(is_real                  ? "double"
                               : contains(wide, symbol) ? "std::int64_t"
                                                        : "Index",
                               symbols_[symbol] = unique(is_real ? "scalar" : "size"));
    arguments_.emplace_back(symbol);
  }
}

std::vector<std::string> Parameters::names() const {
  std::vector<std::string> all;
  for (const auto& [type, name] : declarations_) all.push_back(name);
  return all;
}

void Parameters::complete(KernelFunction& function, const std::string& context_type,
                          bool restricts_pointers) const {
  const auto declare = [&](const std::string& type, const std::string& name, bool is_restricted) {
    if (!function.parameters.empty()) function.parameters += ", ";
    function.parameters += type + (is_restricted ? " __restrict__ " : " ") +
                           (mentions(function.body, name) ? name : "/*" + name + "*/");
  };
  if (!context_type.empty()) declare(context_type, "context", false);
  for (std::size_t k = 0; k < declarations_.size(); ++k) {
    // nvcc may move a restricted load ahead of the wait for the kernel that stores its value.
    const auto* buffer = std::get_if<Buffer*>(&arguments_[k]);
    declare(declarations_[k].first, declarations_[k].second,
            restricts_pointers && buffer &&
                ((*buffer)->storage == Storage::kWeight || !accesses_.is_read(*buffer)));
  }
  function.arguments = arguments_;
  for (const auto& [symbol, name] : symbols_) function.symbol_names[name] = symbol->name;
}

}  // namespace ingot::compiler
