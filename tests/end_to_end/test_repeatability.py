"""On one instruction set and thread count, the same inputs give the same bits."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn


class Medley(nn.Module):
    """Each kind of kernel and reduction, at sizes that are split among threads."""

    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(3, 32, 5, padding=2),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.Conv2d(32, 32, 3, padding=1, groups=32),
            nn.Conv2d(32, 96, 2, stride=2),
        )
        self.encoder = nn.TransformerEncoderLayer(96, 3, 200, batch_first=True)
        self.recurrent = nn.GRU(96, 64, batch_first=True)

    def forward(self, image, index):
        tokens = self.encoder(self.convolutions(image).flatten(2).mT)
        outer = tokens[0] @ tokens[1].T
        bins = torch.zeros(7).index_add(0, index, outer.flatten())
        spectrum = torch.fft.rfft(outer).abs()
        return (
            self.recurrent(tokens)[0],
            outer.sum(),
            outer.var(0),
            bins,
            F.log_softmax(spectrum, 1),
        )


def draw_call():
    return torch.randn(2, 3, 50, 50), torch.randint(7, (625 * 625,))


@pytest.mark.parametrize("threads", [1, 3])
def test_results_repeat_across_calls_and_processes(export, run_model, threads):
    call, other = draw_call(), draw_call()
    archive = export(Medley(), *call)
    options = "--standalone", "--threads", threads
    first, different, *repeats = run_model(archive, call, other, *[call] * 5, options=options)
    repeats += run_model(archive, call, options=options)
    for key, tensor in first.items():
        assert tensor.isfinite().all() and not tensor.equal(different[key])
        assert {repeat[key].numpy().tobytes() for repeat in repeats} == {tensor.numpy().tobytes()}
