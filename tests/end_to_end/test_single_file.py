"""Models that are built from their own files alone, and with their weights inside."""

import os
import platform
import re
import shutil
import subprocess

import pytest
import torch
from torch import nn

from benchmarks.workloads import policy_mlp
from platforms.building import INCLUDE, STRICT, native_library, run, tool

ONLY_PORTABLE = "-DINGOT_WITH_AVX2=0", "-DINGOT_WITH_AVX512=0"

PRINT_OUTPUT = """
#include <cstdio>
#include <vector>
int main() {
  const auto weights = model::Weights::%s;
  if (!weights) return std::puts(weights.error().message()), 1;
  model::Runner runner(*weights);
  const std::vector<float> ones(%d, 1);
  for (const float value : *runner.forward({ones.data(), {%s}})) std::printf("%%.9g\\n", value);
}
"""


def write_main(folder, x, weights='load("gen/model.weights")'):
    sizes = ", ".join(map(str, x.shape))
    text = '#include "gen/model.h"\n' + PRINT_OUTPUT % (weights, x.numel(), sizes)
    (folder / "main.cpp").write_text(text)


def assert_prints(expected, *command, **options):
    numbers = torch.tensor([float(word) for word in run(*command, **options).split()])
    torch.testing.assert_close(numbers, expected.detach().flatten(), rtol=1e-4, atol=1e-5)


def small_resnet():
    """The kernels of ResNet-50, with two of its sixteen blocks."""
    layers = [nn.Conv2d(3, 32, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for stride in (1, 2):
        for convolution in (nn.Conv2d(32, 32, 1), nn.Conv2d(32, 32, 3, stride, 1)):
            layers += [convolution, nn.ReLU()]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 5000)]
    return nn.Sequential(*layers), (torch.randn(1, 3, 112, 112),)


@pytest.mark.parametrize(("workload", "limit"), [(policy_mlp, 100_000), (small_resnet, 500_000)])
@pytest.mark.parametrize("is_single", [True, False], ids=["single_file", "library"])
def test_a_stripped_program_is_small(export, ingot, tmp_path, workload, limit, is_single):
    module, (x,) = workload()
    ingot("compile", export(module, x), "-o", "gen", *(["--single-file"] if is_single else []))
    write_main(tmp_path, x)
    library = [] if is_single else ["-I", INCLUDE, native_library()]
    run("c++", "-O2", "-s", "main.cpp", "gen/model.cpp", *library, cwd=tmp_path)
    assert (tmp_path / "a.out").stat().st_size < limit
    for isa in ("portable", "avx2", "avx512"):
        variables = os.environ | {"INGOT_ISA": isa}
        assert_prints(module(torch.ones_like(x)), "./a.out", cwd=tmp_path, env=variables)


def test_the_files_hold_only_what_the_model_uses(export, ingot, tmp_path):
    ingot("compile", export(nn.Linear(8, 8), torch.ones(4, 8)), "--single-file", "--embed-weights")
    text = (tmp_path / "model.h").read_text() + (tmp_path / "model.cpp").read_text()
    parts = set(re.findall(r"^// ==== (\S+) =", text, re.MULTILINE))
    assert {"cpu/gemm.cpp", "cpu/multiply.cpp", "ingot/thread_pool.h"} <= parts
    assert not {"cpu/attention.cpp", "cpu/convolution.cpp", "ingot/sort.h", "c_api.cpp"} & parts
    assert not re.search(r"^#include [<\"](ingot|cpu)/", text, re.MULTILINE)
    assert str(tmp_path) not in text
    assert str(INCLUDE.parent) not in text


