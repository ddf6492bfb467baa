// Small programs, each right or else wrong in one way. Usage: planted_faults NAME right|wrong.
// The exit status is 0 if the answer is right, and 1 if it is not or a call fails.
#include <cublasLt.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

namespace {

constexpr int kThreads = 64;
using Values = std::vector<float>;

template <typename Status>
void check(Status status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call failed with status %d\n", static_cast<int>(status));
  std::exit(1);
}

/// 0, 1, 2 and so on, on the device.
float* counting(int count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  float* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(float)));
  check(cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  check(cudaDeviceSynchronize());
  return data;
}

float element(const float* data, int index) {
  float value = 0;
  check(cudaMemcpy(&value, data + index, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

using Kernel = void (*)(float* data, bool is_wrong);

void launch(Kernel kernel, float* data, bool is_wrong, int blocks = 1, int threads = kThreads,
            cudaStream_t stream = nullptr) {
  void* arguments[] = {&data, &is_wrong};
  check(cudaLaunchKernel(kernel, blocks, threads, arguments, 0, stream));
}

/// Runs a kernel on kThreads counting values, and compares the first afterwards.
template <Kernel kKernel, int kExpected, int kBlocks = 1>
bool first_becomes(bool is_wrong) {
  float* data = counting(kThreads);
  launch(kKernel, data, is_wrong, kBlocks);
  return element(data, 0) == kExpected;
}

__global__ void reverse(float* data, bool is_wrong) {
  __shared__ float staged[kThreads];
  staged[threadIdx.x] = data[threadIdx.x];
  if (!is_wrong) __syncthreads();
  data[threadIdx.x] = staged[kThreads - 1 - threadIdx.x];
}

__global__ void swap_neighbours(float* data, bool is_wrong) {
  const float neighbour = data[threadIdx.x ^ 1];
  if (!is_wrong) __syncwarp();
  data[threadIdx.x] = neighbour;
}

__global__ void count_blocks(float* data, bool is_wrong) {
  if (threadIdx.x != 0) return;
  if (is_wrong) {
    data[0] += 1;
  } else {
    atomicAdd(data, 1.0F);
  }
}

__global__ void set_flag(float* data, bool is_wrong) { data[0] = is_wrong ? threadIdx.x : 7; }

__global__ void leave_early(float* data, bool is_wrong) {
  if (is_wrong && threadIdx.x == 5) return;
  const int is_any_large = __syncthreads_or(threadIdx.x == 40);
  if (threadIdx.x == 0) data[0] = is_any_large;
}

__global__ void sum_warp(float* data, bool is_wrong) {
  float sum = data[threadIdx.x];
  if (is_wrong && threadIdx.x == 5) return;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  data[threadIdx.x] = sum;
}

__global__ void read_shared(float* data, bool is_wrong) {
  __shared__ float staged[kThreads];
  if (!is_wrong || blockIdx.x > 0) staged[threadIdx.x] = 3;
  __syncthreads();
  if (blockIdx.x == 0) data[threadIdx.x] = staged[threadIdx.x];
}

__global__ void index_shared(float* data, bool is_wrong) {
  __shared__ float staged[kThreads];
  staged[threadIdx.x + is_wrong] = 3;
  __syncthreads();
  data[threadIdx.x] = staged[1];
}

__global__ void load_vector(float* data, bool is_wrong) {
  if (threadIdx.x > 0) return;
  const float4 four = *reinterpret_cast<const float4*>(data + (is_wrong ? 2 : 4));
  data[0] = four.w;
}

__global__ void double_ten(float* data, bool is_wrong) {
  if (threadIdx.x < (is_wrong ? 11 : 10)) data[threadIdx.x] *= 2;
}

/// The eleventh element is within the padding, short of any guard page.
bool index_global(bool is_wrong) {
  float* data = counting(10);
  launch(double_ten, data, is_wrong);
  return element(data, 9) == 18;
}

bool pass_host_memory(bool is_wrong) {
  Values on_host(10);
  float* data = counting(10);
  launch(double_ten, is_wrong ? on_host.data() : data, false);
  return element(data, 9) == 18;
}

bool read_on_host(bool is_wrong) {
  const float* data = counting(10);
  return (is_wrong ? data[9] : element(data, 9)) == 9;
}

bool use_large_block(bool is_wrong) {
  float* data = counting(10);
  launch(double_ten, data, false, 1, is_wrong ? 1056 : 1024);
  return element(data, 9) == 18;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

bool wait_for_stream(bool is_wrong) {
  float* data = counting(10);
  cudaStream_t stream = new_stream();
  launch(double_ten, data, false, 1, kThreads, stream);
  if (!is_wrong) check(cudaStreamSynchronize(stream));
  return element(data, 9) == 18;
}

/// Captures one doubling, runs `meanwhile` and `afterwards`, and replays it twice.
template <typename Meanwhile, typename Afterwards>
bool replay(Meanwhile meanwhile, Afterwards afterwards) {
  float* data = counting(10);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(double_ten, data, false, 1, kThreads, stream);
  meanwhile();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph, 0));
  afterwards(data);
  for (int turn = 0; turn < 2; ++turn) check(cudaGraphLaunch(executable, stream));
  check(cudaStreamSynchronize(stream));
  return element(data, 9) == 36;
}

bool allocate_in_capture(bool is_wrong) {
  void* block = nullptr;
  return replay([&] { static_cast<void>(is_wrong && cudaMalloc(&block, 4)); }, [](float*) {});
}

bool free_before_replay(bool is_wrong) {
  return replay([] {}, [&](float* data) { check(cudaFree(is_wrong ? data : nullptr)); });
}

/// The square of the column-major matrix that has 0 1 2, 3 4 5 and 6 7 8 as its columns.
bool square(int leading, int offset, unsigned promised_alignment) {
  float *operand = counting(9), *result = counting(9 + offset) + offset;
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t choice = {};
  int count = 0;
  check(cublasLtCreate(&handle));
  check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  check(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 3, 3, leading));
  check(cublasLtMatmulPreferenceCreate(&preference));
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &promised_alignment, 4));
  }
  check(cublasLtMatmulAlgoGetHeuristic(handle, operation, layout, layout, layout, layout,
                                       preference, 1, &choice, &count));
  const float one = 1, zero = 0;
  check(cublasLtMatmul(handle, operation, &one, operand, layout, operand, layout, &zero, result,
                       layout, result, layout, &choice.algo, nullptr, 0, nullptr));
  return element(result, 1) == 1 * 0 + 4 * 1 + 7 * 2 && element(result, 3) == 0 * 3 + 3 * 4 + 6 * 5;
}

