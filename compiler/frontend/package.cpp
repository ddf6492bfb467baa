#include "compiler/frontend/package.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/frontend/refuse.h"
#include "compiler/frontend/subclasses.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

using namespace std::string_view_literals;

constexpr const char* kFlatProgram = "serialized_exported_program.json";

[[noreturn]] void refuse_other_format(std::string_view what) {
  refuse(
      "this is {}, not an exported program; write one with "
      "torch.export.save(torch.export.export(model, inputs), path)",
      what);
}

bool looks_like_onnx(std::string_view start) {
  // A protobuf whose first field is a small IR version, followed by a later field's tag.
  return start.size() > 2 && start[0] == 0x08 && start[1] > 0 && start[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a"sv.find(start[2]) != std::string_view::npos;
}

Bytes require_zip(Bytes bytes) {
  const std::string_view start = bytes.text();
  const auto has_at = [start](std::size_t offset, std::string_view magic) {
    return offset < start.size() && start.substr(offset).starts_with(magic);
  };
  if (has_at(0, "PK")) return bytes;
  if (has_at(0, "version https://git-lfs")) {
    refuse("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
  if (has_at(0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) refuse_other_format("a torch.save checkpoint");
  if (has_at(0, "GGUF")) refuse_other_format("a GGUF model");
  if (has_at(4, "ET12")) refuse_other_format("an ExecuTorch program");
  if (has_at(8, "{\"")) refuse_other_format("a safetensors file");
  if (looks_like_onnx(start)) refuse_other_format("an ONNX model");
  refuse_other_format("some file other than a zip archive");
}

std::string_view kind_of_other_zip(const ZipFile& zip) {
  const auto has_folder = [&](std::string_view folder) {
    return std::ranges::any_of(zip.names(), [&](auto& name) { return name.starts_with(folder); });
  };
  if (has_folder("data/aotinductor/")) return "an AOTInductor package";
  if (has_folder("data/executorch/")) return "an ExecuTorch package";
  if (zip.contains("archive_format")) return "what a failed torch.export.save left behind";
  if (!zip.contains("data.pkl")) return "a zip archive of something else";
  return has_folder("code/") ? "a TorchScript module" : "a torch.save checkpoint";
}

std::vector<std::string> models_in(const ZipFile& zip) {
  constexpr std::string_view kFolder = "models/", kExtension = ".json";
  std::vector<std::string> models;
  for (const std::string& name : zip.names()) {
    if (!name.starts_with(kFolder) || !name.ends_with(kExtension)) continue;
    if (name.starts_with("models/._")) continue;  // What macOS keeps beside a file.
    models.push_back(name.substr(kFolder.size(), name.size() - kFolder.size() - kExtension.size()));
  }
  return models;
}

std::int64_t fixed_size(const exported::Scalar& size) {
  const auto value = size.literal ? integer_value(size.literal) : size.hint;
  require_well_formed(value.has_value(), "a stored tensor has no fixed size");
  return *value;
}

std::vector<std::int64_t> fixed_sizes(const std::vector<exported::Scalar>& sizes) {
  std::vector<std::int64_t> values;
  for (const exported::Scalar& size : sizes) values.push_back(fixed_size(size));
  return values;
}

}  // namespace

TensorStore::TensorStore(ZipFile& zip, const std::vector<std::string>& pickles,
                         const std::vector<std::string>& folders, const std::string& model)
    : zip_(zip) {
  for (const std::string& name : pickles) {
    const Bytes& bytes = zip.read(name);
    if (!bytes.span.empty()) pickles_.push_back(std::make_unique<TorchSaveFile>(bytes));
  }
  for (const std::string& folder : folders) {
    const std::string config = fmt::format("data/{0}/{1}_{0}_config.json", folder, model);
    for (auto& [name, payload] : exported::parse_payloads(zip.read_document(config))) {
      payload.file = fmt::format("data/{}/{}", folder, payload.file);
      payloads_.emplace(name, std::move(payload));
    }
  }
}

SavedTensor TensorStore::load(const std::string& name) {
  // What follows the name of a pickled tensor is a path through the attributes of a subclass.
  for (std::size_t end = name.size(); end != 0 && end != std::string::npos;
       end = name.rfind('.', end - 1)) {
    const std::string outer = name.substr(0, end);
    const std::string_view path = std::string_view(name).substr(end);
    for (const auto& file : pickles_) {
      if (const Pickled* value = file->root().find(outer))
        return file->tensor(inner_tensor(*value, path, name), name);
    }
    if (const auto found = payloads_.find(outer);
        found != payloads_.end() && found->second.is_pickled) {
      TorchSaveFile pickle(zip_.read(found->second.file));
      return pickle.tensor(inner_tensor(pickle.root(), path, name), name);
    }
    if (payloads_.contains(outer)) break;
  }
  if (!payloads_.contains(name)) refuse("the archive is incomplete: it has no data for {}", name);
  const auto& [file, is_pickled, meta] = payloads_.at(name);
  if (!meta.dtype || !meta.is_dense) refuse("{} has a type or layout that is not supported", name);
  SavedTensor tensor{*meta.dtype, fixed_sizes(meta.sizes), fixed_sizes(meta.strides),
                     fixed_size(meta.storage_offset), zip_.read(file)};
  check_bounds(tensor, name);
  return tensor;
}

std::string TensorStore::identity_of(const std::string& name) const {
  if (!payloads_.contains(name)) return name;
  const auto& [file, is_pickled, meta] = payloads_.at(name);
  return fmt::format("{} {} {} {}", file, fixed_sizes(meta.sizes), fixed_sizes(meta.strides),
                     fixed_size(meta.storage_offset));
}

Package::Package(const std::filesystem::path& path)
    : zip_(require_zip(map_file(path)), kMaxSpareBytes),
      is_flat_(zip_.contains(kFlatProgram)),
      models_(is_flat_ ? std::vector<std::string>{"model"} : models_in(zip_)) {
  if (models_.empty()) {
    for (const std::string& name : zip_.names()) {
      if (name.ends_with(".pt2")) refuse("this is a zip archive around {}; unzip it", name);
    }
    refuse_other_format(kind_of_other_zip(zip_));
  }
  if (zip_.contains("byteorder") && zip_.read("byteorder").text() != "little") {
    refuse("the archive was written on a big-endian machine, which is not supported");
  }
}

std::string Package::method_name(const std::string& model) const {
  return models_.size() == 1 ? "forward" : model;
}

exported::Program Package::program(const std::string& model) {
  exported::Program program = exported::parse_program(
      zip_.read_document(is_flat_ ? kFlatProgram : "models/" + model + ".json"));
  unwrap_subclasses(program);
  return program;
}

TensorStore Package::tensors(const std::string& model) {
  if (is_flat_) return {zip_, {"serialized_state_dict.pt", "serialized_constants.pt"}, {}, model};
  const std::string pickled = "data/weights/" + model + ".pt";
  if (zip_.contains(pickled))
    return {zip_, {pickled, "data/constants/" + model + ".pt"}, {}, model};
  return {zip_, {}, {"weights", "constants"}, model};
}

exported::Addresses Package::addresses() {
  constexpr const char* kName = "extra/ingot_addresses.json";
  return zip_.contains(kName) ? exported::parse_addresses(zip_.read_document(kName))
                              : exported::Addresses();
}

exported::SizeNames Package::size_names() {
  constexpr const char* kName = "extra/ingot_sizes.json";
  return zip_.contains(kName) ? exported::parse_size_names(zip_.read_document(kName))
                              : exported::SizeNames();
}

Bytes Package::sample_inputs(const std::string& model) {
  const std::string name =
      is_flat_ ? "serialized_example_inputs.pt" : "data/sample_inputs/" + model + ".pt";
  return zip_.contains(name) ? zip_.read(name) : Bytes();
}

}  // namespace ingot::compiler
