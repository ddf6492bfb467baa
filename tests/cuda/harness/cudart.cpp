// Stand-ins for the CUDA runtime. A function that is missing here fails to link.
#include <cuda_runtime_api.h>

#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "calls.h"
#include "launch.h"
#include "memory.h"
#include "streams.h"
#include "threads.h"
#include "violation.h"

namespace emulator {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t remember(cudaError_t status) {
  if (status != cudaSuccess) last_error = status;
  return status;
}

template <typename Body>
cudaError_t runtime_call(Body body, cudaError_t failure = cudaErrorUnknown) {
  if (settings().devices == 0) return remember(cudaErrorNoDevice);
  return remember(counted_call(failure, body));
}

/// For a call that takes effect even when it is made to fail, as one that waits does.
template <typename Body>
cudaError_t irrevocable_call(Body body) {
  if (settings().devices == 0) return remember(cudaErrorNoDevice);
  const auto lock = enter();
  const cudaError_t status = body();
  return remember(is_failing_call() ? cudaErrorUnknown : status);
}

/// Even a call that only releases something makes a context on the current device.
void use_context() { counters().devices_with_contexts |= 1U << current_device(); }

cudaError_t allocate_call(void** address, std::size_t bytes, int device) {
  const auto body = [&] {
    if (const cudaError_t status = check_unsafe_call()) return status;
    *address = bytes > 0 ? allocate(bytes, device) : nullptr;
    return bytes > 0 && *address == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  };
  return runtime_call(body, cudaErrorMemoryAllocation);
}

cudaError_t free_call(void* address, bool is_on_host) {
  const auto lock = enter();
  if (const cudaError_t status = check_unsafe_call()) return remember(status);
  use_context();
  if (address == nullptr) return cudaSuccess;
  const Allocation* allocation = allocation_at(address);
  if (allocation == nullptr || allocation->begin != address ||
      (allocation->device == kHost) != is_on_host) {
    violation("%p is freed, but is no such allocation", address);
  }
  finish_device(is_on_host ? current_device() : allocation->device);
  release(*allocation);
  return cudaSuccess;
}

bool is_on_device(const void* address) {
  const Allocation* allocation = allocation_near(address);
  return allocation != nullptr && allocation->device != kHost;
}

void require_inside(const char* what, const void* address, std::size_t bytes) {
  if (const Allocation* allocation = allocation_near(address)) {
    require_device_range(what, address, bytes, allocation->device);
  }
}

void check_copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  require_inside("the target of a copy", to, bytes);
  require_inside("the source of a copy", from, bytes);
  const cudaMemcpyKind actual =
      is_on_device(from) ? (is_on_device(to) ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost)
                         : (is_on_device(to) ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost);
  if (kind != cudaMemcpyDefault && kind != actual) violation("a copy has the wrong direction");
  const char *target = static_cast<char*>(to), *source = static_cast<const char*>(from);
  if (target < source + bytes && source < target + bytes) violation("a copy overlaps itself");
}

/// A graph that holds the work may outlive the memory, which then faults.
Work copy_work(void* to, const void* from, std::size_t bytes) {
  return [=] { std::memcpy(to, from, bytes); };
}

/// Of the kernels that have been given one.
std::map<const void*, std::size_t>& shared_limits() {
  static auto& limits = *new std::map<const void*, std::size_t>();
  return limits;
}

std::size_t allowed_shared_bytes(const void* kernel) {
  const auto known = shared_limits().find(kernel);
  return known == shared_limits().end() ? std::size_t{48} * 1024 : known->second;
}

/// The driver's functions for contexts. Here a context is its device's number.
void* driver_function(std::string_view name) {
  thread_local std::vector<int> pushed;
  const auto retain = +[](void** context, int device) {
    *context = std::bit_cast<void*>(std::intptr_t{device});
    return 0;
  };
  const auto release = +[](int /*device*/) { return 0; };
  const auto push = +[](void* context) {
    pushed.push_back(std::exchange(current_device(), std::bit_cast<std::intptr_t>(context)));
    return 0;
  };
  const auto pop = +[](void** /*context*/) {
    current_device() = pushed.back();
    pushed.pop_back();
    return 0;
  };
  if (name == "cuDevicePrimaryCtxRetain") return reinterpret_cast<void*>(retain);
  if (name == "cuDevicePrimaryCtxRelease") return reinterpret_cast<void*>(release);
  if (name == "cuCtxPushCurrent") return reinterpret_cast<void*>(push);
  return name == "cuCtxPopCurrent" ? reinterpret_cast<void*>(pop) : nullptr;
}

