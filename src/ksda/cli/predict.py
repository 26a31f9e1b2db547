"""`ksda predict` and `ksda transform`."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda._utils.atomic import replacing, write_csv
from ksda._utils.compiled import putting_off_numba
from ksda._utils.guards import InputError
from ksda.cli import options
from ksda.cli.output import check_outputs, note
from ksda.cli.workbook import check_workbook_path, write_workbook
from ksda.report import check_report_path

if TYPE_CHECKING:
    import pandas as pd

    from ksda.study.sheet import Sheet

Columns = dict[str, Any]
_PROBLEMS_SHOWN = 10


@putting_off_numba()
def predict(
    rows_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the table as .csv or .xlsx."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page to print.")
    ] = None,
    id_columns: options.Id = None,
    level: Annotated[
        float | None,
        typer.Option(
            metavar="0.9",
            help="Add the classes that cannot be ruled out at this level. For a model of one "
            "class, the share of genuine samples to accept.",
        ),
    ] = None,
    explain: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add each row's N strongest reasons.")
    ] = 0,
    embedding: options.Embedding = None,
    device: options.Device = None,
) -> None:
    """Give each sample a class and its probabilities, or the reason that it gets none."""
    inputs = [model, *options.files_in(data, rows_layout)]
    is_workbook = output is not None and output.suffix.lower() == ".xlsx"
    check_outputs([output, report], inputs)
    if output and is_workbook:
        check_workbook_path(output)
    else:
        check_outputs([output], inputs, csv_header="prediction")
    if report:
        check_report_path(report, "sheet")
    from ksda.estimators.one_class import OneClassKDA
    from ksda.estimators.sharing import sharing_projections
    from ksda.report.page import render_sheet
    from ksda.report.summary import leading_reasons
    from ksda.study.sheet import Sheet

    fitted = load_model(model, "predict", embedding, device)
    has_one_class = isinstance(fitted, OneClassKDA)
    if level is not None and has_one_class:
        fitted.set_params(level=level)
    elif level is not None and not hasattr(fitted, "predict_set"):
        raise InputError("--level needs a kernel model with the default classifier.", level=[None])
    if explain and not hasattr(fitted, "explain"):
        raise InputError(
            "--explain needs a kernel model with the default classifier.", explain=[None]
        )

    def answer(X: Any) -> Columns:
        if has_one_class:
            columns = _acceptances(fitted, X)
        else:
            columns = _predictions(sharing_projections(fitted), X, level)
        return columns | (leading_reasons(fitted, X, explain) if explain else {})

    sheet = Sheet(fitted, answer, verbose=sys.stderr.isatty())
    frames = _lines(sheet, data, id_columns, rows_layout, names_rows=True)
    if output and is_workbook:
        write_workbook(frames, output)
    else:
        write_csv(frames, output)
    if report:
        page = render_sheet(sheet, model, options.title_of(data), _cautions(sheet))
        with replacing(report) as file:
            file.write(page.lstrip().encode(errors="replace"))
    _sum_up(sheet, data)


@putting_off_numba()
def transform(
    rows_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_columns: options.Id = None,
    embedding: options.Embedding = None,
    device: options.Device = None,
) -> None:
    """Project each row onto the discriminant axes."""
    check_outputs([output], [model, *options.files_in(data, rows_layout)], csv_header="axis_1")
    import numpy as np

    from ksda.estimators.sharing import sharing_projections
    from ksda.study.sheet import Sheet

    fitted = load_model(model, "transform", embedding, device)

    def answer(X: Any) -> Columns:
        shared = sharing_projections(fitted)
        axes = np.asarray(shared.transform(X)).T
        columns = {f"axis_{n}": axis for n, axis in enumerate(axes, start=1)} | _novelty(shared, X)
        columns.pop("novelty", None)  # only the flag goes with the axes
        return columns

    sheet = Sheet(fitted, answer, verbose=sys.stderr.isatty())
    frames = _lines(sheet, data, id_columns, rows_layout, names_rows=False)
    write_csv((frame.drop(columns="problem") for frame in frames), output)
    _sum_up(sheet, data)


def load_model(
    path: Path, method: str, embedding: str | None = None, device: str | None = None
) -> Any:
    from ksda.core.devices import open_device
    from ksda.estimators.base import move_network
    from ksda.persistence.model_file import load

    model = load(path)
    if not hasattr(model, method):
        raise ValueError(
            f"{path} holds a model of type {type(model).__name__}, which cannot {method}."
        )
    if embedding is not None:
        move_network(model, embedding)
    if open_device(device or "cpu").is_card:
        if "device" not in model.get_params():
            raise InputError(
                f"A model of type {type(model).__name__} takes no --device.", device=[None]
            )
        model.set_params(device=device)
    return model


def _predictions(model: Any, X: Any, level: float | None) -> Columns:
    """The class is the model's own answer, which need not be the likeliest."""
    columns = {"prediction": model.predict(X)}
    if hasattr(model, "predict_proba"):
        by_class = zip(model.classes_, model.predict_proba(X).T, strict=True)
        columns |= {f"probability_{name}": column for name, column in by_class}
    columns |= _novelty(model, X)
    if level is not None:
        names, sets = model.classes_.astype(str), model.predict_set(X, level)
        columns["possible_classes"] = [" | ".join(names[row]) for row in sets]
    return columns


def _acceptances(model: Any, X: Any) -> Columns:
    """The distance is a multiple of the limit. Here a far sample has an answer: it is "other"."""
    distances = model.score_samples(X) / model.offset_
    names = [model.genuine_ if distance <= 1 else "other" for distance in distances]
    return {"prediction": names, "distance": distances}


def _novelty(model: Any, X: Any) -> Columns:
    if not hasattr(model, "novelty_score"):  # only the kernel models have one
        return {}
    scores = model.novelty_score(X)
    return {"novel": scores > model.novelty_threshold_, "novelty": scores}


def _lines(
    sheet: "Sheet",
    data: list[Path],
    ids: list[str] | None,
    layout: "options.Layout",
    names_rows: bool,
) -> Iterator["pd.DataFrame"]:
    """Read and answer a block of rows at a time, so that any size of file fits in memory."""
    from ksda.io.replay import portions_for_model

    layout = replace(layout, id=tuple(ids or ()))
    return map(sheet.answer, portions_for_model(data, sheet.schema, layout, names_rows=names_rows))


def _cautions(sheet: "Sheet") -> list[str]:
    from ksda.report.wording import caution_text

    return [caution_text(caution) for caution in sheet.cautions()]


def _sum_up(sheet: "Sheet", data: list[Path]) -> None:
    """Say what was found. A faulty sample is an error, but only now that all are written."""
    from ksda.data.notes import warn_of

    warn_of(sheet.notes, ", ".join(map(str, data[:3])))
    for caution in _cautions(sheet):
        warnings.warn(caution, stacklevel=2)
    among = f"of {sheet.n_samples:,} sample(s)"
    if n_novel := sheet.n_flagged + sheet.n_far:
        usual = 100 * (1 - sheet.model.level)
        note(f"{n_novel:,} {among} are flagged as novel; {usual:.3g}% is usual.")
    if sheet.n_far:
        note(f"{sheet.n_far:,} of those are unlike every class, and have no prediction.")
    if sheet.n_faulty:
        for line in sheet.withheld[:_PROBLEMS_SHOWN]:
            note(f"{line['name']}: {line['cells']['problem']}")
        raise ValueError(f"{sheet.n_faulty:,} {among} could not be answered, for a fault.")
