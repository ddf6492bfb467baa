"""Recurrent layers whose length is dynamic, which takes a switch of PyTorch's to export."""

import torch
from torch import nn, randn
from torch.export import Dim, _patches

from conformance.comparison import tensors


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 20, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(40, 6, batch_first=True)

    def forward(self, x):
        y, state = self.lstm(x)
        return self.gru(y), state


def test_the_length_may_differ_from_call_to_call(export, run_model):
    model, calls = Both(), [(randn(2, length, 3),) for length in (5, 1, 70)]
    for operator in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
        operator._dispatch_cache.clear()
    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        archive = export(model, *calls[0], dynamic_shapes=({1: Dim("length", max=999)},))
    for call, got in zip(calls, run_model(archive, *calls), strict=True):
        want = {str(i): y.detach() for i, y in enumerate(tensors(model(*call)))}
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)
