"""The design of a study: its subjects and batches, and which rows may be compared with which.

Rows that give each other away, as those of one subject do, must be held out together. And rows of
different batches differ anyway, so only those of one batch show how the classes differ.
"""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats.contingency import crosstab

from ksda._utils import arrays, validation
from ksda._utils.arrays import Floats, Indices, Mask, blocks_of
from ksda._utils.workers import in_parallel, streamed
from ksda.core.distances import squared_euclidean
from ksda.core.rows import repeats_are_natural, row_keys
from ksda.data import sets
from ksda.data.steps import dense, is_wide_sparse

NONE = "none"  # as --groups or --batch, it turns off the search for them
MOST_ROWS_LINKED = 50_000  # pairing up near copies compares every row with every other
_DIMENSIONS = 64  # a random projection to so many keeps distances to within about a quarter
_NEIGHBOURS, _PROBES = 50, 128
# A row's nearest few are its near copies if the next row is 30 times further away. By chance, that
# is true of 1 row in 30 if there is one column, and of 1 in 900 if there are two. So near copies
# are believed only if at least a tenth of the rows have them.
_COPY_GAP, _COPY_SHARE = 30.0, 0.1
# Replicates with real noise show a smaller gap. A class can have small clusters by nature, so a
# plain fit leaves them be. A study takes the stricter view, and holds them out together.
_REPLICATE_GAP, _REPLICATE_SHARE = 3.0, 0.6


class Doubt(StrEnum):
    """Why rows may be replicates, though they are not held out together."""

    REPEATS = auto()  # most rows equal another, as they also would by chance
    SETTINGS = auto()  # they lie in tight clusters, but on a grid
    CLUSTERS = auto()  # they lie in small clusters, but not as tight as copies


class Units(NamedTuple):
    """The rows of a unit share a number. There is a `doubt` if some may have been missed."""

    numbers: Indices
    kind: str  # "groups", "copies", "near copies", "replicates", or "" if each row is a unit
    doubt: Doubt | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """Which of a data set's rows belong together. Folds, tuning, intervals and tests all follow it.

    `subjects` and `batches` hold each row's, if those were given or found, and `column` and
    `batch_column` say where they came from. Finding the `units` takes the features, so they are
    None until they are first needed. They are then kept, since a few of the rows might no longer
    show them.
    """

    subjects: Any = None
    column: str | None = None
    units: Units | None = None
    batches: Any = None
    batch_column: str | None = None
    # Whether the classes are compared only within batches. Otherwise those are held out whole.
    is_within: bool = False
    # Then this has the size of each row's class in the whole study, before any batch was left out.
    class_sizes: Indices | None = None
    is_paired: bool = False  # whether each subject's mean has been taken out of its rows
    # For a model with a cut-off: the positive class, and the share of it that is to be found.
    aim: tuple[Any, float] | None = None
    may_group: bool = True  # false if the user has said that no rows belong together

    def take(self, rows: Indices | Mask) -> Self:
        by_row = {name: vars(self)[name] for name in ("subjects", "batches", "class_sizes")}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        units = self.units and self.units._replace(numbers=self.units.numbers[rows])
        return replace(self, units=units, **taken)

    def weights(self, labels: Indices) -> Floats:
        """How much each row counts. The mean is 1, and so is every weight unless `is_within`.

        Within batches, they give each batch the study's mix of the classes that it holds. The batch
        then says nothing about the class. A batch weighs what it is worth as evidence: all its rows
        if it has that mix already, and little if one of its classes has only a row or two.
        """
        if self.batches is None or self.class_sizes is None:
            return np.ones(len(labels))
        batches, labels = sets.as_codes(self.batches), sets.as_codes(labels)
        counts = crosstab(batches, labels).count
        mixes = (counts > 0) * np.bincount(labels, self.class_sizes) / counts.sum(axis=0)
        mixes = mixes / mixes.sum(axis=1, keepdims=True)
        worths = 1 / np.sum(mixes**2 / counts.clip(1), axis=1, keepdims=True)
        weights = (worths * mixes / counts.clip(1))[batches, labels]
        return np.asarray(weights / weights.mean())

    def as_found(self) -> Self:
        """Without the batches that `ksda.read` gives as the groups if it has found no subjects."""
        if self.batches is not None and np.array_equal(self.subjects, self.batches):
            return replace(self, subjects=None, column=None)
        return self if self.subjects is None else replace(self, subjects=np.asarray(self.subjects))

    @property
    def batch_numbers(self) -> Indices | None:
        return None if self.batches is None else sets.as_codes(self.batches)

    @property
    def holds_batches_out(self) -> bool:
        return self.batches is not None and not self.is_within


