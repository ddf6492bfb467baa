"""Ingot and its peers, each set up in its fastest ordinary way for one model and thread count."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .artifacts import NotRun
from .driving import Driver, build
from .models import Model
from .ncnn_files import ncnn_call
from .resident import onnxruntime_call, onnxruntime_session
from .timing import median_us


@dataclass
class Contender:
    outputs: Callable[[], list[Tensor]]  # Called once, before any turn.
    median_us: Callable[[float], float]  # Takes the seconds of a turn.
    close: Callable[[], None] = lambda: None


SetUp = Callable[[Model, int], Contender]


def _in_process(call: Callable[[], object]) -> Contender:
    return Contender(
        lambda: [torch.as_tensor(output) for output in tree_leaves(call())],
        partial(median_us, call),
    )


def ingot(model: Model, threads: int) -> Contender:
    driver = Driver(build(model.archive()), model.inputs, threads)
    return Contender(driver.start, driver.median_us, driver.close)


def eager(model: Model, threads: int) -> Contender:
    call = partial(model.module, *model.inputs)
    return Contender(lambda: model.expected, partial(median_us, call))


def torchscript(model: Model, threads: int) -> Contender:
    optimized = torch.jit.optimize_for_inference(torch.jit.load(model.torchscript_file()))
    call = partial(optimized.forward, *model.inputs)
    call()  # The executor profiles this call, and fuses during the one that is checked.
    return _in_process(call)


def nativert(model: Model, threads: int) -> Contender:
    runner = getattr(getattr(torch._C, "_nativert", None), "PyModelRunner", None)
    if runner is None or not hasattr(runner, "run_with_flat_inputs_and_outputs"):
        raise NotRun("this PyTorch does not have it")
    loaded = runner(str(model.archive()), "model")
    return _in_process(partial(loaded.run_with_flat_inputs_and_outputs, *model.inputs))


def aotinductor(model: Model, threads: int, may_compile: bool = True) -> Contender:
    package = model.aotinductor_package(threads, may_compile)
    from torch._inductor import aoti_load_package

    # The loader itself, without the wrapper that parses the pytree specification on every call.
    loader = aoti_load_package(str(package), run_single_threaded=True).loader
    return _in_process(partial(loader.run, list(model.inputs)))


def onnxruntime(model: Model, threads: int) -> Contender:
    import onnx

    file, fixed_sizes = model.onnx_file(), {}
    if model.is_resized:
        declared = onnx.load(file, load_external_data=False).graph.input
        for each, tensor in zip(declared, model.inputs, strict=True):
            for axis, size in zip(each.type.tensor_type.shape.dim, tensor.shape, strict=True):
                if axis.dim_param:
                    fixed_sizes[axis.dim_param] = size
    session = onnxruntime_session(file, threads, fixed_sizes)
    return _in_process(onnxruntime_call(session, [tensor.numpy() for tensor in model.inputs]))


def openvino(model: Model, threads: int) -> Contender:
    import openvino as ov

    core = ov.Core()
    try:
        graph = core.read_model(model.onnx_file())
    except RuntimeError as error:
        if "OpConversionFailure" not in str(error):
            raise
        raise NotRun("it cannot convert an operator of the model") from None
    if model.is_resized:
        graph.reshape({number: list(x.shape) for number, x in enumerate(model.inputs)})
    options = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would choose bfloat16 where the CPU has that.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # It shares the calling thread with the other peers.
    }
    compiled = core.compile_model(graph, "CPU", options)
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
        for layer in compiled.get_runtime_model().get_ops():
            if "avx512" in layer.get_rt_info()["primitiveType"].astype(str):
                raise RuntimeError(f"{layer.get_friendly_name()} uses AVX-512 despite the cap")
    request = compiled.create_infer_request()
    for number, tensor in enumerate(model.inputs):
        request.set_input_tensor(number, ov.Tensor(tensor.numpy()))
    call = partial(request.infer, share_outputs=True)
    return Contender(
        lambda: [torch.tensor(output) for output in call().to_tuple()], partial(median_us, call)
    )


def ncnn(model: Model, threads: int) -> Contender:
    import numpy as np

    call = ncnn_call(model.ncnn_file(), model.inputs, len(model.expected), threads)

    def outputs() -> list[Tensor]:
        pairs = zip(call(), model.expected, strict=True)
        return [torch.tensor(np.array(x)).view_as(y).to(y.dtype) for x, y in pairs]

    return Contender(outputs, partial(median_us, call))


PEERS: dict[str, SetUp] = {
    "eager": eager,
    "torchscript": torchscript,
    "nativert": nativert,
    "aotinductor": aotinductor,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "ncnn": ncnn,
}
