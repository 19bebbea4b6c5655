"""Give each call of the library a function of its own, folded for the shapes at that call and built for the target.

A variant keeps its name, and its helpers are inlined. A primitive with a vector index stays a call, under its bare
name, with its options as attributes. Further copies of either are numbered. They are not overloads: onnxruntime
does not find an overload that a function calls, and ONNX's evaluator runs the wrong one in silence.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import TypeVar

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs import marks
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.model_types import mark_settled, scopes
from scatterfuncs.analysis.operator_types import Attributes, call_bindings
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.lowering.builder import Call, FoldingBuilder
from scatterfuncs.lowering.onnxruntime import sorted_rows
from scatterfuncs.lowering.targets import has_reduction, rules_for

PRIMITIVES = {"scatter_rows": 2, "segment_rows": 0, "softmax_rows": 0}
"""The position of each one's rows among its inputs. The index is always the second."""

SORT = "sort_rows"
"""The function that makes an `order` for several primitives."""

ORDER = "scatterfuncs.order"
"""In the `meta` of the node whose last output is such an order."""

EXTRA_INPUTS = "extra_inputs"
"""A primitive's attribute that names its inputs after the third, among `source`, `weights` and `order`.

With `source`, the rows are `Gather(rows, source)`, times `weights` if those are given.
"""

SORTABLE = "scatterfuncs.sortable"
"""In the `meta` of a primitive's call that may take the sorted strategy: its definition."""

_COPY = "#"  # starts the overload by which a copy is known until its original has gone
_T = TypeVar("_T")


class Lowering:
    """Lowers the calls in one model, whose functions must each have one set of element types.

    Args:
        model: Edited in place.
        target: One of `TARGETS`.
        opset: The opset to which the model will be converted.
        inline: Whether the functions will be inlined, so that primitives need not stay calls.
    """

    def __init__(self, model: ir.Model, *, target: str, opset: int, inline: bool) -> None:
        self._model, self._target, self._opset, self._inline = model, target, opset, inline
        self._functions = dict(model.functions)  # which keeps the definitions after the model has lost them
        self._made: dict[Hashable, ir.Function] = {}
        self._rules = rules_for(target, opset)
        self._calling = functools.cache(self._calls_library)

    def lower_calls(self) -> None:
        """Check the variants' arguments, and lower every call that the main graph reaches."""
        if any(map(marks.is_definition, self._functions.values())):
            self._visit(self._model.graph, Shapes(self._model), None)
            name_copies(self._model)

    def _calls_library(self, function: ir.Function) -> bool:
        callees = (self._functions.get(node.op_identifier()) for node in function.all_nodes())
        return marks.is_definition(function) or any(callee and self._calling(callee) for callee in callees)

    def _visit(self, graph: ir.Graph, shapes: Shapes, bindings: Attributes | None) -> None:
        for node in list(graph.all_nodes()):
            callee = self._functions.get(node.op_identifier())
            if callee is None or callee.overload.startswith(_COPY) or not self._calling(callee):
                continue
            facts = [shapes[value] for value in node.inputs]
            if self._stays_a_call(callee, facts):
                self.lower_primitive(node, callee, facts)
                continue
            given = call_bindings(node, callee, bindings)
            copy = self._lower_variant(node, callee, facts) if marks.is_definition(callee) else callee.clone()
            if any(self._calling(self._functions[key]) for key in _callees(copy) if key in self._functions):
                self._visit(copy.graph, Shapes.of_call(self._functions, copy, facts, given), given)
            copy.name, copy.overload = callee.name, callee.overload
            node.overload = self._keep(copy).overload

    def _lower_variant(self, call: ir.Node, definition: ir.Function, facts: Sequence[Fact]) -> ir.Function:
        if (check := definition.meta.get(marks.CHECK)) is not None:
            try:
                check(facts)
            except (TypeError, ValueError) as error:
                raise type(error)(f"in the call of {call.op_type}: {error}") from None
        rules = self._rules | dict.fromkeys(PRIMITIVES, self._call_primitive)
        build = FoldingBuilder(self._functions, _named(definition.inputs, facts), rules)
        return self._finish(build, definition, build.call(definition, build.inputs))

    def _call_primitive(self, build: FoldingBuilder, call: Call) -> ir.Value | None:
        facts = [build[value] for value in call.inputs]
        if not self._stays_a_call(call.definition, facts):
            return None
        function = self._primitive(call.definition, facts, ())
        (result,) = build.node(function.name, call.inputs, _attributes(call.definition, ()), callee=function)
        if (node := result.producer()) is not None and self._may_sort(call.definition, facts):
            node.meta[SORTABLE] = call.definition
        return result

    def _stays_a_call(self, function: ir.Function, facts: Sequence[Fact]) -> bool:
        if marks.template_of(function) not in PRIMITIVES or not marks.is_definition(function):
            return False
        on_rows = facts[1].rank == 1 and all(fact.rank and fact.dtype for fact in facts)
        return on_rows and (not self._inline or self._may_sort(function, facts))

    def _may_sort(self, definition: ir.Function, facts: Sequence[Fact]) -> bool:
        options = marks.options_of(definition) or {}
        reduction = options.get("reduction", "max").replace("mean", "add")
        width = sorted_rows.row_width(facts[0], options["axis"])
        return (
            self._target == "onnxruntime"
            and reduction != "none"
            and has_reduction(self._opset, reduction)
            and sorted_rows.may_pay(facts[1].size, width, sorted_rows.GROUPING_A_ROW)
        )

    def lower_primitive(
        self, node: ir.Node, definition: ir.Function, facts: Sequence[Fact], extra: Sequence[str] = ()
    ) -> None:
        """Make `node` call a body for `facts`, of which those after the third are named by `extra`."""
        function = self._primitive(definition, facts, extra)
        node.op_type, node.overload = function.name, function.overload
        node.attributes.clear()
        node.attributes.update(
            {a.name: a for a in ir.convenience.convert_attributes(_attributes(definition, extra))}
        )
        if self._may_sort(definition, facts):
            node.meta[SORTABLE] = definition

    def _primitive(self, definition: ir.Function, facts: Sequence[Fact], extra: Sequence[str]) -> ir.Function:
        name, options = marks.template_of(definition) or "", marks.options_of(definition) or {}
        inputs = _named(definition.inputs, facts[:3]) | dict(zip(extra, facts[3:], strict=True))
        build = FoldingBuilder(self._functions, inputs, self._rules)
        operands, given = build.inputs[:3], dict(zip(extra, build.inputs[3:], strict=True))
        if "source" in given:
            rows = build.Gather(
                operands[PRIMITIVES[name]], build.Cast(given["source"], to=int(ir.DataType.INT64))
            )
            operands[PRIMITIVES[name]] = build.Mul(rows, given["weights"]) if "weights" in given else rows
        order = given.get("order")
        if (
            name == "softmax_rows"
            and not (order or options["sorted_indices"])
            and self._may_sort(definition, facts)
        ):
            width = sorted_rows.width_of(build, operands[0], options["axis"])
            order = sorted_rows.shared_order(build, operands[1], width)  # for its two reductions
        if order is not None:
            build.rules["reduce_at"] = functools.partial(sorted_rows.reduce_rows, order=order)
        function = self._finish(build, definition, build.inline(definition, operands))
        function.name = name
        for attribute in ir.convenience.convert_attributes(_attributes(definition, extra)):
            function.attributes[attribute.name] = ir.Attr(attribute.name, attribute.type, None)
        return self._keep(function)

    def sort(self, index: Fact, rows: Fact | None, axis: int, width: int) -> ir.Function:
        """A function of an index, and perhaps of rows, that gives the `order` for rows of `width` or of theirs."""
        build = FoldingBuilder(self._functions, {"index": index} | ({"rows": rows} if rows else {}), {})
        widest = build.constant([width])
        if rows is not None:
            widest = build.Max(sorted_rows.width_of(build, build.inputs[1], axis), widest)
        function = build.finish({"order": sorted_rows.shared_order(build, build.inputs[0], widest)})
        function.name, function.doc_string = (
            SORT,
            "The order that sorts an index, or nothing if sorting does not pay.",
        )
        function[-1].meta[ORDER] = True
        function.metadata_props.update({marks.TEMPLATE: SORT, marks.BODY: self._target})
        return self._keep(function)

    def _finish(
        self, build: FoldingBuilder, definition: ir.Function, results: Sequence[ir.Value]
    ) -> ir.Function:
        function = build.finish(_named(definition.outputs, results))
        function.doc_string = definition.doc_string
        function.metadata_props.update(definition.metadata_props)
        function.metadata_props[marks.BODY] = self._target
        mark_settled(function, {value: dtype for value in build.inputs if (dtype := build[value].dtype)})
        return function

    def _keep(self, function: ir.Function) -> ir.Function:
        """An equal function that is already in the model, or else this one under an overload of its own."""
        key = ir.to_proto(function).SerializeToString(deterministic=True)
        if key not in self._made:
            self._made[key] = function
            function.overload = f"{_COPY}{function.overload}{_COPY}{len(self._made)}"
            self._functions[function.identifier()] = function
        function = self._made[key]
        return self._model.functions.setdefault(function.identifier(), function)


