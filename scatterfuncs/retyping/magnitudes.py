"""Run a model, and record the largest magnitude of each float value."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.layouts import Layouts, joint_axes
from scatterfuncs.equivalence.inputs.ranges import Ranges
from scatterfuncs.equivalence.inputs.roles import Uses
from scatterfuncs.equivalence.inputs.trials import Trials, cannot_generate
from scatterfuncs.equivalence.inputs.user_inputs import feeds_of, read_inputs
from scatterfuncs.equivalence.inputs.values import ORDINARY, POSITIVE, Constants
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.loading import read_source
from scatterfuncs.equivalence.model.serialization import Builder
from scatterfuncs.equivalence.proof.terms import Terms
from scatterfuncs.equivalence.run.executable import Executable
from scatterfuncs.equivalence.run.maxima import with_maxima
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.size import check_size
from scatterfuncs.limits import MAX_MEASURED_GROWTH
from scatterfuncs.passes.constants import FLOATS
from scatterfuncs.retyping.sites import holds_sequence

Magnitudes = dict[ir.Value, list[float]]
"""For each value, its largest magnitude on each sample. All generated inputs count as one sample."""

_RUNS, _ATTEMPTS = 4, 24
_SECONDS, _LOOP_SECONDS, _SAMPLE_SECONDS = 120, 3, 3600


class NotRunError(Exception):
    """The model could not be run on generated inputs."""


def measure(model: ir.Model, types: Types, inputs: Any) -> Magnitudes:
    """The largest magnitudes on `inputs`, or on generated inputs if that is None. Constants are left out.

    Raises:
        ValueError: if the model fails on `inputs`.
        NotRunError: if it cannot be loaded, or fails on all generated inputs.
    """
    if (growth := check_size(model) - len(list(all_nodes(model)))) > MAX_MEASURED_GROWTH:
        raise NotRunError(
            f"inlining its functions adds {growth:,} nodes, and the limit is {MAX_MEASURED_GROWTH:,}"
        )
    with contextlib.ExitStack() as stack:
        try:
            with _numbered(model) as nodes:
                source = dataclasses.replace(read_source(model, "model", stack), generic=True)
            side = Side("model", source, Terms()).runnable()
            probes: dict[str, set[ir.Value]] = {}
            graph, order = with_maxima(
                _probed(side, side.graph, _origins(side, nodes, types), probes), probes
            )
            executable = Executable(side, graph, stack, "onnxruntime")
        except ValueError as error:
            raise NotRunError(str(error)) from error
        if inputs is None:
            peaks = [np.fmax.reduce(_on_generated(side, executable))]
        else:
            peaks = [
                _on_sample(side, executable, each) for each in read_inputs(inputs, side.graph, side.graph)
            ]
    magnitudes: Magnitudes = {}
    for probe, column in zip(order, np.transpose(peaks).tolist(), strict=True):
        for value in probes[probe]:
            magnitudes.setdefault(value, []).extend(column)
    return magnitudes


@contextlib.contextmanager
def _numbered(model: ir.Model) -> Iterator[dict[str, ir.Node]]:
    """Gives each node a unique name for a while, by which it is found again after inlining."""
    names = {node: node.name for node in all_nodes(model)}
    for number, node in enumerate(names):
        node.name = f"{node.name or ''}#{number}"
    try:
        yield {node.name or "": node for node in names}
    finally:
        for node, name in names.items():
            node.name = name


def _origins(side: Side, nodes: dict[str, ir.Node], types: Types) -> dict[str, set[ir.Value]]:
    """For each float tensor of the inlined graph, the model's values that it stands for."""
    origins: dict[str, set[ir.Value]] = {}
    for copy in side.graph.walk():
        if (node := nodes.get(copy.name)) is None:
            continue
        pairs = [*zip(copy.inputs, node.inputs, strict=False), *zip(copy.outputs, node.outputs, strict=False)]
        for name, value in pairs:
            is_tensor = value and types.get(value) in FLOATS and not holds_sequence(value)
            if value and is_tensor and side.form.type_of(name) and constant_tensor(value) is None:
                origins.setdefault(name, set()).add(value)
    return origins


def _probed(
    side: Side, graph: Graph, origins: dict[str, set[ir.Value]], probes: dict[str, set[ir.Value]]
) -> Graph:
    """The graph with each of `origins` reduced to one number as soon as it is computed. Fills `probes`."""
    builder = Builder()
    one = builder.constant([1], np.int64)

    def probe(names: Any) -> None:
        for name in filter(origins.__contains__, names):
            wide = (
                name
                if side.form.type_of(name) == onnx.TensorProto.DOUBLE
                else builder.op("Cast", name, to=onnx.TensorProto.FLOAT)
            )
            peak = builder.op("ReduceMax", builder.op("Abs", wide), keepdims=0)
            vector = builder.op("Cast", builder.op("Reshape", peak, one), to=onnx.TensorProto.DOUBLE)
            probes[vector] = origins[name]

    probe(graph.inputs)
    for node in graph.nodes:
        builder.nodes.append(node.with_subgraphs(lambda body: _probed(side, body, origins, probes)))
        probe(node.outputs)
    return dataclasses.replace(graph, nodes=builder.nodes)


def _on_sample(side: Side, executable: Executable, values: list[Any]) -> Any:
    outcome = executable.run(feeds_of(side.graph, values), _SAMPLE_SECONDS, None)
    if outcome.unloadable:
        raise NotRunError(outcome.error)
    if outcome.outputs is None:
        raise ValueError(
            f"inputs must be samples on which the model runs; got one that fails: {outcome.error}"
        )
    return outcome.outputs[0]


def _on_generated(side: Side, executable: Executable) -> list[Any]:
    rng = np.random.default_rng(0)
    types = [declared for declared in side.input_types if declared is not None]
    if len(types) < len(side.input_types):
        raise NotRunError("an input has no type")
    trials = Trials(types, [Uses(side)], Constants(side.form, side.form), Ranges(side, {}, rng), rng)
    layouts = Layouts(joint_axes(side.graph.required, types), trials.uses, {}, rng)
    elements = layouts.smallest().elements
    if obstacle := cannot_generate(side.graph, elements):
        raise NotRunError(obstacle)
    seconds = (
        _LOOP_SECONDS if any(n.op == "Loop" for n in side.graph.walk()) else _SECONDS
    ) + side.weights / 1e7
    peaks: list[Any] = []
    memory, working = 2**31 + 256 * elements + 16 * side.weights, []
    for step in range(_ATTEMPTS):
        # Positive values get past a Log or a Sqrt, which would turn the others into NaN.
        trial = trials.make(layouts.fresh(step, searching=True), (ORDINARY, POSITIVE)[step % 2])
        outcome = executable.run(feeds_of(side.graph, trial.values), seconds, memory)
        peaks += outcome.outputs or []
        working += [trial] if outcome.outputs else []
        if len(peaks) == _RUNS or outcome.unloadable or outcome.out_of_time:
            break
    if not peaks:
        raise NotRunError(outcome.error)
    for values in trials.table_ends(max(working, key=lambda trial: trial.layout.elements)):
        peaks += executable.run(feeds_of(side.graph, values), seconds, memory).outputs or []
    return peaks
