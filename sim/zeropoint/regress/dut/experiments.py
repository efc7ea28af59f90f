"""Hints that take further runs: more values, and the same values offered in another manner."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from zeropoint.errors import SimulationError
from zeropoint.regress.case import Rig
from zeropoint.regress.dut.case import DutCase
from zeropoint.regress.dut.hints import Findings
from zeropoint.regress.dut.keys import Groups
from zeropoint.regress.dut.observation import WRONG_VALUE
from zeropoint.regress.dut.port_names import is_bit
from zeropoint.regress.dut.script import Manner, Pauses
from zeropoint.regress.dut.signals import wires_of

_TURNS = 4  # cases from which the values come
_MOST_HINTS = 3
_MOST_RAISED = 6  # inputs that are tried one by one
_GAPS = (1, 2, 4, 8, 32)
_LONGEST_GAP = 100


def explain(case_of: Callable[[int], DutCase], rig: Rig) -> str | None:
    """`case_of` gives the seed's own case for 0, and others like it."""
    case, findings = case_of(0), None
    with suppress(SimulationError):  # the design ended the simulation
        runs = [case.observe(rig)]
        failure = runs[0].failure(case.groups)
        if failure and failure.way[0] == WRONG_VALUE and not runs[0].has_unknowns:
            for turn in range(1, _TURNS):
                if not (seen := case_of(turn).observe(rig)).has_unknowns:
                    runs.append(seen)
            findings = Findings.of(runs)
            if findings.is_enough and (fitting := findings.fitting()):
                return f"all values fit {'; or '.join(fitting[:_MOST_HINTS])}"
    cases = [case, case_of(1)]
    for words, changes in _changes(case):
        with suppress(SimulationError):
            others = (replace(own, **changes) for own in cases)
            if not any(other.observe(rig).failure(other.groups) for other in others):
                return f"the same values pass {words}"
    return findings.pattern() if findings else None


def _changes(case: DutCase) -> Iterator[tuple[str, dict[str, Any]]]:
    if case.stalls[1] != Pauses():
        yield "if the output is never stalled", {"stalls": (case.stalls[0], Pauses())}
    for words, manner in _manners(case):
        yield f"with {words}", {"manner": manner}


def _manners(case: DutCase) -> Iterator[tuple[str, Manner]]:
    """Each with the line of a design file that states it, the smallest concession first."""
    unit, manner, wiring = case.unit, case.manner, case.unit.wiring
    if wiring.reset:
        name = wiring.reset.name
        other = name.lstrip("!~") if wiring.reset.wires[0].inverted else f"!{name}"
        yield f'reset = "{other}"', replace(manner, inverts_reset=True)
    bits = [port for port in wiring.unnamed if is_bit(port)]
    for ports in [[port] for port in bits[:_MOST_RAISED]] + [bits] * (len(bits) > 1):
        ties = ", ".join(f"{port.name} = 1" for port in ports)
        wires = tuple(wire for port in ports for wire in wires_of(port))
        yield f"tie = {{ {ties} }}", replace(manner, raised=wires)
    if not unit.may_idle:
        return
    if wiring.input.valid and not manner.idle:
        yield 'idle = "zero" in [stimulus]', replace(manner, idle="zero")
    for gap in () if manner.gap else _GAPS:
        words = f"idle cycles between {unit.groups}: gap = [{gap}, {_LONGEST_GAP}] in [stimulus]"
        yield words, replace(manner, gap=(gap, _LONGEST_GAP))
    if issubclass(unit.stimulus, Groups) and wiring.input.valid and not manner.pause:
        words = f"no idle cycles within {unit.groups}: pause = [0, 0] in [stimulus]"
        yield words, replace(manner, pause=(0, 0))
    # These come last, as the wait for a change is a gap too.
    optional = [own.key for own in unit.inputs if own.default is not None and not own.is_flag]
    free = [key for key in optional if key in wiring.input.data and key not in manner.steady]
    for keys in [[key] for key in free] + [free] * (len(free) > 1):
        steady = (*manner.steady, *keys)
        yield f"steady = {json.dumps(steady)} in [stimulus]", replace(manner, steady=steady)
