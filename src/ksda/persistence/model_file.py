"""Saving and loading models: a zip of JSON and arrays. docs/model-file.md gives the format."""

import hashlib
import io
import json
import os
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rich.filesize import decimal
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from ksda._utils.arrays import is_dask
from ksda._utils.atomic import replacing
from ksda._utils.validation import InputError
from ksda.estimators.classical.classifiers import (
    RDA,
    GaussianMixtureClassifier,
    SmoothNearestNeighbor,
)
from ksda.estimators.classical.projections import APAC, HLDA, LPP, NDA, SDA
from ksda.estimators.kernel import KDA, KNDA, KSDA
from ksda.estimators.older import upgraded_state
from ksda.inputs.dataset import Dataset
from ksda.inputs.guards import MOST_COLUMNS, parsing
from ksda.persistence import codec

FORMAT_VERSION = 3
MOST_MODEL_BYTES = 16 * 10**9
_MOST_JSON_BYTES = 256 * 10**6
# Our own files are not compressed, so this only limits files that were packed again.
_MOST_INFLATION = 20
_MANIFEST, _CHECKSUM = "model.json", "checksum.txt"
_ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        KSDA,
        KDA,
        KNDA,
        SDA,
        NDA,
        HLDA,
        APAC,
        LPP,
        RDA,
        GaussianMixtureClassifier,
        SmoothNearestNeighbor,
    )
}
_PRIVATE = {"_schema", "_predictor", "_projection", "_rule", "_n_features_out", "_row_weights"}
_PRIVATE |= {"_fallbacks", "_cohort"}  # the last is what the study found, if `ksda fit` saved it
_OUTPUT_CONFIG = "_sklearn_output_config"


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
    arrays: dict[int, tuple[int, NDArray[Any]]] = {}

    def encode(values: dict[str, Any]) -> dict[str, Any]:
        encoded = {}
        for name, value in values.items():
            try:
                encoded[name] = codec.encode(
                    None if is_dask(value) else value,
                    lambda array: arrays.setdefault(id(array), (len(arrays), array))[0],
                )
            except TypeError as error:
                raise ValueError(
                    f"A model file cannot hold {name}, which is or contains a {error}. "
                    "Use a built-in choice or a plain value, or pickle the model instead."
                ) from None
        return encoded

    parameters = model.get_params(deep=False)
    state = {name: value for name, value in vars(model).items() if name not in parameters}
    output = state.pop(_OUTPUT_CONFIG, {}).get("transform")
    for name in state:
        if not _is_state(name):
            raise ValueError(f"A model file cannot hold the attribute {name}. Save without it.")
    manifest = {
        "format": "ksda",
        "version": FORMAT_VERSION,
        "written_by": version("ksda"),
        "estimator": type(model).__name__,
        "output": output,
        "parameters": encode(parameters),
        "state": encode(state),
    }
    _write(
        Path(path), json.dumps(manifest, indent=1).encode(), [array for _, array in arrays.values()]
    )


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
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {manifest['version']}, from a newer ksda. This one "
                f"reads up to version {FORMAT_VERSION}. Upgrade ksda."
            )
        digest, arrays = hashlib.sha256(text), []
        for number in range(len(archive.namelist()) - 2):
            content = archive.read(f"arrays/{number}.npy")
            digest.update(content)
            arrays.append(_array(content))
        if digest.hexdigest().encode() != archive.read(_CHECKSUM):
            raise ValueError("it was altered after it was saved")
        return _build(manifest, arrays)


def _is_state(name: str) -> bool:
    return name in _PRIVATE or (name.endswith("_") and not name.startswith("_"))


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
    if dtype.kind not in codec.ARRAY_KINDS:
        raise ValueError("it holds an array of objects")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if is_fortran else "C").copy(order="K")


def _build(manifest: dict[str, Any], arrays: list[NDArray[Any]]) -> Any:
    parameters, state = (
        codec.decode({"dict": manifest[part]}, arrays.__getitem__, manifest["version"])
        for part in ("parameters", "state")
    )
    model: Any = _ESTIMATORS[manifest["estimator"]](**parameters)
    if not 0 < state["n_features_in_"] <= MOST_COLUMNS * 100:
        raise ValueError("its attributes are wrong")
    state = upgraded_state(state)
    schema = state["_schema"]
    if not all(map(_is_state, state)) or schema.n_columns != state["n_features_in_"]:
        raise ValueError("its attributes are wrong")
    vars(model).update(state)
    # A trial row shows that the parts fit together.
    row = Dataset(np.zeros((1, schema.n_features)), schema, pd.DataFrame(), is_prepared=True)
    (model.predict if is_classifier(model) else model.transform)(row)
    return model if manifest["output"] is None else model.set_output(transform=manifest["output"])
