// What docs/cuda-interface.md promises, on the two models of test_support.py and the host harness.
//
// tally:  forward(x, ids, total) adds 1 to `total`, and returns scale * x + ids + the calls so far.
// repeat: forward(x, counts) returns x sorted with each element repeated, and a random number.
#include <cuda_harness.h>
#include <ingot/cuda/graphs.h>
#include <ingot/cuda/queue.h>

#include "checks.h"
#include "repeat.h"
#include "tally.h"

namespace {

using emulator::counters;
using emulator::settings;
using ingot::ErrorCode;
using ingot::cuda::RunnerOptions;
using Floats = std::vector<float>;
using Indices = std::vector<Index>;
using Matrix = ingot::View<const float, 2>;

constexpr Index kWidth = 32;

template <typename Weights>
Weights load(const char* path, int device = 0) {
  auto weights = Weights::load(path, device);
  REQUIRE_OK(weights.error());
  return *std::move(weights);
}

/// Its scale is 2, and that of retrained.weights is 3.
tally::Weights load_tally(int device = 0) { return load<tally::Weights>("tally.weights", device); }

bool is(const ingot::Error& error, ErrorCode code, const char* text) {
  if (error.code() == code && std::strstr(error.message(), text) != nullptr) return true;
  std::fprintf(stderr, "the error is \"%s\"\n", error.message());
  return false;
}

bool all_are(const Floats& values, float expected) {
  return !values.empty() && values == Floats(values.size(), expected);
}

Floats values_of(const ingot::Result<Matrix>& output) {
  REQUIRE_OK(output.error());
  return download(output->data, output->size());
}

/// Inputs for which tally returns 2 * 1 + 3 + its calls.
struct Batch {
  Index rows;
  DeviceArray<float> x, total;
  DeviceArray<Index> ids;

  explicit Batch(Index count, Index id = 3)
      : rows(count), x(Floats(count * kWidth, 1)), total(Floats(2)), ids(Indices(count, id)) {}

