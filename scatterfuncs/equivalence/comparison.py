"""`compare` and `assert_equivalent`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.layouts import joint_axes
from scatterfuncs.equivalence.inputs.ranges import check_ranges
from scatterfuncs.equivalence.inputs.user_inputs import read_inputs
from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.formatting import attribute_text, listed
from scatterfuncs.equivalence.model.inlining import references
from scatterfuncs.equivalence.model.loading import Comparable, lend_opsets, read_source
from scatterfuncs.equivalence.model.matching import match_interfaces
from scatterfuncs.equivalence.model.signatures import input_mismatch, output_mismatch, signature_key
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.proof.alignment import Alignment, interface_difference
from scatterfuncs.equivalence.proof.isomorphism import identical
from scatterfuncs.equivalence.proof.terms import Terms
from scatterfuncs.equivalence.report.findings import rank
from scatterfuncs.equivalence.report.report import Report
from scatterfuncs.equivalence.run.backends import read_backends
from scatterfuncs.equivalence.run.correspondence import is_quantised
from scatterfuncs.equivalence.run.execution import execute
from scatterfuncs.equivalence.run.tolerance import Tolerance

_SAMPLE_ATTRIBUTES = {onnx.AttributeProto.FLOAT: 1.5, onnx.AttributeProto.INT: 1}
_UNOPTIMISED = (
    "both ran without onnxruntime's optimiser, which a default session uses;"
    " the back end onnxruntime-optimized has it"
)


def compare(
    a: Comparable,
    b: Comparable,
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
            object. Neither is modified.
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
    options = Options(
        tolerance, seed, trials, timeout, sizes, progress, match, ranges, read_backends(backend)
    )
    if progress:
        progress("comparing structure")
    with contextlib.ExitStack() as stack:
        first, second = read_source(a, "a", stack), read_source(b, "b", stack)
        lent = {"a": lend_opsets(first, second), "b": lend_opsets(second, first)}
        notes = [f"{side} {note}" for side, note in lent.items() if note]
        for side, name in zip("ab", options.backends, strict=True):
            notes += (
                [f"{side} runs on {name if isinstance(name, str) else 'the given function'}"] if name else []
            )
        terms = Terms()
        report = _compare(Side("a", first, terms), Side("b", second, terms), inputs, options, notes)
    labels = ("", "") if first.label == second.label else (first.label, second.label)
    return dataclasses.replace(report, a=labels[0], b=labels[1], notes=(*notes, *report.notes))


def assert_equivalent(a: Comparable, b: Comparable, *, require: str = "agrees", **options: Any) -> Report:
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


def _compare(a: Side, b: Side, inputs: Any, options: Options, notes: list[str]) -> Report:
    check_ranges(options.ranges, a.program.main.body)
    matching = match_interfaces(a.program.main.body, b.program.main.body, options.match)
    notes += matching.notes
    b = b.ordered(matching.inputs, matching.outputs)
    if not matching.mismatch and identical(a.program, b.program) and not _differ_in_false_hints(a, b):
        proof = Report("identical", "the same graph, up to names and node order")
        doubts = _ambiguities(a, b)
        return _checked(proof, (a, b), doubts, inputs, options, notes)
    if mismatch := matching.mismatch or input_mismatch(a.graph, b.graph):
        return Report("different", mismatch, first_difference=interface_difference(a.form, b.form, mismatch))

    typed = a.typed(b.input_types), b.typed(a.input_types)
    for side, new in zip((a, b), typed, strict=True):
        if new is not side:
            notes.append(f"{side.name} leaves input types open, and was given those of the other side")
    a, b = typed
    if not (a.source.entry and b.source.entry):  # to a model, a function is what its defaults make it
        a, b = (side.bound(side.default_attributes) for side in (a, b))
    mismatch = output_mismatch(a.graph, b.graph)
    provable = is_quantised(a) == is_quantised(b)
    if not provable:  # the search for ambiguities is costly, and serves only to check a proof
        a.ambiguities = b.ambiguities = []
    doubts = _ambiguities(a, b)
    if provable and not mismatch and _are_equivalent(a, b):
        proof = Report("equivalent", "the same graph, after rewrites that keep every value")
        return _checked(proof, (a, b), doubts, inputs, options, notes)

    notes += doubts
    report = _run(a, b, inputs, options, notes) if len(a.graph.outputs) == len(b.graph.outputs) else None
    if report is None:
        report = Report("different", mismatch or "")
    elif mismatch and report.verdict != "different":
        report = dataclasses.replace(report, verdict="different", reason=mismatch)
    difference = (
        report.first_difference
        or Alignment(a.form, b.form).first_difference()
        or interface_difference(a.form, b.form, mismatch)
    )
    return dataclasses.replace(report, first_difference=difference)


def _ambiguities(a: Side, b: Side) -> list[str]:
    return [f"{side.name} {doubt}" for side in (a, b) for doubt in side.ambiguities[:3]]


def _checked(
    proof: Report, sides: Sequence[Side], doubts: list[str], inputs: Any, options: Options, notes: list[str]
) -> Report:
    """The proof, unless a run on the caller's inputs, or one that `doubts` call for, shows a difference."""
    if inputs is None and not doubts and not any(options.backends):
        return proof
    notes += doubts
    report = _run(sides[0], sides[1], inputs, options, notes)
    if report.verdict == "different":
        notes.append(f"by ONNX's definitions the two are {proof.verdict}, but they are computed differently")
        return report
    if report.verdict == "unknown" and any(options.backends):
        return report
    if options.backends[0] != options.backends[1]:
        return dataclasses.replace(report, reason="no input tried tells the two back ends apart")
    if report.verdict == "unknown":
        notes.append(f"no run confirms the proof: {report.reason}")
    return dataclasses.replace(report, verdict=proof.verdict, reason=proof.reason)


