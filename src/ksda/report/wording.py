"""The sentences that the terminal, the page and the methods share."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ksda.data.dataset import COVARIATES
from ksda.data.design import Doubt
from ksda.data.notes import Note, listed, merged
from ksda.data.prepared import Prepared
from ksda.study.metrics import Estimate, accuracy_gain, headline
from ksda.study.new_batch import (
    FELL,
    HELD,
    NOT_COMPARABLE,
    UNCLEAR,
    Pair,
    beside_training,
    remembered,
    training_sizes,
)
from ksda.study.results import FLAGS, IN_DOUBT, MISCLASSIFIED, OUTLIER, Caution, Check, Results
from ksda.study.suspects import Reason, Suspect
from ksda.study.verdict import Grade

METRIC_NAMES = {"balanced_accuracy": "balanced accuracy", "auc": "AUC"}  # others go by their keys


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{plural}"


def quoted(names: Iterable[object]) -> list[str]:
    return [f"“{name}”" for name in names]


def style_of(metric: str) -> str:
    return ".3f" if metric == "auc" else ".1%"


def with_interval(estimate: Estimate | None, style: str = ".1%") -> str:
    if estimate is None:
        return ""
    value, low, high = (format(number, style) for number in estimate)
    return f"{value} (95% interval {low} to {high})"


def as_percent(probability: float) -> str:
    """Never rounded to a certainty."""
    if 0 < probability < 0.001 or probability > 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.1%}"


def filled(fields: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in fields.items() if text}


def rows_and_groups(data: Prepared, noun: str = "row") -> str:
    groups = "" if data.groups is None else f" from {counted(len(np.unique(data.groups)), 'group')}"
    return counted(data.n_rows, noun) + groups


def notes_of(data: Prepared) -> list[Note]:
    """What reading decided, apart from the columns that it left out, which are listed by reason."""
    return [note for note in merged(data.notes) if note.kind != "left out"]


def sample_names(data: Prepared, places: Iterable[int]) -> list[str]:
    """What a sentence or a figure calls the samples at these places."""
    ids, rows = data.ids, data.origin.index
    if ids is None and data.groups is not None:
        return [f"row {rows[place]} ({data.groups[place]})" for place in places]
    if ids is None:
        return [f"row {rows[place]}" for place in places]
    is_vague = pd.Index(ids).duplicated(keep=False) | (ids == "")
    return [f"{ids[p]} (row {rows[p]})".strip() if is_vague[p] else str(ids[p]) for p in places]


def method_of(results: Results) -> str:
    """How the model was tested, such as "5-fold cross-validation, by group"."""
    answers, kind = results.answers, results.data.units.kind
    if results.is_new_batch:
        over = f", with intervals over {kind}" if kind else ""
        return f"a batch of {len(answers.rows):,} rows{over}"
    method = f"{answers.folds.max() + 1}-fold cross-validation"
    if answers.n_repeats > 1:
        method += f", repeated {answers.n_repeats} times"
    elif not answers.folds.any():
        method = f"a hold-out of {len(answers.rows):,} rows"
    if kind == "groups":
        return f"{method}, by group"
    return f"{method}, with {kind} of a row kept together" if kind else method


# --- The verdict and its cautions ---

_VERDICTS = {
    Grade.WELL: "The classes separate well",
    Grade.IN_PART: "The classes separate in part",
    Grade.OVERLAP: "The classes differ, but overlap heavily",
    Grade.NOTHING: "No separation was found",
    Grade.REVERSED: "The rows are ranked the wrong way round: the labels may be reversed",
    Grade.ONE_CLASS: "With one class, separation cannot be judged",
}
_GIVE_GROUPS = "give --groups {names} (groups= in Python)"
_ADVICE = "the figures cannot be trusted: name each row's sample in --groups (groups= in Python)."
_CAUTIONS = {
    "ids given": "{model} is given all of X, with {names}. An ID or a date among its features can "
    "make the figures too high.",
    "many near copies": f"Many rows are near copies, too many to pair up. So {_ADVICE}",
    Doubt.REPEATS: "Most rows equal another row. The columns take so few values that new rows "
    f"should repeat them too. But if these are one sample's repeats, {_ADVICE}",
    Doubt.SETTINGS: "The rows lie in tight clusters, at a few settings. "
    f"If those are replicates, {_ADVICE}",
    Doubt.CLUSTERS: f"Most rows lie in small, tight clusters. If those are replicates, {_ADVICE}",
    "subjects": "The column {names} repeats its values. If it names a subject, the intervals are "
    f"too narrow: {_GIVE_GROUPS}.",
    "unknown classes": "The model knows no class {names}, so those {n_rows:,} row(s) count as "
    "mistakes. --drop-class leaves them out.",
    "seen": "At least {n_rows:,} of these {among:,} rows were seen in training, so the answers for "
    "them flatter the model. Report the held-out figures of ksda fit.",
    "novel": "This batch lies far from the training rows: {n_rows:,} of {among:,} rows are flagged "
    "as novel, where 1 in 20 is usual. Check its units, instrument and preparation.",
}
# For each reason to suspect a column: what was found, and what to do.
_SUSPICIONS = {
    Reason.SUBJECT: (
        "repeats its values",
        f"If it names a subject, rows of one subject vouch for each other: {_GIVE_GROUPS}.",
    ),
    Reason.CONFOUNDER: (
        "goes with the class",
        f"If it is a batch, a site or a date, {_GIVE_GROUPS}. If it follows from the class, as a "
        "tumour's stage does, this is to be expected.",
    ),
    Reason.CARRIER: (
        "repeats its values, and the classes differ in another way within each",
        f"If it is a batch or a site, expect that figure in a new one, and {_GIVE_GROUPS}.",
    ),
}
TESTERS = {"refit": "a refit", "quick refit": "a quick refit", "stand-in": "a simpler model"}


def verdict(results: Results) -> str:
    """One sentence, which allows for whatever the checks found."""
    finding, sentence = results.finding, _VERDICTS[results.finding.grade]
    saw_only_pixels = results.form.picture is not None and not results.form.network
    if finding.grade is Grade.OVERLAP and saw_only_pixels and not results.is_new_batch:
        # The fault may be in the few pixels, and not in the photographs.
        sentence = "The pixels alone tell the classes apart only weakly"
    if not results.checks or not finding.separates:
        return f"{sentence}."
    failed = [check for check in results.checks if not check.holds]
    names = [repr(check.suspect.trait.name) for check in failed or results.checks]
    columns = " and ".join(names) if len(names) == 2 else listed(names, 4)
    if failed:
        return f"The classes seem to differ, but that may be due to {columns}."
    return f"{sentence}, also after allowing for {columns}."


def cautions(results: Results) -> list[str]:
    """Every reason to doubt the figures."""
    others = [caution_text(caution, results.model) for caution in results.cautions]
    return [*cautions_of_checks(results), *others]


def warn_of_cautions(results: Results) -> None:
    for text in cautions(results):
        warnings.warn(text, stacklevel=3)


def caution_text(caution: Caution, model: Any) -> str:
    kind, names, n_rows, among = caution
    facts = {"names": listed(list(map(repr, names))), "n_rows": n_rows, "among": among}
    return _CAUTIONS[kind].format(model=type(model).__name__, **facts)


def cautions_of_checks(results: Results) -> list[str]:
    return [_of_check(check, float(results.answers.hits.mean())) for check in results.checks]


def _of_check(check: Check, usual_accuracy: float) -> str:
    suspect, name = check.suspect, repr(check.suspect.trait.name)
    found, advice = _SUSPICIONS[suspect.reason]
    twins = f" (like {listed(list(map(repr, suspect.twins)), 4)})" if suspect.twins else ""
    finding = f"The column {name}{twins} {found}"
    if check.accuracy is None:
        return (
            f"{finding}. It cannot be held out as --groups would, because a class has only one of "
            "its values. So its effect and that of the class cannot be told apart."
        )
    if suspect.trait.summed is not None:
        finding = (
            "The rows' totals go with the class, as when one class was sequenced deeper or loaded "
            "more heavily"
        )
        advice = (
            "Unless the total itself is of interest, give --normalize total "
            '(normalize="total" in Python).'
        )
    elif suspect.ranges and not suspect.trait.is_handling:
        advice = "To see what the measurements add to it, give --covariates {names}."
    return (
        f"{finding}. With {without(suspect)}, {TESTERS[check.by]} scores {check.accuracy:.0%}, "
        f"against {usual_accuracy:.0%} here. {advice.format(names=name)}"
    )


def without(suspect: Suspect) -> str:
    """How a check took the suspect's help away."""
    if suspect.trait.summed is not None:
        return "the totals made equal"
    return f"each {'quarter of its range' if suspect.ranges else 'of its values'} held out whole"


