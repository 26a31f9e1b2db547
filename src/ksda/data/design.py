"""The design of a study: which rows are held out together, as each gives the others away."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ksda._utils import validation
from ksda._utils.arrays import (
    MOST_BYTES_IN_MEMORY,
    Floats,
    Indices,
    blocks_of,
    known_medians,
    row_blocks,
    take_rows,
)
from ksda.core.distances import squared_euclidean
from ksda.core.rows import repeats_are_natural, row_keys
from ksda.data.steps import is_wide_sparse

MOST_ROWS_LINKED = 50_000  # pairing up near copies compares every row with every other
_DIMENSIONS = 64  # a random projection to so many keeps distances to within about a quarter
_NEIGHBOURS, _PROBES = 50, 128
# A row's nearest few are its near copies if the next row is 30 times further away. By chance, that
# is true of 1 row in 30 if there is one column, and of 1 in 900 if there are two. So near copies
# are believed only if at least a tenth of the rows have them.
_COPY_GAP, _COPY_SHARE = 30.0, 0.1
# Replicates with real noise show a smaller gap. They only earn a caution, and are not held out
# together, because a class can have small clusters by nature.
_REPLICATE_GAP, _REPLICATE_SHARE = 3.0, 0.6


class Doubt(StrEnum):
    """Why rows may be replicates, though they are not held out together."""

    REPEATS = auto()  # most rows equal another, as they also would by chance
    SETTINGS = auto()  # they lie in tight clusters, but on a grid
    CLUSTERS = auto()  # they lie in small clusters, but not as tight as copies


class Units(NamedTuple):
    """The rows of a unit share a number. There is a `doubt` if some may have been missed."""

    numbers: Indices
    kind: str  # "groups", "copies", "near copies", or "" if each row is a unit
    doubt: Doubt | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """Which of a data set's rows belong together. Folds, tuning and intervals all follow it.

    `subjects` holds each row's subject, if those were given or found, and `column` says where they
    came from. Finding the `units` takes the features, so they are None until they are first needed.
    They are then kept, since a few of the rows might no longer show them.
    """

    subjects: Any = None
    column: str | None = None
    units: Units | None = None

    def take(self, rows: Indices) -> Self:
        subjects = None if self.subjects is None else self.subjects[rows]
        units = self.units and self.units._replace(numbers=self.units.numbers[rows])
        return replace(self, subjects=subjects, units=units)


def can_link(features: Any) -> bool:
    """Whether the rows are few enough to be searched for near copies."""
    return bool(features.shape[0] <= MOST_ROWS_LINKED and 8 * features.size <= MOST_BYTES_IN_MEMORY)


def find_units(features: Any, labels: Indices, groups: NDArray[Any] | None) -> Units:
    """The user's groups if there are any, or else the copies and near copies of each row."""
    if groups is not None:
        return Units(validation.encode("groups", groups)[1], "groups")
    matrix = sketch(features) if is_wide_sparse(features) else features
    blocks = (validation.as_numbers(take_rows(matrix, rows)) for rows in blocks_of(matrix))
    keys = np.concatenate([row_keys(np.where(np.isnan(b), np.nan, b)) for b in blocks])
    _, first, distinct, counts = np.unique(keys, True, True, True)

    units = Units(np.arange(len(keys)), "")
    if len(first) < len(keys):
        if not repeats_are_natural(validation.as_numbers(take_rows(matrix, first[:2000])), counts):
            units = Units(distinct, "copies")
        elif np.mean(counts[distinct] > 1) > 0.5:
            units = units._replace(doubt=Doubt.REPEATS)
    if not can_link(features) or len(first) < 3:
        return units

    # The distinct rows are in the order of their keys, so the first few are a random sample.
    points, labels = sketch(features)[first], labels[first]
    probes = np.arange(min(_PROBES, len(points)))
    distances, numbers = _nearest(points, probes)
    # A cluster that holds over a third of its class is a subclass, and not one sample's copies.
    largest = np.bincount(labels)[labels] // 3
    sizes = _cluster_sizes(distances, largest[probes], _COPY_GAP)
    if np.mean(sizes > 1) >= _COPY_SHARE:
        usual = float(np.median(distances[sizes > 1, 1]))
        clusters = _clusters(points, largest, usual)
        if not _lie_on_a_grid(points, clusters):
            return Units(clusters[distinct], "near copies")
        return units._replace(doubt=Doubt.SETTINGS)
    has_twin = _cluster_sizes(distances, largest[probes], _REPLICATE_GAP) > 1
    if np.mean(has_twin & (labels[numbers[:, 1]] == labels[probes])) > _REPLICATE_SHARE:
        return units._replace(doubt=units.doubt or Doubt.CLUSTERS)
    return units


