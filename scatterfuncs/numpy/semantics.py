"""NumPy's meaning for the operators, subscripts and built-in functions in a user's script."""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.values import Op

from scatterfuncs.functions.operators import numpy_bitwise, numpy_floor_divide, numpy_invert, numpy_shift
from scatterfuncs.numpy.subscripts import Subscript
from scatterfuncs.passes import script_marks
from scatterfuncs.passes.operands import ARITHMETIC
from scatterfuncs.scripting.control_flow import Unavailable, branch
from scatterfuncs.scripting.expressions import Evaluator, key_has_tensor
from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.literals import is_literal
from scatterfuncs.scripting.source import Source
from scatterfuncs.scripting.statements import run_body
from scatterfuncs.scripting.tracing import Traced, holds_tensors, is_tensor
from scatterfuncs.scripting.translate import IN_PLACE

_BOOL, _INT64 = ir.DataType.BOOL, ir.DataType.INT64
_SYMBOLS: dict[type[ast.AST], str] = {
    **{
        ast.Add: "+",
        ast.Sub: "-",
        ast.Mult: "*",
        ast.Div: "/",
        ast.FloorDiv: "//",
        ast.Mod: "%",
        ast.Pow: "**",
    },
    **{ast.MatMult: "@", ast.USub: "-", ast.Invert: "~", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{
        ast.LShift: "<<",
        ast.RShift: ">>",
        ast.Eq: "==",
        ast.Lt: "<",
        ast.LtE: "<=",
        ast.Gt: ">",
        ast.GtE: ">=",
    },
}
_BITWISE = {"&": "And", "|": "Or", "^": "Xor", "~": "Not"}
_UPDATES = ("set", "add", "subtract", "multiply", "max", "min")
_AUGMENTED: dict[type, str] = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}


@dataclasses.dataclass(frozen=True)
class _At:
    """`x.at`, then `x.at[key]`, then `x.at[key].add`."""

    x: Traced
    subscript: Subscript | None = None
    operation: str | None = None

    def __repr__(self) -> str:
        return "`x.at` without its `[key].set(values)`"


