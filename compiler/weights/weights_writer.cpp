#include "compiler/weights/weights_writer.h"

#include <fmt/format.h>

#include <ingot/checksum.h>
#include <array>
#include <cstring>

#include "compiler/aten/weights.h"
#include "compiler/system/files.h"
#include "compiler/system/progress.h"
#include "compiler/weights/table.h"

namespace ingot::compiler {
namespace {

bool is_zero(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes[0] == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

using Sink = std::function<void(std::size_t index, std::span<const std::byte>)>;

/// Hands over the entries from `begin` to `end`, in order. No bytes stand for zeros.
void produce_entries(const WeightsToWrite& weights, std::size_t begin, std::size_t end,
                     const Sink& sink) {
  const ReadyEntries& ready = weights.ready_entries;
  std::vector<Weight> encoded;
  std::vector<std::size_t> indices;
  for (std::size_t index = begin; index < end; ++index) {
    if (!ready.empty() && ready[index]) continue;
    encoded.push_back(weights.plan.program.weights[index]);
    indices.push_back(index);
  }
  const auto pass_ready = [&](std::size_t until) {
    for (; begin < until; ++begin) sink(begin, ready[begin].value());
  };
  encode_weights(weights.model, encoded, [&](std::size_t number, std::span<const std::byte> bytes) {
    pass_ready(indices[number]);
    sink(begin++, bytes);
  });
  pass_ready(end);
}

/// Of all entries but the optional ones at the end that are zero, as an empty cache is.
std::size_t count_stored_entries(const WeightsToWrite& weights) {
  std::size_t count = first_optional_entry(weights.plan);
  produce_entries(weights, count, weights.plan.program.weights.size(),
                  [&](std::size_t index, std::span<const std::byte> bytes) {
                    if (!is_zero(bytes)) count = index + 1;
                  });
  return count;
}

class SummedFile {
 public:
  explicit SummedFile(const std::filesystem::path& path) : file_(path) {}

  /// With zeros up to `offset`.
  void write_at(std::int64_t offset, std::span<const std::byte> bytes) {
    static constexpr std::array<std::byte, 4096> kZeros = {};
    invariant(offset >= size_, "the parts of a file overlap");
    while (size_ < offset)
      append(std::span(kZeros).first(std::min(offset - size_, std::ssize(kZeros))));
    append(bytes);
  }

  std::uint64_t close() {
    const std::uint64_t sum = checksum_.value();
    file_.write(std::as_bytes(std::span(&sum, 1)));
    file_.close();
    return sum;
  }

 private:
  void append(std::span<const std::byte> bytes) {
    checksum_.add(bytes.data(), bytes.size());
    file_.write(bytes);
    size_ += std::ssize(bytes);
  }

  OutputFile file_;
  Checksum checksum_;
  std::int64_t size_ = 0;
};

}  // namespace

std::uint64_t write_weights(const WeightsToWrite& weights, const std::filesystem::path& path) {
  const Plan& plan = weights.plan;
  check_folded_scales(weights.model);
  const std::size_t count = count_stored_entries(weights);
  const std::int64_t omitted_bytes = bytes_from(plan, count);
  const std::string prefix = weights_file_prefix(plan, omitted_bytes);
  SummedFile file(path);
  file.write_at(0, std::as_bytes(std::span(prefix)));
  ProgressLine progress;
  produce_entries(weights, 0, count, [&](std::size_t index, std::span<const std::byte> bytes) {
    progress.show(fmt::format("writing weight {} of {}", index + 1, count));
    file.write_at(std::ssize(prefix) + plan.weight_offsets[index], bytes);
  });
  file.write_at(std::ssize(prefix) + plan.weight_bytes - omitted_bytes, {});
  return file.close();
}

}  // namespace ingot::compiler
