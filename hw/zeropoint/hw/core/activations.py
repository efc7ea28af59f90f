"""The activation memory: byte banks, so that any run of bytes is one access."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.core.side_port import SidePort, banks_of, residual_signature
from zeropoint.hw.parts import at_least, optional, ram, rotate_down
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import Config


def write_layout(config: Config) -> data.StructLayout:
    lanes = config.side_bytes
    return data.StructLayout({"address": config.address_bits, "data": 8 * lanes, "mask": lanes})


class ActivationMemory(wiring.Component):
    """A RAM with one read and one masked write a cycle, at any byte address. Addresses wrap.

    The array's ports (`windows`, `results`) never wait. The DMA's get the cycles left over.
    With a side port, `stores` and `residuals` also get the banks that are left over in a cycle.

    Latency: `read_latency` cycles to `read_data`, and to `store_data` without a side port.
    """

    read_latency = 6
    write_latency = 3

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "windows": In(stream.Signature(config.address_bits, always_ready=True)),
                "stores": In(stream.Signature(config.address_bits)),
                "read_data": Out(8 * config.depthwise_lanes),
                "store_data": Out(config.bus_bits),
                **optional(
                    config.side_port,
                    window_bytes=In(range(config.depthwise_lanes + 1)),
                    store_valid=Out(1),
                ),
                **optional(config.residual_add, residuals=In(residual_signature(config))),
                "results": In(stream.Signature(write_layout(config), always_ready=True)),
                "loads": In(stream.Signature(write_layout(config))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count = self._config.depthwise_lanes
        banks = [ram(8, self._config.activation_bytes // count) for _ in range(count)]
        for index, bank in enumerate(banks):
            m.submodules[f"bank{index}"] = bank
        self._read(m, banks)
        self._write(m, banks)
        return m

    def _split(self, s: PipelineBuilder, way: str, address: Value) -> tuple[Value, list[Value]]:
        """The bank of an access's first byte, and the row that each bank must use."""
        count = self._config.depthwise_lanes
        bank_bits = exact_log2(count)
        first, row = address[:bank_bits], address[bank_bits:]
        next_row = s.wire(f"next_{way}_row", (row + 1)[: len(row)])
        return first, [Mux(at_least(first, bank + 1), next_row, row) for bank in range(count)]

    def _read(self, m: Module, banks: list[Value]) -> None:
        s, address = PipelineBuilder(m), self.windows.payload
        if self._config.side_port:
            side = self._add_side_port(m)
        else:
            m.d.comb += self.stores.ready.eq(~self.windows.valid)
            m.d.comb += self.store_data.eq(self.read_data)
            address = Mux(self.windows.valid, address, self.stores.payload)
        s.step(read_address=address)
        first, rows = self._split(s, "read", s.read_address)
        if self._config.side_port:
            rows = [Mux(*choices) for choices in zip(side.busy, rows, side.rows, strict=True)]
        s.step(first_bank=first, read_row=rows)
        ports = [bank.read_port() for bank in banks]
        m.d.comb += [port.addr.eq(row) for port, row in zip(ports, s.read_row, strict=True)]
        s.add_next(read_bytes=Cat(port.data for port in ports))
        s.wait(2)
        if self._config.side_port:
            m.d.comb += side.bank_data.eq(s.read_bytes)
        s.step(read_bytes=rotate_down(m, "read", s.read_bytes, s.first_bank[:2], 8))
        s.step(read_bytes=rotate_down(m, "read", s.read_bytes, s.first_bank[2:], 32))
        assert s.depth == self.read_latency
        m.d.comb += self.read_data.eq(s.read_bytes)

    def _add_side_port(self, m: Module) -> SidePort:
        """Residuals go before stores, as the pipeline needs them by a fixed cycle."""
        m.submodules.side_port = side = SidePort(self._config)
        count, requests, words = len(side.busy), side.requests, side.words
        first = self.windows.payload[: exact_log2(count)]
        used = banks_of(m, "window", first, self.window_bytes, count)
        m.d.sync += side.busy.eq(Mux(self.windows.valid, used, 0))
        m.d.comb += [
            requests.valid.eq(self.stores.valid),
            requests.payload.address.eq(self.stores.payload),
            self.stores.ready.eq(requests.ready),
            self.store_valid.eq(words.valid & ~words.payload.is_residual),
            self.store_data.eq(words.payload.data),
        ]
        if self._config.residual_add:
            residuals = self.residuals
            with m.If(residuals.reads.valid):
                m.d.comb += [requests.valid.eq(1), self.stores.ready.eq(0)]
                m.d.comb += requests.payload.eq(Cat(residuals.reads.payload, 1))
            m.d.comb += [
                residuals.reads.ready.eq(requests.ready),
                residuals.served.eq(side.served),
                residuals.words.valid.eq(words.valid & words.payload.is_residual),
                residuals.words.payload.eq(words.payload.data),
            ]
        return side

    def _write(self, m: Module, banks: list[Value]) -> None:
        m.d.comb += self.loads.ready.eq(~self.results.valid)
        s = PipelineBuilder(m, valid=self.results.valid | self.loads.valid)
        s.skip_bubbles()
        chosen = Mux(self.results.valid, self.results.payload, self.loads.payload)
        s.step(write=write_layout(self._config)(chosen))

        lanes = len(s.write.mask)
        first, rows = self._split(s, "write", s.write.address)
        # Bank n always takes lane n modulo `lanes`, so the data turns within its own width.
        back = s.wire("back", (-first)[: len(first)])
        mask = Cat(s.write.mask, Const(0, len(banks) - lanes))
        s.step(
            write_row=rows,
            write_bytes=rotate_down(m, "write", s.write.data, back[: exact_log2(lanes)], 8),
            enables=rotate_down(m, "mask", mask, back, 1),
        )
        for index, bank in enumerate(banks):
            port = bank.write_port()
            m.d.comb += [
                port.en.eq(s.valid & s.enables[index]),
                port.addr.eq(s.write_row[index]),
                port.data.eq(s.write_bytes.word_select(index % lanes, 8)),
            ]
        assert s.depth + 1 == self.write_latency
