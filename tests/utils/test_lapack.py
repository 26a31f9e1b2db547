from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda._utils import lapack
from ksda._utils.workers import Workers
from ksda.core.devices import PROCESSOR


@pytest.mark.parametrize("size", [1, 2, 64, 65, 203])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_routines_match_numpy_and_leave_the_upper_triangle(size, dtype, tolerance):
    root = np.random.default_rng(0).normal(size=(size, size))
    matrix = root @ root.T / size + np.eye(size)
    work = (matrix - np.eye(size)).astype(dtype)
    expected = np.linalg.cholesky(matrix)

    solved = lapack.solve_ridged(work, np.ones(size), root[:, :3])
    np.testing.assert_allclose(np.tril(work), expected, atol=tolerance)
    np.testing.assert_allclose(solved, np.linalg.solve(matrix, root[:, :3]), atol=tolerance)
    lapack.invert_lower(work)
    np.testing.assert_allclose(np.tril(work), np.linalg.inv(expected), atol=tolerance)
    np.testing.assert_array_equal(np.triu(work, 1), np.triu(matrix.astype(dtype), 1))


def test_work_in_pieces_gives_the_same_inverse(monkeypatch):
    monkeypatch.setattr(lapack, "_SLAB", 50)
    monkeypatch.setattr(lapack, "_PANEL", 16)
    matrix = np.cov(np.random.default_rng(0).normal(size=(230, 900)))
    work = np.tril(matrix)
    lapack.cholesky(work)
    lapack.invert_lower(work)
    np.testing.assert_allclose(work.T @ work, np.linalg.inv(matrix), atol=1e-11)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        lapack.cholesky(np.array([[1.0, 2.0], [2.0, 1.0]]))


def test_a_column_major_matrix_is_refused():
    with pytest.raises(ValueError, match="contiguous"):
        lapack.cholesky(np.eye(3, order="F"))


@pytest.mark.parametrize("size", [1, 3, 64, 67, 128, 129, 300])
def test_the_fused_inverse_matches_numpy(size):
    root = np.random.default_rng(0).normal(size=(size, size))
    matrix = root @ root.T / size + np.eye(size)
    work = np.tril(matrix).astype(np.float32)
    lapack.invert_cholesky(work)
    np.testing.assert_allclose(work, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-5)
    product = lapack.multiply_by_square(work, root[:2])
    np.testing.assert_allclose(product, root[:2] @ np.linalg.inv(matrix), atol=1e-4)
    with pytest.raises(np.linalg.LinAlgError):
        lapack.invert_cholesky(-np.eye(size, dtype=np.float32))


@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 1), (np.float64, 70), (np.float32, 140)])
def test_the_symmetric_inverse_and_product_read_only_the_lower_triangle(dtype, size):
    root = np.random.default_rng(0).normal(size=(size, size))
    work, expected = np.tril(matrix := root @ root.T / size).astype(dtype), matrix + np.eye(size)
    lapack.invert_ridged(work, 1.0)
    np.testing.assert_allclose(work, np.tril(np.linalg.inv(expected)), atol=1e-5)
    np.testing.assert_allclose(
        lapack.multiply_symmetric(work, root[:2]) @ expected, root[:2], atol=1e-4
    )


@given(size=st.integers(1, 40), panel=st.integers(1, 15), piece=st.integers(1, 15))
def test_work_in_pieces_matches_the_formulas(size, panel, piece):
    random = np.random.default_rng(size)
    factor = np.tril(random.normal(size=(size, size))) / size + 2 * np.eye(size)
    vectors, weights = random.normal(size=(3, size)), random.random(size)
    with patch.multiple(lapack, _PANEL=panel, _PIECE=piece), Workers(2):
        forward = lapack.divide(factor, vectors)
        backward = lapack.divide(factor, vectors, transposed=True)
        with patch("ksda.core.devices._STRIP", panel):
            square = PROCESSOR.lower_square(factor, weights)
    np.testing.assert_allclose(forward @ factor.T, vectors, atol=1e-10)
    np.testing.assert_allclose(backward @ factor, vectors, atol=1e-10)
    np.testing.assert_allclose(np.tril(square), np.tril(factor.T * weights @ factor), atol=1e-10)