struct Graph {
  std::shared_ptr<const std::vector<Work>> work;
  int device = 0;
};

}  // namespace

cudaError_t launch(const Kernel& kernel, dim3 grid, dim3 block, void** arguments,
                   std::size_t dynamic_shared_bytes, cudaStream_t stream) {
  return runtime_call([&] {
    if (block.y != 1 || block.z != 1) violation("the harness knows only blocks of one dimension");
    if (dynamic_shared_bytes > allowed_shared_bytes(kernel.function))
      violation_at(kernel.function, "the kernel has not been allowed so much shared memory");
    if (block.x < 1 || block.x > kMostThreads || grid.x < 1 || grid.x > INT32_MAX || grid.y < 1 ||
        grid.y > UINT16_MAX || grid.z < 1 || grid.z > UINT16_MAX) {
      violation_at(kernel.function, "no GPU launches %u by %u by %u blocks of %u threads", grid.x,
                   grid.y, grid.z, block.x);
    }
    KernelCall call = {kernel, grid, block, {}, current_device(), dynamic_shared_bytes};
    std::size_t bytes = 0;
    for (int number = 0; number < kernel.argument_count; ++number) {
      const char* value = static_cast<char*>(arguments[number]);
      call.arguments.emplace_back(value, value + kernel.argument_bytes[number]);
      bytes += kernel.argument_bytes[number];
    }
    if (bytes > kMostArgumentBytes) violation_at(kernel.function, "the arguments are too large");
    ++counters().kernel_launches;
    return enqueue_on_device(stream, [call = std::move(call)] { run_kernel(call); });
  });
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
    case cudaErrorStreamCaptureImplicit:
      return "operation not permitted when stream is capturing";
    default:
      return "unknown error";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = settings().devices;
  return runtime_call([] { return cudaSuccess; });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] {
    *device = current_device();
    return cudaSuccess;
  });
}

