"""Where the reader stops, its error names the keywords that would settle it, and their values."""

import pickle

import pandas as pd
import pytest

from ksda._utils.guards import InputError
from tests.corpus import read, write
from tests.io.test_workbooks import FRAME, book

VALUES = FRAME[list("abcd")]
TWO_TARGETS = VALUES.assign(diagnosis=["ill", "well"] * 15, sex=["f", "f", "m"] * 10)
LONG = VALUES.assign(sample=[f"K{n}" for n in range(30)], label=FRAME["label"]).melt(
    ["sample", "label"], var_name="analyte"
)[["sample", "analyte", "value", "label"]]


def with_first_cells(*cells):
    return FRAME.assign(a=pd.Series([*cells, *range(30 - len(cells))], dtype=object))


@pytest.mark.parametrize(
    ("name", "content", "choices"),
    [
        ("a.xlsx", book(May=FRAME, June=FRAME), {"sheet": ["May", "June"]}),
        ("a.csv", TWO_TARGETS, {"target": ["diagnosis", "sex"]}),
        ("a.csv", LONG, {"long": ["sample,analyte,value"], "groups": ["sample"]}),
        ("a.csv", with_first_cells(999, 999), {"missing": ["999"], "keep": ["a"]}),
        ("a.csv", FRAME.assign(label=["Aa", "AA", "b"] * 10), {"exact_labels": [True]}),
        ("a.csv", with_first_cells("1,234")[["a", "label"]], {"decimal": [".", ","]}),
    ],
)
def test_each_choice_settles_the_stop(name, content, choices):
    with pytest.raises(InputError) as caught:
        read(write(name, content))
    assert pickle.loads(pickle.dumps(caught.value)).choices == choices
    for keyword, values in choices.items():
        for value in values:
            assert read(name, **{keyword: value}).y is not None


def test_a_fault_that_no_flag_mends_has_no_choices():
    with pytest.raises(InputError, match="empty") as caught:
        read(write("a.csv", ""))
    assert caught.value.choices == {}
