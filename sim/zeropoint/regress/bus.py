"""What the core did on its memory bus: the rules that it must keep, and the bins that it hit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from zeropoint.hw.bus.axi import MAX_BURST_BEATS
from zeropoint.isa import registers
from zeropoint.isa.commands import Region
from zeropoint.isa.registers import STATUS_FIELDS, ErrorCode
from zeropoint.model.tensor import Array
from zeropoint.program.memory_map import lay_out
from zeropoint.regress.case import Bins, Random, expect, pick
from zeropoint.sim.device import Device
from zeropoint.sim.driver import WAIT_SLICE, Driver, Outcome
from zeropoint.sim.protocol import Channel

PAGE = 4096
MOST_IN_FLIGHT = 8
_LAST = 4  # in the value of a transfer on R; the response lies below it
_DRAIN_POLLS = WAIT_SLICE


def random_base(random: Random, sizes: Mapping[Region, int]) -> int:
    """Anywhere in the address space, and often at one of its ends."""
    highest = 2**32 - len(lay_out(sizes, 0)[1])
    anywhere = int(random.integers(highest)) // 64 * 64
    return pick(random, (0, highest, *[anywhere] * 6))


@dataclass(frozen=True)
class Traffic:
    """The handshakes of each channel, as `Device.take_transfers` gives them."""

    channels: Mapping[Channel, Array]
    word_bytes: int

    @classmethod
    def take(cls, device: Device) -> "Traffic":
        transfers = device.take_transfers()
        channels = {channel: transfers[transfers["channel"] == channel] for channel in Channel}
        return cls(channels, device.config.bus_bytes)

    def beats(self, channel: Channel) -> Array:
        return self.channels[channel]["value"].astype(np.int64) + 1

    def words(self, channel: Channel) -> Array:
        """The address of each beat that the bursts on AR or AW ask for."""
        beats = self.beats(channel)
        within = np.arange(beats.sum()) - np.repeat(np.cumsum(beats) - beats, beats)
        starts = np.repeat(self.channels[channel]["address"], beats)
        return np.asarray(starts + within * self.word_bytes)

    def ends(self, channel: Channel) -> Array:
        """The cycle in which each burst on AR or AW was finished."""
        reads, writes = self.channels[Channel.R], self.channels[Channel.B]
        answers = reads[reads["value"] >= _LAST] if channel == Channel.AR else writes
        return np.asarray(answers["cycle"])

    def in_flight(self, channel: Channel) -> int:
        return len(self.channels[channel]) - len(self.ends(channel))

    def errors(self) -> set[ErrorCode]:
        """What the memory's answers give the core a reason to report."""
        codes = {Channel.R: ErrorCode.READ_FAILED, Channel.B: ErrorCode.WRITE_FAILED}
        return {code for at, code in codes.items() if (self.channels[at]["value"] % _LAST).any()}

    def check(self, bases: Mapping[Region, int], sizes: Mapping[Region, int]) -> None:
        """For a core that is idle again, however its inference ended."""
        reads, writes = self.words(Channel.AR), self.words(Channel.AW)
        strobes = self.channels[Channel.W]["value"]
        expect(
            len(strobes) == len(writes) and not any(map(self.in_flight, (Channel.AR, Channel.AW))),
            "the core is idle, but one of its bursts is unfinished",
        )
        lanes = np.arange(self.word_bytes)
        written = (writes[:, None] + lanes)[strobes[:, None] >> lanes & 1 == 1]
        for region in Region:
            start, end = bases[region], bases[region] + sizes[region]
            reads = reads[(reads + self.word_bytes <= start) | (reads >= end)]
            if region in (Region.OUTPUT, Region.SCRATCH):
                written = written[(written < start) | (written >= end)]
        for strays, did in ((written, "wrote to"), (reads, "read")):
            first = int(strays[0]) if len(strays) else 0
            expect(not len(strays), f"the core {did} {first:#x}, outside the memory it may use")

    def sample(self, bins: Bins) -> None:
        for channel, name in ((Channel.AR, "read"), (Channel.AW, "write")):
            bursts, beats = self.channels[channel], self.beats(channel)
            starts = bursts["address"].astype(np.int64)
            ends = starts + beats * self.word_bytes
            earlier = np.searchsorted(self.ends(channel), bursts["cycle"])
            seen = {
                "1 beat": beats == 1,
                "2 to 15 beats": (beats > 1) & (beats < MAX_BURST_BEATS),
                "16 beats": beats == MAX_BURST_BEATS,
                "cut at 4 KiB": (ends[:-1] % PAGE == 0) & (ends[:-1] == starts[1:]),
                "8 in flight": np.arange(1, len(bursts) + 1) - earlier == MOST_IN_FLIGHT,
                "first page": starts < PAGE,
                "last page": starts >= 2**32 - PAGE,
            }
            bins.update({f"{name} bursts/{what}": int(at.sum()) for what, at in seen.items()})
        strobes, top = self.channels[Channel.W]["value"], self.word_bytes - 1
        shapes = np.bincount((strobes & 1) + 2 * (strobes >> top & 1), minlength=4).tolist()
        for shape, count in zip(("middle", "start", "end", "whole word"), shapes, strict=True):
            bins[f"write strobes/{shape}"] += count
        for channel, transfers in self.channels.items():
            bins[f"bus stalls/{channel.name} waits"] += int(transfers["waited"].sum())
        reads = self.channels[Channel.AR]
        if len(reads) and len(answers := self.channels[Channel.R]):
            latency = answers["cycle"][0] - reads["cycle"][0]
            span = "2" if latency == 2 else "3 to 99" if latency < 100 else "100 or more"
            bins[f"memory latency/{span}"] += 1


def settle(driver: Driver, outcome: Outcome | None, bins: Bins) -> tuple[ErrorCode, Traffic]:
    """After a run that may have gone wrong: await the idle core, and check what it did."""
    expect(outcome, "the core raised no interrupt, not even at its cycle limit")
    assert outcome
    expect(outcome.error != ErrorCode.NONE or not outcome.busy, "the core is done but still busy")
    polls = (driver.read(registers.STATUS) for _ in range(_DRAIN_POLLS))
    is_idle = any(not STATUS_FIELDS.unpack(status)["busy"] for status in polls)
    expect(is_idle, f"the core stays busy after {outcome.error.name}")
    driver.device.take_beats()
    traffic = Traffic.take(driver.device)
    traffic.check(driver.bases, driver.sizes)
    traffic.sample(bins)
    bins[f"STATUS.error/{outcome.error.name}"] += 1
    return outcome.error, traffic
