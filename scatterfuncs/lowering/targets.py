"""The targets: the rules by which each builds the library's steps, and what its back ends can do."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping

import onnx_ir as ir

from scatterfuncs.functions.reductions import has_reduction, scattered_as
from scatterfuncs.lowering import gpu, native, portable
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule
from scatterfuncs.lowering.onnxruntime import faster_forms, sorted_rows
from scatterfuncs.lowering.rows import SHARED_RULES
from scatterfuncs.lowering.sorts import sort_any_batch


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """A kind of back end. Code asks for these fields, and never compares names.

    Attributes:
        name: What users pass as `target`.
        rules: By the name of the step that each builds, in addition to the rules that all targets share.
        sorts: Many wide rows are reduced by the sorted strategy, and calls with one index share the sort.
        runs_kernels: Kernels replace the primitives, so every Gather that can be fused into one is.
        is_onnxruntime: The model is fitted to the installed onnxruntime's kernels and faults.
        exact_scatter_nd: ScatterND loses no update when an index repeats.
        suits_gpus: Scatters keep to the forms that TensorRT and CUDA get right.
        has_reductions: The scatter operators honour `reduction`.
        has_cast_like: CastLike is supported.
        scatters_well: Scatters are cheap, and take negative and repeated indices.
        loses_nan: Exp, Max, Min and a cast to bool may give a number for NaN.
    """

    name: str
    rules: Mapping[str, Rule] = dataclasses.field(default_factory=dict)
    sorts: bool = False
    runs_kernels: bool = False
    is_onnxruntime: bool = False
    exact_scatter_nd: bool = False
    suits_gpus: bool = False
    has_reductions: bool = True
    has_cast_like: bool = True
    scatters_well: bool = True
    loses_nan: bool = False

    def reduces(self, reduction: str, opset: int) -> bool:
        """Whether the library may leave `reduction` to a scatter operator."""
        return self.has_reductions and has_reduction(opset, scattered_as(reduction))

    def rules_at(self, opset: int) -> dict[str, Rule]:
        """All the rules. A step whose reduction `opset` lacks is built as for `portable`."""

        def in_opset(name: str) -> Rule:
            def rule(build: FoldingBuilder, call: Call) -> ir.Value | list[ir.Value] | None:
                available = has_reduction(opset, scattered_as(call.options.get("reduction", "add")))
                chosen = (self.rules if available else portable.REDUCING).get(name)
                return chosen and chosen(build, call)

            return rule

        reducing = {name: in_opset(name) for name in (*portable.REDUCING, "scatter_nd")}
        faster = faster_forms.RULES if self.is_onnxruntime else {}
        convolve = functools.partial(faster_forms.convolve, any_length=self.is_onnxruntime)
        shared: dict[str, Rule] = {**SHARED_RULES, "sort_order": sort_any_batch, "numpy_convolve": convolve}
        return {**shared, **faster, **self.rules, **reducing}


ONNXRUNTIME = Target("onnxruntime", sorted_rows.RULES, sorts=True, is_onnxruntime=True)
PLAIN = Target("plain", gpu.RULES, suits_gpus=True, loses_nan=True)
NATIVE = Target("native", native.RULES, exact_scatter_nd=True)
PORTABLE = Target(
    "portable", portable.RULES, has_reductions=False, has_cast_like=False, scatters_well=False, loses_nan=True
)
KERNELS = Target(
    "kernels", {"row_numbers": sorted_rows.RULES["row_numbers"]}, runs_kernels=True, is_onnxruntime=True
)
UNSORTED = Target("onnxruntime")
"""The definitions as they are, for a call on onnxruntime that is known to be small."""

TARGETS = {target.name: target for target in (ONNXRUNTIME, PLAIN, NATIVE, PORTABLE, KERNELS)}
"""The targets that users can name."""


def target_named(name: str) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(TARGETS)}; got {name!r}")
    return TARGETS[name]
