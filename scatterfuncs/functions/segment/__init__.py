"""Reductions over the values that share an id."""

from scatterfuncs.functions.segment.variants import (
    segment_argmax,
    segment_argmin,
    segment_csr,
    segment_log_softmax,
    segment_reduce,
    segment_softmax,
)

__all__ = [
    "segment_argmax",
    "segment_argmin",
    "segment_csr",
    "segment_log_softmax",
    "segment_reduce",
    "segment_softmax",
]
