"""A thread pool that takes turns with BLAS's own threads.

Mid-sized matrices use the cores best when each thread has its own matrix and BLAS has one
thread. Only a factorisation too large to duplicate is handed to BLAS's threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Self, TypeVar

import scipy.linalg  # noqa: F401  # its BLAS must be loaded before the controller looks
from threadpoolctl import ThreadpoolController

from ksda.compute.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SharedBlasLimit:
    """BLAS's thread count is process-wide, so overlapping fits must share one limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None
        self._allowed = 1

    def acquire(self) -> int:
        """Hold BLAS to one thread, and return how many it was allowed before."""
        with self._lock:
            if self._users == 0:
                counts = [library["num_threads"] for library in _blas().info()]
                self._allowed = min(counts, default=os.cpu_count() or 1)
                self._limiter = _blas().limit(limits=1)
            self._users += 1
            return self._allowed

    def set(self, threads: int) -> None:
        with self._lock:
            _blas().limit(limits=threads)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limiter.restore_original_limits()


_limit = _SharedBlasLimit()


def _mark_as_worker() -> None:
    _this_thread.is_worker = True


class Workers:
    """The threads of one fit or prediction. Use it as a context manager."""

    def __init__(self, n_jobs: int | None = None, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None
        self.count = 1

    def __enter__(self) -> Self:
        allowed = _limit.acquire()
        if self._n_jobs is None:
            self.count = allowed
        elif self._n_jobs < 0:
            self.count = max(1, (os.cpu_count() or 1) + 1 + self._n_jobs)
        else:
            self.count = self._n_jobs
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._pool is not None:
                self._pool.shutdown(cancel_futures=True)
        finally:
            _limit.release()

    def stream(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield results in order, with few in flight so that memory stays bounded."""
        if self._serial or len(items) < 2:
            yield from map(function, items)
            return
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count, initializer=_mark_as_worker)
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

    @contextmanager
    def lend_to_blas(self, worthwhile: bool = True) -> Iterator[None]:
        """Let BLAS use all of this pool's cores for one large operation."""
        if self._serial or not worthwhile:
            yield
            return
        _limit.set(self.count)
        try:
            yield
        finally:
            _limit.set(1)

    @property
    def _serial(self) -> bool:
        # A task that waited on its own pool could deadlock it.
        return self.count == 1 or getattr(_this_thread, "is_worker", False)
