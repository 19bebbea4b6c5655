"""Makes a counterexample small and plain, so that a person can read it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from scatterfuncs.equivalence.inputs.roles import INDICES, Use
from scatterfuncs.equivalence.inputs.trials import Trial
from scatterfuncs.equivalence.model.floats import float_info


def shrink(
    trial: Trial,
    symbols: Sequence[str],
    uses: Sequence[Sequence[Use]],
    differs: Callable[[Trial], bool],
    budget: int,
) -> Trial:
    """Try at most `budget` simpler sets of inputs, and keep each that still `differs`."""

    def first(candidates: Iterator[Trial]) -> Trial | None:
        nonlocal budget
        for candidate in candidates:
            budget -= 1
            if budget < 0:
                break
            if differs(candidate):
                return candidate
        return None

    for symbol in symbols:
        while smaller := first(_shorter(trial, symbol, uses)):
            trial = smaller
    for i, own in enumerate(uses):
        if not own:
            trial = first(_plainer(trial, i)) or trial
    return trial


def _shorter(trial: Trial, symbol: str, uses: Sequence[Sequence[Use]]) -> Iterator[Trial]:
    size = trial.layout.sizes[symbol]
    half = (size + 1) // 2
    for start, stop in dict.fromkeys([(0, 1), (0, half), (size - half, size), (0, size - 1), (1, size)]):
        if not 0 < stop - start < size:
            continue
        values = list(trial.values)
        for i, axes in enumerate(trial.layout.axes):
            if symbol in axes:
                values[i] = _cut(
                    values[i], tuple(slice(start, stop) if n == symbol else slice(None) for n in axes)
                )
        layout = trial.layout.resized([symbol], stop - start)
        yield Trial(values, layout, trial.style)
        indices = [i for i, own in enumerate(uses) if any(use.role in INDICES for use in own)]
        indices = [i for i in indices if isinstance(values[i], np.ndarray) and values[i].dtype.kind == "i"]
        if indices and stop - start < 128:
            wrapped = [
                np.asarray(np.fmod(v, stop - start)) if i in indices else v for i, v in enumerate(values)
            ]
            yield Trial(wrapped, layout, trial.style)


def _cut(value: Any, window: tuple[slice, ...]) -> Any:
    if isinstance(value, list):
        return [_cut(item, window) for item in value]
    return None if value is None else value[window].copy()


def _plainer(trial: Trial, i: int) -> Iterator[Trial]:
    value = trial.values[i]
    if not isinstance(value, np.ndarray) or value.dtype.kind in "Oc" or not value.size:
        return
    candidates = [np.ones_like(value)]
    if float_info(value.dtype):
        candidates += [
            np.asarray(value.astype(np.float64).round(digits)).astype(value.dtype) for digits in (0, 1)
        ]
    for candidate in candidates:
        if candidate.tobytes() == value.tobytes():
            return
        yield dataclasses.replace(trial, values=[*trial.values[:i], candidate, *trial.values[i + 1 :]])