def _differ_in_false_hints(a: Side, b: Side) -> bool:
    """The types declared for inner values mean nothing, unless one is wrong and stops the model from loading."""
    return (
        any(side.has_hints and side.form.misdeclared for side in (a, b)) and a.form.outputs != b.form.outputs
    )


def _are_equivalent(a: Side, b: Side) -> bool:
    def interface(side: Side) -> object:
        graph = side.graph
        defaults = [graph.defaults[name].key for name in graph.inputs if name in graph.defaults]
        unbound = {
            name: value.key for name, value in side.default_attributes.items() if name not in side.bindings
        }
        return signature_key(graph, graph.required), defaults, unbound

    if interface(a) != interface(b):
        return False
    return a.form.outputs == b.form.outputs or a.folded.outputs == b.folded.outputs


def _run(a: Side, b: Side, inputs: Any, options: Options, notes: list[str]) -> Report:
    sides = []
    for side in (a, b):
        if side.source.partial and (missing := side.undefined_call()):
            return Report(
                "unknown",
                f"{side.name} calls {missing} and comes without its body; pass the script function or a model",
            )
        bindings = side.default_attributes
        for name, reference in references(side.program).items():
            if name not in bindings:
                if reference.type not in _SAMPLE_ATTRIBUTES or not side.source.entry:
                    return Report("unknown", f"{side.name} cannot be run: its attribute {name} has no value")
                bindings[name] = Attribute(reference.type, _SAMPLE_ATTRIBUTES[reference.type])
        if bindings:
            values = listed([f"{name}={attribute_text(value)}" for name, value in bindings.items()])
            notes.append(f"{side.name} was run only with {values}")
        sides.append(side.bound(bindings))
    for side, backend in zip(sides, options.backends, strict=True):
        if (
            str(backend).startswith(("onnxruntime", "CPU", "openvino"))
            and onnx.TensorProto.FLOAT16 in side.element_types
        ):
            notes.append(
                f"{backend!s} computes most float16 nodes of {side.name} in float32, which hides overflow"
            )
    axes = joint_axes(a.graph.required, a.input_types, b.input_types)
    symbols = list(dict.fromkeys(size for shape in axes for size in shape or () if isinstance(size, str)))
    if unknown := [symbol for symbol in options.sizes if symbol not in symbols]:
        raise ValueError(
            f"sizes must name symbolic dimensions ({listed(symbols) or 'none'}); got {unknown[0]!r}"
        )
    report = execute(sides, None if inputs is None else read_inputs(inputs, a.graph, b.graph), options)
    if report.tried.compared and all(backend in (None, "onnxruntime") for backend in options.backends):
        return dataclasses.replace(report, notes=(*report.notes, _UNOPTIMISED))
    return report
