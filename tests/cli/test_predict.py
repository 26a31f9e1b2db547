import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ksda
from ksda._utils.atomic import inert
from tests.commands import error_from, output_of, run, table_from, write
from tests.samples import blobs, spectra

X, y = blobs(60, gap=4)
TRAINING = pd.DataFrame(X.round(4), columns=["Mass", "b", "c", "d"]).assign(site=list("pq") * 30)
TRAINING.insert(0, "id", [f"{i:03}" for i in range(60)])
TRAINING.insert(1, "label", np.array(["=1+1", "NA", "007"])[y])
LABELS = np.array(["'=1+1", "NA", "007"])[y]
TOWNS = [f"town {number}" for number in range(80)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    TRAINING.to_csv(folder / "train.csv", index=False)
    output_of(
        "fit",
        folder / "train.csv",
        "--target",
        "label",
        "--exact-labels",
        "--output",
        folder / "model.ksda",
    )
    return folder / "model.ksda"


@pytest.fixture
def new(tmp_path):
    def new(frame, **options):
        frame.to_csv(tmp_path / "new.csv", **{"index": False} | options)
        return tmp_path / "new.csv"

    return new


def test_predictions_then_probabilities_then_the_novelty_flag(model, new):
    frame = TRAINING.copy()
    frame.loc[59, "b"] = 500
    table = table_from("predict", model, new(frame))
    assert list(table) == [
        "id",
        "prediction",
        "probability_007",
        "probability_=1+1",
        "probability_NA",
        "novel",
        "novelty",
        "problem",
    ]
    assert table.prediction[:59].tolist() == LABELS[:59].tolist()
    np.testing.assert_allclose(table.iloc[:59, 2:5].astype(float).sum(axis=1), 1)
    assert table.novel[59]
    assert table.novelty.idxmax() == 59
    assert table.novel.mean() < 0.1


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda frame: frame.iloc[:, ::-1].assign(extra="x"), {}),
        (lambda frame: frame.rename(columns={"Mass": " mass "}), {"sep": ";", "decimal": ","}),
        (lambda frame: frame.assign(site=frame.site.str.upper()), {"index": True}),
        (lambda frame: frame, {"header": False}),
        (lambda frame: frame.drop(columns="label"), {"header": False}),
        (lambda frame: frame.drop(columns=["id", "label"]), {"header": False}),
    ],
)
def test_columns_are_matched_by_name_or_else_position(model, new, change, options):
    expected = table_from("predict", model, new(TRAINING))
    found = table_from("predict", model, new(change(TRAINING), **options))
    has_ids = "id" in change(TRAINING)
    pd.testing.assert_frame_equal(found, expected if has_ids else expected.drop(columns="id"))


def test_blocks_and_single_rows_change_nothing_and_ids_stay_as_typed(model, new, lower):
    expected = table_from("transform", model, new(TRAINING))
    pd.testing.assert_frame_equal(table_from("transform", model, new(TRAINING[:1])), expected[:1])
    lower("cells in a block of text", 50)
    pd.testing.assert_frame_equal(table_from("transform", model, new(TRAINING)), expected)
    lines = output_of("transform", model, new(TRAINING), "--id", "ID").splitlines()
    assert (lines[0][:16], lines[8][:4]) == ("id,axis_1,axis_2", "007,")


def test_gaps_and_unseen_categories_warn(model, new):
    result = run("predict", model, new(TRAINING.assign(site="r", c=None)[:2]))
    assert "filled 2 missing value(s) in c " in result.stderr
    assert "unseen in training: 'r'" in result.stderr
    assert len(result.stdout.splitlines()) == 3


def test_an_error_names_its_place_and_leaves_the_earlier_output(model, new, tmp_path, lower):
    assert "lacks column(s) that the model needs: 'c'" in error_from(
        "predict", model, new(TRAINING.drop(columns="c"))
    )
    assert "cannot be read as a ksda model" in error_from("predict", new(TRAINING), model)
    lower("cells in a block of text", 50)
    (output := tmp_path / "out.csv").write_text("prediction\nearlier")
    path = new(TRAINING)
    path.write_text(path.read_text() + "x,NA,1,2,3,4,p\n" + "y,NA,1,2")
    assert "row 63: found 4 cells" in error_from("predict", model, path, "-o", output)
    assert output.read_text() == "prediction\nearlier"


def test_python_and_the_command_line_share_models(model, new, tmp_path):
    loaded = ksda.load(model)
    assert loaded.score(TRAINING, TRAINING.label) == 1
    assert not hasattr(loaded.fit(X, y), "feature_names_in_")  # a refit forgets the file
    assert loaded.score(X, y) == 1
    ksda.save(apac := ksda.APAC().fit(X, y), path := tmp_path / "apac.ksda")
    assert table_from("predict", path, write(tmp_path / "x.csv", X)).to_dict("list") == {
        "prediction": apac.predict(X).tolist(),
        "problem": [""] * len(X),
    }
    gappy = run("predict", path, write(tmp_path / "x.csv", X, x2=None))
    assert f"filled {len(X)} missing value(s)" in gappy.stderr
    assert gappy.stdout.replace(",", "").split()[1:] == list(
        map(str, apac.predict(np.where(X[:, 2:3] == X, np.nan, X)))
    )


