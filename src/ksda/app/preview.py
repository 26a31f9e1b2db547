"""What a command would understand of its files. It reads them, and fits nothing."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksda.app.commands import Tell, parsed
from ksda.cli.inspect import of_model
from ksda.cli.options import layout_in
from ksda.cli.output import plain_messages
from ksda.cli.study import read_study

if TYPE_CHECKING:
    import pandas as pd

    from ksda.data.dataset import Dataset

_ROWS_SHOWN = 5


@dataclass(eq=False)
class Preview:
    """Plain text alone, so that the app's own process needs no numerical code."""

    lines: dict[str, str] = field(default_factory=dict)  # as the command prints them
    cells: dict[str, list[str]] = field(default_factory=dict)  # by column, its first few
    roles: dict[str, str] = field(default_factory=dict)
    features: set[str] = field(default_factory=set)
    classes: list[str] = field(default_factory=list)
    guessed: dict[str, Any] = field(default_factory=dict)  # by flag

    def add_columns(self, frame: "pd.DataFrame") -> None:
        """A column that is there already keeps its cells."""
        first = frame.head(_ROWS_SHOWN).astype(object)
        texts = first.where(first.notna(), "").to_numpy()
        for name, column in zip(frame.columns, texts.T, strict=True):
            self.cells.setdefault(str(name), list(map(_as_shown, column)))

    def add_rows(self, rows: "Dataset") -> None:
        """This may be called again once the design is settled, which adds to the roles."""
        import pandas as pd

        from ksda.data.table import FEATURES, Role

        for source in (*rows.tables.values(), *rows.layouts.values()):
            self.roles |= {name: str(role) for name, role in source.roles.items()}
            self.features |= {name for name, role in source.roles.items() if role in FEATURES}
        for layout in rows.layouts.values():
            self.guessed |= {n: v for n, v in vars(layout).items() if isinstance(v, str | int)}
        labels = pd.DataFrame({rows.target: rows.y} if rows.target else {})
        for frame in (rows.origin, labels, *(table.frame for table in rows.tables.values())):
            self.add_columns(frame)
        if rows.y is not None:
            self.classes = list(dict.fromkeys([*self.classes, *map(str, rows.classes)]))
        subjects, batches = rows.design.column, rows.design.batch_column
        self.guessed |= {"target": rows.target, "groups": subjects, "batch": batches}
        for name, role in ((subjects, Role.GROUP), (batches, "the batches")):
            if name in self.roles:
                self.roles[str(name)] = str(role)


def _as_shown(cell: object) -> str:
    return f"{cell:.8g}" if isinstance(cell, float) else str(cell)


def look(words: list[str], tell: Tell) -> None:
    """Read as that command would. If it would stop, tell what was understood until then."""
    flags, preview = parsed(words).params, Preview()
    paths = [Path(name) for name in flags["data"] if name]
    try:
        with plain_messages():
            if words[0] == "fit":
                _look_at_study(paths, flags, preview)
            else:
                _look_at_model(paths, flags, preview, has_labels=words[0] == "evaluate")
    finally:
        # The few columns that are no features are the ones to check, so they come first.
        names = sorted(preview.cells, key=preview.features.__contains__)
        preview.cells = {name: preview.cells[name] for name in names}
        tell(preview=preview)


def _look_at_study(paths: list[Path], flags: dict[str, Any], preview: Preview) -> None:
    from ksda.estimators.kernel import KSDA
    from ksda.io.opening import arranged, open_table
    from ksda.report.summary import what_was_read
    from ksda.study.designing import designed

    layout = layout_in(flags)
    named = {name: flags[name] for name in ("id_column", "covariates", "genuine", "paired")}
    try:
        rows = read_study(paths, layout, **named)
    except ValueError:
        with suppress(ValueError):  # the user can answer better with the table in view
            table = open_table(paths[0], layout)
            with suppress(ValueError):
                table = arranged(table)
            preview.add_columns(table.frame)
            preview.features = set(table.frame.select_dtypes("number").columns)
        raise
    preview.add_rows(rows)
    data = designed(rows, KSDA(), flags["paired"], flags["normalize"])[0]
    preview.add_rows(data)
    preview.lines = what_was_read(data)
    preview.lines.pop("Columns used", None)  # the table shows those


def _look_at_model(
    paths: list[Path], flags: dict[str, Any], preview: Preview, has_labels: bool
) -> None:
    from ksda.estimators.base import schema_of
    from ksda.io.replay import portions_for_model, read_for_model
    from ksda.persistence.model_file import load

    model = load(flags["model"])
    found, lines = of_model(model)
    preview.lines = {name: line for name, line in lines.items() if line and name != "Model"}
    if paths and has_labels:
        classes = [model.genuine_] if found["genuine"] else model.classes_
        preview.add_rows(read_for_model(paths, schema_of(model), layout_in(flags), classes))
    elif paths:
        batches = portions_for_model(paths, schema_of(model), layout_in(flags), names_rows=True)
        first = next(batches)
        preview.add_columns(first.lines)
        preview.add_rows(first.data)
    preview.classes = found["classes"]
