"""The methods paragraph."""

import numpy as np
import pandas as pd

from ksda import KSDA
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.sheet import Hints
from ksda.report.methods import describe
from ksda.study.analysis import Protocol, analyse


def test_the_methods_count_every_exclusion_and_substitution(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"], dtype=object)
    table.loc[20:22, "a"], table.loc[30:31, "b"] = "<0.01", ""
    table["sample_id"], table["kind"] = range(40), ["QC"] * 4 + [""] * 6 + ["x", "y"] * 15
    table.to_csv(tmp_path / "data.csv", index=False)
    data = read_dataset(tmp_path / "data.csv", Roles(), Hints(drop_class=["QC"]))
    results = analyse(data, KSDA(effort="quick"), Protocol(cv=2))
    paragraph = describe(results)[0]
    for fact in (
        "left out 4 row(s) of class QC;",
        "3 value(s) below the detection limit",
        "6 rows without a label",
        "1 column (an ID): “sample_id”",
        "2 missing values",
    ):
        assert fact in paragraph
    assert "--" not in paragraph
