"""What a reader should make of a weak result, and which samples to look at."""

import pandas as pd

from ksda.inputs.schema import COVARIATES
from ksda.study.metrics import accuracy_gain, headline
from ksda.study.results import Results
from ksda.study.samples import FLAGS, IN_DOUBT, MISCLASSIFIED, OUTLIER, ranked_samples, sample_names

_WEAK_ON_IMAGES = 0.9  # a lower balanced accuracy leaves room for a pretrained network to gain
_NAMES_IN_A_LINE = 5
_HEADINGS = {OUTLIER: "Outliers", IN_DOUBT: "Labels in doubt", MISCLASSIFIED: "Misclassified"}


def found_nothing(results: Results) -> bool:
    """Whether separation was tested for and not found. Reversed labels are a finding."""
    finding = results.finding
    return finding.level is not None and not finding.separates and not finding.is_reversed


def unsettled(results: Results) -> list[str]:
    """The columns of the design that may have produced the result."""
    return [check.column for check in results.checks if not check.holds]


def on_the_verdict(results: Results) -> str:
    """What must be read with the verdict, if it is weak. Otherwise nothing."""
    finding, pixels = results.finding, _on_pixels(results)
    if finding.is_reversed:
        return (
            "Check how this batch's labels are coded: the model's answers go against them more "
            "often than chance explains."
        )
    if not found_nothing(results):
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
    picture, score = results.data.schema.options.picture, results.estimate("balanced_accuracy")
    if picture is None or getattr(results.model, "embedding", None) is not None:
        return ""
    if score is None or (score.value >= _WEAK_ON_IMAGES and not found_nothing(results)):
        return ""
    return (
        f"Only the images' pixels were tried, at {picture[0]} by {picture[1]}, so the classes may "
        "differ more than this shows. For photographs, fit again with --embedding dinov2, which "
        "uses a pretrained network."
    )


def on_markers(results: Results, *, is_panel: bool = False) -> str:
    """The warning that goes wherever the leading features or the panel go. It may be empty."""
    subject = "this panel" if is_panel else "these markers"
    if not found_nothing(results):
        suspects = " or ".join(f"“{column}”" for column in unsettled(results)[:2])
        doubt = f"{subject.capitalize()} may have to do with {suspects}, and not with the class."
        return doubt if suspects else ""
    # A panel can rank rows well where all columns together do not. Then it is not dismissed.
    auc = results.panel_answers and headline(results.panel_answers).get("auc")
    is_open = results.finding.is_near_miss or (auc and auc.low > 0.5)
    verb = "may mean" if is_open else "means" if is_panel else "mean"
    return f"No separation was found, so {subject} {verb} nothing here."


def beyond_covariates(results: Results) -> str:
    """What the measurements add to the covariates, if there are any."""
    if (alone := results.parts.get(f"{COVARIATES} alone")) is None:
        return ""
    gain, low, high = (100 * each for each in accuracy_gain(results.answers, alone))
    outcome = "add to" if low > 0 else "take from" if high < 0 else "were not shown to add to"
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
    table, telling = ranked_samples(results), telling_flags(results)
    places = {flag: table.index[table["flag"] == flag] for flag in flags if flag in telling}
    return {_HEADINGS[flag]: some_names(results, own) for flag, own in places.items() if len(own)}


def some_names(results: Results, places: "pd.Index[int]", most: int = _NAMES_IN_A_LINE) -> str:
    names = sample_names(results.data, places[:most])
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    return ", ".join(names) + more + "; rows count from 0" * (results.data.ids is None)
