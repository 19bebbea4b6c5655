"""Generator functions and generator expressions, which run only as far as they are read."""

from __future__ import annotations

import ast
import collections.abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scatterfuncs.scripting import handlers
from scatterfuncs.scripting.failures import Refusal, natively
from scatterfuncs.scripting.memory import BROKE, CONTINUED, EXITS, RETURNED
from scatterfuncs.scripting.source import own_nodes
from scatterfuncs.scripting.tensors import is_tensor

NOT_LAZY = (
    "a generator whose items depend on a tensor's values or sizes can be read only by `for`, list, sum, min, max, "
    "any and all, and only from its start"
)
_STATE = "<generator>"
_FRESH, _SPENT, _LOST = "fresh", "spent", "lost"


def yields(statements: Sequence[ast.AST]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(statements))


class Generator(collections.abc.Generator[Any, None, None]):
    """Its items are pulled one by one, as in Python, or all pushed by `each`, which a Loop or an If can hold.

    How far it has been read is a variable of its frame, so that an attempt to read it can be undone.
    """

    def __init__(self, script: Any, body: Sequence[ast.stmt]) -> None:
        self._script, self._body, self._items = script, body, 0
        script.store(_STATE, _FRESH)

    def __repr__(self) -> str:
        return "a generator"

    @property
    def is_fresh(self) -> bool:
        return self._script.frame[_STATE] is _FRESH

    def each(self, consume: Callable[[Any], Any]) -> None:
        """Give each item to `consume`, which says whether to stop there."""
        script, stops = self._script, []

        def on_yield(item: Any) -> None:
            if (stop := consume(item)) is not False:
                stops.append(stop)
                script.store(RETURNED, stop)

        script.store(_STATE, _LOST)
        script.on_yield = on_yield
        try:
            script.run(self._body)
        finally:
            script.on_yield = None
        script.store(RETURNED, False)
        script.store(_STATE, _LOST if stops else _SPENT)

    def listed(
        self, keep: Callable[[Any], Any] = lambda item: item, *, until: bool | None = None
    ) -> list[Any]:
        """The items of a fresh generator, each through `keep`, up to the first that is `until`."""
        heap = self._script.tracer.heap
        items: list[Any] = heap.created([])

        def append(item: Any) -> bool:
            heap.touch(items)
            items.append(keep(item))
            return until is not None and items[-1] is until

        self.each(append)
        return items

    def send(self, value: None) -> Any:
        return self._resume(next)

    def throw(self, error: Any, value: Any = None, trace: Any = None) -> Any:
        return self._resume(lambda running: running.throw(value or error))

    def _resume(self, step: Callable[[Any], Any]) -> Any:
        script, state = self._script, self._script.frame[_STATE]
        if state is _FRESH:
            self._running = _steps(script, self._body)
        elif state is _SPENT:
            return natively(step, (_ for _ in ()))
        elif type(state) is not tuple or state != (self._items,):
            raise Refusal(f"{NOT_LAZY}. How far this one has been read depends on the run")
        self._items += 1
        script.store(_STATE, (self._items,))
        if script.tracer.heap.is_tentative and state is not _FRESH:
            script.tracer.heap.touch(self._running)  # which refuses, unless it was started in this attempt
        else:
            script.tracer.heap.created(self._running)
        return natively(step, self._running)


def _steps(script: Any, statements: Sequence[ast.stmt]) -> Iterator[Any]:
    """Run the statements, and pause at each `yield`."""
    for statement in statements:
        if _has_exited(script, EXITS):
            return
        match statement:
            case _ if not yields([statement]):
                script.run([statement])
            case ast.Expr(ast.Yield(value)):
                yield value and script.evaluate(value)
            case ast.Expr(ast.YieldFrom(value)):
                yield from _items(script, value)
            case ast.If(test, body, orelse):
                yield from _steps(script, body if _known(script.test(test)) else orelse)
            case ast.With():
                with handlers.entered(script, statement.items):
                    yield from _steps(script, statement.body)
            case ast.Try():
                with handlers.guarded(script, statement):
                    yield from _steps(script, statement.body)
            case ast.For() | ast.While():
                yield from _turns(script, statement)
            case _:
                raise Refusal("`yield` must be a statement of its own; got one whose value is used")


def _items(script: Any, node: ast.expr) -> Iterator[Any]:
    return script.at(node, lambda _: script.meaning.iterate(script.evaluate(node)))  # type: ignore[no-any-return]


def _turns(script: Any, loop: ast.For | ast.While) -> Iterator[Any]:
    turns = (
        _items(script, loop.iter)
        if isinstance(loop, ast.For)
        else iter(lambda: _known(script.test(loop.test)), False)
    )
    for item in turns:
        if isinstance(loop, ast.For):
            script.at(loop, lambda _, item=item: script.assign(loop.target, item))
        yield from _steps(script, loop.body)
        script.store(CONTINUED, False)
        if _has_exited(script, (BROKE, RETURNED)):
            script.store(BROKE, False)
            return
    yield from _steps(script, loop.orelse)


def _has_exited(script: Any, flags: Sequence[str]) -> bool:
    return any(_known(script.frame[flag]) for flag in flags)


def _known(condition: Any) -> bool:
    if is_tensor(condition):
        raise Refusal(NOT_LAZY)
    return bool(condition)
