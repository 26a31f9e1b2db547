"""The `ksda` command. Commands import the numerical code only when they run."""

import typer

from ksda.cli.demo import demo
from ksda.cli.fit import fit

app = typer.Typer(
    help="Kernel discriminant analysis: a nonlinear classifier with nothing to tune.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(fit)
