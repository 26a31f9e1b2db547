"""Which new samples must not be answered, and why.

A model gives any row a class. An empty holder or an aborted scan is filled and scaled like the
rest, and may then look typical. So such faults are looked for first, in the prepared features.

What is a fault depends on the data: a plateau is a saturated detector in a spectrum, and a steady
load in an appliance's current. Each sample is therefore compared with the training rows.
"""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ksda._utils.arrays import Floats, Mask, Texts, blocks_of, is_dask, is_sparse
from ksda.core.representations.base import Block
from ksda.data.dataset import Dataset
from ksda.data.samples import are_samples, unpadded_length
from ksda.data.schema import Part, Schema
from ksda.data.steps import Context, dense
from ksda.data.steps.pictures import Pictures
from ksda.data.steps.recordings import Recordings

# Of the columns that the blankest training rows had filled, so many more may be blank. A curve's
# gaps come in runs that can hide a whole peak, whereas a table's columns stand in for each other.
_MOST_BLANK_IN_CURVE, _MOST_BLANK_IN_TABLE = 0.05, 0.5
_BRIDGED_READINGS = 2.5  # however short a curve is, two gaps are no fault
_FAINTEST = 0.2  # of the least range that is usual
# A plateau must be three times as long as those in training, and then this share and these readings
# longer, since a rounded peak has a few equal readings by chance.
_PLATEAU_FACTOR, _PLATEAU_SHARE, _PLATEAU_READINGS = 3, 0.01, 4
_FEWEST_TO_BE_FLAT = 16  # in fewer columns, equal values are no sign of a fault
_ODD_SHARE = 0.01  # of the training rows may be faulty themselves, and at least one
_CELLS_LOOKED_AT, _FEWEST_ROWS_LOOKED_AT = 2**20, 200
# A fault is the whole table's if it begins with so many faulty rows, or has so many among those
# that are read at once.
_FIRST_ROWS, _MOST_FAULTY_ROWS = 20, 1000


# Why a sample is not answered. Each text may quote its signs.
_INCOMPLETE = "It is incomplete: {0.blank:.0%} of its values are missing."
_FLAT = "It is flat: all its values are equal, as if nothing was measured."
_FAINT = "It has almost no signal, as if the holder was empty."
_CLIPPED = "It is saturated or stuck: {0.ceiling:.0%} of its readings stay at their highest value."
_CUT_OFF = "It is cut off or stuck: {0.floor:.0%} of its readings stay at their lowest value."


class Signs(NamedTuple):
    """What shows whether a block of a sample is sound. Each field has a value for each row."""

    blank: Floats  # the share of its columns that are blank, or hold an unknown category
    faintness: Floats  # minus the range of its readings, so that in every field more is worse
    ceiling: Floats  # the share of a channel's readings that equal its highest
    floor: Floats  # and its lowest

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")  # an infinity is reported elsewhere
    def of(cls, part: Part, features: Floats, given: Any, rows: slice) -> "Signs":
        """The `features` are those of these `rows` of the block that was `given`."""
        encoding, block = part.encoding, part.readings
        if isinstance(part.sampling, Recordings):  # its last view has no padding, which is flat
            block = part.sampling.views(encoding.n_features)[-1]
        n_known = np.count_nonzero(~np.isnan(features[:, : encoding.n_numeric]), axis=1)
        n_known += sum(encoding.category_numbers(features, n) >= 0 for n in encoding.categories)
        blank = 1 - n_known / (encoding.n_numeric + len(encoding.categories))
        if are_samples(given) and not isinstance(part.sampling, Pictures):
            blank = np.maximum(blank, [_share_of_gaps(sample) for sample in given[rows]])
        if block.size < _FEWEST_TO_BE_FLAT:
            return cls(blank, *np.full((3, len(features)), np.nan))
        length = block.shape[-1] if len(block.shape) < 3 else block.size
        channels = features[:, block.columns].reshape(len(features), -1, length)
        highest, lowest = np.fmax.reduce(channels, axis=2), np.fmin.reduce(channels, axis=2)
        ranges = highest - lowest
        # Averaging and interpolation leave equal readings a rounding error apart.
        error = 1e-9 * np.fmax(np.abs(highest), np.abs(lowest))
        ceiling = np.count_nonzero(channels >= (highest - error)[..., None], axis=2) / length
        floor = np.count_nonzero(channels <= (lowest + error)[..., None], axis=2) / length
        faintness = -np.fmax.reduce(np.where(ranges <= error, 0, ranges), axis=1)
        return cls(blank, faintness, ceiling.max(axis=1), floor.max(axis=1))


def _share_of_gaps(sample: Any) -> float:
    """A recording's features no longer show its gaps. Those at its end are only padding."""
    gaps = np.isnan(np.atleast_2d(np.asarray(sample, dtype=np.float64)))
    length = unpadded_length(gaps)
    return float(gaps[:, :length].mean()) if length else 1.0


