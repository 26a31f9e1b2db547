"""`ksda.read`, and fitting what it gives."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import ksda
from ksda import KSDA
from tests.commands import output_of
from tests.samples import blobs, bursts, strokes, subjects

pytestmark = pytest.mark.filterwarnings(r"ignore:.*[/\\]:UserWarning")  # what the reader decided

X, y = blobs(30, n_features=2)
KINDS = np.array(["a", "b", "QC"])[y]
TABLE = pd.DataFrame(X.round(2), columns=["p", "q"]).assign(dose=y % 2, kind=KINDS)
IDS = [f"S{row}" for row in range(30)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def test_a_table_comes_with_its_ids_and_what_else_is_known(path):
    table = TABLE.assign(subject=np.arange(30) // 2, day="2024-05-01", sample_id=IDS, w=y + 1)
    table.to_csv(path, index=False)
    with pytest.warns(UserWarning, match=r"left out day \(dates.*left out sample_id \(an ID"):
        data = ksda.read(str(path), target="kind", groups="subject", weights="w")
    pd.testing.assert_frame_equal(data.X, TABLE[["p", "q", "dose"]].astype(float))
    assert data.y.tolist() == KINDS.tolist()
    assert data.groups.tolist() == list(map(str, table.subject))
    assert data.weights.tolist() == table.w.tolist()
    assert data.ids.tolist() == IDS
    assert data.sheet.to_dict("list") == {"sample_id": IDS, "day": ["2024-05-01"] * 30}


@pytest.mark.filterwarnings("error")
def test_a_clean_table_needs_no_keyword_and_gets_no_warning(path):
    TABLE.assign(kind=y).to_csv(path, index=False)
    data = ksda.read(path)
    assert (list(data.X), data.y.tolist()) == (["p", "q", "dose"], y.tolist())
    assert data.groups is data.ids is data.weights is None
    assert data.sheet.shape == (30, 0)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"ignore": "q", "categorical": ["dose"]}, "--ignore q --categorical dose"),
        ({"keep": "well_id", "drop_class": "QC"}, "--keep well_id --drop-class QC"),
        ({"classes": ["a", "b"], "below_limit": "zero"}, "--classes a,b --below-limit zero"),
    ],
)
def test_keywords_give_the_model_that_the_flags_do(keywords, flags, path, tmp_path):
    table = TABLE.assign(p=["<0.5", *TABLE.p[1:]], well_id=np.arange(30))
    table.to_csv(path, index=False, sep=";")
    saved = tmp_path / "model.ksda"
    output_of("fit", path, "--target", "kind", *flags.split(), "--effort", "quick", "-o", saved)
    data = ksda.read(path, target="kind", delimiter=";", header=1, **keywords)
    ours, theirs = KSDA(effort="quick").fit(data.X, data.y), ksda.load(saved)
    assert list(ours.feature_names_in_) == list(theirs.feature_names_in_)
    assert list(ours.classes_) == list(theirs.classes_)
    np.testing.assert_allclose(ours.predict_proba(data.X), theirs.predict_proba(data.X), atol=1e-6)


def test_a_sample_sheet_is_joined_to_samples_in_columns(path, tmp_path):
    TABLE[["p", "q"]].set_axis(IDS).T.to_csv(path)
    sheet = pd.DataFrame({"tube": IDS, "kind": KINDS, "age": np.arange(30) + 20})
    sheet[::-1].to_csv(tmp_path / "sheet.csv", index=False)
    data = ksda.read(path, metadata=tmp_path / "sheet.csv", join_on="tube", target="kind")
    pd.testing.assert_frame_equal(data.X, TABLE[["p", "q"]])
    assert (data.y.tolist(), data.ids.tolist()) == (KINDS.tolist(), IDS)
    assert data.sheet.age.tolist() == list(map(str, sheet.age))


def test_a_study_holds_the_groups_out_whole(path):
    rows, labels, groups = subjects(20, 4)
    pd.DataFrame(rows).add_prefix("x").assign(who=groups, kind=labels).to_csv(path, index=False)
    data, options = ksda.read(path, groups="who"), {"estimator": KSDA(effort="quick"), "cv": 2}
    ours = ksda.assess(data.X, data.y, groups=data.groups, **options)
    expected = ksda.assess(rows, labels, groups=groups.astype(str), **options)
    pd.testing.assert_frame_equal(ours.metrics, expected.metrics, atol=1e-6)


def test_a_table_without_labels(path):
    TABLE[["dose", "p", "q"]].to_csv(path, index=False)
    with pytest.warns(UserWarning, match="read without labels"):
        data = ksda.read(path)
    assert (list(data.X), data.y) == (["dose", "p", "q"], None)
    TABLE[["p", "q", "dose"]].to_csv(path, index=False)
    data = ksda.read(path, target=False)
    assert (list(data.X), data.y) == (["p", "q", "dose"], None)


def test_a_folder_of_images_keeps_their_shape(tmp_path):
    rows, labels = strokes(12)
    pictures = (128 + 20 * rows).clip(0, 255).astype(np.uint8).reshape(-1, 14, 18)
    for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        (folder := tmp_path / "ab"[label] / f"slide{number // 4}").mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(picture).save(folder / f"{number:02}.png")
    data = ksda.read(tmp_path, groups="folder")
    np.testing.assert_allclose(255 * data.X[..., 0], np.r_[pictures[::2], pictures[1::2]])
    assert (data.ids[0], data.groups[0], data.y[0]) == ("a/slide0/00.png", "a/slide0", "a")
    assert list(data.sheet) == ["file", "folder"]
    model = KSDA(effort="quick").fit(data.X, data.y, data.groups)
    assert model.structure_ == "image"
    unlabelled = ksda.read(tmp_path / "a" / "slide0")
    assert unlabelled.y is None
    np.testing.assert_allclose(model.transform(unlabelled.X), model.transform(data.X[:2]))


def test_an_array_of_channels_keeps_its_shape(tmp_path):
    rows, labels = bursts(20, length=40, n_channels=2)
    np.savez(tmp_path / "a.npz", X=rows.reshape(20, 2, 40), y=labels)
    data = ksda.read(tmp_path / "a.npz")
    model = KSDA(effort="quick").fit(data.X, data.y)
    assert (data.X.shape, model.sample_shape_) == ((20, 2, 40), (2, 40))
    with pytest.raises(ValueError, match=r"shape \(40, 2\), but the model's have \(2, 40\)"):
        model.predict(data.X.transpose(0, 2, 1))


def test_a_sparse_file_stays_sparse(tmp_path):
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"))
    data = ksda.read(tmp_path / "a.svm")
    assert sparse.issparse(data.X)
    np.testing.assert_allclose(data.X.toarray(), X)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"target": "class"}, ValueError, "no column named 'class'"),
        ({"target": "p"}, ValueError, "does not look like class labels"),
        ({"header": -1}, ValueError, "header must be"),
        ({"below_limit": "median"}, ValueError, "half, zero or gap"),
        ({"sep": ";"}, TypeError, "sep"),
    ],
)
def test_a_bad_keyword_is_named(keywords, error, message, path):
    TABLE.to_csv(path, index=False)
    with pytest.raises(error, match=message):
        ksda.read(path, **keywords)
