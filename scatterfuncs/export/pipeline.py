"""Turn a linked model with typed inputs into one that a target runs."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from scatterfuncs.analysis.model_types import model_types
from scatterfuncs.export import interface
from scatterfuncs.export.lines import name_by_lines, note_lines
from scatterfuncs.export.weights import lift_captured_arrays
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, bodies, holders_of
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import name_uniquely
from scatterfuncs.graph.linking import complete_imports
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.size import check_size
from scatterfuncs.lowering.calls import Lowering
from scatterfuncs.lowering.empty_products import pad_empty_products
from scatterfuncs.lowering.footprints import leave_footprints, leaves_footprints, merge_repeats
from scatterfuncs.lowering.kernel_calls import call_element_kernels, connect_kernels, name_for_kernels
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from scatterfuncs.lowering.loops.deferred_writes import defer_writes
from scatterfuncs.lowering.loops.in_place import undo_in_place, write_in_place
from scatterfuncs.lowering.onnxruntime.elementary import mend_elementary
from scatterfuncs.lowering.onnxruntime.optimiser import guard_from_optimiser
from scatterfuncs.lowering.onnxruntime.separate_levels import SeparateLevelsPass
from scatterfuncs.lowering.onnxruntime.signed_zeros import keep_signs_of_divisors
from scatterfuncs.lowering.other_runtimes import suit_other_runtimes
from scatterfuncs.lowering.primitives import is_primitive
from scatterfuncs.lowering.shared_sorts import share_sorts
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.lowering.targets import Target
from scatterfuncs.opsets.convert import fitting_ir_version
from scatterfuncs.passes.cast_like_folding import FoldCastLikePass
from scatterfuncs.passes.check import EXPECTED, PROMOTED
from scatterfuncs.runtime.installed import fills_empty_products, fuses_doubles

_CALLS_PER_BATCH = 32


def lower(
    model: ir.Model,
    *,
    target: Target,
    opset: int,
    inline: bool = False,
    declare_outputs: bool = False,
    separate_sorts: bool = False,
    guard: bool = False,
    before_inlining: Callable[[ir.Model], object] | None = None,
) -> ir.Model:
    """Check the variants' arguments, and fit their functions to the types, the shapes, the target and the opset.

    The model is edited in place, and returned. With `separate_sorts`, each sort is a call of its own.
    With `guard`, the model's own nodes are respelled where onnxruntime would change their values.
    `before_inlining` may examine the model while like calls still share one body.
    """
    lowering = Lowering(target, opset, inline=inline)
    legalize = LegalizeTypesPass(opset, installed=target.is_onnxruntime)

    def share(model: ir.Model) -> None:
        if share_sorts(model, lowering, always=separate_sorts):
            legalize(model)  # the bodies that it built

    # Not `ir.passes.Sequential`, which would hide a user's error inside a PassError.
    passes: list[Callable[[ir.Model], object] | None] = [
        check_size,
        undo_in_place,
        note_lines,
        functools.partial(defer_writes, opset=opset) if target.is_onnxruntime else None,
        _pass_defaults,
        SpecialisePass(),
        lowering.lower_calls,
        interface.declare_outputs
        if declare_outputs
        else None,  # before an older opset's Reshape hides shapes
        legalize,
        share,
        None if target.has_cast_like else FoldCastLikePass(),
        before_inlining,
        functools.partial(_guard, target=target) if guard else None,
        functools.partial(_inline, inline=inline, keep_primitives=target.runs_kernels),
        *([call_element_kernels, connect_kernels, write_in_place] if target.runs_kernels else []),
        lift_captured_arrays,
        SeparateLevelsPass(),
        name_for_kernels if target.runs_kernels else None,
        name_by_lines,
        _remove_marks,
        complete_imports,
    ]
    for run in filter(None, passes):
        run(model)
    model.ir_version = fitting_ir_version(model)
    return model


def _guard(model: ir.Model, target: Target) -> None:
    """Any target's model may be opened in onnxruntime."""
    inline_functions(model, is_front_end_function)
    if not (target.is_onnxruntime and fills_empty_products()):
        pad_empty_products(model, only_batches=target.is_onnxruntime)
    types = model_types(model)
    guard_from_optimiser(model, types, fuses_doubles=target.is_onnxruntime and fuses_doubles())
    keep_signs_of_divisors(model, types)
    mend_elementary(model, types)
    if not target.is_onnxruntime:
        suit_other_runtimes(model, model_types(model), loses_nan=target.loses_nan)


