import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from ksda import KDA, KNDA, KSDA, LPP, OneClassKDA
from tests import naive
from tests.samples import CLASSICAL, blobs, subjects

ESTIMATORS = [
    KSDA(),
    KDA(),
    KSDA(criterion="homoscedastic"),
    KDA(criterion="homoscedastic", alpha=0.1),
    KNDA(),
]


@pytest.fixture
def small_searches(short_searches, monkeypatch):
    """scikit-learn's checks fit each estimator a hundred times, and ask nothing of its tuning."""
    monkeypatch.setattr("ksda.estimators.classical.gaussians.POOLINGS", (1.0, 0.0))
    monkeypatch.setattr("ksda.estimators.classical.gaussians.SHRINKAGES", (1.0, 0.1, 0.0))


# The kernel defaults run their whole search, so most variants need not repeat it.
@pytest.mark.usefixtures("small_searches")
@estimator_checks.parametrize_with_checks(
    [
        *ESTIMATORS,
        KDA(classifier="nearest_mean", effort="quick"),
        KSDA(n_landmarks=9),
        KDA(classifier="linear_svm", effort="quick"),
        KDA(criterion="fisher", classifier="smooth_nearest_neighbor", alpha=0.1),
        KNDA(n_landmarks=9, effort="quick"),
        *CLASSICAL,
        LPP(),
        OneClassKDA(),
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "weights are relative, and add no rows"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check, request):
    # These would count as expected failures whatever they raised, so their fits are spared.
    if expected := request.node.get_closest_marker("xfail"):
        pytest.xfail(expected.kwargs["reason"])
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("estimator", [*ESTIMATORS, *CLASSICAL[:4], LPP()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_checks_that_the_default_list_omits(estimator, check):
    estimator = clone(estimator)
    if "effort" in estimator.get_params():  # names and containers do not depend on the search
        estimator.set_params(effort="quick")
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", [KSDA, KDA])
def test_grid_search_over_a_pipeline_then_pickle(estimator):
    X, y = blobs(gap=5)
    pipeline = make_pipeline(StandardScaler(), estimator(), LogisticRegression())
    grid = {f"{estimator.__name__.lower()}__n_components": [1, 2]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=3).fit(
        pd.DataFrame(X), y
    )
    assert search.best_score_ > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_cross_validation_slices_a_precomputed_kernel():
    X, y = blobs(gap=5)
    assert cross_val_score(KSDA(kernel="precomputed"), naive.gram(X, X, 3.0), y).mean() > 0.9


def test_metadata_routing_brings_groups_to_fit():
    X, y, groups = subjects()
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(
            make_pipeline(StandardScaler(), KSDA()),
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    train = results["indices"]["train"][0]
    direct = KSDA().fit(StandardScaler().fit_transform(X[train]), y[train], groups[train])
    np.testing.assert_allclose(
        results["estimator"][0][-1].held_out_embedding_, direct.held_out_embedding_
    )


def test_the_thread_count_does_not_change_the_model():
    X, y = blobs(600, gap=0.7)
    one, three = (KSDA(n_jobs=n_jobs).fit(X, y).predict_proba(X) for n_jobs in (1, 3))
    np.testing.assert_allclose(one, three, atol=1e-9)


def test_progress_goes_to_standard_error_and_only_on_request(capsys):
    KDA().fit(*blobs())
    assert capsys.readouterr() == ("", "")
    KDA(verbose=True).fit(*blobs())
    output, errors = capsys.readouterr()
    assert not output
    assert "Tuning" in errors
