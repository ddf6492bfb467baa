"""The chat program and the transcriber give PyTorch's tokens."""

import subprocess

import pytest
import torch

from samples.building import build, output_of

pytestmark = pytest.mark.skipif("not config.option.samples", reason="downloads: see ./dev samples")


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    program, script = build("chat", tmp_path_factory.mktemp("chat"))

    def chat(text, *options):
        return subprocess.run([program, *options], input=text, capture_output=True)

    chat.model_name = script["MODEL"]
    return chat


@torch.no_grad()
def test_chat_gives_the_tokens_of_greedy_generation(chat):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    question = "Tell me a long story about a café in Zürich."
    done = chat(f"{question}\r\n".encode(), "--longest-reply", "64", "--show-tokens")
    assert done.returncode == 0, done.stderr

    tokenizer = AutoTokenizer.from_pretrained(chat.model_name)
    model = AutoModelForCausalLM.from_pretrained(chat.model_name, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    [want] = model.generate(**prompt, do_sample=False, max_new_tokens=64)
    reply = want[prompt.input_ids.shape[1] :]
    assert len(reply) == 64
    assert [int(token) for token in done.stderr.split()] == want.tolist()
    assert done.stdout.decode() == tokenizer.decode(reply) + "\n"


def test_chat_goes_on_after_a_reset_and_after_too_long_a_message(chat):
    alone = chat(b"Name a color.\n", "--longest-reply", "8").stdout
    lines = b"Name a fruit.\n/reset\n" + b"word " * 5000 + b"\nName a color.\n"
    done = chat(lines, "--longest-reply", "8")
    assert done.returncode == 1
    assert b"the message needs" in done.stderr
    assert done.stdout.endswith(b"\n" + alone)


def test_transcribe(tmp_path):
    from samples.transcribe.reference import Reference, speak

    program, _ = build("transcribe", tmp_path)
    sentences = (
        "The train to the coast leaves at seven.",
        "Please water the plants while I am away.",
    )
    files = [speak(text, tmp_path / f"é {number}.wav") for number, text in enumerate(sentences)]
    want = list(map(Reference().transcribe, files))
    assert "plants" in want[1]
    assert output_of(program, *files).splitlines() == want

    done = subprocess.run([program, __file__, files[0]], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (1, f"{want[0]}\n")
    assert __file__ in done.stderr
