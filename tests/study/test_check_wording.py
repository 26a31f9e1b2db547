from types import SimpleNamespace

import numpy as np
import pytest

from ksda.study.check_wording import qualified
from ksda.study.checks import _retest


@pytest.mark.parametrize(
    ("n_wrong", "words"),
    [(2, "well, also after allowing"), (15, "part of the result"), (40, "seem to differ")],
)
def test_the_verdict_follows_how_much_of_the_result_survives(n_wrong, words):
    truth, site = np.arange(100) % 2, SimpleNamespace(trait=SimpleNamespace(name="site"))
    retest = _retest(truth, truth ^ (np.arange(100) < n_wrong), 0.5, "a refit")
    assert words in qualified("The classes separate well.", [site], [retest])
