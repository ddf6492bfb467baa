"""The contenders at reduced precision, which give a vector for each of a model's samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor

from .contenders import Contender
from .driving import Build, Driver, build
from .models import Inputs
from .pretrained import CHECKPOINTS, Classifier, Encoder, Pretrained
from .resident import onnxruntime_call, onnxruntime_session
from .timing import median_us

# A contender is timed unless its cosine is below zero. The table gives that beside its time.
TOLERANCE = 1.0

Entrants = dict[str, Callable[[Pretrained, int], Contender]]


def cosine_distance(got: list[Tensor], want: list[Tensor]) -> float:
    """Of the worst pair."""
    return 1 - float(torch.cosine_similarity(torch.stack(got), torch.stack(want)).min())


def _ingot(built: Build, model: Pretrained, threads: int) -> Contender:
    def first_output(inputs: Inputs) -> Tensor:
        once = Driver(built, inputs, threads)
        output = once.start()[0]
        once.close()
        return output

    driver = Driver(built, model.inputs, threads)

    def outputs() -> list[Tensor]:
        driver.start()
        return model.vectors(first_output)

    return Contender(outputs, driver.median_us, driver.close)


def _ingot_with(*flags: str) -> Callable[[Pretrained, int], Contender]:
    return lambda model, threads: _ingot(build(model.archive(), *flags), model, threads)


def _onnxruntime(model: Encoder | Classifier, threads: int) -> Contender:
    session = onnxruntime_session(model.int8_onnx_file(), threads, {})

    def call(inputs: Inputs) -> Callable[[], list[object]]:
        return onnxruntime_call(session, [tensor.numpy() for tensor in inputs])

    return Contender(
        lambda: model.vectors(lambda inputs: torch.as_tensor(call(inputs)()[0])),
        partial(median_us, call(model.inputs)),
    )


def _ctranslate2(model: Encoder, threads: int) -> Contender:
    """It is given the real tokens alone, as its interface has no padding."""
    import ctranslate2

    folder = str(model.ctranslate2_folder())
    encoder = ctranslate2.Encoder(folder, compute_type="int8", intra_threads=threads)

    def call(inputs: Inputs) -> Callable[[], Any]:
        return partial(encoder.forward_batch, [inputs[0][inputs[1].bool()].tolist()])

    def states(inputs: Inputs) -> Tensor:
        real = torch.tensor(numpy.array(call(inputs)().last_hidden_state))
        return torch.nn.functional.pad(real, (0, 0, 0, inputs[0].shape[1] - real.shape[1]))

    return Contender(lambda: model.vectors(states), partial(median_us, call(model.inputs)))


def entry(name: str) -> tuple[Pretrained, Entrants]:
    """The model and those who race on it."""
    ours: Entrants = {
        "ingot": _ingot_with(),
        "ingot_bf16": _ingot_with("--precision", "bf16"),
        "ingot_int8": _ingot_with("--precision", "int8"),
    }
    if CHECKPOINTS[name].startswith("timm/"):
        classifier = Classifier(name)
        calibration = "--calibrate", *classifier.calibration_files()
        return classifier, ours | {
            "ingot_calibrated": _ingot_with("--precision", "int8", *calibration),
            "ingot_pt2e": lambda _, count: _ingot(
                build(classifier.pt2e_archive()), classifier, count
            ),
            "onnxruntime_static": lambda _, count: _onnxruntime(classifier, count),
        }
    encoder = Encoder(name)
    return encoder, ours | {
        "onnxruntime_dynamic": lambda _, count: _onnxruntime(encoder, count),
        "ctranslate2": lambda _, count: _ctranslate2(encoder, count),
    }
