"""The questions that library code asks of an array before it computes: its kind, its layout and its memory."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import element_count, product, shape_of
from scatterfuncs.numpy.promotion import asarray
from scatterfuncs.numpy.table import entry, member
from scatterfuncs.scripting.tensors import overlaps


def _require_contiguous(x: Array, what: str) -> None:
    if not x.contiguous:
        raise TypeError(
            f"`{what}` is known only of a contiguous array; got a view. Call np.ascontiguousarray first"
        )


def _flags(x: Array) -> Any:
    _require_contiguous(x, "flags")
    is_also_fortran = x.ndim < 2 or (sum(size != 1 for size in shape_of(x)) < 2) | (element_count(x) == 0)
    is_writeable = not x.scalar and all(view.write for view in x.views)
    flags = {
        "c_contiguous": True,
        "contiguous": True,
        "f_contiguous": is_also_fortran,
        "fortran": is_also_fortran,
    }
    flags |= {"writeable": is_writeable, "aligned": True}
    by_key = {name.upper(): flag for name, flag in flags.items()} | {"C": True, "F": is_also_fortran}
    return type("Flags", (types.SimpleNamespace,), {"__getitem__": staticmethod(by_key.__getitem__)})(**flags)


def _strides(x: Array) -> tuple[Any, ...]:
    _require_contiguous(x, "strides")
    return tuple(product([*shape_of(x)[axis + 1 :], x.type.itemsize]) for axis in range(x.ndim))


@entry("shares_memory", views=True)
def may_share_memory(a: Array, b: Array) -> Any:
    if overlaps(a).keys().isdisjoint(overlaps(b)):
        return False
    if a.buffer is not b.buffer or (a.views and b.views):
        raise TypeError("whether these two arrays share memory is not known at export")
    return element_count(a if a.views else b) != 0


entry(name="iscomplexobj")(lambda x: asarray(x).type.kind == "c")
entry(name="isrealobj")(lambda x: asarray(x).type.kind != "c")
entry(name="iterable")(lambda y: not isinstance(y, Array) or y.ndim > 0)

member("nbytes")(lambda x: element_count(x) * x.type.itemsize)
member("flags")(_flags)
member("strides")(_strides)
member("device")(lambda x: "cpu")
member("__array_namespace__")(lambda x: lambda api_version=None: np)
