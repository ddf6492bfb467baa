// Picks the device that CUDA's calls act on.
#ifndef INGOT_CUDA_CURRENT_DEVICE_H
#define INGOT_CUDA_CURRENT_DEVICE_H

#include <ingot/cuda/status.h>
#include <ingot/function_ref.h>

namespace ingot::INGOT_ABI::cuda {

/// The driver's functions for a thread's stack of contexts. Asking the runtime for them spares a
/// program the driver's library, which the machine that builds it may lack.
struct ContextStack {
  int (*retain_primary)(void** context, int device) = nullptr;
  int (*release_primary)(int device) = nullptr;
  int (*push)(void* context) = nullptr;
  int (*pop)(void** context) = nullptr;

  Error find() {
    if (Error error = find("cuDevicePrimaryCtxRetain", retain_primary)) return error;
    if (Error error = find("cuDevicePrimaryCtxRelease", release_primary)) return error;
    if (Error error = find("cuCtxPushCurrent", push)) return error;
    return find("cuCtxPopCurrent", pop);
  }

  template <typename Function>
  static Error find(const char* name, Function*& function) {
    void* address = nullptr;
#if CUDART_VERSION >= 12050
    const cudaError_t status =
        cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault);
#else
    const cudaError_t status = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault);
#endif
    function = reinterpret_cast<Function*>(address);
    const bool is_missing = status == cudaSuccess && address == nullptr;
    return check(is_missing ? cudaErrorInsufficientDriver : status, "reach the driver");
  }
};

/// Returning by cudaSetDevice would make a context, of some hundred megabytes, on the thread's
/// device. That is device 0 for every thread that has never chosen one.
inline Error in_context_of(int device, FunctionRef<Error()> work) {
  // From here on the runtime holds the context too, so that it outlives the release below.
  const cudaError_t status = cudaInitDevice(device, 0, 0);
  if (status == cudaErrorInvalidDevice) {
    clear_last_error();
    return Error::make(ErrorCode::kDevice, "there is no CUDA device %d", device);
  }
  if (Error error = check(status, "select the device")) return error;
  ContextStack stack;
  if (Error error = stack.find()) return error;
  const auto refusal = [&] {
    return Error::make(ErrorCode::kDevice, "CUDA cannot select device %d", device);
  };
  void* context = nullptr;
  if (stack.retain_primary(&context, device) != 0) return refusal();
  const bool is_pushed = stack.push(context) == 0;
  const Error outcome = is_pushed ? work() : refusal();
  if (is_pushed) stack.pop(&context);
  stack.release_primary(device);
  return outcome;
}

/// Runs `work` with `device` current, and leaves the thread the device that it had.
inline Error on_device(int device, FunctionRef<Error()> work) {
  int current = 0;
  if (Error error = check(cudaGetDevice(&current), "find a device")) return error;
  return current == device ? work() : in_context_of(device, work);
}

/// Runs `release` in any case, and if it can on `device`, since even freeing makes a context.
inline void release_on(int device, FunctionRef<void()> release) {
  bool is_done = false;
  static_cast<void>(on_device(device, [&] {
    release();
    is_done = true;
    return Error();
  }));
  if (!is_done) release();
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
