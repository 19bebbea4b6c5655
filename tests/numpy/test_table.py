"""Each entry of the table against NumPy, on the exported graph, with fixed and with symbolic sizes.

A case is an expression over the arrays below. Each group of cases runs for each of its element types and shapes.
"""

import re

import numpy as np
import pytest

import scatterfuncs as sf
from scatterfuncs.numpy.table import METHODS, NAMES, find
from tests.scripting.generated import (
    assert_like_numpy,
    check,
    define,
    exported,
    in_numpy,
    needs_numpy_2,
    operators,
)
from tests.support import runner

pytestmark = needs_numpy_2

EDGES = [0.0, -0.0, 1, -1, 0.5, -0.3, 1e-9, 2.5, 8, 1000, -700.5, 710.2, 1e30, np.inf, -np.inf, np.nan]


def arrays(dtype, n, m, *, nan=False):
    """x, y: [n, m]; c: [2, n, m]; v, w: [n]; u: [m]; i: [n + 2], in [0, n); j: [n, m], in [0, m); b: a mask."""
    rng = np.random.default_rng(0)

    def values(*shape):
        numbers = rng.integers(-4 * (dtype.kind != "u"), 6, shape)
        numbers = numbers / 2 if dtype.kind == "f" else numbers > 0 if dtype.kind == "b" else numbers
        return (
            np.where(rng.random(shape) < 0.25, np.nan, numbers).astype(dtype)
            if nan
            else numbers.astype(dtype)
        )

    with np.errstate(over="ignore"):
        edges = np.array(EDGES).astype(dtype) if dtype.kind == "f" else values(8)
    return {
        **{"x": values(n, m), "y": values(n, m), "c": values(2, n, m), "v": values(n), "w": values(n)},
        **{"u": values(m), "i": rng.integers(max(n, 1), size=n and n + 2), "j": rng.integers(m, size=(n, m))},
        **{"b": rng.random((n, m)) < 0.5, "k": np.int64(2), "e": edges, "s": values(1)[0]},
    }


def each(names, form):
    return [form.format(name) for name in names.split()]


def written(statement, name="x"):
    """A statement that writes `t`, a copy of an array."""
    return f"(t := {name}.copy(), {statement}, t)[2]"


