"""Many expressions in one script, against the library that they call."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.scripting.generated import define, exported, in_numpy
from tests.support import runner


def listed(text):
    return [case.strip() for case in text.replace("\n", ";").split(";") if case.strip()]


def check_cases(cases, *calls, names, fixed=False, types=None, ulps=64, levels=0, coarsest="f8"):
    """Floats may differ by `ulps` of the largest value, and integers by `levels`."""
    function = define(calls[0], [f"return {', '.join(cases)},"], **names)
    if types:
        model = sf.to_model(sf.script()(function), *types)
    else:
        model = exported(function, *calls[0].values(), fixed=fixed, check=False)  # each case is checked below
    run = runner(model)
    for given in calls:
        results = run(given)
        for case in cases:
            for wanted in in_numpy(define(given, [f"return {case}"], **names), *given.values()):
                actual, bound = results.pop(0), levels
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), case
                if wanted.dtype.kind == "f":
                    bound = (
                        ulps
                        * max(np.finfo(wanted.dtype).eps, np.finfo(coarsest).eps)
                        * abs(wanted[np.isfinite(wanted)]).max(initial=0)
                    )
                np.testing.assert_allclose(actual * 1.0, wanted * 1.0, 0, bound, err_msg=case)
        assert results == []
    return model


def assert_refused(case, message, names, x):
    """Also by a script that would catch an error of the library's own."""
    lines = ["try:", f"    return {case}", "except Exception:", "    return x"]
    with pytest.raises(sf.ScriptError, match=f">:3: .*{message}"):
        exported(define("x", lines, **names), x, fixed=True)
