#include "compiler/weights/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "compiler/frontend/json_integer.h"
#include "compiler/frontend/refuse.h"
#include "compiler/system/files.h"

namespace ingot::compiler {
namespace {

using nlohmann::json;

struct TypeName {
  DType dtype;
  std::string_view name;
};

constexpr std::array<TypeName, 14> kTypeNames = {{
    {DType::kBool, "BOOL"},
    {DType::kUInt8, "U8"},
    {DType::kInt8, "I8"},
    {DType::kInt16, "I16"},
    {DType::kInt32, "I32"},
    {DType::kInt64, "I64"},
    {DType::kUInt16, "U16"},
    {DType::kUInt32, "U32"},
    {DType::kUInt64, "U64"},
    {DType::kFloat16, "F16"},
    {DType::kBFloat16, "BF16"},
    {DType::kFloat32, "F32"},
    {DType::kFloat64, "F64"},
    {DType::kComplex64, "C64"},
}};

bool fills(const SavedTensor& tensor, std::int64_t bytes) {
  if (std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size < 0; })) return false;
  if (std::ranges::count(tensor.shape, 0) > 0) return bytes == 0;
  std::int64_t needed = size_of(tensor.dtype);
  for (const std::int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(needed, size, &needed)) return false;
  }
  return needed == bytes;
}

SavedTensor parse_tensor(const std::string& key, const json& entry, const Bytes& data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kTypeNames, type_name, &TypeName::name);
  if (type == kTypeNames.end())
    return {.dtype = DType::kUInt8, .shape = {0}, .strides = {1}, .unsupported_type = type_name};
  SavedTensor tensor{type->dtype};
  for (const json& size : entry.at("shape").get_ref<const json::array_t&>())
    tensor.shape.push_back(integer_in(size));
  const std::int64_t begin = integer_in(entry.at("data_offsets").at(0));
  const std::int64_t end = integer_in(entry.at("data_offsets").at(1));
  if (begin < 0 || end < begin || !fills(tensor, end - begin)) {
    throw UserError(fmt::format("tensor {:?} is {}{}, which does not fit bytes {} to {}", key,
                                name_of(tensor.dtype), tensor.shape, begin, end));
  }
  if (end > std::ssize(data.span)) {
    throw UserError(fmt::format("truncated: tensor {:?} ends {} bytes after the file does", key,
                                end - std::ssize(data.span)));
  }
  tensor.storage = {data.span.subspan(begin, end - begin), data.owner};
  // The other sizes of an empty tensor can have any product.
  tensor.strides.assign(tensor.shape.size(), 1);
  for (std::size_t dim = tensor.shape.size(); dim > 1 && end > begin; --dim) {
    tensor.strides[dim - 2] = tensor.strides[dim - 1] * tensor.shape[dim - 1];
  }
  return tensor;
}

std::map<std::string, SavedTensor> parse(const Bytes& file) try {
  std::string_view contents = file.text();
  std::uint64_t table_bytes = 0;
  if (contents.size() <= sizeof(table_bytes) || contents[sizeof(table_bytes)] != '{') {
    throw UserError("not a safetensors file");
  }
  std::memcpy(&table_bytes, contents.data(), sizeof(table_bytes));
  contents.remove_prefix(sizeof(table_bytes));
  if (table_bytes > contents.size()) throw UserError("truncated within its table of tensors");
  const json table = json::parse(contents.substr(0, table_bytes));
  const Bytes data = {file.span.subspan(sizeof(table_bytes) + table_bytes), file.owner};
  std::map<std::string, SavedTensor> tensors;
  for (const auto& [key, entry] : table.items()) {
    if (key == "__metadata__") continue;
    tensors[key] = parse_tensor(key, entry, data);
  }
  return tensors;
} catch (const json::exception& error) {
  throw UserError(fmt::format("damaged table of tensors: {}", error.what()));
}

json describe(const HostTensor& tensor, std::size_t offset) {
  DType dtype = tensor.dtype;
  std::vector<std::int64_t> shape = tensor.shape;
  if (dtype == DType::kComplex128) {
    dtype = DType::kFloat64;
    shape.push_back(2);
  }
  return {{"dtype", std::ranges::find(kTypeNames, dtype, &TypeName::dtype)->name},
          {"shape", shape},
          {"data_offsets", {offset, offset + tensor.bytes.size()}}};
}

}  // namespace

void require_supported(const std::string& key, const SavedTensor& tensor) {
  if (!tensor.unsupported_type.empty())
    refuse("tensor {:?} has the unsupported type {:?}; convert it to a wider one", key,
           tensor.unsupported_type);
}

NamedTensors read_safetensors(const std::filesystem::path& path) {
  const std::string contents = read_file(path);
  NamedTensors tensors;
  for (const auto& [key, saved] :
       naming_file(path, [&] { return parse({std::as_bytes(std::span(contents))}); })) {
    naming_file(path, [&] { require_supported(key, saved); });
    tensors[key] = {
        saved.dtype, saved.shape, {saved.storage.span.begin(), saved.storage.span.end()}};
  }
  return tensors;
}

std::map<std::string, SavedTensor> map_safetensors(const std::filesystem::path& path) {
  return naming_file(path, [&] { return parse(map_file(path)); });
}

void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  // The format allows no gaps, so only the order keeps each tensor aligned for those who map it.
  std::vector<const NamedTensors::value_type*> entries;
  for (const auto& entry : tensors) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(),
                           [](const auto* entry) { return size_of(entry->second.dtype); });

  json table = json::object();
  std::size_t offset = 0;
  for (const auto* entry : entries) {
    table[entry->first] = describe(entry->second, offset);
    offset += entry->second.bytes.size();
  }
  std::string text = table.dump();
  const std::uint64_t table_bytes = (text.size() + 7) / 8 * 8;
  text.resize(table_bytes, ' ');

  OutputFile file(path);
  file.write(std::as_bytes(std::span(&table_bytes, 1)));
  file.write(text);
  for (const auto* entry : entries) file.write(entry->second.bytes);
  file.close();
}

}  // namespace ingot::compiler
