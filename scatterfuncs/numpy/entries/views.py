"""An array's attributes, and the functions whose results share its memory."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import TABLE, Array, TypeOf
from scatterfuncs.numpy.core import (
    Size,
    axes_of,
    axis_of,
    broadcast,
    count_to,
    element_count,
    emit,
    flat,
    in_order,
    integer,
    is_fortran,
    product,
    rank,
    require,
    reshaped,
    reshaped_like,
    same,
    shape_of,
    size,
    sizes_of,
    smaller,
    transposed,
    unsqueezed,
    weak,
)
from scatterfuncs.numpy.entries.elementwise import isfinite
from scatterfuncs.numpy.entries.indexing import broadcast_shape
from scatterfuncs.numpy.promotion import as_type, asarray, astype, cast_by_rule, is_weak
from scatterfuncs.numpy.table import entry, member
from scatterfuncs.scripting.memory import Link, View
from scatterfuncs.scripting.tensors import overlaps


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one dimension."""
    return (*[slice(None)] * axis, index, ...) if axis >= 0 else (..., index, *[slice(None)] * (-1 - axis))


def copy_of(x: Array) -> Array:
    return Array(x.content, scalar=False)


def _contiguous(x: Array) -> Array:
    """`x` if it is in C order without gaps, and else a copy."""
    if x.contiguous:
        return x
    copy, key = copy_of(x), x.views[-1].key if x.views else None
    if not isinstance(key, tuple) or key[:2] != ("transpose", True):
        return copy.may_overlap(x)
    # A transposition leaves the elements where they are if it only moves dimensions of size 1.
    pairs = itertools.combinations(zip(key[2:], x.shape, strict=True), 2)
    moves = functools.reduce(operator.or_, [(m > 1) & (n > 1) for (i, m), (j, n) in pairs if i > j], False)
    if moves is False:
        return x
    if moves is True:
        return copy
    for buffer, link in overlaps(x).items():
        copy.buffer.link(buffer, Link(link.views, (~asarray(moves)).value) if link.flag is True else Link())
    return copy


def view_of(x: Array, key: tuple[Any, ...], read: Callable[..., Array], write: Any, **keeps: bool) -> Array:
    """`key` holds all that `read` depends on."""
    operands = tuple(part.content for part in key if isinstance(part, Array))
    return x.view_by(
        View(tuple(p.content if isinstance(p, Array) else p for p in key), read, write, operands), **keeps
    )


def _maybe_view(x: Array, of: Array) -> Array:
    return Array(x.content, scalar=False, ordered=False).may_overlap(of)


def _reshaped_back(x: Array, values: Array) -> Array:
    return reshaped_like(values, x)


def _with_rest(x: Array, sizes: list[Size]) -> list[Size]:
    """`sizes` with the -1 among them worked out."""
    rest = [axis for axis, each in enumerate(sizes) if isinstance(each, int) and each < 0]
    if len(rest) > 1:
        raise ValueError("a shape must have at most one -1; got more")
    for axis in rest:
        others, own = [each for i, each in enumerate(sizes) if i != axis], list(shape_of(x))
        require(product(others) != 0, "a shape with a -1 must have no 0")
        for other in list(others):  # what cancels needs no division
            if (match := next((i for i, each in enumerate(own) if same(each, other)), None)) is not None:
                del own[match], others[next(i for i, each in enumerate(others) if each is other)]
        sizes[axis] = product(own) // product(others) if others else product(own)
    return sizes


@entry(views=True)
def reshape(
    a: Array, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: bool | None = None
) -> Array:
    sizes = sizes_of(newshape if shape is None else shape)
    if is_fortran(a, order, "CFA") or order in ("F", "f"):
        return transpose(reshape(transpose(a), sizes[::-1], copy=copy))
    if copy is False and not (a.contiguous or a.fact.rank == 1):
        raise ValueError("copy must not be False for an array that may have gaps or another order in memory")
    a = copy_of(a) if copy else a
    if a.fact.rank is None:
        return emit(
            "Reshape", a, sizes, shape=None if any(same(each, -1) for each in sizes) else sizes
        ).may_overlap(a)
    sizes = _with_rest(a, sizes)
    if a.contiguous or a.ndim == 1:
        return view_of(a, ("reshape", *sizes), lambda x: reshaped(x, sizes), _reshaped_back, contiguous=True)
    return _maybe_view(reshaped(a, sizes), a)


