"""The test suite's whole programs beside NumPy, at realistic and symbolic sizes, and writes in a loop.

python -m benchmarks speed whole_programs [--runs 3] [PATTERN]
"""

import argparse
import re

import numpy as np

from benchmarks.speed import programs as others
from benchmarks.speed.beside_numpy import ratios, report, spread
from tests.numpy import programs


def arguments(rng):
    def grid(n):
        return rng.random((n, n))

    def sparse(n, each):
        columns = (np.arange(n)[:, None] + np.arange(each) - each // 2) % n
        return (
            np.where(columns == np.arange(n)[:, None], each, -1.0).ravel(),
            columns.ravel(),
            np.arange(n + 1) * each,
        )

    (data, columns, pointers), (_, ends, starts) = sparse(100_000, 7), sparse(2000, 7)
    corners, normal = rng.random((5000, 2), np.float32) * 600, rng.standard_normal
    boxes = np.c_[corners, corners + 20 + rng.random((5000, 2), np.float32) * 80]
    return {
        programs.cavity_pressure: (grid(256), grid(256), 0.1, 0.2, 50),
        programs.sor: (grid(48), grid(48), 0.1, 1.4, 1e-9, 5),
        programs.thomas: (rng.random(9999), 3 + rng.random(10_000), rng.random(9999), rng.random(10_000)),
        programs.fdtd: (*np.zeros((3, 256, 256)), rng.random(100)),
        programs.gray_scott: (grid(256), grid(256) / 4, 0.035, 0.06, 50),
        programs.anova: (normal(10**6), rng.integers(20, size=10**6)),
        programs.kaplan_meier: (rng.integers(3650, size=200_000) * 1.0, rng.random(200_000) < 0.7),
        programs.benjamini_hochberg: (rng.random(10**6) ** 3, 0.05),
        programs.binned_profile: (rng.random(10**6), normal(10**6), 50),
        programs.equalize: (rng.integers(40, 180, (1080, 1920), np.uint8),),
        programs.hough_lines: (grid(512) < 0.03, 180),
        programs.floyd_steinberg: (rng.integers(256, size=(128, 128), dtype=np.uint8),),
        programs.voxel_downsample: (rng.random((100_000, 3)), 0.03),
        programs.farthest_points: (rng.random((20_000, 3)), 256),
        programs.range_image: (normal((120_000, 3)) * [10, 10, 1], 64, 2048),
        programs.vertex_normals: (rng.random((50_000, 3)), rng.integers(50_000, size=(100_000, 3))),
        programs.assemble_stiffness: (
            rng.random((1000, 2)),
            np.add(rng.integers(1000, size=(2000, 1)), [0, 1, 40]) % 1000,
        ),
        programs.csr_conjugate_gradient: (data, columns, pointers, rng.random(100_000), 1e-8),
        programs.top_p_sample: (normal((8, 50_000), np.float32), rng.random(8, np.float32), 0.8, 0.9),
        programs.ising_metropolis: (rng.choice([-1, 1], (64, 64)), 0.4, rng.random((3, 64, 64))),
        programs.connected_components: (*rng.integers(200_000, size=(2, 200_000)), 200_000),
        programs.dijkstra: (starts, ends, rng.random(len(ends)), 0),
        programs.kmeans: (normal((20_000, 16)), normal((16, 16)), 5),
        programs.cic_deposit: (rng.random((500_000, 2)) * 2, normal(500_000), 256, 2.0),
        others.nms: (boxes, rng.random(5000), 0.5),
        others.voxelise: (rng.random((10_000, 4), np.float32) * 0.99, 4000),
    }


def writes(rng, runs):
    """For 2,000 writes, the time on a million elements over that on ten thousand."""
    print("\n| Loop | Plain | Kernels |\n|---|---|---|")
    for function in (others.only_writes, others.reads_and_writes):
        small, large = (
            ratios(function, (rng.random(n), rng.integers(n, size=2000)), runs) for n in (10**4, 10**6)
        )
        growth = np.divide(large[1:], small[1:]) * large[0] / small[0]
        print(f"| `{function.__name__}` | {spread(growth[0])} | {spread(growth[1])} |")


parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks programs")
parser.add_argument("--runs", type=int, default=3)

if __name__ == "__main__":
    options, rng = parser.parse_args(), np.random.default_rng(0)
    chosen = {f: given for f, given in arguments(rng).items() if re.search(options.pattern, f.__name__)}
    report((f"`{f.__name__}`", ratios(f, given, options.runs)) for f, given in chosen.items())
    writes(rng, options.runs)
