"""The kinds of part that a document holds, and the way from a model's objects to those and back."""

import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import PurePath
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda._utils.guards import MOST_COLUMNS
from ksda.core import calibration, kernel, novelty, projection, rules
from ksda.core.modes import SharedCovariance
from ksda.core.predictor import Fallback, Predictor, PredictorWithRepeats, Repeats
from ksda.core.representations import curves, images, learned
from ksda.core.representations.base import Block, OnBlock, OnColumns
from ksda.core.representations.scalings import ColumnRanks, LogShares, RowRanks, Scaling
from ksda.core.representations.shapelets import Shapelets
from ksda.core.solvers.base import KernelExpansion
from ksda.core.solvers.cells import LocalExpansion, Ridges, Tree
from ksda.core.solvers.means import Posteriors
from ksda.core.spans import Spans
from ksda.data.schema import Part, Schema
from ksda.data.steps import completions, normalizing, pictures, recordings
from ksda.data.steps.encoding import Encoding
from ksda.data.table import Role
from ksda.estimators.classical.gaussians import Gaussian, GaussianRule
from ksda.io.layout import Layout
from ksda.persistence import Converter, Record, retired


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


_ENCODING = """width readings names has_names categories coded left_out units ranges below_limit
    reads_codes is_strict"""
_PICTURES = "picture network flat_shape levels"
_NETWORK = "asked name revision n_whole n_features signature side colours n_leading"
_RECORDINGS = "timing shape span usual_length levels n_stretched frame floor start lengths"
_FILLING = "fills flagged coded shares bridgings"
_COORDINATES = "weights are_counts values columns starts axes is_sample"
_LAYOUT = """sheet encoding delimiter decimal header first_index kind quantity transpose columns
    long metadata join_on target groups batch weights id ignore keep categorical covariates missing
    below_limit absent classes drop_class exact_labels positive given peaks"""

# Each kind's name, its dataclass and its fields. The names of kinds and fields are the format, and
# the classes are not. A field written `stored=attribute` has another name in its class.
KINDS: dict[str, tuple[type, str]] = {
    # Columns and steps
    "Schema": (Schema, "parts completion blocks layouts worst"),
    "Part": (Part, "encoding steps"),
    "Encoding": (Encoding, _ENCODING),
    "Block": (Block, "structure start shape axis unit channels name others is_optional"),
    "Pictures": (pictures.Pictures, _PICTURES),
    "Network": (pictures.Network, _NETWORK),
    "Recordings": (recordings.Recordings, _RECORDINGS),
    "Timing": (recordings.Timing, "n_channels channels step unit is_sound"),
    "Normalizing": (normalizing.Normalizing, "method width floor"),
    "Completion": (completions.Completion, ""),
    "Filling": (completions.Filling, _FILLING),
    "Bridging": (completions.Bridging, "start medians spreads"),
    "SparseCoordinates": (completions.SparseCoordinates, _COORDINATES),
    "TrainingFile": (TrainingFile, "layout columns"),
    "Layout": (Layout, _LAYOUT),
    # What answers
    "Predictor": (Predictor, "classes projection rule novelty"),
    "PredictorWithRepeats": (PredictorWithRepeats, "classes projection rule novelty repeats"),
    "Repeats": (Repeats, "keys labels concentration"),
    "Fallback": (Fallback, "blocks predictor held_out"),
    "SpanNovelty": (novelty.SpanNovelty, "scaling references reaches spans kinship"),
    "Spans": (Spans, "rows labels projected scalings weights units held_out n_independent"),
    # Terms
    "Projection": (projection.Projection, "terms probes looks_between"),
    "LinearMap": (projection.LinearMap, "scaling mean matrix"),
    "Term": (projection.Term, "representation expansion"),
    "KernelExpansion": (KernelExpansion, "kernel centres coefficients intercept"),
    "Posteriors": (Posteriors, "kernel centres directions offsets outputs"),
    "LocalExpansion": (LocalExpansion, "kernel centres trees"),
    "Ridges": (Ridges, "tree factors coefficients intercepts"),
    "Tree": (Tree, "rows normals offsets"),
    # Kernels
    "RBF": (kernel.RBF, "sigma"),
    "Exponential": (kernel.Exponential, "sigma"),
    "Laplacian": (kernel.Laplacian, "sigma"),
    "Hamming": (kernel.Hamming, "sigma"),
    "Linear": (kernel.Linear, ""),
    "Precomputed": (kernel.Precomputed, ""),
    "CallableKernel": (kernel.CallableKernel, "function"),
    # Representations
    "Scaling": (Scaling, "name centre scale knee source"),
    "OnColumns": (OnColumns, "source columns"),
    "OnBlock": (OnBlock, "source start stop centres scales"),
    "SideBySide": (learned.SideBySide, "parts"),
    "ColumnRanks": (ColumnRanks, "knots"),
    "RowRanks": (RowRanks, "varies"),
    "LogShares": (LogShares, "floor"),
    "SharedCovariance": (SharedCovariance, "source components spreads axes"),
    "ForestLeaves": (learned.ForestLeaves, "roots columns thresholds lower"),
    "Derivative": (curves.Derivative, "levels units order window"),
    "Convolutions": (curves.Convolutions, "levels units dilations mixes thresholds"),
    "IntervalQuantiles": (curves.IntervalQuantiles, "levels units depth"),
    "Shapelets": (Shapelets, "levels units order dilations treatments mixes shapes radii"),
    "GradientDirections": (images.GradientDirections, "height width grid"),
    # Rules
    "CalibratedClassifier": (
        calibration.CalibratedClassifier,
        "evidence sharpness offsets priors score_map score_weight",
    ),
    "Evidence": (calibration.Evidence, "directions thresholds first_subclasses"),
    "NearestPrototype": (rules.NearestPrototype, "prototypes labels"),
    "OneVsOne": (rules.OneVsOne, "n_classes rules"),
    "Hyperplane": (rules.Hyperplane, "normal offset"),
    "BoundaryHyperplanes": (rules.BoundaryHyperplanes, "origin normals offsets weights"),
    "GaussianRule": (GaussianRule, "basis components priors"),
    "Gaussian": (Gaussian, "label mean whitener outside_precision log_scale"),
    "ExternalClassifier": (rules.ExternalClassifier, "estimator"),
    # Only in the models of earlier formats
    "Novelty": (
        retired.CentreNovelty,
        "scaling references reaches centres centre_unit threshold=limit",
    ),
    "IndicatorEncoding": (retired.IndicatorEncoding, f"{_ENCODING} of_tables"),
    "PixelRows": (retired.PixelRows, _PICTURES),
    "ReorderedFilling": (retired.ReorderedFilling, f"{_FILLING} order"),
}