const std::pair<const char*, bool (*)(bool is_wrong)> kPrograms[] = {
    {"missing_barrier", first_becomes<reverse, kThreads - 1>},
    {"missing_warp_barrier", first_becomes<swap_neighbours, 1>},
    {"race_between_blocks", first_becomes<count_blocks, 3, 3>},
    {"conflicting_stores", first_becomes<set_flag, 7, 2>},
    {"skipped_barrier", first_becomes<leave_early, 1>},
    {"skipped_shuffle", first_becomes<sum_warp, 31 * 32 / 2>},
    {"unwritten_shared_memory", first_becomes<read_shared, 3, 2>},
    {"shared_index", first_becomes<index_shared, 3>},
    {"misaligned_vector", first_becomes<load_vector, 7>},
    {"global_index", index_global},
    {"host_pointer_in_kernel", pass_host_memory},
    {"device_pointer_on_host", read_on_host},
    {"large_block", use_large_block},
    {"missing_synchronization", wait_for_stream},
    {"allocation_in_capture", allocate_in_capture},
    {"stale_graph", free_before_replay},
    {"short_leading_dimension", [](bool is_wrong) { return square(is_wrong ? 2 : 3, 0, 256); }},
    {"long_leading_dimension", [](bool is_wrong) { return square(is_wrong ? 4 : 3, 0, 256); }},
    {"broken_alignment_promise", [](bool is_wrong) { return square(3, 1, is_wrong ? 16 : 4); }},
};

}  // namespace

int main(int count, char** words) {
  for (const auto& [name, program] : kPrograms) {
    if (count != 3 || std::strcmp(name, words[1]) != 0) continue;
    if (program(std::strcmp(words[2], "wrong") == 0)) return 0;
    std::fputs("wrong answer\n", stderr);
    return 1;
  }
  return 2;
}
