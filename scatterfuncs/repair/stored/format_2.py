"""Finish the scripts of format version 2, which were translated before their types and ranks were known.

Marks on their nodes say what was left for export to do:

- A bool that is combined with a number is cast to the number's type, and a number used as a condition to bool.
- An If on a rank or a string attribute becomes the branch that it takes, and `a if c else b` on a tensor a Where.
- `%` is `fmod` on floats only, and a division of sizes truncates if only integers use it.
- A computed scalar that is cast to an integer type fails the run if that type cannot hold it.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir import DataType
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.schemas import same_type_inputs
from scatterfuncs.analysis.shapes import Shapes, declared_fact
from scatterfuncs.graph.call_graph import holders_of, numbered, rename
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Builder, Names, Replacement, fold_branch, inline_subgraph, turn_into
from scatterfuncs.graph.marks import DOMAIN
from scatterfuncs.graph.nodes import Attributes, bound_attributes, call_bindings, is_operator
from scatterfuncs.graph.size import check_size
from scatterfuncs.passes.check import PROMOTED
from scatterfuncs.passes.constants import FLOATS, as_literal, type_name
from scatterfuncs.repair.findings import Finding, Waivers, finding

_MARKS = ("source", "operator", "branch", "computed", "division", "optional_cast")
_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^")
_BOOL, _INT64 = DataType.BOOL, DataType.INT64


def finish_scripts(model: ir.Model) -> list[ir.Node]:
    """Give each call of such a script a finished copy. Returns the nodes that were invalid or wrong before."""
    holders = holders_of(model, _is_marked)
    if not holders and not any(map(_is_marked, model.graph.all_nodes())):
        return []
    check_size(model)
    changed: list[ir.Node] = []
    _Finisher(model, model.graph, holders, changed).run([declared_fact(v) for v in model.graph.inputs])
    RemoveUnusedFunctionsPass()(model)
    return changed


def open_scripts(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """`finish_scripts`, with a finding for each of its changes."""
    reason = "it is from a script of release 0.1, and is right only once its types and ranks are filled in"
    nodes = [] if waivers.ignores("open-script") else finish_scripts(model)
    return [
        finding("open-script", node, reason, "the fix adds a few Cast or Where operators") for node in nodes
    ]


def _is_marked(node: ir.Node) -> bool:
    return any(f"scatterfuncs.{mark}" in node.metadata_props for mark in _MARKS)


class _Finisher(Shapes):
    """Edits each node of one graph just before it is analysed."""

    def __init__(
        self,
        model: ir.Model,
        graph: ir.Graph,
        holders: set[ir.OperatorIdentifier],
        changed: list[ir.Node],
        bindings: Attributes | None = None,
    ) -> None:
        self._start(model.functions, graph.opset_imports, bindings)
        self._model, self._graph, self._holders, self._changed = model, graph, holders, changed
        self._names = Names(graph)
        self._divisions = collections.defaultdict[str, list[ir.Node]](list)

    def run(self, inputs: Sequence[Fact]) -> None:
        self._visit(self._graph, inputs)
        for nodes in self._divisions.values():
            uses = [self[node.outputs[0]].dtype for node in nodes if node.op_type != "Div"]
            if uses and all(dtype and dtype.is_integer() for dtype in uses):
                for node in (node for node in nodes if node.op_type == "Div"):
                    build, dtype = Replacement(node, self._names, {}), self[node.outputs[0]].dtype
                    whole = build.cast(build.again(*node.inputs)[0], _INT64)
                    build.commit([build.cast(whole, dtype or DataType.DOUBLE)])
                    self._changed.append(node)

    def add(self, node: ir.Node, *, branches_added: bool = False) -> None:
        marks = {mark: node.metadata_props.pop(f"scatterfuncs.{mark}", None) for mark in _MARKS}
        if marks["source"] is not None:
            self._cast_operands(node, marks["operator"])
        if marks["division"]:
            self._divisions[marks["division"]].append(node)
        if marks["computed"]:
            self._guard(node, marks["computed"], exact=not marks["division"])
        if node.op_identifier() in self._holders:
            self._call_finished_copy(node)
        # The graph's iterator goes on to the nodes that replace an If.
        if marks["branch"] and self._replace_if(node, marks["branch"]):
            self._changed.append(node)
        else:
            super().add(node)

    def _call_finished_copy(self, call: ir.Node) -> None:
        functions = self._model.functions
        copy = functions[call.op_identifier()].clone()
        finisher = _Finisher(
            self._model, copy.graph, self._holders, self._changed, call_bindings(call, copy, self._bindings)
        )
        finisher.run([self[value] for value in call.inputs])
        rename(copy, numbered(copy.name), functions)
        functions[copy.identifier()], call.op_type = copy, copy.name

    def _feed(self, node: ir.Node, slot: int, build: Builder, value: ir.Value) -> None:
        node.prepend(build.nodes)
        node.replace_input_with(slot, value)
        for each in build.nodes:
            super().add(each)

    def _cast(self, node: ir.Node, slot: int, value: ir.Value, dtype: DataType) -> None:
        build = Builder(self._names, value.name)
        self._feed(node, slot, build, build.cast(value, dtype))
        self._changed.append(node)

    def _cast_operands(self, node: ir.Node, symbol: str | None) -> None:
        def dtype(slot: int) -> DataType | None:
            return self[node.inputs[slot]].dtype

        operands = {slot: value for slot, value in enumerate(node.inputs) if value is not None}
        if is_operator(node, "Equal") and dtype(0) == dtype(1) == DataType.STRING:
            self._compare_texts(node)
            return
        if symbol in _ARITHMETIC and dtype(0) == dtype(1) == _BOOL:
            for slot, value in operands.items():
                self._restore_number(node, slot, value)
        groups = [list(operands)[:2]] if symbol else same_type_inputs(node, self._opsets)
        for slots in groups:
            number = next((dtype(slot) for slot in slots if dtype(slot) not in (None, _BOOL)), None)
            for slot in slots:
                if number and dtype(slot) == _BOOL and (symbol, slot) != ("=", 0):
                    self._cast(node, slot, node.inputs[slot] or operands[slot], number)
        if is_operator(node, "If", "Not") and dtype(0) not in (None, _BOOL):
            self._cast(node, 0, operands[0], _BOOL)
        if symbol == "%" and dtype(0) and node.attributes.get_int("fmod", 0) != (dtype(0) in FLOATS):
            node.attributes["fmod"] = ir.AttrInt64("fmod", int(dtype(0) in FLOATS))
            self._changed.append(node)
        if node.domain == DOMAIN:  # a subscript, whose generic function onnxruntime may not load
            self._changed.append(node)

    def _restore_number(self, node: ir.Node, slot: int, value: ir.Value) -> None:
        """A number that was cast like a mask keeps its own type, as in `1 - mask`."""
        cast = value.producer()
        number = cast.inputs[0] if cast is not None and PROMOTED in cast.metadata_props else None
        if number is not None and (dtype := self[number].dtype) not in (None, _BOOL):
            wide = DataType.DOUBLE if dtype in FLOATS or node.op_type == "Div" else _INT64
            literal = as_literal(number)
            self._cast(node, slot, number, literal.dtype if literal and literal.typed else wide)
            remove_unused([value])

    def _compare_texts(self, node: ir.Node) -> None:
        operands = list(node.inputs)
        with contextlib.suppress(AttributeError, KeyError):  # one is not a constant
            a, b = (bound_attributes(v.producer(), self._bindings)["value_string"].value for v in operands)  # type: ignore[arg-type, union-attr]
            turn_into(node, "Constant", value=ir.tensor(a == b))
            remove_unused(operands)

    def _replace_if(self, node: ir.Node, kind: str) -> bool:
        """Replace an If by nodes that need none, and return whether its condition allowed that."""
        if kind == "static" and (taken := self.taken_branch(node)) is not None:
            fold_branch(node, taken, self._names)
            return True
        if kind != "expression" or not self[condition := node.inputs[0]].rank:
            return False
        build = Replacement(node, self._names, {})
        branches = [
            inline_subgraph(build, node.attributes[f"{x}_branch"].as_graph()) for x in ("then", "else")
        ]
        build.commit([build.op("Where", condition, *pair) for pair in zip(*branches, strict=True)])
        return True

    def _guard(self, cast: ir.Node, location: str, *, exact: bool) -> None:
        """Pass the scalar through a Gather whose index is out of range unless the cast keeps its value."""
        super().add(cast)
        value, have, want = cast.inputs[0], self[cast.inputs[0]].dtype, self[cast.outputs[0]].dtype
        if value is None or not have or not want or want in (have, *FLOATS) or (want == _INT64 and not exact):
            return
        build = Builder(self._names, value.name)
        whole = build.cast(value, _INT64)
        back = (
            build.op("Abs", whole) if want == DataType.UINT64 else build.cast(build.cast(whole, want), _INT64)
        )
        held = build.op("Equal", build.cast(back, have), value) if exact else build.op("Equal", back, whole)
        failures = build.op("ReduceSum", build.cast(build.op("Not", held), _INT64), keepdims=0)
        zero = build.op("Gather", build.constant([0]), failures)
        build.nodes[-1].name = self._names.fresh(
            f"{location}: a number that meets {type_name(want)} must fit in it"
        )
        self._feed(cast, 0, build, build.op("Add", whole, zero))
