"""The order of the commands, and the waits that keep the three engines from racing."""

from collections import deque
from collections.abc import Iterator, Sequence

from zeropoint.compiler.steps import Command, Step
from zeropoint.isa.commands import NO_WAIT, Opcode

_WAIT_FIELDS = {Opcode.LOAD: "loads", Opcode.STORE: "stores", Opcode.RUN: "runs"}
LOAD_START_CYCLES = 100  # about what a load takes before its first byte is on chip


def overlap_loads(steps: Sequence[Step]) -> list[Command]:
    """Move each tile's loads up, so that they happen while the tile before it runs."""
    commands: list[Command] = []
    waiting = steps[0].loads if steps else []
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        commands += waiting
        early: list[Command] = []
        waiting = []
        for load in following.loads if following else []:
            blocked = any(load.conflicts_with(other) for other in (step.run, *step.stores))
            (waiting if blocked else early).append(load)
        # Commands issue in order. Behind a RUN that waits for its own loads, the bus would idle.
        if sum(load.cycles for load in early) + LOAD_START_CYCLES > step.run.cycles:
            commands += [*early, step.run, *step.stores]
        else:
            commands += [step.run, *early, *step.stores]
    return commands


def with_waits(commands: Sequence[Command]) -> Iterator[tuple[Command, dict[str, int]]]:
    """For each command, how many of each other engine's may still be unfinished when it starts."""
    # Even NO_WAIT allows no more than that many unfinished, so older commands are done.
    recent: dict[Opcode, deque[Command]] = {
        opcode: deque(maxlen=NO_WAIT) for opcode in _WAIT_FIELDS
    }
    for command in commands:
        waits = dict.fromkeys(_WAIT_FIELDS.values(), NO_WAIT)
        for opcode, earlier in recent.items():
            if opcode != command.opcode:
                ages = (age for age, other in enumerate(earlier) if command.conflicts_with(other))
                waits[_WAIT_FIELDS[opcode]] = next(ages, NO_WAIT)
        yield command, waits
        recent[command.opcode].appendleft(command)
