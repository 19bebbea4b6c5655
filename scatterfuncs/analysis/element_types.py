"""Element types of a graph's values, from operator schemas alone."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import onnx_ir as ir

from scatterfuncs.analysis.schemas import bindings_key, operator_types, type_from_attributes
from scatterfuncs.graph.call_graph import Functions, check_call
from scatterfuncs.graph.nodes import Attributes, call_bindings, is_operator, subgraphs
from scatterfuncs.graph.wiring import links

Types = dict[ir.Value, ir.DataType]
_Row = Sequence[ir.DataType | None]


def infer_element_types(
    graph: ir.Graph | ir.Function,
    *,
    opset_imports: Mapping[str, int],
    functions: Functions,
    input_types: Sequence[ir.DataType | None] | None = None,
) -> dict[ir.Value, ir.DataType]:
    """The element type of each value of `graph` and its subgraphs; values of unknown type are absent.

    Nodes must be in topological order. A value's declared type serves only where `input_types` and the
    schemas say nothing. A sequence or an optional has the type of its elements. Nothing is modified.

    Raises:
        ValueError: if the functions are recursive.
    """
    return TypeInference(functions).infer(graph, opset_imports, input_types or ())


def output_types(
    node: ir.Node, inputs: _Row, opset_imports: Mapping[str, int], bindings: Attributes | None
) -> _Row:
    """The element types of the outputs of an operator that has no subgraph."""
    if (operator := operator_types(node, opset_imports)) is None:
        return [None] * len(node.outputs)
    variables: dict[str | None, ir.DataType | None] = {}
    for index, value in enumerate(node.inputs):
        if value is not None and (variable := operator.input(index).variable):
            variables[variable] = variables.get(variable) or inputs[index]
    outputs = []
    for index in range(len(node.outputs)):
        formal = operator.output(index)
        if formal.only_type or formal.variable in variables:
            outputs.append(formal.only_type or variables[formal.variable])
        else:
            rule = type_from_attributes(node, operator, bindings)
            outputs.append(rule if rule is None or isinstance(rule, ir.DataType) else inputs[rule])
    return outputs


class TypeInference:
    """Infers types through calls, once for each callee, input types and attributes."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self.calls: dict[ir.Function, dict[Hashable, Types]] = {}
        """The types inside each callee, for each distinct way in which it is called."""
        self._callers: list[ir.Function] = []

    def infer(
        self,
        graph: ir.Graph | ir.Function,
        opset_imports: Mapping[str, int],
        input_types: _Row = (),
        bindings: Attributes | None = None,
    ) -> Types:
        body = _Body(self, opset_imports, bindings)
        body.visit(graph.graph if isinstance(graph, ir.Function) else graph, input_types)
        return body.types

    def call(self, callee: ir.Function, input_types: _Row, bindings: Attributes) -> _Row:
        check_call(callee, self._callers)
        calls = self.calls.setdefault(callee, {})
        key = (tuple(input_types), bindings_key(bindings))
        if key not in calls:
            self._callers.append(callee)
            calls[key] = self.infer(callee, callee.opset_imports, input_types, bindings)
            self._callers.pop()
        return [calls[key].get(output) for output in callee.outputs]


class _Body:
    def __init__(
        self, inference: TypeInference, opset_imports: Mapping[str, int], bindings: Attributes | None
    ) -> None:
        self.types: Types = {}
        self._inference = inference
        self._opset_imports = opset_imports
        self._bindings = bindings

    def visit(self, graph: ir.Graph, input_types: _Row) -> _Row:
        for value in graph.initializers.values():
            self._record([value], [None if value.const_value is None else value.const_value.dtype])
        self._record(graph.inputs, input_types)
        for node in graph:
            self._record(node.outputs, self._output_types(node))
        return [self.types.get(output) for output in graph.outputs]

    def _record(self, values: Sequence[ir.Value], dtypes: _Row) -> None:
        for index, value in enumerate(values):
            if dtype := (dtypes[index] if index < len(dtypes) else None) or value.dtype:
                self.types[value] = dtype

    def _output_types(self, node: ir.Node) -> _Row:
        inputs = [None if value is None else self.types.get(value) for value in node.inputs]
        if bodies := list(subgraphs(node)):
            if is_operator(node, "If", "Loop", "Scan", "SequenceMap"):
                return self._control_flow(node, bodies)
            for body in bodies:
                self.visit(body, ())
        if (callee := self._inference.functions.get(node.op_identifier())) is not None:
            return self._inference.call(callee, inputs, call_bindings(node, callee, self._bindings))
        return output_types(node, inputs, self._opset_imports, self._bindings)

    def _control_flow(self, node: ir.Node, bodies: Sequence[ir.Graph]) -> _Row:
        link_of = {value: link for link in links(node) for value in link.results}

        def received(value: ir.Value) -> ir.DataType | None:
            uses, _, dtype = link_of.get(value, ([], [], None))
            return dtype or next((self.types[use.value] for use in uses if use.value in self.types), None)

        for body in bodies:
            self.visit(body, list(map(received, body.inputs)))
        return list(map(received, node.outputs))
