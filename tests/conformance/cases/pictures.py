"""Resizing of bytes, which must be exact, and torchvision's operators."""

import torch
import torch.nn.functional as F
from torch import rand, randn
from torch.export import Dim
from torchvision import ops
from torchvision.transforms import v2

from conformance import Case, Function, case

ROUNDS_OTHERWISE = "some bicubic pixels come out one level apart from eager's"


def picture(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def resized(x):
    sizes = (12, 17), (40, 26), (20, 61), (1, 2), (57, 3)
    settings = [{"antialias": True}, {"align_corners": False}, {"align_corners": True}]
    return [
        *(
            F.interpolate(x, size, mode=mode, **each)
            for size, each in zip(sizes * 2, settings * 3, strict=False)
            for mode in ("bilinear", "bicubic")
        ),
        F.interpolate(x, scale_factor=0.37, mode="bicubic", antialias=True),
        F.interpolate(x, (9, 40), mode="nearest-exact"),
    ]


def pipeline():
    steps = v2.Compose([v2.Resize((24, 30)), v2.CenterCrop(22)])
    calls = [(picture(3, *size),) for size in ((50, 70), (9, 13), (97, 301))]
    return Case(Function(lambda x: steps(x)), calls, ({1: Dim.DYNAMIC, 2: Dim.DYNAMIC},))


def regions(x, boxes):
    return (
        *(ops.roi_pool(x, boxes, (3, 2), 0.5), ops.ps_roi_pool(x, boxes, 2, 0.5)),
        *(ops.ps_roi_align(x, boxes, 2, 0.5), ops.ps_roi_align(x, boxes, 2, 0.4, 2)),
    )


def boxes(count):
    corners = rand(count, 2) * 30 - 4
    corners[0] = torch.tensor([3, 5])  # Halves, once scaled.
    images = torch.randint(2, (count, 1))
    return torch.cat([images, corners, corners + 1 + rand(count, 2) * 14], 1)


def deformed(x, offsets, weight, bias, mask):
    return (
        ops.deform_conv2d(x, offsets * 2, weight, bias, (2, 1), (1, 2), (1, 2), mask),
        ops.deform_conv2d(x[:, :4], offsets[:, :12], weight, None, (2, 1), (1, 2), (1, 2)),
    )


def overlap_shape(a, b):
    return a.new_empty(a.shape[0], b.shape[0])


def rotated():
    torch.library.register_fake("torchvision::box_iou_rotated", overlap_shape)  # It has none.
    both = rand(21, 5) * torch.tensor([9, 9, 8, 8, 720]) - torch.tensor([0, 0, 0, 0, 360])
    return Case(Function(lambda a, b: ops.box_iou(a, b, "cxcywhr")), [(both[:12], both[12:])])


CASES = {
    "resized": case(resized, picture(2, 3, 20, 26), changed_by_decomposing=ROUNDS_OTHERWISE),
    "resized_frame": case(
        lambda x: resized(x.permute(0, 3, 1, 2)),
        picture(1, 37, 1500, 3),
        changed_by_decomposing=ROUNDS_OTHERWISE,
    ),
    "pipeline": pipeline,
    "regions": case(regions, randn(2, 8, 11, 13), boxes(9)),
    "deformed": case(
        deformed,
        randn(2, 8, 7, 6),
        randn(2, 24, 4, 8),
        randn(6, 4, 3, 2),
        randn(6),
        rand(2, 12, 4, 8),
    ),
    "rotated": rotated,
}
