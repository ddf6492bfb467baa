"""The programs in samples/, built as their READMEs say, give PyTorch's results without libtorch."""

import subprocess
from importlib.metadata import distribution

import pytest
import torch

from samples.building import SAMPLES, build, output_of

pytestmark = pytest.mark.skipif("not config.option.samples", reason="downloads: see ./dev samples")

HARD_SENTENCES = [
    "",
    "ÅNGSTRÖM's naïve İstanbul façade, ΟΔΟΣ and Straße",
    "面包 is bread; 빵 and パン are too",
    "tabs\tand\u00a0odd\u2003spaces, soft\u00adhyphens and a \x07bell",
    "$5.99 + 10% = ~€6.59 (¿qué?) 🍞 unsplittable🍞word",
    "x" * 101 + " " + "y" * 100,
    "a sentence that is longer than the model allows " * 40,
]


@torch.no_grad()
def test_label_photo(tmp_path):
    from PIL import Image
    from torchvision.transforms.functional import pil_to_tensor

    program, script = build("label_photo", tmp_path)
    photo = distribution("matplotlib").locate_file(
        "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
    )
    rows = [line.split(maxsplit=2) for line in output_of(program, photo, "1000").splitlines()]
    assert "military uniform" in [label for _, _, label in rows[:3]]

    image = pil_to_tensor(Image.open(photo)).float()
    _, height, width = image.shape
    square = image.narrow(1, (height - width) // 2, width)
    pixels = torch.nn.functional.adaptive_avg_pool2d(square, 224).permute(1, 2, 0)
    got = torch.tensor([float(row[0]) for row in sorted(rows, key=lambda row: int(row[1]))])
    torch.testing.assert_close(got, script["Labeler"]().eval()(pixels), rtol=1e-4, atol=0)

    assert subprocess.run([program, __file__], capture_output=True).returncode == 1


@torch.no_grad()
def test_rank_sentences(tmp_path):
    from transformers import AutoModel

    program, script = build("rank_sentences", tmp_path)
    query = "How do I bake bread?"
    plain = (SAMPLES / "rank_sentences" / "sentences.txt").read_text("utf-8").splitlines()
    # More than one batch, each of another length.
    sentences = [*plain, *(f"Room {n} is {'very ' * n}quiet." for n in range(26)), *HARD_SENTENCES]
    lines = output_of(program, query, input="".join(f"{s}\n" for s in sentences)).splitlines()
    got = {line[10:]: float(line[:9]) for line in lines}
    assert "dough" in lines[0]
    assert list(got.values()) == sorted(got.values(), reverse=True)

    tokenizer = script["AutoTokenizer"].from_pretrained(script["MODEL"])
    batch = tokenizer(
        [query, *sentences], padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    tokens = AutoModel.from_pretrained(script["MODEL"])(**batch).last_hidden_state
    embeddings = torch.nn.functional.normalize((tokens * batch.attention_mask[..., None]).sum(1))
    want = embeddings[1:] @ embeddings[0]
    torch.testing.assert_close(
        torch.tensor([got[s] for s in sentences]), want, rtol=0, atol=1e-4 * float(want.max())
    )
