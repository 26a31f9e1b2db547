import numpy as np

from ksda.core.calibration import CalibratedClassifier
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
