import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

from ksda._utils.compiled import compiled, putting_off_numba
from ksda.core.distances import manhattan, squared_euclidean


def test_a_loop_with_nowhere_to_be_cached_still_runs_and_calls_another():
    # Code from no file has no cache folder, just as a read-only install without a home has none.
    names = {"compiled": compiled}
    exec(
        "@compiled\ndef half(x): return x / 2\n@compiled\ndef quarter(x): return half(half(x))",
        names,
    )
    assert names["quarter"](10.0) == 2.5


@pytest.mark.parametrize("fault", ["index cut short", "code cut short", "cannot be written"])
def test_a_damaged_cache_is_compiled_afresh(fault, tmp_path):
    (script := tmp_path / "loops.py").write_text(
        "from ksda._utils.compiled import compiled\n"
        "@compiled\ndef half(x): return x / 2\n"
        "@compiled\ndef quarter(x): return half(half(x))\n"
    )
    assert runpy.run_path(str(script))["quarter"](10.0) == 2.5
    files = list(tmp_path.rglob("*.nbc" if fault == "code cut short" else "*.nbi"))
    assert len(files) == 2
    for file in files:
        if fault == "cannot be written":
            file.unlink()
            file.mkdir()
        else:
            file.write_bytes(file.read_bytes()[:30])
    assert runpy.run_path(str(script))["quarter"](10.0) == 2.5


@pytest.mark.parametrize("distance", [manhattan, squared_euclidean])
def test_numpy_does_a_little_of_a_loops_work_as_numba_does(distance, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 6))
    expected = distance(X[:200], X)
    monkeypatch.delitem(sys.modules, "numba")
    monkeypatch.setattr(compiled, "__call__", lambda *_: 1 / 0)
    monkeypatch.setattr("ksda._utils.compiled._STEPS_WITHOUT_NUMBA", 500_000)
    with putting_off_numba():
        np.testing.assert_allclose(distance(X[:200], X), expected, atol=1e-12)
        with pytest.raises(ZeroDivisionError):  # so many steps are worth starting Numba for
            distance(X, X)
    with pytest.raises(ZeroDivisionError):
        distance(X[:200], X)


def test_only_a_process_that_compiles_says_so(tmp_path):
    script = "from ksda.core.distances import *; X = np.eye(2); hamming(X, X); manhattan(X, X)"
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for n_times in (1, 0):
        ended = subprocess.run([sys.executable, "-c", script], capture_output=True, env=variables)
        assert (ended.returncode, ended.stderr.count(b"compiling")) == (0, n_times)


def test_numba_is_not_imported_before_a_loop_runs():
    script = "import sys, ksda.cli; from ksda import KSDA; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
