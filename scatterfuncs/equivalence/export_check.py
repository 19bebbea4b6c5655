"""The check of an export from example arrays: one run of the model beside one of the function."""

from __future__ import annotations

import contextlib
import inspect
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.equivalence.api import DEFAULT_SESSION, compare_function
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.run.python_function import PythonFunction, as_tensor, within
from scatterfuncs.equivalence.run.runner import Runner
from scatterfuncs.equivalence.run.tolerance import Tolerance
from scatterfuncs.graph.files import fits_in_a_proto, loadable
from scatterfuncs.numpy.script import Script
from scatterfuncs.runtime.process import worker_in
from scatterfuncs.scripting.joining import Slot
from scatterfuncs.scripting.trees import leaves, mapped

SECONDS = 10.0


def check_export(script: Script, inputs: Sequence[Any], model: ir.Model) -> None:
    """Warn if the model differs from the function. Whatever keeps the two from being compared is passed over."""
    if not inputs or any(hasattr(x, "to_type_proto") for x in leaves(inputs)) or not fits_in_a_proto(model):
        return
    try:
        difference = _difference(script, inputs, model)
    except Exception:
        return
    if difference:
        message = f"the export of {script.name} differs from the function on the example arrays: {difference}"
        warnings.warn(message, stacklevel=4)


def _difference(script: Script, inputs: Sequence[Any], model: ir.Model) -> str | None:
    given, signature = script.parameters.bound_inputs(inputs), script.parameters.of_inputs(inputs)
    pairs = zip(leaves(given), leaves(signature), strict=True)
    examples = [x for x, slot in pairs if isinstance(slot, Slot)]

    def arguments(values: Sequence[Any]) -> Any:
        # Only the examples are ever run. They say which input was a Python number or a complex array.
        copies = mapped(lambda x: np.array(x) if hasattr(x, "__array__") and not np.isscalar(x) else x, given)
        bound = inspect.BoundArguments(script.parameters.signature, copies)
        return bound.args, bound.kwargs

    function, values = PythonFunction(script.python_function, arguments), [*map(as_tensor, examples)]
    dtypes = [value.dtype and value.dtype.numpy() for value in model.graph.outputs]
    if (expected := function.run(values, SECONDS, dtypes).outputs) is None:
        return None
    feeds = {str(value.name): x for value, x in zip(model.graph.inputs, values, strict=True)}
    try:
        with (
            loadable(model) as source,
            contextlib.closing(Runner(source, "", backend=DEFAULT_SESSION)) as runner,
        ):
            outcome = _in_time(SECONDS, lambda: runner.run(feeds, SECONDS, None))
    except TimeoutError:
        return None
    if outcome.outputs is None and (outcome.unloadable or outcome.out_of_time):
        return None  # it may be meant for another runtime
    if outcome.outputs is not None and all(map(_is_close, outcome.outputs, expected)):
        return None
    options = Options(Tolerance(), 0, None, SECONDS, {}, None, "auto", {}, (DEFAULT_SESSION, DEFAULT_SESSION))
    report = _in_time(3 * SECONDS, lambda: compare_function(function, 0, model, feeds, options))
    reason = report.first_divergence.how if report.first_divergence else report.reason
    words = {
        " in a and ": " in NumPy and ",
        " in b": " in the model",
        "b fails where a": "the model fails where NumPy",
    }
    return (
        re.sub("|".join(words), lambda found: words[found[0]], reason)
        if report.verdict == "different"
        else None
    )


def _in_time(seconds: float, action: Any) -> Any:
    try:
        return within(seconds, action)
    except TimeoutError:
        worker_in(0).kill()  # the thread waits for it
        raise


def _is_close(a: Any, b: Any) -> bool:
    """Whether the two are so near that measuring the effect of rounding is not worth more runs."""
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind != "f":
        return np.array_equal(a, b)
    margin = float(np.finfo(a.dtype).eps) ** (2 / 3)
    return np.allclose(a, b, margin, margin * float(np.abs(b[np.isfinite(b)]).max(initial=0)), equal_nan=True)
