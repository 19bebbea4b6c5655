"""Gather a script function and everything that it calls into one model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import onnx_ir as ir
import onnxscript

from scatterfuncs.graph.call_graph import bodies, callees_first, numbered, set_functions
from scatterfuncs.graph.marks import DOMAIN, is_definition

AnyFunction: TypeAlias = "onnxscript.OnnxFunction[..., Any]"

ORIGINAL = "scatterfuncs.original"
"""In the `meta` of a script function's standalone copy: the function to link in its place."""

IR_VERSION = 10  # the first with metadata on nodes and functions


def original(function: AnyFunction) -> AnyFunction:
    """The function as it was scripted, without the guards of a standalone copy."""
    scripted: AnyFunction = function.function_ir.meta.get(ORIGINAL, function)
    return scripted


def called_functions(function: ir.Function) -> list[AnyFunction]:
    """The script functions that a scripted body calls, directly or not, each after its own callees."""
    found: dict[AnyFunction, None] = {}

    def visit(body: ir.Function) -> None:
        for _, callee in _calls(body.graph):
            if callee not in found:
                visit(callee.function_ir)
                found[callee] = None

    visit(function)
    return list(found)


class Linker:
    """Copies script functions into a model, under names that no different function there has."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._copies: dict[AnyFunction, ir.Function] = {}

    def add(self, function: AnyFunction) -> ir.Function:
        """The model's copy of `function`."""
        function = original(function)
        if function not in self._copies:
            copy = function.function_ir.clone()
            self.add_callees(copy.graph)
            self._copies[function] = self._insert(copy)
            self._model.opset_imports.setdefault(copy.domain, function.opset.version)
            if copy.domain == DOMAIN:  # onnxruntime saves the domain of registered kernels with version 1000
                self._model.opset_imports[DOMAIN] = function.opset.version
        return self._copies[function]

    def add_callees(self, graph: ir.Graph) -> None:
        """Add the functions that a scripted graph calls, and point its calls at the copies."""
        for node, callee in _calls(graph):
            node.op_type = self.add(callee).name
            node.meta.pop("callee")

    def _insert(self, function: ir.Function) -> ir.Function:
        for name in numbered(function.name):
            function.name = name
            present = self._model.functions.setdefault(function.identifier(), function)
            if present is function or ir.to_proto(present) == ir.to_proto(function):
                break
        return present


def link_open(function: AnyFunction) -> ir.Model:
    """A new model whose graph is the body of `function`, with its references to attributes left open."""
    model = ir.Model(original(function).function_ir.graph.clone(), ir_version=IR_VERSION)
    Linker(model).add_callees(model.graph)
    complete_imports(model)
    return model


def link(function: AnyFunction, attributes: Mapping[str, Any] | None = None) -> ir.Model:
    """`link_open`, with `attributes` or their defaults filled in."""
    model = link_open(function)
    model.graph.metadata_props.clear()
    _fill_in(model.graph, original(function), attributes or {})
    return model


def link_call(function: AnyFunction) -> ir.Model:
    """A new model whose graph is one call of `function`, which must have no attributes."""
    body = function.function_ir
    inputs, outputs = ([ir.Value(name=value.name) for value in ends] for ends in (body.inputs, body.outputs))
    graph = ir.Graph(inputs, outputs, nodes=[], name=body.name, doc_string=body.doc_string)
    model = ir.Model(graph, ir_version=IR_VERSION)
    callee = Linker(model).add(function)
    graph.append(ir.node(callee.name, inputs, domain=callee.domain, outputs=outputs))
    complete_imports(model)
    return model


def link_typed(
    function: AnyFunction,
    types: Sequence[tuple[ir.DataType, Any]],
    attributes: Mapping[str, Any] | None = None,
) -> ir.Model:
    """A model of `function` for inputs of these types and shapes, whatever its annotations say."""
    model = link_call(function) if is_definition(function.function_ir) else link(function, attributes)
    for value, (dtype, shape) in zip(model.graph.inputs, types, strict=True):
        value.type, value.shape = ir.TensorType(dtype), None if shape is None else ir.Shape(shape)
    for value in model.graph.outputs:
        value.type = value.shape = None
    return model


def complete_imports(model: ir.Model) -> None:
    """Import every domain wherever it is used, and list each function after those that it calls."""
    versions: dict[str, int] = {}
    for scope in bodies(model):
        versions = {**scope.opset_imports, **versions}
    for scope in bodies(model):
        for node in scope.all_nodes():
            versions.setdefault(node.domain, node.version or 1)
            scope.opset_imports.setdefault(node.domain, versions[node.domain])
    for domain, version in versions.items():
        model.opset_imports.setdefault(domain, version)
    set_functions(model, callees_first(model.functions.values(), model.functions))


def start_loops(graph: ir.Graph) -> None:
    """Give each counted Loop its condition. Without one, ONNX ignores a `break` and its evaluator skips the loop."""
    loops = [n for n in graph.all_nodes() if n.op_identifier() == ("", "Loop", "") and n.inputs[1] is None]
    for loop in loops:
        true = ir.node("Constant", [], {"value": ir.tensor(True)}, version=loop.version)
        true.name = true.outputs[0].name = f"{loop.outputs[0].name}.start"
        loop.prepend(true)
        loop.replace_input_with(1, true.outputs[0])


def _calls(graph: ir.Graph) -> Iterator[tuple[ir.Node, AnyFunction]]:
    for node in graph.all_nodes():
        callee = node.meta.get("callee")
        if isinstance(callee, onnxscript.OnnxFunction):
            yield node, callee


def _fill_in(graph: ir.Graph, function: AnyFunction, values: Mapping[str, Any]) -> None:
    """Replace each reference to an attribute by its Python value, or its default."""
    declared = function.function_ir.attributes
    for node in graph.all_nodes():
        for name, attribute in list(node.attributes.items()):
            if (parameter := attribute.ref_attr_name) is None:
                continue
            value = values.get(parameter, declared[parameter].value)
            if value is None:
                raise TypeError(
                    f"the attribute {parameter} of {function.name} must have a value; it has no default"
                )
            node.attributes[name] = ir.convenience.convert_attribute(name, value, attribute.type)
