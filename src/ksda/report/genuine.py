"""The study of a one-class model as lines and tables. genuine_page.py draws it."""

import warnings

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


def method_of(trial: Trial) -> str:
    data = trial.data
    if trial.is_new_batch:
        return f"a batch of {data.n_rows:,} rows"
    method = f"{trial.folds.max() + 1}-fold cross-validation"
    if data.batch is not None:
        return f"{method}, on whole batches of “{data.design.batch_column}”"
    if data.units.kind == "groups":
        return f"{method}, by group"
    return f"{method}, with {data.units.kind} of a row kept together" if data.units.kind else method


def cautions(trial: Trial) -> list[str]:
    return [wording.caution_text(caution, trial.model) for caution in trial.cautions]


def warn_of_cautions(trial: Trial) -> None:
    for text in cautions(trial):
        warnings.warn(text, stacklevel=3)


def what_was_found(trial: Trial) -> dict[str, str]:
    """All that the terminal prints after the test. The verdict is last, where the eye lands."""
    table, is_genuine = samples(trial), trial.is_genuine
    is_rejected = trial.distances > 1
    by_class = [
        f"{name}: {wording.with_interval(estimate)}"
        for (_, name), estimate in trial.figures.items()
        if name
    ]
    places = table["differs_most_in"][~is_genuine & (table["differs_most_in"] != "")]
    commonest = places.value_counts()[:3].items()
    fields = {
        "Genuine class": f"{trial.model.genuine_}, to be accepted at {trial.model.level:.4g}",
        "Genuine accepted": _share_of(trial, ACCEPTED, ~is_rejected[is_genuine]),
        "Others rejected": _share_of(trial, REJECTED, is_rejected[~is_genuine]),
        "By class": "\n".join(by_class) if len(by_class) > 1 else "",
        "AUC": wording.with_interval(trial.estimate("auc"), ".3f"),
        "Measured by": method_of(trial),
        "In training": _in_training(trial),
        "Others differ most in": ", ".join(f"{place} ({count:,})" for place, count in commonest),
        "Genuine, but rejected": _some_names(trial, is_genuine & is_rejected, -trial.distances),
        "Other, but accepted": _some_names(trial, ~is_genuine & ~is_rejected, trial.distances),
        "Verdict": verdict(trial),
    }
    return wording.filled(fields)


def _share_of(trial: Trial, metric: str, hits: Mask) -> str:
    share = wording.with_interval(trial.estimate(metric))
    return share and f"{hits.sum():,} of {len(hits):,}, or {share}"


def _in_training(trial: Trial) -> str:
    study = section_of(trial.model, "study")
    return wording.stored_figures(study) if study and trial.is_new_batch else ""


def _some_names(trial: Trial, among: Mask, keys: Floats) -> str:
    """The worst first, which are those with the least keys."""
    places = np.flatnonzero(among)[np.argsort(keys[among], kind="stable")]
    names = wording.sample_names(trial.data, places[:_NAMES_IN_A_LINE])
    rest = len(places) - len(names)
    counting = "; rows count from 0" if names and not trial.data.id_names else ""
    return ", ".join(names) + (f" and {rest:,} more" if rest else "") + counting


# --- Tables ---


def samples(trial: Trial) -> pd.DataFrame:
    """Each row's answer and, if it was rejected, the part that holds most of its distance."""
    owners, names = summary.reason_parts(trial.model)
    by_part = pd.DataFrame(trial.differences.T).groupby(owners).sum().to_numpy()
    places = np.full(trial.data.n_rows, "", object)
    places[trial.explained] = np.array(names, object)[by_part.argmax(axis=0)]
    return trial.held_out.assign(differs_most_in=places)


def differences(trial: Trial) -> pd.DataFrame:
    """Each column's mean share of the rejected rows' distances, and its middle 80%.

    It is of the others, unless only genuine rows were rejected.
    """
    is_other = ~trial.is_genuine[trial.explained]
    shares = pd.DataFrame(trial.differences[is_other] if is_other.any() else trial.differences)
    low, high = shares.quantile([0.1, 0.9]).to_numpy()
    columns = {"share": shares.mean(), "low": low, "high": high}
    return pd.DataFrame({"column": column_names(trial.data), **columns}).dropna()
