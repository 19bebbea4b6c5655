"""Walk back from a value through operators, or to everything that is reachable from it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import onnx_ir as ir

from scatterfuncs.graph.nodes import is_operator

_Item = TypeVar("_Item", bound=Hashable)


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that makes `value`, if it is one of these standard operators."""
    node = None if value is None else value.producer()
    return node if is_operator(node, *op_types) else None


def skip_back(value: ir.Value, *op_types: str) -> ir.Value:
    """The first operand of the earliest node in a chain of these operators that ends in `value`."""
    while (node := made_by(value, *op_types)) and node.inputs[0]:
        value = node.inputs[0]
    return value


def reachable(seeds: Iterable[_Item | None], step: Callable[[_Item], Iterable[_Item | None]]) -> set[_Item]:
    """The seeds, and all that repeated steps lead to. None, which is an omitted operand, is left out."""
    found, pending = set(), list(seeds)
    while pending:
        if (item := pending.pop()) is not None and item not in found:
            found.add(item)
            pending += step(item)
    return found
