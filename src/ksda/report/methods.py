"""A methods paragraph, written from what was run."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn import config_context

from ksda.data.dataset import COVARIATES
from ksda.data.notes import listed
from ksda.report import wording
from ksda.report.summary import describe_structure
from ksda.report.wording import counted
from ksda.study.columns import Form
from ksda.study.markers import MOST_CORRELATION, MOST_UNITS
from ksda.study.metrics import inflation_at
from ksda.study.new_batch import remembered
from ksda.study.results import Baseline, Results
from ksda.study.suspects import Reason
from ksda.study.verdict import FEWEST_UNITS, SHUFFLES

_REFERENCES = {
    "Ambroise and McLachlan 2002": "Ambroise C, McLachlan GJ (2002). Selection bias in gene "
    "extraction on the basis of microarray gene-expression data. PNAS 99:6562-6566.",
    "Barker and Rayens 2003": "Barker M, Rayens W (2003). Partial least squares for "
    "discrimination. Journal of Chemometrics 17:166-173.",
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57:289-300.",
    "Breiman 2001": "Breiman L (2001). Random forests. Machine Learning 45:5-32.",
    "DeLong et al. 1988": "DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Comparing the areas "
    "under two or more correlated receiver operating characteristic curves: a nonparametric "
    "approach. Biometrics 44:837-845.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. "
    "Machine Learning 52:239-281.",
    "Oquab et al. 2024": "Oquab M, Darcet T, Moutakanni T, et al. (2024). DINOv2: learning robust "
    "visual features without supervision. Transactions on Machine Learning Research.",
    "Wilson 1927": "Wilson EB (1927). Probable inference, the law of succession, and statistical "
    "inference. Journal of the American Statistical Association 22:209-212.",
    "You et al. 2011": "You D, Hamsici OC, Martinez AM (2011). Kernel optimization in "
    "discriminant analysis. IEEE Transactions on Pattern Analysis and Machine Intelligence.",
}


def describe(results: Results) -> tuple[str, list[str]]:
    """The paragraph, and the works that it cites."""
    parts = [_data(results), _preparation(results.form), _model(results)]
    parts += [_testing(results), _statistics(results)]
    if not results.is_new_batch:
        parts += [_checks(results), _further_analyses(results)]
    packages = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "scipy"))
    software = f"ksda {version('ksda')}, Python {platform.python_version()}, {packages}"
    sentences = [sentence for part in parts for sentence in part]
    paragraph = " ".join([*sentences, f"The software was {software}."])
    return paragraph, [entry for key, entry in _REFERENCES.items() if key in paragraph]


def _data(results: Results) -> Iterator[str]:
    data = results.data
    columns = counted(len(results.columns.names), "column")
    classes = counted(len(data.classes), "class", "es")
    yield f"The data were {wording.rows_and_groups(data)}, with {columns}, in {classes}."
    deeds: dict[str, list[str]] = defaultdict(list)  # by block
    for note in wording.notes_of(data):
        if not note.is_minor:
            deeds[note.block].append(replace(note, block="").account())
    for why, count in Counter(data.left_out.values()).items():
        names = listed(wording.quoted(name for name, own in data.left_out.items() if own == why), 6)
        deeds[""].append(f"left out {counted(count, 'column')} ({why}): {names}")
    for block, own in deeds.items():
        yield f"In reading {f'“{block}”' if block else 'them'}, ksda {'; '.join(own)}."
    if n_gaps := results.columns.n_gaps:
        how = "filled with the training rows' medians"
        if results.form.interpolates:
            how = f"interpolated from neighbouring readings, or else {how}"
        how = how if results.members else "passed on to the classifier"
        yield f"The {n_gaps:,} missing values were {how}."
    if data.weights is not None and not results.is_new_batch:
        yield (
            "Rows were weighted in fitting, and counted equally in testing. Any of weight 0 were "
            "left out."
        )


def _preparation(form: Form) -> Iterator[str]:
    """The steps before the fit, none of which sees the labels."""
    if form.parts:
        columns = {name: part.encoding.columns for name, part in form.parts.items()}
        blocks = [
            f"“{name}” ({listed(own) if name == COVARIATES else counted(len(own), 'column')})"
            for name, own in columns.items()
        ]
        yield f"The columns formed the blocks {', '.join(blocks)}."
    if form.normalize:
        yield (
            "Counts or intensities became log(1 + s / f), where s is the value's share of its "
            f"row's total{' in its block' if form.parts else ''}, and f is half the smallest "
            "share in the median row."
        )
    if form.normalize == "clr":
        yield "Each row's mean was then taken off, which gives a centred log-ratio."
    if name := form.network:
        revision = f", revision {form.revision}" if form.revision else ""
        source = " (Oquab et al. 2024)" if "dinov2" in name.lower() else ""
        yield f"Images were described by the pretrained network {name}{source}{revision}."
    if form.recordings == "sounds":
        yield (
            "Each recording was described by its loudness over time, by a log-mel spectrogram "
            "stretched to one length, and by its length."
        )
    elif form.recordings:
        yield (
            "Each recording was both padded with its last reading and stretched to one length, "
            "and its own length was a further feature."
        )


def _model(results: Results) -> Iterator[str]:
    model, form = copy(results.model), results.form
    if form.network and not form.revision:  # it is a folder, whose path is not to be published
        model.embedding = form.network
    with config_context(print_changed_only=True):
        call = " ".join(model.__repr__(N_CHAR_MAX=10_000).split())
    if not results.members:
        yield f"The classifier was {call}."
        return
    seed = f", with random seed {model.random_state}" if isinstance(model.random_state, int) else ""
    yield f"The classifier was kernel discriminant analysis (You et al. 2011), as {call}{seed}."
    yield (
        f"Fitted on all training rows, it took them as {describe_structure(results)}, and "
        f"consisted of {'; '.join(map(_member, results.members))}."
    )
    if model.solver_ != "exact":
        yield f"It was fitted by the approximate “{model.solver_}” solver."


def _member(member: dict[str, Any]) -> str:
    width = "" if member["sigma"] is None else f", sigma {member['sigma']:.3g}"
    return (
        f"{member['weight']:.0%} {member['representation']} "
        f"({member['kernel']} kernel{width}, alpha {member['alpha']:.3g})"
    )


def _testing(results: Results) -> Iterator[str]:
    if results.is_new_batch:
        yield f"It was tested, without refitting, on {wording.method_of(results)}."
        yield from _training(results)
        return
    repeats = results.answers.n_repeats
    yield (
        f"It was tested by {wording.method_of(results)}. Folds were stratified by class, and "
        f"dealt with {'seed 0' if repeats == 1 else f'seeds 0 to {repeats - 1}'}. The whole fit, "
        "with any scaling and tuning, was repeated on the training rows of each fold."
    )


def _training(results: Results) -> Iterator[str]:
    if rows := wording.training_size(results):
        yield f"The model had been trained on {rows}."
    if figures := wording.figures_before(results):
        yield f"There, {remembered(results)['method']} gave, with 95% intervals, {figures}."
    if sentence := wording.whether_it_held(results):
        yield (
            "A figure counted as holding if it lay within or above its interval in that study, "
            f"and as falling if the 95% interval of the change lay below 0. {sentence}"
        )
    if results.n_novel is not None:
        yield f"Of the new rows, {results.n_novel:,} passed the model's novelty threshold."


def _statistics(results: Results) -> Iterator[str]:
    answers, finding = results.answers, results.finding
    has_auc = results.estimate("auc") is not None
    yield "Metrics were computed from the pooled predictions for held-out rows."
    if has_auc and results.unknown_classes:
        unknown = listed(wording.quoted(results.unknown_classes))
        yield (
            "The AUC is the unweighted mean over the batch's classes that the model knows, each "
            f"against all others. Rows of {unknown} count only among those others."
        )
    elif has_auc and len(answers.classes) > 2:
        yield "The AUC is the unweighted mean over the classes, each against all others."
    if results.positive is not None:
        yield f"The positive class was “{answers.classes[results.positive]}”."
    unit = "rows" if len(np.unique(answers.units)) == len(np.unique(answers.rows)) else "groups"
    yield (
        "The 95% intervals are score intervals (Wilson 1927) at the sample size that matches the "
        f"variance over {unit}"
        + (", taken for the AUC from placement values (DeLong et al. 1988)." if has_auc else ".")
    )
    if answers.inflation > 1:
        yield (
            f"That variance was multiplied by {answers.inflation:.3g}, because folds share "
            "training rows (after Nadeau and Bengio 2003). For the accuracy and the balanced "
            "accuracy the factor was smaller, by a rule that was set by simulation: "
            f"{inflation_at(answers, float(answers.hits.mean())):.3g} for the former."
        )
    if finding.n_refits:
        test = f"repeating the whole test {finding.n_refits} times on shuffled labels"
    else:
        test = f"shuffling the labels {SHUFFLES} times against the held-out predictions"
    if finding.level is not None:
        yield (
            f"The ranking of held-out rows was tested by {test}, and counted as separation at "
            f"p ≤ {finding.level:.2g}. The test gave p = {finding.p_value:.2g}."
        )
    if finding.too_small:
        yield f"Classes with fewer than {FEWEST_UNITS} {unit} took no part in that."


def _checks(results: Results) -> Iterator[str]:
    if len(names := results.data.origin.columns):
        yield (
            f"The samples' other columns ({listed(wording.quoted(names))}) were checked "
            "for values that repeat or go with the class."
            + ("" if results.checks else " None was suspect.")
        )
    for suspect, accuracy, _, by in results.checks:
        found = (
            "went with the class" if suspect.reason is Reason.CONFOUNDER else "repeated its values"
        )
        for name in suspect.names:
            what = f"The column “{name}”" if suspect.trait.summed is None else "The rows' totals"
            if accuracy is None:
                yield f"{what} {found} and could not be held out, so the two are confounded."
            else:
                outcome = f"{wording.TESTERS[by]} had an accuracy of {accuracy:.1%}"
                yield f"{what} {found}; with {wording.without(suspect)}, {outcome}."


def _further_analyses(results: Results) -> Iterator[str]:
    if results.parts and results.members:
        yield (
            "Each block had members of its own, which were stacked. A block alone was scored by "
            "each fold's members for that block."
        )
    elif results.parts:
        yield "Each block was also fitted and tested alone, on the same folds."
    if results.members and len(results.importances):
        yield (
            "A column's importance is its share of the projection's squared sensitivity, with its "
            "range over the fits on all rows and in each fold."
        )
    if results.importances["p_value"].notna().any():
        means = ", on each group's mean" if results.data.units.kind else ""
        is_sampled = len(np.unique(results.data.units.numbers)) > MOST_UNITS
        yield (
            f"Each numeric column was tested by the Kruskal-Wallis test{means}"
            + (f", in a sample of {MOST_UNITS:,}" if is_sampled else "")
            + ", with false discovery rates (Benjamini and Hochberg 1995). Its effect is the AUC "
            "of its highest class against the others."
        )
    if results.panel is not None:
        yield (
            f"A panel of the {len(results.panel.table)} most important columns, passing over "
            f"any that correlated above {MOST_CORRELATION} with one already taken, was chosen and "
            "fitted inside each fold (Ambroise and McLachlan 2002)."
        )
    if results.baseline is not None:
        yield f"{_baseline(results.baseline)}, was tested on the same folds."


def _baseline(baseline: Baseline) -> str:
    if baseline.name == "PLS-DA":
        rows = (
            "raw, SNV or differentiated curves" if baseline.tool.is_curve else "autoscaled columns"
        )
        others = "" if baseline.has_all_columns else ", without the other columns"
        tuning = "tuned with up to 25 components by inner cross-validation"
        return f"PLS-DA (Barker and Rayens 2003), on {rows}, {tuning}{others}"
    forest = baseline.tool[-1]
    rows = f" of {forest.max_samples:,} rows each" if forest.max_samples else ""
    return f"Random forest (Breiman 2001), with {forest.n_estimators} trees{rows}"
