"""Matplotlib figures as SVG, with their text kept as text."""

import io
from collections.abc import Callable

import matplotlib
from matplotlib.figure import Figure

from zeropoint.errors import printable


def draw_svg(title: str, inches: tuple[float, float], draw: Callable[[Figure], None]) -> str:
    # A name from the user's model may hold a dollar sign, and equal charts should be equal files.
    style = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "", "font.size": 9}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure, text = Figure(inches, layout="constrained"), io.StringIO()
        figure.suptitle(printable(title), fontweight="bold")
        draw(figure)
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
