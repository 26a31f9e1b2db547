"""The rows' totals. Sequencing a sample twice as deep, or loading twice as much, doubles them.

If they differ between the classes, those separate for no reason of biology.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import binom, kruskal, rankdata

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, indicators, is_sparse
from ksda.auto.structure import find_structures
from ksda.data.dataset import COVARIATES
from ksda.data.design import NONE
from ksda.data.notes import Note
from ksda.data.prepared import Prepared
from ksda.data.sets import FALSE_ALARMS, independent_rows
from ksda.data.steps import Context
from ksda.study.columns import numeric_features, with_features
from ksda.study.markers import rank_tests

_ROWS_LOOKED_AT = 50
_FEWEST_COLUMNS, _MANY_COLUMNS = 20, 50
_SKEW = 1.1  # the least ratio of mean to median. Logarithms and scores are more even than that.
_LARGE = 100
# Of the columns that differ more than they would in half of all shuffles, this share must rise with
# the totals. By chance half do, so it must also be beyond luck.
_CLEAR, _SHARE_RISING, _LUCK = 0.5, 0.6, 0.001
# Counts are thinned if the totals alone rank some class with this AUC. Thinning throws reads away,
# so it is spared where the depths mostly overlap.
_TELLING_DEPTH = 0.7
_SHALLOW = 0.02  # the quantile of the totals that the counts are thinned to


def measurements(data: Prepared) -> list[Indices]:
    """For each block of measurements, the places of its numbers among the features."""
    schema = data.schema
    return [
        schema.spans[name].start + np.arange(part.encoding.n_numeric)
        for name, part in schema.parts.items()
        if name != COVARIATES
    ]


def are_amounts(data: Prepared, places: Indices) -> bool:
    """Whether these features are a table of counts or intensities, all of one kind."""
    rows = _some_rows(data)
    values = rows[:, places]
    positive = values[values > 0]
    if len(places) < _FEWEST_COLUMNS or not positive.size or (values < 0).any():
        return False
    middle = np.median(positive)
    # A few dozen small fractions are more likely to be measurements in mixed units.
    is_one_kind = len(places) >= _MANY_COLUMNS or middle >= _LARGE or not (positive % 1).any()
    if not (is_one_kind and positive.mean() > _SKEW * middle and positive.max() > 10):
        return False
    # The brightness of a curve or an image is a measurement.
    readings = next(each for each in data.schema.candidate_blocks() if each.start >= places[0])
    if readings.structure == "table":  # it may only have been asked to be treated as one
        readings = replace(readings, structure="auto")
    return len(find_structures(np.nan_to_num(rows), readings)) == 1


def _totals(features: Any, places: Indices) -> Floats:
    if is_sparse(features):
        return np.asarray(features[:, places].sum(axis=1)).ravel()
    return np.concatenate([np.nansum(features[rows][:, places], 1) for rows in blocks_of(features)])


def to_normalise(data: Prepared, asked: str | None) -> tuple[Prepared, str | None]:
    """The rows, thinned if need be, and how to normalise them. Unless `asked`, the data tell."""
    if asked is None and _totals_go_with_the_class(data):
        data, asked = data.redesigned(Note("totals")), "total"
    # The depths of a subject's samples differ by chance, and would swamp its changes.
    elif asked is None and data.design.is_paired and _counts(data):
        data, asked = data.redesigned(Note("paired counts")), "total"
    return (data, None) if asked in (None, NONE) else (_thinned(data), asked)


def _counts(data: Prepared) -> list[Indices]:
    """The places of each block of amounts that are whole numbers."""
    blocks = [places for places in measurements(data) if are_amounts(data, places)]
    return [places for places in blocks if not np.nan_to_num(_some_rows(data)[:, places] % 1).any()]


def _some_rows(data: Prepared) -> Floats:
    return validation.as_numbers(data.features[:: data.n_rows // _ROWS_LOOKED_AT + 1])


def _totals_go_with_the_class(data: Prepared) -> bool:
    if any(part.steps for part in data.schema.parts.values()):
        return False
    blocks = [places for places in measurements(data) if are_amounts(data, places)]
    return any(_raises_a_class(data, places, FALSE_ALARMS / len(blocks)) for places in blocks)


def _raises_a_class(data: Prepared, places: Indices, level: float) -> bool:
    labels, totals = data.labels, _totals(data.features, places)
    by_class = pd.Series(totals).groupby(labels).median().to_numpy()
    if not 0 < 1.01 * by_class.min() < by_class.max():  # as when they are shares already
        return False
    rows = independent_rows(labels, data.units.numbers)
    if kruskal(*(totals[rows][labels[rows] == label] for label in np.unique(labels)))[1] > level:
        return False
    # A few abundant markers can raise a class's totals too, but they leave the other columns level.
    ends = [by_class.argmax(), by_class.argmin()]
    tests = rank_tests(data.features_alone().take(np.flatnonzero(np.isin(labels, ends))))
    is_judged = np.isin(numeric_features(data.schema), places) & (tests["p_value"] < _CLEAR)
    rises = tests["highest_in"][is_judged] == data.classes[ends[0]]
    is_luck = binom.sf(rises.sum() - 1, len(rises), 0.5) > _LUCK
    return bool(not is_luck and rises.mean() > _SHARE_RISING)


def _thinned(data: Prepared) -> Prepared:
    """With reads dropped at random, until the rows are about as deep as the shallowest.

    Shares alone would still show the depth, since a deeper row has fewer zeros and less noise.
    """
    random, members = np.random.default_rng(0), indicators(data.labels, len(data.classes))
    for places in _counts(data):
        totals, sizes = _totals(data.features, places), members.sum(axis=0)
        areas = (rankdata(totals) @ members / sizes - (sizes + 1) / 2) / (len(totals) - sizes)
        if np.abs(areas - 0.5).max() < _TELLING_DEPTH - 0.5:
            continue
        depth = np.quantile(totals[totals > 0], _SHALLOW)
        chances, features = depth / totals.clip(depth), data.features.astype(np.float64)
        if is_sparse(features):
            chances = np.repeat(chances, np.diff(features.indptr))
            features.data[:] = random.binomial(features.data.astype(np.int64), chances)
        else:
            counts = features[:, places]
            kept = random.binomial(np.nan_to_num(counts).clip(0).astype(np.int64), chances[:, None])
            features[:, places] = np.where(np.isnan(counts), np.nan, kept)
        data = with_features(data, features, places).redesigned(Note("thinned", round(depth)))
    return data


def normalised(counts: Prepared, target: Prepared) -> Prepared:
    """These counts, after the steps of `target`, which is the same data set with its totals out."""
    parts, spans = target.schema.parts, target.schema.spans
    notes = [*target.notes, *(note for note in counts.notes if note not in target.notes)]
    target = replace(target, design=counts.design, notes=notes)
    if not counts.has_note("thinned"):
        return target
    with warnings.catch_warnings(action="ignore"):  # preparing the target has given them
        blocks = [parts[n].after_encoding(counts.features[:, spans[n]], Context()) for n in parts]
    return replace(target, features=blocks[0] if len(blocks) == 1 else np.hstack(blocks))


def with_equal_totals(data: Prepared) -> Prepared:
    """Each row is scaled to the mean total, so that the numbers keep their usual size."""
    for places in measurements(data):
        totals = _totals(data.features, places)
        factors = totals.mean() / np.where(totals > 0, totals, np.inf)
        features: Any
        if is_sparse(data.features):
            features = sparse.csr_array(sparse.diags_array(factors) @ data.features)
        else:
            features = np.array(data.features, dtype=np.float64)
            features[:, places] *= factors[:, None]
        data = with_features(data, features, places)
    return data.redesigned(Note("equal totals"))
