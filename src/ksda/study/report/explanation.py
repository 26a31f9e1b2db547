"""What a study's figures mean, in a few sentences at the top of the report."""

from collections.abc import Iterator

import numpy as np

from ksda.inputs.sheet import listed
from ksda.study.metrics import accuracy_gain, headline
from ksda.study.report import advice, cohort, summary
from ksda.study.results import Baseline, Results
from ksda.study.samples import IN_DOUBT, OUTLIER
from ksda.study.verdict import FEWEST_UNITS

_FEW_ROWS = 40


def explanation(results: Results) -> Iterator[str]:
    accuracy, finding = headline(results.answers)["accuracy"], results.finding
    rows = "rows that it had not seen" if not results.is_new_batch else "this batch"
    # A check has found that the interval may not hold for new samples, so none is promised.
    rate = f" The true rate probably lies between {accuracy.low:.0%} and {accuracy.high:.0%}."
    yield (
        f"On {rows}, the model named the right class {accuracy.value:.1%} of the time."
        + ("" if advice.unsettled(results) else rate)
    )
    if not summary.has_one_class(results):
        yield f"Always naming the largest class would score {results.majority_baseline:.1%}."
    for heading, names in advice.samples_to_check(results, (OUTLIER, IN_DOUBT)).items():
        yield f"{heading}: {names}."
    if held := cohort.whether_it_held(results):
        yield f"The model was trained on {cohort.size(results)}. {held}"
    if added := advice.beyond_covariates(results):
        yield added
    if finding.too_small:
        yield (
            f"With under {FEWEST_UNITS} samples, these classes have no say in the verdict: "
            f"{listed(finding.too_small)}."
        )
    if not finding.separates:
        return
    yield from _commonest_mistake(results)
    if not results.is_new_batch:
        if results.baseline:
            yield _against(results, results.baseline)
        if summary.has_leading_columns(results):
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
