"""Noticing that a model is being asked about its own training rows."""

from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda.core.rows import Keys, repeats_are_natural, row_keys
from ksda.inputs.dataset import Dataset

# Rows are compared after rounding to this fraction of the usual distance between neighbours. That
# absorbs the error of writing a row to a file, and keeps different rows apart.
_GRID = 2.0**-20


class SeenRows:
    """Counts the new rows that equal a training row. It compares hashes, so it is fast.

    Only a kernel model keeps its training rows: all of them, or on large data a few thousand.
    """

    def __init__(self, model: Any) -> None:
        self._model, self.n_rows, self._n_seen = model, 0, 0
        self._novelty: Any = model._novelty
        if self._novelty is None:
            return
        rows = self._novelty.references
        self._step = _GRID * float(np.min(self._novelty.reaches))
        self._compared = model._schema.completion.repeatable(rows.shape[1])
        blocks = row_blocks(len(rows), 2**20 // rows.shape[1])
        self._known = np.concatenate([self._keys(rows[block]) for block in blocks])

    def add(self, data: Dataset) -> None:
        self.n_rows += data.n_rows
        if self._novelty is not None:
            keys = self._model._answer(lambda rows: self._keys(self._novelty.scaling(rows)), data)
            self._n_seen += int(np.isin(keys, self._known).sum())

    def cautions(self) -> list[str]:
        if not self._n_seen or not len(self._compared):
            return []
        _, first, ranks, counts = np.unique(self._known, True, True, True)
        # If the columns take few values, new rows equal training rows by chance, about as often as
        # training rows equal each other. Then only a count well above that is worth a caution.
        is_coarse = repeats_are_natural(self._novelty.references[first][:, self._compared], counts)
        by_chance = np.mean(counts[ranks] > 1) if is_coarse else 0
        if by_chance > 0.9 or (by_chance and self._n_seen <= self.n_rows * (1 + by_chance) / 2):
            return []
        return [
            f"At least {self._n_seen:,} of these {self.n_rows:,} rows were seen in training, so "
            "the answers for them flatter the model. Report the held-out figures of ksda fit."
        ]

    def _keys(self, points: Floats) -> Keys:
        stored = points[:, self._compared].astype(self._novelty.references.dtype)
        return row_keys(np.round(stored.astype(np.float64) / self._step), 0)
