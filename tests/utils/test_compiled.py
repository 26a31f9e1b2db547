import subprocess
import sys

from ksda._utils.compiled import compiled


def test_a_loop_with_nowhere_to_be_cached_still_runs_and_calls_another():
    # Code from no file has no cache folder, just as a read-only install without a home has none.
    names = {"compiled": compiled}
    exec(
        "@compiled\ndef half(x): return x / 2\n@compiled\ndef quarter(x): return half(half(x))",
        names,
    )
    assert names["quarter"](10.0) == 2.5
    assert names["half"].machine_code.signatures


def test_numba_is_not_imported_before_a_loop_runs():
    script = "import sys, ksda.cli; from ksda import KSDA; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
