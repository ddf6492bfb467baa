"""Operators without a native rule, and custom ones, are called in libtorch."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils import cpp_extension

from conformance import Case, Function
from conformance.harness import check
from ingot import compile as compile_in_python

ROWS = ({0: Dim.DYNAMIC},)


class Rarities(nn.Module):
    """An operator for each way in which results come back."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        # Complex numbers, and a result that nothing reads.
        eigenvalues, _ = torch.linalg.eig(x[:3])
        # Into the arena, through an `out` overload that prefers column-major results.
        factors, pivots = torch.linalg.ldl_factor(x.T @ self.linear(x) + 9 * torch.eye(3))
        # A list of tensors, from lists of tensors and numbers.
        mixed, first = torch._foreach_lerp([x.flip(1), x[0]], [x * x, x[1]], [0.5, 2.0])
        return eigenvalues, factors.relu(), pivots, mixed + first


def test_results_match_eager_and_errors_name_the_line(tmp_path, ingot):
    calls = [(torch.randn(6, 3),), (torch.randn(40, 3),), (torch.zeros(4, 3),)]
    unbounded = torch.full((5, 3), torch.inf)
    check(Case(Rarities(), calls, ROWS, refused=(unbounded,), libtorch=True), tmp_path)
    files = "--input", "refused0.in.safetensors", "--output", "out"
    [line] = ingot("run", "model.pt2", *files, status=1).stderr.splitlines()
    assert "infs or NaNs" in line
    assert f"{Path(__file__).name}:" in line

    report = json.loads(ingot("inspect", "model.pt2", "--json").stdout)
    left = [entry["name"] for entry in report["operators"] if entry["dispatch"] == "libtorch"]
    assert "aten.linalg_ldl_factor.default" in left
    summary = ingot("compile", "model.pt2").stdout
    refusal = ingot("compile", "model.pt2", "--standalone", status=1).stderr
    assert all(name in summary and f"\n  {name} at " in refusal for name in left)
    assert (tmp_path / "model.cpp").read_text().count("at::_ops::linalg_ldl_factor_out::call(") == 1


@torch.library.register_fake("aten::_slow_conv2d_backward.output_mask")
def input_gradient_shape(gradient, image, *rest):
    return torch.empty_like(image), None, None


def awkward_calls(x):
    aten, image, square = torch.ops.aten, x[None, None], x.T @ x
    # Lists of sizes and of flags, and results that are None.
    spatial = [1, 1], [1, 1], [0, 0]
    gradient, _, _ = aten._slow_conv2d_backward(
        image, image, image[..., :1, :1], *spatial, [True, False, False]
    )
    [turned] = torch._foreach_mul([x.cfloat()], 1j)
    chosen = torch.cond(
        x.sum() > 0, lambda a: torch.linalg.eigvals(a).real.sum(), torch.trace, (square,)
    )
    return gradient, turned, chosen


def test_unusual_arguments_and_calls_in_branches(tmp_path):
    calls = [(torch.rand(5, 3),), (-torch.rand(7, 3),)]
    check(Case(Function(awkward_calls), calls, ROWS, libtorch=True), tmp_path)


