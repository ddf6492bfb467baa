#include "codegen/kernels/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "codegen/kernels/invocation.h"
#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {
namespace {

std::string role_of(const Buffer& buffer) {
  if (buffer.storage == Storage::kState) return "state";
  if (buffer.storage != Storage::kWeight) return "input";
  return buffer.name.find("bias") == std::string::npos ? "weight" : "bias";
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

Parameters::Parameters(const Step& step) : accesses_(accesses_of(step)) {
  if (const auto* call = std::get_if<Call>(&step.action);
      call && !host_invocation(*call).arguments_type.empty()) {
    for (const Field& field : fields_of(call->kernel)) {
      if (const auto* pointer = std::get_if<Pointer*>(&field.member))
        add((*pointer)->buffer, std::string(field.name));
    }
  }
  for (Buffer* buffer : accesses_.reads) {
    if (!is_written(buffer)) add(buffer, role_of(*buffer));
  }
  for (Buffer* buffer : accesses_.writes)
    add(buffer, accesses_.is_read(buffer) ? "data" : "output");
  add_symbols(step);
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

void Parameters::add_symbols(const Step& step) {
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
    declarations_.emplace_back(is_real ? "double" : "Index",
                               symbols_[symbol] = unique(is_real ? "scalar" : "size"));
    arguments_.emplace_back(symbol);
  }
}

void Parameters::complete(KernelFunction& function, const std::string& context_type,
                          bool restricts_pointers) const {
  auto declarations = declarations_;
  if (!context_type.empty()) declarations.emplace(declarations.begin(), context_type, "context");
  for (const auto& [type, name] : declarations) {
    if (!function.parameters.empty()) function.parameters += ", ";
    function.parameters += type +
                           (restricts_pointers && type.ends_with('*') ? " __restrict__ " : " ") +
                           (mentions(function.body, name) ? name : "/*" + name + "*/");
  }
  function.arguments = arguments_;
}

}  // namespace ingot::compiler
