"""From a Python function to an ONNX function with promoted literals."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from onnxscript import opset18
from onnxscript._internal import irbuilder
from onnxscript.values import Opset

from scatterfuncs.export.linking import called_functions
from scatterfuncs.literals.insert_cast_like import promote_literals
from scatterfuncs.scripting.converter import Converter
from scatterfuncs.scripting.expressions import Evaluator
from scatterfuncs.scripting.source import Source
from scatterfuncs.scripting.statements import Simplifier


def translate(
    function: Callable[..., Any],
    signature: inspect.Signature,
    bindings: Mapping[str, Any],
    *,
    name: str,
    opset: Opset,
    default_opset: Opset | None,
) -> irbuilder.IRFunction:
    """Script the body of `function`.

    Args:
        function: Supplies the body and the names that it sees.
        signature: The inputs and attributes of the ONNX function, with evaluated annotations.
        bindings: What each of `function`'s parameters stands for, as `Evaluator` represents it.
        name: The name of the ONNX function.
        opset: Its domain.
        default_opset: The opset of Python operators; by default that of the operators called.
    """
    source = Source(function)
    definition = source.parse()
    evaluator = Evaluator(source, source.environment())
    evaluator.scope.update(bindings)

    def annotation(value: Any) -> ast.expr | None:
        return None if value is signature.empty else evaluator.syntax(value, definition)

    parameters = signature.parameters.values()
    definition.name = name
    definition.body = Simplifier(source, evaluator).body(definition.body)
    definition.returns = annotation(signature.return_annotation)
    definition.decorator_list = []
    definition.args = ast.arguments(
        posonlyargs=[],
        args=[ast.arg(p.name, annotation(p.annotation)) for p in parameters],
        kwonlyargs=[],
        kw_defaults=[],
        defaults=[evaluator.syntax(p.default, definition) for p in parameters if p.default is not p.empty],
    )
    ast.fix_missing_locations(definition)

    result = Converter(source, evaluator.captured, opset, default_opset).translate(definition, opset18)
    callees = [callee.function_ir for callee in called_functions(result)]
    promote_literals(result, {callee.identifier(): callee for callee in callees})
    return result
