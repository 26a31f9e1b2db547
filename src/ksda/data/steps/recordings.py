"""Recordings of any length as rows of one length.

Which view of a recording tells the classes apart cannot be known in advance. A gesture is the same
at any speed, but an appliance's current is not. So each view is a block with members of its own.

Throughout, `values` are channels × readings.
"""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from ksda._utils import validation
from ksda._utils.arrays import Floats, Shape, is_dask, is_sparse, known_medians, new_matrix
from ksda._utils.guards import InputError
from ksda.auto.policy import LEAST_READINGS
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names, counts_up, time_name, with_axis
from ksda.data.names import plain
from ksda.data.notes import Note, quoted
from ksda.data.samples import Trace, are_samples, kind_of, name_of, unpadded_length
from ksda.data.steps import Context, Sampling, Training
from ksda.data.steps.completions import Bridging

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
MEL_BANDS = 24
# A recording that would gain or lose readings by a larger factor has its times in another unit.
_MOST_CHANGE_OF_STEP = 100
# A new recording may be longer than the longest in training, or shorter than the shortest, by the
# factor that lay between those two. These are the least and the most that are allowed. A wave is
# judged by its spectrum, which changes less with its length, so it always gets the third.
_LEAST_LEEWAY, _MOST_LEEWAY, _WAVES_LEEWAY = 1.05, 4, 1.5
# Of the model's rate. At three quarters of it spoken digits lost 2 points, and at half of it 26.
_LOWEST_RATE = 2 / 3
_QUIETEST = 1e-6  # of the usual power. It keeps the logarithm of silence finite.


