"""Columns that look like IDs or numbers, and are not."""

import numpy as np
import pandas as pd
import pytest

import ksda
from tests.samples import blobs

X, y = blobs()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(X).add_prefix("x").rank(),
        pd.DataFrame(X, columns=["spectrum", "Unnamed: 1", "Unnamed: 2", "Unnamed: 3"]),
    ],
    ids=["ranks", "a merged heading"],
)
def test_measurements_are_kept(frame):
    assert ksda.SDA().fit(frame.assign(sex=["f", "m"] * 45), y).components_.shape[1] == 6


def test_an_array_without_the_left_out_columns_is_named_in_a_warning():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=range(90))
    with pytest.warns(UserWarning, match="Left out of X: 'id'"):
        model = ksda.SDA().fit(frame, y)
    with pytest.warns(UserWarning, match="4 of the 5 columns.*a, b, c"):
        np.testing.assert_allclose(model.transform(X), model.transform(frame))


def test_a_scale_that_ends_in_a_word_is_categories_in_a_file(tmp_path):
    doors = np.resize(["2", "3", "4", "5more"], 90)
    pd.DataFrame({"doors": doors, "mass": X[:, 0], "class": y}).to_csv(tmp_path / "t.csv")
    assert ksda.read(tmp_path / "t.csv").X["doors"].tolist() == doors.tolist()
