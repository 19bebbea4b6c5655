"""`for` and `while`. Each is tried in up to four forms, and the first that works is kept:

1. in Python alone, if that adds no node;
2. as a Loop;
3. with its first turn in front of the Loop, for a variable that starts as None or with another type;
4. unrolled, for a body that needs its counter as a Python value, as in `layers[i]`.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, Protocol

from scatterfuncs.limits import MAX_UNROLLED_ITERATIONS
from scatterfuncs.scripting.control_flow import branch, loop, negated, will_run
from scatterfuncs.scripting.failures import Refusal, message_of, natively, origin_of
from scatterfuncs.scripting.generators import NOT_LAZY, Generator
from scatterfuncs.scripting.memory import BROKE, CONTINUED, EXITS, RETURNED, Frame
from scatterfuncs.scripting.semantics import Counted, CountedIterator, Semantics
from scatterfuncs.scripting.source import own_nodes
from scatterfuncs.scripting.tensors import is_tensor
from scatterfuncs.scripting.tracing import NodeRefused, current

SHORT_LOOP = 64
_END = object()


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


class _CannotUnroll(Refusal):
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
    counted = subject.rest() if isinstance(subject, CountedIterator) else script.meaning.counted(subject)
    may_stop = any(isinstance(node, ast.Break | ast.Return | ast.Yield) for node in own_nodes(statement.body))

    def turn(item: Any) -> None:
        script.assign(statement.target, item)
        script.run(statement.body)
        script.store(CONTINUED, False)

    def as_loop(*, peel: bool) -> None:
        assert counted is not None
        if isinstance(subject, CountedIterator):
            subject.move_to(None)
        _as_loop(script, statement, counted, turn, peel=peel)
        if isinstance(subject, CountedIterator) and _stopped(script) is False:
            subject.move_to(subject.items.count)

    def pushed(item: Any) -> Any:
        turn(item)
        return _stopped(script)

    unrolled = functools.partial(
        _unroll, script, subject if counted is None or isinstance(subject, Iterator) else counted, turn
    )
    if isinstance(subject, Generator) and subject.is_fresh:
        try:
            with current().attempt():
                unrolled()
        except Refusal:
            subject.each(pushed)
    elif counted is None or (
        isinstance(counted.count, int)
        and (counted.count <= 0 or _is_better_unrolled(statement, counted.count))
    ):
        unrolled()
    elif counted.count is None and not may_stop:
        raise ValueError(
            f"a loop must end; got one with no `break`. Unrolling stops at {MAX_UNROLLED_ITERATIONS:,} turns"
        )
    else:
        _first_that_works(statement.target, as_loop, None if is_tensor(counted.count) else unrolled)
    _finish(script, statement, is_endless=counted is not None and counted.count is None)


def _unroll(script: _Interpreter, subject: Any, turn: Callable[[Any], None]) -> None:
    """A copy of the body for each item. An item is read only when its turn comes."""
    tracer, outer = current(), current().unrolled
    count = (
        subject.count if isinstance(subject, Counted) else len(subject) if isinstance(subject, Sized) else 1
    )
    items, most = script.meaning.iterate(subject), MAX_UNROLLED_ITERATIONS // outer
    tracer.unrolled *= max(count, 1)
    try:
        for _ in range(most + 1 if count <= most else 0):
            flags = [script.frame[flag] for flag in (BROKE, RETURNED)]
            if any(map(is_tensor, flags)) and isinstance(subject, Iterator):
                if isinstance(subject, Generator) or _is_endless(subject):
                    raise _CannotUnroll(NOT_LAZY)
                tracer.heap.seal(subject, "how far this iterator has been read depends on the run")
            if any(flag is True for flag in flags) or (item := natively(next, items, _END)) is _END:
                return
            unless_exited(script, lambda item=item: turn(item))  # type: ignore[misc]
    finally:
        tracer.unrolled = outer
    raise _CannotUnroll(
        f"loops over Python values are unrolled, to at most {MAX_UNROLLED_ITERATIONS:,} turns in all; got more. "
        "Loop over a `range` or a tensor, and index tensors with the counter, not lists"
    )


def _is_endless(items: Any) -> bool:
    return isinstance(items, CountedIterator) and items.items.count is None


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
        raise _CannotUnroll("")

    _first_that_works(
        statement,
        functools.partial(_as_loop, script, statement, Counted(None, lambda _: None), turn),
        unrolled,
    )
    _finish(
        script, statement, is_endless=isinstance(statement.test, ast.Constant) and bool(statement.test.value)
    )


def _is_better_unrolled(statement: ast.For, count: int) -> bool:
    if isinstance(statement, Comprehension):
        return count <= MAX_UNROLLED_ITERATIONS
    # Unrolled, a loop that appends or yields leaves an ordinary list, and one with a `try` sees its errors.
    return count <= SHORT_LOOP and (
        current().unrolls_short_loops
        or any(
            isinstance(node, ast.Yield | ast.Try) or getattr(node, "attr", "") in ("append", "extend")
            for node in own_nodes(statement.body)
        )
    )


def _stopped(script: _Interpreter) -> Any:
    """Whether a `break` or a `return` has ended the loop."""
    stops = [script.frame[flag] for flag in (RETURNED, BROKE) if script.frame[flag] is not False]
    return unless_exited(script, lambda: False, True) if len(stops) == 2 else stops[0] if stops else False


def _as_loop(
    script: _Interpreter,
    statement: ast.For | ast.While,
    counted: Counted,
    turn: Callable[[Any], None],
    *,
    peel: bool,
) -> None:
    def goes_on() -> Any:
        if isinstance(statement, ast.While):
            return unless_exited(script, lambda: script.test(statement.test), False)
        return negated(_stopped(script))

    def body(counter: Any) -> Any:
        for flag in EXITS:
            script.store(flag, False)
        turn(counted.item(script.meaning.operate(ast.Add(), counter, 1) if peel else counter))
        return goes_on()

    tracer, count, running = current(), counted.count, goes_on()
    if peel and running is not False:
        if (ran := will_run(count, running)) is not None:
            tracer.require(
                ran, "this loop must run at least once, since its first turn changes a variable's type"
            )
        turn(counted.item(0))
        count, running = None if count is None else script.meaning.operate(ast.Sub(), count, 1), goes_on()
    if running is not False and (not isinstance(count, int) or count > 0):
        # A loop is read again only as a part of the one around it, whose graph is then open.
        notes = tracer.loop_notes if tracer.is_in_subgraph else {}
        loop(count, running, body, notes.setdefault((statement, id(script.frame)), {}))


def _first_that_works(
    key: ast.AST, as_loop: Callable[..., None], unrolled: Callable[[], None] | None
) -> None:
    tracer = current()
    if unrolled is not None and tracer.refuses_nodes:
        return unrolled()
    if unrolled is not None:
        with contextlib.suppress(NodeRefused, Refusal), tracer.attempt(in_python_alone=True):
            return unrolled()
    forms = [functools.partial(_refusing_errors, as_loop, peel=peel) for peel in (False, True)]
    if (hopeless := tracer.loop_notes.pop(key, None)) is not None:
        # Every form failed before. If the last still fails in the same way, the outer loop's form has not helped.
        try:
            with tracer.attempt():
                _refusing_errors(unrolled or forms[-1])
                raise Refusal("")
        except Refusal as refusal:
            if _summary(refusal) == hopeless:
                tracer.loop_notes[key] = hopeless
                raise
    refusals = []
    for form in forms:
        try:
            with tracer.attempt():
                return form()
        except Refusal as refusal:
            refusals.append(refusal)
    try:
        if unrolled is not None:
            return unrolled()
    except _CannotUnroll as refusal:
        if str(refusal.reason):
            first = refusals[0]
            first.reason = ValueError(
                f"{message_of(first.reason)}. Unrolling does not help: {refusal.reason}"
            )
    except Refusal as refusal:
        tracer.loop_notes[key] = _summary(refusal)
        raise
    tracer.loop_notes[key] = _summary(refusals[-1])
    raise refusals[0]


def _refusing_errors(form: Callable[..., None], **options: bool) -> None:
    """A Loop's body stands for any number of turns, so an error in it cannot be left for the script to catch."""
    try:
        form(**options)
    except Exception as error:
        raise Refusal(error) from error


def _summary(refusal: Refusal) -> tuple[Any, ...]:
    return str(refusal.reason), *(node for _, node in origin_of(refusal).places[-1:])


def _finish(script: _Interpreter, statement: ast.For | ast.While, *, is_endless: bool) -> None:
    broke = script.frame[BROKE]
    script.store(BROKE, False)
    if is_endless and broke is False and is_tensor(script.frame[RETURNED]):
        script.store(RETURNED, True)
    if broke is False:
        script.run(statement.orelse)
    elif broke is not True and statement.orelse:
        branch(broke, lambda: None, lambda: script.run(statement.orelse))
