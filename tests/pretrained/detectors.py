"""torchvision's detectors with their post-processing, exported as docs/exporting.md says.

Their weights are random, so each case picks a threshold and pictures that give the wanted counts.
"""

from unittest.mock import patch

import torch
import torchvision
from torchvision.models import detection
from torchvision.models.resnet import Bottleneck

from conformance import Case
from pretrained.hub_models import picture

MANY = 5


def batched_nms(boxes, scores, labels, iou):
    top = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).max()
    return torchvision.ops.nms(boxes + (labels.to(boxes) * (top + 1))[:, None], scores, iou)


def size(x):
    if not torch.is_tensor(x):
        return len(x)
    torch._check(x.shape[0] > 0)
    return x.shape[0]


class Detector(torch.nn.Module):
    """The patches apply only to the export, so the comparison is with torchvision as it is."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        if not torch.compiler.is_exporting():
            return self.model([image])
        with (
            patch("torchvision.ops.boxes.batched_nms", batched_nms),
            patch("torchvision.ops.poolers.len", size, create=True),
        ):
            return self.model([image])


def calibrate(model, images):
    """Gives the batch norms real statistics, without which no picture would matter."""
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = None
        if isinstance(layer, Bottleneck):
            # As after training. At full strength, random blocks amplify rounding errors.
            layer.bn3.weight.fill_(0.25)
    model(images)
    model.eval()


@torch.no_grad()
def counting_case(model, thresholded):
    """`thresholded` is the part of the model that has `score_thresh`."""
    images = [
        0.5 + contrast * (picture(240, 320)[0] - 0.5) for contrast in torch.linspace(0.2, 1, 8)
    ]
    calibrate(model, images[4:])
    thresholded.score_thresh = 0.0
    scores = [result["scores"] for result in model(images)]
    for best in scores:
        thresholded.score_thresh = float(best[:2].mean())
        counts = [int((each > thresholded.score_thresh).sum()) for each in scores]
        if 0 in counts and 1 in counts and max(counts) >= MANY:
            calls = [(images[counts.index(count)],) for count in (max(counts), 0, 1)]
            return Case(Detector(model), calls)
    raise AssertionError("no threshold gives pictures with none, one and many detections")


def ssdlite():
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, detections_per_img=20)
    return counting_case(model, model)


def faster_rcnn():
    model = detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None,
        min_size=192,
        max_size=256,
        rpn_post_nms_top_n_test=200,
        box_detections_per_img=20,
    )
    return counting_case(model, model.roi_heads)


CASES = [ssdlite, faster_rcnn]
