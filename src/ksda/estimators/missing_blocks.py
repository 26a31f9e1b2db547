"""Answering for samples that lack some of a model's blocks."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ksda.estimators.on_dask import is_lazy
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed


def answer_by_blocks(model: Any, X: Any, answer: Callable[[Any, Any], Any]) -> Any:
    """`answer(model, X)`, where each row is put to the fallback that needs only its own blocks."""
    schema = model._schema
    if not schema.parts or is_lazy(X):
        return answer(model, X)
    features = model._features(X)
    patterns, of_row = np.unique(schema.blocks_present(features), axis=0, return_inverse=True)
    answers, order = [], []
    for number, pattern in enumerate(patterns):
        order.append(rows := np.flatnonzero(of_row.ravel() == number))
        present = {name for name, has in zip(schema.parts, pattern, strict=True) if has}
        some = Dataset(features[rows], schema, pd.DataFrame(index=rows), is_prepared=True)
        answers.append(answer(_for_blocks(model, present, len(rows)), some))
    return np.concatenate(answers)[np.argsort(np.concatenate(order))]


def _for_blocks(model: Any, present: set[str], n_rows: int) -> Any:
    if not (absent := [name for name in model._schema.parts if name not in present]):
        return model
    # The fallbacks of the most blocks come first.
    fallback = next((each for each in model._fallbacks if present >= set(each.blocks)), None)
    outcome = "Those take the training medians, so the answers are less sure than they seem"
    if fallback is not None:
        outcome = f"They are answered from {listed(fallback.blocks)}, which may be less accurate"
        model = copy.copy(model)
        model._predictor, model.held_out_embedding_ = fallback.predictor, fallback.held_out
    warnings.warn(f"{n_rows:,} row(s) lack the block(s) {listed(absent)}. {outcome}.", stacklevel=4)
    return model
