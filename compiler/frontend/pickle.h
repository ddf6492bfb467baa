// Reads Python's pickle format as plain data. Nothing that a pickle names is ever run.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::compiler {

struct Pickled {
  enum class Kind : std::uint8_t {
    kNone,
    kInteger,  ///< Also a bool.
    kFloat,
    kText,          ///< Also bytes.
    kContainer,     ///< A tuple, list or set of `items`, or a dict of `entries`.
    kGlobal,        ///< The class or function named by `text`, as in "torch.FloatStorage".
    kObject,        ///< `text` called with `items`. Its `entries` are its items and attributes.
    kPersistentId,  ///< A reference to data outside the pickle, described by `items`.
  };
  Kind kind = Kind::kNone;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<const Pickled*> items;
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;

  /// Throws UserError if there are too few.
  const Pickled& item(std::size_t index) const;
  /// The entry whose key prints as `key`, or null.
  const Pickled* find(std::string_view key) const;
};

/// The values may refer to each other in cycles, so `store` owns them all. Throws UserError.
const Pickled& unpickle(std::string_view data, std::deque<Pickled>& store);

}  // namespace ingot::compiler
