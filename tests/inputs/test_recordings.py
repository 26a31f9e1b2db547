"""Recordings of unequal length, and sounds."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ksda
from ksda.inputs.samples.signals import mel_bands, power_spectra, resized, spread
from ksda.inputs.samples.timing import Timing
from ksda.inputs.samples.trace import Trace
from tests.commands import error_from, output_of, run, table_from
from tests.samples import bursts, gestures, padded, tone

X, Y = gestures()
NEW, NEW_Y = gestures(20, seed=1)


def quick(**given):
    return ksda.KDA(effort="quick", **given)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


def test_a_list_and_a_padded_array_give_the_same_model(model):
    other = quick().fit(padded(X), Y)
    assert model.score(NEW, NEW_Y) == 1
    for given_as in (NEW, padded(NEW)):
        np.testing.assert_allclose(other.transform(given_as), model.transform(NEW), atol=1e-9)
    np.testing.assert_allclose(model.transform(NEW[:1]), model.transform(NEW)[:1], atol=1e-6)
    assert len(other.feature_importances_) == other.n_features_in_ == padded(X)[0].size


def test_a_recording_longer_than_any_in_training_is_answered(model):
    longer = [np.hstack([each, np.zeros((2, 60 - each.shape[1] + 5))]) for each in NEW]
    assert model.score(longer, NEW_Y) > 0.9


def test_importances_and_reasons_point_to_the_channel_and_the_time(model):
    shares = model.feature_importances_.reshape(model.sample_shape_)
    assert shares.sum() == pytest.approx(1)
    assert shares[1, 12:29].sum() > 0.5
    credits = model.explain(NEW[1::2])
    odds = model.decision_function(NEW[1::2]) - credits.sum(axis=1)
    np.testing.assert_allclose(odds, odds[0], atol=1e-6)  # the typical recording's own log odds
    assert 14 <= credits.mean(axis=0).reshape(model.sample_shape_)[1].argmax() <= 26


def test_lists_work_in_cross_validation_and_in_a_study():
    assert cross_val_score(quick(), [each[1] for each in X], Y, cv=2).mean() > 0.9
    leading = ksda.assess(X, Y, estimator=quick(), cv=2).importances.iloc[0]
    assert leading["channel"] == "channel 2"
    assert 14 <= leading["time"] <= 27


def test_the_length_itself_is_evidence():
    random, y = np.random.default_rng(0), np.arange(60) % 2
    noise = [random.normal(size=random.integers(30, 40) + 20 * label) for label in y]
    assert quick().fit(noise[:40], y[:40]).score(noise[40:], y[40:]) > 0.9


def test_end_gaps_are_padding_only_in_a_curve_that_runs_in_time():
    curves, y = bursts(30, 48)
    curves[::3, 35:] = np.nan

    def is_padded(rows, **given):
        return quick(**given).fit(rows, y)._schema.sampling is not None

    assert is_padded(curves)
    assert not is_padded(curves, structure="table")
    assert not is_padded(pd.DataFrame(curves, columns=[f"{400 + n} nm" for n in range(48)]))
    assert not is_padded(np.random.default_rng(0).normal(size=(30, 48)) + 0 * curves)


def test_a_table_of_longer_recordings_than_in_training_is_read_to_its_end(tmp_path):
    curves, y = bursts(30, 60)
    table = pd.DataFrame(curves).add_prefix("t")
    short = table.iloc[:, :48].mask(np.outer(np.arange(30) % 3 == 0, np.arange(48) > 35))
    ksda.save(fitted := quick().fit(short, y), path := tmp_path / "model.ksda")
    table.assign(label=y).to_csv(tmp_path / "long.csv", index=False)
    found = table_from("transform", path, tmp_path / "long.csv")["axis_1"]
    np.testing.assert_allclose(found, fitted.transform(list(curves))[:, 0], atol=1e-5)


def test_a_model_of_one_length_stretches_another_with_a_warning():
    curves, y = bursts(20, 48)
    fitted = quick().fit(curves, y)
    with pytest.warns(UserWarning, match="1 of another length were stretched"):
        found = fitted.transform([curves[0], curves[1, :-1]])
    np.testing.assert_allclose(found[0], fitted.transform(curves[:1])[0], atol=1e-9)
    with pytest.warns(UserWarning, match="stretched"):
        np.testing.assert_allclose(fitted.transform([curves[1, :-1]])[0], found[1], atol=1e-9)
    with pytest.warns(UserWarning, match="ends in gaps, which are filled"):
        fitted.predict(np.where(np.arange(48) < 30, curves, np.nan))


def test_what_is_guessed_of_a_matrix_with_end_gaps_is_said():
    curves, y = bursts(20, 48)
    curves[:4, -5:] = np.nan
    with pytest.warns(UserWarning, match="took 4 row.* as shorter recordings"):
        fitted = quick().fit(curves, y)
    with pytest.warns(UserWarning, match="X has 20 columns, but fit saw 48"):
        fitted.predict(curves[4:, :20])
    with pytest.warns(UserWarning, match="Row 1 of X, counting from 0, has no readings"):
        assert len(fitted.predict(curves[:2] * [[1], [np.nan]])) == 2
    with pytest.warns(UserWarning, match="If it is a table, mend those rows"):
        quick().fit([*curves[4:, :9].tolist(), [1.0] * 8], y[3:])


def test_frames_bring_their_channels_names_and_a_pipeline_keeps_its_recordings():
    frames = [pd.DataFrame(each.T, columns=["x", "y"]) for each in X]
    fitted = ksda.assess(frames, Y, estimator=make_pipeline(quick()), cv=2).model
    assert fitted.score([pd.DataFrame(each, ["x", "y"])[::-1] for each in NEW], NEW_Y) == 1


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([[1.0, 2, 3], [1.0, 2]], "A table needs rows of one length"),
        ([np.ones((2, 9)), np.ones((3, 12))], "Sample 1 of X.* has 3 channel"),
        ([np.ones(9), np.full(12, np.nan)], "Sample 1 of X.* has no readings"),
        ([np.ones(9), np.full(12, np.inf)], "Sample 1 of X.* infinite"),
        ([np.ones(9), ["a"] * 12], "Sample 1 of X.* only numbers"),
    ],
)
def test_bad_recordings_are_named(samples, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(samples, [0, 1])


def test_times_and_channel_names_decide_what_a_reading_is():
    def trace(step, names=("x", "y")):
        times = np.arange(0, 2, step)
        lines = {"x": times, "y": times**2}
        return Trace(np.array([lines[n] for n in names]), axis=times + 7, unit="s", channels=names)

    timing = Timing.of([usual := trace(0.1)])
    np.testing.assert_allclose(timing(trace(0.025, ("y", "x")))[:, :20], usual.values, atol=1e-9)
    with pytest.raises(ValueError, match=r"lacks the channel.* 'y'"):
        timing(trace(0.1, ("x",)))
    with pytest.raises(ValueError, match="Give all times in one unit"):
        timing(Trace(usual.values, axis=usual.axis * 1000))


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


def test_sounds_of_mixed_rates_are_classed_by_pitch_and_not_by_rate(tmp_path):
    random = np.random.default_rng(0)

    def write(folder, rates):
        for number in range(12):
            (path := folder / ("low", "high")[number % 2]).mkdir(parents=True, exist_ok=True)
            wave = tone(500 * (1 + number % 2), rate := rates[number % 2], random)
            stereo = np.c_[wave, wave] if number % 3 else wave
            soundfile.write(path / f"{number}.{('wav', 'flac')[number < 4]}", stereo, rate)
        return folder

    # In readings, a low tone at 8 kHz is just like a high one at 16 kHz.
    train, path = write(tmp_path / "train", (8000, 16000)), tmp_path / "model.ksda"
    output_of("fit", train, "--effort", "quick", "--output", path)
    assert ksda.load(path).members_["representation"][0].startswith("log-mel")
    new = write(tmp_path / "new", (22050, 8000))
    answers = table_from("predict", path, new, "--explain", 1)
    assert answers["prediction"].tolist() == [name.split("/")[0] for name in answers["file"]]
    assert " s to " in answers["reason_1"][0]
    with pytest.warns(UserWarning, match="brought sounds of 2 rates"):
        data = ksda.read(new)
    assert ksda.load(path).score(data.X, data.y) == 1
    assert (
        "rate under the model's"
        in run("predict", path, write(tmp_path / "poor", (4000,) * 2)).stderr
    )
    pd.DataFrame({"a": [1.0], "b": [2.0], "c": [3.0]}).to_csv(tmp_path / "rows.csv", index=False)
    assert "rows.csv" in error_from("predict", path, tmp_path / "rows.csv")
