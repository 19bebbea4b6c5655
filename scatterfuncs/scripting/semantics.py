"""What operators, subscripts and calls mean on tensors.

Here each Python operator is one ONNX operator, which is all that the library's definitions use. `numpy` overrides
this with NumPy's meaning, for users' scripts.
"""

from __future__ import annotations

import ast
import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
from onnxscript.values import Op, Opset

from scatterfuncs.limits import INT64_MAX
from scatterfuncs.scripting.failures import Refusal, natively, pythons
from scatterfuncs.scripting.literals import is_literal
from scatterfuncs.scripting.memory import Frame, Unavailable
from scatterfuncs.scripting.signatures import as_attribute, split_arguments
from scatterfuncs.scripting.tensors import Traced, holds_tensors, is_tensor
from scatterfuncs.scripting.tracing import Operand, current

PYTHON_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{
        ast.FloorDiv: operator.floordiv,
        ast.Mod: operator.mod,
        ast.Pow: operator.pow,
        ast.MatMult: operator.matmul,
    },
    **{
        ast.BitAnd: operator.and_,
        ast.BitOr: operator.or_,
        ast.BitXor: operator.xor,
        ast.Invert: operator.invert,
    },
    **{
        ast.LShift: operator.lshift,
        ast.RShift: operator.rshift,
        ast.USub: operator.neg,
        ast.UAdd: operator.pos,
    },
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not},
    **{ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b},
}
_ONNX_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Mod: "Mod", ast.USub: "Neg"},
    **{ast.Eq: "Equal", ast.Lt: "Less", ast.LtE: "LessOrEqual", ast.Gt: "Greater", ast.GtE: "GreaterOrEqual"},
    **{ast.BitAnd: "And", ast.BitOr: "Or", ast.Invert: "Not", ast.Pow: "Pow"},
}
_POSITION = "the iterator's position"
_VARIADIC = 2**31 - 1  # a schema's count for any number of outputs


@runtime_checkable
class CallResolver(Protocol):
    """A callable whose keyword options choose the ONNX function that a script calls."""

    def resolve_call(
        self, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[onnxscript.OnnxFunction[..., Any], list[Any]]: ...


@runtime_checkable
class Subgraph(Protocol):
    """A nested function, which can be the attribute of an operator such as Scan."""

    def as_graph(self) -> ir.Graph: ...


@dataclasses.dataclass(frozen=True)
class Counted:
    """What a Loop can run over: `count` items, or without end if that is None."""

    count: Any
    item: Callable[[Any], Any]

    def __repr__(self) -> str:
        return "a range"

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(_known_count(self.count)))


def _known_count(count: Any) -> int:
    if not isinstance(count, int):
        reason = "the number of these items must be known at export; got one that only a run knows"
        raise Refusal(TypeError(f"{reason}. Go through them with `for`"))
    return count


class CountedIterator(Iterator[Any]):
    """A `zip`, an `enumerate` or the like that a Loop can run over. As in Python, reading uses it up."""

    def __init__(self, items: Counted) -> None:
        self.items, self._state = items, Frame({_POSITION: 0})

    def __repr__(self) -> str:
        return "an iterator"

    def __next__(self) -> Any:
        taken = self._taken()
        if taken is self.items.count or (
            self.items.count is not None and taken >= _known_count(self.items.count)
        ):
            raise pythons(StopIteration())
        self.move_to(taken + 1)
        return self.items.item(taken)

    def rest(self) -> Counted:
        """The items that have not been read."""
        count, taken = self.items.count, self._taken()
        if isinstance(taken, int) and not taken:
            return self.items
        left = None if count is None else 0 if taken is count else count - taken
        return Counted(left, lambda i: self.items.item(i + taken))

    def move_to(self, position: Any) -> None:
        """With None, how far it has been read is no longer known."""
        current().heap.touch(self._state)
        lost = Unavailable("this iterator is read in two places, one of them a loop; make a list of it")
        self._state[_POSITION] = lost if position is None else position

    def _taken(self) -> Any:
        if isinstance(taken := self._state[_POSITION], Unavailable):
            raise Refusal(taken.reason)
        return taken


