"""The sentences that the terminal, the JSON, the page and the methods share.

Each fact is put into words once, here, so that those four cannot disagree. What only the page or
only the methods say is in templates/. A function gives an empty text if it has nothing to say.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ksda.data.dataset import COVARIATES
from ksda.data.design import Doubt
from ksda.data.notes import OF_THE_DESIGN, Note, listed, merged
from ksda.data.prepared import Prepared
from ksda.study import new_batch
from ksda.study.checks import Action, Caution, Found
from ksda.study.columns import column_names
from ksda.study.genuine import Trial
from ksda.study.metrics import Estimate
from ksda.study.new_batch import FELL, Pair, remembered
from ksda.study.results import FLAGS, IN_DOUBT, MISCLASSIFIED, OUTLIER, Cutoff, Results
from ksda.study.verdict import Grade

METRIC_NAMES = {  # others go by their keys
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
}


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{plural}"


def quoted(names: Iterable[object], most: int = 12) -> str:
    """In a manuscript's quotation marks. A name that may be typed after a flag gets plain ones."""
    return listed([f"“{name}”" for name in names], most)


def style_of(metric: str) -> str:
    """The format of a metric. By custom some are fractions, and the others are percentages."""
    return {"auc": ".3f", "brier": ".3f", "calibration_slope": ".2f"}.get(metric, ".1%")


def with_interval(estimate: Estimate | None, style: str = ".1%") -> str:
    """Such as "74.0% (95% interval 68.1% to 79.2%)"."""
    if estimate is None:
        return ""
    value, low, high = (format(number, style) for number in estimate)
    return f"{value} (95% interval {low} to {high})"


def in_brief(estimate: Iterable[float], style: str = ".2f") -> str:
    """Such as "0.74 (0.68 to 0.79)", where the text around it says what the interval is."""
    return "{} ({} to {})".format(*(format(number, style) for number in estimate))


def figure(results: Results | Trial, metric: str, label: int | None = None) -> str:
    """A metric of all rows, or of the class at `label`, with its interval."""
    return with_interval(results.estimate(metric, label), style_of(metric))


def as_percent(probability: float) -> str:
    """Never rounded to a certainty."""
    if 0 < probability < 0.001 or probability > 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.1%}"


def filled(fields: dict[str, str]) -> dict[str, str]:
    """Only the labelled lines that have something to say."""
    return {name: text for name, text in fields.items() if text}


def usually_novel(model: Any) -> str:
    """How many ordinary rows a kernel model flags, such as "1 in 20"."""
    return f"1 in {1 / (1 - model.level):.4g}"


def rows_and_groups(data: Prepared, noun: str = "row") -> str:
    text = counted(data.n_rows, noun)
    if data.groups is not None:
        text += f" from {counted(len(np.unique(data.groups)), 'group')}"
    if data.batch is not None:
        text += f" in {counted(len(np.unique(data.batch)), 'batch', 'es')}"
    return text


def class_sizes(data: Prepared) -> str:
    sizes = zip(data.classes, np.bincount(data.labels), strict=True)
    return listed([f"“{name}” ({size:,})" for name, size in sizes], 20)


def users_names(results: Results | Trial) -> list[str]:
    """The classes and the columns, which may be in any script."""
    return [*results.answers.classes, *results.data.classes, *column_names(results.data)]


def notes_of(data: Prepared) -> list[Note]:
    """What reading decided, apart from the columns that it left out, which are listed by reason."""
    return [note for note in merged(data.notes) if note.kind != "left out"]


def design_lines(data: Prepared) -> list[str]:
    """What was done for a fair test, each with the flag that undoes it."""
    return [note.sentence() for note in notes_of(data) if note.kind in OF_THE_DESIGN]


def design_steps(data: Prepared) -> list[str]:
    return [n.account() for n in notes_of(data) if n.kind in OF_THE_DESIGN and not n.is_minor]


