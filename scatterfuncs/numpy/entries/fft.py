"""`np.fft` and the window functions.

A transform of a fixed length is one or two products with constant matrices, which onnxruntime runs many times as
fast as its DFT. Any other is a DFT in float64, since in float32 that loses up to five digits.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.complex_array import Complex, parts
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    axes_of,
    axis_of,
    cast,
    count_to,
    emit,
    integer,
    larger,
    product,
    require,
    reshaped,
    same,
    size,
    sizes_of,
)
from scatterfuncs.numpy.entries.assembly import concatenate, roll, stack
from scatterfuncs.numpy.entries.complex_rules import part_type
from scatterfuncs.numpy.entries.elementwise import cos, where
from scatterfuncs.numpy.entries.padding import pad
from scatterfuncs.numpy.entries.products import matmul, polyval
from scatterfuncs.numpy.entries.views import copy_of, moveaxis
from scatterfuncs.numpy.promotion import FLOAT64, HALF, asarray, operand
from scatterfuncs.numpy.table import entry

_SHORT = 64  # up to this length one product serves even a single frame, which reads the matrix for one use
_DIRECT = 512  # and up to this one, a batch
_LARGEST_MATRIX = 2**20


def _turns(numbers: Any, n: int, sign: int) -> npt.NDArray[Any]:
    """Powers of the n-th root of unity, which are exact at each quarter."""
    z = np.exp(sign * 2j * np.pi * (numbers % n) / n)
    return np.where(4 * numbers % n == 0, z.round(), z)


def _real_form(matrix: npt.NDArray[Any], x: list[Array]) -> list[npt.NDArray[Any]]:
    """The matrices that take the parts of a row, side by side, to each part of its product with `matrix`."""
    rows = np.concatenate([matrix, 1j * matrix][: len(x)], -2)
    return [each.astype(x[0].type) for each in (rows.real, rows.imag)]


def _joined(x: list[Array]) -> Array:
    return concatenate(x, -1) if len(x) > 1 else x[0]


def _in_two_products(x: list[Array], n: int, short: int, bins: int, sign: int, scale: float) -> list[Array]:
    """Cooley and Tukey's step on a frame as a matrix of `short` columns. The second product has the twiddles."""
    long, count = n // short, size(x[0])
    rows, columns = np.arange(long), np.arange(-(-bins // long))
    first = np.stack(_real_form(_turns(np.outer(rows, rows), long, sign), x), -1).reshape(-1, 2 * long).T
    numbers = np.arange(short)[:, None] * (rows[:, None, None] + long * columns)
    second = np.concatenate(_real_form(_turns(numbers, n, sign) * scale, x[:1] * 2), -1)

    def swapped(y: Array, sizes: list[Size], shape: list[Size]) -> Array:
        """`y`, taken to have these sizes, with the two before the last swapped. One frame has nothing to move."""
        return reshaped(y if same(count, 1) else reshaped(y, sizes).swapaxes(-3, -2), shape)

    # The frames lie side by side, since onnxruntime 1.23 cannot broadcast a matrix over an empty batch.
    height, width = len(x) * long, 2 * len(columns)
    y = matmul(Array(first.copy()), swapped(_joined(x), [count, height, short], [height, count * short]))
    y = matmul(swapped(y, [long, 2, count, short], [long, count, 2 * short]), Array(second))
    y = swapped(y, [long, count, width], [count, long * width])
    places = np.arange(bins) % long * width + np.arange(bins) // long
    return [emit("Gather", y, Array(places + which * len(columns)), axis=1) for which in (0, 1)]


def _of_rows(x: list[Array], n: Size, bins: Size, sign: int, scale: Any) -> list[Array]:
    """The first `bins` of each row's transform. A row has at most `n` elements."""
    count, length = x[0].shape
    short = max(k for k in range(1, _SHORT + 1) if n % k == 0 and k * k <= n) if isinstance(n, int) else 0
    is_direct = short and n <= _DIRECT and (n <= _SHORT or short < 4 or not same(count, 1))
    if not same(length, n) and not (is_direct and isinstance(length, int)):
        x = [reshaped(pad(each, [(0, 0), (0, n - length)]), [count, n]) for each in x]
    if is_direct:
        matrix = _turns(np.outer(np.arange(size(x[0], 1)), np.arange(bins)), n, sign) * scale
        return [matmul(_joined(x), Array(each)) for each in _real_form(matrix, x)]
    if short and 4 * max(n * short, (n // short) ** 2) <= _LARGEST_MATRIX:
        return _in_two_products(x, n, short, bins, sign, scale)
    # onnxruntime's inverse scales by a float32, so it is written as the transform between two conjugations.
    x = [x[0], -x[1]] if sign > 0 and len(x) > 1 else x
    y = emit("DFT", cast(stack(x, -1), FLOAT64), shape=[count, n, 2])[:, :bins]
    y = cast(y if isinstance(scale, float) and scale == 1 else y * scale, x[0].type)
    return [y[..., 0], -y[..., 1] if sign > 0 else y[..., 1]]


def _transform(a: Any, n: Any, axis: int, norm: str | None, kind: str, sign: int) -> Any:
    """`kind` says which side is real: "in", "out" or neither."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward'; got {norm!r}")
    given = [asarray(each) for each in parts(a)]
    require(kind != "in" or len(given) == 1, "a must be real; got a complex array", TypeError)
    dtype, axis = part_type(*given), axis_of(given[0], axis)
    x = [moveaxis(cast(each, dtype), axis, -1) for each in given]
    *batch, length = x[0].shape
    n = integer(n, "n") if n is not None else 2 * (length - 1) if kind == "out" else length
    require(n > 0, "n, the length of the transform, must be positive")
    half = n // 2 + 1
    if not at_least(used := half if kind == "out" else n, length):
        x = [each[..., :used] for each in x]
    x = [reshaped(each, [product(batch), size(each, -1)]) for each in x]
    if kind == "out":  # each bin stands for its mirror image too
        numbers = count_to(size(x[0], 1))
        x = [each * cast(where((numbers == 0) | (2 * numbers == n), 1, 2), dtype) for each in x]
    scale = n**-0.5 if norm == "ortho" else 1 / n if (norm == "forward") == (sign < 0) else 1.0
    bins = half if kind == "in" else n
    re, im = (
        copy_of(moveaxis(reshaped(y, [*batch, bins]), -1, axis)) for y in _of_rows(x, n, bins, sign, scale)
    )
    re.ordered = im.ordered = re.contiguous = im.contiguous = axis == len(batch)
    return Complex(re, im) if kind != "out" else cast(re, HALF) if given[0].type == HALF else re


def _along_axes(a: Any, s: Any, axes: Any, norm: Any, kind: str, sign: int) -> Any:
    first = asarray(parts(a)[0])
    lengths = None if s is None else sizes_of(s)
    if axes is None:
        axes = range(-(first.ndim if lengths is None else len(lengths)), 0)
    require(len(axes) > 0, "axes must name at least one dimension")
    require(lengths is None or len(lengths) == len(axes), "s must have one length for each of the axes")
    steps = [
        (size(first, axis) if n is not None and same(n, -1) else n, axis, "")
        for n, axis in zip(lengths or [None] * len(axes), axes, strict=True)
    ]
    steps[-1] = (*steps[-1][:2], kind)
    for n, axis, own in steps if kind == "out" else steps[::-1]:
        a = _transform(a, n, axis, norm, own, sign)
    return a


def _declare(name: str, kind: str, sign: int) -> None:
    entry(name=f"fft.{name}")(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, kind, sign))
    entry(name=f"fft.{name}n")(
        lambda a, s=None, axes=None, norm=None: _along_axes(a, s, axes, norm, kind, sign)
    )
    entry(name=f"fft.{name}2")(
        lambda a, s=None, axes=(-2, -1), norm=None: _along_axes(a, s, axes, norm, kind, sign)
    )


for _arguments in (("fft", "", -1), ("ifft", "", 1), ("rfft", "in", -1), ("irfft", "out", 1)):
    _declare(*_arguments)
entry(name="fft.hfft")(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, "out", -1))
entry(name="fft.ihfft")(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, "in", 1))


def _shifted(sign: int, x: Any, axes: Any = None) -> Array:
    x = asarray(x)
    return roll(x, [sign * (size(x, axis) // 2) for axis in axes_of(x, axes)], axes_of(x, axes))


entry(name="fft.fftshift")(functools.partial(_shifted, 1))
entry(name="fft.ifftshift")(functools.partial(_shifted, -1))


@entry(name="fft.fftfreq")
def fftfreq(n: Any, d: Any = 1.0) -> Array:
    numbers = count_to(n := integer(n, "n"))
    return where(2 * numbers < n, numbers, numbers - n) * (1.0 / (n * operand(d)))


@entry(name="fft.rfftfreq")
def rfftfreq(n: Any, d: Any = 1.0) -> Array:
    return count_to((n := integer(n, "n")) // 2 + 1) * (1.0 / (n * operand(d)))


def _window(shape: Callable[[Array], Array], M: Any) -> Array:
    """`shape` takes positions from -1 to 1."""
    M = integer(M, "M")
    return where(M == 1, 1.0, shape((2 * count_to(M) + 1 - M) / larger(M - 1, 1)))


entry(name="bartlett")(lambda M: _window(lambda x: 1 - abs(x), M))
entry(name="hanning")(lambda M: _window(lambda x: 0.5 + 0.5 * cos(math.pi * x), M))
entry(name="hamming")(lambda M: _window(lambda x: 0.54 + 0.46 * cos(math.pi * x), M))
entry(name="blackman")(
    lambda M: _window(lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(2 * math.pi * x), M)
)


@entry()
def kaiser(M: Any, beta: Any) -> Array:
    # The power series of the Bessel function I0, in 1 - x * x. Its later terms are below float64's digits.
    terms = np.cumprod([1.0, *(float(beta) / 2 / np.arange(1, int(abs(beta)) + 16)) ** 2])
    return _window(lambda x: polyval(Array(terms[::-1] / terms.sum()), 1 - x * x), M)
