"""Reading an elaborated Amaranth design. With `values`, this is all that knows its internals."""

import inspect
import re
from contextlib import suppress
from itertools import product
from typing import Any

from amaranth import Format, Fragment, Signal, Value
from amaranth import Instance as Foreign
from amaranth.hdl._mem import MemoryInstance
from amaranth.lib import wiring

from zeropoint.synth.ports import Port
from zeropoint.synth.verilog.expressions import extend, take
from zeropoint.synth.verilog.netlist import (
    CLOCK,
    RESET,
    About,
    Bits,
    Design,
    Expression,
    Field,
    Instance,
    Labels,
    Net,
    Path,
    Scope,
    Statements,
)
from zeropoint.synth.verilog.rams import Ram
from zeropoint.synth.verilog.statements import assignments
from zeropoint.synth.verilog.values import Lowering


def read(component: wiring.Component, ports: list[Port], reset_all: bool) -> Design:
    reader = _Reader(reset_all)
    directions = {CLOCK: True, RESET: True} | {port.name: port.is_input for port in ports}
    widths = {port.name: port.width for port in ports}
    reader.nets |= {name: Net(name, widths.get(name, 1), home=()) for name in directions}
    reader.place_ports(component, ())
    links: Statements = ()
    for port, (_, _, value) in zip(ports, component.signature.flatten(component), strict=True):
        outer, inner = Bits(port.name, 0, port.width), reader.lowering.value(Value.cast(value))
        target, source = (inner, outer) if port.is_input else (outer, inner)
        links += assignments(target, extend(source, target.width))
    reader.add(Fragment.get(component, None), (), links)
    return Design(reader.nets, reader.scopes, directions, reader.rams)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _about(origin: object, path: Path) -> About:
    """A library's docstring is its manual, so only its first paragraph is taken."""
    if not isinstance(origin, wiring.Elaboratable) or type(origin).__name__ == "Module":
        return About(path[-1], "", "")
    kind = type(origin)
    docstring = inspect.cleandoc(kind.__doc__ or "")
    if not kind.__module__.startswith("zeropoint."):
        docstring = docstring.partition("\n\n")[0]
    source = f"{kind.__name__} in {kind.__module__.replace('.', '/')}.py"
    return About(_snake_case(kind.__name__), docstring, source)


def _labels(prefix: str, names: dict[int, str]) -> Labels:
    return tuple((value, f"{_snake_case(prefix)}_{name}".upper()) for value, name in names.items())


def _states(signal: Any) -> Labels:
    """An FSM leaves the names of its states in its register's decoder."""
    names: dict[int, str] = {}
    with suppress(KeyError):
        while True:
            names[len(names)] = signal.decoder(len(names)).rpartition("/")[0]
    return _labels(signal.name.removesuffix("_state"), names)


def _field(name: str, low: int, form: Any) -> Field:
    """A signal remembers its layout only as the format in which it would be printed."""
    if isinstance(form, Format.Enum):
        return Field(name, low, len(form._value), _labels(form._name, form._variants))
    if not isinstance(form, Format.Struct | Format.Array):
        return Field(name, low, len(form._chunks[0][0]))
    is_array, members, width = isinstance(form, Format.Array), [], 0
    for key, inner in enumerate(form._fields) if is_array else form._fields.items():
        members.append(_field(str(key), low + width, inner))
        width += members[-1].width
    # A union stays whole, and so does an array of plain values.
    is_whole = width != len(form._value) or (is_array and not any(m.members for m in members))
    return Field(name, low, len(form._value), (), () if is_whole else tuple(members))


