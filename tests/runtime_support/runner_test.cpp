// The weights file, and the memory behind a call.
#include <ingot/frame.h>
#include <ingot/runner.h>
#include <ingot/weights.h>
#include <ingot/weights_format.h>
#include <unistd.h>

#include <ingot/checksum.h>
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

namespace ingot {
namespace {

constexpr WeightsLayout kLayout = {0x1234, 64, 0x41};

std::string message(const Error& error) { return error.message(); }

constexpr WeightsHeader kHeader = {{}, kWeightsVersion, 0, 0x1234, 4096, 4168, 0x41};

std::string weights_contents(WeightsHeader header = kHeader) {
  std::memcpy(header.magic, kWeightsMagic, sizeof(kWeightsMagic));
  std::string contents(reinterpret_cast<const char*>(&header), sizeof(header));
  contents.resize(4096);
  contents.append(64, 'w');
  Checksum checksum;
  checksum.add(contents.data(), contents.size());
  const std::uint64_t sum = checksum.value();
  return contents.append(reinterpret_cast<const char*>(&sum), sizeof(sum));
}

template <typename Field>
std::string weights_with(Field WeightsHeader::* field, int value) {
  WeightsHeader header = kHeader;
  header.*field = value;
  return weights_contents(header);
}

/// Maps and loads a file that is deleted at once, and returns the message without the file's name.
std::string map_contents(WeightsFile& file, const std::string& contents) {
  const std::string path =
      std::filesystem::temp_directory_path() / ("ingot-weights-" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary) << contents;
  const std::string text = message(file.map(path.c_str(), kLayout));
  CHECK(message(file.load(path.c_str(), kLayout)) == text);
  std::filesystem::resize_file(path, 0);
  std::filesystem::remove(path);
  return text.starts_with(path) ? text.substr(path.size() + 1) : text;
}

TEST_CASE("the checksum is XXH64, however the bytes are divided") {
  CHECK(Checksum().value() == 0xef46db3751d8e999);
  const std::string text = "Nobody inspects the spammish repetition";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    Checksum checksum;
    checksum.add(text.data(), cut);
    checksum.add(text.data() + cut, text.size() - cut);
    CHECK(checksum.value() == 0xfbcea83c8a378bf1);
  }
}

TEST_CASE("loaded weights outlive their file's contents, and stay put when the object moves") {
  WeightsFile file;
  REQUIRE(map_contents(file, weights_contents()).empty());
  const std::byte* data = file.data();
  const WeightsFile moved = std::move(file);
  CHECK(moved.data() == data);
  CHECK(static_cast<char>(data[63]) == 'w');
}

TEST_CASE("a flipped bit is noticed wherever it is") {
  const std::string good = weights_contents();
  for (std::size_t place = 0; place < good.size(); place += place > 64 && place < 4000 ? 97 : 1) {
    std::string damaged = good;
    damaged[place] = static_cast<char>(damaged[place] ^ 1 << place % 8);
    WeightsFile file;
    CHECK(!map_contents(file, damaged).empty());
  }
}

TEST_CASE("a wrong weights file is refused with its fault") {
  WeightsFile file;
  const std::string good = weights_contents();
  CHECK(message(file.map("missing.weights", kLayout)) ==
        "cannot open missing.weights: No such file or directory");
  CHECK(message(file.map(".", kLayout)) == ". is not a regular file");
  CHECK(map_contents(file, "") == "is empty");
  CHECK(map_contents(file, "PK\3\4") == "is not an Ingot weights file");
  CHECK(map_contents(file, good.substr(0, 20)) == "is truncated within its header");
  CHECK(map_contents(file, good.substr(0, 4100)) ==
        "is truncated: it has 4100 bytes, but should have 4168");
  CHECK(map_contents(file, good + "x").starts_with("is too long"));
  CHECK(map_contents(file, weights_with(&WeightsHeader::version, 9))
            .starts_with("has format version 9"));
  CHECK(map_contents(file, weights_with(&WeightsHeader::graph_hash, 7))
            .starts_with("is for another model"));
  CHECK(map_contents(file, weights_with(&WeightsHeader::data_offset, 8192)) ==
        "has a damaged header");
  CHECK(file.data() == nullptr);
}

TEST_CASE("a file in an earlier format or another layout names the command that converts it") {
  WeightsFile file;
  for (const std::string& contents :
       {weights_with(&WeightsHeader::version, 1), weights_with(&WeightsHeader::layout_hash, 7)}) {
    CHECK(map_contents(file, contents).find("ingot repack MODEL.pt2 --weights") !=
          std::string::npos);
  }
}

TEST_CASE("borrowed weights must be aligned") {
  const std::string contents = weights_contents();
  const Allocation block(8192);
  WeightsFile file;
  std::memcpy(block.data() + 8, contents.data(), contents.size());
  CHECK(message(file.borrow(block.data() + 8, contents.size(), kLayout)) ==
        "the weights buffer is not aligned to 64 bytes");
  std::memcpy(block.data(), contents.data(), contents.size());
  REQUIRE(!file.borrow(block.data(), contents.size(), kLayout));
  CHECK(file.data() == block.data() + 4096);
}

constexpr float kFirstState[] = {1, 2, 3};
constexpr StateEntry kStateEntry = {0, 0, sizeof(kFirstState)};

RunnerStorage make_storage() {
  return {reinterpret_cast<const std::byte*>(kFirstState), {&kStateEntry, 1, 128}, {}};
}

/// What generated code does for a method with one input and `count` floats of output.
struct TestCall : Frame {
  Input only_input;

