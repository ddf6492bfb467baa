"""The contenders at reduced precision, which give a vector for each of a model's samples."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .contenders import Contender
from .driving import Build, Driver, build
from .models import Inputs
from .pretrained import Classifier, Encoder, Pretrained
from .resident import onnxruntime_call, onnxruntime_session
from .timing import median_us

# A cosine below 0.8 is no longer rounding, and such a contender is not timed.
TOLERANCE = 0.2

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


def entry(name: str) -> tuple[Pretrained, Entrants]:
    """The model and those who race on it."""
    floats: Entrants = {"ingot": _ingot_with(), "ingot_bf16": _ingot_with("--precision", "bf16")}
    if name == "resnet50":
        classifier = Classifier(name)
        return classifier, floats | {
            "ingot_pt2e": lambda _, count: _ingot(
                build(classifier.pt2e_archive()), classifier, count
            ),
            "onnxruntime_static": lambda _, count: _onnxruntime(classifier, count),
        }
    encoder = Encoder(name)
    return encoder, floats | {
        "ingot_int8": _ingot_with("--precision", "int8"),
        "onnxruntime_dynamic": lambda _, count: _onnxruntime(encoder, count),
    }
