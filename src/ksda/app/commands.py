"""Running a command in a process of its own, which can be cancelled and cannot crash the app."""

import asyncio
import io
import multiprocessing
import signal
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import rich.console
import rich.progress
import typer

from ksda import cli
from ksda._utils.guards import InputError, in_words
from ksda._utils.workers import Progress

# By name, each command as Typer built it. It can parse its flags, and it has their help.
COMMANDS: dict[str, Any] = vars(typer.main.get_command(cli.app))["commands"]

Tell = Callable[..., None]  # takes new values for the fields of an `Outcome`, as keywords
Work = Callable[[list[str], Tell], None]


@dataclass(eq=False)
class Outcome:
    """What a command has said so far. Its `words` are those after `ksda`."""

    words: list[str] = field(default_factory=list)
    n_uploads: int = 0  # when it began. A file may have been replaced since, under the same name.
    stage: str = ""
    share_done: float | None = None  # of that stage, if its length is known
    remarks: str = ""  # what it wrote to standard error
    preview: Any = None
    mistake: str = ""
    choices: dict[str, list[Any]] = field(default_factory=dict)  # the flags that could mend that


def run_command(words: list[str], tell: Tell) -> None:
    context = parsed(words)
    context.command.invoke(context)


def parsed(words: list[str]) -> Any:
    return COMMANDS[words[0]].make_context(words[0], words[1:])


class Runner:
    """Keeps processes between commands, since importing takes longer than reading most files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._idle = [self._started()]

    def _started(self) -> tuple[Any, Any]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_take_work, args=(theirs, self._folder), daemon=True)
        process.start()
        theirs.close()  # else our end could not tell that the process has gone
        return process, ours

    async def run(self, work: Work, folder: Path, into: Outcome, told: Callable[[], None]) -> None:
        """Fill the outcome in, and call `told` after each piece. Cancel it as any other task."""
        process, pipe = self._idle.pop() if self._idle else self._started()
        try:
            pipe.send((work, into.words, folder))
            while news := await asyncio.to_thread(pipe.recv):
                vars(into).update(news)
                told()
        except (EOFError, OSError):
            into.mistake = "The command broke off. Unless the terminal says why, memory ran out."
        except asyncio.CancelledError:
            process.kill()
            process.join()
            raise
        else:
            self._idle.append((process, pipe))


# --- In the other process ---


def _take_work(pipe: Any, scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the app, which then ends this
    tempfile.tempdir = str(scratch)  # so a cancelled command leaves no data elsewhere
    import_module("ksda.assessment")  # while the user is still choosing a file

    def tell(**news: Any) -> None:
        pipe.send(news)

    Progress.new_display = lambda: _Stages(tell)
    with suppress(EOFError, BrokenPipeError):  # the app has gone
        while True:
            work, words, folder = pipe.recv()
            _do(work, words, folder, tell)
            pipe.send(None)


def _do(work: Work, words: list[str], folder: Path, tell: Tell) -> None:
    remarks = _Terminal()  # what it prints as its results is in the report too
    try:
        with chdir(folder), redirect_stdout(io.StringIO()), redirect_stderr(remarks):
            work(words, tell)
    except typer.BadParameter as error:
        flag = error.param and error.param.name
        tell(mistake=error.format_message(), choices={flag: []})
    except typer.Exit as end:
        cause = end.__cause__ or end
        tell(
            mistake=in_words(cause), choices=cause.choices if isinstance(cause, InputError) else {}
        )
    tell(remarks=remarks.getvalue())


class _Terminal(io.StringIO):
    """Commands show their progress only if someone is watching."""

    def isatty(self) -> bool:
        return True


class _Stages(rich.progress.Progress):
    """Tells the app of the latest stage, where a terminal would get a bar."""

    def __init__(self, tell: Tell) -> None:
        super().__init__(console=rich.console.Console(quiet=True), auto_refresh=False, disable=True)
        self._tell = tell

    def refresh(self) -> None:
        task = self.tasks[-1]
        share = task.completed / task.total if task.total else None
        self._tell(stage=task.description, share_done=share)
