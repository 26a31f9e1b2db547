"""The study of a one-class model as lines and tables."""

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Mask
from ksda.estimators.base import section_of
from ksda.report import summary, wording
from ksda.study.columns import column_names
from ksda.study.genuine import ACCEPTED, REJECTED, Trial

_NEARLY_ALL = 0.9  # of the others must be rejected, for the verdict to say that they are
_SLACK = 0.01  # near a level of 1, two stray rows would otherwise condemn a sound model
_NAMES_IN_A_LINE = 6


# --- Lines ---


def verdict(trial: Trial) -> str:
    name, accepted = f"“{trial.model.genuine_}”", trial.estimate(ACCEPTED)
    rejected = trial.estimate(REJECTED)
    if accepted is not None and accepted.high < trial.model.level - _SLACK:
        return f"Too many genuine samples of {name} are rejected."
    if rejected is None:
        return f"Samples of {name} are accepted, but no others were there to show what is rejected."
    if accepted is not None and not trial.separates:
        return f"No difference was found between {name} and the other samples."
    if rejected.value <= 1 - trial.model.level:
        return f"The other samples are accepted as {name} just as often as the genuine ones."
    if rejected.value >= _NEARLY_ALL:
        return f"{name} is told apart from the other samples."
    return f"{name} is told apart from only some of the other samples."


def what_was_found(trial: Trial) -> dict[str, str]:
    """All that the terminal prints after the test. The verdict is last, where the eye lands."""
    table, is_genuine, is_rejected = samples(trial), trial.is_genuine, trial.distances > 1
    of_classes = [(name, own) for (_, name), own in trial.figures.items() if name]
    by_class = [f"{name}: {wording.with_interval(own)}" for name, own in of_classes]
    places = table["differs_most_in"][~is_genuine & (table["differs_most_in"] != "")]
    commonest = places.value_counts()[:3].items()
    study = section_of(trial.model, "study")
    fields = {
        "Genuine class": f"{trial.model.genuine_}, to be accepted at {trial.model.level:.4g}",
        "Genuine accepted": _share_of(trial, ACCEPTED, ~is_rejected[is_genuine]),
        "Others rejected": _share_of(trial, REJECTED, is_rejected[~is_genuine]),
        "By class": "\n".join(by_class) if len(by_class) > 1 else "",
        "AUC": wording.figure(trial, "auc"),
        "Measured by": wording.method_of(trial),
        "In training": wording.stored_figures(study) if study and trial.is_new_batch else "",
        "Others differ most in": ", ".join(f"{place} ({count:,})" for place, count in commonest),
        "Genuine, but rejected": _some_names(trial, is_genuine & is_rejected, -trial.distances),
        "Other, but accepted": _some_names(trial, ~is_genuine & ~is_rejected, trial.distances),
        "Verdict": verdict(trial),
    }
    return wording.filled(fields)


def _share_of(trial: Trial, metric: str, hits: Mask) -> str:
    share = wording.figure(trial, metric)
    return share and f"{hits.sum():,} of {len(hits):,}, or {share}"


def _some_names(trial: Trial, among: Mask, keys: Floats) -> str:
    """The worst first, which are those with the least keys."""
    places = np.flatnonzero(among)[np.argsort(keys[among], kind="stable")]
    return wording.some_names(trial.data, places, _NAMES_IN_A_LINE)


# --- Tables ---


def samples(trial: Trial) -> pd.DataFrame:
    """Each row's answer and, if it was rejected, the part that holds most of its distance."""
    places = np.full(trial.data.n_rows, "", object)
    places[trial.explained] = summary.by_reason(trial.model, trial.differences).idxmax(axis=1)
    return trial.held_out.assign(differs_most_in=places)


def mistakes_first(trial: Trial) -> pd.DataFrame:
    """The samples that were answered wrongly, and then the others that were rightly rejected."""
    is_rejected = trial.distances > 1
    is_wrong = is_rejected == trial.is_genuine
    order = np.lexsort((-trial.distances, ~is_wrong))[: np.sum(is_wrong | is_rejected)]
    return samples(trial).assign(is_wrong=is_wrong).iloc[order]


def differences(trial: Trial) -> pd.DataFrame:
    """Each column's mean share of the rejected rows' distances, and its middle 80%.

    It is of the others, unless only genuine rows were rejected.
    """
    is_other = ~trial.is_genuine[trial.explained]
    shares = pd.DataFrame(trial.differences[is_other] if is_other.any() else trial.differences)
    low, high = shares.quantile([0.1, 0.9]).to_numpy()
    columns = {"share": shares.mean(), "low": low, "high": high}
    return pd.DataFrame({"column": column_names(trial.data), **columns}).dropna()
