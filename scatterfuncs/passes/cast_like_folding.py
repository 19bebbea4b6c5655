"""Remove CastLike, for back ends that lack it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import agreed_types, types_by_call
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import bypass, describe, turn_into
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes.check import PROMOTED, check_literals
from scatterfuncs.passes.constants import NUMBERS, Array, as_literal, converted, holds, numbers_of


@dataclasses.dataclass
class FoldCastLikeResult(ir.passes.PassResult):
    """What `FoldCastLikePass` did, and what it could not do.

    Attributes:
        model: The model, which was changed in place.
        modified: Whether anything changed.
        folded: How many CastLike nodes are gone.
        unresolved: A sentence for each CastLike that stays because its type is unknown.

    Example:
        >>> import onnx_ir as ir
        >>> model = ir.from_onnx_text('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float x, double like) => (double y) { y = CastLike(x, like) }''')
        >>> result = sf.passes.FoldCastLikePass()(model)
        >>> result.folded, result.unresolved
        (1, ())
    """

    folded: int = 0
    unresolved: tuple[str, ...] = ()


class FoldCastLikePass(ir.passes.InPlacePass):
    """Replace each CastLike whose type is known; the inverse of `InsertCastLikePass`.

    - One that changes no type is removed.
    - One of a literal becomes a Constant of the new type.
    - Any other becomes a Cast.
    - A function in which a CastLike gives different types in different calls is inlined first.

    Raises:
        LiteralError: if a script's literal meets an integer type that cannot hold it.

    Example:
        >>> import onnx_ir as ir
        >>> model = ir.from_onnx_text('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float x, double like) => (double y) { y = CastLike(x, like) }''')
        >>> result = sf.passes.FoldCastLikePass()(model)  # changes the model in place
        >>> [node.op_type for node in result.model.graph]
        ['Cast']
    """

    def call(self, model: ir.Model) -> FoldCastLikeResult:
        bodies = types_by_call(model)
        while generic := {body for body, calls in bodies.items() if _has_several_targets(body, calls)}:
            InlinePass(criteria=generic.__contains__)(model)
            bodies = types_by_call(model)
        for body, calls in bodies.items():
            for types in calls:
                check_literals(body, types)
        folded, unresolved, spare = 0, [], []
        for body, calls in bodies.items():
            types = agreed_types(calls)
            for node in _cast_likes(body):
                if node.outputs[0] in types:
                    spare += _fold(node, types)
                    folded += 1
                else:
                    where = f" in function {body.name!r}" if isinstance(body, ir.Function) else ""
                    unresolved.append(f"{describe(node)}{where} stays: the type that it casts to is unknown")
        remove_unused(spare)
        return FoldCastLikeResult(model, folded > 0, folded, tuple(unresolved))


def _cast_likes(body: ir.Graph | ir.Function) -> list[ir.Node]:
    return [node for node in body.all_nodes() if is_operator(node, "CastLike")]


def _has_several_targets(body: ir.Graph | ir.Function, calls: Sequence[Types]) -> bool:
    return len(calls) > 1 and any(
        len({types.get(node.outputs[0]) for types in calls}) > 1 for node in _cast_likes(body)
    )


def _fold(node: ir.Node, types: Types) -> list[ir.Value]:
    """Rewrite the node in place. Returns the values that this may have left unused."""
    source, result = node.inputs[0], node.outputs[0]
    assert source is not None
    literal, dtype = as_literal(source), types[result]
    is_idle = types.get(source) == dtype
    is_known = literal is not None and literal.array is not None and _cast_is_defined(literal.array, dtype)
    node.metadata_props.pop(PROMOTED, None)
    if is_idle and not (is_known and result.is_graph_output()):
        bypass(node, source)
    elif is_known and literal is not None and literal.array is not None:
        turn_into(node, "Constant", value=ir.Tensor(converted(literal.array, dtype)))
        return [source]
    else:
        turn_into(node, "Cast", source, **node.attributes, to=int(dtype))
    return []


def _cast_is_defined(array: Array, dtype: ir.DataType) -> bool:
    """ONNX leaves open what a float gives in an integer type that is too small for it."""
    if dtype not in NUMBERS:
        return False
    if array.dtype.kind in "biu" or not dtype.is_integer():
        return True
    return all(math.isfinite(number) and holds(dtype, math.trunc(number)) for number in numbers_of(array))
