"""`ksda predict` and `ksda transform`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ksda._utils.compiled import putting_off_numba
from ksda.cli import options
from ksda.cli.output import check_outputs, note

Columns = dict[str, Any]


@putting_off_numba()
def predict(
    rows_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_columns: options.Id = None,
    level: Annotated[
        float | None,
        typer.Option(metavar="0.9", help="Add the classes that cannot be ruled out at this level."),
    ] = None,
    explain: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add each row's N strongest reasons.")
    ] = 0,
    embedding: options.Embedding = None,
) -> None:
    """Give each row a class, a probability for every class, and a flag if it is like none."""
    check_outputs(
        [output],
        [model, *options.files_in(data), *options.sheets_in(rows_layout)],
        csv_header="prediction",
    )
    from ksda.report.summary import leading_reasons

    fitted = load_model(model, "predict", embedding)
    if level is not None and not hasattr(fitted, "predict_set"):
        raise ValueError("--level needs a kernel model with the default classifier.")
    if explain and not hasattr(fitted, "explain"):
        raise ValueError("--explain needs a kernel model with the default classifier.")

    def answer(X: Any) -> Columns:
        columns = _predictions(fitted, X) | _novelty(fitted, X)
        if level is not None:
            names, sets = fitted.classes_.astype(str), fitted.predict_set(X, level)
            columns["possible_classes"] = [" | ".join(names[row]) for row in sets]
        return columns | (leading_reasons(fitted, X, explain) if explain else {})

    _write_answers(fitted, answer, data, output, id_columns, rows_layout)


@putting_off_numba()
def transform(
    rows_layout: "options.Layout",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_columns: options.Id = None,
    embedding: options.Embedding = None,
) -> None:
    """Project each row onto the discriminant axes."""
    check_outputs(
        [output],
        [model, *options.files_in(data), *options.sheets_in(rows_layout)],
        csv_header="axis_1",
    )
    import numpy as np

    fitted = load_model(model, "transform", embedding)

    def answer(X: Any) -> Columns:
        axes = np.asarray(fitted.transform(X)).T
        columns = {f"axis_{n}": axis for n, axis in enumerate(axes, start=1)} | _novelty(fitted, X)
        columns.pop("novelty", None)  # only the flag goes with the axes
        return columns

    _write_answers(fitted, answer, data, output, id_columns, rows_layout)


def load_model(path: Path, method: str, embedding: str | None = None) -> Any:
    from ksda.estimators.base import move_network
    from ksda.persistence.model_file import load

    model = load(path)
    if not hasattr(model, method):
        raise ValueError(
            f"{path} holds a model of type {type(model).__name__}, which cannot {method}."
        )
    if embedding is not None:
        move_network(model, embedding)
    return model


def _predictions(model: Any, X: Any) -> Columns:
    if not hasattr(model, "predict_proba"):
        return {"prediction": model.predict(X)}
    probabilities = model.predict_proba(X)
    by_class = zip(model.classes_, probabilities.T, strict=True)
    columns = {f"probability_{name}": column for name, column in by_class}
    return {"prediction": model.classes_[probabilities.argmax(axis=1)], **columns}


def _novelty(model: Any, X: Any) -> Columns:
    if not hasattr(model, "novelty_score"):  # only the kernel models have one
        return {}
    scores = model.novelty_score(X)
    return {"novel": scores > model.novelty_threshold_, "novelty": scores}


def _write_answers(
    model: Any,
    answer: Callable[[Any], Columns],
    data: list[Path],
    output: Path | None,
    id_columns: list[str] | None,
    layout: "options.Layout",
) -> None:
    """Read, answer and write a block of rows at a time, so that any size of file fits in memory."""
    import pandas as pd

    from ksda._utils.atomic import write_csv
    from ksda.data.notes import Note, warn_of
    from ksda.data.prepared import prepare_for
    from ksda.estimators.base import schema_of
    from ksda.io.replay import parts_for_model
    from ksda.report.wording import caution_text
    from ksda.study.new_batch import SeenRows

    def frames() -> Iterator[pd.DataFrame]:
        schema, seen, n_novel = schema_of(model), SeenRows(model), 0
        notes: list[Note] = []
        for part in parts_for_model(data, schema, replace(layout, id=tuple(id_columns or ()))):
            X = prepare_for(schema, part, verbose=sys.stderr.isatty())
            if gaps := X.gaps():
                notes.append(Note("gaps", sum(gaps.values()), list(gaps)))
            notes += X.notes
            answers = pd.DataFrame(answer(X))
            n_novel += sum(answers.get("novel", ()))
            seen.add(X)
            yield pd.concat([X.origin, answers], axis=1)
        warn_of(notes, ", ".join(map(str, data[:3])))
        if n_novel:
            note(f"{n_novel:,} of {seen.n_rows:,} rows are flagged as novel; 1 in 20 is usual.")
        for caution in seen.cautions():
            warnings.warn(caution_text(caution, model), stacklevel=2)

    write_csv(frames(), output)
