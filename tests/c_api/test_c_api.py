"""caller.c uses every function of the C interfaces of two models, in one program."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2
from torch.utils import _pytree as pytree

from conformance import Function
from guides import shell

ODD_KEY = 'a "quoted" */ key\\'


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


pytree._register_namedtuple(Pair, serialized_type_name="c_api.Pair")


class Mixer(torch.nn.Module):
    def forward(self, pair, result, *, mode, count):
        result.add_(count)
        return {
            ODD_KEY: torch.cat([pair.left, pair.right]),
            "rest": (None, pair.left.shape[0] + count, pair.left.nonzero()),
        }


class Counter(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = torch.nn.Parameter(torch.tensor([step]))
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x):
        return self.total.add_(x * self.step).clone()


def save_counter(path, step):
    export = torch.export.export
    with torch.no_grad():
        programs = {
            "add": export(Counter(step), (torch.ones(1),)),
            "draw": export(Function(lambda: torch.rand(1)), ()),
            "pick": export(Function(lambda x, i: x[i]), (torch.ones(2), torch.tensor([0]))),
        }
    package_pt2(path, exported_programs=programs)


def test_two_models_from_c(tmp_path):
    rows = 2 * Dim("half", max=4)
    mixer = torch.export.export(
        Mixer(),
        (Pair(torch.ones(4), torch.ones(4)), torch.zeros(1, dtype=torch.int32)),
        {"mode": "sum", "count": 3},
        dynamic_shapes=(Pair({0: rows}, {0: rows}), None, None, Dim.DYNAMIC),
    )
    torch.export.save(mixer, tmp_path / "mixer.pt2")
    save_counter(tmp_path / "counter.pt2", 2.0)
    save_counter(tmp_path / "retrained.pt2", 5.0)
    output = shell(
        f"""
        ingot compile -q mixer.pt2 --c-api
        ingot compile -q counter.pt2 --c-api --embed-weights
        ingot compile -q retrained.pt2
        checks="-Wall -Wextra -Wpedantic -Wshadow -Werror -fsanitize=address,undefined"
        cc -std=c99 $checks -Wconversion -I. -c "{Path(__file__).with_name("caller.c")}"
        c++ -std=c++17 $checks -fno-exceptions -fno-rtti -DINGOT_WITH_AVX2=0 -DINGOT_WITH_AVX512=0 \
          -isystem "$PREFIX/include" caller.o mixer.cpp counter.cpp \
          "$PREFIX/lib/libingot_runtime.a" -pthread
        UBSAN_OPTIONS=halt_on_error=1 ./a.out
        """,
        tmp_path,
    )
    assert output.endswith("done\n")