@entry(method=True, views=True)
def ravel(a: Array, order: Any = "C") -> Array:
    a = _contiguous(transpose(a) if is_fortran(a, order) else a)
    return view_of(a, ("ravel",), flat, _reshaped_back, contiguous=True)


def elements(x: Array) -> Array:
    """`x.flat`: the elements in C order, whatever the strides, as a view."""
    return view_of(x, ("flat",), flat, _reshaped_back, contiguous=True)


@entry("permute_dims", views=True)
def transpose(a: Array, axes: Any = None) -> Array:
    if axes is None and a.fact.rank is None:
        return emit("Transpose", a).may_overlap(a)
    order = list(range(a.ndim))[::-1] if axes is None else axes_of(a, list(axes))
    if len(order) != a.ndim:
        raise ValueError(f"axes must name all {a.ndim} dimensions; got {axes}")
    back, stays = np.argsort(order).tolist(), order == sorted(order)
    read, write = (lambda x: transposed(x, order)), (lambda _, values: transposed(values, back))
    return view_of(a, ("transpose", a.contiguous, *order), read, write, ordered=stays, contiguous=stays)


@entry(method=True, views=True)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis_of(a, axis2)], order[axis_of(a, axis1)]
    return transpose(a, order)


@entry(views=True)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    placed = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in placed.values())
    return transpose(a, [placed[axis] if axis in placed else next(others) for axis in range(a.ndim)])


@entry("linalg.matrix_transpose", views=True)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@entry(views=True)
def expand_dims(a: Array, axis: Any) -> Array:
    axes = axes_of(a, axis, len(axis) if isinstance(axis, tuple | list) else 1)
    return view_of(a, ("expand", *axes), lambda x: unsqueezed(x, axes), _reshaped_back, contiguous=True)


@entry(method=True, views=True)
def squeeze(a: Array, axis: Any = None) -> Array:
    if axis is None and not all(isinstance(each, int) for each in a.shape):
        raise TypeError("squeeze must be given an axis, since a size that only a run knows might be 1")
    axes = [i for i, each in enumerate(a.shape) if each == 1] if axis is None else axes_of(a, axis)
    return view_of(
        a,
        ("squeeze", *axes),
        lambda x: emit("Squeeze", x, axes) if axes else x,
        _reshaped_back,
        contiguous=True,
    )


@entry(views=True)
def broadcast_to(array: Array, shape: Any) -> Array:
    if len(sizes := sizes_of(shape)) < array.ndim:
        raise ValueError(
            f"shape must have at least the {array.ndim} dimensions of the array; got {len(sizes)}"
        )
    return view_of(array, ("broadcast", *sizes), lambda x: broadcast(x, sizes), None)


@entry(views=True)
def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = [*map(asarray, args)]
    return tuple(broadcast_to(x, broadcast_shape(arrays)) for x in arrays)


@entry()
def broadcast_shapes(*shapes: Any) -> tuple[Size, ...]:
    return broadcast_shape([broadcast(asarray(False), sizes_of(shape)) for shape in shapes])


@entry(views=True)
def flip(m: Array, axis: Any = None) -> Array:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@entry(views=True)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@entry(method=True, views=True)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return diagonal_view(a, offset, axis1, axis2, writable=False)


def diagonal_view(a: Array, offset: int, axis1: int, axis2: int, *, writable: bool) -> Array:
    def places(x: Array) -> tuple[Array, tuple[Any, ...]]:
        block = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
        steps = count_to(smaller(*block.shape[-2:]))
        return block, (..., steps, steps)

    def write(x: Array, values: Array) -> Array:
        block, key = places(x := copy_of(x))
        block[key] = values
        return x

    key = ("diagonal", offset, axis1, axis2, writable)
    return view_of(a, key, lambda x: operator.getitem(*places(x)), write if writable else None, ordered=False)