class Semantics:
    """The meaning of a library definition."""

    tensor_class: type[Traced] = Traced

    def adopt(self, value: Any, name: str | None) -> Any:
        """The result of an expression as the script sees it. `name` is that of a variable from outside."""
        return value

    def truth(self, value: Any) -> Any:
        """A bool, or a bool tensor."""
        return value if is_tensor(value) else bool(value)

    def is_elementwise(self, condition: Traced) -> bool:
        """Whether `and`, `or` and `a if c else b` go element by element on this condition."""
        return True

    def logical(self, is_or: bool, a: Traced, b: Any) -> Any:
        """`a or b` or `a and b`, element by element."""
        if not is_tensor(b):
            return b if bool(b) == is_or else a
        return self.operate(ast.BitOr() if is_or else ast.BitAnd(), a, b)

    def select(self, condition: Traced, a: Any, b: Any) -> Any:
        """`a if condition else b`, element by element."""
        return self._op("Where", condition, a, b)

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        if isinstance(symbol, ast.Is | ast.IsNot) or not any(map(is_tensor, operands)):
            return PYTHON_OPERATORS[type(symbol)](*operands)
        if isinstance(symbol, ast.NotEq):
            return self._op("Not", self.operate(ast.Eq(), *operands))
        if type(symbol) not in _ONNX_OPERATORS:
            raise ValueError(f"the operator {type(symbol).__name__} has no ONNX form; call an op instead")
        return self._op(_ONNX_OPERATORS[type(symbol)], *operands)

    def operate_in_place(self, symbol: ast.operator, target: Any, value: Any) -> Any:
        """What `target += value` assigns."""
        return self.operate(symbol, target, value)

    def read(self, subject: Any, key: Any) -> Any:
        """`subject[key]`."""
        if not is_tensor(subject):
            return subject[key]
        if not isinstance(key, slice) or key.step is not None:
            raise ValueError(f"a library function's subscript must be `start:stop`; got {key!r}")
        numbers = [key.start or 0, INT64_MAX if key.stop is None else key.stop, 0, 1]
        constants = {number: Traced(current().literal([number])) for number in numbers}
        return self._op("Slice", subject, *(constants[number] for number in numbers))

    def write(self, subject: Any, key: Any, value: Any) -> None:
        """`subject[key] = value`."""
        current().heap.touch(subject)
        subject[key] = value

    def update(self, subject: Any, key: Any, symbol: ast.operator, value: Callable[[], Any]) -> None:
        """`subject[key] += value()`."""
        old = self.adopt(self.read(subject, key), None)
        self.write(subject, key, self.operate_in_place(symbol, old, value()))

    def member(self, owner: Any, name: str) -> Any:
        """`owner.name`."""
        if not isinstance(owner, Opset) or name in ("domain", "version"):
            return natively(getattr, owner, name)
        if owner.domain == "" and name not in owner:
            raise ValueError(f"opset {owner.version} has no operator {name}")
        return Op(owner, name)

    def set_member(self, owner: Any, name: str, value: Any) -> None:
        """`owner.name = value`."""
        raise ValueError("a library function assigns to no attribute")

    def iterate(self, value: Any) -> Iterator[Any]:
        """`iter(value)`, for a reader that starts at once."""
        return iter(list(value))

    def require_known_text(self, value: Any) -> None:
        """Refuse a string that was formatted from a tensor."""

    def unpack(self, value: Any, count: int | None) -> list[Any]:
        """The items of `value`, of which there must be `count`, if that is given."""
        return list(value)

    def counted(self, value: Any) -> Counted | None:
        """`value` as the subject of a Loop; None if a `for` over it must be unrolled."""
        return value if isinstance(value, Counted) else None

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any], outputs: int | None = 1) -> Any:
        """`callee(*args, **kwargs)`. An operator gives `outputs` of its optional outputs, or for None all."""
        if isinstance(callee, CallResolver):
            return self.call_operator(*callee.resolve_call(args, kwargs), {}, outputs)
        if isinstance(callee, Op):
            current().effects.calls_operators = True
            return self.call_operator(callee, args, kwargs, outputs)
        if callee is range and holds_tensors(args):
            return Counted(*args, lambda counter: counter)  # type: ignore[call-arg]
        return callee(*args, **kwargs)

    def call_operator(self, callee: Op, args: list[Any], kwargs: dict[str, Any], outputs: int | None) -> Any:
        inputs, given = split_arguments(callee, args, kwargs)
        attributes = {
            name: as_attribute(name, value.as_graph() if isinstance(value, Subgraph) else value, declared)
            for name, (value, declared) in given.items()
            if value is not None
        }
        results = self.apply(callee, inputs, attributes, _output_count(callee, attributes, outputs))
        return results[0] if len(results) == 1 else tuple(results)

    def apply(
        self, callee: Op, inputs: Sequence[Any], attributes: Mapping[str, ir.Attr], count: int
    ) -> list[Any]:
        """The results of one node."""
        if isinstance(callee, onnxscript.OnnxFunction):
            current().register(callee)
        return [*map(Traced, current().node(callee, [*map(self.operand, inputs)], attributes, count))]

    def operand(self, value: Any) -> Operand:
        """An input of a node. A literal stays bare, for the CastLike pass."""
        if value is None or isinstance(value, Traced):
            return None if value is None else value.value
        if is_literal(value):
            return current().literal(value)
        if not isinstance(value, str | list | np.ndarray | np.generic | onnx.TensorProto) or holds_tensors(
            value
        ):
            raise TypeError(f"an operand must be a tensor, a number, a list or an array; got {value!r}")
        return current().op(
            "Constant", value=ir.tensor(value if isinstance(value, onnx.TensorProto) else np.array(value))
        )

    def _op(self, op_type: str, *operands: Any) -> Traced:
        return Traced(current().op(op_type, *map(self.operand, operands)))


def _output_count(callee: Op, attributes: Mapping[str, ir.Attr], wanted: int | None) -> int:
    if isinstance(callee, onnxscript.OnnxFunction):
        return len(callee.function_ir.outputs)
    if callee.name == "Split" and "num_outputs" in attributes and not attributes["num_outputs"].is_ref():
        return attributes["num_outputs"].as_int()
    schema = callee.op_schema
    least, most = (max(schema.min_output, 1), schema.max_output) if schema else (1, _VARIADIC)
    if wanted is None:
        return most if most < _VARIADIC else least
    return max(least, min(wanted, most))
