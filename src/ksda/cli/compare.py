"""`ksda compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ksda.cli import options
from ksda.cli.output import check_outputs, note, plain_messages, print_table, resumable


def compare(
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
    target: options.Target = None,
    groups: options.Groups = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    sheet: options.SheetName = None,
    header: options.Header = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Cross-validate several methods on one or more data sets."""
    with plain_messages():
        check_outputs([output, checkpoint], data, are_csv=True)
        from ksda.io.dataset import Roles, read_dataset
        from ksda.io.results import write_csv
        from ksda.report.summary import what_was_read
        from ksda.study import comparison

        estimators = _estimators(methods.split(","), classifier, standardize)
        roles = Roles(target, groups, ignore or (), keep or (), categorical or ())
        hints = options.file_hints(sheet, header, delimiter, decimal, encoding)
        stems, datasets = [path.stem for path in data], {}
        for path in data:
            found = read_dataset(path, roles, hints)
            name = path.stem if stems.count(path.stem) == 1 else str(path)
            datasets[name] = (found.X, found.y, found.groups)
            said = [text for field, text in what_was_read(found).items() if field != "Columns used"]
            note(f"{name}: {'; '.join(said)}")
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


def _estimators(asked: list[str], classifier: str, standardize: bool) -> dict[str, Any]:
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from ksda.classifiers.rules import RULE_NAMES
    from ksda.study.methods import DEFAULTS, PAPER_METHODS, chosen_names, make_method
    from ksda.validation import one_of

    one_of("--classifier", classifier, RULE_NAMES)
    known, models = [*DEFAULTS, *PAPER_METHODS], {}
    for name in map(str.strip, asked):
        if name.startswith("sklearn."):
            models[name.rpartition(".")[2]] = _scikit_learn_classifier(name)
        else:
            names = known if name == "all" else chosen_names("method", [name], ["default", *known])
            models |= {each: make_method(each, classifier) for each in names}
    return {
        name: make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True),
            *[StandardScaler()] * (standardize and name not in ("default", *DEFAULTS)),
            model,
        )
        for name, model in models.items()
    }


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
        n_failed = int(folds["error"].notna().sum())
        table[method] = (
            [f"failed in {n_failed} of {len(folds)} folds", "", "", ""]
            if n_failed
            else [
                f"{folds['accuracy'].mean():.1%}",
                f"{100 * folds['accuracy'].std():.1f}",
                f"{folds['balanced_accuracy'].mean():.1%}",
                f"{folds['fit_seconds'].mean():.2f}",
            ]
        )
    return pd.DataFrame.from_dict(
        table, "index", columns=["accuracy", "s.d. of folds", "balanced", "seconds a fit"]
    )
