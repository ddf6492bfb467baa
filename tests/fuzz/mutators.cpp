#include "tests/fuzz/mutators.h"

#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>

#include "compiler/ir/error.h"
#include "tests/fuzz/zip_entries.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace ingot::fuzz {
namespace {

using nlohmann::json;
using Random = std::minstd_rand;

constexpr int kMaxDepth = 100;  ///< Copying and printing JSON recurse.
constexpr std::array<std::int64_t, 12> kNumbers = {
    0, 1, 2, 3, 7, -1, -2, 65, INT32_MAX, std::int64_t{1} << 40, INT64_MAX, INT64_MIN};

bool one_in(int count, Random& random) { return random() % count == 0; }

template <class List>
auto& any_of(List& list, Random& random) {
  return list[random() % list.size()];
}

std::string mutate_bytes(std::string bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + size / 4 + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

/// A value of a document, with the key of the nearest object around it.
struct Place {
  json* value;
  std::string_view key;
};

/// False if the document is too deep.
bool collect(const Place& place, int depth, std::vector<Place>& places) {
  if (depth > kMaxDepth) return false;
  places.push_back(place);
  if (!place.value->is_structured()) return true;
  for (auto child = place.value->begin(); child != place.value->end(); ++child) {
    const std::string_view key = place.value->is_object() ? child.key() : place.key;
    if (!collect({&*child, key}, depth + 1, places)) return false;
  }
  return true;
}

void mutate_value(std::vector<Place> places, Random& random) {
  const Place chosen = any_of(places, random);
  json& value = *chosen.value;
  if (one_in(3, random)) {
    // Mostly a value of the same role, such as another tensor's name or another operator.
    if (!one_in(4, random)) {
      std::erase_if(places, [&](const Place& other) {
        return other.key != chosen.key || other.value->type() != value.type();
      });
    }
    value = json(*any_of(places, random).value);
  } else if (value.is_string()) {
    value = mutate(value, random);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.empty() || !value.is_structured()) {
    value = any_of(kNumbers, random);
  } else if (value.is_array() && one_in(2, random)) {
    const json copy = any_of(value, random);
    value.insert(value.begin() + random() % value.size(), copy);
  } else {
    value.erase(std::next(value.begin(), random() % value.size()));
  }
}

std::string mutate_zip(const std::string& file, Random& random) try {
  std::vector<ZipEntry> entries = unzip(file);
  if (entries.empty()) return mutate_bytes(file);
  // The larger of a few, so that most changes go to the graph.
  ZipEntry* entry = &any_of(entries, random);
  for (int draw = random() % 16; draw > 0; --draw) {
    ZipEntry& other = any_of(entries, random);
    if (other.contents.size() > entry->contents.size()) entry = &other;
  }
  std::string& part = one_in(50, random) ? entry->name : entry->contents;
  part = mutate(part, random);
  return zip(entries);
} catch (const compiler::UserError&) {
  return mutate_bytes(file);
}

}  // namespace

std::string mutate(const std::string& input, Random& random) {
  if (one_in(12, random)) return mutate_bytes(input);
  if (input.starts_with("PK")) return mutate_zip(input, random);
  json document = json::parse(input, nullptr, false);
  std::vector<Place> places;
  if (!document.is_structured() || !collect({&document, ""}, 0, places)) return mutate_bytes(input);
  mutate_value(std::move(places), random);
  return document.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace ingot::fuzz
