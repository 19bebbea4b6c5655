"""`from_model`. In a script, a call is one node with known results, which export replaces by the model's graph."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.like_calls import CallResults
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, is_derived, name_of, symbols_of, unknown
from scatterfuncs.composing.splicing import splice
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.graph.call_graph import scopes
from scatterfuncs.graph.editing import values_of
from scatterfuncs.graph.files import external_tensors, read_model
from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import require, shape_text, size
from scatterfuncs.numpy.promotion import asarray, convert, is_weak
from scatterfuncs.numpy.stand_ins import implements
from scatterfuncs.passes.constants import NUMBERS, type_name
from scatterfuncs.runtime.onnxruntime_private import source_of_session
from scatterfuncs.runtime.session import Session
from scatterfuncs.scripting.literals import is_literal, literal_as
from scatterfuncs.scripting.memory import Unavailable
from scatterfuncs.scripting.tracing import current, is_tracing

_OLDEST_OPSET = 7
_FILES: weakref.WeakValueDictionary[Any, CalledModel] = weakref.WeakValueDictionary()
_SESSIONS: weakref.WeakKeyDictionary[Any, CalledModel] = weakref.WeakKeyDictionary()


def from_model(model: onnx.ModelProto | str | os.PathLike[str]) -> CalledModel:
    """An existing model as a function, for scripts and for arrays.

    The function takes the model's inputs by position or by name; one that has a default comes last and may be left
    out. It gives one tensor, or a tuple if the model has several outputs. The export of a script that calls it holds
    the model's nodes, and each of its weights once.

    Args:
        model: A model of opset 7 or later, which is not modified, or the path of one.

    Example:
        >>> relu = sf.from_model(onnx.parser.parse_model('''
        ...     <ir_version: 7, opset_import: ["": 11]>
        ...     g (float[N] x) => (float[N] y) { y = Relu(x) }'''))
        >>> @sf.script()
        ... def pipeline(x):
        ...     return relu(x - 1).sum()
        >>> float(pipeline(np.float32([0, 3])))
        2.0
    """
    if not isinstance(model, str | os.PathLike) or not os.path.isfile(model):
        return CalledModel(read_model(model))
    # One object for each file, so that its weights are stored once however often it is opened.
    status = os.stat(model)
    key = os.path.realpath(model), status.st_mtime_ns, status.st_size
    return _FILES.get(key) or _FILES.setdefault(key, CalledModel(read_model(model)))


@implements(onnxruntime.InferenceSession.run)
def _run(
    session: Any, output_names: Any, input_feed: Mapping[str, Any], run_options: Any = None
) -> list[Any]:
    if session not in _SESSIONS:
        source = source_of_session(session)
        _SESSIONS[session] = from_model(
            onnx.load_from_string(source) if isinstance(source, bytes) else source
        )
    results = _SESSIONS[session].results((), input_feed)
    if missing := [name for name in output_names or () if name not in results]:
        raise ValueError(f"output_names must be among {', '.join(results)}; got {missing[0]!r}")
    return current().heap.created([results[name] for name in output_names or results])  # type: ignore[no-any-return]


class _Results(tuple[Any, ...]):
    """Unlike a plain tuple, it may hold an output that a script cannot use, as long as the script does not."""


class CalledModel:
    """What `from_model` gives."""

    join = staticmethod(splice)

    def __init__(self, model: ir.Model) -> None:
        self.model, self.opset = model, standard_opset(model.graph, model)
        if 0 < self.opset < _OLDEST_OPSET:
            raise ValueError(f"model must have opset {_OLDEST_OPSET} or later; got {self.opset}")
        if any(not tensor.base_dir for tensor in external_tensors(model)):
            raise ValueError(
                "model must hold its weights or be given by its path; got a ModelProto without its data"
            )
        self._inputs = {str(x.name): x for x in sorted(model.graph.inputs, key=lambda x: x.is_initializer())}
        self._analysed = CallResults()

    def __repr__(self) -> str:
        return f"<model {self.model.graph.name}({', '.join(self._inputs)})>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        results = tuple(self.results(args, kwargs).values())
        if len(results) == 1:
            return results[0]
        return _Results(results) if any(isinstance(x, Unavailable) for x in results) else results

    def results(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name."""
        given = self._bind(args, kwargs)
        outputs = self._in_script(given) if is_tracing() else self._on_arrays(given)
        return {str(value.name): x for value, x in zip(self.model.graph.outputs, outputs, strict=True)}

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given, takes = (
            dict(zip(self._inputs, args, strict=False)),
            f"the model takes {', '.join(self._inputs)}",
        )
        if len(args) > len(given):
            raise TypeError(f"{takes}; got {len(args)} arguments")
        for name in kwargs:
            if name in given or name not in self._inputs:
                raise TypeError(f"{takes}, each once; got {name!r}{' again' * (name in given)}")
        given |= kwargs
        for name, formal in self._inputs.items():
            if name not in given and not formal.is_initializer():
                raise TypeError(f"the model must be given its input {name}, {_described(formal)}; {takes}")
        return given

    @functools.cached_property
    def _session(self) -> Session:
        return Session(self.model)

    def _on_arrays(self, given: Mapping[str, Any]) -> list[Any]:
        feeds = dict(given)
        for name, x in given.items():
            if _is_tensor(formal := self._inputs[name]) and formal.dtype is not None:
                feeds[name] = x = (
                    literal_as(name, x, formal.dtype.numpy()) if is_literal(x) else as_array(name, x)
                )
                _check(formal, Array(x, scalar=False))
        return self._session.run(feeds)

    def _in_script(self, given: Mapping[str, Any]) -> list[Any]:
        tracer, graph, arguments = current(), self.model.graph, {}
        for name, x in given.items():
            if not _is_tensor(formal := self._inputs[name]) or formal.dtype is None:
                raise TypeError(
                    f"a script can give a model only tensors of numbers; its {name} is {formal.type}"
                )
            dtype = formal.dtype.numpy()
            x = Array(literal_as(name, x, dtype)) if is_literal(x) else x
            _check(
                formal,
                x := convert(x, dtype) if is_weak(x) and x.type.kind in ("i", dtype.kind) else asarray(x),
            )
            arguments[formal] = x
        inputs = [arguments[formal].value if formal in arguments else None for formal in graph.inputs]
        facts = [_argument(formal, arguments.get(formal)) for formal in graph.inputs]
        found = self._analysed.get(None, facts, lambda: self._analyse(facts))
        values = tracer.node(marks.CALLED_MODEL, inputs, {}, len(found), facts=found)
        node = values[0].producer()
        assert node is not None
        node.domain, node.op_type, node.meta[marks.CALLED_MODEL] = (
            marks.CALLED_MODEL,
            f"model_{id(self)}",
            self,
        )
        results: list[Any] = []
        for formal, value, fact in zip(graph.outputs, values, found, strict=True):
            if _is_tensor(formal) and fact.dtype in NUMBERS:
                value.type = ir.TensorType(fact.dtype)
                if fact.shape is not None:
                    value.shape = ir.Shape([n if isinstance(n, int) else name_of(n) for n in fact.shape])
                results.append(Array(value, scalar=False))
            else:
                kind = "a map" if "map" in str(formal.type).lower() else formal.type
                results.append(
                    Unavailable(
                        f"a script can use only tensors of numbers; the model's {formal.name} is {kind}"
                    )
                )
        return results

    @functools.cached_property
    def _body(self) -> ir.Model:
        """A copy without the names of dimensions, which mean something else in the script."""
        copy = self.model.clone()
        for value in (value for scope in scopes(copy) for value in values_of(scope)):
            value.shape = value.shape and ir.Shape([n if isinstance(n, int) else None for n in value.shape])
        if any(None in _fixed_sizes(value) for value in copy.graph.inputs):
            for value in copy.graph.outputs:  # exporters often declare a 1 for a batch of any size
                value.shape = value.shape and ir.Shape([None if n == 1 else n for n in _fixed_sizes(value)])
        return copy

    def _analyse(self, inputs: Sequence[Fact]) -> list[Fact]:
        graph = self._body.graph
        graph.opset_imports.setdefault("", marks.OPSET)
        shapes = Shapes.of_call(
            self._body.functions, ir.Function("", "model", graph=graph, attributes=[]), inputs
        )
        known = {symbol for fact in inputs for n in fact.shape or () for symbol in symbols_of(n)}
        return [_result(value, shapes[value], known) for value in graph.outputs]


