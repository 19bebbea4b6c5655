"""`for` and `while`. Each is tried in up to four forms, and the first that works is kept:

1. in Python alone, if that adds no node;
2. as a Loop;
3. with its first turn in front of the Loop, for a variable that starts as None or with another type;
4. unrolled, for a body that needs its counter as a Python value, as in `layers[i]`.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any, Protocol

from scatterfuncs.errors import ScriptError
from scatterfuncs.limits import MAX_UNROLLED_ITERATIONS
from scatterfuncs.scripting.control_flow import branch, loop, negated, will_run
from scatterfuncs.scripting.memory import BROKE, CONTINUED, RETURNED, Frame
from scatterfuncs.scripting.semantics import Counted, Semantics
from scatterfuncs.scripting.source import own_nodes
from scatterfuncs.scripting.tensors import is_tensor
from scatterfuncs.scripting.tracing import NodeRefused, current

EXITS = (RETURNED, BROKE, CONTINUED)
SHORT_LOOP = 64


class Comprehension(ast.For):
    """One `for` of a comprehension, which is unrolled whenever its length is known."""


class _Interpreter(Protocol):
    frame: Frame
    meaning: Semantics

    def run(self, statements: Sequence[ast.stmt]) -> None: ...
    def evaluate(self, node: ast.expr) -> Any: ...
    def test(self, node: ast.expr) -> Any: ...
    def assign(self, target: ast.expr, value: Any) -> None: ...
    def store(self, name: str, value: Any) -> None: ...


class _CannotUnroll(ValueError):
    pass


def unless_exited(script: _Interpreter, action: Callable[[], Any], otherwise: Any = None) -> Any:
    """`action()` in the runs that have not passed a `return`, a `break` or a `continue`."""
    if any(script.frame[flag] is True for flag in EXITS):
        return otherwise
    if (flag := next((flag for flag in EXITS if script.frame[flag] is not False), None)) is None:
        return action()

    def arm(has_left: bool) -> Any:
        script.store(flag, has_left)
        return unless_exited(script, action, otherwise)

    return branch(script.frame[flag], lambda: arm(True), lambda: arm(False))


def run_for(script: _Interpreter, statement: ast.For) -> None:
    subject = script.evaluate(statement.iter)
    counted = script.meaning.counted(subject)

    def turn(item: Any) -> None:
        script.assign(statement.target, item)
        script.run(statement.body)
        script.store(CONTINUED, False)

    def unrolled() -> None:
        items = _limited(subject if counted is None else range(counted.count))
        outer = current().unrolled
        current().unrolled *= len(items) if isinstance(items, Sized) else 1
        try:
            for item in items:
                if script.frame[BROKE] is True or script.frame[RETURNED] is True:
                    break
                unless_exited(script, lambda item=item: turn(item if counted is None else counted.item(item)))  # type: ignore[misc]
        finally:
            current().unrolled = outer

    if counted is None or (
        isinstance(counted.count, int)
        and (counted.count <= 0 or _is_better_unrolled(statement, counted.count))
    ):
        unrolled()
    else:
        if counted.count is None and not any(
            isinstance(n, ast.Break | ast.Return) for n in own_nodes(statement.body)
        ):
            raise ValueError(
                f"a loop must end; got one with no `break`. Unrolling stops at {MAX_UNROLLED_ITERATIONS:,} turns"
            )
        as_loop = functools.partial(_as_loop, script, counted, turn, None)
        _first_that_works(as_loop, unrolled if isinstance(counted.count, int) else None)
    _finish(script, statement, is_endless=counted is not None and counted.count is None)


def run_while(script: _Interpreter, statement: ast.While) -> None:
    def turn(_: Any) -> None:
        script.run(statement.body)
        script.store(CONTINUED, False)

    def unrolled() -> None:
        for _ in range(MAX_UNROLLED_ITERATIONS // current().unrolled):
            if any(is_tensor(script.frame[flag]) for flag in EXITS):
                break
            if (condition := unless_exited(script, lambda: script.test(statement.test), False)) is False:
                return
            if condition is not True:
                break
            turn(None)
        raise _CannotUnroll

    _first_that_works(
        functools.partial(_as_loop, script, Counted(None, lambda _: None), turn, statement.test), unrolled
    )
    _finish(
        script, statement, is_endless=isinstance(statement.test, ast.Constant) and bool(statement.test.value)
    )


def _is_better_unrolled(statement: ast.For, count: int) -> bool:
    if isinstance(statement, Comprehension):
        return count <= MAX_UNROLLED_ITERATIONS
    methods = (node.attr for node in own_nodes(statement.body) if isinstance(node, ast.Attribute))
    # Unrolled, a loop that appends leaves an ordinary list.
    return count <= SHORT_LOOP and (
        current().unrolls_short_loops or not {"append", "extend"}.isdisjoint(methods)
    )


def _limited(items: Iterable[Any]) -> Iterable[Any]:
    """`items`, unless unrolling over them would pass the limit."""
    most = MAX_UNROLLED_ITERATIONS // current().unrolled
    if not isinstance(items, Sized):
        items = list(itertools.islice(items, most + 1))
    if len(items) > most:
        raise _CannotUnroll(
            f"loops over Python values are unrolled, to at most {MAX_UNROLLED_ITERATIONS:,} turns in all; got more. "
            "Loop over a `range` or a tensor, and index tensors with the counter, not lists"
        )
    return items


def _as_loop(
    script: _Interpreter, counted: Counted, turn: Callable[[Any], None], test: ast.expr | None, *, peel: bool
) -> None:
    def goes_on() -> Any:
        if test is not None:
            return unless_exited(script, lambda: script.test(test), False)
        stops = [script.frame[flag] for flag in (RETURNED, BROKE) if script.frame[flag] is not False]
        if len(stops) == 2:
            return unless_exited(script, lambda: True, False)
        return negated(stops[0]) if stops else True

    def body(counter: Any) -> Any:
        for flag in EXITS:
            script.store(flag, False)
        turn(counted.item(script.meaning.operate(ast.Add(), counter, 1) if peel else counter))
        return goes_on()

    count, running = counted.count, goes_on()
    if peel and running is not False:
        if (ran := will_run(count, running)) is not None:
            current().require(
                ran, "this loop must run at least once, since its first turn changes a variable's type"
            )
        turn(counted.item(0))
        count, running = None if count is None else script.meaning.operate(ast.Sub(), count, 1), goes_on()
    if running is not False and (not isinstance(count, int) or count > 0):
        loop(count, running, body)


def _first_that_works(as_loop: Callable[..., None], unrolled: Callable[[], None] | None) -> None:
    tracer = current()
    if unrolled is not None and tracer.refuses_nodes:
        return unrolled()
    if unrolled is not None:
        tracer.refuses_nodes = True
        try:
            with tracer.heap.journal():
                return unrolled()
        except (NodeRefused, ValueError):
            pass
        finally:
            tracer.refuses_nodes = False
    errors: list[Exception] = []
    for peel in (False, True):
        try:
            with tracer.heap.journal():
                return as_loop(peel=peel)
        except (ValueError, TypeError) as error:
            tracer.forget_checks()
            errors.append(error)
    try:
        if unrolled is not None:
            return unrolled()
    except _CannotUnroll as error:
        if error.args and isinstance(errors[0], ScriptError):
            errors[0].args = (f"{errors[0]}\nUnrolling does not help: {error}",)
    raise errors[0]


def _finish(script: _Interpreter, statement: ast.For | ast.While, *, is_endless: bool) -> None:
    broke = script.frame[BROKE]
    script.store(BROKE, False)
    if is_endless and broke is False and is_tensor(script.frame[RETURNED]):
        script.store(RETURNED, True)
    if broke is False:
        script.run(statement.orelse)
    elif broke is not True and statement.orelse:
        branch(broke, lambda: None, lambda: script.run(statement.orelse))
