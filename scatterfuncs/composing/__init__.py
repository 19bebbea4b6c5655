"""Existing models as functions for scripts: `from_model`, and `run` of an onnxruntime session."""
