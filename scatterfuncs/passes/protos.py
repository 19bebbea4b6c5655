"""The CastLike passes as functions from a proto to a new one."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import TypeVar

import onnx
import onnx_ir as ir

from scatterfuncs.graph.files import read_model
from scatterfuncs.graph.protos import from_proto, to_proto
from scatterfuncs.passes.cast_like_folding import FoldCastLikePass
from scatterfuncs.passes.cast_like_insertion import InsertCastLikePass

_Proto = TypeVar("_Proto", onnx.ModelProto, onnx.FunctionProto, onnx.GraphProto)
_logger = logging.getLogger("scatterfuncs")


def insert_cast_like(x: _Proto, *, opset: int | None = None) -> _Proto:
    """A copy of a model, function or graph in which each literal takes the type of what it meets.

    `Add(A, 1)` becomes `Add(A, CastLike(1, A))`; `sf.passes.InsertCastLikePass` has the rules, and returns its
    report as data. Here each cast is logged at level INFO to the logger "scatterfuncs", one warning lists the
    casts that lose digits, and another the literals whose type could not be found.

    Args:
        x: A ModelProto, FunctionProto or GraphProto. It is not modified.
        opset: For a GraphProto, which does not record its own; by default the newest.

    Example:
        >>> graph = onnx.parser.parse_graph(
        ...     "g (double x) => (double y) { one = Constant<value_int = 1>() y = Add(x, one) }"
        ... )
        >>> [node.op_type for node in sf.insert_cast_like(graph).node]
        ['Constant', 'CastLike', 'Add']
    """
    result = InsertCastLikePass().call(_as_model(x, opset))
    for inserted in result.casts:
        _logger.info("%s", inserted)
    _warn([str(inserted) for inserted in result.casts if inserted.loses_digits])
    _warn(result.unresolved)
    return _as_proto(result.model, x)


def fold_cast_like(x: _Proto, *, opset: int | None = None) -> _Proto:
    """A copy of a model, function or graph without CastLike; the inverse of `insert_cast_like`.

    A cast that changes no type is removed, a cast of a literal becomes a constant, and any other becomes a Cast.
    A CastLike whose type is unknown, as in a function on its own, stays, and a warning lists them.

    Args:
        x: A ModelProto, FunctionProto or GraphProto. It is not modified.
        opset: For a GraphProto, which does not record its own; by default the newest.

    Example:
        >>> graph = onnx.parser.parse_graph("g (float x, double like) => (double y) { y = CastLike(x, like) }")
        >>> [node.op_type for node in sf.fold_cast_like(graph).node]
        ['Cast']
    """
    result = FoldCastLikePass().call(_as_model(x, opset))
    _logger.info("%d CastLike nodes are folded", result.folded)
    _warn(result.unresolved)
    return _as_proto(result.model, x)


def _warn(lines: Sequence[str]) -> None:
    if lines:
        warnings.warn("\n".join(lines), stacklevel=3)


def _as_model(x: object, opset: int | None) -> ir.Model:
    if not isinstance(x, onnx.ModelProto | onnx.FunctionProto | onnx.GraphProto):
        raise TypeError(f"x must be a ModelProto, FunctionProto or GraphProto; got {type(x).__name__}")
    if isinstance(x, onnx.GraphProto):
        newest = onnx.defs.onnx_opset_version()
        if opset is not None and not (isinstance(opset, int) and 1 <= opset <= newest):
            raise ValueError(f"opset must be an integer from 1 to {newest}; got {opset!r}")
        imports = [onnx.helper.make_opsetid("", opset or newest)]
        return from_proto(onnx.ModelProto(ir_version=onnx.IR_VERSION, graph=x, opset_import=imports))
    if opset is not None:
        raise ValueError(f"opset must be None for a {type(x).__name__}, which has its own; got {opset!r}")
    if isinstance(x, onnx.ModelProto):
        return read_model(x)
    return from_proto(onnx.ModelProto(ir_version=onnx.IR_VERSION, functions=[x]))


def _as_proto(model: ir.Model, like: _Proto) -> _Proto:
    proto = to_proto(model)
    if isinstance(like, onnx.ModelProto):
        return proto
    return proto.graph if isinstance(like, onnx.GraphProto) else proto.functions[0]
