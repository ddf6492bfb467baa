"""A customer's program calls generated code through its typed header."""

from typing import NamedTuple

import torch
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

# No exceptions, no warnings, and one instruction set fewer to wait for.
STRICT = """
foreach(target app {})
  target_compile_options(${{target}} PRIVATE -Wall -Wextra -Wpedantic -Werror -fno-exceptions)
  target_compile_definitions(${{target}} PRIVATE INGOT_WITH_AVX2=0)
endforeach()
"""

PRELUDE = r"""
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <new>

#define EXPECT(...) ((__VA_ARGS__) ? void() : (std::puts(#__VA_ARGS__), std::exit(1)))

template <typename Result>
void show(const Result& result) { std::puts(result ? "ok" : result.error().message()); }
"""

COUNTING_ALLOCATOR = r"""
int allocations = 0;
void* operator new(std::size_t bytes) { ++allocations; return std::malloc(bytes); }
void* operator new(std::size_t bytes, std::align_val_t, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
}
[[gnu::noinline]] void operator delete(void* data) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, std::size_t) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, std::align_val_t) noexcept { std::free(data); }
"""


def run_program(build_program, source, **models):
    """Gives the lines that the program prints. Its arguments are the models' weights files."""
    includes = "".join(f'#include "{name}.h"\n' for name in models)
    program = build_program(PRELUDE + includes + source, STRICT.format(" ".join(models)), **models)
    return program.run(*program.weights.values()).stdout.splitlines()


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.arange(10.0)[:, None])
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, input_ids, attention_mask, pairs):
        self.calls += 1
        scores = self.table(input_ids)[..., 0] * attention_mask + pairs[::2]
        return {"scores": scores, "calls": self.calls.clone()}


def test_inputs_are_checked_and_a_refused_call_changes_nothing(export, build_program):
    length = Dim("length", max=16)
    inputs = torch.ones(1, 4, dtype=torch.int64), torch.ones(1, 4), torch.ones(8)
    shapes = {1: length}, {1: length}, {0: 2 * length}
    source = """
    int main(int, char** argv) {
      auto weights = lookup::Weights::load(argv[1]);
      lookup::Runner runner(*weights);
      std::int64_t ids[40] = {3, 9};
      float data[40] = {2, 3, 4};
      show(runner.forward({ids, {1, 14}}, {data, {1, 12}}, {data, {28}}));
      show(runner.forward({ids, {1, 17}}, {data, {1, 17}}, {data, {34}}));
      show(runner.forward({ids, {2, 2}}, {data, {1, 2}}, {data, {4}}));
      show(runner.forward({ids, {1, 2}}, {data, {1, 2}}, {data, {5}}));
      show(runner.forward({nullptr, {1, 2}}, {data, {1, 2}}, {data, {4}}));

      const auto call = [&] { return runner.forward({ids, {1, 2}}, {data, {1, 2}}, {data, {4}}); };
      auto out = call();
      EXPECT(out && out->calls() == 1 && out->scores(0, 0) == 8 && out->scores(0, 1) == 31);
      char saved[lookup::kStateBytes];
      EXPECT(!runner.save_state(saved, sizeof saved) && call()->calls() == 2);
      EXPECT(!runner.restore_state(saved, sizeof saved) && call()->calls() == 2);
      runner.reset();
      EXPECT(call()->calls() == 1);

      ids[1] = 10;
      EXPECT(call().error().code() == ingot::ErrorCode::kFault);
      show(call());
    }
    """
    archive = export(Lookup(), *inputs, dynamic_shapes=shapes)
    *refusals, fault = run_program(build_program, source, lookup=archive)
    assert refusals == [
        "attention_mask: dimension 1 is 12, but input_ids has 14",
        "input_ids: dimension 1 is 17, but must be from 0 to 16",
        "input_ids: dimension 0 is 2, but must be 1",
        "pairs: dimension 0 is 5, but must be 2 * input_ids.shape[1], which is 4",
        "input_ids: the data is null",
    ]
    assert "out of range" in fault
    assert "in table (" in fault


class Doubler(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 32, bias=False)
        self.linear.weight.data = 2 * torch.eye(32)

    def forward(self, x):
        return self.linear(x).flip(0)


def test_calls_allocate_nothing_and_may_run_in_the_callers_memory(export, build_program):
    source = """
    int main(int, char** argv) {
      auto weights = doubler::Weights::load(argv[1]);
      doubler::Runner runner(*weights, {2});
      static float data[64 * 32] = {1};
      auto out = runner.forward({data, {64, 32}});
      EXPECT(allocations > 0);
      allocations = 0;
      for (int call = 1; call < 10; ++call) out = runner.forward(*out);
      EXPECT(out && (*out)(0, 0) == 1024 && runner.forward({data, {3, 32}}));
      EXPECT(allocations == 0);

      auto sizes = doubler::forward_memory({nullptr, {2, 32}});
      ingot::Allocation workspace(sizes->workspace_bytes()), outputs(sizes->output_bytes);
      ingot::Memory memory = {{}, workspace.block(), outputs.block()};
      out = doubler::forward(*weights, memory, nullptr, {data, {2, 32}});
      EXPECT(out && (*out)(1, 0) == 2 && outputs.block().data == out->data);
      EXPECT(doubler::forward(*weights, memory, nullptr, {data, {64, 32}}).error().code() ==
             ingot::ErrorCode::kInvalidMemory);
      show(doubler::forward_memory({nullptr, {INT64_MAX / 2, 32}}));
    }
    """
    archive = export(Doubler(), torch.ones(4, 32), dynamic_shapes=({0: Dim("rows")},))
    lines = run_program(build_program, COUNTING_ALLOCATOR + source, doubler=archive)
    assert lines == ["x: the size is negative or overflows"]


