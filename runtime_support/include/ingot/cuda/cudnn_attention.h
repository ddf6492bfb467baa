// Attention in 16 bits as one of cuDNN's graphs, which it knows by these very operations.
#ifndef INGOT_CUDA_CUDNN_ATTENTION_H
#define INGOT_CUDA_CUDNN_ATTENTION_H

#include <ingot/cuda/attention.h>
#include <ingot/cuda/cudnn_graph.h>

#include <vector>

namespace ingot::INGOT_ABI::cuda {

namespace attention_detail {

class AttentionGraph {
 public:
  using Tensor = CudnnGraph::Tensor;

  template <typename T>
  static void describe(CudnnGraph& graph, const Attention<T>& a) {
    AttentionGraph own(graph, {a.batch, a.heads, a.queries, a.keys});
    const auto operand = [&](Index heads, Index rows, Index size, HeadStrides strides,
                             bool is_transposed = false) {
      // cuDNN takes no stride of zero, even along a size of one.
      CudnnGraph::Sizes sizes = {a.batch, heads, rows, size};
      CudnnGraph::Sizes steps = {strides.batch, strides.head, strides.row, 1};
      for (int k = 2; k >= 0; --k) {
        if (sizes[k] == 1) steps[k] = max(rows * strides.row, max(heads * strides.head, size));
      }
      if (is_transposed) {
        std::swap(sizes[2], sizes[3]);
        std::swap(steps[2], steps[3]);
      }
      return graph.operand(kCudnnType<T>, sizes, steps);
    };
    const Tensor query = operand(a.heads, a.queries, a.head_size, a.query_strides);
    const Tensor key = operand(a.key_heads, a.keys, a.head_size, a.key_strides, true);
    const Tensor value = operand(a.key_heads, a.keys, a.value_size, a.value_strides);
    const Tensor output = operand(a.heads, a.queries, a.value_size, a.output_strides);
    Tensor scores = own.multiply(query, key, own.scores());
    scores = graph.map(CUDNN_POINTWISE_MUL, {scores, graph.number(4)}, own.scores());
    if (a.causal) scores = own.hide_later_keys(scores);
    own.multiply(own.softmax(scores, kCudnnType<T>), value, output);
  }

 private:
  AttentionGraph(CudnnGraph& graph, CudnnGraph::Sizes sizes)
      : graph_(graph), sizes_(std::move(sizes)) {}

  Tensor dense(std::int64_t columns, cudnnDataType_t type) const {
    const std::int64_t head = sizes_[2] * columns;
    return graph_.between({sizes_[0], sizes_[1], sizes_[2], columns},
                          {sizes_[1] * head, head, columns, 1}, type);
  }
  Tensor scores(cudnnDataType_t type = CUDNN_DATA_FLOAT) const { return dense(sizes_[3], type); }

  Tensor multiply(const Tensor& a, const Tensor& b, Tensor result) const {
    CudnnGraph::Node how =
        graph_.describe(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                        {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &CudnnGraph::kFloat}});
    graph_.add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
               {CudnnGraph::attribute(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.node),
                CudnnGraph::attribute(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.node),
                CudnnGraph::attribute(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.node),
                CudnnGraph::attribute(CUDNN_ATTR_OPERATION_MATMUL_DESC, how)});
    return result;
  }

  Tensor reduce(cudnnReduceTensorOp_t operation, const Tensor& rows) const {
    const Tensor result = dense(1, CUDNN_DATA_FLOAT);
    CudnnGraph::Node how = graph_.describe(
        CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
        {{CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &CudnnGraph::kFloat},
         {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, &operation}});
    graph_.add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
               {CudnnGraph::attribute(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, rows.node),
                CudnnGraph::attribute(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.node),
                CudnnGraph::attribute(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how)});
    return result;
  }

  Tensor hide_later_keys(const Tensor& all) const {
    const Tensor row = graph_.map(CUDNN_POINTWISE_GEN_INDEX, {all}, scores(CUDNN_DATA_INT32), 2);
    const Tensor key = graph_.map(CUDNN_POINTWISE_GEN_INDEX, {all}, scores(CUDNN_DATA_INT32), 3);
    const Tensor is_seen =
        graph_.map(CUDNN_POINTWISE_CMP_GE, {row, key}, scores(CUDNN_DATA_BOOLEAN));
    return graph_.map(CUDNN_POINTWISE_BINARY_SELECT, {all, graph_.number(4), is_seen}, scores());
  }

  Tensor softmax(const Tensor& all, cudnnDataType_t type) const {
    const Tensor maximum = reduce(CUDNN_REDUCE_TENSOR_MAX, all);
    const Tensor shifted = graph_.map(CUDNN_POINTWISE_SUB, {all, maximum}, scores());
    const Tensor weights = graph_.map(CUDNN_POINTWISE_EXP, {shifted}, scores());
    const Tensor total = reduce(CUDNN_REDUCE_TENSOR_ADD, weights);
    // Nothing reads the logarithm of the sum, but the pattern has it.
    const Tensor logarithm = graph_.map(CUDNN_POINTWISE_LOG, {total}, dense(1, CUDNN_DATA_FLOAT));
    graph_.map(CUDNN_POINTWISE_ADD, {maximum, logarithm}, dense(1, CUDNN_DATA_FLOAT));
    return graph_.map(CUDNN_POINTWISE_DIV, {weights, total}, scores(type));
  }

  CudnnGraph& graph_;
  CudnnGraph::Sizes sizes_;
};

}  // namespace attention_detail

namespace {

/// As `attention`, which it calls if cuDNN offers no engine. `a` has no mask and no limits.
template <int kMaxHeadSize, int kMaxValueSize, typename T>
void cudnn_attention(Frame& call, const Attention<T>& a) {
  const HeadStrides &q = a.query_strides, &k = a.key_strides, &v = a.value_strides;
  // clang-format off
  const Key key = {
      a.batch, a.heads, a.key_heads, a.queries, a.keys, a.head_size, a.value_size, a.causal,
      q.batch, q.head, q.row, k.batch, k.head, k.row, v.batch, v.head, v.row,
      a.output_strides.batch, a.output_strides.head, a.output_strides.row, kCudnnType<T>};
  // clang-format on
  const float hidden = -INFINITY;
  std::vector<const void*> addresses = {a.query, a.key, a.value, a.output, &a.scale};
  if (a.causal) addresses.push_back(&hidden);
  const auto describe = [&](CudnnGraph& graph) {
    attention_detail::AttentionGraph::describe(graph, a);
  };
  if (a.scale > 0 && attention_detail::has_aligned_runs(a, 8) &&
      CudnnGraphs::run(call, key, /*may_compile=*/true, describe, addresses))
    return;
  attention<kMaxHeadSize, kMaxValueSize>(call, a);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