def _named(formals: Sequence[ir.Value], actuals: Sequence[_T]) -> dict[str, _T]:
    return {str(formal.name): actual for formal, actual in zip(formals, actuals, strict=True)}


def _callees(function: ir.Function) -> list[ir.OperatorIdentifier]:
    return [node.op_identifier() for node in function.all_nodes()]


def _attributes(definition: ir.Function, extra: Sequence[str]) -> dict[str, int | str]:
    tensors = {value.name for value in definition.inputs}
    options = {
        name: value for name, value in (marks.options_of(definition) or {}).items() if name not in tensors
    }
    # Not `reduction`, so that a search for that attribute finds only the scatter operators that need it.
    options = {name.replace("reduction", "reduce"): value for name, value in options.items()}
    return {name: value if isinstance(value, str) else int(value) for name, value in options.items()} | {
        EXTRA_INPUTS: " ".join(extra)
    }


def name_copies(model: ir.Model) -> None:
    """Drop unused functions. The first copy of a function then takes its name, and the others are numbered."""
    RemoveUnusedFunctionsPass()(model)
    before = dict(model.functions)
    copies = [function for function in before.values() if function.overload.startswith(_COPY)]
    taken = {function.identifier() for function in before.values()}
    for function in copies:
        stem, function.overload = function.name, function.overload[len(_COPY) :].rpartition(_COPY)[0]
        for number in itertools.count(2):
            if function.identifier() not in taken:
                break
            function.name = f"{stem}_{number}"
        taken.add(function.identifier())
    for node in (node for scope in scopes(model) for node in scope.all_nodes()):
        if (callee := before.get(node.op_identifier())) is not None:
            node.op_type, node.overload = callee.name, callee.overload
    model.functions.clear()
    model.functions.update({function.identifier(): function for function in before.values()})
