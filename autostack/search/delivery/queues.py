"""How jobs that wait in one queue will fall to the workers."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Job = TypeVar("Job", bound=Hashable)


def loads_of(seconds: Mapping[Job, float], workers: int) -> dict[Job, float]:
    """For each job, the seconds that its worker is busy, if the longest go first."""
    loads: dict[Job, float] = {}
    for queue in _share_out(sorted(seconds, key=lambda job: -seconds[job]), seconds, workers):
        loads |= dict.fromkeys(queue, sum(seconds[job] for job in queue))
    return loads


def line_up(
    granted: Mapping[Job, float], least: Mapping[Job, float], workers: int
) -> dict[Job, float]:
    """The jobs in the order to begin them, each with the least that those behind it need.

    Jobs that cannot be cut to what they were granted go first, as the others can make up for a
    late start. Otherwise the longest do.
    """
    seconds = {job: max(granted[job], least[job]) for job in granted}
    order = sorted(seconds, key=lambda job: (least[job] <= granted[job], -seconds[job]))
    behind = dict.fromkeys(order, 0.0)
    for queue in _share_out(order, seconds, workers):
        needed = 0.0
        for job in reversed(queue):
            behind[job], needed = needed, needed + least[job]
    return behind


def _share_out(order: Iterable[Job], seconds: Mapping[Job, float], workers: int) -> list[list[Job]]:
    queues: list[list[Job]] = [[] for _ in range(min(workers, len(seconds)))]
    loads = [0.0] * len(queues)
    for job in order:
        worker = loads.index(min(loads))
        queues[worker].append(job)
        loads[worker] += seconds[job]
    return queues
