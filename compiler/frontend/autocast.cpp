#include "compiler/frontend/autocast.h"

#include <algorithm>
#include <set>

#include "compiler/aten/schema.h"

namespace ingot::compiler {
namespace {

/// The operators that autocast runs in its own type on some device, and those composed of them.
bool runs_in_low_precision(const std::string& op) {
  static const std::set<std::string> kNames = {"_convolution",
                                               "_native_multi_head_attention",
                                               "addbmm",
                                               "addmm",
                                               "addmv",
                                               "addr",
                                               "baddbmm",
                                               "bilinear",
                                               "bmm",
                                               "chain_matmul",
                                               "conv1d",
                                               "conv2d",
                                               "conv3d",
                                               "conv_tbc",
                                               "conv_transpose1d",
                                               "conv_transpose2d",
                                               "conv_transpose3d",
                                               "convolution",
                                               "einsum",
                                               "gru",
                                               "gru_cell",
                                               "inner",
                                               "linalg_matmul",
                                               "linalg_matrix_power",
                                               "linalg_multi_dot",
                                               "linalg_vecdot",
                                               "linear",
                                               "lstm",
                                               "lstm_cell",
                                               "matmul",
                                               "mm",
                                               "mv",
                                               "prelu",
                                               "rnn_relu",
                                               "rnn_relu_cell",
                                               "rnn_tanh",
                                               "rnn_tanh_cell",
                                               "scaled_dot_product_attention",
                                               "tensordot"};
  constexpr std::string_view kPrefix = "aten.";
  return op.starts_with(kPrefix) &&
         kNames.contains(op.substr(kPrefix.size(), op.rfind('.') - kPrefix.size()));
}

/// Widening loses nothing, so it needs no list: it is harmless wherever a copy is.
bool accepts_copies(const std::string& op) {
  const Schema* schema = find_schema(op);
  return schema != nullptr &&
         std::ranges::all_of(schema->parameters, [](const Parameter& parameter) {
           return parameter.alias_set.empty();
         });
}

}  // namespace

void autocast_operands(Emitter& emitter, Node& call, DType result) {
  // An export that is itself under autocast records no region, only the types. But attention takes
  // a float32 mask without any autocast.
  const bool narrows = result != compute_type(result) && runs_in_low_precision(call.op) &&
                       (emitter.autocast || call.find("attn_mask") == nullptr);
  result = real_type(result);
  const bool widens = emitter.autocast && result == DType::kFloat32 && accepts_copies(call.op);
  if (!narrows && !widens) return;
  for_each_operand(call, [&](Value*& operand) {
    const DType dtype = operand->type.dtype;
    if (dtype == result || compute_type(dtype) != DType::kFloat32) return;
    operand = emitter.emit_tensor("aten._to_copy.default", {{"self", operand}, {"dtype", result}},
                                  {result, operand->type.shape});
  });
}

}  // namespace ingot::compiler
