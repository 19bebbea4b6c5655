"""onnxruntime's Where turns a -0.0 in its first choice into 0.0. The two are equal, until something divides by them.

So only a Where that leads to a divisor or to the base of a power is mended, and all others stay one node.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import Array, constant_tensor, lacks_negative_zero, read
from scatterfuncs.analysis.model_types import mark_settled, places
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.editing import Replacement
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by, reachable, skip_back

_READ_THE_SIGN = {"Div": 1, "Pow": 0, "Reciprocal": 0}
_KEEP_THE_SIGN = (
    *("Cast", "CastLike", "Div", "Identity", "Mul", "Neg", "Sqrt", "Where"),
    *("Concat", "Gather", "GatherElements", "GatherND", "Slice"),
    *("Expand", "Reshape", "Squeeze", "Transpose", "Unsqueeze"),
)


def keep_signs_of_divisors(model: ir.Model, types: Types) -> None:
    readers = (
        node for node in all_nodes(model) if is_operator(node, *_READ_THE_SIGN) and not _is_rising_power(node)
    )
    signed = reachable((node.inputs[_READ_THE_SIGN[node.op_type]] for node in readers), _sources)
    for node, scope, _, names in places(model):
        if (
            not is_operator(node, "Where")
            or node.outputs[0] not in signed
            or lacks_negative_zero(_numbers(node.inputs[1]))
        ):
            continue
        dtype, (condition, first, second) = types.get(node.outputs[0]), node.inputs
        if (
            dtype not in (ir.DataType.FLOAT, ir.DataType.DOUBLE)
            or getattr(scope, "domain", "") == marks.DOMAIN
        ):
            continue
        # Each tensor becomes a second choice. The optimiser would fuse a Not, and swap the choices back.
        build = Replacement(node, names, types)
        otherwise = build.op("Equal", condition, build.constant(False, ir.DataType.BOOL))
        one = build.constant(1, dtype)
        factors = build.op("Where", otherwise, one, first), build.op("Where", condition, one, second)
        build.commit([build.op("Mul", *factors)])
        mark_settled(scope, types)


def _sources(value: ir.Value) -> Sequence[ir.Value | None]:
    maker = made_by(value, *_KEEP_THE_SIGN)
    return () if maker is None else maker.inputs[:1] if maker.op_type == "CastLike" else maker.inputs


def _numbers(value: ir.Value | None) -> Array | None:
    tensor = constant_tensor(value and skip_back(value, "Cast", "CastLike"))
    return None if tensor is None else read(tensor)


def _is_rising_power(node: ir.Node) -> bool:
    return (
        node.op_type == "Pow"
        and (exponent := _numbers(node.inputs[1])) is not None
        and bool((exponent >= 0).all())
    )
