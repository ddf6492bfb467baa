#include "compiler/frontend/exported.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/frontend/json_integer.h"
#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler::exported {
namespace {

using Json = nlohmann::json;

constexpr int kSchemaMajorVersion = 8;

/// PyTorch 2.6 writes Infinity and NaN bare, which is not JSON. Later versions quote them.
std::string with_quoted_specials(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting)
        refuse("its JSON is nested deeper than the limit of {}", kMaxNesting);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N' || c == 'I' || (c == '-' && text.substr(i).starts_with("-I"))) {
      const std::string_view word = text.substr(i, text.find_first_of(",]} \n", i) - i);
      result.append(text.substr(copied, i - copied)).append(fmt::format("\"{}\"", word));
      copied = i + word.size();
      i = copied - 1;
    }
  }
  return result.append(text.substr(copied));
}

Json parse(std::string_view text) { return Json::parse(with_quoted_specials(text)); }

/// Null if absent: PyTorch 2.6 leaves out null fields, and every version lacks the later ones.
const Json& optional(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_or_empty(const Json& text) { return text.is_null() ? "" : text; }

/// A union is an object with one key.
std::pair<std::string, const Json&> alternative_of(const Json& value) {
  require_well_formed(value.is_object() && value.size() == 1, "a union has no single value");
  return {value.begin().key(), value.front()};
}

template <class Read>
auto each(const Json& list, Read read) {
  std::vector<decltype(read(list))> results;
  for (const Json& item : list) results.push_back(read(item));
  return results;
}

double real_of(const Json& value) {
  if (value == "Infinity") return INFINITY;
  if (value == "-Infinity") return -INFINITY;
  return value == "NaN" ? NAN : value.get<double>();
}

std::optional<DType> dtype_of(const Json& json) {
  static const std::map<int, DType> kTypes = {
      {1, DType::kUInt8},       {2, DType::kInt8},    {3, DType::kInt16},
      {4, DType::kInt32},       {5, DType::kInt64},   {6, DType::kFloat16},
      {7, DType::kFloat32},     {8, DType::kFloat64}, {10, DType::kComplex64},
      {11, DType::kComplex128}, {12, DType::kBool},   {13, DType::kBFloat16},
      {28, DType::kUInt16},     {34, DType::kUInt32}, {35, DType::kUInt64},
  };
  const int number = integer_in<int>(json);
  return kTypes.contains(number) ? std::optional(kTypes.at(number)) : std::nullopt;
}

constexpr int kStridedLayout = 7;

/// `numbers` holds c10's number for each of the archive's, which start at 1.
Option option_of(Option::Kind kind, const Json& json, const std::vector<int>& numbers) {
  const int number = integer_in<int>(json);
  require_well_formed(number >= 1 && number <= std::ssize(numbers), "unknown layout or format");
  return {kind, numbers[number - 1]};
}

std::optional<compiler::Argument> literal_of(const std::string& tag, const Json& value) {
  if (tag == "as_none") return compiler::Argument();
  if (tag == "as_int") return integer(integer_in(value));
  if (tag == "as_bool") return boolean(value.get<bool>());
  if (tag == "as_float") return constant(DType::kFloat64, real_of(value));
  if (tag == "as_complex") {
    return complex_constant(DType::kComplex128, real_of(value.at("real")),
                            real_of(value.at("imag")));
  }
  if (tag == "as_string") return value.get<std::string>();
  if (tag == "as_scalar_type") return dtype_of(value);
  if (tag == "as_device") return Option{Option::Kind::kDevice};
  if (tag == "as_layout") return option_of(Option::Kind::kLayout, value, {1, 2, 4, 5, 6, 3, 0});
  if (tag == "as_memory_format") return option_of(Option::Kind::kMemoryFormat, value, {0, 2, 3, 1});
  return std::nullopt;
}

Scalar scalar_of(const Json& json) {
  const auto [tag, value] = alternative_of(json);
  if (tag == "as_expr") {
    const Json& hint = optional(optional(value, "hint"), "as_int");
    Scalar scalar{.expression = value.at("expr_str")};
    if (!hint.is_null()) scalar.hint = integer_in(hint);
    return scalar;
  }
  const std::optional<compiler::Argument> literal = literal_of(tag, value);
  require_well_formed(literal && std::holds_alternative<Expr>(*literal), "a size is no number");
  return {.literal = std::get<Expr>(*literal)};
}

Tensor tensor_of(const Json& meta) {
  Tensor tensor{.dtype = dtype_of(meta.at("dtype")),
                .is_dense = meta.at("layout") == kStridedLayout,
                .sizes = each(meta.at("sizes"), scalar_of),
                .strides = each(meta.at("strides"), scalar_of),
                .storage_offset = scalar_of(meta.at("storage_offset"))};
  require_well_formed(!tensor.is_dense || tensor.sizes.size() == tensor.strides.size(),
                      "a tensor has not as many strides as sizes");
  return tensor;
}

std::string operator_name(const Json& target) {
  constexpr std::string_view kPrefix = "torch.ops.";
  const std::string name = target;
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : name;
}

Graph graph_of(const Json& json);
Argument argument_of(const Json& json);

Argument tagged_argument(const std::string& tag, const Json& value) {
  using Kind = Argument::Kind;
  if (tag == "as_tensor") return {.kind = Kind::kName, .text = value.at("name")};
  if (tag == "as_name") return {.kind = Kind::kName, .text = value};
  if (tag == "as_operator") return {.kind = Kind::kOperator, .text = operator_name(value)};
  if (tag == "as_graph") {
    return {.kind = Kind::kGraph, .graph = std::make_shared<Graph>(graph_of(value.at("graph")))};
  }
  if (value.is_array()) {
    // The tag of a list is the plural of its elements'.
    const std::string singular = tag.substr(0, tag.size() - 1);
    const auto item_of = [&](const Json& item) { return tagged_argument(singular, item); };
    if (value.empty() || !value.front().is_array()) {
      return {.kind = Kind::kList, .items = each(value, item_of)};
    }
  }
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") return argument_of(value);
  if (const auto literal = literal_of(tag, value)) return {.literal = *literal};
  return {.kind = Kind::kOther, .text = tag};
}

Argument argument_of(const Json& json) {
  const auto [tag, value] = alternative_of(json);
  return tagged_argument(tag, value);
}

Node node_of(const Json& json) {
  const Json& metadata = optional(json, "metadata");
  Node node{.target = operator_name(json.at("target")),
            .stack_trace = text_or_empty(optional(metadata, "stack_trace")),
            .module_stack = text_or_empty(optional(metadata, "nn_module_stack"))};
  for (const Json& input : json.at("inputs")) {
    node.inputs.push_back({input.at("name"), argument_of(input.at("arg"))});
  }
  for (const Argument& output : each(json.at("outputs"), argument_of)) {
    if (output.kind == Argument::Kind::kList) {
      node.outputs.insert(node.outputs.end(), output.items.begin(), output.items.end());
    } else {
      node.outputs.push_back(output);
    }
  }
  return node;
}

Graph graph_of(const Json& json) {
  Graph graph{.inputs = each(json.at("inputs"), argument_of),
              .outputs = each(json.at("outputs"), argument_of),
              .nodes = each(json.at("nodes"), node_of)};
  for (const auto& [name, meta] : json.at("tensor_values").items()) {
    graph.tensors.emplace(name, tensor_of(meta));
  }
  for (const char* table : {"sym_int_values", "sym_bool_values", "sym_float_values"}) {
    for (const auto& [name, value] : optional(json, table).items()) {
      graph.scalars.emplace(name, scalar_of(value));
    }
  }
  return graph;
}

Spec spec_of(const Json& json) {
  using Kind = Spec::Kind;
  const auto [tag, spec] = alternative_of(json);
  if (tag == "user_input" || tag == "constant_input" || tag == "user_output") return {Kind::kUser};
  if (tag == "token") return {Kind::kToken};
  if (tag == "user_input_mutation") return {Kind::kInputMutation, spec.at("user_input_name")};
  if (tag == "parameter" || tag == "parameter_mutation") {
    return {Kind::kStored, spec.at("parameter_name"), true};
  }
  if (tag == "buffer" || tag == "buffer_mutation") {
    return {Kind::kStored, spec.at("buffer_name"), spec.value("persistent", true)};
  }
  if (tag == "tensor_constant") return {Kind::kStored, spec.at("tensor_constant_name")};
  if (tag == "custom_obj") {
    refuse("the model holds the TorchBind object {}, which cannot be compiled",
           spec.at("custom_obj_name").get<std::string>());
  }
  refuse("the graph has a {}; only inference graphs can be compiled", tag);
}

/// Turns pytree specs into Trees, numbering the leaves.
class TreeReader {
 public:
  explicit TreeReader(const Json& module) : module_(module) {}

  Tree read(const Json& spec) {
    if (optional(spec, "type").is_null()) return {.port = leaf_count_++};
    Tree tree{.kind = Tree::Kind::kSequence};
    for (const Json& child : spec.at("children_spec")) tree.children.push_back(read(child));

    const std::string type = spec.at("type");
    const Json& context = spec.at("context");
    const bool is_namedtuple = type == "collections.namedtuple";
    const Json keys = is_namedtuple ? namedtuple_fields(context) : keys_in(context);
    if (!keys.is_array() || keys.size() != tree.children.size()) return tree;

    tree.kind = Tree::Kind::kRecord;
    for (const Json& key : keys)
      tree.keys.push_back(key.is_string() ? key.get<std::string>() : key.dump());
    if (!is_dict(type)) {
      const std::string qualified = is_namedtuple ? context.get<std::string>() : type;
      tree.class_name = qualified.substr(qualified.rfind('.') + 1);
    }
    return tree;
  }

  int leaf_count() const { return leaf_count_; }

 private:
  static bool is_dict(const std::string& type) {
    return type == "builtins.dict" || type.starts_with("collections.OrderedDict") ||
           type == "collections.defaultdict" || type.ends_with(".immutable_dict");
  }

  Json namedtuple_fields(const std::string& type) const {
    return optional(optional(optional(module_, "treespec_namedtuple_fields"), type.c_str()),
                    "field_names");
  }

  /// A class that is registered by hand can have any context, and then has no keys.
  static Json keys_in(const Json& context) {
    const Json keys =
        context.is_string()
            ? Json::parse(with_quoted_specials(context.get<std::string>()), nullptr, false)
            : context;
    if (keys.is_object()) return optional(keys, "dict_context");
    // A dataclass lists the fields that are present, then those that are None.
    const bool is_dataclass = keys.is_array() && keys.size() == 2 && keys[0].is_array();
    return is_dataclass ? keys[0] : keys;
  }

  const Json& module_;
  int leaf_count_ = 0;
};

Tree tree_of(const Json& module, const Json& text, const std::vector<Spec>& specs) {
  TreeReader reader(module);
  Tree tree = reader.read(parse(text.get<std::string>()).at(1));
  require_well_formed(
      reader.leaf_count() == std::ranges::count(specs, Spec::Kind::kUser, &Spec::kind),
      "its signature does not match its graph");
  return tree;
}

/// Turns (args, kwargs) into one record.
Tree arguments_by_name(const Tree& call, const Json& names) {
  require_well_formed(
      call.children.size() == 2 && call.children[1].keys.size() == call.children[1].children.size(),
      "its inputs are not a pair of arguments and keyword arguments");
  Tree record{.kind = Tree::Kind::kRecord, .children = call.children[0].children};
  for (std::size_t i = 0; i < record.children.size(); ++i) {
    record.keys.push_back(i < names.size() ? names.at(i).get<std::string>()
                                           : fmt::format("arg_{}", i));
  }
  const Tree& keywords = call.children[1];
  record.keys.insert(record.keys.end(), keywords.keys.begin(), keywords.keys.end());
  record.children.insert(record.children.end(), keywords.children.begin(), keywords.children.end());
  return record;
}

Range range_of(const Json& json) {
  Range range;
  const auto read_bound = [&](const char* key, std::int64_t& bound) {
    const Json& value = optional(json, key);
    if (value.is_number_unsigned()) {
      bound = static_cast<std::int64_t>(
          std::min<std::uint64_t>(value.get<std::uint64_t>(), Range::kInfinity));
    } else if (value.is_number_integer()) {
      bound = std::max(value.get<std::int64_t>(), -Range::kInfinity);
    }
  };
  read_bound("min_val", range.min);
  read_bound("max_val", range.max);
  require_well_formed(range.min <= range.max, "a range is empty");
  return range;
}

std::size_t count_nodes(const Graph& graph) {
  std::size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    for (const auto& [name, value] : node.inputs)
      count += value.graph ? count_nodes(*value.graph) : 0;
  }
  return count;
}