MOST_MODEL_BYTES = 16 * 10**9
# A small file must not be able to fill the memory. So the arrays that loading computes take at
# most this many times the room of those that are stored. The writer stores any more in full.
_MOST_COMPUTED = 500
_FEW_VALUES = 256  # too few to be worth storing in a narrower type
_WIDE_TYPES = ("float64", "float32", "int64")


def attributes_of(kind: str) -> dict[str, str]:
    """By each field of the kind, the attribute of its class that holds it."""
    pairs = (field.partition("=") for field in KINDS[kind][1].split())
    return {stored: attribute or stored for stored, _, attribute in pairs}


# --- Writing ---


def described(sections: dict[str, Any]) -> dict[str, Any]:
    """A model's sections as a document. A thing of no known kind is left as it is."""
    writer = _Writer()
    if schema := sections.get("columns"):
        layouts = schema.layouts.items()
        files = {name: TrainingFile.of(own, schema.parts[name].encoding) for name, own in layouts}
        sections = sections | {"columns": replace(schema, layouts=files)}
    if sections.get("rows") is not None:
        copies = (pair for pair in _scaled_copies(sections) if _is_worth_computing(pair[0]))
        writer.refer_to(sections["rows"], copies)
    return dict(writer(sections))


class _Writer(Converter):
    def __init__(self) -> None:
        super().__init__()
        self._kinds = {cls: kind for kind, (cls, _) in KINDS.items()}
        self._room = MOST_MODEL_BYTES  # for the arrays that the reader is to compute

    def convert(self, thing: Any) -> Any:
        if kind := self._kinds.get(type(thing)):
            fields = {field: getattr(thing, name) for field, name in attributes_of(kind).items()}
            return Record(kind, self(fields))
        values = _narrowed(thing) if isinstance(thing, np.ndarray) else None
        if values is None or thing.nbytes > self._room:
            return thing
        self._room -= thing.nbytes
        return Record("Widened", {"values": values, "dtype": thing.dtype.name})

    def refer_to(self, rows: Floats, copies: Iterable[tuple[Scaling, Floats]]) -> None:
        """Have each scaled copy of the training rows written as the way to compute it.

        Every member and every novelty score holds such a copy, so they are most of a model. Each is
        computed here as the reader will compute it, and is left out only if no bit differs.
        """
        self.converted[id(rows)] = rows
        self._room = min(self._room, _MOST_COMPUTED * rows.nbytes)
        for scaling, copy in copies:
            if id(copy) in self.converted or len(copy) != len(rows) or copy.nbytes > self._room:
                continue
            if np.array_equal(scaling(rows).astype(copy.dtype, copy=False), copy):
                self._room -= copy.nbytes
                fields = {"scaling": self(scaling), "dtype": copy.dtype.name}
                self.converted[id(copy)] = Record("ScaledRows", fields)


