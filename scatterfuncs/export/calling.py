"""Run a script function on arrays, by way of its exported graph."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir

from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.export.called_models import CalledModels
from scatterfuncs.export.pipeline import is_front_end_function, lower
from scatterfuncs.export.weights import lift_captured_arrays
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import open_shape
from scatterfuncs.graph.linking import IR_VERSION, AnyFunction, Linker, complete_imports, link, link_typed
from scatterfuncs.lowering.kernel_calls import name_for_kernels
from scatterfuncs.lowering.onnxruntime.separate_levels import SeparateLevelsPass
from scatterfuncs.lowering.targets import KERNELS, ONNXRUNTIME, UNSORTED
from scatterfuncs.opsets.convert import OLDEST_OPSET
from scatterfuncs.passes.cast_like_insertion import promote_literals
from scatterfuncs.passes.constants import type_name
from scatterfuncs.passes.type_groups import Signatures
from scatterfuncs.runtime.kernel_library import library_path
from scatterfuncs.runtime.session import Session
from scatterfuncs.scripting.shield_captures import shield_captures

_CACHED_SESSIONS = 128


def run_function(
    function: AnyFunction, arrays: Sequence[npt.NDArray[Any]], attributes: Mapping[str, Any]
) -> list[npt.NDArray[Any]]:
    """The outputs of `function`. One session serves all arrays of the same element types and ranks."""
    parameters = function.function_ir.inputs
    facts = [_fact(str(p.name), array) for p, array in zip(parameters, arrays, strict=True)]
    if check := function.function_ir.meta.get(marks.CHECK):
        check(facts)
    for parameter, fact, array in zip(parameters, facts, arrays, strict=True):
        if parameter.dtype is not None and parameter.dtype != fact.dtype:
            raise TypeError(
                f"{parameter.name} must have its annotated type, {type_name(parameter.dtype)}; got {array.dtype}"
            )
    frozen = tuple((name, tuple(v) if isinstance(v, list) else v) for name, v in attributes.items())
    session = _session(
        function, tuple((fact.dtype, open_shape(fact.dtype, fact.shape or ())) for fact in facts), frozen
    )
    try:
        return session.run({str(p.name): array for p, array in zip(parameters, arrays, strict=True)})
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise ValueError(f"{function.name} failed on these inputs: {error}") from error


def _fact(name: str, array: npt.NDArray[Any]) -> Fact:
    try:
        return Fact(ir.DataType.from_numpy(array.dtype), array.shape, array)
    except TypeError:
        raise TypeError(f"{name} must be an array of an ONNX element type; got {array.dtype}") from None


@functools.lru_cache(_CACHED_SESSIONS)
def _session(
    function: AnyFunction,
    types: tuple[tuple[ir.DataType, tuple[int | None, ...]], ...],
    attributes: tuple[tuple[str, Hashable], ...],
) -> Session:
    model = link_typed(function, types, dict(attributes))
    if marks.is_definition(function.function_ir):
        for callee in model.functions.values():
            callee.meta.pop(marks.CHECK, None)  # the arrays themselves are checked, which tells more
    called = CalledModels(model)
    opset = called.opset(max(model.opset_imports.get("", 0), OLDEST_OPSET))
    try:
        library, target = library_path(), KERNELS
    except FileNotFoundError:
        library, target = None, ONNXRUNTIME
    lower(model, target=target, opset=opset, inline=True, guard=True)
    model = called.join(model, target=target, opset=opset, inline=True)
    if library is not None:
        name_for_kernels(model, copies=1)
    # Without an arena, the memory of a large call is returned instead of staying with its cached session.
    return Session(model, arena=False, library=library, bare_names=library is not None)


@functools.lru_cache(_CACHED_SESSIONS)
def argument_types(
    function: AnyFunction, dtypes: tuple[np.dtype[Any], ...], literals: tuple[bool, ...]
) -> list[np.dtype[Any]]:
    """The element type of each argument, where those flagged in `literals` take that of what they meet."""
    graph = ir.Graph([], [], nodes=[], opset_imports={"": 18, function.opset.domain: function.opset.version})
    model = ir.Model(graph, ir_version=IR_VERSION)
    arguments = []
    for position, (dtype, literal) in enumerate(zip(dtypes, literals, strict=True)):
        if literal:
            # The stand-in's number does not matter. A float that meets no tensor is float64, as in NumPy.
            zero = ir.tensor(np.zeros((), np.float64 if dtype.kind == "f" else dtype))
            graph.append(ir.node("Constant", [], {"value": zero}, metadata_props={marks.LITERAL: "argument"}))
            arguments.append(graph[-1].outputs[0])
        else:
            arguments.append(ir.val(f"argument_{position}", ir.DataType.from_numpy(dtype)))
            graph.inputs.append(arguments[-1])
    callee = Linker(model).add(function)
    call = ir.node(callee.name, arguments, domain=callee.domain, num_outputs=len(callee.outputs))
    graph.append(call)
    graph.outputs.extend(call.outputs)
    caller = ir.Function("", "caller", graph=graph, attributes=[])
    promote_literals(caller, Signatures(model.functions))
    types = infer_element_types(caller, opset_imports=graph.opset_imports, functions=model.functions)
    return [
        (parameter.dtype or types[value]).numpy()
        for parameter, value in zip(callee.inputs, call.inputs, strict=True)
        if value is not None
    ]


def complete_proto(function: AnyFunction, model: onnx.ModelProto) -> onnx.ModelProto:
    """onnxscript's `model` of `function`, edited so that onnxruntime runs it without `prepare`."""
    guarded = link(function)
    CalledModels(guarded).refuse("to_model_proto")
    for value, declared in zip(guarded.graph.inputs, model.graph.input, strict=True):
        ir.serde.deserialize_value_info_proto(declared, value)
    opset = guarded.opset_imports[""]
    if opset != marks.OPSET and any(map(is_front_end_function, guarded.functions.values())):
        # An operator or a subscript must not tie a script to the opset of the library.
        lower(guarded, target=UNSORTED, opset=opset)
    for callee in guarded.functions.values():
        if callee.domain == marks.DOMAIN:
            shield_captures(callee.graph)
    SeparateLevelsPass()(guarded)
    complete_imports(guarded)
    lift_captured_arrays(guarded)
    linked = ir.to_proto(guarded)
    for ours, theirs in (
        (linked.graph.node, model.graph.node),
        (linked.graph.initializer, model.graph.initializer),
        (linked.functions, model.functions),
        (linked.opset_import, model.opset_import),
    ):
        del theirs[:]
        theirs.extend(ours)
    return model
