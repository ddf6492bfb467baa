// The function of ingot/fourier.h on a device, through cuFFT.
#ifndef INGOT_CUDA_FOURIER_H
#define INGOT_CUDA_FOURIER_H

#include <cufft.h>
#include <cufftXt.h>
#include <ingot/cuda/cache.h>
#include <ingot/cuda/items.h>
#include <ingot/fourier.h>

#include <memory>
#include <type_traits>

namespace ingot::INGOT_ABI::cuda {

inline Error check(cufftResult status, const char* action) {
  if (status == CUFFT_SUCCESS) return {};
  clear_last_error();
  return Error::make(status == CUFFT_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
                     "cuFFT cannot %s: error %d", action, static_cast<int>(status));
}

/// What a queue keeps for cuFFT.
class Cufft {
 public:
  Error open() { return {}; }

  /// Of dense rows. One from complex to real may spoil `input`.
  Error transform(Frame& call, cufftType type, Index length, Index rows, bool is_inverse,
                  void* input, void* output) {
    const Key key = {type, length, rows};
    std::shared_ptr<Plan>* known = plans_.find(key);
    if (known == nullptr) {
      if (Error error = call.queue().refuse_first_use_if_captured()) return error;
      auto made = std::make_shared<Plan>();
      if (Error error = made->make(type, length, rows)) return error;
      known = plans_.insert(key, made);
    }
    const Plan& plan = **known;
    call.retain(*known);  // Its tables are in device memory.
    void* workspace = call.scratch<std::byte>(static_cast<Index>(plan.workspace_bytes));
    if (call.has_failed()) return call.failure();
    cufftResult status = cufftSetStream(plan.handle, call.stream());
    if (status == CUFFT_SUCCESS && workspace != nullptr)
      status = cufftSetWorkArea(plan.handle, workspace);
    if (status == CUFFT_SUCCESS)
      status = cufftXtExec(plan.handle, input, output, is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
    return check(status, "transform");
  }

 private:
  static constexpr int kMaxPlans = 64;

  struct Plan {
    cufftHandle handle = 0;
    bool is_made = false;
    std::size_t workspace_bytes = 0;

    Plan() = default;
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    ~Plan() {
      if (is_made) cufftDestroy(handle);
    }

    Error make(cufftType type, long long length, long long rows) {
      cufftResult status = cufftCreate(&handle);
      is_made = status == CUFFT_SUCCESS;
      if (status == CUFFT_SUCCESS) status = cufftSetAutoAllocation(handle, 0);
      if (status == CUFFT_SUCCESS) {
        status = cufftMakePlanMany64(handle, 1, &length, nullptr, 1, 0, nullptr, 1, 0, type, rows,
                                     &workspace_bytes);
      }
      return check(status, "plan a transform");
    }
  };

  Cache<std::shared_ptr<Plan>> plans_{kMaxPlans};
};

namespace {
namespace fourier_detail {

/// A dense [outer, length, inner] tensor, whose lines are to become rows or come from rows.
struct Lines {
  Index outer, length, inner;

  __device__ Index place_in_rows(Index at) const {
    return (at / inner / length * inner + at % inner) * length + at / inner % length;
  }
};

/// cuFFT leaves open what becomes of the imaginary parts that a real signal's spectrum lacks, and
/// PyTorch ignores them. `real_length` is that of such a signal, or zero.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    gather_rows(Lines lines, const T* input, T* rows, Index real_length, bool conjugates) {
  Items<>::for_each(lines.outer * lines.length * lines.inner, [&](Index at) {
    T value = input[at];
    if constexpr (!std::is_floating_point_v<T>) {
      const Index frequency = at / lines.inner % lines.length;
      if (real_length > 0 && (frequency == 0 || 2 * frequency == real_length)) value.imag = 0;
      if (conjugates) value.imag = -value.imag;
    }
    rows[lines.place_in_rows(at)] = value;
  });
}

template <typename T, typename Real>
__global__ void __launch_bounds__(kItemThreads)
    scatter_rows(Lines lines, const T* rows, T* output, Real scale, bool conjugates) {
  Items<>::for_each(lines.outer * lines.length * lines.inner, [&](Index at) {
    const T value = rows[lines.place_in_rows(at)];
    if constexpr (std::is_floating_point_v<T>) {
      output[at] = value * scale;
    } else {
      output[at] = T(value.real * scale, value.imag * (conjugates ? -scale : scale));
    }
  });
}

template <typename From, typename To, typename Real>
void transform(Frame& call, const Fourier<Real>& f, cufftType type) {
  const bool is_from_real = f.kind == FourierKind::kFromReal;
  const bool is_to_real = f.kind == FourierKind::kToReal;
  const Index rows = f.outer * f.inner, half = f.length / 2 + 1;
  const Lines from = {f.outer, is_to_real ? half : f.length, f.inner};
  const Lines to = {f.outer, is_from_real ? half : f.length, f.inner};
  // cuFFT's real transforms go one way only, and the other is that of the conjugate.
  const bool conjugates = is_from_real ? f.is_inverse : is_to_real && !f.is_inverse;
  const bool gathers = f.inner > 1 || is_to_real || !is_aligned(f.input, 2 * sizeof(Real));
  const bool scatters =
      f.inner > 1 || f.scale != 1 || conjugates || !is_aligned(f.output, 2 * sizeof(Real));
  Carver memory;
  const Index input_at = memory.add<From>(gathers ? rows * from.length : 0);
  const Index output_at = memory.add<To>(scatters ? rows * to.length : 0);
  auto* cufft = call.library<Cufft>(Library::kFourier);
  if (!memory.allocate(call)) return;
  From* input =
      gathers ? memory.at<From>(input_at) : static_cast<From*>(const_cast<void*>(f.input));
  To* output = scatters ? memory.at<To>(output_at) : static_cast<To*>(f.output);
  if (gathers) {
    call.launch(gather_rows<From>, Items<>::grid(rows * from.length), from,
                static_cast<const From*>(f.input), input, is_to_real ? f.length : 0, conjugates);
  }
  if (call.has_failed()) return;
  const bool is_inverse = is_to_real || (!is_from_real && f.is_inverse);
  call.proceed(cufft->transform(call, type, f.length, rows, is_inverse, input, output));
  if (scatters) {
    call.launch(scatter_rows<To, Real>, Items<>::grid(rows * to.length), to, output,
                static_cast<To*>(f.output), static_cast<Real>(f.scale), conjugates);
  }
}

}  // namespace fourier_detail

template <typename Real>
void fourier_transform(Frame& call, const Fourier<Real>& f) {
  using fourier_detail::transform;
  constexpr bool kIsDouble = std::is_same_v<Real, double>;
  if (f.outer * f.length * f.inner == 0) return;
  if (f.kind == FourierKind::kFromReal) {
    transform<Real, Complex<Real>>(call, f, kIsDouble ? CUFFT_D2Z : CUFFT_R2C);
  } else if (f.kind == FourierKind::kToReal) {
    transform<Complex<Real>, Real>(call, f, kIsDouble ? CUFFT_Z2D : CUFFT_C2R);
  } else {
    transform<Complex<Real>, Complex<Real>>(call, f, kIsDouble ? CUFFT_Z2Z : CUFFT_C2C);
  }
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
