"""A Python function's syntax tree, the names that it sees, and errors that point into its file."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import re
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from scatterfuncs.errors import ScriptBoundsError, ScriptError, ScriptTypeError

Definition = ast.FunctionDef | ast.Lambda

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_INNER_CLASS = re.compile(r"'?\b(scatterfuncs\.[\w.]+\.)?(Array|Traced|Items)\b'?")


class Source:
    """The text of one function, with the line numbers of its file."""

    def __init__(self, code: types.CodeType) -> None:
        self.file, self._first_line = code.co_filename, code.co_firstlineno
        self._name = os.path.basename(self.file)  # the folder must not end up in a model
        try:
            self._lines, _ = inspect.findsource(code)
        except OSError:
            raise ScriptError(
                f"{self.file}:{self._first_line}: the source of {code.co_name} must be in a file "
                "or a notebook cell; it cannot be read"
            ) from None
        self.definition = self._lambda(code) if code.co_name == "<lambda>" else self._def(code)

    @functools.cached_property
    def text(self) -> str:
        return "".join(self._lines[self._first_line - 1 : self.definition.end_lineno])

    def _def(self, code: types.CodeType) -> Definition:
        lines, first = inspect.getsourcelines(code)
        # Wrapping, unlike dedenting, copes with comments and strings that start at column 0.
        module = ast.parse(("if True:\n" if lines[0][0].isspace() else "\n") + "".join(lines))
        ast.increment_lineno(module, first - 2)
        definition = module.body[0].body[0] if isinstance(module.body[0], ast.If) else module.body[0]
        if not isinstance(definition, ast.FunctionDef):
            raise self.error(definition, "a script must be a plain def or a lambda")
        return definition

    def _lambda(self, code: types.CodeType) -> Definition:
        """Of several on one line, the innermost whose body holds all of the code's instructions."""
        starts = [(line, column) for line, _, column, end in code.co_positions() if end]
        found = [
            node
            for node in ast.walk(ast.parse("".join(self._lines)))
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
            if all((node.body.lineno, node.body.col_offset) <= start for start in starts)
            if all(start <= (node.body.end_lineno, node.body.end_col_offset) for start in starts)
        ]
        return found[-1]

    def location(self, node: ast.AST) -> str:
        """`file.py:line`."""
        return f"{self._name}:{getattr(node, 'lineno', self._first_line)}"

    def error(self, node: ast.AST, message: str, kind: type[ScriptError] = ScriptError) -> ScriptError:
        line = getattr(node, "lineno", self._first_line)
        return kind(f"{self.file}:{line}: {message}\n    {self._lines[line - 1].strip()}")

    def blame(self, node: ast.AST, error: Exception) -> ScriptError:
        """`error`, at the line of `node`."""
        message = _ADDRESS.sub("", str(error).removeprefix("ERROR: ").split("\nat: ")[0])
        message = _INNER_CLASS.sub("tensor", message) or type(error).__name__
        if isinstance(error, RecursionError):
            message = "calls, branches and loops nest too deeply here. Write recursion on tensors as a loop"
        elif isinstance(error, KeyError):
            message = f"there is no key {message}"
        kinds = {IndexError: ScriptBoundsError, TypeError: ScriptTypeError}
        blamed = self.error(
            node, message, next((kinds[k] for k in kinds if isinstance(error, k)), ScriptError)
        )
        if isinstance(error, IndexError | ZeroDivisionError | AssertionError):
            blamed.raised = self.location(node), message
        return blamed


def source_of(function: Callable[..., Any]) -> Source:
    return _source(function.__code__, function.__code__.co_filename)


@functools.lru_cache(256)
def _source(code: types.CodeType, file: str) -> Source:
    """Equal code from another file is another source."""
    return Source(code)


def environment(function: Callable[..., Any]) -> dict[str, Any]:
    """The globals and closure variables of the function, as they are now."""
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned: reported where it is used
            names[name] = cell.cell_contents
    return names


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All syntax under `nodes`, except inside nested functions."""
    for node in nodes:
        if not isinstance(node, Definition):
            yield node
            yield from own_nodes(ast.iter_child_nodes(node))
