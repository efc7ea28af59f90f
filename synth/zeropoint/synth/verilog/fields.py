"""Giving the fields of a struct nets of their own, as far as the design takes it apart."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

from zeropoint.synth.verilog.expressions import concat, take
from zeropoint.synth.verilog.netlist import Bits, Design, Expression, Field, Net, Scope
from zeropoint.synth.verilog.statements import (
    all_reads,
    port_bits,
    rewrite_all,
    rewrite_ports,
    walk,
)


def _uses(scope: Scope) -> Iterator[Bits]:
    statements = scope.combinational + scope.clocked
    yield from all_reads(statements)
    yield from (own.target for own, _ in walk(statements))
    for instance in scope.instances:
        yield from port_bits(instance.inputs + instance.outputs)


def _leaves(field: Field, edges: Set[int]) -> Iterator[Field]:
    """`edges` are the bits at which a use begins or ends."""
    if not field.members or not any(field.low < edge < field.low + field.width for edge in edges):
        yield from [field] * bool(field.width)
        return
    for member in field.members:
        stem = field.name.removesuffix("_payload")
        name = stem + "_" * (not member.name.isdigit()) + member.name
        yield from _leaves(replace(member, name=name), edges)


def split_structs(design: Design) -> Design:
    # Nets of one name and layout are split alike, so that equal parts stay equal.
    alike = defaultdict[tuple[object, ...], set[int]](set)
    edges = {key: alike[net.name, net.members] for key, net in design.nets.items()}
    for bits in (own for scope in design.scopes.values() for own in _uses(scope)):
        edges[bits.net] |= {bits.low, bits.low + bits.width}
    nets, wholes = dict[str, Net](), dict[str, Expression]()
    for key, net in design.nets.items():
        parts = []
        for leaf in _leaves(Field(net.name, 0, net.width, net.labels, net.members), edges[key]):
            parts.append(Bits(key + f".{leaf.low}" * (leaf.width < net.width), 0, leaf.width))
            nets[parts[-1].net] = replace(
                net,
                name=leaf.name,
                width=leaf.width,
                init=(net.init >> leaf.low) % (1 << leaf.width),
                labels=leaf.labels,
                members=(),
            )
        wholes[key] = concat(parts)

    def rewrite(bits: Bits) -> Expression:
        return take(wholes[bits.net], bits.low, bits.width)

    scopes = {
        path: Scope(
            scope.about,
            rewrite_all(scope.combinational, rewrite),
            rewrite_all(scope.clocked, rewrite),
            tuple(rewrite_ports(own, rewrite) for own in scope.instances),
        )
        for path, scope in design.scopes.items()
    }
    return replace(design, nets=nets, scopes=scopes)
