"""From a design to its area and clock rate on one FPGA, or to the reason why it does not fit."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.hw.config import CONFIGS
from zeropoint.synth.designs import MAC_COUNTS, Design
from zeropoint.synth.mapping import map_to_cells
from zeropoint.synth.routing import place_and_route
from zeropoint.synth.targets import TARGETS, Resources, Target

Say = Callable[[str], None]


@dataclass(frozen=True)
class Report:
    """From the tools' reports. The counts include the timing wrapper."""

    used: Resources
    fmax_mhz: float | None  # None without place and route
    critical_path: list[str]
    tools: dict[str, str]


def run_flow(design: Design, target: Target, seed: int, folder: Path, say: Say) -> Report:
    """Leaves the sources, netlists, logs and reports in `folder`."""
    mapped = map_to_cells(design, target.family, say)
    _check_fit(design, target, mapped.used, say)
    for path in mapped.folder.glob("[!.]*"):
        shutil.copy(path, folder)
    tools = {"yosys": mapped.yosys_version}
    if not target.nextpnr:
        return Report(mapped.used, None, [], tools)
    routed = place_and_route(target, mapped.used, seed, folder, say)
    _check_fit(design, target, routed.used, say)
    return Report(routed.used, routed.fmax_mhz, routed.critical_path, tools | routed.tools)


def _shortages(used: Resources, target: Target) -> list[str]:
    return [
        f"{needed:,} {label} where it has {present:,} ({needed - present:,} too many)"
        for label, needed, present in zip(target.family.labels, used, target.capacity, strict=True)
        if needed > present
    ]


def _smaller(design: Design) -> Iterator[Design]:
    """The largest first. Where no core fits, the chain of blocks may."""
    if design.block is None:
        cores = (Design(config) for config in reversed(CONFIGS.values()))
        yield from (core for core in cores if core != design)
    block = design.block or "pipeline"
    for macs in reversed(MAC_COUNTS):
        if macs < design.shape.rows * design.shape.columns:
            yield replace(design, block=block, macs=macs)


def _check_fit(design: Design, target: Target, used: Resources, say: Say) -> None:
    if not (shortages := _shortages(used, target)):
        return
    # Counting multipliers rules most candidates out, and spares their synthesis.
    candidates = (one for one in _smaller(design) if one.multipliers <= target.capacity.dsps)
    fitting = (
        c for c in candidates if not _shortages(map_to_cells(c, target.family, say).used, target)
    )
    remedies = [f"{fits.flags} fits it"] if (fits := next(fitting, None)) else []
    for other in TARGETS.values():
        if other.family is target.family and not _shortages(used, other):
            remedies.append(f"--target {other.name} has room")
    raise InputError(
        f"{design.label} does not fit the {target.name}: it needs {' and '.join(shortages)}; "
        + (", and ".join(remedies) or "choose a smaller design or a larger --target")
    )
