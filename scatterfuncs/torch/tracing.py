"""What the traced model says of a value: how large it can be, and which scatters have it as their index."""

from __future__ import annotations

import math
import traceback
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.shapes import RANDOM
from scatterfuncs.graph.nodes import subgraphs
from scatterfuncs.lowering.onnxruntime.sorted_rows import may_pay

_SCATTERS = ("aten.scatter", "aten.index_add", "aten.index_reduce")


def traced(value: Any) -> Any:
    """The fake tensor from which the exporter took the type of `value`; None if a translation made the value."""
    node = (value.producer() or value).meta.get("node")
    tensor = None if node is None else node.meta["val"]
    return tensor[value.index()] if isinstance(tensor, Sequence) else tensor


def sparse_buffer(value: Any) -> Any:
    """The real tensor behind `value` if that is a sparse buffer or constant of the model; otherwise None."""
    fake = traced(value) if value.producer() is None else None
    if fake is None or "sparse" not in str(fake.layout):
        return None
    # The exporter gives initializers their tensors only after every node has been translated.
    frames = (frame.f_locals for frame, _ in traceback.walk_stack(None))
    program = next(variables["exported_program"] for variables in frames if "exported_program" in variables)
    signature = program.graph_signature
    name = (signature.inputs_to_buffers | signature.inputs_to_lifted_tensor_constants).get(value.name)
    return (dict(program.named_buffers()) | program.constants).get(name)


def stays_small(updates: Any) -> bool:
    """Whether `updates` has a size that is not fixed, but has a limit below which sorting never pays.

    A mask selects no more rows than it has, and a user's `Dim` may have a `max`.
    """
    if updates.shape is None or updates.shape.is_static() or (tensor := traced(updates)) is None:
        return False
    limits = [
        n if isinstance(n, int) else n.node.shape_env.bound_sympy(n.node.expr).upper for n in tensor.shape
    ]
    return all(isinstance(n, int) or n.is_Integer for n in limits) and not may_pay(
        math.prod(map(int, limits)), 1, 0
    )


def may_share(index: Any) -> bool:
    """Whether more than one scatter of rows takes integers that are computed from those that `index` comes from."""
    if (start := (index.producer() or index).meta.get("node")) is None:
        return True
    pending, seen, scatters = [start], {start}, set()
    for node in pending:
        scatters |= {
            user
            for user in node.users
            if str(user.target).startswith(_SCATTERS) and user.meta["val"].dim() > 1
        }
        for other in {*node.users, *node.all_input_nodes} - seen - scatters:
            seen.add(other)
            result = other.meta.get("val")
            if isinstance(result, Sequence) or "int" in str(getattr(result, "dtype", "")):
                pending.append(other)
    return len(scatters) > 1


def are_equal(first: ir.Value, second: ir.Value) -> bool:
    """Whether both are computed alike from the same values: each layer makes its index anew from `edge_index`."""
    pending, seen = [(first, second)], set()
    for a, b in pending:
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        if (step := _step(a)) is None or step != _step(b):
            return False
        pending += zip(a.producer().inputs, b.producer().inputs, strict=True)  # type: ignore[arg-type, union-attr]
    return True


def _step(value: ir.Value | None) -> object:
    """How `value` follows from its producer's inputs; None if they may not settle it."""
    if value is None or (node := value.producer()) is None or node.domain or node.op_type.startswith(RANDOM):
        return None
    if any(True for _ in subgraphs(node)):
        return None
    attributes = {name: ir.serde.serialize_attribute(each) for name, each in node.attributes.items()}
    return node.op_type, len(node.inputs), len(node.outputs), value.index(), attributes
