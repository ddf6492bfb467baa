"""Caches of keys and values, masks that depend on a position, and logits for only some rows."""

import math

import torch
from torch import nn, randn, tensor
from torch.export import Dim

from conformance import Case

LOWEST = torch.finfo(torch.float32).min
SLOTS = 300


def by_hand(q, k, v, mask):
    return mask(q @ k.repeat_interleave(2, 1).mT / 3).softmax(-1) @ v.repeat_interleave(2, 1)


def built_in(q, k, v, seen):
    return nn.functional.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)


class Masks(nn.Module):
    """Each sequence has its own position. The cache starts full, so that a leak shows."""

    def __init__(self):
        super().__init__()
        self.register_buffer("keys", randn(2, 2, SLOTS, 8))
        self.register_buffer("values", randn(2, 2, SLOTS, 8))

    def forward(self, x, slots, starts):
        k = self.keys.index_copy_(2, slots, x[:, :2])
        v = self.values.index_copy_(2, slots, x[:, 2:])
        key = torch.arange(SLOTS)
        at = starts[:, None, None, None] + torch.arange(x.shape[2])[:, None]
        return (
            built_in(x, k, v, key <= at),
            built_in(x, k, v, (at > key + 2) & (key >= at - 40)),
            built_in(x, k, v, (key < at) | (key < 5)),
            built_in(x, k, v, (key < at) | (key == 200)),
            by_hand(x, k, v, lambda scores: scores.masked_fill(key > at, -math.inf)),
            by_hand(x, k, v, lambda scores: scores + torch.where(at >= key, 0.0, LOWEST)),
            by_hand(x, k, v, lambda scores: scores.where((key < at) & (key > 20), LOWEST)),
            by_hand(x, k, v, lambda scores: scores.masked_fill(key < at, -math.inf)),
        )


def masks():
    def call(count, first, starts):
        return randn(2, 4, count, 8), first + torch.arange(count), tensor(starts)

    calls = [call(30, 0, [0, 7]), call(1, 30, [30, -1]), call(1, 299, [299, 140])]
    calls += [call(2, 5, [-2, 3]), call(1, 9, [2**63 - 1, 100 - 2**63])]
    count = Dim("count", min=1, max=64)
    return Case(Masks(), calls, ({2: count}, {0: count}, None), refused=call(2, 299, [0, 0]))


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.ModuleList(nn.Linear(8, 8) for _ in range(7))
        self.norm = nn.LayerNorm(8)
        self.head = nn.Linear(8, 20)

    def logits(self, x, which):
        x = x + self.inner[which](x).relu()
        x = self.norm(x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt())
        return (self.head(x) / 3).tanh().log_softmax(-1)

    def forward(self, x, rows):
        mixed = self.inner[5](x)
        shared = self.inner[6](x)
        return (
            self.logits(x, 0)[:, -1],
            self.logits(x, 1)[:, -2:],
            self.logits(x, 2)[1, ::2],
            self.logits(x, 3)[:, rows],
            self.logits(x, 4).index_select(1, rows.abs()),
            self.head(mixed.softmax(1) + mixed.mean(1, keepdim=True))[:, 0],
            (shared + x[:1])[:, 1] + shared.sum(),
        )


def picked_rows():
    calls = [(randn(3, 5, 8), tensor([-1, 2])), (randn(2, 9, 8), tensor([8, 0]))]
    sizes = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    return Case(Heads(), calls, (sizes, None), refused=(randn(2, 4, 8), tensor([0, 4])))


def causal_model(name, **options):
    def make():
        import transformers
        from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

        config = transformers.AutoConfig.for_model(
            name,
            vocab_size=50,
            hidden_size=32,
            num_hidden_layers=2,
            num_attention_heads=4,
            **options,
        )
        model = transformers.AutoModelForCausalLM.from_config(config)
        model.generation_config = transformers.GenerationConfig(
            use_cache=True, cache_implementation="static"
        )

        class LastLogits(nn.Module):
            def __init__(self):
                super().__init__()
                self.decoder = TorchExportableModuleWithStaticCache(model, 1, max_cache_len=40)

            def forward(self, ids, positions):
                return self.decoder(input_ids=ids, cache_position=positions)[:, -1]

        def call(first, count):
            return torch.randint(50, (1, count)), first + torch.arange(count)

        calls = [call(0, 20), call(20, 1), call(21, 18), call(39, 1), call(3, 1)]
        count = Dim("count", min=1, max=32)
        return Case(LastLogits(), calls, ({1: count}, {0: count}), refused=call(39, 2))

    return make


def whisper():
    import transformers
    from transformers.integrations.executorch import (
        Seq2SeqLMDecoderExportableModuleWithStaticCache,
    )

    sizes = dict(d_model=24, encoder_ffn_dim=24, decoder_ffn_dim=24, decoder_layers=2)
    tokens = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1)
    config = transformers.WhisperConfig(vocab_size=50, encoder_layers=1, **sizes, **tokens)
    model = transformers.WhisperForConditionalGeneration(config)
    model.lm_head = model.proj_out
    hidden = randn(1, 20, 24)
    calls = [(tensor([[3 + step]]), hidden, tensor([step])) for step in range(5)]
    decoder = Seq2SeqLMDecoderExportableModuleWithStaticCache(model, 4, 1)
    return Case(decoder, calls[:4], refused=calls[4])


LLAMA = dict(intermediate_size=48, num_key_value_heads=2, initializer_range=0.3)

CASES = {"masks_from_positions": masks, "picked_rows": picked_rows}
EXTENDED_CASES = {
    "llama": causal_model("llama", **LLAMA),
    "llama_with_eager_attention": causal_model("llama", attn_implementation="eager", **LLAMA),
    "gpt2": causal_model("gpt2", initializer_range=0.3),
    "whisper": whisper,
}
