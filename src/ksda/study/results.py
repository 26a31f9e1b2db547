"""What a test of a model found, whether by cross-validation or on a new batch.

It is plain data: reading it fits nothing.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import iqr, norm

from ksda._utils.arrays import Floats, Indices, Mask, indicators
from ksda.data.prepared import Prepared
from ksda.data.schema import Schema
from ksda.data.steps.pictures import Pictures
from ksda.data.steps.recordings import Recordings
from ksda.estimators.base import Estimator, schema_of, section_of
from ksda.study import metrics
from ksda.study.checks import Action, Caution, Check, subgroup_table
from ksda.study.folds import Protocol
from ksda.study.markers import structure_of
from ksda.study.metrics import HEADLINES, Answers, Estimate, Figures
from ksda.study.screening import calibration, predictive_values
from ksda.study.verdict import FEWEST_UNITS, Finding, Grade

_LEAST_HIDDEN = 0.1  # how far the accuracy lies above the balanced one, where it misleads


class Baseline(NamedTuple):
    """The field's usual tool, tested on the same folds. It may have had a curve's readings only."""

    name: str
    tool: Any
    has_all_columns: bool
    answers: Answers


class Panel(NamedTuple):
    """The few best columns of all rows, and the answers that each fold's own choice gave."""

    table: pd.DataFrame
    answers: Answers

    @property
    def name(self) -> str:
        return f"Panel of {len(self.table)}"


class Cutoff(NamedTuple):
    """A sample is called `positive` if that has at least this `probability`."""

    positive: str
    probability: float
    sensitivity: float  # which it was chosen for


def cutoff_of(model: Any) -> Cutoff | None:
    if (own := section_of(model, "cutoff")) is None:
        return None
    return Cutoff(str(model.classes_[own["label"]]), own["thresholds"][0], own["sensitivity"])


class Form(NamedTuple):
    """What a model takes a sample to be, and what is done to it before the fit."""

    schema: Schema
    picture: tuple[int, ...] | None  # the size that images of their own sizes were brought to
    recordings: str  # "sounds", "unequal", or "" if no lengths had to be made equal
    network: str  # a pretrained network's name on the hub, or its folder's base name
    revision: str


def _form_of(model: Any, data: Prepared) -> Form:
    """Another library's estimator has no schema, so there the data set's is described."""
    schema = schema_of(model) if isinstance(model, Estimator) else data.schema
    sampling, network, recordings = schema.first.sampling, schema.network, ""
    if isinstance(sampling, Recordings) and sampling.n_added:
        recordings = "sounds" if sampling.frame else "unequal"
    picture = sampling.picture if isinstance(sampling, Pictures) else None
    name, revision = (network.name, network.revision) if network else ("", "")
    # A network without a revision is a folder, whose whole path may name the user.
    return Form(schema, picture, recordings, name if revision else Path(name).name, revision)


