"""Models that take a padded batch of texts."""

import inspect
from typing import Any

import torch
import transformers
from tokenizers import normalizers
from torch import Tensor, nn
from torch.export import Dim

from ingot._archive import Archive
from ingot._errors import ExportError
from ingot._export import export
from ingot._model import Model
from ingot._traces import Attributes
from ingot.hub._pooling import Pooling
from ingot.hub._source import Source
from ingot.hub._task import LONG_TEXT_TOKENS, TEXTS, Task, labels_of, require_close


class _Encoder(nn.Module):
    def __init__(self, model: Any, pooling: Pooling | None) -> None:
        super().__init__()
        self.model, self.pooling = model, pooling

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        # A decoder's head tells the last token by the padding's number, and not by the mask.
        padding = getattr(self.model.config, "pad_token_id", None)
        if padding is not None and padding >= 0:
            input_ids = input_ids.masked_fill(attention_mask == 0, padding)
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        result = self.model(input_ids=input_ids, attention_mask=attention_mask, **types)[0]
        return result if self.pooling is None else self.pooling(result, attention_mask)


class _TextTask(Task):
    takes_pairs = False

    def __init__(
        self, source: Source, model: Any, pooling: Pooling | None = None, usual: int | None = None
    ) -> None:
        """`usual` is the most tokens, if the tokenizer does not decide that."""
        model.config.use_cache = False
        self.model, self.module = model, _Encoder(model, pooling).eval()
        self.processor, self.notes = source.tokenizer(), source.notes
        self.processor.pad_token = self.processor.pad_token or self.processor.eos_token
        usual = min(usual or self.processor.model_max_length, 8192)
        self.longest = source.length_limit(model, usual)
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
        inputs = self._tokenize(TEXTS[:2])

        def export_with(*sizes: Any) -> Archive:
            return export(self.module, inputs, dynamic_shapes=[sizes] * len(inputs), check=False)

        try:
            return export_with(Dim("batch", min=1), Dim("length", min=1, max=self.longest))
        except torch._dynamo.exc.UserError:
            # A named size must take its whole range. These let a model refuse some, when called.
            archive = export_with(Dim.DYNAMIC, Dim.DYNAMIC(max=self.longest))
        archive.size_names["forward"] = [(0, 0, "batch"), (0, 1, "length")]
        program = archive.programs["forward"]
        length = program.graph.find_nodes(op="placeholder")[-1].meta["val"].shape[1]
        if not isinstance(length, torch.SymInt):
            raise ExportError("PyTorch can export the model for only one length of text")
        most = int(program.range_constraints[length.node.expr].upper)
        if most < self.longest:
            self.longest = most
            self.notes.append(f"texts can have {most} tokens, as longer ones take other code")
        return archive

    def verify(self, compiled: Model) -> float:
        batch = self._tokenize(TEXTS, TEXTS[::-1])
        alone = self._tokenize((" ".join(TEXTS * (LONG_TEXT_TOKENS // 30)),))
        return max(self._compare(compiled, inputs) for inputs in (batch, alone))

    def _compare(self, compiled: Model, inputs: list[Tensor]) -> float:
        with Attributes(self.module):  # Some models change for good to suit a text.
            return require_close(compiled(*inputs), self.module(*inputs))

    def settings(self) -> dict[str, Any]:
        return {}


class Embedding(_TextTask):
    main = "embedding"

    def __init__(self, source: Source) -> None:
        kind = transformers.AutoModel
        if source.config.is_encoder_decoder or source.architecture.endswith("EncoderModel"):
            kind = transformers.AutoModelForTextEncoding
        settings = source.read_json("sentence_bert_config.json") or {}
        model = source.load(kind, unused="pooler")
        super().__init__(source, model, Pooling(source), settings.get("max_seq_length"))
        if settings.get("do_lower_case"):
            tokenizer = self.processor.backend_tokenizer
            steps = normalizers.Lowercase(), tokenizer.normalizer
            tokenizer.normalizer = normalizers.Sequence(
                [each for each in steps if each is not None]
            )
            self.example = self._tokenize(TEXTS[:1])[0][0]
        prompts = source.read_json("config_sentence_transformers.json") or {}
        if prompt := (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")):
            source.notes.append(f"put {prompt!r} before each text, as Sentence Transformers does")


class TextClassification(_TextTask):
    """A reranker is one with a single label."""

    main = "text_classification"
    takes_pairs = True

    def __init__(self, source: Source) -> None:
        model = source.load(transformers.AutoModelForSequenceClassification)
        super().__init__(source, model)
        if getattr(model.config, "pad_token_id", 0) is None:  # It would then take no batch.
            model.config.pad_token_id = self.processor.pad_token_id
            source.notes.append(f"a text's last {self.processor.pad_token} counts as padding")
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
