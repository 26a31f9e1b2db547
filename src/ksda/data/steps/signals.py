"""Bringing recordings to the same channels and step in time, and picturing a sound.

Throughout, `values` are channels × readings.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from ksda._utils.arrays import Floats, Mask
from ksda._utils.guards import InputError
from ksda.data.names import plain
from ksda.data.notes import quoted
from ksda.data.samples import Samples, Trace, name_of

MEL_BANDS = 24
# A recording that would gain or lose readings by a larger factor has its times in another unit.
_MOST_CHANGE_OF_STEP = 100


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
            if trace.rate * self.step < 0.99:
                warnings.warn(
                    f"Some sounds have a rate under the model's {1 / self.step:,.0f} Hz, so they "
                    "lack its highest pitches. Their answers are less sure than they seem.",
                    stacklevel=2,
                )
            values = at_rate(values, trace.rate, 1 / self.step)
        return values

    def _channels_of(self, trace: Trace) -> Floats:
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


def as_traces(samples: Sequence[Any] | Samples) -> list[Trace]:
    return [
        each if isinstance(each, Trace) else _trace(each, name_of(None, place))
        for place, each in enumerate(samples)
    ]


def _trace(sample: Any, name: str) -> Trace:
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


def unpadded_length(gaps: Mask) -> Any:
    """For gaps of … × channels × readings: the readings before every channel's last run of gaps."""
    is_read = ~gaps.all(axis=-2)
    return (is_read * np.arange(1, gaps.shape[-1] + 1)).max(axis=-1, initial=0)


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
