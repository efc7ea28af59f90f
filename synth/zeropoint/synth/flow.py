"""From a design to its area and clock rate on one FPGA, or to the reason why it does not fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.isa.config import CONFIGS
from zeropoint.progress import Say
from zeropoint.synth.area import counted, estimate_area, usable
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
    if _has_estimate(design, target):
        _check_fit(design, target, counted(estimate_area(design.config, target.family)), say)
    mapped = map_to_cells(design, target.family, say)
    _check_fit(design, target, mapped.used, say)
    tools, files = {"yosys": mapped.yosys_version}, list(mapped.folder.glob("[!.]*"))
    if not target.nextpnr:
        return Report(mapped.used, None, [], tools, files)
    routed = place_and_route(target, mapped, seed, say)
    _check_fit(design, target, routed.used, say)
    files += routed.folder.glob("[!.]*")
    return Report(routed.used, routed.fmax_mhz, routed.critical_path, tools | routed.tools, files)


def _has_estimate(design: Design, target: Target) -> bool:
    return design.block is None and bool(target.family.rams)


def _fits(design: Design, target: Target, say: Say) -> bool:
    if _has_estimate(design, target):
        return not usable(target).shortages(estimate_area(design.config, target.family))
    # Counting multipliers rules most of the others out, and spares their synthesis.
    has_dsps = design.multipliers <= target.capacity.dsps
    return has_dsps and not target.shortages(map_to_cells(design, target.family, say).used)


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
    fitting = (one for one in _smaller(design) if _fits(one, target, say))
    remedies = [f"{fits.flags} fits it"] if (fits := next(fitting, None)) else []
    kin = (other for other in TARGETS.values() if other.family is target.family)
    roomy = (one for one in kin if not one.shortages(used) and _fits(design, one, say))
    remedies += [f"--target {other.name} has room" for other in roomy][:1]
    if _has_estimate(design, target):
        remedies.append(f'"zeropoint fit MODEL --target {target.name}" finds the best config')
    raise InputError(
        f"{design.label} does not fit the {target.name}: it needs {' and '.join(shortages)}; "
        + (", and ".join(remedies) or "choose a smaller design or a larger --target")
    )
