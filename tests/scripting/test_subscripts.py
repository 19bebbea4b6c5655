"""Seeded random expressions and subscripts, exported and run, against NumPy."""

import numpy as np
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from tests.scripting.generated import define, operators, run
from tests.support import ELEMENT_TYPES, FLOATS, INTEGERS, TARGETS, assert_same, random_values, runner

UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
SEEDS = range(2 * len(ELEMENT_TYPES))


def random_key(rng, shape, arrays):
    """The text of a subscript that is valid for `shape`. Its tensors are added to `arrays`."""

    def tensor(array):
        arrays[name := f"t{len(arrays)}"] = np.asarray(array)
        return name

    def bound(choices):
        number = int(rng.choice(choices))
        return rng.choice(["", str(number), str(number), tensor(number) if rng.random() < 0.3 else ""])

    parts, axis, count = [], 0, int(rng.integers(1, 4))
    has_ellipsis = False
    while axis < len(shape) and (has_ellipsis or not parts or rng.random() < 0.85):
        size, kind = (
            shape[axis],
            rng.choice(["int", "slice", "slice", "all", "new", "rest", "index", "index", "mask"]),
        )
        span = 1
        if kind == "int" and size:
            number = int(rng.integers(-size, size))
            parts.append(tensor(number) if rng.random() < 0.4 else str(number))
        elif kind == "slice":
            parts.append(f"{bound(range(-6, 7))}:{bound(range(-6, 7))}:{bound([-3, -2, -1, 1, 2, 3])}")
        elif kind == "new":
            parts, span = [*parts, "None"], 0
        elif kind == "rest" and not has_ellipsis:
            parts, span, has_ellipsis = [*parts, "..."], int(rng.integers(0, len(shape) - axis + 1)), True
        elif kind == "index" and size:
            index = rng.integers(-size, size, [(count,), (2, 1), (2, count)][rng.integers(3)])
            parts.append(
                str(index.tolist())
                if rng.random() < 0.2
                else tensor(index.astype(rng.choice(["i1", "i4", "i8"])))
            )
        elif kind == "mask":
            span = int(rng.integers(1, min(2, len(shape) - axis) + 1))
            mask = np.zeros(shape[axis : axis + span], bool)
            if mask.size < count:
                continue
            mask.flat[rng.permutation(mask.size)[:count]] = True
            parts.append(tensor(mask))
        else:
            parts.append(":")
        axis += span
    return ", ".join(parts)


def setting(seed):
    rng, dtype = np.random.default_rng(seed), ELEMENT_TYPES[seed % len(ELEMENT_TYPES)]
    shape = tuple(rng.choice([0, 1, 2, 3, 4, 5], rng.integers(1, 5), p=[0.03, 0.1, 0.2, 0.27, 0.2, 0.2]))
    options = {"fixed": seed % 2 == 0, "annotated": seed % 3 == 0, "inline": seed % 5 == 0}
    return rng, {"x": random_values(rng, dtype, shape)}, options


def compare(results, expected, texts):
    for text, actual, wanted in zip(texts, results, expected, strict=True):
        try:
            assert_same(actual, wanted)
        except AssertionError as error:
            raise AssertionError(f"{text}: {error}") from None


