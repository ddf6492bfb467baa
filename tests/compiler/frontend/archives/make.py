"""Writes the archives in this folder: one small program for each feature of the format."""

import collections
import dataclasses
import io
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn
from torch._higher_order_ops import scan
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch._higher_order_ops.map import map as map_rows
from torch._subclasses import FakeTensorMode
from torch.export import Dim, ExportedProgram
from torch.export.pt2_archive._package import package_pt2
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils import _pytree as pytree

Pair = collections.namedtuple("Pair", ["left", "right"])
pytree._register_namedtuple(Pair, serialized_type_name="example.Pair")


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    unused: torch.Tensor | None
    rows: int


torch.export.register_dataclass(Result, serialized_type_name="example.Result")


@torch.library.custom_op("example::bump", mutates_args=["x"])
def bump(x: torch.Tensor, amount: float) -> None:
    x.add_(amount)


@torch.compiler.nested_compile_region
def block(x: torch.Tensor) -> torch.Tensor:
    return x.sin()


class Program(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(4))


def export(forward: Any, *args: Any, **options: Any) -> ExportedProgram:
    torch.manual_seed(0)
    module = type("Module", (Program,), {"forward": forward})()
    return torch.export.export(module.eval(), args, **options)


def ramp(*shape: int) -> torch.Tensor:
    return torch.arange(float(math.prod(shape))).reshape(shape)


def trees() -> ExportedProgram:
    def forward(self: Any, batch: Any, *, unused: Any, flag: bool, count: int) -> Any:
        pair = batch["pair"]
        return Result(pair.left + pair.right * count, None, pair.left.shape[0] * 2), None

    rows = {0: Dim("rows", min=1, max=9)}
    return export(
        forward,
        {"pair": Pair(ramp(3, 2), ramp(2, 3).t())},
        kwargs={"count": 5, "flag": True, "unused": ramp(1)},
        dynamic_shapes={
            "batch": {"pair": Pair(rows, rows)},
            "count": Dim.DYNAMIC,
            "flag": None,
            "unused": None,
        },
    )


def guards() -> ExportedProgram:
    def forward(self: Any, x: Any, more: Any) -> Any:
        longer = x.shape[0] % 4 == 0 and x.shape[0] > more[0].shape[0]
        return x.new_ones(int(x.shape[0] * 1.5)) if longer else x, more[0] + 1, more[1] + 1

    odd = 2 * Dim("half", min=3, max=10) + 1
    shapes = ({0: Dim.AUTO}, [{0: Dim.AUTO}, {0: odd}])
    return export(forward, ramp(8), [ramp(3), ramp(9)], dynamic_shapes=shapes)


def items() -> ExportedProgram:
    def forward(self: Any, x: Any, n: Any) -> Any:
        count = n.item()
        torch._check(count >= 1)
        return x.new_zeros(count) + x.sum().item(), x.nonzero()

    return export(forward, ramp(4), torch.tensor(3))


def control_flow() -> ExportedProgram:
    def forward(self: Any, x: Any, y: Any) -> Any:
        n = x.shape[0]
        chosen = torch.cond(x.sum() > 0, lambda: x * n + y, lambda: x - y)
        last, rows = scan(lambda c, row: (c + row * y, c - row), y.clone(), x)
        return chosen, last, rows, map_rows(lambda row, y: row * y, x, y)

    return export(forward, ramp(3, 4), ramp(4), dynamic_shapes=({0: Dim.DYNAMIC}, None))


def writing_loop() -> ExportedProgram:
    def forward(self: Any, x: Any) -> Any:
        def step(count: Any) -> Any:
            self.total.add_(x)
            return (count + 1,)

        torch.while_loop(lambda count: count < 3, step, (torch.tensor(0),))
        return self.total + 0

    with torch.no_grad():
        return export(forward, ramp(4))


def prefix_sums() -> ExportedProgram:
    # The public function refuses its pointwise mode on the CPU.
    return export(lambda self, x: associative_scan_op(lambda a, b: [a + b], [x], ()), ramp(3, 2))


def regions() -> ExportedProgram:
    def forward(self: Any, x: Any) -> Any:
        with torch.no_grad():
            x = x + 1
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = self.linear(x)
            error = nn.functional.mse_loss(low, low.relu())
        return low, error

    return export(forward, ramp(2, 4))


def subgraphs() -> ExportedProgram:
    return export(lambda self, x: block(block(x)), ramp(4), strict=True)


def functional() -> ExportedProgram:
    def forward(self: Any, x: Any) -> Any:
        self.total.add_(x[0])
        bump(x[1:], 2.0)
        torch.ops.aten._print("called")
        return x * 2

    return export(forward, ramp(3, 4)).run_decompositions({})


def small_sizes() -> ExportedProgram:
    def forward(self: Any, boxes: Any, scores: Any) -> Any:
        kept = torchvision.ops.nms(boxes, scores, 0.5)
        some = torch.cond(scores.shape[0] > 4, lambda: scores[:2] * 2, lambda: scores * 2)
        return kept, some

    rows = {0: Dim("rows")}
    return export(forward, ramp(3, 4), ramp(3), dynamic_shapes=(rows, rows))


def variadic() -> ExportedProgram:
    def forward(self: Any, *rest: Any) -> Any:
        x, mask = rest
        return (x if x.shape[0] > mask.shape[0] else -x) / x.shape[0] ** 0.5, mask + 1

    shapes = {"rest": ({0: Dim.AUTO}, {0: Dim.AUTO})}
    return export(forward, ramp(8), ramp(3), dynamic_shapes=shapes)


def two_methods() -> dict[str, ExportedProgram]:
    return {
        "read": export(lambda self, x: self.linear(x) + self.total, ramp(4)),
        "write": export(lambda self, x: self.total[:2].add_(self.linear(x)[:2]), ramp(4)),
    }


def vmap() -> ExportedProgram:
    sums = torch.vmap(torch.vmap(torch.sum), in_dims=1)
    return export(lambda self, x: sums(x), ramp(2, 3, 2))


def fake_weights() -> ExportedProgram:
    with FakeTensorMode():
        return torch.export.export(nn.Linear(4, 4), (torch.empty(4),))


def subclass() -> ExportedProgram:
    linear = nn.Linear(4, 4)
    linear.weight = nn.Parameter(TwoTensor(ramp(4, 4), ramp(4, 4)))
    return torch.export.export(linear, (ramp(4),))


def without_directories(graph: bytes) -> bytes:
    """Stack traces name the machine's folders; the reader needs only torch's own."""
    graph = re.sub(rb'File \\"[^"]*/(site-packages/)', rb'File \\"\1', graph)
    return re.sub(rb'File \\"/[^"]*/', rb'File \\"', graph)


def write(name: str, programs: ExportedProgram | dict[str, ExportedProgram]) -> None:
    saved = io.BytesIO()
    package_pt2(saved, exported_programs=programs)
    path = Path(__file__).with_name(f"{name}.pt2")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for entry in source.namelist():
            data = source.read(entry)
            data = without_directories(data) if "/models/" in entry else data
            target.writestr(zipfile.ZipInfo(entry), data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    for make in (
        *(trees, guards, items, control_flow, prefix_sums, regions, subgraphs, functional),
        *(writing_loop, small_sizes, variadic, two_methods, vmap, fake_weights, subclass),
    ):
        write(make.__name__, make())