ALL, NUMBERS, REALS = "f4 f8 f2 i8 i4 i1 u1 ?", "f4 f8 i8 i2 u1", "f4 f8"
GROUPS = {
    "elementary": (
        "f4 f8 f2 i4 u1",
        each("exp exp2 expm1 log log2 log10 log1p sqrt cbrt sinh cosh tanh fabs rint signbit", "np.{}(e)")
        + each("arcsin arccos arctan arcsinh arccosh arctanh asin acos atan asinh acosh atanh", "np.{}(e)")
        + each("sin cos tan deg2rad rad2deg radians degrees sinc", "np.{}(x)")
        + each("arctan2 atan2 hypot logaddexp heaviside", "np.{}(e[:, None], e)")
        + ["np.copysign(e[:, None], e[:-1])", "np.float_power(abs(x), y)"],
    ),
    "arithmetic": (
        "f4 f8 f2 i8 i1 u1",
        each(
            "abs absolute negative positive sign square floor ceil trunc fix round around conj conjugate",
            "np.{}(e)",
        )
        + each("isnan isinf isfinite isposinf isneginf logical_not nan_to_num real imag", "np.{}(e)")
        + each("add subtract multiply divide true_divide maximum minimum fmax fmin", "np.{}(e[:, None], e)")
        + each("equal not_equal less less_equal greater greater_equal isclose", "np.{}(e[:, None], e)")
        + each("logical_and logical_or logical_xor", "np.{}(e[:, None], e)")
        + each("floor_divide remainder mod fmod divmod", "np.{}(x, y)")
        + each("power pow", "np.{}(x, abs(y))")
        + [
            "np.reciprocal(abs(x) + 1)",
            "np.clip(x, 1, y)",
            "x.clip(max=2)",
            "np.clip(x, -300, 0.5)",
            "x.round(-1)",
        ]
        + [
            "np.where(b, x, 0)",
            "np.where(x, 0.5, y)",
            "np.where(b, 1, 0)",
            "np.select([b, x > y], [x, y], 3)",
        ]
        + ["np.add(x, y, dtype=np.float64)", "np.allclose(x, y)", "np.allclose(e, e, equal_nan=True)"]
        + ["np.array_equal(x, x)", "np.array_equal(v, u)", "x.real", "x.imag", "x.conj()", "np.float32(s)"]
        + [
            written("np.add(x, y, out=t, where=b)"),
            written("np.multiply(t, 2, t)"),
            written("x.sum(1, out=t)", "v.astype(float)"),
        ],
    ),
    "neighbours": (
        "f4 f8",
        [
            "np.sign(np.nextafter(e[2:, None], e) - e[2:, None])",  # a GPU flushes the neighbours of 0
            "(np.nextafter(e, 3) - e) / np.maximum(abs(e) * np.finfo(e.dtype).eps, np.finfo(e.dtype).tiny)",
        ],
    ),
    "bits": (
        "i8 i1 u4 ?",
        each(
            "bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift bitwise_right_shift",
            "np.{}(x, y)",
        )
        + each("invert bitwise_not bitwise_invert", "np.{}(x)"),
    ),
    "sums": (
        ALL,
        each("sum prod any all mean var std count_nonzero cumsum cumprod", "np.{}(x)")
        + each("sum prod any all mean var std cumsum cumprod", "c.{}(1)")
        + each("sum prod any mean var", "np.{}(c, (0, -1), keepdims=True)")
        + ["x.sum(0, np.float64)", "x.sum(where=b, initial=1)", "x.std(1, ddof=1)", "x.max(0, initial=1)"]
        + ["np.cumulative_sum(x, axis=0, include_initial=True)", "np.cumulative_prod(v)", "s.sum()"],
    ),
    "extremes!": (
        ALL,
        each("max min amax amin argmax argmin", "np.{}(x)")
        + each("max min argmax argmin", "c.{}(1)")
        + each("max argmin", "np.{}(c, -1, keepdims=True)")
        + ["np.min(c, (0, 2))", "x.argmax(keepdims=True)"],
    ),
    "nan!": (
        "f4 f8 i4",
        each("max min argmax argmin sum median", "np.{}(x, 1)")
        + [
            "np.sort(x, 1)",
            "np.ptp(x, 1)",
            "np.unique(x)",
            "np.quantile(x, 0.3, 0)",
            "np.maximum.accumulate(v)",
        ]
        + each("sum prod mean var std max min cumsum cumprod median", "np.nan{}(x, 1)")
        + ["np.nanargmax(x)", "np.nanargmin(x)", "np.nanquantile(x, [0.2, 1], 0)", "np.nanpercentile(x, 40)"]
        + [
            written("np.maximum.at(t, i, x[i[::-1]])", "y"),
            "np.isin(x, y)",
            "np.searchsorted(np.sort(v), x)",
        ],
    ),
    "creation": (
        "f4 i4 ?",
        each("zeros ones", "np.{}((len(x), 4), x.dtype)")
        + each("zeros_like ones_like copy array asarray asanyarray ascontiguousarray tril triu", "np.{}(x)")
        + [
            "np.empty(x.shape).shape",
            "np.empty_like(x).shape",
            "np.ndarray(len(x), x.dtype).shape",
            "np.zeros(k)",
        ]
        + [
            "np.full(x.shape, s)",
            "np.full((k, 2), 1.5)",
            "np.full_like(x, 2.7)",
            "np.array([[s, 1], [0, s]])",
        ]
        + [
            "np.arange(len(x))",
            "np.arange(k, 9, k, dtype=x.dtype if x.dtype != bool else int)",
            "np.arange(0, k, 0.3)",
        ]
        + [
            "np.linspace(0, 1, len(x))",
            "np.linspace(k, 5, 4, endpoint=False, retstep=True)",
            "np.array(x, float, ndmin=3)",
        ]
        + [
            "np.eye(len(x), 3, 1)",
            "np.identity(k, int)",
            "np.tri(len(x), k=-1)",
            "np.triu(c, 1)",
            "np.diag(v, -1)",
        ]
        + [
            "np.triu_indices(len(x), 1)",
            "np.tril_indices(k, m=3)",
            "np.diag_indices(len(x))",
            "np.indices(x.shape)",
        ]
        + [
            "np.meshgrid(v, u)",
            "np.meshgrid(v, u, w, indexing='ij', sparse=True)",
            "x[np.ix_(i, j[:1].ravel())]",
        ]
        + ["np.r_[1, v, k:5]", "np.c_[v, x]", "np.mgrid[:k, 1 : len(x) + 1]", "np.ogrid[:k, 0:1:3j]"]
        + [
            "x.astype(np.int16)",
            "np.astype(x, j.dtype)",
            "x.copy()",
            "x.flatten()",
            "s.item()",
            "x.itemsize",
        ],
    ),
    "views": (
        "f4 u1 ?",
        [
            "x.T",
            "c.mT",
            "c.transpose(1, 2, 0)",
            "np.transpose(c)",
            "np.permute_dims(c, (0, 2, 1))",
            "c.swapaxes(0, 2)",
        ]
        + [
            "np.swapaxes(c, 1, -1)",
            "np.moveaxis(c, 0, -1)",
            "np.matrix_transpose(c)",
            "np.linalg.matrix_transpose(x)",
        ]
        + [
            "c.reshape(2, -1)",
            "np.reshape(c, (len(x), 2, x.shape[1]))",
            "x.T.ravel()",
            "np.ravel(c)",
            "x.flat[1:]",
        ]
        + [
            "np.expand_dims(x, (0, -1))",
            "x[None].squeeze(0)",
            "np.squeeze(x[:, None], 1)",
            "np.flip(c, (0, 2))",
        ]
        + [
            "np.broadcast_to(u, x.shape)",
            "np.broadcast_arrays(v[:, None], u)",
            "np.broadcast_shapes(x.shape, (2, 1, 1))",
        ]
        + each(
            "flipud fliplr rot90 diag diagonal atleast_1d atleast_2d atleast_3d shape ndim size isscalar",
            "np.{}(x)",
        )
        + [
            "c.diagonal(1, 2, 1)",
            "np.atleast_2d(s)",
            "np.iscomplexobj(x), np.isrealobj(x), np.iterable(x), np.iterable(s), x.nbytes, x.device == 'cpu'",
            "np.may_share_memory(x, x.T), np.shares_memory(x, x + 1), x.flags.c_contiguous, x.strides[-1] * x.size",
            "x.__array_namespace__().sum(x)",
            "np.split(c, 2)",
            "np.split(x, [1, k], 1)",
            "np.array_split(x, 3)",
        ]
        + ["np.vsplit(c, 2)", "np.hsplit(x, [1])", "np.dsplit(c, [2])", "np.unstack(np.stack([x, y]))"]
        + [
            "np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)",
            "x.size",
            "x.ndim",
            "np.stack([s, s]).tolist()",
        ],
    ),
    "assembly": (
        "f4 i2 ?",
        each("concatenate concat stack vstack hstack dstack column_stack", "np.{}([x, y])")
        + each("vstack hstack column_stack", "np.{}((v, w))")
        + [
            "np.concatenate([x, j], 1)",
            "np.concatenate([x, v], None)",
            "np.stack([x, y], -1)",
            "np.concatenate(c)",
        ]
        + [
            "np.append(v, s)",
            "np.append(x, y, 0)",
            "np.delete(x, 1, 1)",
            "np.delete(v, i[:2])",
            "np.insert(u, 1, s)",
        ]
        + [
            "np.insert(x, k, v, 1)",
            "np.tile(x, k)",
            "np.tile(v, (2, 2))",
            "np.roll(x, k)",
            "np.roll(c, (1, -4), (1, 2))",
        ]
        + [
            "np.pad(x, 1)",
            "np.pad(x, ((0, k), (1, 2)), constant_values=1)",
            "np.pad(v, (2, 1), constant_values=(0, 1))",
        ]
        + each("edge reflect symmetric wrap", "np.pad(u, (7, k), '{}')")
        + ["np.diff(x, 2)", "np.diff(v, prepend=s)", "np.choose(j % 2, [x, y])", "(j % 2).choose([s, y])"],
    ),
    "grouping": (
        "f4 i4 u1 ?",
        [
            "np.take(x, j[:, :1] * 0, 1)",
            "x.take(i, 0)",
            "np.take(u, j + 9, mode='wrap')",
            "u.take(j - 1, mode='clip')",
        ]
        + ["np.take_along_axis(x, j, 1)", "np.take_along_axis(x, j[:1], 1)", "np.nonzero(x)", "v.nonzero()"]
        + ["np.where(b)", "np.flatnonzero(x)", "np.argwhere(c)", "np.compress(v, x, 0)", "x.compress(u, 1)"]
        + ["np.extract(b, x)", "np.ravel_multi_index((j, j), (9, 8))", "np.unravel_index(i, (len(x) + 1, 2))"]
        + [
            "np.bincount(i)",
            "np.bincount(np.r_[j[:, 0], 0], np.r_[v, s], minlength=k)",
            "np.repeat(x, k, 0)",
            "v.repeat(j[:, 0])",
        ]
        + [
            "np.repeat(x, 2)",
            "np.sort(x, 0)",
            "np.sort(x, None)",
            "np.argsort(x, kind='stable')",
            "v.argsort(stable=True)",
        ]
        + [
            "np.partition(u, 1)[1]",
            "u[np.argpartition(u, 1)[1]]",
            "u[u.argpartition(k)[k]]",
            "np.lexsort((v, w))",
        ]
        + [
            "np.lexsort(x.T)",
            "np.searchsorted(np.sort(v), x, 'right')",
            "v.searchsorted(s, sorter=np.argsort(v))",
        ]
        + [
            "np.unique(x, True, True, True)",
            "np.unique(x > 0, return_inverse=True, axis=0)",
            "np.unique_all(v)",
        ]
        + ["np.unique_counts(x)", "np.unique_inverse(x)", "np.sort(np.unique_values(x))", "np.isin(x, v)"]
        + [
            "np.isin(x, [1, 3], invert=True)",
            "np.setdiff1d(x, u)",
            "np.intersect1d(v, u)",
            "np.union1d(v, u)",
        ],
    ),
    "writing": (
        "f4 i8 u1",
        [
            written(f"np.{name}.at(t, i, y[i[::-1]])")
            for name in ["add", "subtract", "multiply", "maximum", "minimum"]
        ]
        + [written("np.add.at(t, (i, i % 2), 1)"), written("np.add.at(t, (slice(None), j[:1]), s)")]
        + [written("np.fmax.at(t, i, w[i[::-1]])", "v"), written("np.negative.at(t, i)", "v")]
        + [written("np.logical_or.at(t, i, b[i[::-1]])", "b"), written("np.add.at(t, b, 2)")]
        + [
            written("np.put(t, i, u)"),
            written("t.put(i + 99, s, mode='wrap')"),
            written("np.putmask(t, b, u)"),
        ]
        + [
            written("np.put_along_axis(t, j[:, :1], s, 1)"),
            written("np.place(t, b, u)"),
            written("t.fill(s)"),
        ]
        + [
            written("np.fill_diagonal(t, 7)"),
            written("np.fill_diagonal(t.T, u)"),
            written("np.copyto(t, y, where=b)"),
        ]
        + [written("t.sort(0)"), written("t.partition(0)", "u") + "[0]"],
    ),
    "ufunc methods!": (
        "f4 i4 ?",
        each("add multiply maximum minimum logical_and logical_xor", "np.{}.reduce(x)")
        + each("add multiply maximum logical_or", "np.{}.accumulate(x, 1)")
        + each("add multiply maximum minimum", "np.{}.reduceat(x, i)")
        + ["np.add.reduceat(x, [0, 2], 1)", "np.multiply.outer(v, x)", "np.greater.outer(v, u)"]
        + ["np.subtract.accumulate(j)", "np.subtract.reduce(j, 1)", "np.bitwise_or.reduce(j, None)"],
    ),
    "products": (
        "f4 f8 i8 u1",
        [
            "x @ u",
            "v @ x",
            "v @ w",
            "c @ y.T",
            "np.matmul(x.T, y)",
            "np.linalg.matmul(v, c)",
            "np.dot(x, s)",
            "x.dot(u)",
        ]
        + ["np.dot(x.T, c)", "np.inner(x, y)", "np.vdot(x, y)", "np.outer(v, x)", "np.linalg.outer(v, u)"]
        + ["np.tensordot(c, x)", "np.linalg.tensordot(c, c, axes=([0, 2], [0, 2]))", "np.vecdot(x, y)"]
        + [
            "np.linalg.vecdot(x, y, axis=0)",
            "np.linalg.multi_dot([x.T, y, u])",
            "np.kron(x, u)",
            "np.trace(x)",
        ]
        + ["c.trace(0, 1, 2)", "np.cross(x[:, :3], u[:3])", "np.linalg.cross(x[:, :3], y[:, :3])"]
        + ["np.einsum('ij,kj', x, y)", "np.einsum('...ij,ij->...i', c, y)", "np.einsum('i,i', u, u)"]
        + ["np.linalg.matrix_power(x.T @ y, 3)", "np.polyval([2, 0, 1], x)"]
        + ["np.linalg.norm(x)", "np.linalg.norm(x, axis=1, keepdims=True)", "np.linalg.norm(u, np.inf)"]
        + ["np.linalg.vector_norm(c, axis=(0, 2), ord=3)", "np.linalg.norm(v, 0)"],
    ),
    "statistics!": (
        NUMBERS,
        [
            "np.median(x)",
            "np.median(c, (0, 2), keepdims=True)",
            "np.quantile(x, [0.1, 0.75], 1)",
            "np.percentile(x, 30)",
        ]
        + [
            "np.quantile(x, 0.4, method='lower')",
            "np.average(x, 1, abs(u) + 1)",
            "np.average(x)",
            "np.cov(x)",
        ]
        + [
            "np.cov(v, w, bias=True)",
            "np.corrcoef(x, rowvar=False)",
            "np.interp(x, [-1, 0, 2], u[:3], left=9)",
        ]
        + [
            "np.histogram(x, 4)",
            "np.histogram(x, [-1, 0, 2], weights=y)",
            "np.histogram(v, k, (0, 2), density=True)",
        ]
        + [
            "np.histogram_bin_edges(x)",
            "np.histogram2d(v, w, (2, 4))",
            "np.histogram2d(v, w, [0, 1, 3], weights=v)",
        ]
        + ["np.histogramdd([v, w], 2, [(-2, 6), (0, 1)], density=True)", "np.digitize(x, [-1, 0, 2])"]
        + ["np.digitize(x, np.sort(u)[::-1], right=True)", "np.gradient(x, 0.5)", "np.trapezoid(x, u)"]
        + ["np.linalg.norm(x, 1)", "np.linalg.norm(x, -np.inf)"]
        + each("full same valid", "np.convolve(v, u, '{}')")
        + each("full same valid", "np.correlate(v, u, '{}')"),
    ),
    "options": (
        "f4 i4",
        each("ravel flatten", "c.{}('F')")
        + each("C F A K", "np.ravel(x, order='{}')")
        + ["c.reshape(-1, 2, order='F')", "np.reshape(x.T, x.shape, 'F', copy=True)", "np.asfortranarray(x)"]
        + ["np.zeros_like(x, None, 'F', True, (k, 2))", "x.astype(float, 'C', 'safe', copy=False)"]
        + [
            "np.unravel_index(i, (2, len(x) + 1), 'F')",
            "np.ravel_multi_index((j, j // 2), (9, 8), order='F')",
        ]
        + ["np.sum(x, 1, None, None, True, 2, b)", "np.nanmax(x, 1, initial=1, where=b)"]
        + ["np.var(x, 1, mean=y[:, :1])", "np.bitwise_xor.reduce(j, 1, initial=8, where=b)"]
        + ["np.subtract.reduce(x, initial=7)", "np.logical_or.reduce(x, where=b, initial=False)"]
        + ["np.sort(x, 1, 'mergesort', None)", "np.partition(u, 1, kind='introselect')[1]"]
        + ["np.isin(x, v, kind='sort')", "np.median(x, 1, overwrite_input=False)"]
        + ["np.intersect1d(x, u, return_indices=True)", "np.choose(j - 1, [x, 2], mode='wrap')"]
        + ["np.concatenate([x, y], dtype='i2', casting='unsafe')", "np.matmul(x, u, dtype=float)"]
        + ["np.cross(x[:, :3].T, y[:, :3], axisa=0, axisc=0)", "np.nan_to_num(e, True, 1, 2)"]
        + [written("np.clip(x, 0, 1, t)"), written("np.divide(x, 2, t, casting='unsafe', where=b)", "j")]
        + [written("np.copyto(t, x, 'unsafe')", "j"), written("np.nan_to_num(t, copy=False)", "e")],
    ),
    "padding and weights!": (
        "f8 i4",
        each("maximum minimum mean median linear_ramp", "np.pad(x, ((1, k), (3, 0)), '{}')")
        + each("reflect symmetric", "np.pad(x, (2, 1), '{}', reflect_type='odd')")
        + ["np.pad(x, 2, 'mean', stat_length=(2, 9))", "np.pad(x, 3, 'linear_ramp', end_values=(5, -4))"]
        + ["np.pad(x, 1, 'empty')[1:-1, 1:-1]", "np.pad(x, j[:2, :2], constant_values=u[:2])"]
        + ["np.pad(x, [[1], [2]], constant_values=np.array([7, 8]))"]
        + ["np.average(x, 0, returned=True)", "np.average(c, (2, 1), abs(x.T) + 1, True, keepdims=True)"]
        + ["np.cov(x, fweights=j[0] + 1)", "np.cov(x, y, False, aweights=abs(v) + 1, fweights=j[:, 0] + 1)"]
        + ["np.gradient(x, np.cumsum(abs(v) + 1), 2.0)", "np.gradient(x, axis=1, edge_order=2)"]
        + ["np.gradient(u, np.cumsum(abs(u) + 1), edge_order=2)"]
        + ["np.interp(x, [5, -1, 2.5], u[:3], period=4)", "np.quantile(x, [0.3, 1], 1, method='midpoint')"],
    ),
    "small functions": (
        "f4 i4",
        each("isreal iscomplex asarray_chkfinite real_if_close ediff1d unwrap diagflat", "np.{}(x)")
        + each("triu tril", "np.{}_indices_from(x, 1)")
        + each("trace diagonal matrix_norm", "np.linalg.{}(c)")
        + ["np.require(x.T, float, ['C', 'W'])", "np.rollaxis(c, 2)", "np.rollaxis(c, 0, 3)"]
        + ["np.diag_indices_from(x.T @ x)", "np.unwrap(x, period=4, axis=0)", "np.resize(v, (k, 4))"]
        + ["np.logaddexp2(e[:, None], e)", "np.logspace(0, k, 3, base=2)", "np.vander(v, 3)"]
        + ["np.matvec(c, u)", "np.vecmat(v, c)", "np.setxor1d(v, u)", "np.ediff1d(v, s, u)"]
        + ["np.polyval(u, x)"],
    ),
    "linear algebra": (
        "f4 i4",
        each(
            "inv det slogdet cholesky", "np.linalg.{}(np.eye(4, dtype=x.dtype) * 4 + (x.T @ x)[:4, :4] / 64)"
        )
        + ["np.linalg.solve(np.tri(len(x)), x)", "np.linalg.matrix_power(np.tri(len(x)), -2)"],
    ),
    "spectra!": (
        "f4 i4",
        each("fft ifft rfft ihfft", "np.fft.{}(x / 64, 6).imag")
        + each("fft2 ifft2 rfft2", "np.fft.{}(x / 64, (3, 5)).imag")
        + each("fftn ifftn rfftn", "np.fft.{}(x / 64).imag")
        + each("irfft hfft irfft2 irfftn fftshift ifftshift", "np.fft.{}(x / 64)")
        + each("fft.fftfreq fft.rfftfreq bartlett blackman hamming hanning", "np.{}(k + 3)")
        + [
            "np.kaiser(k + 3, 8.6)",
            "np.angle(x)",
            "np.lib.stride_tricks.as_strided(x, (k, 3), x.strides[::-1])",
        ],
    ),
    "user's functions!": (
        "f4 i4",
        ["np.apply_along_axis(np.sort, 1, c)", "np.apply_along_axis(lambda r, n: r.max() * n, 0, x, k)"]
        + ["np.apply_along_axis(lambda r: np.outer(r, u), 0, c)", "np.apply_along_axis(np.sum, 0, v)"]
        + [
            "np.piecewise(x, [x < 0, x > 1], [lambda t: -t, 2.5, np.square])",
            "np.piecewise(s, s > 0, [1, 2])",
        ]
        + ["np.vectorize(lambda p, q: p * 2 if p > q else q - p)(x, u)"]
        + ["np.vectorize(lambda p, q: (p + q[0], p > 0), 'd?', excluded=['q'])(v, q=u)"],
    ),
}
"""By name: the element types and the cases. A name that ends in ! needs elements; the others also run on no rows."""

