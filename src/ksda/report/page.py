"""A study as one self-contained HTML page, as a methods paragraph, and as files for a manuscript.

The words and the layout are in templates/: those of a study of classes in classes/, and those of a
study of one class in genuine/. Each has a page, the methods and the captions. They read the results
themselves, and take from wording.py and summary.py whatever the terminal says too.
"""

from __future__ import annotations

import hashlib
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context, select_autoescape
from markupsafe import Markup, escape

from ksda._utils.atomic import check_export_folder, replacing_export, write_csv
from ksda.data.notes import listed, merged
from ksda.report import EXPORTED, summary, wording
from ksda.study.genuine import Trial
from ksda.study.results import Results, records
from ksda.study.sheet import Sheet

if TYPE_CHECKING:  # Matplotlib is slow to import, and a sheet of answers does not need it
    from ksda.report.figures import Gallery


def render_page(results: Results | Trial, gallery: Gallery, title: str) -> str:
    isolated = isolator(wording.users_names(results))
    words = {"title": title, "methods": describe(results), "captions": captions(results, gallery)}
    return str(_filled("page.html", results, gallery=gallery, isolated=isolated, **words)).lstrip()


def describe(results: Results | Trial) -> tuple[str, list[str]]:
    """The methods paragraph, and the works that it cites."""
    cited: list[str] = []
    return _one_line(_filled("methods.txt", results, cited=cited)), sorted(cited)


def captions(results: Results | Trial, gallery: Gallery) -> dict[str, tuple[str, str]]:
    """Each figure's title and caption."""
    words = vars(_filled("captions.txt", results))
    return {
        name: (words["titles"][name], _one_line(f"{picture.warning} {words[name](picture)}"))
        for name, picture in gallery.pictures.items()
    }


def export(
    results: Results | Trial, gallery: Gallery, tables: dict[str, pd.DataFrame], folder: Path
) -> None:
    """Everything is drawn first, so that the folder is touched only once all files are ready."""
    check_export_folder(folder, EXPORTED)
    (paragraph, references), words = describe(results), captions(results, gallery)
    figures = [f"{name}: {title}. {caption}" for name, (title, caption) in words.items()]
    cited = ["REFERENCES", *references] if references else []
    text = "\n\n".join(["METHODS", paragraph, *cited, "FIGURES", *figures])
    files = {"methods.txt": f"{text}\n".encode(errors="replace")} | gallery.files()
    with replacing_export(folder) as draft:
        for name, table in tables.items():
            write_csv([table], draft / f"{name}.csv")
        for name, content in files.items():
            (draft / name).write_bytes(content)


def render_sheet(sheet: Sheet, model: Path, title: str, cautions: list[str]) -> str:
    """The answers for new samples, to print and file. The checksum is as sha256sum prints it."""
    with model.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    notes = [note.account() for note in merged(sheet.notes) if not note.is_minor]
    origin = {"model_name": model.name, "checksum": checksum, "now": datetime.now().astimezone()}
    page = _templates().get_template("sheet.html")
    return page.render(origin, sheet=sheet, title=title, cautions=cautions, notes=notes)


# --- The templates ---


def _filled(name: str, results: Results | Trial, **more: Any) -> object:
    """A template that has been run. As a text it is its output, and it holds what it defines."""
    folder = "genuine" if isinstance(results, Trial) else "classes"
    facts = {"data": results.data, "model": results.model, "answers": results.answers}
    template = _templates().get_template(f"{folder}/{name}")
    return template.make_module({"results": results} | facts | more)


def _one_line(text: object) -> str:
    return " ".join(str(text).split())


@cache
def _templates() -> Environment:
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
    environment.globals |= {"wording": wording, "summary": summary}
    environment.globals |= {"version": version, "python_version": python_version}
    # A template reads a module's own constants, so that a changed limit is described rightly.
    environment.globals["module"] = lambda name: import_module(f"ksda.{name}")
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
