"""Evaluate a script's expressions. Python's own rules are here, and `Semantics` says what happens to tensors."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from onnxscript.values import Opset

from scatterfuncs.errors import ScriptError
from scatterfuncs.scripting.control_flow import IfRan, branch, negated
from scatterfuncs.scripting.memory import NOTHING, Frame, Unavailable
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.source import Source, own_nodes
from scatterfuncs.scripting.tensors import Traced, is_tensor
from scatterfuncs.scripting.tracing import current

_Node = TypeVar("_Node", bound=ast.AST)
_MAY_FAIL = (ast.Call, ast.Subscript, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult, ast.NamedExpr)


class Evaluator:
    """Evaluation in one call of one function.

    Args:
        source: None for code from a library, whose errors belong to the line that called it.
        environment: The function's globals and closure variables.
    """

    def __init__(
        self, source: Source | None, environment: Mapping[str, Any], frame: Frame, meaning: Semantics
    ) -> None:
        self.source, self.environment, self.frame, self.meaning = source, environment, frame, meaning
        self.tracer = current()

    def at(self, node: _Node, action: Callable[[_Node], Any]) -> Any:
        """Give the line of `node` to the nodes that `action` adds and the errors that it raises."""
        if self.source is None:
            return action(node)
        outer, self.tracer.location = self.tracer.location, self.source.location(node)
        try:
            return action(node)
        except ScriptError:
            raise
        except Exception as error:
            raise self.source.blame(node, error) from error
        finally:
            self.tracer.location = outer

    def evaluate(self, node: ast.expr) -> Any:
        return self.at(node, self._evaluate)

    def _evaluate(self, node: ast.expr) -> Any:
        if (handler := getattr(self, f"_{type(node).__name__}", None)) is None:
            raise ValueError(f"a script cannot hold `{ast.unparse(node)}`")
        return self.meaning.adopt(available(handler(node)), None)

    def condition(self, node: ast.expr) -> Any:
        """The truth of an expression: a bool, or a bool tensor."""
        if isinstance(node, ast.BoolOp):
            return self.at(node, lambda _: self._connect(node.op, node.values, self.condition))
        return self.at(node, lambda _: self.meaning.truth(self.evaluate(node)))

    def several(self, node: ast.expr, count: int | None) -> Any:
        """`evaluate`, for `count` names: an operator then gives its optional outputs too."""
        if isinstance(node, ast.Call):
            return self.at(node, lambda _: self.meaning.adopt(available(self._Call(node, count)), None))
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            return self.meaning.read(self.several(node.value, None), self.evaluate(node.slice))
        return self.evaluate(node)

    def store(self, name: str, value: Any) -> None:
        frame: Frame | None = self.frame
        if name in self.frame.nonlocals:
            frame = self.frame.parent
            while frame is not None and name not in frame:
                frame = frame.parent
        if frame is None:
            raise ValueError(
                f"a script can assign only to its own variables; got {name}. Return the value instead"
            )
        if isinstance(value, Traced):
            self.tracer.name(value.buffer.content, name)
        self.tracer.heap.touch(frame)
        frame[name] = value

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.meaning.unpack(self.evaluate(node.value), None)
            else:
                items.append(self.evaluate(node))
        return items

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        frame: Frame | None = self.frame
        while frame is not None and node.id not in frame:
            frame = frame.parent
        if frame is not None:
            if isinstance(value := frame[node.id], IfRan):
                self.tracer.require(value.ran, f"the loop that assigns {node.id} must have run")
                return value.value
            return value
        if node.id in self.environment:
            return self.meaning.adopt(self.environment[node.id], node.id)
        if not hasattr(builtins, node.id):
            raise NameError(f"name {node.id!r} is not defined")
        return getattr(builtins, node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.store(node.target.id, value := self.evaluate(node.value))
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        return self.meaning.adopt(
            self.meaning.member(owner, node.attr), None if is_tensor(owner) else node.attr
        )

    def _JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.evaluate, node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        shown = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion, lambda same: same)(
            value
        )
        return format(shown, self.evaluate(node.format_spec) if node.format_spec else "")

    def _List(self, node: ast.List) -> Any:
        return self.tracer.heap.created(self._items(node.elts))

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self._items(node.elts))

    def _Set(self, node: ast.Set) -> Any:
        return self.tracer.heap.created(set(self._items(node.elts)))

    def _Dict(self, node: ast.Dict) -> Any:
        items: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            items.update(self.evaluate(value) if key is None else {self.evaluate(key): self.evaluate(value)})
        return self.tracer.heap.created(items)

    def _IfExp(self, node: ast.IfExp) -> Any:
        condition = self.condition(node.test)
        if not is_tensor(condition):
            return self.evaluate(node.body if condition else node.orelse)
        if self.meaning.is_elementwise(condition):
            return self.meaning.select(condition, self.evaluate(node.body), self.evaluate(node.orelse))
        return branch(condition, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negated(self.condition(node.operand), weak=True)
        return self.meaning.operate(node.op, self.evaluate(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        return self.meaning.operate(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _Compare(self, node: ast.Compare) -> Any:
        def links(left: Any, position: int) -> Any:
            right, later = self.evaluate(node.comparators[position]), node.comparators[position + 1 :]
            holds = self.meaning.adopt(self.meaning.operate(node.ops[position], left, right), None)
            return (
                self._either(ast.And(), holds, later, lambda: links(right, position + 1)) if later else holds
            )

        return links(self.evaluate(node.left), 0)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._connect(node.op, node.values, self.evaluate)

    def _connect(
        self, symbol: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        first, later = evaluate(nodes[0]), nodes[1:]
        return (
            self._either(symbol, first, later, lambda: self._connect(symbol, later, evaluate))
            if later
            else first
        )

    def _either(
        self, symbol: ast.boolop, first: Any, later: Sequence[ast.expr], rest: Callable[[], Any]
    ) -> Any:
        """`first or rest()`, or with `and`. `later` is the source of `rest`."""
        is_or, condition = isinstance(symbol, ast.Or), self.meaning.truth(first)
        if not is_tensor(condition):
            return first if condition == is_or else rest()
        if self.meaning.is_elementwise(condition):
            return self.meaning.logical(is_or, first, rest())
        if not any(isinstance(node, _MAY_FAIL) for node in own_nodes(later)):
            # The first operand guards nothing, so two truth values need no If.
            second = rest()
            if all(
                is_tensor(x) and (x.fact.dtype, x.fact.rank) == (condition.fact.dtype, 0)
                for x in (first, second)
            ):
                return self.meaning.logical(is_or, first, second)
        return branch(condition, *((lambda: first, rest) if is_or else (rest, lambda: first)))

    def _Subscript(self, node: ast.Subscript) -> Any:
        subject, key = self.evaluate(node.value), self.evaluate(node.slice)
        name = (
            key if isinstance(key, str) else getattr(node.value, "id", getattr(node.value, "attr", "weight"))
        )
        return self.meaning.adopt(
            self.meaning.read(subject, key), name if isinstance(subject, dict | list) else None
        )

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _Call(self, node: ast.Call, outputs: int | None = 1) -> Any:
        callee = self.evaluate(node.func)
        if callee is print:
            return None
        if inspect.ismethod(callee) and isinstance(callee.__self__, Opset):
            callee = self.meaning.member(callee.__self__, callee.__name__)
        args, kwargs = self._items(node.args), dict[str, Any]()
        if callee is super and not args:
            args = [self.environment["__class__"], next(iter(self.frame.values()))]
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})
        return self.meaning.call(callee, args, kwargs, outputs)


def available(value: Any) -> Any:
    """`value`, unless it stands for something that the graph cannot hold."""
    for item in value if type(value) is tuple else [value]:
        if isinstance(item, Unavailable):
            raise ValueError(item.reason)
        if item is NOTHING:
            raise ValueError(
                "this variable belongs to a function that has returned under a condition on a tensor"
            )
    return value
