"""Evaluate a script's expressions. Python's own rules are here, and `Semantics` says what happens to tensors."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onnxscript.values import Opset

from scatterfuncs.scripting.control_flow import IfRan, branch, negated
from scatterfuncs.scripting.failures import Call, Refusal, located, natively, pythons
from scatterfuncs.scripting.memory import NOTHING, Frame, Unavailable
from scatterfuncs.scripting.scopes import Outside, owner_of
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.source import own_nodes
from scatterfuncs.scripting.tensors import Traced, is_tensor
from scatterfuncs.scripting.tracing import current

_Node = TypeVar("_Node", bound=ast.AST)
_MAY_FAIL = (ast.Call, ast.Subscript, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult, ast.NamedExpr)


class Evaluator:
    """Evaluation in one call of one function."""

    def __init__(self, call: Call, outside: Outside, frame: Frame, meaning: Semantics) -> None:
        self.call, self.outside, self.frame, self.meaning = call, outside, frame, meaning
        self.tracer = current()

    def at(self, node: _Node, action: Callable[[_Node], Any]) -> Any:
        """Give the line of `node` to the nodes that `action` adds and the errors that it raises."""
        places = self.tracer.places
        places.append((self.call, node))
        try:
            return action(node)
        except (Refusal, Exception) as error:
            if (failure := located(error, places)) is error:
                raise
            raise failure from error
        finally:
            places.pop()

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

    def store(self, name: str, value: Any, frame: Frame | None = None) -> None:
        """Assign a variable. One whose name is no identifier is the interpreter's own, and stays in this frame."""
        owner = owner_of(name, self.frame if frame is None else frame) if name.isidentifier() else self.frame
        if isinstance(value, Traced):
            self.tracer.name(value.buffer.content, name)
        if owner is None or name in owner.globals:
            self.outside.write(name, value, self.tracer.heap, is_global=owner is not None)
        else:
            self.tracer.heap.touch(owner)
            owner[name] = value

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
        name, frame = node.id, owner_of(node.id, self.frame)
        if frame is None or name in frame.globals:
            return self.meaning.adopt(self.outside.read(name, is_global=frame is not None), name)
        if name not in frame:
            raise pythons(UnboundLocalError(f"the variable {name} is read before it is assigned"))
        if isinstance(value := frame[name], IfRan):
            self.tracer.require(value.ran, f"the loop that assigns {name} must have run")
            return value.value
        return value

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.store(node.target.id, value := self.evaluate(node.value), self._function_frame())
        return value

    def _function_frame(self) -> Frame:
        frame = self.frame
        while frame.is_comprehension and frame.parent is not None:
            frame = frame.parent
        return frame

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        return self.meaning.adopt(
            self.meaning.member(owner, node.attr), None if is_tensor(owner) else node.attr
        )

    def _JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.evaluate, node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        if convert := {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion):
            value = natively(convert, value)
        specification = self.evaluate(node.format_spec) if node.format_spec else ""
        return natively(format, value, specification)  # type: ignore[no-any-return]

    def _List(self, node: ast.List) -> Any:
        return self.tracer.heap.created(self._items(node.elts))

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self._items(node.elts))

    def _Set(self, node: ast.Set) -> Any:
        return self.tracer.heap.created(self.meaning.call(set, [self._items(node.elts)], {}))

    def _Dict(self, node: ast.Dict) -> Any:
        items: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            items.update(self.evaluate(value) if key is None else {self.evaluate(key): self.evaluate(value)})
        self.meaning.require_known_text(list(items))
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
        if inspect.ismethod(callee) and isinstance(callee.__self__, Opset):
            callee = self.meaning.member(callee.__self__, callee.__name__)
        args, kwargs = self._items(node.args), dict[str, Any]()
        if callee is super and not args:
            args = [self.outside.read("__class__"), next(iter(self._function_frame().values()))]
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
