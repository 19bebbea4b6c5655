"""Names and cache keys that tell a template's functions apart."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable, Mapping
from typing import Any

import onnx_ir as ir
import onnxscript

from scatterfuncs.graph.linking import link


def option_key(value: Any) -> Hashable:
    """Unlike `==`, this tells 0.0 from -0.0 and takes NaN for itself."""
    return value if isinstance(value, str | onnxscript.OnnxFunction) else repr(value)


def function_name(template: str, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """For example `scatter_elements__axis_m1__add`: the same in every process, and a valid identifier."""
    words = [template]
    for name, value in options.items():
        if option_key(value) != option_key(defaults[name]):
            words.append(_word(name, value))
    return "__".join(words)


def _word(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"no_{name}"
    if isinstance(value, int) or value is None:
        return f"{name}_{value}".replace("-", "m")
    if isinstance(value, str) and re.fullmatch(r"[a-z0-9 ]+", value):
        return value.replace(" ", "_") if name in ("reduction", "that") else f"{name}_{value}"
    if isinstance(value, onnxscript.OnnxFunction):
        content = ir.to_proto(link(value)).SerializeToString(deterministic=True)
    else:
        content = repr(value).encode()
    return f"{name}_{hashlib.sha256(content).hexdigest()[:12]}"
