"""Rules that label points in the discriminant subspace, which the `classifier` parameter names.

The default rule is in calibration.py. Those here take the nearest prototype, or let rules for each
pair of classes vote, or pass the points to a scikit-learn classifier. `fit_rule`, at the end, fits
any of them.
"""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda.core.discriminant import subclass_means
from ksda.core.distances import nearest_rows, squared_euclidean, without_noise


class Rule(ABC):
    """`familiarity` is 1 for a point whose row lay near the training rows, and falls to 0 far away.

    Only the calibrated rule uses it.
    """

    @abstractmethod
    def predict(self, points: Floats) -> Indices:
        """Each point's class number."""

    def predict_proba(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        raise AttributeError("The fitted classifier has no predict_proba. Call fit again.")

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        raise AttributeError("The fitted classifier has no decision_function. Call fit again.")


@dataclass(frozen=True, eq=False)
class NearestPrototype(Rule):
    prototypes: Floats
    labels: Indices

    def predict(self, points: Floats) -> Indices:
        # Direct differences: training projections can lie closer than a dot product resolves.
        nearest = [
            cdist(points[rows], self.prototypes, "sqeuclidean").argmin(axis=1)
            for rows in row_blocks(len(points), 2**20 // len(self.prototypes))
        ]
        return np.asarray(self.labels[np.concatenate(nearest)])


@dataclass(frozen=True, eq=False)
class ExternalClassifier(Rule):
    """A scikit-learn classifier, fitted on the caller's own labels."""

    estimator: Any

    def predict(self, points: Floats) -> Indices:
        return np.asarray(np.searchsorted(self.estimator.classes_, self.estimator.predict(points)))

    def predict_proba(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        return np.asarray(self.estimator.predict_proba(points))

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        return np.asarray(self.estimator.decision_function(points))


# --- The smooth nearest-neighbour rule for two classes (Pujol and Masip, 2009) ---
#
# Take each pair p of rows from the two classes with no third row between them. The
# plane halfway between them gives a rule h_p(x) = ±1, and the score is Σ w_p h_p(x). With labels
# y = ±1, A_lp = h_p(x_l) and equal weights w0, the weights are w = (A'A + λ²I)⁻¹(A'y + λ²w0).


_FOLDS = 3
# Multiples of the row count for λ², the smoothest first so that it wins a tie.
_PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01)


@dataclass(frozen=True, eq=False)
class BoundaryHyperplanes:
    """Each normal is scaled so that its pair's ends lie at ±½."""

    origin: Floats
    normals: Floats
    offsets: Floats
    weights: Floats

    @classmethod
    def fit(cls, negatives: Floats, positives: Floats, smoothing: float | None, most: int) -> Self:
        """`smoothing` is λ; None cross-validates it."""
        origin = np.median(np.vstack([negatives, positives]), axis=0)
        sides = [
            np.unique(side - origin, axis=0, return_counts=True) for side in (negatives, positives)
        ]
        points, copies = (np.concatenate(parts) for parts in zip(*sides, strict=True))
        n_negatives = len(sides[0][0])
        pairs = gabriel_pairs(points, n_negatives, most)
        steps = points[pairs[:, 1]] - points[pairs[:, 0]]
        normals = steps / (steps**2).sum(axis=1, keepdims=True)
        offsets = -(normals * points[pairs].mean(axis=1)).sum(axis=1)
        boundary = cls(origin, normals, offsets, np.zeros(len(pairs)))
        if not len(pairs):  # the two classes are one and the same point
            return boundary

        # Scaling a row by √copies counts it that many times.
        roots = np.sqrt(copies)
        votes = boundary._votes(points) * roots[:, None]
        targets = np.where(np.arange(len(points)) < n_negatives, -roots, roots)
        penalty = _best_penalty(votes, targets, pairs) if smoothing is None else smoothing**2
        return replace(boundary, weights=_weights(votes, targets, [penalty])[0])

    def __call__(self, points: Floats) -> Floats:
        return self._votes(points - self.origin) @ self.weights

    def _votes(self, centred: Floats) -> Floats:
        heights = centred @ self.normals.T + self.offsets
        return np.asarray(np.subtract(heights > ON_EDGE, heights < -ON_EDGE, dtype=np.float64))


def _weights(votes: Floats, targets: Floats, penalties: list[float]) -> Floats:
    """One line of weights for each penalty, from the smaller of the two normal equations."""
    uniform = np.full(votes.shape[1], 1 / votes.shape[1])
    residuals = targets - votes @ uniform
    is_dual = len(votes) < votes.shape[1]
    gram, right = (votes @ votes.T, residuals) if is_dual else (votes.T @ votes, residuals @ votes)
    ridges = np.maximum(penalties, 1e-12 * np.trace(gram))
    solutions = np.hstack([lapack.solve_ridged(gram.copy(), r, right[:, None]) for r in ridges]).T
    return np.asarray(uniform + (solutions @ votes if is_dual else solutions))


def _best_penalty(votes: Floats, targets: Floats, pairs: Indices) -> float:
    """The λ² with the fewest errors in cross-validation.

    A rule is always right about the two rows that made it, so it is held out with either of them.
    """
    penalties = [float(factor * (targets @ targets)) for factor in _PENALTIES]
    errors = np.zeros(len(penalties))
    folds = np.arange(len(votes)) % _FOLDS
    for fold in range(_FOLDS):
        held: Mask = folds == fold
        rules = votes[:, ~held[pairs].any(axis=1)]
        if rules.size:
            scores = _weights(rules[~held], targets[~held], penalties) @ rules[held].T
            errors += (scores * targets[held] <= 0) @ targets[held] ** 2
    return penalties[int(errors.round(6).argmin())]


# --- Pairs of rows from two classes whose diameter sphere holds no third row ---
#
# Row z lies inside the sphere of (a, b) when (a − z)'(b − z) < 0. Testing every pair against every
# row would take cubic time. But if a sphere holds a row, it nearly always holds a near neighbour of
# a or b. So those are tested first, and only the few pairs that pass are tested against all the
# rows.


_NEIGHBOURS = 6
_BATCH_VALUES = 2**18
# A row this close to the sphere, as a share of its squared diameter, lies on it.
ON_EDGE = 1e-6
_CANDIDATES_A_PAIR = 200


def gabriel_pairs(points: Floats, n_first: int, most: int) -> Indices:
    """The `most` shortest pairs that join one of the first `n_first` rows to a later one."""
    neighbours = nearest_rows(points, None, _NEIGHBOURS)[0]
    pairs, lengths = _shortlist(points, n_first, neighbours, _CANDIDATES_A_PAIR * most)
    # ‖z − m‖² − ‖m‖² for every row z, as one product with (m, 1).
    lifted = np.column_stack([-2 * points, (points**2).sum(axis=1)])
    found = np.empty((0, 2), np.intp)
    for batch in row_blocks(len(pairs), _BATCH_VALUES // max(points.shape)):
        some, squares = pairs[batch], lengths[batch]
        middles = np.ones((len(some), points.shape[1] + 1))
        middles[:, :-1] = (points[some[:, 0]] + points[some[:, 1]]) / 2
        excess = middles @ lifted.T
        np.put_along_axis(excess, some, np.inf, axis=1)
        nearest = excess.min(axis=1) + (middles[:, :-1] ** 2).sum(axis=1)
        found = np.vstack([found, some[nearest >= (0.25 - ON_EDGE) * squares]])
        if len(found) >= most:
            break
    return found[:most]


def _shortlist(
    points: Floats, n_first: int, neighbours: Indices, most: int
) -> tuple[Indices, Floats]:
    """The shortest pairs whose sphere holds no neighbour of an end, and their squared lengths."""
    later = points[n_first:]
    later_steps = [_steps(later, third) for third in points[neighbours[n_first:].T]]
    pairs, lengths = np.empty((0, 2), np.intp), np.empty(0)
    for strip in row_blocks(n_first, _BATCH_VALUES // (4 * len(later))):
        earlier = points[strip]
        squares = squared_euclidean(earlier, later)
        least = np.zeros_like(squares)
        for third, (steps, offsets) in zip(points[neighbours[strip].T], later_steps, strict=True):
            np.minimum(least, earlier @ steps.T - offsets, out=least)
            steps, offsets = _steps(earlier, third)
            np.minimum(least, steps @ later.T - offsets[:, None], out=least)
        clear = (squares > 0) & (least >= -ON_EDGE * squares)
        pairs = np.vstack([pairs, np.argwhere(clear) + np.array([strip.start, n_first])])
        lengths = np.append(lengths, squares[clear])
        if len(pairs) > 2 * most or strip.stop == n_first:
            kept = np.argsort(without_noise(lengths, 20), kind="stable")[:most]
            pairs, lengths = pairs[kept], lengths[kept]
    return pairs, lengths


def _steps(ends: Floats, thirds: Floats) -> tuple[Floats, Floats]:
    """For ends a and third rows z, the step and offset with (a − z)'(b − z) = step'b − offset."""
    steps = ends - thirds
    return steps, np.einsum("ij,ij->i", steps, thirds)


# --- Several classes, by one-against-one votes of two-class rules ---


@dataclass(frozen=True, eq=False)
class Hyperplane:
    normal: Floats
    offset: float

    def __call__(self, points: Floats) -> Floats:
        return points @ self.normal + self.offset


@dataclass(frozen=True, eq=False)
class OneVsOne(Rule):
    """A rule for each pair of classes, in dictionary order. Positive favours the later class."""

    n_classes: int
    rules: list[Hyperplane | BoundaryHyperplanes]

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        """The margin for two classes; for more, the votes, with the margins breaking ties."""
        if self.n_classes == 2:
            return self.rules[0](points)
        votes, margins = np.zeros((2, len(points), self.n_classes))
        pairs = combinations(range(self.n_classes), 2)
        for (earlier, later), rule in zip(pairs, self.rules, strict=True):
            margin = rule(points)
            votes[:, later] += margin > 0
            votes[:, earlier] += margin <= 0
            margins[:, later] += margin
            margins[:, earlier] -= margin
        return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))

    def predict(self, points: Floats) -> Indices:
        scores = self.decision_function(points)
        return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


# --- Fitting a rule by its name ---


RULE_NAMES = ("nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor", "linear_svm")
MAX_HYPERPLANES = 1000


def fit_rule(
    classifier: Any,
    points: Floats,
    labels: Indices,
    subclasses: Indices,
    classes: NDArray[Any],
    emphasis: Floats | None = None,
    weights: Floats | None = None,
) -> Rule:
    """`emphasis` weighs each class's rows in the linear SVM, and `weights` each row."""
    if not isinstance(classifier, str):
        if weights is not None and not has_fit_parameter(classifier, "sample_weight"):
            raise ValueError(f"{classifier!r} takes no sample_weight. Choose another classifier.")
        passed = {} if weights is None else {"sample_weight": weights}
        return ExternalClassifier(clone(classifier).fit(points, classes[labels], **passed))
    if classifier == "nearest_mean":
        present, first, numbers = np.unique(subclasses, return_index=True, return_inverse=True)
        return NearestPrototype(subclass_means(points, numbers, len(present)), labels[first])
    if weights is not None and classifier.endswith("nearest_neighbor"):
        warnings.warn(
            f"sample_weight shapes the projection, but classifier={classifier!r} counts every "
            "neighbour alike.",
            stacklevel=2,
        )
    if classifier == "nearest_neighbor":
        return NearestPrototype(points, labels)
    if classifier == "smooth_nearest_neighbor":
        return smooth_rule(points, labels, None, MAX_HYPERPLANES)
    if emphasis is not None:
        weights = emphasis[labels] * (1.0 if weights is None else weights)
    svm = SVC(kernel="linear").fit(points, labels, sample_weight=weights)
    # With more than two classes, scikit-learn's margins favour the earlier class.
    sign = 1.0 if len(classes) == 2 else -1.0
    planes = zip(sign * svm.coef_, (sign * svm.intercept_).tolist(), strict=True)
    return OneVsOne(len(classes), [Hyperplane(*plane) for plane in planes])


def smooth_rule(points: Floats, labels: Indices, smoothing: float | None, most: int) -> OneVsOne:
    sides = [points[labels == label] for label in range(labels.max() + 1)]
    rules = (BoundaryHyperplanes.fit(*two, smoothing, most) for two in combinations(sides, 2))
    return OneVsOne(len(sides), list(rules))


def offers(classifier: Any, method: str) -> bool:
    """Whether the `classifier` parameter's rule will have `predict_proba` and the like."""
    if not isinstance(classifier, str):
        return hasattr(classifier, method)
    has_margins = classifier in ("linear_svm", "smooth_nearest_neighbor")
    return classifier == "auto" or (has_margins and method == "decision_function")
