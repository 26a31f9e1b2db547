"""Where a document is kept: in a model file, which is a zip of JSON and arrays, or in a pickle."""

import hashlib
import io
import json
import math
import os
import zipfile
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ksda._utils.atomic import replacing
from ksda._utils.guards import InputError, parsing
from ksda.data.prepared import Prepared
from ksda.estimators.base import split_state, state_of
from ksda.estimators.classical import classifiers
from ksda.estimators.classical.projections import APAC, HLDA, LPP, NDA, SDA
from ksda.estimators.kernel import KDA, KNDA, KSDA
from ksda.estimators.one_class import OneClassKDA
from ksda.persistence import FORMAT_VERSION, Record, is_plain
from ksda.persistence.document import MOST_MODEL_BYTES, built, described
from ksda.persistence.migrations import State, document_from, document_from_pickle

_MOST_JSON_BYTES = 256 * 10**6
# Our own files are not compressed, so this only limits files that were packed again.
_MOST_INFLATION = 20
_MANIFEST, _CHECKSUM = "model.json", "checksum.txt"
_PROJECTING = (KSDA, KDA, KNDA, SDA, NDA, HLDA, APAC, LPP)
_DENSITIES = (classifiers.RDA, classifiers.GaussianMixtureClassifier)
_CLASSIFYING = (*_DENSITIES, classifiers.SmoothNearestNeighbor)
_ESTIMATORS = {kind.__name__: kind for kind in (*_PROJECTING, *_CLASSIFYING, OneClassKDA)}
_OUTPUT_CONFIG = "_sklearn_output_config"
_ARRAY_KINDS = "biufUSMm"


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted ksda estimator to a file. Any earlier file stays whole until this one is.

    Parameters
    ----------
    model : estimator
        One of ksda's own. A kernel model's file contains training rows, so only its owner
        is allowed to read the file.
    path : str or path

    Returns
    -------
    None

    Raises
    ------
    ValueError
        If the format cannot hold a part, such as your own kernel function or classifier.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ksda.save(ksda.KSDA().fit(X, y), "iris.ksda")
    """
    if type(model) not in _ESTIMATORS.values():
        raise ValueError(f"Only ksda's own estimators can be saved, not a {type(model).__name__}.")
    check_is_fitted(model)
    parameters = model.get_params(deep=False)
    sections, rest = split_state({n: v for n, v in vars(model).items() if n not in parameters})
    output = rest.pop(_OUTPUT_CONFIG, {}).get("transform")
    if rest:
        raise ValueError(f"A model file cannot hold the attribute {min(rest)}. Save without it.")
    encoder = _Encoder(takes_objects=False)
    manifest = {
        "format": "ksda",
        "version": FORMAT_VERSION,
        "written_by": version("ksda"),
        "estimator": type(model).__name__,
        "output": output,
        "parameters": encoder.entries(_on_processor(parameters)),
        "model": encoder.entries(described(sections)),
    }
    _write(Path(path), json.dumps(manifest).encode(), encoder.stored)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `ksda fit` wrote. Loading never runs code from the file.

    Parameters
    ----------
    path : str or path
        A file from this release or any earlier one.

    Returns
    -------
    estimator
        Fitted, and giving the same answers as when it was saved.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ksda.save(ksda.KSDA().fit(X, y), "iris.ksda")
    >>> ksda.load("iris.ksda").predict(X[:2]).tolist()
    [0, 0]
    """
    path = Path(path)
    with parsing(path, "a ksda model"), zipfile.ZipFile(path) as archive:
        _check_sizes(path, archive)
        text = archive.read(_MANIFEST)
        manifest = json.loads(text)
        if manifest["format"] != "ksda" or manifest["version"] < 1:
            raise ValueError("it is of another format")
        _check_version(manifest["version"], str(path))
        digest, arrays = hashlib.sha256(text), []
        for number in range(len(archive.namelist()) - 2):
            content = archive.read(f"arrays/{number}.npy")
            digest.update(content)
            arrays.append(_array(content))
        if digest.hexdigest().encode() != archive.read(_CHECKSUM):
            raise ValueError("it was altered after it was saved")
        return _build(manifest, arrays)


def _build(manifest: dict[str, Any], arrays: list[NDArray[Any]]) -> Any:
    decoder = _Decoder(arrays)
    model: Any = _ESTIMATORS[manifest["estimator"]](**decoder.entries(manifest["parameters"]))
    if manifest["version"] > 3:
        document = decoder.entries(manifest["model"])
    else:
        document, rest = document_from(decoder.entries(manifest["state"]), manifest["version"])
        if rest:
            raise ValueError("its attributes are wrong")
    sections = built(document, stored_bytes=sum(array.nbytes for array in arrays))
    vars(model).update(state_of(sections))
    # A trial row shows that the parts fit together.
    schema = sections["columns"]
    if schema.n_columns != model.n_features_in_:
        raise ValueError("its attributes are wrong")
    row = Prepared.of(schema, np.zeros((1, schema.n_features)))
    (model.transform if manifest["estimator"] == "LPP" else model.predict)(row)
    return model if manifest["output"] is None else model.set_output(transform=manifest["output"])


def _check_version(found: int, source: str) -> None:
    if found > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {found}, from a newer ksda. This one reads up to "
            f"version {FORMAT_VERSION}. Upgrade ksda."
        )


