#include "compiler/ir/kernels.h"

#include <ingot/cpu/fixed_layers.h>

namespace ingot::compiler {

Fields WeightFactors::fields() {
  const auto has_type = [](const std::optional<Pointer>& pointer, DType dtype) {
    return pointer && pointer->buffer->dtype == dtype;
  };
  return {{"bits", bits},
          {"least_level", least_level},
          {"group_size", group_size},
          {has_type(scales, DType::kBFloat16) ? "half_scales" : "scales", scales},
          {has_type(zero_points, DType::kInt8) ? "byte_zero_points" : "zero_points", zero_points},
          {has_type(offsets, DType::kBFloat16) ? "half_offsets" : "offsets", offsets},
          {"has_whole_input", has_whole_input, has_whole_input}};
}

Fields Gemm::fields() {
  const bool has_outer = outer_batches != 1, has_inner = inner_batches != 1;
  Fields all = {{"m", m},
                {"n", n},
                {"k", k},
                {"outer_batches", outer_batches, has_outer},
                {"inner_batches", inner_batches, has_inner},
                {"a", a.start},
                {"a_row_stride", a.row_stride},
                {"a_column_stride", a.column_stride},
                {"a_outer_stride", a.outer_stride, has_outer},
                {"a_inner_stride", a.inner_stride, has_inner},
                {"b", b.start},
                {"b_is_packed", b_is_packed, b_is_packed},
                {"b_row_stride", b.row_stride},
                {"b_column_stride", b.column_stride},
                {"b_outer_stride", b.outer_stride, has_outer},
                {"b_inner_stride", b.inner_stride, has_inner},
                {"pair_sums", pair_sums},
                {"keeps_input", keeps_input, keeps_input}};
  if (factors) all = all + factors->fields();
  if (result) all = all + Fields{{"result", result->start}, {"result_row_stride", result->stride}};
  for (Rows& term : terms) {
    const bool is_bias = term.stride == 0;
    all = all + Fields{{is_bias ? "bias" : "addend", term.start},
                       {"addend_row_stride", term.stride, !is_bias}};
  }
  return all;
}

Sym ConvolutionSizes::patch() const {
  return depth.value_or(Window()).kernel * height.value_or(Window()).kernel * width.kernel *
         floor_div(input_channels, groups);
}

Sym ConvolutionSizes::runs() const {
  const bool is_one = has_adjacent_taps(width.kernel.hint(), width.dilation.hint());
  return depth.value_or(Window()).kernel * height.value_or(Window()).kernel *
         (is_one ? 1 : width.kernel);
}

Sym ConvolutionSizes::flops() const {
  return 2 * batch * depth.value_or(Window()).output * height.value_or(Window()).output *
         width.output * output_channels * patch();
}

Fields ConvolutionSizes::fields() {
  return {{"batch", batch},
          {"groups", groups, groups != 1},
          {"input_channels", input_channels},
          {"output_channels", output_channels},
          {"depth", depth},
          {"height", height},
          {"width", width}};
}

Fields Attention::fields() {
  Fields all = {{"batch", batch},
                {"heads", heads},
                {"key_heads", key_heads},
                {"queries", queries},
                {"keys", keys},
                {"head_size", head_size},
                {"value_size", value_size},
                {"scale", scale},
                {"hidden_rows_are_nan", hidden_rows_are_nan, hidden_rows_are_nan}};
  if (mask) {
    const bool is_additive = mask->start.buffer->dtype != DType::kBool;
    all = all + Fields{{is_additive ? "additive_mask" : "keep_mask", mask->start},
                       {"mask_strides", mask->strides}};
  }
  all = all +
        Fields{
            {"causal", is_causal, is_causal}, {"query", query.start},
            {"query_strides", query.strides}, {narrow_type ? "narrow_key" : "key", key.start},
            {"key_strides", key.strides},     {narrow_type ? "narrow_value" : "value", value.start},
            {"value_strides", value.strides}, {"narrow_type", narrow_type}};
  if (key_scales) {
    all = all + Fields{{"key_scales", key_scales->start},
                       {"value_scales", value_scales->start},
                       {"scale_strides", key_scales->strides}};
  }
  return all + Fields{{"output", output.start},
                      {"output_strides", output.strides},
                      {"key_limits", key_limits}};
}

Fields Recurrent::fields() {
  return {{"cell", cell},
          {"steps", steps},
          {"batch", batch},
          {"hidden_size", hidden_size},
          {"reverse", is_reversed},
          {"projected", projected.start},
          {"projected_step_stride", projected.step_stride},
          {"projected_batch_stride", projected.batch_stride},
          {"hidden", hidden},
          {"output", output.start},
          {"output_step_stride", output.step_stride},
          {"output_batch_stride", output.batch_stride},
          {"weight", weight},
          {"gates", gates},
          {"bias", bias},
          {"cell_state", cell_state}};
}

}  // namespace ingot::compiler