def reading_steps(data: Prepared) -> dict[str, list[str]]:
    """By block, what reading did that a manuscript must own up to. No sample is named."""
    steps: dict[str, list[str]] = defaultdict(list)
    for note in notes_of(data):
        if not note.is_minor and note.kind not in OF_THE_DESIGN:
            steps[note.block].append(replace(note, block="").account())
    for why, count in Counter(data.left_out.values()).items():
        names = quoted((name for name, own in data.left_out.items() if own == why), 6)
        steps[""].append(f"left out {counted(count, 'column')} ({why}): {names}")
    return steps


def sample_names(data: Prepared, places: Iterable[int]) -> list[str]:
    """What a sentence or a figure calls the samples at these places.

    That is the ID. If it is missing or repeats, the row's number tells the sample from others.
    """
    ids, rows = data.ids, data.origin.index
    if ids is None and data.groups is not None:
        return [f"row {rows[place]} ({data.groups[place]})" for place in places]
    if ids is None:
        return [f"row {rows[place]}" for place in places]
    is_vague = pd.Index(ids).duplicated(keep=False) | (ids == "")
    return [f"{ids[p]} (row {rows[p]})".strip() if is_vague[p] else str(ids[p]) for p in places]


def method_of(results: Results | Trial) -> str:
    """How the model was tested, such as "5-fold cross-validation, by group"."""
    answers, design, kind = results.answers, results.data.design, results.data.units.kind
    column = f"“{design.batch_column}”"
    within = f", within each value of {column}" if answers.is_within else ""
    if results.is_new_batch:
        over = f"the values of {column}" if design.holds_batches_out else kind
        intervals = f", with intervals over {over}" if over else ""
        return f"a batch of {len(answers.rows):,} rows{within}{intervals}"
    method = f"{answers.folds.max() + 1}-fold cross-validation"
    if answers.n_repeats > 1:
        method += f", repeated {answers.n_repeats} times"
    elif not answers.folds.any():
        method = f"a hold-out of {len(answers.rows):,} rows"
    if design.holds_batches_out:
        method += f", on whole batches of {column}"
    if kind not in ("", "groups"):
        method += f", with {kind} of a row kept together"
    elif results.data.groups is not None:
        method += ", by group"
    return method + within + (", on each subject's changes" if design.is_paired else "")


# --- The verdict and its cautions ---

_VERDICTS = {
    Grade.WELL: "The classes separate well",
    Grade.IN_PART: "The classes separate in part",
    Grade.OVERLAP: "The classes differ, but overlap heavily",
    Grade.NOTHING: "No separation was found",
    Grade.UNSTEADY: "No separation was found that holds from batch to batch",
    Grade.REVERSED: "The rows are ranked the wrong way round: the labels may be reversed",
    Grade.ONE_CLASS: "With one class, separation cannot be judged",
}
# The same text serves the command line and Python, so advice names both the flag and the argument.
_ADVICE = "the figures cannot be trusted: name each row's sample in --groups (groups= in Python)."
# By the kind of `Caution`, whose fields fill the braces.
_CAUTIONS = {
    Doubt.REPEATS: "Most rows equal another row. The columns take so few values that new rows "
    f"should repeat them too. But if these are one sample's repeats, {_ADVICE}",
    Doubt.SETTINGS: "The rows lie in tight clusters, at a few settings. "
    f"If those are replicates, {_ADVICE}",
    Doubt.CLUSTERS: f"Most rows lie in small, tight clusters. If those are replicates, {_ADVICE}",
    "subjects": "The column {names} seems to name subjects, but --groups none was given. If it "
    "does, their rows vouch for each other and the figures are too high: give --groups {names}.",
    "unknown classes": "The model knows no class {names}, so those {n_rows:,} row(s) count as "
    "mistakes. --drop-class leaves them out.",
    "few genuine": "The limit rests on only {n_rows:,} independent genuine samples, so the share "
    "of new ones that it accepts may be far from the level. Use {among} or more.",
    "seen": "At least {n_rows:,} of these {among:,} rows were seen in training, so the answers for "
    "them flatter the model. Report the held-out figures of ksda fit.",
    "novel": "This batch lies far from the training rows: {n_rows:,} of {among:,} rows are flagged "
    "as novel, which is far more than usual. Check its units, instrument and preparation.",
}


