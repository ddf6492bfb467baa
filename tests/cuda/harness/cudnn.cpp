// Stand-ins for cuDNN's forward convolution. What its manual calls a bad parameter is a violation
// here and not a status, which a caller's fallback could hide.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "calls.h"
#include "memory.h"
#include "numbers.h"
#include "streams.h"
#include "violation.h"

namespace emulator {
namespace {

using Index = std::int64_t;

void require(bool condition, const char* rule) {
  if (!condition) violation("cuDNN: %s", rule);
}

struct Handle {
  int device = 0;
  cudaStream_t stream = nullptr;
};

/// Batch, channel, depth, height and width, whatever the layout. With rank 4, the depth is 1.
struct Tensor {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int rank = 0;
  std::array<Index, 5> sizes = {1, 1, 1, 1, 1}, strides = {};

  void describe(cudnnDataType_t new_type, int new_rank, const int* new_sizes) {
    require(new_rank == 4 || new_rank == 5, "a convolution's tensors have 4 or 5 dimensions");
    *this = {new_type, new_rank};
    for (int axis = 0; axis < rank; ++axis) {
      require(new_sizes[axis] > 0, "a size is not positive");
      sizes[place_of(axis)] = new_sizes[axis];
    }
  }

  int place_of(int axis) const { return axis < 2 ? axis : axis + 5 - rank; }
  Index positions() const { return sizes[2] * sizes[3] * sizes[4]; }

  std::array<Index, 3> coordinates(Index position) const {
    return {position / sizes[4] / sizes[3], position / sizes[4] % sizes[3], position % sizes[4]};
  }
  Index at(Index item, Index channel, const std::array<Index, 3>& place) const {
    return item * strides[0] + channel * strides[1] + place[0] * strides[2] +
           place[1] * strides[3] + place[2] * strides[4];
  }
  Index extent() const { return at(sizes[0] - 1, sizes[1] - 1, coordinates(positions() - 1)) + 1; }
};

struct Filter : Tensor {};

struct Operation {
  int axes = 0, groups = 1;
  std::array<Index, 3> padding = {}, stride = {1, 1, 1}, dilation = {1, 1, 1};
  bool flips_filter = false;
  cudnnDataType_t compute = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

Type type_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return Type::kHalf;
  if (type == CUDNN_DATA_BFLOAT16) return Type::kBFloat16;
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE, "the harness knows only floats");
  return type == CUDNN_DATA_FLOAT ? Type::kFloat : Type::kDouble;
}

struct Problem {
  Tensor input, filter, result;
  Operation operation;

  Problem(cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
          cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y)
      : input(object_of<Tensor>(x)),
        filter(object_of<Filter>(w)),
        result(object_of<Tensor>(y)),
        operation(object_of<Operation>(convolution)) {
    require(object_of<Handle>(handle).device == current_device(), "the handle is another device's");
    require(
        input.rank == operation.axes + 2 && filter.rank == input.rank && result.rank == input.rank,
        "the numbers of dimensions disagree");
    require(input.type == filter.type && input.type == result.type, "the types differ");
    require(operation.compute == (input.type == CUDNN_DATA_DOUBLE ? input.type : CUDNN_DATA_FLOAT),
            "the compute type does not suit the tensors");
    require(input.sizes[0] == result.sizes[0] && filter.sizes[0] == result.sizes[1] &&
                filter.sizes[1] * operation.groups == input.sizes[1] &&
                filter.sizes[0] % operation.groups == 0,
            "the batches or channels disagree");
    for (int axis = 0; axis < 3; ++axis) {
      const Index last_start = input.sizes[2 + axis] + 2 * operation.padding[axis] -
                               ((filter.sizes[2 + axis] - 1) * operation.dilation[axis] + 1);
      require(last_start >= 0 && result.sizes[2 + axis] == 1 + last_start / operation.stride[axis],
              "the result has the wrong size");
    }
  }

  /// Only CUDNN_FMA_MATH keeps float32 from being rounded.
  bool uses_tf32() const {
    return input.type == CUDNN_DATA_FLOAT && operation.math != CUDNN_FMA_MATH;
  }

  /// The two forms of implicit GEMM are the ones that take every layout and window.
  static bool supports(cudnnConvolutionFwdAlgo_t algorithm) {
    return settings().has_algorithms &&
           (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
            algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM ||
            is_winograd(algorithm));
  }
  static bool is_winograd(cudnnConvolutionFwdAlgo_t algorithm) {
    return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD ||
           algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
  }

  std::size_t workspace_bytes(cudnnConvolutionFwdAlgo_t algorithm) const {
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM) return 0;
    return result.positions() * filter.positions() * sizeof(int);
  }
};

