"""Frames with text and gaps, and arrays with NaN."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.base import clone

import ksda
from ksda import KDA, KNDA, KSDA, LPP, SDA
from ksda.data.dataset import as_dataset
from ksda.data.prepared import prepare
from ksda.data.steps import Wishes
from tests.commands import output_of
from tests.corpus import untuned
from tests.samples import CLASSICAL, blobs

X, y = blobs(60, n_features=3)
GAPPY = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
SITES = np.array(["north", "south", None])[(y + (np.arange(60) % 5 == 0)) % 3]
COLUMNS = {
    "a": GAPPY[:, 0],
    "site": list(SITES),
    "b": GAPPY[:, 1],
    "smokes": np.arange(60) % 2 == 0,
    "c": X[:, 2],
}
FRAME = pd.DataFrame(COLUMNS)


def by_hand(X):
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X)


def assert_flags(is_gap, labels, columns):
    """The model is that of the filled values, beside a column of marks for each of these."""
    X = np.where(is_gap, np.nan, np.random.default_rng(1).normal(size=is_gap.shape))
    marked = np.c_[by_hand(X), is_gap[:, columns]]
    expected = untuned().fit(marked, labels).transform(marked)
    np.testing.assert_allclose(untuned().fit(X, labels).transform(X), expected, atol=1e-6)


def answer(model, X):
    return (model.transform if hasattr(model, "transform") else model.predict)(X)


@pytest.mark.parametrize("estimator", [KSDA(), KNDA(), LPP(), *CLASSICAL], ids=repr)
def test_a_frame_is_its_medians_and_indicators_and_survives_saving(estimator, tmp_path):
    numbers = by_hand(FRAME.drop(columns="site").to_numpy(float))
    encoded = np.c_[numbers, SITES[:, None] == np.array([None, "north", "south"])]
    expected = answer(clone(estimator).fit(encoded, y), encoded)
    ksda.save(clone(estimator).fit(FRAME, y), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    assert list(model.feature_names_in_) == list(FRAME)
    for given in (FRAME, FRAME.iloc[:, ::-1].assign(more=1), pl.DataFrame(COLUMNS)):
        np.testing.assert_allclose(answer(model, given), expected, atol=1e-8)
    np.testing.assert_allclose(answer(model, FRAME[7:8]), expected[7:8], atol=1e-8)


@pytest.mark.parametrize(
    "given",
    [
        pl.DataFrame(COLUMNS, nan_to_null=True),
        pl.DataFrame(COLUMNS).cast({"site": pl.Categorical}),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"site": "category"}).set_axis(np.arange(60)[::-1]),
        FRAME.astype(object),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
    ],
    ids=range(8),
)
def test_every_form_of_a_table_gives_the_same_model(given):
    expected = KDA().fit(FRAME, y).predict_proba(FRAME)
    np.testing.assert_allclose(KDA().fit(given, y).predict_proba(given), expected, atol=1e-8)


def test_python_and_the_command_line_fit_the_same_model(tmp_path):
    FRAME.assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    output_of("fit", tmp_path / "table.csv", "-o", tmp_path / "model.ksda")
    theirs, ours = ksda.load(tmp_path / "model.ksda"), KSDA().fit(FRAME, y)
    np.testing.assert_allclose(theirs.predict_proba(FRAME), ours.predict_proba(FRAME), atol=1e-6)


def test_gaps_in_an_array_are_filled_from_the_training_rows_without_writing_to_it():
    given = GAPPY.copy()
    expected = KDA().fit(by_hand(GAPPY), y).predict_proba(by_hand(GAPPY))
    np.testing.assert_allclose(KDA().fit(given, y).predict_proba(given), expected)
    np.testing.assert_array_equal(given, GAPPY)
    model, middle = KDA().fit(X, y), np.median(X, axis=0)
    with pytest.warns(UserWarning, match="gaps"):
        empty = model.transform(np.full((1, 3), np.nan))
    np.testing.assert_allclose(empty, model.transform([middle]))


def test_a_gap_can_be_the_evidence():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    noise = random.normal(size=(200, 4))
    noise[labels == 1, 2] = noise[random.random(200) < 0.2, 0] = np.nan
    model = KDA().fit(noise[:100], labels[:100])
    assert model.score(noise[100:], labels[100:]) > 0.97
    assert model.feature_importances_.shape == (4,)
    assert model.feature_importances_[2] > 0.5


def test_columns_that_lack_the_same_rows_share_one_flag():
    labels = np.arange(100) % 2
    gaps = np.c_[labels, labels, 1 - labels] == 1
    assert_flags(gaps, labels, [0, 2])


def test_gaps_are_flagged_as_a_g_test_says():
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    is_gap = random.random((300, 30)) < 0.2 + np.outer(labels, np.linspace(0, 0.2, 30))
    tables = (pd.crosstab(column, labels) for column in is_gap.T)
    p_values = np.array([chi2_contingency(t, lambda_="log-likelihood").pvalue for t in tables])
    telling = np.flatnonzero(p_values < 0.01 / 30)
    assert 3 < len(telling) < 27
    assert_flags(is_gap, labels, telling)


@pytest.mark.filterwarnings("ignore:.*town")
@pytest.mark.parametrize("is_telling", [True, False])
def test_many_categories_are_used_and_leak_no_labels(is_telling):
    random = np.random.default_rng(0)
    towns = random.integers(150, size=900)
    labels = towns % 2 if is_telling else random.integers(2, size=900)
    frame = pd.DataFrame({"town": [f"t{town}" for town in towns], "x": random.normal(size=900)})
    model = KDA().fit(frame[:500].astype({"town": "category"}), labels[:500])
    if is_telling:
        assert model.score(frame[500:], labels[500:]) > 0.9
    else:
        assert np.abs(model.predict_proba(frame[500:]) - 0.5).mean() < 0.07


def test_each_of_the_callers_columns_has_one_importance():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["p", "q"])
    frame.insert(1, "site", np.array(list("abcd"))[np.where(np.arange(60) < 9, 3, y)])
    frame.insert(0, "name", [f"s{row}" for row in range(60)])
    frame["day"] = pd.date_range("2020-01-01", periods=60)
    with pytest.warns(UserWarning, match=r"name.*day"):
        model = KDA().fit(frame, y)
    assert model.feature_importances_.argmax() == 2
    assert model.feature_importances_[[0, 4]].tolist() == [0, 0]
    assert (model.feature_scales_.shape, model.axis_importances_.shape) == ((5,), (5, 2))
    assert model.score(frame.drop(columns=["name", "day"]), y) > 0.85


@pytest.mark.parametrize(
    "column",
    [{"sample_id": np.arange(260)}, {"batch": [f"b{row // 2}" for row in range(260)]}],
    ids=["an integer ID", "130 categories"],
)
def test_a_column_that_follows_the_order_of_sorted_noise_is_no_evidence(column):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(260, 5))).add_prefix("x")
    labels, model = np.repeat([0, 1], 130), KDA(effort="quick")
    with pytest.warns(UserWarning, match=repr(*column)):
        study = ksda.assess(noise.assign(**column), labels, estimator=model, cv=2)
    without = ksda.assess(noise, labels, estimator=model, cv=2, batch=column.get("batch"))
    pd.testing.assert_frame_equal(study.metrics, without.metrics)


@pytest.mark.parametrize("keep", ["well_id", ["well_id"], pd.Index(["well_id", "a"]), True])
def test_a_column_that_looks_like_an_id_can_be_kept(keep):
    frame = FRAME.assign(well_id=100 * y + np.arange(60))
    frame.attrs["keep"] = keep
    assert KDA(effort="quick").fit(frame, y).feature_importances_[-1] > 0


def test_new_rows_with_surprises():
    model = KDA().fit(FRAME, y)
    with pytest.warns(UserWarning, match="west"):
        model.predict(FRAME.assign(site="west"))
    with pytest.raises(ValueError, match="'b'"):
        model.predict(FRAME.drop(columns="b"))
    with pytest.raises(ValueError, match=r"'c'.*high"):
        model.predict(FRAME.assign(c="high"))


def test_rows_of_no_weight_teach_no_category_and_no_median():
    frame = pd.concat([FRAME, FRAME[:9].assign(site="west", a=99.0)])
    model = KDA().fit(frame, np.r_[y, y[:9]], sample_weight=np.arange(69) < 60)
    np.testing.assert_allclose(model.transform(FRAME), KDA().fit(FRAME, y).transform(FRAME))


def test_columns_named_by_numbers_are_found_in_any_order():
    X, y = blobs()
    frame = pd.DataFrame(X).join(pd.Series(np.array(["u", "v"])[y % 2], name=4))
    model = KSDA(effort="quick").fit(frame, y)
    np.testing.assert_array_equal(model.transform(frame.iloc[:, ::-1]), model.transform(frame))


@pytest.mark.parametrize(
    ("step", "dtype"),
    [(0.5, "category"), (0.5, str), (1, pd.CategoricalDtype(range(-20, 20), ordered=True))],
)
def test_measurements_stored_as_levels_stay_numbers(step, dtype):
    X, y = blobs(gap=1)
    numbers = pd.DataFrame(X.round().astype(int) * step, columns=list("abcd"))
    typed, plain = (KSDA(effort="quick").fit(each, y) for each in (numbers.astype(dtype), numbers))
    np.testing.assert_allclose(typed.transform(numbers + 0.1), plain.transform(numbers + 0.1))


def test_a_table_of_nothing_but_text_fits_as_a_frame_and_as_a_file(tmp_path):
    calls = np.array(["AA", "AG", "GG", "AT"])[np.where((y == 0) & (np.arange(60) < 30), 3, y)]
    genotypes = pd.DataFrame({"snp1": calls, "site": SITES})
    assert KSDA().fit(genotypes, y).score(genotypes, y) == 1
    genotypes.assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    assert "100.0%" in output_of("fit", tmp_path / "table.csv", "--effort", "quick")


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_column_that_was_empty_among_categories_may_hold_a_word_later(gap):
    frame = pd.DataFrame({"q1": X[:, 0], "q2": SITES, "q3": gap, "q4": X[:, 1], "q5": X[:, 2]})
    with pytest.warns(UserWarning, match="q3"):
        model = KSDA().fit(frame, y)
    assert (model.predict_proba(frame.assign(q3="yes")) == model.predict_proba(frame)).all()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "names", [["x0", "x1", "x2", "x3"], ["spectrum", "Unnamed: 1", "Unnamed: 2", "Unnamed: 3"]]
)
def test_ranks_and_columns_under_a_merged_heading_are_no_ids(names):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=names)
    frame = frame.rank() if names[0] == "x0" else frame
    assert SDA().fit(frame.assign(sex=["f", "m"] * 45), y).components_.shape[1] == 6


def test_an_array_may_lack_the_columns_that_were_left_out():
    frame = pd.DataFrame(X, columns=list("abc")).assign(id=range(60))
    with pytest.warns(UserWarning, match="'id'"):
        model = SDA().fit(frame, y)
    with pytest.warns(UserWarning, match="a, b, c"):
        np.testing.assert_allclose(model.transform(X), model.transform(frame))


@pytest.mark.filterwarnings("ignore:X")
@pytest.mark.parametrize("first", [0.5, -9999])
def test_large_floats_beside_an_id_are_copied_only_if_a_cell_must_change(first, lower):
    lower("bytes in memory", 100)
    values = np.abs(X)
    values[0, 0] = first
    frame = pd.DataFrame(values, columns=list("abc"), copy=False)
    frame.insert(1, "id", range(60))
    features = prepare(as_dataset(frame, y), Wishes()).features
    assert np.shares_memory(features, values) == (first == 0.5)
    np.testing.assert_array_equal(features, np.where(values < 0, np.nan, values))
    assert values[0, 0] == first


def test_many_codes_that_were_made_text_on_purpose_are_categories():
    random = np.random.default_rng(0)
    codes, ages = random.permutation(600) % 40, 18 + random.permutation(600) % 60
    X = pd.DataFrame(
        {"region": codes.astype(str), "age": ages.astype(str), "dose": random.random(600)}
    )

    def n_features(frame):
        return prepare(as_dataset(frame, codes % 2, wishes=Wishes()), Wishes()).features.shape[1]

    assert n_features(X) == 40 + 2
    assert n_features(X.astype(str)) == 3  # the type says nothing if all the columns have it


@pytest.mark.parametrize("gap", [None, "NA"])
def test_a_first_gap_among_categories_is_filled_and_not_novel(gap, tmp_path):
    random, y = np.random.default_rng(0), np.arange(240) % 2
    frame = pd.DataFrame(random.normal(size=(240, 4)) + y[:, None], columns=list("abcd"))
    frame["site"] = random.choice(list("pqr"), 240)
    ksda.save(ksda.KSDA(effort="quick").fit(frame[:160], y[:160]), tmp_path / "model.ksda")
    model, new = ksda.load(tmp_path / "model.ksda"), frame[160:].assign(site=gap)
    with pytest.warns(UserWarning, match="filled 80 missing value.s. in site"):
        novelty, accuracy = model.novelty_score(new), model.score(new, y[160:])
    usual = new.assign(site=frame["site"][:160].mode()[0])
    np.testing.assert_allclose(novelty, model.novelty_score(usual))
    assert np.mean(novelty > model.novelty_threshold_) < 0.15
    assert accuracy > model.score(frame[160:], y[160:]) - 0.05
