"""Time insert_cast_like and fold_cast_like, proto to proto, as the graph grows tenfold.

python -m benchmarks literals scaling
"""

import time

from onnx import TensorProto, helper

import scatterfuncs as sf


def chain(nodes, *, shared):
    """Additions of a float32 constant to a float64: one constant for all, or one each."""
    steps = nodes - 1 if shared else nodes // 2
    constants = [helper.make_node("Constant", [], [f"c{i}"], value_float=1.0) for i in range(steps)]
    adds = [helper.make_node("Add", [f"x{i}", f"c{0 if shared else i}"], [f"x{i + 1}"]) for i in range(steps)]
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.DOUBLE, [4]) for i in (0, steps))
    graph = helper.make_graph([*constants[: 1 if shared else steps], *adds], "chain", [first], [last])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def best_of_three(function, model):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = function(model)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def main():
    print(f"{'constants':10} {'nodes':>7} {'insert, CPU s':>14} {'fold, CPU s':>12}")
    for shared in (False, True):
        for nodes in (5_000, 50_000):
            inserting, inserted = best_of_three(sf.insert_cast_like, chain(nodes, shared=shared))
            folding, _ = best_of_three(sf.fold_cast_like, inserted)
            print(f"{'shared' if shared else 'separate':10} {nodes:7,} {inserting:14.2f} {folding:12.2f}")


if __name__ == "__main__":
    main()
