"""Real studies get their true figures with no flag but the target. They need the data folder."""

import pandas as pd
import pytest

from ksda import KSDA, assess, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def designs(paper_data):
    return paper_data.parent / "designs"


def figure(study, metric="accuracy"):
    return study.metrics.set_index(["metric", "class"]).loc[metric, ""]


def test_the_speakers_inside_the_ids_are_held_out(designs):
    study = assess(read(designs / "parkinsons_voice.csv", target="status"))
    assert study.held_out["group"].nunique() == 32
    assert figure(study).value == pytest.approx(0.74, abs=0.05)


def test_a_meta_analysis_has_a_usable_interval_and_the_markers_of_its_paper(designs):
    table = pd.read_parquet(designs / "crc_wirbel.parquet")[:575]
    study = assess(table.drop(columns="class"), table["class"], estimator=KSDA(effort="quick"))
    assert study.subgroups["level"].nunique() == 5
    assert 0.6 < figure(study, "auc").low < figure(study, "auc").high < 0.95
    assert (study.importances["q_value"] < 1e-5).sum() == pytest.approx(29, abs=2)


@pytest.mark.parametrize("normalize", [None, "clr"])
def test_paired_biopsies_have_the_same_markers_under_either_normalisation(designs, normalize):
    data = read(designs / "kostic_tumour.parquet", target="class")
    study = assess(data, paired=True, normalize=normalize)
    assert (study.importances["q_value"] < 0.05).sum() == pytest.approx(80, abs=5)
    assert figure(study).value > 0.88


def test_without_the_variety_that_has_its_own_date_the_others_carry_over_to_a_new_one(designs):

    table = pd.read_parquet(designs / "grapes_days.parquet")
    study = assess(table.drop(columns="class"), table["class"])
    assert "left out grn (100 rows) as untestable" in repr(study)
    assert figure(study).value > 0.95
    rest = table[table["class"] != "grn"]
    X, y, is_first = rest.drop(columns=["class", "batch"]), rest["class"], rest["batch"] < "1"
    assert KSDA().fit(X[is_first], y[is_first]).score(X[~is_first], y[~is_first]) > 0.93
