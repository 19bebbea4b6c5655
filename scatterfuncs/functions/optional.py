"""Variants with a tensor that a call may leave out, but that their ONNX function has unless asked otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.template import Layout
from scatterfuncs.scripting.variant import Rules, Variant


class _UsuallyGiven(Variant):
    def __init__(self, definition: Callable[..., Any], rules: Rules, tensor: str) -> None:
        super().__init__(definition, rules)
        self._tensor, self._without = tensor, Variant(definition, rules)
        # A function is named after what differs from its default, so neither default is False.
        self._default_layout[tensor], self._without._default_layout[tensor] = True, ()

    def _instance(self, layout: dict[str, Layout], options: dict[str, Any]) -> ScriptFunction:
        if layout[self._tensor]:
            return super()._instance(layout, options)
        return self._without._instance(layout, options)


def variant_with_optional(tensor: str, **rules: Any) -> Callable[[Callable[..., Any]], Variant]:
    """`variant`, whose `function()` has the input `tensor`, and whose `function(<tensor>=False)` has not."""
    return lambda definition: _UsuallyGiven(definition, Rules(**rules), tensor)