@dataclass(frozen=True, eq=False)
class Timing:
    """`step` is the time from one reading to the next, in `unit`, if the files gave times."""

    n_channels: int
    channels: tuple[str, ...] = ()
    step: float | None = None
    unit: str = ""
    is_sound: bool = False

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> Self:
        """Sounds get the lowest of their rates, so that no pitch is in some and not in others."""
        if rates := [trace.rate for trace in traces if trace.rate]:
            return cls(min(len(trace.values) for trace in traces), (), 1 / min(rates), "s", True)
        steps = [step for trace in traces if (step := _usual_step(trace))]
        step = float(np.quantile(steps, 0.5, method="lower")) if steps else None
        return cls(len(traces[0].values), traces[0].channels, step, traces[0].unit)

    def __call__(self, trace: Trace) -> Floats:
        """Channels × readings, without padding. A channel keeps its gaps only if it is all gaps."""
        self._check_source(trace)
        values = self._channels_of(trace)
        if np.isinf(values).any():
            raise InputError(f"{trace.name} holds an infinite value. Make it a gap (NaN).")
        if not (length := unpadded_length(np.isnan(values))):
            raise InputError(f"{trace.name} has no readings.")
        values, times = values[:, :length], np.arange(length, dtype=float)
        wanted = times
        if self.step and trace.axis is not None and (own := _usual_step(trace)):
            times = (trace.axis[:length] - trace.axis[0]) / self.step
            self._check_step(trace, own, times[-1] / length)
            # Times are rounded when they are written, so nearly even ones count as even.
            is_even = np.abs(times - wanted).max() < 0.1
            times, wanted = (wanted, wanted) if is_even else (times, np.arange(times[-1] + 0.5))
        if wanted is not times or np.isnan(values).any():
            values = np.array([_interpolated(channel, times, wanted) for channel in values])
        if self.step and trace.rate:
            values = at_rate(values, trace.rate, 1 / self.step)
        return values

    def _check_source(self, trace: Trace) -> None:
        """Resampling would make a sound pass for a sensor's readings, or those for a sound."""
        if trace.rate and not self.is_sound and (self.step or self.channels):
            raise InputError(f"{trace.name} is a sound, but the model was not fitted on sounds.")
        own_step = 1 / trace.rate if trace.rate else _usual_step(trace)
        if self.is_sound and self.step and own_step and self.step / own_step < _LOWEST_RATE:
            raise InputError(
                f"{trace.name} has a rate of {1 / own_step:,.0f} Hz, so it lacks the higher "
                f"pitches that the model needs. Record at {1 / self.step:,.0f} Hz or more."
            )

    def _channels_of(self, trace: Trace) -> Floats:
        """In the model's order. They are found by name if both sides have names."""
        values, own = trace.values, list(map(plain, trace.channels))
        if trace.rate and len(values) != self.n_channels:  # mono beside stereo
            return np.repeat(values.mean(axis=0, keepdims=True), self.n_channels, axis=0)
        if self.channels and own and (len(own), self.n_channels) != (1, 1):
            if absent := [name for name in self.channels if plain(name) not in own]:
                raise InputError(f"{trace.name} lacks the channel(s) {quoted(absent)}.")
            return values[[own.index(plain(name)) for name in self.channels]]
        if len(values) != self.n_channels:
            raise InputError(
                f"{trace.name} has {len(values)} channel(s), but the others have "
                f"{self.n_channels}. A recording is (channels, readings), and an image is "
                "(height, width, colours), even if it has one colour."
            )
        return values

    def _check_step(self, trace: Trace, step: float, gain: float) -> None:
        assert self.step is not None
        is_other_unit = trace.unit and self.unit and trace.unit != self.unit
        if is_other_unit or max(gain, self.step / step) > _MOST_CHANGE_OF_STEP:
            raise InputError(
                f"{trace.name} has a reading every {f'{step:g} {trace.unit}'.strip()}, but the "
                f"others every {f'{self.step:g} {self.unit}'.strip()}. Give all times in one unit, "
                "and split a recording at a long pause."
            )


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
    `lengths` are the least and the greatest in training, if the model is new enough to have them.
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
    lengths: tuple[int, ...] = ()

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Floats] | None:
        """For samples that are no images, and for a matrix whose rows are padded with gaps."""
        (readings,) = training.readings
        if are_samples(rows) and kind_of(rows) != "image":
            step = cls.of(rows)
        elif not are_samples(rows) and _is_padded(rows, training):
            curves = validation.as_numbers(rows)[:, readings.columns]
            step = cls.of(list(curves.reshape(len(rows), -1, readings.shape[-1])), readings)
        else:
            return None
        return step, step(rows, training)

    @classmethod
    def of(cls, samples: Collection[Any], columns: Block | None = None) -> Self:
        """If the samples are the padded `columns` of a matrix, those keep their number."""
        timing = Timing.of(traces := list(map(_as_trace, samples, count())))
        recordings = list(map(timing, traces))
        lengths = np.array([values.shape[1] for values in recordings])
        if lengths.max() < LEAST_READINGS:
            raise ValueError(
                f"The samples have {lengths.min()} to {lengths.max()} values each. A table needs "
                f"rows of one length, and recordings need at least {LEAST_READINGS} readings."
            )
        usual = int(np.median(lengths))
        span = int(min(lengths.max(), _LONGEST_SPAN * np.quantile(lengths, 0.9)))
        is_equal = lengths.min() == lengths.max() and columns is None
        is_wave = timing.is_sound or (not is_equal and _are_waves(recordings, usual))
        width = min(span, _LOUDNESS_READINGS if is_wave else span if is_equal else _MOST_READINGS)
        shape = (timing.n_channels, max(width, LEAST_READINGS))[timing.n_channels == 1 :]
        means = np.array([values.mean(axis=1) for values in recordings])
        extremes = int(lengths.min()), int(lengths.max())
        fitted = cls(timing, shape, span, usual, known_medians(means), lengths=extremes)
        if columns is not None:
            shape, start = columns.shape, columns.start
            fitted = replace(fitted, shape=shape, span=shape[-1], start=start)
        if is_wave:
            frame = 2 ** round(math.log2(min(_FRAME_SECONDS * fitted._rate, usual / 4) + 1))
            frame = max(frame, _SHORTEST_FRAME)
            power = float(np.median([np.nan_to_num(values).var() for values in recordings])) or 1.0
            n_frames = int(np.clip(2 * usual // frame, *_FRAMES))
            return replace(fitted, n_stretched=n_frames, frame=frame, floor=_QUIETEST * power)
        n_stretched = 0 if is_equal else int(np.clip(usual, 2 * LEAST_READINGS, _MOST_READINGS))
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

    def __call__(self, rows: Any, context: Context) -> Floats:
        """Takes samples, or a matrix that holds them, perhaps with other features beside them."""
        if are_samples(rows):
            return self._rows_of(rows, context)
        features, block = validation.as_numbers(rows), self.block
        own = self._rows_of(self.split(features[:, block.columns]), context)
        before, after = features[:, : block.start], features[:, block.columns.stop :]
        return np.hstack([before, own[:, : block.size], after, own[:, block.size :]])

    def _rows_of(self, samples: Collection[Any], context: Context) -> Floats:
        traces = list(map(_as_trace, samples, count(context.first_row)))
        rows, n_evened = new_matrix(len(traces), math.prod(self.shape) + self.n_added), 0
        for row, trace in zip(rows, traces, strict=True):
            values = self.timing(trace)
            self._check_length(trace.name, values.shape[1])
            if np.isnan(values).any():
                warnings.warn(
                    f"{trace.name} has a channel of only gaps, which counts as flat.", stacklevel=2
                )
                values = np.where(np.isnan(values), self.levels[:, None], values)
            if self.n_added:
                row[:] = self._views_of(values)
            else:
                # Stretching would move every event and smooth the noise, so only the end changes.
                padded = np.pad(values, ((0, 0), (0, max(self.span - values.shape[1], 0))), "edge")
                row[:] = resized(padded[:, : self.span], self.shape[-1]).ravel()
                n_evened += values.shape[1] != self.span
        if n_evened:
            context.notes.append(Note("evened", n_evened, value=f"{self.span:,}"))
        return rows

    def _check_length(self, name: str, length: int) -> None:
        """The model would answer a far longer or shorter recording confidently, but at random."""
        shortest, longest = self.lengths or (1 if self.n_added else self.span, self.span)
        least = _WAVES_LEEWAY if self.frame else _LEAST_LEEWAY
        leeway = min(max(longest / shortest, least), _MOST_LEEWAY)
        if not shortest / leeway - 1 < length < longest * leeway + 1:
            known = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
            advice = "Cut it into pieces of that length" if length > longest else "Record it again"
            raise InputError(
                f"{name} has {length:,} readings at the model's rate, but the model's recordings "
                f"have {known}. {advice}, or fit on recordings like it."
            )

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
        block = self.block
        assert block.axis is not None
        times = [time_name(time, block.unit) for time in block.axis]
        if self.timing.n_channels == 1 and not block.channels:
            return times
        return [f"{channel} at {time}" for channel in channel_names(block) for time in times]

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        """The stretched view goes to the times that it came from, and the length to all of them."""
        own, added = np.split(values, [len(values) - self.n_added])
        if not self.n_added or combine is not np.add:
            return own
        n_channels, width, n_rows = self.timing.n_channels, self.shape[-1], values.shape[1]
        by_time = added[:-1].reshape(n_channels, -1, self.n_stretched, n_rows).sum(axis=1)
        by_time += added[-1] / (n_channels * self.n_stretched)
        lengths = np.full(n_rows, self.usual_length) if rows is None else np.exp(rows[:, -1])
        totals = own.copy()
        for number, span in enumerate(lengths * width / self.span):
            by_column = spread(by_time[..., number].T, span, width)
            totals[self.block.columns, number] += by_column.T.ravel()
        return totals

    def _views_of(self, values: Floats) -> Floats:
        """One row: the recording padded, the recording stretched, and its log length."""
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
        views = padded, resized(stretched, self.n_stretched), math.log(length)
        return np.concatenate(views, axis=None)

    @cached_property
    def _stretched_shape(self) -> Shape:
        return self.timing.n_channels * (MEL_BANDS if self.frame else 1), self.n_stretched

    @property
    def _rate(self) -> float:
        timing = self.timing
        return 1 / timing.step if timing.step and timing.unit == "s" else _USUAL_RATE


def _is_padded(X: Any, training: Training) -> bool:
    """Whether the rows that end in gaps are shorter recordings. If that is a guess, it is noted."""
    (readings,), wishes = training.readings, training.wishes
    if training.block or wishes.normalize or wishes.embedding or is_dask(X) or is_sparse(X):
        return False
    if readings.structure not in ("auto", "curve") or len(readings.shape) > 2 or not readings.size:
        return False
    last_reading = getattr(X, "iloc", X)[:, readings.columns.stop - 1]
    if not np.isnan(np.asarray(last_reading, np.float64)).any():
        return False
    # Time starts at about 0. A spectrum that ends early lacks wavelengths, and is no shorter.
    axis = with_axis(readings, training.names()).axis
    if axis is not None and not counts_up(axis):
        return False
    X, length = validation.as_numbers(X), readings.shape[-1]
    gaps = np.isnan(X[:, readings.columns]).reshape(len(X), -1, length)
    padding = length - unpadded_length(gaps)
    has_other_gaps = gaps.sum() > (1 + _MOST_OTHER_GAPS) * gaps.shape[1] * padding.sum()
    if has_other_gaps or not max(2, _LEAST_PADDING * length) <= padding.max() < length:
        return False
    if readings.structure == "curve" or len(readings.shape) > 1:
        return True
    some = X[:: len(X) // 500 + 1]
    is_smooth = Bridging.of(some, known_medians(some), readings.columns) is not None
    if is_smooth:
        training.notes.append(Note("padding", int(np.count_nonzero(padding))))
    return is_smooth


def _are_waves(recordings: list[Floats], usual_length: int) -> bool:
    """Averaging leaves little of a sound or a vibration, but most of a gesture."""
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


def _as_trace(sample: Any, place: int) -> Trace:
    """A caller's array, list or frame, as if it had come from a file."""
    if isinstance(sample, Trace):
        return sample
    name = name_of(None, place)
    channels: tuple[str, ...] = ()
    if isinstance(sample, pd.DataFrame):  # its channels run along whichever side has names
        is_upright = sample.index.inferred_type != "string" == sample.columns.inferred_type
        sample = sample.T if is_upright else sample
        channels = tuple(sample.index) if sample.index.inferred_type == "string" else ()
    try:
        values = np.atleast_2d(np.asarray(sample, dtype=np.float64))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold only numbers.") from None
    if values.ndim > 2:
        raise ValueError(f"{name} has the shape {values.shape}, and not (channels, readings).")
    return Trace(values, channels=channels, name=name)


def _usual_step(trace: Trace) -> float | None:
    if trace.axis is None or len(trace.axis) < 2:
        return None
    steps = np.diff(trace.axis)
    # The mean is not spoiled by rounding, and the median is not spoiled by a pause.
    return float(steps[steps < 1.75 * np.median(steps)].mean())


def _interpolated(channel: Floats, times: Floats, wanted: Floats) -> Floats:
    if not (is_known := ~np.isnan(channel)).any():
        return np.full(len(wanted), np.nan)
    return np.interp(wanted, times[is_known], channel[is_known])


# --- Signal processing ---


def resized(values: Floats, length: int) -> Floats:
    """Stretched or squeezed to a length. Squeezing averages, so that no reading is passed over."""
    if values.shape[1] == length:
        return values
    if values.shape[1] >= 1.5 * length:
        return np.asarray(spread(values.T, length, length).T * (length / values.shape[1]))
    places = np.linspace(0, values.shape[1] - 1, length)
    return np.array([np.interp(places, np.arange(len(channel)), channel) for channel in values])


def at_rate(values: Floats, rate: float, wanted: float) -> Floats:
    """A sound at another rate. It is filtered, or tones too high for that would come out low."""
    from scipy.signal import resample_poly  # slow to import

    ratio = Fraction(wanted / rate).limit_denominator(1000)
    return values if ratio == 1 else resample_poly(values, *ratio.as_integer_ratio(), axis=1)


def power_spectra(values: Floats, frame: int) -> Floats:
    """Channels × frequencies × frames. The frames have a Hann window, and overlap by a half."""
    centred = np.pad(values - values.mean(axis=1, keepdims=True), ((0, 0), (frame // 2,) * 2))
    frames = sliding_window_view(centred, frame, axis=1)[:, :: frame // 2] * np.hanning(frame)
    return np.asarray(np.abs(np.fft.rfft(frames)).swapaxes(1, 2) ** 2 / frame)


@cache
def mel_bands(frame: int, rate: float) -> Floats:
    """Bands × frequencies: triangles that are evenly spaced in log(1 + f / 700 Hz), as the ear is.

    Each sums to 1, so a band's power is the mean of its frequencies'.
    """
    pitches = np.log1p(np.fft.rfftfreq(frame, 1 / rate) / 700)
    peaks = np.linspace(0, pitches[-1], MEL_BANDS + 2)[1:-1]
    # At a high rate the lowest bands would fall between two frequencies, so those are widened.
    widths = np.maximum(peaks[0], np.interp(peaks, pitches[1:], np.diff(pitches)))
    bands = np.maximum(1 - np.abs(pitches - peaks[:, None]) / widths[:, None], 0)
    return np.asarray(bands / bands.sum(axis=1, keepdims=True))


def spread(values: Floats, span: float, length: int) -> Floats:
    """Share out the lines of `values` evenly over the first `span` of `length` lines.

    Each column keeps its sum. Whatever would lie beyond the last line goes to that line.
    """
    totals = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
    edges, wanted = np.linspace(0, span, len(totals)), np.append(np.arange(length), np.inf)
    return np.diff([np.interp(wanted, edges, column) for column in totals.T]).T
