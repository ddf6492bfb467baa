"""What a call costs in memory: no allocation, a tight arena, and no copy of the state."""

import json

import pytest
import torch
from torch import nn

from benchmarks import workloads

# Every way to the C library's heap or the kernel's, on any thread, passes through these.
COUNTING = """\
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <vector>

#include "model.h"

std::atomic<int> allocations;

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t n) noexcept { return ++allocations, __libc_malloc(n); }
void* calloc(size_t m, size_t n) noexcept { return ++allocations, __libc_calloc(m, n); }
void* realloc(void* p, size_t n) noexcept { return ++allocations, __libc_realloc(p, n); }
void* memalign(size_t a, size_t n) noexcept { return ++allocations, __libc_memalign(a, n); }
void* aligned_alloc(size_t a, size_t n) noexcept { return memalign(a, n); }
int posix_memalign(void** p, size_t a, size_t n) noexcept { return !(*p = memalign(a, n)); }
void* mmap(void* p, size_t n, int access, int flags, int file, off_t offset) noexcept {
  return ++allocations, (void*)syscall(SYS_mmap, p, n, access, flags, file, offset);
}
}

int main() {
  const std::vector<float> images(8 * 3 * 32 * 32, 0.5f);
  const auto weights = model::Weights::load(MODEL_WEIGHTS_PATH);
  for (const int threads : {1, 2}) {
    model::Runner runner(*weights, {threads});
    for (const int batch : {8, 8, 1, 5, 8}) {
      const int before = allocations;
      if (!runner.forward({images.data(), {batch, 3, 32, 32}})) return 1;
      std::printf("%d ", allocations - before);
    }
    std::puts("");
  }
}
"""

# Touching any page of the state but the one of the row ends the program with a signal.
ONE_ROW = """\
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "model.h"

ingot::MemoryBlock pages(ingot::Index bytes, int access) {
  return {mmap(nullptr, bytes + 1, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes};
}

int main() {
  const auto weights = model::Weights::load(MODEL_WEIGHTS_PATH);
  const std::vector<float> row(1024, 1.5f);
  const std::int64_t position = 8192;
  const auto sizes = model::forward_memory({nullptr, {1, 1024}}, {nullptr, {1}});

  ingot::Memory memory;
  memory.state = pages(model::kStateBytes, PROT_READ | PROT_WRITE);
  if (model::initialize_state(*weights, memory.state)) return 1;
  mprotect(memory.state.data, 16384 * 4096, PROT_NONE);
  memory.workspace = pages(sizes->workspace_bytes(), PROT_READ | PROT_WRITE);
  memory.outputs = pages(sizes->output_bytes, PROT_READ | PROT_WRITE);
  float* kept = static_cast<float*>(memory.state.data) + position * 1024;
  mprotect(kept, 4096, PROT_READ | PROT_WRITE);

  const auto sum =
      model::forward(*weights, memory, nullptr, {row.data(), {1, 1024}}, {&position, {1}});
  if (!sum) return 1;
  std::printf("%ld %ld %g %g", model::kStateBytes, sizes->arena_bytes, kept[1023], *sum->data);
}
"""


class EveryKernel(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.Conv2d(32, 32, 3, groups=32)
        )
        self.encoder = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)

    def forward(self, images):
        return self.encoder(self.stem(images).flatten(2).mT).softmax(-1)


class Cache(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.rows = nn.Buffer(torch.zeros(16384, 1024))
        self.write = write

    def forward(self, row, position):
        self.write(self.rows, row, position)
        return self.rows[position].sum()


WRITES = {
    "index_copy": lambda rows, row, position: rows.index_copy_(0, position, row),
    "index_put": lambda rows, row, position: rows.index_put_((position,), row),
    "slice": lambda rows, row, position: rows[8192:8193].copy_(row),
}


def test_no_call_after_the_first_allocates(export, build_program):
    shapes = ({0: torch.export.Dim("batch", max=8)},)
    archive = export(EveryKernel(), torch.ones(2, 3, 32, 32), dynamic_shapes=shapes)
    lines = build_program(COUNTING, model=archive).run().stdout.splitlines()
    assert len(lines) == 2
    for line in lines:
        first, *later = map(int, line.split())
        assert first > 0, "the counter misses the runner's allocations"
        assert later == [0, 0, 0, 0]


@pytest.mark.parametrize(("name", "limit"), [("resnet18", 6e6), ("minilm", 3e6)])
def test_the_arena_is_close_to_the_peak_of_live_bytes(export, ingot, name, limit):
    model, inputs = workloads.build(name)
    report = json.loads(ingot("inspect", export(model, *inputs), "--standalone", "--json").stdout)
    [method] = report["methods"]
    assert 0 < method["peak_live_bytes"] <= method["arena_bytes"] < limit
    assert method["arena_bytes"] <= 1.1 * method["peak_live_bytes"]
    assert not method["memory_may_grow"]


@pytest.mark.parametrize("write", WRITES)
def test_writing_one_row_of_the_state_touches_no_other(export, build_program, write):
    archive = export(Cache(WRITES[write]), torch.ones(1, 1024), torch.tensor([3]))
    state, arena, element, total = build_program(ONE_ROW, model=archive).run().stdout.split()
    assert int(state) == (64 << 20) + 64  # It ends with the identity of its model.
    assert int(arena) <= 4 * 4096
    assert (float(element), float(total)) == (1.5, 1536)
