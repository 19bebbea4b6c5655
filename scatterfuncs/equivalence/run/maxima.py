"""Collects the largest value that each probe takes in a run, through any nesting of If, Loop and Scan."""

from __future__ import annotations

import dataclasses
from collections.abc import Container

import numpy as np
import onnx

from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name

VECTOR = onnx.helper.make_tensor_type_proto(onnx.TensorProto.DOUBLE, [None])


def with_maxima(graph: Graph, probes: Container[str]) -> tuple[Graph, list[str]]:
    """The graph with one output, and the probe behind each of its elements.

    A probe is a float64[1] value that is not negative. One that is never computed gives 0.
    """
    builder, order = Builder(), _probes_in(graph, probes)
    vector = _collect(graph, probes, builder)
    return dataclasses.replace(graph, nodes=builder.nodes, outputs=[vector]), order


def _bodies(node: Node) -> list[Graph]:
    has_state = node.standard_op in ("If", "Loop") or (node.standard_op == "Scan" and node.opset >= 9)
    return node.subgraphs() if has_state else []


def _probes_in(graph: Graph, probes: Container[str]) -> list[str]:
    found = []
    for node in graph.nodes:
        found += [name for body in _bodies(node) for name in _probes_in(body, probes)]
        found += [name for name in node.outputs if name in probes]
    return found


def _collect(graph: Graph, probes: Container[str], builder: Builder) -> str:
    parts = [builder.constant([], np.float64)]
    for node in graph.nodes:
        sizes = {body: len(_probes_in(body, probes)) for body in _bodies(node)}
        if any(sizes.values()):
            parts.append(fresh_name())
            node = _extended(node, parts[-1], sizes, probes, builder)
        builder.nodes.append(node)
        parts += [name for name in node.outputs if name in probes]
    return builder.op("Concat", *parts, axis=0)


def _extended(
    node: Node, result: str, sizes: dict[Graph, int], probes: Container[str], outer: Builder
) -> Node:
    """The node with a new first output: its branch's maxima, or a running maximum that it carries."""
    at = 2 * (node.op == "Loop")  # after the trip count and the condition

    def extend(body: Graph) -> Graph:
        builder, inputs, outputs, carried = Builder(), list(body.inputs), list(body.outputs), fresh_name()
        own = _collect(body, probes, builder)
        if node.op == "If":
            parts = [
                own if arm is body else builder.constant([0] * n, np.float64) for arm, n in sizes.items()
            ]
            vector = builder.op("Concat", *parts, axis=0)
        else:
            inputs.insert(at, carried)
            vector = builder.op("Max", carried, own)
        outputs.insert(at // 2, vector)
        return Graph(inputs, outputs, builder.nodes, body.declared | {carried: VECTOR, vector: VECTOR})

    inputs = [*node.inputs, *[""] * (at - len(node.inputs))]
    if node.op != "If":
        inputs.insert(at, outer.constant([0] * sum(sizes.values()), np.float64))
    return dataclasses.replace(node.with_subgraphs(extend), inputs=inputs, outputs=[result, *node.outputs])
