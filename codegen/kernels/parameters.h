// The parameters of a kernel function, named by role so that like steps print alike.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

class Parameters {
 public:
  /// The symbols in `wide` are int64.
  Parameters(const Step& step, const SymbolSet& wide);

  const std::string& name_of(const Buffer* buffer) const { return buffers_.at(buffer); }
  const std::string& name_of(Symbol symbol) const { return symbols_.at(symbol); }
  bool is_written(const Buffer* buffer) const { return accesses_.is_written(buffer); }

  std::vector<std::string> names() const;

  /// Fills in the parameters and arguments of a function whose body is complete.
  void complete(KernelFunction& function, const std::string& context_type,
                bool restricts_pointers) const;

 private:
  std::string unique(const std::string& stem);
  void add(Buffer* buffer, const std::string& role);
  void add_symbols(const Step& step, const SymbolSet& wide);

  Accesses accesses_;
  std::map<const Buffer*, std::string> buffers_;
  std::map<Symbol, std::string> symbols_;
  std::map<std::string, int> stem_counts_;
  std::vector<std::pair<std::string, std::string>> declarations_;  ///< Type and name.
  std::vector<std::variant<Buffer*, Symbol>> arguments_;
};

}  // namespace ingot::compiler
