"""The steps of `compare`: proof by structure, and then runs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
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
from scatterfuncs.equivalence.report.report import Report
from scatterfuncs.equivalence.run.correspondence import is_quantised
from scatterfuncs.equivalence.run.execution import execute
from scatterfuncs.equivalence.run.pairing import Pairing

_SAMPLE_ATTRIBUTES = {onnx.AttributeProto.FLOAT: 1.5, onnx.AttributeProto.INT: 1}
_UNOPTIMISED = (
    "both ran without onnxruntime's optimiser, which a default session uses;"
    " the back end onnxruntime-optimized has it"
)


def compare_graphs(a: Comparable, b: Comparable, inputs: Any, options: Options) -> Report:
    if options.progress:
        options.progress("comparing structure")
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


def compare_with(pairing: Callable[..., Pairing], model: Comparable, inputs: Any, options: Options) -> Report:
    """Run `model` beside something that is no graph, which `pairing` puts in the place of one side."""
    with contextlib.ExitStack() as stack:
        source, notes, terms = read_source(model, "the model", stack), list[str](), Terms()
        a, b = (Side(name, source, terms) for name in "ab")
        check_ranges(options.ranges, a.program.main.body)
        report = _run(a, b, inputs, options, notes, pairing)
    return dataclasses.replace(report, a=source.label, b=source.label, notes=(*notes, *report.notes))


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


def _run(
    a: Side,
    b: Side,
    inputs: Any,
    options: Options,
    notes: list[str],
    pairing: Callable[..., Pairing] = Pairing,
) -> Report:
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
    report = execute(
        sides, None if inputs is None else read_inputs(inputs, a.graph, b.graph), options, pairing
    )
    if report.tried.compared and all(backend in (None, "onnxruntime") for backend in options.backends):
        return dataclasses.replace(report, notes=(*report.notes, _UNOPTIMISED))
    return report
