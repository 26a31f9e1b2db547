import numpy as np
import pandas as pd
import pytest

from ksda import KSDA
from ksda.core.calibration import CalibratedClassifier, design_effect
from ksda.core.discriminant import Axes
from ksda.core.members import likeliest_mix
from ksda.core.subclasses import Partition


def test_rare_classes_do_not_blur_the_common_ones():
    """Their scores say nothing, or point the wrong way, yet lie far out on the axes."""
    random, sizes = np.random.default_rng(0), np.array([4, 300, 400, 300, 4])
    y, partition = np.repeat(range(5), sizes), Partition(np.ones(5, int), sizes)
    targets, means = np.eye(5)[y], sizes / sizes.sum()
    scores = random.normal(size=targets.shape) * [0.005, 0.2, 0.2, 0.2, 0.005]
    scores += 0.3 * (targets - means) * (sizes > 4) - 0.02 * targets * [0, 0, 0, 0, 1]
    scores[:, 1:4] -= scores.sum(axis=1, keepdims=True) / 3
    scores += means
    ideals = Axes.fit(np.eye(5) - means, targets - means, partition, None).loadings
    points = scores @ ideals
    rule = CalibratedClassifier.fit(points, points, y, np.ones(len(y)), ideals, partition, 5.0)
    ours, plain = (np.mean(s.argmax(axis=1) == y) for s in (rule.logits(points), scores))
    assert ours > plain - 0.01


def test_members_are_mixed_by_what_they_classify_and_not_by_their_scale():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=2000)
    faint = 0.1 * (np.eye(3)[labels] + 0.3 * random.normal(size=(2000, 3)))
    bold = np.eye(3)[labels] + 0.45 * random.normal(size=(2000, 3))
    slopes, loss = likeliest_mix(np.array([faint, bold, -bold]), labels, np.ones(2000))
    # Under Gaussian noise, the right weight is a signal's size over its variance.
    np.testing.assert_allclose(slopes[:2] - [0, slopes[2]], [0.1 / 0.03**2, 1 / 0.45**2], rtol=0.3)
    assert loss < likeliest_mix(faint[None], labels, np.ones(2000))[1]


# --- Confidence and novelty where held-out rows say less than they seem to ---


def test_fifty_classes_of_five_rows_are_as_sure_as_they_are_right():
    random = np.random.default_rng(0)
    centres, y, y_new = (
        0.8 * random.normal(size=(50, 20)),
        np.arange(250) % 50,
        np.arange(1000) % 50,
    )
    X, X_new = (centres[each] + random.normal(size=(len(each), 20)) for each in (y, y_new))
    model = KSDA().fit(X, y)
    probabilities = model.predict_proba(X_new)
    accuracy = np.mean(probabilities.argmax(axis=1) == y_new)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert 0.02 < np.mean(model.novelty_score(X_new) > model.novelty_threshold_) < 0.1
    assert np.mean(model.novelty_score(X_new + 4) > model.novelty_threshold_) > 0.9
    assert np.mean(model.novelty_score(X_new + 2) > model.novelty_threshold_) > 0.7


def test_many_uneven_classes_of_noise_give_no_confidence():
    random, y = np.random.default_rng(0), np.repeat(np.arange(30), np.arange(30) // 2 + 3)
    model = KSDA(effort="quick").fit(random.normal(size=(len(y), 20)), y)
    assert model.predict_proba(random.normal(size=(200, 20))).max(axis=1).mean() < 0.1


def test_the_design_effect_counts_replicates_and_not_mere_groups():
    random, units = np.random.default_rng(0), np.arange(2000) // 5
    ideals, weights = (units % 2 - 0.5)[:, None], np.ones(2000)
    apart = ideals + random.normal(size=(2000, 1))
    assert design_effect(apart, ideals, weights, np.arange(2000)) == 1
    assert design_effect(apart, ideals, weights, units) < 1.2
    assert design_effect(apart[5 * units], ideals, weights, units) == pytest.approx(5, abs=0.02)


def test_replicates_of_noise_are_seldom_confident():
    groups, n_confident = np.arange(200) // 5, 0
    for random in map(np.random.default_rng, range(16)):
        X = random.normal(size=(40, 10))[groups] + 0.2 * random.normal(size=(200, 10))
        model = KSDA(effort="quick").fit(X, groups % 2, groups=groups)
        n_confident += model.predict_proba(random.normal(size=(200, 10))).max(axis=1).mean() > 0.6
    assert n_confident <= 1


def test_a_column_equal_to_the_label_outranks_a_category_of_noise():
    y, noise = np.arange(60) % 2, np.random.default_rng(1).choice(list("abcd"), 60)
    X = pd.DataFrame({"copy": np.array(["u", "v"])[y], "noise": noise})
    assert KSDA().fit(X, y).feature_importances_[0] > 0.9
