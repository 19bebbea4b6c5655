"""Constants whose element type is not that of the tensors that they meet."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis import schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import read, repeated_constant
from scatterfuncs.analysis.model_types import model_types, places, types_by_call
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.editing import Builder, bypass
from scatterfuncs.passes import InsertCastLikePass
from scatterfuncs.passes.constants import FLOATS, NUMBERS, as_literal, converted, type_name
from scatterfuncs.repair import costs
from scatterfuncs.repair.findings import Finding, Waivers, finding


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
    idle, all_types = [], [types for calls in types_by_call(model, unused=False).values() for types in calls]
    for cast in casts:
        (constant, *_), (output,) = cast.inputs, cast.outputs
        assert constant is not None
        changes = {
            (types[constant], types[output]): None
            for types in all_types
            if constant in types and types.get(output, types[constant]) != types[constant]
        }
        mendable = not any((constant.name, needed) in unheld for _, needed in changes)
        node = next(iter(output.consumers()), constant.producer() or cast)
        if waivers.ignores("constant-type", node):
            changes = {}
        yield from (_finding(node, constant, *change, mendable=mendable) for change in changes)
        if not (changes and mendable):
            idle.append((cast, constant))
    for cast, constant in idle:
        bypass(cast, cast.inputs[0] or constant)


def _cast_tensors(model: ir.Model, waivers: Waivers) -> Iterator[Finding]:
    """A constant too large for a literal may be a weight, so it is cast only if no digit is lost."""
    types = model_types(model)
    for node, _, opset, names in places(model):
        if waivers.ignores("constant-type", node):
            continue
        for position, constant, tensor, needed in _misfits(node, opset, types):
            exact = _casts_exactly(tensor, needed)
            yield _finding(node, constant, tensor.dtype, needed, mendable=exact)
            if exact:
                build = Builder(names, constant.name)
                node.replace_input_with(position, build.cast(constant, needed))
                node.prepend(build.nodes)
                types = model_types(model)


def _casts_exactly(tensor: ir.TensorProtocol, dtype: ir.DataType) -> bool:
    if (array := read(tensor)) is None or not {dtype, tensor.dtype} <= NUMBERS:
        return False
    with np.errstate(invalid="ignore"):
        cast = converted(array, dtype)
        return bool(((cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))).all())


def _misfits(
    node: ir.Node, opset: int, types: Types
) -> Iterator[tuple[int, ir.Value, ir.TensorProtocol, ir.DataType]]:
    if (schema := schemas.schema_of(node, opset)) is None:
        return
    operands = list(zip(node.inputs, schemas.parameters(node.inputs, schema.inputs), strict=True))
    needed = {p: types[v] for v, p in operands if p and v and v in types and repeated_constant(v) is None}
    for position, (value, parameter) in enumerate(operands):
        if value is not None and parameter in needed and as_literal(value) is None:
            tensor = repeated_constant(value)
            if tensor is not None and tensor.dtype != needed[parameter]:
                yield position, value, tensor, needed[parameter]


def _finding(
    node: ir.Node, constant: ir.Value, given: ir.DataType, needed: ir.DataType, *, mendable: bool
) -> Finding:
    reason = f"the constant {constant.name!r} is {type_name(given)} where {type_name(needed)} is needed"
    loss = "" if mendable else ", and a cast may change its values"
    return finding("constant-type", node, reason + loss, costs.casts(1) if mendable else None)
