"""Brings values out of the bodies of If, Loop and Scan, each time that they are computed.

A trace is one float64 vector of records: a value's number, its size and its elements. That passes through any
nesting, and the sizes may change from one iteration to the next.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name
from scatterfuncs.equivalence.run.maxima import VECTOR

FIRST_OPSET = 11
_DOUBLE = onnx.TensorProto.DOUBLE
_LONGEST_RECORD = 2**14
_LONGEST_TRACE = 2**20
"""A loop copies its trace in each iteration, so later iterations are left out."""


def traced(graph: Graph, numbers: Mapping[str, int]) -> tuple[list[Node], dict[Node, str]]:
    """The nodes of `graph`, and the trace of each that holds a value in `numbers` within its subgraphs."""
    builder, tracer, traces = Builder(), _Tracer(numbers), {}
    for node in graph.nodes:
        if tracer.enters(node):
            traces[node] = tracer.control_flow(node, builder.constant([], np.float64), builder)
        else:
            builder.nodes.append(node)
    return builder.nodes, traces


def records(trace: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    start = 0
    while start + 2 <= len(trace) and (stop := start + 2 + int(trace[start + 1])) <= len(trace):
        yield int(trace[start]), trace[start + 2 : stop]
        start = stop


def _flat(value: str, longest: int, builder: Builder) -> str:
    flat = builder.op("Reshape", value, builder.constant([-1], np.int64))
    return builder.op("Slice", flat, builder.constant([0], np.int64), builder.constant([longest], np.int64))


@dataclasses.dataclass
class _Tracer:
    numbers: Mapping[str, int]

    def enters(self, node: Node) -> bool:
        inner = (name for graph in node.subgraphs() for each in graph.walk() for name in each.outputs)
        return node.standard_op in ("If", "Loop", "Scan") and any(name in self.numbers for name in inner)

    def control_flow(self, node: Node, earlier: str, builder: Builder) -> str:
        """Adds `node`, and gives the trace `earlier` with what its subgraphs add to it."""
        result, carried = fresh_name(), fresh_name()
        inputs, outputs = list(node.inputs), [*node.outputs, result]
        attributes = dict(node.attributes)
        for name, value in node.attributes.items():
            if isinstance(body := value.value, Graph):
                nodes, trace = self._body(body, {"If": earlier, "Loop": carried}.get(node.op, ""))
                new = Graph(list(body.inputs), [*body.outputs, trace], nodes, body.declared | {trace: VECTOR})
                if node.op == "Loop":
                    new.inputs.insert(2, carried)
                    new.outputs.insert(1, new.outputs.pop())
                    new.declared[carried] = VECTOR
                    inputs, outputs = [*[*inputs, "", ""][:2], earlier, *inputs[2:]], [result, *node.outputs]
                attributes[name] = Attribute(value.type, new)
            elif name in ("scan_output_axes", "scan_output_directions"):
                attributes[name] = Attribute(value.type, [*value.value, 0])
        builder.nodes.append(dataclasses.replace(node, inputs=inputs, outputs=outputs, attributes=attributes))
        if node.op == "Scan":  # its state cannot grow, so each iteration gives a trace of its own
            return builder.op("Concat", earlier, _flat(result, _LONGEST_TRACE, builder), axis=0)
        return result

    def _body(self, body: Graph, earlier: str) -> tuple[list[Node], str]:
        builder = Builder()
        parts = [earlier or builder.constant([], np.float64)]
        for node in body.nodes:
            if self.enters(node):
                parts = [self.control_flow(node, builder.op("Concat", *parts, axis=0), builder)]
            else:
                builder.nodes.append(node)
            for name in filter(self.numbers.__contains__, node.outputs):
                elements = _flat(builder.op("Cast", name, to=_DOUBLE), _LONGEST_RECORD, builder)
                size = builder.op("Cast", builder.op("Shape", elements), to=_DOUBLE)
                parts += [builder.constant([self.numbers[name]], np.float64), size, elements]
        trace = _flat(builder.op("Concat", *parts, axis=0), _LONGEST_TRACE, builder)
        return builder.nodes, trace
