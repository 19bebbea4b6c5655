"""Replace an If whose condition is known by the branch that it takes.

onnxruntime does that too when it loads a model, and crashes if two such Ifs enclose further control flow.
"""

from __future__ import annotations

import collections
from collections.abc import Set

import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator, subgraphs
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.editing import Names, Replacement, remove_unused, values_of


def taken_branch(node: ir.Node, facts: Shapes) -> ir.Graph | None:
    if is_operator(node, "If") and (condition := facts[node.inputs[0]].numbers):
        return node.attributes["then_branch" if condition[0] else "else_branch"].as_graph()
    return None


def fold_branches_around(model: ir.Model, nodes: Set[ir.Node], facts: Shapes) -> bool:
    """Fold the Ifs that enclose one of `nodes`, and return whether there was any."""
    folded = [
        (node, taken)
        for node in model.graph.all_nodes()
        if (taken := taken_branch(node, facts)) is not None
        and any(not nodes.isdisjoint(graph.all_nodes()) for graph in subgraphs(node))
    ]
    names, counts = Names(model.graph), collections.Counter(value.name for value in values_of(model.graph))
    for node, taken in reversed(folded):  # the inner ones first
        assert node.graph is not None
        results, moved, weights = list(taken.outputs), list(taken), list(taken.initializers.values())
        taken.outputs.clear()
        taken.initializers.clear()
        taken.remove(moved)
        for value in (*weights, *(value for inner in moved for value in inner.outputs)):
            if value.name and counts[value.name] > 1:  # another branch has that name too
                value.name = names.fresh(value.name)
        for weight in weights:
            node.graph.register_initializer(weight)
        node.prepend(moved)
        build, read = Replacement(node, names, {}), list(node.inputs)
        outputs = [build.op("Identity", value) for value in results]
        for dead in (inner for graph in subgraphs(node) for inner in graph.all_nodes()):
            read += (value for value in dead.inputs if value and value.graph is model.graph)
            dead.resize_inputs(0)
        build.commit(outputs)
        remove_unused(read)
    return bool(folded)
