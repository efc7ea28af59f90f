"""A benchmark as an SVG chart: each model's cycles by activity, above Vela's estimate."""

from collections.abc import Sequence
from html import escape

from zeropoint.bench.profiles import Benchmark
from zeropoint.errors import printable
from zeropoint.isa.registers import Activity

_COLOURS = {
    Activity.WORKING: "#0072b2",
    Activity.WEIGHTS: "#e69f00",
    Activity.ACTIVATIONS: "#009e73",
    Activity.REQUANTIZER: "#d55e00",
    Activity.COMMANDS: "#cc79a7",
    Activity.OUTPUT: "#56b4e9",
}
_VELA = "#bbbbbb"
_WIDTH, _LEFT, _BARS, _TOP, _ROW, _BAR = 860, 130, 640, 70, 48, 16


def svg_text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(printable(text))}</text>'


def svg_box(x: float, y: float, width: float, colour: str, height: int = _BAR) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def svg_document(width: int, height: int, parts: Sequence[str]) -> str:
    frame = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>'
    return "\n".join([start, svg_box(0, 0, width, "white", height), *parts, "</svg>\n"])


def chart_svg(benchmarks: Sequence[Benchmark], title: str) -> str:
    scale = _BARS / max(max(each.total.cycles, each.vela_cycles or 0) for each in benchmarks)
    height = _TOP + _ROW * len(benchmarks)
    parts = [svg_text(10, 22, title, 'font-weight="bold"')]
    legend = {
        ("working" if cause == Activity.WORKING else f"waits: {cause}"): colour
        for cause, colour in _COLOURS.items()
    }
    if any(each.vela_cycles for each in benchmarks):
        legend["Vela estimate"] = _VELA
    x = 10.0
    for label, colour in legend.items():
        parts += [svg_box(x, 37, 11, colour, 11), svg_text(x + 15, 47, label, 'font-size="11"')]
        x += 28 + 6.1 * len(label)

    for row, each in enumerate(benchmarks):
        x, y, total = _LEFT, _TOP + _ROW * row, each.total
        parts.append(svg_text(_LEFT - 8, y + 13, total.name[:18], 'text-anchor="end"'))
        for cause, colour in _COLOURS.items():
            width = scale * total.waits.get(cause, total.working)
            parts.append(svg_box(x, y, width, colour))
            x += width
        parts.append(svg_text(x + 6, y + 13, f"{total.cycles:,}"))
        if each.vela_cycles:
            parts.append(svg_box(_LEFT, y + _BAR + 2, scale * each.vela_cycles, _VELA))
            parts.append(
                svg_text(
                    _LEFT + scale * each.vela_cycles + 6,
                    y + _BAR + 15,
                    f"{each.vela_cycles:,}",
                    'fill="#666"',
                )
            )
    return svg_document(_WIDTH, height, parts)
