"""The kinds of part that a document holds, and the way from a model's objects to those and back."""

import types
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda.core import calibration, kernel, linear, novelty, projection, rules
from ksda.core.modes import SharedCovariance
from ksda.core.predictor import Fallback, Predictor, PredictorWithRepeats, Repeats
from ksda.core.representations import curves, images, learned
from ksda.core.representations.base import OnBlock, OnColumns
from ksda.core.representations.scalings import ColumnRanks, LogShares, RowRanks, Scaling
from ksda.core.representations.shapelets import Shapelets
from ksda.core.solvers.base import KernelExpansion
from ksda.core.solvers.cells import LocalExpansion, Ridges, Tree
from ksda.core.spans import Spans
from ksda.estimators.classical.gaussians import Gaussian, GaussianRule
from ksda.persistence import Converter, Record
from ksda.persistence.columns import COLUMN_KINDS, restored, to_store
from ksda.persistence.retired import CentreNovelty

# Each kind's name, its dataclass and its fields. The names of kinds and fields are the format, and
# the classes are not. A field written `stored=attribute` has another name in its class.
KINDS: dict[str, tuple[type, str]] = COLUMN_KINDS | {
    # What answers
    "Predictor": (Predictor, "classes projection rule novelty"),
    "PredictorWithRepeats": (PredictorWithRepeats, "classes projection rule novelty repeats"),
    "Repeats": (Repeats, "keys labels concentration"),
    "Fallback": (Fallback, "blocks predictor held_out"),
    "SpanNovelty": (novelty.SpanNovelty, "scaling references reaches spans"),
    "Spans": (Spans, "rows labels projected scalings weights units held_out n_independent"),
    "Novelty": (CentreNovelty, "scaling references reaches centres centre_unit threshold=limit"),
    # Terms
    "Projection": (projection.Projection, "terms probes looks_between"),
    "LinearMap": (projection.LinearMap, "scaling mean matrix"),
    "Term": (projection.Term, "representation expansion"),
    "KernelExpansion": (KernelExpansion, "kernel centres coefficients intercept"),
    "Posteriors": (linear.Posteriors, "kernel centres directions offsets outputs"),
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
    if "columns" in sections:
        sections = sections | {"columns": to_store(sections["columns"])}
    if sections.get("rows") is not None:
        writer.refer_to(sections["rows"], _scaled_copies(sections))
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
            is_new = id(copy) not in self.converted
            if is_new and copy.nbytes <= self._room and _can_compute(copy, scaling, rows):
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


def _can_compute(copy: Floats, scaling: Scaling, rows: Floats) -> bool:
    if len(copy) != len(rows) or not _is_worth_computing(scaling):
        return False
    return np.array_equal(scaling(rows).astype(copy.dtype, copy=False), copy)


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
    if "columns" in sections:
        sections["columns"] = restored(sections["columns"])
    return sections


class _Reader(Converter):
    def __init__(self, rows: Any, stored_bytes: int | None) -> None:
        super().__init__()
        self._rows = rows
        self._is_trusted = stored_bytes is None
        self._room = MOST_MODEL_BYTES
        if stored_bytes is not None:
            self._room = min(self._room, _MOST_COMPUTED * stored_bytes)

    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        fields = self(dict(thing))
        if thing.kind == "Widened":
            return self._widened(**fields)
        if thing.kind == "ScaledRows":
            return self._scaled_rows(**fields)
        cls, names = KINDS[thing.kind][0], attributes_of(thing.kind)
        if not self._is_trusted and not all(
            field in names and _fits(value, _types_of(cls)[names[field]])
            for field, value in fields.items()
        ):
            raise ValueError(f"its {thing.kind} has the wrong fields")
        return cls(**{names[field]: value for field, value in fields.items()})

    def _widened(self, values: NDArray[Any], dtype: str) -> NDArray[Any]:
        self._reserve(values.size, dtype)
        return values.astype(dtype)

    def _scaled_rows(self, scaling: Scaling, dtype: str) -> Floats:
        self._reserve(len(self._rows) * scaling(self._rows[:1]).size, dtype)
        return scaling(self._rows).astype(dtype, copy=False)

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
