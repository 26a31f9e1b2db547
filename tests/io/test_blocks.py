"""Several files, joined by their samples' IDs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ksda
from tests.commands import error_from, output_of, run, table_from
from tests.corpus import assert_mentions, assert_values, fitted, read, write
from tests.samples import blocks

X, Y = blocks()
NEW, NEW_Y = blocks(150, seed=1)
IDS = [f"S{row}" for row in range(60)]


def write_blocks(folder, given, y, prefix=""):
    ids, paths = [f"S{row}" for row in range(len(y))], []
    for seed, (name, block) in enumerate(given.items()):
        paths.append(folder / f"{prefix}{name}.csv")
        block.assign(sample=ids).sample(frac=1, random_state=seed).to_csv(paths[-1], index=False)
    age = np.random.default_rng(0).normal(50 + 10 * y, 10).round()
    sheet = pd.DataFrame(
        {"sample": ids, "status": y, "age": age, "sex": np.resize(list("ffm"), len(y))}
    )
    sheet.to_csv(folder / f"{prefix}sheet.csv", index=False)
    return [*paths, "--metadata", folder / f"{prefix}sheet.csv"]


def test_files_are_joined_by_id_and_each_block_is_reported_alone(tmp_path):
    path, flags = tmp_path / "model.ksda", ["--target", "status", "--effort", "quick", "--json"]
    found = json.loads(
        output_of(
            "fit", *write_blocks(tmp_path, X, Y), *flags, "--covariates", "age,sex", "-o", path
        )
    )
    accuracy = {
        row["model"]: row["value"] for row in found["comparison"] if row["metric"] == "accuracy"
    }
    assert accuracy["genes alone"] < 0.7
    assert accuracy["covariates alone"] < 0.8 < accuracy["protein alone"]
    assert accuracy["KSDA"] > 0.85

    protein, nir, *sheet = write_blocks(
        tmp_path, {name: NEW[name] for name in ("protein", "nir")}, NEW_Y, "new_"
    )
    assert json.loads(output_of("evaluate", path, nir, protein, *sheet, "--json"))["accuracy"] > 0.9
    assert_mentions(run("predict", path, protein).stderr, "genes", "nir", "covariates")
    answers = table_from("predict", path, f"protein={protein}", nir)
    assert (answers["prediction"] == NEW_Y[answers["sample"].str[1:].astype(int)]).mean() > 0.9
    pd.read_csv(protein)[:1].to_csv(one := tmp_path / "one.csv", index=False)
    assert_mentions(run("predict", path, one, *sheet).stderr, "genes", "nir")
    assert len(table_from("predict", path, one, *sheet)) == 1
    assert "block" in error_from("predict", path, sheet[1])


TABLE = X["protein"].assign(sample=IDS, status=Y)
OTHER = TABLE.rename(columns={"p": "s", "q": "t", "r": "u"})


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (OTHER.drop(columns="sample"), ["second", "ID"]),
        (OTHER.assign(sample="T" + TABLE["sample"]), ["ID"]),
        (OTHER.assign(status=1 - Y), ["S0", "label"]),
        (pd.concat([OTHER, OTHER[:1]]), ["S0"]),
    ],
    ids=["no ids", "other ids", "other labels", "an id twice"],
)
def test_files_that_cannot_be_joined_are_refused(second, words):
    with pytest.raises(ValueError, match=words[0]) as refusal:
        read([write("first.csv", TABLE), write("second.csv", second)], target="status")
    assert_mentions(str(refusal.value), *words)


def test_a_sample_that_one_file_lacks_has_gaps_there():
    paths = {
        "a": write("first.csv", TABLE),
        "b": write("second.csv", OTHER[5:][::-1].drop(columns="status")),
    }
    with pytest.warns(UserWarning, match="5"):
        data = ksda.read(paths, target="status")
    assert (data.ids.tolist(), data.y.tolist()) == (IDS, Y.tolist())
    assert_values(data.X["a"], X["protein"])
    assert_values(data.X["b"], OTHER[[*"stu"]][5:].reindex(range(60)))


def test_the_methods_say_what_was_done_to_several_files(empty_pdfs):
    first = TABLE.assign(status=np.where(np.arange(60) < 7, "spare", np.array(["x", "y"])[Y]))
    second = np.exp(OTHER[[*"stu"]]).assign(sample=IDS).astype({"s": object})
    second.loc[10:12, "s"] = "<LOD"
    paths = write("first.csv", first), write("second.csv", second)
    output_of(
        "fit",
        *paths,
        "--target",
        "status",
        "--drop-class",
        "spare",
        "--kernel",
        "linear",
        "--export",
        "study",
    )
    assert_mentions(Path("study/methods.txt").read_text(encoding="utf-8"), "spare", "limit")


def test_new_blocks_are_joined_by_ids_that_are_numbers():
    numbers = np.arange(101, 161)
    first, second = (
        each.drop(columns="sample").assign(sample_id=numbers) for each in (TABLE, OTHER)
    )
    paths = write("first.csv", first), write("second.csv", second[::-1])
    answers = table_from("predict", fitted(*paths, "--target", "status"), *paths)
    assert answers["sample_id"].tolist() == numbers.tolist()


def test_a_new_sample_goes_by_the_column_that_named_the_training_samples():
    first, second = (each.rename(columns={"sample": "vial"}) for each in (TABLE, OTHER))
    model = fitted(write("first.csv", first), write("second.csv", second), "--target", "status")
    one = write("first.csv", first[7:8]), write("second.csv", second[7:8])
    answers = table_from("predict", model, *one)
    assert answers["vial"].tolist() == ["S7"]
