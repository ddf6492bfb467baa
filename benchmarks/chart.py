"""Draws Ingot's speed over the fastest peer as bars on a logarithmic axis, in SVG."""

import math
from collections.abc import Mapping

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 130, 60, 58, 11, 7
COLORS = "#1f5fa8", "#8db8e6", "#5c6770", "#b8c0c7"
LOSS_COLOR = "#c62828"

Series = Mapping[str, Mapping[str, float]]  # For each entry of the legend, each model's ratio.


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{text}</text>'


def _box(x: float, y: float, width: float, height: float, color: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{color}"/>'
    )


def svg(series: Series) -> str:
    exponents = [math.log2(ratio) for ratios in series.values() for ratio in ratios.values()]
    low, high = math.floor(min(-1, *exponents)), math.ceil(max(1, *exponents))

    def place(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(ratio) - low) / (high - low)

    colors = {label: COLORS[number % len(COLORS)] for number, label in enumerate(series)}
    bars, y = [], TOP
    for model in dict.fromkeys(model for ratios in series.values() for model in ratios):
        own = {label: ratios[model] for label, ratios in series.items() if model in ratios}
        bars.append(_text(LEFT - 10, y + BAR * len(own) / 2 + 4, model, "end"))
        for label, ratio in own.items():
            start, end = sorted((place(1), place(ratio)))
            bars.append(_box(start, y, end - start, BAR - 1, colors[label]))
            style = ' font-size="10"' + f' fill="{LOSS_COLOR}"' * (ratio < 1)
            bars.append(
                _text(end + 4, y + 9, f"{ratio:.2f}x" + ", a loss" * (ratio < 1), style=style)
            )
            y += BAR
        y += GAP

    height = y + 24
    frame = [_box(0, 0, WIDTH, height, "white")]
    frame.append(
        _text(LEFT, 20, "Ingot's speed over the fastest peer", style=' font-weight="bold"')
    )
    for number, (label, color) in enumerate(colors.items()):
        x = LEFT + 100 * number
        frame += [_box(x, 31, BAR, BAR, color), _text(x + BAR + 5, 41, label)]
    for ratio in (2.0**exponent for exponent in range(low, high + 1)):
        frame.append(
            _box(place(ratio) - 0.5, TOP - 6, 1, y - TOP + 6, "#333" if ratio == 1 else "#ddd")
        )
        frame.append(_text(place(ratio), y + 15, f"{ratio:g}x", "middle"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *frame, *bars, "</svg>\n"])
