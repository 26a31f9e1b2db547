"""Running many fits side by side, so that neither a failure nor an interruption loses the rest."""

import json
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from ksda._utils.workers import Progress

Outcome = dict[str, Any]  # JSON values. A failure has only "error".
Trial = Callable[[], Outcome]

_HEADER = b'{"ksda checkpoint": 1}\n'


def run_jobs(
    jobs: dict[str, Trial],
    n_jobs: int | None,
    checkpoint: Path | None = None,
    verbose: bool = False,
    label: str = "Fitting",
) -> dict[str, Outcome]:
    """Each job's outcome. A key must identify the job's inputs, since a checkpoint goes by keys."""
    outcomes = {} if checkpoint is None else _remembered(checkpoint)
    waiting = {key: job for key, job in jobs.items() if key not in outcomes}
    notices: dict[str, None] = {}
    with Progress(verbose and bool(waiting)) as progress:
        for key, outcome, said in progress.track(_finish(waiting, n_jobs), len(waiting), label):
            outcomes[key] = outcome
            notices |= dict.fromkeys(said)
            if checkpoint is not None and "error" not in outcome:  # a failure is tried again
                with checkpoint.open("a", encoding="utf-8") as file:
                    file.write("\n" + json.dumps([key, outcome]))
    for notice in list(notices)[:5]:
        warnings.warn(notice, stacklevel=3)
    return {key: outcomes[key] for key in jobs}


def _remembered(checkpoint: Path) -> dict[str, Outcome]:
    if not checkpoint.exists() or not checkpoint.stat().st_size:
        checkpoint.write_bytes(_HEADER)
    outcomes = {}
    with checkpoint.open("rb") as file:
        if file.readline(len(_HEADER)) != _HEADER:
            raise ValueError(f"{checkpoint} exists and is not a checkpoint. Name another file.")
        for line in file:
            try:
                key, outcome = json.loads(line)
            except (ValueError, TypeError):  # cut short by an interruption
                continue
            outcomes[key] = outcome
    return outcomes


def _finish(jobs: dict[str, Trial], n_jobs: int | None) -> Iterator[tuple[str, Outcome, list[str]]]:
    waiting, is_isolating = dict(jobs), False
    while waiting:
        # When a worker process dies, the whole pool fails, and we cannot tell which job killed it.
        # So jobs then run one at a time until it happens again, and that job is marked as failed.
        keys = list(waiting)[:1] if is_isolating else list(waiting)
        pool = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            for result in pool(delayed(_attempt)(key, waiting[key]) for key in keys):
                del waiting[result[0]]
                yield result
        except BrokenExecutor:
            if is_isolating:
                del waiting[keys[0]]
                yield keys[0], {"error": "Its process died, perhaps for lack of memory."}, []
            is_isolating = not is_isolating


def _attempt(key: str, job: Trial) -> tuple[str, Outcome, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = job()
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
    return key, outcome, [str(warning.message) for warning in caught]
