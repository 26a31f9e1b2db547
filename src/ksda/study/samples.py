"""Each tested sample's answer, and which samples deserve a second look."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.stats import iqr, norm

from ksda._utils.arrays import Floats, Indices, Mask, indicators
from ksda.inputs.dataset import Dataset
from ksda.study.results import Results
from ksda.study.verdict import FEWEST_UNITS

OUTLIER, IN_DOUBT, MISCLASSIFIED = FLAGS = ("outlier", "label in doubt", "misclassified")
# One clean row in 20 passes the novelty threshold, so an outlier must be this many times as far.
OUTLIER_NOVELTY = 3
_DOUBTFUL_ODDS = 20  # another class must be this many times as probable as the sample's own
# If each class's log odds were Gaussian, this share of clean studies would have a label in doubt.
# Real log odds have a longer tail on the wrong side, which is why it is so strict.
_FALSE_DOUBTS = 0.0005
_MOST_CLOSE_CALLS = 0.05  # more mistakes at lower odds than those mean that the classes overlap
_LEAST_PROBABILITY = 1e-12


def sample_table(results: Results) -> pd.DataFrame:
    """`ranked_samples` with each sample's ID, or else its row. IDs that repeat get both."""
    table, data = ranked_samples(results), results.data
    rows = data.origin.index[table.index]
    if (ids := data.ids) is None:
        table.insert(0, "row", rows)
    else:
        name = data.id_names[0]
        table.insert(0, name + "_id" * (name in ("row", *table)), ids[table.index])
        if not pd.Index(ids).is_unique:
            table["row"] = rows
    return table.reset_index(drop=True)


def sample_names(data: Dataset, places: Iterable[int]) -> list[str]:
    """What a sentence or a figure calls the samples at these places."""
    ids, rows = data.ids, data.origin.index
    if ids is None and data.groups is not None:
        return [f"row {rows[place]} ({data.groups[place]})" for place in places]
    if ids is None:
        return [f"row {rows[place]}" for place in places]
    is_vague = pd.Index(ids).duplicated(keep=False) | (ids == "")
    return [f"{ids[p]} (row {rows[p]})".strip() if is_vague[p] else str(ids[p]) for p in places]


def novel_places(results: Results) -> "pd.Index[int]":
    """The samples that pass the novelty threshold, the strangest first."""
    novelty = ranked_samples(results)["novelty"].sort_values(ascending=False, kind="stable")
    return novelty.index[novelty > 1]


def ranked_samples(results: Results) -> pd.DataFrame:
    """A row for each tested sample, the worst first. The index is its place in the data set.

    Over repeats, the prediction is the commonest one, and the numbers are means.
    """
    answers, classes = results.answers, results.answers.classes
    by_repeat = np.lexsort((answers.rows, answers.repeats)).reshape(answers.n_repeats, -1)
    places, truth = answers.rows[by_repeat[0]], answers.truth[by_repeat[0]]
    scores = answers.scores[by_repeat].mean(axis=0)
    scores = np.pad(scores, ((0, 0), (0, len(classes) - scores.shape[1])))
    votes = indicators(answers.predicted, len(classes))[by_repeat].sum(axis=0)
    predicted = (votes + scores / 2).argmax(axis=1)  # the scores only break a tie
    probability, novelty = np.full((2, len(places)), np.nan)
    is_in_doubt = np.zeros(len(places), bool)
    if answers.probabilities is not None:
        probability = scores[np.arange(len(truth)), truth]
        is_known = truth < answers.probabilities.shape[1]
        is_in_doubt = is_known & _is_in_doubt(scores, truth)
    if results.novelty is not None:
        novelty = results.novelty[by_repeat].mean(axis=0)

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
