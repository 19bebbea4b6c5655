"""`Report`."""

from scatterfuncs.equivalence.report.findings import Findings
from scatterfuncs.equivalence.report.page import page


class Report(Findings):
    """The result of `compare`. It is true if the verdict is "agrees" or stronger.

    Print it to read it.

    Attributes:
        verdict: "identical", "equivalent", "agrees", "unknown" or "different", from the strongest to the weakest.
        reason: One sentence that explains the verdict.
        a, b: A label for each side.
        first_difference: The first nodes whose structure differs, or None. It has `how`, and for each of `a` and
            `b` the `op_type`, `node`, `value`, `scope` and `text`.
        counterexample: Inputs on which the results differ, or None.
        first_divergence: The first values that differ on the counterexample, in the form of `first_difference`.
            It looks into an If, and takes a loop as one node. It is None if a side fails. Across precisions it is
            `error_jump`.
        errors: By output name, over all runs: the counts of `finite` and `unmatched` elements, `max_absolute`,
            `max_relative`, the `percentiles` 50, 90 and 99 of the absolute error (sampled beyond 2**22 elements),
            the lowest `cosine`, the largest allowance for `rounding`, and the `passing_tolerance` that would pass
            as both `rtol` and `atol`.
        profile: The error of inner values, in order. Each point has `value`, `op_type`, `node`, `scope`, its
            relative `error`, and the error `added` by its own layer. It is filled after a failure, and for two
            precisions that agree on generated inputs.
        ranking: The points of `profile` that add error, those that add most first.
        error_jump: The nodes that add the most error, in the form of `first_difference`. It says if they
            overflow.
        tried: The runs behind the verdict: the `seed`; how many sets of inputs were `compared`, `failed` on both
            sides, or were `vacuous`, with only NaN or empty outputs; and the `element_types`, `sizes`, `values`,
            `ranges`, If `arms` and `tolerances`.
        notes: What was assumed or left out.

    Example:
        >>> relu = onnx.parser.parse_graph("g (float[2] x) => (float[2] y) { y = Relu(x) }")
        >>> report = sf.compare(relu, relu)
        >>> report.verdict, bool(report), report.counterexample
        ('identical', True, None)
    """

    def to_html(self) -> str:
        """One page that needs no network and holds no script.

        Example:
            >>> "<html" in sf.Report("agrees", "no input tells them apart").to_html()
            True
        """
        return page(self)