  template <typename T>
  TestCall(View<T, 1> input, Index count) : only_input(describe("x", input)) {
    inputs = {&only_input, 1};
    sizes.output_bytes = round_up(count * Index{sizeof(float)}, kBlockAlignment);
  }
};

/// The address of the output.
float* attach(RunnerStorage& storage, View<const float, 1> input, Index count) {
  TestCall call(input, count);
  REQUIRE(message(storage.attach(call)).empty());
  return call.output<float>(0);
}

TEST_CASE("an output can be the next input, even when the outputs grow") {
  RunnerStorage storage = make_storage();
  View<const float, 1> previous = {kFirstState, {1}};
  for (Index count = 2; count < 300; ++count) {
    float* output = attach(storage, previous, count);
    for (Index index = 0; index < count; ++index) output[index] = static_cast<float>(count);
    for (const float value : previous) REQUIRE(value == static_cast<float>(count - 1));
    previous = {output, {count}};
  }
}

TEST_CASE("sizes that were seen or reserved move nothing") {
  RunnerStorage storage = make_storage();
  REQUIRE(!storage.reserve({0, 0, 4096}));
  const float* first = attach(storage, {}, 1);
  CHECK(attach(storage, {}, 1024) == first);
  CHECK(attach(storage, {}, 3) == first);
}

TEST_CASE("the last outputs outlive any number of reservations") {
  RunnerStorage storage = make_storage();
  float* output = attach(storage, {}, 64);
  std::fill_n(output, 64, 7.0F);
  for (const Index bytes : {4096, 65536}) REQUIRE(!storage.reserve({0, 0, bytes}));
  std::fill_n(attach(storage, {output, {64}}, 100'000), 100'000, 0.0F);
  CHECK(std::count(output, output + 64, 7.0F) == 64);
}

TEST_CASE("state can be saved, restored, copied and reset") {
  RunnerStorage storage = make_storage();
  RunnerStorage other = make_storage();
  float copy[32] = {};
  REQUIRE(!storage.save_state(copy, 128));
  CHECK(copy[2] == 3);

  copy[2] = 7;
  REQUIRE(!storage.restore_state(copy, 128));
  REQUIRE(!other.copy_state_from(storage));
  storage.reset();
  REQUIRE(!storage.save_state(copy, 128));
  CHECK(copy[2] == 3);
  REQUIRE(!other.save_state(copy, 128));
  CHECK(copy[2] == 7);
  CHECK(message(storage.restore_state(copy, 12)) == "the state has 128 bytes, but its copy has 12");
}

TEST_CASE("a runner without weights refuses calls") {
  RunnerStorage storage(nullptr, {}, {});
  TestCall call(View<const float, 1>(), 1);
  CHECK(storage.attach(call).code() == ErrorCode::kInvalidWeights);
}

TEST_CASE("the data of inputs is checked") {
  float data[4] = {};
  const auto check = [](auto a, auto b) {
    const Input table[] = {describe("a", a), describe("b", b)};
    return message(check_data({table, 2}));
  };
  using Reader = View<const float, 1>;
  using Writer = View<float, 1>;
  CHECK(check(Reader{data, {4}}, Reader{data, {4}}).empty());
  CHECK(check(Reader{nullptr, {0}}, Reader{nullptr, {1}}) == "b: the data is null");
  CHECK(check(Writer{data, {2}}, Reader{data + 2, {2}}).empty());
  CHECK(check(Writer{data, {3}}, Reader{data + 2, {2}}) ==
        "a: the model writes to it, so it must not overlap b");
}

TEST_CASE("memory that the caller provides is checked") {
  const Allocation block(256);
  const auto check = [&](const Memory& memory) {
    TestCall call(View<const float, 1>{reinterpret_cast<float*>(block.data()), {16}}, 16);
    call.sizes.arena_bytes = 64;
    return message(call.attach(block.data(), memory, {}, nullptr));
  };
  const auto at = [&](Index offset, Index bytes) {
    return MemoryBlock{block.data() + offset, bytes};
  };
  CHECK(check({{}, at(64, 64), at(128, 64)}).empty());
  CHECK(check({{}, at(64, 8), at(128, 64)}) == "the workspace block has 8 bytes, but needs 64");
  CHECK(check({{}, at(64, 64), at(136, 64)}) == "the outputs block is not aligned to 64 bytes");
  CHECK(check({{}, at(64, 64), at(64, 64)}) == "workspace overlaps the outputs block");
  CHECK(check({{}, at(64, 64), at(0, 64)}) == "x overlaps the outputs block");
}

TEST_CASE("a heap slot that holds an input is set aside") {
  Heap heap;
  REQUIRE(!heap.prepare(1, {}));
  REQUIRE(heap.reserve(0, 64));
  const auto* output = reinterpret_cast<const float*>(heap.data(0));
  const Input input = describe("x", View<const float, 1>{output, {16}});
  REQUIRE(!heap.prepare(2, {&input, 1}));
  REQUIRE(heap.reserve(0, 64));
  CHECK(!overlap({heap.data(0), 64}, input.block()));
}

TEST_CASE("floor division and its remainder are Python's, and defined at the extremes") {
  // Being constant, these would not compile if they overflowed.
  STATIC_REQUIRE(floor_mod(Index{-7}, Index{3}) == 2);
  STATIC_REQUIRE(floor_mod(Index{7}, Index{-3}) == -2);
  STATIC_REQUIRE(floor_mod(Index{50}, Index{INT64_MIN}) == INT64_MIN + 50);
  STATIC_REQUIRE(floor_mod(Index{INT64_MIN}, Index{-1}) == 0);
  STATIC_REQUIRE(floor_div(Index{7}, Index{-1}) == -7);
  STATIC_REQUIRE(floor_div(Index{INT64_MIN}, Index{-1}) == INT64_MIN);
}

TEST_CASE("an overflow survives further arithmetic and refuses the call") {
  const CheckedIndex huge = checked(INT64_MAX) * 2;
  CHECK(!(min(huge, 1) * 0 + 1).is_valid());
  CHECK(floor_mod(checked(-7), 4).value() == 1);
  Frame frame;
  frame.narrow(huge);
  CHECK(frame.check_sizes().code() == ErrorCode::kInvalidInput);
  CHECK(describe("x", View<const float, 2>{nullptr, {-1, -1}}).bytes < 0);
}

TEST_CASE("a message is one line of bounded length") {
  CHECK(message(Error::make(ErrorCode::kFault, "%s", "a\nb")) == "a b");
  CHECK(message(Error::make(ErrorCode::kFault, "%s", std::string(999, 'x').c_str())).size() == 510);
  CHECK(message(size_must_match({"mask", 1, 12}, {"ids", 1, 14})) ==
        "mask: dimension 1 is 12, but ids has 14");
}

}  // namespace
}  // namespace ingot
