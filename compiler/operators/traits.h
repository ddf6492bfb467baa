// What passes may take for granted of an operator, whatever its arguments.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// Any of the following, joined by |.
using Traits = std::uint32_t;

// The schema says these three. A row adds kView where the schema leaves it out.

/// Its results are views of its first operand, or may be.
constexpr Traits kView = 1U << 0;
constexpr Traits kWrites = 1U << 1;
constexpr Traits kRandom = 1U << 2;

// How it shares memory in eager PyTorch, beyond that.

/// It returns its very operand unless something has to change.
constexpr Traits kMayReturnOperand = 1U << 3;
/// Whether it copies depends on the strides of its operand.
constexpr Traits kViewOrCopy = 1U << 4;
/// Each result is a view of the operand in the same place of a list.
constexpr Traits kViewsOfList = 1U << 5;
/// It picks elements by strides into its operand's storage.
constexpr Traits kIndexesStorage = 1U << 6;
/// It returns its operand, and changes only what autograd knows of it.
constexpr Traits kMarksInPlace = 1U << 7;
/// Export records a layout for its result that eager does not give.
constexpr Traits kFalseLayout = 1U << 8;

// How it moves elements.

/// A result with the type and shape of the first operand equals it.
constexpr Traits kIdle = 1U << 9;
/// A result with as many elements has them in the same order, and it checks nothing else.
constexpr Traits kReshapes = 1U << 10;
constexpr Traits kPermutes = 1U << 11;
constexpr Traits kBroadcasts = 1U << 12;
/// Its results are consecutive parts of one dimension.
constexpr Traits kSplits = 1U << 13;
/// It keeps some of the positions along a dimension.
constexpr Traits kPicks = 1U << 14;
constexpr Traits kConjugates = 1U << 15;
constexpr Traits kCasts = 1U << 16;

// What it computes.

/// Each element of its only result follows from the same element of its broadcast operands.
constexpr Traits kPointwise = 1U << 17;
/// Pointwise, and what it makes of a score of zero shows whether attention's key is hidden.
constexpr Traits kMapsScores = 1U << 18;
/// On integers, the passes over loops can see through it.
constexpr Traits kCounts = 1U << 19;
constexpr Traits kProduct = 1U << 20;
/// A product that takes the rows of its left operand one by one.
constexpr Traits kMultipliesRows = 1U << 21;
constexpr Traits kConvolves = 1U << 22;
/// It mixes elements only along the dimensions that its `dim` or `normalized_shape` names.
constexpr Traits kWorksAlongDims = 1U << 23;
constexpr Traits kSoftmax = 1U << 24;
constexpr Traits kBatchNorm = 1U << 25;
constexpr Traits kDropout = 1U << 26;
/// Whatever values its operands have; or whatever they have if they are floats.
constexpr Traits kNeverRaises = 1U << 27, kNeverRaisesOnReals = 1U << 28;

/// Whether the node's operator has any of the traits.
bool has_trait(const Node& node, Traits traits);

}  // namespace ingot::compiler
