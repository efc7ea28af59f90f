"""The tables of `bench`."""

from dataclasses import asdict
from typing import Any

from zeropoint.bench import speed
from zeropoint.bench.compare_speed import CompareSpeed
from zeropoint.bench.large_model import LargeModel
from zeropoint.bench.profiles import Benchmark, Profile
from zeropoint.cli.display import print_table
from zeropoint.cli.reports.simulation import mismatch_json, short_name


def _row(profile: Profile) -> list[object]:
    moved = profile.bytes_read + profile.bytes_written
    limit = f"{profile.limit_cycles:,} {profile.limit}" if profile.limit_cycles else "-"
    work = profile.macs, profile.cycles, f"{profile.utilisation:.0%}"
    return [short_name(profile.name), profile.op, *work, limit, moved, *profile.waits.values()]


def print_cycles(results: list[Benchmark], title: str) -> None:
    print(f"{title}. The last five columns are cycles in which the array waited.\n")
    for result in results:
        header = ["layer", "op", ">MACs", ">cycles", ">use", ">limit", ">bytes"]
        header += [f">{cause}" for cause in result.total.waits]
        print_table(header, map(_row, [*result.layers, result.total]))
        print(f"FAIL: first mismatch at {result.first_mismatch}\n" if result.first_mismatch else "")
    rows, doubled = [], any(result.vela_cycles_doubled for result in results)
    for result in results:
        total = result.total
        rows.append(
            [total.name, total.cycles, result.host_cycles or "-", f"{total.utilisation:.0%}"]
        )
        for vela in (result.vela_cycles, result.vela_cycles_doubled)[: 1 + doubled]:
            rows[-1] += (vela, f"{vela / total.cycles:.2f}") if vela else ("-", "-")
    header = [
        "model",
        ">cycles",
        ">host, estimated",
        ">utilisation",
        ">Vela's estimate",
        ">Vela / ours",
    ]
    print_table(header + [">with twice the multipliers", ">that / ours"] * doubled, rows)


def print_speed(speeds: list[speed.Speed], pixels: float) -> None:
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


def print_compare(traced: CompareSpeed) -> None:
    print(f"\nA VCD of {traced.trace_bytes / 1e6:,.0f} MB, with {traced.values:,} values:\n")
    ours = traced.runs["compare"].seconds
    rows = []
    for name, run in traced.runs.items():
        times = f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}"
        rows.append((name, *times, run.peak_bytes // 10**6, f"{ours / run.seconds:.2f}"))
    print_table(("", ">s", ">CPU s", ">peak MB", ">compare's s over it"), rows)


def print_large(large: LargeModel) -> None:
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


def benchmark_json(result: Benchmark) -> dict[str, Any]:
    mismatch = mismatch_json(result.first_mismatch)
    extra = {"vela_cycles": result.vela_cycles, "first_mismatch": mismatch}
    extra["vela_cycles_doubled"] = result.vela_cycles_doubled
    extra["estimated_host_cycles"] = result.host_cycles
    return asdict(result.total) | extra | {"layers": [asdict(layer) for layer in result.layers]}
