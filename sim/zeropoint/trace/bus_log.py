"""The transfers on the core's channels, and the region bases that the host has set."""

from collections.abc import Mapping, Sequence

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.recording import Track

Transfers = dict[str, Array]  # "cycle", and each field by the end of its port's name
UNKNOWN = -1  # a field with an X or a Z, or a base that the trace does not show

_REGISTER_PORTS = ("s_axi_awaddr", "s_axi_wdata", "s_axi_wstrb")
_LOGGED = ("m_axi_aw", "m_axi_w", "m_axi_b", "s_axi_aw", "s_axi_w", "s_axi_b")
_REGISTER_ADDRESS = 0xFFC


def _numbers(track: Track, cycles: Array, lanes: int) -> Array:
    beats = track.beats(cycles, lanes)
    return np.where(beats.unknowns, UNKNOWN, beats.values.astype(np.int16 if lanes > 1 else "i8"))


class BusLog:
    """`channels` have the ports of each channel's payload. Data is kept as [beat, byte]."""

    def __init__(
        self,
        channels: Mapping[str, list[str]],
        registers: Mapping[str, int],
        stems: Sequence[str] = _LOGGED,
    ) -> None:
        self.channels = {stem: channels[stem] for stem in stems if stem in channels}
        ports = {port for own in self.channels.values() for port in own}
        self.shows_registers = ports.issuperset(_REGISTER_PORTS[:2])
        self._regions = {address: region for region, address in enumerate(registers.values())}
        self._parts: dict[str, list[Transfers]] = {stem: [] for stem in self.channels}
        self._register_bytes = np.full((len(registers), 4), UNKNOWN)
        # For each region: from which cycle on it has which base.
        self._bases = [[(-1, UNKNOWN)] for _ in registers]

    def add(self, stem: str, cycles: Array, tracks: Mapping[str, Track]) -> None:
        part = {"cycle": cycles}
        for port in self.channels[stem]:
            field, track = port.removeprefix(stem), tracks[port]
            is_data = field == "data"
            values = _numbers(track, cycles, track.width // 8 if is_data else 1)
            part[field] = values if is_data else values[:, 0]
        self._parts[stem].append(part)

    def first_cycle(self, stem: str) -> int | None:
        cycles = (part["cycle"] for part in self._parts.get(stem, ()))
        return next((int(own[0]) for own in cycles if len(own)), None)

    def take(self, stem: str, stop: int) -> Transfers | None:
        """Those before cycle `stop`, or None for a channel that the trace lacks."""
        if not (parts := self._parts.get(stem)):
            return None
        joined = {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}
        count = np.searchsorted(joined["cycle"], stop)
        self._parts[stem] = [{field: values[count:] for field, values in joined.items()}]
        return {field: values[:count] for field, values in joined.items()}

    def follow_registers(self, stop: int) -> None:
        """The core takes a register's address and data in one cycle, and answers after it."""
        addresses, words, answers = (self.take(f"s_axi_{name}", stop) for name in ("aw", "w", "b"))
        if not (self.shows_registers and addresses and words):
            return
        refused = set()
        if answers and "resp" in answers:
            cycles = answers["cycle"][answers["resp"] != 0]
            refused = set((np.searchsorted(words["cycle"], cycles) - 1).tolist())
        written = dict(zip(addresses["cycle"].tolist(), addresses["addr"].tolist(), strict=True))
        for number, cycle in enumerate(words["cycle"].tolist()):
            region = self._regions.get(written.get(cycle, UNKNOWN) & _REGISTER_ADDRESS)
            if region is not None and number not in refused:
                strobes = words["strb"][number] if "strb" in words else 0xF
                chosen, own = strobes >> np.arange(4) & 1 == 1, self._register_bytes[region]
                own[chosen] = words["data"][number][chosen]
                base = UNKNOWN if UNKNOWN in own else int.from_bytes(own.tolist(), "little")
                self._bases[region].append((cycle, base))

    def bases(self, region: int, cycles: Array) -> tuple[Array, Array]:
        """At each cycle: the region's base, and the count of writes to its register until then."""
        since, bases = np.array(self._bases[region]).T
        writes = np.searchsorted(since, cycles) - 1
        return bases[writes], writes
