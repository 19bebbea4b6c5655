"""Seeded programs that read and write parts of arrays in loops, with the kernels against NumPy."""

import numpy as np

import scatterfuncs as sf
from scatterfuncs.runtime.session import Session
from tests.scripting.generated import assert_like_numpy, define, in_numpy
from tests.support import symbolic


def statements(rng, depth, counters):
    def place():
        index = [str(rng.choice([*counters, "0", "-1"])) for _ in range(2)]
        return (
            f"{rng.choice(['a', 'b', 'x'])}[{index[0]}, {index[1]}]",
            f"{rng.choice(['a', 'b'])}[{index[0]}]",
        )

    for _ in range(rng.integers(2, 5)):
        (element, row), (other, other_row) = place(), place()
        kinds = [
            f"{element} = {other} + 1",
            f"{element} += t",
            f"t = {element} - t",
            f"{row} = {other_row} + t",
            f"{row}[1:] -= 2",
            f"old = {row}.copy(); {element} = 3; t = old[0]",
            *[f"if {element} > {other}:", f"for i{depth} in k:"] * (depth < 2),
        ]
        yield (line := kinds[rng.integers(len(kinds))])
        if line.endswith(":"):
            inner = [*counters, *[f"i{depth}"] * line.startswith("for")]
            yield from (f"    {each}" for each in statements(rng, depth + 1, inner))


def check_loop_program(library, rng):
    """Returns whether the program writes in place. Its input must stay as it was, and a second run give the same."""
    body = [f"    {line}" for line in statements(rng, 0, ["j"])]
    lines = ["a, b, t = x + 1, np.zeros_like(x), x[0, 0]", "for j in k:", *body, "return a, b, x, t"]
    function, x, k = define("xk", lines), rng.integers(9, size=(4, 4)).astype(np.int64), np.int64([2, -1, 0])
    model = sf.to_model(sf.script()(function), *symbolic(x, k), target="kernels")
    for options in ({"library": library, "arena": False}, {}):
        session = Session(model, **options)
        for index in (k, k[:0], k):
            results = session.run({"x": (given := x.copy()), "k": index})
            assert_like_numpy(results, in_numpy(function, x, index), ["\n".join(lines)] * 4)
            np.testing.assert_array_equal(given, x)
    return any(function.name.startswith("edit_in_place") for function in model.functions)
