"""What a model keeps of how its training files were read."""

import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ksda
from ksda.data.dataset import SOLE
from ksda.data.table import Role
from ksda.estimators.base import schema_of
from ksda.io.layout import Layout

RELEASED = Path(__file__).parent / "models"


def with_layout(frame, layout):
    model = ksda.SDA().fit(frame, np.arange(len(frame)) % 2)
    model._schema = replace(model._schema, layouts={SOLE: layout})
    return model


def numbers(width):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(12, width))).add_prefix("gene_")


def document_of(model, path):
    ksda.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return archive.read("model.json").decode()


@pytest.mark.parametrize("order", [1, -1])
def test_a_layout_comes_back_with_its_columns_in_order(order, tmp_path):
    roles = {"gene_0": Role.NUMBER, "site": Role.CATEGORY, "gene_1": Role.NUMBER}
    roles |= {role.name: role for role in Role} | {"gene_2": Role.NUMBER}
    roles = dict(list(roles.items())[::order])
    layout = replace(Layout.asked(header=2, missing=["-", "?"]), roles=roles)
    model = with_layout(numbers(3).assign(site=list("pqq") * 4), layout)
    ksda.save(model, tmp_path / "model.ksda")
    for opened in (ksda.load(tmp_path / "model.ksda"), pickle.loads(pickle.dumps(model))):
        assert schema_of(opened).layouts == {SOLE: layout}
        assert list(schema_of(opened).layouts[SOLE].roles) == list(roles)


def test_numeric_columns_are_not_stored_again(tmp_path):
    frame = numbers(2000)
    roles = {"id": Role.ID} | dict.fromkeys(frame, Role.NUMBER) | {"status": Role.TARGET}
    bare, full = (
        document_of(with_layout(frame, Layout(roles=own)), tmp_path / "model.ksda")
        for own in ({}, roles)
    )
    assert len(full) < len(bare) + 100
    assert schema_of(ksda.load(tmp_path / "model.ksda")).layouts[SOLE].roles == roles


def test_no_folder_and_no_earlier_layout_is_stored(tmp_path):
    layout = Layout(metadata=str(tmp_path / "clinic" / "sheet.csv"), trained=Layout(sheet="clinic"))
    model = with_layout(numbers(3), layout)
    assert "clinic" not in document_of(model, tmp_path / "model.ksda")
    assert b"clinic" not in pickle.dumps(model)
    assert schema_of(ksda.load(tmp_path / "model.ksda")).layouts == {
        SOLE: Layout(metadata="sheet.csv")
    }


def test_the_roles_are_those_of_the_specification():
    """Their names are stored, so one that is renamed needs a migration."""
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text(encoding="utf-8")
    specified = re.findall(r"`(\w+)`", page.partition("The roles are:")[2].partition("###")[0])
    assert sorted(specified) == sorted(role.name.lower() for role in Role)


@pytest.mark.parametrize(("version", "target"), [(1, "column 6"), (2, "label"), (3, "label")])
def test_a_released_model_knows_the_places_of_its_files_columns(version, target):
    (layout,) = schema_of(ksda.load(RELEASED / f"format{version}/table.ksda")).layouts.values()
    assert layout.exact_labels
    assert list(layout.roles.items()) == [
        ("column 1", Role.IGNORED),
        *((name, Role.NUMBER) for name in "abc"),
        ("site", Role.CATEGORY),
        (target, Role.TARGET),
    ]


@pytest.mark.parametrize("name", ["format1/ksda", "format2/frame", "format3/blocks"])
def test_a_released_model_that_was_fitted_from_python_has_no_layouts(name):
    assert schema_of(ksda.load(RELEASED / f"{name}.ksda")).layouts == {}
