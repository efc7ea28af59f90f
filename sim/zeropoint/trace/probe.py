"""Finding the core's ports in a trace, at any depth and under any prefix."""

import re
from dataclasses import dataclass

from zeropoint.errors import InputError, printable, quoted
from zeropoint.model.layers import STAGES
from zeropoint.trace.comparator import LANE_TYPES
from zeropoint.trace.readers.source import Pick, Signal, Source
from zeropoint.trace.signals import Scope, find_clock, listed

_PROBE = re.compile(rf"(.*)probe_({'|'.join(STAGES)})_(?:valid|data)")
_CHANNELS = {
    "aw": ("addr", "len", "size", "burst", "id"),
    "w": ("data", "strb", "last"),
    "b": ("resp", "id"),
    "ar": ("addr", "len", "size", "burst", "id"),
    "r": ("data", "resp", "last", "id"),
}
_FLAGS = ("valid", "ready", "last", "irq")
_WIDTHS = {"m_axi_awaddr": 32, "m_axi_awlen": 8, "m_axi_awsize": 3, "m_axi_awburst": 2}
_WIDTHS |= {"m_axi_araddr": 32, "m_axi_arlen": 8, "m_axi_rresp": 2}
_WIDTHS |= {"s_axi_awaddr": 32, "s_axi_wdata": 32, "s_axi_wstrb": 4, "s_axi_bresp": 2}

Home = tuple[Scope, str]  # a scope, and what stands before the ports' names


@dataclass(frozen=True)
class CorePorts:
    """`picks` are by port name. `channels` are the AXI channels, each with its payload's ports."""

    picks: dict[str, Pick]
    clock: Pick | None
    stages: list[str]
    channels: dict[str, list[str]]


def _show(home: Home) -> str:
    return ".".join(filter(None, (*home[0], home[1].rstrip("_"))))


def _find_home(source: Source, scope: str | None) -> Home:
    homes: dict[Home, list[Signal]] = {}
    for signal in source.signals:
        if found := _PROBE.fullmatch(signal.name.lower()):
            homes.setdefault((signal.scope, found[1]), []).append(signal)
    if not homes:
        raise InputError(
            f"{source.path}: has no signal such as probe_pool_data, so no zeropoint core is in it "
            f"(it has {listed(source.signals) or 'no signals'}); dump the core's clk and probe_* "
            "ports, or compare one stream with --expected"
        )
    names = ", ".join(quoted(_show(home)) for home in list(homes)[:6])
    if scope is not None:
        wanted = "." + scope.replace("/", ".").strip(".")
        chosen = [home for home in homes if f".{_show(home)}".endswith(wanted)]
        chosen = chosen or [home for home in homes if f"{wanted}." in f".{_show(home)}"]
        if not chosen:
            raise InputError(f"{source.path}: has no core in {quoted(scope)}; use one of {names}")
        homes = {home: homes[home] for home in chosen}
    # The core's own parts repeat its ports, but for `probe_events`.
    names_in = {(signal.scope, signal.name.lower()) for signal in source.signals}
    tops = {at for at, lead in homes if (at, f"{lead}probe_events") in names_in}
    homes = {
        (at, lead): own
        for (at, lead), own in homes.items()
        if at in tops or tops.isdisjoint(at[:depth] for depth in range(len(at)))
    }
    # A testbench's wires repeat the ports of the core below them.
    whole = [home for home in homes if len(homes[home]) == max(map(len, homes.values()))]
    inner = [
        home
        for home in whole
        if not any(len(o) > len(home[0]) and o[: len(home[0])] == home[0] for o, _ in whole)
    ]
    cores = list({frozenset(s.key for s in homes[home]): home for home in inner}.values())
    if len(cores) > 1:
        names = ", ".join(quoted(_show(home)) for home in cores[:6])
        raise InputError(f"{source.path}: has {len(cores)} cores ({names}); pick one with --scope")
    return cores[0]


def _check_width(source: Source, port: str, width: int | None, wanted: int) -> None:
    if width not in (None, wanted):
        raise InputError(
            f"{source.path}: {port} has {width} bits, and this config's has {wanted}; "
            "give the --config that was simulated"
        )


def find_core(
    source: Source, lanes: int, bus_bytes: int, scope: str | None, clock: str | None
) -> CorePorts:
    home = where, prefix = _find_home(source, scope)
    ports = {
        signal.name.lower().removeprefix(prefix): signal
        for signal in source.signals
        if signal.scope == where and signal.name.lower().startswith(prefix)
    }
    widths, stages, channels = {"rst": 1}, [], {}
    for stage in STAGES:
        valid, data = f"probe_{stage}_valid", f"probe_{stage}_data"
        if (valid in ports) != (data in ports):
            raise InputError(
                f"{source.path}: has no signal {valid if data in ports else data}; "
                "dump both the valid and the data of each stage"
            )
        if valid in ports:
            stages.append(stage)
            widths |= {valid: 1, data: 8 * LANE_TYPES[stage].itemsize * lanes}
            _check_width(source, data, ports[data].width, widths[data])
    # Text may not give a width. That of the ports which the checks read is known.
    known = _WIDTHS | {"m_axi_wdata": 8 * bus_bytes, "m_axi_wstrb": bus_bytes}
    known["m_axi_rdata"] = 8 * bus_bytes
    sized = {
        name: width
        for name, signal in ports.items()
        if (width := signal.width or (1 if name.endswith(_FLAGS) else known.get(name)))
    }
    for name in ("m_axi_wdata", "m_axi_wstrb", "m_axi_rdata"):
        _check_width(source, name, sized.get(name), known[name])
    for bus in ("m_axi", "s_axi"):
        for channel, fields in _CHANNELS.items():
            stem = f"{bus}_{channel}"
            if sized.get(f"{stem}valid") == sized.get(f"{stem}ready") == 1:
                channels[stem] = [stem + name for name in fields if stem + name in sized]
                widths |= {n: sized[n] for n in (f"{stem}valid", f"{stem}ready", *channels[stem])}
    widths |= {name: sized[name] for name in ("probe_events", "irq") if name in sized}

    source.notes.append(f"the core is {printable(_show(home)) or 'at the top'}")
    if missing := [stage for stage in STAGES if stage not in stages]:
        source.notes.append(f"not in the trace, and so not checked: {', '.join(missing)}")
    picks = {name: Pick(ports[name], width) for name, width in widths.items() if name in ports}
    if clock is None and "clk" in ports and source.could_be_clock(ports["clk"]):
        return CorePorts(picks, Pick(ports["clk"], 1), stages, channels)
    return CorePorts(picks, find_clock(source, clock, where), stages, channels)
