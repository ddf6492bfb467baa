// The parts of the commands that need no model: safetensors files, comparison and timing.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <limits>

#include "compiler/analysis/comparison.h"
#include "compiler/analysis/timing.h"
#include "compiler/ir/error.h"
#include "compiler/system/files.h"
#include "compiler/weights/safetensors.h"

namespace ingot::compiler {
namespace {

using Catch::Matchers::ContainsSubstring;

template <typename T>
HostTensor tensor_of(DType dtype, const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {dtype, {std::ssize(bytes) / size_of(dtype)}, {bytes.begin(), bytes.end()}};
}

HostTensor floats(const std::vector<float>& elements) {
  return tensor_of(DType::kFloat32, elements);
}

TemporaryFile scratch_file() {
  return TemporaryFile(std::filesystem::temp_directory_path() / "test");
}

TEST_CASE("safetensors files keep types, shapes and bytes") {
  const NamedTensors tensors = {{"a\"", tensor_of<std::uint8_t>(DType::kBool, {1, 0, 1})},
                                {"empty", {DType::kFloat16, {3, 0}}},
                                {"scalar", {DType::kInt64, {}, std::vector<std::byte>(8)}},
                                {"z", floats({1.5, -2})}};
  const TemporaryFile file = scratch_file();
  write_safetensors(file.path(), tensors);
  const NamedTensors again = read_safetensors(file.path());
  REQUIRE(again.size() == tensors.size());
  for (const auto& [key, tensor] : tensors) {
    CHECK(again.at(key).dtype == tensor.dtype);
    CHECK(again.at(key).shape == tensor.shape);
    CHECK(again.at(key).bytes == tensor.bytes);
  }

  const std::string whole = read_file(file.path());
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write_file(file.path(), whole.substr(0, size));
    CHECK_THROWS_WITH(read_safetensors(file.path()),
                      ContainsSubstring(size > 8 ? "truncated" : "not a safetensors file"));
  }
}

TEST_CASE("a wrong table of tensors is the user's error") {
  const TemporaryFile file = scratch_file();
  for (const std::string entry : {
           R"(7)",
           R"({"dtype": )",
           R"({"dtype": "F32", "shape": [1]})",
           R"({"dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4]})",
           R"({"dtype": "F32", "shape": [1.5], "data_offsets": [0, 4]})",
           R"({"dtype": "F32", "shape": [1], "data_offsets": [0, 1e60]})",
           R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]})",
           R"({"dtype": "F32", "shape": [-1, -1], "data_offsets": [0, 4]})",
           R"({"dtype": "F32", "shape": [1], "data_offsets": [-4, 0]})",
           R"({"dtype": "F32", "shape": [4611686018427387905], "data_offsets": [0, 4]})",
       }) {
    const std::string table = R"({"x": )" + entry + "}";
    write_file(file.path(), static_cast<char>(table.size()) + std::string(7, 0) + table + "data");
    CHECK_THROWS_AS(read_safetensors(file.path()), UserError);
  }
}

TEST_CASE("floats may differ by a share of the largest magnitude") {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kMask = std::numeric_limits<float>::lowest();
  CHECK(compare(floats({100, 0.005, kNan}), floats({100, 0, -kNan}), 1e-4).mismatch.empty());
  CHECK(compare(floats({100, 0.5}), floats({100, 0}), 1e-4).mismatch ==
        "element [1] is 0.5, but should be 0");
  CHECK_FALSE(compare(floats({kMask, 2}), floats({kMask, 1}), 1e-4).mismatch.empty());
  CHECK_FALSE(compare(floats({kNan}), floats({1}), 1e-4).mismatch.empty());
  CHECK_FALSE(compare(floats({1}), floats({1, 1}), 1e-4).mismatch.empty());
}

TEST_CASE("integers must be equal, however large") {
  const auto big = [](std::int64_t more) {
    return tensor_of<std::int64_t>(DType::kInt64, {(std::int64_t{1} << 62) + more});
  };
  CHECK(compare(big(1), big(0), 1).mismatch ==
        "element [0] is 4611686018427387905, but should be 4611686018427387904");
}

TEST_CASE("short calls are batched, up to what succeeds between restarts") {
  std::int64_t left = 0, longest = 0;
  const auto call = [&](std::int64_t count) {
    const std::int64_t done = std::min(count, left);
    left -= done;
    longest = std::max(longest, done);
    return done;
  };
  const Timing timing = time_calls({call, [&] { left = 6; }}, 0.05);
  CHECK(longest > 1);
  CHECK(timing.calls >= 3);
  CHECK(timing.minimum <= timing.median);
}

}  // namespace
}  // namespace ingot::compiler
