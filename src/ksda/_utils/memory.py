"""How much memory a fit may use."""

import re
from functools import cache
from pathlib import Path

import psutil

from ksda._utils.validation import is_word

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
