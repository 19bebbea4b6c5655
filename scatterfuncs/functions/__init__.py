"""The library of script functions."""
