import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# SciPy reads this on import; without it scikit-learn skips its array API check.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

os.environ.setdefault("MPLBACKEND", "agg")

pytest.register_assert_rewrite("tests.corpus")

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


# The limits and sizes that tests lower, so that a small input behaves as a large one does.
LIMITS = {
    "file bytes": "ksda._utils.guards.MOST_FILE_BYTES",
    "files": "ksda._utils.guards.MOST_FILES",
    "bytes in memory": "ksda._utils.arrays.MOST_BYTES_IN_MEMORY",
    "cells of a large text": "ksda.io.text._MANY_CELLS",
    "cells in a block of text": "ksda.io.text._PART_CELLS",
    "cells in a block of .npy": "ksda.io.replay._CELLS_AT_ONCE",
    "cells in a block of .parquet": "ksda.io.formats.parquet._BATCH_CELLS",
    "rows of a sparse basis": "ksda.data.steps.completions._MOST_BASIS_ROWS",
    "bytes in a round on Dask": "ksda.data.on_dask._ROUND_BYTES",
    "the gathering of rows from Dask": "ksda.data.on_dask.gathered",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """No test leaves files in the checkout, and a message holds no path but the file's own name."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lower(monkeypatch):
    return lambda limit, value: monkeypatch.setattr(LIMITS[limit], value)


def pytest_collection_finish():
    # The libraries are imported by now, and every full collection would walk all their objects.
    gc.collect()
    gc.freeze()


@pytest.fixture
def paper_data():
    """The folder of the paper's data sets, which are not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("KSDA_DATA", default)) / "paper"
    if not folder.is_dir():
        pytest.skip("the paper's data sets are absent; set KSDA_DATA to the folder above paper/")
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def workers():
    from ksda._utils.workers import Workers

    with Workers(2) as pool:
        yield pool


@pytest.fixture
def iterate_beyond(monkeypatch):
    """Makes conjugate gradients run on small data: beyond so many landmarks, up to `most`."""
    from ksda.auto import policy

    def iterate(direct, most=10_000):
        monkeypatch.setattr(policy, "LANDMARKS", (100, direct, most))
        monkeypatch.setattr(policy, "CHEAP_DIRECT_PASS", 0)

    return iterate


@pytest.fixture
def short_searches(monkeypatch):
    """Cuts the slowest grids down to a few points each, for tests that do not judge the choice."""
    monkeypatch.setattr("ksda.estimators.classical.classifiers._MOST_COMPONENTS", 2)
    monkeypatch.setattr("ksda.auto.policy.CV_WIDTHS", (1.0, 8.0, 0.125))


@pytest.fixture
def empty_pdfs(monkeypatch):
    """An export still draws each figure and saves its SVG, but does not draw it again as a PDF."""
    from ksda.report.canvas import Canvas

    encode = Canvas.encode
    monkeypatch.setattr(
        Canvas,
        "encode",
        lambda self, figure, kind: b"" if kind == "pdf" else encode(self, figure, kind),
    )


@pytest.fixture(scope="session", autouse=True)
def small_rival_forest():
    """The forest that a study is compared with would take longer than most studies here."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("ksda.study.baselines._TREES", 25)
        yield
