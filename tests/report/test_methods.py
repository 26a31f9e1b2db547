"""The methods paragraph."""

import numpy as np
import pandas as pd
import pytest

import ksda
from ksda.report.page import describe


@pytest.mark.usefixtures("empty_pdfs")
def test_the_methods_count_every_exclusion_and_substitution(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"], dtype=object)
    table.loc[20:22, "a"], table.loc[30:31, "b"] = "<0.01", ""
    table["sample_id"], table["kind"] = range(40), ["QC"] * 4 + [""] * 6 + ["x", "y"] * 15
    table.to_csv(tmp_path / "data.csv", index=False)
    with pytest.warns(UserWarning, match="QC"):
        data = ksda.read(tmp_path / "data.csv", drop_class="QC")
    ksda.assess(data, estimator=ksda.KSDA(effort="quick"), cv=2).export(tmp_path / "out")
    paragraph = (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")
    for fact in (
        "left out 4 row(s) of class QC;",
        "3 value(s) below the detection limit",
        "6 row(s) without a label",
        "1 column (an ID): “sample_id”",
        "2 missing values",
    ):
        assert fact in paragraph
    assert "--" not in paragraph


@pytest.mark.usefixtures("empty_pdfs")
def test_the_methods_say_what_was_done_to_each_block_and_name_no_sample(tmp_path):
    ids, random = [f"K{row:03}" for row in range(40)], np.random.default_rng(0)
    genes = pd.DataFrame(random.random((40, 2)), columns=["a", "b"]).assign(id=ids)
    genes.assign(kind=["pilot"] * 4 + ["x", "y"] * 18).to_csv(tmp_path / "genes.csv", index=False)
    lipids = pd.DataFrame({"id": ids, "c": ["<LOD", *random.random(39)][::-1], "d": 0.5})
    lipids.drop(index=10).to_csv(tmp_path / "lipids.csv", index=False)
    with pytest.warns(UserWarning, match="K010"):
        data = ksda.read(sorted(tmp_path.glob("*.csv")), target="kind", drop_class="pilot")
    study = ksda.assess(data, estimator=ksda.KSDA(effort="quick"), cv=2)
    study.export(tmp_path / "out")
    paragraph = (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")
    assert "“genes”, ksda left out 4 row(s) of class pilot" in paragraph
    assert "“lipids”, ksda found no values for 1 sample(s)" in paragraph
    assert "1 value(s) below the detection limit in c" in paragraph
    assert "K010" not in paragraph


def test_the_methods_own_up_to_small_classes_a_confounder_and_unequal_lengths():
    random, y = np.random.default_rng(0), np.r_[np.arange(36) % 2, 2, 2, 2]
    waves = [random.normal(size=20 + row % 7) + 3 * label for row, label in enumerate(y)]
    sheet = pd.DataFrame({"grade": y})
    study = ksda.assess(waves, y, estimator=ksda.KSDA(effort="quick"), cv=2, sheet=sheet)
    paragraph, references = describe(study._results)
    for fact in (
        "both padded with its last reading and stretched",
        "Classes with fewer than 5 rows took no part",
        "“grade” matches the class",
        "“0” (18), “1” (18), “2” (3)",
    ):
        assert fact in paragraph
    cited = [reference.split()[0] for reference in references]
    assert cited == ["Benjamini", "DeLong", "Nadeau", "Wilson", "You"]
    assert "have no say in the verdict: 2." in study._page()
