"""Running the command line in this process."""

import io

import pandas as pd
from typer.testing import CliRunner

from ksda.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def output_of(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def table_from(*arguments):
    return pd.read_csv(io.StringIO(output_of(*arguments)), keep_default_na=False)


def error_from(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    return result.stderr


def write(path, X, **columns):
    pd.DataFrame(X).add_prefix("x").assign(**columns).to_csv(path, index=False)
    return path
