"""Pretrained models from Hugging Face, exported as docs/exporting.md says."""

import torch
import transformers
from torch.export import Dim
from transformers.integrations import executorch

from conformance import Case

GPT2, T5, WHISPER = "openai-community/gpt2", "google-t5/t5-small", "openai/whisper-tiny"
SENTENCES = [
    "translate English to German: The house is wonderful.",
    "summarize: The quick brown fox, who had slept all day, jumped over the lazy dog at last.",
    "Hello",
]
BATCH, LENGTH = Dim("batch", max=64), Dim("length", max=400)
# The start of an English transcript without timestamps, then " Thank you."
TRANSCRIPT = torch.tensor([[50258, 50259, 50359, 50363, 1044, 291, 13]])


class ByKeyword(torch.nn.Module):
    def __init__(self, model, *names, **constants):
        super().__init__()
        self.model, self.names, self.constants = model, names, constants

    def forward(self, inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.constants)


def picture(height, width, batch=1):
    """Patches of colour with grain, in [0, 1]."""
    patches = torch.nn.functional.interpolate(torch.rand(batch, 3, 6, 6), (height, width))
    return 0.8 * patches + 0.2 * torch.rand_like(patches)


def tokens(name, sentences):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    return [batch.input_ids, batch.attention_mask]


def gpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    return Case(
        ByKeyword(model, "input_ids", "attention_mask", use_cache=False),
        [(tokens(GPT2, part),) for part in (SENTENCES[:2], SENTENCES, SENTENCES[2:])],
        ([{0: BATCH, 1: LENGTH}] * 2,),
    )


def gpt2_with_cache():
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    model.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static"
    )
    decoder = executorch.TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=64)
    ids, count = tokens(GPT2, SENTENCES[1:2])[0], Dim("count", min=1, max=64)
    steps = [torch.arange(first, end) for first, end in [(0, 8), (8, 9), (9, 10), (10, 15)]]
    return Case(
        ByKeyword(decoder, "input_ids", "cache_position"),
        [([ids[:, positions], positions],) for positions in steps],
        ([{1: count}, {0: count}],),
    )


def t5():
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)

    def call(sources, target):
        targets = tokens(T5, [target] * len(sources))[0].roll(1, 1)
        targets[:, 0] = model.config.decoder_start_token_id
        return ([*tokens(T5, sources), targets],)

    sizes = {0: BATCH, 1: LENGTH}
    return Case(
        ByKeyword(model, "input_ids", "attention_mask", "decoder_input_ids", use_cache=False),
        [call(SENTENCES[:2], "Das Haus ist"), call(SENTENCES, "Ja"), call(SENTENCES[2:], "")],
        ([sizes, sizes, {0: BATCH, 1: Dim("target", max=400)}],),
    )


@torch.no_grad()
def decoding(model, source, target):
    """The decoder alone, given one token of `target` in each call."""
    hidden = model.get_encoder()(source).last_hidden_state
    return Case(
        executorch.Seq2SeqLMDecoderExportableModuleWithStaticCache(model, 32, 1),
        [(target[:, [k]], hidden, torch.tensor([k])) for k in range(4)],
    )


def t5_with_cache():
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    return decoding(model, tokens(T5, SENTENCES[:1])[0], tokens(T5, ["<pad> Das Haus ist"])[0])


class Transcriber(torch.nn.Module):
    """Whisper behind its own spectrogram, so that it takes sound."""

    def __init__(self):
        super().__init__()
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
        filters = transformers.AutoFeatureExtractor.from_pretrained(WHISPER).mel_filters
        self.register_buffer("filters", torch.tensor(filters.T, dtype=torch.float32))

    def spectrogram(self, sound):
        spectra = torch.stft(sound, 400, 160, window=torch.hann_window(400), return_complex=True)
        levels = (self.filters @ spectra[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    def forward(self, sound, transcript):
        return self.model(self.spectrogram(sound), decoder_input_ids=transcript, use_cache=False)


def siren():
    seconds = torch.arange(30 * 16000) / 16000
    return 0.3 * torch.sin(3000 * seconds + 400 * seconds.sin()) + 0.02 * torch.randn(1, 480000)


def whisper():
    calls = [(siren(), TRANSCRIPT[:, :length].clone()) for length in (4, 7)]
    return Case(Transcriber(), calls, (None, {1: LENGTH}))


def whisper_with_cache():
    transcriber = Transcriber()
    transcriber.model.lm_head = transcriber.model.proj_out
    return decoding(transcriber.model, transcriber.spectrogram(siren()), TRANSCRIPT)


def vit():
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Case(model, [(2 * picture(224, 224, batch) - 1,) for batch in (2, 1)], ({0: BATCH},))


def detr():
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    calls = [(4 * picture(*size) - 2,) for size in [(256, 320), (301, 217)]]
    return Case(model, calls, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},))


CASES = [gpt2, gpt2_with_cache, t5, t5_with_cache, whisper, whisper_with_cache, vit, detr]
