"""Archives that parse, but whose graph PyTorch could not have recorded."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch.nn import functional

from conformance import Function
from rewriting import rewrite_graph


def with_sizes(name, *sizes):
    def change(graph):
        strides = torch.empty(sizes).stride()
        graph["tensor_values"][name] |= dict(
            sizes=[{"as_int": size} for size in sizes],
            strides=[{"as_int": stride} for stride in strides],
        )

    return change


def with_integer_input(graph):
    graph["tensor_values"]["x"]["dtype"] = 5  # int64


def without_argument(position):
    def change(graph):
        graph["nodes"][-1]["inputs"][position]["arg"] = {"as_none": True}

    return change


def quantize(x):
    return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.5, 0, -128, 127, torch.int8)


DAMAGE = {
    "result_rank": (
        lambda x: x.expand(2, 2, 3, 4),
        with_sizes("expand", 4),
        "aten.expand.default gives float32[2, 2, 3, 4], where the archive records float32[4]",
    ),
    "operand_rank": (lambda x: x.tril(), with_sizes("x", 4), "fewer dimensions"),
    "pooled_rank": (
        lambda x: functional.adaptive_avg_pool2d(x, 2),
        with_sizes("adaptive_avg_pool2d", 2),
        "fewer dimensions",
    ),
    "operand_type": (
        lambda x: functional.interpolate(x, size=7, mode="linear"),
        with_integer_input,
        "not implemented for 'Long'",
    ),
    "missing_operand": (
        lambda x: functional.huber_loss(x, x),
        without_argument(1),
        "looks damaged",
    ),
    "missing_input": (quantize, without_argument(0), "`input` is missing"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_refusal_names_the_cause(export, ingot, tmp_path, kind):
    function, change, cause = DAMAGE[kind]
    archive = export(Function(function), torch.randn(2, 3, 4))
    rewrite_graph(archive, archive, change)
    message = ingot("compile", archive, "--standalone", "-o", "gen", status=1).stderr
    assert cause in message
    assert "internal error" not in message
    assert not list(tmp_path.glob("gen/*"))


class LastState(torch.nn.LSTM):
    def forward(self, x):
        return super().forward(x)[1][0]


def with_fourth_state_dimension(graph):
    for result in graph["nodes"][-1]["outputs"][1:]:
        with_sizes(result["as_tensor"]["name"], 1, 1, 3, 5)(graph)


def with_integer_bins(graph):
    graph["tensor_values"]["bincount"]["dtype"] = 5  # int64


@pytest.mark.parametrize(
    ("module", "change"),
    [
        (LastState(4, 5), with_fourth_state_dimension),
        (Function(lambda x: x.long().abs().flatten().bincount(x.flatten())), with_integer_bins),
    ],
)
def test_what_pytorch_2_11_records_wrongly_is_refused(export, ingot, module, change):
    archive = export(module, torch.randn(2, 3, 4))
    rewrite_graph(archive, archive, change)
    assert "export with PyTorch 2.13 or later" in ingot("compile", archive, status=1).stderr
