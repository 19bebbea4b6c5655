"""The private attributes of onnxruntime that this package reads."""

from __future__ import annotations

import onnxruntime


def source_of_session(session: onnxruntime.InferenceSession) -> str | bytes:
    """The path or the bytes that a session was opened from, which no public name gives."""
    return session._model_path or session._model_bytes  # type: ignore[no-any-return]
