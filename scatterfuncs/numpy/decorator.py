"""The `script` decorator."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from onnxscript.values import Opset

from scatterfuncs.numpy.semantics import NumpyEvaluator
from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.source import Source
from scatterfuncs.scripting.translate import translate


def script(
    opset: Opset | None = None, default_opset: Opset | None = None, **kwargs: Any
) -> Callable[[Callable[..., Any]], ScriptFunction]:
    """Turn a Python function into an ONNX function, as `onnxscript.script` does, with exact literals.

    Operators and subscripts mean what they do in NumPy, and a literal takes the element type of the tensor that
    it meets. The body may call the library's variants with their options.
    Called on arrays, the result runs its exported graph.

    Args:
        opset: The domain of the function.
        default_opset: The opset of Python operators. By default, that of the operators called, or 18.
        **kwargs: Fields of the model that `to_model_proto` makes.

    Raises:
        ScriptError: The source cannot be scripted.
        LiteralError: A literal meets an annotated integer type that cannot hold it.
    """
    if opset is not None and not isinstance(opset, Opset):
        raise TypeError(f"opset must be an onnxscript Opset; got {opset!r}. Write @script(), with brackets")
    domain = opset or Opset("this", 1)

    def decorate(function: Callable[..., Any]) -> ScriptFunction:
        if not inspect.isfunction(function):
            raise TypeError(f"script must decorate a Python function; got {function!r}")
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        signature = _signature(function, caller.f_locals if caller else {})
        function_ir = translate(
            function,
            signature,
            dict,
            name=function.__name__,
            opset=domain,
            default_opset=default_opset,
            semantics=NumpyEvaluator,
        )
        function_ir.doc_string = inspect.getdoc(function)
        return ScriptFunction(domain, function, signature, function_ir, kwargs)

    return decorate


def _signature(function: Callable[..., Any], enclosing: dict[str, Any]) -> inspect.Signature:
    source = Source(function)
    with source.blaming(source.parse()):
        # Postponed annotations may name the enclosing function's variables, which no closure keeps.
        signature = inspect.signature(function, locals=enclosing, eval_str=True)
        for parameter in signature.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"a script's parameters must be positional; {parameter.name} is not")
    return signature
