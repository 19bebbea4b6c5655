"""`script`: a function that keeps its source, and is translated for the types and shapes that it is given."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript.tensor import Tensor as EagerTensor
from onnxscript.values import Opset

from scatterfuncs.analysis.sizes import symbols_of
from scatterfuncs.errors import ScriptError
from scatterfuncs.graph.linking import link_open
from scatterfuncs.numpy.array import Array, TypeOf
from scatterfuncs.numpy.callables import function_and_signature
from scatterfuncs.numpy.captures import Snapshot, reach
from scatterfuncs.numpy.complex_array import as_pairs, from_pairs
from scatterfuncs.numpy.entries import everything  # noqa: F401 (it fills the table)
from scatterfuncs.numpy.parameters import FIXED, Parameters
from scatterfuncs.numpy.run_failures import explained
from scatterfuncs.numpy.semantics import NumpySemantics
from scatterfuncs.numpy.stand_ins import declared
from scatterfuncs.numpy.state import is_written
from scatterfuncs.numpy.translation import Program, Role, settled_results, translate
from scatterfuncs.scripting.function import ScriptFunction, exporter
from scatterfuncs.scripting.joining import Slot
from scatterfuncs.scripting.onnxscript_private import IRFunction
from scatterfuncs.scripting.signatures import declare
from scatterfuncs.scripting.tracing import Effects, current
from scatterfuncs.scripting.trees import is_complex, leaves, mapped

_KEPT_TRANSLATIONS = 128

IN_NUMPY = contextvars.ContextVar("in_numpy", default=False)
"""Whether a function is being run as the oracle of its export, so that the scripts it calls must run in NumPy too."""


@dataclasses.dataclass(frozen=True)
class Translation:
    """A script for one signature. `results` has a `Slot` for each output."""

    function: ScriptFunction
    results: Any
    effects: Effects

    def as_complex(self, outputs: Sequence[Any]) -> list[Any]:
        """A run's outputs, in which those that stand for complex arrays are such."""
        types = [x.dtype for x in leaves(self.results) if isinstance(x, Slot)]
        return [
            from_pairs(x) if t and t.numpy().kind == "c" else x for t, x in zip(types, outputs, strict=True)
        ]

    def filled(self, outputs: Sequence[Any]) -> Any:
        remaining = iter(outputs)
        return mapped(lambda leaf: next(remaining) if isinstance(leaf, Slot) else leaf, self.results)


