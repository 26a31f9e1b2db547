"""The few figures at the top of the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ksda.study.metrics import Estimate, headline
from ksda.study.report import advice, cohort, summary
from ksda.study.report.structure import describe_structure
from ksda.study.results import Results


class Tile(NamedTuple):
    """A figure on a scale from 0 to 1. `chance` is what guessing scores, if that has one value."""

    name: str
    estimate: Estimate
    style: str
    chance: float | None = None
    remarks: Sequence[str] = ()
    is_caution: bool = False
    link: str = ""


def subtitle(results: Results) -> str:
    data, n_classes = results.data, int(np.count_nonzero(results.answers.class_rows))
    rows = summary.counted(data.n_rows, "new row" if results.is_new_batch else "row")
    if data.groups is not None:
        rows += f" from {summary.counted(len(np.unique(data.groups)), 'group')}"
    test = "tested without refitting" if results.is_new_batch else results.method
    columns = summary.counted(len(results.columns.names), "column")
    if data.schema.sampling is not None and data.schema.sampling.n_extra:
        columns = describe_structure(results.model) if results.members else columns
    return " · ".join([rows, columns, summary.counted(n_classes, "class", "es"), test])


def tiles(results: Results) -> Iterator[Tile]:
    before = {pair.name: pair for pair in cohort.pairs(results)}

    def tile(
        name: str, metric: str, chance: float | None, label: int | None = None
    ) -> Iterator[Tile]:
        if (estimate := results.estimate(metric, label)) is not None:
            style = cohort.style_of(metric)
            remarks = [] if label is None else [f"for {results.answers.classes[label]}"]
            pair = before.get(name if name.isupper() else name.lower())
            if pair is not None:
                remarks.append(f"was {pair.before.value:{style}}: {pair.outcome}")
            has_fallen = pair is not None and pair.outcome == cohort.FELL
            yield Tile(name, estimate, style, chance, remarks, has_fallen)

    majority = None if summary.has_one_class(results) else results.majority_baseline
    yield from tile("Accuracy", "accuracy", majority)
    if measured := [check for check in results.checks if check.accuracy_held_out is not None]:
        worst = min(measured, key=lambda check: check.accuracy_held_out or 0)
        estimate = Estimate(worst.accuracy_held_out or 0, np.nan, np.nan)
        remarks = [f"with “{worst.column}” held out"]
        yield Tile("Accuracy", estimate, ".1%", majority, remarks, not worst.holds)
    if results.positive is None and majority is not None:
        chance = 1 / np.count_nonzero(results.answers.class_rows)
        yield from tile("Balanced accuracy", "balanced_accuracy", chance)
    yield from tile("AUC", "auc", 0.5)
    if results.positive is not None:
        for metric in ("sensitivity", "specificity"):
            yield from tile(metric.capitalize(), metric, None, results.positive)
    if results.panel is not None and results.panel_answers is not None:
        accuracy, name = (
            headline(results.panel_answers)["accuracy"],
            f"Panel of {len(results.panel)}",
        )
        remark = "accuracy, perhaps by luck" if advice.found_nothing(results) else "accuracy"
        yield Tile(name, accuracy, ".1%", majority, [remark], link="panel")
