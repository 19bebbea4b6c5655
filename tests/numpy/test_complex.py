"""Complex values and `np.fft` against NumPy. A model has them as a last axis of two."""

import numpy as np
import pytest
from onnxscript import COMPLEX64, opset21

import scatterfuncs as sf
from scatterfuncs.numpy.complex_array import as_pairs
from tests.scripting.generated import define, exported, in_numpy, needs_numpy_2, operators
from tests.support import runner

pytestmark = needs_numpy_2

TWIDDLES = np.exp(1j * np.arange(4)).astype("c8")


def noise(dtype, *shape, seed=0):
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re * 3).astype(dtype)


def paired(arrays):
    return [as_pairs(x) if x.dtype.kind == "c" else x for x in arrays]


def check(function, *calls, labels=None, fixed=False, tolerance=None):
    """Errors count as a share of the largest value."""
    model = exported(function, *calls[0], fixed=fixed)
    run = runner(model)
    for arrays in calls:
        results, expected = run(*paired(arrays)), paired(in_numpy(function, *arrays))
        results = results if isinstance(results, list) else [results]
        for i, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
            label = labels[i] if labels else str(i)
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), label
            share = tolerance or (1e-5 if any(x.dtype in ("f2", "f4", "c8") for x in arrays) else 1e-13)
            bound = share * np.abs(wanted[np.isfinite(wanted)] * 1.0).max(initial=0)
            np.testing.assert_allclose(actual * 1.0, wanted * 1.0, 0, bound, err_msg=label)
    return model


def check_cases(cases, *calls, **options):
    function = define(calls[0], [f"return {', '.join(cases)},"], TWIDDLES=TWIDDLES)
    return check(function, *(list(call.values()) for call in calls), labels=cases, **options)


CASES = """z + w; z - x; x - z; 2 - z; z * w; z * x; x * 1j; z / w; x / z; z / 2; z / (w * 0); -z; +z; z**2; z**-3; z**w
2**z; (z * 0) ** abs(x); np.sqrt(z); np.log(z); np.exp(z); np.exp(2j * np.pi * x); abs(z); np.abs(z, dtype=float)
abs(z * 1e30); np.angle(z, deg=True); z.conj(); np.conj(z); z.real; np.imag(z); z == w; z != z.real; np.square(z)
np.isfinite(z); i * 1j; x.astype("f2") * 1j; z * np.complex128(2j); z * (2j * len(z)); z + x.astype(float)
z[:, :4] * TWIDDLES; z.sum(); z.sum(0, keepdims=True); np.mean(z, 1); z.cumsum(0); z @ w.T; x @ w.T; x.dot(z.T)
np.vdot(z, w); np.einsum("ij,ij,ij->i", z, w, z); np.outer(z, x); np.linalg.norm(z, axis=1); z[::-1, 1]; z[i]; z[x > 0]
z.reshape(-1, 1); z.T.copy(); z.flatten(); np.stack([z, x]); np.concatenate([z, w], 1); np.array([z.sum(), 1, 2j])
np.where(x > 0, z, 0); np.where(x > 0, x, 1j); np.pad(z, 1); np.roll(z, 1, 1); np.split(z, [1], 1)[1]; np.diff(z)
x.astype(complex); z.astype(np.complex128); np.asarray(x, np.complex64); np.zeros(z.shape, z.dtype); np.ones_like(z)
np.zeros_like(z, float); np.full_like(z, 2j); np.full(len(z), 1 + 2j); np.ones(len(z), "c8"); np.fft.fftshift(z)
np.iscomplexobj(z); isinstance(z, np.ndarray); complex(x.sum(), 2) * z; np.complex64(x.sum()); np.eye(2) * 1j; 1j
np.zeros(1, np.result_type(x, 1j)); np.cos(TWIDDLES); np.size(z, axis=0); np.real(val=z)"""


