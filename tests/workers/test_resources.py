from types import SimpleNamespace

import joblib
import psutil
import pytest

from autostack.workers.local import LocalExecutor, resources

GB = 2**30
LAYOUTS = {
    "no control groups": ({}, 64 * GB),
    "version 2, unlimited": (
        {"self": "0::/", "memory.max": "max"},
        64 * GB,
    ),
    "version 2, limited by a parent": (
        {
            "self": "0::/pod/job",
            "pod/memory.max": 4 * GB,
            "pod/memory.stat": f"anon {GB}\nfile {2 * GB}\nshmem 0",
        },
        3 * GB,
    ),
    "version 1, in a container that sees its group as the root": (
        {
            "self": "4:cpu,cpuacct:/docker/a1\n3:memory:/docker/a1",
            "memory/memory.limit_in_bytes": 3 * GB,
            "memory/memory.stat": f"rss {GB}\ntotal_rss {GB}\ntotal_cache {GB}",
        },
        2 * GB,
    ),
    "version 1, unlimited": (
        {
            "self": "4:cpu:/\n3:memory:/",
            "memory/memory.limit_in_bytes": 2**63 - 4096,
        },
        64 * GB,
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores and 64 GB, with the control groups that are written to the folder."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(resources, "CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "self")
    return tmp_path


@pytest.mark.parametrize(("files", "memory"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tightest_limit_holds(machine, files, memory):
    for name, text in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert resources.available_memory() == memory


def test_little_memory_means_fewer_workers_by_default(machine):
    executor = LocalExecutor(memory=GB)
    assert executor.capacity == 2
    executor.close()
