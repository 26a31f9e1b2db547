"""The section `columns` of a document: how a sample becomes a complete row of numbers.

No other module of this package knows what that section holds. This one has its kinds, the steps
that only old models need, and the way from the schemas of formats 1 to 3 to today's.
"""

from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import MOST_COLUMNS
from ksda.core.representations.base import Block
from ksda.data import cells
from ksda.data.axes import axis_of
from ksda.data.dataset import COVARIATES, SOLE
from ksda.data.names import told_apart
from ksda.data.prepared import Prepared
from ksda.data.schema import Part, Schema
from ksda.data.steps import Context
from ksda.data.steps.completions import Bridging, Completion, Filling, SparseCoordinates
from ksda.data.steps.encoding import Encoding
from ksda.data.steps.normalizing import Normalizing
from ksda.data.steps.pictures import Network, Pictures
from ksda.data.steps.recordings import Recordings, Timing
from ksda.data.table import Role, Table
from ksda.io.layout import Layout
from ksda.persistence import Record

Fields = dict[str, Any]


@dataclass(frozen=True, eq=False)
class TrainingFile:
    """A layout as it is stored: without its roles, for which `columns` stands.

    Each of those is a column's name and its role, or else a count. That stands for so many of the
    encoding's numeric columns, whose names need not be stored again.
    """

    layout: Layout
    columns: list[int | tuple[str, ...]]

    @classmethod
    def of(cls, layout: Layout, encoding: Encoding) -> Self:
        columns: list[Any] = []
        numeric = iter(encoding.numeric if layout.roles else ())
        awaited = next(numeric, None)
        for name, role in layout.roles.items():
            if name != awaited or role is not Role.NUMBER:
                columns.append((name, role.name.lower()))
                continue
            awaited = next(numeric, None)
            count = columns.pop() if columns and isinstance(columns[-1], int) else 0
            columns.append(count + 1)
        # A folder's name may be that of a person or a study.
        sheet = layout.metadata and PurePath(layout.metadata).name
        return cls(replace(layout, metadata=sheet, roles={}, trained=None), columns)

    def with_roles(self, encoding: Encoding) -> Layout:
        roles, numeric = {}, iter(encoding.numeric if self.columns else ())
        for entry in self.columns:
            if isinstance(entry, int):
                roles.update(dict.fromkeys(islice(numeric, entry), Role.NUMBER))
            else:
                roles[entry[0]] = Role[entry[1].upper()]
        return replace(self.layout, roles=roles)


def to_store(schema: Schema) -> Schema:
    """With a `TrainingFile` in place of each layout."""
    files = {
        name: TrainingFile.of(layout, schema.parts[name].encoding)
        for name, layout in schema.layouts.items()
    }
    return replace(schema, layouts=files)


def restored(schema: Schema) -> Schema:
    """With its layouts again."""
    _check_width(schema.n_columns)
    layouts = {
        name: file.with_roles(schema.parts[name].encoding) for name, file in schema.layouts.items()
    }
    return replace(schema, layouts=layouts)


def trial_row(schema: Schema, n_columns: int) -> Prepared:
    """A row for a model that has just been loaded, and that claims to take so many columns."""
    if schema.n_columns != n_columns:
        raise ValueError("its attributes are wrong")
    return Prepared.of(schema, np.zeros((1, schema.n_features)))


def _check_width(width: int) -> None:
    """A damaged file must not fill the memory with the names of columns."""
    if not 0 < width <= 100 * MOST_COLUMNS:
        raise ValueError("its attributes are wrong")


# --- Steps that only old models have ---


@dataclass(frozen=True, eq=False)
class IndicatorEncoding(Encoding):
    """Format 1 counted each category as a column, in arrays and in importances.

    So these columns are the features that `of_tables` makes of a table's own.
    """

    of_tables: Encoding = field(kw_only=True)

    @property
    def used(self) -> list[str]:
        return self.of_tables.used

    def __call__(self, rows: Any, context: Context) -> Any:
        if isinstance(rows, Table):
            return self.of_tables(rows, context)
        return super().__call__(rows, context)


