"""Every binary operator over every pair of element types and Python numbers, with edge values, against NumPy."""

import numpy as np
import pytest
from onnxscript import opset18 as op

import scatterfuncs as sf
from tests.scripting.generated import (
    assert_like_numpy,
    check,
    define,
    exported,
    in_numpy,
    needs_numpy_2,
    operators,
)
from tests.support import ELEMENT_TYPES, assert_same, runner

pytestmark = needs_numpy_2

SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="]
TYPES = [dtype for dtype in ELEMENT_TYPES if dtype.kind != "V"]
NUMBERS = [
    "True",
    "3",
    "(-2)",
    "0",
    "300",
    "(2**63)",
    "0.5",
    "(-2.0)",
    "len(a)",
    "(len(a) * 50)",
    "(len(a) / 4)",
]


def edges(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.5, -7.5, 3, 1000, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    info = np.iinfo(dtype)
    return np.array(
        [n for n in (info.min, -7, -1, 0, 1, 3, 39, info.max - 1, info.max) if n >= info.min], dtype
    )


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_operator(dtype):
    given = {"a": edges(dtype)[:, None], **{f"b_{other}": edges(other) for other in TYPES}}
    # An integer's power must not be negative, so those exponents are left to the cases that raise.
    given |= {f"p_{other}": edges(other)[edges(other) >= 0] for other in TYPES if other.kind == "i"}
    pairs = [("a", name) for name in given if name != "a"] + [
        p for n in NUMBERS for p in (("a", n), (n, "a"))
    ]
    expected, refused = {}, []
    for text in (
        f"{a} {symbol} {b}" for a, b in pairs for symbol in SYMBOLS if symbol == "**" or b[0] != "p"
    ):
        try:
            (expected[text],) = in_numpy(define(given, [f"return {text}"]), *given.values())
        except (TypeError, OverflowError, ValueError):
            refused.append(text)
    model = exported(define(given, [f"return {', '.join(expected)}"]), *given.values(), fixed=True)
    assert_like_numpy(runner(model)(*given.values()), list(expected.values()), list(expected), ulps=4)
    for text in refused:
        used = {name: array for name, array in given.items() if name in ("a", text.split()[-1])}
        with pytest.raises(ValueError, match=r">:2: "):
            sf.script()(define(used, [f"return {text}"]))(*used.values())


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("x / 255.0", np.uint8([10, 200, 50]), np.array([10, 200, 50]) / 255),
        ("x * 2.0", np.uint8([10, 200, 50]), [20.0, 400, 100]),
        ("x - np.float32([104, 117, 123])", np.uint8([10, 200, 50]), np.float32([-94, 83, -73])),
        ("x < 300", np.uint8([255]), [True]),
        ("x / 2", np.array([1, 7, -7]), [0.5, 3.5, -3.5]),
        ("10000.0 ** (-x / 4)", np.array([0, 1, 2]), [1, 0.1, 0.01]),
        ("x * (len(x) / 2 > 1)", np.array([1, 2, 3]), [1, 2, 3]),
        ("x % 360", np.array([-10.0]), [350.0]),
        ("x ** 39", np.array([3]), [4052555153018976267]),
        ("x ** 7", np.int8([39]), np.int8([-41])),
        ("x / x[::-1]", np.int32([-(2**31), -1]), [2147483648.0, 2.0**-31]),
        ("x / (len(x) or 1)", np.array([3.0, 6, 9]), [1.0, 2, 3]),
        ("x[: len(x) or 1]", np.array([2, 4, 6]), [2, 4, 6]),
        ("x * (len(x) and 5)", np.array([2, 4, 6]), [10, 20, 30]),
        ("x @ [[x[1], -x[0]], [x[0], x[1]]]", np.float32([1, 0]), np.float32([0, -1])),
        ("x * [0.1, 2]", np.float32([1, 1]), [0.1, 2]),
        ("x + np.zeros(1)", np.float32([1]), [1.0]),
    ],
)
def test_what_was_once_silently_wrong(text, x, expected):
    assert_same(sf.script()(define("x", [f"return {text}"]))(x), expected)


@needs_numpy_2
@pytest.mark.parametrize("x", [np.float16([1]), np.uint8([1]), np.float32([1e8]), np.float32([0.7])])
def test_a_captured_array_keeps_its_type(x):
    names = {"mean": np.array([1e8 + 1]), "scale": np.sqrt(4.0), "edges": np.array([0.1, 0.7])}
    check(define("x", ["return x - mean, x * scale, np.digitize(x, edges)"], **names), [x])


@needs_numpy_2
def test_a_returned_number_has_one_type_however_it_is_spelled():
    check(define("x", ["a = 0.1 * 3", "return x, a, 0.1 * 3, 0.5, 2, True"]), [np.float32([1])])


def test_a_number_that_its_tensor_cannot_hold_fails_the_run():
    script = sf.script()(define("x", ["return x + len(x)"]))
    assert_same(script(np.zeros(255, np.uint8)), np.full(255, 255, np.uint8))
    with pytest.raises(ValueError, match=r">:2: a number that meets uint8 must fit"):
        script(np.zeros(256, np.uint8))


@pytest.mark.parametrize("meeting", ["x + {}", "op.Add(x, {})"])
def test_only_the_result_of_operators_on_literals_must_fit(meeting):
    def run(number):
        return sf.script()(define("x", [f"return {meeting.format(number)}"], op=op))(np.int8([1]))

    assert_same(run("op.Sub(300, 200)"), np.int8([101]))
    with pytest.raises(sf.ScriptError, match=r">:2: a number that meets int8 must fit"):
        run("op.Add(100, 100)")


def test_sizes_have_pythons_arithmetic():
    lines = [
        "n = len(x)",
        "return x * (-n // 2), x * (n % -3), x * 2**-n, x * 2**n, x * ((n > 1) + True), 1 / n",
    ]
    check(define("x", lines), [np.ones(5, np.float32)], [np.ones(1, np.float32)])
    with pytest.raises(ValueError, match="divided by zero"):
        sf.script()(define("x", lines))(np.ones(0))


def test_an_operator_call_keeps_the_meaning_of_onnx():
    assert_same(sf.script()(define("x", ["return op.Div(x, 2)"]))(np.array([7, -7])), [3, -3])
    with pytest.raises(
        sf.ScriptError, match=r">:2: .*Add must have one element type; got float32 and float64"
    ):
        sf.script()(define("xy", ["return op.Add(x, y)"]))(np.float32([1]), np.ones(1))


def test_a_literal_that_meets_a_float_is_one_cast_like():
    assert operators(exported(lambda x: x / 255.0, np.float16([1]))) == ["CastLike", "Div"]
