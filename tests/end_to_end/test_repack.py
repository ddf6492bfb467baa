"""`ingot repack` writes, from a checkpoint, the very file that the retrained model compiles to."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from safetensors.torch import save_file, save_model
from torch import nn
from torch.export.pt2_archive._package import package_pt2

INPUTS = torch.ones(1, 3, 6, 6), torch.tensor([1, 2])


class Network(nn.Module):
    """Has every kind of stored tensor."""

    def __init__(self, activation=torch.relu, scale=2.0):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8))
        self.stem.to(memory_format=torch.channels_last)
        self.stem(torch.randn(4, 3, 6, 6))  # Gives it statistics.
        self.embedding = nn.Embedding(10, 8)
        self.head = nn.Linear(8, 10)
        self.head.weight = self.embedding.weight
        self.flat = nn.Parameter(torch.randn(20))
        self.evens = nn.Buffer(self.flat.data[::2])
        self.unused = nn.Linear(2, 2)
        self.total = nn.Buffer(torch.randn(10))
        self.positions = nn.Buffer(torch.arange(10.0), persistent=False)
        self.constant = torch.linspace(0, 1, 10)
        self.activation, self.scale = activation, scale

    def forward(self, image, ids):
        y = self.head(self.activation(self.stem(image)).mean((2, 3)) + self.embedding(ids))
        self.total += y[0]
        return self.scale * y * self.evens + self.flat[10:] + self.positions + self.constant


def copies(model):
    return {key: x.contiguous().clone() for key, x in model.state_dict().items()}


@pytest.fixture
def repack(ingot, tmp_path):
    """repack(checkpoint, *options) gives the new file's bytes; with status=1, the message."""

    def repack(checkpoint, *options, status=0):
        if isinstance(checkpoint, dict):
            save_file(checkpoint, tmp_path / "neu é.safetensors")
            checkpoint = "neu é.safetensors"
        output = tmp_path / "out" / "new.weights"
        output.unlink(missing_ok=True)
        arguments = ["model.pt2", "--weights", checkpoint, "-o", output, *options]
        done = ingot("repack", *arguments, status=status)
        if status == 0:
            return output.read_bytes()
        assert len(done.stderr.splitlines()) == 1
        assert not list(tmp_path.glob("out/*"))
        return done.stderr

    return repack


@pytest.fixture
def weights_of(export, ingot, tmp_path):
    def weights_of(model, *inputs):
        ingot("compile", export(model, *inputs, name="retrained"))
        return (tmp_path / "retrained.weights").read_bytes()

    return weights_of


def test_a_checkpoint_in_any_usual_form(export, repack, weights_of, tmp_path):
    export(Network(), *INPUTS)
    retrained = Network().to(torch.bfloat16).float()
    retrained.evens = retrained.flat.data[::2]
    retrained.positions = torch.arange(10.0)
    want, tensors = weights_of(retrained, *INPUTS), copies(retrained)
    assert repack(tensors, "--against", "retrained.cpp") == want

    save_model(retrained.to(memory_format=torch.contiguous_format), tmp_path / "once.safetensors")
    assert repack("once.safetensors", "--against", "retrained.weights") == want

    spare = ("embedding.weight", "evens", "unused.bias", "stem.1.num_batches_tracked")
    least = {key: x.bfloat16() for key, x in tensors.items() if key not in spare}
    wrapped = {f"module._orig_mod.{k}".replace("stem.", "stem._orig_mod."): least[k] for k in least}
    assert repack(wrapped | {"module.frozen.num_batches_tracked": torch.tensor(1)}) == want
    assert repack({f"net.{k}": x.double() for k, x in least.items()}, "--rename", "net.=") == want


