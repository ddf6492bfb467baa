"""Five workloads with pretrained weights and real inputs, and their quantized forms."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from .artifacts import cached, cpu_field
from .models import Inputs, Model
from .workloads import FirstOutput

CHECKPOINTS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenet_v3": "timm/mobilenetv3_large_100.ra_in1k",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert_base": "google-bert/bert-base-uncased",
}
# As in workloads.py.
LENGTH, REAL_TOKENS = 128, 120
# scikit-image ships these.
TEST_PHOTOS = "chelsea.png", "coffee.png", "astronaut.png", "camera.png"
CALIBRATION_PHOTOS = "motorcycle_left.png", "rocket.jpg", "ihc.png", "brick.png", "coins.png"


class Pretrained(Model):
    """Is timed on its first sample, and judged by a vector for each of them."""

    def __init__(self, name: str, module: torch.nn.Module, samples: Sequence[Inputs]) -> None:
        super().__init__(name, (module.eval(), samples[0]))
        self.samples = samples
        self.variant = (CHECKPOINTS[name],)

    def vector(self, inputs: Inputs, output: Tensor) -> Tensor:
        raise NotImplementedError

    def vectors(self, first_output: Callable[[Inputs], Tensor]) -> list[Tensor]:
        return [self.vector(inputs, first_output(inputs)) for inputs in self.samples]

    @cached_property
    def expected(self) -> list[Tensor]:
        return self.vectors(lambda inputs: self.module(*inputs))

    def _quantized_onnx(self, quantize: Callable[..., None], *key: object) -> Path:
        # On x86 without VNNI its sums saturate, unless the weights have only 7 bits.
        flags = cpu_field("flags")
        options = dict(per_channel=True, reduce_range="avx2" in flags and "vnni" not in flags)

        def make(path: Path) -> None:
            import onnx
            from onnxruntime.quantization import quant_pre_process

            # It loses track of weights that lie in a file of their own.
            prepared = path.with_name("prepared.onnx")
            onnx.save(onnx.load(self.onnx_file()), prepared)
            quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
            quantize(prepared, path, **options)
            prepared.unlink()

        key = version("onnxruntime"), self.variant, options, *key
        return cached(f"{self.name}.int8.onnx", make, *key)


class Encoder(Pretrained):
    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoTokenizer

        sentences = Path(__file__).with_name("sentences.txt").read_text().splitlines()
        tokenizer = AutoTokenizer.from_pretrained(CHECKPOINTS[name])
        samples = []
        for text in " ".join(sentences), *sentences:
            tokens = tokenizer([text], truncation=True, max_length=REAL_TOKENS)
            padded = tokenizer.pad(tokens, "max_length", LENGTH, return_tensors="pt")
            samples.append((padded.input_ids, padded.attention_mask))
        encoder = AutoModel.from_pretrained(CHECKPOINTS[name], add_pooling_layer=False)
        super().__init__(name, FirstOutput(encoder, "input_ids", "attention_mask"), samples)

    def vector(self, inputs: Inputs, output: Tensor) -> Tensor:
        """The sentence's embedding: the mean of its real tokens."""
        return output[inputs[1].bool()].mean(0)

    def int8_onnx_file(self) -> Path:
        from onnxruntime.quantization import quantize_dynamic

        return self._quantized_onnx(quantize_dynamic)

    def ctranslate2_folder(self) -> Path:
        def make(path: Path) -> None:
            from ctranslate2.converters import TransformersConverter

            TransformersConverter(CHECKPOINTS[self.name]).convert(str(path), quantization="int8")

        return cached(f"{self.name}.ctranslate2", make, version("ctranslate2"), self.variant)


def _photos(names: Sequence[str]) -> list[Inputs]:
    from PIL import Image
    from torchvision.transforms._presets import ImageClassification

    folder = Path(str(distribution("scikit-image").locate_file("skimage/data")))
    prepare = ImageClassification(crop_size=224)
    return [
        (prepare(Image.open(folder / name).convert("RGB"))[None].contiguous(),) for name in names
    ]


class Classifier(Pretrained):
    def __init__(self, name: str) -> None:
        import timm

        module = timm.create_model(CHECKPOINTS[name], pretrained=True)
        super().__init__(name, module, _photos(TEST_PHOTOS))

    def vector(self, inputs: Inputs, output: Tensor) -> Tensor:
        """What the logits have in common means nothing, and would flatter a cosine."""
        return output[0] - output.mean()

    def calibration_files(self) -> list[str]:
        return [
            str(cached(f"{name}.safetensors", partial(save_file, {"0": photo})))
            for name, (photo,) in zip(CALIBRATION_PHOTOS, _photos(CALIBRATION_PHOTOS), strict=True)
        ]

    def int8_onnx_file(self) -> Path:
        from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

        class Photos:
            def __init__(self) -> None:
                self.feeds = ({"x": photo.numpy()} for (photo,) in _photos(CALIBRATION_PHOTOS))

            def get_next(self) -> dict[str, Any] | None:
                return next(self.feeds, None)

        # Unsigned activations with signed weights are what VNNI multiplies.
        quantize = partial(
            quantize_static,
            calibration_data_reader=Photos(),
            quant_format=QuantFormat.QDQ,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )
        return self._quantized_onnx(quantize, CALIBRATION_PHOTOS)

    def pt2e_archive(self) -> Path:
        def make(path: Path) -> None:
            from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
            from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

            quantizer = x86.X86InductorQuantizer()
            quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
            # The quantizer tells the calls of one ReLU module apart only in a strict export.
            program = torch.export.export(copy.deepcopy(self.module), self.inputs, strict=True)
            graph = program.module()
            observed = prepare_pt2e(graph, quantizer)
            for inputs in _photos(CALIBRATION_PHOTOS):
                observed(*inputs)
            torch.export.save(torch.export.export(convert_pt2e(observed), self.inputs), path)

        key = version("torchao"), self.variant, CALIBRATION_PHOTOS
        return cached(f"{self.name}_pt2e.pt2", make, *key)
