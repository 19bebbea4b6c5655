"""Spare the variants in a model work that they have in common or need not do.

- Calls that scatter rows by one index share one plan, which is also lifted out of loops.
- The plan of a constant index is a constant.
- A Gather whose only use is as the updates of such calls is left to them, so its result is never built.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator, subgraphs
from scatterfuncs.editing import Names
from scatterfuncs.export import registry
from scatterfuncs.export.linking import AnyFunction, Linker, link
from scatterfuncs.export.runtime import Session
from scatterfuncs.export.survey import Call, Survey

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_ASSUMED_WIDTH = 64  # inside a loop, where one sort serves every turn


@dataclasses.dataclass
class _RowCall:
    call: Call
    axis: int
    index: ir.Value
    """With reshapes peeled off, since a plan is of the flattened index."""
    updates_at: int
    width: int | None
    plan: ir.Value | None = None

    @property
    def updates(self) -> ir.Value:
        return _input(self.call.node, self.updates_at)


def share_work(model: ir.Model, survey: Survey) -> ir.Model:
    """The model, edited; or the survey's flat one, if a plan must cross the borders of the user's functions."""
    calls = list(_row_calls(survey))
    fusable = _fusable(calls, survey)
    owners = {graph: node for node in survey.flat.graph.all_nodes() for graph in subgraphs(node)}
    by_index = collections.defaultdict(list)
    for call in calls:
        by_index[call.index, bool(call.call.instance.options.get("sorted_indices"))].append(call)

    planner = _Planner(survey, owners, fusable)
    shared = [planner.share(group, is_sorted) for (_, is_sorted), group in by_index.items()]
    if any(shared):
        linker = Linker(survey.flat)
        for call in calls:
            _rewire(call.call.node, call, linker, fuse=call.call.node in fusable)
        return survey.flat

    linker = Linker(model)
    refused = {call.original for call in survey.calls if call.node not in fusable}
    for original, call in {call.call.original: call for call in calls}.items():
        if original not in refused and is_operator(_input(original, call.updates_at).producer(), "Gather"):
            _rewire(original, call, linker, fuse=True)
    return model


def _row_calls(survey: Survey) -> Iterator[_RowCall]:
    for call in survey.calls:
        rows, options, specs = call.instance.rows, call.instance.options, survey.arguments(call)
        if rows is None or options.get("unique_indices") or options.get("reduction") == "none":
            continue
        if (axis := rows.axis(specs, options)) is None:
            continue
        index = _input(call.node, call.position(rows.index))
        while (producer := index.producer()) is not None and is_operator(producer, *_VIEWS):
            index = _input(producer, 0)
        shape, width = specs[rows.updates].shape, None
        if shape:
            axis %= len(shape)
            others = [size for i, size in enumerate(shape) if i != axis]
            width = None if None in others else math.prod(size or 0 for size in others)
        yield _RowCall(call, axis, index, call.position(rows.updates), width)


def _fusable(calls: Sequence[_RowCall], survey: Survey) -> set[ir.Node]:
    takers = {(call.call.node, call.updates_at) for call in calls if call.axis == 0}
    return {
        call.call.node
        for call in calls
        if (gather := call.updates.producer()) is not None
        and is_operator(gather, "Gather")
        and gather.attributes.get_int("axis", 0) == 0
        and survey.specs[gather.inputs[1]].rank == 1
        and not call.updates.is_graph_output()
        and all(tuple(use) in takers for use in call.updates.uses())
    }


class _Planner:
    """Puts shared plans into the survey's flat model."""

    def __init__(self, survey: Survey, owners: dict[ir.Graph, ir.Node], fusable: set[ir.Node]) -> None:
        self._survey, self._owners, self._fusable = survey, owners, fusable
        self._linker = Linker(survey.flat)
        self._names = Names(survey.flat.graph)

    def share(self, group: Sequence[_RowCall], is_sorted: bool) -> bool:
        """Give the calls of one index one plan, if that saves a sort."""
        index, first = group[0].index, group[0]
        chain = [first.call.node]
        while chain[-1].graph is not index.graph:
            chain.append(self._owners[chain[-1].graph])  # type: ignore[index]
        place = chain[-1]
        if (constant := self._survey.specs[index].value) is not None and constant.size:
            plan = self._constant(place, _plan_of(constant))
        elif len(group) > 1 or any(is_operator(node, "Loop", "Scan") for node in chain):
            function = registry.template("plan_index").function(sorted_indices=is_sorted)
            plan = self._call(place, function, index, self._width(place, group))
        else:
            return False
        for call in group:
            call.plan = plan
        return True

    def _width(self, place: ir.Node, group: Sequence[_RowCall]) -> ir.Value:
        first = group[0]
        known = [call.width for call in group if call.width is not None]
        if first.width is not None or place is not first.call.node:
            return self._constant(place, np.array([max(known, default=_ASSUMED_WIDTH)]))
        gather = first.updates.producer() if place in self._fusable else None
        rows = first.updates if gather is None else _input(gather, 0)
        width = self._call(place, registry.template("row_width").function(axis=first.axis), rows)
        return self._insert(
            place, ir.node("Max", [width, self._constant(place, np.array([max([0, *known])]))])
        )

    def _constant(self, place: ir.Node, array: npt.NDArray[Any]) -> ir.Value:
        return self._insert(place, ir.node("Constant", [], {"value": ir.tensor(array)}))

    def _call(self, place: ir.Node, function: AnyFunction, *inputs: ir.Value) -> ir.Value:
        callee = self._linker.add(function)
        return self._insert(place, ir.node(callee.name, inputs, domain=callee.domain))

    def _insert(self, place: ir.Node, node: ir.Node) -> ir.Value:
        node.name = node.outputs[0].name = self._names.fresh("plan")
        place.prepend(node)
        return node.outputs[0]


def _plan_of(index: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The plan of a constant index, from the core's own graph for the target that always sorts."""
    flat = index.reshape(-1)
    flat = (np.minimum(flat, 2**63 - 1) if flat.dtype == np.uint64 else flat).astype(np.int64)
    model = link(registry.template("plan_rows").function(target="portable"))
    for value in model.graph.inputs:
        value.type = ir.TensorType(ir.DataType.INT64)
    return Session(ir.to_proto(model), threads=1, optimize=False).run(
        {"index": flat, "width": np.ones(1, np.int64)}
    )[0]


def _rewire(node: ir.Node, call: _RowCall, linker: Linker, *, fuse: bool) -> None:
    """Make `node` call the form of its variant that takes a plan, a Gather's operands, or both."""
    inputs = [*node.inputs, *([] if call.plan is None else [call.plan])]
    gather = _input(node, call.updates_at).producer() if fuse else None
    if gather is not None:
        inputs[call.updates_at] = gather.inputs[0]
        inputs.append(gather.inputs[1])
    instance = call.call.instance
    options = {**instance.options, "_plan": call.plan is not None, "_source": fuse}
    node.op_type = linker.add(instance.family.function(**options)).name
    node.resize_inputs(len(inputs))
    for position, value in enumerate(inputs):
        node.replace_input_with(position, value)
    if gather is not None and gather.graph is not None:
        messages = gather.outputs[0]
        if not messages.uses() and not messages.is_graph_output():
            gather.graph.remove(gather, safe=True)


def _input(node: ir.Node, position: int) -> ir.Value:
    value = node.inputs[position]
    assert value is not None
    return value
