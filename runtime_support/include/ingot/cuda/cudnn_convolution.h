// One convolution by cuDNN, with a cache of the algorithms that it chose.
#ifndef INGOT_CUDA_CUDNN_CONVOLUTION_H
#define INGOT_CUDA_CUDNN_CONVOLUTION_H

#include <cudnn.h>
#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cuda/cache.h>
#include <ingot/cuda/cudnn_status.h>
#include <ingot/cuda/frame.h>

#include <cstdint>
#include <utility>

namespace ingot::INGOT_ABI::cuda {

struct ConvolutionShape {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};              ///< Padding is the same on both sides.

  Index input_elements_per_image() const {
    return depth.input * height.input * width.input * input_channels;
  }
  Index output_elements_per_image() const {
    return depth.output * height.output * width.output * output_channels;
  }
};

struct CudnnConvolution {
  ConvolutionShape shape;
  cudnnDataType_t type;
  const void* input;
  const void* weight;
  void* result;

  /// cuDNN takes no empty tensor, counts in ints, and derives the size of the result itself.
  bool is_valid() const {
    const auto fits = [](Index count) { return count > 0 && count <= INT32_MAX; };
    Index weights = shape.output_channels * (shape.input_channels / shape.groups);
    for (const Window& axis : {shape.depth, shape.height, shape.width}) {
      const Index padded = axis.input + 2 * axis.padding;
      const Index last_start = padded - (axis.kernel - 1) * axis.dilation - 1;
      if (!fits(padded) || !fits(axis.stride) || !fits(axis.dilation) || axis.padding < 0 ||
          last_start < 0 || axis.output != last_start / axis.stride + 1) {
        return false;
      }
      weights *= axis.kernel;
    }
    // Its heuristic is not told the addresses, and its tensor-core kernels load 16 bytes at a time.
    return fits(weights) && fits(shape.batch * shape.input_elements_per_image()) &&
           fits(shape.batch * shape.output_elements_per_image()) && is_aligned(input, 16) &&
           is_aligned(weight, 16) && is_aligned(result, 16);
  }
};

/// Host memory only, so a graph does not depend on it.
struct CudnnPlan {
  Owned<cudnnTensorDescriptor_t> input, result;
  Owned<cudnnFilterDescriptor_t> weight;
  Owned<cudnnConvolutionDescriptor_t> operation;
  cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  std::size_t workspace_bytes = 0;
  bool has_algorithm = false;
};

/// What a queue keeps for cuDNN.
class Cudnn {
 public:
  Error open() { return check(cudnnCreate(handle_.receive<cudnnDestroy>()), "start"); }

  /// False if there is no algorithm for the convolution, which is then not enqueued.
  Result<bool> convolve(Frame& call, const CudnnConvolution& c) {
    // Before anything else, since the stream that the handle had may be gone.
    if (Error error = check(cudnnSetStream(handle_.get(), call.stream()), "use the stream")) {
      return error;
    }
    const Result<CudnnPlan*> found = find_plan(c, call.queue().allows_tf32());
    if (!found) return found.error();
    CudnnPlan& plan = **found;
    if (!plan.has_algorithm) return false;
    void* workspace = call.scratch<std::byte>(static_cast<Index>(plan.workspace_bytes));
    if (call.has_failed()) return call.failure();
    // Alpha and beta are doubles for double tensors, and floats for all others.
    const double doubles[] = {0, 1};
    const float floats[] = {0, 1};
    const auto number = [&](int value) -> const void* {
      if (c.type == CUDNN_DATA_DOUBLE) return &doubles[value];
      return &floats[value];
    };
    const cudnnStatus_t status = cudnnConvolutionForward(
        handle_.get(), number(1), plan.input.get(), c.input, plan.weight.get(), c.weight,
        plan.operation.get(), plan.algorithm, workspace, plan.workspace_bytes, number(0),
        plan.result.get(), c.result);
    plan.has_algorithm = !is_unsupported(status);
    if (!plan.has_algorithm) return false;
    if (Error error = check(status, "convolve")) return error;
    return true;
  }

