"""The released names of the CastLike passes."""

from scatterfuncs.literals.fold_cast_like import FoldCastLikePass, FoldCastLikeResult
from scatterfuncs.literals.insert_cast_like import InsertCastLikePass, InsertCastLikeResult, InsertedCast
from scatterfuncs.literals.protos import fold_cast_like, insert_cast_like

__all__ = [
    "FoldCastLikePass",
    "FoldCastLikeResult",
    "InsertCastLikePass",
    "InsertCastLikeResult",
    "InsertedCast",
    "fold_cast_like",
    "insert_cast_like",
]
