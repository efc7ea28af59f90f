"""A design that needs no initial value: `rst` reaches every register, and RAMs are instances.

Amaranth has no public way to transform an elaborated design, so this uses what ResetInserter does.
"""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Fragment, Instance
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
        """A RAM with several write enables becomes one instance for each."""
        path = ".".join(self._path)
        if not _is_simple_dual_port(memory):
            raise NotImplementedError(f"{path} has other ports than the RAM modules do")
        (write,), (read,) = memory._write_ports, memory._read_ports
        ram = Ram(memory._data.depth, len(read._data) // len(write._en))
        if len(write._en) == 1:
            return self._instance(path, ram, write, read, 0)
        lanes = Fragment()
        for lane in range(len(write._en)):
            instance = self._instance(f"{path}.lane{lane}", ram, write, read, lane)
            lanes.add_subfragment(instance, f"lane{lane}")
        return lanes

    def _instance(self, path: str, ram: Ram, write: Any, read: Any, lane: int) -> Instance:
        self.rams[path] = ram
        own = slice(lane * ram.width, (lane + 1) * ram.width)
        padding = Const(0, ram.address_bits - len(read._addr))
        return Instance(
            ram.module(self._top),
            i_clk=ClockSignal(),
            i_write_enable=write._en[lane],
            i_write_address=Cat(write._addr, padding),
            i_write_data=write._data[own],
            i_read_enable=read._en,
            i_read_address=Cat(read._addr, padding),
            o_read_data=read._data[own],
        )


def _is_simple_dual_port(memory: Any) -> bool:
    writes = [port._domain for port in memory._write_ports]
    reads = [(port._domain, port._transparent_for) for port in memory._read_ports]
    return (writes, reads) == (["sync"], [("sync", ())])
