"""Rows that would vouch for each other across folds, though no groups say so."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from ksda._utils.arrays import Floats, Indices, column_blocks
from ksda._utils.scratch import MOST_BYTES_IN_MEMORY
from ksda.data.folds import find_copies, row_ranks
from ksda.evaluation.cohort import Cohort
from ksda.representations.readings import readings_among

_DIMENSIONS = 64  # a random projection to so many keeps distances to within about a quarter
_NEIGHBOURS, _PROBES, _MOST_ROWS_LINKED = 50, 300, 50_000
# A row's nearest few are near copies if the next row is this many times further away. Chance does
# that to 1 row in 30 on a single column, and to 1 in 900 on two; so a tenth of the rows must.
_COPY_GAP, _COPY_SHARE = 30.0, 0.1
# Replicates with real noise are only suspected, since a class can have small clusters by nature.
_REPLICATE_GAP, _REPLICATE_SHARE = 3.0, 0.6
_SUBJECT = re.compile(
    r"(subject|patient|participant|donor|animal|mouse|specimen|sample)([ _.-]?(no|nr|number)\.?)?",
    re.I,
)
_BATCH = re.compile("group|batch|lot|plate|run", re.I)
_LEVELS_OF_A_SUBJECT, _MOST_DISTINCT = 10, 0.7
_ADVICE = "the figures cannot be trusted: name each row's sample in --groups (groups= in Python)."


def find_units(cohort: Cohort) -> tuple[Indices | None, str, list[str]]:
    """The rows that must leave together, or None; what they are; and any doubts that remain."""
    features, labels = cohort.table.features, cohort.labels
    if cohort.groups is not None:
        return np.unique(cohort.groups, return_inverse=True)[1], "groups", []
    cautions = list(_subject_columns(cohort))
    if 8 * features.size > MOST_BYTES_IN_MEMORY:
        return None, "", cautions
    points = _points(features)
    exact = points if sparse.issparse(features) else np.asarray(features, dtype=np.float64)
    ranks = row_ranks(exact)
    units = find_copies(exact, ranks)
    _, first, distinct, counts = np.unique(ranks, True, True, True)
    if units is None and (share := np.mean(counts[distinct] > 1)) > 0.5:
        cautions.append(
            f"{share:.0%} of the rows equal another row. The columns take so few values that new "
            f"rows should repeat them too. But if these are one sample's repeats, {_ADVICE}"
        )

    search = _Neighbours(points[first], labels[first])
    probes = np.arange(0, len(first), len(first) // _PROBES + 1)
    found = search.around(probes)
    if np.mean(search.cluster_sizes(probes, found[0], _COPY_GAP) > 1) >= _COPY_SHARE:
        if len(first) <= _MOST_ROWS_LINKED:
            return search.clusters()[distinct], "near copies", cautions
        cautions.append(f"Many rows are near copies, too many to pair up. So {_ADVICE}")
    elif not cautions and len(first) > 2:
        has_twin = search.cluster_sizes(probes, found[0], _REPLICATE_GAP) > 1
        if (
            np.mean(has_twin & (labels[first][found[1][:, 1]] == labels[first][probes]))
            > _REPLICATE_SHARE
        ):
            cautions.append(
                f"Most rows lie in small, tight clusters. If those are replicates, {_ADVICE}"
            )
    return units, "" if units is None else "copies", cautions


def _points(features: Any) -> Floats:
    """Standardised rows, in few dimensions."""
    random, width = np.random.default_rng(0), features.shape[1]
    if not isinstance(features, np.ndarray):
        places = (np.arange(width), random.integers(_DIMENSIONS, size=width))
        sketch = sparse.csr_array((random.normal(size=width), places), (width, _DIMENSIONS))
        return np.asarray(np.nan_to_num((features @ sketch).toarray()))
    blocks = (features[:, block] for block in column_blocks(features))
    # The fit will say where an infinity is.
    parts = [pd.DataFrame(np.where(np.isinf(each), np.nan, each), dtype=float) for each in blocks]
    spreads = [part.std().fillna(0) for part in parts]
    # Jitter on a column that is otherwise constant must stay small.
    floor = 1e-3 * np.quantile(np.concatenate(spreads), 0.75) or 1e-300
    scaled = (
        ((part - part.mean()) / (spread + floor)).fillna(0).to_numpy()
        for part, spread in zip(parts, spreads, strict=True)
    )
    if width <= _DIMENSIONS:
        return np.hstack(list(scaled))
    return np.asarray(sum(z @ random.normal(size=(z.shape[1], _DIMENSIONS)) for z in scaled))


class _Neighbours:
    def __init__(self, points: Floats, labels: Indices) -> None:
        self._points = points
        self._index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(points))).fit(points)
        # A larger cluster is no sample's copies, but the class itself or a subclass.
        self._largest = np.bincount(labels)[labels] // 3

    def around(self, rows: Indices) -> tuple[Floats, Indices]:
        """The distances and numbers of each row's nearest, itself first."""
        distances, numbers = self._index.kneighbors(self._points[rows])
        return distances, numbers

    def cluster_sizes(self, rows: Indices, distances: Floats, gap: float) -> Indices:
        """How many rows lie before the last leap in distance, the row itself included."""
        sizes = np.arange(1, distances.shape[1])
        leaps = (distances[:, 1:] > gap * distances[:, :-1]) & (sizes <= self._largest[rows, None])
        return np.asarray((leaps * sizes).max(axis=1, initial=1))

    def clusters(self) -> Indices:
        rows = np.arange(len(self._points))
        distances, numbers = self.around(rows)
        sizes = self.cluster_sizes(rows, distances, _COPY_GAP)
        ends = (np.repeat(rows, sizes), numbers[np.arange(numbers.shape[1]) < sizes[:, None]])
        links = sparse.csr_array((np.ones(sizes.sum()), ends), (len(rows), len(rows)))
        return connected_components(links, directed=False)[1].astype(np.intp)


def _subject_columns(cohort: Cohort) -> Iterator[str]:
    """IDs that repeat, and columns that name a subject but were taken as features."""
    suspects = [name for name, ids in cohort.ids.items() if _repeats(ids[ids != ""])]
    encoder = cohort.table.encoder
    numeric = encoder.names[: encoder.n_numeric]
    readings = readings_among(numeric)
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :]}
    doubtful |= {n for n, known in encoder.categories.items() if len(known) >= _LEVELS_OF_A_SUBJECT}
    for place, name in enumerate(cohort.columns):
        is_named = _SUBJECT.fullmatch(name) is not None
        if is_named or name in doubtful or _BATCH.fullmatch(name):
            codes = row_ranks(cohort.features_of([place]))
            n_values = len(np.unique(codes))
            lies_in_classes = len(set(zip(codes, cohort.labels, strict=True))) == n_values
            fewest = max(_LEVELS_OF_A_SUBJECT, 2 * len(cohort.classes))
            is_many = fewest <= n_values <= _MOST_DISTINCT * len(codes)
            if _repeats(codes) and (is_named or (lies_in_classes and is_many)):
                suspects.append(name)
    for name in suspects:
        yield (
            f"The column {name!r} repeats its values. If it names a subject, rows of one subject "
            f"vouch for each other and the figures are too high: give --groups {name!r} "
            "(groups= in Python)."
        )


def _repeats(values: Any) -> bool:
    return 1 < len(set(values.tolist())) < len(values)
