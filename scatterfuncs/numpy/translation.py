"""Translate a user's script for one signature. Its results are described as its parameters are."""

from __future__ import annotations

import ast
import dataclasses
import enum
import inspect
import random
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import name_of, renamed, symbols_of
from scatterfuncs.errors import ScriptError
from scatterfuncs.graph import marks
from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.calls import interpret
from scatterfuncs.numpy.captures import Snapshot
from scatterfuncs.numpy.complex_array import Complex, parts
from scatterfuncs.numpy.entries.assembly import stack
from scatterfuncs.numpy.promotion import asarray, convert, is_weak, operand, type_of
from scatterfuncs.numpy.semantics import NumpySemantics, OtherOpset
from scatterfuncs.numpy.state import has_changed, require_no_state
from scatterfuncs.numpy.table import is_known, unwrapped, wrapped
from scatterfuncs.scripting.expressions import available
from scatterfuncs.scripting.failures import Call, Refusal
from scatterfuncs.scripting.joining import Items, Slot
from scatterfuncs.scripting.onnxscript_private import IRFunction
from scatterfuncs.scripting.signatures import ATTRIBUTE, declare, result_annotations
from scatterfuncs.scripting.source import Definition, own_nodes, source_of
from scatterfuncs.scripting.tracing import Effects, Tracer, current
from scatterfuncs.scripting.translate import UNNAMED_RESULT, finish
from scatterfuncs.scripting.trees import children, is_complex, is_record, leaves, mapped

_PART_TYPES: dict[Any, ir.DataType] = {
    ir.DataType.COMPLEX64: ir.DataType.FLOAT,
    ir.DataType.COMPLEX128: ir.DataType.DOUBLE,
}


@dataclasses.dataclass(frozen=True)
class Program:
    """What a script is translated from, and where it is to go.

    Attributes:
        callee: What was decorated.
        function: The Python function behind it, which gives the script its name, its package and its first line.
    """

    callee: Callable[..., Any]
    function: types.FunctionType
    signature: inspect.Signature
    domain: str
    opset: int | None

    @property
    def name(self) -> str:
        return getattr(self.callee, "__name__", self.function.__name__).strip("<>")

    @property
    def home(self) -> str:
        package = str(self.function.__globals__.get("__name__", "")).partition(".")[0]
        return "" if package == "sklearn" else package  # whose checks of an estimator must run as they are

    def run(self, arguments: Mapping[str, Any], meaning: NumpySemantics) -> Any:
        bound = inspect.BoundArguments(self.signature, dict(arguments))
        if self.callee is self.function:
            return interpret(meaning, self.function, list(bound.args), bound.kwargs, is_users=True)
        return meaning.call(self.callee, list(bound.args), bound.kwargs)


class Role(enum.Enum):
    """What a translation is for."""

    MODEL = enum.auto()
    ANNOTATED = enum.auto()
    """A model whose inputs are as annotated, so that the annotation of its results holds too."""
    CALLEE = enum.auto()
    """A function for another script, which takes Python values and weak numbers among the results as they are."""


