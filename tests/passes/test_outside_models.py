"""A sample of the sweep in benchmarks/, and the example of the nine forms."""

import warnings

from examples import nine_forms
from tests.passes import node_tests as sweep
from tests.support import OLD_RELEASES


def test_a_sample_of_the_node_tests_gives_the_same_bits(node_cases):
    with warnings.catch_warnings(action="ignore"):
        labels = [
            (case.name, label)
            for case in sorted(node_cases, key=lambda case: case.name)[::25]
            for variant in sweep.variants(case)
            for label in sweep.outcomes(*variant)
        ]
    assert [failure for failure in labels if failure[1].startswith("FAILED")] == []
    assert sum(label == "changed by the pass" for _, label in labels) >= (7 if OLD_RELEASES else 10)


def test_the_example_prints_each_form_beside_its_expansion(capsys):
    nine_forms.main()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 9
    assert lines[6].split("  ")[0] == "A / -2"
    assert lines[6].endswith("Div(A, CastLike(-2, A))")