RENAMED = {"in1d", "trapz", "row_stack"}  # NumPy 1's names, which NumPy 2 drops or warns of
RUNS = [
    (name, np.dtype(code), not position % 2)
    for name, (codes, _) in GROUPS.items()
    for position, code in enumerate(codes.split())
]


@pytest.mark.parametrize(("group", "dtype", "is_symbolic"), RUNS, ids=str)
def test_against_numpy(group, dtype, is_symbolic):
    sizes = [(5, 4), (3, 6), *[(0, 4)] * (not group.endswith("!"))] if is_symbolic else [(5, 4)]
    calls = [arrays(dtype, *size, nan=group == "nan!" and dtype.kind == "f") for size in sizes]
    cases = GROUPS[group][1]
    function = define(calls[0], [f"return {', '.join(cases)},"])
    run = runner(exported(function, *calls[0].values(), fixed=not is_symbolic))
    for given in calls:
        expected = [in_numpy(define(given, [f"return {case}"]), *given.values()) for case in cases]
        labels = [case for case, results in zip(cases, expected, strict=True) for _ in results]
        assert_like_numpy(run(*given.values()), [x for results in expected for x in results], labels)


def test_every_entry_and_method_has_a_case():
    text = " ".join(case for _, cases in GROUPS.values() for case in cases)
    called = set(re.findall(r"np\.([\w.]+)", text))
    called |= {
        f"ufunc.{path.partition('.')[2]}"
        for path in called
        if isinstance(find(path.partition(".")[0]), np.ufunc)
    }
    assert NAMES.keys() - called - RENAMED == set()
    assert set(METHODS) - set(re.findall(r"(?<!np)\.(\w+)", text)) == set()


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("np.sum(x, 1)", ["ReduceSum"]),
        ("x.T", ["Transpose"]),
        ("np.where(b, x, y)", ["Where"]),
        ("x.reshape(-1)", ["Reshape"]),
        ("x @ y.T", ["Transpose", "MatMul"]),
        ("np.exp(x) * 0.5", ["Exp", "CastLike", "Mul"]),
        ("j.astype(x.dtype)", ["CastLike"]),
        ("np.zeros(x.shape, x.dtype)", ["CastLike", "Shape", "Expand"]),
    ],
)
def test_simple_calls_are_what_one_would_write(case, expected):
    given = arrays(np.dtype("f4"), 5, 4)
    given = {name: given[name] for name in "xybj"}
    assert operators(exported(define(given, [f"return {case}"]), *given.values())) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nextafter_gives_the_very_neighbour(dtype):
    info = np.finfo(dtype)
    limits = np.array([info.smallest_subnormal, info.tiny, info.max], dtype)
    e = np.concatenate([np.array(EDGES, dtype), limits, -limits])
    with np.errstate(all="ignore"):
        check(define(["e"], ["return np.nextafter(e[:, None], e)"]), [e], ulps=0)