@dataclass(frozen=True, eq=False)
class PixelRows(Pictures):
    """Up to format 3, a model of images took an array of its own size as it came, gaps and all."""

    def split(self, X: Floats) -> Any:
        shapes = [(self.block.size,), tuple(n for n in self.picture if n > 1)]
        return list(X.reshape(len(X), -1)) if X[0].squeeze().shape in shapes else super().split(X)

    def rows_of(self, samples: Any, context: Context) -> Floats:
        are_rows = all(np.shape(sample) == (self.block.size,) for sample in samples)
        return np.vstack(list(samples)) if are_rows else super().rows_of(samples, context)


@dataclass(frozen=True, eq=False)
class ReorderedFilling(Filling):
    """Format 3 put the numbers of all blocks before their categories, and its terms expect that.

    The features are taken in this `order`, and are then filled.
    """

    order: Indices = field(kw_only=True)

    def __call__(self, rows: Any, context: Context) -> Floats:
        X = validation.as_numbers(rows)
        # An infinity is reported here, while its place still gives its column's name.
        validation.check_finite(np.where(np.isnan(X), 0, X), context.names, context.first_row)
        return super().__call__(X.take(self.order, axis=1), context)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        return super().credited(values, combine)[np.argsort(self.order)]


# --- The kinds, as in the table of document.py, which takes these in ---

_ENCODING = """width readings names has_names categories coded left_out units ranges below_limit
    reads_codes is_strict"""
_PICTURES = "picture network flat_shape levels"
_FILLING = "fills flagged coded shares bridgings"
COLUMN_KINDS: dict[str, tuple[type, str]] = {
    "Schema": (Schema, "parts completion blocks layouts worst"),
    "Part": (Part, "encoding steps"),
    "Encoding": (Encoding, _ENCODING),
    "Block": (Block, "structure start shape axis unit channels name others is_optional"),
    "Pictures": (Pictures, _PICTURES),
    "Network": (Network, "asked name revision n_whole n_features signature side colours n_leading"),
    "Recordings": (
        Recordings,
        "timing shape span usual_length levels n_stretched frame floor start lengths",
    ),
    "Timing": (Timing, "n_channels channels step unit is_sound"),
    "Normalizing": (Normalizing, "method width floor"),
    "Completion": (Completion, ""),
    "Filling": (Filling, _FILLING),
    "Bridging": (Bridging, "start medians spreads"),
    "SparseCoordinates": (
        SparseCoordinates,
        "weights are_counts values columns starts axes is_sample",
    ),
    "TrainingFile": (TrainingFile, "layout columns"),
    "Layout": (
        Layout,
        """sheet encoding delimiter decimal header first_index kind quantity transpose columns long
        metadata join_on target groups batch weights id ignore keep categorical covariates missing
        below_limit absent classes drop_class exact_labels positive given peaks""",
    ),
    "IndicatorEncoding": (IndicatorEncoding, f"{_ENCODING} of_tables"),
    "PixelRows": (PixelRows, _PICTURES),
    "ReorderedFilling": (ReorderedFilling, f"{_FILLING} order"),
}


# --- From format 3 to format 4 ---
# Formats 1 and 2 lack some of the old fields, so those are read with `get`.

# By its name in a layout, each of the old options that means what it did.
_OPTIONS = {
    "target": "target",
    "groups": "groups",
    "positive": "positive",
    "classes": "kept_classes",
    "drop_class": "dropped_classes",
    "decimal": "decimal",
    "transpose": "is_turned",
    "first_index": "first_index",
    "long": "long",
    "columns": "columns",
    "missing": "missing",
}


