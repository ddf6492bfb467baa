"""Indexing, sorting and resampling where the operator database does not reach."""

import torch
import torch.nn.functional as F
import torchvision
from torch import arange, rand, randint, randn, tensor
from torch.export import Dim

from conformance import Case, Function

NAN, INF = float("nan"), float("inf")
ANY = Dim.DYNAMIC


def views(x):
    rows = x.shape[0]
    scattered = x.slice_scatter(x[1::2] * 2, 0, 1, None, 2).select_scatter(x[0], 0, -1)
    return (
        x[-3:],
        x[1:-1:2, ::3],
        x.narrow(0, -2, 2),
        x.t().reshape(-1, 2),
        x.unfold(0, 2, 1),
        *x.split([1, rows - 1]),
        torch.cat([x, x[:1].long()]),
        torch.cat([x, -x, x[1:]]),
        torch.stack([x, x.flip(0), x.roll((2, -1), (0, 1))], -1),
        x.repeat(2, 1, 2),
        x.repeat_interleave(3, 0),
        scattered,
    )


def images(x):
    return (
        *F.max_pool2d(x, 3, 2, 1, return_indices=True),
        F.max_pool2d(x, 2, 1, 1, dilation=2),
        F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (3, 1)),
        F.adaptive_max_pool2d(x, 4),
        *(F.pad(x, (2, -1, 1, 3), mode) for mode in ("constant", "reflect", "replicate")),
        F.pad(x, (1, 2, 3, 0), "circular"),
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (7, 9), mode="nearest-exact"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, (9, 20), mode="bicubic", align_corners=True),
        F.interpolate(x, (4, 5), mode="bilinear", antialias=True),
        F.unfold(x, 3, padding=1, stride=2),
        F.pixel_shuffle(x, 2),
    )


def uneven_factors(x):
    """Each factor leaves the size as it is or doubles it, which some modes take literally."""
    modes = ("nearest", "nearest-exact", "bilinear", "bicubic")
    return [F.interpolate(x, scale_factor=(1.2, 2.2), mode=mode) for mode in modes]


def selections(x, labels):
    chosen = x[:, 0] > 0
    return (
        x[chosen],
        x[chosen, 1:].sum(0),
        (x > 1).nonzero(),
        x.masked_select(x < -1),
        x.index_put((chosen,), x[0]),
        x.index_put((x > 0,), tensor(7.0)),
        *labels.unique(return_inverse=True, return_counts=True),
        *labels.unique_consecutive(return_counts=True),
        x.repeat_interleave(labels, 0),
        labels.bincount(x[:, 1]),
    )


def orderings(x):
    return (
        *x.sort(dim=0, descending=True, stable=True),
        x.topk(2, dim=0).values,
        *x.median(0),
        x.nanmedian(),
        torch.searchsorted(arange(5.0), x, right=True),
        torch.isin(x, x[:, 0]),
    )


def rounded(rows):
    """Many ties, and some values that are not finite."""
    x = (randn(rows, 3) * 2).round()
    x[1, 0], x[2, 1] = NAN, INF
    return x


def lookups(x, index):
    return (
        F.embedding(index.abs(), x),
        x[index],
        x[:, index % 3],
        x.take(index),
        x.index_put((index,), x[:1], accumulate=True),
        x.index_fill(0, index, 2),
        x.scatter_reduce(0, index.abs()[:, None], x.sum().expand(index.shape[0], 1), "mean"),
    )


def bags(table, indices, offsets):
    modes = ("sum", "mean", "max")
    return [F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=1) for mode in modes]


def detect(features, boxes, scores):
    confident = scores > 0.5
    boxes = boxes[confident]
    kept = torchvision.ops.nms(boxes, scores[confident], 0.3)
    regions = F.pad(boxes[kept], (1, 0), value=1)
    return (
        kept,
        torchvision.ops.roi_align(features, regions, 3, 0.5, sampling_ratio=2),
        torchvision.ops.roi_align(features, regions, (2, 3), 0.5, aligned=True),
    )


def detections(scores):
    corners = rand(len(scores), 2) * 30 - 4
    return (
        randn(2, 19, 12, 14),
        torch.cat([corners, corners + rand(len(scores), 2) * 12], 1),
        scores,
    )


def refusing(function, good, bad, shape=(4, 3)):
    """`function` of a table and indices works for `good` and fails for `bad`."""
    return lambda: Case(
        Function(function), [(randn(shape), tensor(good))], refused=(randn(shape), tensor(bad))
    )


CASES = {
    "dynamic_views": lambda: Case(
        Function(views), [(randn(rows, 4),) for rows in (9, 6, 13)], dynamic=({0: ANY},)
    ),
    "dynamic_images": lambda: Case(
        Function(images),
        [(randn(2, 4, *size),) for size in ((12, 10), (7, 23))],
        dynamic=({2: ANY, 3: ANY},),
    ),
    "uneven_factors": lambda: Case(Function(uneven_factors), [(randn(1, 2, 4, 4),)]),
    "data_dependent_sizes": lambda: Case(
        Function(selections),
        [
            (randn(9, 3), randint(4, (9,))),
            (-rand(5, 3), tensor([0, 0, 0, 0, 0])),
            (randn(40, 3), randint(9, (40,))),
        ],
        dynamic=({0: ANY}, {0: ANY}),
        refused=(randn(3, 3), tensor([1, -1, 2])),
    ),
    "dynamic_orderings": lambda: Case(
        Function(orderings),
        [(rounded(rows),) for rows in (6, 3, 200)],
        dynamic=({0: ANY},),
        changed_by_decomposing="isin picks an algorithm by size, and adds a guard for it",
    ),
    "dynamic_lookups": lambda: Case(
        Function(lookups),
        [(randn(5, 3), tensor([4, -1, 0, 4])), (randn(9, 3), randint(-8, 9, (20,)))],
        dynamic=({0: ANY}, {0: ANY}),
        refused=(randn(5, 3), tensor([0, -6])),
    ),
    "uneven_bags": lambda: Case(
        Function(bags),
        [
            (randn(6, 20), tensor([1, 1, 5, 0, 2, 2, 1]), tensor([0, 2, 2, 5])),
            (randn(6, 20), tensor([3, 4]), tensor([0, 2])),
        ],
        dynamic=(None, {0: ANY}, {0: ANY}),
        refused=(randn(6, 20), tensor([3, 4]), tensor([0, 3])),
    ),
    "detection": lambda: Case(
        Function(detect),
        [detections(scores) for scores in (rand(9), rand(4) / 3, tensor([0.1, 0.9]), rand(300))],
        dynamic=(None, {0: ANY}, {0: ANY}),
    ),
    "negative_gather": refusing(lambda x, i: x.gather(1, i), [[2, 0]], [[2, -1]]),
    "scatter_past_the_end": refusing(lambda x, i: x.scatter(0, i, 1.0), [[3, 0]], [[4, 0]]),
    "index_into_one_row": refusing(lambda x, i: x[i], [0, -1], [0, 1], shape=(1, 3)),
}
