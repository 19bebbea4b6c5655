"""`compare` and `assert_equivalent`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxscript

from scatterfuncs.equivalence.comparison import compare_graphs, compare_with
from scatterfuncs.equivalence.model.loading import Comparable
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.report.findings import rank
from scatterfuncs.equivalence.report.report import Report
from scatterfuncs.equivalence.run.backends import read_backends
from scatterfuncs.equivalence.run.python_function import PythonFunction
from scatterfuncs.equivalence.run.python_pairing import PythonPairing
from scatterfuncs.equivalence.run.tolerance import Tolerance
from scatterfuncs.export.models import export
from scatterfuncs.numpy.script import Script
from scatterfuncs.scripting.template import Template

DEFAULT_SESSION = "onnxruntime-optimized"


def compare(
    a: Comparable | Callable[..., Any],
    b: Comparable | Callable[..., Any],
    *,
    inputs: Any = None,
    backend: Any = None,
    match: str = "auto",
    ranges: Mapping[str, tuple[float, float]] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    signed_zeros: bool = False,
    seed: int = 0,
    trials: int | None = None,
    timeout: float | None = None,
    progress: Callable[[str], object] | None = None,
) -> Report:
    """Decide whether two graphs compute the same, and if not, say where they first differ.

    If the structure proves the two alike, they are run only if `inputs` or `backend` is given, or if a runtime
    may read them otherwise than ONNX defines. A difference in such a run outranks the proof. A function is run as
    `to_model` would export it, with its attributes at their defaults.

    One side may be a plain Python function, which takes the other's inputs by position. NumPy runs it on copies, and
    the model runs in a default session. An input on which NumPy raises is skipped, and results that NumPy leaves open
    are no difference. The best verdict is then "agrees", and `first_divergence` has the first variable that differs.

    | `backend` | Runs on |
    |---|---|
    | `None` | onnxruntime's CPU provider, unoptimised, with every float16 and bfloat16 result rounded |
    | `"onnxruntime"` | The same without that rounding, which hides overflow |
    | `"onnxruntime-optimized"` | The CPU provider with all optimisations |
    | `"CUDAExecutionProvider"` and the like | That provider, with all optimisations |
    | `"WebGpuExecutionProvider"` | The same; it needs the extra `webgpu` |
    | `"reference"` | ONNX's reference evaluator |
    | `"openvino"` | OpenVINO on the CPU, in float32 precision; it needs the extra `openvino` |

    Args:
        a, b: Each a script function, the path of a model, or a model, function or graph as a proto or an onnx-ir
            object. One may be a Python function. Neither is modified.
        inputs: What to run them on, in place of generated inputs: a dict by name, a list by position, the path of
            an .npz file such as a saved counterexample, or a list of such sets.
        backend: Where to run both sides, or a pair with one for each. It is a name from the table, or a function
            from a model's path to a function from a dict of inputs to a list of outputs. That function is
            pickled, so create sessions inside it.
        match: How inputs and outputs are paired: by "name", by "position", or with "auto" by name where both
            sides have the same names.
        ranges: The lowest and highest value to generate for an input, by its name in `a`, as in
            `{"image": (0, 1)}`. Such an input gets no NaN, and is not taken for an attention mask.
        sizes: The size, or sizes, to generate for symbolic dimensions, by their names in `a`, as in
            `{"batch": 1, "length": [8, 128]}`.
        rtol, atol: Floats match if `|x - y| <= atol + rtol * max(|x|, |y|)`, plus what rounding within the graphs
            accounts for. By default they follow the element type; 0 for both asks for equal values.
        min_cosine: The least cosine similarity of each float output in each run. Given alone, it replaces `rtol`
            and `atol`. A NaN or an infinity on one side only still fails.
        signed_zeros: Whether 0.0 and -0.0 differ as results.
        seed: Decides the generated inputs.
        trials: About how many sets of values to generate for each element type. By default 192, or fewer for
            costly models.
        timeout: Seconds of processor time for one run. By default 120, or 3 for generated inputs if there is a
            Loop, and more for large models.
        progress: Called with a few words at each stage and after each run.

    Raises:
        ValueError: if a graph is malformed, recursive or past a limit, or an option does not fit.

    Example:
        >>> a = onnx.parser.parse_graph("g (float[2] x) => (float[2] y) { y = Relu(x) }")
        >>> b = onnx.parser.parse_graph("g (float[2] x) => (float[2] y) { y = Abs(x) }")
        >>> report = sf.compare(a, b, inputs={"x": [-1, 1]})
        >>> report.verdict, report.errors["y"].max_absolute
        ('different', 1.0)
    """
    tolerance = Tolerance(rtol, atol, signed_zeros, min_cosine)
    sizes, ranges = {} if sizes is None else sizes, {} if ranges is None else ranges
    sides: tuple[Any, Any] = a, b
    python = [
        i
        for i, x in enumerate(sides)
        if callable(x) and not isinstance(x, onnxscript.OnnxFunction | Template)
    ]
    backends = read_backends(DEFAULT_SESSION if python and backend is None else backend)
    options = Options(tolerance, seed, trials, timeout, sizes, progress, match, ranges, backends)
    if not python:
        return compare_graphs(*sides, inputs, options)
    if len(python) == 2:
        raise TypeError("a or b must be a model or a script function; got two Python functions")
    return compare_function(
        PythonFunction(sides[python[0]]), python[0], sides[1 - python[0]], inputs, options
    )


def compare_function(
    function: PythonFunction, position: int, model: Any, inputs: Any, options: Options
) -> Report:
    """`function` is the side at `position`."""
    if isinstance(model, Script) and model.parameters.are_annotated:
        model = export(model)
    elif (
        isinstance(model, Script)
        and isinstance(inputs, list | tuple)
        and all(type(x) is np.ndarray for x in inputs)
    ):
        model = export(model, *inputs)
    report = compare_with(functools.partial(PythonPairing, function, position), model, inputs, options)
    changes: dict[str, Any] = {
        "ab"[position]: f"{getattr(function.function, '__name__', 'a function')}, run in NumPy"
    }
    if report.verdict == "agrees":
        changes["reason"] = "no input tried tells the function and the model apart"
    if report.first_divergence is not None:
        changes["reason"] = f"{report.reason}. They first part where {report.first_divergence.how}"
    if skipped := report.tried.failed:
        changes["notes"] = (
            *report.notes,
            f"NumPy raised or gave no one result on {skipped} sets, which were skipped",
        )
    return dataclasses.replace(report, **changes)


def assert_equivalent(a: Any, b: Any, *, require: str = "agrees", **options: Any) -> Report:
    """Raise `AssertionError` with the report unless the verdict is `require` or stronger.

    Args:
        a, b: As for `compare`.
        require: The weakest verdict that passes: "identical", "equivalent" or "agrees".
        **options: Those of `compare`, whose report is returned.

    Example:
        >>> a = onnx.parser.parse_graph("g (float[2] x, float[2] y) => (float[2] z) { z = Add(x, y) }")
        >>> b = onnx.parser.parse_graph("g (float[2] x, float[2] y) => (float[2] z) { z = Add(y, x) }")
        >>> sf.assert_equivalent(a, b, require="equivalent").verdict
        'equivalent'
    """
    __tracebackhide__ = True
    rank(require)
    report = compare(a, b, **options)
    if not report.meets(require):
        raise AssertionError(f'{report}\n\nRequired: "{require}" or stronger')
    return report
