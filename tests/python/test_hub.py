"""python -m ingot.hub, on tiny models that are made here."""

import json
import subprocess

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.testing import assert_close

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
