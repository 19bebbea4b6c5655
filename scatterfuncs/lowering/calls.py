"""Give each call of the library a function of its own, folded for the shapes at that call and built for the target.

A variant keeps its name, and its helpers are inlined. A primitive stays a call, under its bare
name, with its options as attributes. Further copies of either are numbered. They are not overloads: onnxruntime
does not find an overload that a function calls, and ONNX's evaluator runs the wrong one in silence.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.analysis.like_calls import signature
from scatterfuncs.analysis.model_types import mark_settled
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import unknown
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import callees, numbered, rename, renaming
from scatterfuncs.graph.nodes import Attributes, call_bindings
from scatterfuncs.lowering.builder import Call, FoldingBuilder
from scatterfuncs.lowering.onnxruntime import sorted_rows
from scatterfuncs.lowering.primitives import (
    ON_ROWS,
    ONE_REDUCTION,
    OPTIONAL_INPUTS,
    PRIMITIVES,
    SORT,
    fits_kernel,
    kernel_attributes,
)
from scatterfuncs.lowering.targets import Target

ORDER = "scatterfuncs.order"
"""In the `meta` of the node whose last output is such an order."""

FUSIBLE = "scatterfuncs.fusible"
"""In the `meta` of a primitive's call that may take the sorted strategy or a kernel: its definition."""

_LONGEST_TUPLE = 4
_COPY = "#"  # starts the temporary overload of a copy, until the original is removed
_T = TypeVar("_T")
_Facts = Sequence[Fact | None]