# --- Pickles ---


def packed(state: State) -> State:
    """What a fitted estimator pickles: its attributes, with a document for those of the fit."""
    sections, rest = split_state(state)
    encoder = _Encoder(takes_objects=True)
    model = encoder.entries(described(sections))
    document = {"version": FORMAT_VERSION, "model": model, "stored": encoder.stored}
    return _on_processor(rest) | {"_document": document}


def _on_processor(parameters: State) -> State:
    """A stored model must open on any machine, with or without a card."""
    return parameters | {"device": "cpu"} if "device" in parameters else parameters


def unpacked(state: State) -> State:
    """A fitted estimator's attributes, from what a pickle of any format holds."""
    if "_document" in state:
        rest = dict(state)
        kept = rest.pop("_document")
        _check_version(kept["version"], "The pickle")
        document = _Decoder(kept["stored"]).entries(kept["model"])
    else:
        document, rest = document_from_pickle(state)
    return rest | state_of(built(document))


# --- A document as JSON and a list of arrays ---


class _Encoder:
    """Anything but null, a Boolean, a number, a string or a list becomes {kind: contents}.

    Arrays are collected in `stored`. So is what no document can hold, if it `takes_objects`.
    """

    def __init__(self, *, takes_objects: bool) -> None:
        self.stored: list[Any] = []
        self._numbers: dict[object, int] = {}
        self._takes_objects = takes_objects

    def entries(self, values: dict[str, Any]) -> dict[str, Any]:
        encoded = {}
        for name, value in values.items():
            try:
                encoded[name] = self._encoded(value)
            except TypeError as error:
                raise ValueError(
                    f"A model file cannot hold {name}, which is or contains a {error}. "
                    "Use a built-in choice or a plain value, or pickle the model instead."
                ) from None
        return encoded

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if is_plain(value):
            return value
        if isinstance(value, Record):
            return {value.kind: {field: self._encoded(item) for field, item in value.items()}}
        if type(value) is list:
            return [self._encoded(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self._encoded(list(value))}
        if type(value) is dict and all(isinstance(key, str) for key in value):
            return {"dict": self.entries(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
            return {"array": self._number(value)}
        if self._takes_objects:
            return {"object": self._number(value)}
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
            return {"objects": self._encoded(value.tolist())}
        if isinstance(value, PurePath):
            return str(value)
        raise TypeError(type(value).__name__)

    def _number(self, value: Any) -> int:
        """Its place in `stored`. Equal matrices, such as each fallback's probes, get one place.

        Equal vectors do not, since scalings that share a centre are taken to share a source too.
        """
        key: object = id(value)
        if type(value) is np.ndarray and value.dtype.kind in "if" and value.ndim == 2:
            digest = hashlib.sha256(np.ascontiguousarray(value).data).digest()
            key = (value.dtype, value.shape, value.strides, digest)
        if key not in self._numbers:
            self._numbers[key] = len(self.stored)
            self.stored.append(value)
        return self._numbers[key]


class _Decoder:
    """The way back, for every format. It runs no code, and makes nothing but plain values."""

    def __init__(self, stored: list[Any]) -> None:
        self._stored = stored
        # JSON repeats a part wherever it is used. Made one again, it is also computed only once.
        self._parts: dict[str, Record] = {}

    def entries(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self._decoded(value) for name, value in values.items()}

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decoded(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, contents),) = value.items()
        if kind == "float":
            return float(contents)
        if kind in ("array", "object"):
            return self._stored[contents]
        if kind == "tuple":
            return tuple(self._decoded(contents))
        if kind == "objects":
            return np.fromiter(self._decoded(contents), dtype=object)
        if kind == "dict":
            return self.entries(contents)
        if (text := repr(value)) not in self._parts:
            self._parts[text] = Record(kind, self.entries(contents))
        return self._parts[text]


# --- The zip ---


def _write(path: Path, manifest: bytes, arrays: list[NDArray[Any]]) -> None:
    size = len(manifest) + sum(array.nbytes + 128 for array in arrays)
    if size > MOST_MODEL_BYTES or len(manifest) > _MOST_JSON_BYTES:
        raise ValueError(f"The model takes {decimal(size)}, too much for a model file.")
    digest = hashlib.sha256(manifest)
    with replacing(path, is_private=True) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        for number, array in enumerate(arrays):
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
            digest.update(buffer.getbuffer())
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}.npy"), buffer.getbuffer())
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), digest.hexdigest())


def _check_sizes(path: Path, archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    limit = min(MOST_MODEL_BYTES, _MOST_INFLATION * path.stat().st_size + 10**7)
    if size > limit or archive.getinfo(_MANIFEST).file_size > _MOST_JSON_BYTES:
        raise InputError(f"{path} would unpack to {decimal(size)}, too much for a model file.")
    # Only these two methods are unpacked within the size that a member declares.
    if any(member.compress_type not in (0, zipfile.ZIP_DEFLATED) for member in archive.infolist()):
        raise ValueError("it is compressed in an unusual way")


def _array(content: bytes) -> NDArray[Any]:
    """The header's shape is checked against the bytes before anything is allocated."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError("it holds an array of objects")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if is_fortran else "C").copy(order="K")