def named_leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each leaf, with `name` and the keys and positions that lead to it."""
    if (items := children(value)) is not None:
        for key, item in zip(getattr(value, "_fields", items), items.values(), strict=True):
            yield from named_leaves(item, f"{name}_{key}" if name else str(key))
    else:
        yield name, value


def translate(program: Program, arguments: Mapping[str, Any], role: Role) -> tuple[IRFunction, Any, Effects]:
    """The function, its results, and what else reading it has shown.

    An argument that is an `ir.Attr` stays an attribute.
    """
    opset, unrolls = program.opset, False
    while True:
        tracer = Tracer(program.name, opset or marks.OPSET, Array, analyse=True)
        tracer.unrolls_short_loops, tracer.names_lines = unrolls, program.home != marks.DOMAIN
        try:
            return _translate(program, arguments, role, tracer, has_opset=opset is not None)
        except OtherOpset as found:
            opset = found.version
        except ScriptError:
            # Which names share memory is known exactly where no Loop joins them.
            if unrolls or not tracer.has_lost_overlap:
                raise
            unrolls = True


def _translate(
    program: Program, arguments: Mapping[str, Any], role: Role, tracer: Tracer, *, has_opset: bool
) -> tuple[IRFunction, Any, Effects]:
    source, meaning = source_of(program.function), NumpySemantics(program.home, has_opset)
    call, tracer.call = Call(source, is_users=True), meaning.call_back

    def run(arguments: Mapping[str, Any]) -> Any:
        return program.run({name: _enter(name, value, role) for name, value in arguments.items()}, meaning)

    with tracer.active((call, source.definition)):
        before, draws = Snapshot([program.callee], program.home, contents=False), _shared_draws()
        returned = run(arguments)
        if draws != _shared_draws():
            raise Refusal(
                "random numbers are not supported unless the script seeds their generator; pass them in"
            )
        tracer.places.append((call, last := _last_return(source.definition)))
        if has_changed(before):
            tracer.effects.writes_outside = True
            returned = mapped(
                lambda x: x.frozen() if isinstance(x, Array) and not isinstance(x, Items) else x, returned
            )
            require_no_state(before, returned, lambda: run(mapped(_other_sizes, arguments)))
        results = _leave(program, returned, last.value, role)
    attributes = [value for value in arguments.values() if isinstance(value, ir.Attr)]
    body = finish(tracer, program.domain, attributes)
    body.doc_string = inspect.getdoc(program.function)
    return body, results, tracer.effects


def settled_results(program: Program, arguments: Mapping[str, Any]) -> list[Any] | None:
    """If NumPy leaves some of the function's work open, its results with the choices that an export makes.

    Every call on known arrays runs in NumPy, so no entry of the table has a part in them. If some are not known,
    the list is empty.
    """
    source, meaning = source_of(program.function), NumpySemantics(program.home, has_opset=True)
    tracer = Tracer(program.name, program.opset or marks.OPSET, Array, analyse=True)
    tracer.call = meaning.call_back
    with tracer.active((Call(source, is_users=True), source.definition)):
        returned = program.run(mapped(wrapped, dict(arguments)), meaning)
        results = (
            [x for x in leaves(mapped(unwrapped, returned)) if x is not None] if is_known(returned) else []
        )
    return results if tracer.effects.has_open_results else None


def _shared_draws() -> Any:
    """This changes when a library draws from NumPy's or Python's shared generator."""
    _, key, position, *_ = np.random.get_state()
    return np.asarray(key).tobytes(), position, random.getstate()


def _other_sizes(leaf: Any) -> Any:
    """A slot for the next call, whose symbolic sizes need not be those of this one."""
    if not isinstance(leaf, Slot) or leaf.shape is None:
        return leaf
    names = {symbol: (f"{symbol[0]}'", symbol[1]) for size in leaf.shape for symbol in symbols_of(size)}
    return dataclasses.replace(leaf, shape=tuple(size and renamed(size, names) for size in leaf.shape))


def _enter(name: str, argument: Any, role: Role) -> Any:
    tracer, names = current(), (own for own, leaf in named_leaves(argument, name) if isinstance(leaf, Slot))

    def enter(leaf: Any) -> Any:
        if isinstance(leaf, ir.Attr):
            return _attribute(leaf)
        if not isinstance(leaf, Slot):
            return leaf
        slot = _in_pairs(leaf) if leaf.dtype in _PART_TYPES else leaf
        value = tracer.input(_free(next(names), "in"), slot.fact())
        _declare(value, tracer.shapes[value], role)
        if slot is leaf:
            return leaf.tensor(value)
        return Complex(*(leaf.tensor(Array(value)[..., which].value) for which in (0, 1)))

    return tracer.heap.created(mapped(enter, argument)) if children(argument) is not None else enter(argument)


def _in_pairs(slot: Slot) -> Slot:
    """A model takes and gives complex numbers with a last axis of two, as ONNX's DFT does."""
    shape = None if slot.shape is None else (*slot.shape, 2)
    return Slot(_PART_TYPES[slot.dtype], shape, weak=False, scalar=False)


def _attribute(attribute: ir.Attr) -> Array:
    tracer, kind = current(), attribute.type.name
    reference = ir.RefAttr(f"value_{kind.lower()}", attribute.name, attribute.type)
    dtype = {"INT": ir.DataType.INT64, "FLOAT": ir.DataType.DOUBLE}.get(
        kind.removesuffix("S"), ir.DataType.STRING
    )
    fact = Slot(dtype, (None,) * kind.endswith("S"), weak=True, scalar=True).fact()
    (value,) = tracer.node("Constant", [], {reference.name: reference}, facts=[fact])
    value.meta[ATTRIBUTE] = attribute
    tracer.name(tracer.pending_cast(value, dtype).value, attribute.name)
    return Array(value, pending=True)


