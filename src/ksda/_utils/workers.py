"""What a fit takes from the machine: its threads, its share of the memory, and a progress display.

The thread pool takes turns with BLAS's own threads. Mid-sized matrices use the cores best when each
thread has its own matrix and BLAS has one thread. Only a factorisation too large to duplicate is
handed to BLAS's threads.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import joblib
import psutil
import scipy.linalg  # noqa: F401  # its BLAS must be loaded before the controller looks
from threadpoolctl import ThreadpoolController

from ksda._utils.validation import is_word

if TYPE_CHECKING:
    import rich.progress


Item = TypeVar("Item")


class Progress(AbstractContextManager["Progress"]):
    """One line for each stage of a fit. Use it as a context manager."""

    def __init__(self, verbose: bool = False) -> None:
        self._display: rich.progress.Progress | None = None
        if verbose:
            from rich import console, progress

            self._display = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                redirect_stdout=False,
            )

    def __exit__(self, *_: object) -> None:
        if self._display is not None and self._display.tasks:
            self._display.stop()

    @contextmanager
    def stage(self, description: str) -> Iterator[None]:
        """Show a stage whose length is not known in advance."""
        if self._display is None:
            yield
            return
        self._display.start()
        task = self._display.add_task(description, total=None)
        yield
        self._display.update(task, total=1, completed=1)

    def track(self, items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
        if self._display is None:
            return items
        self._display.start()
        return self._display.track(items, total=total, description=description)


# --- Threads ---


Result = TypeVar("Result")
# Like `itertools.starmap`, but the calls run in other processes.
RemoteMap = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]

_THREAD_NAME = "ksda-worker"
# BLAS has one thread count for the whole process, and only the thread that lowered it can restore
# it. So only the pool that holds this lock limits it. A pool that finds the lock taken goes on
# without it. Waiting could hang a forked process, in which the lock's holder no longer exists.
_turn_to_limit = threading.Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _threads_asked_for() -> list[int]:
    """The limits in the environment, for a BLAS that threadpoolctl cannot see, such as Apple's."""
    values = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    return [int(value) for value in values if value.isdecimal() and int(value)]


class Workers:
    """The threads of one fit or prediction. Use it as a context manager."""

    _blas_threads = 1  # what BLAS was allowed before it was last limited

    def __init__(
        self,
        n_jobs: int | None = None,
        progress: Progress | None = None,
        remote_map: RemoteMap | None = None,
    ) -> None:
        """With no `n_jobs`, there are as many threads as BLAS was allowed. −1 means every core."""
        self.progress = progress or Progress()
        self._n_jobs, self._remote_map = n_jobs, remote_map
        self._pool: ThreadPoolExecutor | None = None
        self._exits = ExitStack()
        self._limits_blas = False
        self.count = 1

    def __enter__(self) -> Self:
        self._limits_blas = _turn_to_limit.acquire(blocking=False)
        if self._limits_blas:
            self._exits.callback(_turn_to_limit.release)
            counts = [library["num_threads"] for library in _blas().info()]
            Workers._blas_threads = min([*(counts or _threads_asked_for()), joblib.cpu_count()])
            self._exits.enter_context(_blas().limit(limits=1))
        self.count = self._n_jobs or Workers._blas_threads
        if self.count < 0:
            self.count = max(1, joblib.cpu_count() + 1 + self.count)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def stream(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield results in order, with few in flight so that memory stays bounded."""
        if self._serial or len(items) < 2:
            yield from map(function, items)
            return
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count, thread_name_prefix=_THREAD_NAME)
            self._exits.callback(self._pool.shutdown, cancel_futures=True)
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        parallel: bool = True,
        label: str | None = None,
    ) -> list[Result]:
        """All the results. A `label` gives the work a progress bar."""
        results = self.stream(function, items) if parallel else map(function, items)
        return list(self.progress.track(results, len(items), label) if label else results)

    def offload(
        self,
        function: Callable[..., Result],
        arguments_of: Callable[[Item], tuple[Any, ...]],
        items: Sequence[Item],
    ) -> Iterator[Result]:
        """Yield `function(*arguments_of(item))` in order, computed on a cluster if there is one.

        `arguments_of` always runs in this process, so only what each call needs has to travel.
        """
        if self._remote_map is None:
            return self.stream(lambda item: function(*arguments_of(item)), items)
        return self._remote_map(function, map(arguments_of, items))

    def lend_to_blas(self, worthwhile: bool = True) -> AbstractContextManager[object]:
        """Let BLAS use all of this pool's cores for one large operation."""
        may_lend = worthwhile and self._limits_blas and not self._serial
        return _blas().limit(limits=self.count) if may_lend else nullcontext()

    @property
    def _serial(self) -> bool:
        # A task that waited on its own pool could deadlock it.
        return self.count == 1 or threading.current_thread().name.startswith(_THREAD_NAME)


SERIAL = Workers(1)  # for callers that want no threads


# --- Memory ---


_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def parse_budget(max_memory: object) -> int:
    """Bytes, from "auto", a number of bytes, or a size such as "4GB" or "512 MiB"."""
    if is_word(max_memory, "auto"):
        return min(psutil.virtual_memory().total, *_container_limits(), *_address_space()) // 2
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?)\s*([a-z]*)", str(max_memory).strip().lower())
    if match and match[2] in _UNITS and float(match[1]) > 0:
        return int(float(match[1]) * _UNITS[match[2]])
    raise ValueError(
        f"max_memory must be 'auto', bytes, or a size such as '4GB'; got {max_memory!r}."
    )


def _address_space() -> list[int]:
    """What `ulimit -v` leaves to this process, where it is set."""
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return [max(limit - process.memory_info().vms, 0)] if limit > 0 else []


@cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """The limits on this process's control group and those above it, in either cgroup version."""
    groups = [
        Path(line.split(":", 2)[-1].lstrip("/"))
        for line in _read(root / "proc/self/cgroup").splitlines()
    ]
    folders = {folder for group in (Path(), *groups) for folder in (group, *group.parents)}
    texts = [
        _read(root / "sys/fs/cgroup" / mount / folder / name).strip()
        for folder in folders
        for mount, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes"))
    ]
    return [int(text) for text in texts if text.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
