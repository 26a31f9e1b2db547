"""The output of `--json`. docs/json.md explains every key."""

from typing import Any

from ksda.inputs.dataset import Dataset
from ksda.report.wording import cautions, method_of, verdict
from ksda.study.columns import reading_of
from ksda.study.results import Results, records


def as_json(results: Results, data: Dataset) -> dict[str, Any]:
    """`data` is as it was read. The results' own data set lacks any rows of weight 0."""
    tested, finding, names = results.data, results.finding, results.answers.classes.tolist()
    read = reading_of(data)
    found: dict[str, Any] = {
        "rows": len(tested.y),
        "target": read.target,
        "features": read.features,
        "categories": read.categories,
        "left_out": read.left_out,
        "unlabelled_rows": read.n_unlabelled,
        "filled": read.tally.missing,
        "notes": read.public_notes,
        "classes": {str(name): int((tested.y == name).sum()) for name in tested.classes},
        "validation": method_of(results),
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
        "verdict": verdict(results),
        "p_value": finding.p_value,
        "too_small": finding.too_small,
        "cautions": cautions(results),
        "checks": records(results.check_table),
    }
    if results.is_new_batch:
        return found | {"novel_rows": results.n_novel}
    model, table, panel = results.model, results.importances, results.panel
    return found | {
        "permutation_p_value": finding.permutation_p_value,
        "parameters": {
            "kernel": model.kernel_,
            "sigma": model.sigma_,
            "alpha": model.alpha_,
            "n_subclasses": model.n_subclasses_.tolist(),
            "solver": model.solver_,
        },
        "structure": model.structure_,
        "sample_shape": model.sample_shape_,
        "members": results.members,
        "feature_importances": dict(zip(table["column"], table["importance"], strict=True)),
        "panel": None if panel is None else records(panel.table),
        "comparison": records(results.compared()),
        "fit_seconds": results.fit_seconds,
    }