# --- What to make of a result ---

_WEAK_ON_IMAGES = 0.9  # a lower balanced accuracy leaves room for a pretrained network to gain
_NAMES_IN_A_LINE = 5
_HEADINGS = {OUTLIER: "Outliers", IN_DOUBT: "Labels in doubt", MISCLASSIFIED: "Misclassified"}


def on_the_verdict(results: Results) -> str:
    """What must be read with the verdict, if it is weak. Otherwise nothing."""
    finding, pixels = results.finding, _on_pixels(results)
    if finding.grade is Grade.REVERSED:
        return (
            "Check how this batch's labels are coded: the model's answers go against them more "
            "often than chance explains."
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
    if picture is None or results.form.network:
        return ""
    if score is None or (score.value >= _WEAK_ON_IMAGES and not results.found_nothing):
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
        suspects = " or ".join(quoted(results.unsettled[:2]))
        doubt = f"{subject.capitalize()} may have to do with {suspects}, and not with the class."
        return doubt if suspects else ""
    # A panel can rank rows well where all columns together do not. Then it is not dismissed.
    auc = results.panel and headline(results.panel.answers).get("auc")
    is_open = results.finding.is_near_miss or (auc and auc.low > 0.5)
    verb = "means" if is_panel else "mean"
    return f"No separation was found, so {subject} {'may mean' if is_open else verb} nothing here."


def beyond_covariates(results: Results) -> str:
    """What the measurements add to the covariates, if there are any."""
    if (alone := results.parts.get(COVARIATES)) is None:
        return ""
    gain, low, high = (100 * each for each in accuracy_gain(results.answers, alone))
    outcome = "were not shown to add to"
    if low > 0 or high < 0:
        outcome = "add to" if low > 0 else "take from"
    return (
        f"The measurements {outcome} the covariates: accuracy goes from {alone.hits.mean():.1%} to "
        f"{results.answers.hits.mean():.1%}, or {gain:+.1f} points (95% interval {low:+.1f} to "
        f"{high:+.1f})."
    )


def telling_flags(results: Results) -> tuple[str, ...]:
    """Without a separation, a mistake says nothing about its sample."""
    return FLAGS if results.finding.separates or results.finding.level is None else (OUTLIER,)


def samples_to_check(results: Results, flags: tuple[str, ...] = FLAGS) -> dict[str, str]:
    """The worst samples of each kind, by name."""
    table, telling = results.samples, telling_flags(results)
    places = {flag: table.index[table["flag"] == flag] for flag in flags if flag in telling}
    return {_HEADINGS[flag]: some_names(results, own) for flag, own in places.items() if len(own)}


def some_names(results: Results, places: "pd.Index[int]", most: int = _NAMES_IN_A_LINE) -> str:
    names = sample_names(results.data, places[:most])
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    return ", ".join(names) + more + ("" if results.data.id_names else "; rows count from 0")


# --- A new batch beside the training study ---


def training_size(results: Results) -> str:
    """Such as "300 rows from 100 groups". Empty if the model does not say."""
    cohort = remembered(results)
    rows = cohort.get("rows") or training_sizes(results.model).sum()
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
    if cohort["suspects"]:
        names = ", ".join(quoted(cohort["suspects"]))
        text += f". That study had a caution about {names}"
    return text


def pair_name(results: Results, pair: Pair) -> str:
    if pair.label is None or results.has_same_classes:
        return METRIC_NAMES.get(pair.metric, pair.metric)
    return f"{pair.metric} for “{results.answers.classes[pair.label]}”"


def whether_it_held(results: Results) -> str:
    """A sentence, or nothing if the model does not remember its figures."""
    found = beside_training(results)
    if fell := [pair_name(results, each) for each in found if each.outcome == FELL]:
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
        "{} {:{style}} ({:{style}} to {:{style}})".format(
            METRIC_NAMES.get(m, m), *rest, style=style_of(m)
        )
        for m, name, *rest in remembered(results).get("metrics", [])
        if not name and results.estimate(m) is not None
    )
