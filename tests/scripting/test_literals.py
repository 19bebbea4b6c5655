"""Literals under sf.script, run as exported graphs against NumPy."""

# ruff: noqa: SIM300

import inspect
import math

import ml_dtypes
import numpy as np
import onnx_ir as ir
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from onnxscript import BOOL, DOUBLE, FLOAT, INT32, INT64, UINT8, opset15, opset18 as op

import scatterfuncs as sf
from tests.text_models import expression, run

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
C = np.array([True, False, True])
TENTH = 0.1
THIRDS = [1 / 3, 2 / 3, 1]


def structure(function):
    return [expression(value) for value in function.function_ir.outputs]


def call(function, *inputs):
    """The outputs of the exported graph. onnxruntime cannot be fed bfloat16 from NumPy; a direct call can."""
    if any(x.dtype == ml_dtypes.bfloat16 for x in inputs):
        results = function(*inputs)
        return list(results) if isinstance(results, tuple) else [results]
    model = sf.to_model(function, *inputs)
    return run(model, **{value.name: x for value, x in zip(model.graph.input, inputs, strict=True)})


def check(results, expected):
    for position, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        wanted = np.asarray(wanted)
        assert (actual.dtype, actual.tolist()) == (wanted.dtype, wanted.tolist()), f"output {position}"


def caster(dtype):
    """NumPy's own rule for a Python number, spelled out because bfloat16 does not follow it."""
    return lambda number: np.array(number, dtype)


@pytest.fixture(autouse=True)
def overflow_is_expected():
    with np.errstate(over="ignore"):
        yield


@sf.script()
def nine_forms(A, C):
    return A + 1, 1 + A, A == 0, A == -11, 0 == A, A / 2, A / (-2), op.Where(C, 2, A), op.Where(C, A, 3)


def test_the_nine_forms_become_cast_like():
    assert structure(nine_forms) == [
        "Add(A, CastLike(1, A))",
        "Add(CastLike(1, A), A)",
        "Equal(A, CastLike(0, A))",
        "Equal(A, CastLike(-11, A))",
        "Equal(CastLike(0, A), A)",
        "Div(A, CastLike(2, A))",
        "Div(A, CastLike(-2, A))",
        "Where(C, CastLike(2, A), A)",
        "Where(C, A, CastLike(3, A))",
    ]


@pytest.mark.parametrize("dtype", FLOATS + SIGNED)
def test_the_nine_forms_run(dtype):
    A, k = np.array([0, -11, 6], dtype), caster(dtype)
    halves = [(k if dtype in FLOATS else np.array)(A.astype(float) / divisor) for divisor in (2, -2)]
    expected = [
        A + k(1),
        A + k(1),
        A == 0,
        A == -11,
        A == 0,
        *halves,
        np.where(C, k(2), A),
        np.where(C, A, k(3)),
    ]
    check(call(nine_forms, A, C), expected)


def test_opset_15():
    @sf.script(default_opset=opset15)
    def shifted(A):
        return A + 0.1

    assert structure(shifted) == ["Add(A, CastLike(0.1, A))"]
    check(call(shifted, np.zeros(1)), [[0.1]])


