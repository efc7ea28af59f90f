"""From parts that use any net to modules with ports and names. Equal modules become one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from zeropoint.synth.verilog import processes
from zeropoint.synth.verilog.expressions import rewritten, take
from zeropoint.synth.verilog.names import Names
from zeropoint.synth.verilog.netlist import (
    CLOCK,
    Assign,
    Bits,
    Const,
    Design,
    Expression,
    Instance,
    Module,
    Net,
    Path,
    Statements,
)
from zeropoint.synth.verilog.statements import (
    all_reads,
    driven,
    port_bits,
    rewrite_all,
    rewrite_ports,
    walk,
)


def modules_of(design: Design) -> list[Module]:
    """Each comes after those that it uses, so the top is the last."""
    builder = _Builder(design)
    builder.build(())
    return list(builder.modules)


def _is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


class _Builder:
    def __init__(self, design: Design) -> None:
        self._design, self._nets = design, dict(design.nets)
        self.modules: dict[Module, int] = {}
        self._drivers = self._find_drivers()
        self._assigns: dict[Path, list[Assign]] = {}
        self._blocks: dict[Path, list[Statements]] = {}
        self._instances: dict[Path, list[Instance]] = {}
        self._ports = defaultdict[Path, dict[str, bool]](dict, {(): dict(design.ports)})
        for path, scope in design.scopes.items():
            combinational, clocked = (
                rewrite_all(own, self._driven_bits) for own in (scope.combinational, scope.clocked)
            )
            self._assigns[path] = list(processes.continuous(combinational, self._nets))
            self._blocks[path] = list(processes.blocks(clocked, self._nets))
            self._instances[path] = [rewrite_ports(i, self._driven_bits) for i in scope.instances]
            self._spread_labels(clocked + combinational)
            self._route(path, {bits.net for bits in self._reads(path)})
        # An output that nobody reads is a port too, or equal parts would differ by their readers.
        for key in self._drivers:
            if (home := self._nets[key].home) and _is_within(self._drivers[key], home):
                self._route(home[:-1], [key])

    def _find_drivers(self) -> dict[str, Path]:
        drivers: dict[str, Path] = {key: () for key, way in self._design.ports.items() if way}
        for path, scope in self._design.scopes.items():
            outputs = {bits.net for own in scope.instances for bits in port_bits(own.outputs)}
            for key in (*driven(scope.combinational), *driven(scope.clocked), *outputs):
                if key in drivers:
                    raise NotImplementedError(f"{self._nets[key].name} is driven from two places")
                drivers[key] = path
        return drivers

    def _driven_bits(self, bits: Bits) -> Expression:
        net = self._nets[bits.net]
        if bits.net in self._drivers:
            return bits
        return take(Const(net.init, net.width), bits.low, bits.width)

    def _spread_labels(self, statements: Statements) -> None:
        """A copy of a mode, as in the next stage of a pipeline, has the same named values."""
        for own, _ in walk(statements):
            if isinstance(own.value, Bits) and (source := self._nets[own.value.net]).labels:
                target = self._nets[own.target.net]
                if target.width == own.target.width == source.width and not target.labels:
                    self._nets[own.target.net] = replace(target, labels=source.labels)

    def _reads(self, path: Path) -> Iterator[Bits]:
        yield from all_reads(tuple(self._assigns[path]))
        for block in self._blocks[path]:
            yield Bits(CLOCK, 0, 1)
            yield from all_reads(block)
        for instance in self._instances[path]:
            yield from port_bits(instance.inputs)

    def _route(self, path: Path, keys: Iterable[str]) -> None:
        """A net leaves each part around its driver, and enters each around its reader."""
        for key in keys:
            driver = self._drivers[key]
            for own, other, is_input in ((driver, path, False), (path, driver, True)):
                while not _is_within(other, own):
                    self._ports[own][key] = is_input
                    own = own[:-1]

    def _home(self, key: str) -> Path:
        home = self._nets[key].home
        return self._drivers.get(key, ()) if home is None else home

    def build(self, path: Path) -> Instance:
        """Returns the instance that its parent needs, with the design's keys for its nets."""
        inner = [own for own in self._design.scopes if own and own[:-1] == path]
        self._instances[path] += map(self.build, inner)
        self._remove_aliases(path)
        assigns, blocks, instances = self._assigns[path], self._blocks[path], self._instances[path]
        ports = {key: self._ports[path][key] for key in self._nets if key in self._ports[path]}
        keys = [*ports, *driven(tuple(own for block in blocks for own in block))]
        keys += [own.target.net for own in assigns]
        keys += [bits.net for own in instances for bits in port_bits(own.outputs)]
        names = Names(own.name for own in instances)
        nets = {key: self._local(key, path, names) for key in dict.fromkeys(keys)}

        def local(bits: Bits) -> Bits:
            return replace(bits, net=nets[bits.net].name)

        module = Module(
            self._design.scopes[path].about,
            tuple(nets.values()),
            tuple((nets[key].name, is_input) for key, is_input in ports.items()),
            rewrite_all(tuple(assigns), local),  # type: ignore[arg-type]
            tuple(rewrite_all(block, local) for block in blocks),
            tuple(rewrite_ports(own, local) for own in instances),
            path,
        )
        inputs, outputs = (
            tuple((nets[k].name, Bits(k, 0, nets[k].width)) for k in ports if ports[k] == is_input)
            for is_input in (True, False)
        )
        number = self.modules.setdefault(module, len(self.modules))
        return Instance(path[-1] if path else "", number, inputs, outputs)

    def _local(self, key: str, path: Path, names: Names) -> Net:
        """A port of an inner part has that part's name in front, and loses it on its way in."""
        net, home = self._nets[key], self._home(key)
        name = "_".join((*home[len(path) :], net.name))
        if not _is_within(home, path):
            name = net.name.removeprefix(f"{path[len(home)]}_" if _is_within(path, home) else "")
        return replace(net, name=names.claim(name), home=None)

    def _remove_aliases(self, path: Path) -> None:
        """A wire that only carries a value to an instance, or from one, goes."""
        ports, instances = self._ports[path], self._instances[path]
        uses = Counter(bits.net for bits in self._reads(path))
        passed = Counter(v.net for own in instances for _, v in own.inputs if isinstance(v, Bits))
        registers = driven(tuple(own for block in self._blocks[path] for own in block))
        others: dict[str, Expression] = {}

        def is_alias(key: str) -> bool:
            """Inside the top, each port also has the name that Amaranth gave it."""
            is_foreign = self._home(key) != path or (not path and self._nets[key].home == ())
            return is_foreign and key not in ports and key not in registers and key not in others

        def is_whole(value: Expression) -> bool:
            return isinstance(value, Bits) and value.width == self._nets[value.net].width

        def resolved(bits: Bits) -> Expression:
            if bits.net not in others:
                return bits
            return rewritten(take(others[bits.net], bits.low, bits.width), resolved)

        kept = []
        for own in self._assigns[path]:
            key, value = own.target.net, rewritten(own.value, resolved)
            is_plain = isinstance(value, Bits | Const) or uses[key] == passed[key] == 1
            is_inner = self._home(key) != path
            if is_alias(key) and (is_whole(value) or (is_inner and is_plain)):
                others[key] = value
            elif isinstance(value, Bits) and is_whole(value) and is_alias(value.net):
                others[value.net] = own.target
            else:
                kept.append(own)
        self._assigns[path] = list(rewrite_all(tuple(kept), resolved))  # type: ignore[arg-type]
        self._blocks[path] = [rewrite_all(block, resolved) for block in self._blocks[path]]
        self._instances[path] = [rewrite_ports(own, resolved) for own in instances]
