"""From what earlier formats stored to today's document, a format at a time.

Formats 1 to 3 stored an estimator's attributes under their own names, which are its *state* here.
Everything in this module goes from dictionaries to dictionaries, and builds no part of a model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Indices
from ksda.data import cells
from ksda.data.axes import axis_of
from ksda.data.dataset import COVARIATES, SOLE
from ksda.data.names import told_apart
from ksda.persistence import Converter, Record
from ksda.persistence.document import attributes_of, check_width
from ksda.persistence.pickles import is_old_part

State = dict[str, Any]
Fields = dict[str, Any]

# By its section in format 4, each private attribute that format 3 stored.
_SECTIONS = {
    "columns": "_schema",
    "row_weights": "_row_weights",
    "predictor": "_predictor",
    "fallbacks": "_fallbacks",
    "projection": "_projection",
    "rule": "_rule",
    "n_axes": "_n_features_out",
    "study": "_cohort",
}


def document_from(state: State, version: int) -> tuple[State, State]:
    """The document for a state of format 1 to 3, and the entries that no fit made."""
    rest = _in_format_3(state) if version < 3 else dict(state)
    public = [name for name in rest if name.endswith("_") and not name.startswith("_")]
    document = {section: rest.pop(name) for section, name in _SECTIONS.items() if name in rest}
    document["attributes"] = {name: rest.pop(name) for name in public}
    document["columns"] = _schema_of_format_4(document["columns"])
    return _OwnFieldsOnly()(document), rest


def document_from_pickle(state: State) -> tuple[State, State]:
    """The same, for the attributes that an old pickle gives to its estimator."""
    return document_from(_PickledParts()(state), version=3 if "_schema" in state else 2)


class _PickledParts(Converter):
    """Makes of a pickle's objects what a model file of the same format held."""

    def convert(self, thing: Any) -> Any:
        return Record(type(thing).__name__, self(vars(thing))) if is_old_part(thing) else thing


class _OwnFieldsOnly(Converter):
    """Drops what is no field of its part, such as the cached values that pickles took along."""

    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        own = {field: thing[field] for field in attributes_of(thing.kind) if field in thing}
        return Record(thing.kind, self(own))


# --- From format 3 to format 4 ---
# Formats 1 and 2 lack some of the old fields, so those are read with `get`.

# The old options that mean what they did: under the same name in a layout, or under a new one.
_OPTIONS = ("target", "groups", "positive", "decimal", "first_index", "long", "columns", "missing")
_NEW_NAMES = {"kept_classes": "classes", "dropped_classes": "drop_class", "is_turned": "transpose"}


def _schema_of_format_4(old: Fields) -> Record:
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
        encoding, steps = encodings[name], list[Record]()
        if schema.get("sampling"):
            steps.append(schema["sampling"])
        elif picture := schema["options"].get("picture"):  # the reader gave all images this size
            steps.append(Record("PixelRows", {"picture": picture}))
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
    check_width(old["width"])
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
    kept = [old for old in (*_OPTIONS, *_NEW_NAMES) if old in options]
    layout = {_NEW_NAMES.get(old, old): options[old] for old in kept} | shared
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

# Pickles named each kind by its class, and files by the same words in small letters, as in
# "linear_map". These kinds have been renamed since.
_RENAMED = {
    "AmongOthers": "OnBlock",
    "Calibrated": "CalibratedClassifier",
    "Duels": "OneVsOne",
    "Expansion": "KernelExpansion",
    "Facets": "BoundaryHyperplanes",
    "Nearest": "NearestPrototype",
    "View": "Scaling",
}


def _in_format_3(old: State) -> State:
    state: State = _PartsOfFormat3()(old)
    if "tuning_results_" in state and "members_" not in state:  # format 1 knew only tables
        state |= {"structure_": "table", "sample_shape_": (state["n_features_in_"],)}
        state["members_"] = _members(state)
    state["_schema"] = _schema_of_format_3(state)
    return state


class _PartsOfFormat3(Converter):
    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        name = thing.kind.title().replace("_", "") if thing.kind.islower() else thing.kind
        kind, fields = _RENAMED.get(name, name), self(dict(thing))
        if "view" in fields:  # format 1's word for a scaling
            fields |= {"representation": fields["view"], "scaling": fields["view"]}
        if kind == "Kernel":
            return _kernel(fields["family"], fields["sigma"])
        if kind in ("KernelExpansion", "LocalExpansion"):  # these held their own representation
            return Record("Term", fields | {"expansion": Record(kind, fields)})
        if kind == "Projection":
            fields["terms"] = fields["expansions"]
        return Record(kind, fields)


def _kernel(family: Any, sigma: float | None) -> Record:
    """One kind served for all kernels. Its family was a name, or the user's own function."""
    if callable(family):
        return Record("CallableKernel", {"function": family})
    return Record("RBF" if family == "rbf" else family.capitalize(), {"sigma": sigma})


def _members(state: State) -> dict[str, NDArray[Any]]:
    """`members_`, which format 1 did not have."""
    tried, terms = state["tuning_results_"], state["_predictor"]["projection"]["terms"]
    if len(terms) > 1:
        kept = np.argsort(-np.nan_to_num(tried["weight"]), kind="stable")[: len(terms)]
        columns = {name: tried[name][kept] for name in ("kernel", "sigma", "alpha", "weight")}
        return {"representation": tried["feature_scaling"][kept]} | columns
    # A lone member's ridge may have been given, and so never have been recorded as tried.
    member = {
        "representation": terms[0]["representation"]["name"],
        "kernel": "callable" if callable(state["kernel_"]) else state["kernel_"],
        "sigma": state["sigma_"] or np.nan,
        "alpha": state["alpha_"],
        "weight": 1.0,
        "block": "",
    }
    return {name: np.array([value]) for name, value in member.items()}


def _schema_of_format_3(state: State) -> Fields:
    """Formats 1 and 2 spread it over an estimator's attributes, from which this takes it."""
    is_plain = "_encoder" not in state
    encoder = _plain_encoder(state) if is_plain else state.pop("_encoder")
    # Format 1 kept the medians in the encoder. Format 2 had a part of their own, called the front.
    counts_features = not is_plain and "_front" not in state
    fills, start = encoder.get("fills"), state.pop("_first_reading", 0)
    medians = Record("Completion", {}) if fills is None else Record("Filling", {"fills": fills})
    listed = {"listed_names": encoder["names"], "listed_places": encoder["places"]}
    return {
        "encoding": encoder | listed,
        "options": encoder,
        "blocks": (_only_block(state, encoder, start),) if "structure_" in state else (),
        "completion": state.pop("_front", medians),
        "is_plain": is_plain,
        "counts_features": counts_features,
    }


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
