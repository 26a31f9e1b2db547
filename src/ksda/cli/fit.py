"""`ksda fit`."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from ksda.cli.output import chosen_parameters, describe_parameters, plain_messages, print_fields

_FEATURES_SHOWN = 5


def fit(
    data: Annotated[Path, typer.Argument(help="A CSV file with one row for each sample.")],
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The class labels.", show_default="last")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Subjects to hold out whole.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave out. May be repeated.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Fit a table, and report how well its classes separate and by which features."""
    from collections import Counter

    from ksda import KSDA
    from ksda.io.tables import read_table
    from ksda.study.assessment import assess

    with plain_messages():
        table = read_table(data, target, groups, ignore or ())
        classes = dict(sorted(Counter(table.y.tolist()).items()))
        if len(classes) > max(20, len(table.y) / 2):
            raise ValueError(
                f"Column {table.target!r} has {len(classes)} different values in {len(table.y)} "
                "rows, so it does not look like class labels. Name those with --target."
            )
        start = time.perf_counter()
        model = KSDA().fit(table.X, table.y, table.groups)
        seconds = time.perf_counter() - start
        assessment = assess(KSDA(), table.X, table.y, table.groups)
    importances = dict(zip(table.features, model.feature_importances_.tolist(), strict=True))

    if as_json:
        results = {
            "rows": len(table.y),
            "target": table.target,
            "features": table.features,
            "left_out": table.left_out,
            "classes": classes,
            "accuracy": assessment.accuracy,
            "majority_baseline": assessment.majority_baseline,
            "validation": assessment.method,
            "parameters": chosen_parameters(model),
            "feature_importances": importances,
            "fit_seconds": seconds,
        }
        typer.echo(json.dumps(results, indent=2))
        return
    leading = Counter(importances).most_common(_FEATURES_SHOWN)
    left_out = ", ".join(f"{name} ({why})" for name, why in table.left_out.items())
    print_fields(
        {
            "Data": f"{len(table.y)} rows, {len(table.features)} features, target {table.target!r}",
            **({"Left out": left_out} if left_out else {}),
            "Classes": ", ".join(f"{name} ({count})" for name, count in classes.items()),
            "Held-out accuracy": f"{assessment.accuracy:.1%}, by {assessment.method}",
            "Largest class": f"{assessment.majority_baseline:.1%}",
            "Leading features": ", ".join(f"{name} ({share:.0%})" for name, share in leading),
            "Chosen": describe_parameters(model),
            "Time to tune and fit": f"{seconds:.2f} s",
        }
    )
