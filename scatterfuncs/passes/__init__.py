"""The pass that rewrites literal operands into CastLike form, and its inverse."""

from scatterfuncs.passes.cast_like_folding import FoldCastLikePass, FoldCastLikeResult
from scatterfuncs.passes.cast_like_insertion import InsertCastLikePass, InsertCastLikeResult, InsertedCast
from scatterfuncs.passes.protos import fold_cast_like, insert_cast_like

__all__ = [
    "FoldCastLikePass",
    "FoldCastLikeResult",
    "InsertCastLikePass",
    "InsertCastLikeResult",
    "InsertedCast",
    "fold_cast_like",
    "insert_cast_like",
]
