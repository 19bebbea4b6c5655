"""The last touches to a body that has just been built."""

from __future__ import annotations

import collections

import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator, subgraphs


def remove_dead_nodes(graph: ir.Graph) -> None:
    for node in reversed(list(graph)):
        if any(value.uses() or value.is_graph_output() for value in node.outputs):
            for subgraph in subgraphs(node):
                remove_dead_nodes(subgraph)
        else:
            for inner in (inner for subgraph in subgraphs(node) for inner in subgraph.all_nodes()):
                inner.resize_inputs(0)
            graph.remove(node, safe=True)


def sink_into_branches(graph: ir.Graph) -> None:
    """Move each node that only one branch of an If needs into that branch, so that the other does not pay for it."""
    branches = [branch for node in graph if is_operator(node, "If") for branch in subgraphs(node)]
    home = {node: branch for branch in branches for node in branch.all_nodes()}
    for node in reversed(list(graph)):
        places = {home.get(user) for user in node.successors()}
        branch = places.pop() if len(places) == 1 else None
        if branch is not None and not any(value.is_graph_output() for value in node.outputs):
            graph.remove(node)
            branch.insert_before(branch[0], node)
            home[node] = branch


def name_uniquely(graph: ir.Graph) -> None:
    """Number the names that repeat. The graph's own inputs and outputs keep theirs."""
    ends = [*graph.inputs, *graph.outputs]
    taken = {value.name for value in ends}
    nodes = list(graph.all_nodes())
    values = [value for subgraph in graph.subgraphs() for value in subgraph.inputs]
    values += [value for node in nodes for value in node.outputs if value not in ends]
    for things in (nodes, values):
        counts: collections.Counter[str | None] = collections.Counter()
        for thing in things:
            stem = thing.name
            while thing.name in taken:
                counts[stem] += 1
                thing.name = f"{stem}_{counts[stem]}"
            taken.add(thing.name)
