"""A seeded sample of the sweep in benchmarks/compare/mutants.py."""

import numpy as np

import scatterfuncs as sf
from tests.equivalence.mutation_sweep import node_tests, sweep


def caught(cases, rounds):
    missed = []
    counts = sweep(cases, rounds=rounds, log=missed.append)
    assert missed == []
    return sum(count for (_, verdict), count in counts.items() if verdict == "different")


def test_node_tests(node_cases):
    assert caught(node_tests(node_cases[::40]), rounds=1) >= 20


def test_a_library_function():
    values = [np.arange(30.0).reshape(2, 5, 3), -np.ones((2, 2, 3)), np.array([1, 4])]
    model = sf.to_model(sf.tensor_scatter.function(mode="circular"), *values)
    assert caught([("tensor_scatter", model, values)], rounds=48) >= 3
