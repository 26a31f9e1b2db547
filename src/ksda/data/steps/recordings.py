"""Recordings of any length as rows of one length.

Which view of a recording tells the classes apart cannot be known in advance. A gesture is the same
at any speed, but an appliance's current is not. So each view is a block with members of its own.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Shape, is_dask, is_sparse, known_medians, new_matrix
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names, time_name
from ksda.data.notes import Note
from ksda.data.samples import Samples, are_samples, kind_of
from ksda.data.steps.base import Columns, Context, Sampling, Wishes
from ksda.data.steps.filling import Bridging
from ksda.data.steps.signals import (
    MEL_BANDS,
    Timing,
    as_traces,
    mel_bands,
    power_spectra,
    resized,
    spread,
    unpadded_length,
)

_LEAST_READINGS = 8  # a curve's filters need that many
_MOST_READINGS = 2048  # of a channel. Longer recordings are averaged down to that.
_LONGEST_SPAN = 4  # times the length that most recordings are within. One outlier is cut off there.
# Recordings this long are taken for waves, such as a sound or a vibration, if most of their
# variance is lost when they are averaged down to the readings of a loudness curve.
_SHORTEST_WAVE, _LOUDNESS_READINGS = 1000, 128
_USUAL_RATE = 8000.0  # for the mel bands of a wave whose rate is not known
_FRAME_SECONDS, _FRAMES = 0.032, (32, 96)  # speech is steady for so long; the least and the most
_SHORTEST_FRAME = 128  # readings. A shorter one has too few frequencies for the bands.
# Gaps are padding if at least 2% of some row is a run of gaps at its end, and the gaps elsewhere
# are at most a quarter as many as those in such runs.
_LEAST_PADDING, _MOST_OTHER_GAPS = 0.02, 0.25
_QUIETEST = 1e-6  # of the usual power. It keeps the logarithm of silence finite.


@dataclass(frozen=True, eq=False)
class Recordings(Sampling):
    """The columns have this `shape`, and cover the first `span` readings of a recording.

    | Recordings     | The columns hold          | The added features hold                   |
    |----------------|---------------------------|-------------------------------------------|
    | of one length  | the readings              | nothing                                   |
    | of any length  | the readings, padded      | the readings stretched; the length        |
    | that are waves | their loudness, padded    | their log-mel picture, stretched; length  |

    A recording is padded with its last reading, which beats zeros and needs no origin; a wave with
    silence. `levels` holds each channel's usual value, for a channel that is all gaps. A wave has
    the length of a `frame` of its picture, and a `floor` that is added to its power.
    """

    timing: Timing
    shape: Shape
    span: int
    usual_length: int
    levels: Floats
    n_stretched: int = 0  # readings or frames
    frame: int = 0
    floor: float = 0.0
    start: int = 0  # the columns' place among the features

    @classmethod
    def fit(cls, rows: Any, columns: Columns, wishes: Wishes, context: Context) -> Self | None:
        """For samples that are no images, and for a matrix whose rows are padded with gaps."""
        if are_samples(rows):
            return None if kind_of(rows) == "image" else cls.of(rows)
        readings = columns.readings
        is_free = not (context.block or wishes.normalize or wishes.embedding)
        n_padded = _count_padded(rows, readings) if is_free else 0
        if not n_padded:
            return None
        # Time starts at about 0. A spectrum that ends early lacks wavelengths, and is no shorter.
        axis = columns.find_axis(readings).axis
        if axis is not None and not 0 <= axis[0] <= max(1, axis[1] - axis[0]):
            return None
        X = validation.as_numbers(rows)
        if readings.structure != "curve" and len(readings.shape) == 1:
            if Bridging.for_rows(X, readings.columns) is None:  # the rows are not smooth
                return None
            context.notes.append(Note("padding", n_padded))
        return cls.of(
            list(X[:, readings.columns].reshape(len(X), -1, readings.shape[-1])), readings
        )

    @classmethod
    def of(cls, samples: Sequence[Any] | Samples, columns: Block | None = None) -> Self:
        """If the samples are the padded `columns` of a matrix, those keep their number."""
        timing = Timing.of(traces := as_traces(samples))
        recordings = list(map(timing, traces))
        lengths = np.array([values.shape[1] for values in recordings])
        if lengths.max() < _LEAST_READINGS:
            raise ValueError(
                f"The samples have {lengths.min()} to {lengths.max()} values each. A table needs "
                f"rows of one length, and recordings need at least {_LEAST_READINGS} readings."
            )
        usual = int(np.median(lengths))
        span = int(min(lengths.max(), _LONGEST_SPAN * np.quantile(lengths, 0.9)))
        is_equal = lengths.min() == lengths.max() and columns is None
        is_wave = timing.is_sound or (not is_equal and _are_waves(recordings, usual))
        width = min(span, _LOUDNESS_READINGS if is_wave else span if is_equal else _MOST_READINGS)
        shape = (timing.n_channels, max(width, _LEAST_READINGS))[timing.n_channels == 1 :]
        means = np.array([values.mean(axis=1) for values in recordings])
        fitted = cls(timing, shape, span, usual, known_medians(means))
        if columns is not None:
            fitted = replace(fitted, shape=columns.shape, span=columns.shape[-1])
            fitted = replace(fitted, start=columns.start)
        if is_wave:
            frame = 2 ** round(math.log2(min(_FRAME_SECONDS * fitted._rate, usual / 4) + 1))
            frame = max(frame, _SHORTEST_FRAME)
            power = float(np.median([np.nan_to_num(values).var() for values in recordings])) or 1.0
            n_frames = int(np.clip(2 * usual // frame, *_FRAMES))
            return replace(fitted, n_stretched=n_frames, frame=frame, floor=_QUIETEST * power)
        n_stretched = 0 if is_equal else int(np.clip(usual, 2 * _LEAST_READINGS, _MOST_READINGS))
        return replace(fitted, n_stretched=n_stretched)

    @classmethod
    def like(cls, block: Block) -> Self:
        """For a model that was fitted on a matrix of curves."""
        timing, length = Timing(block.size // block.shape[-1], block.channels), block.shape[-1]
        return cls(timing, block.shape, length, length, np.full(timing.n_channels, np.nan))

    @property
    def block(self) -> Block:
        timing, width = self.timing, self.shape[-1]
        readings = np.arange(width) * (self.span / width)
        times = readings * timing.step if timing.step else 1 + readings.round(2)
        unit = (timing.unit or "time") if timing.step else "reading"
        return Block("curve", self.start, self.shape, times, unit, timing.channels)

    def views(self, start: int) -> list[Block]:
        if not self.n_added:
            return [self.block]
        length = (start + self.n_added - 1,)
        beside = (*range(self.start), *range(self.block.columns.stop, start), *length)
        padded = replace(self.block, name="loudness" if self.frame else "padded", others=beside)
        structure, name = ("auto", "log-mel") if self.frame else ("curve", "stretched")
        return [padded, Block(structure, start, self._stretched_shape, name=name, others=length)]

    @property
    def n_added(self) -> int:
        return self.n_stretched and math.prod(self._stretched_shape) + 1

    def rows_of(self, samples: Sequence[Any] | Samples, context: Context) -> Floats:
        traces = as_traces(samples)
        rows, n_stretched = new_matrix(len(traces), math.prod(self.shape) + self.n_added), 0
        for row, trace in zip(rows, traces, strict=True):
            values = self.timing(trace)
            if np.isnan(values).any():
                warnings.warn(
                    f"{trace.name} has a channel of only gaps, which counts as flat.", stacklevel=2
                )
                values = np.where(np.isnan(values), self.levels[:, None], values)
            if self.n_added:
                row[:] = np.concatenate(
                    [*self._views_of(values), [math.log(values.shape[1])]], None
                )
            else:
                row[:] = resized(values, self.shape[-1]).ravel()
                n_stretched += values.shape[1] != self.span
        if n_stretched:
            warnings.warn(
                f"The model's recordings all have {self.span:,} readings, so {n_stretched:,} of "
                "another length were stretched to that. Treat their answers with care.",
                stacklevel=2,
            )
        return rows

    def split(self, X: Floats) -> Sequence[Any]:
        """The channels of a flat row can be told apart only if it has the model's own length."""
        is_flat = X.ndim == 2 and X.shape[1] == math.prod(self.shape)
        samples = list(X.reshape(-1, *self.shape) if is_flat else X)
        # A table's row may have other columns to go by, so one without readings is not refused.
        for row in np.flatnonzero(np.isnan(X).all(axis=1)) if is_flat else ():
            warnings.warn(
                f"Row {row} of X, counting from 0, has no readings, and counts as flat.",
                stacklevel=2,
            )
            samples[row] = np.outer(self.levels, np.ones(self.usual_length))
        return samples

    @property
    def names(self) -> list[str]:
        block, count = self.block, self.timing.n_channels
        assert block.axis is not None
        times = [time_name(time, block.unit) for time in block.axis]
        if count == 1 and not block.channels:
            return times
        return [f"{channel} at {time}" for channel in channel_names(block) for time in times]

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        """The stretched view goes to the times that it came from, and the length to all of them."""
        own, added = np.split(values, [len(values) - self.n_added])
        if not self.n_added or combine is not np.add:
            return own
        n_channels, width, count = self.timing.n_channels, self.shape[-1], values.shape[1]
        by_time = added[:-1].reshape(n_channels, -1, self.n_stretched, count).sum(axis=1)
        by_time += added[-1] / (n_channels * self.n_stretched)
        lengths = np.full(count, self.usual_length) if rows is None else np.exp(rows[:, -1])
        totals = own.copy()
        for number, span in enumerate(lengths * width / self.span):
            totals[self.block.columns, number] += spread(
                by_time[..., number].T, span, width
            ).T.ravel()
        return totals

    def _views_of(self, values: Floats) -> tuple[Floats, Floats]:
        length, padding, stretched = values.shape[1], values[:, -1:], values
        if self.frame:
            power = power_spectra(values, self.frame)
            bands = mel_bands(self.frame, self._rate) @ power
            values = np.log(power.mean(axis=1) + self.floor)
            padding = np.full_like(padding, math.log(self.floor))
            stretched = np.log(bands.reshape(-1, power.shape[2]) + self.floor)
        width = self.shape[-1]
        own = resized(values, max(round(length * width / self.span), 1))[:, :width]
        padded = np.hstack([own, np.repeat(padding, width - own.shape[1], axis=1)])
        return padded, resized(stretched, self.n_stretched)

    @cached_property
    def _stretched_shape(self) -> Shape:
        return self.timing.n_channels * (MEL_BANDS if self.frame else 1), self.n_stretched

    @property
    def _rate(self) -> float:
        timing = self.timing
        return 1 / timing.step if timing.step and timing.unit == "s" else _USUAL_RATE


