"""Importing this module fills the table. It names each subject that no other one imports."""

from scatterfuncs.numpy.entries import (  # noqa: F401
    einsum,
    elementary,
    fft,
    functional,
    linalg,
    padding,
    queries,
    sampled,
    ufunc_methods,
)
