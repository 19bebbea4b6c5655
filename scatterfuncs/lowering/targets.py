"""The targets, and the rules by which each builds the library's steps."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.lowering import native, portable
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule
from scatterfuncs.lowering.onnxruntime.sorted_rows import reduce_rows
from scatterfuncs.lowering.rows import SHARED_RULES, row_numbers_by_strides

_FIRST_OPSET = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18}
_MOST_TABLED_ROWS = 2**12


def _row_numbers(build: FoldingBuilder, call: Call) -> ir.Value | None:
    sizes = build[call.inputs[1]].array
    return (
        None
        if sizes is not None and sizes.prod() <= _MOST_TABLED_ROWS
        else row_numbers_by_strides(build, call)
    )


_RULES: dict[str, dict[str, Rule]] = {
    "onnxruntime": {"reduce_at": reduce_rows, "row_numbers": _row_numbers},
    "plain": {},
    "native": native.RULES,
    "portable": portable.RULES,
}
TARGETS = tuple(_RULES)

KERNELS = "kernels"
"""For a session in which kernels run the primitives: `plain`, with every Gather fused that can be."""


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(TARGETS)}; got {target!r}")


def has_reduction(opset: int, reduction: str) -> bool:
    return _FIRST_OPSET[reduction] <= opset


def rules_for(target: str, opset: int) -> dict[str, Rule]:
    """By the name of the step. A step whose reduction `opset` lacks is built as for `portable`."""
    own = _RULES["plain" if target == KERNELS else target]

    def in_opset(name: str) -> Rule:
        def rule(build: FoldingBuilder, call: Call) -> ir.Value | None:
            reduction = call.options.get("reduction", "add")
            chosen = (
                own if has_reduction(opset, reduction.replace("mean", "add")) else portable.REDUCING
            ).get(name)
            return chosen and chosen(build, call)

        return rule

    return {
        **SHARED_RULES,
        **own,
        **{name: in_opset(name) for name in (*portable.REDUCING, "scatter_nd")},
    }
