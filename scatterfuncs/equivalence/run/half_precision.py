"""Makes onnxruntime's CPU provider round each float16 and bfloat16 result, as ONNX defines."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import onnx

from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name

_T = onnx.TensorProto
HALVES = (_T.FLOAT16, _T.BFLOAT16)


def rounded(graph: Graph, type_of: Callable[[str], int]) -> Graph:
    builder = Builder()
    for node in graph.nodes:
        node = node.with_subgraphs(lambda body: rounded(body, type_of))
        halves = {n: fresh_name() for n in node.outputs if type_of(n) in HALVES and node.op != INITIALIZER}
        inputs = node.inputs
        if widens := _needs_float32(node, type_of):
            inputs = [builder.op("Cast", n, to=_T.FLOAT) if type_of(n) == _T.BFLOAT16 else n for n in inputs]
        outputs = [halves.get(name, name) for name in node.outputs]
        builder.nodes.append(dataclasses.replace(node, inputs=inputs, outputs=outputs))
        for name, result in halves.items():
            result = builder.op("Cast", result, to=type_of(name)) if widens else result
            # The provider computes in float32 and drops adjacent casts. It also widens a lone float16 node
            # between two such nodes, but not a pair.
            builder.op("Identity", builder.op("Identity", result), output=name)
    return dataclasses.replace(graph, nodes=builder.nodes)


def _needs_float32(node: Node, type_of: Callable[[str], int]) -> bool:
    """The provider has almost no bfloat16 kernels, and does not widen such a node by itself."""
    types = [type_of(name) for name in (*node.inputs, *node.outputs) if name]
    return (
        _T.BFLOAT16 in types
        and all(types)
        and node.standard_op not in ("", "BitCast")
        and not node.subgraphs()
    )
