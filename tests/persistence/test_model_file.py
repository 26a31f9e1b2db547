import errno
import io
import json
import os
import pickle
import re
import subprocess
import sys
import warnings
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ksda import KDA, KSDA, load, save
from ksda._utils.guards import InputError
from ksda.core.kernel import Kernel
from ksda.core.representations.base import Representation
from ksda.core.rules import Rule
from ksda.core.solvers.base import Expansion
from ksda.persistence.document import KINDS, attributes_of
from tests import naive
from tests.fuzz import repack
from tests.persistence.saved_models import MODELS, answers
from tests.samples import blobs, bursts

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
        ("model.json", lambda text: text.replace(b'"n_axes"', b'"predict"'), True, "attributes"),
        ("model.json", lambda text: text.replace(b'"knee"', b'"elbow"'), True, "wrong fields"),
        ("model.json", lambda text: text.replace(b": false", b': "no"'), True, "wrong fields"),
        ("model.json", lambda text: text.replace(b'"float64"', b'"U999"'), True, "unknown type"),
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


def test_a_small_file_cannot_ask_for_endless_copies_of_its_rows(path):
    def with_many_terms(text):
        manifest = json.loads(text)
        scaling = manifest["model"]["predictor"]["Predictor"]["novelty"]["SpanNovelty"]["scaling"]
        renamed = ({"Scaling": scaling["Scaling"] | {"name": str(n)}} for n in range(20_000))
        copies = [{"ScaledRows": {"scaling": each, "dtype": "float64"}} for each in renamed]
        manifest["model"]["attributes"]["dict"]["copies_"] = copies
        return json.dumps(manifest).encode()

    repack(path, "model.json", with_many_terms, resign=True)
    with pytest.raises(InputError, match="too much memory"):
        load(path)


@pytest.mark.parametrize("n_blocks", [1, 12])
def test_the_training_rows_are_stored_once(n_blocks, path):
    random, labels = np.random.default_rng(0), np.arange(120) % 2
    values = (
        random.normal(size=(n_blocks, 240, 480 // n_blocks)) + 0.1 * np.tile(labels, 2)[:, None]
    )
    rows, new = ({f"b{n}": b for n, b in enumerate(half)} for half in np.split(values, 2, axis=1))
    model = KSDA().fit(rows, labels)
    save(model, path)
    pickled = pickle.dumps(model)
    assert max(path.stat().st_size, len(pickled)) < 6 * values[:, :120].nbytes
    with np.load(path) as members:
        arrays = [members[name] for name in members if name.startswith("arrays/")]
    # Coefficients have a line for each row too, but few columns. A forest's leaves are integers.
    by_row = [a for a in arrays if a.ndim == 2 and len(a) == 120 and a.dtype.kind == "f"]
    assert [array.shape for array in by_row if array.shape[1] >= 40] == [(120, 480)]
    # All the blocks, and the fallbacks for one alone and for all but one.
    for count in {n_blocks, 1, max(n_blocks - 1, 1)}:
        some = dict(list(new.items())[:count])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            expected = answers(model, some)
            assert answers(load(path), some) == answers(pickle.loads(pickled), some) == expected


def test_a_model_of_recordings_does_not_store_their_features(path):
    X, labels = bursts(200, 80)
    X = [row[: 80 - number % 9] for number, row in enumerate(X)]
    model = KSDA().fit(X[20:], labels[20:])
    assert re.search("convolutions|shapelets|quantiles", str(model.members_["representation"]))
    save(model, path)
    with np.load(path) as members:
        arrays = [members[name] for name in members if name.startswith("arrays/")]
    assert max(array.shape[1] for array in arrays if array.ndim == 2 and len(array) == 180) < 200
    assert answers(load(path), X[:20]) == answers(model, X[:20])


def test_every_field_of_every_kind_is_stored_and_specified():
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text(encoding="utf-8")
    rows = [line.split("|") for line in page.splitlines() if line.startswith("| `")]
    specified = {
        kind: re.findall(r"`(\w+)`", row[2]) for row in rows for kind in re.findall(r"\w+", row[1])
    }
    for kind, (cls, _) in KINDS.items():
        unstored = ("as_typed", "roles", "trained", "known_classes", "answers_each")
        unstored = unstored if kind == "Layout" else ("device",)
        own = [field.name for field in fields(cls) if field.name not in unstored]
        assert list(attributes_of(kind).values()) == own, kind
        assert specified[kind] == list(attributes_of(kind)), kind


def test_every_kernel_representation_and_rule_has_a_kind():
    classes = [Kernel, Representation, Expansion, Rule]
    for cls in classes:
        classes += [each for each in cls.__subclasses__() if each.__module__.startswith("ksda.")]
    leaves = {cls for cls in classes if not cls.__subclasses__()}
    assert len(leaves) > 20
    assert leaves <= {cls for cls, _ in KINDS.values()}
