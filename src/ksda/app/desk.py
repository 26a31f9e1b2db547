"""A user's files, choices and results. They live here, and any number of pages may show them."""

import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ksda.app.commands import COMMANDS, Outcome, Runner, run_command
from ksda.app.preview import Preview, look
from ksda.cli.inspect import is_model

_INPUTS = ("model", "data", "metadata", "target")  # the parameters that may name a file
# By command and flag. The names differ, so that copied commands can share a folder.
_OUTPUTS = {
    "fit": {"report": "ksda-report.html", "export": "ksda-export", "output": "ksda-model.ksda"},
    "evaluate": {"report": "ksda-validation.html", "export": "ksda-validation"},
    "predict": {"report": "ksda-answers.html", "output": "ksda-answers.xlsx"},
}


@dataclass(eq=False)
class Desk:
    """One command in the making. It runs in `folder`, so that an upload goes by its own name."""

    command: str
    folder: Path
    runner: Runner
    # By the name of a parameter of the command: text, a list of texts, or a Boolean.
    choices: dict[str, Any] = field(default_factory=dict)
    n_uploads: int = 0
    notice: str = ""  # about the last upload
    seen: Outcome = field(default_factory=Outcome)  # the latest reading
    attempt: Outcome = field(default_factory=Outcome)  # the latest run
    done: Outcome | None = None  # the latest run that gave results
    results: dict[str, Path] = field(default_factory=dict)  # its files, by their suffixes
    reading: "asyncio.Task[None] | None" = None
    running: "asyncio.Task[None] | None" = None
    # Each shows a change on some page, and returns False once that has been closed.
    watchers: list[Callable[[], bool]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def is_stale(self) -> bool:
        """Whether a choice or a file has changed since the results were asked for."""
        asked = self.done and (self.done.words, self.done.n_uploads)
        return asked != (self.words(), self.n_uploads)

    @property
    def parameters(self) -> dict[str, Any]:
        return {parameter.name: parameter for parameter in COMMANDS[self.command].params}

    @property
    def preview(self) -> Preview:
        return self.seen.preview or _NOTHING

    @property
    def has_inputs(self) -> bool:
        needed = (name for name, parameter in self.parameters.items() if parameter.required)
        return all(map(self.choices.get, needed))

    def words(self) -> list[str]:
        """The command that these choices stand for."""
        given = self.choices | _OUTPUTS[self.command]
        if self.command == "fit" and given.get("paired"):
            del given["output"]  # such a study has no model
        arguments, flags = [], []
        for name, value in given.items():
            if name in self.parameters and not self.parameters[name].required:
                flags += _as_flags(self.parameters[name], value)
        for name in filter(self.parameters.__contains__, ("model", "data")):
            paths = self.values(name)
            arguments += [f"./{path}" if path.startswith("-") else path for path in paths]
        return [self.command, *arguments, *flags]

    def changed(self) -> None:
        for watcher in list(self.watchers):
            if not watcher():
                self.watchers.remove(watcher)

    def choose(self, **values: Any) -> None:
        """Set these flags, or leave to the command those that are None or empty."""
        merged = self.choices | values
        choices = {name: value for name, value in merged.items() if value not in (None, "", [])}
        if choices != self.choices:
            self.choices = choices
            self.read()

    def assign(self, column: str, flag: str | None, among: list[str]) -> None:
        """Name a column in this flag, and in none of the others."""
        values: dict[str, Any] = {}
        for name in among:
            names = [each for each in self.values(name) if each != column]
            names += [column] if name == flag else []
            values[name] = names if self.parameters[name].multiple else "".join(names[-1:])
        self.choose(**values)

    def flag_naming(self, column: str, among: list[str]) -> str | None:
        return next((n for n in among if column in self.values(n)), None)

    def take(self, parameter: str, arrived: Path) -> None:
        """Move what a folder holds onto the desk, and remove that folder."""
        self.n_uploads += 1
        notices = [self._taken(parameter, path) for path in sorted(arrived.iterdir())]
        self.notice = "\n".join(filter(None, notices))
        _remove(arrived)
        self.read()

    def _taken(self, parameter: str, path: Path) -> str:
        """Returns what the user should know about it, if anything."""
        name = path.name
        if is_model(path):
            parameter = "model"
        elif parameter == "metadata" and path.suffix == ".npy":  # labels alone are no sheet
            parameter = "target"
        if parameter not in self.parameters:
            return f"{name} has no use here. A model belongs under “Use a model”."
        is_again = name in self.values(parameter)
        if name in self._inputs() and not is_again:
            return f"Another of your files is also named {name}. Save this one under another name."
        _remove(self.folder / name)
        path.rename(self.folder / name)
        if is_again:
            return f"{name} has replaced your earlier one of that name."
        self.choices[parameter] = [*self.values("data"), name] if parameter == "data" else name
        return ""

    def _inputs(self) -> set[str]:
        return {name for each in _INPUTS for name in self.values(each)}

    def _tidy(self) -> None:
        """Delete the files that the user has removed, and what a cancelled run has left."""
        inputs = self._inputs()
        for path in self.folder.iterdir():
            if path.name not in inputs:
                _remove(path)

    def values(self, parameter: str) -> list[str]:
        return _as_list(self.choices.get(parameter, []))

    def drop(self, parameter: str, name: str, **instead: str) -> None:
        self.notice = ""
        others = [each for each in self.values(parameter) if each != name]
        self.choose(**{parameter: others}, **instead)

    def aim_at(self, command: str) -> None:
        """Each command takes those of the choices that it has flags for."""
        if command != self.command:
            self.command = command
            self.read()

    def arriving(self, upload: int) -> Path:
        """Where the files of one upload wait until the last has come."""
        return self.folder.with_name(f"upload-{upload}")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder.parent))

    def read(self) -> None:
        """Look at the files again. What was seen before stays on show meanwhile."""
        if self.reading:
            self.reading.cancel()
        if not self.running:
            self.attempt = Outcome()
            self._tidy()
        if self.choices.get("data" if self.command == "fit" else "model"):
            self.reading = asyncio.create_task(self._read())
        else:
            self.reading, self.seen = None, Outcome()
        self.changed()

    async def _read(self) -> None:
        outcome = Outcome(self.words())
        if not self.has_inputs:  # a model can be shown before there are samples
            outcome.words.append("")
        await self.runner.run(look, self.folder, outcome, lambda: None)
        before = self.preview
        outcome.preview = outcome.preview or before  # a flag that cannot be parsed changes nothing
        if self.choices.keys() & {"classes", "drop_class"}:  # the others must still be on offer
            outcome.preview.classes = sorted({*before.classes, *outcome.preview.classes})
        self.reading, self.seen = None, outcome
        self.changed()

    def run(self) -> None:
        if not self.running:
            self.attempt = Outcome(self.words(), self.n_uploads)
            self.running = asyncio.create_task(self._run(self.attempt))
            self.running.add_done_callback(self._stopped)
            self.changed()

    def cancel(self) -> None:
        if self.running:
            self.running.cancel()

    def _stopped(self, _: object) -> None:
        self.running = None
        self._tidy()
        self.changed()

    async def _run(self, outcome: Outcome) -> None:
        """The last results stay until there are new ones, so a failed run loses nothing."""
        names = _OUTPUTS[outcome.words[0]].values()
        outputs = [self.folder / name for name in names if name not in self._inputs()]
        await self.runner.run(run_command, self.folder, outcome, self.changed)
        written = list(filter(Path.exists, outputs))
        # A command may end with a mistake and still have results, as when one sample is faulty.
        if any(path.suffix == ".html" for path in written):
            self._forget_results()
            self.done, self.attempt, folder = outcome, Outcome(), self.new_folder()
            for path in written:
                kept = _moved_as_one_file(path, folder)
                self.results[kept.suffix] = kept

    def _forget_results(self) -> None:
        for path in self.results.values():
            path.unlink()
        self.done, self.results = None, {}

    def clear(self) -> None:
        self.cancel()
        self._forget_results()
        self.choices, self.notice = {}, ""
        self.command = "fit" if self.command == "fit" else "predict"
        self.read()


_NOTHING = Preview()


def as_typed(words: list[str]) -> str:
    """The command as it would be typed in this computer's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["ksda", *words])


def _as_list(value: Any) -> list[str]:
    return value if isinstance(value, list) else [value]


def _as_flags(parameter: Any, value: Any) -> list[str]:
    if isinstance(value, bool):
        return list(parameter.opts if value else parameter.secondary_opts)[:1]
    values = _as_list(value)
    if parameter.name in ("by", "covariates"):  # else a comma would start another name
        values = [f'"{each}"' if "," in each else each for each in values]
    return [word for each in values for word in (parameter.opts[0], each)]


def _moved_as_one_file(path: Path, folder: Path) -> Path:
    """A browser cannot save a folder, so an export becomes a zip file."""
    if path.is_dir():
        return Path(shutil.make_archive(str(folder / path.name), "zip", path.parent, path.name))
    return path.rename(folder / path.name)


def _remove(path: Path) -> None:
    """Windows refuses while a process has the file open. It then goes at exit."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
