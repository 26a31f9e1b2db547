"""A data set, and how the arguments of `fit` or `assess` become one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.design import Design
from ksda.data.names import match_names, may_name_samples
from ksda.data.notes import Note, listed
from ksda.data.samples import LazyRows, NamedSparse, Samples, are_samples, as_one_array, as_samples
from ksda.data.steps import Wishes
from ksda.data.steps.encoding import checked_array
from ksda.data.table import FEATURES, Role, Table, judged

SOLE = ""  # the name of a block that came alone, and not in a dictionary
COVARIATES = "covariates"  # the name of their block
# A row's ridge is divided by its weight. A weight under this share of the mean is raised to it,
# because so large a ridge would ruin the precision of the factorisation.
_LIGHTEST = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Samples, with their labels and their origin. `ksda.read` returns one.

    Attributes
    ----------
    X : DataFrame, array, sparse matrix or dictionary
        The measurements, in a form that `fit`, `predict` and `assess` take. A table with names or
        categories is a frame, and so are spectra, whose names are their axis. Other arrays and
        images keep their shape, and gaps are NaN. Recordings of unequal length, sounds and
        photographs are an array with an object for each, which `numpy.asarray` turns into its
        values. Several blocks are a dictionary of those.
    y, groups, batch, weights : array of shape (n_rows,), or None
        Each sample's label, its subject, its batch, and how much it counts. Labels are integers if
        they all are, and otherwise text. Subjects and batches are those that were asked for, or
        else any that the file shows. Without subjects, `groups` holds any batches.
    ids : array of shape (n_rows,), or None
        Each sample's ID, as text.
    sheet : DataFrame
        What else is known of each sample, as text: the columns that were left out as IDs or dates,
        those of the sample sheet, and a sample's file and folder. None of these is a feature.

    Examples
    --------
    >>> import ksda, pathlib
    >>> _ = pathlib.Path("rows.csv").write_text("id,mass,kind\\nS1,1.5,a\\nS2,2.5,b\\nS3,1.4,a")
    >>> data = ksda.read("rows.csv")
    >>> data.ids.tolist(), data.X.shape
    (['S1', 'S2', 'S3'], (3, 1))
    """

    # By name: a `Table` with its roles, an array, a sparse matrix, `Samples` or `LazyRows`.
    blocks: dict[str, Any]
    origin: pd.DataFrame  # the columns that are no features. Its index is each row's place in X.
    y: Any = None
    weights: Floats | None = None
    design: Design = field(default_factory=Design)
    # The origin's columns that name the samples, the likeliest first.
    id_names: tuple[str, ...] = ()
    target: str | None = None  # the name of the labels' column
    notes: list[Note] = field(default_factory=list)
    # By block, the `Layout` of the file that it came from. A model stores them for the next files.
    layouts: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Dataset of {self.n_rows:,} rows>"

    @property
    def n_rows(self) -> int:
        return len(self.origin)

    @cached_property
    def X(self) -> Any:
        given = {name: _for_caller(block) for name, block in self.blocks.items()}
        return given.get(SOLE, given)

    @property
    def groups(self) -> Any:
        return self.design.subjects

    @property
    def batch(self) -> Any:
        return self.design.batches

    @property
    def ids(self) -> NDArray[Any] | None:
        return cells.texts(self.origin[self.id_names[0]]) if self.id_names else None

    @property
    def sheet(self) -> pd.DataFrame:
        texts = {name: cells.texts(column) for name, column in self.origin.items()}
        return pd.DataFrame(texts, range(self.n_rows), dtype=object)

    @property
    def tables(self) -> dict[str, Table]:
        return {name: block for name, block in self.blocks.items() if isinstance(block, Table)}

    @property
    def left_out(self) -> dict[str, Role]:
        """By column, the reason that it is no feature."""
        return {n: role for table in self.tables.values() for n, role in table.left_out.items()}

    @cached_property
    def classes(self) -> NDArray[Any]:
        classes = validation.encode("y", self.y)[0]
        validation.check_label_type(classes)
        return classes

    @cached_property
    def labels(self) -> Indices:
        """Each row's place among the classes. Without labels, all rows are in one."""
        if self.y is None:
            return np.zeros(self.n_rows, np.intp)
        return np.asarray(np.searchsorted(self.classes, self.y))

    def fair_weights(self) -> Floats:
        """The caller's weights, times those that give every batch one mix of the classes."""
        return self.design.weights(self.labels) * (1 if self.weights is None else self.weights)

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            blocks={name: rows_of(block, rows) for name, block in self.blocks.items()},
            origin=self.origin.iloc[rows],
            y=None if self.y is None else self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            design=self.design.take(rows),
        )

    def redesigned(self, *notes: Note, **changes: Any) -> Self:
        """With these changes to its design, and the notes that tell of them."""
        return replace(self, design=replace(self.design, **changes), notes=[*self.notes, *notes])

    def has_note(self, kind: str) -> bool:
        return any(note.kind == kind for note in self.notes)

    def weighted(self) -> Self:
        """With weights whose mean is 1, and without the rows of weight 0."""
        kept, weights = weighted_rows(self.weights, self.n_rows)
        return replace(self if kept is None else self.take(kept), weights=weights)

    def with_roles(self, roles: Mapping[str, Role]) -> Self:
        """With these columns of its tables taken from the features, and put in the origin."""
        blocks, origin = dict(self.blocks), self.origin
        for block, table in self.tables.items():
            own = {name: role for name, role in roles.items() if name in table.frame}
            blocks[block] = table.with_roles(own)
            origin = origin.assign(**{name: table.frame[name].to_numpy() for name in own})
        return replace(self, blocks=blocks, origin=origin)

    def with_covariates(self, names: Sequence[str], sole_name: str) -> Self:
        """With these columns of the origin as a further block. A sole block then gets a name."""
        if not names:
            return self
        if COVARIATES in self.blocks:
            raise ValueError(f"X has a block named {COVARIATES!r} already. Rename it.")
        found = match_names(names, map(str, self.origin), "The sheet")
        if len(found) < len(set(names)):
            raise InputError(
                f"The covariates {listed(names)} must be columns of the data, or of its sample "
                f"sheet. The sheet has {listed(list(map(str, self.origin))) or 'no columns'}; see "
                "--metadata.",
                covariates=self.origin,
            )
        columns = {name: _as_plain_numbers(self.origin[name]) for name in found.values()}
        table = Table(pd.DataFrame(columns), name="The covariates", kept=set(columns))
        blocks = {name or sole_name: block for name, block in self.blocks.items()}
        return replace(
            self,
            blocks=blocks | {COVARIATES: judged(table, None)},
            origin=self.origin.drop(columns=table.names),
            layouts={name or sole_name: layout for name, layout in self.layouts.items()},
        )


