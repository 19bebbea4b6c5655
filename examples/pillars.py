"""PointPillars' encoder in plain NumPy: a point cloud becomes a grid of features. One export serves any cloud."""

import argparse

import numpy as np
import onnxruntime
from onnxscript import FLOAT

import scatterfuncs as sf

SIDE, CELL, CHANNELS = 128, 0.5, 32
WEIGHT = np.random.default_rng(0).standard_normal((7, CHANNELS), np.float32) / 3


def pillars(points):
    """From rows of x, y, z and intensity to `[SIDE, SIDE, CHANNELS]`."""
    cells = np.floor(points[:, :2] / CELL).astype(np.int64) + SIDE // 2
    inside = ((cells >= 0) & (cells < SIDE)).all(axis=1)
    points, cells = points[inside], cells[inside]
    occupied, pillar, counts = np.unique(
        cells[:, 0] * SIDE + cells[:, 1], return_inverse=True, return_counts=True
    )

    centres = np.zeros((len(occupied), 3), points.dtype)
    np.add.at(centres, pillar, points[:, :3])
    centres /= counts[:, None]
    features = np.hstack([points, points[:, :3] - centres[pillar]]) @ WEIGHT

    pooled = np.zeros((len(occupied), CHANNELS), points.dtype)  # starting from 0 is the ReLU
    np.maximum.at(pooled, pillar, features)
    grid = np.zeros((SIDE * SIDE, CHANNELS), points.dtype)
    grid[occupied] = pooled
    return grid.reshape(SIDE, SIDE, CHANNELS)


def cloud(count):
    return np.random.default_rng(count).standard_normal((count, 4), np.float32) * np.float32([15, 15, 1, 1])


def main():
    model = sf.to_model(sf.script()(pillars), FLOAT["points", 4], output_names=["grid"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for count in (0, 100_000):
        (grid,) = session.run(None, {"points": cloud(count)})
        np.testing.assert_allclose(grid, pillars(cloud(count)), atol=1e-4)
        print(f"{count} points in {grid.any(axis=2).sum()} pillars: the result matches NumPy")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
