"""Split a graph into groups of values that must share an element type."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import onnx_ir as ir

from scatterfuncs.analysis.schemas import (
    Formal,
    OperatorTypes,
    bindings_key,
    operator_types,
    type_from_attributes,
)
from scatterfuncs.graph.call_graph import Functions, check_call
from scatterfuncs.graph.nodes import Attributes, call_bindings, is_operator, subgraphs
from scatterfuncs.graph.wiring import Use, inputs_of, links, outputs_of
from scatterfuncs.passes.constants import FLOATS, Literal, as_literal
from scatterfuncs.passes.widen import is_widened

ANY_TYPE = frozenset(ir.DataType)
_INDEX_TYPES = frozenset({ir.DataType.INT32, ir.DataType.INT64})
_Item = TypeVar("_Item", bound=Hashable)


class Partition(Generic[_Item]):
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parents: dict[_Item, _Item] = {}

    def find(self, item: _Item) -> _Item:
        root = item
        while root in self._parents:
            root = self._parents[root]
        while item in self._parents:
            self._parents[item], item = root, self._parents[item]
        return root

    def join(self, items: Iterable[_Item]) -> None:
        roots = list(dict.fromkeys(map(self.find, items)))
        for root in roots[1:]:
            self._parents[root] = roots[0]


@dataclasses.dataclass(eq=False, slots=True)
class Group:
    """Uses that must have one type, and the values that then have it too."""

    uses: list[Use] = dataclasses.field(default_factory=list)
    results: list[ir.Value] = dataclasses.field(default_factory=list)
    allowed: frozenset[ir.DataType] = ANY_TYPE
    fixed: ir.DataType | None = None
    """The type, whatever the graph's inputs are."""
    declared: ir.DataType | None = None
    """The type that an annotation asks for."""
    computes: bool = False
    """Whether the results are calculated, and so rounded, rather than moved."""
    divides: bool = False
    """Whether whole numbers may give fractions, which an integer type would drop."""
    cast: bool = False
    """Whether the uses feed an explicit cast."""
    pinned: bool = False
    """Whether a literal here should keep its own type: an index, or an input of an unknown operator."""

    def constrain(self, other: Group) -> None:
        if other.allowed is not ANY_TYPE:
            self.allowed = other.allowed if self.allowed is ANY_TYPE else self.allowed & other.allowed
        self.fixed = self.fixed or other.fixed
        self.declared = self.declared or other.declared
        self.computes |= other.computes
        self.divides |= other.divides
        self.cast |= other.cast


class _Parameters(NamedTuple):
    """The inputs and outputs of a function that share a type."""

    inputs: list[int]
    outputs: list[int]
    constraints: Group


class _Signature(NamedTuple):
    parameters: list[_Parameters]
    meetings: list[tuple[int, int]]


