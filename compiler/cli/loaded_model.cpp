#include "compiler/cli/loaded_model.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "codegen/generate.h"
#include "compiler/cli/call_files.h"
#include "compiler/cli/files.h"
#include "compiler/cli/library_cache.h"
#include "compiler/cli/libtorch_flags.h"
#include "compiler/cli/signals.h"
#include "compiler/cli/weights_writer.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// The library is never unloaded. What it uses of libtorch, it finds in this process.
std::unique_ptr<Harness> load_harness(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "ingot_make_harness") : nullptr;
  if (entry == nullptr) throw UserError(fmt::format("cannot load the built model: {}", dlerror()));
  return std::unique_ptr<Harness>(reinterpret_cast<decltype(&ingot_make_harness)>(entry)());
}

HostTensor copy_of(const UntypedView& view, const TensorType& type) {
  HostTensor tensor{type.dtype, {view.shape, view.shape + type.shape.size()}};
  // Unsigned, since the other sizes of an empty tensor can have any product.
  std::uint64_t bytes = size_of(type.dtype);
  for (const std::int64_t size : tensor.shape) bytes *= size;
  const auto* first = static_cast<const std::byte*>(view.data);
  tensor.bytes.assign(first, first + bytes);
  return tensor;
}

}  // namespace

LoadedModel::LoadedModel(const Compilation& compilation, const std::string& name, int threads)
    : program_(compilation.plan.program),
      harness_(load_harness(cached_library(generate_source(compilation.plan, name), name,
                                           libtorch_compile_flags(program_)))) {
  // The mapping outlives the file's name.
  const TemporaryFile weights(std::filesystem::temp_directory_path() / "ingot.weights");
  write_weights(compilation, weights.path());
  const CrashContext context("the generated code");
  if (const char* error = harness_->open(weights.path().c_str(), threads)) throw UserError(error);
}

Evaluation LoadedModel::call(int method, std::vector<HostTensor> inputs) {
  const CrashContext context("the generated code");
  const Signature& signature = program_.functions[method].signature;
  std::vector<UntypedView> outputs(signature.outputs.size());
  if (const char* error =
          harness_->call(method, views_of(inputs, signature).data(), outputs.data())) {
    throw UserError(error);
  }
  Evaluation evaluation;
  for (const KeyedPort& output : keyed_ports(signature.outputs)) {
    evaluation.outputs.push_back(copy_of(outputs[output.number], output.type));
  }
  evaluation.inputs = std::move(inputs);
  return evaluation;
}

std::vector<UntypedView> views_of(std::vector<HostTensor>& inputs, const Signature& signature) {
  std::vector<UntypedView> views(signature.inputs.size());
  auto tensor = inputs.begin();
  for (const KeyedPort& input : keyed_ports(signature.inputs)) {
    views[input.number] = {tensor->bytes.data(), tensor->shape.data()};
    ++tensor;
  }
  return views;
}

}  // namespace ingot::compiler
