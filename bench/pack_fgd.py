"""Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023), as a baseline.

It is told the commonest classes of pod beforehand. A node's fragmentation is the free GPU that a
random one of them could not use, and each pod goes where that grows least.
"""

import math
from collections import Counter
from functools import cache

from pack_trace import WHOLE, Pod, Room

COVERED = 0.95
NO_FIT = -1


def typical_classes(pods: list[Pod]) -> dict[Pod, float]:
    counts: Counter[Pod] = Counter()
    for pod, count in Counter(pod._replace(memory_mib=0) for pod in pods).most_common():
        if sum(counts.values()) < COVERED * len(pods):
            counts[pod] = count
    return {pod: count / sum(counts.values()) for pod, count in counts.items()}


def grade(growth: float) -> int:
    """The authors' plugin squeezes the growth into a score from 0 to 100. The ties that this makes
    go to the first node, and without them FGD falls a point short of its published ratio."""
    return int(100 / (1 + math.exp(growth / WHOLE)))


def place(nodes: list[Room], pods: list[Pod], arrivals: list[Pod]) -> list[bool]:
    """Whether each arrival was placed."""
    classes = typical_classes(pods)

    @cache
    def usable_part(millicores: int, model: str, idle_gpus: int, free_share: int) -> float:
        return sum(
            frequency
            for pod, frequency in classes.items()
            if 0 < pod.share <= free_share
            and pod.millicores <= millicores
            and pod.model in ("", model)
            and pod.gpus <= max(idle_gpus, 1)
        )

    def fragmentation(room: Room) -> float:
        host = room.millicores, room.model, room.shares.count(WHOLE)
        return sum(share * (1 - usable_part(*host, share)) for share in room.shares if share)

    @cache
    def best_move(room: Room, pod: Pod) -> tuple[int, Room]:
        if not room.takes(pod):
            return NO_FIT, room
        before = fragmentation(room)
        outcomes = [room.after(pod, free) for free in sorted(set(room.shares)) if free >= pod.share]
        moves = ((grade(fragmentation(after) - before), after) for after in outcomes)
        return max(moves, key=lambda move: move[0])

    # Each kind of pod keeps its grades, and catches up on the nodes that changed since its last.
    rooms, changed, placed = list(nodes), list(range(len(nodes))), []
    grades = {pod: [NO_FIT] * len(nodes) for pod in arrivals}
    caught_up = dict.fromkeys(arrivals, 0)
    for pod in arrivals:
        own = grades[pod]
        for i in set(changed[caught_up[pod] :]):
            own[i] = best_move(rooms[i], pod)[0] if rooms[i].takes(pod) else NO_FIT
        caught_up[pod] = len(changed)
        best = own.index(max(own))
        placed.append(own[best] != NO_FIT)
        if placed[-1]:
            rooms[best] = best_move(rooms[best], pod)[1]
            changed.append(best)
    return placed
