"""What a test of a model found, whether by cross-validation or on a new batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.answers import Answers
from ksda.study.columns import Columns
from ksda.study.importances import COLUMNS
from ksda.study.metrics import Estimate, accuracy_gain, headline, metric_table
from ksda.study.verdict import Finding

_NEGATIVES = {"control", "controls", "ctrl", "healthy", "normal", "benign", "negative", "neg"}


class Baseline(NamedTuple):
    """The field's usual tool, tested on the same folds. `setup` says how it was tuned, in words."""

    name: str
    setup: str
    answers: Answers


@dataclass(frozen=True)
class Check:
    """Something about the samples' origin that could have produced the result.

    `finding` is "repeats" or "goes with the class". `accuracy_held_out` is the accuracy with each
    of the column's values held out whole, or None if that cannot be done. `caution` says all this
    in a few sentences, with the flag to use. `holds` says whether the result survived that test,
    and `account` is the sentence for a methods paragraph.
    """

    column: str
    finding: str
    accuracy_held_out: float | None
    caution: str
    holds: bool = False
    account: str = ""


@dataclass(frozen=True, eq=False)
class Results:
    """Everything that the terminal, the JSON, the report and an export show.

    `method` says how the model was tested, in words. `positive` is the positive class's place in
    `answers.classes`. `cautions` are reasons to doubt the figures, and include those of the
    `checks`. `parts` holds the answers that parts of the data give alone, by name.
    """

    columns: Columns
    model: Any
    answers: Answers
    method: str
    finding: Finding
    positive: int | None
    cautions: list[str]
    checks: list[Check] = field(default_factory=list)
    # For each of the answers, the row's novelty as a multiple of its model's threshold.
    novelty: Floats | None = None
    # Only after a cross-validation:
    parts: dict[str, Answers] = field(default_factory=dict)
    importances: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    panel: pd.DataFrame | None = None
    panel_answers: Answers | None = None
    fit_seconds: float | None = None
    fit_baseline: Callable[[], Baseline | None] | None = None
    # Only after a test on a new batch:
    is_new_batch: bool = False

    @property
    def data(self) -> Dataset:
        return self.columns.data

    @cached_property
    def baseline(self) -> Baseline | None:
        """The field's usual tool. Only a report needs it, so it is fitted when first asked for."""
        return self.fit_baseline() if self.fit_baseline else None

    @property
    def n_novel(self) -> int | None:
        if self.novelty is None or not self.is_new_batch:
            return None
        return int(np.sum(self.novelty > 1))

    def rivals(self, *, with_baseline: bool = True) -> dict[str, Answers]:
        """The answers of any parts, of any panel and of the baseline, by name."""
        found = dict(self.parts)
        if self.panel is not None and self.panel_answers:
            found[f"Panel of {len(self.panel)}"] = self.panel_answers
        if with_baseline and self.baseline:
            found[self.baseline.name] = self.baseline.answers
        return found

    def compared(self, *, with_baseline: bool = True) -> pd.DataFrame:
        """The model beside its rivals. `accuracy_gain` is the model's accuracy less the rival's."""
        found = {type(self.model).__name__: headline(self.answers)}
        for name, answers in self.rivals(with_baseline=with_baseline).items():
            gain = accuracy_gain(self.answers, answers)
            found[name] = headline(answers) | {"accuracy_gain": gain}
        rows = [(name, m, *each) for name, own in found.items() for m, each in own.items()]
        return pd.DataFrame(rows, columns=["model", "metric", *Estimate._fields])

    @property
    def check_table(self) -> pd.DataFrame:
        rows = [(each.column, each.finding, each.accuracy_held_out) for each in self.checks]
        table = pd.DataFrame(rows, columns=["column", "finding", "accuracy_held_out"])
        return table.astype({"accuracy_held_out": float})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return metric_table(self.answers)

    def estimate(self, metric: str, label: int | None = None) -> Estimate | None:
        """A metric of all rows, or of the class at this place. None if it is undefined."""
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
        if (ids := self.data.ids) is not None:
            name = self.data.id_names[0]
            name += "_id" if name in ("row", *columns) else ""
            columns = {name: ids[answers.rows], **columns}
        return pd.DataFrame({"row": self.data.origin.index[answers.rows], **columns})

    @property
    def importances_with_pixels(self) -> pd.DataFrame:
        """With each column's block and channel; for images, its row and column, counted from 1."""
        table = self.importances.join(self.columns.places)
        if self.structure != "image":
            return table
        shape = self.model.sample_shape_
        down, across = np.indices(shape).reshape(len(shape), -1)[:2] + 1
        places = {"pixel_row": down, "pixel_column": across}
        table = table.join(pd.DataFrame(places, self.sample_columns, dtype="Int64"))
        known = table.columns.drop(list(places)).tolist()
        return table[[*known[:6], *places, *known[6:]]]  # where earlier releases had them

    @property
    def unknown_classes(self) -> list[str]:
        """The classes in a new batch that the model was not trained on."""
        return list(map(str, self.answers.classes[self.answers.scores.shape[1] :]))

    @property
    def structure(self) -> str:
        return str(getattr(self.model, "structure_", "table"))

    @property
    def sample_columns(self) -> Indices:
        return np.asarray(getattr(self.model, "sample_columns_", range(len(self.columns.names))))

    @property
    def majority_baseline(self) -> float:
        return float(self.answers.class_rows.max() / self.answers.class_rows.sum())

    @property
    def members(self) -> list[dict[str, Any]]:
        """The heaviest first. A kernel without a width has None for its sigma."""
        return records(pd.DataFrame(getattr(self.model, "members_", {})))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dictionary for each row. NaN becomes None, since JSON has no NaN."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{str(name): value for name, value in row.items()} for row in rows]


def positive_class(positive: object, classes: Any, sizes: Any) -> int | None:
    """The place among `classes` of the one that the user named as positive.

    If none was named and there are two classes, it is the one that is not named like a control
    group. Failing that it is the rarer one, and in a tie the second.
    """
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
