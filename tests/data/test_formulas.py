"""Numerical steps that no public method shows alone."""

import numpy as np
from hypothesis import given, strategies as st

from ksda._utils.workers import Workers
from ksda.auto.samples import draw_sample
from ksda.core.rows import class_quotas
from ksda.data.dataset import as_dataset
from ksda.data.prepared import MemorySource, prepare
from ksda.data.steps import Wishes
from ksda.data.steps.recordings import mel_bands, power_spectra, resized, spread
from tests.samples import tone


@given(st.integers(1, 30), st.floats(0.5, 40), st.integers(1, 30))
def test_spreading_is_sharing_by_overlap(count, span, length):
    values, edges = np.random.default_rng(count).random((count, 2)), np.linspace(0, span, count + 1)
    ends = np.r_[1:length, np.inf]
    overlaps = np.minimum(edges[1:], ends[:, None]) - np.maximum(edges[:-1], np.c_[:length])
    expected = np.maximum(overlaps, 0) * count / span @ values
    np.testing.assert_allclose(spread(values, span, length), expected, atol=1e-9)


def test_squeezing_passes_over_no_reading():
    spikes = np.eye(100)
    assert (resized(spikes, 10).max(axis=1) > 0).all()


def test_a_spectrogram_is_the_windowed_transform_and_the_bands_follow_the_pitch():
    wave = tone(1000, 8000, np.random.default_rng(0))[None]
    frame = (wave - wave.mean())[0, 128:384] * np.hanning(256)
    literal = np.abs(np.exp(-2j * np.pi * np.outer(np.arange(129), np.arange(256)) / 256) @ frame)
    power = power_spectra(wave, 256)[0]
    np.testing.assert_allclose(power[:, 2], literal**2 / 256, atol=1e-9)
    band = np.log1p(1000 / 700) / np.log1p(4000 / 700) * 25 - 1
    assert (mel_bands(256, 8000) @ power[:, 2]).argmax() == round(band)
    assert np.isfinite(mel_bands(128, 192_000)).all()


def first_pass(X, y, block_rows):
    with Workers(1):
        source = MemorySource.of(prepare(as_dataset(X, y), Wishes()), X)
        batches, counts = source.batches(block_rows), source.class_sizes
        return counts, *draw_sample(batches, class_quotas(counts, 30), salt=5)


@given(st.integers(1, 300), st.integers(0, 99))
def test_the_sample_ignores_order_and_chunking_and_counts_copies(block_rows, seed):
    X = np.random.default_rng(0).integers(4, size=(300, 3)).astype(float)
    y = np.array(["a", "bb", "c"])[np.arange(300) % 7 % 3]
    order = np.random.default_rng(seed).permutation(300)
    counts, sample, rows = first_pass(X[order], y[order], block_rows)
    assert counts.tolist() == np.unique(y, return_counts=True)[1].tolist()
    np.testing.assert_array_equal(rows, first_pass(X, y, 300)[2])
    for row, label, copies in zip(rows, sample.labels, sample.copies, strict=True):
        assert copies == np.sum((row == X).all(axis=1) & (y == np.unique(y)[label]))


def test_copies_are_told_from_the_repeats_of_coarse_features():
    random = np.random.default_rng(0)
    copies = np.repeat(random.normal(size=(50, 2)), 5, axis=0)
    wide_copies = np.repeat(random.integers(2, size=(50, 40)), 5, axis=0).astype(float)
    binary = random.integers(2, size=(100, 4)).astype(float)
    one_hot = np.eye(15)[random.integers(15, size=200)]
    kinds = [
        prepare(as_dataset(X), Wishes()).units.kind for X in (copies, wide_copies, binary, one_hot)
    ]
    assert kinds == ["copies", "copies", "", ""]
