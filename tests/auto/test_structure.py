"""The default on curves and images, from finding their structure to its importances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from ksda import KDA, KNDA, KSDA, load, save
from ksda.auto.structure import find_structures
from ksda.core.representations.base import Block
from tests.samples import blobs, bursts, spectra, strokes


def blocks(X, structure="auto", shape=None):
    return find_structures(X, Block(structure, 0, shape or X.shape[1:]))


def found(*given):
    likeliest = blocks(*given)[-1]
    return likeliest.structure, likeliest.shape


@settings(max_examples=25)
@given(st.integers(8, 30), st.integers(8, 30), st.sampled_from([(), (3,)]), st.booleans())
def test_an_images_shape_is_found(height, width, colours, colours_agree):
    images = np.random.default_rng(0).normal(size=(40, height, width, *colours))
    if colours and colours_agree:
        images += 3 * images[..., :1]
    X = gaussian_filter(images, 1.2, axes=(1, 2)).reshape(40, -1)
    assert found(X) == ("image", (height, width, *colours))


def test_tables_curves_and_digits_are_told_apart():
    digits = load_digits().data
    assert found(digits) == ("image", (8, 8))
    assert found(np.random.default_rng(0).permutation(digits.T).T) == ("table", (64,))
    assert found(blobs(n_features=144)[0]) == ("table", (144,))
    assert found(spectra(length=144)[0]) == found(bursts(length=144)[0]) == ("curve", (144,))


def test_a_guess_keeps_the_simpler_structures_in_play_and_a_statement_does_not():
    X = strokes()[0]
    assert [block.structure for block in blocks(X)] == ["table", "curve", "image"]
    assert [block.structure for block in blocks(X, "image")] == ["table", "image"]
    assert found(X, "auto", (2, 126)) == ("curve", (2, 126))
    assert found(X, "curve", (14, 18)) == ("curve", (14, 18))


@pytest.mark.parametrize(("make", "structure"), [(bursts, "curve"), (strokes, "image")])
@pytest.mark.parametrize("model", [KSDA(), KDA(n_landmarks=50), KNDA()], ids=repr)
def test_structure_wins_on_every_solver_and_survives_saving(make, structure, model, tmp_path):
    (X, y), (X_new, y_new) = make(), make(200, seed=1)
    as_table = model.set_params(structure="table").fit(X, y).score(X_new, y_new)
    assert model.set_params(structure="auto").fit(X, y).score(X_new, y_new) > max(
        0.9, as_table + 0.1
    )
    assert model.structure_ == structure
    assert model.feature_scales_.shape == model.feature_importances_.shape == X.shape[1:]
    assert np.mean(model.novelty_score(X_new) > model.novelty_threshold_) < 0.2
    save(model, tmp_path / "model")
    for opened in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(opened.predict_proba(X_new), model.predict_proba(X_new))
        np.testing.assert_allclose(opened.feature_importances_, model.feature_importances_)


def test_members_describe_the_model():
    model = KSDA().fit(*spectra())
    members = pd.DataFrame(model.members_)
    assert list(members) == ["representation", "kernel", "sigma", "alpha", "weight", "block"]
    assert members.weight.sum() == pytest.approx(1)
    assert members.weight.is_monotonic_decreasing
    assert members.iloc[0].tolist()[1:4] == pytest.approx(
        [model.kernel_, model.sigma_ or np.nan, model.alpha_], nan_ok=True
    )


def test_a_faint_bump_under_a_large_baseline_is_found_and_gets_most_of_the_importance():
    model = KSDA().fit(*spectra())
    assert model.score(*spectra(200, seed=1)) > 0.95
    assert model.feature_importances_[70:90].sum() > 0.5


def test_a_spectrum_that_needs_a_tiny_ridge_gets_one():
    random = np.random.default_rng(0)
    peaks, y = np.exp(-((np.arange(100) - 9.0 * np.c_[:12]) ** 2) / 200), np.arange(300) % 2
    X = (
        random.normal(size=(300, 12)) * (np.arange(12) != 5) + 0.01 * np.outer(y, np.eye(12)[5])
    ) @ peaks
    model = KSDA().fit((X + 5 * peaks.sum(axis=0))[:100], y[:100])
    assert model.alpha_ < 1e-3
    assert model.score((X + 5 * peaks.sum(axis=0))[100:], y[100:]) > 0.9


def test_stated_channels_work_and_the_importance_goes_to_the_one_that_matters():
    model = KSDA(structure="curve", sample_shape=(3, 96)).fit(*bursts(n_channels=3))
    assert model.sample_shape_ == (3, 96)
    assert model.score(*bursts(100, n_channels=3, seed=1)) > 0.9
    assert model.feature_importances_.reshape(3, 96)[2].sum() > 0.5


def test_a_colour_images_importance_goes_to_the_corner_that_matters(monkeypatch):
    def only_gradients(scorer, members, *_, **__):
        return {next(m for m in members if m.scaling.name == "gradient directions"): 1.0}

    monkeypatch.setattr("ksda.auto.search.Scorer.stack", only_gradients)
    X, y = strokes(shape=(9, 9, 3))
    images = gaussian_filter(
        np.random.default_rng(1).normal(size=(60, 20, 20, 3)), 0.9, axes=(1, 2)
    )
    images[:, 11:, :9] = X.reshape(60, 9, 9, 3)
    model = KSDA(structure="image", sample_shape=(20, 20, 3)).fit(images.reshape(60, -1), y)
    assert model.feature_importances_.reshape(20, 20, 3)[10:, :10].sum() > 0.6


@pytest.mark.parametrize("make", [bursts, strokes])
def test_offsets_units_and_row_order_change_no_prediction(make):
    (X, y), X_new = make(40), make(40, seed=1)[0]
    expected = KSDA().fit(X, y).predict_proba(X_new)
    np.testing.assert_array_equal(KSDA().fit(X[::-1], y[::-1]).predict_proba(X_new), expected)
    for change in (lambda X: X + 1e8, lambda X: X * 1e-20, lambda X: X * 1e20):
        changed = KSDA().fit(change(X), y).predict_proba(change(X_new))
        np.testing.assert_allclose(changed, expected, atol=0.01)


@pytest.mark.parametrize("shape", [(100,), (10, 10)])
def test_smooth_noise_stays_noise(shape):
    confidences = []
    for seed in range(16):
        noise = np.random.default_rng(seed).normal(size=(120, *shape))
        X = noise.cumsum(axis=1) if len(shape) == 1 else gaussian_filter(noise, 1.5, axes=(1, 2))
        model = KSDA().fit(X[:60].reshape(60, -1), np.arange(60) % 2)
        confidences.append(model.predict_proba(X[60:].reshape(60, -1)).max(axis=1).mean())
    assert np.mean(confidences) < 0.58


@pytest.mark.parametrize(
    "given", [{"criterion": "fisher"}, {"kernel": "rbf"}, {"sigma": 9}, {"feature_scaling": "none"}]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_naming_a_kernel_or_its_kin_means_a_table(given):
    model = KDA(**given).fit(*spectra(20))
    assert model.structure_ == "table"
    assert set(model.members_["representation"]) <= {
        "none",
        "robust",
        "range",
        "original",
        "learned",
    }
    with pytest.raises(ValueError, match="need the default's search"):
        KDA(structure="curve", **given).fit(*spectra(20))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"structure": "spectrum"}, "structure must be one of"),
        ({"sample_shape": (10, 13)}, "makes 130 columns, but X has 120"),
        ({"sample_shape": (120.0,)}, "positive integers"),
        ({"sample_shape": (40, 3)}, "at least 8 readings"),
        ({"structure": "image", "sample_shape": 120}, "does not suit"),
        ({"structure": "image"}, "Give sample_shape"),
    ],
)
def test_a_structure_that_cannot_be_is_explained(given, message):
    with pytest.raises(ValueError, match=message):
        KSDA(**given).fit(*spectra(20))


def test_a_budget_too_small_for_a_guessed_structure_fits_a_table_with_a_warning():
    with pytest.warns(UserWarning, match="looks like a curve, but max_memory"):
        assert KSDA(max_memory="20MB").fit(*bursts()).structure_ == "table"
