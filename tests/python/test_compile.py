"""`ingot.compile` gives a callable that behaves as the module does."""

import dataclasses
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch
from torch.export import Dim, export
from torch.testing import assert_close
from transformers.modeling_outputs import BaseModelOutput

import ingot
from conformance import Function


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


@dataclasses.dataclass
class Report:
    total: torch.Tensor
    rows: int
    missing: torch.Tensor | None = None


# Like Pair, it has no name under which torch.export.save could write it.
torch.export.register_dataclass(Report)


class Nested(torch.nn.Module):
    def forward(self, batch, offset, *, scale, label):
        total = (batch["pair"].left + batch["pair"].right) * scale + offset
        hidden = BaseModelOutput(last_hidden_state=batch["extra"][0] * 2)
        return Report(total, total.shape[0]), Pair(total, batch["extra"][0]), hidden, [label, None]


def nested_batch(rows):
    extra = torch.randn(2, dtype=torch.complex64)
    return {"pair": Pair(torch.randn(rows, 3), torch.randn(rows, 3)), "extra": [extra]}


@pytest.fixture(scope="module")
def nested():
    rows = {0: Dim("rows", max=9)}
    shapes = ({"pair": Pair(rows, rows), "extra": [None]}, Dim.DYNAMIC, None, None)
    keywords = dict(scale=2.0, label="a")
    return ingot.compile(export(Nested(), (nested_batch(4), 7), keywords, dynamic_shapes=shapes))


def test_results_have_the_modules_types(nested):
    batch = nested_batch(5)
    want = Nested()(batch, 3, scale=2.0, label="a")
    report, pair, hidden, rest = nested(
        dict(reversed(batch.items())), label="a", scale=2.0, offset=3
    )
    nested(nested_batch(9), 0, scale=2.0, label="a")  # Must not disturb the results above.
    assert (type(report), type(pair), type(hidden)) == (Report, Pair, BaseModelOutput)
    assert_close(report.total, want[0].total)
    assert_close(hidden.last_hidden_state, want[2].last_hidden_state)
    assert (report.rows, report.missing, rest) == (5, None, ["a", None])
    assert pair.left is report.total
    assert pair.right is batch["extra"][0]


def test_inputs_of_any_layout(nested):
    left, extra = torch.randn(3, 5, requires_grad=True).t(), nested_batch(1)["extra"][0].conj()
    batch = {"pair": Pair(left, torch.randn(3).expand(5, 3)), "extra": (extra,)}
    got, want = (model(batch, 1, scale=2.0, label="a") for model in (nested, Nested()))
    assert_close(got[1:3], want[1:3])
    assert nested(nested_batch(0), 1, scale=2.0, label="a")[0].total.shape == (0, 3)


def with_left(left):
    return {**nested_batch(2), "pair": Pair(left, torch.ones(2, 3))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(scale=3.0), "scale is 3.0, but was exported as 2.0"),
        (dict(scale=2), "scale is 2, but was exported as 2.0"),
        (dict(label=torch.ones(2)), "label is a tensor, but was exported as 'a'"),
        (dict(other=1), "the argument other was not there at export"),
        (dict(offset=1.0), "offset is float, not int"),
        (dict(offset=True), "offset is bool, not int"),
        (dict(offset=2**64), f"offset is {2**64}, which does not fit in 64 bits"),
        (dict(batch=[]), "batch is list, not dict"),
        (dict(batch={"pair": 1}), "batch has keys ['pair'], not ['pair', 'extra']"),
        (dict(batch={"pair": (1, 2), "extra": []}), "batch.pair is tuple, not Pair"),
        (dict(batch={**nested_batch(2), "extra": []}), "batch.extra has length 0, not 1"),
        (dict(batch=with_left(None)), "batch.pair.left is NoneType, not a tensor"),
        (dict(batch=with_left(torch.ones(2))), "batch.pair.left: the rank is 1, but must be 2"),
        (
            dict(batch=with_left(torch.ones(2, 3).double())),
            "batch.pair.left: the type is float64, but must be float32",
        ),
        (
            dict(batch=with_left(torch.ones(2, 3, device="meta"))),
            "batch.pair.left must be a dense tensor on the CPU",
        ),
        (
            dict(batch=nested_batch(10)),
            "batch.pair.left: dimension 0 is 10, but must be from 0 to 9",
        ),
    ],
)
def test_wrong_arguments(nested, change, message):
    with pytest.raises(ingot.InputError) as raised:
        nested(**{"batch": nested_batch(2), "offset": 1, "scale": 2.0, "label": "a", **change})
    assert str(raised.value) == message


def test_arguments_are_bound_once(nested):
    batch = nested_batch(2)
    with pytest.raises(ingot.InputError, match="label is missing"):
        nested(batch, 1, scale=2.0)
    with pytest.raises(ingot.InputError, match="offset is given twice"):
        nested(batch, 1, offset=1, scale=2.0, label="a")
    with pytest.raises(ingot.InputError, match="4 arguments are positional, but 2 were"):
        nested(batch, 1, 2.0, "a")


def test_threads_share_a_stateless_model(nested):
    def work(rows):
        batch = nested_batch(rows)
        want = Nested()(batch, rows, scale=2.0, label="a")[0].total
        return all(
            torch.allclose(nested(batch, rows, scale=2.0, label="a")[0].total, want)
            for _ in range(200)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [1, 3, 6, 9]))


def accumulate(total, x):
    before = total.clone()
    return total.add_(x).mul_(2), before


