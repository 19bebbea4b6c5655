"""A graph-attention layer composed in onnxscript, exported once for graphs of any size."""

import argparse

import numpy as np
import onnxruntime
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf

FEATURES, HEADS, WIDTH = 16, 4, 8

rng = np.random.default_rng(0)
PROJECTION = rng.standard_normal((FEATURES, HEADS * WIDTH), np.float32) / 4
SENDING, RECEIVING = rng.standard_normal((2, HEADS, WIDTH), np.float32)


@sf.script()
def attend(x: FLOAT["N", FEATURES], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", HEADS * WIDTH]:
    nodes = op.Shape(x, end=1)
    hidden = op.Reshape(op.MatMul(x, PROJECTION), [0, HEADS, WIDTH])
    sent, received = op.ReduceSum(hidden * SENDING, [2]), op.ReduceSum(hidden * RECEIVING, [2])
    scores = op.LeakyRelu(op.Gather(sent, source) + op.Gather(received, target), alpha=0.2)
    # Both calls go by `target`, so export gives them one sort.
    weights = sf.segment_softmax(scores, target, nodes)
    return op.Flatten(sf.segment_reduce(weights * op.Gather(hidden, source), target, nodes))


def attend_in_numpy(x, source, target):
    hidden = (x @ PROJECTION).reshape(-1, HEADS, WIDTH)
    result = np.zeros_like(hidden)
    for node in np.unique(target):
        neighbours = hidden[source[target == node]]
        scores = (neighbours * SENDING).sum(2) + (hidden[node] * RECEIVING).sum(1)
        weights = np.exp(np.maximum(scores, 0.2 * scores))
        result[node] = np.einsum("eh,ehw->hw", weights / weights.sum(0), neighbours)
    return result.reshape(len(x), -1)


def main():
    session = onnxruntime.InferenceSession(sf.to_model(attend).SerializeToString())
    for nodes, edges in ((5, 0), (500, 5000)):
        x = rng.standard_normal((nodes, FEATURES), np.float32)
        source, target = rng.integers(nodes, size=(2, edges))
        (result,) = session.run(None, {"x": x, "source": source, "target": target})
        np.testing.assert_allclose(result, attend_in_numpy(x, source, target), atol=1e-4)
        print(f"{nodes} nodes, {edges} edges: the result matches NumPy")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
