"""A released model reads the next file as it did then, and gives the same answers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import ksda
from tests.commands import table_from
from tests.persistence.models_of_files import answers, new_rows

FOLDERS = sorted(Path(__file__).parent.glob("models/format*/files/*"))
# Representations and networks sum in float32, in an order that depends on the processor.
WITHIN = 1e-4


@pytest.fixture(params=FOLDERS, ids=lambda folder: f"{folder.parents[1].name}-{folder.name}")
def expected(request, monkeypatch):
    """The answers of one model, whose folder becomes the working one."""
    if (request.param / "network").exists():
        pytest.importorskip("transformers", reason='needs the "photos" extra')
    monkeypatch.chdir(request.param)
    return json.loads(Path("expected.json").read_text())


def opened(name):
    return ksda.load(name) if name.endswith(".ksda") else pickle.loads(Path(name).read_bytes())


@pytest.mark.parametrize("saved_again_from", [None, "model.ksda", "model.pickle"])
def test_the_command_prints_the_same_answers(expected, saved_again_from, tmp_path):
    path = "model.ksda"
    if saved_again_from:
        path = tmp_path / "again.ksda"
        ksda.save(opened(saved_again_from), path)
    printed = table_from("predict", path, *expected["arguments"])
    for column, values in expected["printed"].items():
        assert printed[column].tolist() == pytest.approx(values, abs=WITHIN), column


@pytest.mark.parametrize("name", ["model.ksda", "model.pickle"])
def test_python_gives_the_same_answers(expected, name):
    model = opened(name)
    if Path("network").exists():
        model.set_params(embedding="network")
    found = answers(model, new_rows(expected["keywords"]))
    for method, values in expected["answers"].items():
        assert np.array(found[method]) == pytest.approx(np.array(values), abs=WITHIN), method
