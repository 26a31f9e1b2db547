"""One self-contained HTML page."""

from base64 import b64encode
from collections.abc import Iterator
from importlib.metadata import version
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ksda.study.metrics import Estimate
from ksda.study.report import summary
from ksda.study.report.direction import isolator
from ksda.study.report.figures import Gallery
from ksda.study.report.methods import describe
from ksda.study.results import Results

_COLUMNS_LISTED = 15

# A table's cell: a text, or a figure with its interval in small print below it.
Cell = str | tuple[str, str]


class Listing(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]


def render_page(results: Results, gallery: Gallery, title: str, read: dict[str, str]) -> str:
    environment = Environment(
        loader=PackageLoader("ksda.study.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["isolated"] = isolator([*results.answers.classes, *results.columns.names])
    sections = {
        "Results": summary.performance(results),
        "The model": summary.what_was_fitted(results),
        "What was read": {name: text for name, text in read.items() if name != "Classes"},
    }
    methods, references = describe(results)
    return environment.get_template("page.html").render(
        title=title,
        verdict=results.finding.verdict,
        cautions=results.cautions,
        explanation=list(summary.explanation(results)),
        gallery=gallery,
        sections={name: fields for name, fields in sections.items() if fields},
        listings=list(_listings(results)),
        methods=methods,
        references=references,
        version=version("ksda"),
    )


def _listings(results: Results) -> Iterator[Listing]:
    rows: list[list[Cell]] = []
    if not results.is_new_batch:
        styles = {"accuracy": ".1%", "auc": ".3f", "accuracy_gain": "+.1%"}
        for name, own in results.compared().groupby("model", sort=False):
            found = {metric: Estimate(*rest) for _, metric, *rest in own.to_numpy()}
            rows.append([str(name), *(_cell(found.get(m), style) for m, style in styles.items())])
        yield Listing(
            "Beside simpler models",
            "On the same folds, with 95% intervals. A gain whose interval spans 0 may be luck.",
            ["Model", "Accuracy", "AUC", "Gain over it"],
            rows,
        )
    if results.panel is not None:
        panel = results.panel[["column", "stability"]].to_numpy()
        yield Listing(
            "The panel",
            "Chosen on all rows. It was measured with each fold's own choice.",
            ["Column", "Folds that chose it"],
            [[name, f"{share:.0%}"] for name, share in panel],
        )
    if summary.has_leading_columns(results):
        shown = ["column", "importance", "low", "high", "highest_in", "stability"]
        leading = results.importances[:_COLUMNS_LISTED][shown].to_numpy()
        yield Listing(
            "The leading columns",
            "With their range over the folds. One that few folds rank highly may not come up "
            "again.",
            ["Column", "Importance", "Highest in", "Folds in top ten"],
            [
                [name, _cell(Estimate(*estimate)), str(highest), f"{stability:.0%}"]
                for name, *estimate, highest, stability in leading
            ],
        )
    styles = {"sensitivity": ".0%", "specificity": ".0%", "precision": ".0%", "auc": ".2f"}
    rows = []
    for label, name in enumerate(results.answers.classes):
        cells = [_cell(results.estimate(metric, label), style) for metric, style in styles.items()]
        rows.append([(str(name), f"{results.answers.class_rows[label]:,.0f} rows"), *cells])
    yield Listing(
        "Classes",
        "Each against all others, with its tested rows and 95% intervals.",
        ["Class", "Sensitivity", "Specificity", "Precision", "AUC"],
        rows,
    )


def _cell(estimate: Estimate | None, style: str = ".1%") -> Cell:
    if estimate is None:
        return ""
    value, low, high = (format(number, style) for number in estimate)
    return value, f"{low.rstrip('%')} to {high.rstrip('%')}"
