"""Output files: nothing is overwritten, lost or left behind."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import ksda
from ksda._utils.atomic import write_csv
from ksda.cli.output import check_outputs
from tests.commands import error_from, write
from tests.samples import blobs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, pipes and signals")


def python(code, **options):
    prelude = "import os; from pathlib import Path; from ksda._utils.atomic import replacing\n"
    return subprocess.run([sys.executable, "-c", prelude + code], check=False, **options)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_is_refused(link):
    Path("data.csv").write_text("rows")
    link("data.csv", "other")
    assert "already used" in error_from("fit", "data.csv", "-o", "other")
    assert "already used" in error_from("predict", "model.ksda", "data.csv", "-o", "other")


def test_standard_output_that_is_a_log_is_appended_to():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        python("with replacing(Path('/dev/stdout')) as file: file.write(b'later')", stdout=log)
    assert Path("log").read_text() == "earlier\nlater"


def test_termination_while_saving_leaves_only_the_earlier_file():
    Path("model.ksda").write_text("earlier")
    ended = python("with replacing(Path('model.ksda')) as file: os.kill(os.getpid(), 15)")
    assert ended.returncode == -signal.SIGTERM
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"model.ksda": "earlier"}


def test_a_writable_file_in_a_read_only_folder_is_refused_before_the_work():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder) / "model.ksda").touch()
        model.chmod(0o666)
        os.chmod(folder, 0o555)
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with pytest.raises(PermissionError, match=r"model\.ksda"):
                check_outputs([model], [])
        finally:
            os.seteuid(user)


def test_a_file_is_marked_for_excel_only_if_some_block_needs_it():
    plain, accented = (pd.DataFrame({"prediction": [name]}) for name in ("gut", "bösartig"))
    write_csv([plain, accented], path := Path("out.csv"))
    assert path.read_bytes() == "prediction\ngut\nbösartig\n".encode("utf-8-sig")
    write_csv([plain, plain], path)
    assert path.read_bytes() == b"prediction\ngut\ngut\n"


def test_the_files_that_hold_the_labels_are_not_overwritten():
    for name in ("X.npy", "labels.npy", "sheet.csv", "metrics.csv"):
        Path(name).touch()
    assert "already used" in error_from(
        "fit", "X.npy", "--target", "labels.npy", "-o", "labels.npy"
    )
    for command in (["fit"], ["predict", "model.ksda"]):
        assert "already used" in error_from(
            *command, "X.npy", "--metadata", "sheet.csv", "-o", "sheet.csv"
        )
    assert "already used" in error_from("fit", "metrics.csv", "--export", ".")


def test_the_model_is_saved_though_the_reader_has_left():
    X, y = blobs(30)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "ksda", "fit", write("data.csv", X, label=y), "-o", "m.ksda"]
    ended = subprocess.run(command, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert ended.returncode == 0
    assert ksda.load("m.ksda").score(pd.read_csv("data.csv"), y) > 0.9
