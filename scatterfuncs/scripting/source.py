"""A Python function's syntax tree, checked against the code that Python runs."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import itertools
import os
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from scatterfuncs.errors import ScriptError

Definition = ast.FunctionDef | ast.Lambda

_WITH_OPERANDS = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
_WITH_OPERANDS |= {
    dis.opmap.get(name, -1) for name in ("BINARY_OP", "IS_OP", "CONTAINS_OP", "LOAD_SMALL_INT")
}


class Source:
    """The text of one function, with the line numbers of its file."""

    def __init__(self, code: types.CodeType) -> None:
        self.file, self._first_line = code.co_filename, code.co_firstlineno
        self._file_name = os.path.basename(self.file)  # the folder must not end up in a model
        place = f"{self.file}:{self._first_line}: the source of {code.co_name}"
        try:
            self._lines, _ = inspect.findsource(code)
            self.tree, compiled = _compiled("".join(self._lines))
        except (OSError, SyntaxError):
            raise ScriptError(f"{place} must be in a file or a notebook cell; it cannot be read") from None
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise ScriptError(f"{place} must be a plain def or a lambda; got an `async def`")
        found = _definitions(self.tree).get((code.co_name, code.co_firstlineno), [])
        if code.co_name == "<lambda>":  # of several on one line, the innermost that holds all instructions
            found = [node for node in found if _holds(node.body, code)]
        if not found or not any(_is_same_code(code, each, found[-1]) for each in compiled):
            raise ScriptError(f"{place} has changed since it was imported. Import it again")
        self.definition: Definition = found[-1]
        _mangle(self.definition, code.co_qualname)

    @functools.cached_property
    def text(self) -> str:
        return "".join(self._lines[self._first_line - 1 : self.definition.end_lineno])

    def location(self, node: ast.AST) -> str:
        """`file.py:line`."""
        return f"{self._file_name}:{getattr(node, 'lineno', self._first_line)}"

    def line(self, node: ast.AST) -> str:
        """The text of the node's first line."""
        return self._lines[getattr(node, "lineno", self._first_line) - 1].strip()

    def quote(self, node: ast.AST, message: str) -> str:
        """The path and the number of the node's line, `message`, and the line's text."""
        line, (first, newline, rest) = getattr(node, "lineno", self._first_line), message.partition("\n")
        return f"{self.file}:{line}: {first}\n    {self.line(node)}{newline}{rest.rstrip()}"


def source_of(function: Callable[..., Any]) -> Source:
    return _source(function.__code__, function.__code__.co_filename)


@functools.lru_cache(1024)
def _source(code: types.CodeType, file: str) -> Source:
    """Equal code from another file is another source."""
    return Source(code)


@functools.lru_cache(64)
def _compiled(text: str) -> tuple[ast.Module, list[types.CodeType]]:
    with warnings.catch_warnings(action="ignore"):  # the import has given them once
        tree = ast.parse(text)
        return tree, list(nested_code(compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)))


@functools.lru_cache(64)
def _definitions(tree: ast.Module) -> dict[tuple[str, int], list[Any]]:
    """By the name and the first line that their code has."""
    found: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = [*getattr(node, "decorator_list", ()), node][0]
            found.setdefault((getattr(node, "name", "<lambda>"), first.lineno), []).append(node)
    return found


def _holds(body: ast.expr, code: types.CodeType) -> bool:
    starts = [(line, column) for line, _, column, end in code.co_positions() if end]
    return all(
        (body.lineno, body.col_offset) <= at <= (body.end_lineno, body.end_col_offset) for at in starts
    )


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _is_same_code(code: types.CodeType, recompiled: types.CodeType, definition: Definition) -> bool:
    """A notebook compiles calls a little differently, and pytest rewrites `assert`, so operands are compared."""
    if (code.co_name, code.co_firstlineno) != (recompiled.co_name, recompiled.co_firstlineno):
        return False
    if code == recompiled:
        return True
    asserts = [(n.lineno, n.end_lineno or 0) for n in ast.walk(definition) if isinstance(n, ast.Assert)]

    def operands(outer: types.CodeType) -> set[Any]:
        return {
            (at.end_lineno, at.end_col_offset, i.argval if i.opcode in dis.hasconst else repr(i.argval))
            for each in nested_code(outer)
            for i in dis.get_instructions(each)
            if i.opcode in _WITH_OPERANDS and not isinstance(i.argval, types.CodeType | None)
            if (at := i.positions) and at.lineno and not any(a <= at.lineno <= b for a, b in asserts)
        }

    return operands(code) == operands(recompiled)


def _mangle(definition: Definition, path: str) -> None:
    """Spell `__name` in a class as Python does."""
    classes = [
        outer for outer, inner in itertools.pairwise(path.split(".")) if "<locals>" not in (outer, inner)
    ]
    for node in ast.walk(definition) if classes else ():
        for field in ("attr", "id", "arg") if not isinstance(node, ast.keyword) else ():
            if (name := getattr(node, field, "")).startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{classes[-1].lstrip('_')}{name}")


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All syntax under `nodes`, except inside nested functions."""
    for node in nodes:
        if not isinstance(node, Definition):
            yield node
            yield from own_nodes(ast.iter_child_nodes(node))
