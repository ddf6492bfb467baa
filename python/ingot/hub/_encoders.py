"""Models that take a padded batch of texts."""

import inspect
from typing import Any

import transformers
from torch import Tensor, nn
from torch.export import Dim

from ingot._archive import Archive
from ingot._export import export
from ingot._model import Model
from ingot.hub._pooling import Pooling
from ingot.hub._source import Source
from ingot.hub._task import TEXTS, Task, labels_of, require_close


class _Encoder(nn.Module):
    def __init__(self, model: Any, pooling: Pooling | None) -> None:
        super().__init__()
        self.model, self.pooling = model, pooling

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        result = self.model(input_ids=input_ids, attention_mask=attention_mask, **types)[0]
        return result if self.pooling is None else self.pooling(result, attention_mask)


class _TextTask(Task):
    takes_pairs = False

    def __init__(self, source: Source, model: Any, pooling: Pooling | None = None) -> None:
        model.config.use_cache = False
        self.module = _Encoder(model, pooling).eval()
        self.processor = source.tokenizer()
        self.processor.pad_token = self.processor.pad_token or self.processor.eos_token
        self.longest = source.length_limit(model, min(self.processor.model_max_length, 8192))
        self.inputs = ["input_ids", "attention_mask"]
        if self.takes_pairs and "token_type_ids" in self.processor.model_input_names:
            self.inputs += {"token_type_ids"} & inspect.signature(model.forward).parameters.keys()
        self.example = self._tokenize(TEXTS[:1], TEXTS[2:])[0][0]

    def _tokenize(self, texts: tuple[str, ...], others: tuple[str, ...] = ()) -> list[Tensor]:
        batch = self.processor(
            list(texts),
            list(others) if others and self.takes_pairs else None,
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self.longest,
            return_attention_mask=True,
            return_tensors="pt",
        )
        return [batch[name] for name in self.inputs]

    def export(self) -> Archive:
        sizes = Dim("batch", min=1), Dim("length", min=1, max=self.longest)
        inputs = self._tokenize(TEXTS[:2])
        return export(self.module, inputs, dynamic_shapes=[sizes] * len(inputs), check=False)

    def verify(self, compiled: Model) -> float:
        batch = self._tokenize(TEXTS, TEXTS[::-1])
        alone = self._tokenize((" ".join(TEXTS * 4),))
        return max(self._compare(compiled, inputs) for inputs in (batch, alone))

    def _compare(self, compiled: Model, inputs: list[Tensor]) -> float:
        return require_close(compiled(*inputs), self.module(*inputs))

    def settings(self) -> dict[str, Any]:
        return {}


class Embedding(_TextTask):
    main = "embedding"

    def __init__(self, source: Source) -> None:
        kind = transformers.AutoModel
        if source.config.is_encoder_decoder or source.architecture.endswith("EncoderModel"):
            kind = transformers.AutoModelForTextEncoding
        super().__init__(source, source.load(kind, unused="pooler"), Pooling(source))


class TextClassification(_TextTask):
    """A reranker is one with a single label."""

    main = "text_classification"
    takes_pairs = True

    def __init__(self, source: Source) -> None:
        model = source.load(transformers.AutoModelForSequenceClassification)
        super().__init__(source, model)
        self.labels = labels_of(model)

    def settings(self) -> dict[str, Any]:
        types = ", {types.data(), shape}" if "token_type_ids" in self.inputs else ""
        separator = self.processor.sep_token_id
        return {"TYPES": types, "SEPARATOR": -1 if separator is None else separator}


class TokenClassification(_TextTask):
    main = "token_classification"

    def __init__(self, source: Source) -> None:
        model = source.load(transformers.AutoModelForTokenClassification)
        super().__init__(source, model)
        self.labels = labels_of(model)
