"""The `ksda` command. Commands import the numerical code only when they run."""

from typing import Annotated

import typer

from ksda.cli.compare import compare, rank, reproduce
from ksda.cli.inspect import inspect
from ksda.cli.options import as_command
from ksda.cli.predict import predict, transform
from ksda.cli.study import demo, evaluate, fit

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, inspect, fit, evaluate, predict, transform, compare, rank, reproduce):
    app.command()(as_command(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ksda {version('ksda')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Kernel discriminant analysis: a nonlinear classifier with nothing to tune."""
