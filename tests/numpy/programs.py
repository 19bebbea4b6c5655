"""Whole programs in plain NumPy, as people in each field write them."""

import numpy as np


def cavity_pressure(p, b, dx, dy, nit):
    """Solve the pressure Poisson equation of a lid-driven cavity in place."""
    for q in range(nit):
        pn = p.copy()
        p[1:-1, 1:-1] = ((pn[1:-1, 2:] + pn[1:-1, :-2]) * dy**2 + (pn[2:, 1:-1] + pn[:-2, 1:-1]) * dx**2) / (
            2 * (dx**2 + dy**2)
        ) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    return p


def sor(u, f, h, omega, tol, max_iter):
    """Successive over-relaxation, until the largest change is below tol."""
    ny, nx = u.shape
    for it in range(max_iter):
        change = 0.0
        for i in range(1, ny - 1):
            for j in range(1, nx - 1):
                new = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - h * h * f[i, j])
                change = max(change, abs(new - u[i, j]))
                u[i, j] += omega * (new - u[i, j])
        if change < tol:
            break
    return u, it + 1


def thomas(a, b, c, d):
    """Solve a tridiagonal system, overwriting b and d."""
    n = len(d)
    for i in range(1, n):
        w = a[i - 1] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty_like(d)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def fdtd(ez, hx, hy, source):
    """Advance a 2-D Yee grid with a point source and record the field at a probe."""
    nx, ny = ez.shape
    probe = np.zeros(len(source))
    for t, s in enumerate(source):
        hx[:, :-1] -= 0.5 * np.diff(ez, axis=1)
        hy[:-1, :] += 0.5 * np.diff(ez, axis=0)
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[nx // 2, ny // 2] += s
        probe[t] = ez[1, 1]
    return ez, probe


def gray_scott(U, V, F, k, steps):
    """Reaction and diffusion on a periodic grid."""

    def laplacian(Z):
        return np.roll(Z, 1, 0) + np.roll(Z, -1, 0) + np.roll(Z, 1, 1) + np.roll(Z, -1, 1) - 4 * Z

    for _ in range(steps):
        uvv = U * V**2
        U += 0.16 * laplacian(U) - uvv + F * (1 - U)
        V += 0.08 * laplacian(V) + uvv - (F + k) * V
    return U, V


def anova(values, groups):
    """The F statistic of a one-way analysis of variance, and the group means."""
    labels, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(inverse, weights=values) / counts
    between = np.sum(counts * (means - values.mean()) ** 2)
    within = np.sum((values - means[inverse]) ** 2)
    k, n = labels.size, values.size
    return (between / (k - 1)) / (within / (n - k)), means


def kaplan_meier(time, event):
    """The Kaplan-Meier survival curve at each distinct time."""
    order = np.argsort(time)
    time, event = time[order], event[order]
    times, first = np.unique(time, return_index=True)
    deaths = np.add.reduceat(event.astype(float), first)
    at_risk = len(time) - first
    return times, np.cumprod(1 - deaths / at_risk)


def benjamini_hochberg(p, alpha):
    """Adjusted p-values and the rejected hypotheses."""
    m = p.size
    order = p.argsort()
    scaled = p[order] * m / np.arange(1, m + 1)
    adjusted = np.empty(m)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    adjusted = np.clip(adjusted, 0, 1)
    return adjusted, adjusted <= alpha


def binned_profile(x, y, nbins):
    """The mean and standard error of y in equal bins of x."""
    edges = np.linspace(x.min(), x.max(), nbins + 1)
    n, _ = np.histogram(x, bins=edges)
    sy, _ = np.histogram(x, bins=edges, weights=y)
    sy2, _ = np.histogram(x, bins=edges, weights=y * y)
    mean = sy / np.maximum(n, 1)
    std = np.sqrt(np.maximum(sy2 / np.maximum(n, 1) - mean**2, 0))
    return 0.5 * (edges[1:] + edges[:-1]), mean, np.where(n > 0, std / np.sqrt(np.maximum(n, 1)), np.nan)


def equalize(image):
    """Histogram equalisation of an 8-bit image."""
    hist = np.bincount(image.ravel(), minlength=256)
    cdf = hist.cumsum()
    cdf_min = cdf[cdf > 0][0]
    lut = np.round((cdf - cdf_min) / (image.size - cdf_min) * 255).clip(0, 255).astype(np.uint8)
    return lut[image]


def hough_lines(edges, n_theta):
    """The Hough accumulator of an edge map, and its strongest line."""
    h, w = edges.shape
    diag = int(np.ceil(np.hypot(h, w)))
    thetas = np.deg2rad(np.linspace(-90.0, 90.0, n_theta, endpoint=False))
    ys, xs = np.nonzero(edges)
    rhos = np.round(xs[:, None] * np.cos(thetas) + ys[:, None] * np.sin(thetas)).astype(int) + diag
    acc = np.zeros((2 * diag + 1, n_theta), dtype=np.int64)
    np.add.at(acc, (rhos, np.arange(n_theta)[None, :]), 1)
    r, t = np.unravel_index(acc.argmax(), acc.shape)
    return acc, r - diag, thetas[t]


def floyd_steinberg(img):
    """Dither a grey image to black and white."""
    out = img.astype(np.float64)
    h, w = out.shape
    for y in range(h):
        for x in range(w):
            old = out[y, x]
            new = 255.0 if old > 127 else 0.0
            out[y, x] = new
            err = old - new
            if x + 1 < w:
                out[y, x + 1] += err * 7 / 16
            if y + 1 < h:
                if x > 0:
                    out[y + 1, x - 1] += err * 3 / 16
                out[y + 1, x] += err * 5 / 16
                if x + 1 < w:
                    out[y + 1, x + 1] += err / 16
    return out.astype(np.uint8)


def voxel_downsample(points, voxel_size):
    """The centroid of the points in each occupied voxel."""
    coords = np.floor((points - points.min(axis=0)) / voxel_size).astype(np.int64)
    _, inverse, counts = np.unique(coords, axis=0, return_inverse=True, return_counts=True)
    centroids = np.zeros((len(counts), 3))
    np.add.at(centroids, inverse.reshape(-1), points)
    centroids /= counts[:, np.newaxis]
    return centroids


def farthest_points(xyz, npoint):
    """Farthest point sampling."""
    N = xyz.shape[0]
    chosen = np.zeros(npoint, dtype=np.int32)
    distance = np.full(N, np.inf)
    farthest = 0
    for i in range(npoint):
        chosen[i] = farthest
        dist = np.sum((xyz - xyz[farthest]) ** 2, -1)
        mask = dist < distance
        distance[mask] = dist[mask]
        farthest = np.argmax(distance)
    return xyz[chosen]


def range_image(points, H, W):
    """Project a lidar scan to a range image in which the nearest point wins."""
    fov_up, fov_down = np.radians(15.0), np.radians(-25.0)
    depth = np.linalg.norm(points, axis=1)
    x, y, z = points.T
    yaw = -np.arctan2(y, x)
    pitch = np.arcsin(z / depth)
    u = np.clip(np.floor(0.5 * (yaw / np.pi + 1.0) * W), 0, W - 1).astype(np.int32)
    v = np.clip(np.floor((1.0 - (pitch - fov_down) / (fov_up - fov_down)) * H), 0, H - 1).astype(np.int32)
    order = np.argsort(depth)[::-1]
    image = np.full((H, W), -1, dtype=np.float32)
    image[v[order], u[order]] = depth[order]
    return image


def vertex_normals(vertices, faces):
    """Area-weighted unit normals at the vertices of a triangle mesh."""
    tris = vertices[faces]
    n = np.cross(tris[:, 1] - tris[:, 0], tris[:, 2] - tris[:, 0])
    normals = np.zeros_like(vertices)
    for k in range(3):
        np.add.at(normals, faces[:, k], n)
    length = np.linalg.norm(normals, axis=1, keepdims=True)
    length[length == 0] = 1
    return normals / length


def assemble_stiffness(nodes, elements):
    """The dense stiffness matrix of linear triangles for the Laplacian."""
    K = np.zeros((len(nodes), len(nodes)))
    for tri in elements:
        x, y = nodes[tri, 0], nodes[tri, 1]
        b = np.array([y[1] - y[2], y[2] - y[0], y[0] - y[1]])
        c = np.array([x[2] - x[1], x[0] - x[2], x[1] - x[0]])
        area = 0.5 * abs(b[0] * c[1] - b[1] * c[0])
        K[np.ix_(tri, tri)] += (np.outer(b, b) + np.outer(c, c)) / (4 * area)
    return K


def csr_conjugate_gradient(data, indices, indptr, b, tol):
    """Conjugate gradients for a matrix in compressed sparse rows."""
    n = len(b)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    x = np.zeros(n)
    r = b.copy()
    p = r.copy()
    rs = r @ r
    k = 0
    while np.sqrt(rs) > tol and k < 10 * n:
        Ap = np.bincount(rows, weights=data * p[indices], minlength=n)
        alpha = rs / np.dot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        rs, rs_old = r @ r, rs
        p = r + (rs / rs_old) * p
        k += 1
    return x


def top_p_sample(logits, u, temperature, top_p):
    """Nucleus sampling of one token for each row, given uniform numbers."""
    z = logits / temperature
    probs = np.exp(z - z.max(axis=-1, keepdims=True))
    probs /= probs.sum(axis=-1, keepdims=True)
    order = np.argsort(-probs, axis=-1)
    sorted_probs = np.take_along_axis(probs, order, axis=-1)
    sorted_probs[np.cumsum(sorted_probs, axis=-1) - sorted_probs > top_p] = 0.0
    cdf = np.cumsum(sorted_probs, axis=-1)
    pick = (cdf < u[:, None] * cdf[:, -1:]).sum(axis=-1)
    return order[np.arange(len(order)), pick]


def ising_metropolis(spins, beta, u):
    """Metropolis sweeps of the Ising model, given one uniform number for each site and sweep."""
    L = spins.shape[0]
    magnetisation = []
    for sweep in range(u.shape[0]):
        for i in range(L):
            for j in range(L):
                nb = spins[(i + 1) % L, j] + spins[i - 1, j] + spins[i, (j + 1) % L] + spins[i, j - 1]
                dE = 2 * spins[i, j] * nb
                if dE <= 0 or u[sweep, i, j] < np.exp(-beta * dE):
                    spins[i, j] *= -1
        magnetisation.append(spins.mean())
    return spins, np.array(magnetisation)


def connected_components(src, dst, n):
    """Label the components of an undirected graph by propagating the least label."""
    labels = np.arange(n)
    while True:
        old = labels.copy()
        np.minimum.at(labels, src, old[dst])
        np.minimum.at(labels, dst, old[src])
        labels = labels[labels]
        if np.array_equal(labels, old):
            break
    return np.unique(labels, return_inverse=True)[1]


def dijkstra(indptr, indices, weights, source):
    """Shortest distances and predecessors in a graph of compressed sparse rows."""
    n = indptr.size - 1
    dist = np.full(n, np.inf)
    prev = -np.ones(n, dtype=int)
    done = np.zeros(n, dtype=bool)
    dist[source] = 0
    for _ in range(n):
        u = np.argmin(np.where(done, np.inf, dist))
        if done[u] or np.isinf(dist[u]):
            break
        done[u] = True
        for e in range(indptr[u], indptr[u + 1]):
            v = indices[e]
            if dist[u] + weights[e] < dist[v]:
                dist[v] = dist[u] + weights[e]
                prev[v] = u
    return dist, prev


def kmeans(X, centers, n_iter):
    """Lloyd's algorithm from given centres."""
    k = centers.shape[0]
    for _ in range(n_iter):
        d2 = ((X[:, None, :] - centers[None, :, :]) ** 2).sum(axis=2)
        labels = d2.argmin(axis=1)
        sums = np.zeros_like(centers)
        np.add.at(sums, labels, X)
        counts = np.bincount(labels, minlength=k)
        filled = counts > 0
        centers[filled] = sums[filled] / counts[filled, None]
    return centers, labels, d2.min(axis=1).sum()


def cic_deposit(pos, charge, ng, box):
    """Cloud-in-cell deposit of charges on a periodic 2-D grid."""
    dx = box / ng
    s = pos / dx
    cell = np.floor(s).astype(int)
    f = s - cell
    rho = np.zeros((ng, ng))
    for a in (0, 1):
        for b in (0, 1):
            wx = f[:, 0] if a else 1 - f[:, 0]
            wy = f[:, 1] if b else 1 - f[:, 1]
            np.add.at(rho, ((cell[:, 0] + a) % ng, (cell[:, 1] + b) % ng), charge * wx * wy)
    return rho / dx**2


def examples(rng):
    """Small arguments for each program."""
    n = 6
    dense = 4 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    rows, cols = np.nonzero(dense)
    indptr = np.searchsorted(rows, np.arange(n + 1))
    nodes = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0.4, 0.5]])
    triangles = np.array([[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]])
    return {
        cavity_pressure: (rng.random((6, 7)), rng.random((6, 7)), 0.1, 0.2, 4),
        sor: (rng.random((5, 6)), rng.random((5, 6)), 0.1, 1.4, 1e-3, 30),
        thomas: (rng.random(6), 3 + rng.random(7), rng.random(6), rng.random(7)),
        fdtd: (np.zeros((6, 5)), np.zeros((6, 5)), np.zeros((6, 5)), rng.random(7)),
        gray_scott: (rng.random((5, 6)), rng.random((5, 6)) / 4, 0.035, 0.06, 3),
        anova: (rng.normal(size=30), rng.integers(0, 4, 30) * 3),
        kaplan_meier: (rng.integers(1, 9, 20).astype(float), rng.random(20) < 0.7),
        benjamini_hochberg: (rng.random(12) ** 3, 0.05),
        binned_profile: (rng.random(40), rng.normal(size=40), 5),
        equalize: (rng.integers(40, 180, (8, 9)).astype(np.uint8),),
        hough_lines: (rng.random((7, 9)) < 0.2, 7),
        floyd_steinberg: (rng.integers(0, 256, (5, 6)).astype(np.uint8),),
        voxel_downsample: (rng.random((40, 3)), 0.4),
        farthest_points: (rng.random((25, 3)), 6),
        range_image: (rng.normal(size=(40, 3)) * [10, 10, 1], 4, 8),
        vertex_normals: (np.column_stack([nodes, rng.random(5)]), triangles),
        assemble_stiffness: (nodes, triangles),
        csr_conjugate_gradient: (dense[rows, cols], cols, indptr, rng.random(n), 1e-8),
        top_p_sample: (
            rng.normal(size=(3, 10)).astype(np.float32),
            rng.random(3).astype(np.float32),
            0.8,
            0.9,
        ),
        ising_metropolis: (rng.choice([-1, 1], (4, 4)), 0.4, rng.random((3, 4, 4))),
        connected_components: (rng.integers(0, 12, 8), rng.integers(0, 12, 8), 12),
        dijkstra: (indptr, cols, rng.random(len(cols)), 2),
        kmeans: (rng.normal(size=(30, 2)), rng.normal(size=(3, 2)), 4),
        cic_deposit: (rng.random((30, 2)) * 2, rng.normal(size=30), 5, 2.0),
    }
