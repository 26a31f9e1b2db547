"""One self-contained HTML page. It has no script, so it also works in a mail program's preview."""

from base64 import b64encode
from collections.abc import Iterator
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from ksda.study.report import advice, headlines, listings, summary
from ksda.study.report.direction import isolator
from ksda.study.report.explanation import explanation
from ksda.study.report.figures import Gallery
from ksda.study.report.listings import Facts, Listing
from ksda.study.report.methods import describe
from ksda.study.report.picture import Picture
from ksda.study.results import Results

Card = Picture | Listing | Facts


def render_page(results: Results, gallery: Gallery, title: str, read: dict[str, str]) -> str:
    environment = Environment(
        loader=PackageLoader("ksda.study.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["isolated"] = isolator([*results.answers.classes, *results.columns.names])
    methods, references = describe(results)
    return environment.get_template("page.html").render(
        title=title,
        subtitle=headlines.subtitle(results),
        verdict=results.finding.verdict,
        advice=advice.on_the_verdict(results),
        tiles=list(headlines.tiles(results)),
        cautions=results.cautions,
        explanation=list(explanation(results)),
        chapters={
            name: cards for name, cards in _chapters(results, gallery, read).items() if cards
        },
        has_panel=results.panel is not None,
        plates=gallery.plates,
        methods=methods,
        references=references,
        version=version("ksda"),
    )


def _chapters(results: Results, gallery: Gallery, read: dict[str, str]) -> dict[str, list[Card]]:
    """The page's body, by heading. The list of contents has the same names."""
    pictures = {each.name: each for each in gallery.pictures}

    def taken(*names: str) -> Iterator[Picture]:
        return (pictures.pop(name) for name in names if name in pictures)

    separation, novelty = list(taken("scores", "confusion")), list(taken("novelty"))
    curves = list(taken("roc", "precision_recall", "calibration"))
    wide, narrow = ([p for p in pictures.values() if p.is_wide == is_so] for is_so in (True, False))
    read = {name: text for name, text in read.items() if name != "Classes"}
    facts = [
        Facts("results", "The test", summary.performance(results)),
        Facts("model", "The model", summary.what_was_fitted(results)),
        Facts("read", "What was read", read),
    ]
    return {
        "Cohorts": [*listings.beside_training(results)],
        "Separation": [*separation],
        "Samples": [*listings.samples(results), *novelty, *listings.novel_rows(results)],
        "Markers": [*wide, *listings.panel(results), *narrow, *listings.leading_columns(results)],
        "Performance": [*listings.comparison(results), *listings.classes(results), *curves],
        "Details": [each for each in facts if each.fields],
    }
