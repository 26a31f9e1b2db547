"""The commands that make a study: `ksda fit`, `ksda evaluate` and `ksda demo`.

Each checks its outputs, reads the data, shows what it read, tests a model and delivers the results.
The numerical code is imported only when it is needed, so that --help and a refusal are quick.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda._utils.atomic import check_export_folder, check_replaceable
from ksda.cli import options
from ksda.cli.output import check_folder, check_outputs, note, print_fields, say
from ksda.cli.predict import load_model
from ksda.report import EXPORTED, check_report_path

if TYPE_CHECKING:
    from ksda.assessment import Authentication, Study
    from ksda.data.dataset import Dataset
    from ksda.data.prepared import Prepared
    from ksda.study.genuine import Trial
    from ksda.study.results import Results

_SECONDS_TO_CONNECT = 10
# Data sets that scikit-learn ships: the name of each one's loader, and what its labels are.
EXAMPLES = {
    "wines": ("load_wine", "cultivar"),
    "breast tumours": ("load_breast_cancer", "diagnosis"),
    "handwritten digits": ("load_digits", "digit"),
}

Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots.")]
Export = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Write tables, figures and a methods text.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class to detect, as opposed to controls.")
]
Prevalence = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Such as 0.01. Give predictive values for so many cases."),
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

    def deliver(self, results: "Results") -> None:
        """Save the model, print the results, and then draw what was asked for."""
        from ksda.assessment import Study
        from ksda.cli.as_json import as_json
        from ksda.report import summary, wording
        from ksda.study.analysis import with_baseline
        from ksda.study.new_batch import remember

        wording.warn_of_cautions(results)
        try:  # the results are printed even if saving fails
            self._save(results.model, lambda: remember(results, wording.method_of(results)))
        finally:
            results = with_baseline(results) if self.report or self.export else results
            self._print(as_json(results) if self.as_json else summary.what_was_found(results))
        self._draw(Study(results, self.title))

    def deliver_trial(self, trial: "Trial") -> None:
        """The same for the study of one class."""
        from ksda.assessment import Authentication
        from ksda.cli.as_json import trial_as_json
        from ksda.report import genuine, wording
        from ksda.study.genuine import remember_trial

        self.show_data(trial.data)
        wording.warn_of_cautions(trial)
        try:
            self._save(trial.model, lambda: remember_trial(trial, wording.method_of(trial)))
        finally:
            self._print(trial_as_json(trial) if self.as_json else genuine.what_was_found(trial))
        self._draw(Authentication(trial, self.title))

    def _save(self, model: Any, remember: Callable[[], None]) -> None:
        from ksda.persistence.model_file import save

        if self.export is not None:  # the model may be meant to go into it
            self.export.mkdir(parents=True, exist_ok=True)
        if self.model is not None:
            remember()
            save(model, self.model)

    def _print(self, found: dict[str, Any]) -> None:
        if self.as_json:
            say(json.dumps(found, indent=2, allow_nan=False))
        else:
            print_fields(found)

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


def fit(
    parameters: dict[str, str],
    layout: "options.Layout",
    data: options.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL.ksda", help="Save the model.")
    ] = None,
    report: Report = None,
    export: Export = None,
    as_json: AsJson = False,
    positive: Positive = None,
    id_column: Id = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN,COLUMN",
            help="Such as age,sex. Shows what the measurements add to them.",
        ),
    ] = None,
    by: options.By = None,
    genuine: options.Genuine = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Such as 0.9. Choose a cut-off that finds so many cases."
        ),
    ] = None,
    prevalence: Prevalence = None,
    paired: options.Paired = False,
    normalize: options.Normalize = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, help="Deal the folds anew N times.")
    ] = 1,
    panel: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Also test the best K columns alone.")
    ] = None,
    permutations: Annotated[
        int, typer.Option(metavar="N", min=0, help="Test against N fits on shuffled labels.")
    ] = 0,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
) -> None:
    """Find out whether classes separate, how well and by which features, and save the model."""
    outputs = Outputs(options.title_of(data), report, export, output, as_json)
    outputs.check([*options.files_in(data), *options.sheets_in(layout)])
    if parameters.get("kernel") == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    if paired and output is not None:
        raise ValueError(
            "--paired saves no model, since it could not answer a sample without the subject's "
            "others. Leave out --output or --paired."
        )
    # The model keeps the layout, so `ksda evaluate` will use the same positive class.
    ids = () if id_column is None else (id_column,)
    layout = replace(layout, covariates=options.names_in(covariates), id=ids, positive=positive)
    rows = read_study(data, layout, genuine, paired)
    from ksda.estimators.kernel import KSDA  # only now, so that a bad file is refused sooner
    from ksda.study.analysis import analyse
    from ksda.study.designing import designed
    from ksda.study.folds import Protocol

    given = {name: _value(text) for name, text in parameters.items() if text}
    given |= {name: parameters[name] for name in given.keys() & {"embedding"}}  # a path stays text
    if genuine is not None or len(rows.classes) == 1:
        of_classes: dict[str, Any] = {"positive": positive, "by": by, "paired": paired}
        of_classes |= {"repeats": repeats > 1, "sensitivity": sensitivity, "prevalence": prevalence}
        of_classes |= {"panel": panel, "permutations": permutations, "scheduler": scheduler}
        asked = given | {name: value for name, value in of_classes.items() if value}
        outputs.deliver_trial(_trial(rows, genuine, asked, normalize))
        return
    model, verbose = KSDA(**given), sys.stderr.isatty()
    protocol = Protocol(repeats=repeats, positive=positive, permutations=permutations, panel=panel)
    # A cluster holds the rows of only one fold at a time, so there the folds run in turn.
    protocol = replace(protocol, n_jobs=1 if scheduler else None, verbose=verbose)
    protocol = replace(
        protocol, by=options.names_in(by), sensitivity=sensitivity, prevalence=prevalence
    )
    prepared, model = designed(rows, model, paired, normalize, verbose)
    outputs.show_data(prepared)
    with _placer(scheduler) as place:
        results = analyse(replace(prepared, place=place), model, protocol)
    outputs.deliver(results)


def evaluate(
    new_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    report: Report = None,
    export: Export = None,
    as_json: AsJson = False,
    positive: Positive = None,
    id_column: Id = None,
    by: options.By = None,
    genuine: Annotated[
        str | None, typer.Option(metavar="CLASS", help="For a one-class model: its label here.")
    ] = None,
    prevalence: Prevalence = None,
    embedding: options.Embedding = None,
    device: options.Device = None,
) -> None:
    """Test a saved model on a new batch of labelled rows."""
    title = f"{model.name} on {options.title_of(data)}"
    outputs = Outputs(title, report, export, as_json=as_json)
    outputs.check([model, *options.files_in(data), *options.sheets_in(new_layout)])
    from ksda.data.design import NONE
    from ksda.data.notes import warn_of
    from ksda.data.prepared import prepare_for
    from ksda.data.subjects import without_names
    from ksda.estimators.base import schema_of
    from ksda.estimators.one_class import OneClassKDA
    from ksda.io.replay import read_for_model
    from ksda.study.designing import testable, with_replicates
    from ksda.study.genuine import validate_genuine
    from ksda.study.new_batch import validate, without_faulty, without_seen

    fitted = load_model(model, "predict", embedding, device)
    schema, is_one_class = schema_of(fitted), isinstance(fitted, OneClassKDA)
    if (positive or by or prevalence) if is_one_class else genuine:
        raise ValueError(
            "--genuine is for a model of one class. --positive, --by and --prevalence are not."
        )
    classes = [fitted.genuine_] if is_one_class else fitted.classes_
    layout = replace(new_layout, id=() if id_column is None else (id_column,))
    rows = without_names(read_for_model(data, schema, layout, classes).weighted())
    batch = prepare_for(schema, rows, verbose=sys.stderr.isatty())
    groups = layout.groups or next((trained.groups for trained in schema.layouts.values()), None)
    batch = without_faulty(fitted, without_seen(fitted, batch, by_subject=groups != NONE))
    warn_of(batch.notes[len(rows.notes) :], options.title_of(data))  # how it differs from training
    if is_one_class:
        outputs.deliver_trial(validate_genuine(fitted, with_replicates(batch), genuine))
        return
    batch = with_replicates(testable(batch))
    outputs.show_data(batch)
    if positive is None:
        positive = next((trained.positive for trained in schema.layouts.values()), None)
    outputs.deliver(validate(fitted, batch, positive, options.names_in(by), prevalence))


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="Where to write the report.")
    ] = Path("ksda-demo.html"),
) -> None:
    """Fit scikit-learn's handwritten digits, measure the accuracy, and write a report."""
    from ksda.io.layout import Layout

    with tempfile.TemporaryDirectory() as folder:
        fit({}, Layout(), [write_example("handwritten digits", Path(folder))], report=report)