@pytest.mark.parametrize("decompose", [False, True])
def test_mutated_inputs(decompose):
    program = export(Function(accumulate), (torch.ones(2, 2), torch.ones(2, 2)))
    model = ingot.compile(program.run_decompositions() if decompose else program)
    base, x = torch.arange(8.0).view(2, 4), torch.ones(2, 2)
    want = base.clone()
    for view in (lambda whole: whole.view(4, 2)[:2], lambda whole: whole[:, 1::2]):
        total, version = view(base), base._version
        after, before = model(total, x)
        assert after is total
        assert_close(before, accumulate(view(want), x)[1])
        assert_close(base, want)
        assert base._version > version
    for first, second in [(x, x), (x.t(), x), (x, x.t())]:
        with pytest.raises(ingot.InputError, match="must not overlap"):
            model(first, second)


class Counter(torch.nn.Module):
    def __init__(self, action):
        super().__init__()
        self.action = action
        self.register_buffer("total", torch.zeros(2))

    def forward(self, *inputs):
        return self.action(self.total, *inputs)


@pytest.fixture(scope="module")
def counter():
    programs = {
        "add": export(Counter(lambda total: total.add_(1).clone()), ()),
        "read": export(Counter(lambda total, index: total[index]), (torch.tensor([0]),)),
        "draw": export(Function(lambda: torch.rand(2)), ()),
    }
    return ingot.compile(programs, share_state="total", threads=2, seed=3)


def test_state_and_methods(counter):
    model = counter.clone()
    drawn = model.draw()
    assert model.add().tolist() == [1, 1]
    saved, twin = model.save_state(), model.clone()
    model.methods["add"]()
    assert [each.read(torch.tensor([1])).item() for each in (model, twin, counter)] == [2, 1, 0]
    model.restore_state(saved)
    assert model.add().tolist() == [2, 2]
    model.reset()
    assert (model.add().tolist(), model.draw().tolist()) == ([1, 1], drawn.tolist())
    model.reset(seed=4)
    assert model.draw().tolist() != drawn.tolist()

    with pytest.raises(ingot.InputError, match=r"but its copy has 1$"):
        model.restore_state(b"x")
    with pytest.raises(ingot.InputError, match="choose one of the methods"):
        model()
    with pytest.raises(ingot.Error, match="out of") as raised:
        model.read(torch.tensor([2]))
    assert type(raised.value) is ingot.Error


def test_threads_take_turns_at_the_state(counter):
    model = counter.clone()
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: model.add()[0].item(), range(1000))
    assert sorted(totals) == list(range(1, 1001))


def test_a_call_works_in_place_and_without_the_gil():
    def mark_and_work(marks, x):
        marks[0] = 1
        y = torch.cumsum(x.expand(1 << 22) * marks[0], 0)
        marks[1] = y.sort().values[-1]

    marks, x = torch.zeros(2), torch.ones(1)
    model = ingot.compile(export(Function(mark_and_work), (marks.clone(), x)))
    caller = threading.Thread(target=model, args=(marks, x))
    caller.start()
    seen = set()
    while caller.is_alive():
        seen.add(tuple(marks.tolist()))
        time.sleep(0.001)
    assert (1, 0) in seen
    assert marks.tolist() == [1, 1 << 22]


def test_an_archive_shares_its_build_with_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE", str(tmp_path / "cache"))
    archive = tmp_path / "-größe 1.pt2"
    torch.export.save(export(Function(lambda x: x + 1), (torch.ones(2),)), archive)
    subprocess.run(["ingot", "run", archive, "--output", tmp_path / "out"], check=True)
    assert ingot.compile(archive)(torch.ones(2)).tolist() == [2, 2]
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_programs_that_do_not_compile(tmp_path, monkeypatch):
    program = export(Function(lambda x: torch.linalg.eigvals(x)), (torch.eye(2),))
    with pytest.raises(ingot.CompileError, match="linalg_eigvals"):
        ingot.compile(program, standalone=True)
    with pytest.raises(ingot.CompileError, match=r"missing\.pt2"):
        ingot.compile(tmp_path / "missing.pt2")
    with pytest.raises(ingot.CompileError, match="PyTorch cannot save"):
        ingot.compile(export(Function(lambda x: x.item()), (torch.tensor(True),)))
    with pytest.raises(ingot.CompileError, match="no program"):
        ingot.compile({})
    with pytest.raises(TypeError, match=r"torch\.export\.export, not Linear"):
        ingot.compile(torch.nn.Linear(1, 1))
    monkeypatch.setenv("INGOT_EXECUTABLE", str(tmp_path / "nothing"))
    with pytest.raises(ingot.CompileError, match="cannot find"):
        ingot.compile(program)


@torch.library.custom_op("python_tests::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return 3 * x


triple.register_fake(torch.empty_like)

KERNEL = """
#include <ingot/kernel.h>
INGOT_KERNEL("python_tests::triple")
inline void triple(ingot::View<const float, 1> x, ingot::Output<float, 1> result) {
  for (ingot::Index i = 0; i < x.size(); ++i) result(i) = FACTOR * x(i);
}
"""


def test_a_kernel_stands_in_for_a_python_operator(tmp_path):
    header, x = tmp_path / "my kernels.h", torch.randn(3)
    header.write_text(KERNEL)
    program = export(Function(lambda x: triple(x) + 1), (x,))
    model = ingot.compile(program, kernels=header, kernel_flags=["-DFACTOR=3"], standalone=True)
    assert_close(model(x), triple(x) + 1)


def test_results_of_every_kind():
    def forward(x, table):
        numbers = 5, 2.5, True, x.shape[0], x[0, 0].item()
        return x.max(1), table[3].bfloat16(), x[:0], numbers

    inputs = torch.randn(3, 4), {3: torch.randn(2)}
    got, want = ingot.compile(export(Function(forward), inputs))(*inputs), forward(*inputs)
    assert_close(got, want, rtol=0, atol=0)
    assert [type(x) for x in (*got, *got[3])] == [type(x) for x in (*want, *want[3])]
