"""Eight threads call a model through a pool while its weights are swapped."""

import os
import shlex
import subprocess
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

SUPPORT = Path(__file__).parents[2] / "runtime_support"

SOURCE = r"""
#include <ingot/pool.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "model.h"

#define EXPECT(...) ((__VA_ARGS__) ? void() : (std::puts(#__VA_ARGS__), std::abort()))

constexpr int kThreads = 8, kCalls = 100000, kCallsPerSwap = 100;
using Row = std::array<float, 4>;
using Pool = ingot::Pool<model::Runner, model::Weights>;

// Relaxed, so that they order nothing which the pool itself must order.
constexpr auto kRelaxed = std::memory_order_relaxed;
std::atomic<int> calls, swaps, seen[2];

Row call(model::Runner& runner, int thread) {
  float x[8];
  for (int i = 0; i < 8; ++i) x[i] = float(thread - i) / 8;
  const auto out = runner.forward({x, {1, 8}});
  EXPECT(out);
  Row row;
  std::memcpy(row.data(), out->data, sizeof(row));
  return row;
}

void serve(Pool& pool, int thread, const Row (&expected)[2]) {
  for (int turn = 0; turn < kCalls / kThreads; ++turn) {
    // However threads are scheduled, the swaps keep up with the calls.
    const int number = calls.fetch_add(1, kRelaxed);
    while (swaps.load(kRelaxed) + 1 < number / kCallsPerSwap) std::this_thread::yield();
    const auto runner = pool.acquire();
    const Row row = call(*runner, thread);
    EXPECT(row == expected[0] || row == expected[1]);
    seen[row == expected[1]].fetch_add(1, kRelaxed);
  }
}

int count_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(".weights") != line.npos;
  return count;
}

int main(int, char** argv) {
  const auto load = [&](int set) { return *model::Weights::map(argv[1 + set]); };
  Row expected[kThreads][2];
  for (int set = 0; set < 2; ++set) {
    const model::Weights weights = load(set);
    for (int thread = 0; thread < kThreads; ++thread) {
      model::Runner runner(weights);
      expected[thread][set] = call(runner, thread);
      for (const float value : expected[thread][set]) std::printf("%.9g ", value);
    }
  }

  Pool pool(load(0), {std::atoi(argv[3])});
  std::vector<std::thread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] { serve(pool, thread, expected[thread]); });
  }
  for (int swap = 1; swap < kCalls / kCallsPerSwap; ++swap) {
    while (calls.load(kRelaxed) < swap * kCallsPerSwap) std::this_thread::yield();
    EXPECT(pool.set_weights(*model::Weights::load("missing")) && !pool.set_weights(load(swap % 2)));
    swaps.store(swap, kRelaxed);
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("\n%d %d %d\n", seen[0].load(), seen[1].load(), count_mappings());
}
"""


class Scorer(nn.Module):
    """Torn weights would mix its layers, and a state that leaked would add to the result."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))
        self.total = nn.Buffer(torch.randn(1, 4))

    def forward(self, x):
        self.total += self.layers(x)
        return self.total.clone()


def build_with_thread_sanitizer(folder):
    """The support library is instrumented too: its sources are part of the program."""
    kernels = ["blocking", "gemm", "gemm_row", "isa", "multiply", "pack", "parallel"]
    kernels += ["dot_products", "paired_product"]
    sources = [
        *SUPPORT.glob("src/*.cpp"),
        *SUPPORT.glob("src/os/*.cpp"),
        *(SUPPORT / f"src/cpu/{name}.cpp" for name in kernels),
    ]
    flags = "-std=c++17 -O1 -fsanitize=thread -fno-exceptions -fno-rtti -pthread"
    flags += " -DINGOT_WITH_AVX2=0 -DINGOT_WITH_AVX512=0 -DINGOT_WITH_NEON=0"
    (folder / "main.cpp").write_text(SOURCE)
    command = [*shlex.split(os.environ.get("CXX", "c++")), *flags.split(), "-o", "app"]
    command += [f"-I{SUPPORT}/include", f"-I{SUPPORT}/src", "main.cpp", "model.cpp", *sources]
    subprocess.run(command, cwd=folder, check=True)


@torch.no_grad()
def test_no_call_fails_or_is_torn_while_weights_are_swapped(export, ingot, tmp_path):
    models = Scorer(), Scorer()
    ingot("compile", export(models[0], torch.ones(1, 8)), "--standalone")
    save_file(models[1].state_dict(), tmp_path / "new.safetensors")
    ingot("repack", "model.pt2", "--weights", "new.safetensors", "-o", "new.weights")
    build_with_thread_sanitizer(tmp_path)

    x = (torch.arange(8.0)[:, None] - torch.arange(8.0)) / 8
    want = torch.cat([model.total + model.layers(x) for model in models]).flatten()
    for max_runners in ("0", "3"):
        command = ["./app", "model.weights", "new.weights", max_runners]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        results, counts = done.stdout.splitlines()
        torch.testing.assert_close(torch.tensor([float(y) for y in results.split()]), want)
        old, new, mappings = map(int, counts.split())
        assert old + new == 100_000
        assert min(old, new) > 1000
        assert mappings == 1, "weights that nobody uses are still mapped"
