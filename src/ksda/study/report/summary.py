"""A study in plain words, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.metrics import Estimate, accuracy_gain, headline
from ksda.study.results import Baseline, Results
from ksda.study.verdict import FEWEST_UNITS

_FEATURES_SHOWN = 5
_FEW_ROWS = 40


def what_was_read(data: Dataset) -> dict[str, str]:
    encoding, remarks = data.schema.encoding, data.remarks
    names, counts = np.unique(data.y, return_counts=True)
    texts = [f"{name} ({len(known)} categories)" for name, known in encoding.categories.items()]
    classes = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
    fields = {
        "Data": f"{len(data.y):,} rows, {len(encoding.names):,} features, "
        f"target {data.schema.options.target!r}",
        "Read as": "\n".join(remarks.notes),
        "Columns used": listed(encoding.names) if encoding.has_header else "",
        "Text columns": listed(texts),
        "Left out": listed([f"{name} ({why})" for name, why in remarks.left_out.items()], 40),
        "Unlabelled": f"{remarks.n_unlabelled:,} row(s) without a label, left out"
        if remarks.n_unlabelled
        else "",
        "Filled": f"{remarks.tally.describe_missing()}, from the training rows"
        if remarks.tally.missing
        else "",
        "Groups": "" if data.groups is None else f"{len(np.unique(data.groups)):,}",
        "Classes": listed(classes, 40),
    }
    return {name: text for name, text in fields.items() if text}


def what_was_found(results: Results, *, with_baseline: bool = False) -> dict[str, str]:
    fields = performance(results)
    if not results.is_new_batch:
        for name, answers in results.rivals(with_baseline=with_baseline).items():
            fields[name] = f"accuracy {with_interval(headline(answers)['accuracy'])}"
            if results.panel is not None and answers is results.panel_answers:
                fields[name] += f": {listed(results.panel['column'].tolist(), 20)}"
        if has_leading_columns(results):
            leading = results.importances[:_FEATURES_SHOWN][["column", "importance"]].to_numpy()
            fields["Leading features"] = ", ".join(f"{row[0]} ({row[1]:.0%})" for row in leading)
        fields |= what_was_fitted(results)
    return fields | {"Verdict": results.finding.verdict}


def performance(results: Results) -> dict[str, str]:
    finding, chance = results.finding, 1 / np.count_nonzero(results.answers.class_rows)
    fields = {
        "Held-out accuracy": with_interval(results.estimate("accuracy")),
        "Measured by": results.method,
        "Balanced accuracy": f"{with_interval(results.estimate('balanced_accuracy'))}, "
        f"where chance is {chance:.1%}",
        "Majority baseline": f"{results.majority_baseline:.1%}",
        "AUC": with_interval(results.estimate("auc"), ".3f"),
    }
    if _has_one_class(results):  # with one class, guessing is always right
        del fields["Balanced accuracy"], fields["Majority baseline"]
    if fields["AUC"] and results.unknown_classes:
        fields["AUC"] += ", over the classes that the model knows"
    if results.positive is not None:
        fields["Positive class"] = str(results.answers.classes[results.positive])
        for metric in ("sensitivity", "specificity", "precision"):
            fields[metric.capitalize()] = with_interval(results.estimate(metric, results.positive))
    if finding.permutation_p_value is not None:
        fields["Permutation test"] = f"p = {finding.permutation_p_value:.3g}"
    fields["Too small to judge"] = listed(finding.too_small, 40)
    if results.n_novel is not None:
        fields["Flagged as novel"] = f"{counted(results.n_novel, 'row')}, where 1 in 20 is usual"
    return {name: text for name, text in fields.items() if text}


def _has_one_class(results: Results) -> bool:
    return bool(np.count_nonzero(results.answers.class_rows) == 1)


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}"


def what_was_fitted(results: Results) -> dict[str, str]:
    model = results.model
    if not results.members:
        fields = {"Classifier": type(model).__name__}
    else:
        fewest, most = model.n_subclasses_.min(), model.n_subclasses_.max()
        fields = {
            "Rows taken as": describe_structure(model),
            "Chosen": "; ".join(map(describe_member, results.members)),
            "Subclasses per class": str(most) if fewest == most else f"{fewest} to {most}",
        }
    if results.fit_seconds is not None:
        fields["Time to tune and fit"] = f"{results.fit_seconds:.2f} s"
    return fields


def with_interval(estimate: Estimate | None, style: str = ".1%") -> str:
    if estimate is None:
        return ""
    value, low, high = (format(number, style) for number in estimate)
    return f"{value} (95% interval {low} to {high})"


def has_leading_columns(results: Results) -> bool:
    """Whether to name any. On noise they mean nothing, and no single pixel of an image matters."""
    has_any = len(results.importances) > 0 and results.structure != "image"
    return results.finding.separates and has_any


def describe_structure(model: Any) -> str:
    name, shape = model.structure_, model.sample_shape_
    if name == "image":
        colours = f", in {shape[2]} colours" if shape[2:] > (1,) else ""
        return f"images, {shape[0]} pixels high and {shape[1]} wide{colours}"
    channels = f"{shape[0]} channels of " if len(shape) > 1 else ""
    return f"curves of {channels}{shape[-1]:,} readings" if name == "curve" else "a table"


def describe_member(member: dict[str, Any]) -> str:
    width = "" if member["sigma"] is None else f", sigma {member['sigma']:.3g}"
    return (
        f"{member['weight']:.0%} {member['representation']} "
        f"({member['kernel']} kernel{width}, alpha {member['alpha']:.3g})"
    )


def explanation(results: Results) -> Iterator[str]:
    accuracy, finding = headline(results.answers)["accuracy"], results.finding
    rows = "rows that it had not seen" if not results.is_new_batch else "this batch"
    guessing = f" Always naming the largest class would score {results.majority_baseline:.1%}."
    yield (
        f"On {rows}, the model named the right class {accuracy.value:.1%} of the time. The true "
        f"rate probably lies between {accuracy.low:.0%} and {accuracy.high:.0%}."
        + ("" if _has_one_class(results) else guessing)
    )
    if finding.too_small:
        yield (
            f"With under {FEWEST_UNITS} samples, these classes have no say in the verdict: "
            f"{listed(finding.too_small)}."
        )
    if not finding.separates:
        if finding.level is not None:
            yield (
                "Shuffled labels can do as well, so do not rely on this model, its pictures or "
                "its leading features. More rows could still reveal a real difference."
            )
        return
    yield from _commonest_mistake(results)
    if not results.is_new_batch:
        if results.baseline:
            yield _against(results, results.baseline)
        if has_leading_columns(results):
            columns = ", ".join(results.importances["column"].iloc[:3])
            yield f"The model relies most on columns {columns}."
    if len(results.data.y) < _FEW_ROWS:
        yield "With so few rows, every figure here is rough."
    if results.data.groups is None and not results.is_new_batch and not results.cautions:
        yield (
            "If several rows come from one subject or batch, these figures are too high: "
            "name that column in the groups option, and fit again."
        )


def _commonest_mistake(results: Results) -> Iterator[str]:
    counts, names = results.answers.confusion, results.answers.classes
    mistakes = counts - np.diag(np.diag(counts))
    if mistakes.any():
        true, given = np.unravel_index(mistakes.argmax(), mistakes.shape)
        yield (
            f"The commonest mistake is to take “{names[true]}” for “{names[given]}”, in "
            f"{mistakes.max():,} of {counts[true].sum():,} tries."
        )


def _against(results: Results, rival: Baseline) -> str:
    gain = accuracy_gain(results.answers, rival.answers)
    if gain.low > 0:
        outcome = "so the model gained on it"
    else:
        outcome = "which is better" if gain.high < 0 else "so no gain over it was shown"
    return f"{rival.name} scored {rival.answers.hits.mean():.1%} on the same folds, {outcome}."
