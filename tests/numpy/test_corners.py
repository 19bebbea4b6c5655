"""Inputs at which the obvious graph for one of NumPy's functions gives another value than NumPy, or no error."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.scripting.generated import check, define, exported, in_numpy, needs_numpy_2
from tests.support import runner

pytestmark = needs_numpy_2

INF, NAN = np.inf, np.nan
MATRIX = np.arange(6, dtype="f4").reshape(2, 3)


def function_of(statements):
    *lines, last = statements.split("; ")
    return define("x", [*lines, f"return {last}"])


@pytest.mark.parametrize(
    ("statements", "x"),
    [
        ("np.greater(x, [2, 2], dtype=bool), np.logical_and(x, 0.5, dtype=bool)", np.array([3, 1])),
        ("t = np.full(1, -6e4, 'f2'); np.add.at(t, [0], x); t", np.float32([7e4])),
        ("t = x.astype('f2'); np.multiply.at(t, [0], 1e5); t", np.float32([0.125])),
        ("t = np.zeros(1, 'u2'); np.subtract.at(t, [0], x); t", np.int8([-128])),
        ("t = np.ones(1, 'i4'); np.subtract.at(t, [0], x); t", np.float32([0.5])),
        ("np.cumprod(x, 1), np.multiply.accumulate(x.T)", np.float32([[0, 1e20, 1e20, 2], [1, 2, 3, 4]])),
        ("np.cumprod(x)", np.float32([1e-30, 1e-30, 1e30, 1e30, 1e30, 1e30])),
        ("np.cumprod(x)", np.array([1e-300, 1e200, 1e200, 1e300, 0])),
        ("np.median(x), np.nanmedian(x)", np.float32([1, 3e38, 3e38])),
        ("np.median(x)", np.float16([6e4, 6e4])),
        ("np.median(x), np.median(x, 0), np.median(x, 1), np.nanmedian(x, 0)", np.zeros((0, 4), "f4")),
        ("np.median(x), np.nanquantile(x * 0.5, 0.3)", np.zeros(0, "i4")),
        ("np.sort(x, axis=0), np.sort(x), np.argsort(x, 0), np.unique(x)", np.zeros((0, 4), "f4")),
        ("np.sum(x, out=np.zeros(())), np.cumsum(x, 0, None, np.zeros(3))", np.float32([1e8, 1, -1e8])),
        ("np.add.reduce(x, out=np.zeros(())), x.mean(out=np.zeros(()))", np.float32([1e8, 1, -1e8])),
        ("np.matmul(x, x, out=np.zeros((), int))", np.int8([100, 100])),
        ("np.interp([0.5, 1.5, 2.5, np.nan], [0, 1, 2, 3], x)", np.array([INF, 10, INF, INF])),
        ("np.quantile(x, np.float32(0.1), method='higher')", np.arange(11.0)),
        ("np.quantile(x, 1), np.quantile(x, [0, 1]), np.percentile(x, 100)", np.int8([3, 1, 2])),
        ("np.quantile(x, np.float32(0.3)), np.quantile(x, 1, method='midpoint')", np.int8([3, 1, 2])),
        ("np.unique(x, axis=0), np.unique(x, axis=0, equal_nan=False)", np.float32([NAN, 0, NAN])),
        ("np.argwhere(x[0]), np.argwhere(x[1])", np.float32([1, 0])),
        ("np.arange(x[0], x[1], 0.1), np.arange(x[0], 3, x[1] * 2, dtype=int)", np.float32([0, 0.3])),
        ("np.pad(x, 1, constant_values=np.array([7, 8]))", MATRIX),
        ("rows = []; for v in x.ravel(): rows.append(v); np.vstack(rows, dtype=float)", MATRIX),
        ("rows = []; for v in x: rows.append(v); np.vstack(rows, dtype=float)", MATRIX),
        ("np.vectorize(abs, otypes=[int])(x[:0]), np.zeros(0).reshape(x[:0].shape)", MATRIX),
        ("np.apply_along_axis(lambda row: (row.fill(row[0]), 1)[1], 0, x); x", MATRIX),
        # What shares memory.
        ("y = np.array(x, copy=False); y += 1; z = np.array(x, copy=None, ndmin=3); z *= 2; x", MATRIX),
        ("np.einsum('ii->i', x[:, :2])[:] = 9; np.einsum('ij->ji', x)[2] = 7; x", MATRIX),
        ("np.diff(x, 0)[0] = 9; np.linalg.matrix_power(x[:, :2], 1)[1] = 7; x", MATRIX),
        ("np.meshgrid(x[0], x[1], copy=False, sparse=True)[0][:] = 9; x", MATRIX),
        ("y = np.asarray(x.T, order='C'); y += 1; x, y", MATRIX),
        ("y = np.asarray(x.T, order='C'); y += 1; x, y", MATRIX[:1]),
        ("y = np.asarray(x, order='F'); y += 1; x, y", MATRIX),
        ("y = x.T.ravel(); y += 2; x, y", MATRIX),
        ("d = x.flat[::3]; r = x.ravel()[::3]; x[:] = 0; x.flat[1:] += 1; d, r, x", MATRIX),
        ("y = x.reshape(-1, copy=True); y += 1; x, y", MATRIX),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("fixed", [False, True])
def test_values(statements, x, fixed):
    check(function_of(statements), [x], fixed=fixed)


@pytest.mark.parametrize(
    "statements",
    [
        "np.insert(x[0], 4, 1)",
        "np.insert(x, -3, 1, 0)",
        "np.copyto(x.astype(int), x); x",
        "np.copyto(x.astype(int), 0.5); x",
        "np.average(x, 1, x[0, :1] + 1)",
        "np.average(x, weights=x[:1] + 1)",
        "np.vsplit(x[0], 3)",
        "np.array(x, float, copy=False)",
        "np.add(x, x, dtype=int)",
        "np.less(x, x, dtype=float)",
        "np.concatenate([x, x], dtype=int)",
        "np.sum(x[0], where=x > 0)",
        "np.sum(x, where=x)",
        "np.diff(x, -1)",
        "np.pad(x, (1, 1 - len(x)))",
        "np.pad(x, 1, 'edge', constant_values=1)",
        "np.roll(x, (1, 2, 3), (0, 1))",
        "np.gradient(x, 1, 2, 3)",
        "np.gradient(x, edge_order=2)",
        "np.linalg.outer(x, x)",
        "np.linalg.norm(x[0], 'fro')",
        "np.asarray_chkfinite(1 / x)",
        "np.quantile(x[:0], 0.5)",
        "np.sort(x, kind='fast')",
        "np.apply_along_axis(np.sum, 1, x[:0])",
    ],
)
def test_what_numpy_refuses_is_refused(statements):
    function = function_of(statements)
    with pytest.raises((ValueError, TypeError, IndexError)):
        in_numpy(function, MATRIX)
    with pytest.raises((sf.ScriptError, ValueError)):
        sf.script()(function)(MATRIX)


@pytest.mark.parametrize(
    "case",
    [
        "np.ravel(x.T, order='K')",
        "x.T.reshape(-1, order='A')",
        "(x.T * 2).flatten('K')",
        "np.array(x.T).ravel('A')",
    ],
)
def test_an_order_in_memory_that_is_not_known_is_refused(case):
    with pytest.raises(sf.ScriptError, match="order must be 'C' or 'F'"):
        exported(function_of(case), MATRIX)


@pytest.mark.parametrize("name", ["cov", "corrcoef"])
def test_a_rank_that_only_the_run_knows_fails_it(name):
    model = check(function_of(f"np.{name}(x)"), [MATRIX])
    with pytest.raises(Exception, match="one variable is a scalar"):
        runner(model)(MATRIX[:1])
