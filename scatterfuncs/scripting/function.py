"""An `OnnxFunction` that runs its exported graph when it is called."""

from __future__ import annotations

import copy
import importlib
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy.typing as npt
import onnx
import onnx_ir as ir
import onnxscript
from onnxscript.tensor import Tensor as EagerTensor
from onnxscript.values import Opset

from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.graph.editing import nodes_by_level
from scatterfuncs.graph.linking import ORIGINAL, original
from scatterfuncs.scripting.literals import is_literal, literal_argument, literal_as
from scatterfuncs.scripting.onnxscript_private import IRFunction, new_function
from scatterfuncs.scripting.shield_captures import shield_captures
from scatterfuncs.scripting.signatures import attribute_type, without_none
from scatterfuncs.scripting.source import source_of


def exporter() -> Any:
    """`export.calling`. A function's methods export it, but export builds on this package, so they bind late."""
    return importlib.import_module("scatterfuncs.export.calling")


def _is_onnx_type(annotation: Any) -> bool:
    """Whether onnxscript can read an annotation; it has no use for one such as `np.ndarray`."""
    if typing.get_origin(annotation) is tuple or isinstance(annotation, tuple):
        return all(map(_is_onnx_type, typing.get_args(annotation) or annotation))
    base = without_none(annotation)
    return (
        hasattr(base, "to_type_proto") or isinstance(base, typing.TypeVar) or bool(attribute_type(annotation))
    )


class ScriptFunction(onnxscript.OnnxFunction[..., Any]):
    """What `script` and `Variant.function` give."""

    def __init__(
        self,
        opset: Opset,
        python_function: Callable[..., Any],
        signature: inspect.Signature,
        function_ir: IRFunction,
        model_options: dict[str, Any],
    ) -> None:
        # onnxscript and torch's exporter call `.function` to trace a body. Running the source as Python
        # would round its literals, so they get the finished function instead.
        def call(*args: Any, **kwargs: Any) -> Any:
            return self(*args, **kwargs)

        call.__name__ = call.__qualname__ = function_ir.name
        call.__doc__, call.__module__ = python_function.__doc__, python_function.__module__
        call.__signature__ = signature  # type: ignore[attr-defined]
        annotations = {p.name: p.annotation for p in signature.parameters.values()}
        annotations["return"] = signature.return_annotation
        call.__annotations__ = {name: a for name, a in annotations.items() if _is_onnx_type(a)}
        super().__init__(opset, call, function_ir, source_of(python_function).text, model_options)
        self.remake: tuple[Callable[[], ScriptFunction], tuple[()]] | None = None
        self._python_name = python_function.__qualname__
        self._parameters = signature
        self._levels: dict[int, ScriptFunction] = {}

    @staticmethod
    def of(
        body: IRFunction, opset: Opset, python_function: Callable[..., Any], model_options: dict[str, Any]
    ) -> ScriptFunction:
        """The function whose parameters are just the inputs and attributes of `body`."""
        names = [
            *(
                f"input_{i}" if not str(v.name).isidentifier() else str(v.name)
                for i, v in enumerate(body.inputs)
            ),
            *body.attributes,
        ]
        signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        )
        return ScriptFunction(opset, python_function, signature, body, model_options)

    def __repr__(self) -> str:
        return f"<script function {self.name}({', '.join(self._parameters.parameters)})>"

    def __deepcopy__(self, memo: dict[int, Any]) -> ScriptFunction:
        return self

    def __copy__(self) -> ScriptFunction:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By reference, as a Python function is pickled; a variant's function, by its options."""
        return self.remake or self._python_name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(value, ir.Value) for value in (*args, *kwargs.values())):
            return super().__call__(*args, **kwargs)  # a tracer records the call
        try:
            arguments = self._parameters.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        inputs = [arguments.pop(value.name or "") for value in self.function_ir.inputs]
        outputs: Sequence[Any] = exporter().run_function(self, self._arrays(inputs), arguments)
        if any(isinstance(value, EagerTensor) for value in inputs):
            outputs = [EagerTensor(output) for output in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _arrays(self, inputs: Sequence[Any]) -> list[npt.NDArray[Any]]:
        names = [parameter.name or "" for parameter in self.function_ir.inputs]
        arrays = [
            literal_argument(name, value) if is_literal(value) else as_array(name, value)
            for name, value in zip(names, inputs, strict=True)
        ]
        literals = tuple(is_literal(value) for value in inputs)
        if any(literals):
            dtypes = exporter().argument_types(self, tuple(array.dtype for array in arrays), literals)
            for position, name in enumerate(names):
                if literals[position]:
                    arrays[position] = literal_as(name, inputs[position], dtypes[position])
        return arrays

    def standalone(self, level: int = 0) -> ScriptFunction:
        """A copy of a library function, to be called `level` subgraphs deep in a model that is never prepared.

        It has export's two guards against onnxruntime built in. Linking takes the original in its place.
        """
        if level not in self._levels:
            scripted = cast("ScriptFunction", original(self))
            guarded = copy.copy(scripted)
            guarded.function_ir = new_function(
                scripted.name, marks.DOMAIN, scripted.function_ir.graph.clone()
            )
            guarded.function_ir.meta.update(scripted.function_ir.meta)
            guarded.function_ir.name = guarded._name = scripted.name + (f"__level_{level}" if level else "")
            guarded.function_ir.meta[ORIGINAL] = scripted
            shield_captures(guarded.function_ir.graph)
            _call_standalone(guarded.function_ir.graph, level)
            self._levels[level] = guarded
        return self._levels[level]

    def to_model_proto(self, **kwargs: Any) -> onnx.ModelProto:
        """onnxscript's model, with every called function present and defined before its callers."""
        return exporter().complete_proto(self, super().to_model_proto(**kwargs))  # type: ignore[no-any-return]


def _call_standalone(graph: ir.Graph, level: int) -> None:
    for node, depth in nodes_by_level(graph, level):
        callee = node.meta.get("callee")
        if isinstance(callee, ScriptFunction) and callee.function_ir.domain == marks.DOMAIN:
            node.meta["callee"] = nested = callee.standalone(depth)
            node.op_type = nested.name
