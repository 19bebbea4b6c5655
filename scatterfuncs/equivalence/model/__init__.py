"""Reads, inlines, prints and writes the graphs that are compared."""