struct Convolution {
  Problem problem;
  double alpha, beta;
  const void *input, *filter;
  void *result, *workspace;
  std::size_t workspace_bytes;
  int device;

  Type stored_type() const { return type_of(problem.input.type); }
  Type operand_type() const { return problem.uses_tf32() ? Type::kTensorFloat : stored_type(); }

  void check_memory() const {
    const std::size_t element_bytes = size_of(stored_type());
    const auto check = [&](const char* what, const void* data, const Tensor& tensor) {
      require_device_range(what, data, tensor.extent() * element_bytes, device);
      require(reinterpret_cast<std::uintptr_t>(data) % element_bytes == 0, "misaligned data");
      const auto *first = static_cast<const char*>(data), *written = static_cast<char*>(result);
      require(&tensor == &problem.result || first + tensor.extent() * element_bytes <= written ||
                  written + problem.result.extent() * element_bytes <= first,
              "the result overlaps an operand");
    };
    check("cuDNN's input", input, problem.input);
    check("cuDNN's filter", filter, problem.filter);
    check("cuDNN's result", result, problem.result);
    require_device_range("cuDNN's workspace", workspace, workspace_bytes, device);
  }

  /// A row for each tap and input channel of the group, and a column for each of its outputs.
  std::vector<double> weights_of(Index group) const {
    const Tensor& shape = problem.filter;
    const Index outputs = shape.sizes[0] / problem.operation.groups, taps = shape.positions();
    std::vector<double> weights;
    for (Index tap = 0; tap < taps; ++tap) {
      const auto place = shape.coordinates(problem.operation.flips_filter ? taps - 1 - tap : tap);
      for (Index channel = 0; channel < shape.sizes[1]; ++channel) {
        for (Index output = group * outputs; output < (group + 1) * outputs; ++output) {
          weights.push_back(load(operand_type(), filter, shape.at(output, channel, place)));
        }
      }
    }
    return weights;
  }

  /// A row for each position of the result.
  std::vector<double> patches_of(Index item, Index group) const {
    const Operation& window = problem.operation;
    const Index channels = problem.filter.sizes[1];
    const Type type = operand_type();
    std::vector<double> patches;
    for (Index position = 0; position < problem.result.positions(); ++position) {
      for (Index tap = 0; tap < problem.filter.positions(); ++tap) {
        auto place = problem.result.coordinates(position);
        const auto offset = problem.filter.coordinates(tap);
        bool is_inside = true;
        for (int axis = 0; axis < 3; ++axis) {
          place[axis] = place[axis] * window.stride[axis] + offset[axis] * window.dilation[axis] -
                        window.padding[axis];
          is_inside &= place[axis] >= 0 && place[axis] < problem.input.sizes[2 + axis];
        }
        for (Index channel = group * channels; channel < (group + 1) * channels; ++channel) {
          patches.push_back(is_inside ? load(type, input, problem.input.at(item, channel, place))
                                      : 0);
        }
      }
    }
    return patches;
  }

  void run_group(Index group) const {
    const Tensor& shape = problem.result;
    const Index outputs = shape.sizes[1] / problem.operation.groups;
    const Type type = stored_type();
    const std::vector<double> weights = weights_of(group);
    for (Index item = 0; item < shape.sizes[0]; ++item) {
      const std::vector<double> sums =
          multiply(patches_of(item, group), weights, shape.positions(),
                   static_cast<Index>(weights.size()) / outputs, outputs);
      for (Index position = 0; position < shape.positions(); ++position) {
        const auto place = shape.coordinates(position);
        for (Index output = 0; output < outputs; ++output) {
          const Index index = shape.at(item, group * outputs + output, place);
          const double old = beta == 0 ? 0 : beta * load(type, result, index);
          store(type, result, index, alpha * sums[position * outputs + output] + old);
        }
      }
    }
  }

  void operator()() const {
    check_memory();  // Again, since a graph may outlive it.
    if (workspace_bytes > 0) std::memset(workspace, kPoison, workspace_bytes);
    for (Index group = 0; group < problem.operation.groups; ++group) run_group(group);
  }
};

template <typename Body>
cudnnStatus_t library_call(Body body) {
  return counted_call(CUDNN_STATUS_INTERNAL_ERROR, [&] {
    body();
    return CUDNN_STATUS_SUCCESS;
  });
}

template <typename Handle, typename Object>
cudnnStatus_t create_call(Handle* handle, Object value) {
  return library_call([&] { *handle = reinterpret_cast<Handle>(create(value)); });
}

