import pytest

from tests.fuzz import KINDS, LABORATORY, fuzz


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files_fail_only_with_our_own_errors(kind, tmp_path):
    assert (
        fuzz(kind, 3 if kind == "mat" else 25 if kind in LABORATORY else 60, tmp_path)["refused"]
        > 0
    )
