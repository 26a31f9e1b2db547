"""A study as one self-contained HTML page, as a methods paragraph, and as files for a manuscript.

The words and the layout are in templates/. Those templates read the `Results` themselves, and take
from wording.py and summary.py whatever the terminal says too.
"""

import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context, select_autoescape
from markupsafe import Markup, escape
from matplotlib import get_cachedir

from ksda._utils.atomic import check_export_folder, replacing_export, write_csv
from ksda.data.dataset import COVARIATES
from ksda.data.notes import listed
from ksda.report import EXPORTED, charts, scatter, summary, wording
from ksda.report.figures import Gallery
from ksda.study import columns, markers, new_batch, verdict
from ksda.study.checks import MOST_LEVELS
from ksda.study.results import IN_DOUBT, OUTLIER_NOVELTY, SUSPICIOUS, Results, records, sample_table


def render_page(results: Results, gallery: Gallery, title: str) -> str:
    """The template also gets `pairs`: each figure of a new batch, beside that of the training."""
    paragraph, references = describe(results)
    page = templates().get_template("page.html")
    return page.render(
        _facts(results),
        title=title,
        gallery=gallery,
        captions=captions(results, gallery),
        pairs=new_batch.beside_training(results),
        paragraph=paragraph,
        references=references,
        isolated=isolator([*results.answers.classes, *columns.column_names(results.data)]),
    ).lstrip()


def describe(results: Results) -> tuple[str, list[str]]:
    """The methods paragraph, and the works that it cites."""
    methods: Any = templates().get_template("methods.txt").make_module(_facts(results))
    return one_line(methods), sorted(methods.cited)


def captions(results: Results, gallery: Gallery) -> dict[str, tuple[str, str]]:
    """Each figure's title and caption."""
    words = vars(templates().get_template("captions.txt").make_module(_facts(results)))
    return {
        name: (words["titles"][name], one_line(f"{picture.warning} {words[name](picture)}"))
        for name, picture in gallery.pictures.items()
    }


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def _facts(results: Results) -> dict[str, Any]:
    """The results, with short names for the parts of them that the templates read most."""
    parts = ("data", "model", "answers", "finding", "form")
    return {"results": results} | {name: getattr(results, name) for name in parts}


@cache
def templates() -> Environment:
    """A name that a template misspells is an error, and never an empty place in a report."""
    environment = Environment(
        loader=PackageLoader("ksda.report"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        extensions=["jinja2.ext.do"],
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": format,
        "counted": wording.counted,
        "listed": listed,
        "quoted": wording.quoted,
        "records": records,
        "base64": lambda content: Markup(b64encode(content).decode()),
    }
    # The templates read the modules' own constants, so that a changed limit is described rightly.
    for module in (charts, scatter, summary, wording, columns, markers, new_batch, verdict):
        environment.globals[module.__name__.rpartition(".")[2]] = module
    environment.globals |= {
        "COVARIATES": COVARIATES,
        "IN_DOUBT": IN_DOUBT,
        "MOST_LEVELS": MOST_LEVELS,
        "SUSPICIOUS": SUSPICIOUS,
        "OUTLIER_NOVELTY": OUTLIER_NOVELTY,
        "version": version,
        "python_version": python_version,
    }
    return environment


# --- Right-to-left names ---
# Left to themselves, they would reorder the sentence or the list around them.

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_TURNS_TEXT = re.compile(f"[{_LETTERS}\u200f\u202a-\u202e\u2066-\u2069]")
_PHRASE = f"[{_LETTERS}]+(?:[ _][{_LETTERS}]+)*"


@pass_context
def _finalize(context: Any, value: object) -> object:
    """Every text that the page shows passes through here, unless it is HTML already."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    if is_text and "isolated" in context and _TURNS_TEXT.search(str(value)):
        return context["isolated"](value)
    return value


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
    write_export(folder, _frames(results), *describe(results), captions(results, gallery), gallery)


def write_export(
    folder: Path,
    frames: dict[str, pd.DataFrame],
    paragraph: str,
    references: list[str],
    words: dict[str, tuple[str, str]],
    gallery: Gallery,
) -> None:
    """Everything is drawn first, so that the folder is touched only once all files are ready."""
    check_export_folder(folder, EXPORTED)
    figures = [f"{name}: {title}. {caption}" for name, (title, caption) in words.items()]
    cited = ["REFERENCES", *references] if references else []
    text = "\n\n".join(["METHODS", paragraph, *cited, "FIGURES", *figures])
    files = {"methods.txt": f"{text}\n".encode(errors="replace")}
    for name, figure in gallery.figures.items():
        files[f"{name}.svg"] = gallery.svgs[name]
        files[f"{name}.pdf"] = gallery.canvas.encode(figure, "pdf")

    with replacing_export(folder) as draft:
        for name, table in frames.items():
            write_csv([table], draft / f"{name}.csv")
        for name, content in files.items():
            (draft / name).write_bytes(content)
    if letters := gallery.canvas.undrawable:
        warnings.warn(
            f"No installed font has {letters[:10]!r}, so the PDF figures show boxes there. "
            "The SVG figures take their letters from the viewer's fonts. After you install a font, "
            f"clear Matplotlib's font cache: delete fontlist-*.json in {get_cachedir()}.",
            stacklevel=4,
        )


def _frames(results: Results) -> dict[str, pd.DataFrame]:
    """The tables of an export, by the names of their files."""
    classes = results.answers.classes
    confusion = pd.DataFrame(results.answers.confusion, columns=[f"predicted_{c}" for c in classes])
    confusion.insert(0, "true", classes)
    frames = {"metrics": results.metrics, "held_out": results.held_out, "confusion": confusion}
    frames |= {"samples": sample_table(results), "checks": results.check_table}
    if results.levels:
        frames["subgroups"] = results.subgroups
    if not results.is_new_batch:
        frames |= {"comparison": results.compared(), "importances": results.importances}
    if results.panel is not None:
        frames["panel"] = results.panel.table
    return frames