template <typename Object>
cudnnStatus_t destroy_call(void* handle) {
  destroy<Object>(handle);
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_SUCCESS ? "CUDNN_STATUS_SUCCESS" : "CUDNN_STATUS_INTERNAL_ERROR";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const auto lock = enter();
  if (check_unsafe_call() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  return create_call(handle, Handle{current_device()});
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return create_call(tensor, Tensor());
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  return create_call(filter, Filter());
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* operation) {
  return create_call(operation, Operation());
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy_call<Handle>(handle); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return destroy_call<Tensor>(tensor);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return destroy_call<Filter>(filter);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t operation) {
  return destroy_call<Operation>(operation);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return library_call([&] { object_of<Handle>(handle).stream = stream; });
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t handle, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  return library_call([&] {
    auto& tensor = object_of<Tensor>(handle);
    tensor.describe(type, rank, sizes);
    for (int axis = 0; axis < rank; ++axis) {
      require(strides[axis] > 0, "a stride is not positive");
      tensor.strides[tensor.place_of(axis)] = strides[axis];
    }
    require(tensor.extent() <= std::numeric_limits<int>::max(), "a tensor exceeds 2 Gi elements");
  });
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t handle, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
  return library_call([&] {
    auto& filter = object_of<Filter>(handle);
    filter.describe(type, rank, sizes);
    require(format != CUDNN_TENSOR_NCHW_VECT_C, "the harness knows no vectorized layout");
    Index stride = 1;
    for (const int axis :
         format == CUDNN_TENSOR_NHWC ? std::array{1, 4, 3, 2, 0} : std::array{4, 3, 2, 1, 0}) {
      filter.strides[axis] = stride;
      stride *= filter.sizes[axis];
    }
  });
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t handle, int axes,
                                              const int padding[], const int stride[],
                                              const int dilation[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  return library_call([&] {
    require(axes == 2 || axes == 3, "a convolution has 2 or 3 spatial axes");
    auto& operation = object_of<Operation>(handle);
    operation.axes = axes;
    operation.flips_filter = mode == CUDNN_CONVOLUTION;
    operation.compute = compute;
    for (int axis = 0; axis < axes; ++axis) {
      require(padding[axis] >= 0 && stride[axis] > 0 && dilation[axis] > 0, "a window is invalid");
      operation.padding[axis + 3 - axes] = padding[axis];
      operation.stride[axis + 3 - axes] = stride[axis];
      operation.dilation[axis + 3 - axes] = dilation[axis];
    }
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t handle, int groups) {
  require(groups > 0, "the number of groups is not positive");
  return library_call([&] { object_of<Operation>(handle).groups = groups; });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t handle,
                                          cudnnMathType_t math) {
  return library_call([&] { object_of<Operation>(handle).math = math; });
}

// The list starts with algorithms that do not apply, and suggests a math type that allows TF32.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t operation, cudnnTensorDescriptor_t y, int wanted, int* count,
    cudnnConvolutionFwdAlgoPerf_t* results) {
  return library_call([&] {
    const Problem problem(handle, x, w, operation, y);
    require(wanted > 0, "no algorithm is asked for");
    *count = std::min<int>(wanted, CUDNN_CONVOLUTION_FWD_ALGO_COUNT);
    for (int number = 0; number < *count; ++number) {
      cudnnConvolutionFwdAlgoPerf_t& result = results[number] = {};
      result.algo = static_cast<cudnnConvolutionFwdAlgo_t>(*count - 1 - number);
      result.status =
          Problem::supports(result.algo) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
      result.memory = problem.workspace_bytes(result.algo);
      result.determinism = CUDNN_DETERMINISTIC;
      result.mathType = CUDNN_DEFAULT_MATH;
    }
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t operation, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  if (!Problem::supports(algorithm)) return CUDNN_STATUS_NOT_SUPPORTED;
  return library_call(
      [&] { *bytes = Problem(handle, x, w, operation, y).workspace_bytes(algorithm); });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* input,
                                      cudnnFilterDescriptor_t w, const void* filter,
                                      cudnnConvolutionDescriptor_t operation,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* result) {
  return counted_call(CUDNN_STATUS_EXECUTION_FAILED, [&] {
    const Problem problem(handle, x, w, operation, y);
    if (!Problem::supports(algorithm)) return CUDNN_STATUS_NOT_SUPPORTED;
    require(!Problem::is_winograd(algorithm), "Winograd's algorithm would spread a NaN");
    require(workspace_bytes >= problem.workspace_bytes(algorithm), "the workspace is too small");
    const Type scale = type_of(problem.operation.compute);
    const Convolution convolution = {
        problem,   load(scale, alpha, 0), load(scale, beta, 0), input, filter, result,
        workspace, workspace_bytes,       current_device()};
    convolution.check_memory();
    counters().tf32_calls += problem.uses_tf32();
    const cudaError_t status = enqueue_on_device(object_of<Handle>(handle).stream, convolution);
    return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
  });
}

// NOLINTEND(readability-identifier-naming)