def sketch(features: Any) -> Floats:
    """The rows standardised, and folded into a few dimensions that nearly keep their distances."""
    width, random = features.shape[1], np.random.default_rng(0)
    factors = random.normal(size=width) if width > _DIMENSIONS else np.ones(width)
    places = np.arange(width), np.arange(width) % _DIMENSIONS
    if is_wide_sparse(features):
        return np.asarray(np.nan_to_num((features @ sparse.csr_array((factors, places))).toarray()))

    def offsets(origin: Floats) -> Iterator[Floats]:
        for rows in blocks_of(features):
            block = validation.as_numbers(take_rows(features, rows)) - origin
            yield np.where(np.isfinite(block), block, 0)

    with np.errstate(all="ignore"):  # the fit will say where an extreme value is
        origin = known_medians(validation.as_numbers(take_rows(features, slice(5))))
        sums = sum(np.array([b.sum(axis=0), np.einsum("ij,ij->j", b, b)]) for b in offsets(origin))
        mean, square = np.divide(sums, features.shape[0])
        spreads = np.sqrt(np.maximum(square - mean**2, 0))
        # Without this floor, standardising would blow up the noise on a nearly constant column.
        spreads += 1e-3 * np.quantile(spreads, 0.75) or 1e-300
        folding = sparse.csr_array((factors / spreads, places))
        points = np.vstack([block @ folding for block in offsets(origin + mean)])
    return np.asarray(np.nan_to_num(points).clip(-1e100, 1e100))


def _lie_on_a_grid(points: Floats, clusters: Indices) -> bool:
    """Whether the clusters are set points of coarse columns, which new rows will be near too.

    Each cluster's mean is rounded to the size of the noise, and then judged as an exact repeat is.
    """
    sizes = np.bincount(clusters)
    means = np.column_stack([np.bincount(clusters, column) / sizes for column in points.T])
    noise = np.linalg.norm(points - means[clusters], axis=1)[sizes[clusters] > 1]
    return repeats_are_natural(np.round(means / (10 * np.median(noise) or 1e-300)), sizes)


def _nearest(points: Floats, rows: Indices) -> tuple[Floats, Indices]:
    """The distances and the numbers of each row's nearest, itself first."""
    count, parts = min(_NEIGHBOURS, len(points)), []
    for block in row_blocks(len(rows), max(2**19 // len(points), 64)):
        squares = squared_euclidean(points[rows[block]], points)
        squares[np.arange(len(squares)), rows[block]] = -1
        numbers = np.argpartition(squares, count - 1, axis=1)[:, :count]
        squares = np.take_along_axis(squares, numbers, axis=1)
        parts.append((np.sort(squares), np.take_along_axis(numbers, squares.argsort(), axis=1)))
    squares, numbers = map(np.vstack, zip(*parts, strict=True))
    return np.sqrt(np.maximum(squares, 0)), numbers


def _cluster_sizes(distances: Floats, largest: Indices, gap: float) -> Indices:
    """Each row's cluster: how many neighbours, itself included, lie before the last wide gap."""
    sizes = np.arange(1, distances.shape[1])
    leaps = (distances[:, 1:] > gap * distances[:, :-1]) & (sizes <= largest[:, None])
    return np.asarray((leaps * sizes).max(axis=1, initial=1))


def _clusters(points: Floats, largest: Indices, usual: float) -> Indices:
    """A number for each row, which it shares with its near copies.

    A row is linked to its cluster, and also to any row at about the `usual` distance of near
    copies. Where rows are crowded no gap shows, and only the second rule finds the copies.
    """
    distances, numbers = _nearest(points, rows := np.arange(len(points)))
    sizes = _cluster_sizes(distances, largest, _COPY_GAP)
    is_linked = (np.arange(numbers.shape[1]) < sizes[:, None]) | (distances <= 3 * usual)
    ends = np.repeat(rows, is_linked.sum(axis=1)), numbers[is_linked]
    links = sparse.csr_array((np.ones(len(ends[0])), ends), (len(rows), len(rows)))
    return connected_components(links, directed=False)[1].astype(np.intp)
