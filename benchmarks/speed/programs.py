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


def nms(boxes, scores, limit):
    """Greedy non-maximum suppression."""
    x1, y1, x2, y2 = boxes.T
    areas, order, kept = (x2 - x1) * (y2 - y1), scores.argsort()[::-1], []
    while order.size > 0:
        best, rest = order[0], order[1:]
        kept.append(best)
        w = np.maximum(0, np.minimum(x2[best], x2[rest]) - np.maximum(x1[best], x1[rest]))
        h = np.maximum(0, np.minimum(y2[best], y2[rest]) - np.maximum(y1[best], y1[rest]))
        order = rest[w * h / (areas[best] + areas[rest] - w * h) <= limit]
    return np.array(kept)


def voxelise(points, most_voxels):
    """Collect up to 32 points in each occupied cell of a 400 x 400 grid, numbering the cells as they are met."""
    number_of = np.full((400, 400), -1, np.int32)
    voxels, counts = np.zeros((most_voxels, 32, 4), points.dtype), np.zeros(most_voxels, np.int32)
    used = 0
    for point in points:
        i, j = int(point[0] * 400), int(point[1] * 400)
        number = int(number_of[i, j])
        if number == -1:
            if used >= most_voxels:
                continue
            number_of[i, j] = number = used
            used += 1
        if counts[number] < 32:
            voxels[number, counts[number]] = point
            counts[number] += 1
    return voxels[:used], counts[:used]


def only_writes(grid, index):
    for k in range(len(index)):
        grid[index[k]] = k * 0.5
    return grid


def reads_and_writes(grid, index):
    for j in index:
        grid[j] = grid[j] * 0.5 + 1
    return grid
