"""Runs both graphs on onnxruntime, and compares and locates what differs."""
