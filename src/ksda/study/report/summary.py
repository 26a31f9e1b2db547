"""A study in plain words, for the terminal and the page alike."""

from typing import Any

import numpy as np

from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.metrics import Estimate, headline
from ksda.study.origin import public_notes
from ksda.study.report import advice, cohort
from ksda.study.report.members import in_plain_words
from ksda.study.report.structure import describe_structure, is_sound
from ksda.study.results import Results
from ksda.study.samples import novel_places

_FEATURES_SHOWN = 5


def what_was_read(data: Dataset, *, is_public: bool = False) -> dict[str, str]:
    """What may be published gives counts where the terminal names samples."""
    encoding, remarks = data.schema.encoding, data.remarks
    names, counts = np.unique(data.y, return_counts=True)
    texts = [f"{name} ({len(known)} categories)" for name, known in encoding.categories.items()]
    classes = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
    size = f"{len(data.y):,} rows, {len(encoding.names):,} features"
    if data.schema.options.picture:  # how many features they give depends on the model
        size = counted(len(data.y), "image")
    fields = {
        "Data": f"{size}, target {data.schema.options.target!r}",
        "Read as": "\n".join(public_notes(data) if is_public else remarks.notes),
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
    if results.is_new_batch:
        fields["Trained on"] = cohort.description(results)
        fields["In training"] = cohort.figures_before(results)
        fields["Beside training"] = cohort.whether_it_held(results)
    else:
        fields |= _rivals(results, with_baseline) | {"Leading features": _leading(results)}
        fields |= what_was_fitted(results)
    fields |= advice.samples_to_check(results)
    fields["Verdict"] = f"{results.finding.verdict}\n{advice.on_the_verdict(results)}".strip()
    fields["Take care"] = "\n".join(dict.fromkeys(check.caution for check in results.checks))
    return {name: text for name, text in fields.items() if text}


def _rivals(results: Results, with_baseline: bool) -> dict[str, str]:
    fields = {"Parts": "", "Beyond covariates": advice.beyond_covariates(results)}
    for name, answers in results.rivals(with_baseline=with_baseline).items():
        text = f"accuracy {with_interval(headline(answers)['accuracy'])}"
        if name in results.parts:
            name, text = "Parts", f"{fields['Parts']}\n{name}: {text}"
        if results.panel is not None and answers is results.panel_answers:
            text += f": {listed(results.panel['column'].tolist(), 20)}"
            text += f"\n{advice.on_markers(results, is_panel=True)}"
        fields[name] = text.strip()
    return fields


def _leading(results: Results) -> str:
    if not _has_named_columns(results):
        return ""
    if not has_leading_columns(results):
        return "none are named, since without a separation they mean nothing here"
    leading = results.importances[:_FEATURES_SHOWN][["column", "importance"]].to_numpy()
    style = ".0%" if leading[0, 1] >= 0.05 else ".1%"  # one reading of a curve has little
    names = ", ".join(f"{name} ({share:{style}})" for name, share in leading)
    return f"{names}\n{advice.on_markers(results)}".strip()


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
    if has_one_class(results):  # with one class, guessing is always right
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
        if results.n_novel:
            fields["Flagged as novel"] += f": {advice.some_names(results, novel_places(results))}"
    return {name: text for name, text in fields.items() if text}


def has_one_class(results: Results) -> bool:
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
            "Chosen": in_plain_words(results.members),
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
    """Whether to name any. On noise they mean nothing."""
    return results.finding.separates and _has_named_columns(results)


def _has_named_columns(results: Results) -> bool:
    """No single pixel of an image matters, and no single moment of a sound."""
    is_diffuse = results.structure == "image" or is_sound(results.data.schema)
    return len(results.importances) > 0 and not is_diffuse


def describe_member(member: dict[str, Any]) -> str:
    width = "" if member["sigma"] is None else f", sigma {member['sigma']:.3g}"
    return (
        f"{member['weight']:.0%} {member['representation']} "
        f"({member['kernel']} kernel{width}, alpha {member['alpha']:.3g})"
    )
