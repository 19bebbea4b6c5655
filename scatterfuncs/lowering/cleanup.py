"""The last touches to a body that has just been built."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator, subgraphs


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
