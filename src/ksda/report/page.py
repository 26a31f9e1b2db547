"""A study as one self-contained HTML page, and as files for a manuscript.

The page has no script, so it also works in a mail program's preview.
"""

import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib import get_cachedir

from ksda._utils.atomic import check_export_folder, replacing_export
from ksda._utils.csv_output import write_csv
from ksda.data.notes import listed
from ksda.report import EXPORTED, summary, tables, wording
from ksda.report.figures import Gallery, Picture
from ksda.report.methods import describe
from ksda.report.tables import Facts, Listing
from ksda.report.wording import counted
from ksda.study.metrics import Estimate, accuracy_gain, headline
from ksda.study.new_batch import FELL, beside_training
from ksda.study.results import IN_DOUBT, OUTLIER, Baseline, Results, sample_table
from ksda.study.verdict import FEWEST_UNITS

Card = Picture | Listing | Facts


def render_page(results: Results, gallery: Gallery, title: str, read: dict[str, str]) -> str:
    """`read` says how a file was read, in words. A study that was made in Python has none."""
    environment = Environment(
        loader=PackageLoader("ksda.report", "."),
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
        subtitle=_subtitle(results),
        verdict=wording.verdict(results),
        advice=wording.on_the_verdict(results),
        tiles=list(_tiles(results)),
        cautions=wording.cautions(results),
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
        "Cohorts": [*tables.cohorts(results)],
        "Separation": [*separation],
        "Samples": [*tables.samples(results), *novelty, *tables.novel_rows(results)],
        "Markers": [*wide, *tables.panel(results), *narrow, *tables.leading_columns(results)],
        "Performance": [*tables.comparison(results), *tables.classes(results), *curves],
        "Details": [each for each in facts if each.fields],
    }


# --- The figures at the top ---


class Tile(NamedTuple):
    """A figure on a scale from 0 to 1. `chance` is what guessing scores, if that has one value."""

    name: str
    estimate: Estimate
    style: str
    chance: float | None = None
    remarks: Sequence[str] = ()
    is_caution: bool = False
    link: str = ""


def _subtitle(results: Results) -> str:
    rows = wording.rows_and_groups(results.data, "new row" if results.is_new_batch else "row")
    test = "tested without refitting" if results.is_new_batch else wording.method_of(results)
    columns = counted(len(results.columns.names), "column")
    if results.members and (results.form.recordings or results.form.network):
        columns = summary.describe_structure(results)
    classes = counted(results.answers.n_tested_classes, "class", "es")
    return " · ".join([rows, columns, classes, test])


def _tiles(results: Results) -> Iterator[Tile]:
    """The worst check stands beside the accuracy, and a batch's figures say what they were."""
    before = {wording.pair_name(results, pair): pair for pair in beside_training(results)}

    def tile(
        name: str, metric: str, chance: float | None, label: int | None = None
    ) -> Iterator[Tile]:
        if (estimate := results.estimate(metric, label)) is not None:
            style = wording.style_of(metric)
            remarks = [] if label is None else [f"for {results.answers.classes[label]}"]
            pair = before.get(wording.METRIC_NAMES.get(metric, metric))
            if pair is not None:
                remarks.append(f"was {pair.before.value:{style}}: {pair.outcome}")
            has_fallen = pair is not None and pair.outcome == FELL
            yield Tile(name, estimate, style, chance, remarks, has_fallen)

    majority = None if results.answers.n_tested_classes == 1 else results.majority_baseline
    yield from tile("Accuracy", "accuracy", majority)
    if measured := [check for check in results.checks if check.accuracy is not None]:
        worst = min(measured, key=lambda check: check.accuracy or 0)
        estimate = Estimate(worst.accuracy or 0, np.nan, np.nan)
        remarks = [f"with “{worst.suspect.trait.name}” held out"]
        yield Tile("Accuracy", estimate, ".1%", majority, remarks, not worst.holds)
    if results.positive is None and majority is not None:
        chance = 1 / results.answers.n_tested_classes
        yield from tile("Balanced accuracy", "balanced_accuracy", chance)
    yield from tile("AUC", "auc", 0.5)
    if results.positive is not None:
        for metric in ("sensitivity", "specificity"):
            yield from tile(metric.capitalize(), metric, None, results.positive)
    if results.panel is not None:
        accuracy = headline(results.panel.answers)["accuracy"]
        remark = "accuracy, perhaps by luck" if results.found_nothing else "accuracy"
        yield Tile(results.panel.name, accuracy, ".1%", majority, [remark], link="panel")


# --- What they mean, in a few sentences ---

_FEW_ROWS = 40


