"""Put a library function into the graph that torch's exporter is building.

The exporter drops the functions that a function calls, and knows nothing of lowering. So each function is exported
on its own, for the types and shapes at hand, and its nodes are copied in.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript.evaluator
from onnxscript import opset18

from scatterfuncs.analysis.facts import VIEWS, constant_tensor
from scatterfuncs.export.pipeline import lower
from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.linking import AnyFunction, link_typed
from scatterfuncs.graph.walking import skip_back
from scatterfuncs.lowering.calls import ORDER
from scatterfuncs.lowering.targets import UNSORTED, Target
from scatterfuncs.numpy.parameters import slot_of
from scatterfuncs.numpy.script import Script
from scatterfuncs.numpy.translation import Role
from scatterfuncs.passes.constants import constant_node
from scatterfuncs.scripting.template import Template
from scatterfuncs.scripting.trees import leaves, mapped
from scatterfuncs.torch.optimizer import hide_from_optimizer
from scatterfuncs.torch.tracing import are_equal, may_share

op: Any = opset18
"""Records single operators, on values that onnxscript's annotations do not describe."""

_CACHED_GRAPHS = 256
_SORTS = "scatterfuncs.sorts"

_Type = tuple[ir.DataType, tuple[int | str | None, ...] | None, int | None]
"""An element type, a shape, and the one element of a constant such as a slice's bound."""


class Splicer:
    """Calls library functions on the exporter's values."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._calls = itertools.count()

    def __call__(
        self, template: Template, *tensors: Any, index: Any = None, small: bool = False, **options: Any
    ) -> Any:
        """The result of the call. Calls with an equal `index` share its sort, and a `small` one never sorts."""
        function, inputs = template.resolve_call(list(tensors), options)
        return self.function(function, inputs, index=index, small=small)

    def script(self, script: Script, *args: Any, **kwargs: Any) -> Any:
        """What a script returns, translated for the types and shapes of the values among its arguments."""
        arguments = script.parameters.bind(args, kwargs)
        translation = script.translated(mapped(_described, arguments), Role.MODEL)
        results = self.function(
            translation.function, [x for x in leaves(arguments) if isinstance(x, ir.Value)]
        )
        return translation.filled(results if isinstance(results, tuple) else [results])

    def function(
        self,
        function: AnyFunction,
        inputs: Sequence[ir.Value],
        *,
        index: Any = None,
        small: bool = False,
    ) -> Any:
        """The one result of a script function, or a tuple of several."""
        shared = index is not None and may_share(skip_back(index, *VIEWS))
        target = UNSORTED if small and self._target.sorts else self._target
        graph = _lowered(function, tuple(map(_type_of, inputs)), target, shared).clone()
        prefix = f"{marks.template_of(function.function_ir) or function.name}_{next(self._calls)}"
        values = [value for subgraph in graph.subgraphs() for value in subgraph.inputs]
        for node in graph.all_nodes():
            node.version, node.name = marks.OPSET, f"{prefix}/{node.name}"
            values += node.outputs
        for value in values:
            value.name = f"{prefix}/{value.name}"
        if shared:
            _share_sort(graph, index)
        outputs, nodes = list(graph.outputs), list(graph)
        graph.outputs.clear()
        given = dict(zip(graph.inputs, inputs, strict=True))
        ir.convenience.replace_all_uses_with(list(given), inputs)
        graph.remove(nodes)
        recorder: Any = onnxscript.evaluator.default()
        recorder.nodes.extend(nodes)
        # The exporter's other translations expect values of its own class.
        results = tuple(op.Identity(given.get(output, output)) for output in outputs)
        for result, output in zip(results, outputs, strict=True):
            result.dtype, result.shape = output.dtype, output.shape
        return results[0] if len(results) == 1 else results


def constant(array: Any) -> Any:
    """A Constant of the exporter's graph, with its type and shape declared."""
    value = op.Constant(value=(tensor := ir.tensor(array)))
    value.dtype, value.shape = tensor.dtype, tensor.shape
    return value


def _described(argument: Any) -> Any:
    if not isinstance(argument, ir.Value):
        return argument
    if argument.dtype is None:
        raise TypeError(f"{argument.name} must have a known element type; set its dtype")
    return slot_of(argument)


def _share_sort(graph: ir.Graph, index: ir.Value) -> None:
    index = skip_back(index, *VIEWS)
    sorts = (index if index.graph is None else index.graph).meta.setdefault(_SORTS, [])
    for node in [node for node in graph if ORDER in node.meta]:
        own = node.outputs[-1]
        for op_type, earlier, order in sorts:
            # The order that an If gives may be empty, and only a call that was built for one can take it.
            if op_type == node.op_type and are_equal(index, earlier):
                own.replace_all_uses_with(order)
                remove_unused([own])
                break
        else:
            sorts.append((node.op_type, index, own))


def _type_of(value: ir.Value) -> _Type:
    assert value.dtype is not None
    shape = None if value.shape is None else tuple(s if isinstance(s, int) else s.value for s in value.shape)
    bound = constant_tensor(value) if value.dtype == ir.DataType.INT64 and shape == (1,) else None
    return value.dtype, shape, None if bound is None else bound.numpy().item()


@functools.lru_cache(_CACHED_GRAPHS)
def _lowered(
    function: AnyFunction,
    types: tuple[_Type, ...],
    target: Target,
    separate_sorts: bool,
) -> ir.Graph:
    """The function as one graph without calls."""
    model = link_typed(function, [(dtype, shape) for dtype, shape, _ in types])
    for value, (_, _, bound) in zip(model.graph.inputs, types, strict=True):
        if bound is not None:
            model.graph[0].prepend(node := constant_node(np.array([bound], np.int64)))
            value.replace_all_uses_with(node.outputs[0])
    lower(
        model,
        target=target,
        opset=marks.OPSET,
        inline=True,
        declare_outputs=True,
        separate_sorts=separate_sorts,
    )
    # Only nodes are copied into the exporter's graph.
    for weight in list(model.graph.initializers.values()):
        model.graph[0].prepend(node := ir.node("Constant", [], {"value": weight.const_value}))
        weight.replace_all_uses_with(node.outputs[0])
        del model.graph.initializers[str(weight.name)]
    hide_from_optimizer(model)
    return model.graph
