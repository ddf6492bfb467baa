"""Wraps Transformers' decoders, so that their keys and values are state of a fixed size."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import cache_utils
from transformers.modeling_outputs import BaseModelOutput

from ingot._errors import ExportError


class _Slots(nn.Module):
    """The keys and values of one layer."""

    def __init__(self, sample: Any, count: int) -> None:
        super().__init__()
        self.keys, self.values = (
            nn.Buffer(torch.zeros(*rows.shape[:2], count, rows.shape[3]))
            for rows in (sample.keys, sample.values)
        )


class _Layer(cache_utils.StaticLayer):  # type: ignore[misc]
    """Shows Transformers those slots for one call, with so many of them filled."""

    def __init__(self, slots: Any, filled: Tensor | int) -> None:
        super().__init__(slots.keys.shape[2])
        self.keys, self.values, self.is_initialized = slots.keys, slots.values, True
        self.cumulative_length = filled

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        positions = torch.arange(keys.shape[2]) + self.cumulative_length
        self.keys.index_copy_(2, positions, keys)
        self.values.index_copy_(2, positions, values)
        return self.keys, self.values


def _slots_like(cache: Any, count: int) -> nn.ModuleList:
    plain = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
    layers = getattr(cache, "layers", None)
    if not layers or any(type(layer) not in plain for layer in layers):
        raise ExportError("a decoder whose cache is not just keys and values is not supported")
    return nn.ModuleList(_Slots(layer, count) for layer in layers if layer.is_initialized)


def _cache(layers: nn.ModuleList, filled: Tensor | int) -> Any:
    return cache_utils.Cache(layers=[_Layer(slots, filled) for slots in layers])


class Suppression(nn.Module):
    """Rules out some tokens, and some more as the first after a prompt of a known length."""

    def __init__(self, size: int, never: list[int], not_first: list[int], prompt: int) -> None:
        super().__init__()
        self.first_position = prompt - 1
        self.never, self.not_first = (self._penalty(size, each) for each in (never, not_first))

    @staticmethod
    def _penalty(size: int, tokens: Iterable[int]) -> Tensor | None:
        known = torch.tensor([token for token in tokens if 0 <= token < size], dtype=torch.long)
        return nn.Buffer(torch.zeros(size).index_fill(0, known, -torch.inf)) if len(known) else None

    def forward(self, scores: Tensor, position: Tensor) -> Tensor:
        if self.never is not None:
            scores = scores + self.never
        if self.not_first is not None:
            scores = scores + torch.where(position == self.first_position, self.not_first, 0)
        return scores


class Decoder(nn.Module):
    """Appends tokens to the cache at `cache_position[0]`, and scores the token after them."""

    def __init__(
        self, model: Any, slots: int, suppression: Suppression, gives_positions: bool
    ) -> None:
        """Some models size a mask or positions by the filled slots, unless they are given them."""
        super().__init__()
        self.model, self.suppression, self.gives_positions = model, suppression, gives_positions
        sample = model(input_ids=torch.zeros(1, 2, dtype=torch.long), use_cache=True)
        self.cache, self.slots = _slots_like(sample.get("past_key_values"), slots), slots

    def forward(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        cache = _cache(self.cache, cache_position[0])
        more = {}
        if self.gives_positions:
            more["attention_mask"] = torch.ones(1, self.slots, dtype=torch.long)
            if "position_ids" in inspect.signature(self.model.forward).parameters:
                more["position_ids"] = (torch.arange(input_ids.shape[1]) + cache_position[0])[None]
        logits = self.model(input_ids, past_key_values=cache, use_cache=True, **more).logits
        return self.suppression(logits[0, -1], cache_position[-1])


class EncoderDecoder(nn.Module):
    """`remember` projects the encoder's output for every layer, so that `decode` need not."""

    def __init__(
        self, model: Any, sample: Tensor, source_slots: int, slots: int, suppression: Suppression
    ) -> None:
        super().__init__()
        self.model, self.suppression = model, suppression
        encoded = model.get_encoder()(sample)[0]
        self.width = encoded.shape[2]
        caches = self._first_step(encoded)
        self.cache = _slots_like(caches.self_attention_cache, slots)
        self.source = _slots_like(caches.cross_attention_cache, source_slots)
        self.source_slots = source_slots
        self.source_length = nn.Buffer(torch.zeros((), dtype=torch.long))

    def _first_step(self, encoded: Tensor) -> Any:
        caches = cache_utils.EncoderDecoderCache(
            cache_utils.DynamicCache(), cache_utils.DynamicCache()
        )
        self._logits(encoded, torch.zeros(1, 1, dtype=torch.long), caches)
        return caches

    def _logits(self, encoded: Tensor, tokens: Tensor, caches: Any, **more: Any) -> Tensor:
        return self.model(
            encoder_outputs=BaseModelOutput(encoded),
            decoder_input_ids=tokens,
            past_key_values=caches,
            use_cache=True,
            **more,
        ).logits

    def remember(self, encoded: Tensor) -> None:
        # Of that step, only these projections are used, and so compiled.
        projected = self._first_step(encoded).cross_attention_cache.layers
        for slots, layer in zip(self.source, projected, strict=True):
            _Layer(slots, 0).update(layer.keys, layer.values)
        self.source_length.fill_(encoded.shape[1])

    def decode(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        caches = cache_utils.EncoderDecoderCache(
            _cache(self.cache, cache_position[0]), _cache(self.source, self.source_slots)
        )
        is_seen = torch.arange(self.source_slots) < self.source_length
        mask = torch.where(is_seen, 0.0, torch.finfo(torch.float32).min)[None, None, None]
        unread = torch.zeros(1, self.source_slots, self.width)
        logits = self._logits(unread, input_ids, caches, attention_mask=mask)
        return self.suppression(logits[0, -1], cache_position[-1])


class TextToText(EncoderDecoder):
    def encode(self, input_ids: Tensor) -> None:
        self.remember(self.model.get_encoder()(input_ids)[0])


class SoundToText(EncoderDecoder):
    def __init__(self, model: Any, extractor: Any, slots: int, suppression: Suppression) -> None:
        silence = torch.zeros(1, extractor.feature_size, extractor.nb_max_frames)
        super().__init__(model, silence, model.config.max_source_positions, slots, suppression)
        self.samples, self.window, self.hop = (
            extractor.n_samples,
            extractor.n_fft,
            extractor.hop_length,
        )
        self.mel_filters = nn.Buffer(torch.tensor(extractor.mel_filters.T, dtype=torch.float32))

    def encode(self, sound: Tensor) -> None:
        padded = torch.zeros(self.samples).index_copy(0, torch.arange(sound.shape[0]), sound)
        window = torch.hann_window(self.window)
        spectra = torch.stft(padded, self.window, self.hop, window=window, return_complex=True)
        power = spectra.real**2 + spectra.imag**2
        levels = (self.mel_filters @ power[:, :-1]).clamp(min=1e-10).log10()
        features = (torch.maximum(levels, levels.max() - 8) + 4) / 4
        self.remember(self.model.get_encoder()(features[None])[0])
