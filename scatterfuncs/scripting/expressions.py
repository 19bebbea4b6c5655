"""Evaluate the parts of an expression that do not depend on a tensor.

Here an expression evaluates either to a Python value or, if it stands for a tensor, to the syntax
that computes it. A list or tuple may hold both kinds, which is how a script handles several tensors.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import onnxscript
from onnxscript.values import Op, Opset

from scatterfuncs.scripting.source import Source


@runtime_checkable
class CallResolver(Protocol):
    """A callable whose keyword options choose the ONNX function that a script calls."""

    def resolve_call(
        self, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[onnxscript.OnnxFunction[..., Any], list[Any]]: ...


def is_tensor(value: object) -> bool:
    return isinstance(value, ast.expr)


def holds_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and any(is_tensor(item) for item in value)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


class Evaluator:
    """Partial evaluation in one function's scope."""

    def __init__(self, source: Source, environment: Mapping[str, Any]) -> None:
        self._source = source
        self.scope: ChainMap[str, Any] = ChainMap({}, dict(environment), vars(builtins))
        self.captured: dict[str, Any] = {}
        """The Python objects that the remaining syntax refers to, by the names it uses."""

    def evaluate(self, node: ast.expr) -> Any:
        with self._source.blaming(node):
            value = getattr(self, f"_{type(node).__name__}", self._operation)(node)
        return ast.copy_location(value, node) if is_tensor(value) else value

    def syntax(self, value: Any, place: ast.AST) -> ast.expr:
        """Syntax for an evaluated expression."""
        if isinstance(value, ast.expr):
            return value
        if holds_tensors(value):
            raise self._source.error(place, "a list of tensors is not a tensor; join them with op.Concat")
        if value is None or type(value) in (bool, int, float, str):
            return ast.copy_location(ast.Constant(value), place)
        name = f"captured#{len(self.captured)}"
        self.captured[name] = value
        return ast.copy_location(load(name), place)

    def output_count(self, value: Any) -> int:
        """How many tensors an evaluated expression gives."""
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Name):
            callee = self.captured[value.func.id]
            if isinstance(callee, onnxscript.OnnxFunction):
                return len(callee.function_ir.outputs)
        return 1

    def _operation(self, node: ast.expr) -> Any:
        """Run `node` if its operands are Python values; otherwise leave it to the graph."""
        operands: list[Any] = []

        def placeholder(child: Any) -> Any:
            if not isinstance(child, ast.expr):
                return child
            operands.append(self.evaluate(child))
            return load(f"_{len(operands) - 1}")

        skeleton = _map_children(node, placeholder)
        if not any(is_tensor(operand) for operand in operands):
            return _run(skeleton, {f"_{i}": operand for i, operand in enumerate(operands)})
        if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
            raise ValueError(f"`{ast.unparse(node)}` cannot be applied to a tensor")
        if isinstance(node, ast.BinOp) and isinstance(
            node.op, ast.FloorDiv | ast.LShift | ast.RShift | ast.BitXor
        ):
            raise ValueError(f"the operator in `{ast.unparse(node)}` has no ONNX form; call an op instead")
        remaining = iter(operands)
        return _map_children(
            node, lambda child: self.syntax(next(remaining), child) if isinstance(child, ast.expr) else child
        )

    def _Name(self, node: ast.Name) -> Any:
        if node.id not in self.scope:
            raise NameError(f"name {node.id!r} is not defined")
        value = self.scope[node.id]
        return copy.copy(value) if is_tensor(value) else value

    def _JoinedStr(self, node: ast.JoinedStr | ast.Lambda) -> Any:
        return _run(node, dict(self.scope))

    _Lambda = _JoinedStr

    def _List(self, node: ast.List) -> list[Any]:
        return self._items(node.elts)

    def _Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._items(node.elts))

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += self.evaluate(node.value) if isinstance(node, ast.Starred) else [self.evaluate(node)]
        return items

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        self.scope = self.scope.new_child()
        items = [self.evaluate(node.elt) for _ in self._iterate(node.generators)]
        self.scope = self.scope.parents
        return items

    _GeneratorExp = _ListComp

    def _DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        return dict(self._ListComp(ast.ListComp(ast.Tuple([node.key, node.value]), node.generators)))

    def _SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self._ListComp(ast.ListComp(node.elt, node.generators)))

    def _iterate(self, generators: list[ast.comprehension]) -> Iterator[None]:
        if not generators:
            yield
            return
        for item in self._python_value(generators[0].iter):
            self._bind(generators[0].target, item)
            if all(self._python_value(condition) for condition in generators[0].ifs):
                yield from self._iterate(generators[1:])

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self._bind(part, item)
        else:
            self.scope[ast.unparse(target)] = value

    def _python_value(self, node: ast.expr) -> Any:
        value = self.evaluate(node)
        if is_tensor(value):
            raise ValueError(f"`{ast.unparse(node)}` must be known while scripting; got a tensor")
        return value

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.evaluate(node.body if self._python_value(node.test) else node.orelse)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self._operation(node)
        if is_tensor(value) and isinstance(node.op, ast.UAdd):
            return value.operand
        if is_tensor(value) and isinstance(node.op, ast.Invert):
            value.op = ast.Not()
        return value

    def _Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Is | ast.IsNot):
            same = self.evaluate(node.left) is self.evaluate(node.comparators[0])
            return same == isinstance(node.ops[0], ast.Is)
        return self._operation(node)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        is_or = isinstance(node.op, ast.Or)
        tensors: list[ast.expr] = []
        for operand in node.values:
            value = self.evaluate(operand)
            if is_tensor(value):
                tensors.append(value)
            elif bool(value) == is_or:
                return value
        operator = ast.BitOr() if is_or else ast.BitAnd()
        return functools.reduce(lambda a, b: ast.BinOp(a, operator, b), tensors) if tensors else value

    def _Subscript(self, node: ast.Subscript) -> Any:
        subject = self.evaluate(node.value)
        key = self.evaluate(node.slice)
        parts = key if isinstance(key, tuple) else (key,)
        bounds = [b for p in parts for b in ((p.start, p.stop, p.step) if isinstance(p, slice) else (p,))]
        if not is_tensor(subject) and not holds_tensors(bounds):
            return subject[key]
        if any(part is None or part is Ellipsis for part in parts):
            raise ValueError("a tensor's subscript must hold indices and slices; got None or `...`")
        index = ast.Tuple([self._subscript_part(part, node) for part in parts], ast.Load())
        return ast.Subscript(self.syntax(subject, node), index, ast.Load())

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _subscript_part(self, part: Any, place: ast.AST) -> ast.expr:
        if not isinstance(part, slice):
            return self.syntax(part, place)
        start, stop, step = (
            b if b is None else self.syntax(b, place) for b in (part.start, part.stop, part.step)
        )
        return ast.Slice(start, stop, step)

    def _Call(self, node: ast.Call) -> Any:
        owner = self.evaluate(node.func.value) if isinstance(node.func, ast.Attribute) else None
        args = self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})

        if isinstance(owner, Opset) and isinstance(node.func, ast.Attribute):
            if owner.domain == "" and node.func.attr not in owner:
                raise ValueError(f"opset {owner.version} has no operator {node.func.attr}")
            return self._graph_call(
                ast.Attribute(self.syntax(owner, node), node.func.attr), args, kwargs, node
            )
        callee = self._python_value(node.func)
        if isinstance(callee, CallResolver):
            callee, args = callee.resolve_call(args, kwargs)
            kwargs = {}
        if isinstance(callee, Op):
            return self._graph_call(self.syntax(callee, node), args, kwargs, node)
        if holds_tensors([*args, *kwargs.values()]):
            raise ValueError(
                f"`{ast.unparse(node.func)}` is given a tensor, so it must be an ONNX operator or a script "
                f"function; got {callee!r}"
            )
        return callee(*args, **kwargs)

    def _graph_call(
        self, callee: ast.expr, args: list[Any], kwargs: dict[str, Any], place: ast.AST
    ) -> ast.Call:
        keywords = [ast.keyword(name, self.syntax(value, place)) for name, value in kwargs.items()]
        return ast.Call(callee, [self.syntax(value, place) for value in args], keywords)


def _map_children(node: ast.expr, convert: Any) -> ast.expr:
    result = copy.copy(node)
    for field, child in ast.iter_fields(node):
        setattr(result, field, [convert(c) for c in child] if isinstance(child, list) else convert(child))
    return result


def _run(node: ast.expr, names: dict[str, Any]) -> Any:
    return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<script>", "eval"), names)
