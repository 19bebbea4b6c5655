"""Sizes that are not known until a graph runs, as polynomials in symbols."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import itertools
import re
from collections.abc import Iterable, Mapping

Symbol = tuple[str, bool]
"""A name, and whether it may stand for a negative number."""
_Monomial = tuple[Symbol, ...]

_MOST_TERMS = 16
_numbers = itertools.count(1)
_NUMBER = re.compile(r"#(\d+)")


@dataclasses.dataclass(frozen=True)
class Symbolic:
    """A polynomial that is not a constant. Equal polynomials stand for equal numbers."""

    terms: tuple[tuple[_Monomial, int], ...]

    def __add__(self, other: Size) -> Size:
        return _polynomial([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        return _polynomial((tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other


Size = int | Symbolic
Sizes = tuple[Size, ...]


def named(name: str, *, signed: bool = False) -> Symbolic:
    return Symbolic(((((name, signed),), 1),))


def symbols_of(size: Size | None) -> set[Symbol]:
    return {symbol for monomial, _ in _terms(size or 0) for symbol in monomial}


def name_of(size: Size) -> str | None:
    """The name of a dimension that a model declares, if `size` is one."""
    name = min(symbols_of(size), default=("#",))[0]
    return name if size == named(name) and not name.startswith("#") else None


def unknown(*, signed: bool = False) -> Symbolic:
    """A symbol that equals no other."""
    return named(new_symbol()[0], signed=signed)


def new_symbol(*, signed: bool = False) -> Symbol:
    return f"#{next(_numbers)}", signed


def result_of(operation: str, *operands: object, signed: bool = False) -> Symbolic:
    """A symbol for what a polynomial cannot express. A digest, since nested names would double in length."""
    text = repr((operation, operands))
    return named(f"#{_newest(text)}~{hashlib.sha256(text.encode()).hexdigest()[:24]}", signed=signed)


def _newest(text: str) -> int:
    return max(map(int, _NUMBER.findall(text)), default=0)


def is_derived(symbol: Symbol) -> bool:
    return "~" in symbol[0]


def is_newer(symbol: Symbol, other: Symbol) -> bool:
    """Whether `symbol`, or one that it is derived from, was made by `new_symbol` after `other`."""
    return _newest(symbol[0]) > _newest(other[0])


def symbols_in(size: Size) -> list[Symbol]:
    return [symbol for monomial, _ in _terms(size) for symbol in monomial]


def renamed(size: Size, names: Mapping[Symbol, Symbol]) -> Size:
    if not isinstance(size, Symbolic):
        return size
    return _polynomial((tuple(sorted(names.get(s, s) for s in monomial)), f) for monomial, f in size.terms)


def at_least(a: Size, b: Size) -> bool:
    """Whether `a >= b` is certain."""
    return _is_natural(a - b)


def _is_natural(size: Size) -> bool:
    return all(factor > 0 and not any(signed for _, signed in symbols) for symbols, factor in _terms(size))


def maximum(a: Size, b: Size) -> Size:
    if at_least(a, b) or at_least(b, a):
        return a if at_least(a, b) else b
    return result_of("max", *sorted(map(repr, (a, b))), signed=not (at_least(a, 0) or at_least(b, 0)))


def minimum(a: Size, b: Size) -> Size:
    if at_least(a, b) or at_least(b, a):
        return b if at_least(a, b) else a
    return result_of("min", *sorted(map(repr, (a, b))), signed=not (at_least(a, 0) and at_least(b, 0)))


def quotient(a: Size, b: Size) -> Size:
    """`a / b`, rounded towards zero."""
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if len(_terms(b)) == 1:
        ((symbols, divisor),) = _terms(b)
        spent = collections.Counter(symbols)
        have = [(collections.Counter(monomial), factor) for monomial, factor in _terms(a)]
        if all(spent <= counts and factor % divisor == 0 for counts, factor in have):
            return _polynomial((tuple(sorted((c - spent).elements())), f // divisor) for c, f in have)
    return result_of("div", a, b, signed=not (at_least(a, 0) and at_least(b, 0)))


def _terms(size: Size) -> tuple[tuple[_Monomial, int], ...]:
    if isinstance(size, Symbolic):
        return size.terms
    return (((), size),) if size else ()


def _polynomial(terms: Iterable[tuple[_Monomial, int]]) -> Size:
    factors: collections.Counter[_Monomial] = collections.Counter()
    for monomial, factor in terms:
        factors[monomial] += factor
    return _size({monomial: factor for monomial, factor in factors.items() if factor})


def _size(factors: Mapping[_Monomial, int]) -> Size:
    if not any(factors):
        return factors.get((), 0)
    size = Symbolic(tuple(sorted(factors.items())))
    if max(len(factors), *map(len, factors)) > _MOST_TERMS:
        return result_of("polynomial", size, signed=not _is_natural(size))
    return size
