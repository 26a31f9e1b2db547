"""Everything that a fitted estimator answers, for one block of complete rows at a time.

A `Predictor` joins a projection, a rule and a novelty score. The later parts add to its
probabilities: what a row's twins among the training rows say, and which classes can be ruled out.
"""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Keys, row_blocks
from ksda._utils.guards import InputError
from ksda.core.novelty import Novelty
from ksda.core.projection import LinearMap, Projection
from ksda.core.rows import row_keys
from ksda.core.rules import Rule


@dataclass(frozen=True, eq=False)
class Predictor:
    classes: NDArray[Any]
    projection: Projection | LinearMap
    rule: Rule
    novelty: Novelty | None = None

    def transform(self, X: Floats) -> Floats:
        return self.projection(X)

    def predict(self, X: Floats) -> NDArray[Any]:
        return self.classes[self.rule.predict(self.projection(X))]

    def predict_proba(self, X: Floats) -> Floats:
        return self._probabilities(X, self._familiarity(X))

    def plausibility(self, X: Floats) -> Floats:
        """The probabilities, except that far from the training rows no class is plausible."""
        familiarity = self._familiarity(X)
        return self._probabilities(X, familiarity) * familiarity[:, None]

    def decision_function(self, X: Floats) -> Floats:
        return self.rule.decision_function(self.projection(X), self._familiarity(X))

    def novelty_score(self, X: Floats) -> Floats:
        if self.novelty is None:
            raise AttributeError("A model fitted on a precomputed kernel has no novelty score.")
        return self.novelty.score(X, self.projection(X))

    def _probabilities(self, X: Floats, familiarity: Floats) -> Floats:
        return self.rule.predict_proba(self.projection(X), familiarity)

    def _familiarity(self, X: Floats) -> Floats:
        return np.ones(len(X)) if self.novelty is None else self.novelty.familiarity(X)


@dataclass(frozen=True, eq=False)
class Fallback:
    """What answers for a sample that has only some of the model's `blocks`.

    `held_out` is where it projects each training row when that is left out.
    """

    blocks: tuple[str, ...]
    predictor: Predictor
    held_out: Floats


# --- New rows that repeat a training row exactly ---
#
# Copies are held out together, so the members are tuned for rows that they have never seen. But if
# copies occur in the training rows, new rows will repeat those too. How much a twin's label then
# says is measured on the training copies. It says nearly everything if records were duplicated, and
# next to nothing if different samples merely happen to have equal values.
#
# The model is Pólya's urn. Let p be the probabilities that the members give to a row, and let its m
# twins have the class counts k. The row's probabilities are then (θp + k) / (θ + m).


_CONCENTRATIONS = np.geomspace(0.05, 20, 27)  # the values of θ to choose among
_LEAST_GAIN = 3.0  # in log-likelihood over ignoring the twins. Chance seldom gains so much.


@dataclass(frozen=True, eq=False)
class Repeats:
    """`keys` holds each training row's `row_keys`, in order, and `labels` its class."""

    keys: Keys
    labels: Indices
    concentration: float  # θ

    @classmethod
    def fit(
        cls, X: Floats, labels: Indices, judged: Floats, own_labels: Indices, held_out: Floats
    ) -> Self | None:
        """None if twins say nothing that the members don't.

        X holds all the training rows. `judged` holds some or all of them, with their `own_labels`
        and the probability of each, from a model that saw none of the row's copies.
        """
        keys, wanted = _keys(X), _keys(judged)
        order = np.argsort(keys, kind="stable")
        twins = cls(keys[order], labels[order], 1.0)._counts(wanted, labels.max() + 1)
        n_others, n_agreeing = twins.sum(axis=1) - 1, twins[np.arange(len(twins)), own_labels] - 1
        thetas, chances = _CONCENTRATIONS[:, None], np.maximum(held_out, 1e-4)
        gains = np.log((thetas + n_agreeing / chances) / (thetas + n_others))
        gains = gains @ (1 / (n_others + 1))  # a row's copies share one vote
        if gains.max() < _LEAST_GAIN:
            return None
        return cls(keys[order], labels[order], float(_CONCENTRATIONS[gains.argmax()]))

    def __call__(self, X: Floats, probabilities: Floats) -> Floats:
        """The probabilities, changed only for rows of X that have twins."""
        counts = self._counts(_keys(X), probabilities.shape[1]) / self.concentration
        return np.asarray((probabilities + counts) / (1 + counts.sum(axis=1, keepdims=True)))

    def _counts(self, keys: Keys, n_classes: int) -> Floats:
        """Keys × classes: how many training rows have each."""
        distinct, inverse = np.unique(keys, return_inverse=True)
        starts, stops = (np.searchsorted(self.keys, distinct, side) for side in ("left", "right"))
        counts = np.zeros((len(distinct), n_classes))
        for place in np.flatnonzero(stops > starts):
            counts[place] = np.bincount(self.labels[starts[place] : stops[place]], None, n_classes)
        return counts[inverse]


@dataclass(frozen=True, eq=False)
class PredictorWithRepeats(Predictor):
    repeats: Repeats = field(kw_only=True)

    def predict(self, X: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[self.predict_proba(X).argmax(axis=1)])

    def decision_function(self, X: Floats) -> Floats:
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if len(self.classes) == 2 else logs

    def _probabilities(self, X: Floats, familiarity: Floats) -> Floats:
        return self.repeats(X, super()._probabilities(X, familiarity))


def _keys(X: Floats) -> Keys:
    """Models store these, so `row_keys` must never change what it gives without a salt."""
    return np.concatenate([row_keys(X[rows]) for rows in row_blocks(len(X), 2**20 // X.shape[1])])


# --- Class-conditional conformal prediction, from the training rows' held-out projections ---


_MOST_ROWS_A_CLASS = 10_000


def probability_floors(
    rule: Rule, held_out: Floats, labels: Indices, level: float, weights: Floats | None = None
) -> Floats:
    """For each class, the probability below which it is ruled out.

    Take the held-out probabilities that the class's own n rows gave it, in order. The floor lies
    midway between number ⌊(1 − level)(n + 1)⌋ and the one before, or at 0 if n is too few for that.

    The usual floor would be half a step higher. But the tuning has seen these rows' scores, which
    flatters them: with that floor, classes of 25 rows were covered 2 points too seldom. Rows with
    uneven weights count as the smaller number of equal rows that would say as much.
    """
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.", level=[])
    miss, floors = 1 - float(level), np.zeros(labels.max() + 1)
    for label in range(len(floors)):
        rows = np.flatnonzero(labels == label)
        rows = rows[:: len(rows) // _MOST_ROWS_A_CLASS + 1]
        counts = as_counts(np.ones(len(rows)) if weights is None else weights[rows])
        if rank := int(miss * (counts.sum() + 1) + 1e-9):  # 1 − 0.9 is a little under 0.1
            own = rule.predict_proba(held_out[rows])[:, label]
            floors[label] = at_rank(rank - 0.5, own, counts)
    return floors


def as_counts(weights: Floats) -> Floats:
    """Scaled to add up to the number of equal rows that would say as much."""
    return np.asarray(weights * weights.sum() / (weights @ weights))


def at_rank(rank: float, probabilities: Floats, counts: Floats) -> float:
    """The probability that lies so many rows from the bottom, where rank 0 has 0."""
    order = np.argsort(probabilities)
    ranks, ordered = np.append(0, counts[order].cumsum()), np.append(0, probabilities[order])
    return float(np.interp(rank, ranks, ordered))
