"""The programs of docs/c-api.md give PyTorch's results."""

import contextlib
import shutil

import pytest
import torch

from guides import code_blocks, run_python, shell

PAGE = "c-api.md"


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorer")
    with contextlib.chdir(folder):
        model = run_python(PAGE)["model"]
    shell(code_blocks(PAGE, "sh")[0], folder)
    return folder, model(torch.arange(1.0, 7.0).view(2, 3))


def test_the_library_exports_only_the_c_functions(scorer):
    symbols = shell("nm -D --defined-only -j libscorer.so", scorer[0]).split()
    assert "scorer_call" in symbols
    assert [symbol for symbol in symbols if "ingot" in symbol or symbol.startswith("_ZN")] == []


@pytest.mark.parametrize(
    ("language", "file", "compiler"),
    [("c", "main.c", "cc"), ("rust", "main.rs", "rustc"), ("fortran", "main.f90", "gfortran")],
)
def test_program(scorer, language, file, compiler):
    if shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler}")
    folder, want = scorer
    (folder / file).write_text(code_blocks(PAGE, language)[0])
    [command] = [block for block in code_blocks(PAGE, "sh") if block.startswith(f"{compiler} ")]
    shell(command, folder)
    got = [float(word) for word in shell(f"./from_{language}", folder).split()]
    torch.testing.assert_close(torch.tensor(got), want.flatten())
