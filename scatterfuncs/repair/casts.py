"""Integers that are cast to one float type and then meet another, as a half-precision converter leaves them."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis import schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.analysis.model_types import model_types, places
from scatterfuncs.graph.editing import Replacement
from scatterfuncs.graph.walking import made_by, reachable
from scatterfuncs.passes.constants import FLOATS, type_name
from scatterfuncs.repair import costs
from scatterfuncs.repair.findings import Finding, Waivers, finding


def reconcile_casts(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """Run each such node in the wider type, since a count may overflow the narrower, and cast its result back."""
    findings, types = [], model_types(model)
    for node, _, opset, names in places(model):
        schema = schemas.schema_of(node, opset)
        if schema is None or waivers.ignores("mixed-types", node):
            continue
        inputs = list(schemas.parameters(node.inputs, schema.inputs))
        for parameter in filter(None, dict.fromkeys(inputs)):
            operands = [v for v, p in zip(node.inputs, inputs, strict=True) if v and p == parameter]
            if (conflict := _conflict(operands, types)) is None:
                continue
            count, needed = conflict
            wide = ir.DataType.DOUBLE if ir.DataType.DOUBLE in (types[count], needed) else ir.DataType.FLOAT
            build = Replacement(node, names, {})
            results = build.again(
                *(build.cast(v, wide) if v in operands and types[v] != wide else v for v in node.inputs)
            )
            outputs = schemas.parameters(node.outputs, schema.outputs)
            results = [
                build.cast(value, needed) if p == parameter and wide != needed else value
                for value, p in zip(results, outputs, strict=True)
            ]
            reason = f"{count.name!r} was cast to {type_name(types[count])}, and meets {type_name(needed)}"
            findings.append(finding("mixed-types", node, reason, costs.casts(len(build.nodes) - 1)))
            build.commit(results)
            types = model_types(model)
            break
    return findings


def _conflict(operands: list[ir.Value], types: Types) -> tuple[ir.Value, ir.DataType] | None:
    """An operand that is made of cast integers alone, and the other type that the model's own tensors have."""
    found = {types.get(value) for value in operands}
    if len(found) != 2 or not found <= FLOATS:
        return None
    sources = {value: _sources(value, types) for value in operands}
    needed = {types[value] for value in operands if "tensor" in sources[value]}
    counts = [value for value in operands if "integer" in sources[value] and types[value] not in needed]
    return (counts[0], needed.pop()) if counts and len(needed) == 1 else None


def _sources(value: ir.Value, types: Types) -> set[str]:
    """Whether a float tensor comes from a cast "integer", from some other "tensor", or from both."""

    def floats_before(each: ir.Value) -> list[ir.Value]:
        node = each.producer()
        return [v for v in (node.inputs if node else ()) if v and types.get(v) in FLOATS]

    roots = (v for v in reachable([value], floats_before) if not floats_before(v))
    return {"integer" if made_by(v, "Cast") else "tensor" for v in roots if constant_tensor(v) is None}
