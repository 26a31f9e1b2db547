"""The page's tables."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ksda.report import wording
from ksda.report.summary import has_leading_columns
from ksda.study.metrics import Estimate
from ksda.study.new_batch import FELL, beside_training
from ksda.study.results import IN_DOUBT, OUTLIER, OUTLIER_NOVELTY, Results, novel_places, records

_COLUMNS_LISTED = 15
_SAMPLES_LISTED = 12
_NOVEL_LISTED = 60
_SINGLE_TESTS = (
    " Alone is the AUC of that column by itself, and q its false discovery rate among all columns."
)

# A table's cell: a text, or a text with another in small print below it.
Entry = str | tuple[str, str]


class Listing(NamedTuple):
    """`name` is its anchor in the page. The first `n_texts` columns are words."""

    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    warning: str = ""
    n_texts: int = 1
    alarming: Collection[int] = ()  # the rows to show in the colour of a caution


class Facts(NamedTuple):
    """Labelled lines, as the terminal prints them."""

    name: str
    title: str
    fields: dict[str, str]


def cohorts(results: Results) -> Iterator[Listing | Facts]:
    if not results.is_new_batch:
        return
    title, about = "Beside the training cohort", wording.training_study(results)
    rows: list[list[Entry]] = [
        ["Size", wording.training_size(results), f"{results.data.n_rows:,} rows", ""]
    ]
    for pair in beside_training(results):
        name = wording.pair_name(results, pair)
        cells = (_cell(each, wording.style_of(pair.metric)) for each in (pair.before, pair.now))
        rows.append([name[0].upper() + name[1:], *cells, pair.outcome])
    if len(rows) == 1:
        yield Facts("training", title, {"Trained on": about})
        return
    caption = (
        f"Trained on {about}. A figure held if it lies within or above its training interval, and "
        "fell if it dropped by more than chance explains."
    )
    header = ["Figure", "Training", "This batch", "Outcome"]
    fallen = [place for place, row in enumerate(rows) if row[-1] == FELL]
    yield Listing("training", title, caption, header, rows, alarming=fallen)


def panel(results: Results) -> Iterator[Listing]:
    if results.panel is None:
        return
    rows: list[list[Entry]] = [
        [_marker(results, row), f"{row['stability']:.0%}", *_single_test(row)]
        for row in records(results.panel.table)
    ]
    yield Listing(
        "panel",
        f"The panel of {len(rows)}",
        f"Chosen on all rows. With each fold's own choice, it scored "
        f"{results.panel.answers.hits.mean():.1%}.{_SINGLE_TESTS}",
        ["Column", "Folds that chose it", "Alone", "q"],
        rows,
        wording.on_markers(results, is_panel=True),
    )


def leading_columns(results: Results) -> Iterator[Listing]:
    if not has_leading_columns(results):
        return
    rows: list[list[Entry]] = []
    for row in records(results.importances[:_COLUMNS_LISTED]):
        share = _cell(Estimate(row["importance"], row["low"], row["high"]))
        rows.append([_marker(results, row), share, f"{row['stability']:.0%}", *_single_test(row)])
    yield Listing(
        "leading",
        "The leading columns",
        "With their range over the folds. One that few folds put in their top ten may not come up "
        f"again.{_SINGLE_TESTS}",
        ["Column", "Impor\xadtance", "In top ten", "Alone", "q"],
        rows,
        wording.on_markers(results),
    )


def _marker(results: Results, row: dict[str, Any]) -> Entry:
    columns, highest = results.columns, row["highest_in"]
    remarks = [] if highest in ("", None) else [f"highest in {highest}"]
    if "block" in columns.places:
        remarks.insert(0, columns.places["block"].iloc[columns.names.index(row["column"])])
    return row["column"], "; ".join(remark for remark in remarks if isinstance(remark, str))


def _single_test(row: dict[str, Any]) -> list[Entry]:
    if row["q_value"] is None:
        return ["", ""]
    return [f"{row['effect']:.2f}", (_small(row["q_value"]), f"p\xa0{_small(row['p_value'])}")]


def _small(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 0.001 else "<0.001"


def samples(results: Results) -> Iterator[Listing]:
    table = results.samples
    is_listed = table["flag"].isin(wording.telling_flags(results))
    shown = table[is_listed][:_SAMPLES_LISTED]
    rows: list[list[Entry]] = []
    for name, row in zip(
        wording.sample_names(results.data, shown.index), records(shown), strict=True
    ):
        taken = "" if row["prediction"] == row["true"] else f"taken for {row['prediction']}"
        probability = "" if row["probability"] is None else wording.as_percent(row["probability"])
        novelty = "" if row["novelty"] is None else _times(row["novelty"])
        rows.append([(name, row["flag"]), (str(row["true"]), taken), probability, novelty])
    if not rows:
        return
    caption = "The probability is that of the sample's own class, from a model that had not seen "
    caption += f"it.{_key(results, shown)}"
    if is_listed.sum() > len(rows):
        caption += f" These are the worst of {is_listed.sum():,}; an export lists all."
    header = ["Sample", "Class", "Proba\xadbility", "Novelty"]
    worst = range(shown["flag"].isin([OUTLIER, IN_DOUBT]).sum())
    yield Listing("suspects", "Samples to check", caption, header, rows, n_texts=2, alarming=worst)


def _key(results: Results, shown: pd.DataFrame) -> str:
    key = ""
    if results.novelty is not None:
        key += f" One sample in 20 has a novelty over 1, and an outlier has over {OUTLIER_NOVELTY}."
    if (shown["flag"] == IN_DOUBT).any():
        key += " A label is in doubt if its sample sits deep in another class."
    if not results.data.id_names:
        key += " Rows count from 0."
    return key + " Check their records: dropping samples for being wrong flatters a study."


def _times(novelty: float) -> str:
    return f"{novelty:.1f}" if novelty < 100 else f"{novelty:.3g}"


def novel_rows(results: Results) -> Iterator[Facts]:
    if results.n_novel:
        places = novel_places(results)
        fields = {
            "How many": f"{len(places):,} of {results.data.n_rows:,}, where 1 in 20 is usual",
            "The strangest first": wording.some_names(results, places, _NOVEL_LISTED),
        }
        yield Facts("novel", "Novel rows", fields)


def comparison(results: Results) -> Iterator[Listing]:
    if results.is_new_batch:
        return
    rows: list[list[Entry]] = []
    styles = {"accuracy": ".1%", "auc": ".3f", "accuracy_gain": "+.1%"}
    for name, own in results.compared().groupby("model", sort=False):
        found = {metric: Estimate(*rest) for _, metric, *rest in own.to_numpy()}
        rows.append([str(name), *(_cell(found.get(m), style) for m, style in styles.items())])
    yield Listing(
        "comparison",
        "Beside simpler models",
        "On the same folds, with 95% intervals. A gain whose interval spans 0 may be luck.",
        ["Model", "Accuracy", "AUC", "Gain over it"],
        rows,
    )


def classes(results: Results) -> Iterator[Listing]:
    styles = {"sensitivity": ".0%", "specificity": ".0%", "precision": ".0%", "auc": ".2f"}
    rows: list[list[Entry]] = []
    for label, name in enumerate(results.answers.classes):
        cells = [_cell(results.estimate(metric, label), style) for metric, style in styles.items()]
        rows.append([(str(name), f"{results.answers.class_rows[label]:,.0f} rows"), *cells])
    yield Listing(
        "classes",
        "Class by class",
        "Each against all others, with its tested rows and 95% intervals.",
        ["Class", "Sensi\xadtivity", "Speci\xadficity", "Preci\xadsion", "AUC"],
        rows,
    )


def _cell(estimate: Estimate | None, style: str = ".1%") -> Entry:
    if estimate is None:
        return ""
    value, low, high = (format(number, style) for number in estimate)
    return value, f"{low.rstrip('%')} to {high.rstrip('%')}"
