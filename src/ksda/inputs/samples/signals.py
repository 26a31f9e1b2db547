"""Changing a recording's length, and picturing a sound. `values` are channels × readings."""

from fractions import Fraction
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ksda._utils.arrays import Floats

MEL_BANDS = 24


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
