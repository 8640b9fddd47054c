"""The memory that this process may use, inside a container or not."""

from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_MOUNT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def available_memory() -> int:
    """Bytes that can still be allocated without swapping or passing a memory limit."""
    limits = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            limits.append(int(limit[0]) - _memory_held(group))
    return max(0, min(limits))


def format_bytes(size: float) -> str:
    """A size as people write it: "300 MB", "4.0 GB"."""
    return f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{size / 2**20:.0f} MB"


def _memory_held(group: Path) -> int:
    """What a control group uses, leaving out the file cache, which the kernel gives back."""
    words = _words(group / "memory.stat")
    stat = dict(zip(words[::2], words[1::2], strict=True))
    return sum(int(stat.get(key, 0)) for key in ("anon", "shmem", "total_rss", "total_shmem"))


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits all apply."""
    for line in _text(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = CGROUP_MOUNT  # version 2
        elif controller in controllers.split(","):
            mount = CGROUP_MOUNT / controller
        else:
            continue
        group = Path(path.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))


def _words(file: Path) -> list[str]:
    return _text(file).split()


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