def write_example(name: str, folder: Path) -> Path:
    from sklearn import datasets

    loader, target = EXAMPLES[name]
    example, path = getattr(datasets, loader)(as_frame=True), folder / f"{name}.csv"
    labels = example.target_names[example.target]
    example.data.assign(**{target: labels}).to_csv(path, index=False)
    return path


def _trial(
    rows: "Dataset", genuine: str | None, asked: dict[str, Any], normalize: str | None
) -> "Trial":
    """Study one class. What was `asked` must all be parameters of its model."""
    from ksda.estimators.one_class import OneClassKDA
    from ksda.io.layout import flag_of
    from ksda.study.genuine import authenticate

    if unknown := sorted(asked.keys() - OneClassKDA().get_params().keys()):
        raise ValueError(f"A model of one class takes no {', '.join(map(flag_of, unknown))}.")
    return authenticate(rows, OneClassKDA(**asked), genuine, normalize, sys.stderr.isatty())


def read_study(
    data: list[Path], layout: "options.Layout", genuine: str | None, paired: bool
) -> "Dataset":
    from ksda.io.reading import named_files, read_any, read_files

    if paired and layout.groups:  # they are then the subjects, however few and large they are
        layout = layout.decided(batch="none")
    read = read_files if genuine is None else read_any  # genuine samples need no labels
    return read(named_files(data), layout).weighted()