def test_a_checkpoint_that_does_not_fit_is_refused_by_name(export, repack, tmp_path):
    export(Network(), *INPUTS)
    good = copies(Network())
    faults = {
        'lacks "stem.1.running_var"': {"stem.1.running_var": None},
        'lacks "embedding.weight"': {"embedding.weight": None, "head.weight": None},
        'lacks "flat"': {"flat": None},
        'has the unknown "adapter"': {"adapter": torch.ones(1)},
        '"head.bias" is float32[11] in the checkpoint': {"head.bias": torch.ones(11)},
        '"head.bias" is int8[10] in the checkpoint': {"head.bias": torch.ones(10).char()},
        '"embedding.weight" and "head.weight" are tied': {"head.weight": torch.ones(10, 8)},
        '"flat" and "evens" are tied': {"evens": torch.ones(10)},
    }
    for message, changes in faults.items():
        tensors = {key: x for key, x in (good | changes).items() if x is not None}
        assert message in repack(tensors, status=1)

    save_file(good, tmp_path / "cut.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "cut.safetensors").read_bytes()[:-1])
    assert "cut.safetensors: truncated" in repack("cut.safetensors", status=1)


def test_what_keeps_the_archives_values_is_reported(export, ingot, tmp_path):
    export(Network(), *INPUTS)
    save_file(copies(Network()), tmp_path / "new.safetensors")
    done = ingot("repack", "model.pt2", "--weights", "new.safetensors")
    assert 'kept the archive\'s "constant", "positions"' in done.stdout
    assert 'changes "unused.bias", "unused.weight", which the graph does not read' in done.stderr


def test_only_the_graph_that_was_shipped_passes(export, ingot, tmp_path):
    ingot("compile", export(Network(), *INPUTS))
    shipped = (tmp_path / "model.weights").read_bytes()
    others = {"operator": Network(activation=torch.tanh), "literal": Network(scale=3.0)}
    for name, model in others.items():
        export(model, *INPUTS, name=name)
        for reference in ("model.weights", "model.cpp"):
            done = ingot("repack", f"{name}.pt2", "--against", reference, status=1)
            assert f"{reference}: it has the same tensors, but its graph" in done.stderr
    export(nn.Linear(3, 3), torch.ones(3), name="other")
    assert '"bias"' in ingot("repack", "other.pt2", "--against", "model.weights", status=1).stderr
    assert "is neither" in ingot("repack", "model.pt2", "--against", "model.h", status=1).stderr
    assert "is an input" in ingot("repack", "model.pt2", "-o", "model.pt2", status=1).stderr

    # Tensor constants are in the file, and only training reads a momentum, so they may change.
    retrained = Network()
    retrained.constant += 1
    retrained.stem[1].momentum = 0.3
    export(retrained, *INPUTS, name="retrained")
    with (tmp_path / "model.weights").open("rb") as in_use:
        ingot("repack", "retrained.pt2", "--against", "model.weights", "-o", "model.weights")
        assert in_use.read() == shipped
    ingot("compile", "retrained.pt2")
    want = (tmp_path / "retrained.weights").read_bytes()
    assert (tmp_path / "model.weights").read_bytes() == want != shipped


def test_the_sample_inputs_and_ranges_are_no_part_of_the_graph(export, ingot):
    for name, rows in {"model": 2, "retrained": 90}.items():
        shapes = ({0: torch.export.Dim(name, max=2 * rows)},)
        model = nn.Sequential(nn.Linear(4, 6), nn.Dropout(1 / rows), nn.Flatten(0))
        export(model, torch.ones(rows, 4), name=name, dynamic_shapes=shapes)
    ingot("compile", "model.pt2")
    ingot("repack", "retrained.pt2", "--against", "model.cpp")


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = (nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)) for _ in "ab")

    def save(self, path):
        programs = {k: torch.export.export(m, (torch.ones(4),)) for k, m in self.named_children()}
        package_pt2(str(path), exported_programs=programs)


def test_several_methods(ingot, repack, tmp_path):
    Pair().save(tmp_path / "model.pt2")
    retrained = Pair()
    retrained.save(tmp_path / "retrained.pt2")
    ingot("compile", "retrained.pt2")
    tensors = copies(retrained)
    assert repack(tensors) == (tmp_path / "retrained.weights").read_bytes()

    assert "is one tensor in the method" in repack(copies(retrained.encode), status=1)
    # The untrained norms were equal, so the code has one copy of them.
    assert 'share "1.bias"' in repack(tensors | {"decode.1.bias": torch.ones(4)}, status=1)


class Logits(nn.Module):
    def __init__(self):
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        config = GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
        self.model = GPT2LMHeadModel(config)

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits


def test_the_shards_of_save_pretrained_fit_a_wrapped_model(export, repack, weights_of, tmp_path):
    ids, retrained = torch.tensor([[1, 2, 3]]), Logits()
    export(Logits(), ids)
    retrained.model.save_pretrained(tmp_path / "saved", max_shard_size=5000)
    assert len(list(tmp_path.glob("saved/*.safetensors"))) > 1
    assert repack("saved") == weights_of(retrained, ids)


class Quantized(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.Buffer(torch.randint(-100, 100, (16, 32), dtype=torch.int8))
        self.scales = nn.Buffer(torch.rand(16) + 1)
        self.zero_points = nn.Buffer(torch.randint(-20, 20, (16,)))

    def forward(self, x):
        ops, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
        x = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, 0.1, 0, *limits), 0.1, 0, *limits)
        weight = ops.dequantize_per_channel(self.levels, self.scales, self.zero_points, 0, *limits)
        return nn.functional.linear(x, weight)


def test_a_quantized_layer_gets_its_new_zero_points(export, ingot, repack, tmp_path):
    retrained, x = Quantized(), torch.ones(2, 32)
    ingot("compile", export(retrained, x))
    export(Quantized(), x)
    assert repack(copies(retrained)) == (tmp_path / "model.weights").read_bytes()
