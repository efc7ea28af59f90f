"""A benchmark as an SVG chart: each model's cycles by activity, above Vela's estimate."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from zeropoint.bench.profiles import Benchmark
from zeropoint.bench.svg import draw_svg
from zeropoint.errors import printable
from zeropoint.isa.registers import Activity


def chart_svg(benchmarks: Sequence[Benchmark], title: str) -> str:
    def draw(figure: Figure) -> None:
        axes, totals = figure.subplots(), [each.total for each in benchmarks]
        rows, left = np.arange(len(totals)), np.zeros(len(totals))
        for cause in Activity:
            cycles = [total.waits.get(cause, total.working) for total in totals]
            label = cause if cause == Activity.WORKING else f"waits: {cause}"
            bars = axes.barh(rows - 0.2, cycles, 0.38, left, label=label)
            left += cycles
        axes.bar_label(bars, [f"{total.cycles:,}" for total in totals], padding=3)
        if any(estimates := [each.vela_cycles or 0 for each in benchmarks]):
            bars = axes.barh(rows + 0.2, estimates, 0.38, color="silver", label="Vela estimate")
            axes.bar_label(bars, [f"{count:,}" if count else "" for count in estimates], padding=3)
        axes.set_yticks(rows, [printable(total.name, 24) for total in totals])
        axes.set(xlabel="cycles", xlim=(0, 1.12 * max(*left, *estimates)), yinverted=True)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)

    return draw_svg(title, (9, 1.5 + 0.6 * len(benchmarks)), draw)