 private:
  /// An algorithm that wants more is passed over; implicit GEMM needs little or none.
  static constexpr std::size_t kMaxWorkspaceBytes = std::size_t{1} << 30;
  static constexpr int kMaxPlans = 256;

  /// The sizes of a convolution in cuDNN's order, which is batch, channel, then space whatever the
  /// layout. It takes two or three spatial axes, and has more algorithms for two.
  struct Sizes {
    int axes = 0;
    int input[5] = {}, result[5] = {}, weight[5] = {};
    int padding[3] = {}, stride[3] = {}, dilation[3] = {};

    explicit Sizes(const ConvolutionShape& shape) {
      input[0] = result[0] = static_cast<int>(shape.batch);
      input[1] = static_cast<int>(shape.input_channels);
      result[1] = weight[0] = static_cast<int>(shape.output_channels);
      weight[1] = static_cast<int>(shape.input_channels / shape.groups);
      if (shape.depth.input > 1 || shape.depth.padding > 0) add(shape.depth);
      add(shape.height);
      add(shape.width);
    }

    void add(const Window& axis) {
      input[2 + axes] = static_cast<int>(axis.input);
      result[2 + axes] = static_cast<int>(axis.output);
      weight[2 + axes] = static_cast<int>(axis.kernel);
      padding[axes] = static_cast<int>(axis.padding);
      stride[axes] = static_cast<int>(axis.stride);
      dilation[axes++] = static_cast<int>(axis.dilation);
    }
  };

  static bool is_unsupported(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  }

  Result<CudnnPlan*> find_plan(const CudnnConvolution& c, bool allows_tf32) {
    const Window &d = c.shape.depth, &h = c.shape.height, &w = c.shape.width;
    // clang-format off
    const Key key = {
        c.shape.input_channels, c.shape.output_channels, c.shape.batch, c.shape.groups, c.type,
        w.input, w.kernel, w.stride, w.padding, w.dilation,
        h.input, h.kernel, h.stride, h.padding, h.dilation,
        d.input, d.kernel, d.stride, d.padding, d.dilation};
    // clang-format on
    if (CudnnPlan* known = plans_.find(key)) return known;
    // CUDNN_DEFAULT_MATH lets float32 run as TF32; only CUDNN_FMA_MATH rules that out.
    const bool is_narrow = c.type == CUDNN_DATA_HALF || c.type == CUDNN_DATA_BFLOAT16;
    const bool is_strict = c.type == CUDNN_DATA_FLOAT && !allows_tf32;
    const cudnnMathType_t math = is_strict   ? CUDNN_FMA_MATH
                                 : is_narrow ? CUDNN_TENSOR_OP_MATH
                                             : CUDNN_DEFAULT_MATH;
    CudnnPlan plan;
    cudnnStatus_t status = describe(plan, c, math);
    if (status == CUDNN_STATUS_SUCCESS) status = choose_algorithm(plan, math);
    if (Error error = is_unsupported(status) ? Error() : check(status, "plan a convolution")) {
      return error;
    }
    return plans_.insert(key, std::move(plan));
  }

  static cudnnStatus_t describe_channels_last(Owned<cudnnTensorDescriptor_t>& tensor,
                                              cudnnDataType_t type, int rank, const int* sizes) {
    int strides[5] = {0, 1};
    int stride = sizes[1];
    for (int axis = rank - 1; axis >= 2; stride *= sizes[axis--]) strides[axis] = stride;
    strides[0] = stride;
    const cudnnStatus_t status =
        cudnnCreateTensorDescriptor(tensor.receive<cudnnDestroyTensorDescriptor>());
    if (status != CUDNN_STATUS_SUCCESS) return status;
    return cudnnSetTensorNdDescriptor(tensor.get(), type, rank, sizes, strides);
  }