def schema_of_format_4(old: Fields) -> Record:
    """An old schema read one block, or else held such a schema for each of several."""
    schemas = old.get("parts") or {SOLE: old}
    encodings = {name: _encoding(schema) for name, schema in schemas.items()}
    # For each of the old features, the number of its block. All numbers came before any category.
    counts = np.array([_feature_counts(encoding) for encoding in encodings.values()])
    owners = np.repeat(np.tile(np.arange(len(counts)), 2), counts.T.ravel())
    normalizing = {owners[step["columns"][0]]: step for step in old.get("normalizing", ())}
    covariates = tuple(encodings[COVARIATES]["names"]) if COVARIATES in encodings else ()
    shared = {"covariates": covariates, "positive": old["options"].get("positive")}

    parts, layouts = {}, {}
    for number, (name, schema) in enumerate(schemas.items()):
        encoding, steps = encodings[name], _samplings(schema)
        if step := normalizing.get(number):
            steps.append(Record("Normalizing", step | {"width": len(step["columns"])}))
        if schema.get("counts_features") and encoding["categories"]:
            encoding = _with_indicators(encoding)
        parts[name] = Record("Part", {"encoding": encoding, "steps": tuple(steps)})
        if _came_from_a_file(schema):
            layouts[name] = _training_file(schema, shared)
    fields = {"parts": parts, "completion": _completion(old["completion"], owners)}
    return Record("Schema", fields | {"blocks": old["blocks"], "layouts": layouts})


def _by_place(encoding: Fields) -> dict[int, str]:
    """The names that an old encoding lists, by their columns' places in the training table."""
    names = encoding["listed_names"]
    return dict(sorted(zip(encoding["listed_places"] or range(len(names)), names, strict=True)))


def _encoding(schema: Fields) -> Record:
    old = schema["encoding"]
    _check_width(old["width"])
    # A column without a name is now called by its number.
    renamed = {name: name or f"column {place + 1}" for place, name in _by_place(old).items()}
    names = told_apart([renamed[name] for name in _by_place(old).values()])
    categories = {renamed[name]: known for name, known in old.get("categories", {}).items()}
    width, readings = len(names) or old["width"], _readings(schema)
    # A pivoted frame's labels were kept only as its curve's axis.
    is_curve = schema["is_plain"] and readings["structure"] == "curve"
    if is_curve and not names and readings.get("axis") is not None:
        names = list(map(cells.as_text, readings["axis"]))
    fields = {
        "width": width,
        "readings": readings,
        "names": names,
        "has_names": old["has_header"],
        # A column that was left out of a frame counted as one without any categories.
        "categories": {name: known for name, known in categories.items() if known},
        "left_out": tuple(name for name, known in categories.items() if not known),
        "coded": tuple(renamed[name] for name in old.get("coded", ())),
        "ranges": old.get("ranges"),
        "below_limit": old.get("below_limit"),
        "is_strict": schema["is_plain"],
    }
    return Record("Encoding", fields)


def _readings(schema: Fields) -> Record:
    """They were the first of any blocks, unless those are a network's features."""
    old, sampling = schema["encoding"], schema.get("sampling") or {}
    if schema["blocks"] and not sampling.get("network"):
        alone = {"name": "", "others": (), "is_optional": False}
        return Record("Block", schema["blocks"][0] | alone)
    n_numeric = (len(old["listed_names"]) or old["width"]) - len(old.get("categories", ()))
    shape = sampling.get("picture", (n_numeric,))
    return Record("Block", {"structure": "auto", "start": 0, "shape": shape})


def _feature_counts(encoding: Fields) -> tuple[int, int]:
    """How many of its features are numbers, and how many stand for categories."""
    categories, coded = encoding["categories"], encoding["coded"]
    n_numeric = encoding["width"] - len(categories) - len(encoding["left_out"])
    return n_numeric, sum(1 if name in coded else len(known) for name, known in categories.items())


def _with_indicators(encoding: Record) -> Record:
    categories = encoding["categories"]
    names = [name for name in encoding["names"] if name not in categories]
    names += [f"{name}={value}" for name, known in categories.items() for value in known]
    own = {"width": len(names), "names": names, "categories": {}, "ranges": None}
    return Record("IndicatorEncoding", encoding | own | {"of_tables": encoding})


def _samplings(schema: Fields) -> list[Record]:
    """A model of a folder of images had none, since the reader brought those to one size."""
    if schema.get("sampling"):
        return [schema["sampling"]]
    picture = schema["options"].get("picture")
    return [Record("PixelRows", {"picture": picture})] if picture else []


