"""Let a user's own entry in the table call variants and scripts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript.evaluator

from scatterfuncs.analysis.facts import Fact, constant_tensor
from scatterfuncs.analysis.shapes import Shapes, declared_fact
from scatterfuncs.export.calling import argument_types
from scatterfuncs.graph import marks
from scatterfuncs.graph.walking import made_by
from scatterfuncs.numpy.script import Script
from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.literals import is_literal, literal_argument, literal_as
from scatterfuncs.scripting.trees import leaves
from scatterfuncs.torch.splicing import Splicer, constant


def with_splicing(entry: Callable[..., Any], splice: Splicer) -> Callable[..., Any]:
    """`entry`, in which the exporter's recorder hands our functions to `splice`."""

    @functools.wraps(entry, updated=())
    def translate(*args: Any, **kwargs: Any) -> Any:
        recorder: Any = onnxscript.evaluator.default()  # made for this call alone
        record = recorder.eval_function

        def eval_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            if not isinstance(function, ScriptFunction):
                return record(function, args, kwargs)
            _infer_types(recorder.nodes, [x for x in leaves((args, kwargs)) if isinstance(x, ir.Value)])
            if isinstance(function, Script):
                return splice.script(function, *args, **kwargs)
            return splice.function(
                function, _as_values(function, function._parameters.bind(*args, **kwargs).arguments)
            )

        recorder.eval_function = eval_function
        return entry(*args, **kwargs)

    return translate


def _infer_types(nodes: Sequence[ir.Node], wanted: Sequence[ir.Value]) -> None:
    """The exporter types only the results of whole aten operators, and not those of `nodes`, which are inside one."""
    if all(value.dtype is not None and value.shape is not None for value in wanted):
        return
    shapes, inside = Shapes.empty({}, {"": marks.OPSET}), {value for node in nodes for value in node.outputs}
    outside = dict.fromkeys(x for node in nodes for x in node.inputs if x is not None and x not in inside)
    for value in outside:
        tensor = constant_tensor(value) if made_by(value, "Constant") else None
        shapes.define(value, declared_fact(value) if tensor is None else Fact.of_tensor(tensor))
    for node in nodes:
        shapes.add(node)
    shapes.declare(inside.intersection(wanted), outside)
    for value in inside.intersection(wanted):
        if value.dtype is None and (dtype := shapes[value].dtype):  # its rank is not known
            value.dtype = dtype


def _as_values(function: ScriptFunction, inputs: Mapping[str, Any]) -> list[ir.Value]:
    """Python numbers and lists take the element type of what they meet, as in a call on arrays."""
    dtypes = []
    for name, x in inputs.items():
        if isinstance(x, ir.Value) and x.dtype is None:
            raise TypeError(f"{function.name}: {name} must have a known element type; set its dtype")
        array = (
            None if isinstance(x, ir.Value) else literal_argument(name, x) if is_literal(x) else np.asarray(x)
        )
        dtypes.append(x.dtype.numpy() if array is None else array.dtype)
    literals = tuple(not isinstance(x, ir.Value) and is_literal(x) for x in inputs.values())
    if any(literals):
        dtypes = argument_types(function, tuple(dtypes), literals)
    values = []
    for (name, x), dtype, literal in zip(inputs.items(), dtypes, literals, strict=True):
        if not isinstance(x, ir.Value):
            x = constant(literal_as(name, x, dtype) if literal else np.asarray(x))
        values.append(x)
    return values
