"""Curves and images with gaps in them, and with other columns beside them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import ksda
from ksda import KSDA
from tests.commands import table_from
from tests.corpus import untuned, write
from tests.samples import blobs, spectra, strokes

BANDS = [f"{1100 + 2.5 * i:g}" for i in range(40)]


def with_others(X, seed=0):
    random, frame = np.random.default_rng(seed), pd.DataFrame(X).add_prefix("r")
    frame.insert(0, "site", random.choice(["north", "south"], len(X)))
    frame.insert(1, "age", random.uniform(20, 80, len(X)))
    return frame.assign(mass=random.normal(7e4, 1e4, len(X)))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (BANDS, range(40)),
        (["age", "bmi", *BANDS, "height"], range(2, 42)),
        (["Intensity", *(f"Intensity.{i}" for i in range(1, 40))], range(40)),
        ([f"pre{i}" for i in range(15)] + [f"post{i}" for i in range(33)], range(48)),
        (["PC1", "PC2", "PC3", "PC4", *BANDS], range(4, 44)),
    ],
)
def test_readings_are_told_by_their_names(names, expected):
    X, y = spectra(30, len(names))
    model = KSDA(effort="quick", structure="curve").fit(pd.DataFrame(X, columns=names), y)
    assert model.sample_columns_.tolist() == list(expected)


def leading_reason(model, rows, folder):
    ksda.save(model, folder / "model.ksda")
    return table_from(
        "predict", folder / "model.ksda", write(folder / "new.csv", rows), "--explain", 1
    )["reason_1"]


@pytest.mark.parametrize(("make", "shape"), [(spectra, (120,)), (strokes, (14, 18))])
def test_other_columns_leave_a_curve_or_an_image_whole(make, shape, tmp_path):
    (X, y), (X_new, y_new) = make(), make(300, seed=1)
    frame, new = with_others(1e-3 * X), with_others(1e-3 * X_new, seed=1)
    ksda.save(KSDA().fit(frame, y), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    assert model.sample_shape_ == shape
    assert model.sample_columns_.tolist() == list(range(2, 2 + X.shape[1]))
    assert model.score(new, y_new) >= KSDA().fit(X, y).score(X_new, y_new) - 0.03
    assert model.feature_importances_[[0, 1, -1]].sum() < 0.1
    assert model.explain(new[:2]).shape == (2, frame.shape[1])
    assert all(leading_reason(model, new[:2], tmp_path))
    assert KSDA(sample_shape=shape, effort="quick").fit(frame, y).sample_shape_ == shape


def test_a_few_numbered_columns_are_not_part_of_the_curve_beside_them():
    X, y = spectra(length=64)
    scores = np.random.default_rng(0).normal(size=(len(X), 4))
    names = ["PC1", "PC2", "PC3", "PC4", *map(str, range(1100, 1228, 2))]
    model = KSDA(effort="quick").fit(pd.DataFrame(np.c_[scores, X], columns=names), y)
    assert (model.structure_, model.sample_columns_.tolist()) == ("curve", list(range(4, 68)))


def test_columns_named_as_molecules_are_a_table_however_alike_their_neighbours_are():
    X, y = spectra(length=60)
    chains = [f"{length}:{bonds}" for length in range(30, 40, 2) for bonds in range(4)]
    names = [f"{kind} {chain}" for kind in ("CE", "PC", "PE") for chain in chains]
    assert KSDA(effort="quick").fit(X, y).structure_ == "curve"
    assert KSDA(effort="quick").fit(pd.DataFrame(X, columns=names), y).structure_ == "table"


def test_a_pixel_that_has_only_gaps_leaves_an_image_whole():
    X, y = strokes(30)
    frame = pd.DataFrame(X).add_prefix("p").assign(p0=np.nan, sample_id=range(30))
    with pytest.warns(UserWarning, match=r"^(?!.*p0).*sample_id"):
        assert KSDA(sample_shape=(14, 18), effort="quick").fit(frame, y).structure_ == "image"


def test_a_column_beside_a_curve_can_decide_the_class(tmp_path):
    X, y = spectra(bump=0)
    frame = with_others(X).assign(age=40 + 20 * y + np.linspace(0, 9, len(y)))
    model = KSDA().fit(frame, y)
    assert model.feature_importances_.argmax() == 1
    assert leading_reason(model, frame[1:2], tmp_path)[0].startswith("age")


@pytest.mark.parametrize("share_in_training", [0, 0.03])
def test_gaps_in_curves_cost_next_to_nothing(share_in_training):
    (X, y), (X_new, y_new), random = spectra(), spectra(300, seed=1), np.random.default_rng(0)
    model = KSDA().fit(np.where(random.random(X.shape) < share_in_training, np.nan, X), y)
    torn = np.where(random.random(X_new.shape) < 0.03, np.nan, X_new)
    assert model.score(torn, y_new) >= KSDA().fit(X, y).score(X_new, y_new) - 0.03


@pytest.fixture(scope="module")
def of_curves():
    return KSDA(effort="quick").fit(*spectra())


@given(places=st.sets(st.integers(0, 118), min_size=1, max_size=100))
def test_a_bridged_gap_matches_the_formula(of_curves, places):
    X = spectra()[0]
    medians = np.median(X, axis=0)
    spreads, row = np.median(np.abs(X - medians), axis=0), X[:1].copy()
    row[0, list(places)] = np.nan
    bridged = pd.Series((row[0] - medians) / spreads).interpolate(limit_direction="both")
    expected = of_curves.transform([medians + spreads * bridged.to_numpy()])
    np.testing.assert_allclose(of_curves.transform(row), expected, atol=1e-6)


def test_a_tables_gaps_are_not_bridged():
    X, y = blobs(n_features=30)
    model, is_gap = untuned().fit(X, y), np.arange(30) == 9
    np.testing.assert_allclose(
        model.transform(np.where(is_gap, np.nan, X)),
        model.transform(np.where(is_gap, np.median(X, axis=0), X)),
        atol=1e-9,
    )


def test_a_row_of_nothing_but_gaps_gets_a_warning():
    X, y = spectra()
    model, X[1] = KSDA(effort="quick").fit(X, y), np.nan
    with pytest.warns(UserWarning, match=r"1.*gaps"):
        assert np.isfinite(model.predict_proba(X[:3])).all()


@pytest.mark.parametrize("make", [spectra, strokes])
def test_a_study_draws_the_readings_and_names_the_other_columns(make, tmp_path):
    X, y = make(40)
    study = ksda.assess(with_others(X), y, estimator=KSDA(effort="quick"), cv=2)
    study.report(tmp_path / "report.html")
    assert "Other columns, led by" in (tmp_path / "report.html").read_text(encoding="utf-8")
    if make is strokes:
        pixels = study.importances.set_index("column")[["pixel_row", "pixel_column"]]
        assert pixels.loc["r20"].tolist() == [2, 3]
        assert pixels.loc["age"].isna().all()


def test_a_declared_reading_is_not_taken_for_a_row_counter():
    X, y = spectra(40, 16)
    frame = pd.DataFrame(X).add_prefix("r").assign(r0=np.arange(40))
    model = KSDA(sample_shape=(2, 8), effort="quick")
    assert model.fit(frame, y).sample_columns_.tolist() == list(range(16))
    assert ksda.assess(frame, y, estimator=model).model.sample_shape_ == (2, 8)


def test_a_declared_size_takes_in_a_small_family_of_names():
    X, y = spectra(40, 48)
    names = [f"pre{i}" for i in range(5)] + [f"post{i}" for i in range(43)]
    frame = pd.DataFrame(X, columns=names).assign(age=X[:, 0])
    assert KSDA(sample_shape=(48,), effort="quick").fit(frame, y).sample_shape_ == (48,)


def test_samples_in_another_arrangement_are_refused_even_by_a_table():
    X, y = blobs(n_features=24)
    model = KSDA(kernel="rbf").fit(X.reshape(-1, 3, 8), y)
    assert model.sample_shape_ == (24,)
    assert model.explain(X[:2].reshape(-1, 3, 8)).shape == (2, 24)
    with pytest.raises(ValueError, match=r"\(8, 3\).*\(3, 8\)"):
        model.predict(X.reshape(-1, 8, 3))
