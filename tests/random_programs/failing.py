"""Makes the calls of stateful programs fail, and checks that they then have changed nothing."""

import copy

import torch

import ingot
from conformance.comparison import assert_close, changed, dense_copy, magnitude, tensors

OUT_OF_RANGE = 10_000


class Stateful(torch.nn.Module):
    """Runs all the programs, so that the failure of one must undo the writes of those before it."""

    def __init__(self, programs):
        super().__init__()
        self.functions = [program.function() for program in programs]
        self.inputs = [dict(zip(p.inputs, p.arguments(0), strict=True)) for p in programs]
        for number, inputs in enumerate(self.inputs):
            if "v0" in inputs:
                self.register_buffer(f"state{number}", inputs.pop("v0"))

    def forward(self, groups):
        states = dict(self.named_buffers())
        return [
            function(*([states[f"state{n}"]] if f"state{n}" in states else []), *group.values())
            for n, (function, group) in enumerate(zip(self.functions, groups, strict=True))
        ]


def export(programs):
    module = Stateful(programs)
    return torch.export.export(module, (copy.deepcopy(module.inputs),))


def _check_bad_calls(model, inputs):
    state = model.save_state()
    for number, group in enumerate(inputs):
        for name in {"at", "to"} & group.keys():
            given = copy.deepcopy(inputs)
            given[number][name] += OUT_OF_RANGE
            before = copy.deepcopy(given)
            try:
                model(given)
            except ingot.Error as error:
                assert "out of range" in str(error), error
                assert model.save_state() == state, f"a bad `{name}` has changed the state"
                assert not any(map(changed, tensors(before), tensors(given))), (
                    f"a bad `{name}` has changed an input"
                )
            else:  # Nothing needs the line that has it.
                model.restore_state(state)


def check_failing_calls(programs, exported, options=()):
    module = Stateful(programs)
    model = ingot.compile(exported, standalone=True, options=["--no-winograd", *options])
    _check_bad_calls(model, module.inputs)
    ours, eagers = copy.deepcopy(module.inputs), copy.deepcopy(module.inputs)
    results = zip(tensors((model(ours), ours)), tensors((module(eagers), eagers)), strict=True)
    for number, (got, want) in enumerate(results):
        assert_close(
            f"tensor {number}", dense_copy(got), dense_copy(want), 0, magnitude(want) * 1e-4
        )
    _check_bad_calls(model, module.inputs)
