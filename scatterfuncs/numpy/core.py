"""What the table's entries are built from: nodes, sizes, reshapes and run-time checks.

A *size* is a Python integer if export knows it, and otherwise a weak int64 scalar.
"""

from __future__ import annotations

import functools
import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis import sizes as symbolic
from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.analysis.schemas import schema_of
from scatterfuncs.functions.operators import numpy_operator
from scatterfuncs.graph import marks
from scatterfuncs.numpy.array import Array, DType, NeedsSignature
from scatterfuncs.passes.constants import converted
from scatterfuncs.passes.promotion import CAST_LIKE_OPSET
from scatterfuncs.scripting.control_flow import loop
from scatterfuncs.scripting.failures import pythons
from scatterfuncs.scripting.memory import Frame
from scatterfuncs.scripting.tracing import Operand, PendingCast, current

Size = Any


def emit(op_type: str, *inputs: Any, shape: Sequence[Size] | None = None, **attributes: Any) -> Array:
    """One operator. An integer input is an int64 scalar, and a list of sizes an int64 vector.

    `shape` states the result's, where the analysis cannot find it.
    """
    tracer, given = current(), {name: value for name, value in attributes.items() if value is not None}
    value = node(op_type, [_operand(x) for x in inputs], given)
    arrays = [x for x in inputs if isinstance(x, Array)]
    has_rank = op_type not in ("Expand", "Reshape") and all(x.fact.rank is not None for x in arrays)
    if has_rank and shape is None and tracer.shapes[value].rank is None:
        raise ValueError(f"the shapes must fit {op_type}; got {' and '.join(map(shape_text, arrays))}")
    return result(value, shape, ordered=all(x.ordered for x in arrays))


def node(op_type: str, operands: Sequence[Operand], attributes: dict[str, Any]) -> ir.Value:
    """Entries are written for the library's opset. In an older script, a node that it lacks becomes a call."""
    tracer = current()
    if tracer.opset >= marks.OPSET or _is_in_opset(op_type, len(operands), attributes):
        return tracer.node(op_type, operands, attributes)[0]
    function = numpy_operator.function(
        inputs=len(operands), operator=op_type, attributes=json.dumps(attributes)
    )
    tracer.register(function)
    return tracer.node(function, operands, {})[0]


def result(value: ir.Value, shape: Sequence[Size] | None = None, *, ordered: bool = True) -> Array:
    """The tensor for a new value: its elements if they are known, else the first value that equals it."""
    tracer, fact = current(), current().shapes[value]
    if fact.array is not None and fact.array.size <= SMALL:
        return Array(fact.array)
    value = tracer.earliest(value)
    if shape is not None and (stated := tuple(map(symbol, shape))) != fact.shape:
        tracer.define(value, Fact(fact.dtype, stated))
    return Array(value, ordered=ordered)


def _operand(x: Any) -> Operand:
    if isinstance(x, list | tuple | range):
        return vector(x).value
    if isinstance(x, Array):
        return (cast(x, x.type) if x.pending else x).value
    return x if x is None or isinstance(x, PendingCast) else current().constant(x, ir.DataType.INT64)


def _is_in_opset(op_type: str, count: int, attributes: dict[str, Any]) -> bool:
    schema = schema_of(ir.node(op_type, []), current().opset)
    return schema is not None and count <= schema.max_input and attributes.keys() <= schema.attributes.keys()


def call(template: Any, *tensors: Any, shape: Sequence[Size] | None = None, **options: Any) -> Any:
    """A call of a library function. `shape` states that of its first result."""
    tracer = current()
    function, inputs = template.resolve_call(list(tensors), options)
    body = tracer.register(function)
    first, *others = tracer.node(function, [_operand(x) for x in inputs], {}, len(body.outputs))
    return (result(first, shape), *map(result, others)) if others else result(first, shape)


