"""The fitted map from rows to the discriminant subspace, and how it responds to each column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import current_workers, streamed
from ksda.core.representations.base import Occlusion
from ksda.core.representations.scalings import Represented, Scaling
from ksda.core.solvers.base import Expansion

_GRADIENT_PROBES, _GRADIENT_VALUES = 200, 2**18
_SPREAD_ROWS = 10_001
# Every probe is represented once for each of its parts, so long rows get fewer probes.
_OCCLUSION_PROBES, _OCCLUSION_VALUES = (16, 48), 2**16
_PARTS_AT_ONCE = 6
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Term:
    """One member's part of the projection."""

    representation: Scaling
    expansion: Expansion

    def __call__(self, X: Floats) -> Floats:
        return self.expansion(self.representation(X))

    @property
    def has_gradient(self) -> bool:
        """Whether it can be differentiated along the columns of X, and not only its features."""
        scaling = self.representation
        reaches_columns = scaling.keeps_columns or scaling.mixing is not None
        return reaches_columns and self.expansion.kernel.has_gradient

    def times(self, matrix: Floats) -> Self:
        return replace(self, expansion=self.expansion.times(matrix))

    def some_centres(self, count: int = _GRADIENT_PROBES) -> Floats:
        """Evenly spaced training rows, as features."""
        centres = self.expansion.centres
        rows = np.unique(np.linspace(0, len(centres) - 1, count).astype(np.intp))
        return centres.take(rows, axis=0).astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The projection of the linear methods: x ↦ (scaling(x) − mean) · matrix."""

    scaling: Scaling
    mean: Floats
    matrix: Floats

    def __call__(self, X: Floats) -> Floats:
        return (self.scaling(X) - self.mean) @ self.matrix

    def times(self, matrix: Floats) -> Self:
        return replace(self, matrix=self.matrix @ matrix)

    def centred_on(self, point: Floats) -> Self:
        """The map that gives 0 where this one gives `point`. The matrix must be orthonormal."""
        return replace(self, mean=self.mean + self.matrix @ point)


@dataclass(eq=False)
class Projection:
    """The sum of the members' terms, the leading one first.

    `probes` holds a few training rows, if a member has no gradient along the columns.
    """

    terms: list[Term]
    probes: Floats | None = None
    looks_between: bool = False  # see `_between_values`. Older models keep their importances.

    @classmethod
    def of(cls, terms: list[Term], X: Floats) -> Self:
        """X holds training rows, of which a few are kept if they will be needed."""
        if all(term.has_gradient for term in terms):
            return cls(terms, looks_between=True)
        count = np.clip(_OCCLUSION_VALUES // X.shape[1], *_OCCLUSION_PROBES)
        return cls(terms, X[:: len(X) // count + 1].copy(), looks_between=True)

    def __call__(self, X: Floats) -> Floats:
        """Project one block of rows."""
        represented = Represented(X)
        parts = (term.expansion(represented(term.representation)) for term in self.terms)
        return sum(parts, next(parts))

    def find_sensitivities(self) -> Floats:
        """Columns × axes: how strongly each axis responds to each column, in no particular unit."""
        if "_remembered" not in vars(self):
            self._remembered: Floats = self._sensitivities()
        return self._remembered

    def _sensitivities(self) -> Floats:
        by_block: dict[bytes, tuple[Indices | slice, list[Term]]] = {}
        for term in self.terms:
            scaling = term.representation
            source, seen = scaling.source.unwrapped() if scaling.source else (None, None)
            key, columns = (b"", slice(None)) if seen is None else (seen.tobytes(), seen)
            own = replace(term, representation=replace(scaling, source=source))
            by_block.setdefault(key, (columns, []))[1].append(own)
        if self.probes is None or list(by_block) == [b""]:
            return self._sensitivities_in_one_block()
        total = np.zeros((self.probes.shape[1], self(self.probes[:1]).shape[1]))
        for columns, terms in by_block.values():
            part = Projection(terms, self.probes[:, columns], self.looks_between)
            total[columns] += part._sensitivities_in_one_block()
        return total

    def _sensitivities_in_one_block(self) -> Floats:
        """The sum over groups of members, which all see the same columns.

        Members that work on the columns themselves, with the same centres, form one group, since
        their gradients can be added. Every other member is a group of its own. The groups'
        responses are in different units. So each is scaled to a sum of 1, and then weighed by how
        much the group's scores vary among the training rows.
        """
        plain = [t for t in self.terms if t.has_gradient and t.representation.source is None]
        plain = [t for t in plain if len(t.expansion.centres) == len(plain[0].expansion.centres)]
        groups = [plain] * bool(plain) + [[term] for term in self.terms if term not in plain]
        maps = [
            _by_gradients(group, self.looks_between)
            if group[0].has_gradient
            else self._by_occlusion(group[0])
            for group in groups
        ]
        shares = (
            found / (found.sum() or 1.0) * _spread_of_scores(group)
            for found, group in zip(maps, groups, strict=True)
        )
        return sum(shares, next(shares))

    def _by_occlusion(self, term: Term) -> Floats:
        """The mean squared change when a part of each row is taken from another row."""
        assert self.probes is not None
        X, scaling = self.probes, term.representation
        others = X[np.random.default_rng(0).permutation(len(X))]
        scores = term(X)
        total: Floats = np.zeros((X.shape[1], scores.shape[1]))

        def credit(some: list[Occlusion]) -> Floats:
            windows = np.array([window / window.sum() for window, _ in some])
            found = term(np.vstack([changed for _, changed in some])).reshape(-1, *scores.shape)
            return np.asarray(windows.T @ ((found - scores) ** 2).mean(axis=1))

        occlusions = (scaling.source or scaling).occlusions(X, others)
        batches = iter(lambda: list(islice(occlusions, _PARTS_AT_ONCE)), [])
        while for_each_thread := list(islice(batches, current_workers().count)):
            total = sum(streamed(credit, for_each_thread), total)
        return total


def _spread_of_scores(terms: list[Term]) -> float:
    scores = np.sum([term.expansion(term.some_centres()) for term in terms], axis=0)
    return float(np.linalg.norm(scores.std(axis=0)))


def _by_gradients(terms: list[Term], looks_between: bool) -> Floats:
    """The squared change in each axis per standard deviation, over a sample of training rows."""
    along_columns = list(map(_along_columns, terms))
    probes, first = [term.some_centres() for term in terms], terms[0].expansion
    if looks_between:
        probes = list(map(_between_values, probes))

    def squares(block: slice) -> Floats:
        gradients = sum(
            convert(term.expansion.gradients(points[block]))
            for term, convert, points in zip(terms, along_columns, probes, strict=True)
        )
        return np.asarray(np.square(gradients).sum(axis=0))

    total = squares(slice(1))
    rows_at_once = _GRADIENT_VALUES // (max(*first.centres.shape, len(total)) * total.shape[1])
    return sum(map(squares, row_blocks(len(probes[0]), rows_at_once)), 0 * total)


def _along_columns(term: Term) -> Callable[[Floats], Floats]:
    """Turns gradients along the features into the effects of a typical change in each column."""
    mixing = term.representation.mixing
    if mixing is not None:
        return partial(np.matmul, mixing)
    return partial(np.multiply, _spread_of_features(term)[:, None])


def _between_values(points: Floats) -> Floats:
    """Move each row part of the way towards another, along the features that have few values.

    A kernel's bump is flat at its top. So at a category's own 0 or 1 there may be no gradient,
    however much the scores change from one to the other.
    """
    n_values = 1 + np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0), axis=0)
    has_few = n_values <= np.clip(len(points) // 4, 2, _FEW_VALUES)
    random = np.random.default_rng(0)
    steps = random.random((len(points), 1)) * (random.permutation(points) - points)
    return np.asarray(points + has_few * steps)


def _spread_of_features(term: Term) -> Floats:
    """Each feature's standard deviation, with outliers clipped unless they were softened."""
    centres = term.expansion.centres[:: len(term.expansion.centres) // _SPREAD_ROWS + 1]
    if term.representation.knee is not None or len(centres) < 20:
        return np.asarray(centres.std(axis=0))
    share = 1 / len(centres) + 0.005
    bounds = np.quantile(centres, [share, 1 - share], axis=0, method="nearest")
    clipped = np.clip(centres, *bounds).std(axis=0)
    return np.asarray(np.where(bounds[0] < bounds[1], clipped, centres.std(axis=0)))
