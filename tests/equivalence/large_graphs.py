"""Graphs of any size, and a partner for each verdict."""

import numpy as np
from onnx import TensorProto, helper

from tests.equivalence.mutations import disguised


def _model(nodes, output):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N"]) for name in ("x", output))
    graph = helper.make_graph(nodes, "graph", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def chain(size, middle="Neg"):
    names = ["x", *(f"t{i}" for i in range(size))]
    ops = [middle if i == size // 2 else "Neg" for i in range(size)]
    return _model([helper.make_node(op, [names[i]], [names[i + 1]]) for i, op in enumerate(ops)], names[-1])


def branches(size, middle="Neg"):
    """Like branches of two nodes; half of them are summed and half are dead."""
    nodes = []
    for i in range(size // 2):
        op = middle if i == size // 8 * 2 else "Neg"
        nodes += [helper.make_node("Relu", ["x"], [f"r{i}"]), helper.make_node(op, [f"r{i}"], [f"t{i}"])]
    nodes.append(helper.make_node("Sum", [f"t{i}" for i in range(0, size // 2, 2)], ["y"]))
    return _model(nodes, "y")


def pairs(make, size):
    """The other model for each verdict."""
    longer = make(size)
    longer.graph.node.append(helper.make_node("Identity", [longer.graph.output[0].name], ["out"]))
    longer.graph.output[0].name = "out"
    copy = disguised(make(size), np.random.default_rng(0))
    return {"identical": copy, "equivalent": longer, "different": make(size, "Abs")}
