"""From a library definition to an ONNX function, and the last steps that users' scripts share with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_dead_code
from scatterfuncs.graph.editing import name_uniquely
from scatterfuncs.graph.linking import start_loops
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes.cast_like_insertion import promote_literals
from scatterfuncs.scripting.expressions import available
from scatterfuncs.scripting.failures import Call
from scatterfuncs.scripting.hoisting import hoist
from scatterfuncs.scripting.onnxscript_private import IRFunction, new_function
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.source import source_of
from scatterfuncs.scripting.statements import run_function
from scatterfuncs.scripting.tensors import Traced, holds_tensors
from scatterfuncs.scripting.tracing import Tracer

UNNAMED_RESULT = "return_val"


def translate_definition(
    definition: Callable[..., Any],
    name: str,
    inputs: Sequence[str],
    bind: Callable[[dict[str, Traced]], Mapping[str, Any]],
) -> IRFunction:
    """The function `name`. `bind` takes its `inputs` by name, and gives the arguments of `definition`."""
    tracer, meaning, source = (
        Tracer(name, marks.OPSET, Traced, analyse=False),
        Semantics(),
        source_of(definition),
    )
    with tracer.active((Call(source, is_users=True), source.definition)):
        arguments = bind({each: Traced(tracer.input(each, Fact())) for each in inputs})
        returned = available(run_function(definition, arguments, meaning))
        results = returned if isinstance(returned, tuple) or holds_tensors(returned) else [returned]
        for position, result in enumerate(results):
            stem = f"{UNNAMED_RESULT}{position if len(results) > 1 else ''}"
            tracer.output(meaning.operand(result), stem)  # type: ignore[arg-type]
    return finish(tracer, marks.DOMAIN)


def finish(tracer: Tracer, domain: str, attributes: Iterable[ir.Attr] = ()) -> IRFunction:
    """The traced graph as a function, without dead code and with its literals cast."""
    graph = tracer.graph
    remove_dead_code(graph)
    if tracer.analyse and any(is_operator(node, "Loop") for node in graph.all_nodes()):
        hoist(graph, tracer.shapes)
        remove_dead_code(graph)
    name_uniquely(graph)
    start_loops(graph)
    for node in graph.all_nodes():
        node.version = graph.opset_imports.setdefault(node.domain, node.version or 1)
        if is_operator(node, "Loop"):
            # onnxruntime needs these two typed, which a nested function need not say.
            counters = node.attributes["body"].as_graph().inputs
            for value, dtype in zip(counters, (ir.DataType.INT64, ir.DataType.BOOL), strict=False):
                if value.type is None:
                    value.type, value.shape = ir.TensorType(dtype), ir.Shape([])
    # A copy, since subgraphs that were tried and dropped still count as readers of the graph's values.
    function = new_function(graph.name or "", domain, graph.clone(), attributes)
    promote_literals(function, tracer.signatures)
    return function
