"""Pickles and copies of today's models."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from ksda import KDA, KSDA, SDA
from ksda.estimators import Pickling
from tests.persistence.saved_models import MODELS, answers
from tests.samples import blobs

X, y = blobs()


def squared_products(rows, centres):
    return (1 + rows @ centres.T) ** 2


class Annotated(KSDA):
    def fit(self, X, y):
        self.notes_, self._own = {1: {"a", "b"}}, range(3)
        return super().fit(X, y)


class NamesOurClasses(pickle.Unpickler):
    def __init__(self, content):
        super().__init__(io.BytesIO(content))
        self.names = set()

    def find_class(self, module, name):
        if module.startswith("ksda"):
            self.names.add(name)
        return super().find_class(module, name)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_class_but_the_estimator(name):
    model = clone(MODELS[name]).fit(X, y)
    unpickler = NamesOurClasses(pickle.dumps(model))
    assert answers(unpickler.load(), X) == answers(model, X)
    assert unpickler.names == {type(model).__name__}


@pytest.mark.parametrize(
    "model",
    [
        KDA(kernel=squared_products),
        KDA(classifier=LogisticRegression()),
        KDA(classifier=SDA()),
        KDA(random_state=np.random.default_rng(0)),
        KSDA().set_output(transform="pandas"),
    ],
)
def test_what_a_document_cannot_hold_still_pickles(model):
    model = clone(model).fit(X, y)
    opened = pickle.loads(pickle.dumps(model))
    assert vars(opened).keys() == vars(model).keys()
    assert answers(opened, X) == answers(model, X)


def test_a_subclass_keeps_its_own_attributes():
    opened = pickle.loads(pickle.dumps(Annotated().fit(X, y)))
    assert (type(opened), opened.notes_, opened._own) == (Annotated, {1: {"a", "b"}}, range(3))
    assert opened.score(X, y) > 0.9


def test_joblib_can_map_a_models_arrays(tmp_path):
    model = KSDA().fit(X, y)
    joblib.dump(model, tmp_path / "model.joblib")
    assert answers(joblib.load(tmp_path / "model.joblib", mmap_mode="r"), X) == answers(model, X)


def test_copies_and_unfitted_estimators_need_no_document(monkeypatch):
    model = KSDA().fit(X, y)
    monkeypatch.setattr(Pickling, "pack", None)
    monkeypatch.setattr(Pickling, "unpack", None)
    shallow, deep = copy.copy(model), copy.deepcopy(model)
    assert answers(shallow, X) == answers(deep, X) == answers(model, X)
    assert shallow.classes_ is model.classes_ is not deep.classes_
    assert pickle.loads(pickle.dumps(KSDA(alpha=2))).alpha == 2


def test_a_pickle_from_a_newer_release_is_refused():
    state = KSDA().fit(X, y).__getstate__()
    state["_document"]["version"] += 1
    with pytest.raises(ValueError, match="newer ksda"):
        KSDA().__setstate__(state)