class NumpyEvaluator(Evaluator):
    """Evaluation in the scope of a user's script, or of a helper that it calls."""

    located = True

    def tensor(self, value: Any) -> Traced:
        """Any operand as a tensor. A list of scalars, such as `[x.shape[0], -1]`, is a vector."""
        if not holds_tensors(value):
            return self.tracer.tensor(value)
        # Reshape refuses an item that is no scalar.
        items = [self.tracer.op("Reshape", item, [1]) if is_tensor(item) else [item] for item in value]
        return self.tracer.op("Concat", *items, axis=0)

    def integer(self, value: Traced) -> Traced:
        """An integer tensor as a Python integer would be: int64, until it meets a tensor."""
        cast = self._optional(self.tracer.op("Cast", value, to=int(_INT64)))
        cast.node.metadata_props[script_marks.OPERATOR] = script_marks.BOUND
        return self.tracer.size(cast)

    def _optional(self, cast: Traced) -> Traced:
        cast.node.metadata_props[script_marks.OPTIONAL_CAST] = ""
        return cast

    def truth(self, value: Any) -> Any:
        if is_tensor(value) and value.dtype == ir.DataType.STRING:
            return self.operate(ast.NotEq(), value, "")
        if is_tensor(value) and value.dtype not in (None, _BOOL):
            return self.tracer.op("Cast", value, to=int(_BOOL))
        return value

    def operate(self, operator: ast.AST, *operands: Any) -> Traced:
        if isinstance(operator, ast.In | ast.NotIn):
            return self._contains(*operands, negate=isinstance(operator, ast.NotIn))
        if isinstance(operator, ast.Not):
            operands = (self.truth(operands[0]),)
        if (symbol := _SYMBOLS.get(type(operator))) is None:
            return super().operate(operator, *operands)
        if any(is_tensor(operand) and operand.is_shape for operand in operands):
            return self._on_shapes(symbol, operands)
        operands = tuple(self._operand(operand) for operand in operands)
        if len(operands) == 2:
            a, b = operands
            if symbol == "/" and (_is_bool(a) or _is_bool(b)):
                a, b = (float(x) if type(x) is int else x for x in operands)  # a mask is no integer tensor
            operands = self._as_number(a, b, symbol), self._as_number(b, a, symbol)
        if symbol == "//":
            positive = type(operands[1]) is int and operands[1] > 0
            result: Traced = self.call(numpy_floor_divide, list(operands), {"positive": positive})
        elif symbol in ("<<", ">>"):
            result = self.call(numpy_shift, list(operands), {"left": symbol == "<<"})
        elif symbol in _BITWISE:
            result = self._bitwise(symbol, operands)
        else:
            result = super().operate(operator, *operands)
        if result.node.domain:
            result.dtype = next((x.dtype for x in operands if is_tensor(x) and x.dtype), None)
        result.node.metadata_props[script_marks.OPERATOR] = symbol
        return result

    def _operand(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.tracer.op("Constant", value_string=value)
        return value if is_literal(value) else self.tensor(value)

    def _as_number(self, value: Any, other: Any, symbol: str) -> Any:
        """A tensor that is known to be bool, in the type of the number that it meets."""
        if not is_tensor(value) or value.dtype != _BOOL or _is_bool(other):
            return value
        if not is_tensor(other) and symbol not in ARITHMETIC:
            return value
        if not is_tensor(other) or other.attribute is not None or other.value in self.tracer.sizes:
            return self.tracer.size(self.tracer.op("Cast", value, to=int(_INT64)))
        if other.value.producer() is not None and other.node.op_type == "Constant":
            return self.tracer.op("Cast", value, to=int(other.dtype))
        return self._optional(self.tracer.op("CastLike", value, other))

    def _bitwise(self, symbol: str, operands: Sequence[Any]) -> Any:
        if all(map(_is_bool, operands)):
            return self.tracer.op(_BITWISE[symbol], *operands)
        is_integer = all(not is_tensor(x) or x.dtype not in (None, _BOOL) for x in operands)
        if is_integer and (self.tracer.opset or 18) >= 18:
            return self.tracer.op(f"Bitwise{_BITWISE[symbol]}", *operands)
        if symbol == "~":
            return self.call(numpy_invert, list(operands), {})
        return self.call(numpy_bitwise, list(operands), {"operator": _BITWISE[symbol].lower()})

    def _contains(self, item: Any, choices: Any, *, negate: bool) -> Traced:
        if is_tensor(choices) or isinstance(choices, str) or not choices:
            raise ValueError(f"`in` must be followed by a tuple or a list with items; got {choices!r}")
        matches = [
            self.operate(ast.Eq(), item, choice)
            for choice in (sorted(choices) if isinstance(choices, set) else choices)
        ]
        found = functools.reduce(functools.partial(self.tracer.op, "Or"), matches)
        return self.tracer.op("Not", found) if negate else found

    def _on_shapes(self, symbol: str, operands: Sequence[Any]) -> Traced:
        """`x.shape` is a tuple, so `+` joins it to another."""
        if symbol != "+" or not all(isinstance(x, tuple) or (is_tensor(x) and x.is_shape) for x in operands):
            raise TypeError(
                f"`x.shape` is a tuple, which takes only `+` with a tuple; got {symbol}. A vector is op.Shape(x)"
            )
        return dataclasses.replace(
            self.tracer.op("Concat", *map(self.tensor, operands), axis=0), is_shape=True
        )

    def _IfExp(self, node: ast.IfExp) -> Any:
        condition = self.truth(self.evaluate(node.test))
        if not is_tensor(condition):
            return self.evaluate(node.body if condition else node.orelse)
        then, otherwise = (
            lambda arm=arm: {"the result": self.evaluate(arm)} for arm in (node.body, node.orelse)
        )
        result = branch(self.tracer, condition, then, otherwise)["the result"]
        if isinstance(result, Unavailable):
            raise ValueError(result.reason)
        self.tracer.graph[-1].metadata_props.setdefault(script_marks.BRANCH, script_marks.EXPRESSION)
        return result

    def member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _At):
            if owner.subscript is None or name not in _UPDATES:
                raise ValueError(f"`x.at[key]` has {', '.join(_UPDATES)}; got `{name}`")
            return dataclasses.replace(owner, operation=name)
        if name == "at" and isinstance(owner, Traced | np.ndarray):
            return _At(self.tensor(owner))
        if is_tensor(owner) and name == "shape":
            return dataclasses.replace(self.tracer.size(self.tracer.op("Shape", owner)), is_shape=True)
        if is_tensor(owner) and name == "ndim":
            rank = self.tracer.size(self.tracer.op("Size", self.tracer.op("Shape", owner)))
            return dataclasses.replace(rank, is_static=True)
        if is_tensor(owner) and name == "size":
            return self.tracer.size(self.tracer.op("Size", owner))
        value = super().member(owner, name)
        if isinstance(value, np.ndarray):
            self.tracer.labels.setdefault(id(value), name)
        return value

    def subscript(self, subject: Any, key: Any) -> Any:
        if isinstance(subject, _At):
            return _At(subject.x, Subscript(self, subject.x, key))
        return super().subscript(subject, key)

    def read(self, subject: Any, key: Any) -> Any:
        if holds_tensors(subject) or isinstance(subject, dict):
            raise TypeError(
                "the index of a list of tensors or a dictionary must be known while scripting; got a tensor. "
                "Loop over the list itself, or over `enumerate` of it"
            )
        result = Subscript(self, self.tensor(subject), key).read()
        result.is_shape = is_tensor(subject) and subject.is_shape and isinstance(key, slice)
        return result

    def write(self, subject: Any, key: Any, value: Any, operator: ast.operator | None) -> Any:
        in_graph = is_tensor(subject) or (isinstance(subject, np.ndarray) and key_has_tensor([key, value]))
        if in_graph and type(operator) in _AUGMENTED:
            return Subscript(self, self.tensor(subject), key).write(
                value, _AUGMENTED[type(operator)], once=True
            )
        if operator is not None:
            value = self.apply(operator, self.subscript(subject, key), value)
        if in_graph:
            return Subscript(self, self.tensor(subject), key).write(value, "set")
        if key_has_tensor(key):
            raise TypeError(f"to be assigned at a tensor, it must be a tensor or an array; got {subject!r}")
        changed = list(subject) if holds_tensors(subject) else copy.copy(subject)
        changed[key] = value
        return changed

    def unpack(self, tensor: Traced, count: int) -> Sequence[Any]:
        # This Reshape fails unless the first dimension has that many entries.
        shape = self.tracer.op(
            "Concat", [count], self.read(self.tracer.op("Shape", tensor), slice(1, None)), axis=0
        )
        rows = self.tracer.op("Reshape", tensor, shape)
        return [self.read(rows, position) for position in range(count)]

    def counted(self, *bounds: Any) -> tuple[Any, Callable[[Traced], Any]]:
        range(*(1 if is_tensor(bound) else bound for bound in bounds))  # for Python's own errors
        given: list[Any] = [self.integer(b) if is_tensor(b) else int(b) for b in bounds]
        start, stop, step = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
        if not holds_tensors(given):
            count: Any = len(range(start, stop, step))
        elif step == 1:
            count = stop if start == 0 else self.tracer.op("Sub", stop, start)
        else:
            sign = self.tracer.op("Sign", step) if is_tensor(step) else 1 if step > 0 else -1
            length = self.apply(
                ast.Add(), self.apply(ast.Sub(), stop, start), self.apply(ast.Sub(), step, sign)
            )
            count = self.tracer.op("Div", length, step)

        def item(counter: Traced) -> Traced:
            counter = self.tracer.size(counter)
            counter = counter if step == 1 else self.tracer.op("Mul", counter, step)
            return counter if start == 0 else self.tracer.op("Add", counter, start)

        return count, item

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any], written: str = "") -> Any:
        if isinstance(callee, _At):
            if callee.subscript is None or callee.operation is None or len(args) != 1 or kwargs:
                raise TypeError(
                    "an update must read `x.at[key].add(values)`, with nothing else in the brackets"
                )
            return callee.subscript.write(args[0], callee.operation)
        if isinstance(callee, ScriptFunction) and self._gives_number(callee):
            bound = inspect.signature(callee.function).bind(*args, **kwargs)
            bound.apply_defaults()
            is_attribute = callee.function_ir.attributes.__contains__
            arguments = {
                k: v if is_attribute(k) or v is None else self.tensor(v) for k, v in bound.arguments.items()
            }
            source, environment = callee.function_ir.meta[IN_PLACE]
            return self._in_place(source, environment, arguments)
        if not key_has_tensor([*args, *kwargs.values()]):
            return super().call(callee, args, kwargs, written)
        if inspect.ismethod(callee):
            callee, args = callee.__func__, [callee.__self__, *args]
        if inspect.isfunction(callee):
            if hasattr(callee, "__wrapped__"):
                raise TypeError(
                    f"a helper that is given a tensor must have no decorator; {callee.__name__} has one"
                )
            bound, source = inspect.signature(callee).bind(*args, **kwargs), Source(callee)
            bound.apply_defaults()
            return self._in_place(source, source.environment(), bound.arguments)
        if holds_tensors(args) and not kwargs:
            if callee is abs:
                return self.tracer.op("Abs", *args)
            if callee is len:
                return self.read(self.member(args[0], "shape"), 0)
            if (callee is min or callee is max) and len(args) > 1:
                return self.tracer.op(callee.__name__.title(), *args)
        return super().call(callee, args, kwargs, written)

    def _gives_number(self, callee: ScriptFunction) -> bool:
        """An ONNX function's output has a type, so a script that returns a bare number is scripted in place."""
        body = callee.function_ir
        return IN_PLACE in body.meta and body.opset_imports[""] == (self.tracer.opset or 18)

    def _in_place(self, source: Source, environment: Mapping[str, Any], arguments: Mapping[str, Any]) -> Any:
        return run_body(type(self)(source, environment, self.tracer), source.parse(), arguments)

    def call_operator(self, callee: Op, args: list[Any], kwargs: dict[str, Any]) -> Any:
        is_standard = type(callee) is Op and not callee.opset.domain
        if (
            is_standard
            and callee.name == "ConstantOfShape"
            and len(args) == 1
            and is_literal(kwargs.get("value"))
        ):
            return self.tracer.op("Expand", np.array(kwargs["value"], object).item(), self.tensor(args[0]))
        args = [self.tensor(value) if holds_tensors(value) else value for value in args]
        result = super().call_operator(callee, args, kwargs)
        return self.tracer.size(result) if is_standard and callee.name in ("Shape", "Size") else result


def _is_bool(value: Any) -> bool:
    return bool(value.dtype == _BOOL if is_tensor(value) else np.asarray(value).dtype == np.bool_)