class Spectrum(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvals(x)


@pytest.mark.parametrize(
    ("module", "target", "source", "part"),
    [
        (nn.Linear(8, 8), "cuda", "model.cu", "ingot/cuda/gemm.h"),
        (Spectrum(), "cpu", "model.cpp", "ingot/libtorch.h"),
    ],
)
def test_cuda_and_libtorch_support_is_copied_too(
    export, ingot, tmp_path, module, target, source, part
):
    ingot("compile", export(module, torch.ones(8, 8)), "--single-file", "--target", target)
    text = (tmp_path / source).read_text()
    assert f"// ==== {part} =" in text
    assert "// ==== cpu/gemm.cpp" not in text
    assert "#include <ingot/" not in text


SEVERAL_MODELS = """
#include <cstdio>
#include "plain.h"
#include "recent.h"
#include <ingot/thread_pool.h>
#include "linked.h"
#include "older.h"

int main(int count, char**) {
  ingot::ThreadPool pool(2);
  ingot::RunnerOptions options;
  options.executor = &pool;
  const auto plain_weights = plain::Weights::load("plain.weights");
  const auto linked_weights = linked::Weights::load("linked.weights");
  const auto older_weights = older::Weights::load("older.weights");
  plain::Runner plain(*plain_weights, options);
  linked::Runner linked(*linked_weights, options);
  older::Runner older(*older_weights);

  static float zeros[100'000];
  ingot::View<const float, 1> x = *linked.forward(*plain.forward({zeros, {100'000}}));
  std::printf("%.9g\\n", (*older.forward({x.data, {x.shape[0]}}))(7));
  if (count == 1) return 0;
  const auto recent_weights = recent::Weights::load("recent.weights");
  std::printf("%.9g\\n", (*recent::Runner(*recent_weights, options).forward(x))(7));
}
"""


class Wave(nn.Module):
    def forward(self, x):
        return (x + 1).sin()


def pretend_older_version(*paths):
    for path in paths:
        text = re.sub(r"\b(v|INGOT_V)\d+_\d+_\d+", r"\g<1>0_0_9", path.read_text())
        for part, number in (("MAJOR", 0), ("MINOR", 0), ("PATCH", 9)):
            text = re.sub(rf"(INGOT_VERSION_{part} (== )?)\d+", rf"\g<1>{number}", text)
        path.write_text(text)


def shared_functions_that_need_avx(path):
    """What the compiler writes itself escapes the pragma; see docs/single-file.md."""
    listing = run(tool("objdump"), "-dC", "--no-show-raw-insn", path)
    functions = re.findall(r"^\w+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    names = [name for name, code in functions if "\tv" in code]
    assert any("avx2::" in name for name in names)
    return [name for name in names if not re.search(r"(recent|portable|avx2)::|parallel_", name)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_models_of_other_flags_and_versions_share_a_program(export, ingot, tmp_path, compiler):
    archive = export(Wave(), torch.zeros(100_000))
    ingot("compile", archive, "--name", "linked")
    for name in ("plain", "recent", "older"):
        ingot("compile", archive, "--name", name, "--single-file")
    pretend_older_version(tmp_path / "older.h", tmp_path / "older.cpp")
    (tmp_path / "main.cpp").write_text(SEVERAL_MODELS)

    def build(*arguments):
        run(tool(compiler), "-std=c++17", "-O2", *STRICT, *arguments, cwd=tmp_path)

    build("-c", "recent.cpp", "-march=haswell", "-DINGOT_WITH_AVX512=0")
    assert shared_functions_that_need_avx(tmp_path / "recent.o") == []
    build("-c", "plain.cpp", "older.cpp", *ONLY_PORTABLE)
    # The linker keeps the first copy that it meets of what several files define.
    build(
        "-I", INCLUDE, "main.cpp", "recent.o", "plain.o", "older.o", "linked.cpp", native_library()
    )
    expected = Wave()(Wave()(Wave()(torch.zeros(1))))
    qemu = tool("qemu-x86_64")
    assert_prints(expected, qemu, "-cpu", "Nehalem", "a.out", cwd=tmp_path)
    assert_prints(expected.repeat(2), qemu, "-cpu", "Haswell", "a.out", "all", cwd=tmp_path)


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(1000, 5)

    def forward(self, x):
        return self.table((x * 999).long())


@pytest.mark.parametrize(
    ("compiler", "options"), [("c++", ["--single-file"]), ("clang++", ["--c-api"])]
)
def test_embedded_weights_need_no_file(export, ingot, tmp_path, compiler, options):
    module, x = Table(), torch.ones(3)
    ingot("compile", export(module, x), "-o", "gen", "--embed-weights", *options)
    write_main(tmp_path, x, "embedded()")
    library = [] if "--single-file" in options else ["-I", INCLUDE, native_library()]
    sources = "main.cpp", "gen/model.cpp"
    run(
        tool(compiler),
        "-std=c++17",
        *STRICT,
        "-Igen",
        *ONLY_PORTABLE,
        *sources,
        *library,
        cwd=tmp_path,
    )
    shutil.rmtree(tmp_path / "gen")
    assert_prints(module(x), "./a.out", cwd=tmp_path)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_other_weights_in_the_current_folder_are_never_used(export, ingot, tmp_path, is_absolute):
    module, x, folder = nn.Linear(3, 2), torch.ones(3), 'a "b", \\é%s'
    ingot("compile", export(nn.Linear(3, 2), x))
    options = ["--embed-by-absolute-path"] if is_absolute else []
    ingot("compile", export(module, x), "-o", folder, "--embed-weights", *options)
    (tmp_path / "gen").symlink_to(folder)
    write_main(tmp_path, x, "embedded()")
    sources = "main.cpp", "gen/model.cpp", native_library()
    run(tool("g++"), "-std=c++17", "-Igen", "-I", INCLUDE, *ONLY_PORTABLE, *sources, cwd=tmp_path)
    done = subprocess.run("./a.out", cwd=tmp_path, capture_output=True, text=True)
    if is_absolute or done.returncode == 0:  # A compiler with #embed looks beside the source.
        assert_prints(module(x), "./a.out", cwd=tmp_path)
    else:
        assert "not the one that was generated with its source" in done.stdout


def test_cmake_builds_a_single_file_with_its_weights_and_c_interface(export, build_program):
    module, x = Table(), torch.ones(3)
    source = '#include "features_c.h"\n#include "features.h"\nnamespace model = features;\n'
    program = build_program(
        source + PRINT_OUTPUT % ("embedded()", 3, "3"),
        # The name of a system header, which keeps the model's folder off the include path.
        cmake=f"""
            ingot_add_model(features MODEL "{export(module, x)}" SINGLE_FILE EMBED_WEIGHTS C_API)
            target_compile_options(features PRIVATE {" ".join(ONLY_PORTABLE)})
            target_link_libraries(app PRIVATE features)""",
    )
    shutil.rmtree(program.path.with_name("ingot_models"))
    assert_prints(module(x), program.path)


KERNEL_HEADERS = {
    "mine/flip.h": """\ufeff#pragma once
#include <ingot/kernel.h>
#include "detail/last.h"
#include "offset.h"

INGOT_KERNEL("aten::flip")
inline void flip(ingot::View<const float, 1> self, ingot::List<std::int64_t> dims,
                 ingot::Output<float, 1> result) {
  for (ingot::Index i = 0; i <= last(self); ++i) result(i) = self(last(self) - i) + kOffset;
}
""",
    "mine/detail/last.h": """#pragma once
#ifndef NOT_DEFINED
#include "../../other/offset.h"
#endif
#include <ingot/view.h>
inline ingot::Index last(ingot::View<const float, 1> x) { return x.size() - 1; }
""",
    "other/offset.h": "#pragma once\nconstexpr float kOffset = 5;",
}


class Flip(nn.Module):
    def forward(self, x):
        return x.cumsum(0).flip(0)


def test_kernel_headers_are_copied_in(export, ingot, tmp_path):
    for name, text in KERNEL_HEADERS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="\r\n")
    x, kernels = torch.ones(3), ["--kernels", "mine/flip.h", "--kernels", "other/offset.h"]
    ingot("compile", export(Flip(), x), "--single-file", *kernels, "-o", "gen")
    for folder in ("mine", "other"):
        shutil.rmtree(tmp_path / folder)
    write_main(tmp_path, x)
    run("c++", *ONLY_PORTABLE, "main.cpp", "gen/model.cpp", cwd=tmp_path)
    assert_prints(Flip()(x) + 5, "./a.out", cwd=tmp_path)
