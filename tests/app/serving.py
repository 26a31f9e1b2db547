"""The app as a user starts it: a process of its own, on a port of its own choosing."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit


@dataclass
class App:
    process: subprocess.Popen
    address: str
    temporary: Path  # where it was told to keep its private folder

    @property
    def port(self):
        return urlsplit(self.address).port

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def token(self):
        return self.address.partition("token=")[2]


@contextmanager
def serving(folder, *arguments, **variables):
    """It ends by checking that the app left nothing behind, and never showed a traceback."""
    temporary, log = folder / "temporary", folder / "app.log"
    temporary.mkdir()
    # NiceGUI behaves differently if it sees that it is under pytest.
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment |= {"TMPDIR": str(temporary), **variables}
    command = [sys.executable, "-m", "ksda", "app", *map(str, arguments)]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment, cwd=folder
        ) as process,
    ):
        try:
            yield App(process, process.stdout.readline().strip(), temporary)
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()
    assert not list(temporary.iterdir())
