"""From a design to its area and clock rate on one FPGA, or to the reason why it does not fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.isa.config import CONFIGS
from zeropoint.progress import Say
from zeropoint.synth.designs import MAC_COUNTS, Design
from zeropoint.synth.mapping import map_to_cells
from zeropoint.synth.routing import place_and_route
from zeropoint.synth.targets import TARGETS, Resources, Target


@dataclass(frozen=True)
class Report:
    """From the tools' reports. The counts include the timing wrapper."""

    used: Resources
    fmax_mhz: float | None  # None without place and route
    critical_path: list[str]
    tools: dict[str, str]
    files: list[Path]  # in the cache: sources, netlists, logs and reports


def run_flow(design: Design, target: Target, seed: int, say: Say) -> Report:
    mapped = map_to_cells(design, target.family, say)
    _check_fit(design, target, mapped.used, say)
    tools, files = {"yosys": mapped.yosys_version}, list(mapped.folder.glob("[!.]*"))
    if not target.nextpnr:
        return Report(mapped.used, None, [], tools, files)
    routed = place_and_route(target, mapped, seed, say)
    _check_fit(design, target, routed.used, say)
    files += routed.folder.glob("[!.]*")
    return Report(routed.used, routed.fmax_mhz, routed.critical_path, tools | routed.tools, files)


def _smaller(design: Design) -> Iterator[Design]:
    """The largest first. Where no core fits, the chain of blocks may."""
    if design.block is None:
        cores = (Design(config) for config in CONFIGS.values() if config != design.config)
        yield from sorted(cores, key=lambda core: -core.multipliers)
    block = design.block or "pipeline"
    for macs in reversed(MAC_COUNTS):
        if macs < design.shape.rows * design.shape.columns:
            yield replace(design, block=block, macs=macs)


def _check_fit(design: Design, target: Target, used: Resources, say: Say) -> None:
    if not (shortages := target.shortages(used)):
        return
    # Counting multipliers rules most candidates out, and spares their synthesis.
    candidates = (one for one in _smaller(design) if one.multipliers <= target.capacity.dsps)
    fitting = (
        c for c in candidates if not target.shortages(map_to_cells(c, target.family, say).used)
    )
    remedies = [f"{fits.flags} fits it"] if (fits := next(fitting, None)) else []
    for other in TARGETS.values():
        if other.family is target.family and not other.shortages(used):
            remedies.append(f"--target {other.name} has room")
    raise InputError(
        f"{design.label} does not fit the {target.name}: it needs {' and '.join(shortages)}; "
        + (", and ".join(remedies) or "choose a smaller design or a larger --target")
    )
