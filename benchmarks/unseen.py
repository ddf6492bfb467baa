"""Five architectures of tests/conformance/cases/zoo.py at full size. Tune nothing on them."""

from collections.abc import Callable

import torch

from .workloads import FirstOutput, Workload, _image_model


def _text_model(kind: str, **options: object) -> Workload:
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(kind, **options))
    inputs = torch.randint(30_000, (1, 128)), (torch.arange(128) < 120).long()[None]
    return FirstOutput(model, "input_ids", "attention_mask"), inputs


UNSEEN: dict[str, Callable[[], Workload]] = {
    "densenet121": lambda: _image_model("densenet121"),
    "efficientnet_b0": lambda: _image_model("efficientnet_b0"),
    "swin_t": lambda: _image_model("swin_t"),
    "distilbert": lambda: _text_model("distilbert"),
    "gpt2": lambda: _text_model("gpt2", use_cache=False),
}


def build(name: str) -> Workload:
    torch.manual_seed(0)
    model, inputs = UNSEEN[name]()
    return model.eval(), inputs
