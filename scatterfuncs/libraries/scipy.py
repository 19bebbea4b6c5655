"""SciPy's sparse products, reductions by label, filters, special functions, transforms, distances and solvers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnxscript import opset18 as op
from scipy import fft, linalg, ndimage, sparse, special  # type: ignore[import-untyped]
from scipy.spatial import distance  # type: ignore[import-untyped]

import scatterfuncs as sf


def _one_of(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise NotImplementedError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def _declare(function: Any, stand_in: Callable[..., Any], *first: Any) -> None:
    sf.implements(function)(functools.update_wrapper(functools.partial(stand_in, *first), stand_in))


# scipy.sparse


class _Matrix:
    """A sparse matrix that a script has built. `kind` is the class that it stands for."""

    __array_ufunc__ = None
    __slots__ = ("_entries", "_in_order", "_kind", "dtype", "shape")
    ndim = 2

    def __init__(self, kind: Any, data: Any, rows: Any, columns: Any, shape: Any, in_order: bool) -> None:
        self._kind, self._entries, self._in_order = kind, (data, rows, columns), in_order
        self.shape, self.dtype = tuple(shape), np.dtype(data.dtype)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return getattr(self, "_kind", object)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._kind((1, 1)), name):
            raise AttributeError(name)
        raise NotImplementedError(f"a sparse matrix that a script builds has no `{name}`")

    def __eq__(self, other: object = None) -> bool:
        raise NotImplementedError("a sparse matrix that a script builds cannot be compared or tested")

    __ne__ = __bool__ = __eq__

    def _as(self, layout: str) -> _Matrix:
        return _Matrix(type(self._kind((1, 1)).asformat(layout)), *self._entries, self.shape, self._in_order)

    tocoo, tocsr, tocsc = (lambda A, own=own: A._as(own) for own in ("coo", "csr", "csc"))

    @property
    def T(self) -> _Matrix:
        data, rows, columns = self._entries
        return _Matrix(type(self._kind((1, 1)).T), data, columns, rows, self.shape[::-1], False)

    def toarray(self) -> Any:
        dense = np.zeros(self.shape, self.dtype)
        np.add.at(dense, self._entries[1:], self._entries[0])
        return dense

    def dot(self, x: Any) -> Any:
        x, (data, rows, columns) = np.asarray(x), self._entries
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(f"a sparse matrix of the shape {self.shape} cannot multiply one of {x.shape}")
        dtype = np.result_type(self.dtype, np.float32 if x.dtype == np.float16 else x.dtype)
        terms = x.astype(dtype)[columns] * (data if x.ndim == 1 else data[:, None]).astype(dtype)
        return sf.segment_reduce(terms, rows, self.shape[0], sorted_indices=self._in_order)

    def __matmul__(self, x: Any) -> Any:
        return self.dot(x)

    def __rmatmul__(self, x: Any) -> Any:
        return self.T.dot(np.asarray(x).T).T

    def __mul__(self, x: Any) -> Any:
        if np.ndim(x) == 0:
            return _Matrix(self._kind, self._entries[0] * x, *self._entries[1:], self.shape, self._in_order)
        if not issubclass(self._kind, sparse.spmatrix):
            raise NotImplementedError(
                "`*` of a sparse array takes a number; for the matrix product, write `@`"
            )
        return self.dot(x)

    def __rmul__(self, x: Any) -> Any:
        return self * x if np.ndim(x) == 0 else (self.T * np.asarray(x).T).T


def _expanded(kind: Any, data: Any, indices: Any, pointers: Any, shape: Any) -> _Matrix:
    lines = np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))
    if kind.__name__.startswith("csr"):
        return _Matrix(kind, data, lines, indices, shape, True)
    return _Matrix(kind, data, indices, lines, shape, False)


def _built(kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> _Matrix:
    if not isinstance(arg1, tuple) or not (len(arg1) == 2 or (len(arg1) == 3 and "coo" not in kind.__name__)):
        raise NotImplementedError(
            "arg1 must be (data, (rows, columns)), or for CSR and CSC (data, indices, indptr)"
        )
    # The matrix shares the data's memory, unless SciPy has to convert from COO.
    data = np.array(
        arg1[0], dtype, copy=True if copy or (len(arg1) == 2 and "coo" not in kind.__name__) else None
    )
    first, second = (np.asarray(each) for each in (arg1[1] if len(arg1) == 2 else arg1[1:]))
    if len(arg1) == 2:
        matrix = _Matrix(
            kind, data, first, second, shape or (int(first.max()) + 1, int(second.max()) + 1), False
        )
    else:
        order = 1 if "csr" in kind.__name__ else -1
        shape = shape or (len(second) - 1, int(first.max()) + 1)[::order]
        if len(second) != shape[::order][0] + 1 or second[0] != 0:
            raise ValueError("indptr must start at 0, and have one more item than the matrix has lines")
        matrix = _expanded(kind, data[: second[-1]], first[: second[-1]], second, shape)
    for index, length in zip(matrix._entries[1:], matrix.shape, strict=True):
        if index.shape != matrix._entries[0].shape or ((index < 0) | (index >= length)).any():
            raise ValueError("each entry of a sparse matrix must have a row and a column within its shape")
    return matrix


def _captured(method: Callable[..., Any], A: Any, x: Any) -> Any:
    _one_of("the format of a sparse matrix", (A.format, A.ndim), [("coo", 2), ("csr", 2), ("csc", 2)])
    if A.format == "coo":
        return method(_Matrix(type(A), A.data, A.row, A.col, A.shape, False), x)
    return method(_expanded(type(A), A.data[: A.indptr[-1]], A.indices[: A.indptr[-1]], A.indptr, A.shape), x)


for _name in (f"{layout}_{family}" for layout in ("coo", "csr", "csc") for family in ("array", "matrix")):
    _declare(getattr(sparse, _name), _built, getattr(sparse, _name))
    for _method in ("dot", "__matmul__", "__rmatmul__", "__mul__", "__rmul__"):
        _declare(getattr(getattr(sparse, _name), _method), _captured, getattr(_Matrix, _method))


# scipy.ndimage

_DIRECT_LABELS = 2**20  # labels below this are the segments' own numbers, and others are searched for
_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def _by_label(statistic: str, input: Any, labels: Any = None, index: Any = None) -> Any:
    if labels is None or index is None or np.ndim(index) == 0:
        x = np.asarray(input)
        if labels is not None:
            x, labels = np.broadcast_arrays(x, labels)
            x = x[labels > 0 if index is None else labels == index]
        return getattr(np, statistic)(x if statistic in ("sum", "min", "max") else x.astype(np.float64))
    x, labels = (each.ravel() for each in np.broadcast_arrays(input, labels))
    index = np.asarray(index)
    are_integers = labels.dtype.kind in "iu" and index.dtype.kind in "iu"
    if are_integers and ((index >= 0) & (index < _DIRECT_LABELS)).all():
        ids, slots, count = labels.astype(np.int64), index.astype(np.int64), int(index.max(initial=0)) + 1
    else:
        wanted = np.sort(index, None)
        ids, slots, count = np.searchsorted(wanted, labels), np.searchsorted(wanted, index), index.size
        ids = np.where(np.append(wanted, 0)[ids] == labels, ids, -1)
    if statistic == "min" and x.dtype.kind == "f":  # SciPy sorts, so NaN is the least only of NaN alone
        least = sf.segment_reduce(x, np.where(np.isnan(x), -1, ids), count, reduction="min")
        return np.where(sf.segment_reduce(np.isnan(x), ids, count, reduction="min"), np.nan, least)[slots]
    if statistic in ("min", "max"):
        return sf.segment_reduce(x, ids, count, reduction=statistic)[slots]
    x = x.astype(np.float64)
    result = sf.segment_reduce(x, ids, count)
    if statistic != "sum":
        members = sf.segment_reduce(np.ones_like(x), ids, count)
        result = result / members
    if statistic in ("var", "std"):
        result = (
            sf.segment_reduce(np.square(x - np.append(result, 0).take(ids, mode="clip")), ids, count)
            / members
        )
    return np.sqrt(result[slots]) if statistic == "std" else result[slots]


for _name, _statistic in {
    **{"sum": "sum", "sum_labels": "sum", "mean": "mean", "variance": "var", "standard_deviation": "std"},
    **{"minimum": "min", "maximum": "max"},
}.items():
    _declare(getattr(ndimage, _name), _by_label, _statistic)


def _lines(input: Any, output: Any, axes: Any, *options: Any) -> tuple[Any, list[Any]]:
    """The array, and each axis that is filtered with its options, which may be given once for all."""
    _one_of("output", output, [None])
    x = np.array(input)
    axes = range(x.ndim) if axes is None else [axes] if np.ndim(axes) == 0 else axes
    spread = [[each] * len(axes) if np.ndim(each) == 0 else each for each in options]
    return x, list(zip([range(x.ndim)[axis] for axis in axes], *spread, strict=True))


def _shifted(x: Any, axis: int, size: int, origin: int, mode: str, cval: Any) -> list[Any]:
    """`x` as each place of a window sees it."""
    _one_of("mode", mode, _MODES)
    widths = [
        (size // 2 + origin, (size - 1) // 2 - origin) if each == axis else (0, 0) for each in range(x.ndim)
    ]
    padded = np.pad(x, widths, _MODES[mode], **({"constant_values": cval} if mode == "constant" else {}))  # type: ignore[call-overload]
    return [padded[(*[slice(None)] * axis, slice(at, at - size + 1 or None))] for at in range(size)]


def _summable(x: Any) -> Any:
    return x if x.dtype == np.float32 else x.astype(np.float64)


def _extreme_filter(
    combine: Any,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    if (size is None) == (footprint is None) or (size is None and not np.all(footprint)):
        raise NotImplementedError(
            "one of size and footprint must be given, and a footprint must be true throughout"
        )
    x, lines = _lines(input, output, axes, np.shape(footprint) if size is None else size, origin, mode)
    for axis, length, offset, border in lines:
        x = functools.reduce(combine, _shifted(x, axis, length, offset, border, cval)) if length > 1 else x
    return x


_declare(ndimage.maximum_filter, _extreme_filter, np.maximum)
_declare(ndimage.minimum_filter, _extreme_filter, np.minimum)


@sf.implements(ndimage.uniform_filter)
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x, lines = _lines(input, output, axes, size, origin, mode)
    for axis, length, offset, border in lines:
        if length > 1:
            x = (
                functools.reduce(np.add, _shifted(_summable(x), axis, length, offset, border, cval)) / length
            ).astype(x.dtype)
    return x


def _gaussian(sigma: float, order: int, radius: int) -> Any:
    """The weights from the middle onwards. Each derivative multiplies them by another polynomial."""
    places, factor = np.arange(-radius, radius + 1), np.ones(1)
    weights = np.exp(-0.5 / (sigma * sigma) * places**2)
    for _ in range(order):
        factor = np.polyadd(np.polyder(factor), np.polymul(factor, [-1 / (sigma * sigma), 0]))
    return (np.polyval(factor, places) * (weights / weights.sum()))[radius:].tolist()


@sf.implements(ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    x, lines = _lines(input, output, axes, sigma, order, mode, radius)
    for axis, width, derivative, border, reach in lines:
        if derivative < 0:
            raise ValueError(f"order must not be negative; got {derivative}")
        if width > 1e-15:
            reach = int(truncate * width + 0.5) if reach is None else reach
            weights = _gaussian(float(width), derivative, reach)
            seen = _shifted(_summable(x), axis, 2 * reach + 1, 0, border, cval)
            # In SciPy's order, since the last bit decides how an integer is rounded down.
            pair = np.subtract if derivative % 2 else np.add
            terms = [pair(seen[reach - k], seen[reach + k]) * weights[k] for k in range(reach, 0, -1)]
            x = functools.reduce(np.add, terms, seen[reach] * weights[0]).astype(x.dtype)
    return x


@sf.implements(ndimage.gaussian_filter1d)
def gaussian_filter1d(input: Any, sigma: Any, axis: int = -1, *args: Any, **options: Any) -> Any:
    return gaussian_filter(input, sigma, *args, axes=axis, **options)


for _name in ("maximum_filter", "minimum_filter", "uniform_filter"):

    @sf.implements(getattr(ndimage, f"{_name}1d"))
    def _filter1d(input: Any, size: int, axis: int = -1, *, _of: str = _name, **options: Any) -> Any:
        return getattr(ndimage, _of)(input, size, axes=axis, **options)


# scipy.special

_ERF = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13)][::-1]
# (1 + 2 x) erfcx(x) is nearly constant, and a short polynomial in (x - 4) / (x + 4) has all its digits.
_NODES = 4 / np.tan(np.pi * (np.arange(256) + 0.5) / 512) ** 2  # Chebyshev's, as values of x
_SERIES = fft.dct((1 + 2 * _NODES) * special.erfcx(_NODES))[:25] / 256
_ERFCX = np.polynomial.chebyshev.cheb2poly([_SERIES[0] / 2, *_SERIES[1:]])[::-1].tolist()
_GAMMALN = [*(float((-1) ** k * special.zetac(k) / k) for k in range(28, 1, -1)), 1 - np.euler_gamma, 0.0]
_STIRLING = [float(b / (2 * k * (2 * k - 1))) for k, b in enumerate(special.bernoulli(16)[2::2], 1)][::-1]
_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


def _polynomial(factors: list[float], x: Any) -> Any:
    return functools.reduce(lambda total, factor: total * x + factor, factors)


def _erfcx(x: Any) -> Any:
    return _polynomial(_ERFCX, 1 - 8 / (x + 4)) / (1 + 2 * x)


def _small_erf(x: Any) -> Any:
    return x * _polynomial(_ERF, x * x)


def _erfc(x: Any) -> Any:
    tail = np.exp(-x * x) * _erfcx(abs(x))
    return np.where(x == 0, 1, np.where(x < 0, 2 - tail, tail))


@sf.script()
def _erf_operator(x: Any) -> Any:
    return op.Erf(x)


def _erf(x: Any) -> Any:
    if x.dtype == np.float32:
        return _erf_operator(x)
    return np.where(abs(x) >= 0.5, np.sign(x) * (1 - np.exp(-x * x) * _erfcx(abs(x))), _small_erf(x))


def _ndtri(p: Any) -> Any:
    """Two of Halley's steps from a first guess, which in the tails is Abramowitz and Stegun's 26.2.23."""
    q = np.minimum(p, 1 - p)
    t, middle = np.sqrt(-2 * np.log(q)), (0.5 - q) * _ROOT_2_PI
    tail = t - _polynomial([0.010328, 0.802853, 2.515517], t) / _polynomial(
        [0.001308, 0.189269, 1.432788, 1], t
    )

    def improved(x: Any) -> Any:
        central = (0.5 - q - _small_erf(x / _ROOT_2) / 2) * np.exp(x * x / 2)
        step = _ROOT_2_PI * np.where(
            q > 0.25, central, _erfcx(x / _ROOT_2) / 2 - np.exp(x * x / 2 + np.log(q))
        )
        return x + step / (1 - x * step / 2)

    x = improved(improved(np.where(q > 0.4, middle + middle**3 / 6, tail)))
    return np.sign(p - 0.5) * np.where(q == 0, np.inf, x)


def _gammaln(x: Any) -> Any:
    """Below 8.5, Taylor's series around 2 and the recurrence. Then Stirling's series, and below 0 the reflection."""
    a = abs(x)
    whole = np.rint(a)
    z = a - whole
    rising = functools.reduce(np.multiply, [np.where(whole > k, z + k, 1) for k in range(2, 8)])
    small = (
        _polynomial(_GAMMALN, z)
        + np.log(np.where(whole == 0, 1 / a, rising))
        - np.where(whole < 2, np.log1p(z), 0)
    )
    large = (a - 0.5) * np.log(a) - a + math.log(_ROOT_2_PI) + _polynomial(_STIRLING, 1 / (a * a)) / a
    positive = np.where(whole <= 8, small, large)
    reflected = -np.log(abs(np.sin(np.pi * z)) / np.pi) - np.log(a) - positive
    return np.where(np.isinf(x), x, np.where(x < 0, reflected, positive))


def _logit(p: Any) -> Any:
    return np.where(abs(p - 0.5) < 0.2, np.log1p((2 * p - 1) / (1 - p)), np.log(p / (1 - p)))


def _ufunc(
    ufunc: np.ufunc, formula: Callable[..., Any], is_wide: bool, *operands: Any, out: Any = None
) -> Any:
    """With `is_wide` the formula runs in float64, and else in the type of the result."""
    kinds = [type(x) if type(x) in (int, float) else np.dtype(np.asarray(x).dtype) for x in operands]
    dtype = ufunc.resolve_dtypes((*kinds, None))[-1]
    result = formula(*[np.asarray(x, np.float64 if is_wide else dtype) for x in operands]).astype(dtype)
    return result[()] if out is None else np.positive(result, out=out)


for _function, _formula, _is_wide in (
    (special.erf, _erf, False),
    (special.erfc, _erfc, True),
    (special.ndtr, lambda x: _erfc(x * -math.sqrt(0.5)) / 2, True),
    (special.ndtri, _ndtri, True),
    (special.gammaln, _gammaln, True),
    (special.expit, lambda x: 1 / (1 + np.exp(-x)), False),
    (special.logit, _logit, False),
    (special.xlogy, lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)), False),
):
    _declare(_function, _ufunc, _function, _formula, _is_wide)


@sf.implements(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    dtype = np.result_type(a, 1.0 if b is None else np.result_type(b, a), 1.0)
    a = np.atleast_1d(np.asarray(a, dtype))
    a = a if b is None else np.where(np.asarray(b) == 0, -np.inf, a)
    top = np.max(a, axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(top), top, 0)
    terms = np.exp(a - shift) if b is None else np.exp(a - shift) * np.asarray(b, dtype)
    # The largest terms are summed apart, so that the others keep their digits.
    large, rest = (np.sum(np.where(mask, 0, terms), axis, keepdims=True) for mask in (a != top, a == top))
    result = shift + np.where(
        abs(rest) < abs(large), np.log1p(rest / large) + np.log(abs(large)), np.log(abs(large + rest))
    )
    result, sign = (
        x if keepdims else np.squeeze(x, tuple(range(a.ndim)) if axis is None else axis)[()]
        for x in (result, np.sign(large + rest))
    )
    return (result, sign) if return_sign else result if b is None else np.where(sign < 0, np.nan, result)[()]


# scipy.fft, whose overwrite_x and workers only say how it may work


def _fft(
    name: str, x: Any, *args: Any, overwrite_x: bool = False, workers: Any = None, **options: Any
) -> Any:
    if len(args) > 3:
        raise NotImplementedError("the arguments after norm must be given by name")
    x = np.asarray(x)
    return getattr(np.fft, name)(
        x.astype(np.float32) if x.dtype == np.float16 else _inexact(x), *args, **options
    )


def _inexact(x: Any) -> Any:
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


for _name in [f"{kind}fft{rank}" for kind in ("", "i", "r", "ir") for rank in ("", "2", "n")] + [
    "hfft",
    "ihfft",
]:
    _declare(getattr(fft, _name), _fft, _name)


def _dct(
    inverse: bool,
    x: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: Any = None,
    orthogonalize: bool | None = None,
) -> Any:
    """Each type sums `x[j] * cos(pi * (j + a) * (k + b) / period)`, which is a Fourier transform between two turns."""
    _one_of("type", type, (1, 2, 3, 4))
    _one_of("norm", norm, (None, "backward", "ortho", "forward"))
    type = {2: 3, 3: 2}.get(type, type) if inverse else type
    x = np.moveaxis(_inexact(np.asarray(x)), axis, -1)
    n, dtype = x.shape[-1] if n is None else n, np.promote_types(x.dtype, np.float32)
    x = np.pad(x[..., :n], [(0, 0)] * (x.ndim - 1) + [(0, max(n - x.shape[-1], 0))]).astype(
        np.finfo(dtype).dtype
    )
    places, period, a, b = np.arange(n), n - (type == 1), (type % 2 == 0) / 2, (type > 2) / 2
    is_end = (places == 0) | (places == period)
    root = _ROOT_2 if (norm == "ortho" if orthogonalize is None else orthogonalize) else 1
    scale = (2 * period) ** -0.5 if norm == "ortho" else 0.5 / period if (norm == "forward") != inverse else 1
    before = np.where(is_end & (a == 0), root, 2) * (np.exp(-1j * np.pi * b / period * places) if b else 1)
    after = np.where(is_end & (b == 0), scale / root, scale) * np.exp(-1j * np.pi * a / period * (places + b))
    turned = x * before.astype(np.result_type(dtype, 1j) if b else dtype)
    spectrum = (np.fft.fft if b else np.fft.rfft)(turned, 2 * period)[..., :n]
    return np.moveaxis((spectrum * after.astype(spectrum.dtype)).real.copy(), -1, axis)


_declare(fft.dct, _dct, False)
_declare(fft.idct, _dct, True)


# scipy.spatial and scipy.linalg

_ORDERS = {"euclidean": 2, "sqeuclidean": 2, "cityblock": 1, "chebyshev": np.inf, "minkowski": 2}


@sf.implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: str = "euclidean", *, p: Any = None) -> Any:
    _one_of("metric", metric, ["minkowski"] if p is not None else [*_ORDERS, "cosine", "correlation"])
    a, b = np.asarray(XA, np.float64), np.asarray(XB, np.float64)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(f"XA and XB must be matrices with as many columns; got {a.shape} and {b.shape}")
    if metric == "sqeuclidean":
        return np.square(a[:, None] - b).sum(-1)
    if metric in _ORDERS:
        return np.linalg.norm(a[:, None] - b, _ORDERS[metric] if p is None else p, -1)
    if metric == "correlation":
        a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    return 1 - np.clip(a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)), -1, 1)


def _matrices(check_finite: bool, *given: Any) -> list[Any]:
    """In the type in which LAPACK would be called."""
    arrays = [np.asarray_chkfinite(x) if check_finite else np.asarray(x) for x in given]
    _one_of("the rank of the matrix", arrays[0].ndim, [2])
    return [x.astype(np.result_type(*arrays, np.float32)) for x in arrays]


@sf.implements(linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    _one_of("trans", trans, (0, 1, 2, "N", "T", "C"))
    a, b = _matrices(check_finite, a, b)
    a, lower = (a, lower) if trans in (0, "N") else (a.T, not lower)
    a = np.where(np.eye(len(a), dtype=bool), 1, a) if unit_diagonal else a
    # Elimination leaves an upper triangle as it is, and a lower one is that from the other end.
    if not lower:
        return np.linalg.solve(np.triu(a), b)
    axis = 0 if b.ndim == 1 else -2
    return np.flip(np.linalg.solve(np.triu(np.flip(a)), np.flip(b, axis)), axis).copy()


@sf.implements(linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    (a,) = _matrices(check_finite, a)
    if lower:
        return np.linalg.cholesky(a) + np.triu(a, 1), lower
    return np.linalg.cholesky(a.T).T + np.tril(a, -1), lower


@sf.implements(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, lower = c_and_lower
    halfway = solve_triangular(c, b, int(not lower), lower, check_finite=check_finite)
    return solve_triangular(c, halfway, int(lower), lower, check_finite=False)
