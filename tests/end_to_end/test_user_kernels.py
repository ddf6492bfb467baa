"""--kernels: functions in a customer's header implement operators, with no libtorch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim

from conformance import Case, Function
from conformance.harness import check
from conformance.targets import harness

HEADER = Path(__file__).with_name("user_kernels.h")
ROWS = ({0: Dim.DYNAMIC},)
LIBRARY = torch.library.Library("shop", "DEF")
shop = torch.ops.shop


def define(schema, function, fake=None):
    name = LIBRARY.define(schema)
    LIBRARY.impl(name, function, "CPU")
    torch.library.register_fake(f"shop::{name}", fake or function, lib=LIBRARY)


def gain(x, g=2.0, mode="soft", bias=None, *, clip=True, steps=(1, -3), default=0):
    y = (torch.tanh(g * x) if mode == "soft" else g * x) + (0 if bias is None else bias)
    return (y.clamp(-1, 1) if clip else y) + sum(steps) + default


def accumulate(total, last, x):
    total += x.sum(0)
    if last is not None:
        last.copy_(x[-1])


define(
    "gain(Tensor x, float g=2.0, str mode='soft', Tensor? bias=None, *, bool clip=True,"
    " int[] steps=[1, -3], SymInt default=0) -> Tensor",
    gain,
)
define(
    "blend(Tensor[] parts, float[] weights) -> (Tensor, Tensor)",
    lambda parts, weights: (sum(map(torch.mul, parts, weights)), torch.full((), len(parts))),
)
define(
    "partition(Tensor x) -> Tensor[]",
    lambda x: [x[x > 0], x[x < 0]],
    lambda x: [x.new_empty(torch.library.get_ctx().new_dynamic_size()) for _ in range(2)],
)
define(
    "balance(Tensor x) -> SymInt",
    lambda x: int(x.sign().sum()),
    lambda x: x.fake_mode.shape_env.create_unbacked_symint(),
)
define("accumulate(Tensor(a!) total, Tensor(b!)? last, Tensor x) -> ()", accumulate)


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(3, 2))
        self.bias = nn.Parameter(torch.randn(3), requires_grad=False)

    def forward(self, x):
        # Writes to a strided view of state, and to a view of an input that is read again.
        column = self.total[:, 1]
        shop.accumulate(column, x[0], x * 2)
        shop.accumulate(self.total[:, 0], None, x)
        gains = (
            shop.gain(x.T),
            shop.gain(x, 3, "hard", self.bias, clip=False, steps=[]),
            shop.gain(x.double()[None], default=x.shape[0] + 1),
            shop.gain(self.bias, 0.5, bias=column),
            torch.cond(x.sum() > 0, lambda y: shop.gain(y, 0.1), lambda y: y * 3, (x * 1,)),
        )
        blends = shop.blend([x, x * x, x], [2, 0.5, 1]), shop.blend([x, torch.arange(3)], [1, 2])
        above, below = shop.partition(x)
        return gains, blends, above, below.abs(), x + shop.balance(x), self.total.clone()


@pytest.fixture
def write(tmp_path):
    """write(text) saves a header that starts with kernel.h on line 1, and gives the option."""

    def write(text, name="my_ops.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("#include <ingot/kernel.h>\n" + text)
        return f"--kernels={tmp_path / name}"

    return write


# Decomposing turns the calls that write into auto_functionalized.
@pytest.mark.parametrize("decompose", [False, True])
def test_kernels_match_eager_and_their_stubs_are_accepted(tmp_path, ingot, decompose):
    calls = [(torch.randn(4, 3),), (torch.rand(900, 3),), (-torch.rand(2, 3),)]
    options = "--kernels", str(HEADER), "--threads", "2"
    check(Case(Everything(), calls, ROWS, 1e-5, options=options), tmp_path, decompose)

    assert "`ingot inspect` prints a stub" in ingot("compile", "model.pt2", status=1).stderr
    stubs = ingot("inspect", "model.pt2").stdout
    assert ("ingot::View<float, 1> total" in stubs) == decompose
    (tmp_path / "stubs.h").write_text(stubs)
    refusal = ingot("run", "model.pt2", "--kernels=stubs.h", "--output=out", status=1).stderr
    assert "shop::accumulate is not written yet, in " in refusal
    if decompose:
        (tmp_path / "stubs.h").write_text(
            stubs.replace("<float, 1> total", "<const float, 1> total")
        )
        refusal = ingot("compile", "model.pt2", "--kernels=stubs.h", status=1).stderr
        assert "the operator writes 'total', so its elements must not be const" in refusal


def test_a_kernel_replaces_an_operator_of_ours_wherever_it_occurs(export, ingot, run_model, write):
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)

        def forward(self, x):
            # Without kernels these would be merged, fused and folded.
            return self.first(x).relu_() + self.second(x), self.first.weight.relu()

    # Wrong on purpose, and so are the expected values.
    kernels = write("""
        INGOT_KERNEL("aten::relu")
        inline void shift(ingot::View<const float, 2> self, ingot::Output<float, 2> result) {
          for (int k = 0; k < self.size(); ++k) result.data[k] = self.data[k] + 10;
        }
        INGOT_KERNEL("aten::linear.default")
        inline void scale(ingot::View<const float, 2> input, ingot::View<const float, 2> weight,
                          ingot::Output<float, 2> result) {
          for (int k = 0; k < input.size(); ++k) result.data[k] = input.data[k] * weight(1, 0);
        }
        INGOT_KERNEL("aten::add") void on_device(ingot::CudaStream stream);""")
    model, x = Layers(), torch.randn(5, 2)
    archive = export(model, x)
    [got] = run_model(archive, (x,), options=("--standalone", kernels))
    first, second = model.first.weight.detach(), model.second.weight.detach()
    torch.testing.assert_close(got["0"], x * first[1, 0] + 10 + x * second[1, 0])
    torch.testing.assert_close(got["1"], first + 10)

    operators = json.loads(ingot("inspect", archive, kernels, "--json").stdout)["operators"]
    users = {entry["name"]: entry["count"] for entry in operators if entry["dispatch"] == "user"}
    assert users == {"aten.linear.default": 2, "aten.relu.default": 2}
    assert "from aten.linear.default" in ingot("verify", archive, kernels, status=1).stderr


def test_an_operator_that_needs_libtorch_has_a_stub_too(tmp_path, export, ingot):
    archive = export(Function(lambda x: tuple(torch.linalg.ldl_factor(x))), torch.eye(3))
    (tmp_path / "stubs.h").write_text(ingot("inspect", archive, "--standalone", status=1).stdout)
    report = json.loads(
        ingot("inspect", archive, "--standalone", "--kernels=stubs.h", "--json").stdout
    )
    assert report["operators"] == [
        {"name": "aten.linalg_ldl_factor.default", "dispatch": "user", "count": 1}
    ]


def test_the_cache_notices_what_a_header_includes(tmp_path, export, run_model):
    folder = tmp_path / "mes opérateurs"
    (folder / "parts").mkdir(parents=True)
    text = """#include <ingot/kernel.h>
        #include <amount.h>
        #ifdef __x86_64__
        #include <xmmintrin.h>
        #endif
        INGOT_KERNEL("shop::gain")
        inline void add(ingot::View<const float, 0> x, ingot::Output<float, 0> y) {
          y() = x() + kAmount * FACTOR;
        }"""
    (folder / "my ops.h").write_text(text, "utf-8-sig", newline="\r\n")
    x = torch.tensor(1.0)
    archive = export(Function(lambda x: shop.gain(x)), x)
    flags = f"--kernel-flag=-I{folder / 'parts'}", "--kernel-flag=-DFACTOR=10"
    for amount in (2, 3):
        (folder / "parts" / "amount.h").write_text(f"constexpr int kAmount = {amount};")
        [got] = run_model(archive, (x,), options=(f"--kernels={folder / 'my ops.h'}", *flags))
        assert got["0"] == 1 + amount * 10


def test_every_mismatch_names_both_lines(export, ingot, write):
    def forward(x):
        return shop.gain(x, 0.5, clip=False), shop.partition(x)

    kernels = write("""INGOT_KERNEL("shop::gain") void gain(
        ingot::View<const double, 1> x,
        int g,
        ingot::Output<float, 2> result,
        float slope);
        INGOT_KERNEL("shop::partition") void partition(ingot::View<const float, 2> x,
        ingot::List<ingot::Output<float, 1>> sides);""")
    refusal = ingot("compile", export(Function(forward), torch.ones(2, 3)), kernels, status=1)
    lines = refusal.stderr.splitlines()[1:]
    for expected in [
        "my_ops.h:2: no parameter is named 'clip', which is False",
        "my_ops.h:3: 'x' is declared as ingot::View<const double, 1>, but is float32[2, 3]",
        "my_ops.h:4: 'g' is declared as std::int32_t, but is 0.5",
        "my_ops.h:6: the call passes no 'slope'",
        "my_ops.h:8: 'sides' is declared as ingot::Output<float, 1>, but the result is float32[",
    ]:
        assert any(expected in line for line in lines), lines
    use = f"{Path(__file__).name}:{forward.__code__.co_firstlineno + 1}"
    assert all(use in line for line in lines)


GAIN = (
    'INGOT_KERNEL("shop::gain") void {}(ingot::View<const float, 1> x, ingot::Output<float, 1>);\n'
)


def test_bad_headers_get_clear_messages(tmp_path, export, ingot, write):
    archive = export(Function(lambda x: shop.gain(x)), torch.ones(3))

    def refusal(*options):
        return ingot("compile", archive, *options, status=1).stderr

    assert "absent.h: No such file" in refusal("--kernels=absent.h")
    assert "my_ops.h:3: unknown type name 'flaot'" in refusal(write("\nflaot x;"))
    assert "my_ops.h marks no function" in refusal(write(""))
    assert "second at " in refusal(write(GAIN.format("first") + GAIN.format("second")))
    assert "Ingot did not generate it" in refusal(write(GAIN.format("f"), "model.h"))
    assert "the header model.h has the model's name" in refusal("--kernels=model.h", "-o", "out")
    assert (tmp_path / "model.h").read_text().endswith(GAIN.format("f"))
    (tmp_path / "model.h").unlink()
    message = refusal(write('INGOT_KERNEL("shop::gain")\nint f(float* x);'))
    assert "my_ops.h:3: a kernel returns void or ingot::Error" in message
    assert "my_ops.h:3: 'x' is a float *, which a kernel cannot take" in message

    kernels = write(GAIN.format("f") + 'INGOT_KERNEL("shop::gian") void g();')
    assert "my_ops.h:3: g is unused" in ingot("compile", archive, kernels, "-o", "gen").stderr
    source = (tmp_path / "gen" / "model.cpp").read_text()
    assert '#include "my_ops.h"' in source
    assert str(tmp_path) not in source

    assert "--kernel-flag=-include" in ingot("verify", archive, kernels, status=1).stderr
    write(GAIN.format("f").replace(";", "{}"), "f.cpp")
    message = ingot("verify", archive, kernels, "--kernel-flag=-includef.cpp", status=1).stderr
    assert "libtorch has no such operator; name its library with --op-library" in message


def test_a_kernel_must_allocate_its_result_as_it_was_traced(tmp_path, export, ingot, write):
    kernels = write("""INGOT_KERNEL("shop::gain")
        inline ingot::Error f(ingot::View<const long, 1> x, ingot::DynamicOutput<float, 1> y) {
          for (const long size : x) {
            if (size == 0) break;
            if (ingot::Error error = y.allocate({size}).error()) return error;
          }
          return {};
        }""")
    archive = export(Function(lambda x: shop.gain(x)), torch.ones(2, dtype=torch.int64))
    for sizes, message in [
        ([0, 0], "the kernel did not allocate 'y'"),
        ([2, 1], "the sizes must relate as they did at export"),
        ([1, 2], "a kernel's result cannot grow once it is allocated"),
        ([2**57, 2], "out of memory"),
    ]:
        save_file({"0": torch.tensor(sizes)}, tmp_path / "in")
        files = "--input=in", "--output=out"
        assert message in ingot("run", archive, kernels, *files, status=1).stderr


def test_under_cuda_a_stream_keeps_a_kernel_on_the_device(tmp_path, write):
    def forward(x):
        total = x[0] * 2
        shop.accumulate(total, None, x)
        return shop.partition(x + total), shop.gain(-x, 1.0, "hard", clip=False, steps=[]) + 1

    # The overload in HEADER fits too, so only a failure shows which one ran.
    kernels = write("""
        INGOT_KERNEL("aten::neg")
        inline void negate(ingot::Context& context, ingot::View<const float, 2> self,
                           ingot::Output<float, 2> y) {
          volatile float* scratch = context.scratch(0);
          for (ingot::Index i = 0; i < self.size(); ++i) scratch[i] = -self.data[i];
          for (ingot::Index i = 0; i < self.size(); ++i) y.data[i] = scratch[i];
        }
        INGOT_KERNEL("shop::gain")
        inline ingot::Error copy(ingot::CudaStream stream, ingot::View<const float, 2> x,
                                 ingot::Output<float, 2> y, double g, std::string_view mode,
                                 bool clip, ingot::List<int> steps);
        #ifndef INGOT_READING_KERNELS
        inline ingot::Error copy(cudaStream_t stream, ingot::View<const float, 2> x,
                                 ingot::Output<float, 2> y, double, std::string_view, bool,
                                 ingot::List<int>) {
          if (x.shape[0] == 3) return ingot::kernel_error("not three rows");
          cudaMemcpyAsync(y.data, x.data, 4 * x.size(), cudaMemcpyDeviceToDevice, stream);
          return {};
        }
        #endif""")
    calls, refused = [(torch.randn(4, 3),), (torch.randn(9, 3),)], (torch.randn(3, 3),)
    options = f"--kernels={HEADER}", kernels
    case = Case(Function(forward), calls, ROWS, refused=refused, options=options)
    check(case, tmp_path, target=harness())


def test_the_sample_finds_what_pytorch_finds(tmp_path):
    sample = Path(__file__).parents[2] / "samples" / "user_kernel"
    expected = subprocess.check_output([sys.executable, sample / "export.py", tmp_path], text=True)
    subprocess.check_call(["cmake", "-S", sample, "-B", tmp_path, "-GNinja"])
    subprocess.check_call(["cmake", "--build", tmp_path])
    assert subprocess.check_output([tmp_path / "find_onsets"], text=True) == expected
    assert expected.count("onset") == 3


define("pair(Tensor x, Tensor(a!) out, Tensor(b!)? out_2=None) -> ()", lambda *tensors: None)


def test_a_written_argument_is_not_taken_for_an_item_of_another(ingot, tmp_path):
    def function(x):
        first, second = torch.zeros_like(x), torch.zeros_like(x)
        shop.pair(x, first, second)
        return first, second

    program = torch.export.export(Function(function), (torch.ones(2),)).run_decompositions()
    torch.export.save(program, tmp_path / "model.pt2")
    assert "out_2" in ingot("inspect", "model.pt2").stdout
