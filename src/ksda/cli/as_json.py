"""The output of `--json`. docs/json.md explains every key."""

from typing import Any

import numpy as np

from ksda.data.prepared import Prepared
from ksda.report import genuine
from ksda.report.wording import cautions, method_of, notes_of, verdict
from ksda.study.columns import categories, normalization_of, used_columns
from ksda.study.genuine import ACCEPTED, REJECTED, Trial
from ksda.study.metrics import HEADLINES
from ksda.study.results import Results, records


def what_was_read(data: Prepared) -> dict[str, Any]:
    """The keys that need no fit, which `ksda inspect` gives too."""
    sizes = np.bincount(data.labels).tolist()
    return {
        "rows": data.n_rows,
        "target": data.target,
        "features": used_columns(data),
        "categories": categories(data),
        "left_out": data.left_out,
        "unlabelled_rows": sum(note.count for note in data.notes if note.kind == "unlabelled"),
        "filled": data.gaps(),
        "notes": [note.sentence() for note in notes_of(data)],
        "classes": {} if data.y is None else dict(zip(map(str, data.classes), sizes, strict=True)),
        "design": {
            "subject": data.design.column,
            "batch": None if data.batch is None else data.design.batch_column,
            "paired": data.design.is_paired,
            "normalize": normalization_of(data.schema),
        },
    }


def as_json(results: Results | Trial) -> dict[str, Any]:
    found = what_was_read(results.data) | {"validation": method_of(results)}
    for metric in (ACCEPTED, REJECTED, "auc") if isinstance(results, Trial) else HEADLINES:
        estimate = results.estimate(metric)
        found[metric] = estimate and estimate.value
        found[f"{metric}_interval"] = estimate and estimate[1:]
    found["metrics"] = records(results.metrics.astype({"class": str}))
    found["cautions"] = cautions(results)
    return found | (_of_trial(results) if isinstance(results, Trial) else _of_classes(results))


def _of_classes(results: Results) -> dict[str, Any]:
    finding, names = results.finding, results.answers.classes.tolist()
    found = {
        "majority_baseline": results.answers.majority,
        "positive": None if results.positive is None else str(names[results.positive]),
        "cutoff": results.cutoff and results.cutoff._asdict(),
        "prevalence": results.prevalence,
        "separation_found": finding.separates,
        "verdict": verdict(results),
        "p_value": finding.p_value,
        "too_small": finding.too_small,
        "checks": records(results.check_table),
        "subgroups": records(results.subgroups),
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


def _of_trial(trial: Trial) -> dict[str, Any]:
    return {
        "genuine": trial.model.genuine_,
        "level": trial.model.level,
        "separation_found": trial.separates,
        "verdict": genuine.verdict(trial),
        "structure": trial.model.structure_,
        "sample_shape": trial.model.sample_shape_,
        "differences": records(genuine.differences(trial)),
    }
