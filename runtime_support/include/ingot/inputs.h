// The checks that generated code makes on a call's arguments, and their messages.
#ifndef INGOT_INPUTS_H
#define INGOT_INPUTS_H

#include <ingot/checked_index.h>
#include <ingot/memory.h>
#include <ingot/result.h>
#include <ingot/view.h>

#include <initializer_list>
#include <type_traits>

namespace ingot::INGOT_ABI {

/// Calls one part of a function that would otherwise be long, and slow to compile.
template <typename Part>
[[gnu::noinline]] auto out_of_line(const Part& part) {
  return part();
}

/// A tensor argument, without its type.
struct Input {
  const char* name;
  void* data;
  Index bytes;  ///< Negative if a size is, or if their product overflows.
  int alignment;
  bool is_mutated;

  MemoryBlock block() const { return {data, bytes}; }
};

template <typename T, int Rank>
Input describe(const char* name, const View<T, Rank>& view) {
  CheckedIndex bytes = Index{sizeof(T)};
  for (const Index extent : view.shape)
    bytes = extent < 0 ? checked(CheckedIndex::kOverflow) : bytes * extent;
  return {name, const_cast<std::remove_const_t<T>*>(view.data),
          bytes.is_index() ? static_cast<Index>(bytes.value()) : -1, alignof(T),
          !std::is_const_v<T>};
}

/// The tensor arguments of one call.
struct Inputs {
  const Input* first = nullptr;
  int count = 0;

  const Input* begin() const { return first; }
  const Input* end() const { return first + count; }

  /// One that shares memory with `block`, or null.
  const Input* find_overlap(MemoryBlock block) const {
    for (const Input& input : *this) {
      if (overlap(input.block(), block)) return &input;
    }
    return nullptr;
  }
};

/// Refuses null or misaligned data, and a mutated input that overlaps another input.
Error check_data(Inputs inputs);

/// For an input that points into the outputs of a call before the last.
__attribute__((cold)) Error stale_output(const Input& input);

/// A size of a tensor argument, or an integer argument.
struct Size {
  static constexpr int kScalar = -1;
  const char* input;
  int dimension;
  std::int64_t value;
  const char* name = nullptr;  ///< What the user calls the dimension, if anything.
};

struct NamedSize {
  const char* name;
  std::int64_t value;
};

__attribute__((cold)) Error size_must_be(Size size, std::int64_t expected);
/// `formula` is how `expected` follows from other sizes.
__attribute__((cold)) Error size_must_be(Size size, const char* formula, std::int64_t expected);
__attribute__((cold)) Error size_must_match(Size size, Size other);
/// The extreme values of int64 stand for no bound.
__attribute__((cold)) Error size_must_be_within(Size size, std::int64_t least,
                                                std::int64_t greatest);
__attribute__((cold)) Error size_must_leave_remainder(Size size, std::int64_t divisor,
                                                      std::int64_t remainder);
__attribute__((cold)) Error inputs_must_satisfy(const char* condition,
                                                std::initializer_list<NamedSize> sizes);

}  // namespace ingot::INGOT_ABI

#endif
