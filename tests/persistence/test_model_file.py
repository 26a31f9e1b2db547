import copy
import errno
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ksda import KDA, KSDA, load, save
from ksda._utils.validation import InputError
from ksda.persistence.model_file import FORMAT_VERSION
from tests import naive
from tests.fuzz import repack
from tests.persistence.saved_models import FOLDER, MODELS, answers
from tests.samples import blobs

X, y = blobs()


@pytest.fixture
def path(tmp_path):
    save(KDA().fit(X, y), tmp_path / "model.ksda")
    return tmp_path / "model.ksda"


def test_every_estimator_answers_identically_in_a_new_process(tmp_path):
    expected = {}
    for name, model in MODELS.items():
        save(fitted := clone(model).fit(X, y), tmp_path / name)
        expected[name] = answers(fitted, X)
    code = (
        "import json, sys, pathlib, ksda;"
        "from tests.persistence.saved_models import answers, blobs;"
        "print(json.dumps({p.name: answers(ksda.load(p), blobs()[0])"
        " for p in pathlib.Path(sys.argv[1]).iterdir()}))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[2]
    )
    assert json.loads(output) == expected


@pytest.mark.parametrize("name", MODELS)
def test_parameters_and_attributes_come_back_whole(tmp_path, name):
    model = clone(MODELS[name]).fit(
        pd.DataFrame(X, columns=list("abcd")), pd.Series(list("uvw"))[y]
    )
    save(model, tmp_path / "first")
    loaded = load(tmp_path / "first")
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    for key, value in vars(model).items():
        if not key.startswith("_"):
            np.testing.assert_equal(getattr(loaded, key), value)
    save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_precomputed_kernel_and_frame_output_survive(path):
    K = naive.gram(X, X, 3.0)
    model = KSDA(kernel="precomputed").set_output(transform="pandas").fit(K, y)
    save(model, path)
    pd.testing.assert_frame_equal(load(path).transform(K), model.transform(K))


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


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("suffix", [".ksda", ".pickle"])
def test_files_and_pickles_of_every_release_open_whole(version, suffix, tmp_path):
    folder = FOLDER / f"format{version}"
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


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KDA(kernel=lambda a, b: a @ b.T), "cannot hold kernel"),
        (KDA(classifier=LogisticRegression()), "cannot hold classifier"),
        (KDA(random_state=np.random.default_rng(0)), "cannot hold random_state"),
        (make_pipeline(KDA()), "not a Pipeline"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(path, model, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        save(model.fit(X, y), path)
    with pytest.raises(NotFittedError):
        save(KDA(), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch, failure):
    before = path.read_bytes()

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        save(KSDA().fit(X, y), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def pickled_array(_):
    np.save(buffer := io.BytesIO(), np.array([print], dtype=object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "resign", "message"),
    [
        (
            "model.json",
            lambda text: text.replace(b'"version": ', b'"version": 9'),
            True,
            "newer ksda",
        ),
        ("model.json", lambda text: text.replace(b"KDA", b"KSDA"), False, "altered"),
        ("model.json", lambda text: text.replace(b'"KDA"', b'"exec"'), True, "cannot be read"),
        ("model.json", lambda text: text.replace(b'"alpha_"', b'"predict"'), True, "attributes"),
        ("arrays/3.npy", lambda content: content[:-1] + b"x", False, "altered"),
        ("arrays/3.npy", lambda _: bytes(50_000_000), False, "would unpack to"),
        ("arrays/3.npy", pickled_array, True, "objects"),
    ],
)
def test_bad_files_are_refused_by_name(path, member, change, resign, message):
    repack(path, member, change, resign=resign)
    with pytest.raises(InputError, match=rf"model\.ksda.*{message}"):
        load(path)


def test_a_file_cut_short_is_refused_but_one_packed_again_is_not(path):
    repack(path, "model.json", lambda text: text, resign=False)
    assert zipfile.ZipFile(path).infolist()[0].compress_type == zipfile.ZIP_DEFLATED
    assert load(path).score(X, y) > 0.9
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.ksda cannot be read"):
        load(path)