class Groups(np.ndarray[Any, Any]):
    """The `groups` that `ksda.read` gives: the subjects, or else the batches.

    One column cannot hold both, so the array remembers its design. A study that is given only X, y
    and these groups is then the study of the file. A part of the array is just an array again.
    """

    design: Design | None = None

    @classmethod
    def of(cls, design: Design) -> Self:
        values = design.batches if design.subjects is None else design.subjects
        groups = np.asarray(values).view(cls)
        groups.design = design
        return groups

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else np.asarray(result)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Exchange(NamedTuple):
    """What could swap labels if the classes did not differ. Every test here rests on that.

    The rows of a `cell` are one observation: a unit's rows of one class. `strata` and `labels` have
    an entry for each cell, and only the cells of one stratum can swap.
    """

    cells: Indices
    strata: Indices
    labels: Indices

    @classmethod
    def of(cls, labels: Indices, units: Indices, batches: Indices | None) -> Self:
        """A cell is compared within its subject if it can be, or else within its batch.

        A batch of one class offers no comparison, so all its rows are one cell, among those of the
        other such batches.
        """
        _, first, cells = np.unique(sets.combined(units, labels), True, True)
        units, labels, places = units[first], labels[first], np.zeros(len(first), np.intp)
        if batches is not None:  # a cell whose rows lie in several batches belongs to that set
            places = sets.as_codes(_marks_of_sets(cells, batches))
        subjects = sets.combined(units, places)
        # The numbers of subjects are moved past those of the batches, and −1 is the last stratum.
        strata = np.where(sets.are_mixed(subjects, labels), places.max() + 1 + subjects, places)
        is_alone = ~sets.are_mixed(strata, labels)
        merged = np.where(is_alone, -1 - strata, np.arange(len(strata)))
        _, first, numbers = np.unique(merged, True, True)
        return cls(
            numbers[cells], sets.as_codes(np.where(is_alone, -1, strata)[first]), labels[first]
        )

    def shuffled(self, random: np.random.Generator) -> Indices:
        """A label for each row."""
        return np.asarray(sets.shuffled_within(self.labels, self.strata, random)[self.cells])


def _marks_of_sets(cells: Indices, batches: Indices) -> Indices:
    """A number for each cell, which is the same for cells that lie in the same batches."""
    cells, batches = np.unique(np.c_[cells, batches], axis=0).T
    # Sums of large random numbers are equal only if they have the same terms.
    terms = np.random.default_rng(0).integers(2**40, size=batches.max() + 1)
    return np.asarray(np.add.reduceat(terms[batches], sets.first_rows(cells)))


# --- Copies and replicates, which no column names ---


def can_link(features: Any) -> bool:
    """Whether the rows are few enough to be searched for near copies."""
    return bool(
        features.shape[0] <= MOST_ROWS_LINKED and 8 * features.size <= arrays.MOST_BYTES_IN_MEMORY
    )


def find_units(features: Any, labels: Indices, groups: NDArray[Any] | None) -> Units:
    """The user's groups if there are any, or else the copies and near copies of each row."""
    if groups is not None:
        return Units(validation.encode("groups", groups)[1], "groups")
    matrix = sketch(features) if is_wide_sparse(features) else features
    blocks = (dense(matrix, rows) for rows in blocks_of(matrix))
    keys = np.concatenate(list(map(row_keys, blocks)))
    _, first, distinct, counts = np.unique(keys, True, True, True)

    units = Units(np.arange(len(keys)), "")
    if len(first) < len(keys):
        if not repeats_are_natural(dense(matrix, first[:2000]), counts):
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
        clusters = _clusters(points, largest, _COPY_GAP, 3 * usual)
        if not _lie_on_a_grid(points, clusters):
            return Units(clusters[distinct], "near copies")
        return units._replace(doubt=Doubt.SETTINGS)
    has_twin = _cluster_sizes(distances, largest[probes], _REPLICATE_GAP) > 1
    if np.mean(has_twin & (labels[numbers[:, 1]] == labels[probes])) > _REPLICATE_SHARE:
        return units._replace(doubt=units.doubt or Doubt.CLUSTERS)
    return units


