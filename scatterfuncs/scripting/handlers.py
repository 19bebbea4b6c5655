"""`try`, `with` and `match`, which act on what is known at export. A refusal passes through them all."""

from __future__ import annotations

import ast
import contextlib
import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any

from scatterfuncs.scripting.failures import Refusal, natively, origin_of
from scatterfuncs.scripting.memory import EXITS, RESULT
from scatterfuncs.scripting.source import own_nodes

_SUBJECT, _MATCHED = "<subject>", "<matched>"


@contextlib.contextmanager
def guarded(script: Any, statement: ast.Try) -> Iterator[None]:
    """The clauses of a `try` other than its body, which runs inside."""
    frame, tracer = script.frame, script.tracer
    frame.finalisers += bool(statement.finalbody)
    try:
        try:
            tracer.catchers += 1
            try:
                yield
            finally:
                tracer.catchers -= 1
        except Exception as error:
            handler = next((each for each in statement.handlers if _catches(script, each, error)), None)
            if handler is None:
                raise
            if handler.name:
                script.store(handler.name, error)
            script.run(handler.body)
            if handler.name:
                frame.pop(handler.name, None)
        else:
            script.run(statement.orelse)
    except Exception:
        if not _finalise(script, statement.finalbody):
            raise
    else:
        _finalise(script, statement.finalbody)
    finally:
        frame.finalisers -= bool(statement.finalbody)


def _catches(script: Any, handler: ast.ExceptHandler, error: Exception) -> bool:
    return origin_of(error).is_pythons and (
        handler.type is None or isinstance(error, script.evaluate(handler.type))
    )


def _finalise(script: Any, statements: Sequence[ast.stmt]) -> bool:
    """Run a `finally` clause whichever way the body was left. Returns whether it has an exit of its own."""
    if not statements:
        return False
    earlier = {name: script.frame[name] for name in (*EXITS, RESULT)}
    for flag in EXITS:
        script.store(flag, False)
    script.run(statements)
    if exits := [script.frame[flag] for flag in EXITS if script.frame[flag] is not False]:
        if exits[0] is not True:
            raise Refusal("`finally` must not return, break or continue under a tensor's condition")
        return True
    for name, value in earlier.items():
        script.store(name, value)
    return False


@contextlib.contextmanager
def entered(script: Any, items: Sequence[ast.withitem]) -> Iterator[None]:
    """The context managers of a `with`, whose body runs inside."""
    if not items:
        yield
        return
    meaning, manager = script.meaning, script.evaluate(items[0].context_expr)
    enter, leave = (meaning.member(manager, name) for name in ("__enter__", "__exit__"))
    value = meaning.call(enter, [], {})
    script.tracer.catchers += 1
    try:
        if items[0].optional_vars is not None:
            script.assign(items[0].optional_vars, value)
        with entered(script, items[1:]):
            yield
    except BaseException as error:
        if not origin_of(error).is_pythons:
            # The manager must still put back what it changed, such as NumPy's error state.
            with contextlib.suppress(Refusal, Exception):
                meaning.call(leave, [None, None, None], {})
            raise
        if not meaning.call(leave, [type(error), error, error.__traceback__], {}):
            raise
    else:
        meaning.call(leave, [None, None, None], {})
    finally:
        script.tracer.catchers -= 1


def matches(script: Any, pattern: ast.pattern, subject: Any) -> bool:
    """Let Python itself match the pattern, and assign the names that it binds."""
    names = {node.id: script.evaluate(node) for node in own_nodes([pattern]) if isinstance(node, ast.Name)}
    bound: dict[str, Any] = {}
    natively(exec, _matcher(pattern), {**names, _SUBJECT: subject}, bound)
    for name in bound.keys() - {_MATCHED}:
        script.store(name, bound[name])
    return _MATCHED in bound


@functools.lru_cache(256)
def _matcher(pattern: ast.pattern) -> types.CodeType:
    case = ast.match_case(pattern, None, [ast.Assign([ast.Name(_MATCHED, ast.Store())], ast.Constant(True))])
    module = ast.Module([ast.Match(ast.Name(_SUBJECT, ast.Load()), [case])], [])
    return compile(ast.fix_missing_locations(module), "<match>", "exec")