def _value(text: str) -> Any:
    """A number, a list of numbers, or a word. The estimator checks it."""
    if "," in text:
        return [_value(part) for part in text.split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


@contextmanager
def _placer(address: str | None) -> Iterator[Callable[[Any], Any] | None]:
    """A function that puts rows on the cluster, or None if there is no cluster."""
    if address is None:
        yield None
        return
    import numpy as np

    from ksda._utils.arrays import blocks_of
    from ksda._utils.guards import require

    distributed, array = require("distributed", "dask"), require("dask.array", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError, RuntimeError):
        raise ValueError(f"--scheduler: no Dask scheduler answers at {address}.") from None

    # The cluster frees a block as soon as nothing refers to its future, so these are kept.
    held: list[Any] = []

    def place(X: Any) -> Any:
        # Sent block by block, so the workers need no access to the file.
        blocks = [X[rows] for rows in blocks_of(X)]
        held.clear()
        held.extend(client.scatter(np.array(block), hash=False) for block in blocks)
        pairs = zip(held, blocks, strict=True)
        return array.concatenate(
            [array.from_delayed(f, block.shape, X.dtype) for f, block in pairs]
        )

    with client:
        if not client.nthreads():
            raise ValueError(f"--scheduler: the cluster at {address} has no workers.")
        try:
            yield place
        except (distributed.CancelledError, distributed.KilledWorker) as error:
            raise ValueError(f"The cluster lost a worker, and its rows with it: {error}") from None
