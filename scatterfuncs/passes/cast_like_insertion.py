"""Rewrite literal operands into CastLike form."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.model_types import types_by_call
from scatterfuncs.graph.call_graph import callees_first
from scatterfuncs.graph.editing import describe
from scatterfuncs.passes.check import check_literals
from scatterfuncs.passes.constants import loses_digits, type_name
from scatterfuncs.passes.promotion import CAST_LIKE_OPSET, Edit, Promotion
from scatterfuncs.passes.sizes import mistyped_sizes
from scatterfuncs.passes.type_groups import Signatures


@dataclasses.dataclass(frozen=True)
class InsertedCast:
    """One Cast or CastLike node that the pass added.

    Attributes:
        op_type: "CastLike", or "Cast" below opset 15.
        value: The name of the constant, or of the value made of constants, that is cast.
        place: What reads the result, in words.
        source_type: The type before the cast.
        target_types: The types after it. Empty if unknown; several in a function that is called with several.
        loses_digits: Whether one of `target_types` cannot hold one of the constants exactly.

    Example:
        >>> import onnx_ir as ir
        >>> model = ir.from_onnx_text('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float16 x) => (float16 y) { half = Constant<value_float = 0.5>() y = Mul(x, half) }''')
        >>> print(*sf.passes.InsertCastLikePass()(model).casts)
        'half' is cast from float32 to float16 for the Mul node that makes 'y'
    """

    op_type: str
    value: str
    place: str
    source_type: ir.DataType
    target_types: tuple[ir.DataType, ...]
    loses_digits: bool

    def __str__(self) -> str:
        target = " or ".join(map(type_name, self.target_types)) or "the type that it meets"
        loss = ", which loses digits" if self.loses_digits else ""
        return f"{self.value!r} is cast from {type_name(self.source_type)} to {target} for {self.place}{loss}"


@dataclasses.dataclass
class InsertCastLikeResult(ir.passes.PassResult):
    """What `InsertCastLikePass` did, and what it could not do.

    Attributes:
        model: The model, which was changed in place.
        modified: Whether anything changed.
        casts: An `InsertedCast` for each node that was added.
        unresolved: A sentence for each constant that stays as it is because the type that it meets is unknown.

    Example:
        >>> import onnx_ir as ir
        >>> model = ir.from_onnx_text('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float16 x) => (float16 y) { half = Constant<value_float = 0.5>() y = Mul(x, half) }''')
        >>> result = sf.passes.InsertCastLikePass()(model)
        >>> result.modified, len(result.casts), result.unresolved
        (True, 1, ())
    """

    casts: tuple[InsertedCast, ...] = ()
    unresolved: tuple[str, ...] = ()


class InsertCastLikePass(ir.passes.InPlacePass):
    """Give each literal the element type of what it meets, in the main graph, subgraphs and functions.

    - A literal is a Constant node of at most 64 elements, or a one-element initializer that is no input.
    - One that shares a type variable with other operands becomes `CastLike(literal, the first of them)`,
      once for each use. It stays as it is where the operand has its type whatever the inputs' types are,
      and where it is an index, an axis or a shape of a valid node.
    - A value made of literals alone follows what it meets, as do branch results, loop starts and arguments
      of functions: the cast goes on the literals if it can, else on the value.
    - Arithmetic on literals is never moved to a narrower type: its result is cast. So is a size or a loop
      counter that meets another type than int64.
    - The lowest or highest finite float becomes that of a narrower type that it meets, not an infinity.
    - Below opset 15, Cast serves where the type is known.

    Every cast does nothing in a valid model, and a second run changes nothing.

    Example:
        >>> import onnx_ir as ir
        >>> model = ir.from_onnx_text('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float16 x) => (float16 y) { half = Constant<value_float = 0.5>() y = Mul(x, half) }''')
        >>> result = sf.passes.InsertCastLikePass()(model)  # changes the model in place
        >>> [node.op_type for node in result.model.graph]
        ['Constant', 'CastLike', 'Mul']
    """

    def call(self, model: ir.Model) -> InsertCastLikeResult:
        signatures = Signatures(model.functions)
        owners: list[ir.Function | ir.Graph] = [
            *callees_first(model.functions.values(), model.functions),
            model.graph,
        ]
        edits = {}
        for owner in owners:
            sizes = mistyped_sizes(owner, model.functions)
            edits[owner] = Promotion(
                owner, owner.opset_imports, signatures, scripted=False, sizes=sizes
            ).run()
        calls = types_by_call(model, unused=False) if any(map(edits.get, model.functions.values())) else {}
        casts, unresolved = [], []
        for owner, owner_edits in edits.items():
            for edit in owner_edits:
                if edit.cast is not None:
                    casts.append(_report(edit, edit.cast, owner, calls.get(owner, [])))
                else:
                    unresolved.append(
                        f"{edit.use.value.name!r} stays {type_name(edit.source_type)} for "
                        f"{_place(edit, owner)}: the type that it meets is unknown, and CastLike needs "
                        f"opset {CAST_LIKE_OPSET} and a value of that type in scope"
                    )
        return InsertCastLikeResult(model, bool(casts), tuple(casts), tuple(unresolved))


def _report(
    edit: Edit, cast: ir.Node, owner: ir.Graph | ir.Function, calls: Sequence[Mapping[ir.Value, ir.DataType]]
) -> InsertedCast:
    seen = [types.get(cast.outputs[0]) for types in calls] or [edit.target_type]
    targets = tuple(dict.fromkeys(filter(None, seen)))
    lossy = any(
        literal.array is not None and loses_digits(literal.array, target)
        for target in targets
        if target != edit.source_type
        for literal in edit.literals
    )
    name = edit.use.value.name or ""
    return InsertedCast(cast.op_type, name, _place(edit, owner), edit.source_type, targets, lossy)


def _place(edit: Edit, owner: ir.Graph | ir.Function) -> str:
    reader = edit.use.owner
    place = describe(reader) if isinstance(reader, ir.Node) else f"output {edit.use.slot} of {reader.name!r}"
    return f"{place} in function {owner.name!r}" if isinstance(owner, ir.Function) else place


def promote_literals(function: ir.Function, signatures: Signatures) -> None:
    """Give each literal of a newly scripted function the type of what it meets, in place.

    `signatures` knows all that it calls, already promoted; they are not modified.

    Raises:
        LiteralError: if a literal meets an integer type, known by now, that cannot hold it.
    """
    Promotion(function, function.opset_imports, signatures, scripted=True).run()
    types = infer_element_types(
        function, opset_imports=function.opset_imports, functions=signatures.functions
    )
    check_literals(function, types)