cudaError_t cudaInitDevice(int device, unsigned /*device_flags*/, unsigned /*flags*/) {
  return runtime_call([&] {
    if (device < 0 || device >= settings().devices) return cudaErrorInvalidDevice;
    counters().devices_with_contexts |= 1U << device;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  const cudaError_t status = cudaInitDevice(device, 0, 0);
  if (status == cudaSuccess) current_device() = device;
  return status;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  return runtime_call([&] {
    *function = driver_function(name);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call([&] {
    if (device < 0 || device >= settings().devices) return cudaErrorInvalidDevice;
    const std::map<cudaDeviceAttr, int> known = {
        {cudaDevAttrMultiProcessorCount, settings().multiprocessors},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, kMostSharedBytes},
        {cudaDevAttrComputeCapabilityMajor, settings().capability / 10},
        {cudaDevAttrComputeCapabilityMinor, settings().capability % 10}};
    if (!known.contains(attribute))
      violation("the harness does not know attribute %d of a device", attribute);
    *value = known.at(attribute);
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return runtime_call([&] {
    *attributes = {};
    attributes->ptxVersion = settings().capability;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return runtime_call([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      violation("the harness does not know attribute %d of a kernel", attribute);
    if (value > kMostSharedBytes) return cudaErrorInvalidValue;
    std::size_t& limit = shared_limits()[kernel];
    if (std::cmp_less(value, limit))
      violation_at(kernel, "its shared memory is cut, while another thread may be launching it");
    limit = value;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return irrevocable_call([] {
    const cudaError_t status = check_device_wait();
    if (status == cudaSuccess) finish_device(current_device());
    return status;
  });
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return allocate_call(address, bytes, current_device());
}
cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return allocate_call(address, bytes, kHost);
}
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate_call(address, bytes, kHost);
}
cudaError_t cudaFree(void* address) { return free_call(address, false); }
cudaError_t cudaFreeHost(void* address) { return free_call(address, true); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return runtime_call([&] {
    *attributes = {};
    attributes->device = cudaInvalidDeviceId;
    if (const Allocation* allocation = allocation_at(address)) {
      const bool is_on_host = allocation->device == kHost;
      attributes->type = is_on_host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
      attributes->device = is_on_host ? current_device() : allocation->device;
      attributes->devicePointer = const_cast<void*>(address);
      attributes->hostPointer = is_on_host ? const_cast<void*>(address) : nullptr;
    }
    return cudaSuccess;
  });
}

// Pageable memory "might" be copied before this returns, so here it never is.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call([&] {
    if (bytes == 0) return cudaSuccess;
    check_copy(to, from, bytes, kind);
    return enqueue(stream_of(stream), copy_work(to, from, bytes));
  });
}

// The host does not wait for a copy within the device, nor for pageable memory to get further than
// a staging buffer.
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return runtime_call([&] {
    if (bytes == 0) return cudaSuccess;
    check_copy(to, from, bytes, kind);
    Stream& stream = stream_of(nullptr);
    if (is_on_device(to) && allocation_at(from) == nullptr) {
      if (const cudaError_t status = synchronize(stream)) return status;
      return enqueue(stream, [to, staged = std::string(static_cast<const char*>(from), bytes)] {
        std::memcpy(to, staged.data(), staged.size());
      });
    }
    if (const cudaError_t status = enqueue(stream, copy_work(to, from, bytes))) return status;
    return is_on_device(to) && is_on_device(from) ? cudaSuccess : synchronize(stream);
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return runtime_call([&] {
    require_device_range("the target of a memset", address, bytes, current_device());
    return enqueue_on_device(stream, [=] { std::memset(address, value, bytes); });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call([&] {
    *stream = create_stream(flags != cudaStreamNonBlocking);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = enter();
  use_context();
  stream_of(stream).capture.reset();
  remove_object(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return irrevocable_call([&] { return synchronize(stream_of(stream)); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return runtime_call([&] {
    const Stream& stream = stream_of(handle);
    if (depends_on_capture(stream)) return cudaErrorStreamCaptureImplicit;
    *status = !stream.capture                  ? cudaStreamCaptureStatusNone
              : stream.capture->is_invalidated ? cudaStreamCaptureStatusInvalidated
                                               : cudaStreamCaptureStatusActive;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call([&] {
    Stream& stream = stream_of(handle);
    if (stream.is_legacy) return cudaErrorStreamCaptureUnsupported;
    if (stream.capture) return cudaErrorIllegalState;
    stream.capture = Capture{mode, std::this_thread::get_id(), {}};
    ++counters().captures;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const auto lock = enter();
  Stream& stream = stream_of(handle);
  std::optional<Capture> capture = std::exchange(stream.capture, std::nullopt);
  *graph = nullptr;
  return runtime_call([&] {
    if (!capture) return cudaErrorIllegalState;
    if (capture->mode != cudaStreamCaptureModeRelaxed &&
        capture->thread != std::this_thread::get_id()) {
      return cudaErrorStreamCaptureWrongThread;
    }
    if (capture->is_invalidated) return cudaErrorStreamCaptureInvalidated;
    *graph = reinterpret_cast<cudaGraph_t>(create(
        Graph{std::make_shared<const std::vector<Work>>(std::move(capture->work)), stream.device}));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return runtime_call([&] {
    *executable = reinterpret_cast<cudaGraphExec_t>(create(object_of<Graph>(graph)));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call([&] {
    require_object(executable);
    return stream_of(stream).capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return runtime_call([&] {
    const Graph& graph = object_of<Graph>(executable);
    Stream& stream = stream_of(handle);
    if (stream.device != graph.device) violation("a graph is launched on another device");
    if (stream.capture) {
      stream.capture->is_invalidated = true;
      return cudaErrorStreamCaptureUnsupported;
    }
    ++counters().graph_launches;
    return enqueue(stream, [all = graph.work] {
      for (const Work& work : *all) work();
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  destroy<Graph>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const auto lock = enter();
  use_context();
  destroy<Graph>(executable);
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming)
