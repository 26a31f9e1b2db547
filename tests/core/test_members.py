import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

from ksda.auto.search import stack
from ksda.core.kernel import RBF
from ksda.core.members import Member, logit_weights, simplex_weights
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import ColumnStatistics


@given(st.integers(1, 6), st.integers(20, 2000))
def test_weights_minimise_the_penalised_error(count, n_rows):
    random = np.random.default_rng(n_rows)
    errors = random.normal(size=n_rows) + random.normal(size=(count, n_rows)) * random.random(
        (count, 1)
    )
    losses = (errors**2).mean(axis=1)
    by_loss = np.exp(-(n_rows**0.5) * (losses / losses.min() - 1))

    def objective(weights):
        pull = np.sum((weights - by_loss / by_loss.sum()) ** 2)
        return np.mean((weights @ errors) ** 2) / losses.min() + 30 / n_rows * pull

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(
        objective, np.ones(count) / count, bounds=[(0, 1)] * count, constraints=total, tol=1e-12
    )
    np.testing.assert_allclose(
        simplex_weights(errors @ errors.T / n_rows, n_rows, 30), best.x, atol=2e-3
    )


def test_a_worse_member_that_errs_the_other_way_gets_weight():
    assert simplex_weights(np.array([[1.0, -0.5], [-0.5, 2.0]]), 1000, 30)[1] > 0.3
    assert simplex_weights(np.array([[1.0, 1.4], [1.4, 2.0]]), 1000, 30)[1] == 0


def test_logit_weights_recover_the_factors_that_made_the_labels():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3, 4000, 12))
    chances = softmax(2 * scores[0] + 0.5 * scores[1] - 0.5 * scores[2], axis=1)
    targets = random.multinomial(1, chances).astype(float)
    weights, losses = logit_weights(scores, targets, np.ones(4000), 1.0)
    np.testing.assert_allclose(weights, [1.9, 0.48, 0], atol=0.1)
    found = softmax(np.tensordot(weights, scores, 1) + np.log(targets.mean(axis=0)), axis=1)
    np.testing.assert_allclose(losses, -np.log(found[targets > 0]))


SCALING = ColumnStatistics(np.eye(2)).standard()
PLAIN, OTHER = Member(SCALING, RBF(), 1.0), Member(SCALING, RBF(), 2.0)


def test_a_member_is_not_judged_by_how_far_its_ridge_shrank_it():
    random, targets = np.random.default_rng(0), np.eye(2)[np.arange(40) % 2]
    shrunk, noisy = (
        0.5 + size * (targets - 0.5) + noise * random.normal(size=(40, 1)) * [1, -1]
        for size, noise in ((0.5, 0.02), (1, 0.2))
    )
    assert stack({OTHER: noisy, PLAIN: shrunk}, targets, np.ones(40), 5)[PLAIN] > 0.9


@pytest.mark.parametrize(("signal", "is_kept"), [(0.3, False), (3.0, True)])
def test_with_many_classes_a_member_that_saw_the_labels_must_prove_itself(signal, is_kept):
    random, targets = np.random.default_rng(0), np.eye(12)[np.arange(60) % 12]
    learned = Member(CrossFitted(SCALING, (SCALING,) * 3), RBF(), 1.0)
    scores = {
        member: size * targets + random.normal(size=(60, 12))
        for member, size in ((PLAIN, 2.0), (learned, signal))
    }
    assert (learned in stack(scores, targets, np.ones(60), 5)) == is_kept
