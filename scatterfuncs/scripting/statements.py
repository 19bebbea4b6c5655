"""Reduce a function's statements to the plain subset that onnxscript translates correctly.

What is known while scripting is settled here: an `if` on options, a `for` over a tuple, a variable that
holds a Python number or several tensors.
"""

from __future__ import annotations

import ast
import contextlib
import itertools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scatterfuncs.scripting.expressions import Evaluator, holds_tensors, is_tensor, load
from scatterfuncs.scripting.source import Source


class Simplifier:
    """Rewrites the body of one function."""

    def __init__(self, source: Source, evaluator: Evaluator) -> None:
        self._source = source
        self._evaluator = evaluator
        self._evaluate = evaluator.evaluate
        self._output: list[ast.stmt] = []
        self._counter = itertools.count()
        self._in_control_flow = False
        self._assigned_at: dict[str, ast.AST] = {}

    def body(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        with self._block(in_control_flow=False) as block:
            if not self._statements(statements):
                raise self._source.error(statements[-1], "a script must end by returning a tensor")
        return block

    @contextlib.contextmanager
    def _block(self, *, in_control_flow: bool = True) -> Iterator[list[ast.stmt]]:
        outer = self._output, self._in_control_flow
        self._output, self._in_control_flow = [], in_control_flow
        yield self._output
        self._output, self._in_control_flow = outer

    def _statements(self, statements: Sequence[ast.stmt]) -> bool:
        """Rewrite statements up to the first `return`, and say whether there was one."""
        for statement in statements:
            with self._source.blaming(statement):
                handler = getattr(self, f"_{type(statement).__name__}", None)
                if handler is None:
                    raise ValueError(
                        f"a script cannot hold a `{type(statement).__name__.lower()}` statement here"
                    )
                if handler(statement):
                    return True
        return False

    def _emit(self, statement: ast.stmt, place: ast.AST) -> None:
        self._output.append(ast.fix_missing_locations(ast.copy_location(statement, place)))

    def _store(self, name: str, value: Any, place: ast.AST) -> ast.Name:
        """Make `name` a variable of the graph."""
        self._emit(ast.Assign([ast.Name(name, ast.Store())], self._evaluator.syntax(value, place)), place)
        self._evaluator.scope[name] = load(name)
        return load(name)

    def _fresh(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self._counter)
        return next(name for name in names if name not in self._source.function.__code__.co_varnames)

    def _unpack(self, call: ast.expr, count: int, place: ast.AST) -> tuple[ast.Name, ...]:
        names = [self._fresh("output") for _ in range(count)]
        self._emit(ast.Assign([ast.Tuple([ast.Name(name, ast.Store()) for name in names])], call), place)
        return tuple(load(name) for name in names)

    def _value(self, node: ast.expr) -> Any:
        value = self._evaluate(node)
        count = self._evaluator.output_count(value)
        return self._unpack(value, count, node) if count > 1 else value

    def _assign(self, target: ast.expr, value: Any) -> None:
        if holds_tensors(value):
            # onnxscript assigns one by one, so `a, b = b, a` would lose a value.
            value = tuple(self._store(self._fresh("item"), v, target) if is_tensor(v) else v for v in value)
        if isinstance(target, ast.Tuple | ast.List):
            items = self._unpack(value, len(target.elts), target) if is_tensor(value) else list(value)
            if len(items) != len(target.elts):
                raise ValueError(f"{len(target.elts)} names must be given as many values; got {len(items)}")
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item)
        elif not isinstance(target, ast.Name):
            raise ValueError(f"a script can assign only to names; got `{ast.unparse(target)}`")
        elif is_tensor(value):
            self._store(target.id, value, target)
        elif holds_tensors(value):
            self._evaluator.scope[target.id] = tuple(
                self._store(f"{target.id}__{i}", v, target) if is_tensor(v) else v
                for i, v in enumerate(value)
            )
        else:
            self._evaluator.scope[target.id] = value
            self._assigned_at[target.id] = target

    def _settle(self, statements: Sequence[ast.stmt], place: ast.AST) -> None:
        """Move into the graph the numbers that `statements` assign, since control flow will select them."""
        local = self._evaluator.scope.maps[0]
        nodes = (node for statement in statements for node in ast.walk(statement))
        for name in sorted({n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}):
            if _is_numeric(local.get(name)):
                self._store(name, local[name], self._assigned_at.get(name, place))

    def _Assign(self, statement: ast.Assign) -> None:
        value = self._value(statement.value)
        for target in statement.targets:
            self._assign(target, value)
            value = self._evaluate(target)

    def _AugAssign(self, statement: ast.AugAssign) -> None:
        update = ast.copy_location(ast.BinOp(statement.target, statement.op, statement.value), statement)
        self._assign(statement.target, self._evaluate(update))

    def _AnnAssign(self, statement: ast.AnnAssign) -> None:
        if statement.value is None:
            return
        value = self._value(statement.value)
        if not (is_tensor(value) and isinstance(statement.target, ast.Name)):
            return self._assign(statement.target, value)
        annotation = self._evaluator.syntax(self._evaluate(statement.annotation), statement)
        self._emit(ast.AnnAssign(statement.target, annotation, value, 1), statement)
        self._evaluator.scope[statement.target.id] = load(statement.target.id)

    def _Return(self, statement: ast.Return) -> bool:
        if self._in_control_flow:
            raise ValueError(
                "`return` cannot depend on a tensor; assign in each branch and return afterwards"
            )
        if statement.value is None:
            raise ValueError("`return` must give a tensor; got nothing")
        value = self._value(statement.value)
        items = value if isinstance(value, tuple) or holds_tensors(value) else [value]
        results = [self._evaluator.syntax(item, statement) for item in items]
        self._emit(ast.Return(results[0] if len(results) == 1 else ast.Tuple(results)), statement)
        return True

    def _Expr(self, statement: ast.Expr) -> None:
        node = statement.value
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print":
            return
        if is_tensor(self._evaluate(node)):
            raise ValueError("this result is discarded; tensors are never changed in place, so assign it")

    def _Pass(self, statement: ast.Pass) -> None:
        pass

    def _If(self, statement: ast.If) -> bool:
        condition = self._evaluate(statement.test)
        if not is_tensor(condition):
            return self._statements(statement.body if condition else statement.orelse)
        self._settle([statement], statement)
        local = self._evaluator.scope.maps[0]
        before = dict(local)
        then_block = self._branch(statement.body, statement)
        after_then = dict(local)
        local.clear()
        local.update(before)
        else_block = self._branch(statement.orelse, statement)
        for name, value in after_then.items():
            local.setdefault(name, value)
        self._emit(ast.If(condition, then_block, else_block), statement)
        return False

    def _branch(self, statements: Sequence[ast.stmt], place: ast.AST) -> list[ast.stmt]:
        with self._block() as block:
            self._statements(statements)
            self._settle(statements, place)
        return block

    def _For(self, loop: ast.For) -> bool:
        if loop.orelse:
            raise ValueError("a loop in a script cannot have an `else`")
        if not (isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) == "range"):
            return self._unroll(loop)
        if len(loop.iter.args) != 1 or not isinstance(loop.target, ast.Name):
            raise ValueError(
                f"a counted loop must read `for i in range(count)`; got `{ast.unparse(loop.iter)}`"
            )
        count = self._evaluator.syntax(self._evaluate(loop.iter.args[0]), loop)
        self._settle(loop.body, loop)
        self._evaluator.scope[loop.target.id] = load(loop.target.id)
        with self._block() as block:
            stop = self._loop_body(loop)
            if stop is not None:
                self._emit(ast.If(self._store(self._fresh("stop"), stop, loop), [ast.Break()], []), loop)
        self._emit(ast.For(loop.target, ast.Call(load("range"), [count], []), block, []), loop)
        return False

    def _unroll(self, loop: ast.For) -> bool:
        items = self._evaluate(loop.iter)
        if is_tensor(items):
            raise ValueError("a loop must run over `range(count)` or a Python sequence; got a tensor")
        for item in items:
            self._assign(loop.target, item)
            if self._statements(loop.body):
                return True
        return False

    def _While(self, loop: ast.While) -> None:
        if loop.orelse:
            raise ValueError("a loop in a script cannot have an `else`")
        self._settle(loop.body, loop)
        running = self._store(self._fresh("running"), self._evaluate(loop.test), loop)
        with self._block() as block:
            stop = self._loop_body(loop)
            again = self._evaluator.syntax(self._evaluate(loop.test), loop)
            if stop is not None:
                again = ast.BinOp(again, ast.BitAnd(), ast.UnaryOp(ast.Not(), stop))
            self._store(running.id, again, loop)
        self._emit(ast.While(running, block, []), loop)

    def _loop_body(self, loop: ast.For | ast.While) -> ast.expr | None:
        """Rewrite a loop's body, and give the condition of its closing `if ...: break`, if it has one."""
        last = loop.body[-1]
        closing = last if isinstance(last, ast.If) and isinstance(last.body[0], ast.Break) else None
        if closing and closing.orelse:
            raise self._source.error(closing, "`if ...: break` cannot have an `else`")
        self._statements(loop.body[:-1] if closing else loop.body)
        self._settle(loop.body, loop)
        return self._evaluator.syntax(self._evaluate(closing.test), closing) if closing else None

    def _FunctionDef(self, definition: ast.FunctionDef) -> None:
        """A nested function, which becomes a graph attribute."""
        evaluator = self._evaluator
        for argument in definition.args.args:
            argument.annotation = self._graph_annotation(argument.annotation)
        definition.returns = self._graph_annotation(definition.returns)
        evaluator.scope = evaluator.scope.new_child({a.arg: load(a.arg) for a in definition.args.args})
        definition.body = self.body(definition.body)
        evaluator.scope = evaluator.scope.parents
        evaluator.scope[definition.name] = load(definition.name)
        self._emit(definition, definition)

    def _graph_annotation(self, node: ast.expr | None) -> ast.expr | None:
        annotation = node and self._evaluate(node)
        return None if node is None or annotation is Any else self._evaluator.syntax(annotation, node)


def _is_numeric(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(_is_numeric(item) for item in value)
    return isinstance(value, numbers.Number | np.generic | np.ndarray)
