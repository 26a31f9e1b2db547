"""`ksda predict` and `ksda transform`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli import options
from ksda.cli.output import check_outputs, note

if TYPE_CHECKING:
    from ksda.inputs.sheet import Hints

Columns = dict[str, Any]
Answer = Callable[[Any, Any], Columns]


def predict(
    hints: "Hints",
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
) -> None:
    """Give each row a class, a probability for every class, and a flag if it is like none."""
    check_outputs([output], [model, data, hints.metadata], are_csv=True)
    fitted = load_model(model, "predict")
    further: list[Answer] = []
    if level is not None:
        _require(fitted, "predict_set", "--level")
        further.append(partial(_possible_classes, level))
    if explain:
        _require(fitted, "explain", "--explain")
        further.append(partial(_reasons, explain))
    _write_answers(fitted, _predictions, data, output, id_columns, hints, further)


def transform(
    hints: "Hints",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_columns: options.Id = None,
) -> None:
    """Project each row onto the discriminant axes."""
    check_outputs([output], [model, data, hints.metadata], are_csv=True)
    _write_answers(load_model(model, "transform"), _axes, data, output, id_columns, hints)


def load_model(path: Path, method: str) -> Any:
    from ksda.persistence.model_file import load

    model = load(path)
    if not hasattr(model, method):
        raise ValueError(
            f"{path} holds a model of type {type(model).__name__}, which cannot {method}."
        )
    return model


def _require(model: Any, method: str, flag: str) -> None:
    if not hasattr(model, method):
        raise ValueError(f"{flag} needs a kernel model with the default classifier.")


def _predictions(model: Any, X: Any) -> Columns:
    if not hasattr(model, "predict_proba"):
        return {"prediction": model.predict(X)}
    probabilities = model.predict_proba(X)
    names = (f"probability_{name}" for name in model.classes_)
    return {
        "prediction": model.classes_[probabilities.argmax(axis=1)],
        **dict(zip(names, probabilities.T, strict=True)),
    }


def _possible_classes(level: float, model: Any, X: Any) -> Columns:
    names = model.classes_.astype(str)
    return {"possible_classes": [" | ".join(names[row]) for row in model.predict_set(X, level)]}


def _reasons(count: int, model: Any, X: Any) -> Columns:
    from ksda.study.report.reasons import leading_reasons

    return leading_reasons(model, X, count)


def _axes(model: Any, X: Any) -> Columns:
    import numpy as np

    return {
        f"axis_{place + 1}": axis for place, axis in enumerate(np.asarray(model.transform(X)).T)
    }


def _write_answers(
    model: Any,
    answer: Answer,
    data: Path,
    output: Path | None,
    id_columns: list[str] | None,
    hints: "Hints",
    further: Sequence[Answer] = (),
) -> None:
    import pandas as pd

    from ksda.study.seen_rows import SeenRows

    pass
    from ksda._utils.csv_output import write_csv
    from ksda.inputs.files.new_rows import read_new_rows

    def frames() -> Iterator[pd.DataFrame]:
        seen, n_novel = SeenRows(model), 0
        for X in read_new_rows(data, model._schema, hints, id_columns):
            columns = answer(model, X)
            if hasattr(model, "novelty_score"):
                scores = model.novelty_score(X)
                columns["novel"] = scores > model.novelty_threshold_
                columns |= {"novelty": scores} if answer is _predictions else {}
                n_novel += int(columns["novel"].sum())
            for more in further:
                columns |= more(model, X)
            seen.add(X)
            yield pd.concat([X.origin, pd.DataFrame(columns)], axis=1)
        if n_novel:
            note(f"{n_novel:,} of {seen.n_rows:,} rows are flagged as novel; 1 in 20 is usual.")
        for caution in seen.cautions():
            warnings.warn(caution, stacklevel=2)

    write_csv(frames(), output)
