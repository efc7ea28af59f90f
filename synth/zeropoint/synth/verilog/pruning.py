"""Leaving out the nets and ports that no output depends on, in any instance of their module."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from zeropoint.synth.verilog.expressions import reads
from zeropoint.synth.verilog.netlist import CLOCK, Instance, Module
from zeropoint.synth.verilog.statements import only, port_bits, walk

Node = tuple[int, str, bool]  # a module's number, a net, and whether that is seen from outside


def _needs(modules: Sequence[Module]) -> dict[Node, set[Node]]:
    needs = defaultdict[Node, set[Node]](set)
    for number, module in enumerate(modules):
        for port, _ in module.ports:
            needs[number, port, True].add((number, port, False))
        for block in (module.assigns, *module.blocks):
            for own, conditions in walk(block):
                read = {bits.net for value in (own.value, *conditions) for bits in reads(value)}
                read |= set() if block is module.assigns else {CLOCK}
                needs[number, own.target.net, False] |= {(number, net, False) for net in read}
        for instance in module.instances:
            inner = instance.module
            for port, value in instance.outputs:
                sources = {(number, bits.net, False) for bits in port_bits(instance.inputs)}
                for bits in reads(value):
                    own_needs = {(inner, port, True)} if isinstance(inner, int) else sources
                    needs[number, bits.net, False] |= own_needs
            for port, value in instance.inputs if isinstance(inner, int) else ():
                assert isinstance(inner, int)
                needs[inner, port, False] |= {(number, bits.net, False) for bits in reads(value)}
    return needs


def without_dead_logic(modules: Sequence[Module]) -> list[Module]:
    """The top, which is the last, keeps all its ports."""
    needs, live = _needs(modules), set[Node]()
    new = {(len(modules) - 1, port, True) for port, _ in modules[-1].ports}
    while new:
        live |= new
        new = {own for node in new for own in needs.get(node, ())} - live

    def pruned(instance: Instance) -> Instance:
        if not isinstance(inner := instance.module, int):
            return instance
        inputs = tuple(own for own in instance.inputs if (inner, own[0], False) in live)
        outputs = tuple(own for own in instance.outputs if (inner, own[0], True) in live)
        return replace(instance, inputs=inputs, outputs=outputs)

    found = []
    for number, module in enumerate(modules):
        instances = tuple(map(pruned, module.instances))
        kept = {net.name for net in module.nets if (number, net.name, False) in live}
        kept |= {bits.net for own in instances for bits in port_bits(own.inputs + own.outputs)}
        ports = ((port, way) for port, way in module.ports if (number, port, not way) in live)
        found.append(
            replace(
                module,
                nets=tuple(net for net in module.nets if net.name in kept),
                ports=tuple(ports),
                assigns=tuple(own for own in module.assigns if own.target.net in kept),
                blocks=tuple(filter(None, (only(block, kept) for block in module.blocks))),
                instances=instances,
            )
        )
    return found
