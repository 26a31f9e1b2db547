"""One model for each estimator and rule. Run this module to add a new format's fixtures."""

import json
import pickle
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import ksda
from ksda.auto import policy
from ksda.cli import app
from ksda.core.representations.shapelets import Shapelets
from ksda.persistence import FORMAT_VERSION
from tests.persistence.models_of_files import CASES, answers, write_fixture
from tests.samples import (
    CLASSICAL,
    blobs,
    bursts,
    documents,
    gestures,
    many_classes,
    padded,
    spectra,
    strokes,
    with_twins,
)

FOLDER = Path(__file__).resolve().parent / "models"
MODELS = {type(model).__name__.lower(): model for model in CLASSICAL} | {
    "ksda": ksda.KSDA(),
    "kda": ksda.KDA(criterion="homoscedastic", classifier="linear_svm"),
    "knda": ksda.KNDA(3, classifier="smooth_nearest_neighbor"),
    "nystrom": ksda.KSDA(n_landmarks=9, n_subclasses=(1, 2, 1), priors=np.array([1.0, 2, 1])),
    "local": ksda.KDA(solver="local"),
    "lpp": ksda.LPP(2),
}


def every_recipe(scorer, members, *_, **__):
    """So that the fixtures hold each kind of representation."""
    by_kind = {type(member.scaling.source): member for member in members}
    return dict.fromkeys(by_kind.values(), 1 / len(by_kind))


def with_mixed_columns():
    """By name, a model whose features lie in another order than its columns, and some new rows."""
    X, y = blobs(36, n_features=4)
    frame = pd.DataFrame(np.exp(X / 3).round(2), columns=list("abce"))
    frame.insert(1, "site", np.array(list("pqr"))[np.roll(y, 1)])
    frame = frame.assign(sex=list("fm") * 18, b=frame.b.where(y != 1))
    given = {"assays": frame[["a", "site", "b", "c"]], "covariates": frame[["sex", "e"]]}
    model = ksda.KDA(effort="quick", normalize="total").fit(given, y)
    models = {"categories_in_blocks": (model, frame[:4])}

    X, y = gestures(12, n_channels=1)
    frame = pd.DataFrame(padded(X)[:, 0].round(2)).add_prefix("t").assign(site=list("pqq") * 4)
    frame.insert(0, "age", np.arange(12) % 5 + 40.5)
    models["padded_and_site"] = ksda.KDA(effort="quick", structure="curve").fit(frame, y), frame[:3]
    return models


def write_fixtures(folder):
    X, y = blobs(24, n_features=3)
    frame = pd.DataFrame(X.round(3), columns=list("abc")).assign(site=list("pq") * 12)
    frame.loc[0, "a"] = None
    with tempfile.TemporaryDirectory() as scratch:
        frame.assign(label=np.array(list("xyz"))[y]).to_csv(table := f"{scratch}/table.csv")
        CliRunner().invoke(app, ["fit", table, "--output", str(folder / "table.ksda")])
    rows = {"table": frame[:3].to_dict("list")}
    for name, model in MODELS.items():
        ksda.save(model.fit(X, y), folder / f"{name}.ksda")
        rows[name] = X[:3].round(3).tolist()
    for name, (X, y) in {"curve": bursts(12, 32), "image": strokes(12, (9, 9))}.items():
        with patch("ksda.auto.search.Scorer.stack", every_recipe):
            ksda.save(ksda.KDA(structure=name).fit(X, y), folder / f"{name}.ksda")
        rows[name] = X[:3].round(3).tolist()
    X, y = spectra(12, 24)
    frame = pd.DataFrame(X.round(3)).add_prefix("r").assign(site=list("pqq") * 4)
    with patch("ksda.auto.search.Scorer.stack", every_recipe):
        model = ksda.KDA(effort="quick").fit(frame, y, sample_weight=np.arange(1, 13))
    ksda.save(model, folder / "curve_and_site.ksda")
    rows["curve_and_site"] = frame[:3].assign(r5=[None, 0.0, 1.0]).to_dict("list")
    X, y = blobs(40, n_features=2)
    frame = pd.DataFrame(X.round(2), columns=list("ab")).assign(
        name=[f"s{row}" for row in range(40)],
        town=pd.Categorical([f"t{row % 30}" for row in range(40)]),
        b=lambda frame: frame.b.where(y != 1),
    )
    ksda.save(ksda.KDA(effort="quick").fit(frame, y), folder / "frame.ksda")
    rows["frame"] = frame[:4].astype(object).where(frame[:4].notna(), None).to_dict("list")
    X, y = documents(16, 1100)
    with patch("ksda.data.steps.completions._MOST_BASIS_ROWS", 12):
        ksda.save(ksda.KDA().fit(X, y), folder / "sparse.ksda")
    rows["sparse"] = X[:2].toarray().astype(int).tolist()
    X, y = gestures(12, n_channels=1)
    ksda.save(ksda.KDA(effort="quick").fit(X, y), folder / "recordings.ksda")
    rows["recordings"] = (
        pd.DataFrame(padded(X)[:3, 0].round(2)).replace(np.nan, None).to_numpy().tolist()
    )
    X, y = blobs(24, n_features=5)
    frame = pd.DataFrame(np.exp(X).round(2), columns=list("abcde"))
    given = {"measurements": frame.iloc[:, :4], "covariates": frame[["e"]]}
    ksda.save(ksda.KDA(effort="quick", normalize="clr").fit(given, y), folder / "blocks.ksda")
    rows["blocks"] = frame[:3].assign(e=[None, 1.0, 2.0]).replace(np.nan, None).to_dict("list")
    for name, (X, y) in {"twins": with_twins(24), "many_classes": many_classes(20, 4)}.items():
        ksda.save(ksda.KDA().fit(X, y), folder / f"{name}.ksda")
        rows[name] = X[:3].round(3).tolist()
    source = Shapelets.fit((X := bursts(12, 32)[0]), None, (32,), 0, n_sets=5, order=1)
    with (
        patch.object(policy, "RECIPES", [policy.Recipe("shapelets", "curve", lambda *_: source)]),
        patch("ksda.auto.search.Scorer.stack", every_recipe),
    ):
        ksda.save(ksda.KDA(structure="curve").fit(*bursts(12, 32)), folder / "shapelets.ksda")
    rows["shapelets"] = X[:3].round(3).tolist()
    X = spectra(12, 24)[0]
    ksda.save(ksda.OneClassKDA().fit(X[3:]), folder / "one_class.ksda")
    rows["one_class"] = X[:3].round(3).tolist()
    for name, (model, frame) in with_mixed_columns().items():
        ksda.save(model, folder / f"{name}.ksda")
        rows[name] = frame.astype(object).where(frame.notna(), None).to_dict("list")
    expected = {}
    for name, given in rows.items():
        model = ksda.load(folder / f"{name}.ksda")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = {
            "X": given,
            "attributes": sorted(key for key in vars(model) if key.endswith("_")),
            "answers": answers(model, pd.DataFrame(given)),
        }
        if hasattr(model, "feature_importances_"):
            expected[name]["importances"] = model.feature_importances_.tolist()
        if hasattr(model, "explain") and name != "sparse":
            expected[name]["explanations"] = model.explain(pd.DataFrame(given)).tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for name in CASES:
        write_fixture(folder / "files" / name, name)


if __name__ == "__main__":
    (folder := FOLDER / f"format{FORMAT_VERSION}").mkdir()  # never an existing one
    write_fixtures(folder)