def verdict(results: Results) -> str:
    """One sentence. It names a class that is mostly missed, since the accuracy hides that."""
    finding, sentence = results.finding, _VERDICTS[results.finding.grade]
    saw_only_pixels = results.form.picture is not None and not results.form.network
    if finding.grade is Grade.OVERLAP and saw_only_pixels and not results.is_new_batch:
        # The fault may be in the few pixels, and not in the photographs.
        sentence = "The pixels alone tell the classes apart only weakly"
    if (label := results.missed_class) is not None and finding.separates:
        sentence += f", and most of “{results.answers.classes[label]}” is missed"
    return f"{sentence}."


def cautions(results: Results | Trial) -> list[str]:
    """Every reason to doubt the figures."""
    waived = (Found.REPEATS, Action.REPORTED)
    columns = [check.column for check in results.checks if (check.finding, check.action) == waived]
    unheeded = [Caution("subjects", [column]) for column in columns]
    return [caution_text(caution) for caution in [*unheeded, *results.cautions]]


def warn_of_cautions(results: Results | Trial) -> None:
    """As warnings, which reach a caller who looks at nothing but the figures."""
    for text in cautions(results):
        warnings.warn(text, stacklevel=3)


def caution_text(caution: Caution) -> str:
    """`ksda predict` has no results, but words its caution about seen rows here too."""
    kind, names, n_rows, among = caution
    return _CAUTIONS[kind].format(names=listed(list(map(repr, names))), n_rows=n_rows, among=among)


def other_columns(results: Results) -> list[str]:
    """A sentence for each column that goes with the class, but is no part of the design."""
    sentences = []
    for column, finding, action, auc, has_ranges in results.checks:
        if action is not Action.REPORTED:
            continue
        sentence = f"“{column}” {finding}"
        if auc is not None:
            shared = "a quarter of its range" if has_ranges else "its value"
            sentence += f". Among rows that share {shared}, the AUC is {with_interval(auc, '.3f')}"
        sentences.append(f"{sentence}.")
    return sentences


# --- What to make of a result ---

_WEAK_ON_IMAGES = 0.9  # a lower balanced accuracy leaves room for a pretrained network to gain
_NAMES_IN_A_LINE = 5
_HEADINGS = {OUTLIER: "Outliers", IN_DOUBT: "Labels in doubt", MISCLASSIFIED: "Misclassified"}
_REASONS = {
    Grade.REVERSED: "Check how this batch's labels are coded: the model's answers go against them "
    "more often than chance explains.",
    Grade.UNSTEADY: "The rows are ranked better than by chance overall, but the batches disagree "
    "too much to promise that for a new one.",
}


def on_the_verdict(results: Results) -> str:
    """What must be read with the verdict, if it is weak. Otherwise nothing."""
    finding, pixels = results.finding, _on_pixels(results)
    if finding.grade in _REASONS:
        return _REASONS[finding.grade]
    if any(caution.kind == "novel" for caution in results.cautions) and not finding.separates:
        return (
            "Most likely the instrument, its settings or the preparation has changed, since these "
            "rows lie far from those of the training. Fit again, with rows measured in the new way."
        )
    if not results.found_nothing:
        return pixels
    if finding.is_near_miss:
        return (
            f"Shuffled labels seldom do as well (p = {finding.p_value:.2g}). That hints at a "
            f"difference, but falls short of the p ≤ {finding.level:.2g} that this test needs. "
            + (pixels or "More rows would settle it.")
        )
    return (
        f"Shuffled labels do as well (p = {finding.p_value:.2g}), so do not rely on this model "
        "or its pictures. " + (pixels or "More rows could still reveal a real difference.")
    )


