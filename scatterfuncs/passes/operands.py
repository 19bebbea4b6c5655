"""Settle what a script's operands leave open until their element types are known.

- A bool that meets a number is cast to the number's type. Any other two types are an error.
- A computed scalar that meets an integer type fails the run if that type cannot hold it.
- A float attribute that meets float64 keeps all its digits.
- A comparison of a string attribute becomes its result.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.element_types import TypeInference, Types, output_types
from scatterfuncs.analysis.operator_types import (
    Attributes,
    bound_attributes,
    call_bindings,
    check_call,
    is_operator,
    subgraphs,
)
from scatterfuncs.errors import ScriptError
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import Builder, Names, remove_unused
from scatterfuncs.passes import script_marks
from scatterfuncs.passes.check import PROMOTED
from scatterfuncs.passes.constants import FLOATS, as_literal, type_name
from scatterfuncs.passes.scalars import same_type_inputs

_Row = Sequence[DataType | None]
_BOOL, _INT64, _DOUBLE = DataType.BOOL, DataType.INT64, DataType.DOUBLE
_NOT_ON_BOOL = ("-", "/", "//", "%", "**", "<<", ">>")
_NOT_ON_FLOATS = ("&", "|", "^", "~", "<<", ">>", script_marks.BOUND)
ARITHMETIC = ("+", "*", *_NOT_ON_BOOL, "&", "|", "^")
"""The operators under which a bool that meets a Python number becomes a number too."""


def is_scripted(scope: ir.Graph | ir.Function) -> bool:
    return any(script_marks.SOURCE in node.metadata_props for node in scope.all_nodes())


def edit_callee(model: ir.Model, call: ir.Node, edit: Callable[[ir.Function], bool]) -> None:
    """Let `call` alone see the changes that `edit` makes to its function, if it makes any."""
    function = model.functions[call.op_identifier()].clone()
    if edit(function):
        stem = function.name
        for number in itertools.count(2):
            function.name = call.op_type = f"{stem}_{number}"
            present = model.functions.setdefault(function.identifier(), function)
            if present is function or ir.to_proto(present) == ir.to_proto(function):
                return


class OperandResolver:
    """Edits one graph or function body, for one call of it."""

    def __init__(
        self,
        model: ir.Model,
        scope: ir.Graph | ir.Function,
        bindings: Attributes | None = None,
        callers: Sequence[ir.Function] = (),
        inference: TypeInference | None = None,
    ) -> None:
        self._model, self._scope, self._bindings, self._callers = model, scope, bindings, callers
        self._inference = inference or TypeInference(model.functions)
        self._names = Names(scope)
        self._types: Types = {}
        self._results: _Row = ()
        self._numbers: set[ir.Value | None] = set()
        """The bool values that may be numbers which followed a mask, such as the 0 that starts a count."""
        self._modified = False

    def run(self, inputs: _Row = ()) -> bool:
        """Whether anything changed."""
        graph = self._scope.graph if isinstance(self._scope, ir.Function) else self._scope
        self._results = self._visit(graph, inputs)
        divisions = collections.defaultdict(list)
        for node in list(graph.all_nodes()):
            if label := node.metadata_props.get(script_marks.DIVISION):
                divisions[label].append(node)
            if is_operator(node, "Cast", "CastLike"):
                self._finish_cast(node)
        for nodes in divisions.values():
            met = [self._types.get(node.outputs[0]) for node in nodes if node.op_type != "Div"]
            if met and all(dtype and dtype.is_integer() for dtype in met):
                for node in (node for node in nodes if node.op_type == "Div"):
                    self._truncate(node)
        return self._modified

    def _visit(self, graph: ir.Graph, inputs: _Row) -> _Row:
        self._record(list(graph.initializers.values()), ())
        self._record(graph.inputs, inputs)
        for node in list(graph):
            if script_marks.SOURCE in node.metadata_props and not self._fold_text(node):
                self._unify(node)
            if node.graph is not None:
                self._record(node.outputs, self._infer(node))
                if PROMOTED in node.metadata_props and self._of(node.inputs)[0] != _BOOL:
                    self._numbers.update(node.outputs)
        return self._of(graph.outputs)

    def _of(self, values: Sequence[ir.Value | None]) -> list[DataType | None]:
        return [None if value is None else self._types.get(value) for value in values]

    def _record(self, values: Sequence[ir.Value], dtypes: _Row) -> None:
        for value, dtype in zip(values, itertools.chain(dtypes, itertools.repeat(None)), strict=False):
            if dtype := dtype or value.dtype:
                self._types[value] = dtype

    def _infer(self, node: ir.Node) -> _Row:
        inputs, bodies = self._of(node.inputs), list(subgraphs(node))
        if is_operator(node, "If"):
            then, otherwise = (self._visit(body, ()) for body in bodies)
            for body in bodies:
                self._pass_numbers(body.outputs, node.outputs)
            self._require_same(node, "in both branches", then, otherwise)
            return [a or b for a, b in zip(then, otherwise, strict=False)]
        if is_operator(node, "Loop"):
            self._pass_numbers(node.inputs, bodies[0].inputs)
            results = self._visit(bodies[0], [_INT64, _BOOL, *inputs[2:]])[1:]
            self._require_same(node, "in every turn of a loop", inputs[2:], results)
            return results
        if bodies:
            return self._visit(bodies[0], inputs[len(inputs) - len(bodies[0].inputs) :])
        if (callee := self._model.functions.get(node.op_identifier())) is None:
            return output_types(node, inputs, self._scope.opset_imports, self._bindings)
        bindings = call_bindings(node, callee, self._bindings)
        if callee.domain == marks.DOMAIN:
            return self._inference.call(callee, inputs, bindings)
        check_call(callee, self._callers)
        outputs: list[DataType | None] = []

        def edit(function: ir.Function) -> bool:
            inner = OperandResolver(
                self._model, function, bindings, [*self._callers, callee], self._inference
            )
            inner._numbers = {
                b for a, b in zip(node.inputs, function.inputs, strict=False) if a in self._numbers
            }
            modified = inner.run(inputs)
            outputs.extend(inner._results)
            self._modified |= modified
            return modified

        edit_callee(self._model, node, edit)
        return outputs

    def _pass_numbers(self, sources: Sequence[ir.Value | None], targets: Sequence[ir.Value]) -> None:
        self._numbers.update(b for a, b in zip(sources, targets, strict=False) if a in self._numbers)

    def _require_same(self, node: ir.Node, where: str, first: _Row, second: _Row) -> None:
        for value, a, b in zip(node.outputs, first, second, strict=False):
            if a and b and a != b and script_marks.SOURCE in node.metadata_props:
                raise _error(
                    node,
                    f"{re.sub(r'_[0-9]+$', '', str(value.name))} must have one element type {where}; {_mixed(a, b)}",
                )

    def _unify(self, node: ir.Node) -> None:
        symbol = node.metadata_props.get(script_marks.OPERATOR)
        groups = same_type_inputs(node, self._scope.opset_imports)
        if symbol is not None:
            groups = [[0] if symbol == "~" else list(range(min(len(node.inputs), 2)))]
        if symbol in ARITHMETIC and self._of(node.inputs) == [_BOOL, _BOOL]:
            self._restore_number(node)
        for slots in groups:
            dtypes = {slot: dtype for slot in slots if (dtype := self._of(node.inputs)[slot])}
            numbers = {dtype: node.inputs[slot] for slot, dtype in dtypes.items() if dtype != _BOOL}
            if symbol == "**" and dtypes.get(0) in FLOATS and _is_constant(node.inputs[1]):
                continue  # a captured NumPy number follows the tensor, here without a cast
            if symbol == script_marks.ASSIGNMENT and dtypes.get(0) == _BOOL and numbers:
                numbers = {_BOOL: None, **numbers}
            if len(numbers) > 1:
                what = (
                    "the tensor and the values"
                    if symbol == "="
                    else f"the operands of {symbol or node.op_type}"
                )
                raise _error(node, f"{what} must have one element type; {_mixed(*list(numbers)[:2])}")
            for dtype in numbers:
                for slot in (slot for slot in dtypes if dtypes[slot] == _BOOL):
                    self._feed(node, slot, lambda build, value, dtype=dtype: build.cast(value, dtype), dtype)
        first = self._of(node.inputs)[0] if node.inputs else None
        if first is None:
            return
        if first != _BOOL and is_operator(node, "If", "Not") and "callee" not in node.meta:
            self._feed(node, 0, lambda build, value: build.cast(value, _BOOL), _BOOL)
        elif first != _BOOL and is_operator(node, "And", "Or", "Not", "Xor", "If"):
            raise _error(node, f"a condition must have the type bool; got {type_name(first)}. Write `x != 0`")
        if first == _BOOL and symbol in ("+", "*") and self._numbers.intersection(node.inputs):
            raise _error(
                node, f"a mask under {symbol} must be a number here; got bool. Convert it with op.Cast"
            )
        if first == _BOOL and symbol in _NOT_ON_BOOL:
            raise _error(node, f"{symbol} must be given a number; got only bool. Write `~`, `^` or op.Cast")
        if first in FLOATS and symbol in _NOT_ON_FLOATS:
            raise _error(node, f"{symbol} takes only integers or bool; got {type_name(first)}")
        if symbol == "%" and first.is_integer():
            self._modified |= node.attributes.pop("fmod", None) is not None

    def _restore_number(self, node: ir.Node) -> None:
        """A number that was to follow a tensor keeps its own type if that tensor is bool, as in `1 - mask`."""
        for slot, value in enumerate(node.inputs):
            cast = None if value is None else value.producer()
            if cast is None or PROMOTED not in cast.metadata_props:
                continue
            if (source := cast.inputs[0]) is not None and (dtype := self._types.get(source)) not in (
                None,
                _BOOL,
            ):
                wide = _DOUBLE if dtype in FLOATS or node.op_type == "Div" else _INT64
                if (literal := as_literal(source)) is not None and literal.typed:
                    wide = literal.dtype
                node.replace_input_with(slot, source)
                self._feed(node, slot, lambda build, value, wide=wide: build.cast(value, wide), wide)
                remove_unused([value])

    def _fold_text(self, node: ir.Node) -> bool:
        if not is_operator(node, "Equal") or self._of(node.inputs) != [DataType.STRING] * 2:
            return False
        texts = [self._attribute(value, "value_string") for value in node.inputs]
        if None in texts:
            return False
        old, result = list(node.inputs), ir.node("Constant", [], {"value": ir.tensor(texts[0] == texts[1])})
        assert node.graph is not None
        ir.convenience.replace_nodes_and_values(
            node.graph, node, [node], [result], node.outputs, result.outputs
        )
        remove_unused(old)
        self._types[result.outputs[0]], self._modified = _BOOL, True
        return True

    def _attribute(self, value: ir.Value | None, name: str) -> object:
        node = None if value is None else value.producer()
        if node is None or not is_operator(node, "Constant"):
            return None
        attribute = bound_attributes(node, self._bindings).get(name)
        return None if attribute is None else attribute.value

    def _finish_cast(self, cast: ir.Node) -> None:
        source, result = cast.inputs[0], cast.outputs[0]
        have, want = self._of([source, result])
        if source is None or have is None or want is None or cast.graph is None:
            return
        number = self._attribute(source, "value_float")
        if have == want:
            # A function keeps such a cast, since to remove it would take a copy for each set of types.
            if script_marks.OPTIONAL_CAST in cast.metadata_props and not (
                self._callers or result.is_graph_output()
            ):
                result.replace_all_uses_with(source)
                cast.graph.remove(cast, safe=True)
        elif want == _DOUBLE and isinstance(number, float) and number != float(np.float32(number)):
            if PROMOTED in cast.metadata_props:
                self._feed(
                    cast, 0, lambda build, _: build.op("Constant", value=ir.tensor(np.float64(number))), want
                )
                remove_unused([source])
        elif (location := cast.metadata_props.get(script_marks.COMPUTED)) and want not in FLOATS:
            del cast.metadata_props[script_marks.COMPUTED]
            exact = script_marks.DIVISION not in cast.metadata_props
            if exact or want != _INT64:
                self._feed(
                    cast,
                    0,
                    lambda build, value: _require_held(build, value, have, want, location, exact),
                    _INT64,
                )

    def _truncate(self, division: ir.Node) -> None:
        quotient, build = division.outputs[0], Builder(self._names, division.outputs[0].name)
        uses, graph = list(quotient.uses()), division.graph
        whole = build.cast(build.cast(quotient, _INT64), self._types[quotient])
        division.append(build.nodes)
        for node, slot in uses:
            node.replace_input_with(slot, whole)
        if graph is not None and quotient in graph.outputs:
            graph.outputs[graph.outputs.index(quotient)] = whole
        self._modified = True

    def _feed(self, node: ir.Node, slot: int, make: Callable[..., ir.Value], dtype: DataType) -> None:
        """Put what `make` builds from an input of `node` in its place."""
        old = node.inputs[slot]
        assert old is not None
        build = Builder(self._names, old.name)
        new = make(build, old)
        node.prepend(build.nodes)
        node.replace_input_with(slot, new)
        self._types[new], self._modified = dtype, True


def _require_held(
    build: Builder, value: ir.Value, have: DataType, want: DataType, location: str, exact: bool
) -> ir.Value:
    """`value` as int64, by way of an index that is out of range unless `want` holds it."""
    whole = value if have == _INT64 else build.cast(value, _INT64)
    back = build.op("Abs", whole) if want == DataType.UINT64 else build.cast(build.cast(whole, want), _INT64)
    held = (
        build.op("Equal", build.cast(back, have), value)
        if exact and have != _INT64
        else build.op("Equal", back, whole)
    )
    failures = build.op("ReduceSum", build.cast(build.op("Not", held), _INT64), keepdims=0)
    zero = build.op("Gather", build.constant([0]), failures)
    build.nodes[-1].name = build.names.fresh(
        f"{location}: a number that meets {type_name(want)} must fit in it"
    )
    return build.op("Add", whole, zero)


def _is_constant(value: ir.Value | None) -> bool:
    return value is not None and as_literal(value) is not None


def _mixed(a: DataType, b: DataType) -> str:
    return f"got {type_name(a)} and {type_name(b)}. Convert one with op.Cast or op.CastLike"


def _error(node: ir.Node, message: str) -> ScriptError:
    return ScriptError(f"{node.metadata_props[script_marks.SOURCE]}: {message}")
