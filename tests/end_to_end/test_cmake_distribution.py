"""Each way of getting Ingot lets a separate project build and ship two models in one program."""

import os
import shutil

import pytest
import torch
from torch import nn

from end_to_end.customer import (
    CHECKOUT,
    PORTABLE,
    affine,
    build_folder,
    fetch_from_git,
    run,
    slow,
    unpack_archive,
)

SHIPPED = ["bin/app", "bin/shift.weights", "share/app/scale.weights"]
CROSS_COMPILER = "aarch64-linux-gnu-g++"


def files_of(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def check_retraining(customer, program, *options):
    assert run(program) == "16"
    assert "Compiling the model" not in customer.build(*options)
    customer.export("scale é", affine(5, 0))
    log = customer.build(*options)
    assert log.count("Compiling the model") == 1
    assert "Building" not in log
    assert run(program) == "20"


def test_the_cpack_archive(customer, tmp_path):
    prefix = unpack_archive(build_folder(), tmp_path)
    customer.write_two_models()
    customer.configure("-GNinja Multi-Config", f"-DCMAKE_PREFIX_PATH={prefix}")
    commands = customer.build("--config", "Release", "--verbose")
    search_path = run("readelf", "--dynamic", prefix / "bin" / "ingot")
    for folder in (CHECKOUT, build_folder()):
        assert f"{folder}/" not in commands + search_path
    check_retraining(customer, customer.binary / "Release" / "app", "--config", "Release")

    product = customer.ship("--config", "Release")
    shutil.rmtree(prefix)
    assert files_of(product) == SHIPPED
    (tmp_path / "link").symlink_to(product / "bin" / "app")
    assert run(tmp_path / "link") == "20"
    (product / "share" / "app" / "scale.weights").unlink()
    run(product / "bin" / "app", status=3)


def test_a_git_url_with_an_ingot_on_the_path(customer, tmp_path):
    customer.write_two_models(fetch_from_git(tmp_path / "repository"))
    customer.configure("-GUnix Makefiles", PORTABLE, env=os.environ)
    cache = (customer.binary / "CMakeCache.txt").read_text()
    assert not [name for name in ("Libtorch", "Clang_DIR", "fmt", "Catch2") if name in cache]
    assert not (customer.binary / "compile_commands.json").exists()
    assert not (customer.binary / "CPackConfig.cmake").exists()
    [command] = [line for line in customer.build("--verbose").splitlines() if "-c " in line][-1:]
    assert "main.cpp" in command
    assert "-W" not in command
    check_retraining(customer, customer.binary / "app")

    product = customer.ship()
    assert files_of(product) == SHIPPED
    assert run(product / "bin" / "app") == "20"


@pytest.mark.parametrize("script", ["echo ingot 0.0.1", "echo no libtorch >&2; exit 127"])
def test_an_unfit_host_ingot_is_refused(customer, tmp_path, script):
    other = tmp_path / "ingot"
    other.write_text(f"#!/bin/sh\n{script}\n")
    other.chmod(0o755)
    customer.write_project(
        "ingot_add_model(a MODEL a.pt2)", f'add_subdirectory("{CHECKOUT}" ingot)'
    )
    message = " ".join(customer.configure(f"-DINGOT_EXECUTABLE={other}", status=1).split())
    cause = "is ingot 0.0.1, but the support library is" if "0.0.1" in script else "(no libtorch)"
    assert cause in message
    assert "Set INGOT_EXECUTABLE" in message


@slow
@pytest.mark.skipif(not shutil.which(CROSS_COMPILER), reason=f"needs {CROSS_COMPILER}")
@pytest.mark.parametrize("way", ["find_package", "add_subdirectory"])
def test_cross_compiling(customer, tmp_path, way):
    prefix = unpack_archive(build_folder(), tmp_path)
    if way == "find_package":
        customer.write_two_models()
        option = f"-DIngot_DIR={prefix}/lib/cmake/Ingot"
    else:
        customer.write_two_models(f'add_subdirectory("{CHECKOUT}" ingot)')
        option = f"-DINGOT_EXECUTABLE={prefix}/bin/ingot"
    system = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    compiler = [f"-DCMAKE_CXX_COMPILER={CROSS_COMPILER}", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    customer.configure("-GNinja", option, *system, *compiler)
    customer.build()
    assert run("qemu-aarch64", customer.ship() / "bin" / "app") == "16"


class Spectrum(nn.Module):
    """Needs libtorch's headers, and its BLAS."""

    def forward(self, x):
        return torch.linalg.eigvals(x @ x.T).real.sort().values


@slow
def test_a_git_url_alone_and_the_bundle_that_it_installs(customer, tmp_path, export):
    """One build of the compiler serves both, since it takes minutes."""
    customer.write_two_models(fetch_from_git(tmp_path / "repository"))
    customer.configure("-GNinja", "-DINGOT_INSTALL=ON", "-DINGOT_BUNDLE_LIBRARIES=ON")
    customer.build("--parallel", os.environ.get("INGOT_JOBS", "1"))
    product = customer.ship()
    assert run(product / "bin" / "app") == "16"

    ingot = product / "bin" / "ingot"
    assert "[$ORIGIN/../libexec/ingot/lib]" in run("readelf", "--dynamic", ingot)
    loaded = [line.split() for line in run("ldd", ingot).splitlines() if "=>" in line]
    outside = {words[0].split(".")[0] for words in loaded if str(tmp_path) not in words[2]}
    assert outside <= {"libc", "libdl", "libm", "libpthread", "libresolv", "librt", "libutil"}
    environment = {"PATH": os.defpath, "INGOT_CACHE": str(tmp_path / "cache")}
    run(ingot, "verify", export(Spectrum(), torch.randn(64, 64)), env=environment)
