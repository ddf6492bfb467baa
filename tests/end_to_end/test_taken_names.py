"""The lists of names that a model cannot have agree with the headers that it is built with."""

import os
import re
import shlex
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import torch
from torch.export.pt2_archive._package import package_pt2

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "runtime_support"
# What an application includes beside a model's header.
COMMON_HEADERS = """cassert cctype cfenv cinttypes clocale cmath csetjmp csignal cstdio cstdlib
    cstring ctime cwchar cwctype filesystem future iostream random dirent.h fcntl.h poll.h
    sys/mman.h sys/socket.h sys/stat.h sys/time.h unistd.h"""


def listed(name):
    return set(re.sub("#.*", "", (ROOT / "templates/names" / f"{name}.txt.in").read_text()).split())


def is_plain(name):
    """Other forms are changed by rule."""
    looks_like_macro = re.match("M_|PRI|SCN|SYS_", name) or (len(name) >= 3 and name.isupper())
    return name[0] != "_" and "__" not in name and not looks_like_macro


def taken_names(command, includes):
    """The macros, and the names that a namespace cannot have."""

    def run(text, *flags):
        return subprocess.run(
            [*command, "-std=gnu++20", "-xc++", "-", *flags],
            input=text,
            capture_output=True,
            text=True,
        )

    macros = set(re.findall(r"#define (\w+)\b(?! \1$)", run(includes, "-E", "-dM").stdout, re.M))
    text = run(includes, "-E", "-P").stdout
    words = set(re.findall(r"\b[A-Za-z]\w*", text)) - macros - listed("reserved_words")
    names = sorted(filter(is_plain, words))
    probes = '#line 1 "probes"\n' + "".join(f"namespace {name} {{}}\n" for name in names)
    errors = run(includes + probes, "-fsyntax-only").stderr
    lines = re.findall(r"^probes:(\d+):\d+: (?:error|warning)", errors, re.M)
    return set(filter(is_plain, macros)), {names[int(line) - 1] for line in lines}


@pytest.mark.parametrize("compiler", [os.environ.get("CXX", "c++"), "clang++ -ferror-limit=0"])
def test_the_lists_have_every_name_that_headers_take(compiler):
    headers = {*COMMON_HEADERS.split(), "ingot/c_api.h", "ingot/kernel.h"}
    for path in SUPPORT.rglob("*.*"):
        if not {"cuda", "libtorch"} & {*path.parts, path.stem}:
            headers |= set(re.findall(r"#include <((?!ingot/).*)>", path.read_text()))
    headers -= {"arm_neon.h", "intrin.h", "windows.h"}
    includes = "".join(
        f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in sorted(headers)
    )
    macros, declared = taken_names([*shlex.split(compiler), f"-I{SUPPORT}/include"], includes)
    assert {"errno", "memcpy", "ingot_runner"} <= macros | declared
    assert macros - listed("reserved_words") == set()
    types = ["", "f", "l", "f32", "f32x", "f64", "f64x", "f128"]
    known = {word.replace("<type>", ending) for word in listed("global_names") for ending in types}
    patterns = [word for word in known if word.endswith("*")]
    unknown = {name for name in declared - known if not any(fnmatchcase(name, p) for p in patterns)}
    assert unknown == set()


def test_a_model_and_its_method_named_like_the_c_library_build(ingot, tmp_path):
    program = torch.export.export(torch.nn.Linear(3, 2), (torch.ones(3),))
    methods = dict.fromkeys(["be32toh", "memcpy"], program)
    package_pt2(str(tmp_path / "memcpy.pt2"), exported_programs=methods)
    ingot("compile", "memcpy.pt2", "--single-file", "--c-api")
    [source] = tmp_path.glob("memcpy*.cpp")
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=gnu++17", "-fsyntax-only", source]
    subprocess.run(command, check=True)
    assert "namespace memcpy_model" in source.with_suffix(".h").read_text()