def cast(x: Array, dtype: DType | type) -> Array:
    """`x` in `dtype`, and no longer weak."""
    tracer, to = current(), ir.DataType.from_numpy(np.dtype(dtype))
    if x.known is not None and x.fact.dtype != to:
        with np.errstate(all="ignore"):
            return Array(converted(x.known, to), scalar=x.scalar)
    if x.fact.dtype == to and not x.pending:
        return Array(x.content, scalar=x.scalar) if x.weak else x
    source = tracer.pending_cast(x.value, x.fact.dtype) if x.pending else x.value
    return result(tracer.op("Cast", source, to=int(to)), ordered=x.ordered)


def cast_like(x: Array, like: Array) -> Array:
    if (
        like.known is not None
        or (current().opset < CAST_LIKE_OPSET and like.fact.dtype is not None)
        or (like.fact.dtype is not None and x.fact.dtype == like.fact.dtype)
    ):
        return cast(x, like.type)
    return emit("CastLike", x, like)


def weak(x: Array) -> Any:
    """A scalar as the Python number that it stands for."""
    return Array(x.content, weak=True) if x.known is None else x.known.item()


def integer(x: Any, what: str = "an index") -> Size:
    """A Python integer, or an integer scalar, as a size."""
    if not isinstance(x, Array):
        return operator.index(x)
    if x.fact.rank not in (0, None) or (
        x.fact.dtype is not None and x.type.kind not in ("bui" if x.weak else "ui")
    ):
        raise TypeError(f"{what} must be an integer; got {x.type} of the shape {shape_text(x)}")
    return weak(cast(x if x.fact.rank == 0 else emit("Reshape", x, [], shape=()), np.int64))


def symbol(size: Size) -> symbolic.Size:
    return size if isinstance(size, int) else size.fact.sizes[0]


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are known to be equal."""
    return symbol(a) == symbol(b)


def at_least(a: Size, b: Size) -> bool:
    """Whether `a >= b` is certain."""
    return symbolic.at_least(symbol(a), symbol(b))


def larger(a: Size, b: Size) -> Size:
    return a if at_least(a, b) else b if at_least(b, a) else weak(emit("Max", a, b))


def smaller(a: Size, b: Size) -> Size:
    return b if at_least(a, b) else a if at_least(b, a) else weak(emit("Min", a, b))


def rank(x: Array) -> int:
    if (found := x.fact.rank) is None:
        raise NeedsSignature("rank")
    return found


def axis_of(x: Array, axis: Any, extra: int = 0) -> int:
    """`axis`, counted from the start if the rank is known. `extra` dimensions are about to be added."""
    axis = operator.index(axis)
    if x.fact.rank is None:
        return axis
    if not -(count := x.fact.rank + extra) <= axis < count:
        raise ValueError(f"axis must be in [{-count}, {count}); got {axis}")
    return axis % count


def axes_of(x: Array, axis: Any, extra: int = 0) -> list[int]:
    if axis is None:
        return list(range(rank(x)))
    axes = [axis_of(x, each, extra) for each in (axis if isinstance(axis, tuple | list) else [axis])]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis must name each dimension once; got {axis}")
    return axes


def size(x: Array, axis: int = 0) -> Size:
    """Read from the first tensor that has this size, so that `x` need not be computed for it."""
    if x.fact.rank == 0:
        raise pythons(TypeError("a scalar has no length"))
    known = None if x.fact.shape is None else x.fact.shape[axis]
    if isinstance(known, int):
        return known
    holder, axis = current().holder(known) or (_operand(x), axis)
    shape = emit("Shape", Array(holder), start=axis or None, end=axis + 1 or None, shape=[1])
    return weak(emit("Squeeze", shape, [0]))


def shape_of(x: Array) -> tuple[Size, ...]:
    return tuple(size(x, axis) for axis in range(rank(x)))


def element_count(x: Array) -> Size:
    return weak(emit("Size", x, shape=())) if x.fact.rank is None else product(shape_of(x))


def product(sizes: Sequence[Size]) -> Size:
    factor = math.prod(size for size in sizes if isinstance(size, int))
    others = [size for size in sizes if not isinstance(size, int)]
    return functools.reduce(operator.mul, [*others, factor] if factor != 1 or not others else others)


def shape_text(x: Array) -> str:
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in x.fact.shape or ())}]"


def sizes_of(shape: Any) -> list[Size]:
    """NumPy's forms of a shape argument: an integer, a sequence or a vector."""
    is_one = isinstance(shape, int | np.integer) or (isinstance(shape, Array) and shape.fact.rank == 0)
    return [integer(size, "a size") for size in ([shape] if is_one else shape)]


