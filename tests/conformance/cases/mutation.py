"""Programs that write in place: through views, into state and inputs, and inside control flow."""

import torch
from torch import nn, randn, tensor
from torch.export import Dim

from conformance import Case, Function, case


def write_into_pieces(x):
    y = x * 2
    left, right = y.chunk(2, dim=1)
    rows = y.unbind(0)
    right.mul_(3)
    rows[1].add_(rows[0])
    return y, left, right, rows[2]


def dropouts_in_place(x):
    y = x + 1
    for drop in torch.dropout_, torch.alpha_dropout_, torch.feature_alpha_dropout_:
        drop(y, 0.5, False).mul_(2)
    torch.feature_dropout_(y[:, 1:], 1.0, True)
    return y, torch.dropout_(x, 0.5, False) * 2


def resize_in_place(x):
    y = x * 2
    whole = y.view(-1)
    y.resize_(2, 3).add_(1)
    return y, whole, torch.empty(0).resize_(4).copy_(x[0])


def copies_stay_apart(x):
    y = x * 2
    y.contiguous().add_(1)
    y.t().contiguous().add_(10)
    y.to(torch.float32).mul_(2)
    y.to(torch.float64).mul_(3)
    y.t().flatten().zero_()
    return y


def reshape_follows_layout(x):
    y = x.t() * 2  # Column-major, like its operand.
    y.reshape(-1).add_(1)
    y.t().reshape(-1)[::2].add_(10)
    return y


def views_in_place(x):
    y = x * 2
    row = y[0]
    y.t_().unsqueeze_(0)
    y[0, 1].zero_()
    return y.squeeze_(0) + 1, row


def strided_window(x):
    y = (x * 2).t()
    y.as_strided((2, 2), (5, 2), 1).mul_(-1)
    y.diagonal().add_(100)
    return y, y.as_strided((3, 3), (1, 1), 2) + 0


def narrow_results(x, counts):
    y = x.half()
    y.add_(x)
    counts.lt_(3)
    return y, counts + 1


def out_arguments(x):
    y, fresh = torch.zeros(2, 4), torch.empty(0)
    torch.add(x[0], x[1], out=y[1])
    torch.mul(x, 2, out=fresh)
    return y, fresh


def indexed_writes(x, rows):
    y = x.clone()
    y[rows] = 1.5
    y[:, 1].masked_fill_(x[:, 0] > 0, -1)
    y[1:].index_add_(1, rows, x[1:, :2])
    return y


def write_as_other_type(x):
    y = x * 2
    y.view(torch.int32)[0].bitwise_and_(0x7FFFFFFF)
    z = torch.complex(x, y)
    z.imag[1].zero_()
    z.real.add_(1)
    torch.view_as_real(z)[2, :, 0] = 7
    return y, z


def swap_inputs(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return a - b


def fill_last_row(x):
    y = x + 1
    y[-1] = y[0] * 2
    y.view(-1)[1::2].neg_()
    return y


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(4, 3))
        self.register_buffer("position", tensor([0]))

    def forward(self, x):
        before = self.rows.sum(0)
        self.rows.index_copy_(0, self.position, x[None])
        self.position.add_(1)
        return before, self.rows[:2]


class AlwaysTraining(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm

    def forward(self, x):
        return self.norm.train()(x), self.norm.running_mean + 0, self.norm.running_var + 0


class Tally(nn.Module):
    """PyTorch lets control flow write to what it captures only while gradients are off."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2, 3))


class WritingBranch(Tally):
    @torch.no_grad()
    def forward(self, x):
        def count(v):
            self.total[1].add_(v)
            return v * 2

        first = self.total[:, 0]
        return torch.cond(x.sum() > 0, count, lambda v: v + 1, (x,)), first + 0


class WritingLoop(Tally):
    @torch.no_grad()
    def forward(self, x):
        def step(i, v):
            self.total[0].add_(v)
            return i + 1, v + self.total.sum(0)

        return torch.while_loop(lambda i, v: i < 3, step, (tensor(0), x)), self.total + 0


def training(norm):
    return lambda: Case(AlwaysTraining(norm), [(randn(4, 3, 5),) for _ in range(2)])


def copy_to_channels_last(grey, points, single):
    copies = [x.to(memory_format=torch.channels_last).sub_(1) for x in (grey, points, single)]
    again = copies[0].to(memory_format=torch.channels_last).mul_(2)  # This one is no copy.
    return *copies, again


def complex_norm_into(z):
    return torch.linalg.vector_norm(z, dim=1, out=torch.empty(3))


CASES = {
    "write_into_pieces": case(write_into_pieces, randn(3, 4)),
    "resize_in_place": case(resize_in_place, randn(3, 4)),
    "copies_stay_apart": case(copies_stay_apart, randn(3, 4)),
    "reshape_follows_layout": case(reshape_follows_layout, randn(3, 4)),
    "views_in_place": case(views_in_place, randn(3, 4)),
    "strided_window": case(strided_window, randn(3, 4)),
    "narrow_results": case(narrow_results, randn(5), torch.arange(5), tolerance=1e-3),
    "out_arguments": case(out_arguments, randn(3, 4)),
    "indexed_writes": case(indexed_writes, randn(4, 4), tensor([3, 0])),
    "write_as_other_type": case(write_as_other_type, randn(3, 4)),
    "copy_to_channels_last": case(
        copy_to_channels_last, randn(2, 1, 4, 4), randn(2, 3, 1, 1), randn(2, 1, 1, 1)
    ),
    "complex_norm_into": case(complex_norm_into, randn(3, 4, dtype=torch.complex64)),
    "swap_inputs": case(swap_inputs, randn(3), randn(3)),
    "fill_last_row": lambda: Case(
        Function(fill_last_row), [(randn(n, 3),) for n in (4, 2, 7)], ({0: Dim("n", min=2)},)
    ),
    "dropouts_in_place": lambda: Case(
        Function(dropouts_in_place), [(randn(n, 3, 2),) for n in (4, 7)], ({0: Dim.DYNAMIC},)
    ),
    "cache": lambda: Case(Cache(), [(randn(3),) for _ in range(3)]),
    "batch_norm_statistics": training(nn.BatchNorm1d(3)),
    "instance_norm_statistics": training(nn.InstanceNorm1d(3, track_running_stats=True)),
    "writing_branch": lambda: Case(
        WritingBranch(), [(torch.full((3,), v),) for v in (1.0, -1.0, 2.0)]
    ),
    "writing_loop": lambda: Case(WritingLoop(), [(randn(3),) for _ in range(2)]),
}