class Script(ScriptFunction):
    """What `script` gives. As an `OnnxFunction`, it is the most general translation that the source allows."""

    def __init__(self, program: Program, opset: Opset, model_options: dict[str, Any]) -> None:
        self.program, self.parameters = program, Parameters(program.name, program.signature)
        self.python_function = program.callee
        self._translations: dict[str, Translation | ScriptError] = {}
        self._captured: Snapshot | None = None
        self._stand_ins: list[Any] = []
        # onnxscript's constructor needs a body, but a script has none until it is asked for.
        placeholder = IRFunction(program.name, opset.domain)
        super().__init__(opset, program.function, program.signature, placeholder, model_options)
        self._placeholder: IRFunction | None = None

    @property
    def function_ir(self) -> IRFunction:
        if self._placeholder is not None:
            return self._placeholder
        try:
            # Callers may pass other sizes than the annotated ones.
            generic = self.translated(self.parameters.generic(with_sizes=False), Role.ANNOTATED)
        except ScriptError:
            generic = self.translated(self.parameters.generic(with_sizes=True), Role.ANNOTATED)
        for value in generic.function.function_ir.inputs:
            if value.name in self.parameters.annotated:
                declare(value, self._parameters.parameters[value.name].annotation)
        return generic.function.function_ir

    @function_ir.setter
    def function_ir(self, placeholder: IRFunction) -> None:
        self._placeholder = placeholder

    def translated(self, signature: Mapping[str, Any], role: Role) -> Translation:
        """An earlier translation if nothing that the function can read has changed since, and else a new one."""
        self._forget_if_changed()
        return self._remembered(self._translations, signature, role)

    def _forget_if_changed(self) -> None:
        captured, stand_ins = self._captured, declared()
        is_current = (
            captured and captured.is_complete and stand_ins == self._stand_ins and captured.is_current()
        )
        if not is_current or len(self._translations) >= _KEPT_TRANSLATIONS:
            self._translations, self._stand_ins = {}, stand_ins
            self._captured = None  # so that two copies of the arrays are never held at once
            self._captured = Snapshot([self.program.callee, *stand_ins], self.program.home, contents=True)

    def _remembered(self, memory: dict[Any, Any], signature: Mapping[str, Any], role: Role) -> Translation:
        if (key := repr((id(self), signature, role))) not in memory:
            try:
                body, results, effects = translate(self.program, signature, role)
                function = ScriptFunction.of(body, self.opset, self.program.function, self.kwargs)
                memory[key] = Translation(function, results, effects)
            except ScriptError as error:
                memory[key] = error
        if isinstance(found := memory[key], ScriptError):
            raise found
        return found

    def specialised(self, inputs: Sequence[Any]) -> Translation:
        """The function for `to_model`'s inputs, translated afresh."""
        signature = self.parameters.of_inputs(inputs)
        is_annotated = all(signature.get(name) == slot for name, slot in self.parameters.annotated.items())
        return self._remembered({}, signature, Role.ANNOTATED if is_annotated else Role.MODEL)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, ir.Value) for x in leaves((args, kwargs))):
            return super().__call__(*args, **kwargs)  # a tracer records the call
        given = {
            name: self.parameters.as_arrays(name, x) for name, x in self.parameters.bind(args, kwargs).items()
        }
        self._forget_if_changed()
        try:
            # One session serves all sizes and numbers, unless the script needs to know them.
            signature = self.parameters.of_arrays(given, with_sizes=False)
            translation = self._remembered(self._translations, signature, Role.MODEL)
        except ScriptError:
            signature = self.parameters.of_arrays(given, with_sizes=True)
            translation = self._remembered(self._translations, signature, Role.MODEL)
        pairs = zip(leaves(signature), leaves(given), strict=True)
        arrays = [
            np.asarray(x, slot.dtype.numpy()) for slot, x in pairs if isinstance(slot, Slot) and slot.dtype
        ]
        in_numpy = functools.partial(self._in_numpy, given) if translation.effects.runs_in_numpy else None
        if in_numpy and IN_NUMPY.get():
            return in_numpy()
        try:
            tensors = [as_pairs(x) if is_complex(x) else x for x in arrays]
            outputs = translation.as_complex(exporter().run_function(translation.function, tensors, {}))
        except ValueError as failure:
            raise explained(failure, translation.effects.lines, in_numpy) from failure
        is_eager = any(isinstance(x, EagerTensor) for x in leaves((args, kwargs)))
        return translation.filled([*map(EagerTensor, outputs)] if is_eager else outputs)

    def _in_numpy(self, given: Mapping[str, Any]) -> Any:
        copies = mapped(lambda x: x.copy() if isinstance(x, np.ndarray) else x, given)
        bound = inspect.BoundArguments(self.parameters.signature, copies)
        return self.python_function(*bound.args, **bound.kwargs)

    def settled(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any] | None:
        """`settled_results` for these arrays."""
        return settled_results(self.program, self.parameters.bind(args, kwargs))

    def call_in_script(self, meaning: NumpySemantics, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A call of an ONNX function. The callee gets tensors of its own, so it never writes its caller's."""
        given = mapped(lambda x: _own(meaning.adopt(x, None)), self.parameters.bind(args, kwargs))
        tensors = [x for x in leaves(given) if isinstance(x, Array)]
        is_plain = all(isinstance(x, (*FIXED, int, float, np.generic, Array)) for x in leaves(given))
        is_function = is_plain and tensors and not any(x.pending for x in tensors)
        translation = self._as_callee(mapped(_slot, given)) if is_function else None
        results = leaves(translation.results) if translation else ()
        slots = [_seen_from(tensors, slot) for slot in results if isinstance(slot, Slot)]
        if translation is None or not slots:  # no ONNX function can take these arguments, or give nothing
            return self.program.run(given, meaning)
        inputs, facts = [x.value for x in tensors], [slot.fact() for slot in slots]
        values = current().node(translation.function, inputs, {}, len(slots), facts=facts)
        return translation.filled([slot.tensor(value) for slot, value in zip(slots, values, strict=True)])

    def _as_callee(self, signature: Mapping[str, Any]) -> Translation | None:
        """None if the function must be read in place: the two share a write, or the caller may handle its error."""
        if current().heap.has_changed_outside and any(
            map(is_written, (x for x, _ in reach([self], self.program.home)))
        ):
            return None
        try:
            translation = self._remembered(current().callees, signature, Role.CALLEE)
        except ScriptError:
            return None
        current().effects.include(translation.effects)
        return None if translation.effects.writes_outside else translation

    def to_function_proto(self) -> onnx.FunctionProto:
        exporter().CalledModels(link_open(self)).refuse("a FunctionProto")
        return super().to_function_proto()

    def to_model_proto(self, **kwargs: Any) -> onnx.ModelProto:
        options, parameters = {**self.kwargs, **kwargs}, self.parameters
        if parameters.are_annotated and "input_types" not in options:
            return self.specialised(()).function.to_model_proto(**kwargs)
        others = options.get("io_types")
        types = options.get("input_types") or [
            self._parameters.parameters[name].annotation if name in parameters.annotated else others
            for name in parameters.inputs
        ]
        return (
            self.specialised(types).function.to_model_proto(**kwargs)
            if all(types)
            else super().to_model_proto(**kwargs)
        )


def _own(x: Any) -> Any:
    return (
        x.frozen()
        if isinstance(x, Array)
        else x.dtype
        if isinstance(x, TypeOf) and x.tensor.fact.dtype
        else x
    )


def _slot(x: Any) -> Any:
    return Slot(x.fact.dtype, x.fact.shape, x.weak, x.scalar) if isinstance(x, Array) else x


def _seen_from(arguments: Sequence[Array], slot: Slot) -> Slot:
    """A size that the callee made up is another one in each call."""
    known = {symbol for x in arguments for size in x.fact.shape or () for symbol in symbols_of(size)}
    shape = slot.shape and tuple(size if symbols_of(size) <= known else None for size in slot.shape)
    return dataclasses.replace(slot, shape=shape)


def script(
    opset: Opset | None = None, default_opset: Opset | None = None, **kwargs: Any
) -> Callable[[Callable[..., Any]], Script]:
    """Turn a Python function that is written with NumPy, ONNX operators or our variants into an ONNX function.

    The result gives what the function gives when NumPy 2 runs it, or an error with the file and the line. It
    is translated for the types and shapes that it is exported or called with, and reads its globals and other
    captured values at that moment. Called on arrays, it runs its exported graph. The function may also be a bound
    method, a `functools.partial`, a ufunc or an object with `__call__`.

    Args:
        opset: The domain of the function, as in `onnxscript.script`.
        default_opset: The opset of Python's operators and NumPy's functions. By default, that of the ONNX operators
            that are called, or 18.
        **kwargs: Fields of the model that `to_model_proto` makes.

    Raises:
        ScriptError: The source cannot be translated. If all parameters are annotated, that is found at once.

    Example:
        >>> @sf.script()
        ... def half_sum(x):
        ...     return np.sum(x * 0.5)
        >>> float(half_sum(np.ones(4)))
        2.0
    """
    if opset is not None and not isinstance(opset, Opset):
        raise TypeError(f"opset must be an onnxscript Opset; got {opset!r}. Write @script(), with brackets")
    domain = opset or Opset("this", 1)

    def decorate(callee: Callable[..., Any]) -> Script:
        if not callable(callee) or inspect.isclass(callee):
            raise TypeError(
                f"script must decorate a function, a method or an object with __call__; got {callee!r}"
            )
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        function, signature = function_and_signature(callee, caller.f_locals if caller else {})
        version = default_opset.version if default_opset else None
        result = Script(Program(callee, function, signature, domain.domain, version), domain, kwargs)
        try:
            if result.parameters.are_annotated:
                result.specialised(())
        except ScriptError as error:
            if not isinstance(error.__cause__, NameError):  # a helper can be defined further down
                raise
        return result

    return decorate
