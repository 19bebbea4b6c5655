"""NumPy 2's rules for the element type in which operands meet, and the casts that take them there.

A literal that meets a tensor is left bare for the CastLike pass. In a generic function the tensor's type is not
known; it is then taken to be the result's, and a mark lets export refuse the types for which that is wrong.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import unknown
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.numpy.array import Array, DType, TypeOf
from scatterfuncs.numpy.core import broadcast, cast, cast_like, emit, require, shape_of, unsqueezed
from scatterfuncs.passes.check import require_held
from scatterfuncs.passes.constants import NUMBERS
from scatterfuncs.scripting.joining import is_growing, packed
from scatterfuncs.scripting.literals import weak_type
from scatterfuncs.scripting.tracing import current

BFLOAT16, HALF, FLOAT64, INT64, BOOL = map(
    np.dtype, (ml_dtypes.bfloat16, np.float16, np.float64, np.int64, bool)
)

IN_ENTRY = contextvars.ContextVar("in_entry", default=False)
"""Whether a literal comes from an entry of the table. Its arithmetic on indices needs no CastLike."""


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def _kind(dtype: DType) -> int:
    return 2 if is_float(dtype) else int(dtype.kind != "b")


def is_number(x: Any) -> bool:
    return isinstance(x, int | float) and not isinstance(x, np.generic)


def is_weak(x: Any) -> bool:
    return is_number(x) or (isinstance(x, Array) and x.weak)


def type_of(x: Any) -> DType:
    return weak_type(x).numpy() if is_number(x) else x.type


def as_type(dtype: Any) -> DType:
    """A `dtype` argument."""
    found = np.dtype(dtype.dtype if isinstance(dtype, TypeOf) else dtype)
    if found.kind in "cOSUmM" or ir.DataType.from_numpy(found) not in NUMBERS:
        raise TypeError(f"dtype must be bool, an integer or a float; got {found}")
    return np.dtype(found.name)


def astype(x: Array, dtype: Any) -> Array:
    return cast_like(x, dtype.tensor) if isinstance(dtype, TypeOf) else cast(x, as_type(dtype))


def cast_by_rule(x: Any, dtype: Any, casting: Any) -> Array:
    """An operand in `dtype`, if NumPy's rule `casting` allows that."""
    tensors = [each for each in (x, getattr(dtype, "tensor", None)) if isinstance(each, Array)]
    if casting != "unsafe" and all(each.fact.dtype is not None for each in tensors):
        own, to = type_of(x), as_type(dtype)
        fits = (is_weak(x) and _kind(own) <= _kind(to)) or (casting == "same_kind" and is_float(to))
        if not (fits or np.can_cast(own, to, casting)):
            raise TypeError(f"{own} cannot be cast to {to} by the rule {casting!r}; convert it with .astype")
    return convert(x, as_type(dtype)) if is_weak(x) else astype(x, dtype)


def operand(x: Any) -> Any:
    """A Python number or a tensor."""
    return x if is_number(x) or isinstance(x, Array) else asarray(x)


def asarray(x: Any, *, is_typed: bool = False) -> Array:
    """Anything as a tensor with a type of its own. A list may hold tensors, at any depth.

    With `is_typed` the use decides the element type, so a list of numbers may turn out to be empty in the run.
    """
    if isinstance(x, Array):
        return cast(x, x.type) if x.weak else x
    if isinstance(x, np.ndarray) and x.dtype.kind not in "cOSUmM":
        return Array.adopt(x)
    if is_growing(x):
        slot = packed(x).slot
        if slot.shape != () or slot.dtype is None or not (is_typed or slot.dtype.numpy() == FLOAT64):
            return from_sequence(x, 0, new_axis=True)
        return from_sequence([*x, np.zeros((), slot.dtype.numpy())[()]], 0, new_axis=True)[:-1].frozen()
    if isinstance(x, list | tuple) and _holds_arrays(x):
        rows = promote(*map(asarray, x))
        if all(row.known is not None for row in rows):
            return Array(np.stack([row.content for row in rows]))
        return emit("Concat", *(unsqueezed(row, [0]) for row in rows), axis=0)
    if (array := np.array(x)).dtype.kind in "cOSUmM":
        raise TypeError(f"an operand must be a tensor, a real number or a list of them; got {x!r}")
    return Array(array)


def _holds_arrays(items: Any) -> bool:
    return any(isinstance(x, Array) or (isinstance(x, list | tuple) and _holds_arrays(x)) for x in items)


def from_sequence(items: list[Any], axis: int, *, new_axis: bool) -> Array:
    """Stack or concatenate a list whose length only a run knows. The run fails if it is empty."""
    tracer, sequence = current(), packed(items)
    fact = sequence.slot.fact()
    if fact.shape is not None:
        axis %= len(fact.shape) + new_axis
        fact = Fact(fact.dtype, (*fact.shape[:axis], unknown(), *fact.shape[axis + (not new_axis) :]))
    attributes = {"axis": axis, "new_axis": int(new_axis)}
    return Array(tracer.node("ConcatFromSequence", [sequence.value], attributes, facts=[fact])[0])


