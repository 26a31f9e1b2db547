"""A plain kernel ridge regression that stands in for the model where refits would cost too much.

With A = (K + αI)⁻¹ and targets Y, the scores of a set of rows g from a fit without them are
Y[g] − A[g, g]⁻¹ (AY)[g]. So one inverse serves every way of holding rows out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import norm
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler

from ksda._utils.arrays import Floats, Indices, indicators, is_sparse
from ksda.inputs.dataset import Dataset
from ksda.study.subjects import shuffled_within

_MOST_ROWS, _RIDGE = 500, 0.1
_SHUFFLES = 3
_LEAST_LOSS = 1 / 3  # of the lead over guessing


@dataclass(frozen=True, eq=False)
class StandIn:
    data: Dataset

    @cached_property
    def rows(self) -> Indices:
        """The rows that it uses, which are a sample if there are many."""
        return np.sort(np.random.default_rng(0).permutation(self.data.n_rows)[:_MOST_ROWS])

    @cached_property
    def labels(self) -> Indices:
        return np.asarray(np.unique(self.data.labels[self.rows], return_inverse=True)[1])

    @cached_property
    def _inverse(self) -> Floats:
        X = self.data.features[self.rows].astype(np.float64)
        with np.errstate(all="ignore"):  # a column may be all gaps
            X = StandardScaler(with_mean=not is_sparse(X)).fit_transform(X)
        np.nan_to_num(X.data if is_sparse(X) else X, copy=False)
        squares = euclidean_distances(X, squared=True)
        gram = np.exp(-squares / (squares.mean() or 1.0)) + 1  # the 1 is an intercept
        return np.asarray(np.linalg.inv(gram + _RIDGE * np.eye(len(gram))))

    @cached_property
    def usual_scores(self) -> Floats:
        return self.scores(self.data.units.numbers[self.rows])

    def scores(self, sets: Indices) -> Floats:
        """The class scores of its `rows`, each from a fit without the rows of the same set."""
        scores = indicators(self.labels, self.labels.max() + 1)
        pulls = self._inverse @ scores
        order = np.argsort(sets, kind="stable")
        sizes = np.bincount(sets)[sets[order]]
        for size in np.unique(sizes):  # sets of one size are solved together
            own = order[sizes == size].reshape(-1, size)
            scores[own] -= np.linalg.solve(self._inverse[own[:, :, None], own[:, None]], pulls[own])
        return scores

    def depends_on(self, batches: Indices, units: Indices, level: float) -> bool:
        """Whether the classes are told apart clearly worse in a batch that was left out whole.

        The comparison is with false batches of the same sizes and classes, which leave as little
        to learn from. Each unit must lie within one batch.
        """
        batches, random = batches[self.rows], np.random.default_rng(0)
        centred = self.usual_scores - self.usual_scores.mean(axis=0)
        found, most = self._by_batch(batches), _credits(centred, self.labels).mean()
        if most - found.mean() <= _LEAST_LOSS * (most - 0.5):  # false ones could do no better
            return False
        _, first, units = np.unique(units[self.rows], return_index=True, return_inverse=True)
        strata, usual = self.labels[first], np.zeros(len(units))
        for _ in range(_SHUFFLES):
            false = shuffled_within(batches[first], strata, random)
            usual += self._by_batch(false[units]) / _SHUFFLES
        losses, lead = usual - found, usual.mean() - 0.5
        error = np.linalg.norm(np.bincount(units, losses - losses.mean())) / len(losses)
        return bool(lead > 0 and losses.mean() > max(_LEAST_LOSS * lead, norm.isf(level) * error))

    def _by_batch(self, batches: Indices) -> Floats:
        """Each row's credit with its batch held out.

        The scores are centred in each batch first. A batch that merely shifts all its rows does no
        harm to a study in which the classes were dealt evenly.
        """
        members = indicators(batches, batches.max() + 1)
        scores = self.scores(batches)
        scores -= (members.T @ scores / members.sum(axis=0).clip(1)[:, None])[batches]
        return _credits(scores, self.labels)


def _credits(scores: Floats, labels: Indices) -> Floats:
    """For each row, the share of the other classes that score below its own."""
    own = scores[np.arange(len(scores)), labels]
    return np.asarray(np.sum(scores < own[:, None], axis=1) / max(scores.shape[1] - 1, 1))
