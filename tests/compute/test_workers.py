import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ksda.compute.workers import Workers


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_overlapping_pools_restore_the_blas_limit():
    before = blas_threads()
    first, second = Workers().__enter__(), Workers().__enter__()
    assert blas_threads() == {1}
    assert first.count == second.count == min(before)
    first.__exit__()
    second.__exit__()
    assert blas_threads() == before


def test_the_default_count_follows_the_blas_limit():
    with threadpool_limits(1), Workers() as workers:
        assert workers.count == 1


def test_nested_maps_keep_their_order(workers):
    def inner(count):
        return sum(workers.map(abs, range(count)))

    assert workers.map(inner, range(20)) == [sum(range(count)) for count in range(20)]


def test_a_failure_cancels_the_work_not_yet_started():
    started = []

    def task(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.map(task, range(1000))
    assert len(started) < 10
