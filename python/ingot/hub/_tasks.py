"""Tells from a model's files what it is for."""

from collections.abc import Callable

from transformers.models.auto import modeling_auto as auto

from ingot._errors import ExportError
from ingot.hub._decoders import Continuation, Transcription, Translation
from ingot.hub._encoders import Embedding, TextClassification, TokenClassification
from ingot.hub._images import ImageClassification
from ingot.hub._source import Source
from ingot.hub._task import Task

TASKS: dict[str, Callable[[Source], Task]] = {
    "embedding": Embedding,
    "text-classification": TextClassification,
    "token-classification": TokenClassification,
    "text-generation": Continuation,
    "text-to-text": Translation,
    "transcription": Transcription,
    "image-classification": ImageClassification,
}


def task_of(source: Source) -> str:
    kind, name = source.config.model_type, source.architecture

    def is_in(table: dict[str, str | tuple[str, ...]]) -> bool:
        names = table.get(kind, ())
        return name in ((names,) if isinstance(names, str) else names)

    if kind == "whisper" and name.endswith("ForConditionalGeneration"):
        return "transcription"
    if kind == "timm_wrapper" or is_in(auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES):
        return "image-classification"
    if is_in(auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES):
        return "text-classification"
    if source.path("modules.json") or name.endswith("EncoderModel"):  # Of Sentence Transformers.
        return "embedding"
    if is_in(auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES):
        return "token-classification"
    if is_in(auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES):
        return "text-to-text"
    if is_in(auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES):
        return "text-generation"
    is_for_text = kind in auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
    if is_for_text and (
        is_in(auto.MODEL_MAPPING_NAMES) or is_in(auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES)
    ):
        return "embedding"
    raise ExportError(
        f"{name} is not supported, as it is for none of these tasks: {', '.join(TASKS)}. "
        "Give --task if it is, or export it yourself with ingot.export"
    )
