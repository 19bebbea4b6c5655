"""The elements of an operator's result, from those of its operands. Only what is exact is computed.

Floats are moved, compared and cast, but no arithmetic is done on them, since runtimes round it differently.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, VIEWS, Array, Fact
from scatterfuncs.analysis.shape_rules import pad_widths, slice_bounds
from scatterfuncs.analysis.sizes import Size, at_least, maximum, minimum, quotient, result_of

_PLAIN_TYPES = frozenset(range(ir.DataType.FLOAT, ir.DataType.COMPLEX64)) - {ir.DataType.STRING} | {
    ir.DataType.BFLOAT16
}


def _less(a: Size, b: Size) -> Size:
    return 1 if at_least(b, a + 1) else 0 if at_least(a, b) else result_of("<", a, b)


def _equal(a: Size, b: Size) -> Size:
    return 1 if a == b else 0 if 1 in (_less(a, b), _less(b, a)) else result_of("==", a, b)


def _modulo(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    return result_of("%", a, b, signed=not at_least(b, 0))


def _not(a: Size) -> Size:
    return 1 - a if isinstance(a, int) else result_of("not", a)


def _choose(condition: Size, a: Size, b: Size) -> Size:
    if isinstance(condition, int) or a == b:
        return a if condition else b
    return result_of("where", condition, a, b, signed=not (at_least(a, 0) and at_least(b, 0)))


# On Python integers and symbols. A truth value is 0 or 1.
_ELEMENTWISE: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": quotient,
    "Mod": _modulo,
    "Max": lambda *sizes: functools.reduce(maximum, sizes),
    "Min": lambda *sizes: functools.reduce(minimum, sizes),
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda a, b: _less(b, a),
    "LessOrEqual": lambda a, b: _less(a, b + 1),
    "GreaterOrEqual": lambda a, b: _less(b, a + 1),
    "Not": _not,
    "And": lambda a, b: b if a == 1 else a if b == 1 else a * b,
    "Or": lambda a, b: 1 if 1 in (a, b) else b if a == 0 else a if b == 0 else result_of("or", a, b),
    "Where": _choose,
}
_ON_FLOATS: dict[str, Callable[..., Array]] = {
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Abs": np.abs,
}


def result_contents(
    op_type: str, inputs: Sequence[Fact | None], attributes: Mapping[str, Any], result: Fact
) -> Array | None:
    """The elements of the first output, whose type and shape are those of `result`; None if not known."""
    if result.dtype not in _PLAIN_TYPES or result.dtype is None or not isinstance(count := result.size, int):
        return None
    shape: Any = result.shape
    given = [fact for fact in (inputs[:1] if op_type == "CastLike" else inputs) if fact is not None]
    if not all(isinstance(size, int) for size in shape) or not given:
        return None
    if op_type in ("Shape", "Size") and (sizes := given[0].shape) is not None:
        part = (
            [given[0].size] if op_type == "Size" else sizes[attributes.get("start") : attributes.get("end")]
        )
        return _typed(np.array(part, object).reshape(shape), result.dtype)
    if any(fact.contents is None or fact.dtype not in _PLAIN_TYPES for fact in given):
        return None
    arrays: list[Any] = [fact.contents for fact in given]
    is_free = (
        op_type in (*VIEWS, "Cast", "Clip", "Gather", "GatherElements", "Slice") and count <= arrays[0].size
    )
    if not is_free and max(count, *(array.size for array in arrays)) > SMALL:
        return None
    try:
        elements = _evaluate(op_type, inputs, arrays, attributes, result.dtype, shape)
        return None if elements is None else _typed(np.asarray(elements).reshape(shape), result.dtype)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None  # an index is symbolic, or the operands are bad and the run will say so


def _evaluate(
    op_type: str,
    inputs: Sequence[Fact | None],
    arrays: Sequence[Array],
    attributes: Mapping[str, Any],
    dtype: ir.DataType,
    shape: tuple[int, ...],
) -> Any:
    first, axis = arrays[0], attributes.get("axis", 0)
    if op_type in VIEWS:
        return first
    if op_type in ("Cast", "CastLike"):
        return _cast(first, dtype)
    if op_type == "Clip" and len(arrays) == 3 and all(array.dtype.kind == "i" for array in arrays):
        return np.clip(*arrays)
    if op_type == "Expand":
        return np.broadcast_to(first, shape)
    if op_type == "ConstantOfShape":
        return np.full(shape, attributes["value"].numpy().reshape(()) if "value" in attributes else 0)
    if op_type == "Concat":
        return np.concatenate(arrays, axis)
    if op_type == "Gather" or (op_type == "GatherElements" and first.ndim == 1):
        return np.take(first, arrays[1].astype(np.int64), axis)
    if op_type == "Slice" and (bounds := slice_bounds(inputs)) is not None:
        return first[tuple(slice(*bounds.get(i, (None,))) for i in range(first.ndim))]
    if op_type == "Pad" and attributes.get("mode", "constant") == "constant":
        fill = inputs[2] and inputs[2].sizes if len(inputs) > 2 else None
        return np.pad(first, pad_widths(inputs), constant_values=fill[0] if fill else 0)  # type: ignore[arg-type]
    if op_type == "ScatterElements" and first.ndim == 1 and "reduction" not in attributes:
        result = first.astype(np.result_type(first, arrays[2]))
        for position, update in zip(arrays[1].tolist(), arrays[2].tolist(), strict=True):
            result[position] = update
        return result
    if any(array.dtype.kind not in "biuO" for array in arrays):
        return _ON_FLOATS[op_type](*arrays) if op_type in _ON_FLOATS else None
    # As Python integers, so that an overflow is seen.
    arrays = [
        (array.astype(np.uint8) if array.dtype == np.bool_ else array).astype(object) for array in arrays
    ]
    if op_type in _ELEMENTWISE and not attributes:
        return np.frompyfunc(_ELEMENTWISE[op_type], len(arrays), 1)(*arrays)
    if op_type == "Range":
        return np.array(range(*(array.item() for array in arrays)), object)
    if op_type in ("ReduceSum", "ReduceProd") and not attributes.get("noop_with_empty_axes"):
        axes = tuple(arrays[1].ravel() if len(arrays) > 1 else attributes.get("axes", ()))
        return (np.sum if op_type == "ReduceSum" else np.prod)(arrays[0], axes or None)
    if op_type == "CumSum" and first.ndim == 1:
        step = -1 if attributes.get("reverse") else 1
        return np.cumsum(arrays[0][::step])[::step] - (arrays[0] if attributes.get("exclusive") else 0)
    return None


def _cast(array: Array, dtype: ir.DataType) -> Array | None:
    if array.dtype == np.object_:
        return array if dtype == ir.DataType.INT64 else None
    if dtype.is_integer() and array.dtype.kind not in "biu":
        return _typed(np.array([int(element) for element in array.astype(np.float64).flat], object), dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype.numpy())


def _typed(array: Array, dtype: ir.DataType) -> Array | None:
    """Raises OverflowError for a Python integer that the type cannot hold."""
    if array.dtype != np.object_:
        return array.astype(dtype.numpy(), copy=False)
    elements = [e.item() if isinstance(e, np.generic) else e for e in array.flat]
    if not all(isinstance(element, int) for element in elements):
        symbolic = dtype in (ir.DataType.INT64, ir.DataType.BOOL)
        return np.array(elements, object).reshape(array.shape) if symbolic else None
    if dtype != ir.DataType.BOOL and not all(dtype.min <= element <= dtype.max for element in elements):
        raise OverflowError
    return np.array(elements, dtype.numpy()).reshape(array.shape)