def _count_padded(X: Any, readings: Block) -> int:
    """How many rows are shorter recordings, or 0 if their gaps do not look like padding."""
    if is_dask(X) or is_sparse(X) or not readings.size:
        return 0
    if readings.structure not in ("auto", "curve") or len(readings.shape) > 2:
        return 0
    last = readings.columns.stop - 1
    if not np.isnan(np.asarray(getattr(X, "iloc", X)[:, last], np.float64)).any():
        return 0
    length = readings.shape[-1]
    gaps = np.isnan(validation.as_numbers(X)[:, readings.columns]).reshape(len(X), -1, length)
    padding = length - unpadded_length(gaps)
    is_padded = max(2, _LEAST_PADDING * length) <= padding.max() < length
    has_other_gaps = gaps.sum() > (1 + _MOST_OTHER_GAPS) * gaps.shape[1] * padding.sum()
    return int(np.count_nonzero(padding)) if is_padded and not has_other_gaps else 0


def _are_waves(recordings: list[Floats], usual_length: int) -> bool:
    if usual_length < _SHORTEST_WAVE:
        return False
    kept = [
        resized(values, _LOUDNESS_READINGS).var(axis=1) / (values.var(axis=1) + 1e-300)
        for values in map(np.nan_to_num, recordings)
    ]
    return bool(np.median(kept) < 0.2)


def warn_of_short_curves(X: Floats, block: Block, name: str, first_row: int) -> None:
    """A model that saw only curves of one length cannot take padding for what it is."""
    end = X[:, block.columns.stop - max(block.shape[-1] // 10, 2) : block.columns.stop]
    is_short = np.isnan(end).all(axis=1)
    if name and is_short.any():  # a row may rightly lack the whole of a named block
        is_short &= ~np.isnan(X[:, block.columns]).all(axis=1)
    if is_short.any():
        whole = f"the block {name!r}" if name else "X"
        warnings.warn(
            f"Row {first_row + is_short.argmax()} of {whole}, counting from 0, ends in gaps, which "
            "are filled. If it is a shorter recording, fit on recordings of such lengths too.",
            stacklevel=3,
        )
