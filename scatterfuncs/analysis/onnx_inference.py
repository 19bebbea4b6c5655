"""ONNX's own shape inference, for one node at a time."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.analysis.schemas import admitted, parameters
from scatterfuncs.analysis.sizes import Size, Sizes, unknown

_Dims = tuple[int | str, ...] | None
_Operand = tuple[ir.DataType, _Dims, bytes | None] | None


def onnx_shapes(
    schema: onnx.defs.OpSchema,
    opset: int,
    inputs: Sequence[Fact | None],
    attributes: Mapping[str, ir.Attr],
    outputs: int,
) -> list[Sizes | None]:
    """The shape of each output. Nothing is known of the results of a node that ONNX refuses."""
    names: dict[Size, str] = {}

    def dim(size: Size) -> int | str:
        return size if isinstance(size, int) else names.setdefault(size, str(len(names)))

    def operand(fact: Fact, parameter: str | None) -> _Operand:
        dims = None if fact.shape is None else tuple(map(dim, fact.shape))
        # Export casts a type that the operator does not admit, which changes no shape.
        allowed, array, data = admitted(schema, parameter or ""), fact.array, None
        dtype = fact.dtype if fact.dtype in allowed or not allowed else min(allowed)
        if array is not None and array.size <= SMALL and dtype == fact.dtype:
            data = onnx.numpy_helper.from_array(array).SerializeToString()
        return dtype or ir.DataType.FLOAT, dims, data

    node = onnx.NodeProto(op_type=schema.name, output=[f"out{i}" for i in range(outputs)])
    for name, attribute in attributes.items():
        node.attribute.append(ir.serde.serialize_attribute(attribute))
        node.attribute[-1].name = name
    typed = zip(inputs, parameters(inputs, schema.inputs), strict=True)
    inferred = _infer(schema, opset, node.SerializeToString(), tuple(x and operand(x, p) for x, p in typed))
    sizes = {name: size for size, name in names.items()}
    return [
        None if dims is None else tuple(d if isinstance(d, int) else sizes.get(d) or unknown() for d in dims)
        for dims in inferred
    ]


@functools.lru_cache(4096)
def _infer(
    schema: onnx.defs.OpSchema, opset: int, encoded: bytes, operands: tuple[_Operand, ...]
) -> list[_Dims]:
    node, types, data = onnx.NodeProto.FromString(encoded), {}, {}
    for position, operand in enumerate(operands):
        node.input.append(name := f"in{position}" if operand else "")
        if operand:
            types[name] = onnx.helper.make_tensor_type_proto(operand[0], operand[1])
            if operand[2] is not None:
                data[name] = onnx.TensorProto.FromString(operand[2])
    try:
        imports = [onnx.helper.make_opsetid("", opset)]
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        inferred = {}
    results = [inferred.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    return [
        tuple(d.dim_value if d.HasField("dim_value") else d.dim_param for d in t.shape.dim)
        if t.HasField("shape")
        else None
        for t in results
    ]
