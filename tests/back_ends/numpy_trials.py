"""The NumPy table and the programs as models, and what a back end makes of them."""

import copy
import functools
import re

import numpy as np

import scatterfuncs as sf
from tests.numpy.programs import examples
from tests.numpy.test_table import GROUPS, arrays
from tests.scripting.generated import define, exported, flattened, in_numpy
from tests.support import symbolic

SIZES = {"fixed": (5, 4), "symbolic": (3, 6), "empty": (0, 4)}
PROGRAMS = examples(np.random.default_rng(0))


def _verdict(results, expected):
    """OpenVINO computes float64 in float32, so that is the finest tolerance."""
    for result, wanted in zip(results, expected, strict=True):
        if result.shape != wanted.shape:
            return "wrong", f"the shape {result.shape} for {wanted.shape}"
        step = 2e-2 if wanted.dtype == np.float16 else 1e-4
        close = np.isclose(result, wanted, step, step, True) if wanted.dtype.kind == "f" else result == wanted
        if not close.all():
            return (
                "wrong",
                f"{result[~close][:6]} for {wanted[~close][:6]} at {np.argwhere(~close)[:6].tolist()}",
            )
    return "right", ""


@functools.lru_cache(4)
def _export(cases, dtype, target, fixed):
    given = arrays(dtype, *SIZES["fixed"])
    # OpenVINO drops an input that nothing reads.
    names = [name for name in given if re.search(rf"(?<![\w.']){name}\b(?![='])", " ".join(cases))]
    function = define(names, [f"return {', '.join(cases)},"])
    return names, exported(function, *map(given.get, names), fixed=fixed, target=target, inline=True)


def table_outcomes(back_end, target, group, dtype, sizes, cases=None):
    """For each case and each of `sizes`: right, wrong, refused or crashed, and the detail behind it.

    All the cases share one model. If that fails, it is halved until the cases that fail are found.
    """
    cases, dtype = tuple(GROUPS[group][1] if cases is None else cases), np.dtype(dtype)
    sizes = [size for size in sizes if size != "empty" or not group.endswith("!")]
    calls = [arrays(dtype, *SIZES[size], nan=group == "nan!" and dtype.kind == "f") for size in sizes]
    names, model = _export(cases, dtype, target, sizes == ["fixed"])
    word, answer = back_end.run(model, [[call[name] for name in names] for call in calls])
    if word != "ran":
        halves = [cases[: len(cases) // 2], cases[len(cases) // 2 :]]
        parts = [(sizes, half) for half in halves] if halves[0] else [([size], cases) for size in sizes]
        if len(parts) == 1:
            return {(cases[0], sizes[0]): (word, answer)}
        return {
            k: v for part in parts for k, v in table_outcomes(back_end, target, group, dtype, *part).items()
        }
    outcomes = {}
    for size, call, results in zip(sizes, calls, map(iter, answer), strict=True):
        for case in cases:
            expected = in_numpy(define(call, [f"return {case}"]), *call.values())
            outcomes[case, size] = _verdict([next(results) for _ in expected], expected)
    return outcomes


def program_outcome(back_end, target, program, size):
    """Python numbers are inputs too."""
    arguments = PROGRAMS[program]
    given = [np.asarray(x) for x in arguments]
    types = zip(arguments, given if size == "fixed" else symbolic(*given), strict=True)
    types = [x if np.isscalar(x) else kind for x, kind in types]
    word, answer = back_end.run(
        sf.to_model(sf.script()(program), *types, target=target, inline=True), [given]
    )
    return (
        _verdict(answer[0], flattened(program(*copy.deepcopy(arguments))))
        if word == "ran"
        else (word, answer)
    )
