"""The errors that callers may want to tell apart."""


class LiteralError(ValueError):
    """A literal meets an element type that cannot hold it."""


class ScriptError(ValueError):
    """Python source that cannot become an ONNX function."""


class BoundsError(IndexError, ValueError):
    """An index lies outside the tensor that it addresses."""
