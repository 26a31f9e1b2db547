"""A model that any release saved opens with the same answers, whatever became of its classes."""

import copy
import io
import json
import pickle
from dataclasses import dataclass, field, make_dataclass
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from ksda import load, save
from ksda.core import calibration
from ksda.persistence import Record
from ksda.persistence.document import KINDS, built, described
from tests.persistence.saved_models import FOLDER, answers

every_format = pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda f: f.name)
both_forms = pytest.mark.parametrize("suffix", [".ksda", ".pickle"])


class Logistic(BaseEstimator):
    """Stands in for a pickled `LogisticRegression`, which opens only in its own scikit-learn."""

    def decision_function(self, points):
        return points @ self.coef_.T + self.intercept_

    def predict_proba(self, points):
        return softmax(self.decision_function(points), axis=1)

    def predict(self, points):
        return self.classes_[self.decision_function(points).argmax(axis=1)]


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return Logistic if name == "LogisticRegression" else super().find_class(module, name)


def check_fixtures(folder, suffix, tmp_path):
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        path = folder / f"{name}{suffix}"
        if name == "own_classifier" and suffix == ".ksda":
            continue
        model = load(path) if suffix == ".ksda" else Unpickler(io.BytesIO(path.read_bytes())).load()
        assert all(hasattr(model, attribute) for attribute in expected["attributes"])
        if hasattr(model, "kernel_"):
            members = pd.DataFrame(model.members_)
            assert (members.alpha[0], members.weight.sum()) == (model.alpha_, pytest.approx(1))
        assert repr(clone(model)) == repr(model)
        if name != "own_classifier":
            save(model, tmp_path / name)
        again = load(tmp_path / name) if name != "own_classifier" else copy.deepcopy(model)
        # Cells and representations sum in float32, in an order that depends on the processor.
        within = {"abs": 1e-4} if name in ("local", "curve", "image", "shapelets") else {}
        for opened in (model, again):
            found = answers(opened, pd.DataFrame(expected["X"]))
            for method, values in expected["answers"].items():
                assert found[method] == (
                    values if method == "predict" else pytest.approx(np.array(values), **within)
                )
            if "importances" in expected:
                assert opened.feature_importances_ == pytest.approx(
                    expected["importances"], **within
                )
            if "explanations" in expected:
                assert opened.explain(pd.DataFrame(expected["X"])) == pytest.approx(
                    np.array(expected["explanations"]), abs=1e-3 if within else 1e-6
                )


@every_format
@both_forms
def test_files_and_pickles_of_every_release_open_whole(folder, suffix, tmp_path):
    check_fixtures(folder, suffix, tmp_path)


@every_format
@both_forms
def test_every_class_can_be_renamed_moved_and_given_a_field(folder, suffix, tmp_path, monkeypatch):
    for kind, (cls, stored) in KINDS.items():
        if kind == "TrainingFile":  # the writer makes it, and no model holds one
            continue
        added = [("added", int, field(default=7, kw_only=True))]
        is_frozen = cls.__dataclass_params__.frozen
        changed = make_dataclass(f"New{kind}", added, bases=(cls,), frozen=is_frozen, eq=False)
        monkeypatch.setitem(KINDS, kind, (changed, f"{stored} added"))
    # Pickles of format 3 name these two in a module that still exists.
    monkeypatch.delattr(calibration, "Evidence")
    unrelated = make_dataclass("CalibratedClassifier", ["other"], frozen=True)
    unrelated.__module__ = calibration.__name__
    monkeypatch.setattr(calibration, "CalibratedClassifier", unrelated)
    check_fixtures(folder, suffix, tmp_path)


@dataclass(frozen=True, eq=False)
class Plane:
    direction: np.ndarray
    offset: float


def test_a_field_can_have_another_name_in_its_class(monkeypatch):
    monkeypatch.setitem(KINDS, "Hyperplane", (Plane, "normal=direction offset"))
    document = {"rule": Record("Hyperplane", {"normal": np.ones(2), "offset": 0.5})}
    sections = built(document, stored_bytes=16)
    assert sections["rule"].direction.tolist() == [1, 1]
    assert described(sections)["rule"].keys() == {"normal", "offset"}


@pytest.mark.parametrize(
    "name",
    [
        "compute.memory.MemoryBudgetError",
        "evaluation.ranking.Ranking",
        "io.guards.InputError",
        "inputs.dataset.Dataset",
        "study.assess.Study",
    ],
)
def test_other_pickled_classes_are_found_under_their_old_names(name):
    module, _, cls = name.rpartition(".")
    found = getattr(import_module(f"ksda.{module}"), cls)
    assert found is getattr(import_module(found.__module__), cls)
    assert found.__module__ != f"ksda.{module}"


def test_a_released_model_of_blocks_names_the_column_of_an_infinity():
    model = load(FOLDER / "format3" / "categories_in_blocks.ksda")
    assays = pd.DataFrame({"a": [1.0], "site": "p", "b": 1.0, "c": 1.0})
    with pytest.raises(ValueError, match="'e'"):
        model.predict({"assays": assays, "covariates": np.array([[np.inf, 1, 0]])})
