"""What a call that fails, is interrupted or meets a fork leaves behind."""

import gc
import os
import signal
import threading

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close

import ingot
from conformance import Function
from conformance.targets import CPU, CUDA_TARGETS


@pytest.fixture(params=["cpu", "harness", "gpu"])
def options(request, monkeypatch):
    target = CPU if request.param == "cpu" else CUDA_TARGETS[request.param]()
    for name, value in target.variables.items():
        monkeypatch.setenv(name, value)
    return target.options


class Cache(nn.Module):
    """Writes a counter, a cache and the caller's tensor before the lookups that may fail."""

    def __init__(self):
        super().__init__()
        self.words, self.types = nn.Embedding(100, 16), nn.Embedding(2, 16)
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("keys", torch.zeros(64, 16))

    def forward(self, slots, rows, ids, kinds):
        self.calls.add_(1)
        self.keys.index_copy_(0, slots, rows)
        rows.mul_(2)
        shift = (self.keys.sum() < -1e9).long()
        return self.words(ids + shift) + self.types(kinds) + self.keys.sum(0) + self.calls


def test_a_failed_call_changes_nothing_and_names_its_module(options):
    def call(slots=(0, 1), ids=(5, 6), kinds=(0, 1)):
        return (
            torch.tensor(slots),
            torch.full((2, 16), 1.0 + slots[0]),
            torch.tensor(ids),
            torch.tensor(kinds),
        )

    module = Cache().requires_grad_(False)
    model = ingot.compile(export(module, call()), options=options)
    assert_close(model(*call()), module(*call()))
    for bad, cause in (
        (call(slots=(63, 64)), "out of range"),
        (call(slots=(1, 2), ids=(5, 100)), "in words"),
        (call(slots=(1, 2), kinds=(2, 0)), "in types"),
    ):
        rows = bad[1].clone()
        with pytest.raises(ingot.Error, match=cause):
            model(*bad)
        assert torch.equal(bad[1], rows)
    assert_close(model(*call(slots=(2, 3))), module(*call(slots=(2, 3))))


class Guarded(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("covariance", torch.zeros(2, 2))

    def forward(self, x):
        return torch.cond(
            x.sum() < 0, lambda x: x @ torch.linalg.inv(self.covariance), lambda x: x + 1, (x,)
        )


def test_an_error_in_a_branch_is_raised_only_if_it_is_taken():
    model = ingot.compile(export(Guarded(), (torch.ones(2),)))
    with pytest.raises(ingot.Error, match="linalg_inv"):
        model(-torch.ones(2))
    assert model(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("copy", [torch.flatten, torch.ravel, torch.Tensor.contiguous])
def test_a_size_that_turns_a_copy_into_a_view_is_refused_only_if_a_write_shows_it(copy):
    def forward(x, y):
        shown, hidden = x + 1, y + 1
        copy(shown.t()).add_(1)
        return shown, copy(hidden.t()).add_(1)

    shapes = [{0: Dim.DYNAMIC}] * 2
    model = ingot.compile(
        export(Function(forward), (torch.ones(3, 4), torch.ones(5, 4)), dynamic_shapes=shapes)
    )
    assert_close(
        model(torch.ones(2, 4), torch.ones(1, 4)), forward(torch.ones(2, 4), torch.ones(1, 4))
    )
    with pytest.raises(ingot.Error, match="gives a view where export recorded a copy"):
        model(torch.ones(1, 4), torch.ones(2, 4))


class Halving(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        x = x * self.calls.add_(1)
        return torch.while_loop(lambda x: x.abs().max() > 1, lambda x: (x / 2,), (x,))[0]


def test_an_interrupt_stops_an_endless_loop_and_undoes_the_call(request):
    # A shell's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model = ingot.compile(export(Halving(), (torch.ones(2),)))
    for _ in range(2):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model(torch.tensor([torch.inf, 1]))
    assert model(torch.tensor([3.0, 1])).tolist() == [0.75, 0.25]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(256, 256)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return self.layer(x), self.calls.add_(1).clone()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_call_and_drop_a_model_that_was_in_use():
    x, stop = torch.ones(512, 256), threading.Event()
    models = [ingot.compile(export(Counter(), (x,)), threads=3)]
    want = models[0](x)[0][-1].tolist()

    def serve():
        while not stop.is_set():
            models[0](x)

    server = threading.Thread(target=serve)
    server.start()
    statuses = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            try:
                signal.alarm(20)
                is_right = models.pop()(x)[0][-1].tolist() == want
                gc.collect()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        statuses.append(os.waitpid(child, 0)[1])
    stop.set()
    server.join()
    assert statuses == [0, 0, 0]
