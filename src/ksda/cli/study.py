"""The commands that make a study: `ksda fit`, `ksda evaluate` and `ksda demo`.

Each checks its outputs, reads the data, shows what it read, tests a model and delivers the results.
The numerical code is imported only when it is needed, so that --help and a refusal are quick.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda._utils.guards import InputError
from ksda.cli import options
from ksda.cli.delivery import Outputs
from ksda.cli.predict import load_model

if TYPE_CHECKING:
    from ksda.data.dataset import Dataset
    from ksda.study.genuine import Trial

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
Id = Annotated[
    str | None,
    typer.Option(
        "--id",
        metavar="COLUMN",
        help="What to call the samples, even if it holds people's names.",
        rich_help_panel="Columns",
    ),
]


def fit(
    questions: dict[str, Any],
    parameters: dict[str, str],
    layout: "options.Layout",
    data: options.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL.ksda", help="Save the model.")
    ] = None,
    report: Report = None,
    export: Export = None,
    as_json: AsJson = False,
    id_column: Id = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN,COLUMN",
            help="Such as age,sex. Shows what the measurements add to them.",
        ),
    ] = None,
    genuine: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS", help="Model this class alone. Other rows only test the model."
        ),
    ] = None,
    paired: Annotated[
        bool, typer.Option("--paired", help="Ask how each subject changed. It saves no model.")
    ] = False,
    normalize: options.Normalize = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
) -> None:
    """Find out whether classes separate, how well and by which features, and save the model."""
    outputs = Outputs(options.title_of(data), report, export, output, as_json)
    outputs.check(options.files_in(data, layout))
    if parameters.get("kernel") == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    if paired and output is not None:
        raise ValueError(
            "--paired saves no model, since it could not answer a sample without the subject's "
            "others. Leave out --output or --paired."
        )
    # The model keeps the layout, so `ksda evaluate` will use the same positive class.
    layout = replace(layout, positive=questions.get("positive"))
    rows = read_study(data, layout, id_column, covariates, genuine, paired)
    from ksda.estimators.kernel import KSDA  # only now, so that a bad file is refused sooner
    from ksda.study.analysis import analyse
    from ksda.study.designing import designed
    from ksda.study.folds import Protocol

    given = {name: _value(text) for name, text in parameters.items() if text}
    given |= {name: parameters[name] for name in given.keys() & {"embedding"}}  # a path stays text
    if genuine is not None or len(rows.classes) == 1:
        others = questions | {"paired": paired, "scheduler": scheduler}
        given |= {name: value for name, value in others.items() if value}
        trial = _trial(rows, genuine, given, normalize)
        outputs.show_data(trial.data)
        outputs.deliver(trial)
        return
    model, verbose = KSDA(**given), sys.stderr.isatty()
    # A cluster holds the rows of only one fold at a time, so there the folds run in turn.
    protocol = Protocol(**questions, n_jobs=1 if scheduler else None, verbose=verbose)
    prepared, model = designed(rows, model, paired, normalize, verbose)
    outputs.show_data(prepared)
    with _placer(scheduler) as place:
        results = analyse(replace(prepared, place=place), model, protocol)
    outputs.deliver(results)


def evaluate(
    figures: dict[str, Any],
    new_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    report: Report = None,
    export: Export = None,
    as_json: AsJson = False,
    id_column: Id = None,
    genuine: Annotated[
        str | None, typer.Option(metavar="CLASS", help="For a one-class model: its label here.")
    ] = None,
    embedding: options.Embedding = None,
    device: options.Device = None,
) -> None:
    """Test a saved model on a new batch of labelled rows."""
    title = f"{model.name} on {options.title_of(data)}"
    outputs = Outputs(title, report, export, as_json=as_json)
    outputs.check([model, *options.files_in(data, new_layout)])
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
    unsuited = list(figures) if is_one_class else ["genuine"] if genuine else []
    if unsuited:
        raise InputError(
            "--genuine is for a model of one class. --positive, --by and --prevalence are not.",
            **{name: [None] for name in unsuited},
        )
    classes = [fitted.genuine_] if is_one_class else fitted.classes_
    layout = replace(new_layout, id=() if id_column is None else (id_column,))
    rows = without_names(read_for_model(data, schema, layout, classes).weighted())
    batch = prepare_for(schema, rows, verbose=sys.stderr.isatty())
    groups = layout.groups or next((trained.groups for trained in schema.layouts.values()), None)
    batch = without_faulty(fitted, without_seen(fitted, batch, by_subject=groups != NONE))
    warn_of(batch.notes[len(rows.notes) :], options.title_of(data))  # how it differs from training
    if is_one_class:
        trial = validate_genuine(fitted, with_replicates(batch), genuine)
        outputs.show_data(trial.data)
        outputs.deliver(trial)
        return
    batch = with_replicates(testable(batch))
    outputs.show_data(batch)
    positive = next((trained.positive for trained in schema.layouts.values()), None)
    figures.setdefault("positive", positive)
    outputs.deliver(validate(fitted, batch, **figures))


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="Where to write the report.")
    ] = Path("ksda-demo.html"),
) -> None:
    """Fit scikit-learn's handwritten digits, measure the accuracy, and write a report."""
    from ksda.io.layout import Layout

    with tempfile.TemporaryDirectory() as folder:
        fit({}, {}, Layout(), [write_example("handwritten digits", Path(folder))], report=report)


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
        message = f"A model of one class takes no {', '.join(map(flag_of, unknown))}."
        raise InputError(message, **{name: [None] for name in unknown})
    return authenticate(rows, OneClassKDA(**asked), genuine, normalize, sys.stderr.isatty())


def read_study(
    data: list[Path],
    layout: "options.Layout",
    id_column: str | None,
    covariates: list[str] | None,
    genuine: str | None,
    paired: bool,
) -> "Dataset":
    from ksda.io.reading import named_files, read_any, read_files

    ids = () if id_column is None else (id_column,)
    layout = replace(layout, covariates=options.names_in(covariates), id=ids)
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