@dataclass(frozen=True, eq=False)
class Results:
    """Everything that the terminal, the JSON, the report and an export show.

    `positive` is the positive class's place in `answers.classes`. `parts` holds the answers that
    each block gives alone. There is a `baseline` only once `with_baseline` has fitted it.
    """

    data: Prepared
    model: Any
    answers: Answers
    finding: Finding
    positive: int | None
    levels: dict[str, Any]  # by column, each row's subgroup
    cautions: list[Caution]
    checks: list[Check]
    prevalence: float | None = None  # of the positive class, where the model is to be used
    # Only after a cross-validation:
    protocol: Protocol | None = None
    parts: dict[str, Answers] = field(default_factory=dict)
    importances: pd.DataFrame = field(default_factory=pd.DataFrame)
    panel: Panel | None = None
    fit_seconds: float | None = None
    baseline: Baseline | None = None

    @property
    def is_new_batch(self) -> bool:
        """Whether a fitted model was tested on other rows, with no folds."""
        return self.protocol is None

    @cached_property
    def form(self) -> Form:
        return _form_of(self.model, self.data)

    @property
    def found_nothing(self) -> bool:
        """Whether separation was tested for and not found. Reversed labels are a finding."""
        return self.finding.grade is Grade.NOTHING

    @property
    def n_novel(self) -> int | None:
        if self.answers.novelty is None or not self.is_new_batch:
            return None
        return int(np.sum(self.answers.novelty > 1))

    @property
    def novel_places(self) -> "pd.Index[int]":
        """The samples that pass the novelty threshold, the strangest first."""
        novelty = self.samples["novelty"].sort_values(ascending=False, kind="stable")
        return novelty.index[novelty > 1]

    @cached_property
    def standings(self) -> dict[str, dict[str, Estimate]]:
        """The headline figures of the model, and of each block alone, any panel and the baseline.

        Those rivals also have `accuracy_gain`, which is the model's accuracy less their own.
        """
        found = {f"{name} alone": answers for name, answers in self.parts.items()}
        found |= {each.name: each.answers for each in (self.panel, self.baseline) if each}
        own = {m: self.figures[m, ""] for m in HEADLINES if (m, "") in self.figures}
        standings = {type(self.model).__name__: own}
        for name, answers in found.items():
            gain = metrics.accuracy_gain(self.answers, answers)
            standings[name] = metrics.headline(answers) | {"accuracy_gain": gain}
        return standings

    def compared(self) -> pd.DataFrame:
        figures: Figures = {(name, m): own[m] for name, own in self.standings.items() for m in own}
        return metrics.as_table(figures, ["model", "metric"])

    @property
    def check_table(self) -> pd.DataFrame:
        """Only a column that was held out has an accuracy, which is then the study's own."""
        rows = []
        for column, finding, action, auc, _ in self.checks:
            accuracy = self.answers.accuracy if action is Action.HELD_OUT else np.nan
            rows.append((column, str(finding), accuracy, str(action), auc.value if auc else np.nan))
        names = ["column", "finding", "accuracy_held_out", "action", "auc_within"]
        return pd.DataFrame(rows, columns=names)

    @property
    def shares_of_parts(self) -> dict[str, "pd.Series[float]"]:
        """The importance of each "block" and of each "channel", if there are several, in order."""
        table = self.importances
        kinds = [kind for kind in ("block", "channel") if kind in table]
        sums = {kind: table.groupby(kind)["importance"].sum() for kind in kinds}
        return {kind: own.nlargest(len(own)) for kind, own in sums.items() if len(own) > 1}

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        return subgroup_table(self.answers, self.levels, self.positive)

    @property
    def missed_class(self) -> int | None:
        """A class that is mostly missed, though the accuracy hides it, as it does a rare one's."""
        found = {c: self.estimate("sensitivity", c) for c in range(len(self.answers.classes))}
        is_judged = self.answers.class_units >= FEWEST_UNITS
        rates = {label: own.value for label, own in found.items() if own and is_judged[label]}
        if not rates:
            return None
        worst = min(rates, key=lambda label: rates[label])
        is_hidden = self.answers.accuracy - np.mean(list(rates.values())) > _LEAST_HIDDEN
        return worst if rates[worst] < 0.5 and is_hidden else None

    @cached_property
    def figures(self) -> Figures:
        further = calibration(self.answers)
        if self.prevalence is not None and self.positive is not None:
            further |= predictive_values(self.answers, self.positive, self.prevalence)
        return metrics.figures_of(self.answers, further)

    @property
    def metrics(self) -> pd.DataFrame:
        return metrics.as_table(self.figures)

    @property
    def cutoff(self) -> Cutoff | None:
        return cutoff_of(self.model)

    def estimate(self, metric: str, label: int | None = None) -> Estimate | None:
        """A metric of all rows, or of the class at this place. None if it is undefined."""
        name = "" if label is None else self.answers.classes.tolist()[label]
        found = self.figures.get((metric, name))
        return None if found is None or np.isnan(found.value) else found

    @cached_property
    def held_out(self) -> pd.DataFrame:
        answers, classes = self.answers, self.answers.classes
        groups = self.data.groups
        columns: dict[str, Any] = {} if groups is None else {"group": groups[answers.rows]}
        if self.data.batch is not None:
            columns["batch"] = self.data.batch[answers.rows]
        columns |= {
            "repeat": answers.repeats,
            "fold": answers.folds,
            "true": classes[answers.truth],
            "prediction": classes[answers.predicted],
        }
        if answers.probabilities is not None:
            names = (f"probability_{name}" for name in classes)
            columns |= zip(names, answers.probabilities.T, strict=False)
        if answers.is_within:
            columns["weight"] = answers.weights
        if (ids := self.data.ids) is not None:
            columns = {_id_header(self.data, columns): ids[answers.rows], **columns}
        return pd.DataFrame({"row": self.data.origin.index[answers.rows], **columns})

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each tested sample, the worst first. The index is its place in the data set."""
        return _ranked_samples(self.answers)

    @property
    def unknown_classes(self) -> list[str]:
        """The classes in a new batch that the model was not trained on."""
        return list(map(str, self.answers.classes[self.answers.scores.shape[1] :]))

    @property
    def has_same_classes(self) -> bool:
        """Whether the tested rows have all of the model's classes, and no others."""
        return bool(self.answers.class_rows.all()) and not self.unknown_classes

    @property
    def structure(self) -> str:
        return structure_of(self.model)

    @property
    def sample_columns(self) -> Indices:
        return np.asarray(getattr(self.model, "sample_columns_", range(self.data.schema.n_columns)))

    @property
    def members(self) -> list[dict[str, Any]]:
        """The heaviest first. A kernel without a width has None for its sigma."""
        return records(pd.DataFrame(getattr(self.model, "members_", {})))


