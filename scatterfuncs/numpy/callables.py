"""The Python function and the signature behind anything that `script` decorates."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from scatterfuncs.errors import ScriptError
from scatterfuncs.scripting.callees import package_of
from scatterfuncs.scripting.source import source_of

_EMPTY = inspect.Parameter.empty
# From Python 3.14 on, annotations are evaluated when they are asked for, and a missing name would raise there.
_LENIENT: dict[str, Any] = {"annotation_format": 3} if sys.version_info >= (3, 14) else {}


def function_and_signature(
    callee: Callable[..., Any], variables: Mapping[str, Any]
) -> tuple[types.FunctionType, inspect.Signature]:
    """Postponed annotations may name the `variables` of the enclosing function, which no closure keeps."""
    function = _behind(callee)
    if isinstance(callee, np.ufunc):
        names = ["x"] if callee.nin == 1 else [f"x{i + 1}" for i in range(callee.nin)]
        return function, inspect.Signature(
            [inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in names]
        )
    signature = inspect.signature(callee, follow_wrapped=not _has_own_parameters(callee), **_LENIENT)
    resolved = functools.partial(_resolved, function, variables)
    return function, signature.replace(
        parameters=[p.replace(annotation=resolved(p.annotation)) for p in signature.parameters.values()],
        return_annotation=resolved(signature.return_annotation),
    )


def _has_own_parameters(function: Any) -> bool:
    """False for a decorator's wrapper that passes everything on."""
    return (
        inspect.isfunction(function)
        and function.__code__.co_argcount + function.__code__.co_kwonlyargcount > 0
    )


def _behind(callee: Any) -> Any:
    if inspect.isfunction(callee) and (_has_own_parameters(callee) or not hasattr(callee, "__wrapped__")):
        source_of(callee)
        return callee
    if package_of(callee) != "numpy":
        for name in ("__func__", "__wrapped__", *["func"] * isinstance(callee, functools.partial)):
            if hasattr(callee, name):
                return _behind(getattr(callee, name))
        if inspect.isfunction(method := type(callee).__call__):
            return _behind(method)
    return lambda: callee  # compiled code has no line of its own, so this one stands for it


def _resolved(function: types.FunctionType, variables: Mapping[str, Any], annotation: Any) -> Any:
    text = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(text, str):
        return annotation
    source = source_of(function)
    try:
        return eval(text, function.__globals__, dict(variables))
    except Exception as error:
        imported = {
            n.asname or n.name.partition(".")[0] for n in ast.walk(source.tree) if isinstance(n, ast.alias)
        }
        if isinstance(error, NameError) and error.name in imported:
            return _EMPTY  # imported only under TYPE_CHECKING
        raise ScriptError(source.quote(source.definition, str(error))) from error
