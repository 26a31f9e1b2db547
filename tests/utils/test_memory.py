import pytest

from ksda._utils import workers


@pytest.mark.parametrize(
    ("size", "expected"),
    [("4GB", 4e9), ("512 MiB", 2**29), ("1.5g", 1.5e9), (1000, 1000), (2e9, 2e9), (1e18, 1e18)],
)
def test_sizes(size, expected):
    assert workers.parse_budget(size) == expected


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
    limits = workers._container_limits(tmp_path)
    monkeypatch.setattr(workers, "_container_limits", lambda: limits)
    assert workers.parse_budget("auto") == 10**9
