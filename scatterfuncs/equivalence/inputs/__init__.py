"""Reads the caller's inputs, and generates and shrinks others."""
