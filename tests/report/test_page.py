"""The sentences of a report, and the columns of its tables."""

import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from ksda import KDA, assess
from ksda.assessment import Study
from ksda.report import summary
from ksda.report.page import describe, isolator
from ksda.report.wording import cautions
from tests.datasets import evaluated
from tests.samples import blobs

LINEAR = KDA(kernel="linear", alpha=1)


def batch_of(labels):
    X, y = blobs(60, 2)
    model = KDA(kernel="linear", alpha=1).fit(X[:40], np.array(["a", "b"])[y[:40]])
    return evaluated(model, X[40:], np.resize(labels, 20))


def test_the_auc_says_that_it_omits_an_unknown_class():
    results = batch_of(["a", "b", "new"])
    assert "knows no class 'new'" in cautions(results)[0]
    assert summary.performance(results)["AUC"].endswith("over the classes that the model knows")
    assert re.search("unweighted mean.*the model knows.*Rows of “new”", describe(results)[0])
    assert "knows" not in summary.performance(batch_of(["a", "b"]))["AUC"]


def test_a_batch_of_one_class_has_no_chance_level_and_cites_no_auc():
    results = batch_of(["a"])
    assert not {"Balanced accuracy", "Majority baseline"} & set(summary.performance(results))
    assert "largest class" not in Study(results)._page()
    paragraph, references = describe(results)
    assert "in 1 class:" in paragraph
    assert not re.search("AUC|DeLong", " ".join([paragraph, *references]))


def test_right_to_left_names_keep_their_order():
    X, y = blobs(40, 2, gap=4)
    frame = pd.DataFrame(X, columns=["العمر (سنة)", "العمر", "ضغط الدم", "<الوزن>"])
    study = assess(frame, y, estimator=LINEAR, cv=2)
    page = study._page().replace("&lt;", "<").replace("&gt;", ">")
    ranked = ", ".join(f"<bdi>{name}</bdi>" for name in study.importances["column"][:3])
    assert f"relies most on columns {ranked}." in page


def test_isolation_escapes_html_and_covers_names_that_it_was_not_given():
    assert isolator(["<b>سن"])("<i>, <b>سن, רמת סוכר") == (
        "&lt;i&gt;, <bdi>&lt;b&gt;سن</bdi>, <bdi>רמת סוכר</bdi>"
    )


def test_held_out_rows_have_their_group_beside_an_id_of_that_name():
    (X, y), groups = blobs(40, 2), np.arange(40) // 4
    frame = pd.DataFrame(X, pd.Index([f"S{row}" for row in range(40)], name="group"))
    rows = assess(frame, y, estimator=LINEAR, groups=groups, cv=2, repeats=2).held_out
    assert list(rows)[:4] == ["row", "group_id", "group", "repeat"]
    assert rows["group"].tolist() == groups[rows["row"]].tolist()


@pytest.mark.parametrize(("shape", "name"), [((4, 6), "x10"), ((4, 6, 3), "x32")])
def test_a_pixel_is_named_by_its_row_and_column_from_one(shape, name):
    X, y = np.random.default_rng(0).normal(size=(20, np.prod(shape))), np.arange(20) % 2
    model = KDA(effort="quick", structure="image", sample_shape=shape)
    table = assess(X, y, estimator=model, cv=2).importances.set_index("column")
    assert table.loc[name, ["pixel_row", "pixel_column"]].tolist() == [2, 5]
    assert not {"channel", "time"} & set(table)


def test_the_theme_has_every_colour_and_font_of_the_page_and_styles_nothing():
    folder = files("ksda.report") / "templates"
    theme, layout = ((folder / name).read_text("utf-8") for name in ("theme.css", "page.css"))
    assert re.findall(r"(\S+) \{", theme) == [":root"]
    assert not re.search(r"#[0-9a-f]{6}|serif", layout)
    assert theme.strip() in Study(batch_of(["a", "b"]))._page()
