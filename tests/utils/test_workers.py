import os
import signal
import subprocess
import sys
import threading

import joblib
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from ksda import KDA
from ksda._utils import workers as workers_module
from ksda._utils.workers import Workers, in_parallel, lend_to_blas, parse_budget
from tests.samples import blobs


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


@pytest.fixture
def three_blas_threads(monkeypatch):
    """The tests run with one, under which a forgotten limit would not show."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    with threadpool_limits(3):
        yield


@pytest.mark.parametrize("main_leaves_first", [True, False])
def test_pools_in_two_threads_restore_the_blas_limit(three_blas_threads, main_leaves_first):
    entered, may_leave, counts = threading.Event(), threading.Event(), []

    def other():
        with Workers() as workers:
            counts.append(workers.count)
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=other)
    with Workers() as workers:
        thread.start()
        entered.wait()
        assert (blas_threads(), counts, workers.count) == ({1}, [3], 3)
        with lend_to_blas():
            assert blas_threads() == {3}
        assert blas_threads() == {1}
        if not main_leaves_first:
            may_leave.set()
            thread.join()
    may_leave.set()
    thread.join()
    assert blas_threads() == {3}


def test_the_default_count_follows_the_blas_limit(three_blas_threads):
    with threadpool_limits(2), Workers() as workers:
        assert workers.count == 2


def test_the_environment_limits_threads_where_no_blas_is_seen(three_blas_threads, monkeypatch):
    monkeypatch.setattr(workers_module, "_blas", lambda: ThreadpoolController().select(prefix=""))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with Workers() as workers:
        assert workers.count == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_taskset_and_ulimit_are_respected():
    code = """
import os, resource, psutil
from ksda._utils.workers import Workers, parse_budget
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
with Workers() as usual, Workers(-1) as every:
    print(usual.count, every.count)
hard = resource.getrlimit(resource.RLIMIT_AS)[1]  # it cannot be raised
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, hard))
print(round(parse_budget("auto") / 1e8))
"""
    free = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert subprocess.check_output([sys.executable, "-c", code], env=free).split() == [
        b"1",
        b"1",
        b"5",
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_predicts_can_predict():
    X, y = blobs(gap=5)
    model, stop = KDA().fit(X, y), threading.Event()

    def keep_predicting():
        while not stop.is_set():
            model.predict(X[:2])

    thread = threading.Thread(target=keep_predicting)
    thread.start()
    try:
        for _ in range(20):
            if (child := os.fork()) == 0:
                status = 1
                try:
                    signal.alarm(20)
                    status = int(model.score(X, y) < 0.9)
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


def test_nested_maps_keep_their_order(workers):
    def inner(count):
        return sum(in_parallel(abs, range(count)))

    assert in_parallel(inner, range(20)) == [sum(range(count)) for count in range(20)]


def test_an_idle_thread_helps_with_the_work_of_a_task(workers):
    both_at_work = threading.Barrier(2, timeout=20)

    def task(n_jobs):
        return sorted(in_parallel(lambda _: both_at_work.wait(), range(n_jobs)))

    assert in_parallel(task, [2, 0]) == [[0, 1], []]


def test_workers_within_a_task_start_no_more_threads(workers):
    def task(n_jobs):
        with Workers(n_jobs):
            return set(in_parallel(lambda _: threading.current_thread(), range(50)))

    assert len(set().union(*in_parallel(task, [4, 4, 4]))) <= 2
    assert [len(threads) for threads in in_parallel(task, [1, 1, 1])] == [1, 1, 1]


def test_a_failure_within_a_task_reaches_the_caller(workers):
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda count: in_parallel(lambda n: 1 / (9 - n), range(count)), range(12))


def test_a_failure_cancels_the_work_not_yet_started():
    started = []

    def task(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Workers(2):
        in_parallel(task, range(1000))
    assert len(started) < 10


@pytest.mark.parametrize(
    ("size", "expected"),
    [("4GB", 4e9), ("512 MiB", 2**29), ("1.5g", 1.5e9), (1000, 1000), (2e9, 2e9), (1e18, 1e18)],
)
def test_sizes(size, expected):
    assert parse_budget(size) == expected


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/jobs/7", {"jobs/memory.max": "2000000000\n", "jobs/7/memory.max": "max\n"}),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "2000000000\n"}),
    ],
)
def test_the_default_is_half_of_a_containers_limit(tmp_path, monkeypatch, group, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": group, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits = workers_module._container_limits(tmp_path)
    monkeypatch.setattr(workers_module, "_container_limits", lambda: limits)
    assert parse_budget("auto") == 10**9
