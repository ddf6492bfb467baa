// Integers in the JSON of a user's file.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/frontend/refuse.h"

namespace ingot::compiler {

/// The library's own conversion would round a fraction and wrap what is too large.
template <class Integer = std::int64_t>
Integer integer_in(const nlohmann::json& value) {
  const bool fits =
      value.is_number_unsigned()
          ? std::in_range<Integer>(value.get<std::uint64_t>())
          : value.is_number_integer() && std::in_range<Integer>(value.get<std::int64_t>());
  if (!fits) {
    refuse("the file is malformed: {} stands where an integer of {} bits belongs",
           value.is_number() ? value.dump() : value.type_name(), 8 * sizeof(Integer));
  }
  return value.get<Integer>();
}

}  // namespace ingot::compiler
