"""Two variants of LDA that sum a matrix over pairs of classes, after whitening within classes."""

from itertools import combinations

import numpy as np
from scipy.special import erf

from ksda._utils.arrays import Floats, Indices
from ksda.core.scatter import (
    class_means,
    covariance,
    leading_axes,
    matrix_function,
    ridged,
    within_scatter,
)


def pairwise_accuracy_axes(points: Floats, labels: Indices, ridge: float) -> tuple[Floats, Floats]:
    """aPAC (Loog, Duin and Haeb-Umbach, 2001): pairs that are already far apart count less."""
    within, means = ridged(within_scatter(points, labels), ridge), class_means(points, labels)
    shares = np.bincount(labels) / len(labels)
    first, second = np.triu_indices(len(means), 1)
    gaps = means[first] - means[second]
    distances = np.sqrt(np.maximum((gaps * np.linalg.solve(within, gaps.T).T).sum(axis=1), 1e-200))
    weights = shares[first] * shares[second] * erf(distances / 8**0.5) / (2 * distances**2)
    return leading_axes((gaps.T * weights) @ gaps, within, len(means) - 1)


def chernoff_axes(
    points: Floats, labels: Indices, shrinkage: float | None, ridge: float
) -> tuple[Floats, Floats]:
    """HLDA (Loog and Duin, 2004): differences in covariance count as well as those in mean."""
    whitener = matrix_function(ridged(within_scatter(points, labels), ridge), -0.5)
    means, sizes = class_means(points, labels) @ whitener, np.bincount(labels)
    identity = np.eye(len(whitener))
    scatters = []
    for label, size in enumerate(sizes):
        pull = len(identity) / (len(identity) + size) if shrinkage is None else shrinkage
        whitened = whitener @ ridged(covariance(points[labels == label]), ridge) @ whitener
        scatters.append((1 - pull) * whitened + pull * identity)
    logarithms = [matrix_function(scatter) for scatter in scatters]

    total = np.zeros_like(identity)
    for i, j in combinations(range(len(sizes)), 2):
        a, b = sizes[[i, j]] / (sizes[i] + sizes[j])
        values, vectors = np.linalg.eigh(a * scatters[i] + b * scatters[j])
        values = np.maximum(values, np.finfo(float).eps * values[-1])
        gap = vectors @ ((means[i] - means[j]) @ vectors / np.sqrt(values))
        unlikeness = vectors * np.log(values) @ vectors.T - a * logarithms[i] - b * logarithms[j]
        total += sizes[i] * sizes[j] * (np.outer(gap, gap) + unlikeness / (a * b))
    axes, values = leading_axes(total / len(labels) ** 2, identity)
    return whitener @ axes, values
