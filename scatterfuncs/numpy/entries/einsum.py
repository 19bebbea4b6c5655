"""`np.einsum` as diagonals, sums and products of pairs.

It is never the Einsum operator, which in onnxruntime is slow, rounds integers and crashes on empty operands.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import cast, in_order, product, require, reshaped, same, size, unsqueezed
from scatterfuncs.numpy.entries.products import matmul
from scatterfuncs.numpy.entries.reductions import sum_
from scatterfuncs.numpy.entries.views import diagonal_view, squeeze, transpose
from scatterfuncs.numpy.promotion import asarray, cast_by_rule, is_float, promote
from scatterfuncs.numpy.table import entry

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TYPICAL = 100  # what a symbolic size counts as when pairs are chosen

Labels = Sequence[str]


class _Term(NamedTuple):
    x: Array
    labels: Labels

    def sizes(self, labels: Labels) -> list[Any]:
        return [size(self.x, self.labels.index(label)) for label in labels]

    def arranged(self, labels: Labels) -> Array:
        """The dimensions in the order of `labels`, with a 1 for each that it lacks."""
        x = transpose(self.x, [self.labels.index(label) for label in labels if label in self.labels])
        return unsqueezed(x, [axis for axis, label in enumerate(labels) if label not in self.labels])

    def summed(self, kept: Labels) -> _Term:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        x = sum_(self.x, axes, self.x.dtype) if axes else self.x
        return _Term(x, [label for label in self.labels if label in kept])


def _spelled(axes: Any) -> str:
    """A list of axes, as in `einsum(x, [0, 1])`, in letters."""
    if not all(axis is ... or 0 <= operator.index(axis) < len(_LETTERS) for axis in axes):
        raise ValueError(f"each subscript must be `...` or in [0, {len(_LETTERS)}); got {axes!r}")
    return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)


def _labels(term: str, span: int) -> Labels:
    """The `span` dimensions of an ellipsis are numbered from its end, which is how they broadcast."""
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
        raise ValueError(f"subscripts must be letters and at most one `...`; got {term!r}")
    before, dots, after = term.partition("...")
    return [*before, *map(str, range(-span, 0) if dots else []), *after]


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[_Term], Labels]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(arrays):
        raise ValueError(f"{subscripts!r} must be given {len(texts)} operands; got {len(arrays)}")
    spans = [x.ndim - len(text.replace("...", "")) for x, text in zip(arrays, texts, strict=True)]
    terms = [_Term(x, _labels(text, span)) for x, text, span in zip(arrays, texts, spans, strict=True)]
    for (x, labels), text in zip(terms, texts, strict=True):
        require(len(labels) == x.ndim, f"{text!r} must name each dimension of its operand; got {x.ndim}")
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    wanted = _labels(output, max(spans))
    if len(set(wanted).intersection(_union(terms))) < len(wanted) or (max(spans) and "..." not in output):
        raise ValueError(
            f"the output must have distinct subscripts of the operands, and their `...`; got {output!r}"
        )
    return terms, wanted


def _union(terms: Sequence[_Term]) -> list[str]:
    return list(dict.fromkeys(label for term in terms for label in term.labels))


def _without_repeats(term: _Term) -> _Term:
    for first, second in itertools.combinations(range(term.x.ndim), 2):
        if (label := term.labels[first]) == term.labels[second]:
            require(
                size(term.x, first) == size(term.x, second), f"the dimensions {label!r} must have one size"
            )
            others = [each for axis, each in enumerate(term.labels) if axis not in (first, second)]
            return _without_repeats(
                _Term(diagonal_view(term.x, 0, first, second, writable=True), [*others, label])
            )
    return term


def _without_ones(term: _Term, others: Labels) -> _Term:
    """A dimension of size 1 broadcasts, so it is dropped if it is among the longer ones of other operands."""
    ones = [label for label in term.labels if label in others and same(term.sizes([label])[0], 1)]
    x = squeeze(term.x, [term.labels.index(label) for label in ones])
    return _Term(x, [label for label in term.labels if label not in ones])


def _multiplied(a: _Term, b: _Term, kept: Labels) -> _Term:
    """The product, summed over all but `kept`, whose order it follows where that costs nothing."""
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    inner = [label for label in a.labels if label not in kept]
    batch = [label for label in a.labels if label in b.labels and label in kept]
    rows, columns = ([label for label in x.labels if label not in (*inner, *batch)] for x in (a, b))
    if not inner or not (rows or columns):
        labels = _union([a, b]) if inner else [label for label in kept if label in _union([a, b])]
        return _Term(a.arranged(labels) * b.arranged(labels), labels).summed(kept)
    if not rows or (columns and kept.index(columns[0]) < kept.index(rows[0])):
        a, b, rows, columns = b, a, columns, rows
    for label in inner[1:]:  # MatMul itself compares their products
        require(a.sizes([label])[0] == b.sizes([label])[0], f"the dimensions {label!r} must have one size")
    height = [product(a.sizes(rows))] if batch else a.sizes(rows)
    left = reshaped(a.arranged([*batch, *rows, *inner]), [*a.sizes(batch), *height, product(a.sizes(inner))])
    right = reshaped(
        b.arranged([*batch, *inner, *columns]),
        [*b.sizes(batch), product(b.sizes(inner)), product(b.sizes(columns))],
    )
    x = matmul(left, right)
    return _Term(
        reshaped(x, [*x.shape[: len(batch)], *a.sizes(rows), *b.sizes(columns)]), [*batch, *rows, *columns]
    )


def _contracted(terms: list[_Term], wanted: Labels) -> _Term:
    """Multiply pair by pair, each time the one with the smallest result."""
    lengths = {
        label: length if isinstance(length, int) else _TYPICAL
        for x, labels in terms
        for label, length in zip(labels, x.fact.shape or (), strict=True)
        if length != 1
    }
    terms = [_without_ones(term, list(lengths)) for term in terms]
    while len(terms) > 1:
        choices = []
        for i, j in itertools.combinations(range(len(terms)), 2):
            rest = [term for k, term in enumerate(terms) if k not in (i, j)]
            kept = list(dict.fromkeys([*wanted, *_union(rest)]))
            cost = math.prod(lengths.get(label, 1) for label in _union([terms[i], terms[j]]) if label in kept)
            choices.append((cost, terms[i], terms[j], kept, rest))
        _, a, b, kept, rest = min(choices, key=operator.itemgetter(0))
        terms = [_multiplied(a, b, kept), *rest]
    return terms[0].summed(wanted)


@entry(views=lambda *operands, **_: len(operands) <= 3 - isinstance(operands[0], str))
def einsum(*operands: Any, dtype: Any = None, order: str = "K", casting: str = "safe") -> Array:
    if isinstance(operands[0], str):
        subscripts, *given = operands
    else:
        given, subscripts = [*operands[:-1:2]], ",".join(map(_spelled, operands[1::2]))
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    terms, wanted = _parse(subscripts, [*map(asarray, given)])
    terms = [*map(_without_repeats, terms)]
    if len(terms) == 1 and len(terms[0].labels) == len(wanted):
        return terms[0].arranged(wanted)[()]  # NumPy gives a view here, whatever the options
    dtype = promote(*(x for x, _ in terms))[0].dtype if dtype is None else dtype
    terms = [_Term(cast_by_rule(x, dtype, casting), labels) for x, labels in terms]
    is_half = terms[0].x.fact.dtype is not None and is_float(own := terms[0].x.type) and own.itemsize < 4
    x = _contracted(
        [_Term(cast(x, np.float32) if is_half else x, labels) for x, labels in terms], wanted
    ).arranged(wanted)
    return in_order(Array((cast(x, own) if is_half else x).content, ordered=False), order)
