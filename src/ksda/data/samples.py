"""Samples that are not yet rows of one length: spectra, recordings, sounds and images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ksda._utils.arrays import Floats
from ksda.data.axes import check_coverage, check_unit, interpolated
from ksda.data.photo import Photo, usual_picture

# An array of objects. Each is a `Trace`, a `Photo`, or an array of any size. In one of
# several blocks, None stands for a sample that the block lacks.
Samples = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Trace:
    """`values` is channels × readings, with NaN in any gap. NumPy takes a trace as that array.

    A spectrum has one channel, and an `axis` that rises or falls strictly. A recording's `axis`
    holds its rising times, if the file gave any. A sound has a `rate` instead, in hertz.
    """

    values: Floats
    kind: Literal["spectrum", "recording", "sound"] = "recording"
    axis: Floats | None = None
    unit: str = ""  # of the axis, such as "cm-1", "nm" or "s". Empty if the file does not say.
    rate: float | None = None
    channels: tuple[str, ...] = ()  # their names, if the file gave any
    name: str = ""  # its file or its ID, for messages
    quantity: str = ""  # such as "absorbance" or "transmittance", if a spectrum's file says

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)


class Recorded(np.ndarray):
    """An array whose rows are known to be recordings. `ksda.read` gives one if they are all alike.

    It is an ordinary array to other libraries, but spares `fit` from finding out what a row is.
    """


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Rows of numbers that Dask holds, with the names of their columns if they came as a frame."""

    array: Any
    names: Sequence[str] = ()


class NamedSparse(sparse.csr_array):  # type: ignore[type-arg]
    """A sparse matrix whose columns have names, as the genes of an .h5ad file do.

    pandas would hold each column apart, so that with 20,000 of them every step took a second.
    """

    names: list[str]

    @classmethod
    def of(cls, matrix: Any, names: list[str]) -> Self:
        named = cls(matrix)
        named.names = names
        return named

    def __getitem__(self, rows: Any) -> Any:
        return self.of(self.array[rows], self.names)

    @property
    def array(self) -> Any:
        return sparse.csr_array(self)

    def as_frame(self) -> pd.DataFrame:
        frame: pd.DataFrame = pd.DataFrame.sparse.from_spmatrix(self.array)  # type: ignore[attr-defined]
        if frame.dtypes.iloc[0].fill_value != 0:  # pandas 3.0 takes what is not stored for a gap
            stored = (column.array for _, column in frame.items())
            own = (pd.arrays.SparseArray(c.sp_values, c.sp_index, fill_value=0) for c in stored)
            frame = pd.DataFrame(dict(enumerate(own)), copy=False)
        frame.columns = pd.Index(self.names, dtype=object)
        frame.attrs["keep"] = True  # no gene is to be taken for an ID
        return frame


def as_samples(X: Any) -> Samples | None:
    """X as samples, or None if it is a matrix, or a list that NumPy can stack into an array."""
    if isinstance(X, Recorded) and X.ndim > 1:
        return in_array(list(np.asarray(X)))
    is_of_objects = isinstance(X, np.ndarray | pd.Series) and X.dtype == object and X.ndim == 1
    if not (is_of_objects or isinstance(X, list | tuple)) or not len(X):
        return None
    items = list(X)
    are_from_files = any(isinstance(item, Trace | Photo) for item in items[:100])
    try:
        shapes = set() if are_from_files else {np.shape(item) for item in items if item is not None}
    except ValueError:
        raise ValueError("The channels of a recording in X must all have one length.") from None
    if () in shapes or not (shapes or are_from_files) or (len(shapes) == 1 and not is_of_objects):
        return None
    return in_array(items)


def in_array(items: Sequence[Any]) -> Samples:
    """Unlike a list, this can be indexed by an array of rows, as cross-validation does."""
    return np.fromiter(items, object, len(items))


def name_of(sample: Any, place: int) -> str:
    """For messages."""
    return getattr(sample, "name", "") or f"Sample {place} of X, counting from 0,"


def are_samples(block: Any) -> bool:
    return isinstance(block, np.ndarray) and block.dtype == object


def kind_of(samples: Samples) -> str:
    """One of "spectrum", "recording", "sound" and "image"."""
    if isinstance(samples[0], Trace):
        return samples[0].kind
    is_image = isinstance(samples[0], Photo) or any(np.ndim(sample) > 2 for sample in samples)
    return "image" if is_image else "recording"


def on_axis(spectra: Iterable[Trace], axis: Floats, unit: str) -> Floats:
    """Spectra × the readings of the axis. A spectrum that does not cover it is refused."""
    rows = []
    for each in spectra:
        assert each.axis is not None
        check_unit(each.name, each.unit, unit, "the model's axis is")
        if np.array_equal(each.axis, axis):
            rows.append(each.values)
        else:
            check_coverage(each.name, each.axis, axis)
            rows.append(interpolated(each.values, each.axis, axis))
    return np.vstack(rows)


def as_one_array(samples: Samples) -> Any:
    """The samples stacked, if an array can say all that they do.

    Otherwise they stay as they are.
    """
    if not all(isinstance(sample, Trace | Photo) for sample in samples):
        return samples
    if len({sample.shape for sample in samples}) > 1:
        return samples
    if isinstance(samples[0], Photo):
        picture = usual_picture([samples[0].shape])
        if picture != samples[0].shape:  # they would be shrunk
            return samples
        pixels = np.array([photo.pixels(picture) for photo in samples]).reshape(-1, *picture)
        # Files of real or signed numbers may need a scale that an array of images cannot have.
        return pixels if 0 <= pixels.min() <= pixels.max() <= 1 else samples
    if any(each.rate or each.channels or each.axis is not None for each in samples):
        return samples
    stack = np.array([each.values for each in samples])
    return (stack[:, 0] if stack.shape[1] == 1 else stack).view(Recorded)
