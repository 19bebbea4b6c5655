"""What onnxruntime may read otherwise than ONNX defines, so that a proof does not settle what it computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Program
from scatterfuncs.equivalence.model.signatures import dimensions, type_text

_RUNTIME_DOMAINS = ("ai.onnx", "com.microsoft", "com.ms.")


def name_clashes(program: Program) -> Iterator[str]:
    for domain, name, _ in program.functions:
        if not domain or domain.startswith(_RUNTIME_DOMAINS):
            yield f"defines {domain or 'ai.onnx'}::{name}, and a runtime may prefer its own kernel of that name"
    for function in (program.main, *program.functions.values()):
        for name in _shadowing(function.body, ()):
            yield f"has a subgraph whose initializer {name} shadows an outer value, and a runtime may use either"


def _shadowing(graph: Graph, outer: tuple[Graph, ...]) -> Iterator[str]:
    for node in graph.nodes:
        if node.op == INITIALIZER:
            name = node.outputs[0]
            if any(name in scope.producers or name in scope.inputs for scope in outer):
                yield name
        for subgraph in node.subgraphs():
            yield from _shadowing(subgraph, (*outer, graph))


def stale_shapes(graph: Graph, infer: Callable[[], Mapping[str, Fact]]) -> Iterator[str]:
    """Declared inner shapes that inference contradicts, or cannot confirm although Shape or Size reads them."""
    nodes = list(graph.walk())
    used = {name for node in nodes for name in node.inputs}
    measured = {name for node in nodes if node.standard_op in ("Shape", "Size") for name in node.inputs}
    declared = {
        name: type_
        for scope in (graph, *(subgraph for node in nodes for subgraph in node.subgraphs()))
        for name, type_ in scope.declared.items()
        if name in used and name in scope.producers and scope.producers[name].op != INITIALIZER
    }
    hints = {name: shape for name, type_ in declared.items() if (shape := dimensions(type_)) is not None}
    if not hints:
        return
    facts = infer()
    free = {size for name in graph.inputs for size in facts.get(name, Fact()).shape or ()}
    for name, hint in hints.items():
        actual = facts.get(name, Fact()).shape
        wrong = actual is not None and (
            len(actual) != len(hint)
            or any(
                isinstance(m, int) and m != n and (isinstance(n, int) or n in free)
                for m, n in zip(hint, actual, strict=True)
            )
        )
        if wrong or (
            name in measured and actual != tuple(hint) and all(isinstance(size, int) for size in hint)
        ):
            yield (
                f"declares {name} as {type_text(declared[name])}, which does not follow from its inputs,"
                " and an optimiser may rely on that"
            )
            return
