// Checks the data of a call's arguments, and words what is wrong with their sizes.
#include <ingot/inputs.h>

namespace ingot::INGOT_ABI {
namespace {

constexpr ErrorCode kRefusal = ErrorCode::kInvalidInput;

/// `objection` completes "x: dimension 1 is 12, but ".
Error refuse(Size size, const Error& objection) {
  if (size.dimension == Size::kScalar) {
    return Error::make(kRefusal, "%s is %lld, but %s", size.input, as_long(size.value),
                       objection.message());
  }
  if (size.name != nullptr) {
    return Error::make(kRefusal, "%s: dimension %d (%s) is %lld, but %s", size.input,
                       size.dimension, size.name, as_long(size.value), objection.message());
  }
  return Error::make(kRefusal, "%s: dimension %d is %lld, but %s", size.input, size.dimension,
                     as_long(size.value), objection.message());
}

}  // namespace

Error check_data(Inputs inputs) {
  for (const Input& input : inputs) {
    if (input.bytes == 0) continue;
    if (input.data == nullptr) return Error::make(kRefusal, "%s: the data is null", input.name);
    if (!is_aligned(input.data, input.alignment)) {
      return Error::make(kRefusal, "%s: the data is not aligned to %d bytes", input.name,
                         input.alignment);
    }
    if (!input.is_mutated) continue;
    for (const Input& other : inputs) {
      if (&other == &input || !overlap(input.block(), other.block())) continue;
      return Error::make(kRefusal, "%s: the model writes to it, so it must not overlap %s",
                         input.name, other.name);
    }
  }
  return {};
}

Error stale_output(const Input& input) {
  return Error::make(kRefusal,
                     "%s: an output is valid only until the next call, so copy it to keep it",
                     input.name);
}

Error size_must_be(Size size, std::int64_t expected) {
  return refuse(size, Error::make(kRefusal, "must be %lld", as_long(expected)));
}

Error size_must_be(Size size, const char* formula, std::int64_t expected) {
  if (!checked(expected).is_valid()) {
    return refuse(size, Error::make(kRefusal, "must be %s, which overflows", formula));
  }
  return refuse(size,
                Error::make(kRefusal, "must be %s, which is %lld", formula, as_long(expected)));
}

Error size_must_match(Size size, Size other) {
  const char* verb = other.dimension == Size::kScalar ? "is" : "has";
  if (other.dimension == Size::kScalar || other.dimension == size.dimension) {
    return refuse(size,
                  Error::make(kRefusal, "%s %s %lld", other.input, verb, as_long(other.value)));
  }
  return refuse(size, Error::make(kRefusal, "%s has %lld in dimension %d", other.input,
                                  as_long(other.value), other.dimension));
}

Error size_must_be_within(Size size, std::int64_t least, std::int64_t greatest) {
  if (greatest == INT64_MAX) {
    return refuse(size, Error::make(kRefusal, "must be at least %lld", as_long(least)));
  }
  if (least == INT64_MIN) {
    return refuse(size, Error::make(kRefusal, "must be at most %lld", as_long(greatest)));
  }
  return refuse(
      size, Error::make(kRefusal, "must be from %lld to %lld", as_long(least), as_long(greatest)));
}

Error size_must_leave_remainder(Size size, std::int64_t divisor, std::int64_t remainder) {
  if (remainder == 0) {
    return refuse(size, Error::make(kRefusal, "must be a multiple of %lld", as_long(divisor)));
  }
  return refuse(size, Error::make(kRefusal, "must be %lld more than a multiple of %lld",
                                  as_long(remainder), as_long(divisor)));
}

Error inputs_must_satisfy(const char* condition, std::initializer_list<NamedSize> sizes) {
  Error error = Error::make(kRefusal, "the inputs must satisfy %s", condition);
  const char* separator = ", but";
  for (const NamedSize& size : sizes) {
    error = Error::make(kRefusal, "%s%s %s is %lld", error.message(), separator, size.name,
                        as_long(size.value));
    separator = " and";
  }
  return error;
}

}  // namespace ingot::INGOT_ABI
