import ast
import runpy
from pathlib import Path

import numpy as np
import pytest

from ksda import KSDA
from tests import naive

EXAMPLE = Path(__file__).parents[2] / "examples" / "ksda_from_core.py"


def test_it_imports_nothing_of_ksda_but_core():
    nodes = list(ast.walk(ast.parse(EXAMPLE.read_text(encoding="utf-8"))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    assert {name.partition(".")[2][:5] for name in modules if name.startswith("ksda")} == {"core."}


def test_it_agrees_with_the_estimator_and_with_the_formulas(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(str(EXAMPLE))
    X, y, X_new, sigma = made["X"], made["y"], made["X_new"], made["kernel"].width
    model = KSDA(criterion="homoscedastic", alpha=0.1, classifier="nearest_mean").fit(X, y)
    assert sigma == pytest.approx(model.sigma_, rel=1e-4)
    np.testing.assert_array_equal(made["subclasses"], model.subclass_labels_)
    np.testing.assert_allclose(made["projected"], model.transform(X_new), atol=1e-3)
    np.testing.assert_array_equal(made["predicted"], model.predict(X_new))

    parts = naive.subclasses(X, y, made["partition"].counts[0])
    expected, _ = naive.discriminant(*(naive.gram(Z, X, sigma) for Z in (X, X_new)), parts, 0.1)
    assert len(parts) > 2
    assert naive.same_axes(made["projected"], expected)
    assert f"{model.score(X_new, made['y_new']):.1%}" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
