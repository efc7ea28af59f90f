"""A verdict as one HTML page that needs no other file."""

import base64
import zlib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from zeropoint.errors import printable
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, show_shape
from zeropoint.trace import wording
from zeropoint.trace.comparator import Difference, Mismatch
from zeropoint.trace.verdict import TraceVerdict, Views

_MOST_VALUES = 1 << 22  # in all heat maps together
_MOST_IN_ONE = 1 << 20
_MOST_ON_AN_AXIS = 1024
_UNSEEN, _SEEN, _UNKNOWN = range(3)


@dataclass(frozen=True)
class _Cell:
    state: str
    text: str
    total: str
    map: int | None = None


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 1)).decode()


def _heat_map(title: str, difference: Difference, marked: tuple[int, ...] | None) -> dict[str, Any]:
    """A large tensor is cut to the part around its first error, one image of a stack included."""
    shape, wrong = difference.expected.shape, difference.wrong
    if not (marked and len(marked) == len(shape) and wrong[marked]):
        marked = tuple(map(int, np.unravel_index(wrong.argmax(), shape))) if wrong.any() else None
    focus = marked or tuple(map(int, np.unravel_index(difference.seen.argmax(), shape)))
    sizes = [1] * (len(shape) - 3) + [min(size, _MOST_ON_AN_AXIS) for size in shape[-3:]]
    if len(shape) == 1:
        sizes = [min(shape[0], _MOST_IN_ONE // 16)]
    while np.prod(sizes) > _MOST_IN_ONE:
        sizes[int(np.argmax(sizes))] //= 2
    origin = [
        max(0, min(at - size // 2, whole - size))
        for at, size, whole in zip(focus, sizes, shape, strict=True)
    ]
    part = difference[tuple(slice(at, at + size) for at, size in zip(origin, sizes, strict=True))]
    cut = "" if tuple(sizes) == shape else f", the {show_shape(tuple(sizes))} from {origin}"
    return {
        "title": f"{title}, {difference.expected.dtype} {show_shape(shape)}{cut}",
        "shape": sizes,
        "origin": origin,
        "marked": marked and [at - start for at, start in zip(marked, origin, strict=True)],
        "expected": _packed(part.expected, "<f8"),
        "error": _packed(part.got.astype(np.float64) - part.expected, "<f8"),
        "state": _packed(
            np.where(part.unknown, _UNKNOWN, np.where(part.seen, _SEEN, _UNSEEN)), "u1"
        ),
    }


def _cell(difference: Difference, heat_map: int | None) -> _Cell:
    wrong, seen, size = int(difference.wrong.sum()), int(difference.seen.sum()), difference.got.size
    if wrong:
        return _Cell("wrong", f"{wrong:,} wrong", f"of {seen:,}", heat_map)
    if seen < size:
        return _Cell("partial" if seen else "absent", f"{seen:,} seen", f"of {size:,}", heat_map)
    return _Cell("equal", "all equal", f"of {size:,}", heat_map)


def _grid(views: Views, first: Mismatch | None) -> tuple[dict[Any, _Cell], list[dict[str, Any]]]:
    """The cells by layer and stage, and their heat maps. The first map is the one shown."""
    tensors = {
        (index, stage): difference
        for index, layer in enumerate(views.layers)
        for stage, difference in layer.stages.items()
    }
    at = first and (0 if views.inference is None else first.layer_index, first.stage)
    cells, maps, room = {}, list[dict[str, Any]](), _MOST_VALUES
    for place in sorted(tensors, key=lambda p: (p != at, not tensors[p].wrong.any())):
        (index, stage), difference, number = place, tensors[place], None
        if room > 0 and (difference.seen.any() or not maps):
            title = f"{stage} {views.layers[index].op}".strip()
            title = f"Layer {index}, {stage}" if views.inference is not None else title
            is_first = first and (place == at or len(tensors) == 1)
            number = len(maps)
            maps.append(_heat_map(title, difference, first.index if first and is_first else None))
            room -= int(np.prod(maps[-1]["shape"]))
        cells[place] = _cell(difference, number)
    return cells, maps


def render_page(verdict: TraceVerdict, trace: str, against: str) -> str:
    views, first = verdict.views, verdict.first_mismatch
    cells, maps = _grid(views, first)
    shown = list(dict.fromkeys(stage for layer in views.layers for stage in layer.stages))
    own = files(__name__)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "number": "{:,}".format}
    return environment.from_string((own / "page.html").read_text("utf-8")).render(
        verdict=verdict,
        trace=trace,
        against=against,
        counted=wording.counted(verdict),
        wording=wording,
        faults=wording.faults(verdict),
        views=views,
        stages=shown if views.inference is None else STAGES,
        cells=cells,
        maps=maps,
        wrong_layers={index for (index, _), cell in cells.items() if cell.state == "wrong"},
        style=(own / "page.css").read_text("utf-8"),
        script=(own / "page.js").read_text("utf-8"),
    )
