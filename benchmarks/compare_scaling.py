"""Processor time of `compare` against the size of the graphs: python -m benchmarks.compare_scaling

The time of the process that runs the models is included.
"""

import argparse
import os

import numpy as np
from onnx import TensorProto, helper

from benchmarks.mutations import disguised
from scatterfuncs.equivalence import compare
from scatterfuncs.equivalence.run import runner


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[10_000, 100_000])
    sizes = parser.parse_args().sizes
    for make in (chain, branches):
        for size in sizes:
            model = make(size)
            for verdict, other in pairs(make, size).items():
                start = sum(os.times()[:4])
                report = compare(model, other)
                runner.stop_worker()  # a child's time is counted once it has ended
                seconds = sum(os.times()[:4]) - start
                assert report.verdict == verdict, report
                print(f"{make.__name__:10}{size:9,} nodes  {verdict:12}{seconds:7.2f} s", flush=True)


if __name__ == "__main__":
    main()