def test_an_operator_whose_rule_declines_is_expanded(export, ingot):
    # The rule for attention has no dropout, but has its parts.
    attend = Function(lambda x: nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=1.0))
    ingot("compile", export(attend, torch.ones(1, 2, 3, 4)), "--standalone")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Builds custom_operators.cpp, and tells torch.export about its operators."""
    path = tmp_path_factory.mktemp("library") / "customer.so"
    source = Path(__file__).with_name("custom_operators.cpp")
    flags = [f"-I{folder}" for folder in cpp_extension.include_paths()]
    flags += [f"-L{folder}" for folder in cpp_extension.library_paths()] + ["-ltorch_cpu", "-lc10"]
    compiler = os.environ.get("CXX", "c++").split()
    subprocess.run(
        [*compiler, "-std=c++20", "-shared", "-fPIC", source, *flags, "-o", path], check=True
    )
    torch.ops.load_library(path)

    def partition(x):
        size = torch.library.get_ctx().new_dynamic_size
        return [x.new_empty(size()), x.new_empty(size())]

    def balance(x):
        return x.fake_mode.shape_env.create_unbacked_symint()

    torch.library.register_fake("customer::partition.signs", partition)
    torch.library.register_fake("customer::balance", balance)
    torch.library.register_fake("customer::blend", lambda parts, *_: torch.empty_like(parts[0]))
    torch.library.register_fake("customer::accumulate", lambda total, x, scale=1.0: None)
    return path


class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(2, 3))

    def forward(self, x):
        customer = torch.ops.customer
        customer.accumulate(self.total[1], x[0])
        first = customer.blend([x, x * x], [2.0, 0.5], self.total[1], "plain", 1)
        second = customer.blend([first], [1.0], None, "negated", x.shape[0])
        above, below = customer.partition.signs(x)
        return second + customer.balance(x), above, below.abs(), self.total.clone()


# Decomposing turns the call that writes into auto_functionalized.
@pytest.mark.parametrize("decompose", [False, True])
def test_custom_operators_match_eager(library, tmp_path, ingot, decompose):
    calls = [(torch.randn(4, 3),), (torch.rand(9, 3),), (torch.randn(2, 3),)]
    options = "--op-library", str(library)
    refused = (torch.full((2, 3), torch.nan),)
    check(Case(Custom(), calls, ROWS, 1e-5, refused, True, options), tmp_path, decompose)
    ingot("verify", "model.pt2", *options)

    first, *lines, advice = ingot("compile", "model.pt2", status=1).stderr.splitlines()
    assert first == "ingot: cannot compile 4 operators:"
    assert all("--op-library" in line for line in lines)
    assert "--kernels" in advice


KERNEL = """\
#include <ingot/kernel.h>
INGOT_KERNEL("customer::accumulate")
inline void add(ingot::View<float, 1> total, ingot::View<const float, 1> x, float scale = 1) {
  for (int k = 0; k < x.size(); ++k) total(k) += scale * x(k);
}
"""


def test_the_library_is_the_reference_for_a_kernel(library, tmp_path, export, ingot):
    def forward(x):
        total = x * 3
        torch.ops.customer.accumulate(total[1], x[0])
        return total

    archive = export(Function(forward), torch.randn(2, 3))
    command = "verify", archive, "--standalone", "--kernels=add.h", "--op-library", library
    (tmp_path / "add.h").write_text(KERNEL)
    assert "matches libtorch" in ingot(*command).stdout
    # The archive omits this argument, so only the schema can show that its default is wrong.
    (tmp_path / "add.h").write_text(KERNEL.replace("scale = 1", "scale = 2"))
    assert (
        "the default of 'scale' is 2., but the operator's is 1." in ingot(*command, status=1).stderr
    )


def test_python_calls_libtorch_and_the_operator_library(library, export):
    archive = export(Custom(), torch.randn(4, 3), dynamic_shapes=ROWS)
    x = torch.randn(5, 3)
    torch.testing.assert_close(compile_in_python(archive, op_libraries=library)(x), Custom()(x))


class Above(nn.Module):
    def forward(self, x):
        return torch.ops.customer.partition.signs(x)[0]


SOURCE = """\
#include <cmath>
#include <cstdio>

#include "signs.h"

int main() {
  const auto weights = signs::Weights::load(SIGNS_WEIGHTS_PATH);
  signs::Runner runner(*weights);
  float x[] = {-1, NAN, 3};
  std::puts(runner.forward({x, {3}}).error().message());
  x[1] = 2;
  for (const float above : *runner.forward({x, {3}})) std::printf("%g\\n", above);
}
"""


def test_cmake_links_libtorch_and_the_operator_library(library, export, build_program):
    cmake = f"""
        ingot_add_model(signs MODEL "{export(Above(), torch.ones(3))}" OP_LIBRARIES "{library}")
        target_link_libraries(app PRIVATE signs)"""
    message, *values = build_program(SOURCE, cmake).run().stdout.splitlines()
    assert message.startswith(f"NaN has no side, in {Path(__file__).name}:")
    assert values == ["2", "3"]
