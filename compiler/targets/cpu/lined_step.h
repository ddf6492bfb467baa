// A step whose work is seen as equal lines, any run of which can be computed by itself.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// A buffer is seen as `lines` equal parts. Line i of a step uses those from i * stride - before to
/// i * stride + after, as far as they exist.
struct Band {
  Sym lines;
  std::int64_t stride = 1, before = 0, after = 0;

  bool operator==(const Band&) const = default;
  /// What the same lines come to, if each of those that `*this` covers uses `inner`.
  Band then(const Band& inner) const {
    return {inner.lines, stride * inner.stride, before * inner.stride + inner.before,
            after * inner.stride + inner.after};
  }
  /// How many lines a run of `count` uses, at most.
  std::int64_t span(std::int64_t count) const { return (count - 1) * stride + 1 + before + after; }
};

/// The narrowest that covers both, if there is one.
std::optional<Band> covering(const Band& a, const Band& b);

/// Whether `index`, which is that of a load or a store among `values`, always stays within the
/// `size` elements from `start`. The buffer has that many for each value of `axes`, and no more.
bool stays_in_line(Sym index, Sym start, Sym size, const std::vector<Symbol>& axes,
                   const std::vector<Expr>& values);

class LinedStep {
 public:
  /// Empty unless the step is a loop or a call whose work divides into that many lines.
  static std::optional<LinedStep> of(const Step& step, Sym lines);
  /// The finest lines of a call. They are rows, images or the lines of the only image.
  static std::optional<Sym> natural_lines(const Step& step);

  /// Empty where a line may use any part of the buffer.
  std::optional<Band> band_of(const Buffer* buffer) const;
  /// Whether each line sees what those before it have written.
  bool is_ordered() const;
  /// A run is computed well only if it starts at a multiple of this.
  std::int64_t unit() const { return unit_; }

  /// The step for `count` lines from `first`. Its indices still count from the buffers' starts.
  Step part(Program& program, Sym first, Sym count) const;

 private:
  LinedStep(Step step, Sym lines) : step_(std::move(step)), lines_(lines) {}

  bool examine_call();
  bool examine_loop();
  void examine_accesses(Symbol axis);
  void note(const Buffer* buffer, const std::optional<Band>& band);

  Step step_;
  Sym lines_;
  std::size_t axis_ = 0;  ///< Of a loop: the one that is cut.
  std::int64_t unit_ = 1;
  std::map<const Buffer*, std::optional<Band>> bands_;
};

/// Makes the step use `to`, whose first element is element `start` of `from`.
void move_buffer(Step& step, const Buffer* from, Buffer* to, Sym start);

}  // namespace ingot::compiler
