"""What the commands that make a study share: their outputs."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ksda._utils.atomic import check_export_folder, check_replaceable
from ksda.cli import options
from ksda.cli.output import check_folder, check_outputs, note, print_fields, say
from ksda.report import EXPORTED, check_report_path

if TYPE_CHECKING:
    from ksda.inputs.dataset import Dataset
    from ksda.study.analysis import Protocol
    from ksda.study.results import Results

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots.")]
Export = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Write tables, figures and a methods text.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class to detect, as opposed to controls.")
]
Id = Annotated[
    str | None,
    typer.Option(
        "--id",
        metavar="COLUMN",
        help="What to call the samples, even if it holds people's names.",
        rich_help_panel="Columns",
    ),
]


def read_for_study(
    read: "Callable[..., Dataset]", roles: "options.Roles", id_column: str | None = None
) -> "Dataset":
    """The rows, grouped by any subjects that they name, and with no people's names to show.

    `read(roles=, ids=)` reads them, and puts the columns in `ids` in their origin.
    """
    from ksda.study.preparing import NO_GROUPS, with_subjects, without_names

    ids = [] if id_column is None else [id_column]
    if roles.groups == NO_GROUPS:
        data = replace(read(roles=replace(roles, groups=None), ids=ids), groups=None)
    else:
        data, _ = with_subjects(
            read(roles=roles, ids=ids),
            lambda names: read(roles=roles, ids=[*ids, *names]),
            roles.keep,
        )
    return without_names(data, id_column)


def files_read(data: Path, roles: "options.Roles", hints: "options.Hints") -> list[Path | None]:
    """Every file that a command may read, so that no output overwrites one."""
    has_label_file = (roles.target or "").lower().endswith(".npy")
    return [data, hints.metadata, Path(roles.target or "") if has_label_file else None]


@dataclass(frozen=True)
class Outputs:
    """Where the results of a study go. `title` heads the report."""

    title: str
    report: Path | None
    export: Path | None = None
    model: Path | None = None
    as_json: bool = False

    def check(self, inputs: list[Path | None]) -> None:
        files, folder = [self.model, self.report], self.export
        if folder is not None:
            if folder.exists() and not folder.is_dir():
                raise ValueError(f"--export names a folder, but {folder} is a file.")
            check_folder(next(path for path in (folder, *folder.parents) if path.exists()), folder)
            files += [folder / name for name in EXPORTED]
        check_outputs(files, inputs, new_folder=folder)
        if folder is not None:
            check_export_folder(folder, EXPORTED)
        if self.report is not None:
            check_report_path(self.report)
        if self.model and self.model.suffix.lower() in (".csv", ".xlsx", ".tsv", ".html"):
            raise ValueError(f"--output is the model file, so name it like {self.model.stem}.ksda.")
        if self.model and self.model.suffix.lower() != ".ksda":
            check_replaceable(self.model, rb"(?s)\APK.{28}model\.json", "a model")

    def show_data(self, data: "Dataset") -> None:
        from ksda.report import summary

        if not self.as_json:
            print_fields(summary.what_was_read(data))

    def deliver(self, results: "Results", protocol: "Protocol", data: "Dataset") -> None:
        from ksda._utils.workers import Progress
        from ksda.assessment import Study
        from ksda.cli.as_json import as_json
        from ksda.persistence.model_file import save
        from ksda.report import summary, wording
        from ksda.study.new_batch import remember

        wording.warn_of_cautions(results)
        study = Study(results, protocol, self.title, summary.what_was_read(data, is_public=True))
        is_drawn = bool(self.report or self.export)
        # The model is saved first, and the results are printed even if saving fails.
        try:
            if self.export is not None:
                self.export.mkdir(parents=True, exist_ok=True)
            if self.model is not None:
                remember(results, wording.method_of(results))
                save(results.model, self.model)
        finally:
            shown = study._with_baseline if is_drawn else results
            if self.as_json:
                say(json.dumps(as_json(shown, data), indent=2, allow_nan=False))
            else:
                print_fields(summary.what_was_found(shown))
        with Progress(is_drawn and sys.stderr.isatty()) as bar, bar.stage("Drawing"):
            if self.report is not None:
                study.report(self.report)
            if self.export is not None:
                study.export(self.export)
        written = {"Model": self.model, "Report": self.report, "Export": self.export}
        if not self.as_json:
            print_fields({name: str(path) for name, path in written.items() if path})
        if self.model is not None:
            note(
                f"{self.model} holds the measurements and classes of training rows, without their "
                "IDs. Only you can read it; share it as you would share the data."
            )