class Lowering:
    """Lowers the calls in one model, whose functions must each have one set of element types.

    Args:
        target: Supplies the rules.
        opset: The opset to which the model will be converted.
        inline: Whether the functions will be inlined.
    """

    def __init__(self, target: Target, opset: int, *, inline: bool) -> None:
        self.target, self._opset, self._inline = target, opset, inline
        self._made: dict[Hashable, ir.Function] = {}
        self._lowered: dict[Hashable, ir.Function] = {}  # by definition and signature
        self._rules = target.rules_at(opset)
        self._calling = functools.cache(self._calls_library)

    def lower_calls(self, model: ir.Model) -> None:
        """Check the variants' arguments, and lower every call that the main graph reaches."""
        self._model = model
        self._functions = dict(model.functions)  # keeps the definitions after the model has dropped them
        if any(map(marks.is_definition, self._functions.values())):
            # Nothing after it needs the results of a last call, and its definition is slow to analyse.
            last = next((node for node in model.graph[-1:] if node.op_identifier() in model.functions), None)
            self._visit(model.graph, Shapes(model, until=last), None)
            name_copies(self._model)

    def _calls_library(self, function: ir.Function) -> bool:
        return marks.is_definition(function) or any(map(self._calling, callees(function, self._functions)))

    def _visit(self, graph: ir.Graph, shapes: Shapes, bindings: Attributes | None) -> None:
        for node in list(graph.all_nodes()):
            callee = self._functions.get(node.op_identifier())
            if callee is None or callee.overload.startswith(_COPY) or not self._calling(callee):
                continue
            facts = [shapes[value] for value in node.inputs]
            if self._stays_a_call(callee, facts):
                self.lower_primitive(node, callee, facts)
                continue
            if marks.is_definition(callee):
                _check_arguments(node, callee, facts)
                function = self._once(self._variant, callee, facts)
            else:
                function = self._kept_copy(
                    callee.clone(), callee, facts, call_bindings(node, callee, bindings)
                )
            node.overload = function.overload

    def _once(
        self, lower: Callable[[ir.Function, _Facts], ir.Function], definition: ir.Function, facts: _Facts
    ) -> ir.Function:
        """Like calls of a definition are lowered once."""
        key = (lower, definition, signature(facts))
        if key not in self._lowered:
            self._lowered[key] = lower(definition, facts)
        return self._lowered[key]

    def _kept_copy(
        self, copy: ir.Function, original: ir.Function, facts: Sequence[Fact], bindings: Attributes
    ) -> ir.Function:
        """Lower the calls in `copy`, and add it to the model under the name of `original`."""
        if any(map(self._calling, callees(copy, self._functions))):
            self._visit(copy.graph, Shapes.of_call(self._functions, copy, facts, bindings), bindings)
        copy.name, copy.overload = original.name, original.overload
        return self._keep(copy)

    def _variant(self, definition: ir.Function, given: _Facts) -> ir.Function:
        facts = [fact or Fact() for fact in given]
        rules = self._rules | dict.fromkeys(PRIMITIVES, self._call_primitive)
        build = FoldingBuilder(self._functions, _named(definition.inputs, facts), rules)
        body = self._finish(build, definition, build.call(definition, build.inputs))
        return self._kept_copy(body, definition, facts, {})

    def _call_primitive(self, build: FoldingBuilder, call: Call) -> ir.Value | list[ir.Value] | None:
        facts = [build[value] for value in call.inputs]
        if not self._stays_a_call(call.definition, facts):
            rule = self._rules.get(marks.template_of(call.definition) or "")
            return rule and rule(build, call)
        function = self._body(call.definition, facts)
        attributes = {a.name: a for a in kernel_attributes(call.definition)}
        results = build.node(
            function.name, call.inputs, attributes, outputs=len(function.outputs), callee=function
        )
        if (node := results[0].producer()) is not None and self._may_fuse(call.definition, facts):
            node.meta[FUSIBLE] = call.definition
        return results

    def _stays_a_call(self, definition: ir.Function, facts: Sequence[Fact]) -> bool:
        """A tiny primitive gains nothing from a kernel, so when inlining it is folded with the nodes around it."""
        is_tiny = all(isinstance(fact.size, int) and fact.size <= SMALL for fact in facts)
        return fits_kernel(definition, facts) and not (
            is_tiny and self._inline and not self.target.runs_kernels
        )

    def _body(self, definition: ir.Function, facts: _Facts) -> ir.Function:
        """A body that a kernel replaces gains nothing from known sizes, so without them calls share it."""
        return self._once(
            self._primitive, definition, [*map(_without_sizes, facts)] if self.target.runs_kernels else facts
        )

    def _may_fuse(self, definition: ir.Function, facts: _Facts) -> bool:
        on_rows = marks.template_of(definition) in ON_ROWS
        return on_rows and (self.target.runs_kernels or self._may_sort(definition, facts))

    def _may_sort(self, definition: ir.Function, facts: _Facts) -> bool:
        rows, index = facts[0] or Fact(), facts[1] or Fact()
        options = marks.options_of(definition) or {}
        reduction = options.get("reduction", "max")
        width = sorted_rows.row_width(rows, options["axis"])
        return (
            self.target.sorts
            and reduction != "none"
            and self.target.reduces(reduction, self._opset)
            and sorted_rows.may_pay(index.size, width, sorted_rows.GROUPING_A_ROW)
        )

    def lower_primitive(self, node: ir.Node, definition: ir.Function, facts: _Facts) -> None:
        """Make `node` call a body for the `facts` of its inputs, which are None for one that is omitted."""
        function = self._body(definition, facts)
        node.op_type, node.overload = function.name, function.overload
        node.attributes.clear()
        node.attributes.update({a.name: a for a in kernel_attributes(definition)})
        if self._may_fuse(definition, facts):
            node.meta[FUSIBLE] = definition

    def _primitive(self, definition: ir.Function, facts: _Facts) -> ir.Function:
        name, options = marks.template_of(definition) or "", marks.options_of(definition) or {}
        names = [*(str(value.name) for value in definition.inputs), *OPTIONAL_INPUTS]
        inputs = {name: fact or Fact() for name, fact in zip(names, facts, strict=False)}
        build = FoldingBuilder(self._functions, inputs, self._rules)
        operands = build.inputs[:3]
        given = [value if fact else None for value, fact in zip(build.inputs[3:], facts[3:], strict=True)]
        source, weights, order = [*given, None, None, None][:3]
        if source is not None:
            rows = build.Gather(operands[ON_ROWS[name]], source)
            operands[ON_ROWS[name]] = rows if weights is None else build.Mul(rows, weights)
        if order is not None:
            order = sorted_rows.given_order(build, order)
        elif (
            name in ON_ROWS.keys() - ONE_REDUCTION
            and not options["sorted_indices"]
            and self._may_sort(definition, facts)
        ):
            width = sorted_rows.width_of(build, operands[0], options["axis"])
            order = sorted_rows.shared_order(build, operands[1], width)  # for its several reductions
        if order is not None:
            build.rules["reduce_at"] = functools.partial(sorted_rows.reduce_rows, order=order)
        function = self._finish(build, definition, build.call(definition, operands))
        function.name = PRIMITIVES[name]
        function.attributes.update(
            {a.name: ir.Attr(a.name, a.type, None) for a in kernel_attributes(definition)}
        )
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
        function.metadata_props.update({marks.TEMPLATE: SORT, marks.BODY: self.target.name})
        return self._keep(function)

    def _finish(
        self, build: FoldingBuilder, definition: ir.Function, results: Sequence[ir.Value]
    ) -> ir.Function:
        function = build.finish(_named(definition.outputs, results))
        function.doc_string = definition.doc_string
        function.metadata_props.update(definition.metadata_props)
        function.metadata_props[marks.BODY] = self.target.name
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


def _check_arguments(call: ir.Node, definition: ir.Function, facts: Sequence[Fact]) -> None:
    if (check := definition.meta.get(marks.CHECK)) is not None:
        try:
            check(facts)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the call of {call.op_type}: {error}") from None


def _named(formals: Sequence[ir.Value], actuals: Sequence[_T]) -> dict[str, _T]:
    return {str(formal.name): actual for formal, actual in zip(formals, actuals, strict=True)}


def _without_sizes(fact: Fact | None) -> Fact | None:
    """Short dimensions are kept, since they may be broadcast or be the length of an index tuple."""
    if fact is None or fact.shape is None:
        return fact
    return Fact(
        fact.dtype, tuple(n if isinstance(n, int) and n <= _LONGEST_TUPLE else unknown() for n in fact.shape)
    )


def name_copies(model: ir.Model) -> None:
    """Drop unused functions. The first copy of a function then takes its name, and the others are numbered."""
    RemoveUnusedFunctionsPass()(model)
    taken = set(model.functions)
    with renaming(model) as functions:
        for function in (each for each in functions if each.overload.startswith(_COPY)):
            function.overload = function.overload[len(_COPY) :].rpartition(_COPY)[0]
            rename(function, numbered(function.name), taken)
            taken.add(function.identifier())
