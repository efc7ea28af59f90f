"""The order of the commands, and the waits that keep the three engines from racing."""

from collections import deque
from collections.abc import Iterator, Sequence

from zeropoint.compiler.emit.tasks import Task, TileTasks
from zeropoint.isa.commands import NO_WAIT, Load, Run, Store, Waits

LOAD_START_CYCLES = 100  # about what a load takes before its first byte is on chip


def overlap_loads(tiles: Sequence[TileTasks]) -> list[Task]:
    """Move each tile's loads up, so that they happen while the tile before it runs."""
    tasks: list[Task] = []
    waiting = tiles[0].loads if tiles else []
    for tile, following in zip(tiles, [*tiles[1:], None], strict=False):
        tasks += waiting
        early: list[Task] = []
        waiting = []
        for load in following.loads if following else []:
            blocked = any(load.conflicts_with(other) for other in (tile.run, *tile.stores))
            (waiting if blocked else early).append(load)
        # Commands issue in order. Behind a RUN that waits for its own loads, the bus would idle.
        if sum(load.cycles for load in early) + LOAD_START_CYCLES > tile.run.cycles:
            tasks += [*early, tile.run, *tile.stores]
        else:
            tasks += [tile.run, *early, *tile.stores]
    return tasks


def with_waits(tasks: Sequence[Task]) -> Iterator[tuple[Task, Waits]]:
    """For each task, how many of each other engine's may still be unfinished when it starts."""
    # Even NO_WAIT allows no more than that many unfinished, so older commands are done.
    recent: dict[type, deque[Task]] = {kind: deque(maxlen=NO_WAIT) for kind in (Load, Store, Run)}
    for task in tasks:
        own = recent[type(task.command)]
        ages = (
            (age for age, other in enumerate(earlier) if task.conflicts_with(other))
            if earlier is not own
            else iter(())
            for earlier in recent.values()
        )
        yield task, Waits(*(next(conflicts, NO_WAIT) for conflicts in ages))
        own.appendleft(task)
