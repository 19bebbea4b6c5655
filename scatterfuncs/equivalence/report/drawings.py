"""The plot of the error and the excerpts of the graphs, as SVG."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

from scatterfuncs.equivalence.model.formatting import printable
from scatterfuncs.equivalence.report.excerpts import Box
from scatterfuncs.equivalence.report.findings import InnerError

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 944, 22, 172
_WIDTH, _BOX_WIDTH, _BOX_HEIGHT, _ROW = 450, 138, 34, 52


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _tail(text: str, length: int) -> str:
    """Exporters put the path first, and what tells values apart last."""
    return escaped(text if len(text) <= length else f"…{text[1 - length :]}")


def error_plot(profile: Sequence[InnerError], jump: str | None) -> str:
    """On a logarithmic axis, with an error of 0 on a line of its own below."""
    powers = [max(math.log10(point.error), -17) for point in profile if point.error] or [0.0]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    step = math.ceil((high - low + 1) / 7)

    def height(power: float) -> float:
        return _BOTTOM - (power - low + step) / (high - low + step) * (_BOTTOM - _TOP)

    ticks = {f"1e{power}" if power else "1": height(power) for power in range(high, low - 1, -step)} | {
        "0": _BOTTOM
    }
    parts = [
        f'<path class="grid" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>'
        f'<text class="soft" x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
        for label, y in ticks.items()
    ]
    places = [
        (
            _LEFT + (i + 0.5) / len(profile) * (_RIGHT - _LEFT),
            height(max(math.log10(point.error), low)) if point.error else _BOTTOM,
        )
        for i, point in enumerate(profile)
    ]
    parts.append(f'<polyline class="curve" points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in places)}"/>')
    marks = []
    for point, (x, y) in zip(profile, places, strict=True):
        centre = f'cx="{x:.1f}" cy="{y:.1f}"'
        tip = f"<title>{escaped(f'{point.value} = {point.op_type}: {point.error:.2g}')}</title>"
        parts.append(f'<circle {centre} r="2.2">{tip}</circle>')
        if point.value == jump:
            marks.append(
                f'<circle class="jump" {centre} r="5">{tip}</circle><text class="jump" x="{x:.1f}" y="12"'
                f' text-anchor="{"end" if x > _RIGHT / 2 else "start"}">{_tail(point.value, 64)}</text>'
            )
    parts.append(
        f'<text class="soft" x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 20}" text-anchor="middle">'
        f"{len(profile):,} paired values, in the order of computation</text>"
    )
    label = 'role="img" aria-label="Relative error of each paired value"'
    return f'<svg viewBox="0 0 960 {_BOTTOM + 26}" {label}>{"".join(parts + marks)}</svg>'


def graph_drawing(boxes: Sequence[Box]) -> str:
    """Values flow downwards."""
    top, bottom = min(box.row for box in boxes), max(box.row for box in boxes)
    centres = {}
    for row in range(top, bottom + 1):
        values = [box.value for box in boxes if box.row == row]
        for i, value in enumerate(values):
            centres[value] = (
                _WIDTH / 2 + (i - (len(values) - 1) / 2) * (_BOX_WIDTH + 10),
                (row - top) * _ROW + 6,
            )
    edges, nodes = [], []
    for box in boxes:
        x, y = centres[box.value]
        for u, v in map(centres.__getitem__, box.operands):
            v += _BOX_HEIGHT
            bend = 0 if 0 < y - v < _ROW else _BOX_WIDTH * 0.8  # around the rows between
            edges.append(f'<path class="edge" d="M{u} {v}C{u - bend} {v + 12} {x - bend} {y - 12} {x} {y}"/>')
        nodes.append(
            f'<g class="{"" if box.row else "marked"}" text-anchor="middle"><title>{escaped(box.text)}</title>'
            f'<rect x="{x - _BOX_WIDTH / 2}" y="{y}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="5"/>'
            f'<text x="{x}" y="{y + 14}" font-weight="600">{_tail(box.op_type, 19)}</text>'
            f'<text class="soft" x="{x}" y="{y + 28}">{_tail(box.value, 21)}</text></g>'
        )
    size = f"{_WIDTH} {(bottom - top) * _ROW + _BOX_HEIGHT + 14}"
    return f'<svg viewBox="0 0 {size}" role="img" aria-label="The nodes around it">{"".join(edges + nodes)}</svg>'