def vector(sizes: Sequence[Size]) -> Array:
    tracer, symbols = current(), tuple(map(symbol, sizes))
    if all(isinstance(size, int) for size in symbols):
        return Array(np.array(symbols, np.int64))
    for found in filter(None, map(tracer.holder, symbols)):
        if tracer.shapes[found[0]].shape == symbols:
            return emit("Shape", Array(found[0]))
    parts = [[size] if isinstance(size, int) else emit("Unsqueeze", size, [0]) for size in sizes]
    return parts[0] if len(parts) == 1 else emit("Concat", *parts, axis=0)  # type: ignore[return-value]


def reshaped(x: Array, sizes: Sequence[Size]) -> Array:
    """The elements of `x` in another shape, which has no -1. The run fails if they do not fit."""
    symbols = tuple(map(symbol, sizes))
    if x.fact.shape == symbols:
        return x
    if isinstance(x.fact.size, int) and isinstance(count := math.prod(symbols), int):
        if count != x.fact.size:
            raise ValueError(f"an array of the shape {shape_text(x)} cannot be reshaped to {list(symbols)}")
        if x.known is not None and all(isinstance(size, int) for size in symbols):
            return Array(x.known.reshape(symbols), scalar=False)
    unknown = [axis for axis, size in enumerate(symbols) if not isinstance(size, int)]
    if len(unknown) == 1 and 0 not in symbols and math.prod(symbols) == x.fact.size:
        return emit("Reshape", x, [size if isinstance(size, int) else -1 for size in symbols], shape=sizes)
    return emit("Reshape", x, sizes, allowzero=int(bool(unknown) or 0 in symbols) or None, shape=sizes)


def reshaped_like(x: Array, like: Array) -> Array:
    return (
        emit("Reshape", x, emit("Shape", like), allowzero=1)
        if like.fact.rank is None
        else reshaped(x, like.shape)
    )


def flat(x: Array) -> Array:
    return emit("Reshape", x, [-1]) if x.fact.rank is None else reshaped(x, [element_count(x)])


def transposed(x: Array, order: Sequence[int]) -> Array:
    if list(order) == sorted(order):
        return x
    if x.known is not None:
        return Array(x.known.transpose(order), ordered=False)
    return Array(emit("Transpose", x, perm=list(order)).content, ordered=False)


def moved(x: Array, sources: Sequence[int], start: int) -> Array:
    """`x` with the dimensions `sources` side by side from `start` on."""
    others = [axis for axis in range(rank(x)) if axis not in sources]
    return transposed(x, [*others[:start], *sources, *others[start:]])


def unsqueezed(x: Array, axes: Sequence[int]) -> Array:
    if not axes:
        return x
    return emit("Unsqueeze", x, axes) if x.known is None else Array(np.expand_dims(x.known, tuple(axes)))


def _order(x: Array, order: Any, choices: str = "CFAK") -> str:
    """The letter. A and K depend on how `x` lies in memory, so they stay unless that is known."""
    if (letter := str(order or "C").upper()) not in tuple(choices):
        raise ValueError(f"order must be one of {', '.join(choices)}; got {order!r}")
    return "C" if x.fact.rank in (0, 1) or (letter in "AK" and x.contiguous) else letter


