import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from zeropoint.api.inputs import prepare_inputs
from zeropoint.bench import speed
from zeropoint.bench.compare_speed import measure_compare
from zeropoint.bench.large_model import measure_large_model
from zeropoint.bench.profiles import benchmark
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
from zeropoint.files.writing import write_file
from zeropoint.progress import quiet
from zeropoint.sim.device import Timing


@options.command("bench")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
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
@options.model_edits
@options.as_json
def command(
    models: tuple[Path, ...],
    latency: int,
    chart: Path | None,
    times_tools: bool,
    trace_mb: int | None,
    million_macs: int | None,
    config: str | None,
    match: str | None,
    keep_channels: bool,
    as_json: bool,
) -> int:
    """Count each model's cycles on the RTL, and say where they go."""
    timing = Timing(latency)
    programs = [
        options.open_program(model, config or "base", match, keep_channels=keep_channels)
        for model in models
    ]
    results, speeds = [], []
    is_file = config and config.lower().endswith(".toml")
    flags = ["--config", os.path.abspath(str(config)) if is_file else config or "base"]
    flags += ["--keep-channels"] * keep_channels
    with showing_progress("benchmark") as progress:
        for done, program in enumerate(programs, 1):
            inputs = prepare_inputs(None, program.model, program.match, 0, quiet)
            results.append(benchmark(program, inputs[0], timing, say))
            if times_tools:
                speeds.append(speed.measure_speed(program.model, program.config, flags))
            progress(done, len(programs))
        pixels = speed.ten_times_pixels(flags) if times_tools else None
        traced = measure_compare(programs[0].model, trace_mb, flags) if trace_mb else None
        large = measure_large_model(million_macs * 10**6, flags) if million_macs else None

    hardware, ok = programs[0].config, not any(result.first_mismatch for result in results)
    size = f"{hardware.name} ({hardware.peak_macs} MACs)"
    title = f"Cycles an inference on {size}, memory latency {latency}"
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
        print_json(ok, config=hardware.name, latency=latency, **figures)
    else:
        print_cycles(results, title)
        if pixels:
            print_speed(speeds, pixels)
        if traced:
            print_compare(traced)
        if large:
            print_large(large)
    return int(not ok)
