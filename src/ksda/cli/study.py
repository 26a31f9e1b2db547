"""What the commands that make a study share: their outputs."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ksda.cli import options
from ksda.cli.output import check_folder, check_outputs, print_fields, say
from ksda.study.report.names import EXPORTED, check_report_name

if TYPE_CHECKING:
    from ksda.inputs.dataset import Dataset
    from ksda.study.results import Results

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots.")]
Export = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Write tables, figures and a methods text.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class to detect, as opposed to controls.")
]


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
        check_outputs(files, [*inputs, folder], new_folder=folder)
        if self.report is not None:
            check_report_name(self.report)
        if self.model and self.model.suffix.lower() in (".csv", ".xlsx", ".tsv", ".html"):
            raise ValueError(f"--output is the model file, so name it like {self.model.stem}.ksda.")

    def show_data(self, data: "Dataset") -> None:
        from ksda.study.report import summary

        if not self.as_json:
            print_fields(summary.what_was_read(data))

    def deliver(self, results: "Results", data: "Dataset") -> None:
        from ksda._utils.workers import Progress
        from ksda.cli.as_json import as_json
        from ksda.persistence.model_file import save
        from ksda.study.assess import Study
        from ksda.study.report import cohort, summary

        study = Study(results, self.title, summary.what_was_read(data))
        with_baseline = bool(self.report or self.export)
        # The model is saved first, and the results are printed even if saving fails.
        try:
            if self.export is not None:
                self.export.mkdir(parents=True, exist_ok=True)
            if self.model is not None:
                results.model._cohort = cohort.to_remember(results)
                save(results.model, self.model)
        finally:
            if self.as_json:
                say(json.dumps(as_json(results, data, with_baseline), indent=2, allow_nan=False))
            else:
                print_fields(summary.what_was_found(results, with_baseline=with_baseline))
        with Progress(with_baseline and sys.stderr.isatty()) as bar, bar.stage("Drawing"):
            if self.report is not None:
                study.report(self.report)
            if self.export is not None:
                study.export(self.export)
        written = {"Model": self.model, "Report": self.report, "Export": self.export}
        if not self.as_json:
            print_fields({name: str(path) for name, path in written.items() if path})
