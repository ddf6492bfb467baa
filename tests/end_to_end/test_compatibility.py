"""Released programs and weights files work with the code that is generated today."""

import json
import struct
from pathlib import Path

import pytest
import torch

from conformance.comparison import LAYER_ERRORS, relative_error
from end_to_end.released import models

RELEASED = Path(__file__).with_name("released")
ARCHIVE = Path(__file__).parents[1] / "archives" / "torch-2.13" / "conv_tied.pt2"
IDENTITY = 0xD2B80B9FB5DD6F89
FORMATS = sorted(RELEASED.glob("format_*"))


def test_a_released_program_runs_on_a_released_weights_file(build_program, ingot, tmp_path):
    program = build_program((RELEASED / "program.cpp.in").read_text(), conv_tied=ARCHIVE)
    call = json.loads(ARCHIVE.with_suffix(".expected.json").read_text())
    image = " ".join(map(str, call["inputs"][0]["values"]))
    old = RELEASED / "format_1" / "conv_tied.weights"
    assert "ingot repack MODEL.pt2 --weights OLD.weights" in program.run(old, status=1).stdout
    ingot("repack", ARCHIVE, "--weights", old, "-o", "new.weights")
    for weights in tmp_path / "new.weights", program.weights["conv_tied"]:
        scores = [float(line) for line in program.run(weights, input=image).stdout.split()]
        assert scores == pytest.approx(call["outputs"][0]["values"], abs=1e-5)


def test_the_identity_of_a_model_never_changes(ingot, tmp_path):
    for options in (), ("--target=cuda", "--precision=fp16", "--no-folding"):
        ingot("repack", ARCHIVE, *options, "-o", "model.weights")
        assert struct.unpack_from("<Q", (tmp_path / "model.weights").read_bytes(), 40) == (
            IDENTITY,
        )


@pytest.fixture(scope="module")
def archive_of(tmp_path_factory):
    """archive_of(kind, training) is saved once. The kept files have the values of training 1."""
    folder = tmp_path_factory.mktemp("released")

    def archive_of(kind, training=0):
        path = folder / f"{kind.__name__}{training}.pt2"
        return path if path.exists() else models.save(kind, training, path)

    return archive_of


def precisions_in(options):
    return [option.partition("=")[2] for option in options if "precision" in option]


def data_of(path):
    contents = path.read_bytes()
    version, _, _, start = struct.unpack_from("<IIQQ", contents, 8)
    return contents[start : None if version == 1 else -8]


@pytest.mark.parametrize("name", models.FILES)
def test_a_migrated_file_keeps_every_value(archive_of, ingot, tmp_path, name):
    kind, options = models.FILES[name]
    # Layers this small are only narrow if they are named.
    options = [*(f"--keep=*={each}" for each in precisions_in(options)), *options]
    for folder in FORMATS:
        old = folder / f"{name}.weights"
        ingot("repack", archive_of(kind), *options, "--weights", old, "-o", "new.weights")
        new = data_of(tmp_path / "new.weights")
        blocks = [data_of(old)[at : at + 64] for at in range(0, len(data_of(old)), 64)]
        # Transposed convolutions and tied embeddings are in another order than in format 1.
        moved = b"".join(block for block in blocks if block not in new)
        assert len(moved) <= 2048
        assert all(moved[at : at + 4] in new for at in range(0, len(moved), 4))
    ingot("repack", archive_of(kind), *options, "--weights", "new.weights", "-o", "again.weights")
    assert data_of(tmp_path / "again.weights") == new


@pytest.mark.parametrize("name", models.FILES)
def test_a_file_converts_to_another_layout(archive_of, run_model, name):
    """Whatever its options were, it runs in code that has none of them, and no Winograd."""
    kind, options = models.FILES[name]
    precisions = precisions_in(options)
    module = models.trained(kind, 1)
    calls = [kind.inputs()] * 2
    wanted = [module(*call) for call in calls]
    # That keeps the projections apart, as they are in the file.
    kept = [option for option in options if name == "decoder_kept"]
    for folder in FORMATS:
        weights = f"--weights={folder / name}.weights"
        results = run_model(archive_of(kind), *calls, options=[weights, "--no-winograd", *kept])
        for got, want in zip(results, wanted, strict=True):
            assert relative_error(got["0"], want) < (
                2 * LAYER_ERRORS[precisions[0]] if precisions else 1e-5
            )


@pytest.mark.parametrize("name", ["decoder_int4", "decoder_bf16", "convolutions_int8"])
def test_layers_that_are_now_wide_get_the_values_of_the_file(archive_of, ingot, run_model, name):
    kind, options = models.FILES[name]
    old = FORMATS[0] / f"{name}.weights"
    ingot("repack", archive_of(kind), *options, "--weights", old, "-o", "new.weights")
    call = kind.inputs()
    [before], [after] = (
        run_model(archive_of(kind), call, options=["--weights", file])
        for file in (old, "new.weights")
    )
    assert relative_error(after["0"], before["0"]) < 1e-5


def test_a_file_that_does_not_fit_is_refused(archive_of, ingot, tmp_path):
    decoder, folder = archive_of(models.Decoder), RELEASED / "format_1"
    ingot("repack", archive_of(models.Strip), "-o", "strip.weights")
    ingot("repack", decoder, "-o", "decoder.weights")
    for name, source in ("flipped", tmp_path), ("short", folder):
        contents = bytearray((source / "decoder.weights").read_bytes())
        contents[5000] ^= 1
        (tmp_path / name).write_bytes(contents[: -64 if name == "short" else None])
    for cause, archive, old, *options in (
        ("which this model lacks", decoder, folder / "strip.weights"),
        ("it is for another model", decoder, "strip.weights"),
        ("do not match its checksum", decoder, "flipped"),
        ("truncated", decoder, "short"),
        (
            "the options that it was made with",
            archive_of(models.Convolutions),
            folder / "convolutions.weights",
            "--no-folding",
        ),
    ):
        done = ingot("repack", archive, *options, "--weights", old, "-o", "new.weights", status=1)
        assert cause in done.stderr
        assert not (tmp_path / "new.weights").exists()


def test_an_infinite_scale_is_not_folded(export, ingot):
    layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    layers[1].weight.data[0] = torch.inf
    message = ingot("compile", export(layers, torch.ones(3, 2)), status=1).stderr
    assert "1.weight" in message
    assert "--no-folding" in message