def _completion(old: Record, owners: Indices) -> Record:
    if old.kind != "Filling":
        return old
    bridging = old.get("bridging") or ()  # one, several or none
    fields = old | {"bridgings": (bridging,) if isinstance(bridging, Record) else bridging}
    if (np.diff(owners) >= 0).all():
        return Record("Filling", fields)
    return Record("ReorderedFilling", fields | {"order": np.argsort(owners.argsort(kind="stable"))})


def _came_from_a_file(schema: Fields) -> bool:
    """Only a file has its labels among its columns, or has any options."""
    encoding, options = schema["encoding"], schema["options"]
    has_labels = encoding["target_place"] < encoding["width"]
    return has_labels or any(options.get(name) for name in ("target", "picture", "sample_kind"))


def _training_file(schema: Fields, shared: Fields) -> Record:
    options, encoding = schema["options"], schema["encoding"]
    kind = "image" if options.get("picture") else options.get("sample_kind") or None
    layout = {name: options[old] for name, old in _OPTIONS.items() if old in options} | shared
    layout |= {"kind": kind, "quantity": options.get("quantity") or None, "exact_labels": True}
    if not (encoding["has_header"] or kind):
        layout["header"] = 0
        if encoding["target_place"] < encoding["width"]:  # format 1 kept only the labels' place
            layout["target"] = str(encoding["target_place"] + 1)
    # The model's columns were made from such samples, and are none of a file's own.
    columns = [("file", "id")] if kind else _file_columns(encoding, layout.get("target"))
    return Record("TrainingFile", {"layout": Record("Layout", layout), "columns": columns})


def _file_columns(encoding: Fields, target: str | None) -> list[int | tuple[str, ...]]:
    """Of the columns that were neither features nor labels, only the places are known."""
    names, columns = _by_place(encoding), list[int | tuple[str, ...]]()
    for place in range(encoding["width"]):
        unknown = f"column {place + 1}"
        if place == encoding["target_place"]:
            columns.append((target or unknown, "target"))
        elif place not in names:
            columns.append((unknown, "ignored"))
        elif names[place] in encoding["categories"]:
            columns.append((names[place] or unknown, "category"))
        else:
            columns.append(1)
    return columns


# --- From formats 1 and 2 to format 3 ---


def with_schema_of_format_3(old: Fields) -> Fields:
    """Gather into one `Schema` what formats 1 and 2 spread over an estimator's attributes."""
    state = dict(old)
    is_plain = "_encoder" not in state
    encoder = _plain_encoder(state) if is_plain else state.pop("_encoder")
    # Format 1 kept the medians in the encoder. Format 2 had a part of their own, called the front.
    counts_features = not is_plain and "_front" not in state
    fills = encoder.get("fills")
    medians = Record("Completion", {}) if fills is None else Record("Filling", {"fills": fills})
    completion = state.pop("_front", medians)
    start = state.pop("_first_reading", 0)
    listed = {"listed_names": encoder["names"], "listed_places": encoder["places"]}
    schema = {
        # The encoder held the fields of both.
        "encoding": Record("Encoding", encoder | listed),
        "options": Record("FileOptions", encoder),
        "blocks": (_only_block(state, encoder, start),) if "structure_" in state else (),
        "completion": completion,
        "is_plain": is_plain,
        "counts_features": counts_features,
    }
    return state | {"_schema": Record("Schema", schema)}


def _plain_encoder(state: Fields) -> Fields:
    """A model that was fitted on nothing but numbers had none."""
    width, names = state["n_features_in_"], list(state.get("feature_names_in_", ()))
    sizes = {"width": width, "target_place": width}
    return sizes | {"has_header": bool(names), "names": names, "places": []}


def _only_block(state: Fields, encoder: Fields, start: int) -> Record:
    structure, shape = state["structure_"], state["sample_shape_"]
    block = {"structure": structure, "start": 0 if structure == "table" else start, "shape": shape}
    if structure == "curve" and len(shape) == 1 and encoder["has_header"]:
        block["axis"], block["unit"] = axis_of(encoder["names"][start : start + shape[0]])
    return Record("Block", block)