def _remove_marks(model: ir.Model) -> None:
    """Literals have been checked and weights named by now, so the marks for that are no longer needed."""
    for node in all_nodes(model):
        for mark in (marks.LITERAL, marks.CAPTURED, marks.WRITE, PROMOTED, EXPECTED):
            node.metadata_props.pop(mark, None)


def is_front_end_function(function: ir.Function) -> bool:
    """Whether a library function stands for an operator or a subscript, which users expect to see as nodes."""
    return (marks.template_of(function) or "").startswith("numpy_")


def _inline(model: ir.Model, *, inline: bool, keep_primitives: bool) -> None:
    if not keep_primitives:
        inline_functions(model, None if inline else is_front_end_function)
        return
    # Every scatter moves to the main graph, where its types are known and a call may name an overload.
    primitives = {key for key, function in model.functions.items() if is_primitive(function)}
    holders = holders_of(
        model, lambda node: node.op_identifier() in primitives or is_operator(node, "ScatterElements")
    )
    inline_functions(
        model,
        lambda f: not is_primitive(f) and (inline or is_front_end_function(f) or f.identifier() in holders),
    )


def inline_functions(model: ir.Model, chosen: Callable[[ir.Function], bool] | None = None) -> None:
    """Replace every call, or those of the `chosen` functions, by its body, and drop what no body reads."""
    if chosen is None:
        undo_in_place(model)
    if chosen is None and any(map(is_primitive, model.functions.values())):
        inline_functions(model, lambda function: not leaves_footprints(function))
        leave_footprints(model)
    keys = {key for key, function in model.functions.items() if chosen is None or chosen(function)}
    calls = [node for node in all_nodes(model) if node.op_identifier() in keys]
    if calls or chosen is None:
        arguments = [value for node in calls for value in node.inputs]
        _vary_names(model, calls)
        InlinePass(criteria=chosen)(model)
        remove_unused(arguments)
        if chosen is None:
            merge_repeats(model.graph)
        # onnxruntime refuses a name in a subgraph that a later node outside it has too, which onnx-ir allows.
        for graph in bodies(model):
            name_uniquely(graph)


def _vary_names(model: ir.Model, calls: Sequence[ir.Node]) -> None:
    """Give each batch of like calls a copy with other names. onnx-ir's inliner is quadratic in a name's repeats."""
    counts: collections.Counter[ir.OperatorIdentifier] = collections.Counter()
    for node in calls:
        key = node.op_identifier()
        batch, position = divmod(counts[key], _CALLS_PER_BATCH)
        counts[key] += 1
        if batch:
            node.overload = f"{node.overload}.{batch}"
        if batch and not position:
            copy = model.functions[node.op_identifier()] = model.functions[key].clone()
            copy.overload = node.overload
            for inner in copy.all_nodes():
                inner.name = f"{inner.name}.{batch}"
                for value in inner.outputs:
                    value.name = value.name and f"{value.name}.{batch}"


def _pass_defaults(model: ir.Model) -> None:
    """Move each function's attribute defaults to its calls, since ONNX's evaluator and inliner miss them."""
    for node in all_nodes(model):
        if (callee := model.functions.get(node.op_identifier())) is not None:
            for name, default in callee.attributes.items():
                if default.value is not None and name not in node.attributes:
                    node.attributes[name] = default
    for function in model.functions.values():
        for name, default in list(function.attributes.items()):
            function.attributes[name] = ir.Attr(name, default.type, None)
