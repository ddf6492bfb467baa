"""The recipes of docs/exporting.md: a failing form raises the quoted text, and its fix saves."""

import collections
import dataclasses
import io
import math
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torchvision
import transformers
from torch import nn, randn
from torch.export import Dim, export
from torch.utils import _pytree as pytree

from conformance import Case, Function, check

PAGE = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text()


def module(forward):
    return type("Module", (nn.Module,), {"forward": forward})().eval()


def saved(model, *args, **options):
    program = export(model, args, **options)
    torch.export.save(program, io.BytesIO())
    return program


def fails_with(text):
    """The text must be in the error, or in what caused it, and on the page."""
    assert f"`{text}`" in PAGE

    def has_text(error):
        return error is not None and (text in str(error) or has_text(error.__cause__))

    return pytest.raises(Exception, check=has_text)


def operators(program):
    return [str(node.target) for node in program.graph.nodes if node.op == "call_function"]


def first_input_shape(program):
    name = program.graph_signature.user_inputs[0]
    return next(node for node in program.graph.nodes if node.name == name).meta["val"].shape


def test_branch_on_data():
    with fails_with("Could not guard on data-dependent expression"):
        saved(module(lambda _, x: x.sin() if x.sum() > 0 else x.cos()), randn(3))
    fixed = module(lambda _, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    assert saved(fixed, randn(3)).module()(-torch.ones(3))[0] == pytest.approx(math.cos(1))


def test_promise_about_data():
    def forward(_, x, promise):
        kept = x[x > 0]
        if promise:
            torch._check(kept.shape[0] > 0)
        return kept.max() if kept.shape[0] > 0 else x.sum()

    with fails_with("Could not guard on data-dependent expression"):
        saved(module(forward), torch.ones(3), False)
    saved(module(forward), torch.ones(3), True)


def test_len_of_a_size_that_depends_on_data():
    with fails_with("Could not extract specialized integer"):
        saved(module(lambda _, x: x / len(x.nonzero())), randn(3))
    saved(module(lambda _, x: x / x.nonzero().shape[0]), randn(3))


def test_sample_of_size_one():
    shapes = ({0: Dim.DYNAMIC},)
    with fails_with("0/1 specialized"):
        saved(nn.Linear(4, 2), randn(1, 4), dynamic_shapes=shapes)
    assert (
        first_input_shape(saved(nn.Linear(4, 2), randn(1, 4), dynamic_shapes=({0: Dim.AUTO},)))[0]
        == 1
    )
    program = saved(nn.Linear(4, 2), randn(2, 4), dynamic_shapes=shapes)
    assert program.module()(randn(1, 4)).shape == (1, 2)


def test_named_dimension_without_a_maximum():
    table = torch.ones(16)
    model = module(lambda _, x: x + table[: x.shape[0]])
    with fails_with("Constraints violated"):
        saved(model, randn(4), dynamic_shapes=({0: Dim("n")},))
    saved(model, randn(4), dynamic_shapes=({0: Dim("n", max=15)},))


def test_size_that_the_code_fixes():
    shapes = ({0: Dim("n")},)
    with fails_with("specialized it to be a constant"):
        saved(module(lambda _, x: x / math.sqrt(x.shape[0])), randn(4), dynamic_shapes=shapes)
    saved(module(lambda _, x: x / x.shape[0] ** 0.5), randn(4), dynamic_shapes=shapes)


def test_rounding_a_size():
    shapes = ({0: Dim.DYNAMIC},)
    with fails_with("Failed serializing node"):
        saved(module(lambda _, x: x * math.ceil(x.shape[0] / 2)), randn(4), dynamic_shapes=shapes)
    saved(module(lambda _, x: x * ((x.shape[0] + 1) // 2)), randn(4), dynamic_shapes=shapes)


def test_dataclass():
    @dataclasses.dataclass
    class Result:
        total: torch.Tensor

    model = module(lambda _, x: Result(x.sum()))
    with fails_with("is not a known type"):
        saved(model, randn(3))
    torch.export.register_dataclass(Result, serialized_type_name="recipes.Result")
    saved(model, randn(3))


def test_namedtuple():
    pair = collections.namedtuple("Pair", ["low", "high"])
    model = module(lambda _, x: pair(x.min(), x.max()))
    with fails_with("didn't register a serializated_type_name"):
        saved(model, randn(3))
    pytree._register_namedtuple(pair, serialized_type_name="recipes.Pair")
    saved(model, randn(3))


def test_result_of_max():
    with fails_with("No registered serialization name"):
        saved(module(lambda _, x: x.max(0)), randn(3))
    saved(module(lambda _, x: tuple(x.max(0))), randn(3))


def test_one_tensor_as_two_samples():
    x = torch.ones(2)
    model = module(lambda _, a, b: a - b)
    assert saved(model, x, x).module()(x, 3 * x).tolist() == [0, 0]
    assert saved(model, x, x.clone()).module()(x, 3 * x).tolist() == [-2, -2]


def test_recurrent_layer_with_a_dynamic_length():
    from torch.export._patches import register_lstm_while_loop_decomposition

    lstm, shapes = nn.LSTM(2, 2, batch_first=True), ({1: Dim("t", max=999)},)
    with fails_with("specialized it to be a constant"):
        saved(lstm, randn(1, 3, 2), dynamic_shapes=shapes)
    torch.ops.aten.lstm.input._dispatch_cache.clear()
    with register_lstm_while_loop_decomposition():
        program = saved(lstm, randn(1, 3, 2), dynamic_shapes=shapes)
    assert "aten.lstm.input" in operators(program)
    assert isinstance(first_input_shape(program)[1], torch.SymInt)


def test_batched_nms():
    def batched_nms(boxes, scores, labels, iou):
        top = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).max()
        return torchvision.ops.nms(boxes + (labels.to(boxes) * (top + 1))[:, None], scores, iou)

    def forward(_, boxes, scores, labels):
        likely = scores > 0.5
        return torchvision.ops.boxes.batched_nms(boxes[likely], scores[likely], labels[likely], 0.5)

    inputs = (
        torch.tensor([[0.0, 0, 2, 2]] * 3),
        torch.tensor([0.9, 0.8, 0.7]),
        torch.tensor([0, 0, 1]),
    )
    with fails_with("Could not guard on data-dependent expression"):
        saved(module(forward), *inputs)
    with patch("torchvision.ops.boxes.batched_nms", batched_nms):
        program = saved(module(forward), *inputs)
    assert program.module()(*inputs).tolist() == forward(None, *inputs).tolist() == [0, 2]


@pytest.fixture
def llama():
    config = transformers.LlamaConfig(
        vocab_size=16,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


def test_decoder_without_a_cache(llama):
    ids, mask = torch.zeros(2, 3, dtype=torch.long), torch.ones(2, 3, dtype=torch.long)
    with fails_with("is not a known type"):
        saved(llama, ids)
    sizes = {0: Dim("batch", max=64), 1: Dim("length", max=512)}
    saved(
        llama,
        kwargs=dict(input_ids=ids, attention_mask=mask, use_cache=False),
        dynamic_shapes=dict(input_ids=sizes, attention_mask=sizes, use_cache=None),
    )


def test_tokenizer_output_as_keyword_arguments():
    batch = transformers.BatchEncoding({"input_ids": torch.arange(3)})
    model = module(lambda _, input_ids: input_ids + 1)
    with fails_with("KeyPath exhausted"):
        saved(model, kwargs=batch)
    saved(model, kwargs=dict(batch))


def test_decoder_with_a_static_cache(llama):
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    llama.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static"
    )
    wrapper = TorchExportableModuleWithStaticCache(llama, batch_size=1, max_cache_len=64)
    n = Dim("n", min=1, max=64)
    program = saved(
        wrapper,
        kwargs=dict(input_ids=torch.tensor([[1, 2, 3]]), cache_position=torch.arange(3)),
        dynamic_shapes=dict(input_ids={1: n}, cache_position={0: n}),
    )
    assert "aten.index_copy_.default" in operators(program)


def test_least_squares_compiles_once_export_knows_its_shapes(tmp_path):
    def solve(a, b):
        result = torch.linalg.lstsq(a, b)
        return result.solution, result.rank, torch.linalg.lstsq(a.mT, a[:, 0]).solution

    inputs = randn(2, 7, 3), randn(2, 7, 2)
    with pytest.raises(Exception, match="linalg_lstsq"):
        export(Function(solve), inputs)
    recipe = PAGE.partition("### Least squares")[2].split("```")[1].removeprefix("python")
    with patch.dict(torch._subclasses.fake_impls.op_implementations_dict):
        exec(recipe, {"torch": torch})
        check(Case(Function(solve), [inputs]), tmp_path)
