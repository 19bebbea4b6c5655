"""Constants whose element type is not that of the tensors that they meet."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis import schemas
from scatterfuncs.analysis.element_types import TypeInference, Types
from scatterfuncs.analysis.evaluation import VIEWS
from scatterfuncs.analysis.facts import constant_tensor, read
from scatterfuncs.analysis.model_types import model_types, standard_opset
from scatterfuncs.graph.call_graph import all_nodes, scopes
from scatterfuncs.graph.editing import Builder, Names
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes import InsertCastLikePass
from scatterfuncs.passes.constants import FLOATS, NUMBERS, as_literal, converted, type_name
from scatterfuncs.repair import costs
from scatterfuncs.repair.findings import Finding, Waivers, finding

Typing = tuple[ir.Graph | ir.Function, Types]


def typings(model: ir.Model) -> list[Typing]:
    """The main graph with its types, and each function with those of each different call."""
    inference = TypeInference(model.functions)
    found: list[Typing] = [(model.graph, inference.infer(model.graph, model.opset_imports))]
    return found + [(callee, types) for callee, calls in inference.calls.items() for types in calls.values()]


def cast_constants(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """Cast each constant of the wrong type, unless the right one cannot hold it, and report them all."""
    return [*_cast_literals(model, waivers), *_cast_tensors(model, waivers)]


def _cast_literals(model: ir.Model, waivers: Waivers) -> Iterator[Finding]:
    """Promote every literal, then take back the casts that do nothing and those that would be a guess."""
    before = set(all_nodes(model))
    result = InsertCastLikePass().call(model)
    if not result.casts:
        return
    unheld = {
        (c.value, dtype) for c in result.casts if c.loses_digits for dtype in {*c.target_types} - FLOATS
    }
    casts = [n for n in all_nodes(model) if n not in before and n.op_type != "Constant"]
    idle, all_types = [], typings(model)
    for cast in casts:
        (constant, *_), (output,) = cast.inputs, cast.outputs
        assert constant is not None
        changes = {
            (types[constant], types[output]): None
            for _, types in all_types
            if constant in types and types.get(output, types[constant]) != types[constant]
        }
        mendable = not any((constant.name, needed) in unheld for _, needed in changes)
        node = next(iter(output.consumers()), constant.producer() or cast)
        if waivers.ignores("constant-type", node):
            changes = {}
        yield from (_finding(node, constant, *change, mendable=mendable) for change in changes)
        if not (changes and mendable):
            idle.append(cast)
    for cast in idle:
        _take_back(cast)


def _take_back(cast: ir.Node) -> None:
    (constant, *_), (output,) = cast.inputs, cast.outputs
    assert constant is not None
    assert cast.graph is not None
    if output.is_graph_output():
        cast.op_type = "Identity"
        cast.attributes.clear()
        cast.resize_inputs(1)
    else:
        output.replace_all_uses_with(constant)
        cast.graph.remove(cast, safe=True)


def _cast_tensors(model: ir.Model, waivers: Waivers) -> Iterator[Finding]:
    """A constant too large for a literal may be a weight, so it is cast only if no digit is lost."""
    types = model_types(model)
    for scope in scopes(model):
        opset, names = standard_opset(scope, model), Names(scope)
        for node in list(scope.all_nodes()):
            if waivers.ignores("constant-type", node):
                continue
            for position, tensor, needed in _misfits(node, opset, types):
                constant, array = node.inputs[position], read(tensor)
                assert constant is not None
                exact = array is not None and needed in NUMBERS and tensor.dtype in NUMBERS
                if array is not None and exact:
                    with np.errstate(invalid="ignore"):
                        cast = converted(array, needed)
                        exact = bool(
                            ((cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))).all()
                        )
                yield _finding(node, constant, tensor.dtype, needed, mendable=exact)
                if exact:
                    build = Builder(names, constant.name)
                    node.replace_input_with(position, build.cast(constant, needed))
                    node.prepend(build.nodes)
                    types = model_types(model)


def _misfits(node: ir.Node, opset: int, types: Types) -> Iterator[tuple[int, ir.TensorProtocol, ir.DataType]]:
    if (schema := schemas.schema_of(node, opset)) is None:
        return
    operands = list(zip(node.inputs, schemas.parameters(node.inputs, schema.inputs), strict=True))
    needed = {p: types[v] for v, p in operands if p and v in types and _elements(v) is None}
    for position, (value, parameter) in enumerate(operands):
        if value is not None and parameter in needed and as_literal(value) is None:
            tensor = _elements(value)
            if tensor is not None and tensor.dtype != needed[parameter]:
                yield position, tensor, needed[parameter]


def _elements(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The constant whose elements are all that `value` holds, whatever its shape."""
    while (
        value is not None
        and is_operator(node := value.producer(), "Expand", "Tile", *VIEWS)
        and node is not None
    ):
        value = node.inputs[0]
    if value is not None and (node := value.producer()) is not None and is_operator(node, "ConstantOfShape"):
        fill = node.attributes.get("value")
        return (
            ir.tensor([0.0], ir.DataType.FLOAT)
            if fill is None
            else None
            if fill.is_ref()
            else fill.as_tensor()
        )
    return constant_tensor(value)


def _finding(
    node: ir.Node, constant: ir.Value, given: ir.DataType, needed: ir.DataType, *, mendable: bool
) -> Finding:
    reason = f"the constant {constant.name!r} is {type_name(given)} where {type_name(needed)} is needed"
    loss = "" if mendable else ", and a cast may change its values"
    return finding("constant-type", node, reason + loss, costs.casts(1) if mendable else None)