def _scaled_copies(sections: dict[str, Any]) -> Iterator[tuple[Scaling, Floats]]:
    if "novelty" in sections:  # a model of one class has nothing else
        yield sections["novelty"].scaling, sections["novelty"].references
        return
    for predictor in (sections["predictor"], *(each.predictor for each in sections["fallbacks"])):
        for term in predictor.projection.terms:
            yield term.representation, term.expansion.centres
        if predictor.novelty is not None:
            yield predictor.novelty.scaling, predictor.novelty.references


def _is_worth_computing(scaling: Scaling) -> bool:
    """Whether it changes columns one for one, or describes a curve.

    A curve's features take many times the room of its readings. Those of a picture or a forest do
    not, so they would only make loading slow.
    """
    source = scaling.source and scaling.source.unwrapped()[0]
    source = source.source if isinstance(source, OnBlock) else source
    return source is None or source.is_aligned or isinstance(source, curves.CurveRepresentation)


def _narrowed(array: NDArray[Any]) -> NDArray[Any] | None:
    """Small whole numbers, such as a forest's leaves, in the narrowest type that holds them."""
    if array.dtype.name not in _WIDE_TYPES or array.size < _FEW_VALUES:
        return None
    for narrow_type in (np.int8, np.int16):
        # A value that does not fit fails the comparison. Most arrays show that in their first few.
        with np.errstate(invalid="ignore"):
            parts = (array.flat[:_FEW_VALUES], array)
            if all(np.array_equal(part.astype(narrow_type), part) for part in parts):
                return array.astype(narrow_type)
    return None


# --- Reading ---


def built(document: dict[str, Any], stored_bytes: int | None = None) -> dict[str, Any]:
    """A document's sections as objects.

    `stored_bytes` is the size of the file's arrays. A pickle has none, and needs no checks: whoever
    opens it has already trusted it to run code.
    """
    sections = dict(_Reader(document.get("rows"), stored_bytes)(document))
    if schema := sections.get("columns"):
        check_width(schema.n_columns)
        files = schema.layouts.items()
        layouts = {name: own.with_roles(schema.parts[name].encoding) for name, own in files}
        sections["columns"] = replace(schema, layouts=layouts)
    return sections


def check_width(width: int) -> None:
    """A damaged file must not fill the memory with the names of columns."""
    if not 0 < width <= 100 * MOST_COLUMNS:
        raise ValueError("its attributes are wrong")


class _Reader(Converter):
    def __init__(self, rows: Any, stored_bytes: int | None) -> None:
        super().__init__()
        self._rows = rows
        self._is_trusted = stored_bytes is None
        self._room = MOST_MODEL_BYTES  # for the arrays that it computes
        if stored_bytes is not None:
            self._room = min(self._room, _MOST_COMPUTED * stored_bytes)

    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        fields = self(dict(thing))
        if thing.kind == "Widened":
            self._reserve(fields["values"].size, fields["dtype"])
            return fields["values"].astype(fields["dtype"])
        if thing.kind == "ScaledRows":
            rows, scaling = self._rows, fields["scaling"]
            self._reserve(len(rows) * scaling(rows[:1]).size, fields["dtype"])
            return scaling(rows).astype(fields["dtype"], copy=False)
        cls, names = KINDS[thing.kind][0], attributes_of(thing.kind)
        if not self._is_trusted and not all(
            field in names and _fits(value, _types_of(cls)[names[field]])
            for field, value in fields.items()
        ):
            raise ValueError(f"its {thing.kind} has the wrong fields")
        return cls(**{names[field]: value for field, value in fields.items()})

    def _reserve(self, n_values: int, dtype: str) -> None:
        if dtype not in _WIDE_TYPES:
            raise ValueError("it holds an array of an unknown type")
        self._room -= n_values * np.dtype(dtype).itemsize
        if self._room < 0:
            raise ValueError("it would take too much memory")


_types_of = cache(get_type_hints)


def _fits(value: Any, hint: Any) -> bool:
    """Whether a value, which may come from a damaged file, has the type that its field declares."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (types.UnionType, Union):
        return any(_fits(value, option) for option in arguments)
    if origin in (list, tuple):
        return isinstance(value, origin) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    if hint is Any:
        return True
    if hint is float:
        return isinstance(value, int | float)
    # NDArray is a plain alias in some NumPy versions, and a `type` statement in others.
    kind = origin or hint
    return isinstance(value, kind if isinstance(kind, type) else np.ndarray)
