"""Variants, options, types and scripts, as they are typed on a command line."""

from __future__ import annotations

import ast
import dataclasses
import difflib
import importlib.machinery
import importlib.util
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import scatterfuncs

if TYPE_CHECKING:
    from scatterfuncs.scripting import Variant

option_option = click.option(
    "-O",
    "--option",
    "options",
    multiple=True,
    metavar="NAME=VALUE",
    help="A static option of the variant, such as reduction=add. May be repeated.",
)

_WORDS = {"true": True, "false": False, "inf": float("inf"), "nan": float("nan")}


def variants() -> dict[str, Variant]:
    """The public variants by name, family by family."""
    from scatterfuncs.scripting import Variant

    public = {name: getattr(scatterfuncs, name) for name in scatterfuncs.__all__}
    found = [(name, value) for name, value in public.items() if isinstance(value, Variant)]
    return dict(sorted(found, key=lambda item: (item[1].__module__, item[0])))


def parse_variant(text: str, options: Sequence[str]) -> tuple[Variant, dict[str, Any]]:
    """A variant and its options, from `name` or `name(option=value, ...)` and `option=value` pairs."""
    name, bracket, rest = text.strip().partition("(")
    known = variants()
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        raise ValueError(f"the name must be one that `scatterfuncs list` shows; got {name!r}{hint}")
    chosen: dict[str, Any] = {}
    for source in (*(f"({option})" for option in options), bracket + rest or "()"):
        try:
            call = ast.parse(f"f{source}", mode="eval").body
            if not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
                raise ValueError
        except (SyntaxError, ValueError, RecursionError):
            got = source.removeprefix("(").removesuffix(")")
            raise ValueError(f"an option must be NAME=VALUE, as in reduction=add; got {got!r}") from None
        chosen |= _keywords(call)
    return known[name], chosen


def _keywords(call: ast.Call) -> dict[str, Any]:
    return {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}


def _value(node: ast.expr) -> Any:
    """A Python literal, where a word needs no quotes and the package's own records can be named."""
    if isinstance(node, ast.Name):
        return _WORDS.get(node.id, node.id)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        operand = _value(node.operand)
        if isinstance(operand, int | float):
            return -operand
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_value, node.elts))
    if isinstance(node, ast.Call):
        record = getattr(scatterfuncs, re.sub(r"^(sf|scatterfuncs)\.", "", ast.unparse(node.func)), None)
        if isinstance(record, type) and (dataclasses.is_dataclass(record) or issubclass(record, tuple)):
            return record(*map(_value, node.args), **_keywords(node))
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(
            "an option must be NAME=VALUE, where VALUE is a word, a Python literal or ScatterDims(...); "
            f"got the value {ast.unparse(node)!r}"
        ) from None


def parse_type(text: str) -> Any:
    """The onnxscript type for `float32[N,64]`. Without brackets it is a scalar, and `?` or `None` is any size."""
    import onnx_ir as ir
    from onnxscript import onnx_types

    usual = [dtype for dtype in ir.DataType if dtype.is_floating_point() or dtype.is_integer()]
    dtypes = {
        spelling: dtype
        for dtype in (ir.DataType.BOOL, *usual)
        for spelling in (dtype.name.lower(), dtype.numpy().name)
    }
    match = re.fullmatch(r"\s*(\w+)\s*(?:\[(.*)\])?\s*", text)
    sizes = [size.strip(" '\"") for size in match[2].split(",")] if match and (match[2] or "").strip() else []
    if not match or match[1].lower() not in dtypes or not all(re.fullmatch(r"\w+|\?", s) for s in sizes):
        raise ValueError(
            f"--input must be an element type and a shape (? for any size), as in float32[N,64]; got {text!r}"
        )
    tensor_type = getattr(onnx_types, dtypes[match[1].lower()].name)
    shape = tuple(
        int(size) if size.isdecimal() else None if size in ("?", "None") else size for size in sizes
    )
    return tensor_type[shape] if shape else tensor_type


def script_path(text: str) -> Path | None:
    """The file in `file.py:function`, or None if `text` names a variant."""
    if text.lower().endswith(".py"):
        raise ValueError(f"a script must be given as FILE.py:FUNCTION; got {text!r}")
    file = text.rpartition(":")[0]
    return Path(file) if file.lower().endswith(".py") else None


def load_script(path: Path, name: str, *, may_be_plain: bool = False) -> Any:
    """Run a user's file as a module, and take one of its script functions, or with `may_be_plain` any function."""
    import onnxscript

    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    # onnxscript looks a function's module up by name. The file's own name might be taken, or hide another.
    loader = importlib.machinery.SourceFileLoader("__scatterfuncs_script__", str(path.absolute()))
    spec = importlib.util.spec_from_file_location(loader.name, loader.path, loader=loader)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.absolute().parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == spec.origin]
        raise ValueError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.absolute().parent))
    if may_be_plain and callable(vars(module).get(name)):
        return vars(module)[name]
    scripts = {
        key: value for key, value in vars(module).items() if isinstance(value, onnxscript.OnnxFunction)
    }
    if name not in scripts:
        raise ValueError(
            f"the function must be a script function of {path} ({', '.join(scripts) or 'it has none'}); "
            f"got {name!r}"
        )
    return scripts[name]
