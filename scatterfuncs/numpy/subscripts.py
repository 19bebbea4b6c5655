"""Turn a subscript into Slice, Gather and Unsqueeze where those do, and into a call of the library otherwise."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.functions.indexing import are_adjacent, numpy_read, numpy_write
from scatterfuncs.functions.torch.views import FAR
from scatterfuncs.numpy import checks
from scatterfuncs.passes import script_marks
from scatterfuncs.scripting.expressions import key_has_tensor
from scatterfuncs.scripting.tracing import Traced, is_tensor

if TYPE_CHECKING:
    from scatterfuncs.numpy.semantics import NumpyEvaluator


@dataclasses.dataclass
class _Entry:
    """A letter, as `functions.indexing` has them, with its index or its bounds."""

    letter: str
    operands: Sequence[Any] = ()


class Subscript:
    """`x[key]`, ready to be read or written."""

    def __init__(self, evaluator: NumpyEvaluator, x: Traced, key: Any) -> None:
        self._evaluator, self._tracer, self._x = evaluator, evaluator.tracer, x
        self._entries = [self._entry(part) for part in (key if isinstance(key, tuple) else (key,))]
        if self._key.count("e") > 1:
            raise ValueError(f"a subscript must have at most one `...`; got {self._key.count('e')}")
        if "e" not in self._key:
            self._entries.append(_Entry("e"))
        # Among indices that stand apart, an integer takes part in deciding where their dimensions go.
        if "i" in self._key and not are_adjacent(self._key.replace("p", "i")):
            self._positions_to_indices()

    @property
    def _key(self) -> str:
        return "".join(entry.letter for entry in self._entries)

    def _positions_to_indices(self) -> None:
        self._entries = [_Entry("i", e.operands) if e.letter == "p" else e for e in self._entries]

    def _entry(self, part: Any) -> _Entry:
        if part is None or part is Ellipsis:
            return _Entry("n" if part is None else "e")
        if isinstance(part, slice):
            return self._slice(part)
        if is_tensor(part) or key_has_tensor(part):
            return _Entry("i", [self._evaluator.tensor(part)])
        if isinstance(part, int | np.integer) and not isinstance(part, bool):
            return _Entry("p", [_clamped(part)])
        array = np.asarray(part)
        if array.dtype.kind not in "biu" and (array.size or isinstance(part, np.ndarray)):
            raise TypeError(f"an index must be an integer, a slice, None, `...` or a tensor; got {part!r}")
        return _Entry(
            "i", [self._tracer.tensor(array if array.dtype.kind in "biu" else array.astype(np.int64))]
        )

    def _slice(self, part: slice) -> _Entry:
        start, stop, step = (self._bound(bound) for bound in (part.start, part.stop, part.step))
        if step == 0:
            raise ValueError("a slice's step must not be 0")
        if step in (None, 1):
            whole = start is None and stop is None
            return (
                _Entry("a")
                if whole
                else _Entry("s", [0 if start is None else start, FAR if stop is None else stop])
            )
        first: Any
        last: Any
        if is_tensor(step):
            backwards = self._tracer.op("Less", step, 0)
            first, last = (
                self._tracer.op("Where", backwards, -1, 0),
                self._tracer.op("Where", backwards, -FAR, FAR),
            )
        else:
            first, last = (-1, -FAR) if step < 0 else (0, FAR)
        return _Entry("r", [first if start is None else start, last if stop is None else stop, step])

    def _bound(self, bound: Any) -> Any:
        if is_tensor(bound):
            return self._tracer.op("Reshape", self._evaluator.integer(bound), [1])
        return None if bound is None else _clamped(operator.index(bound))

    def read(self) -> Traced:
        tensors = [entry.operands[0] for entry in self._entries if entry.letter == "i"]
        is_plain = (
            len(tensors) <= 1
            and all(index.dtype is not None and index.dtype.is_integer() for index in tensors)
            and all(_slice_op_agrees(*entry.operands) for entry in self._entries if entry.letter == "r")
        )
        if is_plain:
            return self._read_directly()
        self._positions_to_indices()
        return self._call(numpy_read, [])

    def _read_directly(self) -> Traced:
        x, op = self._x, self._tracer.op
        covering = [entry for entry in self._entries if entry.letter != "n"]
        rank_check = functools.partial(checks.check_rank, len(covering) - 1)
        checked: list[tuple[Traced, Callable[[Sequence[Fact]], None]]] = []
        if sliced := [(axis, e) for axis, e in _with_axes(covering) if e.letter in "sr"]:
            starts, ends, steps = (
                self._vector(c) for c in zip(*([*e.operands, 1][:3] for _, e in sliced), strict=True)
            )
            x = op("Slice", x, starts, ends, [axis for axis, _ in sliced], steps)
            checked.append((x, rank_check))
        if new := [axis for axis, entry in _with_axes(self._entries) if entry.letter == "n"]:
            x = op("Unsqueeze", x, new) if (self._tracer.opset or 13) >= 13 else op("Unsqueeze", x, axes=new)
            checked.append((x, rank_check))
        # From the ellipsis outwards, so that no Gather moves the axis of a later one.
        gathered = [(axis, e) for axis, e in _with_axes(self._entries) if e.letter in "ip"]
        for axis, entry in sorted(gathered, key=lambda pair: -abs(pair[0])):
            x = op("Gather", x, entry.operands[0], axis=axis)
            checked.append(
                (x, functools.partial(checks.check_gather, axis, 0 if checked else len(covering) - 1))
            )
        if not checked:
            x = op("Identity", x)
            checked.append((x, rank_check))
        for result, check in checked:
            result.node.meta[script_marks.CHECK] = check
        return x

    def _vector(self, bounds: Sequence[Any]) -> Any:
        if not any(map(is_tensor, bounds)):
            return list(bounds)
        parts = [bound if is_tensor(bound) else [bound] for bound in bounds]
        return parts[0] if len(parts) == 1 else self._tracer.op("Concat", *parts, axis=0)

    def write(self, values: Any, operation: str, *, once: bool = False) -> Traced:
        if not are_adjacent(self._key):
            self._positions_to_indices()
        result = self._call(numpy_write, [self._evaluator.tensor(values)], operation=operation, once=once)
        result.node.metadata_props[script_marks.OPERATOR] = script_marks.ASSIGNMENT
        return result

    def _call(self, template: Any, values: list[Traced], **options: Any) -> Traced:
        indices = [entry.operands[0] for entry in self._entries if entry.letter == "i"]
        bounds = [b if is_tensor(b) else [b] for e in self._entries if e.letter in "srp" for b in e.operands]
        arguments = [self._x, *values, tuple(indices) or None, tuple(bounds) or None]
        result: Traced = self._evaluator.call(template, arguments, {"key": self._key, **options})
        result.node.meta[script_marks.CHECK] = functools.partial(
            checks.check_call, self._key, options.get("operation")
        )
        result.dtype = self._x.dtype
        return result


def _clamped(number: Any) -> int:
    return max(-FAR, min(int(number), FAR))


def _slice_op_agrees(start: Any, stop: Any, step: Any) -> bool:
    """Going backwards from before the beginning, Slice gives one element and NumPy none."""
    return not is_tensor(step) and (step > 0 or (not is_tensor(start) and start >= -1))


def _with_axes(entries: Sequence[_Entry]) -> list[tuple[int, _Entry]]:
    """Each entry with its axis, which counts from the end after the ellipsis."""
    ellipsis = [entry.letter for entry in entries].index("e")
    return [
        (place if place <= ellipsis else place - len(entries), entry) for place, entry in enumerate(entries)
    ]
