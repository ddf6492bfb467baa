#include "codegen/interface/c_api_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/index.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "codegen/interface/signature_text.h"
#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {
namespace {

using Rows = std::vector<std::string>;

/// One array for the whole model, of which each description takes a run.
struct Table {
  std::string_view type, name;
  Rows rows;

  /// An expression for the address of the first new row.
  std::string append(const Rows& run) {
    if (run.empty()) return "nullptr";
    rows.insert(rows.end(), run.begin(), run.end());
    return fmt::format("&{}[{}]", name, rows.size() - run.size());
  }

  std::string print() const {
    if (rows.empty()) return "";
    return fmt::format("constexpr {} {}[{}] = {{\n    {},\n}};\n\n", type, name, rows.size(),
                       fmt::join(rows, ",\n    "));
  }
};

std::string dtype_constant(DType dtype) {
  std::string name = fmt::format("ingot_{}", name_of(dtype));
  std::ranges::transform(name, name.begin(), [](char letter) { return std::toupper(letter); });
  return name;
}

std::string size_row(const InputSymbols& inputs, const InputNumber& number) {
  const InputSymbol* symbol = inputs.determined_by(number);
  Range range = symbol ? inputs.source_range(*symbol) : as_index(number.expected).range();
  if (number.dimension != InputNumber::kScalar) range.min = std::max<std::int64_t>(range.min, 0);
  std::string formula = "nullptr";
  if (range.min != range.max && inputs.determine(number.expected)) {
    formula = cpp_string(symbol ? inputs.describe(number) : inputs.describe(number.expected));
  }
  return fmt::format(
      "{{{}, {}, {}}}", range.min == -Range::kInfinity ? "INT64_MIN" : std::to_string(range.min),
      range.max == Range::kInfinity ? "INT64_MAX" : std::to_string(range.max), formula);
}

Rows condition_rows(const InputSymbols& inputs, const Signature& signature) {
  Rows conditions = describe_guards(inputs, signature);
  for (const InputSymbol& symbol : inputs.symbols()) {
    if (const std::int64_t step = std::abs(symbol.scale); step != 1) {
      conditions.push_back(fmt::format("{} % {} == {}", inputs.describe(symbol.source), step,
                                       floor_mod(symbol.shift, step)));
    }
  }
  std::ranges::transform(conditions, conditions.begin(), cpp_string);
  return conditions;
}

class TablePrinter {
 public:
  void add(const Function& function) {
    const Signature& signature = function.signature;
    const InputSymbols symbols(signature);
    // One at a time, since the order of a call's arguments is the compiler's choice.
    Rows fields = {cpp_string(function.name)};
    fields.push_back(add_values(symbols, signature.inputs, true));
    fields.push_back(add_values(symbols, signature.outputs, false));
    const Rows conditions = condition_rows(symbols, signature);
    fields.push_back(fmt::format("{}, {}", conditions.size(), conditions_.append(conditions)));
    fields.push_back(add_tree(signature.input_tree, signature.inputs));
    fields.push_back(add_tree(signature.output_tree, signature.outputs));
    methods_.append({fmt::format("{{{}}}", fmt::join(fields, ", "))});
  }

  std::string print() const {
    return sizes_.print() + values_.print() + conditions_.print() + nodes_.print() +
           methods_.print();
  }

 private:
  /// Gives their count and address.
  std::string add_values(const InputSymbols& symbols, const std::vector<Port>& ports,
                         bool are_inputs) {
    Rows values;
    for (const int number : present_ports(ports)) {
      const Port& port = ports[number];
      Rows sizes;
      for (const InputNumber& size : numbers_of(port, are_inputs ? number : -1)) {
        if (size.expected.dtype() == DType::kInt64) sizes.push_back(size_row(symbols, size));
      }
      const bool is_scalar = port.kind == Port::Kind::kScalar;
      values.push_back(fmt::format(
          "{{{}, {}, {}, {}, {}, {}}}", cpp_string(port.name),
          dtype_constant(is_scalar ? port.scalar.dtype() : port.type.dtype),
          is_scalar ? 0 : sizes.size(), is_scalar, port.is_mutated, sizes_.append(sizes)));
    }
    return fmt::format("{}, {}", values.size(), values_.append(values));
  }

  std::string add_tree(const Tree& tree, const std::vector<Port>& ports) {
    return nodes_.append({node_row(tree, "nullptr", present_ports(ports))});
  }

  std::string node_row(const Tree& tree, const std::string& key, const std::vector<int>& present) {
    const bool is_record = tree.kind == Tree::Kind::kRecord;
    Rows children;
    for (const Tree& child : tree.children) {
      children.push_back(
          node_row(child, is_record ? cpp_string(tree.keys[children.size()]) : "nullptr", present));
    }
    const auto found = std::ranges::find(present, tree.port);
    const bool is_value = found != present.end();
    const char* kind = is_value                         ? "VALUE"
                       : tree.kind == Tree::Kind::kLeaf ? "OMITTED"
                       : is_record                      ? "RECORD"
                                                        : "SEQUENCE";
    return fmt::format("{{INGOT_NODE_{}, {}, {}, {}, {}, {}}}", kind,
                       is_value ? found - present.begin() : -1, key,
                       tree.class_name.empty() ? "nullptr" : cpp_string(tree.class_name),
                       children.size(), nodes_.append(children));
  }

  Table sizes_ = {"ingot_size_info", "kSizes"};
  Table values_ = {"ingot_value_info", "kValues"};
  Table conditions_ = {"const char*", "kConditions"};
  Table nodes_ = {"ingot_node_info", "kNodes"};
  Table methods_ = {"ingot_method_info", "kMethods"};
};

}  // namespace

std::vector<int> present_ports(const std::vector<Port>& ports) {
  std::vector<int> numbers;
  for (int number = 0; number < std::ssize(ports); ++number) {
    if (ports[number].kind != Port::Kind::kAbsent) numbers.push_back(number);
  }
  return numbers;
}

std::string print_c_tables(const Interface& interface) {
  TablePrinter printer;
  for (const MethodInterface& method : interface.methods) printer.add(*method.function);
  return printer.print();
}

}  // namespace ingot::compiler
