from unittest.mock import patch

import numpy as np
from hypothesis import given, strategies as st

from ksda._utils import lapack
from ksda._utils.workers import Workers


@given(size=st.integers(1, 40), panel=st.integers(1, 15), piece=st.integers(1, 15))
def test_work_in_pieces_matches_the_formulas(size, panel, piece):
    random = np.random.default_rng(size)
    factor = np.tril(random.normal(size=(size, size))) / size + 2 * np.eye(size)
    vectors, weights = random.normal(size=(3, size)), random.random(size)
    with patch.multiple(lapack, _PANEL=panel, _STRIP=panel, _PIECE=piece), Workers(2) as pool:
        forward = lapack.divide(factor, vectors, pool)
        backward = lapack.divide(factor, vectors, pool, transposed=True)
        square = lapack.lower_square(factor, weights, pool)
    np.testing.assert_allclose(forward @ factor.T, vectors, atol=1e-10)
    np.testing.assert_allclose(backward @ factor, vectors, atol=1e-10)
    np.testing.assert_allclose(np.tril(square), np.tril(factor.T * weights @ factor), atol=1e-10)
