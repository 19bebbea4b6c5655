"""The few nodes around one value, for drawing."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from scatterfuncs.equivalence.model.formatting import node_text
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node

_WIDEST = 3
_ROWS_ABOVE, _ROWS_BELOW = 3, 2


class Box(NamedTuple):
    op_type: str
    value: str
    text: str
    row: int
    """0 for the value itself, and negative for what it is computed from."""
    operands: tuple[str, ...]
    """The `value` of each box that feeds it."""


def excerpt(graph: Graph, name: str) -> tuple[Box, ...]:
    producers: dict[str, Node] = {}
    users: dict[str, list[str]] = defaultdict(list)
    for node in graph.walk():
        producers |= dict.fromkeys(filter(None, node.outputs), node)
        for operand in node.inputs:
            users[operand] += filter(None, node.outputs[:1])

    def operands(value: str) -> list[str]:
        return list(filter(None, producers[value].inputs)) if value in producers else []

    rows = {name: 0}
    for step, count, neighbours in ((-1, _ROWS_ABOVE, operands), (1, _ROWS_BELOW, users.__getitem__)):
        front = [name]
        for distance in range(1, count + 1):
            fresh = dict.fromkeys(
                other for value in front for other in neighbours(value) if other not in rows
            )
            front = list(fresh)[:_WIDEST]
            rows |= dict.fromkeys(front, step * distance)

    def box(value: str, row: int) -> Box:
        if (node := producers.get(value)) is None:
            return Box("input", value, value, row, ())
        op = "constant" if node.op in (INITIALIZER, "Constant") else node.op
        return Box(op, value, node_text(node), row, tuple(each for each in node.inputs if each in rows))

    return tuple(box(*item) for item in rows.items())
