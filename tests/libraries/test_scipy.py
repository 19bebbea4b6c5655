"""The stand-ins for SciPy against SciPy."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.libraries.cases import assert_refused, check_cases, listed
from tests.scripting.generated import define, exported, in_numpy, needs_numpy_2
from tests.support import runner

pytestmark = needs_numpy_2
NAMES = {
    name: pytest.importorskip(f"scipy.{name}") for name in ("fft", "linalg", "ndimage", "sparse", "special")
}
NAMES["cdist"] = pytest.importorskip("scipy.spatial.distance").cdist
sparse = NAMES["sparse"]


def noise(dtype, *shape):
    return abs(np.random.default_rng(len(shape)).normal(size=shape) * 40).astype(dtype)


def test_captured_sparse_matrices():
    A = sparse.coo_array(([1, 2, 3, 4], ([3, 0, 3, 1], [1, 2, 1, 0])), (5, 3), "f4")
    names = {
        "A": A,
        "R": A.tocsr(),
        "C": A.tocsc().astype(float),
        "M": sparse.csr_matrix(A),
        "E": sparse.csr_array((2, 3)),
    }
    cases = listed(
        "A @ x; R @ x; C @ x; R.dot(x.sum(1)); x.T @ R.T; M * x; x.T * M.T; C.T @ (A @ x); E @ x; R @ (x > 9)"
    )
    check_cases(cases, *({"x": noise("f4", 3, n)} for n in (4, 1, 0)), names=names)


def test_sparse_matrices_that_a_script_builds():
    cases = [
        f"sparse.{kind}((v, (i, j)), shape=(5, len(x))) @ x"
        for kind in ("coo_array", "csr_array", "csc_matrix")
    ]
    cases += listed(
        """sparse.csr_array((v, j, p), (3, 4)) @ x; x.T @ sparse.csc_array((v, j, p), (4, 3), dtype=float)
        (2 * sparse.coo_array((v, (i, j)), (5, 4))).tocsr().T.toarray(); sparse.csr_matrix((v, j, p), (3, 4)) * x[:, 0]
        sparse.issparse(sparse.coo_array((v, (i, j)), (5, 4)))"""
    )
    calls = [
        {
            "x": noise("f4", 4, 2),
            "v": noise("f4", n),
            "i": np.arange(n) % 3,
            "j": np.arange(n) // 2,
            "p": np.array([0, n // 2, n // 2, n]),
        }
        for n in (7, 0)
    ]
    check_cases(cases, *calls, names=NAMES)
    model = check_cases(cases[:1], calls[0], names=NAMES)
    with pytest.raises(Exception, match="within its shape"):
        runner(model)(calls[0] | {"i": np.full(7, 5)})


def test_products_and_labels_get_kernels_also_in_a_loop():
    A, ndimage = sparse.csr_array(np.eye(4, dtype="f4")[::-1]), NAMES["ndimage"]

    def function(x, labels):
        for _ in range(len(labels)):
            x = ndimage.gaussian_filter(A.T @ x, 0.4)
        return A @ x, ndimage.maximum(x, labels, [1, 2]), ndimage.sum_labels(x, labels, [1, 2])

    arrays = noise("f4", 4, 3), np.arange(12).reshape(4, 3) % 3
    model = exported(function, *arrays)
    assert [placement.kernel for placement in sf.kernels.report(model)] == ["segment_rows"] * 4
    for actual, wanted in zip(runner(model)(*arrays), function(*arrays), strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_reductions_by_label(dtype):
    cases = [
        f"ndimage.{name}(x, {arguments})"
        for name in ("sum_labels", "mean", "variance", "standard_deviation", "minimum", "maximum")
        for arguments in ("labels, index", "labels, [[2, 9]]", "labels, 1", "labels", "None")
    ]
    x, labels = noise(dtype, 4, 5), np.arange(20).reshape(4, 5) % 4
    holed = np.where((labels == 3) | (x == x[0, 2]), np.nan, x).astype(dtype) if dtype == "f4" else x
    calls = [
        (x, labels, [3, 1, 7, 1]),
        (holed, labels, [2, 3]),
        (x, labels**30 - 1 + (labels == 0) * 2, [2**30 - 1, 5, 1]),
    ]
    given = ({"x": x, "labels": labels, "index": np.array(index)} for x, labels, index in calls)
    # SciPy sums one label in the input's type, and gives the mean as float64.
    check_cases(cases, *given, names=NAMES, coarsest="f4" if dtype == "f4" else "f8")


@pytest.mark.parametrize(("dtype", "fixed"), [("f4", False), ("u1", True)])
def test_filters(dtype, fixed):
    cases = listed(
        """maximum_filter(x, 3); minimum_filter(x, (2, 4), mode=("wrap", "mirror"), origin=(0, -1))
        maximum_filter(x, footprint=np.ones((1, 3)), mode="constant", cval=50); minimum_filter1d(x, 3, 0)
        uniform_filter(x); uniform_filter(x, 4, mode="nearest", axes=1); uniform_filter1d(x, 2, mode="constant")
        gaussian_filter(x, 1); gaussian_filter(x, (0, 0.7), mode="constant", cval=3, radius=2)
        maximum_filter1d(x, 2)"""
    )
    cases += ["gaussian_filter(x, 0.6, (1, 2))", "gaussian_filter1d(x, 1, 0, 3, truncate=2)"] * (
        dtype == "f4"
    )
    shapes = [(6, 7), (1, 2)][: 1 if fixed else 2]
    check_cases(
        [f"ndimage.{case}" for case in cases],
        *({"x": noise(dtype, *s)} for s in shapes),
        names=NAMES,
        fixed=fixed,
    )


@pytest.mark.parametrize(("dtype", "ulps"), [("f8", 32), ("f4", 4)])
def test_special_functions_have_their_types_digits(dtype, ulps):
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 601), np.linspace(0, 30, 3001), [np.inf, np.nan]])
    sizes = np.concatenate(
        [sizes, *(at + np.geomspace(1e-15, 0.4, 99) * way for at in (0.5, 1, 2) for way in (1, -1))]
    )
    with np.errstate(over="ignore"):
        x = np.concatenate([sizes, -sizes]).astype(dtype)
    cases = [f"special.{name}(x)" for name in ("erf", "erfc", "ndtr", "ndtri", "expit", "logit")]
    cases += ["special.gammaln(abs(x))", "special.xlogy(x, x[::-1])", "special.xlogy(2, x)"]
    function = define("x", [f"return {', '.join(cases)}"], **NAMES)
    results = runner(exported(function, x))(x)
    for case, actual, wanted in zip(cases, results, in_numpy(function, x), strict=True):
        info = np.finfo(dtype)
        floor = 2 * info.eps if "gammaln" in case else info.tiny  # SciPy's own cancels near its zeros
        np.testing.assert_allclose(actual, wanted, ulps * info.eps, floor, err_msg=case, strict=True)


def test_softmax_logsumexp_and_other_types():
    cases = listed(
        """softmax(x, 1); log_softmax(x * 99); logsumexp(x); logsumexp(x * 99, 1, keepdims=True); gammaln(-x / 7)
        logsumexp(x, 0, x - 30, return_sign=True); logsumexp(x, (0, 1), -x); logsumexp(np.log(x * (x > 40)), 0)
        logsumexp(x[:0], 0); logsumexp(np.stack([x[0] * 0, -40 - x[0]]), 0); gammaln(-x.round()); logsumexp(x / 0, 1)
        erf(x.astype(int)); expit(x.astype("i1")); ndtr(x[0, 0]); expit(x, out=x * 1); xlogy(x.astype("f4"), 2.0)"""
    )
    check_cases([f"special.{case}" for case in cases], {"x": noise("f8", 3, 4)}, names=NAMES)


@pytest.mark.parametrize(("dtype", "fixed"), [("f4", True), ("f8", False)])
def test_transforms(dtype, fixed):
    cases = [
        f"fft.{name}(x, {kind}, norm={norm})"
        for kind in (1, 2, 3, 4)
        for name, norm in (("dct", "'ortho'"), ("idct", None))
    ]
    cases += listed(
        """fft.dct(x); fft.dct(x, 3, 9, 0, "forward"); fft.idct(x, n=2, norm="ortho", orthogonalize=False)
        fft.rfft(x, 8, workers=2).imag; fft.ifft2(x.astype("i2")).real; fft.irfft(fft.fft(x, axis=0))
        fft.fftshift(x)"""
    )
    shapes = [(3, 6), (2, 5)][: 1 if fixed else 2]
    check_cases(cases, *({"x": noise(dtype, *shape)} for shape in shapes), names=NAMES, fixed=fixed)


def test_distances():
    cases = [
        f"cdist(x, y, {name!r})"
        for name in ("sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation")
    ]
    calls = ({"x": noise("f4", n, 3), "y": noise("i4", 1, 4, 3)[0]} for n in (2, 0))
    check_cases([*cases, "cdist(x, y)", "cdist(x, y, 'minkowski', p=3)"], *calls, names=NAMES)


@pytest.mark.parametrize(("dtype", "fixed"), [("f4", True), ("f8", False)])
def test_triangular_systems(dtype, fixed):
    cases = listed(
        """solve_triangular(a, b); solve_triangular(a, b[:, 0], lower=True); cho_factor(a, True)[0]
        solve_triangular(a, b, "T", unit_diagonal=True); cho_solve(linalg.cho_factor(a), b)"""
    )
    calls = (
        {"a": noise(dtype, n, n) + np.eye(n, dtype=dtype) * 200, "b": noise(dtype, n, 2)}
        for n in (3, 1)[: 2 - fixed]
    )
    check_cases([f"linalg.{case}" for case in cases], *calls, names=NAMES, fixed=fixed)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("cdist(x, x, 'hamming')", "metric must be one of .*got 'hamming'"),
        ("special.erf(x, where=x > 0)", "'where'"),
        ("special.j0(x)", "j0 is not supported"),
        ("ndimage.maximum_filter(x, footprint=np.eye(2))", "true throughout"),
        ("ndimage.uniform_filter(x, output=float)", "output must be"),
        ("sparse.csr_array(x)", "arg1 must be"),
        ("sparse.dia_array(np.eye(3)) @ x", "format of a sparse matrix"),
        ("sparse.csr_array(np.eye(3)) * x", "write `@`"),
        ("sparse.coo_array((x[0], ([0, 1, 2], [0, 1, 2]))).nnz", "has no `nnz`"),
        ("fft.dct(x * 1j)", "complex"),
    ],
)
def test_what_is_refused_is_named(case, message):
    assert_refused(case, message, NAMES, np.eye(3))
