"""Each field's own tool. MiniRocket and CatBoost need the `bench` extra."""

import numpy as np
from scipy.signal import savgol_filter

from benchmarks.protocol import text_columns
from ksda.study.baselines import pls_scores
from ksda.study.folds import make_splits


def _snv(X, _):
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


def _autoscaled(X, known):
    spreads = X[known].std(axis=0)
    return (X - X[known].mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)


PREPROCESSING = {
    "spectra": [
        lambda X, _: X,
        _snv,
        lambda X, _: savgol_filter(X, 11, 2, deriv=1),
        lambda X, _: savgol_filter(X, 11, 2, deriv=2),
    ],
    "omics": [_autoscaled, lambda X, known: _autoscaled(np.sign(X) * np.log1p(np.abs(X)), known)],
}


def plsda(kind, frame, X, y, groups, train):
    """Five folds choose the preprocessing and up to 25 components. Returns the predictor."""
    targets, hits = np.eye(y.max() + 1)[y], []
    folds = make_splits(y[train], None if groups is None else groups[train], 5)
    for prepare in PREPROCESSING[kind]:
        hits.append(0)
        for known, held in folds:
            rows = prepare(X[train], known)
            guesses = pls_scores(rows[known], targets[train][known])(rows[held]).argmax(axis=2)
            hits[-1] += (guesses == y[train][held]).sum(axis=1)
    best, components = np.unravel_index(np.argmax(hits), np.shape(hits))
    rows = PREPROCESSING[kind][best](X, train)
    scores = pls_scores(rows[train], targets[train])
    return lambda test: scores(rows[test])[components].argmax(axis=1)


def minirocket(kind, frame, X, y, groups, train):
    from aeon.classification.convolution_based import MiniRocketClassifier

    model = MiniRocketClassifier(n_jobs=2, random_state=0).fit(X[train], y[train])
    return lambda test: model.predict(X[test])


def catboost(kind, frame, X, y, groups, train):
    from catboost import CatBoostClassifier

    text = text_columns(frame)
    frame = frame.assign(
        **{name: frame[name].astype(object).fillna("").astype(str) for name in text}
    )
    model = CatBoostClassifier(
        border_count=64, one_hot_max_size=64, thread_count=2, verbose=0, allow_writing_files=False
    )
    model.fit(frame.iloc[train], y[train], cat_features=text)
    return lambda test: model.predict(frame.iloc[test]).ravel()


RIVALS = {
    "spectra": {"PLS-DA": plsda, "MiniRocket": minirocket},
    "signals": {"MiniRocket": minirocket},
    "omics": {"PLS-DA": plsda},
    "tables": {"CatBoost": catboost},
}
