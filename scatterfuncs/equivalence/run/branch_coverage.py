"""Which arms of its Ifs a graph takes on given inputs."""

from __future__ import annotations

import dataclasses

import numpy as np

from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.serialization import Builder
from scatterfuncs.equivalence.run.maxima import with_maxima


class Branches:
    """`traced` is the graph with one output, which is 1 for each of `arms` that is taken."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._marks: dict[str, Graph] = {}
        self._arms = {arm for node in graph.walk() if node.standard_op == "If" for arm in node.subgraphs()}
        self.traced, order = with_maxima(self._marked(graph), self._marks) if self._arms else (graph, [])
        self.arms = [self._marks[name] for name in order]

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

    def _marked(self, graph: Graph) -> Graph:
        builder = Builder(node.with_subgraphs(self._marked) for node in graph.nodes)
        if graph in self._arms:
            self._marks[builder.constant([1], np.float64)] = graph
        return dataclasses.replace(graph, nodes=builder.nodes)
