"""How If, Loop, Scan and SequenceMap pass values into their subgraphs and out again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from scatterfuncs.graph.nodes import subgraphs


class Use(NamedTuple):
    """A place where a value is read: an input of a node, or an output of a graph."""

    owner: ir.Node | ir.Graph
    slot: int
    value: ir.Value


class Link(NamedTuple):
    """Values that are passed on, and the subgraph inputs and node outputs that receive them. All have one type."""

    uses: list[Use]
    results: list[ir.Value]
    dtype: ir.DataType | None = None
    """The type, if the operator fixes it."""


def inputs_of(node: ir.Node) -> list[Use]:
    return [Use(node, slot, value) for slot, value in enumerate(node.inputs) if value is not None]


def outputs_of(graph: ir.Graph) -> list[Use]:
    return [Use(graph, slot, value) for slot, value in enumerate(graph.outputs)]


def links(node: ir.Node) -> Iterator[Link]:
    """The links of an If, a Loop, a Scan or a SequenceMap."""
    uses, bodies = inputs_of(node), list(subgraphs(node))
    if node.op_type == "If":
        yield Link(uses, [], ir.DataType.BOOL)
        for result, *branches in zip(node.outputs, *map(outputs_of, bodies), strict=False):
            yield Link(branches, [result])
        return
    formals, ends = list(bodies[0].inputs), outputs_of(bodies[0])
    if node.op_type == "Loop":
        for slot, dtype in enumerate([ir.DataType.INT64, ir.DataType.BOOL]):
            yield Link([use for use in uses if use.slot == slot], formals[slot : slot + 1], dtype)
        yield Link(ends[:1], [], ir.DataType.BOOL)
        formals, ends = formals[2:], ends[1:]
    scanned = len(formals) if node.op_type == "SequenceMap" else node.attributes.get_int("num_scan_inputs")
    carried = min(len(formals) - (scanned or 0), len(ends))
    first = len(node.inputs) - len(formals)  # Scan at opset 8 has a leading input that its body does not see
    for at, formal in enumerate(formals):
        start = [use for use in uses if use.slot == first + at]
        if at < carried:
            yield Link([*start, ends[at]], [formal, *node.outputs[at : at + 1]])
        else:
            yield Link(start, [formal])
    for at in range(carried, len(ends)):
        yield Link([ends[at]], list(node.outputs[at : at + 1]))
