"""Small data sets for the tests."""

import numpy as np
from sklearn.model_selection import train_test_split

from ksda import APAC, HLDA, NDA, RDA, SDA, GaussianMixtureClassifier, SmoothNearestNeighbor
from ksda.data.training_set import TrainingSet
from ksda.kernels.operations import KernelCache

CLASSICAL = [
    SDA(),
    NDA(),
    HLDA(),
    APAC(),
    RDA(),
    GaussianMixtureClassifier(),
    SmoothNearestNeighbor(),
]


def blobs(n_rows=90, n_classes=3, n_features=4, gap=2.0, seed=0):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_rows) % n_classes)
    centres = gap * np.random.default_rng(7).normal(size=(n_classes, n_features))
    return centres[y] + random.normal(size=(n_rows, n_features)), y


def xor(n_rows=300, n_noise=10, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 2 + n_noise))
    return X, X[:, 0] * X[:, 1] > 0


def subjects(n_subjects=30, n_each=8, seed=0):
    """Rows that give their subject away, with labels that are random by subject."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_subjects), n_each)
    X = random.normal(size=(n_subjects, 10))[groups] + 0.1 * random.normal(size=(len(groups), 10))
    return X, groups % 2, groups


def halves(X, y):
    return train_test_split(X, y, test_size=0.5, stratify=y, random_state=100)


def cache_of(X, y, workers, groups=None):
    """Rows sorted by class, as tuning and the exact solver take them."""
    data = TrainingSet.arrange(X, y.astype(int), groups, np.random.default_rng(0), canonical=True)
    return KernelCache(data, workers)
