"""Kernels and plans as text, for `compile --explain` and for whoever writes a pass."""

import itertools
from collections.abc import Iterator, Sequence

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Cascade, Plan, RollingBuffer, Size, Step
from zeropoint.compiler.ir.view import View
from zeropoint.errors import quoted
from zeropoint.model.window import Slide, Window


def _view_text(view: View) -> str:
    strides = "" if view.is_packed else f" by {view.y_stride},{view.x_stride}"
    start = f" from {view.offset}" if view.offset else ""
    size = _times(view.rows, view.columns, view.channels)
    return f"{quoted(view.tensor.name)}[{size}{start}{strides}]"


def _times(*lengths: int) -> str:
    return "x".join(map(str, lengths))


def _window_text(window: Window) -> str:
    words = [_times(*window.kernel)] * (window.kernel != (1, 1))
    for name in ("stride", "dilation"):
        down, across = getattr(window.y, name), getattr(window.x, name)
        if (down, across) != (getattr(Slide(), name),) * 2:
            words.append(f"{name} {down if down == across else _times(down, across)}")
    return " ".join(words)


def _work_text(kernel: Kernel) -> str:
    words = kernel.mode.name.lower(), _window_text(kernel.window), "and pool" * bool(kernel.pool)
    return " ".join(filter(None, words))


def kernel_text(kernel: Kernel) -> str:
    sources = ", ".join(map(_view_text, kernel.reads))
    return f"layer {kernel.layer}: {_view_text(kernel.target)} = {_work_text(kernel)} of {sources}"


def graph_text(graph: KernelGraph) -> str:
    return "\n".join(map(kernel_text, graph.kernels))


def step_text(step: Step) -> str:
    """What it computes, in which tiles and by which walk, and what it loads and stores."""
    kernel, tiling, whole = step.kernel, step.tiling, Size.whole(step.kernel)
    words = [f"{_work_text(kernel)} to {_times(*whole[:3])}"]
    if tiling.size[:3] != whole[:3]:
        words.append(f"tiles of {_times(*tiling.size[:3])}")
    for applies, text in (
        (tiling.size[3:] != whole[3:], f"sums in pieces of {_times(*tiling.size[3:])}"),
        (tiling.channels_outer, "channels outermost"),
        (tiling.walk.abreast > 1, f"{tiling.walk.abreast} pixels abreast"),
        (tiling.walk.history, f"sliding {'down' if tiling.walk.transposed else 'across'}"),
        (kernel.two_cycles and kernel.result_bytes == 1, "two cycles for each beat of results"),
        *((own.layer != kernel.layer, f"with layer {own.layer}") for own in kernel.fused),
        (kernel.loaded_records, "from partial sums"),
        (any(step.staging[:-1]), "loads its input"),
        (step.staging[-1], "stores its result"),
        (not kernel.observed, "a helper pass"),
    ):
        words += [text] * bool(applies)
    return ", ".join(words)


def buffer_text(buffer: RollingBuffer) -> str:
    kind = ", loaded" if buffer.is_loaded else ", stored" if buffer.is_stored else ""
    size = f"{len(buffer.space):,} of its {buffer.root.nbytes:,} bytes"
    return f"{quoted(buffer.root.name)} rolls through {size}{kind}"


def _cascade_lines(cascade: Cascade, names: Sequence[str]) -> Iterator[str]:
    first, last = cascade.steps[0].kernel.layer, cascade.steps[-1].kernel.layer
    what = f"layer {first}" if first == last else f"layers {first} to {last}"
    bands = f" in {cascade.bands} band{'s' * (cascade.bands > 1)}" if cascade.buffers else ""
    yield f"{what}{bands}: {cascade.cycles:,.0f} cycles, {cascade.bus_bytes:,.0f} bytes"
    lines = (
        f"  {s.kernel.layer} {quoted(names[s.kernel.layer])}: {step_text(s)}" for s in cascade.steps
    )
    for line, same in itertools.groupby(lines):
        yield line + (f" ({count} times)" if (count := len(list(same))) > 1 else "")
    yield from (f"  {buffer_text(buffer)}" for buffer in cascade.buffers)


def plan_text(plan: Plan, names: Sequence[str]) -> str:
    """`names` are those of the model's layers."""
    return "\n".join(line for cascade in plan.cascades for line in _cascade_lines(cascade, names))
