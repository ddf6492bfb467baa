#include "tests/fuzz/targets.h"

#include <fmt/format.h>
#include <ingot/weights.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ingot/checksum.h>
#include <ingot/weights_format.h>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "compiler/frontend/archive.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/sample_inputs.h"
#include "compiler/frontend/stored_names.h"
#include "compiler/frontend/symbol_table.h"
#include "compiler/ir/error.h"
#include "compiler/weights/safetensors.h"
#include "tests/fuzz/zip_entries.h"

namespace ingot::fuzz {
namespace {

using namespace compiler;

/// The path of a file in memory, which holds `contents` until the next call.
std::filesystem::path file_with(std::string_view contents) {
  static const int kFile = memfd_create("input", 0);
  invariant(ftruncate(kFile, 0) == 0 &&
                pwrite(kFile, contents.data(), contents.size(), 0) == std::ssize(contents),
            "cannot write the input");
  return fmt::format("/proc/self/fd/{}", kFile);
}

/// A few bytes may stand for gigabytes and still be within the limits.
bool is_small(const std::vector<std::int64_t>& shape) {
  double elements = 1;
  for (const std::int64_t size : shape) elements *= static_cast<double>(size);
  return elements < 1e6;
}

void archive(std::string_view input) {
  const std::filesystem::path path = file_with(input);
  std::vector<StoredName> names;
  const std::unique_ptr<Model> model = read_archive(path, {}, &names);
  verify(*model);
  for (const Method& method : model->methods) read_sample_inputs(path, method);
}

void expression(std::string_view input) {
  SymbolTable table({{"s0", {2, 64}}, {"s1", {2, Range::kInfinity}}, {"u0", {0, 9}}});
  const exported::Scalar first{.expression = "s0", .hint = 3}, second{.expression = "s1"};
  table.declare_inputs({{&first, "batch"}, {&second, "length"}});
  const exported::Scalar scalar{.expression = std::string(input), .hint = 5};
  to_string(SymbolTable(table).result_scalar(scalar));
  to_string(table.find(scalar) ? table.find(scalar) : integer(table.result_size(scalar)));
  SymbolTable({}).declare_inputs({{&scalar, ""}});
}

/// The input is the tree of the results of a program with two, and then of its two arguments too.
void pytree(std::string_view input) {
  using nlohmann::json;
  static const json kProgram = json::parse(R"({
    "schema_version": {"major": 8}, "range_constraints": {},
    "graph_module": {
      "graph": {"inputs": [{"as_int": 0}, {"as_int": 1}], "outputs": [{"as_int": 0}, {"as_int": 1}],
                "nodes": [], "tensor_values": {}},
      "signature": {"input_specs": [{"user_input": {}}, {"user_input": {}}],
                    "output_specs": [{"user_output": {}}, {"user_output": {}}]},
      "treespec_namedtuple_fields": {"Pair": {"field_names": ["left", "right"]}}}})");
  json program = kProgram;
  program["graph_module"]["module_call_graph"][0]["signature"] = {
      {"in_spec", input}, {"out_spec", input}, {"forward_arg_names", {"x"}}};
  exported::parse_program(program.dump(-1, ' ', false, json::error_handler_t::replace));
}

void read_tensors(TorchSaveFile& file, const Pickled& value, int& budget) {
  if (--budget < 0) return;
  if (value.kind == Pickled::Kind::kObject && value.text.starts_with("torch")) {
    const SavedTensor tensor = file.tensor(value, "tensor");
    if (is_small(tensor.shape)) to_dense(tensor);
    return;
  }
  value.find("weight");
  for (const Pickled* item : value.items) read_tensors(file, *item, budget);
  for (const auto& [key, item] : value.entries) read_tensors(file, *item, budget);
}

/// The input is the pickle of a torch.save file.
void pickle(std::string_view input) {
  const std::string storage(256, '\1');
  const std::string bytes =
      zip({{"data.pkl", std::string(input)}, {"data/0", storage}, {"data/1", storage}});
  TorchSaveFile file({std::as_bytes(std::span(bytes))});
  int budget = 100;  // Its values may form cycles.
  read_tensors(file, file.root(), budget);
}

void safetensors(std::string_view input) {
  const std::filesystem::path path = file_with(input);
  const NamedTensors copies = read_safetensors(path);
  for (const auto& [key, tensor] : map_safetensors(path)) {
    invariant(to_dense(tensor).bytes == copies.at(key).bytes, "the two readers disagree");
  }
}

/// An accepted file must hold all that the layout needs. A buffer and a path must fare alike.
/// With the right checksum, which no mutation would find.
std::string sealed(std::string_view input) {
  std::string file(input.substr(0, input.size() - std::min(input.size(), kWeightsChecksumBytes)));
  Checksum checksum;
  checksum.add(file.data(), file.size());
  const auto bytes = std::bit_cast<std::array<char, kWeightsChecksumBytes>>(checksum.value());
  return file.append(bytes.begin(), bytes.end());
}

void weights(std::string_view mutated) {
  const std::string input = sealed(mutated);
  constexpr std::align_val_t kAlignment{64};
  const auto release = [=](void* block) { operator delete(block, kAlignment); };
  const std::unique_ptr<void, decltype(release)> copy(operator new(input.size(), kAlignment),
                                                      release);
  std::ranges::copy(input, static_cast<char*>(copy.get()));
  for (const WeightsLayout& layout :
       {WeightsLayout{1, 64, 7}, WeightsLayout{2, 128, 7, 64, "int8"}}) {
    WeightsFile borrowed, loaded;
    const bool is_refused{borrowed.borrow(copy.get(), input.size(), layout)};
    invariant(is_refused == bool{loaded.load(file_with(input).c_str(), layout)},
              "a buffer and a file are judged differently");
    if (is_refused) continue;
    const Index needed = layout.data_bytes - layout.optional_bytes;
    invariant(std::memcmp(borrowed.data(), loaded.data(), needed) == 0, "the data differs");
  }
}

}  // namespace

Target find_target(std::string_view name) {
  static const std::map<std::string_view, Target> kTargets = {
      {"archive", archive}, {"expression", expression},   {"pytree", pytree},
      {"pickle", pickle},   {"safetensors", safetensors}, {"weights", weights}};
  return kTargets.contains(name) ? kTargets.at(name) : nullptr;
}

}  // namespace ingot::fuzz
