"""Bringing recordings to the same channels and the same step in time."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Mask
from ksda._utils.validation import InputError
from ksda.inputs.samples.base import Samples, name_of
from ksda.inputs.samples.signals import at_rate
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import listed, plain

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
            if absent := [repr(name) for name in self.channels if plain(name) not in own]:
                raise InputError(f"{trace.name} lacks the channel(s) {listed(absent)}.")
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
