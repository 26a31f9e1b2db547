"""The output of `--json`. docs/json.md explains every key."""

from typing import Any

from ksda.evaluation.analysis import Analysis
from ksda.evaluation.new_batch import Validation
from ksda.evaluation.results import Results, records
from ksda.tables.dataset import Dataset


def as_json(results: Results, data: Dataset, with_baseline: bool) -> dict[str, Any]:
    cohort, finding, names = results.cohort, results.finding, results.answers.classes.tolist()
    found = {
        "rows": len(cohort.y),
        "target": data.target,
        "features": data.encoder.names,
        "categories": data.encoder.categories,
        "left_out": data.left_out,
        "unlabelled_rows": data.n_unlabelled,
        "filled": data.tally.missing,
        "notes": data.notes,
        "classes": {str(name): int((cohort.y == name).sum()) for name in cohort.classes},
        "validation": results.method,
    }
    for metric in ("accuracy", "balanced_accuracy", "auc"):
        estimate = results.estimate(metric)
        found[metric] = estimate and estimate.value
        found[f"{metric}_interval"] = estimate and estimate[1:]
    found |= {
        "majority_baseline": results.majority_baseline,
        "positive": None if results.positive is None else str(names[results.positive]),
        "metrics": records(results.metrics.astype({"class": str})),
        "separation_found": finding.separates,
        "verdict": finding.verdict,
        "too_small": finding.too_small,
        "cautions": results.cautions,
    }
    if isinstance(results, Validation):
        return found | {"novel_rows": results.n_novel}
    assert isinstance(results, Analysis)
    return found | _of_a_fit(results, with_baseline)


def _of_a_fit(analysis: Analysis, with_baseline: bool) -> dict[str, Any]:
    model, table, panel = analysis.model, analysis.importances, analysis.panel
    return {
        "permutation_p_value": analysis.finding.permutation_p_value,
        "parameters": {
            "kernel": model.kernel_,
            "sigma": model.sigma_,
            "alpha": model.alpha_,
            "n_subclasses": model.n_subclasses_.tolist(),
            "solver": model.solver_,
        },
        "structure": model.structure_,
        "sample_shape": model.sample_shape_,
        "members": analysis.members,
        "feature_importances": dict(zip(table["column"], table["importance"], strict=True)),
        "panel": panel and records(panel.table),
        "comparison": records(analysis.compared(with_baseline=with_baseline)),
        "fit_seconds": analysis.fit_seconds,
    }
