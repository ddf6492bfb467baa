"""Any name in a PyTorch program gives valid code, in which the archive's text stays text."""

import re

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

from platforms.building import INCLUDE, STRICT, run, tool

# Each would break the build if it left the string or comment that it is in.
TEXTS = [
    '" @ "',
    "*/ @ /*",
    "line\n#error escaped",
    "line\r#error escaped",
    "backslash\\",
    "backslash and space\\ ",
    "trigraph??/",
    "???/",
    "\u202egnirts \u2066",
    "\u2028\x85\x0b\x0c\x1a",
    "@methods@",
    "%s %n {} {0",
    "größe 模型 😀",
    "\\u000a \\N{",
]
KEYWORDS = ["class", "co_await", "xor", "module", "import", "final", "typeof", "__int128", "_Bool"]
MACROS = [
    *("errno", "stdin", "linux", "unix", "EOF", "I", "M_PIf", "st_mtime", "si_fd", "offsetof"),
    *("min", "near", "small", "interface", "hyper", "rad1", "environ", "IN", "ERROR", "TextOut"),
]
# What generated code declares, and spellings that become the same identifier.
OURS = ["call", "Call", "Runner", "Weights", "ingot", "std", "output", "context", "run_steps"]
TWINS = ["", "_", "item", "a b", "a_b", "a_b_2", "Pair", "_Pair", "1", "item1"]
KEYS = [*TEXTS, *KEYWORDS, *MACROS, *OURS, *TWINS]
BUFFER = "*/ count\n#error escaped\\"
PATHS = ["/home/secret/net.py", "C:\\Users\\secret\\net.py", "\\\\secret\\share\\*/ n??/ü.py"]

PROGRAM = """
#ifdef _WIN32
#define min(a, b) @
#define max(a, b) @
#include <windows.h>
#endif
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "time_model.h"

void take_pieces(const time_model::LoadImage_& pieces, time_model::Runner& runner) {
  if (ingot::Error error = runner.assert_(pieces.hyper_).error()) puts(error.message());
}
"""


class Lookup(nn.Module):
    """Its name goes into a comment, the names of functions and pointers, and an error message."""

    def __init__(self):
        super().__init__()
        self.steps = nn.Parameter(torch.ones(4, 4))

    def forward(self, x):
        return (self.steps[x.long()] @ self.steps).softmax(-1).sum(-1)


class Keys(nn.Module):
    def forward(self, Weights, other, new, errno):
        x = Weights["x"] + other["x"] + sum(new.values()) + errno
        pieces = {key: x + number for number, key in enumerate(reversed(KEYS))}
        # Structs are named after their keys.
        return {"load_image": pieces, "Pair": {"a": x}, "_Pair": {"b": x}, "call": {"Call": x}}


class Modules(nn.Module):
    def __init__(self):
        super().__init__()
        self.names = ["run", "steps", *TEXTS, *KEYWORDS[:3], *MACROS[:3], "call", "_run_1", "1"]
        for name in self.names:
            self.add_module(name, Lookup())
        self.register_buffer(BUFFER, torch.zeros(1))

    def forward(self, x):
        for name in self.names:
            x = getattr(self, name)(x)
        torch._assert_async(x.sum() > 0, "".join(TEXTS))
        return x + getattr(self, BUFFER).add_(1)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret")
    x = [torch.ones(3) for _ in range(4 + len(KEYS))]
    inputs = {"x": x[0]}, {"x": x[1]}, dict(zip(KEYS, x[4:], strict=True)), x[2]
    modules = torch.export.export(Modules(), (x[3],), dynamic_shapes=({0: Dim("errno")},))
    for number, node in enumerate(modules.graph.nodes):
        if "stack_trace" in node.meta:
            node.meta["stack_trace"] = f'File "{PATHS[number % 3]}", line 7, in forward\n    f(x)'
    methods = {"größe */": torch.export.export(Keys(), inputs), "assert": modules}
    package_pt2(str(folder / "time.pt2"), exported_programs=methods)
    run("ingot", "compile", folder / "time.pt2", "--standalone", "-o", folder / "out")
    return folder / "out"


def test_the_source_is_plain_ascii_and_names_no_folder(sources):
    for path in sources.iterdir():
        assert b"secret" not in path.read_bytes()
    source = (sources / "time_model.cpp").read_text()
    assert "net.py:7" in source
    assert re.fullmatch("[ -~\n]*", source + (sources / "time_model.h").read_text())


@pytest.mark.parametrize("compiler", ["g++", "clang++", "x86_64-w64-mingw32-g++"])
def test_the_code_is_valid_beside_the_system_headers(sources, tmp_path, compiler):
    (tmp_path / "program.cpp").write_text(PROGRAM)
    # GNU's dialect has more macros, such as `linux`.
    flags = [*STRICT, "-std=gnu++20", "-trigraphs", "-fsyntax-only", "-I", INCLUDE]
    run(
        tool(compiler),
        *flags,
        "-iquote",
        sources,
        tmp_path / "program.cpp",
        sources / "time_model.cpp",
    )
