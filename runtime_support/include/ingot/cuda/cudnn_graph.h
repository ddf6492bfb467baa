// Several operations as one kernel, through cuDNN's graph interface.
#ifndef INGOT_CUDA_CUDNN_GRAPH_H
#define INGOT_CUDA_CUDNN_GRAPH_H

#include <ingot/cuda/cache.h>
#include <ingot/cuda/cudnn_status.h>
#include <ingot/cuda/frame.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <vector>

namespace ingot::INGOT_ABI::cuda {

/// One description that cuDNN refuses spoils the graph, and the rest are then not made.
class CudnnGraph {
 public:
  using Node = cudnnBackendDescriptor_t;
  using Sizes = std::vector<std::int64_t>;

  struct Attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    const void* values;
    std::size_t count = 1;
  };

  struct Tensor {
    Node node = nullptr;
    Sizes sizes, strides;
  };

  static Attribute attribute(cudnnBackendAttributeName_t name, const Node& node) {
    return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &node};
  }
  static Attribute attribute(cudnnBackendAttributeName_t name, const Sizes& sizes) {
    return {name, CUDNN_TYPE_INT64, sizes.data(), sizes.size()};
  }

  /// It takes the next of the addresses that `run` is given.
  Tensor operand(cudnnDataType_t type, const Sizes& sizes, const Sizes& strides) {
    operand_ids_.push_back(next_id_);
    return tensor(type, sizes, strides, CUDNN_ATTR_TENSOR_IS_VIRTUAL, false);
  }
  /// The same for a float of the host.
  Tensor number(std::size_t rank) {
    operand_ids_.push_back(next_id_);
    return tensor(CUDNN_DATA_FLOAT, Sizes(rank, 1), Sizes(rank, 1), CUDNN_ATTR_TENSOR_IS_BY_VALUE,
                  true);
  }
  /// One that stays on the chip.
  Tensor between(const Sizes& sizes, const Sizes& strides,
                 cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return tensor(type, sizes, strides, CUDNN_ATTR_TENSOR_IS_VIRTUAL, true);
  }

  Node describe(cudnnBackendDescriptorType_t type, const std::vector<Attribute>& attributes) {
    Node node = create(type);
    for (const Attribute& each : attributes) {
      const auto count = static_cast<std::int64_t>(each.count);
      if (is_sound())
        status_ = cudnnBackendSetAttribute(node, each.name, each.type, count, each.values);
    }
    if (is_sound()) status_ = cudnnBackendFinalize(node);
    return node;
  }

  void add(cudnnBackendDescriptorType_t type, const std::vector<Attribute>& attributes) {
    operations_.push_back(describe(type, attributes));
  }

  /// Of one to three operands. `axis` is that of CUDNN_POINTWISE_GEN_INDEX.
  Tensor map(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands, Tensor result,
             std::int64_t axis = -1) {
    const cudnnDataType_t type = mode == CUDNN_POINTWISE_CMP_GE      ? CUDNN_DATA_BOOLEAN
                                 : mode == CUDNN_POINTWISE_GEN_INDEX ? CUDNN_DATA_INT32
                                                                     : kFloat;
    constexpr cudnnNanPropagation_t kKeepsNan = CUDNN_PROPAGATE_NAN;
    std::vector<Attribute> how = {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &mode},
                                  {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &type}};
    if (mode == CUDNN_POINTWISE_RELU_FWD)
      how.push_back({CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, &kKeepsNan});
    if (axis >= 0) how.push_back({CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, &axis});
    Node function = describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, how);
    std::vector<Attribute> parts = {
        attribute(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function),
        attribute(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.node)};
    constexpr cudnnBackendAttributeName_t kRoles[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                                      CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                                      CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    for (const Tensor& each : operands)
      parts.push_back(attribute(kRoles[parts.size() - 2], each.node));
    add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, parts);
    return result;
  }

  /// Takes the first engine of the heuristic's that will do, so that every run gives the same bits.
  /// `may_compile` admits those that take half a second to build their kernel.
  void plan(cudnnHandle_t handle, bool may_compile) {
    constexpr std::int64_t kMaxEngines = 24;
    constexpr cudnnBackendHeurMode_t kMode = CUDNN_HEUR_MODE_A;
    Node graph = describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                          {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                           {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                            operations_.data(), operations_.size()}});
    Node heuristic = describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                              {attribute(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph),
                               {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &kMode}});
    std::vector<Node> offers(kMaxEngines);
    for (Node& offer : offers) offer = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    offers.resize(get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                      offers.data(), kMaxEngines));
    for (const Node& offer : offers) {
      status_ = CUDNN_STATUS_SUCCESS;
      if (!will_do(offer, may_compile)) continue;
      plan_ = describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                       {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                        attribute(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, offer)});
      get(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace_bytes_, 1);
      if (is_sound() && workspace_bytes_ <= kMaxWorkspaceBytes) return;
    }
    plan_ = nullptr;
  }

  bool has_plan() const { return plan_ != nullptr; }

  Error run(Frame& call, cudnnHandle_t handle, const std::vector<const void*>& addresses) const {
    void* workspace = call.scratch<std::byte>(workspace_bytes_);
    if (call.has_failed()) return call.failure();
    CudnnGraph arguments;
    Node pack =
        arguments.describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                           {attribute(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, operand_ids_),
                            {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                             addresses.data(), addresses.size()},
                            {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace}});
    return check(
        arguments.is_sound() ? cudnnBackendExecute(handle, plan_, pack) : arguments.status_,
        "run a graph");
  }

  static constexpr cudnnDataType_t kFloat = CUDNN_DATA_FLOAT;

 private:
  static constexpr std::int64_t kMaxWorkspaceBytes = std::int64_t{1} << 30;

  bool is_sound() const { return status_ == CUDNN_STATUS_SUCCESS; }

  Node create(cudnnBackendDescriptorType_t type) {
    Owned<Node>& node = nodes_.emplace_front();
    if (is_sound())
      status_ = cudnnBackendCreateDescriptor(type, node.receive<cudnnBackendDestroyDescriptor>());
    return node.get();
  }

  /// Returns how many values there are.
  std::size_t get(Node node, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  void* values, std::int64_t most) {
    std::int64_t count = 0;
    if (is_sound()) status_ = cudnnBackendGetAttribute(node, name, type, most, &count, values);
    return is_sound() ? static_cast<std::size_t>(ingot::min(count, most)) : 0;
  }

  Tensor tensor(cudnnDataType_t type, const Sizes& sizes, const Sizes& strides,
                cudnnBackendAttributeName_t flag, bool is_set) {
    const std::int64_t id = next_id_++, alignment = 16;
    return {describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                     {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
                      attribute(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes),
                      attribute(CUDNN_ATTR_TENSOR_STRIDES, strides),
                      {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
                      {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment},
                      {flag, CUDNN_TYPE_BOOLEAN, &is_set}}),
            sizes, strides};
  }

  bool will_do(Node offer, bool may_compile) {
    Node engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(offer, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &engine, 1);
    std::vector<cudnnBackendNumericalNote_t> numerics(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    std::vector<cudnnBackendBehaviorNote_t> habits(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    numerics.resize(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                        numerics.data(), CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    habits.resize(get(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                      habits.data(), CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
    const auto has = [](const auto& notes, auto note) {
      return std::find(notes.begin(), notes.end(), note) != notes.end();
    };
    for (const auto inexact :
         {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
          CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_WINOGRAD}) {
      if (has(numerics, inexact)) return false;
    }
    return is_sound() && (may_compile || !has(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  }

  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
  std::deque<Owned<Node>> nodes_;  ///< The latest first, so that each goes before its parts.
  std::vector<Node> operations_;
  Sizes operand_ids_;
  std::int64_t next_id_ = 1;
  Node plan_ = nullptr;
  std::int64_t workspace_bytes_ = 0;
};

/// What a queue keeps for cuDNN's graphs.
class CudnnGraphs {
 public:
  Error open() { return check(cudnnCreate(handle_.receive<cudnnDestroy>()), "start"); }

  /// `describe` fills in the graph the first time that `key` is seen. False if no engine will do;
  /// true if the graph is enqueued or the call has failed.
  template <typename Describe>
  static bool run(Frame& call, Key key, bool may_compile, const Describe& describe,
                  const std::vector<const void*>& addresses) {
    auto* graphs = call.library<CudnnGraphs>(Library::kCudnnGraphs);
    if (graphs == nullptr) return true;
    cudnnHandle_t handle = graphs->handle_.get();
    if (!call.proceed(check(cudnnSetStream(handle, call.stream()), "use the stream"))) return true;
    std::shared_ptr<CudnnGraph>* known = graphs->plans_.find(key);
    if (known == nullptr) {
      auto graph = std::make_shared<CudnnGraph>();
      describe(*graph);
      graph->plan(handle, may_compile);
      known = graphs->plans_.insert(key, graph);
    }
    if (!(*known)->has_plan()) return false;
    call.retain(*known);  // It may hold a kernel that was built for it.
    call.proceed((*known)->run(call, handle, addresses));
    return true;
  }

 private:
  static constexpr int kMaxPlans = 256;

  Owned<cudnnHandle_t> handle_;
  Cache<std::shared_ptr<CudnnGraph>> plans_{kMaxPlans};
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