@sf.script()
def constant_expressions(A):
    return (
        A / (-(-2)),  # noqa: B002
        A * +2,
        A * (1 / 3),
        A + math.pi,
        op.Max(A, -math.inf),
        A + float("-inf"),
        op.Mul(A, [1 / 3, 2, 0.1]),
        A + TENTH,
        op.Sub(A, THIRDS),
        A + 1e-50,
        A + 1e300,
        A + 2**70,
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_constant_expressions_keep_every_digit(dtype):
    A, k = np.array([0, 0.7, -3], dtype), caster(dtype)
    expected = [A / k(2), A * k(2), A * k(1 / 3), A + k(math.pi), A, A + k(-math.inf), A * k([1 / 3, 2, 0.1])]
    expected += [A + k(0.1), A - k(THIRDS), A + k(1e-50), A + k(1e300), A + k(2.0**70)]
    check(call(constant_expressions, A), expected)


@sf.script()
def either_side(A):
    return (
        *(A + 3, 3 + A, A - 1, 9 - A, A * 3, 3 * A, A // 1, op.Div(8, A), A % 3, 7 % A, A**2, 2**A),
        *(
            A < 2,
            2 < A,
            A <= 2,
            2 <= A,
            A > 2,
            2 > A,
            A >= 2,
            2 >= A,
            A != 2,
            2 != A,
            op.Mul(A, 2.0),
            A + True,
        ),
        *(op.Max(2, A, 3), op.Min(A, 3, 2), op.Clip(A, None, 3), op.Clip(A, 2), op.Pad(A, [1, 0], 7)),
        op.Concat([5], A, [6, 7], axis=0),
    )


@pytest.mark.parametrize("dtype", FLOATS + SIGNED + UNSIGNED)
def test_a_literal_on_either_side_and_in_variadic_and_optional_inputs(dtype):
    A = np.array([1, 2, 4])
    expected = [A + 3, 3 + A, A - 1, 9 - A, A * 3, 3 * A, A, 8 // A, A % 3, 7 % A, A**2, 2**A]
    expected += [A < 2, A > 2, A <= 2, A >= 2, A > 2, A < 2, A >= 2, A <= 2, A != 2, A != 2, A * 2, A + 1]
    expected += [[3, 3, 4], [1, 2, 2], [1, 2, 3], [2, 2, 4], [7, 1, 2, 4], [5, 1, 2, 4, 6, 7]]
    expected = [x if np.asarray(x).dtype == bool else np.array(x, dtype) for x in expected]
    check(call(either_side, A.astype(dtype)), expected)


@sf.script()
def fractions(A):
    return A == 0.1, A > 0.1, A < 0.1, A - 0.1, 2.5 % A, A % 0.3


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_literal_is_rounded_to_the_type_before_it_is_used(dtype):
    A, k = np.array([0.1, 0.7, 3], dtype), caster(dtype)
    check(call(fractions, A), [A == k(0.1), A > k(0.1), A < k(0.1), A - k(0.1), k(2.5) % A, A % k(0.3)])


def test_a_literal_is_rounded_once():
    @sf.script()
    def near_ties(A):
        return A + (1 + 2**-11 + 2**-30), A + 65519.9999

    check(call(near_ties, np.zeros(1, np.float16)), [np.float16([1 + 2**-10]), np.float16([65504])])


@sf.script()
def powers(A):
    return A**0.1, 0.1**A, (2**A) ** 0.3, A * op.Sqrt(2.0), op.Exp(op.Neg(0.1)) * op.Abs(A), A * op.Sqrt(2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_literals_are_taken_in_the_type_that_they_meet(dtype):
    A = np.array([0.5, 1, 2])
    expected = [A**0.1, 0.1**A, (2**A) ** 0.3, A * 2**0.5, math.exp(-0.1) * A, A * 2**0.5]
    for actual, wanted in zip(call(powers, A.astype(dtype)), expected, strict=True):
        assert actual.dtype == dtype
        assert_allclose(actual.astype(float), wanted, rtol=2 * float(ml_dtypes.finfo(dtype).eps))


def test_large_integers_are_exact():
    @sf.script()
    def large(A, B):
        return A + (2**53 + 1), A == 2**63 - 1, A + -(2**63), B + (2**64 - 1), op.Add(B, [2**63 + 1, 1])

    A, B = np.int64([0, 2**63 - 1]), np.uint64([0, 0])
    expected = [A + (2**53 + 1), [False, True], A + -(2**63), B + (2**64 - 1), np.uint64([2**63 + 1, 1])]
    check(call(large, A, B), expected)


@sf.script()
def made_of_literals(A, C):
    return (
        A + op.Where(C, 5, 0),
        A + op.Constant(value_int=4),
        op.Mul(A, op.Constant(value_floats=[1.0, 2.0, 3.0])),
        A + op.Expand(2, op.Shape(A)),
        A + (op.Where(C, 1, 2) * 3 + 1),
        A + op.Range(0, 3, 1),
    )


@pytest.mark.parametrize("dtype", FLOATS + SIGNED + UNSIGNED)
def test_values_made_of_literals_take_the_type_of_what_they_meet(dtype):
    expected = [[6, 2, 8], [5, 6, 7], [1, 4, 9], [3, 4, 5], [5, 9, 7], [1, 3, 5]]
    check(call(made_of_literals, np.array([1, 2, 3], dtype), C), np.array(expected, dtype))


@sf.script()
def scaled(x, factor):
    return x * factor


@sf.script()
def doubled(x):
    return x * 2


@sf.script()
def raised(x, exponent):
    return x**exponent


@sf.script()
def passed_on(A):
    return scaled(A, 0.1), scaled(0.1, A), A + doubled(0.1), A + scaled(3, 0.25), raised(A * 0 + 1, 0.1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_literal_passed_to_a_function_takes_the_type_of_what_it_meets_inside(dtype):
    A, k = np.array([0, 1, -2], dtype), caster(dtype)
    check(call(passed_on, A)[:2], [A * k(0.1)] * 2)
    zeros = np.zeros(1, dtype)
    check(call(passed_on, zeros)[2:], [k([0.2]), k([0.75]), k([1])])
    assert structure(passed_on)[4].startswith("raised(")


def test_a_literal_passed_to_a_function_may_meet_a_fixed_type_or_a_cast():
    @sf.script()
    def inner(x, a, b, c):
        return op.Cast(x, to=DOUBLE.dtype) * a, x * op.CastLike(b, x), op.Gather(x, c)

    @sf.script()
    def outer(A):
        p, q, r = inner(A, 0.1, 0.1, 1)
        return p, q, r

    check(call(outer, np.ones(2)), [[0.1, 0.1], [0.1, 0.1], 1.0])
    assert_array_equal(call(outer, np.ones(2, np.float32))[0], [0.1, 0.1])


@sf.script()
def control_flow(A, flag, n):
    if flag:
        both, one = 3, 7
    else:
        both, one = 5, A
    total, power = 1, 1
    for _ in range(n):
        total = total + A
        power = power * 2
    return A * both, one, total, A * power


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int32, np.uint64])
@pytest.mark.parametrize(("flag", "n", "expected"), [(True, 3, [6, 7, 7, 16]), (False, 0, [10, 2, 1, 2])])
def test_branch_results_and_loop_starts(dtype, flag, n, expected):
    check(call(control_flow, np.array(2, dtype), np.array(flag), np.array(n)), np.array(expected, dtype))


def test_branch_results_and_loop_starts_keep_their_digits():
    @sf.script()
    def digits(A, flag, n):
        if flag:
            step = 0.1
        else:
            step = 1
        total, counted = 0.1, 0.1
        for i in range(n):
            total = total + A * step
            counted = counted + op.Cast(i, to=DOUBLE.dtype)
        return total, counted

    check(call(digits, np.array(3.0), np.array(True), np.array(1)), [0.1 + 3 * 0.1, 0.1])


def test_a_counter_beside_a_shape_stays_int64():
    @sf.script()
    def count(A):
        i, more = 0, True
        while more:
            i = i + 1
            more = i < op.Size(A)
        return A * i, i

    check(call(count, np.ones(3, np.float32)), [np.float32([3, 3, 3]), 3])


def test_a_value_that_meets_two_types_is_computed_wide():
    @sf.script()
    def shared(A, B):
        root = op.Sqrt(2.0)
        return A * root, B * root

    check(call(shared, np.ones(1, np.float32), np.ones(1)), [np.float32([2**0.5]), [2**0.5]])


def test_whole_literals_divide_as_in_python():
    @sf.script()
    def halves(A, B, C):
        weight = op.Where(C, 1, 3) / 2
        return A * weight, B * weight, A * (op.Range(0, 3, 1) / 2)

    expected = [np.float16([0.5, 1.5, 0.5]), [0.5, 1.5, 0.5], np.float16([0, 0.5, 1])]
    check(call(halves, np.ones(3, np.float16), np.ones(3, np.int64), C), expected)


def test_a_literal_passed_to_a_variant():
    @sf.script()
    def scattered(A):
        return sf.scatter_nd(A, [[0], [0]], [0.1, 1], reduction="add")

    check(call(scattered, np.zeros(2)), [[1.1, 0]])
    with pytest.raises(sf.LiteralError, match=r"test_literals\.py:\d+: .*int32.*0\.1"):
        sf.to_model(scattered, INT32[2])


def test_indices_axes_and_shapes_are_left():
    @sf.script()
    def indexing(A):
        last = op.Shape(A) - 1
        return (
            op.Gather(A, 1),
            op.Reshape(A, [-1, 1]),
            op.Unsqueeze(A, [0]),
            op.Slice(A, [0], last),
            A[1:],
            A[-1],
        )

    assert not any("Cast" in text for text in structure(indexing))
    A = np.float16([1, 2, 3])
    check(call(indexing, A), [A[1], A[:, None], A[None], A[:2], A[1:], A[-1]])


def test_an_index_follows_an_operand_that_is_annotated_int32():
    @sf.script()
    def head(A: FLOAT[3], end: INT32[1]):
        return op.Slice(A, [1], end)

    check(call(head, np.float32([1, 2, 3]), np.int32([2])), [np.float32([2])])


def test_annotations_do_not_tie_a_function_to_one_type():
    @sf.script()
    def annotated(A: INT64[2], B: BOOL[2], D: FLOAT[2]):
        return A + 1, op.And(B, True), D * 0.5

    assert structure(annotated) == [
        "Add(A, CastLike(1, A))",
        "And(B, CastLike(True, B))",
        "Mul(D, CastLike(0.5, D))",
    ]


def test_a_literal_that_meets_nothing():
    @sf.script()
    def plain(C):
        return op.Where(C, 0.1, 0), op.Where(C, 1, 0), op.Sqrt(4), op.Cast(op.Sqrt(2.0), to=DOUBLE.dtype)

    @sf.script()
    def annotated(C: BOOL[3]) -> tuple[DOUBLE[3], UINT8]:
        return op.Where(C, 0.1, 0), 7

    check(call(plain, C), [[0.1, 0, 0.1], [1, 0, 1], 2.0, 2**0.5])
    check(call(annotated, C), [[0.1, 0, 0.1], np.uint8(7)])


def test_a_literal_takes_the_one_type_that_an_input_allows():
    @sf.script()
    def enlarged(A):
        return op.Resize(A, None, [2])

    check(call(enlarged, np.uint8([1, 2])), [np.uint8([1, 1, 2, 2])])


def test_a_literal_takes_the_type_of_a_captured_array():
    table = np.array([1.0, 2.0])

    @sf.script()
    def looked_up(i):
        return op.Gather(table, i) * 0.1

    check(call(looked_up, np.array(1)), [0.2])


def test_a_function_attribute_is_promoted():
    @sf.script()
    def times(x, alpha: float):
        return x * alpha

    @sf.script()
    def halved(x):
        return times(x, alpha=0.5)

    check(call(halved, np.ones(1)), [[0.5]])
    check(call(halved, np.ones(1, np.int32)), [[0.5]])


def test_float64_appears_only_where_float32_would_lose_digits():
    @sf.script()
    def mixed(A: DOUBLE[2]):
        return op.Add(A + 0.5 + math.inf, [1, 0.25]) + 0.1 + op.Sqrt(2.0) * op.Cast(A, to=DOUBLE.dtype)

    model = ir.from_proto(sf.to_model(mixed))
    constants = [
        node
        for body in (model.graph, *model.functions.values())
        for node in body
        if node.op_type == "Constant"
    ]
    tensors = [node.attributes["value"].value.numpy() for node in constants]
    assert [tensor.tolist() for tensor in tensors if tensor.dtype == np.float64] == [0.1]


@pytest.mark.parametrize("target", ["onnxruntime", "portable"])
def test_the_reference_evaluator_agrees(target):
    A = np.array([0, 1, -2.0])
    model = sf.to_model(passed_on, A, target=target)
    check(ReferenceEvaluator(model).run(None, {"A": A}), [A * 0.1, A * 0.1, A + 0.2, A + 0.75, [1.0] * 3])


def plus(number):
    @sf.script()
    def add(A):
        return op.Add(A, number)  # the culprit

    return add


def line_of_culprit(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if line.endswith("# the culprit\n"))


@pytest.mark.parametrize(
    ("number", "dtype", "shown"),
    [
        (0.5, np.int32, "0.5"),
        (0.1, np.int64, "0.1"),
        (300, np.uint8, "300"),
        (-1, np.uint64, "-1"),
        (128, np.int8, "128"),
        (2**63, np.int64, str(2**63)),
        (math.inf, np.int64, "inf"),
        (math.nan, np.int16, "nan"),
        ([1, 300], np.uint8, "300"),
    ],
)
def test_a_literal_that_an_integer_type_cannot_hold(number, dtype, shown):
    add, A = plus(number), np.zeros(2, dtype)
    message = rf"test_literals\.py:{line_of_culprit(plus)}: .* {A.dtype} .*; got {shown}$"
    with pytest.raises(sf.LiteralError, match=message):
        sf.to_model(add, A)
    with pytest.raises(sf.LiteralError, match=message):
        add(A)


@pytest.mark.parametrize(
    ("number", "dtype"), [(255, np.uint8), (-128, np.int8), (2.0, np.int8), (1e18, np.int64)]
)
def test_a_literal_that_an_integer_type_just_holds(number, dtype):
    check(call(plus(number), np.zeros(1, dtype)), [np.array([number], dtype)])


def test_the_error_comes_while_scripting_if_the_type_is_known():
    def annotated(A: UINT8[2]):
        return A + 300

    def shape(A: FLOAT[2]):
        return op.Reshape(A, [0.5])

    def index(A: FLOAT[2]):
        return op.Gather(A, 0.5)

    def chosen(A: INT32[3], C: BOOL[3]):
        return op.Add(A, op.Where(C, 0.5, 0))

    def root(A: INT32[3]):
        return op.Mul(A, op.Sqrt(2.0))

    def explicit(A: INT32[3]):
        return op.Mul(A, op.Constant(value_float=0.5))

    def flag(A: BOOL[3]):
        return op.Equal(A, 2)

    for function in (annotated, shape, index, chosen, root, explicit, flag):
        with pytest.raises(sf.LiteralError, match=r"\b(u?int\d+|bool)\b"):
            sf.script()(function)


def test_the_error_comes_at_export_otherwise():
    add_half = plus(0.5)

    @sf.script()
    def nested(A):
        return doubled(add_half(A))

    with pytest.raises(sf.LiteralError, match=r"test_literals\.py:\d+: .*int32.*0\.5"):
        sf.to_model(nested, INT32[3])


def test_a_cast_that_the_author_wrote_keeps_its_meaning():
    @sf.script()
    def probes(A: UINT8[1]):
        return op.CastLike(-1, A), op.CastLike(0.5, A)

    check(call(probes, np.zeros(1, np.uint8)), [np.uint8(255), np.uint8(0)])


def test_what_cannot_be_scripted_names_the_file_and_line():
    def broken(A: FLOAT[1]):
        return A + b"1"  # the culprit

    with pytest.raises(ValueError, match=rf"test_literals\.py:{line_of_culprit(broken)}\b"):
        sf.script()(broken)
