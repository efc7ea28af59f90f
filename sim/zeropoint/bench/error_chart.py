"""The error report as an SVG chart: three panels of bars, with one row for each layer."""

from collections.abc import Sequence

from zeropoint.bench.cycle_chart import svg_box, svg_document, svg_text
from zeropoint.golden.error_report import Error, ErrorRow

_GRID, _SATURATION, _HEADROOM, _PALE = "#0072b2", "#d55e00", "#009e73", "#9fd9c9"
_LEFT, _PANEL, _BARS, _TOP, _ROW, _BAR = 250, 250, 170, 76, 28, 11
_WIDTH = _LEFT + 3 * _PANEL
_SMALL = 'font-size="11"'


def _panel(
    left: int, title: str, series: dict[str, tuple[str, list[float | None]]], unit: str
) -> list[str]:
    largest = max((value or 0 for _, values in series.values() for value in values), default=0)
    parts = [svg_text(left, 46, title, 'font-weight="bold"')]
    for number, (label, (colour, values)) in enumerate(series.items()):
        x = left + 95 * number
        parts += [svg_box(x, 54, _BAR, colour, _BAR), svg_text(x + 15, 64, label, _SMALL)]
        for row, value in enumerate(values):
            if value is not None:
                y, width = (
                    _TOP + _ROW * row + (_BAR + 1) * number,
                    _BARS * max(value, 0) / (largest or 1),
                )
                parts.append(svg_box(left, y, width, colour, _BAR))
                parts.append(svg_text(left + width + 4, y + 9, f"{value:.3g}{unit}", _SMALL))
    return parts


def _rms(error: Error | None) -> float | None:
    return error.rms_steps if error else None


def error_chart_svg(rows: Sequence[ErrorRow], title: str) -> str:
    parts = [svg_text(10, 22, title, 'font-weight="bold"')]
    for number, row in enumerate(rows):
        y, op = _TOP + _ROW * number, row.op if row.layer is None else f"{row.layer} {row.op}"
        parts.append(svg_text(_LEFT - 8, y + 10, op[:34], 'text-anchor="end"'))
        parts.append(
            svg_text(
                _LEFT - 8,
                y + 22,
                row.name.partition(";")[0][-36:],
                'text-anchor="end" font-size="10" fill="#666"',
            )
        )
    errors = {
        "grid": (_GRID, [_rms(row.grid_error) for row in rows]),
        "saturation": (
            _SATURATION,
            [_rms(row.saturation_error) for row in rows],
        ),
    }
    shares = {"saturated": (_SATURATION, [row.saturated and 100 * row.saturated for row in rows])}
    headroom: dict[str, tuple[str, list[float | None]]] = {
        "these inputs": (_HEADROOM, [row.headroom_bits for row in rows]),
        "any input": (_PALE, [row.worst_headroom_bits for row in rows]),
    }
    parts += _panel(_LEFT, "RMS error, in steps", errors, "")
    parts += _panel(_LEFT + _PANEL, "Share of values", shares, "%")
    parts += _panel(_LEFT + 2 * _PANEL, "Accumulator headroom, in bits", headroom, "")
    return svg_document(_WIDTH, _TOP + _ROW * len(rows) + 8, parts)