  ingot::Result<Matrix> run(tally::Runner& runner, const float* other_x = nullptr) const {
    return runner.forward({other_x != nullptr ? other_x : x.data(), {rows, kWidth}},
                          {ids.data(), {rows}}, {total.data(), {2}});
  }
};

struct Stream {
  cudaStream_t handle = nullptr;
  Stream() { REQUIRE_OK(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(handle); }

  RunnerOptions options() const { return {handle}; }
};

RunnerOptions host_outputs() { return {nullptr, true}; }

void repeated_shape() {
  const auto weights = load_tally();
  const Stream stream;
  for (const RunnerOptions& options : {RunnerOptions(), stream.options()}) {
    tally::Runner runner(weights, options);
    const Batch first(4), second(4, 1);
    REQUIRE(all_are(values_of(first.run(runner)), 6));
    REQUIRE(all_are(first.total.values(), 1));
    const emulator::Counters before = counters();
    const auto output = second.run(runner);
    REQUIRE(counters().graph_launches == before.graph_launches + 1);
    REQUIRE(counters().kernel_launches == before.kernel_launches);
    REQUIRE(counters().allocations == before.allocations);
    REQUIRE(counters().synchronizations == before.synchronizations);
    REQUIRE(counters().live_objects == before.live_objects);
    REQUIRE(all_are(values_of(output), 5) && all_are(second.total.values(), 1));
  }
  REQUIRE(counters().tf32_calls == 0);
  tally::Runner runner(weights, {nullptr, false, /*allow_tf32=*/true});
  REQUIRE(all_are(values_of(Batch(4).run(runner)), 6) && counters().tf32_calls > 0);
}

void graph_cache() {
  const auto weights = load_tally();
  RunnerOptions options;
  options.max_graphs = 2;
  tally::Runner runner(weights, options);
  REQUIRE_OK(runner.reserve(
      *tally::forward_memory({nullptr, {8, kWidth}}, {nullptr, {8}}, {nullptr, {2}})));
  float calls = 0;
  const auto captures = [&](Index rows) {
    const long before = counters().captures;
    REQUIRE(all_are(values_of(Batch(rows).run(runner)), 5 + ++calls));
    return counters().captures - before == 1;
  };
  REQUIRE(captures(2) && captures(8) && !captures(2) && !captures(8) && !captures(2));
  REQUIRE(captures(3) && !captures(2) && captures(8));    // The least recently used one went.
  REQUIRE(captures(40) && captures(8) && !captures(40));  // Memory grew.

  options.max_graphs = 0;
  runner = tally::Runner(weights, options);
  calls = 0;
  REQUIRE(!captures(2) && !captures(2));
}

void host_views() {
  const auto weights = load_tally();
  tally::Runner runner(weights, host_outputs());
  Floats x(3 * kWidth + 1, 1), total(2);
  const Indices ids(3, 3);
  Matrix input = {x.data() + 1, {3, kWidth}};
  for (const float expected : {6.0F, 17.0F, 40.0F}) {
    const auto output = runner.forward(input, {ids.data(), {3}}, {total.data(), {2}});
    REQUIRE_OK(output.error());
    REQUIRE(all_are(Floats(output->begin(), output->end()), expected));
    input = *output;
  }
  REQUIRE(all_are(total, 3));

  // Pageable memory is done with on return, even if the outputs stay on the device.
  runner = tally::Runner(weights);
  const auto output =
      runner.forward({x.data(), {3, kWidth}}, {ids.data(), {3}}, {total.data(), {2}});
  x.assign(x.size(), -1);
  REQUIRE(all_are(total, 4) && all_are(values_of(output), 6));

  // Pinned memory is read in the order of the stream, without waiting.
  void* pinned = nullptr;
  REQUIRE_OK(cudaMallocHost(&pinned, x.size() * sizeof(float)));
  std::memcpy(pinned, x.data(), x.size() * sizeof(float));
  const Batch batch(3);
  const long waits = counters().synchronizations;
  const auto pending = batch.run(runner, static_cast<float*>(pinned));
  REQUIRE(counters().synchronizations == waits && all_are(values_of(pending), 3));
  REQUIRE_OK(cudaFreeHost(pinned));
}

void outputs_as_inputs() {
  const auto weights = load_tally();
  tally::Runner runner(weights);
  const Batch batch(4);
  const auto second = batch.run(runner, batch.run(runner)->data);
  REQUIRE(all_are(values_of(second), 17));
  REQUIRE(all_are(values_of(Batch(2).run(runner, second->data + kWidth)), 40));

  const auto last = batch.run(runner);
  const ingot::View<float, 1> total = {const_cast<float*>(last->data), {2}};
  const auto refused =
      runner.forward({batch.x.data(), {4, kWidth}}, {batch.ids.data(), {4}}, total);
  REQUIRE(is(refused.error(), ErrorCode::kInvalidInput, "must not be an output"));
  for (const Index rows : {100, 1000}) {
    const auto sizes =
        tally::forward_memory({nullptr, {rows, kWidth}}, {nullptr, {rows}}, {nullptr, {2}});
    REQUIRE_OK(runner.reserve(*sizes));
  }
  REQUIRE(all_are(values_of(last), 9));

  // Each output is twice its input, so the memory that holds that input is outgrown.
  const auto repeat_weights = load<repeat::Weights>("repeat.weights");
  for (const RunnerOptions& options : {RunnerOptions(), host_outputs()}) {
    repeat::Runner repeater(repeat_weights, options);
    const Floats x = {2, 1};
    const Indices counts(64, 2);
    ingot::View<const float, 1> input = {x.data(), {2}};
    for (Index size = 2; size <= 64; size *= 2) {
      const auto output = repeater.forward(input, {counts.data(), {size}});
      REQUIRE_OK(output.error());
      input = (*output)[0];
    }
    Floats expected(64, 1);
    expected.resize(128, 2);
    REQUIRE(download(input.data, input.size()) == expected);
    if (options.host_outputs) REQUIRE(Floats(input.begin(), input.end()) == expected);
  }
}

void state() {
  const auto weights = load_tally();
  const Stream stream;
  tally::Runner runner(weights), other(weights, stream.options());
  const Batch batch(2);
  std::vector<char> saved(tally::kStateBytes);
  const DeviceArray saved_on_device(saved);
  REQUIRE_OK(batch.run(runner).error());
  REQUIRE_OK(runner.save_state(saved.data(), tally::kStateBytes));
  REQUIRE_OK(batch.run(runner).error());
  REQUIRE_OK(runner.save_state(saved_on_device.data(), tally::kStateBytes));
  REQUIRE_OK(batch.run(runner).error());
  REQUIRE_OK(other.copy_state_from(runner));
  runner.reset();
  REQUIRE(all_are(values_of(batch.run(other)), 9) && all_are(values_of(batch.run(runner)), 6));
  REQUIRE_OK(runner.restore_state(saved_on_device.data(), tally::kStateBytes));
  REQUIRE(all_are(values_of(batch.run(runner)), 8));
  REQUIRE_OK(runner.restore_state(saved.data(), tally::kStateBytes));
  REQUIRE_OK(batch.run(runner).error());
  REQUIRE_OK(runner.set_stream(stream.handle));
  REQUIRE(all_are(values_of(batch.run(runner)), 8));
  REQUIRE(is(runner.restore_state(saved.data(), 1), ErrorCode::kInvalidMemory, "its copy has 1"));

  const auto repeat_weights = load<repeat::Weights>("repeat.weights");
  repeat::Runner repeater(repeat_weights, host_outputs());
  const auto draw = [&] {
    const float x[] = {1, 2};
    const Index counts[] = {1, 1};
    return (*repeater.forward({x, {2}}, {counts, {2}}))[1](0);
  };
  const float first = draw();
  REQUIRE(draw() != first);
  repeater.reset();
  REQUIRE(draw() == first);
  repeater.reset(7);
  REQUIRE(draw() != first);
}

void weight_swaps() {
  const tally::Weights none;
  tally::Runner runner(none);
  const Batch batch(2);
  REQUIRE(is(batch.run(runner).error(), ErrorCode::kInvalidWeights, "not loaded"));
  const auto retrained = load<tally::Weights>("retrained.weights");
  {
    const auto weights = load_tally();
    runner.set_weights(weights);
    REQUIRE(all_are(values_of(batch.run(runner)), 6));
    REQUIRE_OK(batch.run(runner).error());
    runner.set_weights(retrained);
  }
  REQUIRE(all_are(values_of(batch.run(runner)), 9) && all_are(values_of(batch.run(runner)), 10));
}

void kernel_faults() {
  const auto weights = load_tally();
  tally::Runner runner(weights), waiting(weights, host_outputs());
  const Batch good(2), bad(2, 99);
  for (int call = 0; call < 2; ++call) {  // Step by step, then as a graph.
    REQUIRE_OK(bad.run(runner).error());
    REQUIRE_OK(good.run(runner).error());
    REQUIRE(is(runner.synchronize(), ErrorCode::kFault, "out of range, in table"));
    REQUIRE_OK(runner.synchronize());
    REQUIRE(is(bad.run(waiting).error(), ErrorCode::kFault, "out of range, in table"));
  }
  waiting.reset();
  REQUIRE(all_are(values_of(good.run(waiting)), 6));
}

void devices() {
  settings().devices = 0;
  REQUIRE(is(tally::Weights::load("tally.weights").error(), ErrorCode::kDevice, "no CUDA device"));
  settings().devices = 2;
  REQUIRE(is(tally::Weights::load("tally.weights", 2).error(), ErrorCode::kDevice, "device 2"));
  const auto on_second = load_tally(1);
  REQUIRE(emulator::counters().devices_with_contexts == 1U << 1);
  const auto on_first = load_tally(0);
  const Batch near(2);
  REQUIRE_OK(cudaSetDevice(1));
  const Batch far(2);
  REQUIRE_OK(cudaSetDevice(0));
  tally::Runner runner(on_second), neighbour(on_first);
  REQUIRE(is(near.run(runner).error(), ErrorCode::kInvalidInput, "x: the data is on device 0"));
  REQUIRE_OK(far.run(runner).error());
  REQUIRE_OK(far.run(runner).error());
  REQUIRE_OK(neighbour.copy_state_from(runner));
  REQUIRE(all_are(values_of(near.run(neighbour)), 8));
  runner.set_weights(on_first);
  REQUIRE(is(far.run(runner).error(), ErrorCode::kInvalidWeights, "the weights are on device 0"));
  int current = -1;
  REQUIRE(cudaGetDevice(&current) == cudaSuccess && current == 0);
  REQUIRE_OK(cudaGetLastError());
}

void untouched_first_device() {
  settings().devices = 2;
  Floats x(2 * kWidth, 1), total(2);
  const Indices ids(2, 3);
  {
    const auto weights = load_tally(1), other = load_tally(1);
    tally::Runner runner(weights, host_outputs());
    REQUIRE_OK(
        runner.forward({x.data(), {2, kWidth}}, {ids.data(), {2}}, {total.data(), {2}}).error());
    runner.set_weights(other);
    ingot::cuda::Queue queue(1);
    REQUIRE_OK(queue.enter([&] { return queue.fault_record().error(); }));
  }
  REQUIRE(counters().devices_with_contexts == 1U << 1);
}

void scratch_near_the_limit() {
  ingot::cuda::Queue queue;
  settings().memory_bytes = 9 << 20;
  for (const Index bytes : {4 << 20, 5 << 20}) {
    REQUIRE_OK(
        queue.enter([&] { return queue.scratch(bytes, ingot::cuda::Scratch::kOfStep).error(); }));
  }
}

void too_little_memory() {
  const auto weights = load_tally();
  tally::Runner runner(weights);
  const Batch small(2), large(500);
  REQUIRE_OK(small.run(runner).error());
  settings().memory_bytes = counters().device_bytes + 1000;
  REQUIRE(is(large.run(runner).error(), ErrorCode::kOutOfMemory, "out of device memory for"));
  REQUIRE(is(tally::Weights::load("tally.weights").error(), ErrorCode::kOutOfMemory, "weights"));
  REQUIRE(all_are(values_of(small.run(runner)), 7));
}

void own_capture() {
  const auto weights = load_tally();
  const Stream stream;
  tally::Runner runner(weights, stream.options());
  const Batch batch(2), larger(40);
  const Floats pageable(2 * kWidth);
  REQUIRE_OK(batch.run(runner).error());
  REQUIRE_OK(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal));
  REQUIRE(is(larger.run(runner).error(), ErrorCode::kDevice, "must allocate"));
  REQUIRE(is(batch.run(runner, pageable.data()).error(), ErrorCode::kDevice, "must wait"));
  REQUIRE(is(runner.synchronize(), ErrorCode::kDevice, "must wait"));
  const auto output = batch.run(runner);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE_OK(cudaStreamEndCapture(stream.handle, &graph));
  REQUIRE_OK(cudaGraphInstantiate(&executable, graph, 0));
  for (const float calls : {2.0F, 3.0F}) {
    REQUIRE_OK(cudaGraphLaunch(executable, stream.handle));
    REQUIRE(all_are(values_of(output), 5 + calls) && all_are(batch.total.values(), calls));
  }
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

struct CallerMemory {
  DeviceArray<char> state, workspace, outputs;
  ingot::Memory memory;