def promote_types(a: DType, b: DType) -> DType:
    if BFLOAT16 not in (a, b) or a == b:
        return np.promote_types(a, b)
    other = b if a == BFLOAT16 else a
    return BFLOAT16 if other.itemsize == 1 else np.promote_types(np.float32, other)


def witness(operands: Sequence[Any]) -> list[Array]:
    """The operands that decide the type."""
    return [x for x in operands if not is_weak(x)]


def result_type(*operands: Any) -> DType | None:
    """None if that depends on a type which is not known."""
    strong = witness(operands)
    if any(x.fact.dtype is None for x in strong):
        return None
    numbers = max((type_of(x) for x in operands if is_weak(x)), key=_kind, default=BOOL)
    dtype = functools.reduce(promote_types, (x.type for x in strong), BOOL)
    return numbers if _kind(numbers) > _kind(dtype) else dtype


def convert(x: Any, dtype: DType) -> Array:
    """An operand in `dtype`. An integer type must hold a Python integer."""
    if is_number(x):
        if dtype.kind in "iu":
            require_held([x], ir.DataType.from_numpy(dtype), current().location)
        with np.errstate(over="ignore"):
            return Array(np.array(float(x) if is_float(dtype) else x).astype(dtype))
    if x.weak and dtype.kind in "iu" and x.type == INT64 and dtype != INT64:
        limits = np.iinfo(dtype)
        held = x >= 0 if dtype == np.uint64 else (x >= limits.min) & (x <= limits.max)
        require(held, f"a number that meets {dtype} must fit in it")
    return cast(x, dtype)


def stays_pending(x: Array, dtype: DType | None) -> bool:
    """Whether the pass casts `x` to `dtype`. It checks only literals, and a computed integer may not fit."""
    if not x.pending or dtype is None or dtype.kind not in "iu" or dtype == INT64 or x.type != INT64:
        return x.pending
    return is_operator(x.value.producer(), "Constant")


def unify(operands: Sequence[Any], dtype: DType | None) -> list[Any]:
    """The operands in `dtype`. The cast of a literal stays pending if there is a tensor for it to meet."""
    strong = witness(operands)
    if dtype is None:
        like = next(x for x in strong if x.fact.dtype is None)
        deciding = {id(x) for x in strong if x.fact.dtype != ir.DataType.BOOL}
        unified = [
            x if id(x) in deciding or is_number(x) or x.pending else cast_like(x, like) for x in operands
        ]
        if any(is_float(type_of(x)) for x in operands if id(x) not in deciding):
            current().expect(like.value, "float")
        return unified
    if all(x.known is not None for x in strong) or dtype == BOOL or (dtype == INT64 and IN_ENTRY.get()):
        return [convert(x, dtype) for x in operands]
    for number in filter(is_number, operands):
        convert(number, dtype)
    return [x if is_number(x) or stays_pending(x, dtype) else convert(x, dtype) for x in operands]


def with_pending_casts(operands: Sequence[Any]) -> list[Any]:
    """Unified operands as the inputs of one operator."""
    tracer, dtype = current(), next(x for x in operands if not is_weak(x)).fact.dtype
    values = (tracer.literal(x) if is_number(x) else x.value if x.pending else None for x in operands)
    return [
        x if value is None else tracer.pending_cast(value, dtype)
        for x, value in zip(operands, values, strict=True)
    ]


def with_casts_made(operands: Sequence[Any]) -> list[Array]:
    """Unified operands, all as tensors."""
    like = next(x for x in operands if not is_weak(x))
    if like.fact.dtype is not None:
        return [convert(x, like.type) if is_weak(x) else x for x in operands]
    return [emit("CastLike", *with_pending_casts([x, like])) if is_weak(x) else x for x in operands]


def promote(*operands: Any) -> list[Array]:
    """Tensors of one type."""
    given = [*map(operand, operands)]
    return with_casts_made(unify(given, result_type(*given)))


def assignable(values: Any, x: Array) -> Array:
    """`values` in the type of `x`, as an assignment converts them."""
    values = operand(values)
    if x.fact.dtype is None:
        return with_casts_made([values, x])[0] if is_number(values) else cast_like(values, x)
    if is_number(values) and is_float(x.type) and x.known is None:
        return emit("CastLike", *with_pending_casts([values, x]))
    return convert(int(values) if isinstance(values, float) and x.type.kind in "iu" else values, x.type)


def store(out: Any, values: Any) -> Array:
    """Write a result into `out`, as `out=` and `+=` do."""
    if not isinstance(out, Array) or out.scalar:
        raise TypeError(f"out must be an array; got {'a scalar' if isinstance(out, Array) else repr(out)}")
    values = asarray(values)
    if None in (out.fact.dtype, out.fact.rank) or (out.may_be_scalar and out.type == values.type):
        out.write(values)
        return out
    if not (
        is_float(out.type) or (not is_float(values.type) and np.can_cast(values.type, out.type, "same_kind"))
    ):
        raise TypeError(
            f"the result must be stored in {out.type}; got {values.type}. Write `x = x + y` and not `x += y`, or "
            "convert with .astype"
        )
    out.write(broadcast(cast(values, out.type), shape_of(out)))
    return out
