"""The cohort that a model was trained on, set beside a new batch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ksda.inputs.sheet import listed
from ksda.study.metrics import Estimate
from ksda.study.new_batch import training_sizes
from ksda.study.report import advice
from ksda.study.results import Results

HELD, FELL, UNCLEAR, NOT_COMPARABLE = "held", "fell", "unclear", "other classes"
_OVERALL = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
_OF_A_CLASS = ("sensitivity", "specificity")


class Pair(NamedTuple):
    """One metric in the training study and in the batch. `outcome` says whether it held."""

    name: str
    metric: str
    before: Estimate
    now: Estimate
    outcome: str


def style_of(metric: str) -> str:
    return ".3f" if metric == "auc" else ".1%"


def to_remember(results: Results) -> dict[str, Any]:
    """What a model file keeps of its study, as `_cohort`. It holds no sample and no ID."""
    data, table = results.data, results.metrics.dropna()
    table = table[table["metric"].isin([*_OVERALL, *_OF_A_CLASS])]
    return {
        "rows": data.n_rows,
        "groups": None if data.groups is None else len(np.unique(data.groups)),
        "method": results.method,
        "separates": bool(results.finding.separates),
        "suspects": advice.unsettled(results),
        "metrics": [
            [metric, str(name), *map(float, rest)]
            for metric, name, *rest in table[["metric", "class", *Estimate._fields]].to_numpy()
        ],
    }


def _remembered(results: Results) -> dict[str, Any]:
    """Empty for a model that was saved from Python, or by an earlier release."""
    return vars(results.model).get("_cohort", {}) if results.is_new_batch else {}


def size(results: Results) -> str:
    """Such as "300 rows from 100 groups". Empty if the model does not say."""
    cohort = _remembered(results)
    rows = cohort.get("rows") or training_sizes(results.model).sum()
    groups = f" from {cohort['groups']:,} groups" if cohort.get("groups") else ""
    return f"{rows:,} rows{groups}" if rows else ""


def description(results: Results) -> str:
    cohort, rows = _remembered(results), size(results)
    if not cohort:
        unknown = "The model file does not hold its study's figures"
        return f"{rows}. {unknown}" if rows else unknown
    text = f"{rows}, tested by {cohort['method']}"
    if not cohort["separates"]:
        text += ". No separation was found in them"
    if cohort["suspects"]:
        names = ", ".join(f"“{name}”" for name in cohort["suspects"])
        text += f". That study had a caution about {names}"
    return text


def pairs(results: Results) -> list[Pair]:
    """If the batch has other classes than the model, only each class's sensitivity compares."""
    rows = _remembered(results).get("metrics", [])
    before = {(metric, name): Estimate(*rest) for metric, name, *rest in rows}
    names = list(map(str, results.answers.classes))
    are_same_classes = results.answers.class_rows.all() and not results.unknown_classes
    wanted: list[tuple[str, str, int | None]] = [(name, m, None) for m, name in _OVERALL.items()]
    if not are_same_classes:
        wanted += [(f"sensitivity for “{c}”", "sensitivity", i) for i, c in enumerate(names)]
    elif results.positive is not None:
        wanted += [(metric, metric, results.positive) for metric in _OF_A_CLASS]
    found = []
    for name, metric, label in wanted:
        old = before.get((metric, "" if label is None else names[label]))
        if old is not None and (new := results.estimate(metric, label)) is not None:
            is_comparable = are_same_classes or label is not None
            outcome = _outcome(old, new, results) if is_comparable else NOT_COMPARABLE
            found.append(Pair(name, metric, old, new, outcome))
    return found


def _outcome(before: Estimate, now: Estimate, results: Results) -> str:
    # Newcombe's interval for a difference adds the squares of the two margins that face each other.
    if before.value - now.value > np.hypot(before.value - before.low, now.high - now.value):
        return FELL
    # A batch that shows no separation confirms nothing, however wide the first interval was.
    is_empty = results.finding.level is not None and not results.finding.separates
    return HELD if now.value >= before.low and not is_empty else UNCLEAR


def whether_it_held(results: Results) -> str:
    """A sentence, or nothing if the model does not remember its figures."""
    found = pairs(results)
    if fell := [each.name for each in found if each.outcome == FELL]:
        return f"These fell by more than chance explains: {listed(fell)}."
    outcomes = {each.outcome for each in found}
    if UNCLEAR in outcomes:
        return "This batch neither confirms the training study's figures nor shows that they fell."
    if HELD in outcomes and NOT_COMPARABLE in outcomes:
        return "The batch has other classes, so only the sensitivities compare. Those held."
    return "The training study's figures held." if HELD in outcomes else ""


def figures_before(results: Results) -> str:
    """Those overall figures that the batch has too, such as "accuracy 74.0% (68.1% to 79.2%)"."""
    return ", ".join(
        "{} {:{style}} ({:{style}} to {:{style}})".format(_OVERALL[m], *rest, style=style_of(m))
        for m, name, *rest in _remembered(results).get("metrics", [])
        if not name and results.estimate(m) is not None
    )


def methods_sentences(results: Results) -> Iterator[str]:
    if rows := size(results):
        yield f"The model had been trained on {rows}."
    if figures := figures_before(results):
        yield f"There, {_remembered(results)['method']} gave, with 95% intervals, {figures}."
    if sentence := whether_it_held(results):
        yield (
            "A figure counted as holding if it lay within or above its interval in that study, "
            f"and as falling if the 95% interval of the change lay below 0. {sentence}"
        )
    if results.n_novel is not None:
        yield f"Of the new rows, {results.n_novel:,} passed the model's novelty threshold."
