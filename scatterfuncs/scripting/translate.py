"""From a Python function to an ONNX function with promoted literals."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir
from onnxscript.values import Opset

from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.graph import marks
from scatterfuncs.graph.linking import called_functions, start_loops
from scatterfuncs.passes.cast_like_insertion import promote_literals
from scatterfuncs.scripting.control_flow import prune
from scatterfuncs.scripting.expressions import Evaluator
from scatterfuncs.scripting.onnxscript_private import IRFunction, new_function
from scatterfuncs.scripting.signatures import declare_results, parameter
from scatterfuncs.scripting.source import Source
from scatterfuncs.scripting.statements import run_body
from scatterfuncs.scripting.tracing import Traced, Tracer, number_names

IN_PLACE = "scatterfuncs.in_place"
"""In the `meta` of a function that returns a number with no type yet: its source and the names that it saw."""


def translate(
    function: Callable[..., Any],
    signature: inspect.Signature,
    bind: Callable[[dict[str, Traced]], Mapping[str, Any]],
    *,
    name: str,
    opset: Opset,
    default_opset: Opset | None,
    semantics: type[Evaluator] = Evaluator,
) -> IRFunction:
    """Script the body of `function`.

    Args:
        function: Supplies the body and the names that it sees.
        signature: The inputs and attributes of the ONNX function, with evaluated annotations.
        bind: Given those by name, what each of `function`'s parameters stands for.
        name: The name of the ONNX function.
        opset: Its domain.
        default_opset: The opset of Python operators; by default that of the operators called.
        semantics: What operators and subscripts mean.
    """
    source = Source(function)
    definition, environment = source.parse(), source.environment()
    version = default_opset.version if default_opset else _opset_named(definition, environment)
    tracer = Tracer(name, version, located=semantics.located)
    evaluator = semantics(source, environment, tracer)
    with evaluator.at(definition):
        parameters = {formal.name: parameter(tracer, formal) for formal in signature.parameters.values()}
    returned = run_body(evaluator, definition, bind(parameters))
    with evaluator.at(definition.body[-1]):
        declare_results(tracer, returned, signature.return_annotation)
    _finish(tracer.graph, tracer.opset or marks.OPSET)

    attributes = [tensor.attribute for tensor in parameters.values() if tensor.attribute is not None]
    result = new_function(name, opset.domain, tracer.graph, attributes)
    callees = [callee.function_ir for callee in called_functions(result)]
    if promote_literals(result, {callee.identifier(): callee for callee in callees}, tracer.sizes):
        result.meta[IN_PLACE] = source, environment
    return result


def _opset_named(definition: ast.FunctionDef, environment: Mapping[str, Any]) -> int | None:
    """The standard opset that the body names, if it names just one."""
    values = (environment.get(node.id) for node in ast.walk(definition) if isinstance(node, ast.Name))
    versions = {value.version for value in values if isinstance(value, Opset) and not value.domain}
    return versions.pop() if len(versions) == 1 else None


def _finish(graph: ir.Graph, version: int) -> None:
    prune(graph)
    number_names(graph)
    start_loops(graph)
    graph.opset_imports[""] = version
    for node in graph.all_nodes():
        node.version = graph.opset_imports.setdefault(node.domain, node.version or 1)
        if is_operator(node, "Loop"):
            # onnxruntime needs these two typed, which a nested function need not say.
            counters = node.attributes["body"].as_graph().inputs
            for value, dtype in zip(counters, (ir.DataType.INT64, ir.DataType.BOOL), strict=False):
                if value.type is None:
                    value.type, value.shape = ir.TensorType(dtype), ir.Shape([])
