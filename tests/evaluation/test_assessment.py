import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.neighbors import KNeighborsClassifier

from ksda.evaluation.assessment import accuracy_interval, assess
from tests.samples import blobs, subjects


def nearest_neighbour(X, y, groups=None, **options):
    def fit_fold(labels, train, test):
        return KNeighborsClassifier(1).fit(X[train], labels[train]).predict(X[test]), None

    return assess(fit_fold, X, y, groups, **options)


def test_the_interval_is_wilsons_and_widens_for_groups():
    hits = np.arange(100) < 80
    assert accuracy_interval(hits, None) == pytest.approx(
        tuple(binomtest(80, 100).proportion_ci(method="wilson"))
    )
    assert np.ptp(accuracy_interval(hits, np.arange(100) // 10)) > 2.5 * np.ptp(
        accuracy_interval(hits, None)
    )


def test_noise_is_not_called_separation():
    for seed in range(20):
        assert not nearest_neighbour(
            np.random.default_rng(seed).normal(size=(40, 5)), np.arange(40) % 2
        ).separates
    assert nearest_neighbour(*blobs(30, gap=4)).separates


def test_copies_do_not_vouch_for_each_other():
    X, y = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) % 2
    result = nearest_neighbour(np.tile(X, (3, 1)), np.tile(y, 3))
    assert result.accuracy < 0.7
    assert "copies" in result.method


def test_the_permutation_test_shuffles_whole_subjects():
    assert nearest_neighbour(*blobs(gap=4), n_permutations=19).permutation_p_value == 0.05
    result = nearest_neighbour(*subjects(), n_permutations=19)
    assert result.permutation_p_value > 0.05
    assert not result.separates


def test_many_rows_get_one_hold_out():
    result = nearest_neighbour(*blobs(6000))
    assert (result.method, len(result.truth)) == ("a hold-out of 1,200 rows", 1200)


def test_ten_subjects_can_show_a_perfect_separation():
    X, y, groups = subjects(10)
    assert nearest_neighbour(X + 10 * y[:, None], y, groups).separates