@entry(views=True)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if isinstance(count := indices_or_sections, int | np.integer):
        require(count > 0, f"the number of sections must be positive; got {count}")
        each, extra = size(ary, axis_of(ary, axis)) // int(count), size(ary, axis) % int(count)
        is_even = same(extra, 0)
        indices_or_sections = [each * i + (0 if is_even else smaller(extra, i)) for i in range(1, count)]
    cuts = [None, *map(integer, indices_or_sections), None]
    return [ary[along(axis_of(ary, axis), slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


@entry(views=True)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if isinstance(count := indices_or_sections, int | np.integer):
        require(count > 0, f"the number of sections must be positive; got {count}")
        length = size(ary, axis_of(ary, axis))
        require(length % int(count) == 0, "split must divide the array into equal parts")
        indices_or_sections = [length // int(count) * i for i in range(1, count)]
    return array_split(ary, indices_or_sections, axis)


@entry(views=True)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


@entry("asanyarray", name="asarray", views=True)
def as_array(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Array:
    x = asarray(a, is_typed=dtype is not None)
    is_new = x.scalar or not isinstance(a, Array | np.ndarray)
    if dtype is not None and x.fact.dtype is None and not (copy or is_new):
        return _maybe_view(astype(x, dtype), x)
    if copy or is_new or (dtype is not None and x.type != as_type(dtype)):
        require(copy is not False, "copy must not be False where a new array is needed; write copy=None")
        converted = x if dtype is None else astype(x, dtype)
        return in_order(Array(converted.content, scalar=False, ordered=x.ordered), order)
    if order in (None, "K", "A"):
        return x
    laid_out = transpose(_contiguous(transpose(x))) if is_fortran(x, order) else _contiguous(x)
    require(
        copy is not False or laid_out.buffer is x.buffer, "copy must not be False where the order may change"
    )
    return laid_out


entry(name="ascontiguousarray", views=True)(lambda a, dtype=None: at_least_rank(1, as_array(a, dtype, "C")))
entry(name="asfortranarray", views=True)(lambda a, dtype=None: at_least_rank(1, as_array(a, dtype, "F")))


@entry(views=True)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Array:
    require(isfinite(x := as_array(a, dtype, order)), "the array must hold no infinity and no NaN")
    return x


@entry(name="require", views=True)
def required(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    flags = {flag[0].upper() for flag in requirements or ()}
    if not flags <= set("CFAEWO") or flags >= set("CF"):
        raise ValueError(f"requirements must be among C or F, A, E, W and O; got {requirements!r}")
    x = as_array(a, dtype, min(flags & set("CF"), default=None))
    # NumPy copies an array that is read-only or does not own its memory, which is not always known here.
    is_fit = "O" not in flags and ("W" not in flags or all(view.write for view in x.views))
    return x if is_fit else _maybe_view(x, x)


def _as_dtype(
    x: Array, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    converted = cast_by_rule(x, dtype, casting)
    if copy or x.scalar:
        return in_order(Array(converted.content, scalar=x.scalar, ordered=x.ordered), order)
    return as_array(x, dtype, order)


@entry(name="astype", views=True)
def as_dtype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    return _as_dtype(x, dtype, copy=copy)


@entry(views=True)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    require(-a.ndim <= start <= a.ndim, f"start must be in [{-a.ndim}, {a.ndim}]; got {start}")
    axis, start = axis_of(a, axis), start + a.ndim * (start < 0)
    return moveaxis(a, axis, start - (axis < start))


@entry(views=True)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    require(ary.ndim > 1, f"ary must have at least two dimensions; got {ary.ndim}")
    return split(ary, indices_or_sections)


def at_least_rank(count: int, x: Any) -> Array:
    x = as_array(x)
    axes = {(0, 3): (0, 1, 2), (1, 3): (0, 2), (2, 3): (2,)}.get((x.ndim, count), range(count - x.ndim))
    return expand_dims(x, tuple(axes)) if axes else x


def _at_least(count: int, *arys: Any) -> Any:
    arrays = tuple(at_least_rank(count, x) for x in arys)
    return arrays[0] if len(arrays) == 1 else arrays


def _zeros_like(x: Array) -> Array:
    zero = astype(asarray(0), x.dtype)
    return broadcast(zero, x.shape) if x.fact.rank is not None else emit("Expand", zero, emit("Shape", x))


def _item(x: Array) -> Any:
    if x.fact.dtype is None:
        return reshaped(x, [])
    return weak(
        astype(reshaped(x, []), {"b": bool, "i": np.int64, "u": np.int64}.get(x.type.kind, np.float64))
    )


def _tolist(x: Array) -> Any:
    return [_tolist(row) for row in x] if x.ndim else _item(x)


def _packed(arguments: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` means `x.reshape((2, 3))`."""
    return arguments[0] if len(arguments) == 1 else arguments


for _count in (1, 2, 3):
    entry(name=f"atleast_{_count}d", views=True)(functools.partial(_at_least, _count))
entry(name="flipud", views=True)(lambda m: flip(asarray(m), 0))
entry(name="fliplr", views=True)(lambda m: flip(asarray(m), 1))
entry(name="hsplit", views=True)(
    lambda ary, indices_or_sections: split(ary, indices_or_sections, int(ary.ndim > 1))
)
entry(name="dsplit", views=True)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
entry(name="linalg.diagonal", views=True)(lambda x, *, offset=0: diagonal(asarray(x), offset, -2, -1))
entry(name="real_if_close", views=True)(lambda a, tol=100: as_array(a))
entry(name="real", views=True)(lambda val: asarray(val))
entry(name="imag")(lambda val: 0 if is_weak(val) else _zeros_like(val))
entry(name="shape")(lambda a: asarray(a).shape)
entry(name="ndim")(lambda a: asarray(a).ndim)
entry(name="size")(lambda a, axis=None: asarray(a).size if axis is None else size(asarray(a), axis))
entry(name="isscalar")(lambda element: isinstance(element, Array) and element.scalar)

member("shape")(lambda x: OpenShape(x) if x.fact.rank is None else shape_of(x))
member("ndim")(rank)
member("size")(element_count)
member("dtype")(lambda x: TypeOf(x.frozen()))
member("itemsize")(lambda x: x.type.itemsize)
member("T")(transpose)
member("mT")(matrix_transpose)
member("real")(lambda x: x)
member("imag")(TABLE[np.imag])
member("flat")(elements)
member("conj")(lambda x: lambda: x)
member("copy")(lambda x: lambda order="C": in_order(x, order or "C"))
member("flatten")(lambda x: lambda order="C": copy_of(flat(x.T if is_fortran(x, order) else x)))
member("item")(
    lambda x: lambda *index: _item(x if not index else x[index] if len(index) > 1 else flat(x)[index])
)
member("tolist")(lambda x: functools.partial(_tolist, x))
member("fill")(lambda x: functools.partial(operator.setitem, x, ...))
member("astype")(lambda x: functools.partial(_as_dtype, asarray(x)))
member("reshape")(lambda x: lambda *shape, **options: TABLE[np.reshape](x, _packed(shape), **options))
member("transpose")(lambda x: lambda *axes: TABLE[np.transpose](x, _packed(axes) or None))


class OpenShape:
    """`x.shape` in a generic function, where single sizes can be read although their number is not known."""

    def __init__(self, x: Array) -> None:
        self.tensor = x.frozen()

    def __getitem__(self, axis: Any) -> Size:
        return shape_of(self.tensor)[axis] if isinstance(axis, slice) else size(self.tensor, axis)

    def __len__(self) -> int:
        return rank(self.tensor)

    def __iter__(self) -> Any:
        return iter(shape_of(self.tensor))
