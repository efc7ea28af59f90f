"""Rewrites Yosys's registers as people write them.

Yosys puts a chain of multiplexers on numbered wires before each register, and feeds the register
back to hold it. As `if (rst) ... else if (enable) ...` the same logic is readable, and a simulator
can skip a register that holds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass

_MODULE = re.compile(r"^module .*?^endmodule$", re.MULTILINE | re.DOTALL)
_DECLARATION = re.compile(r"^  (?:wire|reg) (?:signed )?(?:\[(\d+):0\] )?(\S+ ?);$", re.MULTILINE)
_NUMBERED = re.compile(r"\b_\d+_\b")
_DEFINITION = re.compile(r"^  assign ((?:\{ )?_\d+_.*?) = (.*);\n", re.MULTILINE)
_WIRE = re.compile(r"^  wire (?:\S+ )?(_\d+_);\n", re.MULTILINE)
_FUNCTION = re.compile(r"^  function \S+ (_\d+_);\n.*?^  endfunction\n", re.MULTILINE | re.DOTALL)
_REGISTER = re.compile(r"^  always @\(posedge clk\)\n    (\S+ ?) <= (.*);$", re.MULTILINE)

_PIECE = r"(?:\\\S+ |\w+)(?:\[\d+(?::\d+)?\])?|\d+'h\w+"
_BITS = rf"(?:\{{ [^{{}}]* \}}|{_PIECE})"
_CHOICE = re.compile(rf"({_BITS}) \? ({_BITS}) : ({_BITS})")
_ONE_HOT_CHOICE = re.compile(rf"_\d+_\(({_BITS}), ({_BITS}), ({_BITS})\)")
_COMPARISON = re.compile(rf"! {_BITS}|{_BITS} == {_BITS}")

Bit = tuple[str, int | None]  # a signal and an index, or "0" or "1" and None
Bits = tuple[Bit, ...]  # the lowest first


@dataclass(frozen=True)
class _Choice:
    """The first arm whose condition holds, or else `otherwise`."""

    arms: tuple[tuple[Bits, Bits], ...]
    otherwise: Bits


class _Module:
    def __init__(self, text: str) -> None:
        self._widths = {name: int(top or 0) + 1 for top, name in _DECLARATION.findall(text)}
        self._definitions = dict(_DEFINITION.findall(text))
        self._renamed: dict[Bit, Bit] = {}
        for target, value in self._definitions.items():
            if _is_numbered(target) and re.fullmatch(_BITS, value):
                self._renamed.update(zip(self._parse(target), self._parse(value), strict=True))

    def bits(self, text: str) -> Bits:
        """Numbered wires that only rename others are seen through."""
        bits = self._parse(text)
        while not self._renamed.keys().isdisjoint(bits):
            bits = tuple(self._renamed.get(bit, bit) for bit in bits)
        return bits

    def _parse(self, text: str) -> Bits:
        if text.startswith("{"):
            return tuple(bit for part in text[2:-2].split(", ")[::-1] for bit in self._parse(part))
        if constant := re.fullmatch(r"(\d+)'h([0-9a-f]+)", text):
            return tuple(
                (str(int(constant[2], 16) >> n & 1), None) for n in range(int(constant[1]))
            )
        name, _, span = text.partition("[")
        ends = span.rstrip("]").split(":") if span else (self._widths[name] - 1, 0)
        return tuple((name, index) for index in range(int(ends[-1]), int(ends[0]) + 1))

    def text(self, bits: Bits) -> str:
        parts = []
        for run in _runs(bits):
            (name, low), (_, high) = run[0], run[-1]
            if low is None:
                parts.append(f"{len(run)}'h{int(''.join(bit for bit, _ in run[::-1]), 2):x}")
            elif len(run) == self._widths[name]:
                parts.append(name)
            else:
                parts.append(f"{name}[{high}:{low}]" if len(run) > 1 else f"{name}[{low}]")
        return parts[0] if len(parts) == 1 else "{ " + ", ".join(parts[::-1]) + " }"

    def _choice(self, run: Bits) -> _Choice | None:
        """The multiplexer that drives these consecutive bits of one wire."""
        name, low = run[0]
        definition = self._definitions.get(name, "")
        if found := _CHOICE.fullmatch(definition):
            conditions, values, otherwise = map(self.bits, found.groups())
        elif found := _ONE_HOT_CHOICE.fullmatch(definition):
            otherwise, values, conditions = map(self.bits, found.groups())
        else:
            return None
        assert low is not None
        arms = (
            ((condition,), values[n * len(otherwise) + low :][: len(run)])
            for n, condition in enumerate(conditions)
        )
        return _Choice(tuple(arms), otherwise[low:][: len(run)])

    def _pieces(self, target: Bits, value: Bits) -> Iterator[tuple[Bits, Bits]]:
        start = 0
        for run in _runs(value):
            yield target[start : start + len(run)], run
            start += len(run)

    def _holds(self, target: Bits, value: Bits) -> bool:
        """Whether some of `target` can keep its value."""
        for part, run in self._pieces(target, value):
            choice = self._choice(run)
            outcomes = [choice.otherwise, *(then for _, then in choice.arms)] if choice else []
            if run == part or any(self._holds(part, outcome) for outcome in outcomes):
                return True
        return False

    def _condition(self, bit: Bits) -> str:
        definition = self._definitions.get(bit[0][0], "")
        is_test = self._widths.get(bit[0][0]) == 1 and _COMPARISON.fullmatch(definition)
        return definition if is_test else self.text(bit)

    def statements(self, target: Bits, value: Bits) -> list[str]:
        if value == target:
            return []
        pieces = list(self._pieces(target, value))
        choice = self._choice(value) if len(pieces) == 1 else None
        if choice and (self._holds(target, value) or _is_constant(choice.arms[0][1])):
            return self._branches(target, choice)
        if len(pieces) > 1 and self._holds(target, value):
            return [line for part, run in pieces for line in self.statements(part, run)]
        return [f"{self.text(target)} <= {self.text(value)};"]

    def _branches(self, target: Bits, choice: _Choice) -> list[str]:
        lines = self.statements(target, choice.otherwise)
        for condition, value in choice.arms[::-1]:
            lines = _if_else(self._condition(condition), self.statements(target, value), lines)
        return lines


def _runs(bits: Bits) -> Iterator[Bits]:
    """Each is a constant, or consecutive bits of one signal."""
    start = 0
    for end, (name, index) in enumerate(bits, 1):
        following = bits[end] if end < len(bits) else ("", -1)
        if following[1] is not None if index is None else following != (name, index + 1):
            yield bits[start:end]
            start = end


def _is_numbered(target: str) -> bool:
    return not re.search("[A-Za-z]", target)


def _is_constant(bits: Bits) -> bool:
    return all(index is None for _, index in bits)


def _block(head: str, body: list[str]) -> list[str]:
    if len(body) == 1 and not body[0].startswith("if"):
        return [f"{head} {body[0]}"]
    return [f"{head} begin", *(f"  {line}" for line in body), "end"]


def _if_else(condition: str, then: list[str], otherwise: list[str]) -> list[str]:
    if not then:
        return _block(f"if (!({condition}))", otherwise) if otherwise else []
    lines = _block(f"if ({condition})", then)
    statements = [line for line in otherwise if not line.startswith((" ", "else", "end"))]
    if len(statements) == 1:
        return [*lines, f"else {otherwise[0]}", *otherwise[1:]]
    return lines + (_block("else", otherwise) if otherwise else [])


def _without_unused_wires(text: str) -> str:
    drivers: dict[str, list[str]] = defaultdict(list)
    for found in _DEFINITION.finditer(text):
        for name in _NUMBERED.findall(found[1]):
            drivers[name] += _NUMBERED.findall(found[0])

    def keeping(names: Set[str]) -> str:
        def keep(found: re.Match[str]) -> str:
            is_used = not _is_numbered(found[1]) or names & set(_NUMBERED.findall(found[1]))
            return found[0] if is_used else ""

        return _WIRE.sub(keep, _FUNCTION.sub(keep, _DEFINITION.sub(keep, text)))

    used: set[str] = set()
    found_used = set(_NUMBERED.findall(keeping(used)))
    while found_used:
        used |= found_used
        found_used = {source for name in found_used for source in drivers[name]} - used
    return keeping(used)


def registers_as_ifs(verilog: str) -> str:
    def rewrite_module(found: re.Match[str]) -> str:
        module = _Module(found[0])

        def rewrite_register(register: re.Match[str]) -> str:
            lines = module.statements(*map(module.bits, register.groups()))
            return "\n".join(f"  {line}" for line in _block("always @(posedge clk)", lines))

        return _without_unused_wires(_REGISTER.sub(rewrite_register, found[0]))

    return _MODULE.sub(rewrite_module, verilog)
