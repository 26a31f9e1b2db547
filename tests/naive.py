"""Slow versions of the fast paths, written straight from the formulas."""

from itertools import combinations

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def gram(X, Z, sigma, kernel="rbf"):
    if kernel == "linear":
        return X @ Z.T
    metric, power = {
        "rbf": ("sqeuclidean", 2),
        "exponential": ("euclidean", 1),
        "laplacian": ("cityblock", 1),
        "hamming": ("hamming", 1),
    }[kernel]
    return np.exp(-cdist(X, Z, metric) / (2 * sigma**power))


def order(X):
    distances = cdist(X, X, "sqeuclidean")
    first, last = np.unravel_index(distances.argmax(), distances.shape)
    if first == last:
        return list(range(len(X)))
    front, back = [first], [last]
    unused = [row for row in range(len(X)) if row not in (first, last)]
    while unused:
        for end in (front, back):
            if unused:
                end.append(min(unused, key=distances[end[0]].__getitem__))
                unused.remove(end[-1])
    return front + back[::-1]


def subclasses(X, y, h):
    """(class, rows) for each subclass."""
    found = []
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        rows = rows[order(X[rows])]
        count = max(1, min(h, len(rows) // 2))
        sizes = [len(rows) // count] * count
        sizes[count // 2] += len(rows) % count
        found += [(label, run) for run in np.split(rows, np.cumsum(sizes)[:-1])]
    return found


def rivals(parts):
    return [(s, t) for (a, s), (b, t) in combinations(parts, 2) if a != b]


def homoscedastic(K, parts):
    def overlap(s, t):
        left, right = (np.eye(len(rows)) - 1 / len(rows) for rows in (s, t))
        return np.sum((left @ K[np.ix_(s, t)] @ right) ** 2)

    def mean(s, t):
        return K[np.ix_(s, t)].mean()

    likeness, spread = [], 0.0
    for s, t in rivals(parts):
        total = overlap(s, s) + overlap(t, t)
        likeness.append(overlap(s, t) / total if total > 0 else 0.0)
        spread += len(s) * len(t) / len(K) ** 2 * (mean(s, s) - 2 * mean(s, t) + mean(t, t))
    return np.mean(likeness) * spread


def ridge(K, targets, alpha):
    """Coefficients and intercept from the bordered system. Each row may have its own `alpha`."""
    ones = np.ones((len(K), 1))
    system = np.block([[K + alpha * np.eye(len(K)), ones], [ones.T, np.zeros((1, 1))]])
    solution = np.linalg.solve(system, np.vstack([targets, np.zeros(targets.shape[1])]))
    return solution[:-1], solution[-1]


def refits(K, targets, alpha, units):
    predictions = np.empty_like(targets)
    for unit in np.unique(units):
        out = units == unit
        coefficients, intercept = ridge(K[np.ix_(~out, ~out)], targets[~out], alpha)
        predictions[out] = K[np.ix_(out, ~out)] @ coefficients + intercept
    return predictions


def discriminant(K, K_new, parts, alpha, shares=None):
    """Project new rows by the generalised eigenproblem, in explicit feature coordinates."""
    n = len(K)
    centring = np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(centring @ K @ centring)
    keep = values > 1e-11 * values.max()
    basis = vectors[:, keep] / np.sqrt(values[keep])
    features, new = ((block - K.mean(axis=0)) @ centring @ basis for block in (K, K_new))
    shares = np.full(n, 1 / n) if shares is None else shares
    between = 0
    for s, t in rivals(parts):
        gap = features[s].mean(axis=0) - features[t].mean(axis=0)
        between = between + shares[s].sum() * shares[t].sum() * np.outer(gap, gap)
    total = features.T @ features + alpha * np.eye(keep.sum())
    strengths, axes = scipy.linalg.eigh(between, total)
    strengths, axes = strengths[::-1][: len(parts) - 1], axes[:, ::-1][:, : len(parts) - 1]
    axes = axes * np.sqrt(strengths)
    return new @ axes / (features @ axes[:, 0]).std(), strengths / strengths.sum()


def nystrom(K, K_mm, targets, alpha):
    """Coefficients and intercept by plain ridge regression on whitened landmark features."""
    values, vectors = np.linalg.eigh(K_mm)
    basis = vectors / np.sqrt(values)
    features = (K - K.mean(axis=0)) @ basis
    weights = np.linalg.solve(
        features.T @ features + alpha * np.eye(len(basis)), features.T @ targets
    )
    return basis @ weights, targets.mean(axis=0) - K.mean(axis=0) @ basis @ weights


def fisher(K, parts):
    between = sum(
        len(s)
        * len(t)
        * (K[np.ix_(s, s)].mean() - 2 * K[np.ix_(s, t)].mean() + K[np.ix_(t, t)].mean())
        for s, t in rivals(parts)
    )
    within = sum(len(s) * (np.diag(K)[s].mean() - K[np.ix_(s, s)].mean()) for _, s in parts)
    return between / len(K) / within


def bregman(K, parts):
    """From covariance matrices in explicit feature coordinates."""
    values, vectors = np.linalg.eigh(K)
    features = vectors * np.sqrt(np.maximum(values, 0))
    gaps = (
        np.cov(features[s].T, bias=True) - np.cov(features[t].T, bias=True)
        for s, t in rivals(parts)
    )
    return np.mean([np.sum(gap**2) for gap in gaps])


def within(X, y):
    return sum(np.cov(X[y == c].T, bias=True) * np.mean(y == c) for c in np.unique(y))


def nonparametric_between(X, y, k):
    scatter = 0
    for row, x in enumerate(X):
        own = np.sort(
            np.linalg.norm(np.delete(X, row, 0)[np.delete(y, row) == y[row]] - x, axis=1)
        )[k - 1]
        for other in set(y) - {y[row]}:
            distances = np.linalg.norm(X[y == other] - x, axis=1)
            nearest = np.argsort(distances)[:k]
            gap, reach = x - X[y == other][nearest].mean(axis=0), distances[nearest[-1]]
            scatter = scatter + min(own, reach) / (own + reach) * np.outer(gap, gap)
    return scatter / len(X)


def gabriel_pairs(X, n_first):
    distances = cdist(X, X, "sqeuclidean")
    return {
        (i, j)
        for i in range(n_first)
        for j in range(n_first, len(X))
        if distances[i, j] > 0 and (distances[i] + distances[j] >= distances[i, j] - 1e-9).all()
    }


def same_axes(first, second):
    """Whether two projections of the same rows match, axis by axis, up to scale and offset."""
    matches = [abs(np.corrcoef(a, b)[0, 1]) for a, b in zip(first.T, second.T, strict=True)]
    return min(matches) > 1 - 1e-6
