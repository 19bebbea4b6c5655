"""Whole programs in plain NumPy, for timing an export against the function itself."""

import numpy as np


def kmeans(points, centres):
    """Ten steps of Lloyd's algorithm."""
    for _ in range(10):
        labels = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        counts = np.bincount(labels, minlength=len(centres))
        centres = sums / np.maximum(counts, 1)[:, None].astype(points.dtype)
    return centres


def deposit(x, y, charge):
    """Cloud-in-cell: share each charge among the four nearest nodes of a periodic grid of 256 x 256."""
    i, j = np.floor(x).astype(np.int64), np.floor(y).astype(np.int64)
    u, v = x - np.floor(x), y - np.floor(y)
    density = np.zeros((256, 256), charge.dtype)
    np.add.at(density, (i, j), charge * (1 - u) * (1 - v))
    np.add.at(density, ((i + 1) % 256, j), charge * u * (1 - v))
    np.add.at(density, (i, (j + 1) % 256), charge * (1 - u) * v)
    np.add.at(density, ((i + 1) % 256, (j + 1) % 256), charge * u * v)
    return density
