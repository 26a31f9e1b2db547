"""`ksda predict` and `ksda transform`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksda.cli import options
from ksda.cli.output import check_outputs, note

if TYPE_CHECKING:
    from ksda.data.sheet import Hints

Columns = dict[str, Any]


def predict(
    hints: "Hints",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_column: options.Id = None,
) -> None:
    """Give each row a class, a probability for every class, and a flag if it is like none."""
    _write_answers("predict", _predictions, model, data, output, id_column, hints)


def _predictions(model: Any, X: Any) -> Columns:
    if not hasattr(model, "predict_proba"):
        return {"prediction": model.predict(X)}
    probabilities = model.predict_proba(X)
    names = (f"probability_{name}" for name in model.classes_)
    return {
        "prediction": model.classes_[probabilities.argmax(axis=1)],
        **dict(zip(names, probabilities.T, strict=True)),
    }


def transform(
    hints: "Hints",
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_column: options.Id = None,
) -> None:
    """Project each row onto the discriminant axes."""
    _write_answers("transform", _axes, model, data, output, id_column, hints)


def _axes(model: Any, X: Any) -> Columns:
    import numpy as np

    return {
        f"axis_{place + 1}": axis for place, axis in enumerate(np.asarray(model.transform(X)).T)
    }


def _write_answers(
    method: str,
    answer: Callable[[Any, Any], Columns],
    model_path: Path,
    data: Path,
    output: Path | None,
    id_column: str | None,
    hints: "Hints",
) -> None:
    check_outputs([output], [model_path, data], are_csv=True)
    import pandas as pd

    from ksda.persistence.model_file import load
    from ksda.representations.columns import ColumnEncoder
    from ksda.tables.new_rows import read_new_rows
    from ksda.tables.results import write_csv

    model = load(model_path)
    if not hasattr(model, method):
        raise ValueError(
            f"{model_path} holds a model of type {type(model).__name__}, which cannot {method}."
        )

    def frames() -> Iterator[pd.DataFrame]:
        n_rows = n_novel = 0
        for X, carried in read_new_rows(data, ColumnEncoder.for_model(model), hints, id_column):
            columns = answer(model, X)
            if hasattr(model, "novelty_score"):
                columns["novel"] = model.novelty_score(X) > model.novelty_threshold_
                n_novel += int(columns["novel"].sum())
            n_rows += len(carried)
            yield pd.concat([carried, pd.DataFrame(columns)], axis=1)
        if n_novel:
            note(f"{n_novel:,} of {n_rows:,} rows are flagged as novel; 1 in 20 is usual.")

    write_csv(frames(), output)