def explanation(results: Results) -> Iterator[str]:
    """Without a separation it ends early, since the mistakes and the markers then mean nothing."""
    accuracy, finding = headline(results.answers)["accuracy"], results.finding
    rows = "rows that it had not seen" if not results.is_new_batch else "this batch"
    # A check has found that the interval may not hold for new samples, so none is promised.
    rate = f" The true rate probably lies between {accuracy.low:.0%} and {accuracy.high:.0%}."
    yield (
        f"On {rows}, the model named the right class {accuracy.value:.1%} of the time."
        + ("" if results.unsettled else rate)
    )
    if results.answers.n_tested_classes > 1:
        yield f"Always naming the largest class would score {results.majority_baseline:.1%}."
    for heading, names in wording.samples_to_check(results, (OUTLIER, IN_DOUBT)).items():
        yield f"{heading}: {names}."
    if held := wording.whether_it_held(results):
        yield f"The model was trained on {wording.training_size(results)}. {held}"
    if added := wording.beyond_covariates(results):
        yield added
    if finding.too_small:
        yield (
            f"With under {FEWEST_UNITS} samples, these classes have no say in the verdict: "
            f"{listed(finding.too_small)}."
        )
    if not finding.separates:
        return
    yield from _commonest_mistake(results)
    if not results.is_new_batch:
        if results.baseline:
            yield _against(results, results.baseline)
        if summary.has_leading_columns(results):
            columns = ", ".join(results.importances["column"].iloc[:3])
            yield f"The model relies most on columns {columns}."
    if len(results.data.y) < _FEW_ROWS:
        yield "With so few rows, every figure here is rough."
    if results.data.groups is None and not results.is_new_batch and not wording.cautions(results):
        yield (
            "If several rows come from one subject or batch, these figures are too high: "
            "name that column in the groups option, and fit again."
        )


def _commonest_mistake(results: Results) -> Iterator[str]:
    counts, names = results.answers.confusion, results.answers.classes
    mistakes = counts - np.diag(np.diag(counts))
    if mistakes.any():
        true, given = np.unravel_index(mistakes.argmax(), mistakes.shape)
        yield (
            f"The commonest mistake is to take “{names[true]}” for “{names[given]}”, in "
            f"{mistakes.max():,} of {counts[true].sum():,} tries."
        )


def _against(results: Results, rival: Baseline) -> str:
    gain = accuracy_gain(results.answers, rival.answers)
    if gain.low > 0:
        outcome = "so the model gained on it"
    else:
        outcome = "which is better" if gain.high < 0 else "so no gain over it was shown"
    return f"{rival.name} scored {rival.answers.hits.mean():.1%} on the same folds, {outcome}."


# --- Right-to-left names ---
# Left to themselves, they would reorder the sentence or the list around them.

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_TURNS_TEXT = re.compile(f"[{_LETTERS}\u200f\u202a-\u202e\u2066-\u2069]")
_PHRASE = f"[{_LETTERS}]+(?:[ _][{_LETTERS}]+)*"


def isolator(names: Iterable[object]) -> Callable[[str], Markup]:
    """A function that escapes a text for HTML, and wraps its right-to-left parts in <bdi>.

    Each of `names` is wrapped whole, even if it also holds digits or brackets.
    """
    turning = sorted(filter(_TURNS_TEXT.search, map(str, names)), key=len, reverse=True)
    whole = "|".join(map(re.escape, turning))
    pattern = re.compile(rf"((?<!\w)(?:{whole})(?!\w)|{_PHRASE})" if whole else f"({_PHRASE})")

    def isolated(text: str) -> Markup:
        return Markup().join(
            Markup("<bdi>{}</bdi>").format(part) if place % 2 else escape(part)
            for place, part in enumerate(pattern.split(str(text)))
        )

    return isolated


# --- The export ---


def export(results: Results, gallery: Gallery, folder: Path) -> None:
    """Everything is drawn first, so that the folder is touched only once all files are ready."""
    check_export_folder(folder, EXPORTED)
    paragraph, references = describe(results)
    captions = [f"{each.name}: {each.title}. {each.caption}" for each in gallery.pictures]
    text = "\n\n".join(["METHODS", paragraph, "REFERENCES", *references, "FIGURES", *captions])
    files = {"methods.txt": f"{text}\n".encode(errors="replace")}
    files |= {f"{name}.svg": content for name, content in gallery.svgs.items()}
    files |= {f"{name}.pdf": content for name, content in gallery.encoded("pdf").items()}

    with replacing_export(folder) as draft:
        for name, table in _frames(results).items():
            write_csv([table], draft / f"{name}.csv")
        for name, content in files.items():
            (draft / name).write_bytes(content)
    if letters := gallery.canvas.undrawable:
        warnings.warn(
            f"No installed font has {letters[:10]!r}, so the PDF figures show boxes there. "
            "The SVG figures take their letters from the viewer's fonts. After you install a font, "
            f"clear Matplotlib's font cache: delete fontlist-*.json in {get_cachedir()}.",
            stacklevel=3,
        )


def _frames(results: Results) -> dict[str, pd.DataFrame]:
    classes = results.answers.classes
    confusion = pd.DataFrame(results.answers.confusion, columns=[f"predicted_{c}" for c in classes])
    confusion.insert(0, "true", classes)
    frames = {"metrics": results.metrics, "held_out": results.held_out, "confusion": confusion}
    frames |= {"samples": sample_table(results), "checks": results.check_table}
    if not results.is_new_batch:
        frames |= {"comparison": results.compared(), "importances": results.importances_with_pixels}
        frames |= {} if results.panel is None else {"panel": results.panel.table}
    return frames
