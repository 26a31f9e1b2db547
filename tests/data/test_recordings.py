"""Recordings of unequal length, in lists and in padded arrays."""

import warnings
from collections import Counter
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ksda
from ksda.core.solvers.base import KernelExpansion
from tests.commands import table_from
from tests.samples import bursts, gestures, padded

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


def reasons_part_by_part(projection, rule, parts, X):
    """The definition, for two classes: every member is asked again after every part."""

    def log_odds(rows):
        return np.diff(rule.logits(projection(rows)))[:, 0]

    start = parts.start + (X - parts.start) @ parts.baselines @ parts.baselines.T
    is_reading, windows = parts.baselines.any(axis=1), parts.windows.toarray()
    change = log_odds(start) - log_odds(parts.start[None])
    credits = np.outer(change, is_reading / is_reading.sum())
    for path in (windows, windows[::-1]):
        rows = start
        for window in path:
            before, rows = log_odds(rows), rows + window * (X - start)
            credits += np.outer(log_odds(rows) - before, window / window.sum()) / 2
    return np.sign(log_odds(X))[:, None] * credits


@pytest.fixture(scope="module")
def long_recordings():
    """A model with members on both views, new recordings, and their reasons by the definition."""
    rows, y = bursts(48, 160)
    rows = [row[: 160 - 3 * (number % 7)] for number, row in enumerate(rows)]
    fitted = ksda.KDA().fit(rows[8:], y[8:])
    assert {name.split(":")[0] for name in fitted.members_["representation"]} == {
        "padded",
        "stretched",
    }
    with patch("ksda.estimators.kernel_base.explain", reasons_part_by_part):
        return fitted, rows[:8], fitted.explain(rows[:8])


def test_stretches_that_are_halved_to_the_end_give_the_reasons_as_defined(long_recordings):
    fitted, new, expected = long_recordings
    with patch("ksda.core.explanation._HALVINGS", 40):
        np.testing.assert_allclose(fitted.explain(new), expected, atol=1e-3)


def test_a_few_halvings_keep_the_sum_and_the_shape_at_a_small_cost(long_recordings):
    (fitted, new, expected), expand = long_recordings, KernelExpansion.__call__
    with patch.object(KernelExpansion, "__call__", autospec=True, side_effect=expand) as calls:
        found = fitted.explain(new)
    assert max(Counter(call.args[0] for call in calls.call_args_list).values()) <= 30
    np.testing.assert_allclose(found.sum(axis=1), expected.sum(axis=1), atol=1e-3)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.8
    np.testing.assert_allclose(fitted.explain(new[3:4]), found[3:4], atol=1e-6)


def test_the_reasons_for_a_sound_add_up_and_point_to_its_beep():
    random, y = np.random.default_rng(0), np.arange(24) % 2
    sounds = [random.normal(0, 0.1, 4000 + number) for number in range(len(y))]
    for sound in sounds[1::2]:
        sound[2800:3200] += np.sin(np.arange(400))
    fitted = quick().fit(sounds, y)
    credits = fitted.explain(sounds[1::2])
    odds = fitted.decision_function(sounds[1::2]) - credits.sum(axis=1)
    np.testing.assert_allclose(odds, odds[0], atol=1e-6)
    assert 0.68 < credits.mean(axis=0).argmax() / credits.shape[1] < 0.82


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
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            quick(**given).fit(rows, y)
        return any("recordings" in str(each.message) for each in said)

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


def test_a_model_of_one_length_evens_out_only_a_small_difference():
    curves, y = bursts(20, 48)
    fitted = quick().fit(curves, y)
    with pytest.warns(UserWarning, match="cut or padded the ends of 2"):
        found = fitted.transform([curves[0], curves[1, :-1], np.append(curves[2], [9, 9])])
    evened = [curves[0], np.append(curves[1, :-1], curves[1, -2]), curves[2]]
    np.testing.assert_allclose(found, fitted.transform(np.array(evened)), atol=1e-9)
    for other in (np.tile(curves[1], 2), curves[1, :40]):
        with pytest.raises(ValueError, match=f"Sample 1 .* {len(other)} readings.* have 48"):
            fitted.predict([curves[0], other])
    with pytest.warns(UserWarning, match="gaps"):
        fitted.predict(np.where(np.arange(48) < 30, curves, np.nan))


def test_what_is_guessed_of_a_matrix_with_end_gaps_is_said():
    curves, y = bursts(20, 48)
    curves[:4, -5:] = np.nan
    with pytest.warns(UserWarning, match=r"4.*recordings"):
        fitted = quick().fit(curves, y)
    with pytest.warns(UserWarning, match=r"40.*48"):
        fitted.predict(curves[4:, :40])
    with pytest.warns(UserWarning, match=r"1.*readings"):
        assert len(fitted.predict(curves[:2] * [[1], [np.nan]])) == 2
    with pytest.raises(ValueError, match="Mend them"):
        quick().fit([*curves[4:, :9].tolist(), [1.0] * 8], y[3:])


def test_frames_bring_their_channels_names_and_a_pipeline_keeps_its_recordings():
    frames = [pd.DataFrame(each.T, columns=["x", "y"]) for each in X]
    fitted = ksda.assess(frames, Y, estimator=make_pipeline(quick()), cv=2).model
    assert fitted.score([pd.DataFrame(each, ["x", "y"])[::-1] for each in NEW], NEW_Y) == 1


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([[1.0, 2, 3], [1.0, 2]], "length"),
        ([np.ones((2, 9)), np.ones((3, 12))], "1.*3 channel"),
        ([np.ones(9), np.full(12, np.nan)], "1.*readings"),
        ([np.ones(9), np.full(12, np.inf)], "1.*infinite"),
        ([np.ones(9), ["a"] * 12], "1.*numbers"),
    ],
)
def test_bad_recordings_are_named(samples, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(samples, [0, 1])
