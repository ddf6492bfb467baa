// Runs the steps of a call as one CUDA Graph for each shape.
#ifndef INGOT_CUDA_GRAPHS_H
#define INGOT_CUDA_GRAPHS_H

#include <ingot/cuda/cache.h>
#include <ingot/cuda/frame.h>

#include <utility>

namespace ingot::INGOT_ABI::cuda {

class Graphs {
 public:
  explicit Graphs(int capacity) : cache_(capacity) {}

  /// For when an address that they hold changes. A graph that is still running is freed only when
  /// it ends, as cuda.h says of cuGraphExecDestroy.
  void clear() { cache_.clear(); }

  /// Enqueues the work of `steps` exactly once. `key` decides what that work is.
  Error run(Frame& call, Key key, Steps steps) {
    // Under the application's own capture, the steps become part of its graph.
    const bool uses_graph =
        steps.can_capture && cache_.capacity() > 0 && !call.queue().is_captured();
    if (const Graph* known = uses_graph ? cache_.find(key) : nullptr) {
      return check(cudaGraphLaunch(known->executable.get(), call.stream()), "launch a graph");
    }
    // A shape's first call runs step by step, which loads kernels and lets the libraries allocate
    // what they need. The capture that follows runs nothing, and the device works meanwhile.
    steps.enqueue(call);
    if (call.has_failed() || !uses_graph) return call.failure();
    // This call has taken effect, so it must not fail now. Without a graph the next one tries
    // again.
    Owned<cudaGraph_t> graph;
    Retained retained;
    if (!capture(call, steps, graph, retained) && graph)
      static_cast<void>(keep(key, graph.get(), std::move(retained), call.stream()));
    return {};
  }

 private:
  struct Graph {
    Retained retained;
    Owned<cudaGraphExec_t> executable;
  };

  /// Leaves `graph` empty if something invalidated the capture, as another thread's
  /// cudaDeviceSynchronize does. The call is none the worse, and the next one tries again.
  Error capture(Frame& call, Steps steps, Owned<cudaGraph_t>& graph, Retained& retained) {
    // The caller's stream may be the legacy default stream, which cannot be captured. A graph runs
    // on any stream, whichever recorded it.
    if (Error error = stream_ ? Error() : create_stream(stream_)) return error;
    // The other modes forbid calls such as cudaMalloc meanwhile, the global one in every thread.
    if (Error error = check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed),
                            "begin a capture")) {
      return error;
    }
    const Error enqueued = call.enqueue_on(stream_.get(), steps, retained);
    const cudaError_t ended =
        cudaStreamEndCapture(stream_.get(), graph.receive<cudaGraphDestroy>());
    if (ended != cudaSuccess) stream_.reset();  // The next capture starts afresh.
    if (ended == cudaErrorStreamCaptureInvalidated) {
      clear_last_error();
      return {};
    }
    const Error captured = check(ended, "end a capture");
    return enqueued ? enqueued : captured;
  }

  Error keep(Key key, cudaGraph_t graph, Retained retained, cudaStream_t stream) {
    Owned<cudaGraphExec_t> executable;
    if (Error error =
            check(cudaGraphInstantiate(executable.receive<cudaGraphExecDestroy>(), graph, 0),
                  "instantiate a graph")) {
      return error;
    }
    // Otherwise the first launch, in the shape's second call, would allocate and upload.
    if (Error error = check(cudaGraphUpload(executable.get(), stream), "upload a graph")) {
      return error;
    }
    cache_.insert(key, {std::move(retained), std::move(executable)});
    return {};
  }

  Cache<Graph> cache_;
  Owned<cudaStream_t> stream_;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
