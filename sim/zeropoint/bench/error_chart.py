"""The error report as an SVG chart: panels of bars, with one row for each layer."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from zeropoint.bench.svg import draw_svg
from zeropoint.errors import printable
from zeropoint.golden.error_report import Error, ErrorRow


def _rms(error: Error | None) -> float | None:
    return error.rms_steps if error else None


def error_chart_svg(
    rows: Sequence[ErrorRow],
    title: str,
    snr_db: Mapping[int, float | None] | None = None,
    worst_layer: int | None = None,
) -> str:
    """`snr_db` is each layer's against a float model. It falls most at `worst_layer`."""
    panels: dict[str, dict[str, list[float | None]]] = {
        "RMS error, in steps": {
            "grid": [_rms(row.grid_error) for row in rows],
            "saturation": [_rms(row.saturation_error) for row in rows],
        },
        "Share of values, in %": {"saturated": [r.saturated and 100 * r.saturated for r in rows]},
        "Accumulator headroom, in bits": {
            "these inputs": [row.headroom_bits for row in rows],
            "any input": [row.worst_headroom_bits for row in rows],
        },
    }
    if snr_db:
        own = [None if row.layer is None else snr_db[row.layer] for row in rows]
        marked = {
            "falls most": [
                v if r.layer == worst_layer else None for r, v in zip(rows, own, strict=True)
            ]
        }
        ratios = {"so far": own} | ({} if worst_layer is None else marked)
        panels = {"Signal-to-noise ratio, in dB": ratios} | panels
    labels = [
        printable(row.op if row.layer is None else f"{row.layer} {row.op}", 34)
        + f"\n{printable(row.name.partition(';')[0][-36:])}"
        for row in rows
    ]

    def draw(figure: Figure) -> None:
        for axes, heading in zip(figure.subplots(1, len(panels), sharey=True), panels, strict=True):
            for number, (label, values) in enumerate(panels[heading].items()):
                places = np.arange(len(rows)) + 0.4 * number - 0.2
                bars = axes.barh(
                    places, [max(value or 0, 0) for value in values], 0.38, label=label
                )
                axes.bar_label(bars, ["" if v is None else f"{v:.3g}" for v in values], padding=2)
            axes.set(xlabel=heading, xmargin=0.2, ylim=(len(rows), -1))
            axes.set_yticks(range(len(rows)), labels)
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)

    return draw_svg(title, (2 + 3 * len(panels), 1.6 + 0.4 * len(rows)), draw)
