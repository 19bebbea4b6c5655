"""Which arms of its Ifs a graph takes on given inputs."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx

from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name

_TRACE = onnx.helper.make_tensor_type_proto(onnx.TensorProto.INT64, [None])


class Branches:
    """`traced` is the graph with one output: the numbers of the arms taken, as places in `arms`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.arms: list[Graph] = []
        nodes, trace = self._trace(graph, [])
        self.traced = dataclasses.replace(graph, nodes=nodes, outputs=[trace])

    def straightened(self, taken: set[int]) -> Graph:
        """The graph with each If outside a loop replaced by the arm that it took."""
        chosen = {self.arms[number] for number in taken}
        builder = Builder()

        def copy(graph: Graph) -> None:
            for node in graph.nodes:
                if arm := next((arm for arm in node.subgraphs() if arm in chosen), None):
                    copy(arm)
                    for inner, outer in zip(arm.outputs, node.outputs, strict=True):
                        builder.op("Identity", inner, output=outer)
                else:
                    builder.nodes.append(node)

        copy(self._graph)
        return dataclasses.replace(self._graph, nodes=builder.nodes)

    def _trace(self, graph: Graph, own: list[int], earlier: str = "") -> tuple[list[Node], str]:
        builder = Builder()
        parts = [builder.constant(own, np.int64), *filter(None, [earlier])]
        for node in graph.nodes:
            if node.standard_op == "If":
                parts.append(fresh_name())
                arms = {name: self._arm(value) for name, value in node.attributes.items()}
                node = dataclasses.replace(node, attributes=arms, outputs=[*node.outputs, parts[-1]])
            elif node.standard_op == "Loop" and any(n.op == "If" for g in node.subgraphs() for n in g.walk()):
                parts.append(fresh_name())
                node = self._loop(node, builder.constant([], np.int64), parts[-1])
            builder.nodes.append(node)
        trace = builder.op("Concat", *parts, axis=0)
        return builder.nodes, trace

    def _arm(self, attribute: Attribute) -> Attribute:
        if not isinstance(arm := attribute.value, Graph):
            return attribute
        self.arms.append(arm)
        nodes, trace = self._trace(arm, [len(self.arms) - 1])
        traced = Graph(arm.inputs, [*arm.outputs, trace], nodes, arm.declared | {trace: _TRACE})
        return Attribute(attribute.type, traced)

    def _loop(self, node: Node, empty: str, result: str) -> Node:
        """The trace becomes the loop's first carried value."""
        (body,), earlier = node.subgraphs(), fresh_name()
        nodes, trace = self._trace(body, [], earlier)
        traced = Graph(
            [*body.inputs[:2], earlier, *body.inputs[2:]],
            [*body.outputs[:1], trace, *body.outputs[1:]],
            nodes,
            body.declared | {earlier: _TRACE, trace: _TRACE},
        )
        return dataclasses.replace(
            node,
            inputs=[*[*node.inputs, "", ""][:2], empty, *node.inputs[2:]],
            outputs=[result, *node.outputs],
            attributes={"body": Attribute(onnx.AttributeProto.GRAPH, traced)},
        )
