"""By simulation: whether a study of batches or pairs keeps its word. coverage.py runs these."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

WIDTH, MARKERS = 20, 3  # only the first few columns differ between the classes


@dataclass(frozen=True)
class Batches:
    """Each batch shifts every column by its own `offset` SD, and scales the markers' `shift`.

    In two batches, `bias` of the rows go with the class. The truth is then what the model scores
    on the same two batches, evenly mixed. With more, it is the score on many new batches.
    """

    count: int
    shift: float
    rows_each: int = 30
    offset: float = 0.5
    bias: float = 0.5
    share_of_runs: float = 1.0

    def draw(self, random):
        offsets = self._offsets(random, self.count)
        cases = np.where(np.arange(self.count) % 2, self.bias, 1 - self.bias) * self.rows_each
        y = (np.arange(self.rows_each) < cases.round()[:, None]).ravel().astype(int)
        batch = np.repeat(np.arange(self.count), self.rows_each)
        X = self._rows(random, y, batch, offsets)

        n_fresh = self.count if self.count < 3 else 150
        fresh_y = np.arange(3000) % 2
        fresh_batch = np.arange(3000) * n_fresh // 3000
        offsets = offsets if self.count < 3 else self._offsets(random, n_fresh)
        fresh = self._rows(random, fresh_y, fresh_batch, offsets)
        return X, y, {"batch": batch}, (fresh, fresh_y, fresh_batch if self.count < 3 else None)

    def _offsets(self, random, count):
        return self.offset * random.normal(size=(count, WIDTH)), random.normal(1, 0.2, count)

    def _rows(self, random, y, batch, offsets):
        X = random.normal(size=(len(y), WIDTH)) + offsets[0][batch]
        X[:, :MARKERS] += (self.shift * y * offsets[1][batch])[:, None]
        return X


@dataclass(frozen=True)
class Pairs:
    """Each subject has a sample of both classes, and subjects differ by twice the noise."""

    count: int
    shift: float
    is_paired: bool = False
    share_of_runs: float = 1.0

    def draw(self, random):
        X, y, subjects = self._rows(random, self.count)
        fresh, fresh_y, owners = self._rows(random, 1500)
        if self.is_paired:
            fresh -= fresh.reshape(-1, 2, WIDTH).mean(axis=1)[owners]
        return X, y, {"groups": subjects, "paired": self.is_paired}, (fresh, fresh_y, None)

    def _rows(self, random, count):
        subjects, y = np.divmod(np.arange(2 * count), 2)
        X = 2 * random.normal(size=(count, WIDTH))[subjects] + random.normal(
            size=(2 * count, WIDTH)
        )
        X[:, :MARKERS] += self.shift * y[:, None]
        return X, y, subjects


def true_auc(y, probabilities, batches):
    """The mean over the classes, and over any batches within which rows are compared."""
    parts = [np.ones(len(y), bool)] if batches is None else [batches == b for b in set(batches)]
    return np.mean(
        [roc_auc_score(y[own] == c, probabilities[own, c]) for own in parts for c in set(y)]
    )


DESIGNS = {
    **{f"noise, {count} batches": Batches(count, 0, share_of_runs=0.5) for count in (3, 5, 8)},
    **{f"weak, {count} batches": Batches(count, 0.9) for count in (3, 5, 8)},
    "noise, 2 confounded batches": Batches(2, 0, 40, offset=1, bias=7 / 8),
    "weak, 2 confounded batches": Batches(2, 1.1, 40, offset=1, bias=7 / 8),
    "noise, 30 pairs": Pairs(30, 0, share_of_runs=0.5),
    "weak, 30 pairs": Pairs(30, 1.5),
    "noise, 30 pairs' changes": Pairs(30, 0, is_paired=True, share_of_runs=0.5),
    "weak, 30 pairs' changes": Pairs(30, 0.9, is_paired=True),
}
