import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning

from ksda import KDA, KNDA, KSDA
from tests import naive
from tests.samples import blobs, subjects


def test_a_search_that_ends_at_its_bound_warns(monkeypatch):
    monkeypatch.setattr("ksda.core.criteria.starting_sigma", lambda *_: 1e4)
    with pytest.warns(ConvergenceWarning, match="end of its search range"):
        assert KDA(criterion="homoscedastic").fit(*blobs()).sigma_ == pytest.approx(100)


@pytest.mark.parametrize("estimator", [KSDA, KDA, KNDA])
def test_bregman_ends_at_its_bound_with_whole_classes(estimator):
    X, y = blobs(gap=5)
    with pytest.warns(ConvergenceWarning, match="end of its search range"):
        model = estimator(criterion="bregman").fit(X, y)
    assert model.n_subclasses_.tolist() == [1, 1, 1]
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("estimator", [KSDA, KDA, KNDA])
def test_cv_takes_the_most_accurate_of_its_grid(estimator):
    (X, y), new = (make_circles(100, noise=0.1, factor=0.4, random_state=seed) for seed in (0, 1))
    model = estimator(criterion="cv").fit(X, y)
    tried = pd.DataFrame(model.tuning_results_).query("stage == 'criterion'")
    chosen = tried[(tried.sigma == model.sigma_) & (tried.n_subclasses == model.n_subclasses_[0])]
    assert chosen.criterion.item() == tried.criterion.max() > 0.9
    assert model.score(*new) > 0.9


@pytest.mark.parametrize("estimator", [KSDA, KNDA])
def test_cv_holds_whole_groups_out(estimator):
    X, y, groups = subjects()
    by_row, by_group = (
        np.nanmax(estimator(criterion="cv").fit(X, y, g).tuning_results_["criterion"])
        for g in (None, groups)
    )
    assert by_row > 0.95
    assert by_group < 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("criterion", ["fisher", "bregman", "cv"])
@pytest.mark.parametrize("estimator", [KSDA, KNDA])
@pytest.mark.parametrize(
    "settings",
    [{"kernel": "precomputed"}, {"n_landmarks": 30}, {"feature_scaling": "learned"}],
    ids=str,
)
def test_every_criterion_works_with_the_other_options(criterion, estimator, settings):
    X, y = blobs(gap=5)
    X = naive.gram(X, X, 4.0) if "kernel" in settings else X
    assert estimator(criterion=criterion, **settings).fit(X, y).score(X, y) > 0.95