Program program_of(const Json& json) {
  const int major = integer_in<int>(json.at("schema_version").at("major"));
  if (major != kSchemaMajorVersion) {
    refuse(
        "the archive has schema version {}, but Ingot reads version {}; export it with "
        "PyTorch 2.6 to 2.16",
        major, kSchemaMajorVersion);
  }
  const Json& module = json.at("graph_module");
  Program program{.graph = graph_of(module.at("graph")),
                  .input_specs = each(module.at("signature").at("input_specs"), spec_of),
                  .output_specs = each(module.at("signature").at("output_specs"), spec_of)};
  require_well_formed(program.input_specs.size() == program.graph.inputs.size() &&
                          program.output_specs.size() == program.graph.outputs.size(),
                      "its signature does not match its graph");
  if (const std::size_t count = count_nodes(program.graph); count > kMaxNodes) {
    refuse("the graph has {} nodes, and the limit is {}", count, kMaxNodes);
  }
  const Json& call = module.at("module_call_graph").at(0).at("signature");
  program.input_tree = arguments_by_name(tree_of(module, call.at("in_spec"), program.input_specs),
                                         optional(call, "forward_arg_names"));
  program.output_tree = tree_of(module, call.at("out_spec"), program.output_specs);
  for (const auto& [key, range] : json.at("range_constraints").items()) {
    program.ranges.emplace(key, range_of(range));
  }
  for (const Json& guard : optional(json, "guards_code")) program.guards.push_back(guard);
  return program;
}

std::map<std::string, Payload> payloads_of(const Json& json) {
  std::map<std::string, Payload> payloads;
  for (const auto& [name, entry] : json.at("config").items()) {
    const Json& meta = optional(entry, "tensor_meta");
    if (meta.is_null()) continue;
    payloads.emplace(name, Payload{entry.at("path_name"), entry.at("use_pickle"), tensor_of(meta)});
  }
  return payloads;
}

template <class Read>
auto read_document(std::string_view text, Read read) {
  try {
    return read(parse(text));
  } catch (const Json::exception& error) {
    refuse("the archive is malformed: {:.200}", error.what());
  }
}

}  // namespace

Program parse_program(std::string_view json) { return read_document(json, program_of); }

std::map<std::string, Payload> parse_payloads(std::string_view json) {
  return read_document(json, payloads_of);
}

Addresses parse_addresses(std::string_view json) {
  return read_document(json, [](const Json& document) { return document.get<Addresses>(); });
}

SizeNames parse_size_names(std::string_view json) {
  return read_document(json, [](const Json& document) { return document.get<SizeNames>(); });
}

}  // namespace ingot::compiler::exported
