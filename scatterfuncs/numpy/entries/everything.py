"""Importing this module fills the table. It names each subject that no other one imports."""

from scatterfuncs.numpy.entries import einsum, elementary, linalg, padding, queries, sampled, ufunc_methods  # noqa: F401
