"""A Python function's syntax tree, the names that it sees, and errors that point into its file."""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from scatterfuncs.errors import LiteralError, ScriptError


class Source:
    """The text of one function, with the line numbers of its file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.file = function.__code__.co_filename
        self._first_line = function.__code__.co_firstlineno
        try:
            self._lines, self._first_line = inspect.getsourcelines(function)
        except OSError:
            raise ScriptError(
                f"{self.file}:{self._first_line}: the source of {function.__name__} must be in a file "
                "or a notebook cell; it cannot be read"
            ) from None
        if function.__name__ == "<lambda>":
            raise ScriptError(f"{self.file}:{self._first_line}: a script must be a def; got a lambda")

    def parse(self) -> ast.FunctionDef:
        # Wrapping, unlike dedenting, copes with comments and strings that start at column 0.
        indented = self._lines[0][0].isspace()
        module = ast.parse(("if True:\n" if indented else "\n") + "".join(self._lines))
        ast.increment_lineno(module, self._first_line - 2)
        definition = module.body[0].body[0] if isinstance(module.body[0], ast.If) else module.body[0]
        if not isinstance(definition, ast.FunctionDef):
            raise self.error(definition, "a script must be a plain def")
        return definition

    def environment(self) -> dict[str, Any]:
        """The globals and closure variables of the function, as they are now."""
        names = dict(self.function.__globals__)
        for name, cell in zip(
            self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not yet assigned: reported where it is used
                names[name] = cell.cell_contents
        return names

    def location(self, node: ast.AST) -> str:
        """`file.py:line`, without the folder, which must not end up in a model."""
        return f"{os.path.basename(self.file)}:{self._line(node)}"

    def error(self, node: ast.AST, message: str) -> ScriptError:
        line = self._line(node)
        return ScriptError(
            f"{self.file}:{line}: {message}\n    {self._lines[line - self._first_line].strip()}"
        )

    @contextlib.contextmanager
    def blaming(self, node: ast.AST) -> Iterator[None]:
        """Give the place of `node` to any error that has none yet."""
        try:
            yield
        except (ScriptError, LiteralError):
            raise
        except Exception as error:
            cause = str(error).removeprefix("ERROR: ").split("\nat: ")[0]
            raise self.error(node, cause or type(error).__name__) from error

    def _line(self, node: ast.AST) -> int:
        return int(getattr(node, "lineno", self._first_line))
