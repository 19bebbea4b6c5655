"""Calls of ONNX operators and functions in a user's script. They keep ONNX's meaning: operands that share a type
variable must have one type, and only literals, Python numbers and small constant arrays follow the others.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
from onnxscript.values import Op

from scatterfuncs.analysis.schemas import operator_types
from scatterfuncs.graph import marks
from scatterfuncs.graph.nodes import call_bindings
from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import cast_like, emit
from scatterfuncs.numpy.entries.views import OpenShape
from scatterfuncs.numpy.promotion import asarray, convert, stays_pending
from scatterfuncs.passes.constants import FLOATS, MAX_LITERAL_SIZE, type_name
from scatterfuncs.passes.type_groups import ANY_TYPE
from scatterfuncs.scripting.literals import is_literal, kind_of, literal_array
from scatterfuncs.scripting.tracing import Operand, PendingCast, current

_INT64, _DOUBLE = ir.DataType.INT64, ir.DataType.DOUBLE


@dataclasses.dataclass
class _Group:
    """The positions of the inputs and outputs that share a type, and the types that are allowed."""

    inputs: list[int]
    outputs: list[int]
    allowed: frozenset[ir.DataType]


def apply_operator(
    callee: Op, inputs: Sequence[Any], attributes: Mapping[str, ir.Attr], count: int
) -> list[Array]:
    tracer, given = current(), [_as_input(x) for x in inputs]
    operands: list[Operand] = [None if x is None or x.pending else x.value for x in given]
    kinds: dict[int, dict[str, bool]] = {}
    for group in _groups(callee, given, attributes, count):
        members = {slot: x for slot in group.inputs if (x := given[slot]) is not None}
        if members:
            typed, kind = _unify(callee.name, members, group.allowed)
            kinds |= dict.fromkeys(group.outputs, kind)
            for slot, operand in typed.items():
                operands[slot] = operand
    if isinstance(callee, onnxscript.OnnxFunction) and (check := callee.function_ir.meta.get(marks.CHECK)):
        try:
            check([x.fact if isinstance(x, PendingCast) else tracer.shapes[x] for x in operands])
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the call of {marks.template_of(callee.function_ir)}: {error}") from None
    if not callee.opset.domain and callee.name in ("Shape", "Size"):
        kinds = {0: {"weak": True}}
    values = tracer.node(callee, operands, attributes, count)
    if not callee.opset.domain and callee.name == "Constant" and attributes.keys() & _NUMBER_ATTRIBUTES:
        kinds = {0: {"pending": True}}
    return [
        _as_pending(v) if kinds.get(i, {}).get("pending") else Array(v, **kinds.get(i, {}))
        for i, v in enumerate(values)
    ]


_NUMBER_ATTRIBUTES = {"value_int", "value_ints", "value_float", "value_floats"}


def _as_pending(value: ir.Value) -> Array:
    """Until it meets a tensor, a value made of literals counts as one of Python's numbers."""
    tracer, fact = current(), current().shapes[value]
    dtype = _DOUBLE if fact.dtype in FLOATS else fact.dtype
    return Array(tracer.define(value, tracer.pending_cast(value, dtype).fact), pending=True)


def _as_input(x: Any) -> Array | None:
    tracer = current()
    if x is None or isinstance(x, Array):
        return x
    if isinstance(x, OpenShape):
        return emit("Shape", x.tensor)
    if is_literal(x):
        return (
            _as_pending(tracer.literal(x))
            if literal_array(x).dtype != np.uint64
            else Array(tracer.literal(x), pending=True)
        )
    if isinstance(x, onnx.TensorProto) or (isinstance(x, str | list | np.ndarray) and _is_text(x)):
        return Array(
            tracer.op("Constant", value=ir.tensor(x if isinstance(x, onnx.TensorProto) else np.array(x)))
        )
    return asarray(x)


def _is_text(x: Any) -> bool:
    return x.dtype.kind in "OSU" if isinstance(x, np.ndarray) else all(isinstance(item, str) for item in x)


