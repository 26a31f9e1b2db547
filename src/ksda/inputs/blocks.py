"""Several blocks of measurements on the same samples, side by side in one data set."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, is_dask, is_sparse
from ksda._utils.validation import InputError
from ksda.core.representations.base import Block
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.encoding import Encoding
from ksda.inputs.frames import standard_form
from ksda.inputs.ids import is_named_like_an_id
from ksda.inputs.other_axis import frame_on_axes
from ksda.inputs.samples.base import as_samples
from ksda.inputs.schema import COVARIATES, Schema
from ksda.inputs.sheet import listed


def side_by_side(parts: Mapping[str, Dataset]) -> Dataset:
    """The parts have the same rows in the same order. The labels and the like are the first's."""
    first = next(iter(parts.values()))
    for name, part in parts.items():
        if part.schema.sampling and part.schema.sampling.n_extra:
            raise InputError(
                f"The block {name!r} holds sounds or recordings of unequal length, which cannot "
                "stand beside other blocks or covariates. Cut them to one length, as an array."
            )
    schemas = {name: part.schema for name, part in parts.items()}
    schema = Schema(_encoding(schemas), options=first.schema.options, parts=schemas)
    places = schema.features_by_part()
    blocks = tuple(_block(name, schemas[name], own) for name, own in places.items())
    remarks = Remarks(n_unlabelled=first.remarks.n_unlabelled)
    for name, own in ((name, part.remarks) for name, part in parts.items()):
        remarks.left_out.update(own.left_out)
        remarks.notes.extend(f"{name}: {note}" for note in own.notes)
        for kind, counts in vars(own.tally).items():
            getattr(remarks.tally, kind).update(counts)
    features = features_of_parts(schema, {name: part.features for name, part in parts.items()})
    origin = pd.concat(
        [part.origin.set_axis(first.origin.index) for part in parts.values()], axis=1
    )
    return replace(
        first,
        features=features,
        schema=replace(schema, blocks=blocks),
        origin=origin.loc[:, ~origin.columns.duplicated()],
        remarks=remarks,
        given=None,
        samples=None,
    )


def _encoding(schemas: Mapping[str, Schema]) -> Encoding:
    """If two blocks share a column's name, all their columns get their block's name in front."""
    counts = Counter(name for schema in schemas.values() for name in schema.encoding.names)
    numeric: dict[str, int] = {}
    texts: dict[str, int] = {}
    categories: dict[str, list[str]] = {}
    coded, start = [], 0
    for block, encoding in ((name, schema.encoding) for name, schema in schemas.items()):
        is_ambiguous = not encoding.has_header or any(counts[n] > 1 for n in encoding.names)
        for name, place in zip(
            encoding.names, np.argsort(np.argsort(encoding.places)), strict=True
        ):
            own = f"{block}: {name}" if is_ambiguous else name
            (texts if name in encoding.categories else numeric)[own] = start + int(place)
            categories |= {own: encoding.categories[name]} if name in encoding.categories else {}
            coded += [own] * (name in encoding.coded)
        start += encoding.n_columns
    if len(every := numeric | texts) < start:
        raise InputError("A block has more than one column of the same name. Rename them.")
    return Encoding(start, start, True, list(every), list(every.values()), categories, tuple(coded))


def _block(name: str, schema: Schema, places: Any) -> Block:
    """The part's readings, if it could have any, with all its other features beside them."""
    own = schema.blocks[0] if schema.blocks else schema.readings()
    if name == COVARIATES or not own.size:
        own = Block("table", 0, (max(schema.encoding.n_numeric, 1),))
    others = tuple(np.delete(places, own.columns).tolist())
    return replace(own, start=int(places[own.start]), name=name, others=others, is_optional=True)


def features_of_parts(schema: Schema, by_part: Mapping[str, Any]) -> Floats:
    """The parts' own features in their places. A part that is not given is all gaps."""
    features = np.full((check_same_rows(by_part), schema.encoding.n_features), np.nan)
    for name, places in schema.features_by_part().items():
        if name in by_part and by_part[name].shape[1] != len(places):
            raise ValueError(
                f"The block {name!r} has {by_part[name].shape[1]:,} columns, but the model's has "
                f"{schema.parts[name].n_columns:,}."
            )
        if name in by_part:
            features[:, places] = validation.as_numbers(by_part[name])
    return features


