"""New rows that repeat a training row exactly.

Copies are held out together, so the members are tuned for rows that they have never seen. But if
copies occur in the training rows, new rows will repeat those too. How much a twin's label then says
is measured on the training copies. It says nearly everything if records were duplicated, and next
to nothing if different samples merely happen to have equal values.

The model is Pólya's urn. Let p be the probabilities that the members give to a row, and let its m
twins have the class counts k. The row's probabilities are then (θp + k) / (θ + m).
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.core.copies import Keys, row_keys
from ksda.core.model.predictor import Predictor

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
