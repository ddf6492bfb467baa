"""PT2E's operators by themselves. Levels are integers, so they must equal eager's exactly."""

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators.
import torch.nn.functional as F
from torch import bfloat16, int8, int16, int32, randn, tensor, uint8
from torch.export import Dim

from conformance import Case, Function, case

ops = torch.ops.quantized_decomposed
UNSIGNED, SIGNED, NIBBLES = (0, 255, uint8), (-128, 127, int8), (-8, 7, int8)


def levels(*shape, dtype=int8):
    return torch.randint(0, 256, shape).to(dtype)


def near_ties(*shape, step):
    """Values halfway between two levels, or a rounding error from that, and some out of range."""
    return (torch.randint(-300, 300, shape) + 0.5) * step


def per_tensor(x, scale, zero_point, low, high, q):
    return [
        ops.quantize_per_tensor(x, 0.1, 3, *UNSIGNED),
        ops.quantize_per_tensor(x, 0.1, 0, *SIGNED),
        ops.quantize_per_tensor(x.to(bfloat16), 0.1, -7, -127, 127, int8),
        ops.quantize_per_tensor(x, 0.001, 5, -32768, 32767, int16),
        ops.quantize_per_tensor.tensor(x, scale, zero_point, *UNSIGNED),
        ops.quantize_per_tensor.tensor2(x, scale, zero_point, low, high, int8),
        ops.dequantize_per_tensor(ops.quantize_per_tensor(x, 0.3, -9, *SIGNED), 0.3, -9, *SIGNED),
        ops.dequantize_per_tensor(q, 0.1, 100, *SIGNED, out_dtype=bfloat16),
        ops.dequantize_per_tensor.tensor(q, scale, zero_point, *SIGNED),
        ops.dequantize_per_tensor.tensor2(q, scale, zero_point, low, high, int8),
        ops.convert_element_type.no_fuse(x, bfloat16),
    ]


def per_channel(x, scales, zero_points, q):
    return (
        ops.quantize_per_channel(x, scales, zero_points, 1, *SIGNED),
        ops.quantize_per_channel(x.mT, scales.double(), zero_points.int(), 2, *UNSIGNED),
        ops.dequantize_per_channel(q, scales, zero_points, 1, *SIGNED),
        ops.dequantize_per_channel(q, scales.double(), None, -2, *SIGNED, out_dtype=bfloat16),
        ops.dequantize_per_channel(q, scales, zero_points.to(int8), 1, *SIGNED),
        ops.fake_quant_per_channel(x, scales, zero_points, 1, -128, 127),
    )


def per_token_and_group(x, scales, zero_points, q):
    first = scales[:, :1], zero_points[:, :1]
    return (
        ops.quantize_per_token(x, first[0].double(), first[1], *SIGNED),
        ops.dequantize_per_token(q, *first, *SIGNED, torch.float32),
        ops.quantize_per_channel_group(x / 16, scales.double(), zero_points, *NIBBLES, 8),
        ops.quantize_per_channel_group(x, first[0].double(), first[1], *SIGNED, 64),
        ops.dequantize_per_channel_group(q, scales, zero_points.float(), *SIGNED, 8, torch.float32),
        ops.dequantize_per_channel_group(q, scales, None, *SIGNED, 8, torch.float16),
    )


def chosen_parameters(x):
    scale, zero_point = ops.choose_qparams_per_token(x, int8)
    return (
        ops.choose_qparams.tensor(x, 0, 255, 1e-7, uint8),
        ops.choose_qparams.tensor(x.abs() + 1, -128, 127, 0.5, int8),
        ops.choose_qparams_symmetric.tensor(x, -127, 127, 1e-7, int8),
        ops.choose_qparams_symmetric.tensor(x, 0, 255, 1e-7, uint8),
        ops.choose_qparams_per_token_asymmetric(x, int8),
        # Eager returns other types than the archive records.
        (scale.float(), zero_point.int()),
    )


def pooling_of_levels(a, b):
    x = ops.dequantize_per_tensor(a, 0.25, 7, *UNSIGNED).permute(0, 3, 1, 2)
    y = ops.dequantize_per_tensor(b, 0.5, -3, *SIGNED).permute(0, 3, 1, 2)
    pooled = F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(y, 2), (x + y).relu()
    return [ops.quantize_per_tensor(z, 0.5, 100, *UNSIGNED) for z in pooled]


def byte_vectors(x, a, b):
    """What else the vectors of bytes take part in."""
    wrapped = x.to(int8).float() + x.to(uint8).float(), a.to(int8), b.to(uint8).float()
    chosen = torch.where(x > 0, a, a.flip(0)), b.clamp(-5, 90), a > 99, b.bool(), (x > 1).to(uint8)
    return x.to(uint8), x.to(int8), wrapped, chosen, (a + a).float().sqrt()


class StoredLevels(torch.nn.Module):
    """Quantizes parameters in the graph, as `convert_pt2e(fold_quantize=False)` leaves it."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(randn(11, 24))
        self.register_buffer("bias", torch.randint(-9999, 9999, (24,), dtype=int32))

    def forward(self, ids):
        parameters = ops.choose_qparams_per_token_asymmetric(self.table, int8)
        table = ops.quantize_per_token(self.table, *parameters, *SIGNED)
        table = ops.dequantize_per_token(table, *parameters, *SIGNED, torch.float32)
        bias = ops.dequantize_per_tensor(self.bias, 1e-4, 0, -(2**31), 2**31 - 1, int32)
        return F.linear(F.embedding(ids, table) + bias, table)


SCALES = tensor([0.1, 0.3, 0.07])
EXTREMES = tensor([0.9, -0.9, 255.5, -129.0, 70000.0, 3e9, -3e9, 1e30])

CASES = {
    "quantize_per_tensor": case(
        per_tensor,
        torch.cat([near_ties(999, step=0.1), tensor([torch.inf, -torch.inf, -0.0])]),
        *(tensor([0.1], dtype=torch.float64), tensor([11]), tensor(-100), tensor(50), levels(37)),
    ),
    "quantize_per_channel": case(
        per_channel,
        *(near_ties(2, 3, 99, step=SCALES[:, None]), SCALES, tensor([0, 100, 3]), levels(2, 3, 21)),
    ),
    "quantize_per_token_and_group": case(
        per_token_and_group,
        *(randn(5, 24) * 9, torch.rand(5, 3) / 4 + 0.05, torch.randint(-4, 4, (5, 3))),
        levels(5, 24),
    ),
    "choose_quantization_parameters": lambda: Case(
        Function(chosen_parameters),
        calls=[(randn(2, 3, 37),), (randn(4, 3, 37) - 5,), (torch.zeros(2, 3, 37),)],
        dynamic=({0: Dim.DYNAMIC},),
        tolerance=0,
    ),
    "pooling_of_levels": case(
        pooling_of_levels, levels(2, 7, 6, 19, dtype=uint8), levels(2, 7, 6, 19)
    ),
    "byte_vectors": case(
        byte_vectors,
        torch.cat([randn(29) * 200, EXTREMES]),
        *(levels(37, dtype=uint8), levels(37)),
    ),
    "stored_levels": lambda: Case(StoredLevels(), [(tensor([[3, 0, 10], [1, 1, 7]]),)]),
}
