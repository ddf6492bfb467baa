// A bounded cache, for graphs and for the plans of library calls.
#ifndef INGOT_CUDA_CACHE_H
#define INGOT_CUDA_CACHE_H

#include <ingot/index.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

namespace ingot::INGOT_ABI::cuda {

/// A number of any type. Reals compare by their bits, so that NaN equals itself and -0 is not 0.
struct KeyPart {
  std::uint64_t bits = 0;

  template <typename Number>
  KeyPart(Number value) {  // NOLINT(google-explicit-constructor)
    static_assert(std::is_arithmetic_v<Number> || std::is_enum_v<Number>);
    static_assert(sizeof value <= sizeof bits);
    std::memcpy(&bits, &value, sizeof value);
  }
};

using Key = std::initializer_list<KeyPart>;

/// When it is full, the entry that has gone unused for longest makes room. It is small, so it is
/// searched in order, which allocates nothing.
template <typename Value>
class Cache {
 public:
  explicit Cache(int capacity) : capacity_(capacity) {}

  int capacity() const { return capacity_; }
  void clear() { entries_.clear(); }

  /// Null if there is none. The pointer is valid until the cache next changes.
  Value* find(Key key) {
    for (Entry& entry : entries_) {
      if (!entry.has(key)) continue;
      entry.last_use = ++uses_;
      return &entry.value;
    }
    return nullptr;
  }

  /// The capacity is positive, and `key` is new.
  Value* insert(Key key, Value value) {
    Entry* place = nullptr;
    if (static_cast<int>(entries_.size()) < capacity_) {
      place = &entries_.emplace_back();
    } else {
      place = entries_.data();
      for (Entry& entry : entries_) {
        if (entry.last_use < place->last_use) place = &entry;
      }
    }
    *place = {std::vector<KeyPart>(key), ++uses_, std::move(value)};
    return &place->value;
  }

 private:
  struct Entry {
    std::vector<KeyPart> key;
    std::uint64_t last_use = 0;
    Value value;

    bool has(Key other) const {
      return key.size() == other.size() &&
             std::memcmp(key.data(), other.begin(), key.size() * sizeof(KeyPart)) == 0;
    }
  };

  int capacity_;
  std::uint64_t uses_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