def _on_pixels(results: Results) -> str:
    """Advice to try a pretrained network, if images did poorly without one."""
    picture, score = results.form.picture, results.estimate("balanced_accuracy")
    is_weak = score is not None and (score.value < _WEAK_ON_IMAGES or results.found_nothing)
    if picture is None or results.form.network or not is_weak:
        return ""
    return (
        f"Only the images' pixels were tried, at {picture[0]} by {picture[1]}, so the classes may "
        "differ more than this shows. For photographs, fit again with --embedding dinov2, which "
        "uses a pretrained network."
    )


def on_markers(results: Results, *, is_panel: bool = False) -> str:
    """The warning that goes wherever the leading features or the panel go. It may be empty."""
    subject = "this panel" if is_panel else "these markers"
    if not results.found_nothing:
        return ""
    # A panel can rank rows well where all columns together do not. Then it is not dismissed.
    auc = results.panel and results.standings[results.panel.name].get("auc")
    is_open = results.finding.is_near_miss or (auc and auc.low > 0.5)
    verb = "means" if is_panel else "mean"
    return f"No separation was found, so {subject} {'may mean' if is_open else verb} nothing here."


def cutoff_line(cutoff: Cutoff | None) -> str:
    if cutoff is None:
        return ""
    return (
        f"“{cutoff.positive}” if its probability is at least {cutoff.probability:.3g}, which was "
        f"chosen for a sensitivity of {100 * cutoff.sensitivity:g}%"
    )


def predictive_values(results: Results) -> str:
    """What the answers mean where the positive class is as common as the user said."""
    names = {"ppv": "positive", "npv": "negative"}
    values = ", and ".join(
        f"a {name} answer is right in {with_interval(estimate, '.2%')}"
        for metric, name in names.items()
        if (estimate := results.estimate(metric))
    )
    return values and f"At a prevalence of {100 * (results.prevalence or 0):g}%, {values}."


def parts_that_matter(results: Results) -> dict[str, str]:
    """For "Blocks" and "Channels", each one's share of the importance, the largest first."""
    if not results.finding.separates:
        return {}
    return {
        f"{kind.capitalize()}s": listed([f"{name} ({n:.0%})" for name, n in own.items()], 40)
        for kind, own in results.shares_of_parts.items()
    }


def beyond_covariates(results: Results) -> str:
    """What the measurements add to the covariates, if there are any."""
    if (alone := results.standings.get(f"{COVARIATES} alone")) is None:
        return ""
    gain, low, high = (100 * each for each in alone["accuracy_gain"])
    outcome = "were not shown to add to"
    if low > 0 or high < 0:
        outcome = "add to" if low > 0 else "take from"
    return (
        f"The measurements {outcome} the covariates: accuracy goes from "
        f"{alone['accuracy'].value:.1%} to {results.answers.accuracy:.1%}, or {gain:+.1f} points "
        f"(95% interval {low:+.1f} to {high:+.1f})."
    )


def telling_flags(results: Results) -> tuple[str, ...]:
    """Without a separation, a mistake says nothing about its sample."""
    return FLAGS if results.finding.separates or results.finding.level is None else (OUTLIER,)


def samples_to_check(results: Results, flags: tuple[str, ...] = FLAGS) -> dict[str, str]:
    """The worst samples of each kind, by name."""
    table, telling = results.samples, telling_flags(results)
    places = {flag: table.index[table["flag"] == flag] for flag in flags if flag in telling}
    return filled({_HEADINGS[flag]: some_names(results.data, own) for flag, own in places.items()})


def some_names(data: Prepared, places: Any, most: int = _NAMES_IN_A_LINE) -> str:
    """The first few of the samples at these places, and how many more there are."""
    names = ", ".join(sample_names(data, places[:most]))
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    return names and names + more + ("" if data.id_names else "; rows count from 0")