def _as_plain_numbers(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A sample sheet holds text, but its ages and scores are numbers however few they are."""
    read = cells.numbers(column, None)
    has_words = (read.wrong | read.unsure | read.below | read.above).any()
    return column if has_words or not len(read.measured) else pd.Series(read.values, column.index)


def _for_caller(block: Any) -> Any:
    if isinstance(block, Table):
        return block.for_caller()
    if isinstance(block, NamedSparse):
        return block.as_frame()
    if isinstance(block, LazyRows):
        return block.array
    return as_one_array(block) if are_samples(block) else block


def rows_of(block: Any, rows: Indices) -> Any:
    return block.take(rows) if isinstance(block, Table) else block[rows]


# --- From a caller's arguments ---


def as_dataset(
    X: Any,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    wishes: Wishes | None = None,
    *,
    is_for_study: bool = False,
) -> Dataset:
    """The arguments of `fit` or `assess`, checked, and with a role for each column of a frame.

    If X is a `Dataset` already, it keeps what it knows unless the other arguments differ. A study
    also leaves out any column that restates the labels, since its figure would be false.
    """
    if isinstance(X, Dataset):
        if y is X.y and sample_weight is X.weights and (groups is None or groups is X.groups):
            return X if X.weights is None else X.weighted()
        X = X.X
    # In a pipeline, an index of numbers may have been reset. But names always mean the samples.
    if isinstance(X, pd.DataFrame) and X.index.inferred_type == "string":
        check_same_order({"X": X, "y": y, "groups": groups, "sample_weight": sample_weight})
    wishes, blocks = wishes or Wishes(), as_blocks(X)
    n_rows = next(iter(blocks.values())).shape[0]
    kept, weights = weighted_rows(sample_weight, n_rows)
    if kept is not None:
        if wishes.is_gram:
            raise ValueError(
                "With kernel='precomputed' no sample_weight may be zero. Remove those rows and "
                "their columns from the Gram matrix."
            )
        # They go before the columns are judged, so that their categories are not learned.
        blocks = {name: rows_of(block, kept) for name, block in blocks.items()}
    y, groups = _column("y", y, n_rows, kept), _column("groups", groups, n_rows, kept)
    origin = pd.DataFrame(index=pd.RangeIndex(n_rows) if kept is None else kept)
    data = Dataset(blocks, origin, y, weights, Design(groups))
    for name, block in blocks.items():
        if isinstance(block, Table):
            data = _with_judged(data, name, block, wishes, y if is_for_study else None)
        elif are_samples(block) and isinstance(block[0], list | tuple):
            _refuse_broken_table(block)
    return data


def _with_judged(data: Dataset, block: str, given: Table, wishes: Wishes, labels: Any) -> Dataset:
    """A frame is read as a file is, except that a column that is left out keeps its place."""
    as_it_is = replace(given, kept=set(given.names))
    is_declared = wishes.is_gram or math.prod(wishes.sample_shape or [0]) == given.shape[1]
    table = judged(as_it_is if is_declared else given, labels)
    if not table.having(*FEATURES) and not table.having(Role.DATE, Role.TEXT, Role.EMPTY):
        table = judged(as_it_is, None)  # if all look like IDs, they must be the measurements
    left_out = table.left_out
    reasons = [f"{name!r} ({role})" for name, role in left_out.items()]
    if not table.having(*FEATURES):
        raise ValueError(f"X has no column of numbers or categories, only {listed(reasons)}.")
    facts, id_names = {name: table.frame[name].to_numpy() for name in left_out}, table.id_names
    index = table.frame.index
    if index.name is not None or index.inferred_type == "string":
        id_names.insert(0, str(index.name or "id"))
        facts[id_names[0]] = index.to_numpy()
    facts = {name: values for name, values in facts.items() if name not in data.origin}
    notes = [Note("left out", len(reasons), reasons, block=block)] if reasons else []
    return replace(
        data,
        blocks=data.blocks | {block: table},
        origin=data.origin.assign(**facts) if facts else data.origin,
        id_names=tuple(dict.fromkeys([*data.id_names, *id_names])),
        notes=data.notes + notes,
    )


def as_blocks(X: Any) -> dict[str, Any]:
    """A caller's X as blocks in `standard_form`, which have the same rows in the same order."""
    if not isinstance(X, Mapping) or is_sparse(X):  # SciPy's DOK matrix is a dictionary too
        return {SOLE: standard_form(X)}
    given = {str(name) or "X": block for name, block in X.items() if block is not None}
    if not given or any(map(is_dask, given.values())):
        raise ValueError("A dictionary must hold at least one block, and none may be on Dask.")
    for name, block in given.items():
        if isinstance(block, pd.Series) and as_samples(block) is None:
            given[name] = block.to_frame()
    check_same_order(given)
    blocks = {name: standard_form(block) for name, block in given.items()}
    if len({block.shape[0] for block in blocks.values()}) > 1:
        sizes = listed([f"{name} has {block.shape[0]}" for name, block in blocks.items()])
        raise ValueError(f"The blocks must have the same rows, but {sizes}.")
    return blocks


def standard_form(X: Any) -> Any:
    """A `Table`, an array of numbers, a CSR matrix, or `Samples` of unequal sizes."""
    if (samples := as_samples(X)) is not None:
        return samples
    rows = (row for row in X if isinstance(row, list | tuple)) if isinstance(X, list) else ()
    if any(isinstance(cell, str) for row in rows for cell in row):
        X = np.array(X, dtype=object)
    if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2:
        try:
            X = X.astype(np.float64)
        except ValueError:
            X = pd.DataFrame(X).infer_objects()
    elif not isinstance(X, pd.DataFrame | np.ndarray):
        if hasattr(X, "get_columns"):  # Polars' own to_pandas would need PyArrow
            X = pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
        elif hasattr(X, "column_names"):  # a PyArrow table
            X = X.to_pandas()
    return Table.of_frame(X) if isinstance(X, pd.DataFrame) and X.size else checked_array(X)


def _from_polars(column: Any) -> Any:
    is_category = str(column.dtype).startswith(("Categorical", "Enum"))
    values = column.to_list() if column.dtype.is_nested() else column.to_numpy()
    return pd.Series(values, dtype="category") if is_category else values


def check_same_order(tables: Mapping[str, Any]) -> None:
    """Tables that are paired by position must not say otherwise in their indexes or their IDs."""
    frames = {
        name: pd.DataFrame(index=table.index) if isinstance(table, pd.Series) else table
        for name, table in tables.items()
        if isinstance(table, pd.DataFrame | pd.Series)
    }
    for (first, ours), (second, theirs) in combinations(frames.items(), 2):
        shared = ours.columns.intersection(theirs.columns)
        names = [name for name in shared if isinstance(name, str) and may_name_samples(name)]
        pairs = {"indexes": (ours.index, theirs.index)}
        pairs |= {f"values of {n!r}": (pd.Index(ours[n]), pd.Index(theirs[n])) for n in names}
        if differing := [what for what, pair in pairs.items() if _are_out_of_step(*pair)]:
            raise ValueError(
                f"{first!r} and {second!r} have different {differing[0]}, so their rows may not "
                "be the same samples. Put them in one order, with .loc or .reindex."
            )


def _are_out_of_step(ours: "pd.Index[Any]", theirs: "pd.Index[Any]") -> bool:
    """Labels that only count the rows say nothing, unless the others are a shuffle of them."""
    if len(ours) != len(theirs) or ours.equals(theirs):
        return False
    counts_rows = any(each.equals(pd.RangeIndex(len(each))) for each in (ours, theirs))
    return bool(ours.isin(theirs).all() if counts_rows else ours.isin(theirs).any())


def _column(name: str, values: Any, n_rows: int, kept: Indices | None) -> NDArray[Any] | None:
    """The labels or the groups of the rows that are `kept`."""
    if values is None:
        return None
    if (length := len(np.atleast_1d(np.asarray(values)))) != n_rows:
        raise ValueError(
            f"{name} has {length} entries, but X has {n_rows} rows: "
            "inconsistent numbers of samples."
        )
    if kept is not None:  # a row without weight needs no label
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)[kept]
    return validation.label_column(name, values)


def _refuse_broken_table(rows: Samples) -> None:
    """Lists of unequal length are recordings, but a table with a broken row looks the same."""
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    if 0.9 * len(rows) <= count < len(rows):
        raise ValueError(
            f"{len(rows) - count} row(s) of X do not have {width} values as the others do. Mend "
            "them or, if these are recordings of unequal length, give each as a NumPy array."
        )


def weighted_rows(sample_weight: Any, n_rows: int) -> tuple[Indices | None, Floats | None]:
    """The rows that have any weight, and their weights with a mean of 1.

    The first is None if that is every row, and the second if they all weigh the same.
    """
    if sample_weight is None:
        return None, None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold numbers, with none missing.") from None
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must hold a number for each of the "
            f"{n_rows} rows."
        )
    if (is_bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight is {weights[is_bad][0]} at row {is_bad.argmax()}, counting from 0. "
            "Weights must be finite and not negative."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least two classes need some weight.")
    kept = np.flatnonzero(weights)
    weights = weights[kept] / weights.max()
    scaled = None if weights.min() == 1 else np.maximum(weights / weights.mean(), _LIGHTEST)
    return (kept if len(kept) < n_rows else None), scaled
