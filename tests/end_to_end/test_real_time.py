"""From the first one on, a call makes no allocation, takes no lock and makes no system call."""

import re
import signal

import torch
from torch import nn
from torch.export import Dim

# The program counts its calls of the C and C++ libraries, and has the kernel end it at any system
# call but its exit. Its argument makes it misbehave, which shows that each trap works.
SOURCE = r"""
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "model.h"

enum Status { kClean, kTrapped = 10, kFailed };
volatile bool is_armed = false;

[[noreturn]] void leave(Status status) { syscall(SYS_exit_group, status), __builtin_trap(); }
void trap() { if (is_armed) leave(kTrapped); }

#define NEXT(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);
void* malloc(size_t n) noexcept { return trap(), __libc_malloc(n); }
void* calloc(size_t m, size_t n) noexcept { return trap(), __libc_calloc(m, n); }
void* realloc(void* p, size_t n) noexcept { return trap(), __libc_realloc(p, n); }
void* aligned_alloc(size_t a, size_t n) noexcept { return trap(), __libc_memalign(a, n); }
int posix_memalign(void** p, size_t a, size_t n) noexcept { return !(*p = aligned_alloc(a, n)); }
void free(void* p) noexcept { trap(), __libc_free(p); }
char* getenv(const char* name) noexcept { return trap(), NEXT(getenv)(name); }
int pthread_mutex_lock(pthread_mutex_t* m) noexcept { return trap(), NEXT(pthread_mutex_lock)(m); }
int pthread_once(pthread_once_t* o, void (*f)()) { return trap(), NEXT(pthread_once)(o, f); }
int __cxa_guard_acquire(long long* guard) { return trap(), *reinterpret_cast<char*>(guard) == 0; }
void __cxa_guard_release(long long* guard) noexcept { *reinterpret_cast<char*>(guard) = 1; }
}

void arm() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)};
  const sock_fprog filter = {4, rules};
  const rlimit no_core = {};
  if (setrlimit(RLIMIT_CORE, &no_core) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
    std::perror("seccomp"), std::exit(1);
  }
  is_armed = true;
}

#define EXPECT(...) ((__VA_ARGS__) ? void() : leave(kFailed))

constexpr ingot::MemorySizes kSizes = model::kForwardMemory;
alignas(64) std::byte state[model::kStateBytes], workspace[kSizes.workspace_bytes()];
alignas(64) std::byte outputs[kSizes.output_bytes];
float x[40 * 32], rows[1 + 40 * 32 + 1];
std::int64_t order[32];
bool is_positive[40 * 32];

void show(const ingot::Error& error) { std::puts(error.message()); }

void show_refusals(const model::Weights& weights, ingot::Memory memory) {
  EXPECT(!model::initialize_state(weights, memory.state));
  const auto attempt = [&](ingot::OutputBuffer first, ingot::OutputBuffer second, int count = 3) {
    const ingot::OutputBuffer destinations[] = {first, second, {is_positive, 64}};
    memory.destinations = {destinations, count};
    show(model::forward(weights, memory, nullptr, {x, {2, 32}}).error());
  };
  memory.outputs = {};
  attempt({rows, 64}, {order, 32});
  attempt({rows, 64}, {order, 32}, 2);
  attempt({rows, 63}, {order, 32});
  attempt({rows, 64}, {is_positive + 65, 256});
  attempt({x + 63, 64}, {order, 32});
  attempt({workspace, 256}, {order, 32});
  attempt({order, 32}, {order, 32});
  attempt({rows, 64}, {});

  ingot::Index arena = 0, output = 0;
  for (int length = 2; length <= 40; ++length) {
    const auto sizes = model::forward_memory({nullptr, {length, 32}});
    arena = std::max(arena, sizes->arena_bytes), output = std::max(output, sizes->output_bytes);
    EXPECT(sizes->scratch_bytes_per_thread == kSizes.scratch_bytes_per_thread);
  }
  std::printf("%ld %ld\n", kSizes.arena_bytes - arena, kSizes.output_bytes - output);
}

int main(int, char** argv) {
  const std::string_view mode = argv[1];
  for (int i = 0; i < 40 * 32; ++i) x[i] = float(i * 7 % 31) / 16 - 1;
  const auto weights = model::Weights::load(argv[2]);
  model::Runner runner(*weights);
  EXPECT(!runner.reserve(kSizes));
  ingot::Memory memory = {
      {state, sizeof(state)}, {workspace, sizeof(workspace)}, {outputs, sizeof(outputs)}};
  if (mode == "refusals") return show_refusals(*weights, memory), 0;

  arm();
  EXPECT(!model::initialize_state(*weights, memory.state));
  // The second output stays in the block, and the first is not aligned for any vector.
  const ingot::OutputBuffer destinations[] = {{rows + 1, 40 * 32}, {}, {is_positive, 40 * 32}};
  memory.destinations = destinations;
  for (const int length : {2, 7, 39, 40}) {
    const auto got = model::forward(*weights, memory, nullptr, {x, {length, 32}});
    const auto want = runner.forward({x, {length, 32}});
    EXPECT(got && want && got->rows.data == rows + 1 && got->is_positive.data == is_positive);
    EXPECT(std::equal(want->rows.begin(), want->rows.end(), rows + 1));
    EXPECT(std::equal(want->order.begin(), want->order.end(), got->order.data));
    EXPECT(std::equal(want->is_positive.begin(), want->is_positive.end(), is_positive));
    EXPECT(rows[0] == 0 && rows[1] != 0 && rows[1 + length * 32] == 0);
  }
  EXPECT(!runner.forward({x, {41, 32}}));
  runner.set_weights(*weights);
  runner.reset();

  if (mode == "allocate") EXPECT(!runner.reserve({1 << 24}));
  if (mode == "initialize") [[maybe_unused]] static const volatile bool once = is_armed;
  if (mode == "call") getppid();
  leave(kClean);
}
"""


