// What an archive may ask of the compiler. docs/limits.md states these; real models are far below.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::compiler {

/// What compression, or a stride of zero, may add to data beyond kMaxCompression times its size.
constexpr std::uint64_t kMaxSpareBytes = std::uint64_t{8} << 30;
constexpr std::uint64_t kMaxCompression = 16;
/// Of one JSON document or pickle.
constexpr std::size_t kMaxDocumentBytes = std::size_t{1} << 30;
/// The references that a pickle may copy, for each of its bytes.
constexpr std::size_t kMaxPickleCopies = 16;

/// Of JSON, and so of control flow and pytrees. It is far short of exhausting the stack.
constexpr int kMaxNesting = 512;
/// Of one model, with those in its control flow.
constexpr std::size_t kMaxNodes = 500'000;
constexpr std::size_t kMaxRank = 64;
/// At the sizes of export. It keeps arithmetic on bytes and offsets within 64 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 44;

constexpr int kMaxExpressionDepth = 1000;
/// Of the syntax of one expression, and of the polynomial that it comes to.
constexpr std::int64_t kMaxSyntaxNodes = 100'000;
constexpr std::int64_t kMaxSizeComplexity = 4000;
/// The factors that multiplying two polynomials out may give.
constexpr std::size_t kMaxProductFactors = 1'000'000;

/// A constant is folded only if its operands are stored anyway, or have at most this many elements.
constexpr std::int64_t kMaxFoldedElements = std::int64_t{1} << 24;

}  // namespace ingot::compiler
