"""`ksda compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ksda.cli import options
from ksda.cli.output import check_outputs, note, print_table, resumable


def compare(
    layout: "options.Layout",
    data: Annotated[list[Path], typer.Argument(help="One or more data sets.")],
    methods: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help='Names, "all", or a class such as sklearn.ensemble.RandomForestClassifier.',
        ),
    ] = "ksda,ksda_h,ksvm,lda",
    classifier: Annotated[
        str, typer.Option(metavar="NAME", help="The rule for methods that only project.")
    ] = "nearest_mean",
    standardize: Annotated[
        bool, typer.Option(help="Standardise for all but ksda, kda and knda.")
    ] = True,
    cv: Annotated[int, typer.Option(metavar="N", min=2, help="Folds.")] = 5,
    output: options.CsvOutput = None,
    checkpoint: options.Checkpoint = None,
    n_jobs: options.Jobs = -1,
) -> None:
    """Cross-validate several methods on one or more data sets."""
    check_outputs(
        [output, checkpoint], [*data, *options.sheets_in(layout)], csv_header="dataset,method,fold"
    )
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from ksda._utils.arrays import is_sparse
    from ksda._utils.csv_output import write_csv
    from ksda.data.prepared import prepare
    from ksda.data.steps import Wishes
    from ksda.io.files import inner_name
    from ksda.io.reading import read_files
    from ksda.report.summary import what_was_read
    from ksda.study import comparison
    from ksda.study.baselines import DEFAULTS

    models = _models(methods.split(","), classifier)
    stems, datasets = [inner_name(path).stem for path in data], {}
    for path, stem in zip(data, stems, strict=True):
        found = prepare(read_files({stem: path}, layout).weighted(), Wishes())
        name = stem if stems.count(stem) == 1 else str(path)
        datasets[name] = found
        said = [text for field, text in what_was_read(found).items() if field != "Columns used"]
        note(f"{name}: {'; '.join(said)}".replace("\n", "\n  "))
    # Centring would make a sparse matrix dense.
    centre = not any(is_sparse(each.features) for each in datasets.values())
    steps = [SimpleImputer(strategy="median", keep_empty_features=True)]
    steps += [StandardScaler(with_mean=centre)] if standardize else []
    # The default models fill gaps and choose a scaling themselves.
    estimators = {
        name: model if name in ("default", *DEFAULTS) else make_pipeline(*steps, model)
        for name, model in models.items()
    }
    with resumable(checkpoint, output) as memory:
        results = comparison.compare(
            estimators, datasets, cv=cv, n_jobs=n_jobs, checkpoint=memory, verbose=True
        )
        if output is not None:
            write_csv([results], output)
    for name in datasets:
        print_table(_summary(results[results["dataset"] == name]), name)
    if results["error"].notna().all():
        raise ValueError("Every fit failed.")


def _models(asked: list[str], classifier: str) -> dict[str, Any]:
    from ksda._utils.validation import one_of
    from ksda.core.rules import RULE_NAMES
    from ksda.study.baselines import DEFAULTS, PAPER_METHODS, chosen_names, make_method

    one_of("--classifier", classifier, RULE_NAMES)
    known, models = [*DEFAULTS, *PAPER_METHODS, "plsda"], {}
    for name in map(str.strip, asked):
        if name.startswith("sklearn."):
            models[name.rpartition(".")[2]] = _scikit_learn_classifier(name)
        else:
            names = known if name == "all" else chosen_names("method", [name], ["default", *known])
            models |= {each: make_method(each, classifier) for each in names}
    return models


def _scikit_learn_classifier(name: str) -> Any:
    from sklearn.utils import all_estimators

    try:
        return dict(all_estimators("classifier"))[name.rpartition(".")[2]]()
    except (KeyError, TypeError):
        raise ValueError(
            f"{name} is not a scikit-learn classifier that works without arguments."
        ) from None


def _summary(rows: Any) -> Any:
    import pandas as pd

    table = {}
    for method, folds in rows.groupby("method", sort=False):
        if n_failed := int(folds["error"].notna().sum()):
            table[method] = [f"failed in {n_failed} of {len(folds)} folds", "", "", ""]
            continue
        table[method] = [
            f"{folds['accuracy'].mean():.1%}",
            f"{100 * folds['accuracy'].std():.1f}",
            f"{folds['balanced_accuracy'].mean():.1%}",
            f"{folds['fit_seconds'].mean():.2f}",
        ]
    header = ["accuracy", "s.d. of folds", "balanced", "seconds a fit"]
    return pd.DataFrame.from_dict(table, "index", columns=header)
