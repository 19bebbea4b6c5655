"""The pass that rewrites literal operands into CastLike form, and its inverse."""
