"""The errors that callers may want to tell apart."""


class ScriptError(ValueError):
    """Python source that cannot become an ONNX function. The message starts with the file and the line."""

    raised: tuple[str, str] | None = None
    """The line and the message, if Python itself would raise there. Under a condition, that fails the run instead."""


class LiteralError(ScriptError):
    """A literal meets an element type that cannot hold it."""


class BoundsError(IndexError, ValueError):
    """An index lies outside the tensor that it addresses."""


class ScriptTypeError(ScriptError, TypeError):
    """A line of a script with operands or arguments of the wrong type."""


class ScriptBoundsError(ScriptError, BoundsError):
    """A line of a script with an index that is out of range."""
