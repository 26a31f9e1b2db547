"""What a fit takes from the machine: its threads, its share of the memory, and a progress display.

A fit or a prediction opens `Workers`. Any code that it calls can then hand work to those threads
by `in_parallel`, and so can that work in turn. Outside of any `Workers`, it is a plain loop.

The threads take turns with BLAS's own. Mid-sized matrices use the cores best when each thread has
its own matrix and BLAS has one thread. Only a factorisation too large to duplicate is handed to
BLAS's threads.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import joblib
import psutil
import scipy.linalg  # noqa: F401  # its BLAS must be loaded before the controller looks
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ksda._utils.arrays import row_blocks
from ksda._utils.guards import InputError
from ksda._utils.validation import is_word

if TYPE_CHECKING:
    import rich.progress


Item = TypeVar("Item")


def _bars_in_terminal() -> "rich.progress.Progress":
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    )


class Progress(AbstractContextManager["Progress"]):
    """One line for each stage of a fit. Use it as a context manager."""

    # The app puts its own here, to show the stages in its page.
    new_display: "Callable[[], rich.progress.Progress]" = _bars_in_terminal

    def __init__(self, verbose: bool = False) -> None:
        self._display = Progress.new_display() if verbose else None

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
Array = TypeVar("Array", bound=NDArray[Any])
# Like `itertools.starmap`, but the calls run in other processes.
RemoteMap = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]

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

    pool: ThreadPoolExecutor
    owner: int  # the thread that opened the pool
    _blas_threads = 1  # what BLAS was allowed before it was last limited

    def __init__(
        self,
        n_jobs: int | None = None,
        progress: Progress | None = None,
        remote_map: RemoteMap | None = None,
    ) -> None:
        """With no `n_jobs`, there are as many threads as BLAS was allowed. −1 means every core."""
        self.progress = progress or Progress()
        self.count, self.remote_map = n_jobs or 0, remote_map
        self.limits_blas = False
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self.limits_blas = _turn_to_limit.acquire(blocking=False)
        if self.limits_blas:
            self._exits.callback(_turn_to_limit.release)
            counts = [library["num_threads"] for library in _blas().info()]
            Workers._blas_threads = min([*(counts or _threads_asked_for()), joblib.cpu_count()])
            self._exits.enter_context(_blas().limit(limits=1))
        self.count = self.count or Workers._blas_threads
        if self.count < 0:
            self.count = max(1, joblib.cpu_count() + 1 + self.count)
        outer = current_workers()
        if outer.count > 1 and outer.is_in_task:  # as a study's fits are: they share its threads
            self.pool, self.owner = outer.pool, outer.owner
        else:
            self.pool = ThreadPoolExecutor(self.count, thread_name_prefix="ksda-worker")
            self.owner = threading.get_ident()
            self._exits.callback(self.pool.shutdown, cancel_futures=True)
        self._exits.callback(_current.reset, _current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def is_in_task(self) -> bool:
        return threading.get_ident() != self.owner


_current: ContextVar[Workers] = ContextVar("workers")
_ALONE = Workers(1)


def current_workers() -> Workers:
    return _current.get(_ALONE)


def stage(description: str) -> AbstractContextManager[None]:
    """Show a stage of the current fit, if its progress is shown."""
    return current_workers().progress.stage(description)


def streamed(
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterable[Result]:
    """The results in order, with few in flight at a time. A `label` gives them a progress bar."""
    workers = current_workers()
    is_shared = workers.count > 1 and len(items) > 1
    results = _from_pool(workers, function, items) if is_shared else map(function, items)
    return workers.progress.track(results, len(items), label) if label else results


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], *, worthwhile: bool = True
) -> list[Result]:
    return list((streamed if worthwhile else map)(function, items))


def filled_in_blocks(out: Array, function: Callable[[slice], Any], block_rows: int) -> Array:
    """`out`, once each block of its rows has been set to `function(rows)`."""

    def fill(rows: slice) -> None:
        out[rows] = function(rows)

    in_parallel(fill, row_blocks(len(out), block_rows))
    return out


def _from_pool(
    workers: Workers, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    # Each job waits in a list of its own, and belongs to the first thread that takes it out.
    pending: deque[tuple[Future[Result], list[Any]]] = deque()

    def oldest_result() -> Result:
        # A task that only waited for the pool could deadlock it. So it works through its own jobs,
        # and any thread that has nothing else to do takes some of them.
        if workers.is_in_task:
            for _, job in pending:
                if not pending[0][0].done():
                    _take_and_run(job)
        return pending.popleft()[0].result()

    for item in items:
        future = Future[Result]()
        job = [(future, partial(copy_context().run, function, item))]
        pending.append((future, job))
        workers.pool.submit(_take_and_run, job)
        if len(pending) > 2 * workers.count:
            yield oldest_result()
    while pending:
        yield oldest_result()


def _take_and_run(job: list[Any]) -> None:
    try:
        future, call = job.pop()
    except IndexError:
        return
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)


def offload(
    function: Callable[..., Result],
    arguments_of: Callable[[Item], tuple[Any, ...]],
    items: Sequence[Item],
    label: str,
) -> Iterable[Result]:
    """Each `function(*arguments_of(item))` in order, computed on a cluster if there is one.

    `arguments_of` always runs in this process, so only what each call needs has to travel.
    """
    workers = current_workers()
    if workers.remote_map is None:
        return streamed(lambda item: function(*arguments_of(item)), items, label)
    results = workers.remote_map(function, map(arguments_of, items))
    return workers.progress.track(results, len(items), label)


def lend_to_blas(worthwhile: bool = True) -> AbstractContextManager[object]:
    """Let BLAS use all of the workers' cores for one large operation."""
    workers = current_workers()
    may_lend = worthwhile and workers.limits_blas and workers.count > 1 and not workers.is_in_task
    return _blas().limit(limits=workers.count) if may_lend else nullcontext()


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
    raise InputError(
        f"max_memory must be 'auto', bytes, or a size such as '4GB'; got {max_memory!r}.",
        max_memory=[],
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
