"""Fit the library's definitions to the shapes, element types and target of a model."""
