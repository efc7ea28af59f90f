"""The core's own port of a LiteDRAM, and the start of an SDRAM that no CPU sets up."""

from typing import Any

from litedram.frontend.axi import LiteDRAMAXI2Native
from litedram.init import get_sdram_phy_init_sequence
from litex.gen import LiteXModule
from litex.soc.interconnect import axi, stream
from migen import Array, Case, If, Replicate, Signal, log2_int

from zeropoint.hw.bus.axi import MAX_OUTSTANDING


class _Lanes(LiteXModule):
    """Follows the bursts of one direction. While `known`, the next beat is in `lane` of a word."""

    def __init__(self, address: Any, beat: Any, lanes: int) -> None:
        low, bits = log2_int(len(beat.data) // 8), log2_int(lanes)
        self.starts = starts = stream.SyncFIFO([("lane", bits or 1)], MAX_OUTSTANDING)
        self.known = starts.source.valid
        self.lane = Signal(bits or 1)
        passed = Signal.like(self.lane)
        self.comb += [
            starts.sink.valid.eq(address.valid & address.ready),
            starts.source.ready.eq(beat.valid & beat.ready & beat.last),
        ]
        if bits:
            self.comb += [
                starts.sink.lane.eq(address.addr[low : low + bits]),
                self.lane.eq(starts.source.lane + passed),
            ]
            self.sync += If(
                beat.valid & beat.ready, passed.eq(passed + 1), If(beat.last, passed.eq(0))
            )


class DramPort(LiteXModule):
    """Joins the core's AXI manager to a new port of the crossbar.

    LiteDRAM's AXI front end can hang if write data comes before its address, as AXI allows, or if
    it goes through LiteDRAM's converter to a wider word. So the data waits for its address here,
    and a wider DRAM gets narrow bursts.
    """

    def __init__(self, core: Any, crossbar: Any, origin: int) -> None:
        width = max(core.data_width, crossbar.controller.data_width)
        lanes = width // core.data_width
        dram = axi.AXIInterface(data_width=width, address_width=32)
        self.front_end = LiteDRAMAXI2Native(
            dram, crossbar.get_port(data_width=width), base_address=origin
        )
        self.writes = writes = _Lanes(core.aw, core.w, lanes)
        self.reads = reads = _Lanes(core.ar, core.r, lanes)
        parts = Array(
            dram.r.data[lane * core.data_width :][: core.data_width] for lane in range(lanes)
        )
        self.comb += [
            core.aw.connect(dram.aw),
            core.ar.connect(dram.ar),
            dram.b.connect(core.b),
            dram.w.valid.eq(core.w.valid & writes.known),
            core.w.ready.eq(dram.w.ready & writes.known),
            dram.w.last.eq(core.w.last),
            dram.w.data.eq(Replicate(core.w.data, lanes)),
            Case(
                writes.lane,
                {
                    lane: dram.w.strb[lane * len(core.w.strb) :].eq(core.w.strb)
                    for lane in range(lanes)
                },
            ),
            dram.r.connect(core.r, omit={"data"}),
            core.r.data.eq(parts[reads.lane]),
        ]


class SdramStarter(LiteXModule):
    """Sends a single-rate SDRAM the commands that LiteX's BIOS would, then raises `done`."""

    PAUSE = 32  # cycles; more than a refresh or a precharge takes

    def __init__(self, sdram: Any) -> None:
        settings = sdram.controller.settings
        steps, _ = get_sdram_phy_init_sequence(settings.phy, settings.timing)
        phases = sdram.dfii.ext_dfi.phases
        phase = phases[0]
        self.done = Signal()
        step = Signal(max=len(steps) + 1)
        waiting = Signal(max=max(delay for *_, delay in steps) + self.PAUSE + 1)
        commands, pauses = {}, {}
        for number, (_, address, bank, command, delay) in enumerate(steps):
            low = [pin for pin in ("CS", "RAS", "CAS", "WE") if f"DFII_COMMAND_{pin}" in command]
            commands[number] = [getattr(phase, f"{pin.lower()}_n").eq(0) for pin in low]
            commands[number] += [phase.address.eq(address), phase.bank.eq(bank)]
            pauses[number] = [waiting.eq(delay + self.PAUSE), step.eq(number + 1)]
        self.comb += [
            sdram.dfii.ext_dfi_sel.eq(~self.done),
            *(each.cke.eq(1) for each in phases),
            If(waiting == 0, Case(step, commands)),
        ]
        self.sync += If(waiting == 0, Case(step, pauses | {"default": self.done.eq(1)})).Else(
            waiting.eq(waiting - 1)
        )
