"""Exact, fast scatter functions for ONNX, with literal promotion and a graph equivalence checker."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scatterfuncs.public import *  # noqa: F403


# The names load on first use, so that the command line can answer --help without importing onnxscript.
def __getattr__(name: str) -> Any:
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__all__" or not name.startswith("_"):
        public = importlib.import_module("scatterfuncs.public")
        globals().update({key: getattr(public, key) for key in ("__all__", *public.__all__)})
    if name not in globals():
        raise AttributeError(f"module 'scatterfuncs' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))
