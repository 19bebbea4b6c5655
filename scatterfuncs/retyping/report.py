"""What a conversion lost and what it left, as data and as sentences."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.passes.constants import type_name
from scatterfuncs.retyping.constants import Loss

_SHOWN = 3
_MOST_LINES = 10
_PURPOSES = {"clamped": ", to stay finite", "raised": ", to stay nonzero", "rounded": ""}


@dataclasses.dataclass(frozen=True)
class Kept:
    """A node, input or output that does not have the new type throughout."""

    name: str
    op_type: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Retyping:
    """The result of `retype_model`."""

    to: ir.DataType
    losses: Sequence[Loss]
    clipped: Sequence[str]
    """The computed masks that are clipped to the new type's range before they are cast."""
    kept: Sequence[Kept]

    def loss_lines(self) -> list[str]:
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

    def kept_lines(self) -> list[str]:
        reasons: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for kept in self.kept:
            reasons[kept.reason][kept.op_type] += 1
        return [
            f"not {type_name(self.to)}, since {reason}: {', '.join(f'{n} {op}' for op, n in counts.most_common())}"
            for reason, counts in reasons.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "to": type_name(self.to),
            "losses": list(map(dataclasses.asdict, self.losses)),
            "clipped": list(self.clipped),
            "kept": list(map(dataclasses.asdict, self.kept)),
        }


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _SHOWN
    return ", ".join(map(repr, names[:_SHOWN])) + (f" and {rest} more" if rest > 0 else "")