def has_too_many_to_link(features: Any, labels: Indices) -> bool:
    """Whether a table that was too long to be searched for near copies shows some in a part.

    A random sample would seldom hold both a row and its copy. So the rows are sorted along one
    direction, which puts copies side by side, and the first are taken.
    """
    if can_link(features) or 8 * features.size > arrays.MOST_BYTES_IN_MEMORY:
        return False
    rows = np.argsort(sketch(features).sum(axis=1))[: MOST_ROWS_LINKED // 10]
    return find_units(features[rows], labels[rows], None).kind == "near copies"


def find_replicates(features: Any, labels: Indices) -> Units:
    """The small, tight clusters that `find_units` only has a doubt about."""
    largest = np.bincount(labels)[labels] // 3
    points = sketch(features)
    usual = float(np.median(_nearest(points, np.arange(min(_PROBES, len(points))))[0][:, 1]))
    return Units(_clusters(points, largest, _REPLICATE_GAP, 1.5 * usual), "replicates")


def sketch(features: Any) -> Floats:
    """The rows standardised, and folded into a few dimensions that nearly keep their distances."""
    width, random = features.shape[1], np.random.default_rng(0)
    factors = random.normal(size=width) if width > _DIMENSIONS else np.ones(width)
    places = np.arange(width), np.arange(width) % _DIMENSIONS
    if is_wide_sparse(features):
        return np.asarray(np.nan_to_num((features @ sparse.csr_array((factors, places))).toarray()))

    def offsets(origin: Floats, rows: slice) -> Floats:
        block = dense(features, rows) - origin
        return np.where(np.isfinite(block), block, 0)

    def moments(rows: slice) -> Floats:
        block = offsets(origin, rows)
        return np.array([block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

    blocks = arrays.row_blocks(features.shape[0], min(2**21 // width, 2048))
    with np.errstate(all="ignore"):  # the fit will say where an extreme value is
        origin = arrays.known_medians(dense(features, slice(5)))
        mean, square = np.divide(sum(streamed(moments, blocks)), features.shape[0])
        spreads = np.sqrt(np.maximum(square - mean**2, 0))
        # Without this floor, standardising would blow up the noise on a nearly constant column.
        spreads += 1e-3 * np.quantile(spreads, 0.75) or 1e-300
        folding = sparse.csr_array((factors / spreads, places))
        parts = streamed(lambda rows: offsets(origin + mean, rows) @ folding, blocks)
        return np.vstack([np.nan_to_num(part).clip(-1e100, 1e100) for part in parts])


def _lie_on_a_grid(points: Floats, clusters: Indices) -> bool:
    """Whether the clusters are set points of coarse columns, which new rows will be near too.

    Each cluster's mean is rounded to the size of the noise, and then judged as an exact repeat is.
    """
    sizes = np.bincount(clusters)
    means = sets.adding_up(clusters) @ points / sizes[:, None]
    noise = np.linalg.norm(points - means[clusters], axis=1)[sizes[clusters] > 1]
    return repeats_are_natural(np.round(means / (10 * np.median(noise) or 1e-300)), sizes)


def _nearest(points: Floats, rows: Indices) -> tuple[Floats, Indices]:
    """The distances and the numbers of each row's nearest, itself first."""
    count = min(_NEIGHBOURS, len(points))

    def of_block(block: slice) -> tuple[Floats, Indices]:
        squares = squared_euclidean(points[rows[block]], points)
        squares[np.arange(len(squares)), rows[block]] = -1
        numbers = np.argpartition(squares, count - 1, axis=1)[:, :count]
        squares = np.take_along_axis(squares, numbers, axis=1)
        return np.sort(squares), np.take_along_axis(numbers, squares.argsort(), axis=1)

    parts = in_parallel(of_block, arrays.row_blocks(len(rows), max(2**19 // len(points), 64)))
    squares, numbers = map(np.vstack, zip(*parts, strict=True))
    return np.sqrt(np.maximum(squares, 0)), numbers


def _cluster_sizes(distances: Floats, largest: Indices, gap: float) -> Indices:
    """Each row's cluster: how many neighbours, itself included, lie before the last wide gap."""
    sizes = np.arange(1, distances.shape[1])
    leaps = (distances[:, 1:] > gap * distances[:, :-1]) & (sizes <= largest[:, None])
    return np.asarray((leaps * sizes).max(axis=1, initial=1))


def _clusters(points: Floats, largest: Indices, gap: float, reach: float) -> Indices:
    """A number for each row, which it shares with its near copies.

    A row is linked to its cluster, and also to any row within the usual `reach` of near
    copies. Where rows are crowded no gap shows, and only the second rule finds the copies.
    """
    distances, numbers = _nearest(points, rows := np.arange(len(points)))
    sizes = _cluster_sizes(distances, largest, gap)
    is_linked = (np.arange(numbers.shape[1]) < sizes[:, None]) | (distances <= reach)
    return sets.linked(np.repeat(rows, is_linked.sum(axis=1)), numbers[is_linked])
