#include "compiler/frontend/saved_tensor.h"

#include <algorithm>
#include <map>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

/// `global` names a storage class or, for the newer types, a dtype.
DType dtype_named(const std::string& global, const std::string& tensor_name) {
  static const std::map<std::string, DType> kTypes = {
      {"torch.BoolStorage", DType::kBool},
      {"torch.ByteStorage", DType::kUInt8},
      {"torch.CharStorage", DType::kInt8},
      {"torch.ShortStorage", DType::kInt16},
      {"torch.IntStorage", DType::kInt32},
      {"torch.LongStorage", DType::kInt64},
      {"torch.uint16", DType::kUInt16},
      {"torch.uint32", DType::kUInt32},
      {"torch.uint64", DType::kUInt64},
      {"torch.HalfStorage", DType::kFloat16},
      {"torch.BFloat16Storage", DType::kBFloat16},
      {"torch.FloatStorage", DType::kFloat32},
      {"torch.DoubleStorage", DType::kFloat64},
      {"torch.ComplexFloatStorage", DType::kComplex64},
      {"torch.ComplexDoubleStorage", DType::kComplex128},
  };
  if (!kTypes.contains(global)) refuse("{} has the unsupported type {}", tensor_name, global);
  return kTypes.at(global);
}

std::vector<std::int64_t> integers_in(const Pickled& tuple) {
  std::vector<std::int64_t> integers;
  for (const Pickled* item : tuple.items) integers.push_back(item->integer);
  return integers;
}

[[noreturn]] void refuse_without_data(const std::string& name) {
  refuse("{} has no data; export with real tensors, not meta or fake ones", name);
}

/// Appends the elements whose first `dim` indices are fixed by `offset`.
void gather(const SavedTensor& tensor, std::size_t dim, std::int64_t offset,
            std::vector<std::byte>& into) {
  const bool is_element = dim == tensor.shape.size();
  if (is_element || (dim + 1 == tensor.shape.size() && tensor.strides[dim] == 1)) {
    const std::int64_t size = size_of(tensor.dtype);
    const auto run =
        tensor.storage.span.subspan(offset * size, is_element ? size : tensor.shape[dim] * size);
    into.insert(into.end(), run.begin(), run.end());
    return;
  }
  for (std::int64_t i = 0; i < tensor.shape[dim]; ++i) {
    gather(tensor, dim + 1, offset + i * tensor.strides[dim], into);
  }
}

}  // namespace

bool is_empty(const SavedTensor& tensor) { return std::ranges::count(tensor.shape, 0) > 0; }

void check_bounds(const SavedTensor& tensor, const std::string& name) {
  require_well_formed(tensor.shape.size() == tensor.strides.size(), name + " lacks strides");
  require_well_formed(tensor.shape.size() <= kMaxRank, name + " has too many dimensions");
  if (is_empty(tensor)) return;
  if (tensor.storage.span.empty()) refuse_without_data(name);
  std::int64_t last = tensor.offset;
  bool is_valid = last >= 0;
  for (std::size_t dim = 0; dim < tensor.shape.size() && is_valid; ++dim) {
    std::int64_t reach = 0;
    is_valid = tensor.shape[dim] > 0 && tensor.strides[dim] >= 0 &&
               !__builtin_mul_overflow(tensor.shape[dim] - 1, tensor.strides[dim], &reach) &&
               !__builtin_add_overflow(last, reach, &last);
  }
  if (!is_valid || last >= std::ssize(tensor.storage.span) / size_of(tensor.dtype)) {
    refuse("{} reaches outside the {} bytes saved for it", name, tensor.storage.span.size());
  }
  auto bytes = static_cast<double>(size_of(tensor.dtype));
  for (const std::int64_t size : tensor.shape) bytes *= static_cast<double>(size);
  const std::uint64_t limit = kMaxCompression * tensor.storage.span.size() + kMaxSpareBytes;
  if (bytes > static_cast<double>(limit)) {
    refuse("{} repeats its data to more than the limit of {} bytes", name, limit);
  }
}

HostTensor to_dense(const SavedTensor& tensor) {
  HostTensor dense{tensor.dtype, tensor.shape};
  if (!is_empty(tensor)) gather(tensor, 0, tensor.offset, dense.bytes);
  return dense;
}

const Pickled& inner_tensor(const Pickled& tensor, std::string_view path, const std::string& name) {
  const Pickled* value = &tensor;
  while (!path.empty()) {
    const std::string_view attribute = path.substr(1, path.find('.', 1) - 1);
    path.remove_prefix(attribute.size() + 1);
    if (value->text.starts_with("torch._utils._rebuild_parameter")) value = &value->item(0);
    // (rebuild, type, arguments, state), where the state is a dict, or that and the slots.
    const Pickled* found = nullptr;
    if (value->text == "torch._tensor._rebuild_from_type_v2") {
      found = value->item(3).find(attribute);
      for (const Pickled* part : value->item(3).items) {
        if (found == nullptr) found = part->find(attribute);
      }
    }
    if (found == nullptr) refuse("the archive is incomplete: it has no data for {}", name);
    value = found;
  }
  return *value;
}

TorchSaveFile::TorchSaveFile(Bytes bytes)
    : zip_(std::move(bytes)), root_(&unpickle(zip_.read_document("data.pkl"), store_)) {}

SavedTensor TorchSaveFile::tensor(const Pickled& value, const std::string& name) {
  const Pickled* call = &value;
  if (call->text.starts_with("torch._utils._rebuild_parameter")) call = &call->item(0);
  // A plain tensor with Python attributes, as nn.Buffer makes: (rebuild, type, arguments, state).
  const bool has_attributes =
      call->text == "torch._tensor._rebuild_from_type_v2" && call->item(1).text == "torch.Tensor";
  const std::string& rebuild = has_attributes ? call->item(0).text : call->text;
  const Pickled& arguments = has_attributes ? call->item(2) : *call;

  if (rebuild.ends_with("_fake_tensor") || rebuild.ends_with("_no_storage")) {
    refuse_without_data(name);
  }
  const bool names_dtype = rebuild == "torch._utils._rebuild_tensor_v3";
  if (!names_dtype && rebuild != "torch._utils._rebuild_tensor_v2") {
    refuse(
        "{} is not dense, or is a tensor subclass that the graph uses as a whole; replace it by a "
        "plain tensor, or save the program after run_decompositions()",
        name);
  }
  // (storage, offset, sizes, strides, requires_grad, hooks, [dtype], [flags]), and the storage is
  // ("storage", class, key, device, size).
  if (arguments.items.size() > (names_dtype ? 7 : 6)) {
    refuse("{} is a lazily conjugated or negated view; resolve it before exporting", name);
  }
  const Pickled& storage = arguments.item(0);
  SavedTensor tensor{
      .dtype = dtype_named((names_dtype ? arguments.item(6) : storage.item(1)).text, name),
      .shape = integers_in(arguments.item(2)),
      .strides = integers_in(arguments.item(3)),
      .offset = arguments.item(1).integer,
      .storage = zip_.read("data/" + storage.item(2).text)};
  check_bounds(tensor, name);
  return tensor;
}

}  // namespace ingot::compiler