class Signatures:
    """Which inputs and outputs of each function share a type, worked out once from its body."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self._known: dict[Hashable, _Signature] = {}
        self._callers: list[ir.Function] = []

    def of(self, function: ir.Function, bindings: Attributes) -> _Signature:
        key = (function, bindings_key(bindings))
        if key not in self._known:
            check_call(function, self._callers)
            self._callers.append(function)
            body = TypeGroups(function.graph, function.opset_imports, self, bindings)
            self._callers.pop()
            self._known[key] = self._summarise(function, body)
        return self._known[key]

    @staticmethod
    def _summarise(function: ir.Function, body: TypeGroups) -> _Signature:
        same: Partition[ir.Value | Group] = Partition()
        for group in body.groups:
            same.join([group, *(use.value for use in group.uses), *group.results])
        classes: dict[ir.Value | Group, _Parameters] = {}

        def class_of(item: ir.Value | Group) -> _Parameters:
            return classes.setdefault(same.find(item), _Parameters([], [], Group()))

        for index, value in enumerate(function.inputs):
            class_of(value).inputs.append(index)
            class_of(value).constraints.constrain(Group(declared=value.dtype))
        for index, value in enumerate(function.outputs):
            class_of(value).outputs.append(index)
        meet: Partition[ir.Value | Group] = Partition()
        for pair in [*body.meetings, *body.widenings]:
            meet.join(map(same.find, pair))
            for group in pair:
                class_of(group)
        for group in body.groups:
            if same.find(group) in classes:
                class_of(group).constraints.constrain(group)
        for value, literal in body.literals.items():
            if same.find(value) in classes:
                class_of(value).constraints.fixed = literal.dtype
        last: dict[ir.Value | Group, int] = {}
        meetings = []
        for index, (root, parameters) in enumerate(classes.items()):
            if parameters.inputs or parameters.constraints.fixed:
                if meet.find(root) in last:
                    meetings.append((last[meet.find(root)], index))
                last[meet.find(root)] = index
        return _Signature(list(classes.values()), meetings)


class TypeGroups:
    """The groups of a graph and its subgraphs, with its literals and the order of its definitions."""

    def __init__(
        self,
        graph: ir.Graph,
        opset_imports: Mapping[str, int],
        signatures: Signatures,
        bindings: Attributes | None = None,
        sizes: Container[ir.Value] = (),
        scripted: bool = False,
    ) -> None:
        """`sizes` are int64 values, such as sizes and loop counters, that count as literals.

        In a script, a constant whose author chose its type is no literal.
        """
        self._scripted = scripted
        self.sizes = sizes
        self.groups: list[Group] = []
        self.meetings: list[tuple[Group, Group]] = []
        """Groups that may differ in type, though a number in one should follow the other."""
        self.widenings: list[tuple[Group, Group]] = []
        self.literals: dict[ir.Value, Literal] = {}
        self.order: dict[ir.Value | ir.Node | ir.Graph, int] = {}
        """When each node starts, each value is ready and each graph ends."""
        self.parents: dict[ir.Graph, ir.Graph] = {}
        self._opset_imports = opset_imports
        self._signatures = signatures
        self._bindings = bindings
        self._visit(graph)
        for use in outputs_of(graph):
            self._add([use], declared=use.value.dtype)

    def _add(
        self,
        uses: Sequence[Use] = (),
        results: Sequence[ir.Value] = (),
        *,
        fixed: ir.DataType | None = None,
        declared: ir.DataType | None = None,
        pinned: bool = False,
    ) -> Group:
        results = [value for value in results if value not in self.sizes]
        self.groups.append(Group(list(uses), results, fixed=fixed, declared=declared, pinned=pinned))
        return self.groups[-1]

    def _visit(self, graph: ir.Graph) -> None:
        order = self.order
        for value in [*graph.inputs, *graph.initializers.values()]:
            order.setdefault(value, len(order))
            if literal := as_literal(value):
                self.literals[value] = literal
            elif value.const_value is not None and not value.is_graph_input():
                # Converters change the type of float weights, as they do that of inputs.
                dtype = value.const_value.dtype
                self._add(results=[value], fixed=None if dtype in FLOATS else dtype)
        for node in graph:
            order[node] = len(order)
            bodies = list(subgraphs(node))
            for body in bodies:
                self.parents[body] = graph
                self._visit(body)
            for value in node.outputs:
                order[value] = len(order)
            self._group(node, bodies)
        order[graph] = len(order)
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
            if value in self.sizes:
                self.literals[value] = Literal(value, ir.DataType.INT64, None, typed=False)

    def _group(self, node: ir.Node, bodies: Sequence[ir.Graph]) -> None:
        uses = inputs_of(node)
        if bodies and is_operator(node, "If", "Loop", "Scan"):
            for link in links(node):
                self._add(link.uses, link.results, fixed=link.dtype)
            return
        for body in bodies:
            for use in outputs_of(body):
                self._add([use], pinned=True)
        literal = as_literal(node.outputs[0]) if is_operator(node, "Constant") else None
        if literal and not (self._scripted and literal.typed):
            self.literals[literal.value] = literal
        elif (callee := self._signatures.functions.get(node.op_identifier())) is not None:
            self._call(node, uses, callee)
        elif (operator := operator_types(node, self._opset_imports)) is not None:
            self._operator(node, uses, operator)
        else:
            for use in uses:
                self._add([use], pinned=True)

    def _operator(self, node: ir.Node, uses: Sequence[Use], operator: OperatorTypes) -> None:
        by_variable: dict[str | None, Group] = {}

        def group_of(formal: Formal) -> Group:
            if formal.variable is None or formal.variable not in by_variable:
                group = by_variable[formal.variable] = self._add(fixed=formal.only_type)
                group.allowed = formal.allowed
                group.pinned = formal.allowed <= _INDEX_TYPES or formal.variable is None
            return by_variable[formal.variable]

        groups = [group_of(operator.input(use.slot)) for use in uses]
        for group, use in zip(groups, uses, strict=True):
            group.uses.append(use)
        if is_operator(node, "Cast", "CastLike") and uses:
            groups[0].cast = True
            if len(uses) == 2 and uses[1].value in self.literals:
                groups[1].pinned = True
                return
        for index, value in enumerate(node.outputs):
            if value in self.sizes:
                continue
            group = group_of(operator.output(index))
            group.results.append(value)
            # An operator that also takes strings only moves its elements.
            group.computes = ir.DataType.STRING not in group.allowed
            group.divides = is_operator(node, "Div", "Pow", "ReduceMean")
            if not group.uses and not group.fixed:
                rule = type_from_attributes(node, operator, self._bindings)
                group.fixed = rule if isinstance(rule, ir.DataType) else None
        # Python's ** is the one arithmetic operator whose operands ONNX types apart.
        if is_operator(node, "Pow") and len(uses) == 2 and groups[0] is not groups[1]:
            literals = (self.literals.get(use.value) for use in uses)
            if not any(literal and literal.typed for literal in literals):
                self.meetings.append((groups[0], groups[1]))

    def _call(self, node: ir.Node, uses: Sequence[Use], callee: ir.Function) -> None:
        if is_widened(callee):
            # Its body is replaced at export, when the result may get another type than the input.
            narrow, wide = self._add(uses), self._add(results=node.outputs)
            narrow.cast = True
            self.widenings.append((narrow, wide))
            return
        signature = self._signatures.of(callee, call_bindings(node, callee, self._bindings))
        by_slot = {use.slot: use for use in uses}
        groups = []
        for inputs, outputs, constraints in signature.parameters:
            results = [node.outputs[index] for index in outputs if index < len(node.outputs)]
            groups.append(self._add([by_slot[index] for index in inputs if index in by_slot], results))
            groups[-1].constrain(constraints)
        self.meetings += [(groups[first], groups[second]) for first, second in signature.meetings]
