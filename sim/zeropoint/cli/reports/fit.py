"""The configs that `fit` found."""

from collections.abc import Sequence
from typing import Any

from zeropoint.cli.display import print_table
from zeropoint.errors import printable
from zeropoint.fitting.goal import Candidate, Goal, board_of
from zeropoint.fitting.space import describe, settings_of
from zeropoint.isa.config import KIB, Config

_OPTIONS = {
    "paired_products": "paired",
    "packed_constants": "packed",
    "has_two_cycles": "2-DSP",
    "overlapped_runs": "overlap",
    "side_port": "side",
    "residual_add": "add",
    "channel_tables": "tables",
}


def title(goal: Goal, names: Sequence[str]) -> str:
    return f"{', '.join(names)} on the {goal.target.name}{' beside a CPU' * goal.with_cpu}"


def fit_json(goal: Goal, front: Sequence[Candidate], best: Candidate) -> dict[str, Any]:
    def entry(own: Candidate) -> dict[str, Any]:
        times = {"cycles": own.cycles, "milliseconds": goal.times(own)}
        return {"config": settings_of(own.config), **times, **own.used._asdict()}

    return {
        "target": goal.target.name,
        "clock_mhz": goal.clock_mhz,
        "candidates": [*map(entry, front)],
        "chosen": front.index(best),
    }


def _shape(config: Config) -> tuple[object, ...]:
    memories = config.activation_bytes, config.weight_bytes
    return (
        f"{config.rows}x{config.columns}",
        f"{config.depthwise_lanes}x{config.depthwise_taps}/{config.requant_lanes}",
        "+".join(f"{size / KIB:g}" for size in memories),
        config.bus_bits,
        " ".join(word for name, word in _OPTIONS.items() if getattr(config, name)),
    )


def print_front(
    goal: Goal,
    front: Sequence[Candidate],
    best: Candidate,
    names: Sequence[str],
    bandwidth: float | None,
) -> None:
    print(f"{printable(title(goal, names), 300)}: the configs that none beats in time and area\n")
    times = [">cycles", ">ms"] if len(names) == 1 else [f">{printable(n, 20)} ms" for n in names]
    header = ["#", *times, ">LUTs", ">DSPs", ">RAMs", "array", "lanes", "KiB", ">bus", "options"]
    rows = (
        (
            f"{number}{' *' * (own is best)}",
            *(own.cycles if len(names) == 1 else ()),
            *(f"{time:,.3f}" for time in goal.times(own)),
            *(own.used.luts, own.used.dsps, own.used.brams),
            *_shape(own.config),
        )
        for number, own in enumerate(front)
    )
    print_table(header, rows)
    whose = "with the host's on the SoC's CPU" if goal.with_cpu else "without the host's"
    print(
        "\nLanes are depthwise x taps / requantizer, and KiB activations + weights.\n"
        f"Times are estimates at {goal.clock_mhz:g} MHz, {whose}. "
        '"zeropoint synth" measures the area and the clock rate.'
    )
    rate = board_of(goal.target).system(best.config, goal.target).bandwidth
    if goal.with_cpu and rate and not bandwidth:
        print(
            f"They assume a memory as fast as the bus; for the ULX3S's, add --bandwidth {rate:g}."
        )
    if goal.is_met(best):
        kind = "fastest" if goal.milliseconds is None else "smallest that is fast enough"
        print(f"\n* The {kind}: {describe(best.config)}")


def too_slow(goal: Goal, best: Candidate, names: Sequence[str]) -> str:
    assert goal.milliseconds
    time, name, host = max(zip(goal.times(best), names, goal.host_cycles, strict=True))
    hosts = f", of which the host takes {host / goal.clock_mhz / 1000:.3g}" if host else ""
    return (
        f"no config on the {goal.target.name} runs {printable(name)} in {goal.milliseconds:g} ms: "
        f"at {goal.clock_mhz:g} MHz the nearest takes {time:.4g}{hosts}, which is "
        f"{time - goal.milliseconds:.3g} ms too long; allow more time or choose a larger --target, "
        f"or leave --milliseconds out to get that one ({describe(best.config)})"
    )