def _id_header(data: Prepared, taken: Any) -> str:
    """The IDs' name, changed if the table that they go into uses it for something else."""
    name = data.id_names[0]
    return f"{name}_id" if name in ("row", *taken) else name


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dictionary for each row. NaN becomes None, since JSON has no NaN."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{str(name): value for name, value in row.items()} for row in rows]


# --- Samples that deserve a second look ---

OUTLIER, IN_DOUBT, MISCLASSIFIED = FLAGS = ("outlier", "label in doubt", "misclassified")
SUSPICIOUS = (OUTLIER, IN_DOUBT)  # these point at a fault in the sample, and not in the model
# One clean row in 20 passes the novelty threshold, so an outlier must be this many times as far.
OUTLIER_NOVELTY = 3
_DOUBTFUL_ODDS = 20  # another class must be this many times as probable as the sample's own
# If each class's log odds were Gaussian, this share of clean studies would have a label in doubt.
# Real log odds have a longer tail on the wrong side, which is why it is so strict.
_FALSE_DOUBTS = 0.0005
_MOST_CLOSE_CALLS = 0.05  # more mistakes at lower odds than those mean that the classes overlap
_LEAST_PROBABILITY = 1e-12


def sample_table(results: Results) -> pd.DataFrame:
    """The results' samples, each with its ID or else its row. IDs that repeat get both."""
    table, data = results.samples.copy(), results.data
    rows = data.origin.index[table.index]
    if (ids := data.ids) is None:
        table.insert(0, "row", rows)
    else:
        table.insert(0, _id_header(data, table), ids[table.index])
        if not pd.Index(ids).is_unique:
            table["row"] = rows
    return table.reset_index(drop=True)


def _ranked_samples(answers: Answers) -> pd.DataFrame:
    """Over repeats, the prediction is the commonest one, and the numbers are means."""
    classes, by_repeat = answers.classes, answers.by_repeat
    places, truth = answers.rows[by_repeat[0]], answers.truth[by_repeat[0]]
    scores = answers.for_all_classes(answers.scores[by_repeat].mean(axis=0))
    votes = indicators(answers.predicted, len(classes))[by_repeat].sum(axis=0)
    predicted = (votes + scores / 2).argmax(axis=1)  # the scores only break a tie
    probability, novelty = np.full((2, len(places)), np.nan)
    is_in_doubt = np.zeros(len(places), bool)
    if answers.probabilities is not None:
        probability = scores[np.arange(len(truth)), truth]
        is_known = truth < answers.probabilities.shape[1]
        is_in_doubt = is_known & _is_in_doubt(scores, truth)
    if answers.novelty is not None:
        novelty = answers.novelty[by_repeat].mean(axis=0)

    is_outlier = novelty > OUTLIER_NOVELTY
    kinds = np.select([is_outlier, is_in_doubt, predicted != truth], [0, 1, 2], len(FLAGS))
    columns = {
        "true": classes[truth],
        "prediction": classes[predicted],
        "probability": probability,
        "novelty": novelty,
        "flag": np.array([*FLAGS, ""], dtype=object)[kinds],
    }
    order = np.lexsort((np.where(is_outlier, -novelty, probability), kinds))
    return pd.DataFrame(columns, index=places).iloc[order]


def _is_in_doubt(probabilities: Floats, truth: Indices) -> Mask:
    """Whether a sample is surely put in another class, and far more surely than its classmates.

    Where classes overlap, some sure mistakes are to be expected. So close calls must be rare, and
    the log odds of the sample's own class must lie far below the bulk of that class.
    """
    logs = np.log(probabilities.clip(_LEAST_PROBABILITY))
    is_own = truth[:, None] == np.arange(logs.shape[1])
    odds = logs[is_own] - np.where(is_own, -np.inf, logs).max(axis=1)
    by_class = pd.Series(odds).groupby(truth)
    usual = by_class.transform("median").to_numpy()
    shortfalls = usual - odds
    # A small class can look tight by chance, so no class counts as tighter than all together.
    own_spreads = by_class.transform(lambda own: iqr(own, scale="normal")).to_numpy()
    spreads = np.maximum(own_spreads, iqr(shortfalls, scale="normal"))
    is_far = shortfalls > norm.isf(_FALSE_DOUBTS / len(truth)) * spreads
    # Nothing stands out in a class that is mostly missed, or too small to have a bulk.
    is_judged = (usual > 0) & (np.bincount(truth)[truth] >= FEWEST_UNITS)
    is_sure = odds < -np.log(_DOUBTFUL_ODDS)
    are_apart = np.mean((odds < 0) & ~is_sure) <= _MOST_CLOSE_CALLS
    return np.asarray(is_sure & is_far & is_judged & are_apart)
