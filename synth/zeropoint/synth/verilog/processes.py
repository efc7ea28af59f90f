"""From a part's statements to continuous assignments and clocked blocks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from zeropoint.synth.verilog.expressions import any_of, concat, mux, take
from zeropoint.synth.verilog.netlist import (
    RESET,
    Assign,
    Bits,
    Const,
    Expression,
    If,
    Net,
    Statement,
    Statements,
)
from zeropoint.synth.verilog.statements import branch, driven, only, walk

Nets = Mapping[str, Net]


def _by_net(statements: Statements) -> dict[str, list[int]]:
    """The places of the statements that drive each net."""
    places = defaultdict(list)
    for place, statement in enumerate(statements):
        for net in driven((statement,)):
            places[net].append(place)
    return places


def _value(statements: Statements, bits: Bits, value: Expression) -> Expression:
    for own in statements:
        if isinstance(own, If):
            value = mux(
                own.condition, *(_value(arm, bits, value) for arm in (own.then, own.otherwise))
            )
        elif own.target.mask & bits.mask:
            value = take(own.value, bits.low - own.target.low, bits.width)
    return value


def continuous(statements: Statements, nets: Nets) -> Iterator[Assign]:
    """One for each net. Unlike an `always @*`, it has its value from time 0 in every simulator."""
    for key, places in _by_net(statements).items():
        net, own = nets[key], only(tuple(statements[place] for place in places), {key})
        targets = [assign.target for assign, _ in walk(own)]
        edges = {0, net.width, *(bits.low + n for bits in targets for n in (0, bits.width))}
        parts = (Bits(key, low, end - low) for low, end in pairwise(sorted(edges)))
        first = Const(net.init, net.width)
        value = concat(_value(own, bits, take(first, bits.low, bits.width)) for bits in parts)
        yield Assign(Bits(key, 0, net.width), value)


def _is_reset(last: Statement, masks: Mapping[str, int], nets: Nets) -> bool:
    """Whether it only puts whole registers back to their first values."""
    if not isinstance(last, If) or last.otherwise:
        return False
    for own in last.then:
        if not isinstance(own, Assign):
            return False
        net = nets[own.target.net]
        if own.value != take(Const(net.init, net.width), own.target.low, own.target.width):
            return False
    return all(mask == masks[net] for net, mask in driven(last.then).items())


def _groups(statements: Statements) -> Iterator[Statements]:
    """Statements stay together, and in order, where they share a register."""
    group_of = list(range(len(statements)))
    for places in _by_net(statements).values():
        joined = {group_of[place] for place in places}
        group_of = (
            [min(joined) if own in joined else own for own in group_of] if places[1:] else group_of
        )
    groups = defaultdict(list)
    for group, statement in zip(group_of, statements, strict=True):
        groups[group].append(statement)
    return map(tuple, groups.values())


def _merged(statements: Statements) -> Statements:
    """Neighbours with one condition share it."""
    found: list[Statement] = []
    for own in statements:
        last = found[-1] if found else None
        if isinstance(own, If) and isinstance(last, If) and own.condition == last.condition:
            found[-1] = If(own.condition, last.then + own.then, last.otherwise + own.otherwise)
        else:
            found.append(own)
    return tuple(
        If(own.condition, _merged(own.then), _merged(own.otherwise)) if isinstance(own, If) else own
        for own in found
    )


def _by_enable(statements: Statements) -> Iterator[Statements]:
    shared = defaultdict[Expression | None, Statements](tuple)
    for group in _groups(statements):
        enables = {own.condition if isinstance(own, If) else None for own in group}
        if len(enables) > 1 or any(isinstance(own, If) and own.otherwise for own in group):
            yield _merged(group)
        else:
            shared[enables.pop()] += group
    yield from map(_merged, shared.values())


def blocks(statements: Statements, nets: Nets) -> Iterator[Statements]:
    """Registers that share a reset and an enable share a block."""
    masks = driven(statements)
    resets: dict[str, tuple[Expression, ...]] = {
        key: (Bits(RESET, 0, 1),) * nets[key].has_reset for key in masks
    }
    while statements and _is_reset(last := statements[-1], masks, nets):
        assert isinstance(last, If)
        statements = statements[:-1]
        for key in driven(last.then):
            resets[key] += (last.condition,)
    for causes in dict.fromkeys(resets.values()):
        keys = [key for key in masks if resets[key] == causes]
        reset = any_of(causes)
        bodies = list(_by_enable(only(statements, set(keys))))
        held = set(keys).difference(*map(driven, bodies))
        for body, own in [*((body, list(driven(body))) for body in bodies), ((), sorted(held))]:
            firsts = ((key, Const(nets[key].init, nets[key].width)) for key in own)
            clearing = tuple(Assign(Bits(key, 0, first.width), first) for key, first in firsts)
            yield from [branch(reset, clearing, body)] * bool(own)
