import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from ksda.cli import app
from tests.samples import subjects, xor


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(tmp_path, X, **columns):
    pd.DataFrame(X).add_prefix("x").assign(**columns).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_demo_prints_accuracy_parameters_and_time():
    output = run("demo").stdout
    assert float(re.search(r"accuracy: +([\d.]+)%", output)[1]) > 97
    assert re.search(r"sigma [\d.]+.*\n.* [\d.]+ s", output)


def test_fit_reports_what_it_read_and_found(tmp_path):
    X, y = xor(200, n_noise=3)
    output = run("fit", write(tmp_path, X, note="text", kind=y), "--ignore", "note").stdout
    assert "200 rows, 5 features, target 'kind'" in output
    assert "note (ignored)" in output
    assert re.search(r"Leading features: +x[01] \S+ x[01]", output)


def test_accuracy_by_group_is_not_fooled_by_subjects(tmp_path):
    X, y, groups = subjects()
    path = write(tmp_path, X, label=y, subject=groups)
    by_row, by_group = (
        json.loads(run("fit", path, "--target", "label", flag, "subject", "--json").stdout)
        for flag in ("--ignore", "--groups")
    )
    assert by_row["accuracy"] > 0.95
    assert by_group["accuracy"] < 0.75


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("absent.csv", [], "No such file"),
        ("data.csv", ["--target", "label"], "no column is named 'label'"),
        ("data.csv", [], "does not look like class labels"),
    ],
)
def test_mistakes_get_one_line_on_standard_error(tmp_path, name, flags, message):
    write(tmp_path, xor(50)[0])
    result = run("fit", tmp_path / name, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_starting_the_command_line_loads_no_numerical_code():
    code = "import sys, ksda.cli; print({'numpy', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
