"""Conversion of a model to another float type."""
