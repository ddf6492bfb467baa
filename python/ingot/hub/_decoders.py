"""Models that generate tokens."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim

from ingot._archive import Archive
from ingot._export import export
from ingot._model import Model
from ingot.hub._caches import Decoder, SoundToText, Suppression, TextToText
from ingot.hub._source import Source
from ingot.hub._task import LONG_TEXT_TOKENS, TEXTS, Task, require_close

LONGEST_CALL = 512
CHECKED_STEPS = 12
# Settings of `generate` that ingot/generation.h lacks, with the values at which they do nothing.
_OTHER_RULES = {
    "num_beams": 1,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "do_sample": False,
    "sequence_bias": [],
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "stop_strings": [],
    "watermarking_config": None,
    "return_timestamps": False,
}


class _Generation(Task):
    def __init__(self, source: Source, model: Any, usual_slots: int, prompt: list[int]) -> None:
        """`prompt` is what every output starts with, if anything."""
        self.model, self.prompt = model, prompt
        self.slots = source.length_limit(model, usual_slots)
        rules = model.generation_config
        stops = rules.eos_token_id
        self.stops = [stops] if isinstance(stops, int) else list(stops or ())
        words = rules.bad_words_ids or []
        banned = (word[0] for word in words if len(word) == 1 and word[0] not in self.stops)
        never, not_first = [*(rules.suppress_tokens or ()), *banned], rules.begin_suppress_tokens
        size = model.get_output_embeddings().weight.shape[0]
        self.suppression = Suppression(
            size, never, not_first if prompt and not_first else [], len(prompt)
        )
        lacking = [
            key for key, off in _OTHER_RULES.items() if getattr(rules, key, None) not in (None, off)
        ]
        lacking += ["bad_words_ids"] * any(len(word) > 1 for word in words)
        lacking += ["begin_suppress_tokens"] * bool(not_first and not prompt)
        if lacking:
            source.notes.append(
                f"main.cpp takes the likeliest token, without the model's {', '.join(lacking)}"
            )

    def _step(self) -> tuple[tuple[Tensor, Tensor], Any]:
        """Inputs to export with, and their dynamic shapes."""
        count = Dim("count", min=1, max=min(self.slots, LONGEST_CALL))
        return (torch.tensor([[1, 2, 3]]), torch.arange(3)), ({1: count}, {0: count})

    def _follow(
        self, step: Callable[..., Tensor], prompt: list[int], original: Callable[[Tensor], Any]
    ) -> float:
        """Generates with the cache, and compares each step with the original, which has none."""
        prompt = prompt[: min(self.slots // 2, LONG_TEXT_TOKENS)]
        tokens, scores, done = list(prompt), [], 0
        for _ in range(min(CHECKED_STEPS, self.slots - len(prompt))):
            for positions in torch.arange(done, len(tokens)).split(LONGEST_CALL):
                last = step(torch.tensor([tokens])[:, positions], positions)
            scores.append(last)
            done = len(tokens)
            tokens.append(int(scores[-1].argmax()))
        logits = original(torch.tensor([tokens[:-1]])).logits[0]
        wanted = [
            self.suppression(logits[position], torch.tensor(position))
            for position in range(len(prompt) - 1, len(logits))
        ]
        return require_close(torch.stack(scores), torch.stack(wanted))

    def settings(self) -> dict[str, Any]:
        return {
            "PROMPT": self.prompt,
            "STOP_TOKENS": self.stops,
            "CACHE_SLOTS": self.slots,
            "LONGEST_CALL": min(self.slots, LONGEST_CALL),
        }


class Continuation(_Generation):
    main = "text_generation"

    def __init__(self, source: Source) -> None:
        super().__init__(source, source.load(transformers.AutoModelForCausalLM), 4096, [])
        self.processor = source.tokenizer()
        self.example = torch.tensor(self.processor.encode(TEXTS[0])[: self.slots // 2])

    def export(self) -> Archive:
        inputs, shapes = self._step()

        def export_with(gives_positions: bool) -> Archive:
            module = Decoder(self.model, self.slots, self.suppression, gives_positions).eval()
            return export(module, inputs, dynamic_shapes=shapes, check=False)

        # Without a mask, attention has less to read. PyTorch prints a graph when it gives up.
        with (
            contextlib.suppress(RuntimeError, TypeError),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return export_with(gives_positions=False)
        return export_with(gives_positions=True)

    def verify(self, compiled: Model) -> float:
        return max(
            self._follow(compiled, ids, lambda ids: self.model(ids, use_cache=False))
            for ids in (self.processor.encode(" ".join(TEXTS)) * 99, self.example.tolist())
        )


class _Conditioned(_Generation):
    def _export(self, module: torch.nn.Module, source: Tensor, source_shape: Any) -> Archive:
        inputs, shapes = self._step()
        return export(
            module.eval(),
            {"encode": source, "decode": inputs},
            dynamic_shapes={"encode": (source_shape,), "decode": shapes},
            methods=True,
            check=False,
        )

    def _compare(self, compiled: Model, given: Tensor, original_input: Tensor) -> float:
        compiled.encode(given)
        return self._follow(
            compiled.decode,
            self.prompt,
            lambda ids: self.model(original_input, decoder_input_ids=ids, use_cache=False),
        )


class Translation(_Conditioned):
    main = "text_to_text"

    def __init__(self, source: Source) -> None:
        model = source.load(transformers.AutoModelForSeq2SeqLM)
        rules = model.generation_config
        start = rules.decoder_start_token_id
        prompt = [rules.bos_token_id if start is None else start, rules.forced_bos_token_id]
        super().__init__(source, model, 1024, [token for token in prompt if token is not None])
        self.processor = source.tokenizer()
        self.example = self._tokenize(f"translate English to German: {TEXTS[2]}")[0]

    def _tokenize(self, text: str) -> Tensor:
        return torch.tensor([self.processor.encode(text, truncation=True, max_length=self.slots)])

    def export(self) -> Archive:
        sample = self.example[None, :5]
        module = TextToText(self.model, sample, self.slots, self.slots, self.suppression)
        return self._export(module, sample, {1: Dim("length", min=1, max=self.slots)})

    def verify(self, compiled: Model) -> float:
        # The shorter text must see nothing of the longer one before it.
        texts = self._tokenize(" ".join(TEXTS * 4)), self.example[None]
        return max(self._compare(compiled, text, text) for text in texts)


class Transcription(_Conditioned):
    main = "transcription"

    def __init__(self, source: Source) -> None:
        model = source.load(transformers.WhisperForConditionalGeneration)
        rules = model.generation_config
        self.processor = transformers.WhisperProcessor.from_pretrained(source.name)
        self.extractor = self.processor.feature_extractor
        seconds = torch.arange(3 * self.extractor.sampling_rate) / self.extractor.sampling_rate
        self.example = 0.3 * torch.sin(2000 * seconds + 900 * seconds**2) * torch.sin(9 * seconds)
        self.features = self.extractor(
            self.example.numpy(), sampling_rate=self.extractor.sampling_rate, return_tensors="pt"
        )["input_features"]
        # Several settings can name the language and the task, and `generate` knows which prevails.
        first = model.generate(
            self.features, max_new_tokens=1, return_timestamps=False, return_dict_in_generate=True
        )
        super().__init__(source, model, 448, first["sequences"][0, :-1].tolist())
        forced = getattr(rules, "forced_decoder_ids", None) or getattr(
            model.config, "forced_decoder_ids", None
        )
        is_forced = not getattr(rules, "task", None) and dict(forced or ()).get(1) is not None
        self.languages = [0, 0]
        if hasattr(rules, "lang_to_id") and not (is_forced or getattr(rules, "language", None)):
            self.languages = [min(rules.lang_to_id.values()), max(rules.lang_to_id.values()) + 1]

    def export(self) -> Archive:
        module = SoundToText(self.model, self.extractor, self.slots, self.suppression)
        samples = Dim("samples", min=1, max=self.extractor.n_samples)
        return self._export(module, self.example[:1000], {0: samples})

    def verify(self, compiled: Model) -> float:
        return self._compare(compiled, self.example, self.features)

    def settings(self) -> dict[str, Any]:
        first, end = self.languages
        return super().settings() | {"FIRST_LANGUAGE": first, "END_OF_LANGUAGES": end}