class EveryKind(nn.Module):
    """Convolution, products, attention, a transform, sorting, random numbers and state."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(32, 32, 3, padding=1)
        self.gru = nn.GRU(32, 32)
        self.hidden = nn.Buffer(torch.zeros(1, 32))

    def forward(self, x):
        y = self.convolution(x.T).T[None, None]
        y = nn.functional.scaled_dot_product_attention(y, y, y)[0, 0]
        self.hidden.copy_(self.gru(y[:2], self.hidden)[1])
        rows = nn.functional.layer_norm(y + self.hidden + torch.rand_like(y), [32])
        order = torch.fft.fft(rows[0]).abs().argsort(stable=True)
        return {"rows": rows, "length": x.shape[0], "order": order, "is_positive": rows > 0}


def test_calls_in_static_memory_leave_the_system_alone(export, build_program):
    shapes = ({0: Dim("length", min=2, max=40)},)
    archive = export(EveryKind(), torch.ones(8, 32), dynamic_shapes=shapes)
    cmake = """
        target_link_libraries(app PRIVATE ${CMAKE_DL_LIBS})
        target_compile_definitions(model PRIVATE INGOT_WITH_AVX512=0)"""
    program = build_program(SOURCE, cmake, model=archive)
    statuses = {"behave": 0, "allocate": 10, "initialize": 10, "call": -signal.SIGSYS}
    for mode, status in statuses.items():
        program.run(mode, program.weights["model"], status=status)

    assert program.run("refusals", program.weights["model"]).stdout.splitlines() == [
        "",
        "there are 2 destinations, but the method takes 3",
        "destination 0 has 252 bytes, but needs 256",
        "destination 1 is not aligned to 8 bytes",
        "destination 0 overlaps x",
        "destination 0 overlaps the workspace block",
        "destination 1 overlaps destination 0",
        "the outputs block has 0 bytes, but needs 576",
        "0 0",  # The constants are exactly enough for the largest call.
    ]


SIZES_FROM_DATA = r"""
#include <cstdio>

#include "model.h"

int main(int, char** argv) {
  const auto weights = model::Weights::load(argv[1]);
  const auto sizes = model::forward_memory({nullptr, {16}}, {nullptr, {}});
  const ingot::Allocation workspace(sizes->workspace_bytes()), outputs(sizes->output_bytes);
  ingot::Heap heap;
  const float x[16] = {0, 5, -1, 7};
  const std::int64_t count = 3;
  float picked[16] = {}, filled[16] = {};
  const auto attempt = [&](ingot::OutputBuffer first, ingot::OutputBuffer second) {
    const ingot::OutputBuffer destinations[] = {first, second};
    const ingot::Memory memory = {{}, workspace.block(), outputs.block(), &heap, destinations};
    const auto out = model::forward(*weights, memory, nullptr, {x, {16}}, {&count, {}});
    if (out) std::printf("%ld %g %g %g", (*out)[0].size(), picked[0], picked[1], (*out)[1](2));
    std::puts(out.error().message());
  };
  attempt({picked, 16}, {});
  attempt({picked, 15}, {});
  attempt({}, {filled, 16});
}
"""


class Repeat(nn.Module):
    def forward(self, x, count):
        return x[x > 0], x.sum().expand(count.item()) + 1


def test_a_destination_must_hold_the_bound_of_its_output(export, build_program):
    archive = export(Repeat(), torch.ones(16), torch.tensor(3))
    program = build_program(SIZES_FROM_DATA, model=archive)
    assert program.run(program.weights["model"]).stdout.splitlines() == [
        "2 5 7 12",
        "destination 0 has 60 bytes, but needs 64",
        "output 1 cannot have a destination: its size has no bound",
    ]


def test_the_header_has_no_constant_where_memory_has_no_bound(export, ingot, tmp_path):
    export(nn.Tanh(), torch.ones(5), name="fixed")
    export(nn.Tanh(), torch.ones(5), name="endless", dynamic_shapes=({0: Dim("length")},))
    export(Repeat(), torch.ones(5), torch.tensor(3), name="heap")
    for name in ("fixed", "endless", "heap"):
        ingot("compile", f"{name}.pt2")
    assert re.findall(r"(\w+)=\*/(\d+)", (tmp_path / "fixed.h").read_text()) == [
        ("arena_bytes", "0"),
        ("scratch_bytes_per_thread", "0"),
        ("output_bytes", "64"),
    ]
    assert "kForwardMemory" not in (tmp_path / "endless.h").read_text()
    assert "kForwardMemory" not in (tmp_path / "heap.h").read_text()