def are_blocks(X: object) -> bool:
    return isinstance(X, Mapping) and not is_sparse(X)  # SciPy's DOK matrix is a dictionary too


def check_same_rows(blocks: Mapping[str, Any]) -> int:
    """Gives their number."""
    counts = {name: int(X.shape[0]) for name, X in blocks.items()}
    if len(set(counts.values())) > 1:
        sizes = listed([f"{name} has {count}" for name, count in counts.items()])
        raise ValueError(f"The blocks must have the same rows, but {sizes}.")
    return max(counts.values())


def standard_blocks(X: Mapping[Any, Any]) -> dict[str, Any]:
    """Each block in `standard_form`."""
    given = {str(name): block for name, block in X.items() if block is not None}
    if not given or any(map(is_dask, given.values())):
        raise ValueError("A dictionary must hold at least one block, and none may be on Dask.")
    blocks = {name: standard_form(_as_column(block)) for name, block in given.items()}
    check_same_order(blocks)
    return blocks


def _as_column(block: Any) -> Any:
    return block.to_frame() if isinstance(block, pd.Series) and as_samples(block) is None else block


def check_same_order(tables: Mapping[str, Any]) -> None:
    """Tables that are paired by position must not say otherwise in their indexes or their IDs."""
    frames = {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    for (first, ours), (second, theirs) in combinations(frames.items(), 2):
        shared = ours.columns.intersection(theirs.columns)
        names = [name for name in shared if isinstance(name, str) and is_named_like_an_id(name)]
        pairs = {"indexes": (ours.index, theirs.index)}
        pairs |= {f"values of {n!r}": (pd.Index(ours[n]), pd.Index(theirs[n])) for n in names}
        for what in (what for what, pair in pairs.items() if _are_out_of_step(*pair)):
            raise ValueError(
                f"{first!r} and {second!r} have different {what}, so their rows may not be the "
                "same samples. Put them in one order, with .loc or .reindex."
            )


def _are_out_of_step(ours: "pd.Index[Any]", theirs: "pd.Index[Any]") -> bool:
    """Labels that only count the rows say nothing, unless the others are a shuffle of them."""
    if len(ours) != len(theirs) or ours.equals(theirs):
        return False
    counts_rows = any(each.equals(pd.RangeIndex(len(each))) for each in (ours, theirs))
    return bool(ours.isin(theirs).all() if counts_rows else ours.isin(theirs).any())


def without_absent_rows(features: Any, block: Any) -> Any:
    """A frame's row of nothing but gaps must stay one, though an empty cell is a category too."""
    if not isinstance(block, pd.DataFrame) or not (is_absent := block.isna().all(axis=1)).any():
        return features
    return np.where(is_absent.to_numpy()[:, None], np.nan, validation.as_numbers(features))


def features_of_blocks(X: Any, schema: Schema) -> Any:
    """The prepared features of a caller's new rows, for a model of several blocks."""
    if not are_blocks(X):
        X = _as_blocks(X, schema)
    blocks = standard_blocks(X)
    if unknown := [repr(name) for name in blocks if name not in schema.parts]:
        known = f"only {listed(schema.parts)}" if schema.parts else "as it was not fitted on blocks"
        raise ValueError(f"The model has no block {listed(unknown)}, {known}.")
    by_part = {}
    for name, block in blocks.items():
        part = replace(schema.parts[name], is_plain=False)  # so that columns are matched by name
        block = frame_on_axes(block, part) if isinstance(block, pd.DataFrame) else block
        by_part[name] = without_absent_rows(part.features(block), block)
    return schema.normalized(features_of_parts(schema, by_part))


def _as_blocks(X: Any, schema: Schema) -> dict[str, Any]:
    """A model of one block and covariates also takes that block alone, or a frame of both."""
    measured = [name for name in schema.parts if name != COVARIATES]
    if len(measured) > 1:
        raise ValueError(f"X must be a dictionary, with some of the blocks {listed(schema.parts)}.")
    names = schema.parts[COVARIATES].encoding.columns if COVARIATES in schema.parts else []
    if names and isinstance(X := standard_form(X), pd.DataFrame) and set(names) <= set(X.columns):
        return {measured[0]: X.drop(columns=names), COVARIATES: X[names]}
    return {measured[0]: X}
