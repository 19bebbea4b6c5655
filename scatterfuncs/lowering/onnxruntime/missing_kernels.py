"""Wrap in casts the nodes that the opset or onnxruntime cannot run in their element type."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis import kernel_support, schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import TypedPass, mark_settled, places
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import Builder, Names, Replacement
from scatterfuncs.lowering.onnxruntime.int64_order import order_int64_by_less
from scatterfuncs.opsets.adapters import FLOORED_FLOAT_MOD_OPSET, truncate_float_mod
from scatterfuncs.opsets.substitute_types import Carrier, carriers
from scatterfuncs.runtime.installed import orders_int64

_BFLOAT16_CONTROL_FLOW_OPSET = 16
# onnxruntime sums integers as doubles. Digits of this size stay exact over 2**31 elements.
_DIGIT_BITS = 22


class CastForMissingKernelsPass(TypedPass):
    """Make every node valid at its opset and runnable on onnxruntime's CPU provider, keeping its values.

    - A node whose type has no kernel, or is not admitted by the schema, runs in a wider type between casts.
      uint64 runs as int64, with the sign bit flipped where order matters; bool runs as an integer.
    - Indices of any integer type become int32 or int64.
    - ReduceSum on uint32 and uint64 is taken digit by digit, so that it is exact and wraps.
    - If, Loop and Scan carry bfloat16 as float32 below opset 16.
    - Floor, Ceil and Round on integers become Identity.
    - Mod with fmod=0 on floats, invalid below opset 28, gets fmod=1.
    - If the installed onnxruntime takes the Max or Min of large int64 wrongly, they are made of Less and Where.

    A node that could only run in a narrower type, such as Erf on float64, is left alone. Functions must be
    specialised first: nothing is done where a type is not known. Without `installed`, the result suits every
    supported release's kernels, and does not depend on the installed one.
    """

    def __init__(self, *, installed: bool = True) -> None:
        super().__init__()
        self._installed = installed

    def edit(self, model: ir.Model, types: Types) -> bool:
        modified = False
        for node, scope, opset, names in places(model):
            schema = schemas.schema_of(node, opset)
            if schema is None or marks.IGNORED in node.meta:
                continue
            if opset < FLOORED_FLOAT_MOD_OPSET:
                modified |= truncate_float_mod(node, types)
            replacement = Replacement(node, names, types)
            outputs = _legalize(replacement, schema, types, opset, self._installed)
            if outputs is not None:
                replacement.commit(outputs)
                mark_settled(scope, types)
                modified = True
        return (self._installed and not orders_int64() and order_int64_by_less(model)) or modified


def _legalize(
    build: Replacement, schema: onnx.defs.OpSchema, types: Types, opset: int, installed: bool
) -> list[ir.Value] | None:
    node = build.node
    if node.op_type in ("If", "Loop", "Scan"):
        return _carry_bfloat16(build, types) if opset < _BFLOAT16_CONTROL_FLOW_OPSET else None
    binding = schemas.bind(node, schema, types)
    if kernel_support.runs(node, schema, binding, installed=installed):
        return None
    dtype = binding.get("T", DataType.UNDEFINED)
    if node.op_type in ("Floor", "Ceil", "Round") and (dtype.is_integer() or dtype == DataType.BOOL):
        return list(build.again(*node.inputs, op_type="Identity"))
    if node.op_type == "ReduceSum" and dtype in (DataType.UINT32, DataType.UINT64):
        return [_sum_by_digits(build, dtype)]
    chosen = choose_carriers(node, schema, binding, installed=installed)
    return None if chosen is None else _wrap(build, schema, chosen)


def choose_carriers(
    node: ir.Node, schema: onnx.defs.OpSchema, binding: schemas.Binding, *, installed: bool = True
) -> dict[str, Carrier] | None:
    """For each type parameter, a type that holds its values and in which the node runs."""
    choices = [
        carriers(node.op_type, dtype, schemas.admitted(schema, parameter))
        for parameter, dtype in binding.items()
    ]
    for choice in itertools.product(*choices):
        chosen = dict(zip(binding, choice, strict=True))
        dtypes = {parameter: carrier.dtype for parameter, carrier in chosen.items()}
        if kernel_support.runs(node, schema, dtypes, installed=installed):
            return chosen
    return None


def _wrap(
    build: Replacement, schema: onnx.defs.OpSchema, chosen: Mapping[str, Carrier]
) -> list[ir.Value] | None:
    node = build.node
    input_parameters = list(schemas.parameters(node.inputs, schema.inputs))
    output_carriers = [chosen.get(p or "") for p in schemas.parameters(node.outputs, schema.outputs)]
    changes: dict[str, object] = {}
    # Where no input decides the result's type, an attribute does.
    if (result := output_carriers[0]) is not None and schema.outputs[0].type_str not in input_parameters:
        if "dtype" in schema.attributes:
            changes["dtype"] = int(result.dtype)
        elif result.dtype != result.original:
            fill = node.attributes.get("value")
            if node.op_type != "ConstantOfShape" or fill is None or fill.is_ref():
                return None
            changes["value"] = ir.tensor(fill.as_tensor().numpy().astype(result.dtype.numpy()))
    inputs = [
        chosen[parameter].encode(build, value) if value and parameter and parameter in chosen else value
        for value, parameter in zip(node.inputs, input_parameters, strict=True)
    ]
    outputs = list(build.again(*inputs, **changes))  # type: ignore[arg-type]
    if node.op_type in ("ReduceMax", "ReduceMin") and chosen["T"].original == DataType.INT16:
        # The extreme of no elements is the carrier's limit, which a cast would wrap.
        limits = np.iinfo(np.int16)
        bounds = [build.constant(limit, chosen["T"].dtype) for limit in (limits.min, limits.max)]
        outputs = [build.op("Clip", outputs[0], *bounds)]
    return [
        carrier.decode(build, value) if carrier is not None and value.name else value
        for value, carrier in zip(outputs, output_carriers, strict=True)
    ]


def _sum_by_digits(build: Replacement, dtype: DataType) -> ir.Value:
    node = build.node
    data, *axes = node.inputs
    assert data is not None
    data = build.cast(data, DataType.UINT64)
    base = build.constant(2**_DIGIT_BITS, DataType.UINT64)
    total = None
    for shift in range(0, dtype.bitwidth, _DIGIT_BITS):
        shifted = build.op("BitShift", data, build.constant(shift, DataType.UINT64), direction="RIGHT")
        digit = build.cast(build.op("Mod", shifted, base), DataType.INT64)
        part = build.op(
            "Mul", build.op("ReduceSum", digit, *axes, **node.attributes), build.constant(2**shift)
        )
        total = part if total is None else build.op("Add", total, part)
    assert total is not None
    return build.cast(total, dtype)


def _carry_bfloat16(build: Replacement, types: Types) -> list[ir.Value] | None:
    node = build.node
    if DataType.BFLOAT16 not in {types.get(value) for value in (*node.inputs, *node.outputs) if value}:
        return None
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            _widen_boundary(attribute.as_graph(), build.names, types)

    def convert(value: ir.Value | None, like: ir.Value | None, dtype: DataType) -> ir.Value | None:
        return build.cast(value, dtype) if value and like and types.get(like) == DataType.BFLOAT16 else value

    outputs = build.again(*(convert(value, value, DataType.FLOAT) for value in node.inputs))
    return [
        convert(new, old, DataType.BFLOAT16) or new for old, new in zip(node.outputs, outputs, strict=True)
    ]


def _widen_boundary(graph: ir.Graph, names: Names, types: Types) -> None:
    """Make a subgraph take and give float32 in place of bfloat16."""
    single = ir.TensorType(DataType.FLOAT)
    for position, value in enumerate(list(graph.outputs)):
        if types.get(value) == DataType.BFLOAT16:
            build = Builder(names, value.name)
            wide = build.cast(value, DataType.FLOAT)
            wide.type, wide.shape = single, value.shape
            graph.extend(build.nodes)
            graph.outputs[position] = wide
    for position, value in enumerate(list(graph.inputs)):
        if types.get(value) == DataType.BFLOAT16:
            build = Builder(names, value.name)
            wide = ir.Value(name=names.fresh(f"{value.name}_float"), type=single, shape=value.shape)
            narrow = build.cast(wide, DataType.BFLOAT16)
            value.replace_all_uses_with(narrow)
            graph.inputs[position] = wide
            graph.insert_before(graph[0], build.nodes)
            types[narrow] = DataType.BFLOAT16
