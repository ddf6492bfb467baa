"""Whose state is whose."""

import pytest
import torch
from torch import nn
from torch.export import export

import ingot


class Total(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.register_buffer("total", start)

    def forward(self, x=None):
        if x is None:
            return self.total.sum()
        self.total.unsafe_chunk(1)[0].add_(x)
        return x + 0


def add_and_sum(adder, reader, **options):
    one = torch.ones(1)
    model = ingot.compile({"add": export(adder, (one,)), "sum": export(reader, ())}, **options)
    model.add(one)
    return model.sum().item()


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self):
        return self.inner()


def test_programs_share_a_buffer_just_if_their_modules_do():
    module = Total(torch.zeros(2))
    assert add_and_sum(module, module) == 2
    assert add_and_sum(module, Wrapper(module)) == 2
    assert add_and_sum(module, Total(torch.zeros(2))) == 0
    assert add_and_sum(module, module, separate_state="total") == 0


def test_buffers_that_overlap_in_part_are_refused():
    whole = torch.zeros(4)
    with pytest.raises(ingot.CompileError, match="share memory"):
        add_and_sum(Total(whole), Total(whole[1:]))


def test_the_state_of_another_model_is_refused():
    one = torch.ones(1)
    short, long = (ingot.compile(export(Total(torch.zeros(size)), (one,))) for size in (2, 3))
    state = long.save_state()
    short(one)
    for foreign in short.save_state(), bytes(len(state)):
        with pytest.raises(ingot.InputError, match="another model's"):
            long.restore_state(foreign)
    assert long.save_state() == state
