import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from zeropoint.api.inputs import prepare_inputs
from zeropoint.bench import speed
from zeropoint.bench.compare_speed import CompareSpeed, measure_compare
from zeropoint.bench.large_model import LargeModel, measure_large_model
from zeropoint.bench.profiles import Benchmark, Profile, benchmark
from zeropoint.cli import options
from zeropoint.cli.display import print_table, showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.simulation import mismatch_json, short_name
from zeropoint.files.writing import check_writable, write_file
from zeropoint.sim.device import Timing


def _row(profile: Profile) -> list[object]:
    moved = profile.bytes_read + profile.bytes_written
    limit = f"{profile.limit_cycles:,} {profile.limit}" if profile.limit_cycles else "-"
    work = profile.macs, profile.cycles, f"{profile.utilisation:.0%}"
    return [short_name(profile.name), profile.op, *work, limit, moved, *profile.waits.values()]


def _print_cycles(results: list[Benchmark], title: str) -> None:
    print(f"{title}. The last five columns are cycles in which the array waited.\n")
    for result in results:
        header = ["layer", "op", ">MACs", ">cycles", ">use", ">limit", ">bytes"]
        header += [f">{cause}" for cause in result.total.waits]
        print_table(header, map(_row, [*result.layers, result.total]))
        print(f"FAIL: first mismatch at {result.first_mismatch}\n" if result.first_mismatch else "")
    rows, doubled = [], any(result.vela_cycles_doubled for result in results)
    for result in results:
        total = result.total
        rows.append([total.name, total.cycles, f"{total.utilisation:.0%}"])
        for vela in (result.vela_cycles, result.vela_cycles_doubled)[: 1 + doubled]:
            rows[-1] += (vela, f"{vela / total.cycles:.2f}") if vela else ("-", "-")
    header = ["model", ">cycles", ">utilisation", ">Vela's estimate", ">Vela / ours"]
    print_table(header + [">with twice the multipliers", ">that / ours"] * doubled, rows)


def _print_speed(speeds: list[speed.Speed], pixels: float) -> None:
    figures = {
        "compile, s": lambda s: f"{s.compile_seconds:.2f}",
        "Vela, s": lambda s: f"{s.vela_seconds:.2f}" if s.vela_seconds else "-",
        f"golden of {speed.INPUTS} inputs, s": lambda s: f"{s.golden_seconds:.2f}",
        f"sim of {speed.INPUTS} inputs, s": lambda s: f"{s.sim_seconds:.2f}",
        "  over its sim_seconds": lambda s: f"{s.sim_over_simulator:.2f}",
        "10 times the inputs, times": lambda s: f"{s.ten_times_inputs:.1f}",
        "native, cycles/s": lambda s: round(s.native_cycles_per_second),
        "cocotb, cycles/s": lambda s: round(s.cocotb_cycles_per_second),
        "  native over cocotb": lambda s: (
            f"{s.native_cycles_per_second / s.cocotb_cycles_per_second:.1f}"
        ),
        "peak memory, MiB": lambda s: s.peak_bytes >> 20,
    }
    print()
    rows = [(name, *map(show, speeds)) for name, show in figures.items()]
    print_table(("", *(f">{each.name}" for each in speeds)), rows)
    print(f"\n10 times the pixels of a convolution take {pixels:.1f} times as long.")


def _print_compare(traced: CompareSpeed) -> None:
    print(f"\nA VCD of {traced.trace_bytes / 1e6:,.0f} MB, with {traced.values:,} values:\n")
    ours = traced.runs["compare"].seconds
    rows = []
    for name, run in traced.runs.items():
        times = f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}"
        rows.append((name, *times, run.peak_bytes // 10**6, f"{ours / run.seconds:.2f}"))
    print_table(("", ">s", ">CPU s", ">peak MB", ">compare's s over it"), rows)


def _print_large(large: LargeModel) -> None:
    print(
        f"\nA MobileNetV2 of {large.macs:,} MACs, on {large.side} x {large.side} pixels, "
        f"in {large.cycles:,} cycles:\n"
    )
    rows = [
        ("compile", f"{large.compile_seconds:.1f}", f"{large.compile_cpu_seconds:.1f}", "-"),
        (
            "sim",
            f"{large.sim_seconds:.1f}",
            f"{large.sim_cpu_seconds:.1f}",
            large.sim_peak_bytes // 10**6,
        ),
    ]
    print_table(("", ">s", ">CPU s", ">peak MB"), rows)


def _as_json(result: Benchmark) -> dict[str, Any]:
    mismatch = mismatch_json(result.first_mismatch)
    extra = {"vela_cycles": result.vela_cycles, "first_mismatch": mismatch}
    extra["vela_cycles_doubled"] = result.vela_cycles_doubled
    return asdict(result.total) | extra | {"layers": [asdict(layer) for layer in result.layers]}


@click.command("bench")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@options.latency
@click.option("--chart", type=options.PATH, metavar="FILE.svg", help="Also draw the cycles.")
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
    if chart:
        check_writable(chart, [*models, options.config_path(config)])
    programs = [
        options.open_program(model, config or "base", match, keep_channels=keep_channels)
        for model in models
    ]
    results, speeds = [], []
    own_config = options.config_path(config)
    flags = ["--config", os.path.abspath(own_config) if own_config else config or "base"]
    flags += ["--keep-channels"] * keep_channels
    with showing_progress("benchmark") as progress:
        for done, program in enumerate(programs, 1):
            tensors = program.model.graph.inputs
            inputs = prepare_inputs(None, tensors, program.match, 0, lambda _: None)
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
        figures: dict[str, Any] = {"models": [_as_json(result) for result in results]}
        if pixels:
            figures |= {"speed": [asdict(each) for each in speeds], "ten_times_pixels": pixels}
        if traced:
            figures["compare"] = asdict(traced)
        if large:
            figures["large_model"] = asdict(large)
        print_json(ok, config=hardware.name, latency=latency, **figures)
    else:
        _print_cycles(results, title)
        if pixels:
            _print_speed(speeds, pixels)
        if traced:
            _print_compare(traced)
        if large:
            _print_large(large)
    return int(not ok)