@pytest.mark.parametrize("seed", SEEDS)
def test_reading(seed):
    rng, arrays, options = setting(seed)
    texts = [f"x[{random_key(rng, arrays['x'].shape, arrays)}]" for _ in range(5)]
    compare(
        run([f"return {', '.join(texts)}"], arrays, **options), [eval(t, dict(arrays)) for t in texts], texts
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_writing(seed):
    rng, arrays, options = setting(1000 + seed)
    x, lines, expected = arrays["x"], [], []
    for number in range(2):
        text = random_key(rng, x.shape, arrays)
        key = eval(f"np.s_[{text}]", {"np": np, **arrays})
        selected = np.shape(x[key])
        shape = [1 if rng.random() < 0.2 else size for size in selected[rng.integers(len(selected) + 1) :]]
        values = arrays[f"v{number}"] = random_values(rng, x.dtype, shape if rng.random() < 0.6 else selected)
        forms = ["=", "=", "+=", "*=", "set", "add", "multiply", "max", "min"]
        form = rng.choice(forms + ["-=", "subtract"] * (x.dtype != bool) + ["^="] * (x.dtype not in FLOATS))
        y = x.copy()
        if form in UFUNCS:
            positions = np.arange(x.size).reshape(x.shape)[key]
            UFUNCS[form].at(y.reshape(-1), positions, np.broadcast_to(values, selected))
        else:
            exec(f"y[key] {form.replace('set', '=')} values", {"y": y, "key": key, "values": values})
        update = f"y{number} = x.at[{text}].{form}(v{number})"
        lines.append(
            update if form.isalpha() else f"y{number} = x.copy(); y{number}[{text}] {form} v{number}"
        )
        expected.append(y)
    results = run([*lines, "return y0, y1"], arrays, target=TARGETS[seed % len(TARGETS)], **options)
    compare(results, expected, lines)


def random_expression(rng, dtype, depth):
    """The text of an expression of the type `dtype`, over `a` and `b` of that type and the mask `m`."""
    if not depth:
        return rng.choice(["a", "b"])
    left, right = (random_expression(rng, dtype, rng.integers(depth)) for _ in range(2))
    if dtype == np.bool_:
        return rng.choice(
            [f"({left} {s} {right})" for s in ("&", "|", "^", "+", "*", "!=", "<")] + [f"(~{left})"]
        )
    symbols = ["+", "-", "*", "//", *(["&", "|", "^", "<<", ">>"] if dtype in INTEGERS else [])]
    other = rng.choice([right, right, "m", f"({right} > b)", "3", "len(a)", "(a.shape[0] - 2)"])
    operands = rng.permutation([left, other])
    forms = [f"({operands[0]} {symbol} {operands[1]})" for symbol in symbols]
    return rng.choice(
        [*forms, f"abs({left})", f"(-{left})", *[f"(~{left})", f"({left} % 3)"] * (dtype in INTEGERS)]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_expressions(seed):
    rng, dtype = np.random.default_rng(seed), ELEMENT_TYPES[seed % len(ELEMENT_TYPES)]
    arrays = {name: random_values(rng, t, (6,)) for name, t in (("a", dtype), ("b", dtype), ("m", bool))}
    arrays["b"][:3] = np.array([0, 1, 5]).astype(dtype)
    texts = [random_expression(rng, dtype, 2) for _ in range(8)]
    with np.errstate(all="ignore"):
        # ml_dtypes widens bfloat16 where it meets a Python number; these small results are exact in both types.
        expected = [np.asarray(eval(text, dict(arrays))).astype(dtype) for text in texts]
    compare(run([f"return {', '.join(texts)}"], arrays, annotated=seed % 2, fixed=seed % 3), expected, texts)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES[1:])
def test_floor_division_and_shifts_at_the_limits(dtype):
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        numbers = [
            n for n in (info.min, info.min + 1, -7, -1, 0, 1, 3, info.bits, 64, info.max) if n >= info.min
        ]
    else:
        numbers = [-np.inf, -7.5, -1, -0.1, 0, 0.1, 1, 3, 1000, np.inf, np.nan]
    arrays = {"a": np.array(numbers, dtype)[:, None], "b": np.array(numbers, dtype)}
    texts = ["a // b", "a // 3", *["a << b", "a >> b"] * (dtype in INTEGERS)]
    with np.errstate(all="ignore"):
        expected = [eval(text, dict(arrays)).astype(dtype) for text in texts]
    compare(run([f"return {', '.join(texts)}"], arrays), expected, texts)


@pytest.mark.parametrize("key", ["::2", "::-2, 1::3", "1, 4:0:-3"])
def test_slices_with_steps_are_written_without_a_scatter(key):
    function = define(["x", "v"], [f"x[{key}] = v", "return x"])
    model = sf.to_model(sf.script()(function), FLOAT["N", "M"], FLOAT, inline=True)
    assert not [name for name in operators(model) if name.startswith("Scatter")]
    x = np.arange(30, dtype=np.float32).reshape(5, 6)
    assert_same(runner(model)(x, np.float32(-1)), function(x.copy(), -1))
