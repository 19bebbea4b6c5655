"""Footprints: notes on the nodes of an inlined primitive, from which its call can be recovered.

A node's note says which of its operands are inputs of the call. The node that makes a result also describes the call.
Notes are doc strings, which every IR version keeps. They name no values, so they outlast renaming, and a node that
an optimiser rebuilds has none.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Array, Fact, constant_tensor
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import skip_back
from scatterfuncs.lowering.primitives import is_primitive

_PREFIX = "scatterfuncs "
_POSITIONS = (ir.DataType.INT64, ir.DataType.BOOL)


@dataclasses.dataclass(frozen=True)
class InlinedCall:
    """`result` is output number `output` of `template`. An input that was folded into the body is an array."""

    result: ir.Value
    template: str
    options: dict[str, Any]
    output: int
    inputs: dict[str, ir.Value | Array]


def leave_footprints(model: ir.Model) -> None:
    """Write the notes in each primitive that the main graph calls."""
    calls = {
        callee: node
        for node in model.graph.all_nodes()
        if (callee := model.functions.get(node.op_identifier())) is not None and is_primitive(callee)
    }
    shapes = Shapes(model) if calls else None
    for function, call in calls.items():
        assert shapes is not None
        given = zip(function.inputs, call.inputs, strict=False)
        facts = {formal: shapes[x] for formal, x in given if x is not None and formal.name != "order"}
        _annotate(function, facts, [shapes[value] for value in call.outputs])


def _annotate(function: ir.Function, facts: dict[ir.Value, Fact], results: list[Fact]) -> None:
    notes: dict[ir.Node, dict[str, Any]] = {node: {} for node in function.all_nodes()}
    inputs, constants = {}, {}
    for formal in function.inputs:
        # An optimiser merges the Shape nodes of different calls, whose notes would disagree.
        uses = [use for use in formal.uses() if not is_operator(use.node, "Shape")]
        for node, position in uses:
            notes[node].setdefault("reads", {})[position] = formal.name
        if (fact := facts.get(formal)) is None:
            continue
        if not uses and fact.array is not None and fact.dtype == ir.DataType.INT64:
            constants[formal.name] = _packed(fact.array)
        else:
            inputs[formal.name] = _type_of(fact)
    call = {"template": marks.template_of(function), "options": marks.options_of(function)}
    for output, (value, fact) in enumerate(zip(function.outputs, results, strict=False)):
        value = skip_back(value, "Identity")
        if (maker := value.producer()) is not None:
            result = {"output": output, "slot": value.index(), "type": _type_of(fact)}
            notes[maker] |= {**call, **result, "inputs": inputs, "constants": constants}
    for node, note in notes.items():
        if not is_operator(node, "Constant"):
            node.doc_string = (
                _PREFIX + node.op_type + (json.dumps(note, separators=(",", ":")) if note else "")
            )


def merge_repeats(graph: ir.Graph) -> None:
    """Inlined calls with one index repeat its arithmetic. Keep one node of each kind, and the note with it."""
    for each in (graph, *graph.subgraphs()):
        firsts: dict[Hashable, ir.Node] = {}
        for node in list(each):
            if (key := _computation(node)) is None or (first := firsts.setdefault(key, node)) is node:
                continue
            notes = {first.doc_string, node.doc_string} - {None, ""}
            if (
                len(notes) == 1
                and (_note(first), _note(node)) != (None, None)
                and not node.outputs[0].is_graph_output()
            ):
                first.doc_string = notes.pop()
                node.outputs[0].replace_all_uses_with(first.outputs[0])
                remove_unused(node.outputs)


def _computation(node: ir.Node) -> Hashable:
    """Equal for nodes that give the same value; None if that is not plain to see."""
    settings = tuple((name, attribute.value) for name, attribute in node.attributes.items())
    if len(node.outputs) != 1 or not all(isinstance(value, int | str) for _, value in settings):
        return None
    tensors = [constant_tensor(value) for value in node.inputs]
    keys = [Fact.of_tensor(t).key if t is not None and t.size <= SMALL else None for t in tensors]
    return (
        node.op_identifier(),
        settings,
        *(key or value for key, value in zip(keys, node.inputs, strict=True)),
    )


def _type_of(fact: Fact) -> list[int | None]:
    return [fact.dtype and int(fact.dtype), fact.rank]


def _packed(vector: Array) -> str:
    return base64.b64encode(zlib.compress(vector.astype("<i8").tobytes())).decode()


def _unpacked(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")


def _note(node: ir.Node) -> dict[str, Any] | None:
    """None too if the doc string was handed on to another operator, or added to."""
    head, brace, rest = (node.doc_string or "").partition("{")
    try:
        return dict(json.loads(brace + rest or "{}")) if head == _PREFIX + node.op_type else None
    except ValueError:
        return None


def inlined_call(node: ir.Node, shapes: Shapes) -> InlinedCall | None:
    """The call of which `node` makes a result, if its nodes are still as they were exported."""
    if not (call := _note(node)) or "template" not in call or call["slot"] >= len(node.outputs):
        return None
    found = _inputs_behind(node, shapes)
    if found is None or not found.keys() >= call["inputs"].keys():
        return None
    result, inputs = node.outputs[call["slot"]], {name: found[name] for name in call["inputs"]}
    for value, expected in [
        (result, call["type"]),
        *((inputs[name], call["inputs"][name]) for name in inputs),
    ]:
        if any(now not in (None, then) for now, then in zip(_type_of(shapes[value]), expected, strict=True)):
            return None
    constants = {name: _unpacked(text) for name, text in call["constants"].items()}
    return InlinedCall(result, call["template"], call["options"], call["output"], {**inputs, **constants})


def _inputs_behind(last: ir.Node, shapes: Shapes) -> dict[str, ir.Value] | None:
    """Follow the notes back from a result. None if they disagree, or if data passes through a node without one."""
    inputs: dict[str, ir.Value] = {}
    pending, seen = [last], set()
    while pending:
        if (node := pending.pop()) in seen or is_operator(node, "Shape"):
            continue
        seen.add(node)
        if (note := _note(node)) is None:
            if not all(_carries_no_data(value, shapes) for value in node.inputs if value is not None):
                return None
            continue
        pending += [inner for graph in subgraphs(node) for inner in graph]
        for position, value in enumerate(node.inputs):
            name = note.get("reads", {}).get(str(position))
            if value is None or name == "order":
                continue
            if name is None:
                pending += filter(None, [value.producer()])
            elif shapes.origin(inputs.setdefault(name, value)) is not shapes.origin(value):
                return None
    return inputs


def _carries_no_data(value: ir.Value, shapes: Shapes) -> bool:
    return shapes[value].dtype in _POSITIONS or shapes[value].array is not None
