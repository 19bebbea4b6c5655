"""`compare` and `assert_equivalent`."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.difference import Alignment
from scatterfuncs.equivalence.counterexample import Counterexample
from scatterfuncs.equivalence.identity import identical
from scatterfuncs.equivalence.report import Report, rank
from scatterfuncs.equivalence.sides import Executable, Side
from scatterfuncs.equivalence.signatures import dimensions, element_type, interface_mismatch, signature_key
from scatterfuncs.equivalence.sources import Comparable, lend_opsets, read_source
from scatterfuncs.equivalence.terms import Terms
from scatterfuncs.equivalence.tolerance import Tolerance


def compare(a: Comparable, b: Comparable, *, inputs: Any = None) -> Report:
    """Compare two graphs."""
    with contextlib.ExitStack() as stack:
        sources = read_source(a, "a", stack), read_source(b, "b", stack)
        lend_opsets(*sources)
        lend_opsets(*sources[::-1])
        terms = Terms()
        x, y = Side("a", sources[0], terms), Side("b", sources[1], terms)
        report = functools.partial(Report, a=x.source.label, b=y.source.label)
        if identical(x.program, y.program) and x.form.outputs == y.form.outputs:
            return report("identical", "the same graph up to names and node order")
        if mismatch := interface_mismatch(x.graph, y.graph):
            return report("different", mismatch)
        keys = [signature_key(side.graph, side.graph.required) for side in (x, y)]
        parameters = [{k: v and v.key for k, v in s.program.main.parameters.items()} for s in (x, y)]
        if x.form.outputs == y.form.outputs and keys[0] == keys[1] and parameters[0] == parameters[1]:
            return report("equivalent", "the same after rewrites that keep every value")
        report = functools.partial(report, first_difference=Alignment(x.form, y.form).first_difference())
        types = [t or onnx.helper.make_tensor_type_proto(1, None) for t in x.input_types]
        values = inputs or [
            (
                3
                * np.random.default_rng(i).normal(
                    size=[n if isinstance(n, int) else 3 for n in dimensions(t) or []]
                )
            ).astype(onnx.helper.tensor_dtype_to_np_dtype(element_type(t)))
            for i, t in enumerate(types)
        ]
        values = [values[name] for name in x.graph.required] if isinstance(values, dict) else values
        sides = x.typed(types), y.typed(types)
        p, q = (
            Executable(s, s.graph, stack).run(
                dict(zip(s.graph.required, map(np.asarray, values), strict=True)), 10, 2**32
            )
            for s in sides
        )
        if p.outputs is None and q.outputs is None:
            return report("unknown", p.error)
        if how := p.error or q.error or Tolerance(rtol=1e-5).mismatch(p.outputs, q.outputs):
            return report(
                "different", how, counterexample=Counterexample(zip(x.graph.required, values, strict=True))
            )
        return report("agrees", "no input tried tells them apart")


def assert_equivalent(a: Comparable, b: Comparable, *, require: str = "agrees", **options: Any) -> None:
    """Raise `AssertionError` with the report unless the verdict is `require` or stronger."""
    __tracebackhide__ = True
    rank(require)
    report = compare(a, b, **options)
    if not report.meets(require):
        raise AssertionError(f'the verdict must be "{require}" or stronger; got\n{report}')