def is_fortran(x: Array, order: Any, choices: str = "CFAK") -> bool:
    """Whether `order` reads the first dimension fastest."""
    if (letter := _order(x, order, choices)) in "AK":
        raise ValueError(
            f"order must be 'C' or 'F', since this array's order in memory is not known; got {order!r}"
        )
    return letter == "F"


def in_order(x: Array, order: Any) -> Array:
    """A copy that lies in memory as `order` says."""
    letter = _order(x, order or "K")
    return Array(x.content, scalar=x.scalar, ordered=letter == "C" or (letter == "K" and x.ordered))


def broadcast(x: Array, sizes: Sequence[Size]) -> Array:
    """`x`, repeated to fill `sizes`. The run fails if it is larger."""
    own, wanted = x.fact.shape, tuple(map(symbol, sizes))
    if own == wanted:
        return x
    if own is not None and len(own) > len(wanted):
        x = reshaped(x, shape_of(x)[len(own) - len(wanted) :])  # NumPy's assignments drop leading ones
    pairs = list(zip(reversed(own or ()), reversed(wanted), strict=False))
    if any(isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs):
        shown = [size if isinstance(size, int) else "?" for size in wanted]
        raise ValueError(
            f"the values must broadcast to the shape {shown}; got {shape_text(x)}".replace("'", "")
        )
    if 0 in wanted and x.fact.dtype is not None:
        # onnxruntime deletes an Expand that only takes a size from 1 to 0.
        return emit("ConstantOfShape", sizes, value=ir.tensor(np.zeros(1, x.type)), shape=sizes)
    if own is not None and all(a in (1, b) for a, b in pairs):
        return emit("Expand", x, sizes, shape=sizes)
    expanded = result(current().op("Expand", _operand(x), _operand(sizes)))
    return emit("Reshape", expanded, sizes, allowzero=1, shape=sizes)


def is_small(x: Array) -> bool:
    """Whether `x` is known to be so small that fewer nodes matter more than faster ones."""
    return isinstance(x.fact.size, int) and x.fact.size <= SMALL


def gathered(x: Array, index: Array, axis: int = 0) -> Array:
    """A Gather. For single elements it is a GatherElements, which onnxruntime runs four times as fast."""
    if x.fact.rank != 1 or not index.fact.rank or is_small(index):
        return emit("Gather", x, index, axis=axis or None)
    found = reshaped(emit("GatherElements", x, flat(index)), index.shape)
    return Array(found.content, ordered=x.ordered and index.ordered)


def count_to(size: Size) -> Array:
    """0, 1, ... up to `size`."""
    return emit("Range", 0, size, 1, shape=[size] if at_least(size, 0) else None)


def require(condition: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raise now, or fail the run, unless `condition` holds in every element."""
    if isinstance(condition, Array) and condition.known is None:
        current().require(condition.value, message)
    elif not np.all(condition.known if isinstance(condition, Array) else condition):
        raise error(message)


def repeat_turns(count: Size, turn: Callable[..., Any], *state: Any) -> tuple[Any, ...]:
    """A Loop in which `state = turn(counter, *state)`."""
    variables = Frame({"state": tuple(x.frozen() if isinstance(x, Array) else x for x in state)})

    def body(counter: Any) -> bool:
        current().heap.touch(variables)
        variables["state"] = tuple(turn(counter, *variables["state"]))
        return True

    if not isinstance(count, int) or count > 0:
        loop(count, True, body)
    if not isinstance(variables["state"], tuple):
        raise ValueError(variables["state"].reason)
    return variables["state"]


def bit_length(size: Size) -> Size:
    """How many bits a size has; 0 for a negative number."""
    if isinstance(size, int):
        return max(size, 0).bit_length()
    reached = emit("GreaterOrEqual", size, [2**k for k in range(63)])
    return weak(emit("ReduceSum", cast(reached, np.int64), keepdims=0))
