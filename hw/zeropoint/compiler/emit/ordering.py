"""The order of the commands, and the waits that keep the three engines from racing.

Commands issue in order, so one that waits holds up all behind it. They are therefore put in the
order in which they can start on the timeline: each load as early as its buffer has room.
"""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import cast

from zeropoint.compiler.cost import LATENCY, Machine, gap_cycles
from zeropoint.compiler.emit.overlap import Draining
from zeropoint.compiler.emit.tasks import Task
from zeropoint.compiler.timeline import (
    ENGINES,
    MOMENT,
    Command,
    Timeline,
    work_of_copy,
    work_of_run,
)
from zeropoint.isa.commands import NO_WAIT, Load, Run, Waits


class _LastUse:
    """For each byte of a memory, the number of the last task of one queue to touch it."""

    def __init__(self) -> None:
        self._starts: list[float] = [-math.inf]
        self._numbers = [0]

    def within(self, span: range) -> int:
        first = bisect_right(self._starts, span.start) - 1
        return max(self._numbers[first : bisect_left(self._starts, span.stop)])

    def mark(self, span: range, number: int) -> None:
        first, last = bisect_left(self._starts, span.start), bisect_right(self._starts, span.stop)
        self._numbers[first:last] = number, self._numbers[last - 1]
        self._starts[first:last] = span.start, span.stop


@dataclass(eq=False)
class _Queue:
    """Tasks that keep their order: the runs, the stores, or the loads of one buffer."""

    kind: type
    entries: list["_Entry"] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # of those issued, in their engine, from 1


@dataclass(frozen=True)
class _Entry:
    command: Command
    number: int  # in the order in which the tasks were made
    next_run: int
    needs: dict[_Queue, int]  # how many tasks of other queues must be done first


def _queues(tasks: Sequence[Task], machine: Machine) -> dict[object, _Queue]:
    draining = Draining(machine.config)
    queues: dict[object, _Queue] = {Run: _Queue(Run)}
    reads, writes = (defaultdict[Hashable, dict[_Queue, _LastUse]](dict) for _ in range(2))
    for number, task in enumerate(tasks):
        kind = type(task.command)
        name = task.command.buffer if isinstance(task.command, Load) else kind
        queue, needs = (
            queues.get(name) or queues.setdefault(name, _Queue(kind)),
            dict[_Queue, int](),
        )
        for accesses, earlier in ((task.reads + task.writes, writes), (task.writes, reads)):
            for memory, span in accesses:
                for other, uses in earlier[memory].items():
                    if (
                        other is not queue
                        and span
                        and (last := uses.within(span)) > needs.get(other, 0)
                    ):
                        needs[other] = last
        is_overlapped = machine.config.overlapped_runs and isinstance(task.command, Run)
        if is_overlapped and (last := draining.add(task, cast(Run, task.command))):
            needs[queue] = last
        queue.entries.append(_Entry(task.command, number, len(queues[Run].entries), needs))
        for accesses, own in ((task.reads, reads), (task.writes, writes)):
            for memory, span in (access for access in accesses if access[1]):
                uses = own[memory].get(queue) or own[memory].setdefault(queue, _LastUse())
                uses.mark(span, len(queue.entries))
    return queues


def in_order(tasks: Sequence[Task], machine: Machine) -> list[tuple[Command, Waits]]:
    return _Ordering(tasks, machine).run()


class _Ordering:
    def __init__(self, tasks: Sequence[Task], machine: Machine) -> None:
        self._machine, self._timeline, queues = machine, Timeline(machine), _queues(tasks, machine)
        self._runs, self._queues = queues[Run], list(queues.values())
        runs = (entry.command for entry in self._runs.entries)
        steps = (work_of_run(run, machine).steps for run in runs if isinstance(run, Run))
        gap = gap_cycles(machine.config)
        self._run_starts = [0.0, *itertools.accumulate(own + gap for own in steps)]

    def run(self) -> list[tuple[Command, Waits]]:
        timeline, ordered = self._timeline, []
        while heads := [
            (queue, queue.entries[len(queue.places)])
            for queue in self._queues
            if len(queue.places) < len(queue.entries)
        ]:
            now = timeline.now + MOMENT
            heads.sort(key=lambda head: head[1].number)
            needs = [self._finished_before(entry) for _, entry in heads]
            starts = [
                math.inf if finished is None else timeline.earliest(queue.kind, finished)
                for (queue, _), finished in zip(heads, needs, strict=True)
            ]
            if (chosen := self._choose(heads, starts, now)) is None:
                timeline.step(min(start for start in starts if start > now))
                continue
            (queue, entry), finished = heads[chosen], needs[chosen] or {}
            # Even NO_WAIT allows no more than that many unfinished, so older commands are done.
            unfinished = (
                timeline.issued[kind] - finished[kind] if kind in finished else NO_WAIT
                for kind in ENGINES
            )
            ordered.append((entry.command, Waits(*(min(own, NO_WAIT) for own in unfinished))))
            timeline.issue(entry.command)
            queue.places.append(timeline.issued[queue.kind])
        return ordered

    def _finished_before(self, entry: _Entry) -> dict[type, int] | None:
        """How many commands of each engine must be done. None while some are not even issued."""
        finished: dict[type, int] = {}
        for queue, count in entry.needs.items():
            if count > len(queue.places):
                return None
            finished[queue.kind] = max(finished.get(queue.kind, 0), queue.places[count - 1])
        return finished

    def _choose(
        self, heads: list[tuple[_Queue, _Entry]], starts: list[float], now: float
    ) -> int | None:
        """The run if it can start, else the oldest copy that can and that holds nothing up."""
        timeline = self._timeline
        run = next((n for n, (queue, _) in enumerate(heads) if queue.kind is Run), None)
        run_start = math.inf if run is None else starts[run]
        if run_start <= now:
            return run
        if run_start < timeline.after_next_issue:
            return None
        slack = math.inf  # in which the read channel can serve a younger load
        for number, (queue, entry) in enumerate(heads):
            cycles = (
                work_of_copy(entry.command, self._machine).cycles
                if isinstance(entry.command, Load)
                else 0
            )
            if starts[number] <= now and (cycles <= slack or queue.kind is not Load):
                return number
            if queue.kind is Load:
                slack = (
                    min(slack, self._due(entry) - timeline.now - timeline.read_backlog - LATENCY)
                    - cycles
                )
        return None

    def _due(self, entry: _Entry) -> float:
        """The earliest cycle at which the run that needs a load could start."""
        free = self._timeline.array_free
        return free + self._run_starts[entry.next_run] - self._run_starts[len(self._runs.places)]
