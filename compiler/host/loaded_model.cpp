#include "compiler/host/loaded_model.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "codegen/interface/c_api_printer.h"
#include "codegen/packaging/generate.h"
#include "compiler/host/fenced_copy.h"
#include "compiler/host/library_cache.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/ir/error.h"
#include "compiler/system/files.h"
#include "compiler/system/signals.h"
#include "compiler/weights/weights_writer.h"

namespace ingot::compiler {
namespace {

static_assert(INGOT_COMPLEX128 == static_cast<int>(DType::kComplex128), "both have one order");

/// Passes on what dlopen or dlsym gave, unless it failed.
void* loaded(void* address) {
  if (address != nullptr) return address;
  std::string cause = dlerror();
  if (cause.find("undefined symbol: _Z") != std::string::npos) {
    cause += "; if that is a kernel's, add its source with --kernel-flag=-includeFILE";
  }
  throw UserError("cannot load the built model: " + cause);
}

template <typename Pointer>
Pointer symbol(void* library, const std::string& name) {
  return reinterpret_cast<Pointer>(loaded(dlsym(library, name.c_str())));
}

HostTensor copy_of(const ingot_tensor& view) {
  HostTensor tensor{static_cast<DType>(view.dtype), {view.shape, view.shape + view.rank}};
  // Unsigned, since the other sizes of an empty tensor can have any product.
  std::uint64_t bytes = size_of(tensor.dtype);
  for (const std::int64_t size : tensor.shape) bytes *= size;
  const auto* first = static_cast<const std::byte*>(view.data);
  tensor.bytes.assign(first, first + bytes);
  return tensor;
}

std::vector<ingot_tensor> views_of(std::vector<HostTensor>& inputs) {
  std::vector<ingot_tensor> views;
  for (HostTensor& input : inputs) {
    views.push_back({input.bytes.data(), static_cast<ingot_dtype>(input.dtype),
                     static_cast<std::int32_t>(input.shape.size()), input.shape.data()});
  }
  return views;
}

}  // namespace

std::filesystem::path build_library(const Compilation& compilation, const std::string& name,
                                    bool announces_steps) {
  return cached_library(compilation.plan.program.target,
                        generate_source(compilation.plan, name,
                                        {.has_c_api = true, .announces_steps = announces_steps}),
                        name, libtorch_compile_flags(compilation.plan.program),
                        compilation.kernels);
}

template <typename Pointer>
Pointer LoadedModel::find(const char* function) const {
  return symbol<Pointer>(library_, prefix_ + function);
}

// The library is never unloaded. What it uses of libtorch, it finds in this process.
LoadedModel::LoadedModel(const Compilation& compilation, const std::string& name,
                         RunnerSettings settings)
    : library_(loaded(dlopen(build_library(compilation, name, settings.is_profiled).c_str(),
                             RTLD_NOW | RTLD_LOCAL))),
      target_(compilation.plan.program.target),
      fences_inputs_(!compilation.plan.guards_arena),
      prefix_(c_prefix_for(name)),
      info_(find<const ingot_model_info* (*)()>("describe")()),
      call_(find<decltype(call_)>("call")),
      runner_(nullptr, find<void (*)(ingot_runner*)>("free_runner")) {
  using Load = ingot_status (*)(const char*, ingot_weights**, ingot_error*);
  const TemporaryFile file(std::filesystem::temp_directory_path() / "ingot.weights");
  write_weights(compilation.weights(), file.path());

  const CrashContext context("the generated code");
  ingot_weights* weights = nullptr;
  if (find<Load>("load_weights")(file.path().c_str(), &weights, &error_) == INGOT_OK) {
    runner_.reset(create_runner(weights, settings));
    find<void (*)(ingot_weights*)>("free_weights")(weights);
  }
  if (!runner_) throw UserError(error_.message);
}

LoadedModel::StepObserver& LoadedModel::step_observer() const {
  return *symbol<StepObserver*>(library_, "ingot_step_observer");
}

ingot_runner* LoadedModel::create_runner(ingot_weights* weights, RunnerSettings settings) {
  ingot_runner* runner = nullptr;
  const auto create = [&]<typename Options>(const char* function, const Options& options) {
    using Create = ingot_status (*)(ingot_weights*, const Options*, ingot_runner**, ingot_error*);
    find<Create>(function)(weights, &options, &runner, &error_);
  };
  if (target_.is_cuda()) {
    create("create_cuda_runner", ingot_cuda_options{.host_outputs = !settings.is_timed,
                                                    .allow_tf32 = settings.allows_tf32});
    if (settings.is_timed) synchronize_ = find<decltype(synchronize_)>("synchronize");
  } else {
    create("create_runner", ingot_runner_options{.threads = settings.threads});
  }
  return runner;
}

// Ingot is built without CUDA, so it borrows the runtime that the model's library has loaded.
void* LoadedModel::copy_to_device(const HostTensor& tensor) {
  constexpr int kHostToDevice = 1;
  const auto allocate = symbol<int (*)(void**, std::size_t)>(library_, "cudaMalloc");
  const auto copy = symbol<int (*)(void*, const void*, std::size_t, int)>(library_, "cudaMemcpy");
  void* data = nullptr;
  int status = allocate(&data, tensor.bytes.size());
  device_copies_.emplace_back(data, symbol<int (*)(void*)>(library_, "cudaFree"));
  if (status == 0) status = copy(data, tensor.bytes.data(), tensor.bytes.size(), kHostToDevice);
  if (status == 0) return data;
  throw UserError(
      fmt::format("CUDA cannot copy an input to the device: {}",
                  symbol<const char* (*)(int)>(library_, "cudaGetErrorString")(status)));
}

std::vector<ingot_tensor> LoadedModel::place(int method, std::vector<HostTensor>& inputs) {
  std::vector<ingot_tensor> views = views_of(inputs);
  device_copies_.clear();
  for (std::size_t number = 0; target_.is_cuda() && number < views.size(); ++number) {
    if (info_->methods[method].inputs[number].is_scalar || inputs[number].bytes.empty()) continue;
    views[number].data = copy_to_device(inputs[number]);
  }
  return views;
}

Evaluation LoadedModel::call(int method, std::vector<HostTensor> inputs) {
  const CrashContext context("the generated code");
  std::vector<ingot_tensor> views = views_of(inputs);
  std::deque<FencedCopy> copies;
  for (std::size_t number = 0; fences_inputs_ && number < views.size(); ++number)
    views[number].data = copies.emplace_back(inputs[number].bytes).bytes().data();
  if (!try_call(method, views)) throw UserError(error_.message);
  Evaluation evaluation;
  for (const ingot_tensor& output : outputs_) evaluation.outputs.push_back(copy_of(output));
  for (std::size_t number = 0; number < copies.size(); ++number)
    std::ranges::copy(copies[number].bytes(), inputs[number].bytes.begin());
  evaluation.inputs = std::move(inputs);
  return evaluation;
}

bool LoadedModel::try_call(int method, const std::vector<ingot_tensor>& inputs) {
  outputs_.resize(info_->methods[method].output_count);
  return call_(runner_.get(), method, inputs.data(), inputs.size(), outputs_.data(),
               outputs_.size(), &error_) == INGOT_OK &&
         (synchronize_ == nullptr || synchronize_(runner_.get(), &error_) == INGOT_OK);
}

void LoadedModel::reset() {
  using Reset = ingot_status (*)(ingot_runner*, const std::uint64_t*, ingot_error*);
  if (find<Reset>("reset")(runner_.get(), nullptr, &error_) != INGOT_OK) {
    throw UserError(error_.message);
  }
}

}  // namespace ingot::compiler