def worst_signs(schema: Schema, features: Any, blocks: Mapping[str, Any]) -> Floats | None:
    """Blocks × the fields of `Signs`: the worst that is still usual among the training rows."""
    if is_dask(features) or is_sparse(features):
        return None
    count = max(_CELLS_LOOKED_AT // features.shape[1], _FEWEST_ROWS_LOOKED_AT)
    rows = slice(None, None, features.shape[0] // count + 1)
    some = _numbers(features, rows)
    signs = [
        Signs.of(part, some[:, schema.spans[name]], blocks.get(name), rows)
        for name, part in schema.parts.items()
    ]
    with warnings.catch_warnings(action="ignore"):  # a narrow table has only NaN for some signs
        usual, worst = np.nanquantile(signs, [0.5, 1 - _ODD_SHARE], axis=2, method="lower")
        # If the faintest rows are far below the middle one, the next may be as far below them.
        worst[:, 1] *= np.fmin(worst[:, 1] / usual[:, 1], 1)
    return np.asarray(worst)


def faults_in(
    schema: Schema, features: Any, blocks: Mapping[str, Any], *, may_lack_blocks: bool
) -> Texts:
    """For each row of prepared features, why it must not be answered, or else ""."""
    problems = np.full(features.shape[0], "", dtype=object)
    if is_sparse(features):  # it has no gaps, and its rows are mostly zeros by nature
        return problems
    is_smooth = schema.completion.interpolates and not schema.has_blocks
    for rows in blocks_of(features):
        some, own, is_empty = _numbers(features, rows), problems[rows], np.array(True)
        own[np.isinf(some).any(axis=1)] = "It holds an infinite value."
        for number, (name, part) in enumerate(schema.parts.items()):
            # A model of an earlier release does not know what was usual.
            usual, given = Signs(*np.full(len(Signs._fields), np.nan)), None
            if schema.worst is not None:
                usual, given = Signs(*schema.worst[number]), blocks.get(name)
            signs = Signs.of(part, some[:, schema.spans[name]], given, rows)
            is_open = (signs.blank < 1) | (not may_lack_blocks)
            for reason, is_faulty in _faults(part.readings, is_smooth, signs, usual).items():
                for row in np.flatnonzero(is_faulty & is_open & (own == "")):
                    text = reason.format(Signs(*(sign[row] for sign in signs)))
                    own[row] = f"{name}: {text}" if name else text
            is_empty = is_empty & (signs.blank == 1)
        own[is_empty] = "It is empty: it has no value that the model can use."
    return problems


def _faults(block: Block, is_smooth: bool, signs: Signs, usual: Signs) -> dict[str, Mask]:
    """By each fault's reason, the plainest first, the rows that have it."""
    # Spectra have the same faults if the model happens to take them as a table.
    is_curve = block.structure == "curve" or block.axis is not None or is_smooth
    is_curve = is_curve and block.structure != "image" and block.size >= _FEWEST_TO_BE_FLAT
    more, usual_blank = _MOST_BLANK_IN_TABLE, usual.blank
    if is_curve:
        more = max(_MOST_BLANK_IN_CURVE, _BRIDGED_READINGS / block.size)
        usual_blank = np.nan_to_num(usual.blank)
    faults = {_INCOMPLETE: signs.blank > usual_blank * (1 - more) + more}
    is_signal = is_curve or block.structure == "image"
    if usual.faintness < 0 or (is_signal and np.isnan(usual.faintness)):
        faults[_FLAT] = signs.faintness == 0
    if is_curve:
        margin = _PLATEAU_SHARE + _PLATEAU_READINGS / block.shape[-1]
        faults[_FAINT] = signs.faintness > _FAINTEST * usual.faintness
        faults[_CLIPPED] = signs.ceiling > _PLATEAU_FACTOR * usual.ceiling + margin
        faults[_CUT_OFF] = signs.floor > _PLATEAU_FACTOR * usual.floor + margin
    return faults


def _numbers(features: Any, rows: slice) -> Floats:
    return dense(features, rows).astype(np.float64, copy=False)


# --- Samples that the model's steps refuse ---


def refusals(schema: Schema, data: Dataset) -> Iterator[tuple[int, str]]:
    """The place of each sample that cannot be prepared, and the error that it gives.

    A step stops at the first sample that it cannot take. Halving the rows finds the others in a few
    tries, whichever step it is, and the steps need know nothing of it.
    """
    waiting, count = [np.arange(data.n_rows)], 0
    while waiting:
        rows = waiting.pop()
        try:
            with warnings.catch_warnings(action="ignore"):
                schema.features(data.take(rows).blocks, Context(first_row=int(rows[0])))
        except ValueError as error:
            if len(rows) > 1:
                waiting += np.array_split(rows, 2)[::-1]
                continue
            count += 1
            # A column that is absent, or in another unit, is no fault of each single row.
            is_in_every_row = count == rows[0] + 1 >= min(data.n_rows, _FIRST_ROWS)
            if data.tables and (is_in_every_row or count >= _MOST_FAULTY_ROWS):
                raise
            yield int(rows[0]), str(error)
