"""Refuse a model that is past the limits, before any work that depends on its size."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.graph.call_graph import check_call
from scatterfuncs.graph.nodes import subgraphs
from scatterfuncs.limits import MAX_NESTING, MAX_NODES, MAX_SUBGRAPH_NESTING

TOO_DEEP = (
    f"subgraphs must nest at most {MAX_SUBGRAPH_NESTING} deep, as protobuf reads no deeper; got more. "
    "Put the branches one after another, or choose between their results with Where"
)
_TOO_MANY_LEVELS = (
    f"calls and subgraphs must nest at most {MAX_NESTING} deep; got some nested more than {MAX_NESTING}. "
    "Inline some of the functions"
)


def check_size(model: ir.Model) -> int:
    """The number of nodes once inlined. It takes time in proportion to the stored nodes."""
    measured: dict[ir.Function, tuple[int, int]] = {}

    def measure(graph: ir.Graph, callers: list[ir.Function], level: int, inner: int) -> tuple[int, int]:
        """The nodes of `graph` once inlined, and how many levels lie below it."""
        if inner > MAX_SUBGRAPH_NESTING:
            raise ValueError(TOO_DEEP)
        if level > MAX_NESTING:
            raise ValueError(_TOO_MANY_LEVELS)
        count, depth = len(graph), 0
        for node in graph:
            parts = [measure(each, callers, level + 1, inner + 1) for each in subgraphs(node)]
            if (callee := model.functions.get(node.op_identifier())) is not None:
                if callee not in measured:
                    if callee in callers:
                        check_call(callee, callers)
                    measured[callee] = measure(callee.graph, [*callers, callee], level + 1, 0)
                parts.append(measured[callee])
            for nodes, levels in parts:
                count, depth = count + nodes, max(depth, levels + 1)
        return count, depth

    count, depth = measure(model.graph, [], 0, 0)
    if depth > MAX_NESTING:
        raise ValueError(_TOO_MANY_LEVELS)
    if count > MAX_NODES:
        raise ValueError(
            f"a model must not have more than {MAX_NODES:,} nodes once its functions are inlined; "
            f"got {count:,}. Repeat the work with a Loop, or split the model"
        )
    return count