  static cudnnStatus_t describe(CudnnPlan& plan, const CudnnConvolution& c, cudnnMathType_t math) {
    const Sizes sizes(c.shape);
    const int rank = 2 + sizes.axes;
    const cudnnDataType_t compute = c.type == CUDNN_DATA_DOUBLE ? c.type : CUDNN_DATA_FLOAT;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    const auto fails = [&](cudnnStatus_t outcome) {
      status = outcome;
      return status != CUDNN_STATUS_SUCCESS;
    };
    if (fails(describe_channels_last(plan.input, c.type, rank, sizes.input)) ||
        fails(describe_channels_last(plan.result, c.type, rank, sizes.result)) ||
        fails(cudnnCreateFilterDescriptor(plan.weight.receive<cudnnDestroyFilterDescriptor>())) ||
        fails(cudnnSetFilterNdDescriptor(plan.weight.get(), c.type, CUDNN_TENSOR_NHWC, rank,
                                         sizes.weight)) ||
        fails(cudnnCreateConvolutionDescriptor(
            plan.operation.receive<cudnnDestroyConvolutionDescriptor>())) ||
        fails(cudnnSetConvolutionNdDescriptor(plan.operation.get(), sizes.axes, sizes.padding,
                                              sizes.stride, sizes.dilation, CUDNN_CROSS_CORRELATION,
                                              compute)) ||
        fails(cudnnSetConvolutionGroupCount(plan.operation.get(),
                                            static_cast<int>(c.shape.groups)))) {
      return status;
    }
    return cudnnSetConvolutionMathType(plan.operation.get(), math);
  }

  static bool is_acceptable(const cudnnConvolutionFwdAlgoPerf_t& candidate) {
    // Fourier transforms spread a NaN or an outlier over the whole image, and Winograd's over a
    // tile.
    const bool is_inexact = candidate.algo == CUDNN_CONVOLUTION_FWD_ALGO_FFT ||
                            candidate.algo == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING ||
                            candidate.algo == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD ||
                            candidate.algo == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
    return candidate.status == CUDNN_STATUS_SUCCESS &&
           candidate.determinism == CUDNN_DETERMINISTIC && !is_inexact;
  }

  /// By the heuristic and not by timing, so that every run gives the same bits.
  cudnnStatus_t choose_algorithm(CudnnPlan& plan, cudnnMathType_t math) const {
    // Each algorithm may be listed twice: with tensor cores and without.
    constexpr int kMaxCandidates = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
    cudnnConvolutionFwdAlgoPerf_t candidates[kMaxCandidates] = {};
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionForwardAlgorithm_v7(
        handle_.get(), plan.input.get(), plan.weight.get(), plan.operation.get(), plan.result.get(),
        kMaxCandidates, &count, candidates);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    for (int i = 0; i < count && !plan.has_algorithm; ++i) {
      if (!is_acceptable(candidates[i])) continue;
      // A candidate comes with a math type. Only 16-bit tensors take it, since for the others it
      // could allow a narrower type than was asked for.
      if (math == CUDNN_TENSOR_OP_MATH) {
        status = cudnnSetConvolutionMathType(plan.operation.get(), candidates[i].mathType);
        if (status != CUDNN_STATUS_SUCCESS) return status;
      }
      plan.algorithm = candidates[i].algo;
      status = cudnnGetConvolutionForwardWorkspaceSize(
          handle_.get(), plan.input.get(), plan.weight.get(), plan.operation.get(),
          plan.result.get(), plan.algorithm, &plan.workspace_bytes);
      if (is_unsupported(status)) continue;
      if (status != CUDNN_STATUS_SUCCESS) return status;
      plan.has_algorithm = plan.workspace_bytes <= kMaxWorkspaceBytes;
    }
    return CUDNN_STATUS_SUCCESS;
  }

  Owned<cudnnHandle_t> handle_;
  Cache<CudnnPlan> plans_{kMaxPlans};
};

/// False if cuDNN cannot compute the convolution; true if that is enqueued or the call has failed.
inline bool convolve(Frame& call, const CudnnConvolution& convolution) {
  if (!convolution.is_valid()) return false;
  auto* cudnn = call.library<Cudnn>(Library::kConvolution);
  if (cudnn == nullptr) return true;
  const Result<bool> is_enqueued = cudnn->convolve(call, convolution);
  return !call.proceed(is_enqueued.error()) || *is_enqueued;
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