class _Reader:
    def __init__(self, reset_all: bool) -> None:
        self.nets: dict[str, Net] = {}
        self.scopes: dict[Path, Scope] = {}
        self.rams: dict[str, Ram] = {}
        self.lowering = Lowering(self._key)
        self._reset_all = reset_all
        self._keys: dict[int, str] = {}

    def _key(self, signal: Any, home: Path | None = None, name: str = "") -> str:
        if signal.duid not in self._keys:
            key = self._keys[signal.duid] = f"#{len(self._keys)}"
            is_state = inspect.isfunction(signal.decoder) and signal.name.endswith("_state")
            own = _field("", 0, signal._format)
            self.nets[key] = Net(
                name or re.sub(r"\W", "", signal.name).replace("__", "_") or "signal",
                len(signal),
                signal.init % (1 << len(signal)),
                _states(signal) if is_state else own.labels,
                own.members,
                self._reset_all or not signal.reset_less,
                home,
            )
        return self._keys[signal.duid]

    def place_ports(self, origin: Any, path: Path) -> None:
        if isinstance(origin, wiring.Component):
            named = [(own, value) for own, _, value in origin.signature.flatten(origin)]
        else:  # Amaranth's FIFOs have plain attributes
            named = [((name,), own) for name, own in getattr(origin, "__dict__", {}).items()]
        for names, value in named:
            with suppress(TypeError):
                if isinstance(signal := Value.cast(value), Signal):
                    self._key(signal, path, "_".join(map(str, names)))

    def _place_inner_ports(self, fragment: Any, path: Path) -> None:
        """Before any statement, which may use the ports of a part at any depth."""
        for inner, name, _ in _parts(fragment):
            if isinstance(inner, MemoryInstance):
                for way, ports in (("write", inner._write_ports), ("read", inner._read_ports)):
                    for port, (role, word) in product(ports, _RAM_PORTS.items()):
                        if isinstance(signal := getattr(port, role), Signal):
                            self._key(signal, (*path, name), f"{way}_{word}")
            else:
                self.place_ports(_origin(inner), (*path, name))
                self._place_inner_ports(inner, (*path, name))

    def add(self, fragment: Any, path: Path, links: Statements = ()) -> None:
        if not path:
            self._place_inner_ports(fragment, path)
        if other := fragment.statements.keys() - {"comb", "sync"}:
            raise NotImplementedError(f"{'.'.join(path)} has the clock domain {other.pop()}")
        clocked, combinational = (
            self.lowering.statements(fragment.statements.get(own, ())) for own in ("sync", "comb")
        )
        instances, scopes = list[Instance](), []
        for inner, name, _ in _parts(fragment):
            if isinstance(inner, MemoryInstance):
                instances += self._rams(inner, (*path, name))
            elif isinstance(inner, Foreign):
                ports = [
                    (key, way, self.lowering.value(v)) for key, (v, way) in inner.ports.items()
                ]
                sides = (tuple((key, v) for key, way, v in ports if way == own) for own in "io")
                instances.append(Instance(name, inner.type, *sides))
            else:
                scopes.append((inner, (*path, name)))
        about = _about(_origin(fragment), path)
        self.scopes[path] = Scope(about, links + combinational, clocked, tuple(instances))
        for scope in scopes:
            self.add(*scope)

    def _rams(self, memory: Any, path: Path) -> list[Instance]:
        """One for each read port. For macros, which have one enable, also for each of those."""
        domains = [port._domain for port in memory._write_ports]
        reads = {(port._domain, port._transparent_for) for port in memory._read_ports}
        if (domains, reads) != (["sync"], {("sync", ())}) or any(memory._data.init._raw):
            raise NotImplementedError(f"{'.'.join(path)} has other ports than the RAM modules do")
        (write,) = memory._write_ports
        count = len(write._en) if self._reset_all else 1
        ram = Ram(memory._data.depth, len(write._data) // count, len(write._en) // count)
        parts, found = list(product(memory._read_ports, range(count))), []
        for index, (reader, lane) in enumerate(parts):

            def share(value: Any, width: int, lane: int = lane) -> Expression:
                return take(self.lowering.value(value), lane * width, width)

            name = path[-1] + f"_part{index}" * (len(parts) > 1)
            inputs = {
                CLOCK: Bits(CLOCK, 0, 1),
                "write_enable": share(write._en, ram.enables),
                "write_address": self.lowering.value(write._addr, ram.address_bits),
                "write_data": share(write._data, ram.width),
                "read_enable": self.lowering.value(reader._en),
                "read_address": self.lowering.value(reader._addr, ram.address_bits),
            }
            outputs = (("read_data", share(reader._data, ram.width)),)
            found.append(Instance(name, ram, tuple(inputs.items()), outputs))
            self.rams[".".join((*path[:-1], name))] = ram
        return found


_RAM_PORTS = {"_en": "enable", "_addr": "address", "_data": "data"}


def _parts(fragment: Any) -> list[tuple[Any, str, Any]]:
    return [
        (inner, name or f"part{index}", place)
        for index, (inner, name, place) in enumerate(fragment.subfragments)
    ]


def _origin(fragment: Any) -> Any:
    first = (fragment.origins or (None,))[0]
    return getattr(first, "_elaboratable_", first)  # inside a ResetInserter or the like
