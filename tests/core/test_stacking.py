import numpy as np
from hypothesis import given, strategies as st
from scipy.optimize import minimize

from ksda.core.stacking import simplex_weights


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
