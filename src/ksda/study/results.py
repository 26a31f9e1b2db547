"""What a test of a model found, whether by cross-validation or on a new batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.inputs import cells
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.answers import Answers
from ksda.study.columns import Columns
from ksda.study.importances import COLUMNS
from ksda.study.metrics import Estimate, accuracy_gain, headline, metric_table
from ksda.study.verdict import Finding

_NEGATIVES = {"control", "controls", "ctrl", "healthy", "normal", "benign", "negative", "neg"}


class Rival(NamedTuple):
    """Another model on the same rows."""

    name: str
    setup: str
    answers: Answers


class Panel(NamedTuple):
    """`table` has the columns chosen on all rows, and the share of folds that chose each too."""

    table: pd.DataFrame
    rival: Rival


@dataclass(frozen=True, eq=False)
class Results:
    """`positive` indexes the answers' classes. `cautions` are reasons to doubt the figures."""

    columns: Columns
    model: Any
    answers: Answers
    method: str
    finding: Finding
    positive: int | None
    cautions: list[str]
    # A cross-validation has the next four, and a test on a new batch the last two.
    importances: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    panel: Panel | None = None
    fit_seconds: float | None = None
    fit_baseline: Callable[[], Rival | None] | None = None
    is_new_batch: bool = False
    novelty: Floats | None = None

    @property
    def data(self) -> Dataset:
        return self.columns.data

    @cached_property
    def baseline(self) -> Rival | None:
        """The field's usual tool. Only a report needs it, so it is fitted when first asked for."""
        return self.fit_baseline() if self.fit_baseline else None

    @property
    def n_novel(self) -> int | None:
        if self.novelty is None:
            return None
        return int(np.sum(self.novelty > self.model.novelty_threshold_))

    def compared(self, *, with_baseline: bool = True) -> pd.DataFrame:
        """A rival's `accuracy_gain` is how much more often the model is right than it is."""
        found = {type(self.model).__name__: headline(self.answers)}
        rivals = self.panel and self.panel.rival, self.baseline if with_baseline else None
        for name, _, answers in filter(None, rivals):
            gain = accuracy_gain(self.answers, answers)
            found[name] = headline(answers) | {"accuracy_gain": gain}
        rows = [(name, m, *each) for name, own in found.items() for m, each in own.items()]
        return pd.DataFrame(rows, columns=["model", "metric", *Estimate._fields])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return metric_table(self.answers)

    def estimate(self, metric: str, label: int | None = None) -> Estimate | None:
        """Of the whole, or of one class. None if it does not exist."""
        name = "" if label is None else self.answers.classes.tolist()[label]
        found = self._estimates.get((metric, name))
        return None if found is None or np.isnan(found.value) else found

    @cached_property
    def _estimates(self) -> dict[tuple[str, Any], Estimate]:
        return {(m, name): Estimate(*rest) for m, name, *rest in self.metrics.to_numpy().tolist()}

    @cached_property
    def held_out(self) -> pd.DataFrame:
        answers, classes = self.answers, self.answers.classes
        groups = self.data.groups
        columns: dict[str, Any] = {} if groups is None else {"group": groups[answers.rows]}
        columns |= {
            "repeat": answers.repeats,
            "fold": answers.folds,
            "true": classes[answers.truth],
            "prediction": classes[answers.predicted],
        }
        if answers.probabilities is not None:
            names = (f"probability_{name}" for name in classes)
            columns |= zip(names, answers.probabilities.T, strict=False)
        ids = {
            f"{name}_id" if name in ("row", *columns) else name: cells.texts(
                self.data.origin[name]
            )[answers.rows]
            for name in self.data.id_names[:1]
        }
        return pd.DataFrame({"row": self.data.origin.index[answers.rows], **ids, **columns})

    def with_pixels(self, table: pd.DataFrame) -> pd.DataFrame:
        """For images, a table indexed by the columns' places gains each pixel's place, from 1."""
        if self.structure != "image":
            return table
        down, across = np.indices(self.sample_shape).reshape(len(self.sample_shape), -1)[:2] + 1
        places = {"pixel_row": down, "pixel_column": across}
        return table.join(pd.DataFrame(places, self.sample_columns, dtype="Int64"))

    @property
    def unknown_classes(self) -> list[str]:
        """Those of a new batch that the model has no score for."""
        return list(map(str, self.answers.classes[self.answers.scores.shape[1] :]))

    @property
    def structure(self) -> str:
        return str(getattr(self.model, "structure_", "table"))

    @property
    def sample_columns(self) -> Indices:
        return np.asarray(getattr(self.model, "sample_columns_", range(len(self.columns.names))))

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.model, "sample_shape_", [len(self.columns.names)]))

    @property
    def majority_baseline(self) -> float:
        return float(self.answers.class_rows.max() / self.answers.class_rows.sum())

    @property
    def members(self) -> list[dict[str, Any]]:
        """The heaviest first. A kernel without a width has None for its sigma."""
        return records(pd.DataFrame(getattr(self.model, "members_", {})))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for NaN, which JSON lacks."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{str(name): value for name, value in row.items()} for row in rows]


def positive_class(positive: object, classes: Any, sizes: Any) -> int | None:
    """The named class. Of two, by default not the controls, or else the rarer, or the later."""
    names = list(map(str, classes))
    if positive is None:
        ranks = [(name.casefold() in _NEGATIVES, n) for name, n in zip(names, sizes, strict=False)]
        return int(ranks[1] <= ranks[0]) if len(sizes) == 2 else None
    for label, name in enumerate(classes.tolist()):
        if str(positive) == names[label] or positive == name:
            return label
    raise ValueError(
        f"The positive class {positive!r} is none of the classes: {listed(list(map(repr, names)))}."
    )
