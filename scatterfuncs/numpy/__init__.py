"""The `script` decorator, which gives Python's operators and subscripts the meaning that they have in NumPy."""

from scatterfuncs.numpy.decorator import script

__all__ = ["script"]
