"""`ksda inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli import options
from ksda.cli.output import print_fields, say

if TYPE_CHECKING:
    from ksda.io.layout import Layout

_NAMES_SHOWN = 8


def inspect(
    layout: "options.Layout",
    data: Annotated[list[Path], typer.Argument(help="What ksda fit would take, or a model file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show how data would be read and what each column is for, or what a model file holds."""
    is_model = len(data) == 1 and data[0].is_file() and _is_model(data[0])
    found, fields = _of_model(data[0]) if is_model else _of_data(data, layout)
    if as_json:
        say(json.dumps(found, indent=2, allow_nan=False))
    else:
        print_fields(fields)


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".ksda" or file.read(40)[30:] == b"model.json"


def _of_data(paths: list[Path], layout: "Layout") -> tuple[dict[str, Any], dict[str, str]]:
    """What was found, for JSON and in words."""
    from ksda.cli.as_json import what_was_read
    from ksda.data.prepared import prepare
    from ksda.data.steps import Wishes
    from ksda.io.reading import named_files, read_any
    from ksda.report import summary

    data = prepare(read_any(named_files(paths), layout).weighted(), Wishes())
    found = what_was_read(data) | {"layouts": _as_plain(data.layouts)}
    return found, summary.what_was_read(data) | _in_words(data.layouts)


def _of_model(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    from ksda.data.notes import listed
    from ksda.estimators.base import schema_of
    from ksda.persistence.model_file import load

    model = load(path)
    schema, public = schema_of(model), vars(model)
    members = public.get("members_", {}).get("representation", [])
    found = {
        "estimator": type(model).__name__,
        "classes": list(map(str, public.get("classes_", ()))),
        "features": schema.columns,
        "steps": {
            name: [type(step).__name__ for step in part.steps]
            for name, part in schema.parts.items()
        },
        "structure": public.get("structure_", "table"),
        "members": list(map(str, members)),
        "training_rows": public.get("n_landmarks_"),
        "layouts": _as_plain(schema.layouts),
    }
    fields = {
        "Model": repr(model),
        "Classes": listed(found["classes"], 40),
        "Columns": f"{schema.n_columns:,}: {listed(schema.columns)}",
        "Blocks": listed(schema.parts),
        "Rows taken as": found["structure"],
        "Steps": listed([step for steps in found["steps"].values() for step in steps]),
        "Members": listed(found["members"]),
        "Holds": f"the measurements of at least {found['training_rows']:,} training rows"
        if len(members)
        else "",
    }
    return found, {name: text for name, text in fields.items() if text} | _in_words(schema.layouts)


def _as_plain(layouts: dict[str, "Layout"]) -> dict[str, Any]:
    """By block: the value of each field that was decided, whether it was given, and the roles."""
    return {
        block: {
            "fields": {
                name: {"value": value, "given": name in layout.given}
                for name, value in layout.decisions().items()
            },
            "roles": {name: role.name.lower() for name, role in layout.roles.items()},
        }
        for block, layout in layouts.items()
    }


def _in_words(layouts: dict[str, "Layout"]) -> dict[str, str]:
    from ksda.data.notes import listed

    fields: dict[str, str] = {}
    for block, layout in layouts.items():
        decided = [
            f"{name}: {value!r} ({'given' if name in layout.given else 'guessed'})"
            for name, value in layout.decisions().items()
        ]
        by_role: dict[str, list[str]] = {}
        for name, role in layout.roles.items():
            by_role.setdefault(role, []).append(name)
        roles = [
            f"{role} ({len(names):,}): {listed(names, _NAMES_SHOWN)}"
            for role, names in by_role.items()
        ]
        suffix = f" of {block}" if block else ""
        fields |= {f"Layout{suffix}": "\n".join(decided), f"Roles{suffix}": "\n".join(roles)}
    return fields
