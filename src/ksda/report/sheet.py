"""A sheet of answers as a page to print and file. It needs no figures, and so no Matplotlib."""

import hashlib
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ksda.data.notes import merged
from ksda.study.sheet import Sheet


def render_sheet(sheet: Sheet, model: Path, title: str, cautions: list[str]) -> str:
    """The checksum is that of the model's file, as sha256sum prints it."""
    with model.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    templates = Environment(
        loader=PackageLoader("ksda.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("sheet.html").render(
        sheet=sheet,
        title=title,
        cautions=cautions,
        notes=[note.account() for note in merged(sheet.notes) if not note.is_minor],
        model_name=model.name,
        checksum=checksum,
        now=datetime.now().astimezone(),
        version=version("ksda"),
    )
