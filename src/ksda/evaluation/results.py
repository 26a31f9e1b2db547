"""What a test of a model found, whether by cross-validation or on a new batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda.data.sheet import listed
from ksda.evaluation.answers import Answers
from ksda.evaluation.cohort import Cohort
from ksda.evaluation.metrics import Estimate, metric_table
from ksda.evaluation.verdict import Finding

_NEGATIVES = {"control", "controls", "ctrl", "healthy", "normal", "benign", "negative", "neg"}


class Rival(NamedTuple):
    """Another model on the same rows."""

    name: str
    setup: str
    answers: Answers


@dataclass(frozen=True, eq=False)
class Results:
    """`positive` indexes the answers' classes. `cautions` are reasons to doubt the figures."""

    cohort: Cohort
    model: Any
    answers: Answers
    method: str
    finding: Finding
    positive: int | None
    cautions: list[str]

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
        groups = self.cohort.groups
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
            f"{name}_id" if name in ("row", *columns) else name: values[answers.rows]
            for name, values in list(self.cohort.ids.items())[:1]
        }
        return pd.DataFrame({"row": self.cohort.places[answers.rows], **ids, **columns})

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
        return np.asarray(getattr(self.model, "sample_columns_", range(len(self.cohort.columns))))

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.model, "sample_shape_", [len(self.cohort.columns)]))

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
