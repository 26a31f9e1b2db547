"""`ksda app`: the commands in a browser, for people who never open a terminal.

The page only puts a command together, and shows what that command says. So its figures, its
messages and its help are the command's own. Read the files in this order:

- commands.py runs a command in another process, and preview.py is the one that only reads.
- desk.py holds the user's files, choices and results, so that a reload loses nothing.
- page.py shows a desk, and controls.py makes a control from each flag.
- server.py serves that page to its own user alone, and takes the uploads.
"""

from pathlib import Path
from typing import Annotated

import typer

from ksda._utils.guards import require
from ksda.cli import app as command_line
from ksda.cli.options import as_command

__all__ = ["app", "command_line"]


def app(
    data: Annotated[
        list[Path] | None,
        typer.Argument(help="Start with this data or model. It is read in place.", exists=True),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="By default, any that is free.")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Do a study, or use a model, in your browser. Nothing leaves this computer."""
    require("nicegui", "app")
    from ksda.app.server import serve

    serve(data or [], port, opens_browser=not no_browser)


# This command runs the others, so cli/ cannot list it.
command_line.command()(as_command(app))
