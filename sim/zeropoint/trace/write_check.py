"""What the core writes on `m_axi` against golden, one inference at a time.

The bytes that the strobes select are one sequence, whatever the bases and the stalls. A beat's
address is that of the same beat in the bursts of the address channel, which may come later.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from zeropoint.golden.operators import Stages
from zeropoint.model.dataflow import Writes
from zeropoint.model.tensor import Array
from zeropoint.trace.bus_log import UNKNOWN, BusLog, Transfers
from zeropoint.trace.comparator import Beats, Comparator, Mismatch, earliest

WRITE = "write"  # the `stage` of a mismatch on the bus
_DATA_PORTS = ("m_axi_wdata", "m_axi_wstrb")
_ADDRESS_PORTS = ("m_axi_awaddr", "m_axi_awlen")
_INCREMENTING = 1
_MOST_BURSTS = 8  # that the core has under way
_LONGEST_BURST = 16
_PROBES = 256  # bytes by which a capture that starts late is placed
_MOST_TIES = 16


@dataclass(frozen=True)
class DueWrites:
    """One inference's. A capture that starts late may begin with any byte up to `latest_start`."""

    writes: Writes
    comparator: Comparator
    golden: Sequence[Stages]
    pool: Beats | None
    latest_start: int
    must_end: bool

    @cached_property
    def values(self) -> Array:
        """Golden's. It has none for a helper pass, whose values are those that left the pool."""
        want, used = self.comparator.expected_beats("pool", self.golden)
        values = np.where(used, want.astype(np.int16), UNKNOWN)
        if pool := self.pool:
            rows = values[pool.skipped or 0 :][: len(pool)]
            shown = (rows == UNKNOWN) & ~pool.unknowns[: len(rows)]
            rows[shown] = pool.values[: len(rows)][shown]
        lanes, planes = self.writes.lanes, self.writes.planes
        written, wide = values.ravel()[lanes], np.flatnonzero(planes >= 0)
        if len(wide):  # no probe shows these
            whole = self.comparator.outputs_by_lane(self.golden)[lanes[wide]]
            shifted = whole >> 8 * planes[wide] & 0xFF
            written[wide] = np.where(used.ravel()[lanes[wide]], shifted, UNKNOWN)
        return np.asarray(written)

    def place(self, byte: int, got: int = UNKNOWN) -> dict[str, Any]:
        """The fields of a `Mismatch` that name a byte, and what was written in its place."""
        place = self.comparator.place("pool", int(self.writes.lanes[byte]), self.golden)
        if got == UNKNOWN:
            return place
        dtype = self.golden[place["layer_index"]].pool.dtype if place else np.uint8
        if (plane := int(self.writes.planes[byte])) >= 0:  # the result, with this byte as written
            got = place["expected"] ^ (got ^ int(self.values[byte])) << 8 * plane
        return {"expected": int(self.values[byte]), "got": int(np.array(got).astype(dtype))} | place


@dataclass(frozen=True)
class _Seen:
    data: Transfers
    bursts: Transfers | None
    answers: Transfers | None
    bus_bytes: int

    @cached_property
    def strobed(self) -> tuple[Array, Array]:
        """The beat and the lane of each byte that is written."""
        strobes = np.maximum(self.data["strb"], 0)[:, None] >> np.arange(self.bus_bytes) & 1
        beats, lanes = np.nonzero(strobes)
        return beats, lanes

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.data["data"][self.strobed])

    @cached_property
    def announced(self) -> tuple[Array, Array]:
        """For each beat that the addresses announce: its burst, and its number in it."""
        lengths = np.maximum(self.bursts["len"], 0) + 1 if self.bursts else np.zeros(0, np.int64)
        bursts = np.repeat(np.arange(len(lengths)), lengths)
        return bursts, np.arange(len(bursts)) - (np.cumsum(lengths) - lengths)[bursts]


@dataclass
class _Reading:
    """One way to read the transfers. The first data beat is announced beat `pairing`."""

    start: int
    pairing: int
    faults: list[Mismatch] = field(default_factory=list)
    inferred: dict[tuple[int, int], int] = field(default_factory=dict)

    def fail(self, cause: str, cycles: Array, **place: Any) -> None:
        """At the first of these cycles, if there is one."""
        if len(cycles):
            self.faults.append(Mismatch(cause, cycle=int(cycles[0]), **place))


