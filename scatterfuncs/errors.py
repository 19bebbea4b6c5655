"""The errors that callers may want to tell apart."""


class ScriptError(ValueError):
    """Python source that cannot become an ONNX function. The message starts with the file and the line.

    It is a `ValueError`.

    Example:
        >>> @sf.script()
        ... def eigenvalues(x):
        ...     return np.linalg.eigvals(x)
        >>> try:
        ...     sf.to_model(eigenvalues, FLOAT[8, 8])
        ... except sf.ScriptError:
        ...     print("not supported")
        not supported
    """


class LiteralError(ScriptError):
    """A literal meets an element type that cannot hold it.

    It is a `ScriptError`. Only integer types and bool refuse a literal: a float type rounds it, to infinity if
    need be.

    Example:
        >>> try:
        ...     sf.add_scalar(np.uint8([1]), value=300)
        ... except sf.LiteralError:
        ...     print("uint8 cannot hold 300")
        uint8 cannot hold 300
    """


class BoundsError(IndexError, ValueError):
    """An index lies outside the tensor that it addresses.

    It is both an `IndexError` and a `ValueError`. It is raised where the index can be seen before the run.

    Example:
        >>> try:
        ...     sf.scatter_nd([1, 2], [[5]], [9])
        ... except sf.BoundsError:
        ...     print("out of range")
        out of range
    """


class ScriptTypeError(ScriptError, TypeError):
    """A line of a script with operands or arguments of the wrong type."""


class ScriptBoundsError(ScriptError, BoundsError):
    """A line of a script with an index that is out of range."""
