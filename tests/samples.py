"""Small data sets for the tests."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import train_test_split

from ksda import APAC, HLDA, NDA, RDA, SDA, GaussianMixtureClassifier, SmoothNearestNeighbor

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


def checkerboard(n_rows, side=10, seed=0):
    X = side * np.random.default_rng(seed).random((n_rows, 2))
    return X, X.astype(int).sum(axis=1) % 2


def subjects(n_subjects=30, n_each=8, seed=0):
    """Rows that give their subject away, with labels that are random by subject."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_subjects), n_each)
    X = random.normal(size=(n_subjects, 10))[groups] + 0.1 * random.normal(size=(len(groups), 10))
    return X, groups % 2, groups


def halves(X, y):
    return train_test_split(X, y, test_size=0.5, stratify=y, random_state=100)


def spectra(n_rows=80, length=120, bump=1.0, seed=0):
    """Classes differ by a bump at two thirds of the length, under a far larger baseline."""
    random, places = np.random.default_rng(seed), np.linspace(0, 1, length)
    y, shapes = np.arange(n_rows) % 2, [np.ones(length), places, places**2, np.sin(3 * places)]
    X = 20 * random.normal(size=(n_rows, 4)) @ shapes + 0.1 * random.normal(size=(n_rows, length))
    return X + bump * np.outer(y, np.exp(-(((places - 2 / 3) / 0.02) ** 2) / 2)), y


def bursts(n_rows=80, length=96, n_channels=1, seed=0):
    """A slow or a fast ripple, at any time and of either sign, in the last of some random walks."""
    random, times = np.random.default_rng(seed), np.arange(length)
    y = np.arange(n_rows) % 2
    X = 0.3 * random.normal(size=(n_rows, n_channels, length)).cumsum(axis=2)
    gaps = times - random.uniform(12, length - 12, (n_rows, 1))
    phases = gaps * (0.7 + 0.6 * y[:, None]) + random.uniform(0, 7, (n_rows, 1))
    X[:, -1] += 2 * np.sin(phases) * np.exp(-((gaps / 8) ** 2))
    return X.reshape(n_rows, -1), y


def strokes(n_rows=60, shape=(14, 18), seed=0):
    """A flat or an upright stroke, light or dark, anywhere on a blurred background."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    images = random.normal(size=(n_rows, *shape))
    for image, upright in zip(images, y, strict=True):
        top, left = (random.integers(side - 7) for side in shape[:2])
        rows, columns = (slice(7), slice(3, 4)) if upright else (slice(3, 4), slice(7))
        image[top:, left:][rows, columns] += random.choice([-9, 9])
    return gaussian_filter(images, 0.9, axes=(1, 2)).reshape(n_rows, -1), y


def documents(n_rows=100, n_words=5000, seed=0):
    """Sparse counts. Each class has ten words of its own, among the first twenty."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    own = 10 * y[:, None] + random.integers(10, size=(n_rows, 8))
    words = np.c_[own, random.integers(20, n_words, size=(n_rows, 25))]
    places = np.repeat(np.arange(n_rows), words.shape[1]), words.ravel()
    return sparse.csr_array((np.ones(words.size), places), (n_rows, n_words)), y


def gestures(n_rows=40, n_channels=2, seed=0):
    """Recordings of 30 to 59 readings. The second class has a jolt in its last channel, at 20."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    X = [random.normal(0, 0.3, (n_channels, random.integers(30, 60))) for _ in y]
    for recording, label in zip(X, y, strict=True):
        recording[-1, 18:23] += 3 * label
    return X, y


def padded(recordings):
    longest = max(each.shape[-1] for each in recordings)
    ends = [((0, 0), (0, longest - each.shape[-1])) for each in recordings]
    return np.array(
        [np.pad(*pair, constant_values=np.nan) for pair in zip(recordings, ends, strict=True)]
    )


def tone(pitch, rate, random):
    times = np.arange(int(rate * random.uniform(0.2, 0.3))) / rate
    return 0.3 * np.sin(2 * np.pi * pitch * times) + random.normal(0, 0.02, len(times))


def many_classes(n_classes, rows_each, seed=0):
    """Gaussian classes in 12 columns, whose noise is strongly correlated."""
    fixed, y = np.random.default_rng(99), np.arange(n_classes * rows_each) % n_classes
    mixing, centres = fixed.normal(size=(12, 12)), 1.2 * fixed.normal(size=(n_classes, 12))
    return (centres[y] + np.random.default_rng(seed).normal(size=(len(y), 12))) @ mixing, y


def with_twins(n_rows=60, do_agree=True):
    """Noise, in which half of the rows occur twice."""
    random, rows = np.random.default_rng(0), np.arange(n_rows + n_rows // 2) % n_rows
    X, y = random.normal(size=(n_rows, 3)).round(3), random.integers(2, size=len(rows))
    return X[rows], y[rows] if do_agree else y


def blocks(n_rows=60, seed=0):
    """A few telling proteins beside many genes of noise, a text column, and a spectrum."""
    random, (curves, y) = np.random.default_rng(seed), spectra(n_rows, 40, bump=0.5, seed=seed)
    protein = pd.DataFrame(random.normal(size=(n_rows, 3)) + 2 * y[:, None], columns=list("pqr"))
    genes = pd.DataFrame(random.normal(size=(n_rows, 300))).add_prefix("g")
    genes["site"] = list("uvw") * (n_rows // 3)
    nir = pd.DataFrame(curves, columns=[f"{900 + 2 * n} nm" for n in range(40)])
    return {"genes": genes, "protein": protein, "nir": nir}, y