def _groups(
    callee: Op, inputs: Sequence[Array | None], attributes: Mapping[str, ir.Attr], count: int
) -> list[_Group]:
    tracer, probe = current(), ir.node(callee.name, [], attributes, domain=callee.opset.domain)
    groups: dict[Any, _Group] = {}
    meetings: Sequence[tuple[Any, Any]] = ()
    if isinstance(callee, onnxscript.OnnxFunction):
        body = tracer.register(callee)
        parameters, meetings = tracer.signatures.of(body, call_bindings(probe, body, None))
        for number, (slots, outputs, rules) in enumerate(parameters):
            only = rules.fixed or rules.declared
            allowed = rules.allowed if only is None else frozenset([only])
            groups[number] = _Group([slot for slot in slots if slot < len(inputs)], list(outputs), allowed)
    elif (operator := operator_types(probe, {probe.domain: callee.opset.version})) is not None:
        for ends, formal_at, positions in (
            ("inputs", operator.input, inputs),
            ("outputs", operator.output, range(count)),
        ):
            for position in range(len(positions)):
                formal = formal_at(position)
                group = groups.setdefault(formal.variable or (ends, position), _Group([], [], formal.allowed))
                getattr(group, ends).append(position)
        meetings = [("T", "T1")] if callee.name == "Pow" and "T1" in groups else []
    else:
        return [_Group([slot], [], ANY_TYPE) for slot in range(len(inputs))]
    for a, b in ((groups[a], groups[b]) for a, b in meetings):
        # These may differ in type, but numbers in one follow the other.
        if any(all(x is None or x.weak for x in (inputs[slot] for slot in group.inputs)) for group in (a, b)):
            b.inputs, b.outputs, a.inputs, a.outputs = a.inputs + b.inputs, a.outputs + b.outputs, [], []
    return list(groups.values())


def _unify(
    name: str, members: Mapping[int, Array], allowed: frozenset[ir.DataType]
) -> tuple[dict[int, Operand], dict[str, bool]]:
    """The operands of one group, and whether its results are weak or have a pending cast."""
    tracer, strong = current(), [x for x in members.values() if not x.weak]
    strong = [x for x in strong if x.known is None or x.known.size > MAX_LITERAL_SIZE] or strong
    if len(dtypes := list(dict.fromkeys(filter(None, (x.fact.dtype for x in strong))))) > 1:
        raise _mixed(name, *dtypes[:2])
    dtype, kind = dtypes[0] if dtypes else None, {}
    if not strong:
        dtype = max((x.fact.dtype or _INT64 for x in members.values()), key=kind_of)
        if dtype not in allowed and allowed:
            dtype = next(
                each for each in (_INT64, _DOUBLE, ir.DataType.FLOAT, *sorted(allowed)) if each in allowed
            )
        # An operator on integers alone, such as BitwiseAnd, cannot follow a float that its result meets.
        is_pending = all(x.pending for x in members.values()) and not allowed.isdisjoint(FLOATS)
        kind = {} if len(allowed) == 1 else {"pending" if is_pending else "weak": True}
    operands: dict[int, Operand] = {}
    for slot, x in members.items():
        follows = strong or all(each.pending for each in members.values())
        if follows and stays_pending(x, dtype.numpy() if dtype else None):
            operands[slot] = tracer.pending_cast(x.value, dtype)
        elif any(x is each for each in strong):
            continue
        elif dtype is None:
            operands[slot] = cast_like(x, strong[0]).value
        elif kind_of(x.fact.dtype or dtype) > kind_of(dtype):
            raise _mixed(name, dtype, x.fact.dtype or dtype)
        else:
            operands[slot] = convert(x, dtype.numpy()).value
    return operands, kind


def _mixed(name: str, a: ir.DataType, b: ir.DataType) -> TypeError:
    return TypeError(
        f"the operands of {name.partition('__')[0]} must have one element type; got {type_name(a)} and "
        f"{type_name(b)}. Convert one with .astype"
    )
