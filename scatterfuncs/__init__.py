"""Exact, fast scatter functions for ONNX, with literal promotion and a graph equivalence checker."""
