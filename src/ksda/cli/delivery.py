"""Where the results of a study go: the terminal, a model file, a report and an export."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksda._utils.atomic import check_export_folder, check_replaceable
from ksda.cli.output import check_folder, check_outputs, note, print_fields, print_json
from ksda.report import EXPORTED, check_report_path

if TYPE_CHECKING:
    from ksda.assessment import Authentication, Study
    from ksda.data.prepared import Prepared
    from ksda.study.genuine import Trial
    from ksda.study.results import Results


@dataclass(frozen=True)
class Outputs:
    """Where the results of a study go. `title` heads the report."""

    title: str
    report: Path | None
    export: Path | None = None
    model: Path | None = None
    as_json: bool = False

    def check(self, inputs: list[Path]) -> None:
        """Refuse an output that cannot or must not be written, before minutes go into a fit."""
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
            # A model file is a zip archive, whose first entry is model.json.
            check_replaceable(self.model, rb"(?s)\APK.{28}model\.json", "a model")

    def show_data(self, data: "Prepared") -> None:
        from ksda.report import summary

        if not self.as_json:
            print_fields(summary.what_was_read(data))

    def deliver(self, results: "Results | Trial") -> None:
        """Save the model, print the results, and then draw what was asked for."""
        from ksda.assessment import Authentication, Study
        from ksda.report import genuine, summary, wording
        from ksda.study.analysis import with_baseline
        from ksda.study.genuine import Trial

        wording.warn_of_cautions(results)
        try:  # the results are printed even if saving fails
            self._save(results)
        finally:
            if isinstance(results, Trial):
                self._print(results, genuine.what_was_found)
            else:
                results = with_baseline(results) if self.report or self.export else results
                self._print(results, summary.what_was_found)
        kind: Any = Authentication if isinstance(results, Trial) else Study
        self._draw(kind(results, self.title))

    def _save(self, results: "Results | Trial") -> None:
        from ksda.persistence.model_file import save
        from ksda.report.wording import method_of
        from ksda.study.genuine import Trial, remember_trial
        from ksda.study.new_batch import remember

        if self.export is not None:  # the model may be meant to go into it
            self.export.mkdir(parents=True, exist_ok=True)
        if self.model is not None:
            keep: Any = remember_trial if isinstance(results, Trial) else remember
            keep(results, method_of(results))
            save(results.model, self.model)

    def _print(self, results: Any, in_words: Callable[[Any], dict[str, str]]) -> None:
        from ksda.cli.as_json import as_json

        if self.as_json:
            print_json(as_json(results))
        else:
            print_fields(in_words(results))

    def _draw(self, study: "Study | Authentication") -> None:
        from ksda._utils.workers import Progress

        is_drawn = bool(self.report or self.export)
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
                "IDs. Share it only as you would share the data."
            )
