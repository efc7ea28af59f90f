"""The candidates as an SVG chart of time over area."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from zeropoint.bench.svg import draw_svg
from zeropoint.fitting.goal import Candidate, Goal


def chart_svg(goal: Goal, front: Sequence[Candidate], best: Candidate, title: str) -> str:
    def point(candidate: Candidate) -> tuple[float, float]:
        return goal.share(candidate.used), max(goal.times(candidate))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        shares, times = zip(*map(point, front), strict=True)
        axes.plot(shares, times, "o-", drawstyle="steps-pre", markersize=4, label="by row")
        for number, own in enumerate(front):
            axes.annotate(str(number), point(own), (3, 4), textcoords="offset points", size=7)
        axes.plot(*point(best), "*", markersize=15, label="chosen")
        if goal.milliseconds:
            axes.axhline(goal.milliseconds, color="gray", linestyle="--", label="--milliseconds")
        slowest = ", of the slowest model" * (len(best.cycles) > 1)
        axes.set(xlabel="the core's mean share of the LUTs, DSPs and block RAMs", yscale="log")
        axes.set_ylabel(f"estimated ms at {goal.clock_mhz:g} MHz{slowest}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.legend(frameon=False)

    return draw_svg(title, (8, 4.5), draw)
