"""Write what onnxruntime's optimiser would change in a form that it leaves alone.

| Its rewrite | What goes wrong | The safe form |
|---|---|---|
| A Gather by a Range becomes a Slice | Negative and too large bounds | A barrier after the Range |
| Adding 0 and scaling by 1 are deleted | It rounds a float64 to decide, and -0.0 stays | Sum; a negated factor |
| `1 / x * y` becomes `y / x` | Integers, and overflow | A negated numerator |
| A factor moves into a MatMul | Overflow | A barrier, if the factor is extreme |
| A Transpose moves into a MatMul | A product with a vector is wrong. Release 1.23 lacks float64 | A barrier |
| A mean and a root become a layer norm | It checks neither exponent nor types | A barrier after the mean |
| A Pad moves into a MaxPool | The zeros no longer count | A barrier |
| A Cast to or from float16 meets one of its own | Nothing is rounded | A barrier |

A barrier is an Unsqueeze and a Squeeze, which copy nothing. The library's own bodies need none of this.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor, read
from scatterfuncs.analysis.model_types import mark_settled, places
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.editing import Builder, Replacement
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import made_by, reachable

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_MAY_VANISH = ("Cast", "CastLike", "Dropout", "Expand", "Identity", "Slice", "Transpose")
_EXACT_IN_FLOAT16 = (DataType.FLOAT16, DataType.BOOL, DataType.INT8, DataType.UINT8)
_EXTREME = 2.0**16


def guard_from_optimiser(model: ir.Model, types: Types, *, fuses_doubles: bool) -> None:
    """With `fuses_doubles`, the runtime is known to multiply transposed float64 matrices."""
    patterns = _Patterns(model, types)
    hidden = {maker for node in all_nodes(model) for maker in patterns.fused_into(node, fuses_doubles)}
    # All is decided before anything is edited, since an edit hides what lies behind it.
    edits = [
        (place, patterns.deleted_operand(place.node), patterns.is_unrounded(place.node))
        for place in places(model)
        if getattr(place.scope, "domain", "") != marks.DOMAIN
    ]
    for (node, scope, _, names), slot, (before, after) in edits:
        if slot is not None or before or after or node in hidden:
            build, operands = Replacement(node, names, types), list(node.inputs)
            operands[0] = _barrier(build, operands[0]) if before else operands[0]
            result = build.again(*operands)[0] if slot is None else _respelled(build, slot)
            build.commit([_barrier(build, result) if after or node in hidden else result])
            mark_settled(scope, types)


def _barrier(build: Builder, value: ir.Value | None) -> ir.Value:
    axes = build.constant([0])
    if made_by(value, "Transpose"):  # which would move through a Squeeze
        return build.op("Gather", build.op("Unsqueeze", value, axes), build.constant(0))
    return build.op("Squeeze", build.op("Unsqueeze", value, axes), axes)


def _respelled(build: Replacement, slot: int) -> ir.Value:
    """The same bits as the node gives, by other operators. `slot` holds its constant."""
    operands = list(build.node.inputs)
    if build.node.op_type != "Add":
        operands[slot] = build.op("Neg", operands[slot])
    if build.node.op_type in ("Add", "Sub"):
        return build.again(*operands, op_type="Sum")[0]
    return build.op("Neg", build.again(*operands)[0])


class _Patterns:
    """The model as the optimiser sees it, with functions inlined and idle nodes gone."""

    def __init__(self, model: ir.Model, types: Types) -> None:
        self._model, self._types = model, types
        self._sources: dict[ir.Value, list[ir.Value | None]] = collections.defaultdict(list)
        self._folded: set[ir.Value | None] = set()
        for node in all_nodes(model):
            pairs: list[Iterable[tuple[ir.Value, ir.Value | None]]] = []
            if (callee := model.functions.get(node.op_identifier())) is not None:
                pairs += [zip(callee.inputs, node.inputs, strict=False)]
                pairs += [zip(node.outputs, callee.outputs, strict=False)]
            elif is_operator(node, "If"):
                pairs += [zip(node.outputs, branch.outputs, strict=False) for branch in subgraphs(node)]
            elif is_operator(node, *_MAY_VANISH):
                pairs += [zip(node.outputs, node.inputs[:1], strict=False)]
            elif is_operator(node, *_NEUTRAL):
                pairs += [[(node.outputs[0], node.inputs[1 - slot])] for slot in self._neutral_slots(node)]
            for value, source in (pair for each in pairs for pair in each):
                self._sources[value].append(source)
            operands = node.inputs[:1] if is_operator(node, "CastLike") else node.inputs
            if operands and all(x in self._folded or constant_tensor(x) is not None for x in operands):
                self._folded.update(node.outputs)

    @functools.cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self._model)

    def _behind(self, *values: ir.Value | None) -> set[ir.Value]:
        return reachable(values, lambda value: self._sources.get(value, ()))

    def _makers(self, values: Iterable[ir.Value | None], *op_types: str) -> list[ir.Node]:
        return [node for value in self._behind(*values) if (node := made_by(value, *op_types))]

    def _numbers(self, value: ir.Value | None) -> list[float]:
        """The single numbers that `value` may be."""
        tensors = [t for t in map(constant_tensor, self._behind(value)) if t is not None and t.size == 1]
        arrays = [read(tensor) for tensor in tensors if tensor.dtype != DataType.STRING]
        return [float(array.real.item()) for array in arrays if array is not None]

    def _neutral_slots(self, node: ir.Node) -> list[int]:
        slots = (0, 1) if node.op_type in ("Add", "Mul") else (1,)
        with np.errstate(over="ignore"):
            return [
                s for s in slots if _NEUTRAL[node.op_type] in np.array(self._numbers(node.inputs[s]), "f4")
            ]

    def deleted_operand(self, node: ir.Node) -> int | None:
        """The position of a constant that matters, and that the optimiser may delete."""
        if not is_operator(node, *_NEUTRAL) or node.outputs[0] in self._folded:
            return None
        dtype = self._types.get(node.outputs[0], DataType.UNDEFINED)
        if node.op_type == "Div" and 1 in self._numbers(node.inputs[0]) and dtype.name[0] != "U":
            return 0 if any(is_operator(user, "Mul") or user.domain for user in node.successors()) else None
        idle = {"Add": "-0.0", "Sub": "0.0"}.get(node.op_type, "1.0")
        for slot in self._neutral_slots(node) if dtype.is_floating_point() else ():
            if set(map(str, self._numbers(node.inputs[slot]))) != {idle}:
                return slot
        for slot in (1, 0)[: 1 + (node.op_type in ("Add", "Mul"))] if dtype == DataType.DOUBLE else ():
            computed = self._makers([node.inputs[slot]], "Div", "Exp", "Mul", "Pow", "Sqrt", "Add", "Sub")
            if any(maker.outputs[0] in self._folded for maker in computed):
                return slot  # its number is not known here
        return None

    def fused_into(self, node: ir.Node, fuses_doubles: bool) -> list[ir.Node]:
        """The nodes that the optimiser would wrongly merge with `node`."""
        if is_operator(node, "Gather"):
            return [
                each for each in self._makers(node.inputs[1:], "Range") if each.outputs[0] not in self._folded
            ]
        if is_operator(node, "MaxPool", "AveragePool"):
            return self._makers(node.inputs, "Pad")
        if is_operator(node, "Sqrt"):
            terms = [x for add in self._makers(node.inputs, "Add") for x in add.inputs]
            return self._makers([*node.inputs, *terms], "ReduceMean")
        if is_operator(node, "MatMul"):
            lacks_kernel = self._types.get(node.outputs[0]) == DataType.DOUBLE and not fuses_doubles
            scales = filter(self._is_extreme, self._makers(node.inputs, "Mul", "Div"))
            transposes = self._transposes(node.inputs if lacks_kernel else node.inputs[:1])
            is_wrong = transposes and (lacks_kernel or self._shapes[node.inputs[1]].rank == 1)
            return [*scales, *(transposes if is_wrong else ())]
        return (
            self._makers(node.inputs, "MatMul")
            if is_operator(node, "Mul", "Div") and self._is_extreme(node)
            else []
        )

    def _transposes(self, factors: Sequence[ir.Value | None]) -> list[ir.Node]:
        """All since the last Gather or MatMul, because the optimiser moves a Transpose through other operators."""

        def operands(value: ir.Value) -> Iterable[ir.Value | None]:
            maker = value.producer()
            return self._sources.get(value) or (
                maker.inputs if maker and not is_operator(maker, "Gather", "MatMul") else ()
            )

        return [node for value in reachable(factors, operands) if (node := made_by(value, "Transpose"))]

    def _is_extreme(self, scale: ir.Node) -> bool:
        return any(
            not 1 / _EXTREME < abs(number) < _EXTREME for x in scale.inputs for number in self._numbers(x)
        )

    def is_unrounded(self, node: ir.Node) -> tuple[bool, bool]:
        """Whether a cast's float16 operand, and whether its float16 result, may be kept in float32."""
        if not is_operator(node, "Cast", "CastLike") or node.outputs[0] in self._folded:
            return False, False
        operand, result = node.inputs[0], node.outputs[0]
        source, to = self._types.get(operand), self._types.get(result)  # type: ignore[arg-type]
        if to == DataType.FLOAT16:
            is_read = any(not is_operator(user, "Unsqueeze") for user in node.successors())
            return False, source not in _EXACT_IN_FLOAT16 and (is_read or self._is_handed_on(result))
        makers = [value.producer() for value in self._behind(operand) if value not in self._sources]
        is_computed = any(maker and not is_operator(maker, "Squeeze", "Constant") for maker in makers)
        return source == DataType.FLOAT16 and is_computed, False

    def _is_handed_on(self, value: ir.Value) -> bool:
        return value.is_graph_output() and any(value in sources for sources in self._sources.values())