def test_a_folder_of_images_from_fit_to_predictions(tmp_path):
    for index in range(16):
        (folder := tmp_path / "images" / ["dark", "light"][index % 2]).mkdir(
            parents=True, exist_ok=True
        )
        pixels = np.random.default_rng(index).integers(99, size=(6, 5, 3)) + 150 * (index % 2)
        Image.fromarray(np.uint8(pixels)).save(folder / f"{index}.png")
    output_of(
        "fit", tmp_path / "images", "-o", tmp_path / "m.ksda", "--report", tmp_path / "r.html"
    )
    grey = np.random.default_rng(0).integers(150, 250, (50, 50), np.uint8)
    Image.fromarray(grey).save(tmp_path / "new.jpg")
    assert table_from("predict", tmp_path / "m.ksda", tmp_path / "new.jpg").iloc[
        0, :2
    ].tolist() == ["new.jpg", "light"]


def test_only_what_would_run_as_a_formula_is_marked():
    assert all(inert(text) == f"'{text}" for text in ("=1+1", "@SUM(A1)", "+A1", "-2+3", " =1"))
    assert all(inert(text) == text for text in ("-1", "+1.5", "-", "+", "++", "a=b", "-1e-3"))


def test_a_model_without_names_loses_no_first_row_and_keeps_its_decimal_mark(tmp_path):
    rows = "".join(f"{3 + i % 2}.{400 + i};{i % 5},5;{i % 3};{'ab'[i % 2]}\n" for i in range(30))
    (path := tmp_path / "data.csv").write_text(rows)
    output_of("fit", path, "-o", model := tmp_path / "model.ksda")
    path.write_text("4.410;2;1\n;;\n3.410;2;1\n")
    assert table_from("predict", model, path).prediction.tolist() == ["b", "", "a"]
    path.write_text("S1;3410;2;1\nS2;4410;2;1\n")
    assert table_from("predict", model, path, "--id", 1).prediction.tolist() == ["a", "b"]


def test_every_id_is_copied_and_sets_and_reasons_are_those_of_python(model, new):
    rows, fitted = TRAINING.assign(b=TRAINING.b + 0.5), ksda.load(model)
    flags = ["--id", "id", "--id", "site", "--level", 0.8, "--explain", 2]
    table = table_from("predict", model, new(rows), *flags)
    assert list(table)[:3] == ["id", "site", "prediction"]
    assert list(table)[-4:] == ["possible_classes", "reason_1", "reason_2", "problem"]
    sets = [" | ".join(fitted.classes_[row]) for row in fitted.predict_set(rows, 0.8)]
    assert table.possible_classes.tolist() == list(map(inert, sets))
    reasons = pd.DataFrame(fitted.explain(rows), columns=fitted.feature_names_in_)
    strongest = zip(reasons.idxmax(axis=1), reasons.max(axis=1), strict=True)
    assert table.reason_1.tolist() == [f"{name} ({gain:+.2f})" for name, gain in strongest]
    assert "between 0 and 1" in error_from("predict", model, new(rows), "--level", 90)
    assert "5 reasons" in error_from("predict", model, new(rows), "--explain", 6)


def test_a_curves_reasons_are_stretches(tmp_path):
    X, y = spectra(41)
    ksda.save(ksda.KSDA().fit(X, y), model := tmp_path / "model.ksda")
    table = table_from("predict", model, write(tmp_path / "x.csv", X[:10]), "--explain", 1)
    assert set(table.reason_1.str[:-8]) <= {"76 to 80", "81 to 85"}


@pytest.mark.parametrize("command", ["predict", "transform"])
def test_training_rows_are_noticed_and_new_ones_are_not(model, new, command):
    rows = TRAINING.assign(b=TRAINING.b + 0.001 * (TRAINING.index >= 20))
    assert "20 of these 60 rows were seen" in run(command, model, new(rows[::-1])).stderr
    assert "were seen" not in run(command, model, new(rows[20:])).stderr


@pytest.mark.parametrize("kind", ["one column", "coarse", "many categories", "wide, with gaps"])
def test_seen_rows_are_told_from_rows_that_are_merely_close(kind, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "one column": random.normal(size=(400, 1)),
            "coarse": random.integers(2, size=(400, 4)),
            "many categories": {"x": random.normal(size=400), "town": np.tile(TOWNS, 5)},
            "wide, with gaps": np.where(
                random.random((60, 300)) < 0.1, np.nan, 1e6 * random.random((60, 300))
            ),
        }[kind]
    ).rename(columns=lambda name: f"c{name}")
    known, fresh = frame[: len(frame) * 3 // 5], frame[len(frame) * 3 // 5 :]
    fitted = ksda.KSDA(effort="quick").fit(known, random.integers(2, size=len(known)))
    ksda.save(fitted, model := tmp_path / "model.ksda")
    for rows, warns in ((known, kind != "coarse"), (fresh, False)):
        rows.to_csv(tmp_path / "x.csv", index=False)
        result = run("predict", model, tmp_path / "x.csv")
        assert result.exit_code == 0
        assert (f"{len(rows)} of these" in result.stderr, "were seen" in result.stderr) == (
            warns,
        ) * 2
