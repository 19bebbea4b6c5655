"""Every entry of the NumPy table beside NumPy, on about a million elements at symbolic sizes.

python -m benchmarks speed table [--runs 3] [--elements 1000000] [PATTERN]
"""

import argparse
import ast
import math
import re
import warnings

import numpy as np

from benchmarks.speed.beside_numpy import ratios, report
from tests.numpy.test_table import GROUPS
from tests.scripting.generated import define, flattened

COMMON = {
    "f4": [
        *("np.bincount(i[2:], v)", "np.histogram(v, 100)", "np.histogram(v, 100, (-3, 3))", "np.sort(v)"),
        *("np.argpartition(v, 10)[:10]", "np.sort(v)[:10]", "np.argsort(-v, kind='stable')[:10]"),
        *("np.median(v)", "np.add.reduceat(v, np.arange(0, len(v), 100))", "v[i]", "v[v > 0]"),
        *("np.convolve(v, w[:101])", "np.lib.stride_tricks.sliding_window_view(v, 400)[::160].copy()"),
        *("np.lib.stride_tricks.sliding_window_view(v, 9).mean(1)", "(v > 0).sum()", "v.max()", "v.argmax()"),
        *("np.pad(x, 3, 'reflect')", "np.einsum('ij,ij->i', x, y)", "np.dot(v, w)"),
    ],
    "f8": ["x @ u", "np.dot(v, w)", "np.convolve(v, w[:101])"],
    "i8": ["v.sum()", "v.max()", "v.argmax()", "v >> 3", "v // 7", "v % 7", "np.isin(v, w[:1000])"],
}
"""Forms that programs use more often than the tests' cases do, by element type."""
SECOND_TYPES = {"sums": "i8 ?", "extremes!": "i8", "grouping": "i4", "products": "f8"}
UNTIMED = re.compile(
    r"(convolve|correlate|polyval)\((v, u|u, x)|linalg\.(solve|matrix_power)|(fmax|negative)\.at|vectorize"
)
"""Their work grows faster than their size or, for `at` and `vectorize`, they are a Loop over every element."""


def cases():
    for code, expressions in COMMON.items():
        yield from ((expression, code) for expression in expressions)
    for name, (codes, expressions) in GROUPS.items():
        for code in [codes.split()[0], *SECOND_TYPES.get(name, "").split()]:
            yield from ((expression, code) for expression in expressions if not UNTIMED.search(expression))


def arrays(names, dtype, n):
    """Those of the tests' arrays that `names` has, with every side n long and values that seldom repeat."""
    rng = np.random.default_rng(0)

    def values(*shape):
        if dtype.kind == "f":
            return rng.standard_normal(shape).astype(dtype)
        return rng.integers(2 if dtype.kind == "b" else 10_000, size=shape).astype(dtype)

    shapes = {"x": (n, n), "y": (n, n), "c": (2, n, n), "v": (n,), "w": (n,), "u": (n,), "e": (n,), "s": ()}
    others = {
        "i": lambda: rng.integers(n, size=n + 2),
        "j": lambda: rng.integers(min(n, 8), size=(n, n)),
        "b": lambda: rng.random((n, n)) < 0.5,
        "k": lambda: np.array(2),
    }
    return [values(*shapes[name]) if name in shapes else others[name]() for name in names]


def sized(function, names, dtype, elements):
    """Arguments with which the largest input or result has about that many elements, or None if none grows."""

    def largest(n):
        given = arrays(names, dtype, n)
        return max((array.size for array in given + flattened(function(*given))), default=0)

    side = 32 if set(names) & set("xycjb") else 2048
    small, large = largest(side // 2), largest(side)
    power = round(math.log2(large / small)) if small else 0
    return arrays(names, dtype, round(side * (elements / large) ** (1 / power))) if power else None


def measured(pattern, elements, runs):
    for expression, code in cases():
        label = f"`{expression}`, {np.dtype(code)}"
        if re.search(pattern, label):
            used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
            names = [name for name in "xycvwuijbkes" if name in used]
            function = define(names, [f"return {expression}"])
            given = sized(function, names, np.dtype(code), elements)
            if given and (found := ratios(function, given, runs)):
                yield label, found


parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks rows")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--elements", type=int, default=1_000_000)

if __name__ == "__main__":
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    report(measured(arguments.pattern, arguments.elements, arguments.runs))
