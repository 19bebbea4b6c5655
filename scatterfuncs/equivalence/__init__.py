"""Decide whether two ONNX graphs compute the same, and say where they first differ."""

from scatterfuncs.equivalence.api import assert_equivalent, compare
from scatterfuncs.equivalence.report.counterexample import Counterexample
from scatterfuncs.equivalence.report.findings import VERDICTS
from scatterfuncs.equivalence.report.report import Report

__all__ = ["VERDICTS", "Counterexample", "Report", "assert_equivalent", "compare"]
