"""Footprints: notes on the nodes of an inlined primitive, from which its call can be recovered.

A node's note says which of its operands are inputs of the call. The node that makes a result also describes the call,
and has a seal: a digest of that description and of the operators, attributes and constants that lead to the result.
A note whose seal does not fit is ignored. Notes are doc strings, which every IR version keeps. They name no values,
so they outlast renaming.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import dataclasses
import hashlib
import json
import zlib
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.bounds import bounds_of
from scatterfuncs.analysis.facts import SMALL, Array, Fact, constant_tensor, read
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by, skip_back
from scatterfuncs.lowering.primitives import SORT, is_primitive

_PREFIX = "scatterfuncs "
_MOST_FOLDED = 2**18
_FOLDED: dict[str, Callable[..., Any]] = {
    "Range": lambda a, b, step: np.arange(a, b, step, dtype=a.dtype) if abs(b - a) <= _MOST_FOLDED else None,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)),
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Max": lambda a, b: np.maximum(a, b),
    "Less": lambda a, b: a < b,
}


@dataclasses.dataclass(frozen=True)
class InlinedCall:
    """`result` is output number `output` of `template`. An input that was folded into the body is an array."""

    result: ir.Value
    template: str
    options: dict[str, Any]
    output: int
    inputs: dict[str, ir.Value | Array]


def leaves_footprints(function: ir.Function) -> bool:
    return is_primitive(function) or marks.template_of(function) == SORT


def leave_footprints(model: ir.Model) -> None:
    """Write the notes in each primitive and shared sort that the main graph calls."""
    calls = collections.defaultdict(list)
    for node in model.graph.all_nodes():
        if (callee := model.functions.get(node.op_identifier())) is not None and leaves_footprints(callee):
            calls[callee].append(node)
    shapes = Shapes(model)
    for function, nodes in calls.items():
        operands = zip(function.inputs, zip(*(node.inputs for node in nodes), strict=False), strict=False)
        _annotate(function, {formal: [shapes[x] for x in given] for formal, given in operands if given[0]})


def _annotate(function: ir.Function, facts: dict[ir.Value, list[Fact]]) -> None:
    """`facts` has those of each input at each call."""
    notes: dict[ir.Node, dict[str, Any]] = {node: {} for node in function.all_nodes()}
    inputs, constants = {}, {}
    for formal, known in facts.items():
        for node, position in formal.uses():
            notes[node].setdefault("reads", {})[str(position)] = formal.name
        first, *others = map(_premises, known)
        premises = {key: each for key, each in first.items() if all(o.get(key) == each for o in others)}
        if formal.uses() or "elements" not in premises or known[0].dtype != ir.DataType.INT64:
            inputs[formal.name] = premises
        elif formal.name != "order":
            constants[formal.name] = _packed(np.asarray(known[0].array))
    for node, note in notes.items():
        _write(node, note)
    call = {"template": marks.template_of(function), "options": marks.options_of(function)}
    for output, value in enumerate(function.outputs):
        if (maker := (value := skip_back(value, "Identity")).producer()) is not None:
            result = {"output": output, "slot": value.index(), "inputs": inputs, "constants": constants}
            note = {**notes[maker], **call, **result}
            _write(maker, {**note, "seal": _Body().seal(value, note)})


def _write(node: ir.Node, note: dict[str, Any]) -> None:
    if not is_operator(node, "Constant"):
        node.doc_string = _PREFIX + node.op_type + (json.dumps(note, separators=(",", ":")) if note else "")


def _premises(fact: Fact) -> dict[str, Any]:
    """What a body may have been folded for, and so must still hold for its input."""
    sizes = {f"size{axis}": size for axis, size in enumerate(fact.shape or ()) if isinstance(size, int)}
    known: dict[str, Any] = {"type": fact.dtype and int(fact.dtype), "rank": fact.rank, **sizes}
    if fact.array is not None and fact.array.dtype.kind in "iub":
        known["elements"] = _digest(fact.array.tobytes())
    if fact.dtype == ir.DataType.INT64 and bounds_of(fact)[0] >= 0:
        known["negative"] = False
    return {key: each for key, each in known.items() if each is not None}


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
    """The call of which `node` makes a result, if its note and its nodes are still as they were exported."""
    if not (call := _note(node)) or call.get("slot") not in range(len(node.outputs)):
        return None
    body, result = _Body(), node.outputs[int(call["slot"])]
    if call.pop("seal", None) != body.seal(result, call) or body.reads.keys() != call["inputs"].keys():
        return None
    inputs = {name: values[0] for name, values in body.reads.items()}
    for name, values in body.reads.items():
        holds = call["inputs"][name].items() <= _premises(shapes[values[0]]).items()
        if not holds or len(set(map(shapes.origin, values))) > 1:
            return None
    if (order := inputs.pop("order", None)) is not None and "elements" not in call["inputs"]["order"]:
        maker = shapes.origin(order).producer()
        sort = maker and inlined_call(maker, shapes)
        if not sort or sort.template != SORT or shapes.origin(sort.result) is not shapes.origin(order):
            return None
        if shapes.origin(sort.inputs["index"]) is not shapes.origin(inputs["index"]):  # type: ignore[arg-type]
            return None
    constants = {name: _unpacked(text) for name, text in call["constants"].items()}
    return InlinedCall(result, call["template"], call["options"], call["output"], {**inputs, **constants})


class _Body:
    """The nodes behind a result, as far back as the operands that their notes call inputs."""

    def __init__(self) -> None:
        self.reads: dict[str, list[ir.Value]] = collections.defaultdict(list)
        self._digests: dict[ir.Node | ir.Value, str] = {}
        self._arrays: dict[ir.Value | None, Array | None] = {}
        self._depth = 0

    def seal(self, result: ir.Value, note: dict[str, Any]) -> str:
        return _digest(json.dumps([note, self._value(result)]).encode())

    def _value(self, value: ir.Value | None) -> str:
        if value is None or value in self._digests:
            return "" if value is None else self._digests[value]
        if (array := self._array(value)) is not None:
            return _array_digest(array)
        if (node := value.producer()) is None:
            return "foreign"
        reads = (note := _note(node) or {}).get("reads")
        if is_operator(node, "Identity") and not reads:
            return self._value(node.inputs[0])
        if not (node.doc_string or "").startswith(_PREFIX) or not isinstance(note.get("reads", {}), dict):
            return "foreign"
        if node not in self._digests:
            parts = [node.op_identifier(), *(self._attribute(a) for _, a in sorted(node.attributes.items()))]
            for position, operand in enumerate(node.inputs):
                if operand is not None and (name := (reads or {}).get(str(position))):
                    self.reads[str(name)].append(operand)
                    parts.append(["input", name])
                else:
                    parts.append(self._value(operand))
            self._digests[node] = _digest(repr(parts).encode())
        return f"{self._digests[node]}.{value.index()}"

    def _array(self, value: ir.Value | None) -> Array | None:
        """The elements of a constant, or of what torch's optimiser would fold into one."""
        if value not in self._arrays:
            array, node = read(constant_tensor(value)), made_by(value, *_FOLDED)
            if node is not None and _note(node) == {}:
                operands: list[Any] = list(map(self._array, node.inputs))
                if all(each is not None and each.size <= _MOST_FOLDED for each in operands):
                    with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                        array = _FOLDED[node.op_type](*operands)
            self._arrays[value] = (
                array if node is None or array is None or array.size <= _MOST_FOLDED else None
            )
        return self._arrays[value]

    def _attribute(self, attribute: ir.Attr) -> Any:
        if attribute.type != ir.AttributeType.GRAPH:
            is_tensor = attribute.type == ir.AttributeType.TENSOR
            content = (
                _array_digest(attribute.value.numpy()) if is_tensor else np.array(attribute.value).tolist()
            )
            return attribute.name, content
        graph = attribute.as_graph()
        self._depth += 1
        self._digests.update((value, f"{self._depth}.{slot}") for slot, value in enumerate(graph.inputs))
        outputs = list(map(self._value, graph.outputs))
        self._depth -= 1
        return attribute.name, outputs


def _array_digest(array: Array) -> str:
    return _digest(f"{array.dtype}{array.shape}".encode() + array.tobytes())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