def _is_tensor(formal: ir.Value) -> bool:
    return formal.type is None or (isinstance(formal.type, ir.TensorType) and formal.dtype in NUMBERS)


def _fixed_sizes(formal: ir.Value) -> list[int | None]:
    return [n if isinstance(n, int) and n >= 0 else None for n in formal.shape or ()]


def _described(formal: ir.Value) -> str:
    kind = type_name(formal.dtype) if _is_tensor(formal) and formal.dtype else formal.type
    return f"{kind}" + ("" if formal.shape is None else f" of the shape {formal.shape}".replace("None", "?"))


def _check(formal: ir.Value, x: Array) -> None:
    wanted = f"the model's input {formal.name} must be {_described(formal)}"
    if x.type != formal.dtype.numpy():  # type: ignore[union-attr]
        raise TypeError(f"{wanted}; got {x.type}. Convert it with .astype")
    if formal.shape is not None and x.ndim != len(formal.shape):
        raise ValueError(f"{wanted}; got the shape {shape_text(x)}")
    for axis, fixed in enumerate(_fixed_sizes(formal)):
        if fixed is not None:
            require(size(x, axis) == fixed, f"{wanted}; got the shape {shape_text(x)}")


def _argument(formal: ir.Value, x: Array | None) -> Fact:
    if x is None:
        return Fact.of_tensor(formal.const_value)  # type: ignore[arg-type]
    if formal.shape is None or x.fact.shape is None or x.fact.contents is not None:
        return x.fact
    pairs = zip(_fixed_sizes(formal), x.fact.shape, strict=True)
    return Fact(x.fact.dtype, tuple(own if fixed is None else fixed for fixed, own in pairs))


def _result(formal: ir.Value, found: Fact, known: set[Any]) -> Fact:
    """What the analysis found, completed from the declaration."""
    declared = _fixed_sizes(formal)
    if found.shape is None and formal.shape is None:
        return Fact(formal.dtype or found.dtype)
    sizes: Sequence[Size] = [unknown() for _ in declared] if found.shape is None else found.shape
    if len(declared) == len(sizes):
        is_found = (all(s in known and not is_derived(s) for s in symbols_of(n)) for n in sizes)
        sizes = [
            n if sure or fixed is None else fixed
            for n, fixed, sure in zip(sizes, declared, is_found, strict=True)
        ]
    return Fact(formal.dtype or found.dtype, tuple(sizes))
