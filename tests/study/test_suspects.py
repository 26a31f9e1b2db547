"""Subjects, batches and totals that could produce a result, and columns that could not."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from ksda import KSDA, assess
from ksda.data.subjects import association, traits_of
from ksda.report.page import describe
from ksda.report.wording import cautions
from ksda.study import analysis
from ksda.study.suspects import StandIn, find_suspects
from tests.commands import run, write
from tests.datasets import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEAREST, RIDGE = KNeighborsClassifier(1), RidgeClassifier()
WELL = "The classes separate well."


def noise(n_rows, width=20, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, width))


def visits():
    """Noise from 30 subjects, four rows each."""
    who = np.arange(120) // 4
    return noise(30)[who] + 0.7 * noise(120, seed=1), who % 2, who


def separate(n_rows=60):
    y = np.arange(n_rows) % 2
    return noise(n_rows) + 1.5 * y[:, None], y


def studied(X, y, estimator=RIDGE, groups=None, **sheet):
    return assess(X, y, estimator=estimator, groups=groups, sheet=pd.DataFrame(sheet), n_jobs=1)


def suspects(X, y, **sheet):
    data = replace(prepared(X, y), origin=pd.DataFrame(sheet))
    return [s.trait.name for s in find_suspects(traits_of(data), data, StandIn(data))]


def test_a_subject_that_is_not_held_out_is_named_and_its_age_is_not():
    X, y, who = visits()
    age = np.random.default_rng(0).integers(40, 60, 30)[who]
    study = studied(
        X, y, NEAREST, "none", age=age, who=who, alias=who + 100, visit=np.arange(120) % 4
    )
    by_group = assess(X, y, estimator=NEAREST, groups=who, cv=3).metrics["value"][0]
    assert study.checks.to_numpy().tolist() == [[n, "repeats", by_group] for n in ("who", "alias")]
    assert by_group < 0.65 < 0.9 < study.metrics["value"][0]
    assert study.verdict == "The classes seem to differ, but that may be due to 'who'."
    assert studied(X, y, NEAREST, groups=who, age=age, who=who).checks.empty


def test_the_command_line_gives_a_batch_in_the_json_the_cautions_and_the_methods(tmp_path):
    y = np.arange(40) % 2
    batch, names = y ^ (np.arange(40) < 4), [f"S{row}" for row in range(40)]
    path = write(tmp_path / "data.csv", noise(40) + 2 * batch[:, None], sample_id=names)
    sheet = pd.DataFrame({"sample_id": names, "batch": batch, "status": y})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    flags = ["--metadata", tmp_path / "sheet.csv", "--target", "status", "--effort", "quick"]
    found = json.loads(run("fit", path, *flags, "--json").stdout)
    [check], [caution] = found["checks"], found["cautions"]
    assert (check["column"], check["finding"]) == ("batch", "goes with the class")
    assert check["accuracy_held_out"] < 0.5 < 0.8 < found["accuracy"]
    assert "--groups 'batch'" in caution
    assert f"{check['accuracy_held_out']:.0%}" in caution
    assert "'batch'" in found["verdict"]
    assert "well" not in found["verdict"]


def test_a_batch_is_found_among_the_features_and_beside_the_groups():
    X, y, who = visits()
    plate = 2 * (who % 4 // 2) + (y ^ (who < 2))
    X = X + 4 * noise(4, seed=2)[plate]
    study = studied(X, y, groups=who, axis=plate)
    assert study.checks["column"].tolist() == ["axis"]
    paragraph = describe(study._results)[0]
    assert "'axis' goes with the class. With each of its values held" in paragraph
    frame = pd.DataFrame(X).add_prefix("x").assign(plate=plate.astype(str))
    assert assess(frame, y, estimator=RIDGE, groups=who).checks["column"].tolist() == ["plate"]


def test_a_batch_that_was_given_as_the_groups_is_not_suspected_again():
    site = np.arange(120) // 30
    y = (np.arange(120) % 30 < np.array([5, 25, 8, 22])[site]).astype(int)
    X = noise(120) + 1.5 * y[:, None]
    assert studied(X, y, site=site).checks["column"].tolist() == ["site"]
    study = studied(X, y, groups=site, site=site)
    assert study.checks.empty
    assert "site" not in study.verdict


def test_a_result_that_survives_keeps_its_grade():
    X, y = separate()
    study = studied(X, y, groups="none", patient=np.arange(60) // 2)
    assert study.verdict == "The classes separate well, also after allowing for 'patient'."


def test_a_batch_that_equals_the_class_cannot_be_held_out_but_a_second_label_is_quiet():
    X, y = separate()
    copies = {"diagnosis": np.where(y, "ill", "well"), "stage": np.where(y, np.arange(60) % 3, "")}
    assert studied(X, y, **copies, sample_no=np.argsort(np.argsort(y))).verdict == WELL
    study = studied(X, y, seqRun=np.where(y, "A", "B"))
    assert study.checks["accuracy_held_out"].isna().tolist() == [True]
    assert "cannot be told apart" in cautions(study._results)[0]
    assert "well" not in study.verdict


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M"])
def test_dates_are_tested_in_their_order(style):
    X, y = separate()
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60) * 3 + 150 * y, "D")
    assert suspects(X, y, taken=dates.strftime(style)) == ["taken"]


def test_an_even_batch_is_suspect_only_if_the_classes_differ_in_another_way_in_each():
    y, batch = np.arange(120) % 2, np.arange(120) // 30
    own_ways, shifts = noise(8, seed=1)[2 * batch + y], 2 * noise(4, seed=1)[batch]
    assert suspects(noise(120) + own_ways, y, batch=batch) == ["batch"]
    assert suspects(noise(120) + shifts + y[:, None], y, batch=batch) == []


def test_many_harmless_columns_are_quiet_in_19_runs_of_20():
    (X, y), alarms = separate(), 0
    for random in map(np.random.default_rng, range(40)):
        sheet = {f"kind{n}": random.integers(n, size=60) for n in (2, 3, 5, 10, 30)}
        sheet |= {"age": random.integers(20, 80, 60), "mass": random.normal(size=60)}
        alarms += bool(suspects(X, y, **sheet, batch=np.arange(60) // 20))
    assert alarms <= 2


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_deeper_sequencing_is_told_from_abundant_markers(form):
    random, y = np.random.default_rng(0), np.arange(40) % 2
    means = random.lognormal(4, 1, 60) * random.lognormal(0, 0.3, (40, 60))
    deeper = assess(form(random.poisson(means * (1 + y[:, None]))), y, estimator=NEAREST)
    [[column, _, accuracy]] = deeper.checks.to_numpy()
    assert column == "total"
    assert accuracy < 0.7 < deeper.metrics["value"][0]
    assert "--normalize total" in cautions(deeper._results)[0]
    means[:, :5] *= 1 + 20 * y[:, None]
    assert assess(form(random.poisson(means)), y, estimator=NEAREST).verdict == WELL


def test_however_many_are_suspect_the_refits_are_few_and_quick(monkeypatch):
    efforts, try_fold = [], analysis.try_fold

    def counting(estimator, *rest):
        efforts.append(estimator.effort)
        return try_fold(estimator, *rest)

    monkeypatch.setattr(analysis, "try_fold", counting)
    X, y = separate(40)
    sheet = {f"site{n}": y ^ (np.arange(40) // 4 == n) for n in range(8)}
    study = studied(X[:, :3], y, KSDA(), **sheet)
    assert study.checks["accuracy_held_out"].notna().sum() == 8
    assert efforts[:5] == ["normal"] * 5  # the study's own folds
    assert set(efforts[5:]) == {"quick"}
    assert len(efforts[5:]) <= 7
    assert "a simpler model" in cautions(study._results)[-1]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 6))
def test_the_stand_in_scores_as_refits_would(seed, n_sets):
    X, y, sets = noise(30, 4, seed), np.arange(30) % 3, np.arange(30) // 2 % n_sets
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    squares = np.sum((standard[:, None] - standard) ** 2, axis=2)
    gram, held = np.exp(-squares / squares.mean()) + 1, sets == 1
    ridged = gram[~held][:, ~held] + 0.1 * np.eye(np.sum(~held))
    expected = gram[held][:, ~held] @ np.linalg.solve(ridged, np.eye(3)[y[~held]])
    found = StandIn(prepared(X, y)).scores(sets)
    np.testing.assert_allclose(found[held], expected, atol=1e-9)


def test_p_values_of_a_table_hold_under_shuffles_and_match_a_large_tables():
    random, y = np.random.default_rng(0), np.arange(40) < 10
    codes = random.geometric(0.15, 40)
    tables = (crosstab(codes, random.permutation(y)).count for _ in range(1000))
    assert np.mean([association(table)[0] < 0.05 for table in tables]) == pytest.approx(0.05, 0.4)
    large = np.array([[500, 450, 300], [450, 500, 330]])
    assert association(large)[0] == pytest.approx(chi2_contingency(large).pvalue, rel=0.02)


def test_a_sheet_follows_the_rows_that_have_weight_and_must_fit():
    X, y, who = visits()
    weights, sheet = np.arange(120) >= 7, pd.DataFrame({"who": who}, index=np.arange(120)[::-1])
    study = assess(X, y, estimator=RIDGE, sheet=sheet, sample_weight=1.0 * weights)
    assert study._results.data.origin["who"].tolist() == who[7:].tolist()
    with pytest.raises(ValueError, match="sheet has 5 rows, but X has 120"):
        assess(X, y, sheet=sheet[:5])


CELLS = [["", "a", "b"], [None, 1, 2.5, np.inf], ["2020-01-02", "2021-13-45", ""], range(99), [""]]
NAMES = ["patient", "batch", "note", "total"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(8, 40), st.booleans())
def test_no_sheet_stops_a_study(seed, n_rows, has_groups):
    random, (X, y) = np.random.default_rng(seed), separate(n_rows)
    kinds = [np.array(CELLS[kind], dtype=object) for kind in random.integers(len(CELLS), size=4)]
    sheet = {name: random.choice(cells, n_rows) for name, cells in zip(NAMES, kinds, strict=True)}
    study = studied(X, y, NEAREST, np.arange(n_rows) // 2 if has_groups else None, **sheet)
    assert study.checks["accuracy_held_out"].dropna().between(0, 1).all()
    said = " ".join(cautions(study._results))
    assert all(repr(name) in said for name in study.checks["column"])