  CallerMemory(Index state_bytes, const ingot::MemorySizes& sizes)
      : state(std::vector<char>(state_bytes)),
        workspace(std::vector<char>(sizes.workspace_bytes())),
        outputs(std::vector<char>(sizes.output_bytes)) {
    memory.state = {state.data(), state_bytes};
    memory.workspace = {workspace.data(), sizes.workspace_bytes()};
    memory.outputs = {outputs.data(), sizes.output_bytes};
  }
};

void own_memory() {
  const auto weights = load_tally();
  const Stream stream;
  const Batch batch(3);
  const auto sizes = *tally::forward_memory({nullptr, {3, kWidth}}, {nullptr, {3}}, {nullptr, {2}});
  CallerMemory blocks(tally::kStateBytes, sizes);
  ingot::Memory& memory = blocks.memory;
  ingot::cuda::Queue queue(0, stream.handle);
  const auto run = [&](const float* x) {
    return tally::forward(weights, memory, queue, {x, {3, kWidth}}, {batch.ids.data(), {3}},
                          {batch.total.data(), {2}});
  };
  REQUIRE_OK(tally::initialize_state(weights, memory.state, queue));
  REQUIRE(all_are(values_of(run(batch.x.data())), 6) && all_are(values_of(run(batch.x.data())), 7));
  REQUIRE(all_are(batch.total.values(), 2));
  REQUIRE(is(run(Floats(3 * kWidth).data()).error(), ErrorCode::kInvalidInput, "device memory"));
  memory.outputs.data = blocks.outputs.data() + 64;
  REQUIRE(is(run(batch.x.data()).error(), ErrorCode::kInvalidMemory, "not aligned to 256"));
  memory.outputs.bytes = 1;
  REQUIRE(is(run(batch.x.data()).error(), ErrorCode::kInvalidMemory, "has 1 bytes"));
  REQUIRE_OK(queue.synchronize());
}

void own_memory_with_heap() {
  const auto weights = load<repeat::Weights>("repeat.weights");
  const DeviceArray x(Floats{4, 3});
  const DeviceArray counts(Indices{1, 2});
  const auto sizes = *repeat::forward_memory({nullptr, {2}}, {nullptr, {2}});
  const CallerMemory blocks(repeat::kStateBytes, sizes);
  ingot::cuda::Queue queue;
  const auto run = [&](const float* data) {
    return repeat::forward(weights, blocks.memory, queue, {data, {2}}, {counts.data(), {2}});
  };
  REQUIRE_OK(repeat::initialize_state(weights, blocks.memory.state, queue));
  const auto output = run(x.data());
  REQUIRE_OK(output.error());
  REQUIRE(download((*output)[0].data, (*output)[0].size()) == Floats{3, 4, 4});
  REQUIRE(is(run((*output)[0].data).error(), ErrorCode::kInvalidMemory, "x overlaps the queue's"));
}

__global__ void count_up(int* count) {
  ingot::cuda::await_inputs();
  ++*count;
}

/// As when another thread waits for the whole device while a shape is being recorded.
void invalidated_capture() {
  static int disturbances = 1;
  const DeviceArray count(std::vector<int>(1));
  const auto steps = [](ingot::cuda::Frame& call) {
    if (call.stream() != nullptr && disturbances-- > 0) static_cast<void>(cudaDeviceSynchronize());
    call.launch(count_up, {1, 1}, call.state<int>(0));
  };
  ingot::Memory memory;
  memory.state = {count.data(), sizeof(int)};
  ingot::cuda::Graphs graphs(1);
  ingot::cuda::Queue queue;
  for (int calls = 1; calls <= 3; ++calls) {
    REQUIRE_OK(queue.enter([&] {
      ingot::cuda::Frame call;
      call.use(queue, nullptr, memory);
      return graphs.run(call, {0}, {steps, true});
    }));
    REQUIRE(count.values()[0] == calls);
  }
  REQUIRE(counters().captures == 2 && counters().graph_launches == 1);
}

/// Makes each call into CUDA or a library fail in turn. `use(runner)` gives an error or checks
/// its outputs.
template <typename Weights, typename Runner, typename Use>
void fail_each_call(const char* path, const Use& use) {
  const long objects = counters().live_objects;
  int reported = 0;
  for (long offset = 1;; ++offset) {
    REQUIRE(counters().live_objects == objects);
    const long failing = settings().failing_call = counters().calls + offset;
    const auto weights = Weights::load(path);
    if (!weights) continue;
    REQUIRE(counters().calls < failing);
    Runner runner(*weights, host_outputs());
    const bool is_retried = counters().calls >= failing;  // The first call redoes a failed reset.
    ingot::Error error = use(runner, 1);
    if (!error) error = use(runner, 2);
    const bool has_failed = counters().calls >= failing;
    settings().failing_call = 0;
    // A call that has taken effect succeeds, even if its graph cannot be captured afterwards.
    REQUIRE(!error || (has_failed && !is_retried));
    reported += error ? 1 : 0;
    REQUIRE_OK(cudaGetLastError());
    if (!has_failed) return REQUIRE(offset > 20 && reported > 10);
    runner.reset();
    REQUIRE_OK(use(runner, 1));
    REQUIRE_OK(use(runner, 2));
  }
}

void failures() {
  fail_each_call<tally::Weights, tally::Runner>("tally.weights", [](auto& runner, float calls) {
    Floats x(2 * kWidth, 1), total(2);
    const Indices ids(2, 3);
    const auto out =
        runner.forward({x.data(), {2, kWidth}}, {ids.data(), {2}}, {total.data(), {2}});
    if (out) REQUIRE(all_are(Floats(out->begin(), out->end()), 5 + calls) && all_are(total, 1));
    return out.error();
  });
  fail_each_call<repeat::Weights, repeat::Runner>("repeat.weights", [](auto& runner, Index count) {
    const Floats x = {4, 3};
    const Indices counts = {count, 0};
    const auto out = runner.forward({x.data(), {2}}, {counts.data(), {2}});
    if (out) REQUIRE(Floats((*out)[0].begin(), (*out)[0].end()) == Floats(count, 3));
    return out.error();
  });
}

}  // namespace

int main(int, char** arguments) {
  const int status = run_test(arguments[1], {{"repeated_shape", repeated_shape},
                                             {"graph_cache", graph_cache},
                                             {"host_views", host_views},
                                             {"outputs_as_inputs", outputs_as_inputs},
                                             {"state", state},
                                             {"weight_swaps", weight_swaps},
                                             {"kernel_faults", kernel_faults},
                                             {"devices", devices},
                                             {"untouched_first_device", untouched_first_device},
                                             {"scratch_near_the_limit", scratch_near_the_limit},
                                             {"too_little_memory", too_little_memory},
                                             {"own_capture", own_capture},
                                             {"own_memory", own_memory},
                                             {"own_memory_with_heap", own_memory_with_heap},
                                             {"invalidated_capture", invalidated_capture},
                                             {"failures", failures}});
  REQUIRE(counters().live_objects == 0);
  return status;
}
