"""The training rows, in the order and with the bookkeeping that every later step needs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ksda.arrays import Floats, Indices, indicators
from ksda.compute.workers import Workers
from ksda.holdout import Holdout, repeats_are_natural, row_ranks
from ksda.kernels.functions import Kernel
from ksda.views import View, Viewer

N_FOLDS = 3
# Up to this size several n×n matrices may be alive at once.
FEW_ROWS = 2500


def class_quotas(class_sizes: Indices, size: int) -> Indices:
    """Share out `size` rows by class size, but give a rare class a quarter of an equal share.

    Every class keeps two rows if it has them, even when that exceeds `size`.
    """
    quotas = np.minimum(class_sizes, max(2, size // (4 * len(class_sizes))))
    spare = min(size, class_sizes.sum()) - quotas.sum()
    if spare <= 0:
        return np.asarray(quotas)
    claims = np.maximum(class_sizes * min(size / class_sizes.sum(), 1) - quotas, 0)
    ends = np.floor(np.cumsum(claims) * (spare / claims.sum()) + 0.5).astype(np.intp)
    return np.asarray(np.minimum(quotas + np.diff(ends, prepend=0), class_sizes))


@dataclass(eq=False)
class TrainingSet:
    """Rows sorted by class. `positions` gives each one's place in the caller's X."""

    X: Floats
    labels: Indices
    positions: Indices
    units: Indices
    units_are_copies: bool
    folds: Indices
    is_sample: bool = False  # whether there are more rows than these
    _points: dict[View, Floats] = field(default_factory=dict)
    _pairwise: dict[tuple[View, str], Floats] = field(default_factory=dict)

    @classmethod
    def arrange(
        cls,
        X: Floats,
        labels: Indices,
        groups: Indices | None,
        random: np.random.Generator,
        *,
        canonical: bool,
    ) -> "TrainingSet":
        """Sort the rows: canonically, so that their input order cannot matter, or stably."""
        ranks = row_ranks(X)
        if groups is not None:
            units = groups
        elif repeats_are_natural(X, ranks):
            units = np.arange(len(X))
        else:
            units = ranks
        order = np.lexsort((units, ranks, labels) if canonical else (labels,))
        return cls.of_units(X, labels, units, groups is None, random, order)

    @classmethod
    def of_units(
        cls,
        X: Floats,
        labels: Indices,
        units: Indices,
        units_are_copies: bool,
        random: np.random.Generator,
        order: Indices | None = None,
    ) -> "TrainingSet":
        """`order` sorts the rows by class, unless they already are."""
        order = np.arange(len(X)) if order is None else order
        labels, units = labels[order], units[order]
        # Numbering units as they now appear makes the folds independent of their names.
        _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
        units = first[inverse]
        folds = Holdout.of(units, labels, are_copies=False).folds(labels, N_FOLDS, random)
        return cls(X[order], labels, order, units, units_are_copies, folds)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_sizes(self) -> Indices:
        return np.bincount(self.labels)

    @cached_property
    def class_slices(self) -> list[slice]:
        stops = np.cumsum(self.class_sizes)
        return [
            slice(stop - size, stop) for size, stop in zip(self.class_sizes, stops, strict=True)
        ]

    @cached_property
    def class_indicators(self) -> Floats:
        return indicators(self.labels, len(self.class_sizes))

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.of(self.units, self.labels, are_copies=self.units_are_copies)

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self.X)

    def sample(self, size: int, random: np.random.Generator) -> "TrainingSet":
        if size >= len(self):
            return self
        shares = class_quotas(self.class_sizes, size)
        rows = np.concatenate(
            [
                np.sort(members.start + random.permutation(members.stop - members.start)[:share])
                for members, share in zip(self.class_slices, shares, strict=True)
            ]
        )
        return self.take(rows)

    def take(self, rows: Indices) -> "TrainingSet":
        return TrainingSet(
            self.X[rows],
            self.labels[rows],
            self.positions[rows],
            self.units[rows],
            self.units_are_copies,
            self.folds[rows],
            self.is_sample or len(rows) < len(self),
        )

    def points(self, view: View) -> Floats:
        if view not in self._points:
            self._points[view] = self._viewer(view)
        return self._points[view]

    def centres(self, view: View, kernel: Kernel) -> Floats:
        """The rows as a kernel's second argument."""
        if kernel.family == "precomputed":
            return self.positions[:, None].astype(float)
        return self.points(view)

    def pairwise(self, view: View, kernel: Kernel, workers: Workers) -> Floats:
        """The kernel's σ-free matrix, computed once. Callers must not write to it."""
        key = (view, str(kernel.family))
        if key not in self._pairwise:
            if len(self) > FEW_ROWS:
                self._pairwise.clear()
            if kernel.family == "exponential" and (view, "rbf") in self._pairwise:
                self._pairwise[key] = np.sqrt(self._pairwise[view, "rbf"])
            else:
                rows = self.X if kernel.family == "precomputed" else self.points(view)
                self._pairwise[key] = kernel.pairwise_square(
                    rows, self.centres(view, kernel), workers
                )
        return self._pairwise[key]

    def forget(self, view: View) -> None:
        """Free what was cached for a view that will not be needed soon."""
        self._points.pop(view, None)
        for key in list(self._pairwise):
            if key[0] is view:
                self._pairwise.pop(key, None)
