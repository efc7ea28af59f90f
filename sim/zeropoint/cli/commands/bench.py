import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from zeropoint.api.config_file import load_config
from zeropoint.api.inputs import prepare_inputs
from zeropoint.api.models import options_for
from zeropoint.api.simulation import timing_for
from zeropoint.bench import speed
from zeropoint.bench.compare_speed import measure_compare
from zeropoint.bench.large_model import measure_large_model
from zeropoint.bench.profiles import benchmark
from zeropoint.bench.sweep import sweep
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.bench import (
    benchmark_json,
    print_compare,
    print_cycles,
    print_large,
    print_speed,
)
from zeropoint.cli.reports.sweep import print_sweep, sweep_json
from zeropoint.files.writing import write_file
from zeropoint.isa.config import Config
from zeropoint.progress import quiet
from zeropoint.sim.device import Timing


def _conditions(config: Config, timing: Timing) -> str:
    rate = f", {timing.bandwidth:g} bytes a cycle" if timing.bandwidth else ""
    return f"on {config.name} ({config.peak_macs} MACs), memory latency {timing.latency}{rate}"


def _sweep(count: int, seed: int, config: Config, latency: int, as_json: bool) -> int:
    options.refuse_edits()
    timing = Timing(latency, bandwidth=options_for(config, **options.planning()).bandwidth)
    with showing_progress("sweep") as progress:
        cases = sweep(count, seed, config, timing, say, progress)
    ok = not any(case.mismatch for case in cases)
    if as_json:
        memory = {"latency": latency, "bandwidth": timing.bandwidth}
        print_json(ok, config=config.name, **memory, sweep=sweep_json(cases, seed))
    else:
        print_sweep(cases, f"Cycles {_conditions(config, timing)}")
    return int(not ok)


@options.command("bench")
@click.argument("models", nargs=-1, type=options.PATH, metavar="[MODEL]...")
@click.option(
    "--sweep",
    "swept",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="In place of models, N random layers and short chains, against their lower bounds.",
)
@options.seed
@options.latency
@click.option("--chart", type=options.OUTPUT_FILE, metavar="FILE.svg", help="Also draw the cycles.")
@click.option(
    "--speed", "times_tools", is_flag=True, help="Also time compile, golden and both harnesses."
)
@click.option(
    "--trace-mb",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Also time compare on a VCD of N MB, from the first model.",
)
@click.option(
    "--million-macs",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Also time compile and sim on a MobileNetV2 of N million MACs.",
)
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    models: tuple[Path, ...],
    swept: int | None,
    seed: int,
    latency: int,
    chart: Path | None,
    times_tools: bool,
    trace_mb: int | None,
    million_macs: int | None,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Count each model's cycles on the RTL, and say where they go."""
    bandwidth = options.planning()["bandwidth"]
    if swept:
        if models or chart or times_tools or trace_mb or million_macs or match:
            raise click.UsageError(
                "--sweep draws its own layers; give no model, and no flag for one"
            )
        return _sweep(swept, seed, load_config(config or "base"), latency, as_json)
    if not models:
        raise click.UsageError("give a model, or --sweep N")
    programs = [
        options.open_program(model, config or "base", match, sets_memory=True) for model in models
    ]
    results, speeds = [], []
    is_file = config and config.lower().endswith(".toml")
    flags = ["--config", os.path.abspath(str(config)) if is_file else config or "base"]
    flags += ["--keep-channels"] * options.planning()["keep_channels"]
    flags += ["--bandwidth", str(bandwidth)] if bandwidth else []
    with showing_progress("benchmark") as progress:
        for done, program in enumerate(programs, 1):
            inputs = prepare_inputs(None, program.model, program.match, seed, quiet)
            timing = timing_for(program, latency, 0, bandwidth)
            results.append(benchmark(program, inputs[0], timing, say))
            if times_tools:
                speeds.append(speed.measure_speed(program.model, program.config, flags))
            progress(done, len(programs))
        pixels = speed.ten_times_pixels(flags) if times_tools else None
        traced = measure_compare(programs[0].model, trace_mb, flags) if trace_mb else None
        large = measure_large_model(million_macs * 10**6, flags) if million_macs else None

    hardware, ok = programs[0].config, not any(result.first_mismatch for result in results)
    title = f"Cycles an inference {_conditions(hardware, timing)}"
    if chart:
        from zeropoint.bench.cycle_chart import chart_svg  # Matplotlib is slow to import

        write_file(chart, chart_svg(results, title).encode())
    if as_json:
        figures: dict[str, Any] = {"models": [benchmark_json(result) for result in results]}
        if pixels:
            figures |= {"speed": [asdict(each) for each in speeds], "ten_times_pixels": pixels}
        if traced:
            figures["compare"] = asdict(traced)
        if large:
            figures["large_model"] = asdict(large)
        print_json(ok, config=hardware.name, latency=latency, bandwidth=timing.bandwidth, **figures)
    else:
        print_cycles(results, title)
        if pixels:
            print_speed(speeds, pixels)
        if traced:
            print_compare(traced)
        if large:
            print_large(large)
    return int(not ok)
