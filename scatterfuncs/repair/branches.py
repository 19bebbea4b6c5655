"""Replace an If whose condition is known by the branch that it takes.

onnxruntime does that too when it loads a model, and crashes if two such Ifs enclose further control flow.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence, Set

import onnx_ir as ir

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Names, Replacement, values_of
from scatterfuncs.graph.nodes import subgraphs


def fold_branches_around(model: ir.Model, nodes: Set[ir.Node], facts: Shapes) -> bool:
    """Fold the Ifs that enclose one of `nodes`, and return whether there was any."""
    folded = [
        (node, taken)
        for node in model.graph.all_nodes()
        if (taken := facts.taken_branch(node)) is not None
        and any(not nodes.isdisjoint(graph.all_nodes()) for graph in subgraphs(node))
    ]
    fold_branches(model.graph, folded)
    return bool(folded)


def fold_branches(graph: ir.Graph, folded: Sequence[tuple[ir.Node, ir.Graph]]) -> None:
    """Replace each If of `graph` by the given branch. Outer ones must be listed before inner ones."""
    names, counts = Names(graph), collections.Counter(value.name for value in values_of(graph))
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
        for dead in (inner for body in subgraphs(node) for inner in body.all_nodes()):
            read += (value for value in dead.inputs if value and value.graph is graph)
            dead.resize_inputs(0)
        build.commit(outputs)
        remove_unused(read)