def _declare(value: ir.Value, fact: Fact, role: Role) -> None:
    value.type = None if fact.dtype is None else ir.TensorType(fact.dtype)
    if role is not Role.CALLEE and fact.shape is not None:
        value.shape = ir.Shape([size if isinstance(size, int) else name_of(size) for size in fact.shape])


def _free(name: str, suffix: str) -> str:
    graph = current().graph
    return (
        _free(f"{name}_{suffix}", suffix)
        if any(name == end.name for end in (*graph.inputs, *graph.outputs))
        else name
    )


def _last_return(definition: Definition) -> Any:
    if isinstance(definition, ast.Lambda):
        return ast.copy_location(ast.Return(definition.body), definition)
    returns = [node for node in own_nodes(definition.body) if isinstance(node, ast.Return) and node.value]
    return returns[-1] if returns else ast.copy_location(ast.Return(None), definition)


def _named_results(node: ast.expr | None, value: Any, position: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of a result, with its name. A key names it, or else a variable, or else its position."""
    if (
        isinstance(node, ast.Tuple | ast.List)
        and isinstance(value, tuple | list)
        and len(node.elts) == len(value)
    ):
        for number, (part, item) in enumerate(zip(node.elts, value, strict=True)):
            yield from _named_results(part, item, f"{position}_{number}".lstrip("_"))
    elif isinstance(value, dict) or hasattr(value, "_fields") or is_record(value):
        yield from named_leaves(value, getattr(node, "id", "") * bool(position))
    elif isinstance(node, ast.Name):
        yield from named_leaves(value, node.id)
    else:
        yield from ((UNNAMED_RESULT + name, leaf) for name, leaf in named_leaves(value, position))


def _leave(program: Program, returned: Any, source: ast.expr | None, role: Role) -> Any:
    """End the graph with the tensors among what the script returned."""
    pairs: list[Array] = []

    def packed(leaf: Any) -> Any:
        if role is Role.CALLEE or not is_complex(leaf):
            return leaf
        pairs.append(stack(parts(leaf), -1))
        return pairs[-1]

    returned = mapped(packed, returned, split=False)
    named = [(name, available(leaf)) for name, leaf in _named_results(source, returned) if leaf is not None]
    if any(isinstance(leaf, Items) for _, leaf in named):
        raise TypeError("a list whose length only a run knows cannot be returned; np.stack it")
    if not named and role is not Role.CALLEE:
        raise ValueError(
            "a script must end by returning a tensor; to give back an argument that it writes, return that"
        )
    made = []
    for (name, leaf), annotation in zip(
        named, result_annotations(program.signature.return_annotation, len(named)), strict=True
    ):
        declared = declare(ir.Value(), annotation)
        if role is Role.CALLEE and declared.dtype is None:
            made.append(
                _output(name, operand(leaf), declared, role) if isinstance(leaf, Array | np.ndarray) else leaf
            )
            continue
        if is_weak(x := operand(leaf)):
            x = convert(x, type_of(x) if declared.dtype is None else declared.dtype.numpy())
        if declared.dtype in _PART_TYPES:
            declared = ir.Value(
                type=ir.TensorType(_PART_TYPES[declared.dtype]),
                shape=declared.shape and ir.Shape([*declared.shape, 2]),
            )
        made.append(_output(name, x, declared, role))
        if any(x is each for each in pairs):
            dtype = ir.DataType.from_numpy(np.promote_types(x.type, np.complex64))
            made[-1] = dataclasses.replace(made[-1], dtype=dtype, shape=x.fact.shape and x.fact.shape[:-1])
    return mapped(lambda leaf: None if leaf is None else made.pop(0), returned)


def _output(name: str, x: Array, declared: ir.Value, role: Role) -> Slot:
    tracer, typed = current(), asarray(x).value
    value = tracer.output(typed if tracer.graph.outputs else tracer.after_checks(typed), "")
    value.name = ""
    value.name = _free(name, "out")
    if role is Role.ANNOTATED and declared.dtype is not None:
        if x.fact.dtype not in (None, declared.dtype):
            raise TypeError(
                f"the result must have its annotated type, {declared.dtype.numpy()}; got {x.type}"
            )
        value.type, value.shape = declared.type, declared.shape
    elif x.fact.rank is not None:  # otherwise export looks for the rank, or refuses
        _declare(value, x.fact, role)
    return Slot(x.fact.dtype, x.fact.shape, x.weak, x.scalar)