class WriteCheck:
    """`compared` counts the bytes so far."""

    def __init__(self, writes: Writes, log: BusLog) -> None:
        self._writes, self._log, self.compared = writes, log, 0
        ports = [port for own in log.channels.values() for port in own]
        self._lacks_data = [port for port in _DATA_PORTS if port not in ports]
        self._lacks_addresses = [port for port in _ADDRESS_PORTS if port not in ports]
        # Bases that the writes gave, by region and by the count of writes to its register.
        self._inferred: dict[tuple[int, int], int] = {}
        self._inferred_regions: dict[int, int] = {}

    def copy(self) -> "WriteCheck":
        """With a log of its own."""
        return deepcopy(self, {id(self._writes): self._writes})

    def notes(self) -> list[str]:
        lacking = self._lacks_data or self._lacks_addresses
        what = "the writes" if self._lacks_data else "the addresses of the writes"
        needs = f"{' and '.join(lacking)}, with valid and ready"
        notes = [f"{what} are not checked; that needs {needs}"] if lacking else []
        names = list(self._writes.base_registers)
        return notes + [
            f"no write to {names[region]} is in the trace, so the writes give it: {base:#010x}"
            for region, base in self._inferred_regions.items()
        ]

    def compare(self, due: DueWrites, stop: int) -> Mismatch | None:
        """The transfers before cycle `stop` are this inference's."""
        log = self._log
        log.follow_registers(stop)
        data, bursts, answers = (log.take(f"m_axi_{name}", stop) for name in ("w", "aw", "b"))
        if self._lacks_data or data is None:
            return None
        bursts = None if self._lacks_addresses else bursts
        seen, best = _Seen(data, bursts, answers, self._writes.bus_bytes), None
        for reading in self._readings(seen, due):
            self._check(seen, due, reading)
            best = reading if best is None or _lasts(reading) > _lasts(best) else best
            if not reading.faults:
                break
        assert best
        self.compared += int((due.values[best.start :][: len(seen.values)] != UNKNOWN).sum())
        self._inferred_regions |= {region: base for (region, _), base in best.inferred.items()}
        if log.shows_registers:  # or else the host may move a region between two inferences
            self._inferred |= best.inferred
        first = earliest(best.faults)
        return first and replace(first, stage=WRITE)

    def _readings(self, seen: _Seen, due: DueWrites) -> Iterator[_Reading]:
        if not due.latest_start:
            yield _Reading(0, 0)
            return
        pairings = [len(seen.announced[0]) - len(seen.data["cycle"]) if seen.bursts else 0]
        if seen.bursts and not due.must_end:
            pairings = sorted(range(-_MOST_BURSTS * _LONGEST_BURST, _LONGEST_BURST + 1), key=abs)
        for start in self._likely_starts(seen, due):
            # Only bytes of stores that began before the capture can lack their address.
            early = np.unique(seen.strobed[0][: due.latest_start - start])
            for pairing in dict.fromkeys(max(pairing, -len(early)) for pairing in pairings):
                yield _Reading(start, pairing)

    def _likely_starts(self, seen: _Seen, due: DueWrites) -> list[int]:
        """By the values, and by where a beat shows that a row ends."""
        (beats, lanes), values, last = seen.strobed, seen.values, len(due.values) - 1
        ends = (np.diff(beats, append=-1) != 0) & (lanes < seen.bus_bytes - 1)
        telling = ends | (np.diff(values, prepend=UNKNOWN) != 0) | (np.diff(values, append=-1) != 0)
        probes = np.flatnonzero(telling)
        begun = self._writes.store_starts[self._writes.store_starts < due.latest_start]
        starts = np.arange(begun[-_MOST_BURSTS:][0], due.latest_start + 1)
        misfits = np.zeros(len(starts), np.int64)
        for probe in probes[:: len(probes) // _PROBES + 1].tolist():
            at = np.minimum(starts + probe, last)
            misfits += (due.values[at] != values[probe]) & (due.values[at] != UNKNOWN)
            misfits += ends[probe] & ~self._writes.ends_row[at]
        ties = starts[misfits == misfits.min()]
        likeliest = min(due.latest_start, last + 1 - len(values)) if due.must_end else starts[-1]
        return list(ties[np.argsort(abs(ties - likeliest))[:_MOST_TIES]].tolist())

    def _check(self, seen: _Seen, due: DueWrites, reading: _Reading) -> None:
        cycles, start = seen.data["cycle"], reading.start
        beats, lanes = (own[: len(due.values) - start] for own in seen.strobed)
        want, got = due.values[start:][: len(beats)], seen.values[: len(beats)]
        for byte in np.flatnonzero((got != want) & (want != UNKNOWN))[:1].tolist():
            fault = "has X or Z bits" if got[byte] == UNKNOWN else "differs from golden"
            place = due.place(start + byte, int(got[byte]))
            reading.fail(f"the value that is written {fault}", cycles[beats[byte:]], **place)
        ends_early = (np.diff(beats, append=-1) != 0) & (lanes < seen.bus_bytes - 1)
        cut = beats[ends_early & ~self._writes.ends_row[start:][: len(beats)]]
        cause = "m_axi_wstrb leaves out a byte that is due"
        reading.fail(cause, cycles[np.union1d(cut, np.flatnonzero(seen.data["strb"] <= 0))])
        cause = "too many values: the core writes a byte after the last that is expected"
        reading.fail(cause, cycles[seen.strobed[0][len(beats) :]])
        if due.must_end and start + len(beats) < len(due.values):
            cause = "too few values: the core does not write this one"
            reading.faults.append(Mismatch(cause, **due.place(start + len(beats))))
        if seen.bursts:
            self._check_bursts(seen, seen.bursts, due, reading)
            self._check_addresses(seen, seen.bursts, due, reading)
        if seen.answers:
            whole = [len(seen.bursts["cycle"])] if seen.bursts else []
            whole.append(int(np.count_nonzero(seen.data.get("last", np.ones(len(cycles))))))
            earlier = _MOST_BURSTS if due.latest_start else 0
            cause = "the bus answers a write whose address or data the trace does not have"
            reading.fail(cause, seen.answers["cycle"][min(whole) + earlier :])

    def _check_bursts(
        self, seen: _Seen, bursts: Transfers, due: DueWrites, reading: _Reading
    ) -> None:
        fixed = {"size": seen.bus_bytes.bit_length() - 1, "burst": _INCREMENTING}
        for name, value in fixed.items():
            if name in bursts:
                cause = f"m_axi_aw{name} is not {value}"
                reading.fail(cause, bursts["cycle"][bursts[name] != value])
        cause = "m_axi_awaddr is not the address of a whole word"
        reading.fail(cause, bursts["cycle"][bursts["addr"] % seen.bus_bytes != 0])
        cycles, (own, numbers) = seen.data["cycle"], seen.announced
        places = np.arange(len(cycles)) + reading.pairing
        paired = (places >= 0) & (places < len(own))
        if "last" in seen.data:
            lasts = numbers[places[paired]] == bursts["len"][own[places[paired]]]
            cause = "m_axi_wlast is not where m_axi_awlen ends the burst"
            reading.fail(cause, cycles[paired][seen.data["last"][paired] != lasts])
        if due.must_end:
            reading.fail("no burst on m_axi_aw has this data beat", cycles[places >= len(own)])
            if len(unused := own[max(0, len(cycles) + reading.pairing) :]):
                # Without a cycle, so that a value that is missing is named first.
                cause = "a burst on m_axi_aw does not get all of its data"
                reading.faults.append(Mismatch(f"{cause}: {len(unused):,} beats are missing"))

    def _check_addresses(
        self, seen: _Seen, bursts: Transfers, due: DueWrites, reading: _Reading
    ) -> None:
        writes, (own, numbers) = self._writes, seen.announced
        beats, lanes = (part[: len(writes) - reading.start] for part in seen.strobed)
        places = beats + reading.pairing
        held = np.flatnonzero((places >= 0) & (places < len(own)))
        burst, positions = own[places[held]], reading.start + held
        got = bursts["addr"][burst] + numbers[places[held]] * seen.bus_bytes + lanes[held]
        want, cycles = writes.offsets[positions], bursts["cycle"][burst]
        for region in np.unique(writes.regions[positions]).tolist():
            inside = writes.regions[positions] == region
            bases, versions = self._log.bases(region, cycles[inside])
            for version in np.unique(versions[bases == UNKNOWN]).tolist():
                given = np.sort((got - want)[inside][versions == version])
                base = self._inferred.get((region, version), int(given[len(given) // 2]))
                bases[versions == version] = reading.inferred[region, version] = base
            want[inside] += bases
        for byte in np.flatnonzero((got - want) % (1 << 32))[:1].tolist():
            cause = f"the value is written to {got[byte]:#010x} in place of {want[byte]:#010x}"
            place = due.place(int(positions[byte]))
            reading.fail(cause, seen.data["cycle"][beats[held[byte:]]], **place)


def _lasts(reading: _Reading) -> float:
    """The cycle up to which a reading is right."""
    first = earliest(reading.faults)
    return np.inf if first is None else 1 << 62 if first.cycle is None else first.cycle
