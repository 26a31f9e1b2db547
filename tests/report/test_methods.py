"""The methods paragraph."""

import numpy as np
import pandas as pd
import pytest

import ksda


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
