"""A new row that equals training rows is answered with their labels in view."""

import numpy as np
import pytest

from ksda import KSDA
from ksda.core.predictor import Predictor, Repeats
from tests.samples import with_twins


def test_twins_that_agree_answer_for_each_other_and_change_nothing_else():
    X, y = with_twins()
    model, new = KSDA().fit(X, y), X + 1e-9
    assert model.score(X, y) == 1
    np.testing.assert_array_equal(model.decision_function(X) > 0, y)
    assert model.predict_proba(new).max() < 0.75
    own = model._predictor
    without = Predictor(own.classes, own.projection, own.rule, own.novelty)
    np.testing.assert_array_equal(model.predict_proba(new), without.predict_proba(new))
    np.testing.assert_allclose(model.transform(X), model.transform(new), atol=1e-5)


@pytest.mark.parametrize(("do_agree", "groups"), [(False, None), (True, np.arange(90) % 60)])
def test_twins_are_ignored_if_they_agree_only_by_chance_or_there_are_groups(do_agree, groups):
    X, y = with_twins(do_agree=do_agree)
    model = KSDA(effort="quick").fit(X, y, groups)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X + 1e-9), atol=1e-5)


@pytest.mark.parametrize("theta", [0.3, 3.0])
def test_the_urn_is_recovered_from_pairs_that_were_drawn_from_it(theta):
    random, X = np.random.default_rng(0), np.repeat(np.arange(20_000.0), 2)[:, None]
    y = random.binomial(1, np.repeat(random.beta(theta / 2, theta / 2, 20_000), 2))
    repeats = Repeats.fit(X, y, X, y, np.full(40_000, 0.5))
    assert repeats.concentration == pytest.approx(theta, rel=0.3)
    found, size = repeats(np.array([[0.0], [0.5]]), np.full((2, 2), 0.5)), repeats.concentration
    assert found[:, 1] == pytest.approx([(size / 2 + y[:2].sum()) / (size + 2), 0.5])
