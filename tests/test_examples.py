import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

from tests.commands import output_of

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_leaves_at_most_its_file(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    assert capsys.readouterr().out
    assert len(list(tmp_path.iterdir())) == (path.stem != "ksda_from_core")


def test_the_readme_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    assert float(capsys.readouterr().out) > 0.9


def test_the_worked_studies_show_what_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "make_studies.py"))
    monkeypatch.chdir("studies")
    manual = (ROOT / "docs" / "worked-studies.md").read_text(encoding="utf-8")
    for command in re.findall(r"^ksda (.*)", manual, re.M):
        output_of(*command.split())
    assert all(Path(figure).exists() for figure in re.findall(r"!\[(\S+):", manual))

    assert pd.read_csv("oils/importances.csv")["column"][0] in ("1448 nm", "1452 nm")
    oils = pd.read_csv("oils/comparison.csv", index_col=["model", "metric"])
    assert oils.loc[("KSDA", "accuracy"), "value"] == pytest.approx(0.9, abs=0.05)
    assert oils.loc[("PLS-DA", "accuracy_gain"), "low"] < 0
    assert set(pd.read_csv("genes/panel.csv")["column"]) == {"G1", "G2", "G3", "G4", "G5"}
    first, later = (
        pd.read_csv(f"{name}/metrics.csv").query("metric == 'auc'").iloc[0]
        for name in ("patients", "later")
    )
    assert first["low"] < later["value"] < first["high"]
    assert len(pd.read_csv("answers.csv")["reason_2"]) == 142