class Span(NamedTuple):
    min: torch.Tensor
    count: int


torch.utils._pytree._register_namedtuple(Span, serialized_type_name="tests.Span")


class AwkwardNames(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({'"*/ @run@ ??/\\': nn.ReLU()})

    def forward(self, errno, call, new, unused_flag):
        new.add_(1)
        (layer,) = self.layers.values()
        total = layer(errno["a b"] + errno["a_b"]) + call[0] * call[1]
        return {"größe": total, "3d\n#error": (Span(-total, new.shape[0]), None, new * 2)}


def test_pytrees_and_awkward_names_become_plain_types(export, build_program):
    x = [torch.ones(2) for _ in range(5)]
    inputs = {"a b": x[0], "a_b": x[1]}, x[2:4], x[4], False
    source = """
    int main(int, char** argv) {
      auto weights = awkward::Weights::load(argv[1]);
      awkward::Runner runner(*weights);
      const float one[] = {1, 1}, three[] = {3, 3};
      float changed[] = {5, 6};
      awkward::Errno named;
      named.a_b = named.a_b_2 = {one, {2}};
      auto out = runner.forward(named, {{{three, {2}}, {three, {2}}}}, {changed, {2}});
      EXPECT(out && out->gru00f6u00dfe(1) == 11 && changed[1] == 7);
      auto [span, doubled] = out->item3d_error;
      EXPECT(span.min_(0) == -11 && doubled(1) == 14);
      show(runner.forward(named, {{{changed, {2}}, {three, {2}}}}, {changed, {2}}));
    }
    """
    lines = run_program(build_program, source, awkward=export(AwkwardNames(), *inputs))
    assert lines == ["new: the model writes to it, so it must not overlap call[0]"]


class Extend(nn.Module):
    def forward(self, x, count):
        return torch.cat([x + 1, torch.zeros(count.item())])


class Shrink(nn.Module):
    def forward(self, x, amount):
        return nn.functional.interpolate(x[None, None], scale_factor=0.6)[0, 0], x.shape[0] - amount


def test_methods_share_a_runner_and_unbounded_outputs_feed_the_next_call(tmp_path, build_program):
    x, sizes = torch.ones(10), {0: Dim.DYNAMIC}
    methods = {
        "extend": torch.export.export(Extend(), (x, torch.tensor(3)), dynamic_shapes=(sizes, None)),
        "shrink": torch.export.export(Shrink(), (x, 3), dynamic_shapes=(sizes, Dim.DYNAMIC)),
    }
    package_pt2(str(tmp_path / "pair.pt2"), exported_programs=methods)
    source = """
    int main(int, char** argv) {
      auto weights = pair::Weights::load(argv[1]);
      pair::Runner runner(*weights);
      const float start[] = {5, 5};
      std::int64_t count = 1000;
      ingot::View<const float, 1> x = {start, {2}};
      for (int call = 0; call < 4; ++call) x = *runner.extend(x, {&count, {}});
      EXPECT(x.size() == 4002 && x(0) == 9 && x(2) == 3 && x(4001) == 0);
      auto [shorter, difference] = *runner.shrink(x, 2);
      EXPECT(shorter.size() == 2401 && shorter(0) == 9 && difference == 4000);

      for (const std::int64_t wrong : {std::int64_t{-1}, INT64_MAX / 2}) {
        EXPECT(!runner.extend({start, {2}}, {&wrong, {}}));
      }
      show(runner.extend({start, {2}}, {&count, {}}));
    }
    """
    assert run_program(build_program, source, pair=tmp_path / "pair.pt2") == ["ok"]


class Noise(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


def test_the_seed_decides_the_random_numbers_and_a_reset_replays_them(export, build_program):
    source = """
    float draw(noise::Runner& runner) {
      const float zero = 0;
      return (*runner.forward({&zero, {1}}))(0);
    }

    int main(int, char** argv) {
      auto weights = noise::Weights::load(argv[1]);
      ingot::RunnerOptions options;
      options.seed = 7;
      noise::Runner plain(*weights), seeded(*weights, options);
      // The published first block of Philox4x32-10 starts with 0x6627e8d5, 0xe169c58d.
      EXPECT(draw(plain) == 0xe169c5p-24F);
      const float first = draw(seeded), second = draw(seeded);
      EXPECT(first != second && first != 0xe169c5p-24F);
      seeded.reset();
      plain.reset(7);
      EXPECT(draw(seeded) == first && draw(plain) == first && draw(plain) == second);
      std::puts("ok");
    }
    """
    assert run_program(build_program, source, noise=export(Noise(), torch.ones(1))) == ["ok"]
