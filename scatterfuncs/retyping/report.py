"""What a conversion lost and what it left, as data and as sentences."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.passes.constants import type_name
from scatterfuncs.retyping.constants import Loss

_GENERATED = "the magnitudes come from generated inputs; pass inputs if real ones may give larger values"
_SHOWN = 3
_MOST_LINES = 3
_PURPOSES = {"clamped": ", to stay finite", "raised": ", to stay nonzero", "rounded": ""}


@dataclasses.dataclass(frozen=True)
class Kept:
    """A node, input or output that does not have the new type throughout."""

    name: str
    op_type: str
    reason: str
    at_risk: bool
    """Whether the new type would, or might, have given wrong values there."""


@dataclasses.dataclass(frozen=True)
class Retyping:
    """The result of `retype_model`."""

    to: ir.DataType
    losses: Sequence[Loss]
    clipped: Sequence[str]
    """The computed masks that are clipped to the new type's range before they are cast."""
    kept: Sequence[Kept]
    not_run: str
    """Why the model could not be run to find its magnitudes, if so."""
    generated: bool
    """Whether the magnitudes come from generated inputs."""

    def lines(self) -> list[str]:
        advice = f"the model could not be run, so values that overflow may have been missed: {self.not_run}"
        lines = [*([advice] if self.not_run else []), *self._kept_lines(), *self._loss_lines()]
        return [*lines, *[_GENERATED] * self.generated]

    @property
    def needs_attention(self) -> bool:
        return bool(self.not_run or self.losses or self.clipped or any(kept.at_risk for kept in self.kept))

    def _loss_lines(self) -> list[str]:
        alike: dict[str, list[str]] = collections.defaultdict(list)
        rounded: dict[str, list[str]] = collections.defaultdict(list)
        weights = []
        for loss in self.losses:
            change = f"{loss.before:.8g} becomes {loss.after:.8g}{_PURPOSES[loss.kind]}"
            if loss.kind != "rounded":
                alike[change].append(loss.name)
            elif loss.size == 1:
                rounded[change].append(loss.name)
            else:
                weights.append(loss)
        lines = [f"{change}, in {_listed(names)}" for change, names in alike.items()]
        if self.clipped:
            lines.append(f"masks are clipped to the range of {type_name(self.to)}: {_listed(self.clipped)}")
        lines += [f"{change}, in {_listed(names)}" for change, names in rounded.items()][:_MOST_LINES]
        if len(rounded) > _MOST_LINES:
            lines.append(f"{len(rounded) - _MOST_LINES} more numbers are rounded")
        if weights:
            weights.sort(key=lambda loss: -abs(loss.after - loss.before))
            lines.append(
                f"weights are rounded by up to {abs(weights[0].after - weights[0].before):.2g}, "
                f"in {_listed([loss.name for loss in weights])}"
            )
        return lines

    def _kept_lines(self) -> list[str]:
        groups: dict[str, list[Kept]] = collections.defaultdict(list)
        for kept in self.kept:
            groups[kept.reason].append(kept)
        lines = []
        for reason, group in groups.items():
            counts = collections.Counter(kept.op_type for kept in group).most_common()
            operators = ", ".join(f"{count} {op_type}" for op_type, count in counts)
            lines.append(f"not {type_name(self.to)}, since {reason}: {operators}, such as {group[0].name!r}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        return {
            "to": type_name(self.to),
            "losses": list(map(dataclasses.asdict, self.losses)),
            "clipped": list(self.clipped),
            "kept": list(map(dataclasses.asdict, self.kept)),
            "not_run": self.not_run or None,
            "generated_inputs": self.generated,
        }


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _SHOWN
    return ", ".join(map(repr, names[:_SHOWN])) + (f" and {rest} more" if rest > 0 else "")
