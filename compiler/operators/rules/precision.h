// What the rules need to give a layer a weight that is narrower than float32.
#pragma once

#include <string>

#include "compiler/ir/precision.h"
#include "compiler/lowering/builder.h"

namespace ingot::compiler {

/// What the user or the archive's type asks of a layer with this weight. It is kFloat32 unless the
/// weight is a view of a stored float.
Precision wanted_precision(Builder& build, const Tensor& weight);

/// The wanted precision, or `narrowest` if that is more accurate, for the `reason` given. Notes the
/// layer for reports.
Precision choose_precision(Builder& build, const Tensor& weight,
                           Precision narrowest = Precision::kInt4, const std::string& reason = {});

/// As `choose_precision`, but the layer keeps its own type where a narrow one would be slower:
/// where `pays` says no, and the user has not named the layer.
Precision choose_paying_precision(Builder& build, const Tensor& weight,
                                  const std::function<bool(Precision)>& pays,
                                  Precision narrowest = Precision::kInt4,
                                  const std::string& reason = {});

/// Whether a layer's bfloat16 weight is the archive's own, and meets an input that is wider.
bool keeps_input(Builder& build, const Tensor& input, const Tensor& weight);

/// Whether the precision is narrow, and is not that of the tensor's own type.
bool is_reduced(const Tensor& weight, Precision precision);

/// Rounded to kFloat16 or kBFloat16.
Tensor rounded_to(const Tensor& tensor, Precision precision);

/// The weight as loads from a narrow entry, for generated loops and CUDA's libraries. Its last
/// `count` dimensions are a row. A 16-bit one has that type; integers are scaled as they are read.
Tensor narrow_rows(Builder& build, const Tensor& weight, Precision precision, int count);

/// An embedding table in its precision, for a rule that pools some of its rows.
Tensor pooled_table(Builder& build, const Tensor& weight);

/// The rows of an embedding table at `indices`, whose shape comes first.
Tensor embed(Builder& build, const Tensor& weight, const Tensor& indices);

}  // namespace ingot::compiler
