"""The functions that call a function of the user's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import TABLE, Array
from scatterfuncs.numpy.core import (
    Size,
    axis_of,
    broadcast,
    cast,
    flat,
    larger,
    moved,
    product,
    repeat_turns,
    require,
    reshaped,
)
from scatterfuncs.numpy.entries.creation import zeros, zeros_like
from scatterfuncs.numpy.entries.indexing import broadcast_shape
from scatterfuncs.numpy.entries.views import copy_of, moveaxis
from scatterfuncs.numpy.promotion import BOOL, as_type, asarray
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.tracing import current


def _filled(tables: Sequence[Array], start: int, rows: Callable[[Size], Sequence[Any]]) -> tuple[Array, ...]:
    """A Loop that writes each row of the tables, from `start` on."""

    def turn(counter: Size, *tables: Array) -> list[Array]:
        position, copies = counter + start if start else counter, [*map(copy_of, tables)]
        for table, row in zip(copies, rows(position), strict=True):
            table[position] = row
        return copies

    return repeat_turns(tables[0].shape[0] - start, turn, *tables)


@entry(views=True)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    axis = axis_of(arr, axis)
    lanes = moveaxis(arr, axis, -1)
    sizes = lanes.shape[:-1]
    require(product(sizes) > 0, "np.apply_along_axis must be given at least one slice")

    def apply(number: Size) -> list[Array]:
        key = [number // product(sizes[i + 1 :]) % larger(n, 1) for i, n in enumerate(sizes)]
        lane = lanes[number] if len(sizes) == 1 else lanes[tuple(key)]
        return [asarray(current().call(func1d, lane, *args, **kwargs))]

    (first,) = apply(0)  # which decides the result's shape and type
    (table,) = _filled([broadcast(first, [product(sizes), *first.shape])], 1, apply)
    table = reshaped(table, [*sizes, *first.shape])
    return Array(moved(table, range(len(sizes), table.ndim), axis).content, scalar=False, ordered=False)


def _vectorized(vectorized: Any, *args: Any, **kwargs: Any) -> Any:
    if vectorized.signature is not None:
        raise TypeError(f"np.vectorize is not supported with `signature`; got {vectorized.signature!r}")
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    arrays = {key: asarray(x) for key, x in given.items() if key not in vectorized.excluded}
    shape = broadcast_shape([*arrays.values()])
    arrays = {key: flat(broadcast(x, shape)) if x.ndim else x for key, x in arrays.items()}

    def apply(position: Size, as_numbers: bool = True) -> tuple[Any, ...]:
        elements = {key: x[position] if x.ndim else x[()] for key, x in arrays.items()}
        own = given | {key: x.item() if as_numbers else x for key, x in elements.items()}
        results = current().call(vectorized.pyfunc, *(own.pop(i) for i in range(len(args))), **own)
        return results if isinstance(results, tuple) else (results,)

    # NumPy finds the types from a call on its own scalars, and the values from calls on Python's numbers.
    if (types := vectorized.otypes) is None:
        require(product(shape) > 0, "np.vectorize must be given `otypes` for an empty array")
        types = [asarray(x).type for x in apply(0, as_numbers=False)]
    tables = _filled([zeros(product(shape), as_type(dtype)) for dtype in types], 0, apply)
    results = tuple(copy_of(reshaped(table, shape)) for table in tables)
    return results[0] if len(results) == 1 else results


TABLE[np.vectorize.__call__] = _vectorized


@entry(views=True)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    is_one = not isinstance(condlist, list | tuple) and asarray(condlist).ndim == x.ndim
    masks = [cast(asarray(mask), BOOL) for mask in ([condlist] if is_one else condlist)]
    if len(funclist) not in (len(masks), len(masks) + 1):
        raise ValueError(f"funclist must have {len(masks)} or {len(masks) + 1} items; got {len(funclist)}")
    masks.append(~functools.reduce(operator.or_, masks))
    y = zeros_like(flat(x))
    for mask, piece in zip(masks, funclist, strict=False):
        require(
            mask.ndim == x.ndim, f"each condition must have the {x.ndim} dimensions of x; got {mask.ndim}"
        )
        for ours, theirs in zip(mask.shape, x.shape, strict=True):
            require(ours == theirs, "each condition must have the shape of x", IndexError)
        mask = reshaped(mask, y.shape)
        y[mask] = current().call(piece, flat(x)[mask], *args, **kw) if callable(piece) else piece
    return Array(reshaped(y, x.shape).content, scalar=False, ordered=x.ordered)
