import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

from tests.commands import output_of
from tests.data.test_photographs import save_network

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_leaves_at_most_its_file(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    assert capsys.readouterr().out
    assert len(list(tmp_path.iterdir())) == (path.stem != "ksda_from_core")


def test_the_readme_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1])
    assert float(capsys.readouterr().out) > 0.9


@pytest.mark.usefixtures("empty_pdfs")
def test_the_worked_studies_show_what_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "make_studies.py"))
    monkeypatch.chdir("studies")
    manual = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    scripts = "".join(re.findall(r"```sh\n(.*?)```", manual, re.S))
    commands = re.findall(r"^ksda (.*)", scripts, re.M)
    for command in (each for each in commands if "photos" not in each):
        output_of(*command.split())
    assert all(Path(figure).exists() for figure in re.findall(r"!\[(\S+):", manual))

    methods = Path("later_tumours/methods.txt").read_text(encoding="utf-8")
    assert "“protein”, ksda found no values for 150 sample(s)" in methods
    assert "medians" not in methods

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

    assert abs(pd.read_csv("raman_study/importances.csv")["column"][:5].median() - 1004) < 20
    leading = pd.read_csv("gestures_study/importances.csv").iloc[0]
    assert (leading["channel"], leading["time"]) == ("z", pytest.approx(0.4, abs=0.1))
    assert pd.read_csv("flicks.csv")["reason_1"].str.startswith("z, 0.").mean() > 0.8
    tumours = pd.read_csv("tumours/comparison.csv").query("metric == 'accuracy'")["value"]
    assert (tumours.iloc[0] > tumours[1:5] + 0.1).all()
    assert pd.read_csv("later_tumours/metrics.csv")["value"][0] > tumours[1:5].max()

    def markers(study):
        return set(pd.read_csv(f"{study}/importances.csv").query("q_value < 0.001")["column"])

    assert markers("cohorts") == {"M1", "M2", "M3", "M4"}
    assert pd.read_csv("cohorts/subgroups.csv")["level"].nunique() == 5 + 2
    assert markers("biopsies") == markers("changes") == {f"P{number}" for number in range(1, 7)}
    alone, changes = (pd.read_csv(f"{s}/metrics.csv")["value"][0] for s in ("biopsies", "changes"))
    assert alone < 0.8 < 0.9 < changes

    peppers = pd.read_csv("peppers/metrics.csv").fillna("").set_index(["metric", "class"])["value"]
    assert peppers["genuine_accepted", ""] > 0.85
    assert peppers["others_rejected", "starch"] == 1 > peppers["others_rejected", "husk"] > 0.4
    places = (
        pd.read_csv("peppers/held_out.csv").groupby("true")["differs_most_in"].describe()["top"]
    )
    assert (places["starch"], places["husk"]) == ("2080 nm to 2115 nm", "1670 nm to 1710 nm")
    assert set(pd.read_csv("lots.csv")["prediction"]) == {"pepper", "other"}

    screen = pd.read_csv("screen/metrics.csv").fillna("").set_index(["metric", "class"])["value"]
    assert screen["sensitivity", "case"] == pytest.approx(0.9, abs=0.03)
    assert screen["ppv", ""] < 0.1 < 0.5 < screen["specificity", "case"]
    assert "too sure here" in Path("screen_later/methods.txt").read_text(encoding="utf-8")

    # A tiny network stands in for the real one, so that no test downloads anything.
    for command in (each for each in commands if "photos" in each):
        said = output_of(*command.replace("dinov2", str(save_network(tmp_path / "tiny"))).split())
    assert ",flower," in said
