"""`OneClassKDA` on each kind of sample."""

import os
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ksda
from ksda import KSDA, OneClassKDA
from tests.samples import blobs, documents, gestures, spectra, strokes


def frames(n_rows, seed):
    X, y = blobs(n_rows, 2, gap=4, seed=seed)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=list("pq") * (n_rows // 2))
    return frame.assign(a=frame.a.mask(np.arange(n_rows) % 9 == 0)), y


def in_blocks(n_rows, seed):
    curves, y = spectra(n_rows, seed=seed)
    return {"assays": np.random.default_rng(seed).normal(size=(n_rows, 3)), "curves": curves}, y


def rows_of(X, rows):
    if isinstance(X, dict):
        return {name: block[rows] for name, block in X.items()}
    return [X[row] for row in np.flatnonzero(rows)] if isinstance(X, list) else X[rows]


KINDS = {
    "frames": frames,
    "spectra": spectra,
    "recordings": gestures,
    "images": strokes,
    "blocks": in_blocks,
    "sparse": documents,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_sample_is_told_from_others_and_the_model_is_saved(kind):
    (X, y), (new, truth) = KINDS[kind](120, seed=0), KINDS[kind](200, seed=1)
    model = OneClassKDA().fit(rows_of(X, y == 0))
    scores = model.score_samples(new)
    assert roc_auc_score(truth == 0, scores) > 0.9
    assert np.mean(model.predict(new)[truth == 0] == 1) > 0.87
    ksda.save(model, "model.ksda")
    for again in (ksda.load("model.ksda"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.score_samples(new), scores)
        assert again.offset_ == model.offset_
    if kind != "sparse":
        np.testing.assert_allclose(model.explain(new).sum(axis=1), -scores)


@pytest.mark.parametrize(("shape", "level"), [((20, 400), 0.95), ((60, 3), 0.9), ((200, 9), 0.99)])
def test_the_level_is_the_share_of_new_rows_that_are_accepted(shape, level):
    accepted = []
    for random in map(np.random.default_rng, range(20)):
        model = OneClassKDA(level).fit(random.standard_t(8, shape))
        accepted.append(model.predict(random.standard_t(8, (200, shape[1]))) == 1)
    assert (
        (1 - level) / 4 < 1 - np.mean(accepted) < 1.6 * (1 - level)
    )  # few rows err on the wide side


def test_with_groups_the_limit_holds_for_new_lots():
    def lots(count, seed):
        random = np.random.default_rng(seed)
        means = random.normal(size=(count, 20)).repeat(4, axis=0)
        return means + random.normal(0, 0.3, means.shape), np.arange(count).repeat(4)

    (X, groups), new = lots(40, 0), lots(200, 1)[0]
    assert np.mean(OneClassKDA().fit(X, groups=groups).predict(new) == 1) > 0.9
    assert np.mean(OneClassKDA().fit(X).predict(new) == 1) < 0.5


def test_two_outliers_among_the_training_rows_do_not_widen_the_limit():
    random = np.random.default_rng(0)
    X, others = random.normal(size=(50, 10)), random.normal(2, 1, (200, 10))
    X[:2] = random.normal(0, 8, (2, 10))
    assert np.mean(OneClassKDA().fit(X).predict(others) == -1) > 0.9


def test_explain_points_at_a_foreign_peak():
    X, y = spectra(120)
    model, new = OneClassKDA().fit(X[y == 0][1:]), X[y == 0][:1].copy()
    new[:, 28:33] += 2
    assert model.predict(new) == -1
    assert model.explain(new)[0, 28:33].sum() > 0.6 * -model.score_samples(new)[0]


def test_neither_order_nor_units_nor_dask_change_an_answer():
    X, new = blobs(60, 1)[0], blobs(20, 2, seed=1)[0]
    scores = OneClassKDA().fit(X).score_samples(new)
    np.testing.assert_allclose(OneClassKDA().fit(X[::-1]).score_samples(new), scores)
    for change in (lambda rows: rows * 1e20, lambda rows: rows + 1e6):
        found = OneClassKDA().fit(change(X)).score_samples(change(new))
        np.testing.assert_allclose(found, scores, rtol=1e-5)
    lazy = OneClassKDA().fit(da.from_array(X, (30, -1)))
    np.testing.assert_allclose(lazy.score_samples(da.from_array(new)).compute(), scores)


def test_a_row_without_values_or_without_a_block_is_never_accepted():
    X = blobs(60, 1)[0]
    new = np.vstack([np.median(X, axis=0), np.full(4, np.nan)])
    assert OneClassKDA().fit(X).predict(new).tolist() == [1, -1]
    model = OneClassKDA().fit({"first": X[:, :2], "second": X[:, 2:]})
    assert model.score_samples({"first": new[:1, :2]}) == -np.inf


def test_a_fit_stops_where_too_few_samples_would_give_a_limit_that_accepts_anything():
    X = np.random.default_rng(0).normal(size=(6, 10))
    for few in (X[:5], X[:5].repeat(4, axis=0)):
        with pytest.raises(ValueError, match=r"at least 6 distinct samples.*It got 5.*accept"):
            OneClassKDA().fit(few)
    assert (OneClassKDA().fit(X).predict(X + 10) == -1).all()


def test_what_cannot_be_fitted_is_named():
    X, y = blobs(30)
    with pytest.raises(ValueError, match="at least 6 groups"):
        OneClassKDA().fit(X, groups=np.arange(30) % 5)
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        OneClassKDA(95).fit(X)
    pd.DataFrame(X).add_prefix("x").assign(label=np.array(list("abc"))[y]).to_csv("rows.csv")
    with pytest.raises(ValueError, match="has the classes a, b"):
        OneClassKDA().fit(ksda.read("rows.csv"))


@pytest.fixture(scope="module")
def herbs():
    path = Path(os.environ.get("KSDA_DATA", ""), "one_class", "oregano.parquet")
    if not path.exists():
        pytest.skip("KSDA_DATA does not name a folder with the spectra of oregano")
    X = pd.read_parquet(path)
    return X, X.pop("class") == "Oregano", X.pop("part") == "train"


def test_oregano_is_accepted_and_other_herbs_are_not(herbs):
    X, is_genuine, trains = herbs
    is_accepted = OneClassKDA().fit(X[trains]).predict(X) == 1
    assert is_accepted[is_genuine & ~trains].sum() >= 17
    assert is_accepted[~is_genuine].sum() <= 2


def test_other_herbs_are_novel_to_a_model_of_oregano_and_a_few_fakes(herbs):
    X, is_genuine, trains = herbs
    known = trains | (~is_genuine & ((~is_genuine).cumsum() <= 9))
    model = KSDA().fit(X[known], is_genuine[known])
    passes = model.predict(X) & (model.novelty_score(X) <= model.novelty_threshold_)
    assert passes[~is_genuine & ~known].sum() <= 1
    assert passes[is_genuine & ~known].sum() >= 17
