"""Making, searching and rewriting statements."""

from collections.abc import Container, Iterator
from dataclasses import replace

from zeropoint.synth.verilog.expressions import Rewrite, parts_of, reads, rewritten, take
from zeropoint.synth.verilog.netlist import (
    Assign,
    Bits,
    Const,
    Expression,
    If,
    Instance,
    Op,
    Statements,
)


def assignments(target: Expression, value: Expression) -> Statements:
    """One for each part of the target."""
    found, low = [], 0
    for part in parts_of(target):
        if isinstance(part, Bits):
            found.append(Assign(part, take(value, low, part.width)))
        elif part.width:
            raise NotImplementedError("only signals and their fixed slices can be assigned")
        low += part.width
    return tuple(found)


def tested_value(condition: Expression) -> tuple[Expression, Const] | None:
    """The two sides of a comparison with a constant."""
    match condition:
        case Op("==", (subject, Const() as value)):
            return subject, value
    return None


def cases(statement: If) -> tuple[list[tuple[Const, Statements]], Statements]:
    """The arms that compare one subject with different constants, and what follows them."""
    first, arms = tested_value(statement.condition), dict[Const, Statements]()
    rest: Statements = (statement,)
    while first and len(rest) == 1 and isinstance(arm := rest[0], If):
        test = tested_value(arm.condition)
        if not test or test[0] != first[0] or test[1] in arms:
            break
        arms[test[1]], rest = arm.then, arm.otherwise
    return list(arms.items()), rest


def branch(condition: Expression, then: Statements, otherwise: Statements = ()) -> Statements:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    statement = If(condition, then, otherwise)
    # An empty case needs no test, as no later one can hold with it.
    if not then and not (otherwise and cases(statement)[1]):
        return otherwise
    return (statement,)


def rewrite_all(statements: Statements, rewrite: Rewrite) -> Statements:
    found: list[Assign | If] = []
    for own in statements:
        if isinstance(own, Assign):
            found += assignments(rewrite(own.target), rewritten(own.value, rewrite))
        else:
            arms = (rewrite_all(arm, rewrite) for arm in (own.then, own.otherwise))
            found += branch(rewritten(own.condition, rewrite), *arms)
    return tuple(found)


def rewrite_ports(instance: Instance, rewrite: Rewrite) -> Instance:
    inputs, outputs = (
        tuple((port, rewritten(value, rewrite)) for port, value in ports)
        for ports in (instance.inputs, instance.outputs)
    )
    return replace(instance, inputs=inputs, outputs=outputs)


def only(statements: Statements, nets: Container[str]) -> Statements:
    """Those that drive these nets, under their conditions."""
    found: list[Assign | If] = []
    for own in statements:
        if isinstance(own, If):
            found += branch(own.condition, only(own.then, nets), only(own.otherwise, nets))
        elif own.target.net in nets:
            found.append(own)
    return tuple(found)


def walk(
    statements: Statements, conditions: tuple[Expression, ...] = ()
) -> Iterator[tuple[Assign, tuple[Expression, ...]]]:
    """Each assignment, with the conditions that it depends on."""
    for own in statements:
        if isinstance(own, Assign):
            yield own, conditions
        else:
            yield from walk(own.then + own.otherwise, (*conditions, own.condition))


def driven(statements: Statements) -> dict[str, int]:
    """For each net, a mask of the bits that are assigned."""
    masks: dict[str, int] = {}
    for own, _ in walk(statements):
        masks[own.target.net] = masks.get(own.target.net, 0) | own.target.mask
    return masks


def all_reads(statements: Statements) -> Iterator[Bits]:
    for own in statements:
        if isinstance(own, Assign):
            yield from reads(own.value)
        else:
            yield from reads(own.condition)
            yield from all_reads(own.then + own.otherwise)


def port_bits(ports: tuple[tuple[str, Expression], ...]) -> Iterator[Bits]:
    return (bits for _, value in ports for bits in reads(value))
