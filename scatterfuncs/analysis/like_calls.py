"""Recognise calls whose arguments differ only in the names of their symbolic sizes, and reuse their results."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from scatterfuncs.analysis import sizes
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size, Symbol


def signature(facts: Sequence[Fact | None]) -> Hashable:
    """Equal for arguments of which the same is known, whatever their symbols are called."""
    symbols = _symbols(facts)
    # A derived symbol may equal one that the callee derives from the others, so then the names matter.
    rename = not any(map(sizes.is_derived, symbols))
    numbered = {symbol: (str(n) if rename else symbol[0], symbol[1]) for n, symbol in enumerate(symbols)}
    return tuple(fact and _key(_renamed(fact, numbered)) for fact in facts)


class CallResults:
    """The facts of calls' results. Each reuse gets new symbols for the sizes that only the run decides."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[list[Symbol], list[Symbol], list[Fact]]] = {}

    def get(self, callee: Hashable, inputs: Sequence[Fact], analyse: Callable[[], list[Fact]]) -> list[Fact]:
        key, symbols = (callee, signature(inputs)), _symbols(inputs)
        if key in self._known:
            old, own, results = self._known[key]
            names = dict(zip(old, symbols, strict=True)) | {s: sizes.new_symbol(signed=s[1]) for s in own}
            if old == symbols or all(symbol in names for symbol in _symbols(results)):
                return [_renamed(fact, names) for fact in results]
        start = sizes.new_symbol()
        results = analyse()
        own = [
            symbol for symbol in _symbols(results) if symbol not in symbols and sizes.is_newer(symbol, start)
        ]
        self._known[key] = symbols, own, results
        return results


def _symbols(facts: Sequence[Fact | None]) -> list[Symbol]:
    found = [size for fact in facts if fact for size in (*(fact.shape or ()), *_symbolic_contents(fact))]
    return list(dict.fromkeys(symbol for size in found for symbol in sizes.symbols_in(size)))


def _symbolic_contents(fact: Fact) -> list[Size]:
    return [] if fact.contents is None or fact.array is not None else list(fact.contents.flat)


def _renamed(fact: Fact, names: Mapping[Symbol, Symbol]) -> Fact:
    shape, contents = fact.shape and tuple(sizes.renamed(size, names) for size in fact.shape), fact.contents
    if contents is not None and (elements := _symbolic_contents(fact)):
        contents = np.array([sizes.renamed(size, names) for size in elements], object).reshape(contents.shape)
    return Fact(fact.dtype, shape, contents, fact.bounds)


def _key(fact: Fact) -> Hashable:
    digest = None if fact.array is None else hashlib.sha256(fact.array.tobytes()).digest()
    return fact.dtype, fact.shape, fact.bounds, digest, *_symbolic_contents(fact)
