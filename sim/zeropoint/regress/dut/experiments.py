"""Hints that take further runs: more values, and the same values offered in another manner."""

import json
from collections.abc import Callable, Iterator, Mapping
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
from zeropoint.regress.dut.script import Pauses
from zeropoint.regress.dut.signals import wires_of

_TURNS = 4  # cases from which the values come
_MOST_HINTS = 3
_MOST_RAISED = 6  # inputs that are tried one by one
_GAPS = (1, 2, 4, 8, 16)
_LONGEST_GAP = 100
_UNSTALLED = "unstalled"

Changes = Mapping[str, Any]  # to a case's manner
Passes = Callable[[Changes], bool]


def explain(case_of: Callable[[int], DutCase], rig: Rig) -> str | None:
    """`case_of` gives the seed's own case for 0, and others like it."""
    cases, findings = [case_of(turn) for turn in range(_TURNS)], None
    with suppress(SimulationError):  # the design ended the simulation
        first = cases[0].observe(rig)
        failure = first.failure(cases[0].groups)
        if failure and failure.way[0] == WRONG_VALUE and not first.has_unknowns:
            others = (case.observe(rig) for case in cases[1:])
            findings = Findings.of([first, *(seen for seen in others if not seen.has_unknowns)])
            if findings.is_enough and (fitting := findings.fitting()):
                return f"all values fit {'; or '.join(fitting[:_MOST_HINTS])}"

    def passes(changes: Changes) -> bool:
        with suppress(SimulationError):
            changed = (_changed(case, changes) for case in cases[:2])
            return not any(case.observe(rig).failure(case.groups) for case in changed)
        return False

    for words, changes in _other_levels(cases[0]):
        if passes(changes):
            return f"the same values pass with {words}"
    if needed := _fewest_concessions(cases[0], passes):
        return f"the same values pass {' and '.join(_concession_words(cases[0], needed))}"
    return findings.pattern() if findings else None


def _changed(case: DutCase, changes: Changes) -> DutCase:
    manner = replace(case.manner, **{k: own for k, own in changes.items() if k != _UNSTALLED})
    stalls = case.stalls[0], Pauses() if _UNSTALLED in changes else case.stalls[1]
    return replace(case, manner=manner, stalls=stalls)


def _other_levels(case: DutCase) -> Iterator[tuple[str, Changes]]:
    """Of the reset, and of the inputs that the file does not name."""
    wiring = case.unit.wiring
    if (reset := wiring.reset) and not reset.is_list:
        other = reset.name.lstrip("!~") if reset.wires[0].inverted else f"!{reset.name}"
        yield f'reset = "{other}"', {"inverts_reset": True}
    bits = [port for port in wiring.unnamed if is_bit(port)]
    for ports in [[port] for port in bits[:_MOST_RAISED]] + [bits] * (len(bits) > 1):
        ties = ", ".join(f"{port.name} = 1" for port in ports)
        yield f"tie = {{ {ties} }}", {"raised": tuple(w for p in ports for w in wires_of(p))}


def _fewest_concessions(case: DutCase, passes: Passes) -> Changes:
    """From all that a file can concede, each is taken back that the design can do without.

    The wait for a change of a steady input is a gap too, so those are taken back first.
    """
    unit, manner, wiring = case.unit, case.manner, case.unit.wiring
    has_groups, has_valid = issubclass(unit.stimulus, Groups), bool(wiring.input.valid)
    fixed = [own.key for own in unit.inputs if own.default is not None or not has_groups]
    free = [key for key in unit.steadiable if key in fixed and key not in manner.steady]
    offered = {
        "steady": unit.may_idle and free and (*manner.steady, *free),
        "pause": has_groups and has_valid and not manner.pause and (0, 0),
        "gap": unit.may_idle and not manner.gap and (_GAPS[-1], _LONGEST_GAP),
        "idle": has_valid and not manner.idle and "zero",
        _UNSTALLED: case.stalls[1] != Pauses(),
    }
    needed: dict[str, Any] = {key: value for key, value in offered.items() if value}
    if not needed or not passes(needed):
        return {}
    for key in list(needed):
        if passes(others := {name: own for name, own in needed.items() if name != key}):
            needed = others
    for key in free if "steady" in needed else ():
        fewer = needed | {"steady": tuple(own for own in needed["steady"] if own != key)}
        needed = fewer if passes(fewer) else needed
    if "gap" in needed:
        shorter = (needed | {"gap": (gap, _LONGEST_GAP)} for gap in _GAPS[:-1])
        needed = next(filter(passes, shorter), needed)
    return needed


def _concession_words(case: DutCase, needed: Changes) -> Iterator[str]:
    if _UNSTALLED in needed:
        yield "if the output is never stalled"
    meanings = {
        "gap": f"idle cycles between {case.unit.groups}",
        "pause": f"no idle cycles within {case.unit.groups}",
        "idle": "zeros while valid is low",
        "steady": "inputs that are held until the result has come",
    }
    if keys := [key for key in meanings if key in needed]:
        lines = (f"{key} = {json.dumps(needed[key])} ({meanings[key]})" for key in keys)
        yield f"with {' and '.join(lines)} in [stimulus]"
