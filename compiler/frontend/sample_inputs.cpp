#include "compiler/frontend/sample_inputs.h"

#include <algorithm>

#include "compiler/frontend/package.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

template <class Number>
HostTensor scalar_tensor(DType dtype, Number value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {dtype, {}, {bytes.begin(), bytes.end()}};
}

bool fits(const SavedTensor& tensor, const TensorType& type) {
  return tensor.dtype == type.dtype &&
         std::ranges::equal(tensor.shape, type.shape, [](std::int64_t actual, Sym size) {
           return size.constant().value_or(actual) == actual;
         });
}

/// Walks the pickled inputs along the signature's tree.
class SampleReader {
 public:
  SampleReader(Bytes bytes, const Signature& signature)
      : file_(std::move(bytes)), signature_(signature) {}

  std::vector<HostTensor> read() {
    const Pickled& call = file_.root();
    read_children(signature_.input_tree,
                  {.items = call.item(0).items, .entries = call.item(1).entries});
    return std::move(tensors_);
  }

 private:
  void read_children(const Tree& tree, const Pickled& value) {
    for (std::size_t i = 0; i < tree.children.size(); ++i) {
      const Pickled* child = tree.keys.empty() ? nullptr : value.find(tree.keys[i]);
      if (child == nullptr && i < value.items.size()) child = value.items[i];
      if (child == nullptr)
        refuse("the sample inputs hold a class that only Python can take apart");
      if (tree.children[i].kind == Tree::Kind::kLeaf) {
        read_leaf(signature_.inputs[tree.children[i].port], *child);
      } else {
        read_children(tree.children[i], *child);
      }
    }
  }

  void read_leaf(const Port& port, const Pickled& value) {
    const std::string name = "the sample input " + port.name;
    if (port.kind == Port::Kind::kTensor) {
      const SavedTensor tensor = file_.tensor(value, name);
      if (!fits(tensor, port.type)) refuse("{} is not a {}", name, to_string(port.type));
      tensors_.push_back(to_dense(tensor));
    } else if (port.kind == Port::Kind::kScalar) {
      const DType dtype = port.scalar.dtype();
      const bool is_real = is_floating(dtype);
      if (value.kind != (is_real ? Pickled::Kind::kFloat : Pickled::Kind::kInteger)) {
        refuse("{} is not a plain {}", name, name_of(dtype));
      }
      tensors_.push_back(is_real ? scalar_tensor(dtype, value.real)
                                 : scalar_tensor(dtype, value.integer));
    }
  }

  TorchSaveFile file_;
  const Signature& signature_;
  std::vector<HostTensor> tensors_;
};

}  // namespace

std::vector<HostTensor> read_sample_inputs(const std::filesystem::path& path,
                                           const Method& method) {
  return naming_file(path, [&] {
    Package package(path);
    const bool is_alone = package.models().size() == 1;
    Bytes bytes = package.sample_inputs(is_alone ? package.models()[0] : method.name);
    if (bytes.span.empty()) refuse("the archive keeps no sample inputs for {}", method.name);
    return SampleReader(std::move(bytes), method.signature).read();
  });
}

}  // namespace ingot::compiler
