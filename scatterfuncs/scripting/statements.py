"""Run a function's statements, so that what depends on a tensor is left in the graph.

What is known while scripting is settled here: an `if` on options, a `for` over a tuple, a variable that
holds a Python number or several tensors.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.scripting.control_flow import Unavailable, Variables, branch, loop
from scatterfuncs.scripting.expressions import Evaluator, NestedFunction
from scatterfuncs.scripting.signatures import declare, declare_results
from scatterfuncs.scripting.tracing import Traced, holds_tensors, is_tensor


@dataclasses.dataclass(frozen=True)
class _Returned:
    value: Any


def run_body(evaluator: Evaluator, definition: ast.FunctionDef, arguments: Mapping[str, Any]) -> Any:
    """What the function returns for these arguments, or None."""
    evaluator = copy.copy(evaluator)
    evaluator.scope = evaluator.scope.new_child(dict(arguments))
    returned = _Interpreter(evaluator).run(definition.body)
    return None if returned is None else returned.value


class _Interpreter:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._tracer, self._evaluate = evaluator, evaluator.tracer, evaluator.evaluate
        self._variables = evaluator.scope.maps[0]
        self._may_return = True

    def run(self, statements: Sequence[ast.stmt]) -> _Returned | None:
        """Run statements up to the first `return`."""
        pending = list(statements)
        while pending:
            statement = pending.pop(0)
            with self._evaluator.at(statement):
                if isinstance(statement, ast.If):
                    returned = self._if(statement, pending)
                elif handler := getattr(self, f"_{type(statement).__name__}", None):
                    returned = handler(statement)
                else:
                    kind = type(statement).__name__.lower()
                    raise ValueError(f"a script cannot hold a `{kind}` statement here")
            if returned is not None:
                return returned
        return None

    def _apart(self, changes: Variables, *, may_return: bool = False) -> _Interpreter:
        """An interpreter for a subgraph, with its own copy of the variables."""
        evaluator = copy.copy(self._evaluator)
        evaluator.scope = evaluator.scope.parents.new_child({**self._variables, **changes})
        inner = _Interpreter(evaluator)
        inner._may_return = may_return
        return inner

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            count = len(target.elts)
            items = self._evaluator.unpack(value, count) if is_tensor(value) else list(value)
            if len(items) != count:
                raise ValueError(f"{count} names must be given as many values; got {len(items)}")
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Name):
            if is_tensor(value):
                self._tracer.name(value, target.id)
            self._variables[target.id] = tuple(value) if holds_tensors(value) else value
        else:
            self._write(target, value, None)

    def _write(self, target: ast.expr, value: Any, operator: ast.operator | None) -> None:
        if not (isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name)):
            raise ValueError(f"a script can assign only to `x` or `x[i, j]`; got `{ast.unparse(target)}`")
        subject, key = self._evaluate(target.value), self._evaluate(target.slice)
        self._assign(target.value, self._evaluator.write(subject, key, value, operator))

    def _update(self, variables: Variables) -> None:
        for name, value in variables.items():
            self._assign(ast.Name(name), value)

    def _Assign(self, statement: ast.Assign) -> None:
        first = statement.targets[0]
        if isinstance(first, ast.Tuple | ast.List):
            value = self._evaluator.several(statement.value, len(first.elts))
        else:
            value = self._evaluate(statement.value)
        for target in statement.targets:
            self._assign(target, value)

    def _AugAssign(self, statement: ast.AugAssign) -> None:
        target, value = statement.target, self._evaluate(statement.value)
        if isinstance(target, ast.Name):
            self._assign(target, self._evaluator.apply(statement.op, self._evaluate(target), value))
        else:
            self._write(target, value, statement.op)

    def _AnnAssign(self, statement: ast.AnnAssign) -> None:
        if statement.value is not None:
            value = self._evaluate(statement.value)
            if is_tensor(value):
                declare(value, self._evaluate(statement.annotation))
            self._assign(statement.target, value)

    def _Return(self, statement: ast.Return) -> _Returned:
        if not self._may_return:
            raise ValueError(
                "`return` cannot depend on a tensor; assign in each branch and return afterwards"
            )
        if statement.value is None:
            raise ValueError("`return` must give a tensor; got nothing")
        return _Returned(self._evaluate(statement.value))

    def _Expr(self, statement: ast.Expr) -> None:
        node, count = statement.value, len(self._tracer.graph)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print":
            return
        if is_tensor(self._evaluate(node)) or len(self._tracer.graph) > count:
            raise ValueError("this result is discarded; tensors are never changed in place, so assign it")

    def _Pass(self, statement: ast.Pass) -> None:
        pass

    def _if(self, statement: ast.If, rest: list[ast.stmt]) -> _Returned | None:
        condition = self._evaluator.truth(self._evaluate(statement.test))
        if not is_tensor(condition):
            rest[:0] = statement.body if condition else statement.orelse
            return None
        # Where a branch that export settles returns, the statements after it belong to the other branch.
        returns = self._may_return and condition.is_static
        returns = returns and any(isinstance(node, ast.Return) for node in _walk([statement]))

        def arm(statements: list[ast.stmt]) -> Variables:
            inner = self._apart({}, may_return=returns)
            if not returns:
                inner.run(statements)
                return dict(inner._variables)
            if (returned := inner.run([*statements, *rest])) is None:
                raise ValueError("every branch must end by returning a tensor")
            return {"the result": returned.value}

        after = branch(self._tracer, condition, lambda: arm(statement.body), lambda: arm(statement.orelse))
        if returns:
            if isinstance(result := after["the result"], Unavailable):
                raise ValueError(result.reason)
            return _Returned(result)
        self._update(after)
        return None

    def _For(self, statement: ast.For) -> _Returned | None:
        if statement.orelse:
            raise ValueError("a loop in a script cannot have an `else`")
        call, target = statement.iter, statement.target
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "range"):
            return self._unroll(statement)
        if not isinstance(target, ast.Name):
            raise ValueError(f"a loop over `range` must have one name; got `{ast.unparse(target)}`")
        count, item = self._evaluator.counted(*self._evaluator.items(call.args))

        def turn(counter: Traced, running: Traced, state: Variables) -> tuple[Traced, Variables]:
            inner = self._apart({**state, target.id: item(counter)})
            stop = inner._loop_body(statement)
            again = self._tracer.op("Identity", running) if stop is None else self._tracer.op("Not", stop)
            return again, dict(inner._variables)

        self._loop(statement, count, True, turn, counter=target.id)
        self._variables[target.id] = Unavailable(
            f"{target.id} ends with its loop; to keep it, assign it there to a variable that is set before"
        )
        return None

    def _unroll(self, statement: ast.For) -> _Returned | None:
        items = self._evaluate(statement.iter)
        if is_tensor(items):
            raise ValueError("a loop must run over `range(count)` or a Python sequence; got a tensor")
        for item in items:
            self._assign(statement.target, item)
            if (returned := self.run(statement.body)) is not None:
                return returned
        return None

    def _While(self, statement: ast.While) -> None:
        if statement.orelse:
            raise ValueError("a loop in a script cannot have an `else`")

        def turn(counter: Traced, running: Traced, state: Variables) -> tuple[Traced, Variables]:
            inner = self._apart(state)
            stop, again = inner._loop_body(statement), inner._condition(statement.test)
            if stop is not None:
                again = self._tracer.op("And", again, self._tracer.op("Not", stop))
            self._tracer.name(again := self._tracer.tensor(again), "running")
            return self._tracer.op("Identity", again), dict(inner._variables)

        self._loop(statement, None, self._condition(statement.test), turn)

    def _condition(self, test: ast.expr) -> Any:
        value = self._evaluator.truth(self._evaluate(test))
        return value if is_tensor(value) else bool(value)

    def _loop(
        self,
        statement: ast.For | ast.While,
        count: Any,
        condition: Any,
        turn: Callable[..., Any],
        counter: str = "",
    ) -> None:
        before = {}
        for node in _walk(statement.body):
            if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store):
                # Unlike an assignment to a name, one to a subscript may start from a captured array.
                name = node.id if isinstance(node, ast.Name) else ast.unparse(node.value)
                visible = self._variables if isinstance(node, ast.Name) else self._evaluator.scope
                if name != counter and name.isidentifier():
                    before[name] = visible.get(name, Unavailable(""))
        self._update(loop(self._tracer, count, condition, before, turn))

    def _loop_body(self, statement: ast.For | ast.While) -> Any:
        """Run a loop's body, and give the condition of its closing `if ...: break`, if it has one."""
        last = statement.body[-1]
        closing = last if isinstance(last, ast.If) and isinstance(last.body[0], ast.Break) else None
        if closing and closing.orelse:
            raise self._evaluator.source.error(closing, "`if ...: break` cannot have an `else`")
        self.run(statement.body[:-1] if closing else statement.body)
        return self._condition(closing.test) if closing else None

    def _FunctionDef(self, definition: ast.FunctionDef) -> None:
        formals, evaluator = definition.args.args, self._evaluator
        defaults = [inspect.Parameter.empty] * len(formals) + [*map(self._evaluate, definition.args.defaults)]
        signature = inspect.Signature(
            [
                inspect.Parameter(formal.arg, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
                for formal, default in zip(formals, defaults[len(defaults) - len(formals) :], strict=True)
            ]
        )

        def call(caller: Evaluator, *args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            # A caller in a branch or a loop of this same function has the newer variables.
            maps = caller.scope.maps
            depth = next((i for i, names in enumerate(maps) if names.get(definition.name) is nested), None)
            outer = copy.copy(evaluator)
            if depth is not None and maps[depth + 1] is evaluator.scope.maps[1]:
                outer.scope = ChainMap(*maps[depth:])
            return run_body(outer, definition, bound.arguments)

        def as_graph(caller: Evaluator) -> ir.Graph:
            with self._tracer.subgraph(definition.name) as graph:
                inputs = [
                    declare(
                        self._tracer.input(formal.arg),
                        formal.annotation and self._evaluate(formal.annotation),
                    )
                    for formal in formals
                ]
                returns = definition.returns and self._evaluate(definition.returns)
                declare_results(self._tracer, call(caller, *inputs), returns)
            return graph

        nested = self._variables[definition.name] = NestedFunction(call, as_graph)


def _walk(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """All syntax under `nodes` that belongs to the same scope."""
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.comprehension):
            yield node
            yield from _walk(list(ast.iter_child_nodes(node)))
