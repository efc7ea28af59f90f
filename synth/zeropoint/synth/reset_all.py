"""A design that needs no initial value: `rst` reaches every register, and RAMs are instances.

Amaranth has no public way to transform an elaborated design, so this uses what ResetInserter does.
"""

from itertools import product
from typing import Any

from amaranth import Cat, ClockSignal, Const, Fragment, Instance, Module
from amaranth.hdl._mem import MemoryInstance
from amaranth.hdl._xfrm import FragmentTransformer

from zeropoint.synth.rams import Ram


class ResetAll(FragmentTransformer):
    """Wraps a component. Once that is elaborated, `rams` has each RAM by its path."""

    def __init__(self, top: str) -> None:
        self.rams: dict[str, Ram] = {}
        self._top = top
        self._path: list[str] = []

    def map_subfragments(self, fragment: Fragment, new_fragment: Fragment) -> None:
        for index, (subfragment, name, src_loc) in enumerate(fragment.subfragments):
            self._path.append(name or str(index))
            new_fragment.add_subfragment(self(subfragment), name, src_loc=src_loc)
            self._path.pop()

    def on_fragment(self, fragment: Fragment) -> Fragment:
        if isinstance(fragment, MemoryInstance):
            return self._instances(fragment)
        for domain, statements in fragment.statements.items():
            if domain not in ("comb", "sync"):
                raise NotImplementedError(f"{'.'.join(self._path)} has the clock domain {domain}")
            # The design's own ResetInserters have run by now, so only `rst` gains these.
            for signal in statements._lhs_signals():
                signal._reset_less = False
        return super().on_fragment(fragment)

    def _instances(self, memory: Any) -> Fragment:
        """One for each read port and write enable, so that all RAM modules have the same ports."""
        path = ".".join(self._path)
        if not _has_plain_ports(memory):
            raise NotImplementedError(f"{path} has other ports than the RAM modules do")
        (write,) = memory._write_ports
        ram = Ram(memory._data.depth, len(write._data) // len(write._en))
        parts = [*product(memory._read_ports, range(len(write._en)))]
        if len(parts) == 1:
            self.rams[path] = ram
            return self._instance(ram, write, *parts[0])
        m = Module()
        for index, (read, lane) in enumerate(parts):
            self.rams[f"{path}.part{index}"] = ram
            m.submodules[f"part{index}"] = self._instance(ram, write, read, lane)
        return Fragment.get(m, None)

    def _instance(self, ram: Ram, write: Any, read: Any, lane: int) -> Instance:
        padding = Const(0, ram.address_bits - len(read._addr))
        bits = slice(lane * ram.width, (lane + 1) * ram.width)
        return Instance(
            ram.module(self._top),
            i_clk=ClockSignal(),
            i_write_enable=write._en[lane],
            i_write_address=Cat(write._addr, padding),
            i_write_data=write._data[bits],
            i_read_enable=read._en,
            i_read_address=Cat(read._addr, padding),
            o_read_data=read._data[bits],
        )


def _has_plain_ports(memory: Any) -> bool:
    """One writer, and readers that take a cycle and need not see that cycle's write."""
    writes = [port._domain for port in memory._write_ports]
    reads = {(port._domain, port._transparent_for) for port in memory._read_ports}
    return (writes, reads) == (["sync"], {("sync", ())})
