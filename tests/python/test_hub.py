"""python -m ingot.hub, on tiny models that are made here."""

import json
import subprocess

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.testing import assert_close

import ingot
from ingot.hub import _pooling
from ingot.hub.__main__ import main
from ingot.hub._source import Source

WORDS = [
    "<pad>",
    "</s>",
    "<unk>",
    *["the", "boat", "left", "harbor", "and", "it", "first", "in", ".", ",", "Rain"],
]
BERT = dict(
    vocab_size=len(WORDS),
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=16,
    max_position_embeddings=40,
)


def save(model, folder):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    if model.config.is_encoder_decoder:
        words.post_processor = processors.TemplateProcessing("$A </s>", "$A $B </s>", [("</s>", 1)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="</s>"
    ).save_pretrained(folder)
    model.save_pretrained(folder)
    return str(folder)


def test_an_encoder_and_decoder_give_the_tokens_of_generate(tmp_path):
    torch.manual_seed(0)
    sizes = dict(d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2, initializer_factor=3.0)
    config = transformers.T5Config(vocab_size=99, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.generation_config.suppress_tokens = [0, 1]
    folder = tmp_path / "out"
    assert main([save(model, tmp_path / "in"), "-o", str(folder), "--max-length", "64"]) == 0
    for arguments in ["-B", "build"], ["--build", "build"]:
        subprocess.run(["cmake", *arguments], cwd=folder, check=True)
    (folder / "ids").write_text("3 4 5 6 1")
    printed = subprocess.check_output([folder / "build" / "main", folder / "ids", "9"])
    wanted = model.generate(torch.tensor([[3, 4, 5, 6, 1]]), max_new_tokens=9)
    assert list(map(int, printed.split())) == wanted[0, 1:].tolist()


def convert(model, tmp_path, *options):
    """The command has compared the result with the original, on short texts and a long one."""
    assert main([save(model, tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 0
    return ingot.compile(tmp_path / "out" / "model.pt2")


def tiny(kind, **settings):
    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    tokens = dict(pad_token_id=0, eos_token_id=1, bos_token_id=2)
    return kind(kind.config_class(**BERT | tokens | dict(initializer_range=0.3) | settings)).eval()


DECODERS = {
    "GPTNeoForCausalLM": dict(attention_types=[[["local"], 1]], window_size=5),
    "OPTForCausalLM": dict(ffn_dim=16),
    "BloomForCausalLM": {},
    "XGLMForCausalLM": dict(ffn_dim=16),
    "Phi3ForCausalLM": dict(
        original_max_position_embeddings=24,
        rope_parameters=dict(rope_type="longrope", short_factor=[1.5] * 4, long_factor=[3.0] * 4),
    ),
}


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_that_counts_its_own_positions(request, tmp_path, kind):
    if kind != "GPTNeoForCausalLM" and not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    model, ids = tiny(kind, **DECODERS[kind]), torch.arange(20)[None] % 11 + 3
    model.generation_config.bad_words_ids = [[1], [4]]  # Which `generate` takes to spare the end.
    compiled = convert(model, tmp_path)
    compiled(ids[:, :13], torch.arange(13))
    wanted = model(ids).logits[0, -1].index_fill(0, torch.tensor(4), -torch.inf)
    assert_close(compiled(ids[:, 13:], torch.arange(13, 20)), wanted, rtol=1e-4, atol=1e-4)


def test_a_classifier_takes_any_padding(tmp_path):
    model = tiny("GPT2ForSequenceClassification", pad_token_id=9)
    got = convert(model, tmp_path)(torch.tensor([[3, 4, 5, 0]]), torch.tensor([[1, 1, 1, 0]]))
    assert_close(got, model(torch.tensor([[3, 4, 5]])).logits)


def test_a_classifier_that_reads_the_last_end_of_a_sentence(request, tmp_path):
    if not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    sizes = dict(decoder_layers=1, decoder_attention_heads=2, encoder_ffn_dim=8, decoder_ffn_dim=8)
    model = tiny("BartForSequenceClassification", init_std=0.3, **sizes)
    ids = torch.tensor([[3, 4, 1, 5, 1]])
    got = convert(model, tmp_path)(ids, torch.ones_like(ids))
    assert_close(got, model(ids).logits, rtol=1e-4, atol=1e-4)


def test_the_settings_of_sentence_transformers(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    for name, settings in {
        "sentence_bert_config": dict(max_seq_length=12, do_lower_case=True),
        "config_sentence_transformers": dict(prompts={"q": "first: "}, default_prompt_name="q"),
    }.items():
        (tmp_path / "in" / f"{name}.json").write_text(json.dumps(settings))
    convert(tiny("BertModel"), tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json"))
    assert tokenizer.encode("The BOAT " * 20).tokens == ["the", "boat"] * 6
    assert "put 'first: ' before each text" in capsys.readouterr().err


def test_weights_that_were_not_downloaded(tmp_path, capsys):
    folder = save(tiny("BertModel"), tmp_path / "in")
    (tmp_path / "in" / "model.safetensors").write_text("version 1\noid sha256:00\nsize 1\n")
    assert main([folder, "-o", str(tmp_path / "out")]) == 1
    assert "cannot load the weights" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("switch", "wanted"),
    [
        ("cls_token", 4),
        ("max_tokens", 4),
        ("mean_tokens", 2.5),
        ("mean_sqrt_len_tokens", 5 / 2**0.5),
        ("weightedmean_tokens", 2),
        ("lasttoken", 1),
    ],
)
def test_a_pooling_leaves_out_the_padding(tmp_path, switch, wanted):
    transformers.BertConfig(**BERT).save_pretrained(tmp_path)
    (tmp_path / "modules.json").write_text('[{"path": "pool", "type": "models.Pooling"}]')
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool" / "config.json").write_text(json.dumps({f"pooling_mode_{switch}": True}))
    pooling = _pooling.Pooling(Source(str(tmp_path)))
    got = pooling(torch.tensor([[[4.0], [1.0], [9.0]]]), torch.tensor([[1, 1, 0]]))
    assert_close(got, torch.tensor([[float(wanted)]]))


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("BertForQuestionAnswering", [], "BertForQuestionAnswering is not supported"),
        ("BertModel", ["--task", "text-classification"], "has no classifier.bias"),
        ("BertModel", ["--max-length", "41"], "the model takes 40"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, capsys, kind, options, cause):
    model = getattr(transformers, kind)(transformers.BertConfig(**BERT))
    assert main([save(model, tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 1
    assert cause in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())


def test_a_folder_in_use_is_left_alone(tmp_path, capsys):
    (tmp_path / "main.cpp").write_text("mine")
    assert main(["any", "-o", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "main.cpp").read_text() == "mine"
