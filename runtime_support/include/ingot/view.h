// Tensors as a model takes and returns them: a pointer and a shape.
#ifndef INGOT_VIEW_H
#define INGOT_VIEW_H

#include <ingot/index.h>

#include <type_traits>

namespace ingot::INGOT_ABI {

/// The sizes of a tensor, outermost first. `{1, n}` accepts any mix of integer types.
template <int Rank>
class Extents {
 public:
  constexpr Extents() = default;

  template <typename... Sizes,
            typename = std::enable_if_t<sizeof...(Sizes) == Rank &&
                                        (std::is_convertible_v<Sizes, Index> && ...) &&
                                        !(std::is_floating_point_v<Sizes> || ...)>>
  constexpr Extents(Sizes... sizes)  // NOLINT(google-explicit-constructor)
      : sizes_{static_cast<Index>(sizes)...} {}

  constexpr Index operator[](int dimension) const { return sizes_[dimension]; }
  constexpr Index& operator[](int dimension) { return sizes_[dimension]; }
  constexpr const Index* data() const { return sizes_; }
  constexpr const Index* begin() const { return sizes_; }
  constexpr const Index* end() const { return sizes_ + Rank; }

 private:
  Index sizes_[Rank > 0 ? Rank : 1] = {};
};

/// A dense, row-major tensor in memory that someone else owns.
template <typename T, int Rank>
struct View {
  T* data = nullptr;
  Extents<Rank> shape;

  constexpr View() = default;
  constexpr View(T* first, Extents<Rank> sizes) : data(first), shape(sizes) {}

  /// A writable view is also a read-only one.
  template <typename Writable, typename = std::enable_if_t<std::is_same_v<const Writable, T>>>
  constexpr View(const View<Writable, Rank>& other)  // NOLINT(google-explicit-constructor)
      : data(other.data), shape(other.shape) {}

  /// The number of elements.
  constexpr Index size() const {
    // Unsigned, since the other sizes of an empty tensor can have any product.
    std::uint64_t count = 1;
    for (const Index extent : shape) count *= static_cast<std::uint64_t>(extent);
    return static_cast<Index>(count);
  }

  constexpr T* begin() const { return data; }
  constexpr T* end() const { return data + size(); }

  /// The element at one index for each dimension. Nothing checks the bounds.
  template <typename... Indices>
  constexpr T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "give one index for each dimension");
    const Extents<Rank> position{indices...};
    Index offset = 0;
    for (int dimension = 0; dimension < Rank; ++dimension) {
      offset = offset * shape[dimension] + position[dimension];
    }
    return data[offset];
  }
};

}  // namespace ingot::INGOT_ABI

#endif