@pytest.mark.parametrize(("dtype", "fixed"), [("c8", False), ("c16", True)])
def test_expressions(dtype, fixed):
    def arrays(n, m):
        z, w = noise(dtype, n, m), noise(dtype, n, m, seed=1)
        return {"z": z, "w": w, "x": noise(z.real.dtype, n, m, seed=2), "i": np.arange(n)[::-1] // 2}

    sizes = [(3, 4), (2, 5), (0, 4)][: 1 if fixed else 3]
    cases = CASES.replace("\n", "; ").split("; ")
    check_cases(cases, *(arrays(*size) for size in sizes), fixed=fixed, tolerance=2e-6 if fixed else None)


@sf.script()
def rotated(z, turn):
    return z * turn, abs(z)


def test_writes_branches_and_loops():
    def function(z, x, i):
        grid = np.zeros((len(z), 4), np.complex64)
        row, total, last = grid[:, 1], 0j, z.sum()
        np.add.at(grid, i, z)
        grid[:, 2:] *= 1j
        grid.real[:, 0] = x
        grid.imag += 1
        row -= x
        for k, each in enumerate(z):
            grid[k, 3] = each[0] * np.exp(1j * k)
            total += each[1]
            if x[k] > 0:
                last = each.mean()
        grid[abs(grid) > 3] = 0
        copy = np.conj(grid)
        copy[...] = 2
        return grid, row, np.complex64(total), last, rotated(grid, last)[0]

    check(function, *([noise("c8", n, 4), noise("f4", n), np.arange(n) // 2] for n in (5, 1, 0)))


def test_a_call_on_arrays_takes_and_gives_complex_arrays():
    z = noise("c8", 2, 3)
    for turn in (1j, np.complex128(2j)):
        product, magnitude = rotated(z, turn)
        np.testing.assert_allclose(product, z * turn, 1e-6, strict=True)
        np.testing.assert_allclose(magnitude, abs(z), 1e-6, strict=True)


def test_annotations():
    @sf.script()
    def double(z: COMPLEX64["N"]) -> COMPLEX64["N"]:
        return z * 2

    graph = sf.to_model(double).graph
    for end in (*graph.input, *graph.output):
        assert [d.dim_param or d.dim_value for d in end.type.tensor_type.shape.dim] == ["N", 2]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("z.max()", "np.max is not supported on a complex value"),
        ("z.sum(initial=1)", "with .*initial"),
        ("np.pad(z, 1, 'median')", "median"),
        ("z > 0", "needs a real value"),
        ("1 if z[0] else 2", "needs a real value"),
        ("z.astype(float)", "dtype must be complex"),
        ("np.add(z, z, out=z.real)", "stored in a complex array"),
        ("np.add(z, z, where=z.real > 0)", "with `where`"),
        ("np.multiply.at(z, [0], 2)", "not supported on a complex value"),
        ("z.view('f4')", "has no `view`"),
        ("TWIDDLES.fill(0)", "read-only"),
        ("np.fft.rfft(z)", "a must be real"),
        ("np.fft.fft(z, 0)", "must be positive"),
        ("np.fft.fft(z, norm='none')", "norm must be"),
        ("np.lib.stride_tricks.as_strided(z.real, (2,), (8,))", "x must be contiguous"),
    ],
)
def test_what_is_refused_is_named(case, message):
    with pytest.raises(sf.ScriptError, match=f">:2: .*{message}"):
        exported(define("z", [f"return {case}"], TWIDDLES=TWIDDLES), noise("c8", 4), fixed=True)


ALONG_ROWS = [
    "np.fft.rfft(x)",
    "np.fft.fft(z)",
    "np.fft.ifft(x, norm='ortho')",
    "np.fft.irfft(z, x.shape[-1])",
]


@pytest.mark.parametrize(
    ("shape", "has_dft"),
    [
        *[
            (shape, False)
            for shape in [(1,), (2, 7), (400,), (3, 400), (509,), (0, 1000), (2, 2048), (4095,)]
        ],
        *[(shape, True) for shape in [(2, 1031), (20_000,)]],
    ],
)
def test_fixed_lengths(shape, has_dft):
    model = check_cases(ALONG_ROWS, {"x": noise("f4", *shape) + 1, "z": noise("c8", *shape)}, fixed=True)
    assert ("DFT" in operators(model)) == has_dft


def test_a_symbolic_number_of_long_frames():
    check_cases(["np.fft.fft(z, 1000)"], *({"z": noise("c8", count, 900)} for count in (3, 1, 0)))


def test_symbolic_lengths():
    shapes = [(2, 1), (1, 2), (3, 7), (0, 5), (2, 400), (1, 512), (1, 10_007)]
    check_cases(ALONG_ROWS, *({"x": noise("f4", *shape), "z": noise("c8", *shape)} for shape in shapes))


@pytest.mark.parametrize("fixed", [True, False])
def test_options_and_dimensions(fixed):
    cases = """fft(z, 3, 0); fft(x, 9, norm="forward"); ifft(z, 4, 1, "forward"); rfft(x, 600); irfft(z); irfft(z, 3)
irfft(z, 15, 0, "ortho"); hfft(z, 7); ihfft(x, norm="ortho"); fft2(z); ifftn(z, (2, 7), (2, 0)); rfftn(x); irfftn(z)
rfft2(x, (3, -1)); irfft2(z, (4, 5), norm="ortho"); fft(x > 0); ifftshift(z, 1); fftfreq(len(x), 0.1)"""
    cases = [f"np.fft.{case}" for case in cases.replace("\n", "; ").split("; ")]
    shapes = [(3, 4, 5), (2, 1, 6)][: 1 if fixed else 2]
    check_cases(cases, *({"x": noise("f8", *s), "z": noise("c16", *s)} for s in shapes), fixed=fixed)


def test_a_script_of_a_later_opset_has_the_same_transform():
    x = noise("f4", 2, 6)
    np.testing.assert_allclose(sf.script()(lambda x: np.fft.fft(opset21.Abs(x)))(x), np.fft.fft(abs(x)), 1e-5)


def test_windows_and_strides_at_small_sizes():
    cases = [f"np.{name}(len(x))" for name in ("bartlett", "blackman", "hamming", "hanning")]
    cases += ["np.kaiser(len(x), 14)", "np.lib.stride_tricks.as_strided(x, (len(x) // 3, 3), (16, 8))"]
    check_cases(cases, *({"x": noise("f8", n)} for n in (9, 4, 1, 0)))
    with pytest.raises(ValueError, match="out of data bounds"):
        sf.script()(lambda x: np.lib.stride_tricks.as_strided(x, (3,), (16,)))(np.ones(4))
