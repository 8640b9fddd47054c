"""How jobs that wait in one queue will fall to the workers."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

Job = TypeVar("Job", bound=Hashable)


def loads_of(seconds: Mapping[Job, float], workers: int) -> dict[Job, float]:
    """For each job, the seconds that its worker is busy."""
    loads: dict[Job, float] = {}
    for own in _share_out(seconds, workers):
        loads |= dict.fromkeys(own, sum(seconds[job] for job in own))
    return loads


def line_up(
    granted: Mapping[Job, float], least: Mapping[Job, float], workers: int
) -> dict[Job, float]:
    """The jobs in the order to begin them, each with the least that those behind it need.

    On each worker, jobs that cannot be cut to what they were granted go first, as the others can
    make up for a late start.
    """
    seconds = {job: max(granted[job], least[job]) for job in granted}
    start, behind = {}, {}
    for own in _share_out(seconds, workers):
        own.sort(key=lambda job: least[job] <= granted[job])
        for place, job in enumerate(own):
            start[job] = sum(seconds[earlier] for earlier in own[:place])
            behind[job] = sum(least[later] for later in own[place + 1 :])
    return {job: behind[job] for job in sorted(start, key=lambda job: start[job])}


def _share_out(seconds: Mapping[Job, float], workers: int) -> list[list[Job]]:
    """Each busy worker's jobs, if the longest go first."""
    shares: list[list[Job]] = [[] for _ in range(min(workers, len(seconds)))]
    loads = [0.0] * len(shares)
    for job in sorted(seconds, key=lambda job: -seconds[job]):
        worker = loads.index(min(loads))
        shares[worker].append(job)
        loads[worker] += seconds[job]
    return shares
