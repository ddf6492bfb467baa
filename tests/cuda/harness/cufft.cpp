// Stand-ins for cuFFT's dense transforms of one dimension, over the CPU's own.
#include <cufftXt.h>
#include <ingot/fourier.h>

#include <cstring>
#include <map>
#include <vector>

#include "calls.h"
#include "memory.h"
#include "streams.h"
#include "violation.h"

namespace emulator {
namespace {

struct FourierPlan {
  cufftType type = CUFFT_C2C;
  long long length = 0, rows = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

constexpr std::size_t kWorkspaceBytes = 512;

/// Never destroyed, since the program's static objects may release handles at exit.
std::map<cufftHandle, FourierPlan*>& plans() {
  static auto* const plans = new std::map<cufftHandle, FourierPlan*>();
  return *plans;
}

FourierPlan& plan_of(cufftHandle handle) { return object_of<FourierPlan>(plans()[handle]); }

template <typename Body>
cufftResult fourier_call(Body body) {
  return counted_call(CUFFT_INTERNAL_ERROR, [&] {
    body();
    return CUFFT_SUCCESS;
  });
}

template <typename Real>
void transform(const FourierPlan& plan, void* input, void* output, bool is_inverse, int device) {
  using ingot::FourierKind;
  const bool from_real = plan.type == CUFFT_R2C || plan.type == CUFFT_D2Z;
  const bool to_real = plan.type == CUFFT_C2R || plan.type == CUFFT_Z2D;
  const auto bytes = [&](bool is_real, bool is_half) -> std::size_t {
    return plan.rows * (is_real ? plan.length : 2 * (is_half ? plan.length / 2 + 1 : plan.length)) *
           sizeof(Real);
  };
  require_device_range("cuFFT's input", input, bytes(from_real, to_real), device);
  require_device_range("cuFFT's output", output, bytes(to_real, from_real), device);
  require_device_range("cuFFT's workspace", plan.workspace, kWorkspaceBytes, device);
  ingot::Fourier<Real> arguments;
  arguments.kind = from_real ? FourierKind::kFromReal
                   : to_real ? FourierKind::kToReal
                             : FourierKind::kComplex;
  const ingot::FourierSizes sizes(arguments.kind, plan.length);
  std::vector<ingot::Complex<Real>> work(
      sizes.table() + sizes.row() * std::min<ingot::Index>(plan.rows + 16, sizes.kRowsAtOnce));
  arguments = {arguments.kind,
               to_real || (!from_real && is_inverse),
               plan.rows,
               plan.length,
               1,
               1,
               input,
               output,
               work.data()};
  ingot::Context alone(nullptr, nullptr);
  ingot::fourier_transform(alone, arguments);
  if (to_real) std::memset(input, kPoison, bytes(false, true));
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)

cufftResult cufftCreate(cufftHandle* handle) {
  return fourier_call([&] {
    *handle = static_cast<cufftHandle>(plans().size()) + 1;
    plans()[*handle] = create<FourierPlan>();
  });
}

cufftResult cufftDestroy(cufftHandle handle) {
  const auto lock = enter();
  finish_device(current_device());
  destroy<FourierPlan>(std::exchange(plans()[handle], nullptr));
  return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int /*allocates*/) {
  return fourier_call([&] { plan_of(handle); });
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* lengths,
                                long long* input_sizes, long long /*input_stride*/,
                                long long /*input_distance*/, long long* output_sizes,
                                long long /*output_stride*/, long long /*output_distance*/,
                                cufftType type, long long rows, size_t* workspace_bytes) {
  return fourier_call([&] {
    if (rank != 1 || input_sizes != nullptr || output_sizes != nullptr)
      violation("the harness knows only dense transforms of one dimension");
    if (lengths[0] < 1 || rows < 1) violation("cuFFT: a transform is empty");
    plan_of(handle) = {type, lengths[0], rows};
    *workspace_bytes = kWorkspaceBytes;
  });
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return fourier_call([&] { plan_of(handle).stream = stream; });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* workspace) {
  return fourier_call([&] { plan_of(handle).workspace = workspace; });
}

cufftResult cufftXtExec(cufftHandle handle, void* input, void* output, int direction) {
  return counted_call(CUFFT_EXEC_FAILED, [&] {
    const FourierPlan plan = plan_of(handle);
    const bool is_double =
        plan.type == CUFFT_Z2Z || plan.type == CUFFT_D2Z || plan.type == CUFFT_Z2D;
    const auto work = [=, device = current_device()] {
      plan_of(handle);  // A graph must not outlive the plan's tables.
      (is_double ? transform<double> : transform<float>)(plan, input, output,
                                                         direction == CUFFT_INVERSE, device);
    };
    return enqueue_on_device(plan.stream, work) == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
  });
}

// NOLINTEND(readability-identifier-naming)