def test_integer_sums_are_exact_and_wrap():
    x = np.array([[2**62 + 1, 2**62 + 1, 2**62, 3], [1, 2**53, 1, 1]])
    check(
        lambda x: (x.sum(1), x.sum(), x.prod(0), x.cumsum(), x.astype(np.int32).sum(0, np.int32), x @ x[1]),
        [x],
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("np.linalg.svd(x)", r"np\.linalg\.svd is not supported"),
        ("np.sort(x * 1j)", r"np\.sort is not supported on a complex value"),
        ("np.unique(x, axis=0, foo=1)", r"np\.unique is not supported with `foo`"),
        ("np.pad(x, 1, 'middle')", "mode must be one of"),
        ("x.view(np.int32)", "has no `view`"),
        ("x + np.random.rand(4)", "random numbers"),
        ("x.astype(object)", "dtype must be bool, an integer or a float; got object"),
        ("x.sum(2)", r"axis must be in \[-2, 2\); got 2"),
        ("x @ x", r"must fit MatMul; got \[5, 4\] and \[5, 4\]"),
        ("x + x.T", r"must broadcast together; got \[5, 4\] and \[4, 5\]"),
        ("x.reshape(3, -1)", "cannot be reshaped"),
        ("x[:0].max()", "at least one element"),
    ],
)
def test_what_is_refused_is_named(case, message):
    with pytest.raises(sf.ScriptError, match=f">:2: .*{message}"):
        exported(define("x", [f"return {case}"]), np.ones((5, 4), np.float32), fixed=True)


@pytest.mark.parametrize(
    "case",
    [
        "x[:0].max()",
        "x[:0].argmin()",
        "np.bincount(x - 2)",
        "np.take(x, x + 2)",
        "x.reshape(2, -1)",
        "np.repeat(x, x - 2)",
    ],
)
def test_where_numpy_raises_the_run_fails(case):
    function, x = define("x", [f"return {case}"]), np.array([1, 2, 3])
    with pytest.raises((ValueError, IndexError)):
        function(x)
    with pytest.raises(ValueError):
        sf.script()(function)(x)