# --- A new batch beside the training study ---

WHAT_HOLDS = (
    "A figure counted as holding if it lay within or above its interval in the training study, and "
    "as falling if the 95% interval of the change lay below 0. The calibration slope fell if it "
    "lay further from 1, with an interval that excluded 1."
)


def training_size(results: Results) -> str:
    """Such as "300 rows from 100 groups". Empty if the model does not say."""
    cohort = remembered(results)
    rows = cohort.get("rows") or new_batch.training_sizes(results.model).sum()
    groups = f" from {cohort['groups']:,} groups" if cohort.get("groups") else ""
    return f"{rows:,} rows{groups}" if rows else ""


def training_study(results: Results) -> str:
    """Its size, how it was tested, and any reason that it gave for doubt."""
    cohort, rows = remembered(results), training_size(results)
    if not cohort:
        unknown = "The model file does not hold its study's figures"
        return f"{rows}. {unknown}" if rows else unknown
    text = f"{rows}, tested by {cohort['method']}"
    if not cohort["separates"]:
        text += ". No separation was found in them"
    if cohort.get("suspects"):
        text += f". That study did not allow for {quoted(cohort['suspects'])}"
    return text


def pair_name(results: Results, pair: Pair) -> str:
    """Where the classes differ, several have a sensitivity, so each is named."""
    if pair.label is None or results.has_same_classes:
        return METRIC_NAMES.get(pair.metric, pair.metric)
    return f"{pair.metric} for “{results.answers.classes[pair.label]}”"


def whether_it_held(results: Results) -> str:
    """A sentence or two, or nothing if the model does not remember its figures."""
    found = new_batch.beside_training(results)
    others = [pair for pair in found if pair.metric not in new_batch.OF_CALIBRATION]
    has_fallen = any(pair.outcome == FELL for pair in found)
    text = _whether_these_held(results, others, "other figures" if has_fallen else "figures")
    for metric, _, before, now, outcome in found:
        if metric == "calibration_slope" and outcome == FELL:
            fault = "too sure" if now.value < 1 else "too cautious"
            return (
                f"The probabilities are {fault} here: the calibration slope is "
                f"{with_interval(now, '.2f')}, and was {before.value:.2f}. {text}"
            )
    if any(pair.metric == "brier" and pair.outcome == FELL for pair in found):
        return f"The probabilities are worse here, by the Brier score. {text}"
    return text


def _whether_these_held(results: Results, found: list[Pair], figures: str) -> str:
    # The worst outcome decides, so that one figure that held cannot hide another that fell.
    if fell := [pair_name(results, each) for each in found if each.outcome == FELL]:
        return f"These fell by more than chance explains: {listed(fell)}."
    outcomes = {each.outcome for each in found}
    if new_batch.UNCLEAR in outcomes:
        return "This batch neither confirms the training study's figures nor shows that they fell."
    if new_batch.HELD in outcomes and new_batch.NOT_COMPARABLE in outcomes:
        return "The batch has other classes, so only the sensitivities compare. Those held."
    return f"The training study's {figures} held." if new_batch.HELD in outcomes else ""


def stored_figures(study: dict[str, Any]) -> str:
    """The overall figures of the study that a model holds, with that study's size and method."""
    return f"{_overall(study['metrics'])} on {study['rows']:,} rows, by {study['method']}"


def figures_before(results: Results) -> str:
    """Those of the training study that the batch has too."""
    stored = remembered(results).get("metrics", [])
    return _overall(row for row in stored if results.estimate(row[0]))


def _overall(metrics: Iterable[list[Any]]) -> str:
    """The stored figures that are of no one class, such as "accuracy 74.0% (68.1% to 79.2%)"."""
    return ", ".join(
        f"{METRIC_NAMES.get(metric, metric.replace('_', ' '))} {in_brief(own, style_of(metric))}"
        for metric, of_class, *own in metrics
        if not of_class
    )
