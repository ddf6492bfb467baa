"""Whatever a caller passes gives PyTorch's answer or an error, and the runner stays usable."""

import torch
from torch import nn
from torch.export import Dim

SANITIZED = """
foreach(target app model)
  target_compile_options(${target} PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(${target} PRIVATE INGOT_WITH_AVX512=0)
endforeach()
target_link_options(app PRIVATE -fsanitize=address,undefined)
"""

SOURCE = r"""
#include <cstdio>
#include <vector>

#include "model.h"

using Integers = ingot::View<const std::int64_t, 1>;

int main(int, char** argv) {
  auto weights = model::Weights::load(argv[1]);
  model::Runner runner(*weights, {2});
  std::vector<float> floats = {1, 2, 3, 4, 5, 6}, totals(2);
  const ingot::View<const float, 1> x = {floats.data(), {4}};
  const ingot::View<float, 1> total = {totals.data(), {2}};

  const auto call = [&](ingot::View<const float, 1> values, Integers index, Integers divisor,
                        ingot::View<float, 1> sums) {
    totals[0] = totals[1] = 0;
    const auto out = runner.forward(values, index, divisor, sums);
    if (!out) return void(std::puts(out.error().message()));
    std::printf("%g %lld %lld %g %g\n", out->item0(0), static_cast<long long>(out->item1(0)),
                static_cast<long long>(out->item2(0)), out->item3(3, 3), sums(0));
  };
  const auto with = [&](std::int64_t index, std::int64_t divisor) {
    call(x, {&index, {1}}, {&divisor, {1}}, total);
  };
  const std::int64_t one = 1;
  const Integers ones = {&one, {1}};
  const auto with_x = [&](const void* data, ingot::Index size) {
    call({static_cast<const float*>(data), {size}}, ones, ones, total);
  };

  with(1, 1);
#define TRY(...) __VA_ARGS__, with(1, 1)
  TRY(with(4, 1));
  TRY(with(-5, 1));
  TRY(with(INT64_MAX, 1));
  TRY(with(INT64_MIN, 1));
  TRY(with(1, 0));
  TRY(with_x(nullptr, 4));
  TRY(with_x(reinterpret_cast<const char*>(floats.data()) + 1, 4));
  TRY(call(x, ones, ones, {floats.data() + 3, {2}}));
  TRY(with_x(floats.data(), -4));
  TRY(with_x(floats.data(), INT64_MAX));
  TRY(with_x(floats.data(), ingot::Index{1} << 32));
  TRY(with(-4, -1));
  TRY(with(-1, INT64_MIN));
  TRY(with_x(floats.data() + 1, 4));
}
"""


class Fragile(nn.Module):
    def forward(self, x, index, divisor, total):
        total += x[:2]
        lowest = index + torch.iinfo(torch.int64).max
        return x[index], lowest // divisor, lowest % divisor, x[:, None] * x


def eager_line(x, index, divisor):
    total = torch.zeros(2)
    picked, quotient, remainder, outer = Fragile()(
        x, torch.tensor([index]), torch.tensor([divisor]), total
    )
    return f"{picked[0]:g} {quotient[0]} {remainder[0]} {outer[3, 3]:g} {total[0]:g}"


def test_a_runner_survives_every_kind_of_bad_call(export, build_program):
    x, one = torch.arange(1.0, 5), torch.tensor([1])
    shapes = {0: Dim("length", min=3)}, None, None, None
    archive = export(Fragile(), x, one, one.clone(), torch.zeros(2), dynamic_shapes=shapes)
    program = build_program(SOURCE, SANITIZED, model=archive)
    lines = program.run(program.weights["model"]).stdout.splitlines()

    assert set(lines[::2]) == {eager_line(x, 1, 1)}
    causes = [
        *["out of range"] * 4,
        "zero",
        "x: the data is null",
        "x: the data is not aligned to 4 bytes",
        "total: the model writes to it, so it must not overlap x",
        "x: dimension 0 is -4",
        *["overflow"] * 2,
    ]
    refusals, answers = lines[1::2][: len(causes)], lines[1::2][len(causes) :]
    for refusal, cause in zip(refusals, causes, strict=True):
        assert cause in refusal
    lowest = torch.iinfo(torch.int64).min
    assert answers == [eager_line(x, -4, -1), eager_line(x, -1, lowest), eager_line(x + 1, 1, 1)]
