"""`ksda inspect`: how data would be read, or what a model file holds. It fits nothing."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda._utils.guards import InputError
from ksda.cli import options
from ksda.cli.output import note, print_fields, print_json
from ksda.data.notes import listed

if TYPE_CHECKING:
    from ksda.data.schema import Schema
    from ksda.io.layout import Layout

Found = tuple[dict[str, Any], dict[str, str]]  # for JSON, and in words

_NAMES_SHOWN = 8
_WITHOUT_FLAGS = ("kind", "quantity", "first_index")  # fields of a layout that only JSON shows
_NO_SETTINGS = ("as_typed", "roles", "peaks", "given", "trained", "known_classes", "answers_each")
_NEVER_GUESSED = ("id", "covariates", "positive")  # the flags of `ksda fit` itself


def inspect(
    layout: "options.Layout",
    data: Annotated[list[Path], typer.Argument(help="What ksda fit would take, or a model file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show how data would be read and what each column is for, or what a model file holds."""
    has_model = len(data) == 1 and is_model(data[0])
    found, lines = _of_model_file(data[0]) if has_model else _of_data(data, layout)
    if as_json:
        print_json(found)
    else:
        print_fields({name: text for name, text in lines.items() if text})


def is_model(path: Path) -> bool:
    """A model file may have any name. It is a zip, whose first member is always the same."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".ksda" or file.read(40)[30:] == b"model.json"


def _of_data(paths: list[Path], layout: "Layout") -> Found:
    from ksda.cli.as_json import what_was_read
    from ksda.data.prepared import prepare
    from ksda.data.steps import Wishes
    from ksda.data.subjects import without_names
    from ksda.estimators.kernel import KSDA
    from ksda.io.reading import named_files, read_any
    from ksda.report import summary
    from ksda.study.designing import designed

    rows = without_names(read_any(named_files(paths), layout).weighted())
    try:
        data = designed(rows, KSDA())[0]
    except InputError as error:  # a study would stop here, but the reading can still be shown
        note(f"Warning: a study would stop. {error}")
        data = prepare(rows, Wishes())
    lines = summary.what_was_read(data)
    for name in ("Columns used", "Left out"):  # the roles say the same, and more
        lines.pop(name, None)
    lines["Samples"] = _samples(data.schema)
    layouts, more = _of_layouts(data.layouts, "Guessed")
    return what_was_read(data) | layouts, lines | more


def _of_model_file(path: Path) -> Found:
    from ksda.estimators.base import schema_of
    from ksda.persistence.model_file import load

    model = load(path)
    found, lines = of_model(model)
    # A model of an earlier release does not know which of its settings were given.
    layouts, more = _of_layouts(schema_of(model).layouts, "File read with")
    return found | layouts, lines | more


def of_model(model: Any) -> Found:
    import pandas as pd

    from ksda.estimators.base import novelty_of, schema_of, section_of
    from ksda.report.summary import in_plain_words
    from ksda.report.wording import cutoff_line
    from ksda.study.columns import normalization_of
    from ksda.study.results import cutoff_of, records

    schema, study = schema_of(model), section_of(model, "study")
    members = records(pd.DataFrame(vars(model).get("members_", {})))
    found: dict[str, Any] = {
        "estimator": type(model).__name__,
        "classes": list(map(str, vars(model).get("classes_", ()))),
        "genuine": vars(model).get("genuine_"),
        "features": [name for part in schema.parts.values() for name in part.encoding.used],
        "blocks": list(filter(None, schema.parts)),
        "structure": schema.structure,
        "normalize": normalization_of(schema),
        "members": members,
        "study": study and {key: study[key] for key in ("rows", "groups", "method", "separates")},
    }
    lines: dict[str, Any] = {
        "Model": " ".join(repr(model).split()),
        "Classes": listed(found["classes"], 40),
        "Genuine class": found["genuine"],
        "Samples": _samples(schema),
        "Normalised by": found["normalize"],
        "Chosen": members and in_plain_words(members),
        "Cut-off": cutoff_line(cutoff_of(model)),
        "Its study": study and _of_study(study),
        "Take care": novelty_of(model)
        and "It holds training rows. Share it only as you would the data.",
    }
    return found, lines


def _of_study(study: dict[str, Any]) -> str:
    from ksda.report.wording import stored_figures

    return stored_figures(study) + (
        "\nNo separation was found." if study["separates"] is False else ""
    )


def _samples(schema: "Schema") -> str:
    """A line for each block, which says what one sample is."""
    from ksda.data.steps.pictures import Pictures

    lines = []
    for block, part in schema.parts.items():
        used, readings = part.encoding.used, part.readings
        text = f"{len(used):,} column(s)"
        has_roles = block in schema.layouts and used[0] in schema.layouts[block].roles
        if part.encoding.has_names and not has_roles:  # else the roles list the names
            text += f": {listed(used, _NAMES_SHOWN)}"
        if isinstance(part.sampling, Pictures):
            text = "images, which are brought to one size"
        elif part.takes_any_size:
            text = "recordings"
        elif readings.structure in ("curve", "image"):
            text = f"{readings.structure}s of the shape {readings.shape}, in {text}"
        lines.append(f"{block}: {text}" if block else text)
    return "\n".join(lines)


def _of_layouts(layouts: dict[str, "Layout"], not_given: str) -> Found:
    """The settings are shown as flags, so that one which is wrong can be copied and changed."""
    found, lines = {}, {}
    for block, layout in layouts.items():
        settings = _settings(layout)
        roles = {name: role.name.lower() for name, role in layout.roles.items()}
        found[block] = {"settings": settings, "roles": roles}
        of_block = f" ({block})" if block else ""
        for title, is_given in (("Given", True), (not_given, False)):
            own = {name: each for name, each in settings.items() if each["given"] == is_given}
            flags = (_as_flags(name, each["value"]) for name, each in own.items())
            lines[title + of_block] = " ".join(filter(None, flags))
        lines["Roles" + of_block] = _roles_in_words(layout)
    return {"layouts": found}, lines


def _settings(layout: "Layout") -> dict[str, dict[str, Any]]:
    given, values = (*layout.given, *_NEVER_GUESSED), vars(layout)
    if layout.kind:  # samples that are no rows of a table have no header, and cannot be turned
        values = values | {name: None for name in ("header", "transpose") if name not in given}
    return {
        each.name: {"value": values[each.name], "given": each.name in given}
        for each in fields(layout)
        if each.name not in _NO_SETTINGS and values[each.name] != each.default
    }


def _as_flags(name: str, value: Any) -> str:
    from ksda.io.layout import flag_of

    if name in _WITHOUT_FLAGS:
        return ""
    if isinstance(value, bool):
        return flag_of(name if value else f"no_{name}")
    values = value if isinstance(value, tuple) else ["tab" if value == "\t" else str(value)]
    return " ".join(f"{flag_of(name)} {shlex.quote(each)}" for each in values)


def _roles_in_words(layout: "Layout") -> str:
    """A line for each role, with the features first and the columns that are left out last."""
    from ksda.data.table import FEATURES, LABELLING, Role

    uses = dict.fromkeys(FEATURES, "features, as ") | dict.fromkeys([*LABELLING, Role.SHEET], "")
    lines = []
    for role in Role:
        names = [name for name, own in layout.roles.items() if own is role]
        use = uses.get(role, "left out, ")
        count = f" ({len(names):,})" if len(names) > _NAMES_SHOWN else ""
        if names:
            lines.append(f"{use}{role}{count}: {listed(names, _NAMES_SHOWN)}")
    return "\n".join(lines)
